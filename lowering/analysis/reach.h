/* How far a stencil reads from its own position, whatever it does at the borders. */
#ifndef TL_LOWERING_ANALYSIS_REACH_H
#define TL_LOWERING_ANALYSIS_REACH_H

#include "ir/core/node.h"

/* The same index as a multiple or a fraction of a range, plus an offset of constant bounds; or NULL
 * if it may stray further than a stencil does. `reach` gets the offset's largest magnitude. */
tl_node *tl_as_local_index(tl_ir *ir, tl_node *index, tl_node *range, int64_t *reach);

#endif
