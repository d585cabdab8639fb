/* Fusion: which tensors are stored, and which are computed where they are read.
 *
 * Tensors are visited from the outputs back, so each knows every place where it is read, in terms
 * of the loops of the kernels that read it. fusion.c does the bookkeeping, fusion_choice.c makes
 * the decisions, and fusion_kernels.c turns the resulting groups into kernels. */
#ifndef TL_LOWERING_FUSION_H
#define TL_LOWERING_FUSION_H

#include "ir/graph.h"
#include "ir/target.h"
#include "lowering/launch.h"

/* Each kernel's body is a COMPUTE at TL_LEVEL_FUSED. Its folds and tiles do not nest, and all
 * depend on the same leading ranges; a contraction is the only fold in its kernel. */
tl_launches tl_fuse(tl_ir *ir, const tl_graph *graph, const tl_target *target);

#endif
