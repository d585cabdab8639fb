/* A file of index notation as a model, with ports and named sizes as an ONNX model has them. */
#ifndef TL_CLI_FORMULA_H
#define TL_CLI_FORMULA_H

#include "tool/message.h"

typedef struct cli_formula cli_formula;

/* Whether a path ends with ".tl". */
bool cli_is_formula(const char *path);

/* Reads the file, and checks it for any sizes. Free *formula even after a failure. */
bool cli_formula_load(const char *path, cli_formula **formula);
void cli_formula_free(cli_formula *formula);

int cli_formula_input_count(const cli_formula *formula);
int cli_formula_output_count(const cli_formula *formula);
/* An extent such as n + 1 is called "?" until every size is fixed. */
tl_status cli_formula_port(const cli_formula *formula, bool is_input, int which,
                           tl_onnx_port *port);

/* -1 makes the size symbolic again. */
bool cli_formula_fix_size(cli_formula *formula, const char *name, int64_t size);
/* Fails, naming the first size that is not fixed, or what the sizes do not suit. */
bool cli_formula_has_sizes(const cli_formula *formula);

/* A failure sets tool_error. */
tl_status cli_formula_import(const cli_formula *formula, tl_context *cx);

#endif
