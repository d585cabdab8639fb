/* The formats in which GGUF stores weights, as tensor expressions. */
#ifndef LLAMA_FORMATS_H
#define LLAMA_FORMATS_H

#include <tenlo/tenlo.h>

/* A row of a matrix is stored in blocks, each of which holds some weights in some elements. */
typedef struct format {
    uint32_t gguf_type;
    tl_dtype element;
    int block_weights, block_elements;
    /* From [rows, blocks, block_elements] to the weights in f32, in any shape. */
    tl_tensor *(*decode)(tl_context *cx, tl_tensor *blocks);
} format;

/* NULL if the type is unknown. */
const format *find_format(uint32_t gguf_type);

/* f32[rows, columns] rounded to 8 bits, with a scale for each 32 columns. A product of this with
 * weights in blocks can be done in integers. */
tl_tensor *round_activations(tl_context *cx, tl_tensor *x);

#endif
