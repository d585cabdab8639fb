/* Host memory for constants, workspaces and tensors. */
#ifndef TL_RUNTIME_MEMORY_H
#define TL_RUNTIME_MEMORY_H

#include "support/heap.h"

#include <tenlo/base.h>

enum { TL_CACHE_LINE = 64 };

/* Aligned to a cache line, not zeroed, and released with tl_heap_free. */
tl_status tl_host_alloc(size_t bytes, void **memory);

/* `alignment` is a power of two. */
static inline size_t tl_align(size_t bytes, size_t alignment)
{
    return (bytes + alignment - 1) & ~(alignment - 1);
}

/* Sizes that are summed or aligned stay below this, which no machine can supply, so none wraps. */
#define TL_TOO_MANY_BYTES ((size_t)1 << 60)

/* Appends a piece to a block whose size so far is *total, and returns the piece's offset. */
static inline size_t tl_place(size_t *total, size_t bytes, size_t alignment)
{
    size_t offset = tl_align(*total, alignment);
    *total = bytes < TL_TOO_MANY_BYTES - offset ? offset + bytes : TL_TOO_MANY_BYTES;
    return offset;
}

#endif
