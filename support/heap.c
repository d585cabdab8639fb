#include "support/heap.h"

#include "support/error.h"

#include <tenlo/host.h>

#include <malloc.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LEAST_ALIGNMENT = alignof(max_align_t) };

static tl_allocator host;
static atomic_size_t live_blocks;

tl_status tl_set_allocator(const tl_allocator *allocator)
{
    if (allocator && (!allocator->allocate || !allocator->release))
        return tl_fail(TL_ERR_ARGUMENT, "set_allocator: its %s function is NULL",
                       allocator->allocate ? "release" : "allocate");
    size_t live = atomic_load(&live_blocks);
    if (live)
        return tl_fail(TL_ERR_ARGUMENT,
                       "set_allocator: %zu blocks of the present one are in use; first free every "
                       "context, model, program and buffer",
                       live);
    host = allocator ? *allocator : (tl_allocator){0};
    return TL_OK;
}

static void *from_anywhere(size_t bytes, size_t alignment, bool zeroed)
{
    if (host.allocate) {
        void *memory = host.allocate(host.state, bytes, alignment);
        return memory && zeroed ? memset(memory, 0, bytes) : memory;
    }
    /* calloc knows when pages are fresh, and then leaves them untouched. */
    return zeroed ? calloc(1, bytes) : aligned_alloc(alignment, bytes);
}

static void *allocate(size_t bytes, size_t alignment, bool zeroed)
{
    size_t padded = bytes ? (bytes + alignment - 1) & ~(alignment - 1) : alignment;
    void *memory = bytes < PTRDIFF_MAX / 2 ? from_anywhere(padded, alignment, zeroed) : NULL;
    if (memory)
        atomic_fetch_add_explicit(&live_blocks, 1, memory_order_relaxed);
    else
        tl_fail(TL_ERR_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
    return memory;
}

void *tl_heap_alloc(size_t bytes)
{
    return allocate(bytes, LEAST_ALIGNMENT, false);
}

void *tl_heap_zeroed(size_t count, size_t size)
{
    size_t bytes;
    return allocate(__builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes, LEAST_ALIGNMENT,
                    true);
}

void *tl_heap_aligned(size_t bytes, size_t alignment)
{
    return allocate(bytes, alignment > LEAST_ALIGNMENT ? alignment : LEAST_ALIGNMENT, false);
}

void tl_heap_free(void *memory)
{
    if (!memory)
        return;
    if (host.release)
        host.release(host.state, memory);
    else
        free(memory);
    atomic_fetch_sub_explicit(&live_blocks, 1, memory_order_relaxed);
}

void tl_heap_trim(void)
{
    malloc_trim(0);
}

void tl_heap_prefer_huge_pages(void *memory, size_t bytes)
{
    size_t skipped = -(uintptr_t)memory % TL_HUGE_PAGE;
    if (!host.allocate && bytes >= skipped + TL_HUGE_PAGE)
        (void)madvise((char *)memory + skipped, (bytes - skipped) / TL_HUGE_PAGE * TL_HUGE_PAGE,
                      MADV_HUGEPAGE); /* small pages work too */
}
