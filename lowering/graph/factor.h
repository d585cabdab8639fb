/* Algebra that does a part of a fold first, where many results share that part. */
#ifndef TL_LOWERING_GRAPH_FACTOR_H
#define TL_LOWERING_GRAPH_FACTOR_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* For tensors whose folds are outlined. */
tl_node *tl_factor_folds(tl_ir *ir, tl_node *tensors, const tl_target *target);

#endif
