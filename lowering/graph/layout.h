/* Layouts for convolutions.
 *
 * A convolution with constant weights runs best with its vectors along the output channels, so its
 * result is stored with that axis last. On a GPU, so is that of one on tensor cores. Maps, pools
 * and further convolutions carry the layout on, and views restore the order that the graph asked
 * for. */
#ifndef TL_LOWERING_GRAPH_LAYOUT_H
#define TL_LOWERING_GRAPH_LAYOUT_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* For a TUPLE of tensors whose folds are outlined. Winograd's algorithm needs `approximate`.
 */
tl_node *tl_choose_layouts(tl_ir *ir, tl_node *tensors, const tl_target *target);

#endif
