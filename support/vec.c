#include "support/vec.h"

#include <limits.h>
#include <string.h>

void *tl_vec_grow(tl_arena *arena, void *items, int *capacity, size_t item_size)
{
    if (*capacity > INT_MAX / 2)
        tl_raise(arena, TL_ERR_MEMORY, "out of memory: a list outgrew %d items", *capacity);
    int wanted = *capacity ? 2 * *capacity : 8;
    void *grown = tl_block_take(arena, wanted * item_size);
    if (items)
        memcpy(grown, items, *capacity * item_size);
    tl_block_return(arena, items, *capacity * item_size);
    *capacity = wanted;
    return grown;
}
