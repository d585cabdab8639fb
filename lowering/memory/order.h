/* The order of launches. */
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

/* Fusion finishes one output before it turns to the next, so the first layer's gradient would keep
 * every later layer's adjoint waiting. This makes the outputs in the order in which they can be
 * had, if that takes less workspace. The outputs from `output_count` on are faults, and stay last.
 */
void tl_order_for_memory(tl_ir *ir, tl_launches *launches, int output_count);

#endif
