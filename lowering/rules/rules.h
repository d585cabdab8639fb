/* From ops to tensor expressions. */
#ifndef TL_LOWERING_RULES_RULES_H
#define TL_LOWERING_RULES_RULES_H

#include "frontend/dsl/context.h"

/* Applies each op's rule, which gives a graph at TL_LEVEL_EXPR. Raises on failure. */
tl_graph tl_lower_ops(tl_context *cx, const tl_graph *graph, bool is_gpu);

#endif
