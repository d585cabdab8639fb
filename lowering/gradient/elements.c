/* The way back through the scalars of one element, from its root to its reads. */
#include "ir/core/walk.h"
#include "lowering/gradient/gradient.h"

/* Of with_grad, just the second source counts. */
static int first_differentiated_source(const tl_node *scalar)
{
    return scalar->op == TL_IR_APPLY &&
           (scalar->arg == TL_OP_STOP_GRAD || scalar->arg == TL_OP_WITH_GRAD);
}

void tl_mark_varying(tl_backward *b, tl_node *definition)
{
    tl_nodes parts = tl_ir_postorder(b->ir, tl_element_of(definition), tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (tl_is_tensor(part) || !(tl_is_float(part->type) || part->type == TL_VOID))
            continue;
        TL_EACH(source, tl_list_from(tl_sources(part), first_differentiated_source(part)))
            if (tl_varies(b, source))
                tl_map_put(&b->ir->arena, &b->varying, part, part);
    }
    TL_VEC_RELEASE(&b->ir->arena, &parts);
}

static bool is_varying_arithmetic(tl_node *node, void *backward)
{
    return node->op != TL_IR_READ && tl_varies(backward, node);
}

/* `value` stands for the root, which has no fold in it, and whose adjoint is g. */
static void share_out(tl_backward *b, tl_list ranges, tl_node *root, tl_node *value, tl_node *g)
{
    tl_ir *ir = b->ir;
    tl_map adjoints = {0};
    tl_map_put(&ir->arena, &adjoints, root, g);
    tl_nodes parts = tl_ir_postorder(ir, root, is_varying_arithmetic, b);
    for (int i = parts.count - 1; i >= 0; i--) {
        tl_node *part = parts.at[i], *adjoint = tl_map_get(&adjoints, part);
        if (!adjoint)
            continue;
        if (part->op == TL_IR_READ) {
            tl_add_share(b, tl_read_tensor(part), tl_read_adjoint(ir, ranges, part, adjoint));
            continue;
        }
        for (int which = first_differentiated_source(part); which < part->count; which++) {
            tl_node *source = part->src[which], *earlier = tl_map_get(&adjoints, source);
            tl_node *more =
                tl_varies(b, source)
                    ? tl_chain_rule(b->cx, part, which, part == root ? value : part, adjoint)
                    : NULL;
            if (more)
                tl_map_put(&ir->arena, &adjoints, source, earlier ? add(ir, earlier, more) : more);
        }
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    tl_map_release(&ir->arena, &adjoints);
}

void tl_share_among_reads(tl_backward *b, tl_node *tensor, tl_node *definition, tl_node *adjoint)
{
    tl_ir *ir = b->ir;
    tl_list at = tl_bound_ranges(definition);
    tl_node *element = tl_element_of(definition), *pick = tl_root_fold(element);
    tl_node *g = tl_widen(ir, tl_ir_read(ir, adjoint, at));
    if (!pick) {
        share_out(b, at, element, tl_ir_read(ir, tensor, at), g);
        return;
    }
    tl_node *fold = tl_picked_fold(pick), *term = tl_fold_elements(fold).at[0];
    g = tl_fold_adjoint(ir, tensor, definition, tl_ir_cast(ir, pick->type, g));
    share_out(b, tl_ir_concat(ir, at, tl_bound_ranges(fold)), term, term, g);
}
