/* Growable arrays in an arena. All zero is an empty one. */
#ifndef TL_SUPPORT_VEC_H
#define TL_SUPPORT_VEC_H

#include "support/arena.h"

#define TL_VEC(type)                                                                               \
    struct {                                                                                       \
        type *at;                                                                                  \
        int count, capacity;                                                                       \
    }

/* `item` is evaluated before the vector grows, so it may mention the vector. */
#define TL_PUSH(arena, vec, ...)                                                                   \
    do {                                                                                           \
        __typeof__(*(vec)->at) pushed_ = __VA_ARGS__;                                              \
        if ((vec)->count == (vec)->capacity)                                                       \
            (vec)->at = tl_vec_grow(arena, (vec)->at, &(vec)->capacity, sizeof pushed_);           \
        (vec)->at[(vec)->count++] = pushed_;                                                       \
    } while (0)

/* Optional: lets the arena use the storage again. */
#define TL_VEC_RELEASE(arena, vec)                                                                 \
    (tl_block_return(arena, (vec)->at, (vec)->capacity * sizeof *(vec)->at), (vec)->at = NULL,     \
     (vec)->count = (vec)->capacity = 0)

/* Gives a vector storage of its own, in place of what it shares with another. */
#define TL_VEC_UNSHARE(arena, vec)                                                                 \
    ((vec)->at = tl_block_copy(arena, (vec)->at, (vec)->capacity * sizeof *(vec)->at))

#define TL_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

void *tl_vec_grow(tl_arena *arena, void *items, int *capacity, size_t item_size);

#endif
