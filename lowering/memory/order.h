/* Reorders launches as little as some extra constraints require. */
#ifndef TL_LOWERING_MEMORY_ORDER_H
#define TL_LOWERING_MEMORY_ORDER_H

#include "lowering/launch.h"

/* Between two launches, by their places in the order. */
typedef struct tl_edge {
    int before, after;
} tl_edge;

typedef TL_VEC(tl_edge) tl_edges;

/* Puts off each launch until the edges allow it, and with it all that depends on it. Returns -1; or
 * if no order will do, changes nothing and returns the first launch that would wait for ever. */
int tl_reorder_launches(tl_ir *ir, tl_launches *launches, tl_edges edges);

#endif
