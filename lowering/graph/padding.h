/* Tensors with a border, so that windows slide over them without masks. */
#ifndef TL_LOWERING_GRAPH_PADDING_H
#define TL_LOWERING_GRAPH_PADDING_H

#include "ir/core/node.h"

/* Whether a read moves steadily with its ranges, and leaves its tensor by no more than a border. */
bool tl_can_pad(tl_ir *ir, const tl_node *read);

/* The same read, from a tensor that is large enough for it to need no mask. The border has `fill`,
 * or zeros for NULL. `copies` holds those made so far, for like windows to share. */
tl_node *tl_read_padded_copy(tl_ir *ir, tl_node *read, tl_node *fill, tl_map *copies);

/* Turns all other readers of a padded tensor to its padded copy. That is then its only reader, and
 * so fusion computes it straight into the copy's interior. `may_move` has the tensors to consider.
 */
tl_node *tl_read_padded_copies(tl_ir *ir, tl_node *tensors, const tl_map *may_move);

#endif
