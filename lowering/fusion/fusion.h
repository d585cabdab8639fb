/* Fusion: which tensors are stored, and which are computed where they are read.
 *
 * Tensors are visited from the outputs back, so each knows every place where it is read, in terms
 * of the loops of the kernels that read it. fusion.c does the bookkeeping, and recompute.c,
 * choice.c and pieces.c make the decisions. Then stream.c, chain.c, attention.c, siblings.c,
 * stencils.c and results.c join the groups that belong together, and kernels.c turns them into
 * kernels. */
#ifndef TL_LOWERING_FUSION_FUSION_H
#define TL_LOWERING_FUSION_FUSION_H

#include "ir/core/graph.h"
#include "ir/target/target.h"
#include "lowering/launch.h"

/* For a graph whose folds are outlined. Each kernel's body is at TL_LEVEL_FUSED: a COLLECTIVE, an
 * UPDATE of its result, or else a COMPUTE whose folds and tiles do not nest, and all depend on the
 * same leading ranges; a contraction is the only fold in its kernel. The exception is a chain, in
 * which a contraction reads a tile that is a kernel of that form itself.
 *
 * A kernel may hold whole tensors, marked TL_HINT_STORE, which are the earlier stages of a stencil.
 * It may have several results, or write one piece of a concatenation.
 *
 * The last outputs may be the faults of checks, whose kernels come after all others. */
tl_launches tl_fuse(tl_ir *ir, const tl_graph *graph, int fault_count, const tl_target *target);

#endif
