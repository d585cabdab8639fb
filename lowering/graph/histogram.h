/* Scatters that combine many elements into a small table, as a histogram does. */
#ifndef TL_LOWERING_GRAPH_HISTOGRAM_H
#define TL_LOWERING_GRAPH_HISTOGRAM_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* Gives each chunk of the elements a table of its own, so that the chunks can run side by side, and
 * folds the tables afterwards. The chunks follow from the sizes alone. */
tl_node *tl_privatize_scatters(tl_ir *ir, tl_node *tensors, const tl_target *target);

#endif
