/* Outputs that update an input in place.
 *
 * A copy of the input into the output goes. A kernel that reads each element of the input just
 * where it writes may write over it, once every other reader has run. Where that cannot be
 * arranged, the output is computed in the workspace and copied at the end. */
#ifndef TL_LOWERING_MEMORY_IN_PLACE_H
#define TL_LOWERING_MEMORY_IN_PLACE_H

#include "ir/core/graph.h"
#include "lowering/launch.h"

/* Raises if such an output and its input have different strides. */
void tl_check_aliases(tl_ir *ir, const tl_graph *graph);

/* For fused kernels. */
tl_launches tl_update_in_place(tl_ir *ir, const tl_graph *graph, const tl_launches *launches);

#endif
