/* Recognises a contraction by which operand uses which range, so that a matrix product, an einsum,
 * a convolution and a host's own expression are all one case. */
#ifndef TL_LOWERING_ANALYSIS_CONTRACTION_H
#define TL_LOWERING_ANALYSIS_CONTRACTION_H

#include "ir/core/node.h"
#include "ir/target/instructions.h"

typedef struct tl_contraction {
    tl_nodes only[2]; /* the ranges that just the first or just the second operand uses */
    tl_nodes batch;   /* the rest */
} tl_contraction;

/* Sorts the ranges of a result whose element is a fold of `elements`. False unless those are one
 * binary op, each of whose operands is used for enough results to repay a tile. */
bool tl_match_contraction(tl_ir *ir, tl_list ranges, tl_list elements, tl_contraction *match);

/* The fold that does a contraction's products: itself, unless it adds up scaled blocks, each of
 * which is a fold of its own. */
tl_node *tl_innermost_fold(tl_ir *ir, tl_node *fold);

/* Whether the element of a COMPUTE is such a fold, or a sum of blocks. */
bool tl_is_contraction(tl_ir *ir, const tl_node *compute);

/* For a fold's parts. The combiner may be NULL. */
bool tl_is_sum_of_products(const tl_node *combiner, tl_list elements);

/* Whether the element of such a sum widens both of its operands from a type. */
bool tl_multiplies(const tl_node *product, tl_type type);

/* Whether the parts of a WORD are READs or LOADs of neighbouring elements. */
bool tl_is_one_access(tl_ir *ir, const tl_node *word);

/* The instruction of a unit that could do a fold, if options and target allowed it; or NULL. It
 * may want the operands the other way round. Of a CPU's, it is the one that demands the most. */
const tl_dot_instruction *tl_instruction_for(tl_unit unit, const tl_node *combiner,
                                             tl_list elements);

#endif
