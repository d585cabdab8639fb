/* Online softmax: a sum weighted by a softmax, as one fold over blocks of the row.
 *
 * Each block gives its maximum, its sum of exponentials and its weighted sum, and merging two
 * rescales both to the larger maximum. So no whole row is ever held, and it may have any length. */
#ifndef TL_LOWERING_FUSION_ONLINE_SOFTMAX_H
#define TL_LOWERING_FUSION_ONLINE_SOFTMAX_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* `fold` sums  weights[k] * v,  where the weights are a tile and only v uses `columns`. Returns
 * the same sum if that tile is the softmax of a contraction, and otherwise NULL. */
tl_node *tl_online_softmax(tl_ir *ir, tl_node *fold, tl_node *row, tl_list columns,
                           const tl_target *target);

#endif
