/* Kernels that stand in for others at certain sizes. A run picks among them by its sizes alone. */
#ifndef TL_LOWERING_GRAPH_VARIANTS_H
#define TL_LOWERING_GRAPH_VARIANTS_H

#include "ir/target/target.h"
#include "lowering/launch.h"

/* Gives a variant for a single row to each contraction that would pack a large operand in every
 * run, as attention does with a cache. On a GPU a large matrix product gets that too, and one for
 * many rows. Variants are numbered after all other kernels. */
tl_launches tl_add_variants(tl_ir *ir, const tl_launches *launches, const tl_target *target);

#endif
