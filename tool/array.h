/* Arrays on the host: their elements, their descriptions and their files. */
#ifndef TL_TOOL_ARRAY_H
#define TL_TOOL_ARRAY_H

#include "tool/message.h"

typedef struct tool_label {
    char text[512];
} tool_label;

/* "f32[2, batch]" */
tool_label tool_describe(const tl_array *array);
tool_label tool_describe_port(const tl_onnx_port *port);

bool tool_is_float(tl_dtype dtype);
bool tool_same_type_and_shape(const tl_array *a, const tl_array *b);
size_t tool_element_count(const tl_array *array);
double tool_element(const tl_array *array, size_t i);
tool_label tool_show_element(const tl_array *array, size_t i);

/* Sets `bytes` from the type and shape. Fails if they are too large for memory. */
bool tool_array_measure(tl_array *array);
/* The same, and then allocates zeroed data. */
bool tool_array_alloc(tl_array *array);
void tool_array_free(tl_array *array);

/* Replaces the array with that of a .npy or .pb file, whichever its content is. Unless `name` is
 * NULL, it gets the tensor's name, to be freed, or NULL if it has none. */
bool tool_array_read(const char *path, tl_array *array, char **name);

bool tool_is_npy(const char *path);
bool tool_npy_read(const char *path, tl_array *array);
bool tool_npy_write(const char *path, const tl_array *array);

#endif
