/* From ops to tensor expressions. */
#ifndef TL_LOWERING_RULES_RULES_H
#define TL_LOWERING_RULES_RULES_H

#include "frontend/dsl/context.h"
#include "ir/target/target.h"

/* Applies each op's rule, which gives a graph at TL_LEVEL_EXPR. The target is NULL for the
 * interpreter. Raises on failure. */
tl_graph tl_lower_ops(tl_context *cx, const tl_graph *graph, const tl_target *target);

#endif
