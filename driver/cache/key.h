/* A digest of everything that shapes a compile's result. */
#ifndef TL_DRIVER_CACHE_KEY_H
#define TL_DRIVER_CACHE_KEY_H

#include "driver/pipeline.h"

enum { TL_KEY_DIGITS = 32 };

typedef struct tl_cache_key {
    const char *digits; /* hexadecimal; NULL without xxHash, or if a compiler has no build ID */
    tl_nodes constants; /* the graph's, in an order that equal keys share */
} tl_cache_key;

/* For a pipeline that has its options and target, and has not run. Raises. */
tl_cache_key tl_cache_key_of(const tl_pipeline *pipeline);

static inline size_t tl_constant_bytes(const tl_node *constant)
{
    size_t bytes = (size_t)tl_type_bytes(constant->type);
    TL_EACH(dim, tl_dims(constant))
        bytes *= (size_t)dim->arg;
    return bytes;
}

#endif
