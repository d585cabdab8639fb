#include "lowering/graph/outline.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"

tl_node *tl_outline(tl_ir *ir, const char *name, tl_list ranges, tl_node *value)
{
    tl_nodes used = {0};
    TL_EACH(range, ranges)
        if (tl_depends_on(value, range) && tl_list_find(TL_ITEMS(used), range) < 0)
            TL_PUSH(&ir->arena, &used, range);
    return tl_ir_read(ir, tl_ir_compute(ir, name, TL_ITEMS(used), value), TL_ITEMS(used));
}

/* The new tensor's axes follow those of the one that it came from. */
static tl_node *outline(tl_ir *ir, tl_node *node, void *state)
{
    const tl_node *origin = state;
    return node->op == TL_IR_PICK
               ? tl_outline(ir, origin->data, tl_ir_concat(ir, tl_bound_ranges(origin), node->free),
                            node)
               : node;
}

tl_node *tl_outline_folds_in(tl_ir *ir, tl_node *compute, tl_node *value)
{
    tl_rewriter outliner = {.before = tl_ir_keep_tensors, .after = outline, .state = compute};
    return tl_ir_rewrite(ir, value, outliner);
}

static tl_node *prepare(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (node->op == TL_IR_READ && tl_read_tensor(node)->op == TL_IR_COMPUTE &&
        tl_is_const(tl_element_of(tl_read_tensor(node)))) {
        tl_node *inside = tl_ir_inside(ir, tl_read_tensor(node), tl_read_position(node));
        return tl_ir_select(ir, inside, tl_element_of(tl_read_tensor(node)),
                            tl_ir_bits(ir, node->type, 0));
    }
    if (node->op != TL_IR_COMPUTE)
        return node;
    tl_list ranges = tl_bound_ranges(node);
    tl_node *element = tl_element_of(node);
    TL_EACH(range, ranges)
        if (tl_ix_is_fixed(range))
            element = tl_ir_substitute(ir, element, TL_LIST(range), TL_LIST(tl_ix(ir, 0)));
    return tl_ir_compute(ir, node->data, ranges, tl_outline_folds_in(ir, node, element));
}

tl_node *tl_outline_folds(tl_ir *ir, tl_node *tensors)
{
    return tl_ir_rewrite(ir, tensors, (tl_rewriter){.after = prepare});
}

tl_node *tl_inline_read(tl_ir *ir, tl_node *read)
{
    tl_node *tensor = tl_read_tensor(read);
    tl_list position = tl_read_position(read);
    tl_node *element =
        tl_ir_substitute(ir, tl_element_of(tensor), tl_bound_ranges(tensor), position);
    return tl_ir_select(ir, tl_ir_inside(ir, tensor, position), element,
                        tl_ir_bits(ir, read->type, 0));
}

tl_list tl_in_memory_order(tl_ir *ir, tl_list ranges, tl_node *value)
{
    tl_nodes order = {0}, reads = tl_reads_in(ir, value);
    TL_EACH(index, reads.count ? tl_read_position(reads.at[0]) : TL_NO_NODES)
        TL_EACH(range, ranges)
            if (tl_depends_on(index, range))
                TL_PUSH(&ir->arena, &order, range);
    return tl_ir_concat(ir, TL_ITEMS(order), ranges);
}
