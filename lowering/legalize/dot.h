/* Dot products and their words, where no single instruction does them. */
#ifndef TL_LOWERING_LEGALIZE_DOT_H
#define TL_LOWERING_LEGALIZE_DOT_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* For a DOT or a WORD. NULL if it may stay: a DOT then names the target's own instruction, and a
 * WORD is one load. */
tl_node *tl_dot_expand(tl_ir *ir, tl_node *node, const tl_target *target);

#endif
