/* What the CPU's strategies share. */
#ifndef TL_LOWERING_STRATEGY_CPU_CPU_H
#define TL_LOWERING_STRATEGY_CPU_CPU_H

#include "lowering/strategy/analysis.h"
#include "lowering/strategy/shape.h"

/* In units of tl_iteration_cost, which one core gets through at some 20 a nanosecond: the least
 * work that repays waking other threads. */
enum { TL_PARALLEL_WORK = 1 << 17 };

/* Makes tasks of a global nest's leading loops. `work` is done in each iteration of the last. */
void tl_spread_over_tasks(tl_schedule *s, tl_loops loops, double work, const tl_target *target);

#endif
