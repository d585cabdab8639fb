/* Bounds inference: the part of a whole tensor that its readers need in one trip of a loop.
 *
 *     t[i < n] = f(i)                              for o
 *     for o                                =>        t[u < 66] = f(64*o + u - 1)
 *       for i < 64                                   for i < 64
 *         g(t[64*o + i - 1], t[64*o + i + 1])          g(t[i], t[i + 2]) */
#ifndef TL_LOWERING_SCHEDULE_FOOTPRINT_H
#define TL_LOWERING_SCHEDULE_FOOTPRINT_H

#include "lowering/schedule/state.h"

/* A box of constant extents. Both lists are empty if there is none. */
typedef struct tl_footprint {
    tl_list origin, shape;
} tl_footprint;

/* Of a global nest. There is none unless all its readers run inside the loop. */
tl_footprint tl_footprint_at(const tl_schedule *s, int nest, int loop, tl_space space);

/* TL_STEP_COMPUTE_AT for such a nest. It creates a loop for each axis. */
void tl_compute_footprint(tl_schedule *s, const tl_step *step);

#endif
