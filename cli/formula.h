/* A file of index notation as a model. */
#ifndef TL_CLI_FORMULA_H
#define TL_CLI_FORMULA_H

#include "cli/outline.h"

/* Whether a path ends with ".tl". */
bool cli_is_formula(const char *path);

/* Reads the file, and checks it for any sizes. Free both results even after a failure. */
bool cli_formula_load(const char *path, char **text, cli_outline **outline);

/* With the sizes that the outline has fixed. A failure sets tool_error. */
tl_status cli_formula_import(const char *text, const cli_outline *outline, tl_context *cx);

#endif
