/* What the CPU's strategies share. */
#ifndef TL_LOWERING_STRATEGY_CPU_CPU_H
#define TL_LOWERING_STRATEGY_CPU_CPU_H

#include "lowering/strategy/analysis.h"
#include "lowering/strategy/shape.h"

enum {
    TL_SHORT_LOOP = 4,      /* fewer trips than this are not worth a vector of their own */
    TL_CHAINS = 4,          /* of dependent instructions, that keep a core busy */
    TL_REGISTER_VECTORS = 8 /* that a strategy may hold without counting registers */
};

int64_t tl_lanes_of(const tl_target *target);

/* The width of a vector for a loop, up to `widest`. */
int64_t tl_width_for(const tl_schedule *s, int loop, int64_t widest);
/* Several registers side by side, whose chains of dependent instructions then overlap, if the loop
 * is long enough for its tail not to matter. */
int64_t tl_interleaved_width(const tl_schedule *s, int loop, int64_t chains,
                             const tl_target *target);
/* The same for the last loop of a nest that folds nothing. */
int64_t tl_map_width(const tl_schedule *s, int nest, tl_loops loops, const tl_target *target);

/* Fuses loops until the last is long enough for a vector, if need be at the price of gathers. */
tl_loops tl_lengthen(tl_schedule *s, tl_loops loops);
/* Vectorises the last loop. Leaves the loops around the vector, and returns its width. */
int64_t tl_vectorize_last(tl_schedule *s, tl_loops *loops, int64_t widest);

/* Of a kernel and its folds, for one value of the loops that those depend on. */
double tl_work_per_row(const tl_schedule *s, const tl_kernel_shape *shape);

/* Makes tasks of a global nest's leading loops. `work` is done in each iteration of the last. */
void tl_spread_over_tasks(tl_schedule *s, tl_loops loops, double work, const tl_target *target);

#endif
