/* Building the body of a loop or a branch, apart from the block around it. */
#ifndef TL_FRONTEND_DSL_BODY_H
#define TL_FRONTEND_DSL_BODY_H

#include "frontend/dsl/builder.h"

/* What the context held for the block outside. */
typedef struct tl_outside {
    tl_block block;
    tl_map checked;
    tl_nodes equalities;
    uint32_t first_serial; /* of the body's nodes */
} tl_outside;

/* Between these two, checks, requirements and controls go to the body. Neither can fail. */
tl_outside tl_enter_body(tl_context *cx);
void tl_leave_body(tl_context *cx, const tl_outside *outside);

/* Before leaving: the block that gives these tensors. `state` is rewritten as they are. */
tl_block tl_close_body(tl_request *r, const tl_outside *outside, tl_list results, tl_nodes state);

tl_node *tl_new_variable(tl_ir *ir, const char *name, tl_type type, tl_list dims);

/* Puts each use of a host's rule in its place, so that all that a tensor reads lies under it. */
tl_node *tl_expand_definition(tl_context *cx, tl_node *node);

#endif
