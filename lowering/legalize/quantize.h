/* A short and exact form of  narrow(rint(x / scale) + zero),  which ends every quantised layer. */
#ifndef TL_LOWERING_LEGALIZE_QUANTIZE_H
#define TL_LOWERING_LEGALIZE_QUANTIZE_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* For a CAST. NULL if it is anything else. */
tl_node *tl_quantize_expand(tl_ir *ir, tl_node *cast, const tl_target *target);

#endif
