/* Positions in tensors. A divisor that is an extent of the tensor cannot be 0 at a position inside
 * it, so more cancels here than in a sum by itself. */
#include "ir/index/index.h"

static bool is_symbolic_remainder(const tl_node *index, const tl_node *width)
{
    return index->op == TL_IR_FLOORMOD && tl_divisor(index) == width && !tl_is_const(width);
}

/* [y + x / w, x % w]  =>  [w*y + x].  NULL if nothing cancels. A sum sees to a constant w itself.
 */
static tl_node *joined(tl_ir *ir, tl_node *high, tl_node *low, tl_node *width)
{
    if (tl_is_const(width) && low->lo >= 0 && low->hi < width->arg) {
        tl_node *whole = tl_ix_add(ir, tl_ix_mul(ir, width, high), low);
        bool cancels = width->arg == 1;
        for (int i = 0; i < tl_ix_term_count(low); i++)
            cancels |= tl_is_value(tl_ix_coefficient(ir, whole, tl_ix_term(low, i).term), 0);
        return cancels ? whole : NULL;
    }
    if (!is_symbolic_remainder(low, width))
        return NULL;
    tl_node *y = tl_ix_sub(ir, high, tl_ix_div(ir, tl_dividend(low), width));
    return tl_ix_term_count(y) < tl_ix_term_count(high)
               ? tl_ix_add(ir, tl_ix_mul(ir, width, y), tl_dividend(low))
               : NULL;
}

static tl_list with_one_for_two(tl_ir *ir, tl_list list, int first, tl_node *item)
{
    tl_node **items = TL_NEW(&ir->arena, tl_node *, list.count);
    for (int i = 0; i < list.count - 1; i++)
        items[i] = i == first ? item : list.at[i + (i > first)];
    return (tl_list){items, list.count - 1};
}

void tl_ix_join_axes(tl_ir *ir, tl_list *dims, tl_list *position)
{
    bool divides = false;
    for (int axis = 1; position->count == dims->count && axis < dims->count; axis++)
        divides |= is_symbolic_remainder(position->at[axis], dims->at[axis]);
    for (int axis = 0; divides && axis + 1 < dims->count; axis++) {
        tl_node *width = dims->at[axis + 1];
        tl_node *index = joined(ir, position->at[axis], position->at[axis + 1], width);
        if (!index)
            continue;
        *dims = with_one_for_two(ir, *dims, axis, tl_ix_mul(ir, dims->at[axis], width));
        *position = with_one_for_two(ir, *position, axis, index);
        axis = -1; /* since the new index may join the one before it */
    }
}

tl_node *tl_ix_flatten(tl_ir *ir, tl_list dims, tl_list position)
{
    tl_ix_join_axes(ir, &dims, &position);
    tl_node *offset = tl_ix(ir, 0);
    for (int axis = 0; axis < dims.count; axis++)
        offset = tl_ix_add(ir, tl_ix_mul(ir, offset, dims.at[axis]), position.at[axis]);
    return offset;
}

tl_node *tl_ix_mirror(tl_ir *ir, tl_node *position, tl_node *n)
{
    tl_node *period = tl_ix_max(ir, tl_ix_affine(ir, 2, n, -2), tl_ix(ir, 1));
    tl_node *phase = tl_ix_mod(ir, position, period);
    return tl_ix_min(ir, phase, tl_ix_sub(ir, period, phase));
}

tl_node *tl_ix_forget_bounds(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir, (void)state;
    return node->op == TL_IR_BOUNDED ? tl_bounded_index(node) : node;
}
