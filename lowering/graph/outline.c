#include "lowering/graph/outline.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"

/* The new tensor's axes follow those of the one that it came from. */
static tl_node *outline(tl_ir *ir, tl_node *node, void *state)
{
    if (node->op != TL_IR_PICK)
        return node;
    const tl_node *origin = state;
    tl_nodes ranges = {0};
    TL_EACH(range, tl_ir_concat(ir, tl_sources(origin->src[1]), node->free))
        if (tl_depends_on(node, range) && tl_list_find(TL_ITEMS(ranges), range) < 0)
            TL_PUSH(&ir->arena, &ranges, range);
    return tl_ir_read(ir, tl_ir_compute(ir, origin->data, TL_ITEMS(ranges), node),
                      TL_ITEMS(ranges));
}

static tl_node *prepare(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (node->op == TL_IR_READ && node->src[0]->op == TL_IR_COMPUTE &&
        tl_is_const(node->src[0]->src[2])) {
        tl_node *inside = tl_ir_inside(ir, node->src[0], tl_read_position(node));
        return tl_ir_select(ir, inside, node->src[0]->src[2], tl_ir_bits(ir, node->type, 0));
    }
    if (node->op != TL_IR_COMPUTE)
        return node;
    tl_list ranges = tl_sources(node->src[1]);
    tl_node *element = node->src[2];
    TL_EACH(range, ranges)
        if (tl_ix_is_fixed(range))
            element = tl_ir_substitute(ir, element, TL_LIST(range), TL_LIST(tl_ix(ir, 0)));
    tl_rewriter outliner = {.before = tl_ir_keep_tensors, .after = outline, .state = node};
    return tl_ir_compute(ir, node->data, ranges, tl_ir_rewrite(ir, element, outliner));
}

tl_node *tl_outline_folds(tl_ir *ir, tl_node *tensors)
{
    return tl_ir_rewrite(ir, tensors, (tl_rewriter){.after = prepare});
}

tl_node *tl_inline_read(tl_ir *ir, tl_node *read)
{
    tl_node *tensor = read->src[0];
    tl_list position = tl_read_position(read);
    tl_node *element = tl_ir_substitute(ir, tensor->src[2], tl_sources(tensor->src[1]), position);
    return tl_ir_select(ir, tl_ir_inside(ir, tensor, position), element,
                        tl_ir_bits(ir, read->type, 0));
}
