/* What the CPU's strategies share. */
#ifndef TL_LOWERING_STRATEGY_CPU_CPU_H
#define TL_LOWERING_STRATEGY_CPU_CPU_H

#include "lowering/strategy/analysis.h"
#include "lowering/strategy/shape.h"

/* Makes tasks of a global nest's leading loops. `work` is done in each iteration of the last. */
void tl_spread_over_tasks(tl_schedule *s, tl_loops loops, double work, const tl_target *target);

#endif
