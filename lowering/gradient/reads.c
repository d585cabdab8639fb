/* The adjoint of a read is a sum over the iterations that read an element. Where those can be
 * worked out from the element's position it is a gather, and otherwise a scatter. */
#include "ir/core/walk.h"
#include "lowering/gradient/gradient.h"
#include "lowering/gradient/invert.h"
#include "lowering/graph/outline.h"

static bool depends_on_any(const tl_node *node, tl_list ranges)
{
    TL_EACH(range, ranges)
        if (tl_depends_on(node, range))
            return true;
    return false;
}

static bool is_zero_unless(tl_ir *ir, tl_node *factor, const tl_node *condition)
{
    tl_node *read = tl_read_in(factor);
    tl_list position = read ? tl_read_position(read) : TL_NO_NODES;
    for (int axis = 0; axis < position.count; axis++)
        if (condition == tl_ix_le(ir, tl_ix(ir, 0), position.at[axis]) ||
            condition == tl_ix_lt(ir, position.at[axis], tl_dims(tl_read_tensor(read)).at[axis]))
            return true;
    return false;
}

static tl_node *masked(tl_ir *ir, tl_node *term, tl_list conditions)
{
    tl_node *all = tl_ir_bool(ir, true);
    TL_EACH(condition, conditions)
        if (!is_zero_unless(ir, term, condition))
            all = tl_ir_and(ir, all, condition);
    return zero_unless(ir, all, term);
}

static bool has_ranges_of(const tl_node *factor, const tl_node *condition)
{
    TL_EACH(range, condition->free)
        if (!tl_depends_on(factor, range))
            return false;
    return true;
}

/* A product of two reads stays a product, which makes its sum a contraction. */
static tl_node *masked_term(tl_ir *ir, tl_node *term, tl_list conditions)
{
    if (term->op != TL_IR_MUL || !tl_read_in(tl_left(term)) || !tl_read_in(tl_right(term)))
        return masked(ir, term, conditions);
    tl_nodes sides[2] = {{0}};
    TL_EACH(condition, conditions) {
        tl_nodes *side = &sides[!has_ranges_of(tl_left(term), condition)];
        if (!is_zero_unless(ir, tl_left(term), condition) &&
            !is_zero_unless(ir, tl_right(term), condition))
            TL_PUSH(&ir->arena, side, condition);
    }
    return multiply(ir, masked(ir, tl_left(term), TL_ITEMS(sides[0])),
                    masked(ir, tl_right(term), TL_ITEMS(sides[1])));
}

static tl_node *gather(tl_ir *ir, tl_list ranges, tl_node *g, tl_list at, tl_preimage from)
{
    tl_nodes inner = {0}, outer = {0};
    TL_EACH(condition, from.conditions) {
        tl_nodes *kind = depends_on_any(condition, from.summed) ? &inner : &outer;
        TL_PUSH(&ir->arena, kind, condition);
    }
    tl_node *value = tl_ir_substitute(ir, g, ranges, from.values);
    if (from.summed.count) {
        value = tl_ir_reduce(ir, TL_SUM, from.summed, masked_term(ir, value, TL_ITEMS(inner)));
        value = tl_sum_by_phases(ir, at, value);
    }
    return masked(ir, value, TL_ITEMS(outer));
}

/* An update goes in order, so its sums do not depend on the number of threads. */
static tl_node *scatter(tl_ir *ir, tl_list ranges, tl_node *read, tl_node *g)
{
    tl_nodes moving = {0}, summed = {0};
    TL_EACH(range, ranges) {
        tl_nodes *kind = tl_depends_on(read, range) ? &moving : &summed;
        TL_PUSH(&ir->arena, kind, range);
    }
    if (summed.count)
        g = tl_outline(ir, TL_ADJOINT, TL_ITEMS(moving),
                       tl_ir_reduce(ir, TL_SUM, TL_ITEMS(summed), g));
    tl_node *zeros = tl_filled(ir, tl_dims(tl_read_tensor(read)), like(ir, g, 0));
    tl_node *so_far = tl_ir_read(ir, tl_ir_self(ir, zeros), tl_read_position(read));
    return tl_ir_update(ir, TL_ADJOINT, zeros, TL_ITEMS(moving), tl_read_position(read),
                        add(ir, so_far, g));
}

tl_node *tl_read_adjoint(tl_ir *ir, tl_list ranges, tl_node *read, tl_node *g)
{
    tl_list at = tl_ir_ranges(ir, tl_dims(tl_read_tensor(read)));
    tl_preimages preimages = {0};
    if (!tl_invert(ir, ranges, tl_read_position(read), at, &preimages))
        return scatter(ir, ranges, read, g);
    tl_node *sum = like(ir, g, 0);
    for (int i = 0; i < preimages.count; i++) {
        tl_node *part = gather(ir, ranges, g, at, preimages.at[i]);
        sum = i ? add(ir, sum, part) : part;
    }
    return tl_ir_compute(ir, TL_ADJOINT, at, sum);
}
