/* Positions in tensors. A divisor that is an extent of the tensor cannot be 0 at a position inside
 * it, so more cancels here than in a sum by itself. */
#include "ir/index/index.h"

/* An index less its term  x / divisor,  which may divide in several steps; or NULL if it has none.
 */
static tl_node *without_quotient(tl_ir *ir, tl_node *index, const tl_node *x,
                                 const tl_node *divisor)
{
    for (int i = 0; i < tl_ix_term_count(index); i++) {
        tl_term term = tl_ix_term(index, i);
        tl_node *so_far = tl_ix(ir, 1);
        for (tl_node *q = term.term; term.scale == 1 && q->op == TL_IR_FLOORDIV;
             q = tl_dividend(q)) {
            so_far = tl_ix_mul(ir, so_far, tl_divisor(q));
            if (tl_dividend(q) == x && so_far == divisor)
                return tl_ix_sub(ir, index, term.term);
        }
    }
    return NULL;
}

static bool is_remainder_by(const tl_node *index, const tl_node *divisor)
{
    return index->op == TL_IR_FLOORMOD && tl_divisor(index) == divisor;
}

/* [y + x / w, x % w]  =>  [w*y + x],  and  [(y + x / w) % h, x % w]  =>  [(w*y + x) % (h*w)] */
static tl_node *joined(tl_ir *ir, tl_node *high, tl_node *height, tl_node *low, tl_node *width)
{
    if (!is_remainder_by(low, width) || (tl_is_const(height) && tl_is_const(width)))
        return NULL;
    bool wraps = is_remainder_by(high, height);
    tl_node *y = without_quotient(ir, wraps ? tl_dividend(high) : high, tl_dividend(low), width);
    if (!y)
        return NULL;
    tl_node *whole = tl_ix_add(ir, tl_ix_mul(ir, width, y), tl_dividend(low));
    return wraps ? tl_ix_mod(ir, whole, tl_ix_mul(ir, height, width)) : whole;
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
    if (position->count != dims->count)
        return;
    for (int axis = dims->count - 2; axis >= 0; axis--) {
        tl_node *height = dims->at[axis], *width = dims->at[axis + 1];
        tl_node *index = joined(ir, position->at[axis], height, position->at[axis + 1], width);
        if (!index)
            continue;
        *dims = with_one_for_two(ir, *dims, axis, tl_ix_mul(ir, height, width));
        *position = with_one_for_two(ir, *position, axis, index);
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
