/* The block formats in which GGUF files keep weights. */
#ifndef TL_FRONTEND_COMPOSITE_GGUF_H
#define TL_FRONTEND_COMPOSITE_GGUF_H

#include <tenlo/tenlo.h>

struct tl_gguf_block;

typedef struct tl_gguf_format {
    const char *name;
    int elements, bytes; /* of a block */
    tl_tensor *(*element)(const struct tl_gguf_block *block);
} tl_gguf_format;

/* For a name such as "q4_0". NULL if it is unknown, or if the format needs a large codebook. */
const tl_gguf_format *tl_gguf_format_named(const char *name);

/* From u8 [blocks, bytes] to f32 [blocks, elements]. */
tl_tensor *tl_gguf_decode(tl_context *cx, tl_tensor *blocks, const tl_gguf_format *format);

#endif
