/* Spells out the corners of each op once, for all back ends. Afterwards:
 * - an integer DIV or REM has a divisor that is not 0, nor -1 if signed, and a shift's count is
 *   within the width;
 * - MIN and MAX are of integers and indices, or relaxed on a target that has such;
 * - a CAST from float to integer is in range; one to bool is gone; one to an index is from an i64
 *   that is in range;
 * - no CAST involves bf16, and one that involves f16 is to or from f32, on a target that has it;
 * - FMA and DOT appear only on a target that has them, and DOT only as one register;
 * - a MATH op that remains is a call to the C library, or to the GPU's. */
#ifndef TL_LOWERING_LEGALIZE_LEGALIZE_H
#define TL_LOWERING_LEGALIZE_LEGALIZE_H

#include "ir/core/node.h"
#include "ir/target/target.h"

tl_node *tl_legalize(tl_ir *ir, tl_node *kernel, const tl_target *target);

#endif
