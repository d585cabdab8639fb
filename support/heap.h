/* The library's only source of memory: the host's allocator, or else the C library's.
 *
 * These return NULL only if memory ran out, and then tl_last_error says so. */
#ifndef TL_SUPPORT_HEAP_H
#define TL_SUPPORT_HEAP_H

#include <stddef.h>

enum { TL_HUGE_PAGE = 2 << 20 };

/* Aligned for any scalar. */
void *tl_heap_alloc(size_t bytes);
void *tl_heap_zeroed(size_t count, size_t size);
/* `alignment` is a power of two. */
void *tl_heap_aligned(size_t bytes, size_t alignment);

void tl_heap_free(void *memory); /* accepts NULL */

/* Gives the C library's free memory back to the system. LLVM uses that whatever the host sets. */
void tl_heap_trim(void);

/* Asks for huge pages under a block, unless it is the host's allocator that decides. */
void tl_heap_prefer_huge_pages(void *memory, size_t bytes);

#endif
