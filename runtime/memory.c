#include "runtime/memory.h"

tl_status tl_host_alloc(size_t bytes, void **memory)
{
    size_t alignment = bytes >= TL_HUGE_PAGE / 2 ? TL_HUGE_PAGE : TL_CACHE_LINE;
    *memory = tl_heap_aligned(bytes, alignment);
    if (!*memory)
        return TL_ERR_MEMORY;
    tl_heap_prefer_huge_pages(*memory, tl_align(bytes, alignment));
    return TL_OK;
}
