/* A program's ports and named sizes, as an ONNX model has them. It serves a formula, which is
 * compiled for the interpreter to get one, and a saved program. */
#ifndef TL_CLI_OUTLINE_H
#define TL_CLI_OUTLINE_H

#include "tool/message.h"

typedef struct cli_outline {
    char *path;
    tl_program *program;
    int64_t *sizes; /* for each of its symbols; -1 until it is fixed */
} cli_outline;

/* Takes over the program. */
cli_outline *cli_outline_create(const char *path, tl_program *program);
void cli_outline_free(cli_outline *outline);

/* An extent such as n + 1 is called "?" until every size is fixed. */
tl_status cli_outline_port(const cli_outline *outline, bool is_input, int which,
                           tl_onnx_port *port);

/* -1 makes the size symbolic again. */
bool cli_outline_fix_size(cli_outline *outline, const char *name, int64_t size);
/* Fails, naming the first size that is not fixed. */
bool cli_outline_has_sizes(const cli_outline *outline);
/* Fails unless the program takes those sizes. */
bool cli_outline_takes_sizes(const cli_outline *outline);

#endif
