/* Online softmax: a sum weighted by a softmax, as one fold over blocks of the row.
 *
 * Each block gives its maximum, its sum of exponentials and its weighted sum, and merging two
 * rescales both to the larger maximum. So no whole row is ever held, and it may have any length. */
#ifndef TL_LOWERING_FUSION_ONLINE_SOFTMAX_H
#define TL_LOWERING_FUSION_ONLINE_SOFTMAX_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* sum(key) weight * value */
typedef struct tl_weighted_sum {
    tl_node *weight, *value;
    tl_node *key,
        *row; /* ranges, of which only the weight uses the second; NULL for one query on a GPU */
    tl_list columns; /* and only the value these */
} tl_weighted_sum;

/* The same sum if the weights are the softmax of a contraction, and otherwise NULL. */
tl_node *tl_online_softmax(tl_ir *ir, const tl_weighted_sum *sum, const tl_target *target);

#endif
