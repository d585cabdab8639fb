/* Arrays on the host: their elements, their descriptions and their files. */
#ifndef TL_CLI_ARRAY_H
#define TL_CLI_ARRAY_H

#include "cli/cli.h"

typedef struct cli_label {
    char text[512];
} cli_label;

/* "f32[2, batch]" */
cli_label cli_describe(const tl_array *array);
cli_label cli_describe_port(const tl_onnx_port *port);

bool cli_is_float(tl_dtype dtype);
size_t cli_element_count(const tl_array *array);
double cli_element(const tl_array *array, size_t i);
cli_label cli_show_element(const tl_array *array, size_t i);

/* Sets `bytes` from the type and shape. Fails if they are too large for memory. */
bool cli_array_measure(tl_array *array);
/* The same, and then allocates zeroed data. */
bool cli_array_alloc(tl_array *array);
void cli_array_free(tl_array *array);

/* Replaces the array with that of a .npy or .pb file, whichever its content is. Unless `name` is
 * NULL, it gets the tensor's name, to be freed, or NULL if it has none. */
bool cli_array_read(const char *path, tl_array *array, char **name);

bool cli_is_npy(const char *path);
bool cli_npy_read(const char *path, tl_array *array);
bool cli_npy_write(const char *path, const tl_array *array);

#endif
