/* Gives the levels of a sum of products the types and the storage that suit a target. */
#ifndef TL_LOWERING_GRAPH_QUANTIZED_LEVELS_H
#define TL_LOWERING_GRAPH_QUANTIZED_LEVELS_H

#include "ir/target/target.h"
#include "lowering/graph/quantized/form.h"

typedef struct tl_quantized_sum {
    tl_quantized input, weights;
    tl_list ranges; /* of the result */
    tl_list blocks; /* the folded ranges on which scales may depend */
    tl_list terms;  /* the others */
} tl_quantized_sum;

/* Shifts both operands into the types of the best dot-product instruction that can take them, and
 * leaves nothing to `inside`. False, with nothing changed, if there is none. */
bool tl_fit_dot(tl_ir *ir, tl_quantized_sum *sum, const tl_target *target);

/* The same for a sum whose lanes each have their own terms, as in a depthwise convolution. */
bool tl_fit_lanes(tl_ir *ir, tl_quantized_sum *sum);

/* The weights' level for the products themselves, for which it is read from packed words if it has
 * bits to spare. Call it after tl_fit_dot. */
tl_node *tl_packed_level(tl_ir *ir, const tl_quantized_sum *sum);

/* level - zero of the weights as an f32, which is decoded from 4 or 8 bits. NULL if it has more. */
tl_node *tl_decoded_level(tl_ir *ir, const tl_quantized_sum *sum);

#endif
