/* Arranges the loops of a contraction whose operand is a window on an image. */
#ifndef TL_LOWERING_STRATEGY_CPU_WINDOWS_H
#define TL_LOWERING_STRATEGY_CPU_WINDOWS_H

#include "lowering/strategy/cpu/blocking.h"

/* Returns 0 if the folded loops have become one, and A is to be read or packed along that.
 * Otherwise A is read in place, and this is the number of taps whose loads neighbouring rows share.
 */
int64_t tl_arrange_windows(tl_schedule *s, tl_kernel_shape *shape, const tl_target *target);

#endif
