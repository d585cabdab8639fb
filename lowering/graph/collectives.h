/* Gives collectives what the libraries behind them can take. */
#ifndef TL_LOWERING_GRAPH_COLLECTIVES_H
#define TL_LOWERING_GRAPH_COLLECTIVES_H

#include "ir/core/graph.h"
#include "ir/target/target.h"

/* Narrow types are summed in 32 bits, except that NCCL gets 16-bit floats as they are unless the
 * target is strict. No collective reads or writes an output with gaps. */
void tl_adapt_collectives(tl_ir *ir, tl_graph *graph, const tl_target *target);

#endif
