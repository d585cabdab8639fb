/* The automatic schedules. A strategy looks only at how a kernel's indices are put together, and
 * acts only through the steps of lowering/schedule/schedule.h.
 *
 * Whatever decides the order of a fold must not depend on target->workers. */
#ifndef TL_LOWERING_STRATEGY_STRATEGY_H
#define TL_LOWERING_STRATEGY_STRATEGY_H

#include "ir/target/target.h"
#include "lowering/strategy/knobs.h"

void tl_auto_schedule(tl_schedule *s, const tl_target *target);

#endif
