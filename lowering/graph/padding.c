#include "lowering/graph/padding.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/hint.h"
#include "support/integer.h"

/* By which a border may exceed the axis that it lies around. */
enum { SLACK = 16 };

/* The greatest value of a sum of ranges. */
static tl_node *last_of(tl_ir *ir, tl_node *index)
{
    tl_node *last = tl_ix(ir, tl_ix_constant(index));
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term term = tl_ix_term(index, i);
        if (term.scale > 0)
            last = tl_ix_add(ir, last,
                             tl_ix_affine(ir, term.scale, tl_extent_of(term.term), -term.scale));
    }
    return last;
}

bool tl_can_pad(tl_ir *ir, const tl_node *read)
{
    tl_list position = tl_read_position(read);
    for (int axis = 0; axis < position.count; axis++) {
        tl_node *index = position.at[axis];
        for (int i = 0; i < tl_ix_term_count(index); i++)
            if (tl_ix_term(index, i).term->op != TL_IR_RANGE)
                return false;
        int64_t dim = tl_estimate(ir, tl_dims(tl_read_tensor(read)).at[axis]);
        if (index->lo < -dim - SLACK || tl_estimate(ir, last_of(ir, index)) > 2 * dim + SLACK)
            return false;
    }
    return true;
}

/* The least of a few sizes that an index is sure to stay below, and that is no less than `dim`. */
static tl_node *room_for(tl_ir *ir, tl_node *index, tl_node *dim)
{
    for (int more = 0; !tl_is_const(dim) && more <= SLACK; more++)
        if (tl_ix_prove_le(ir, index, tl_ix_affine(ir, 1, dim, more - 1)))
            return tl_ix_affine(ir, 1, dim, more);
    return tl_ix_max(ir, dim, tl_ix_affine(ir, 1, last_of(ir, index), 1));
}

tl_node *tl_read_padded_copy(tl_ir *ir, tl_node *read, tl_node *fill, tl_map *copies)
{
    tl_node *tensor = tl_read_tensor(read);
    tl_list position = tl_read_position(read);
    if (tl_is_value(tl_ir_inside(ir, tensor, position), true))
        return read;
    tl_nodes ranges = {0}, source = {0}, shifted = {0}, key = {0};
    TL_PUSH(&ir->arena, &key, tensor);
    for (int axis = 0; axis < position.count; axis++) {
        tl_node *index = position.at[axis], *end = room_for(ir, index, tl_dims(tensor).at[axis]);
        tl_node *before = tl_ix(ir, tl_max64(-index->lo, 0));
        tl_node *range = tl_ir_range(ir, "i", tl_ix_add(ir, before, end));
        TL_PUSH(&ir->arena, &ranges, range);
        TL_PUSH(&ir->arena, &source, tl_ix_sub(ir, range, before));
        TL_PUSH(&ir->arena, &shifted, tl_ix_add(ir, index, before));
        TL_PUSH(&ir->arena, &key, tl_ir_tuple(ir, TL_LIST(before, end)));
    }
    fill = fill ? fill : tl_ir_bits(ir, read->type, 0);
    TL_PUSH(&ir->arena, &key, fill);
    tl_node *element = tl_ir_select(ir, tl_ir_inside(ir, tensor, TL_ITEMS(source)),
                                    tl_ir_read(ir, tensor, TL_ITEMS(source)), fill);
    tl_node *borders = tl_ir_tuple(ir, TL_ITEMS(key));
    if (!tl_map_get(copies, borders))
        tl_map_put(&ir->arena, copies, borders,
                   tl_hinted_compute(ir, "pad", TL_ITEMS(ranges), element, TL_HINT_PADDED));
    return tl_ir_read(ir, tl_map_get(copies, borders), TL_ITEMS(shifted));
}

/* Outside the tensor, both read zero. */
static tl_node *read_from_copy(tl_ir *ir, tl_node *node, void *copies)
{
    tl_node *copy = node->op == TL_IR_READ ? tl_map_get(copies, tl_read_tensor(node)) : NULL;
    if (!copy || node == tl_element_of(copy))
        return NULL;
    tl_list position = tl_read_position(node), source = tl_read_position(tl_element_of(copy));
    tl_nodes shifted = {0};
    for (int axis = 0; axis < position.count; axis++)
        TL_PUSH(&ir->arena, &shifted,
                tl_ix_affine(ir, 1, position.at[axis], -tl_ix_constant(source.at[axis])));
    return tl_ir_read(ir, copy, TL_ITEMS(shifted));
}

tl_node *tl_read_padded_copies(tl_ir *ir, tl_node *tensors, const tl_map *may_move)
{
    tl_map copies = {0};
    bool any = false;
    tl_nodes nodes = tl_ir_postorder(ir, tensors, NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes)) {
        if (node->op != TL_IR_COMPUTE || node->kind != TL_HINT_PADDED ||
            tl_element_of(node)->op != TL_IR_READ)
            continue;
        tl_node *source = tl_read_tensor(tl_element_of(node));
        if (tl_map_get(may_move, source) && !tl_map_get(&copies, source)) {
            tl_map_put(&ir->arena, &copies, source, node);
            any = true;
        }
    }
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return any ? tl_ir_rewrite(ir, tensors,
                               (tl_rewriter){.expand = read_from_copy, .state = &copies})
               : tensors;
}
