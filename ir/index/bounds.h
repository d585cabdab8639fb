/* Interval arithmetic on indices. */
#ifndef TL_IR_INDEX_BOUNDS_H
#define TL_IR_INDEX_BOUNDS_H

#include "ir/core/node.h"

/* Both ends are included. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct tl_interval {
    int64_t lo, hi;
} tl_interval;

/* From the bounds of the node's sources. Only indices have any. */
tl_interval tl_bounds_of(const tl_node *node);

#endif
