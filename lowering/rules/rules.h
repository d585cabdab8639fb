/* From ops to tensor expressions. */
#ifndef TL_LOWERING_RULES_RULES_H
#define TL_LOWERING_RULES_RULES_H

#include "frontend/dsl/context.h"
#include "ir/target/target.h"

/* Applies each op's rule, which gives a graph at TL_LEVEL_EXPR. The target is NULL for the
 * interpreter. Raises on failure. */
tl_graph tl_lower_ops(tl_context *cx, const tl_graph *graph, const tl_target *target);

/* One step of that for a CALL, whose inputs stay as they are. The first gives its result in terms
 * of other ops, or NULL. For an op that has no such form, the second gives its element, or NULL if
 * it is pointwise. The context must be `lowering`. */
tl_node *tl_decompose(tl_context *cx, const tl_node *node, const tl_target *target);
tl_node *tl_element_by_rule(tl_ir *ir, const tl_node *node, tl_list at);

#endif
