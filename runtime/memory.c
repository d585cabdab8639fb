#include "runtime/memory.h"

#include "support/error.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

tl_status tl_host_alloc(size_t bytes, void **memory)
{
    bool large = bytes >= HUGE_PAGE / 2;
    size_t alignment = large ? HUGE_PAGE : TL_CACHE_LINE;
    size_t padded = tl_align(bytes ? bytes : 1, alignment);
    *memory = bytes < TL_TOO_MANY_BYTES ? aligned_alloc(alignment, padded) : NULL;
    if (!*memory)
        return tl_fail(TL_ERR_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
    if (large)
        (void)madvise(*memory, padded, MADV_HUGEPAGE); /* small pages work too */
    return TL_OK;
}
