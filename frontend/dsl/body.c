#include "frontend/dsl/body.h"

#include "ir/core/walk.h"

static void set_lists(tl_context *cx, const tl_outside *from)
{
    cx->controls = from->block.controls;
    cx->checks = from->block.checks;
    cx->requirements = from->block.requirements;
    cx->requirement_messages = from->block.requirement_messages;
    cx->checked = from->checked;
    cx->equalities = from->equalities;
}

tl_outside tl_enter_body(tl_context *cx)
{
    tl_outside outside = {tl_context_block(cx), cx->checked, cx->equalities, cx->ir.node_count};
    set_lists(cx, &(tl_outside){0});
    cx->control_depth++;
    return outside;
}

void tl_leave_body(tl_context *cx, const tl_outside *outside)
{
    set_lists(cx, outside);
    cx->control_depth--;
}

tl_node *tl_new_variable(tl_ir *ir, const char *name, tl_type type, tl_list dims)
{
    tl_head head = {TL_IR_VARIABLE, type, .arg = ir->next_identity++, .data = tl_ir_name(ir, name)};
    return tl_ir_intern(ir, head, TL_LIST(tl_ir_tuple(ir, dims)));
}

tl_node *tl_expand_definition(tl_context *cx, tl_node *node)
{
    bool is_hosts = node->op == TL_IR_CALL && node->arg >= TL_OP_COUNT;
    return is_hosts ? cx->definitions.at[node->arg - TL_OP_COUNT] : NULL;
}

typedef struct capturing {
    tl_context *cx;
    uint32_t first_serial;
    tl_block *block;
} capturing;

/* A tensor that another body made first is interned, but valid only where that one's checks hold.
 */
static bool is_from_outside(const capturing *c, const tl_node *tensor)
{
    for (int i = 0; tensor->op != TL_IR_INPUT && i < c->cx->closed_bodies.count; i++) {
        tl_interval made = c->cx->closed_bodies.at[i];
        if (made.lo <= tensor->serial && tensor->serial <= made.hi)
            return false;
    }
    return tensor->op == TL_IR_INPUT || tensor->serial < c->first_serial;
}

static tl_node *capture(tl_ir *ir, tl_node *node, void *state)
{
    capturing *c = state;
    if (!tl_is_tensor(node) || node->is_constant || !is_from_outside(c, node))
        return NULL;
    tl_node *variable =
        tl_new_variable(ir, node->data ? node->data : "value", node->type, tl_dims(node));
    TL_PUSH(&ir->arena, &c->block->arguments, node);
    TL_PUSH(&ir->arena, &c->block->captures, variable);
    return variable;
}

static tl_node *expand_in_body(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    return tl_expand_definition(((capturing *)state)->cx, node);
}

tl_block tl_close_body(tl_request *r, const tl_outside *outside, tl_list results, tl_nodes state)
{
    tl_ir *ir = r->ir;
    tl_block block = tl_context_block(r->cx);
    block.results = (tl_nodes){0};
    TL_EACH(result, results)
        TL_PUSH(&ir->arena, &block.results, result);
    capturing c = {r->cx, outside->first_serial, &block};
    tl_node *roots = tl_ir_rewrite(ir, tl_block_roots(ir, &block),
                                   (tl_rewriter){capture, expand_in_body, .state = &c});
    tl_node *both =
        tl_apply_equalities(r, tl_ir_tuple(ir, TL_LIST(roots, tl_ir_tuple(ir, TL_ITEMS(state)))));
    tl_set_block_roots(ir, &block, both->src[0]);
    for (int i = 0; i < state.count; i++)
        state.at[i] = both->src[1]->src[i];
    TL_PUSH(&ir->arena, &r->cx->closed_bodies,
            (tl_interval){outside->first_serial, (int64_t)ir->node_count - 1});
    return block;
}
