/* Makes kernels read and write strided inputs and outputs in place. */
#ifndef TL_LOWERING_GRAPH_STRIDES_H
#define TL_LOWERING_GRAPH_STRIDES_H

#include "ir/core/graph.h"
#include "ir/target/target.h"
#include "lowering/launch.h"

/* Turns each strided input into a view of a dense one. */
void tl_view_strided_inputs(tl_ir *ir, tl_graph *graph);

/* Transposes each strided output, so that kernels walk it in the order of its memory. */
void tl_order_strided_outputs(tl_ir *ir, tl_graph *graph);

/* An output's port with its axes in the order of its memory; or NULL if it has no gaps. */
const tl_strided_port *tl_gapped_output(tl_ir *ir, const tl_graph *graph, int output);

/* No tensor can say that the gaps between an output's elements stay as they are. So a launch that
 * uses such an output gets a kernel of its own, whose `strided` is set ... */
void tl_mark_gapped_outputs(tl_ir *ir, const tl_graph *graph, tl_launches *launches);
/* ... and once that has loops, this gives its body with the accesses moved. */
tl_node *tl_step_over_gaps(tl_ir *ir, const tl_kernel *kernel, const tl_target *target);

#endif
