/* Takes scales and zero points out of sums of products, which then run on small integers:
 *
 *     sum(k) a[k] * (s[k / 32] * (q[k] - z))     =>     sum(b) s[b] * sum(r < 32) a[32*b + r] *
 * (q[32*b + r] - z)
 *
 * If `a` is quantised too, the inner sum is one of integers, and z becomes a correction to it. A
 * sum of blocks is the one case of a fold inside the element of another. */
#ifndef TL_LOWERING_GRAPH_QUANTIZED_SCALES_H
#define TL_LOWERING_GRAPH_QUANTIZED_SCALES_H

#include "ir/core/node.h"
#include "ir/target/target.h"

tl_node *tl_hoist_scales(tl_ir *ir, tl_node *tensors, const tl_target *target);

#endif
