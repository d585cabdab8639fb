/* The MATH ops of f32, written out as arithmetic with no branch and no table, so that they
 * vectorise. docs/numerics.md gives the error of each. */
#ifndef TL_LOWERING_LEGALIZE_MATH_H
#define TL_LOWERING_LEGALIZE_MATH_H

#include "ir/core/node.h"

/* NULL for a node that has no expansion. An FMA in the result may be split in two. */
tl_node *tl_math_expand(tl_ir *ir, const tl_node *node);

#endif
