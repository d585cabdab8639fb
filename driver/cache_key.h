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

#endif
