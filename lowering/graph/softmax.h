/* Moves the division of a softmax ahead of the contraction that it follows, where fusion looks for
 * it:
 *
 *     (sum(k) e[k] * v[k]) / (sum(k) e[k])     =>     sum(k) (e[k] / (sum(k) e[k])) * v[k]
 *
 * Here e = exp(x - max x), so the divisor lies between 1 and the length, and only rounding changes.
 */
#ifndef TL_LOWERING_GRAPH_SOFTMAX_H
#define TL_LOWERING_GRAPH_SOFTMAX_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* For a TUPLE of tensors whose folds are outlined. */
tl_node *tl_normalize_weights_first(tl_ir *ir, tl_node *tensors, const tl_target *target);

#endif
