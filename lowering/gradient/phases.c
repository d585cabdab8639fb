/* The adjoint of a strided read visits other taps at each *phase*, which is the remainder of a
 * position by the stride. Once the phases stand apart, every index is affine, as in the forward
 * convolution. */
#include "ir/core/walk.h"
#include "lowering/gradient/gradient.h"
#include "lowering/graph/outline.h"

enum { MOST_PHASES = 8 };

/* A part of the form  (i + c) % d,  for numbers c and d; or NULL. */
static tl_node *phase_of(tl_ir *ir, tl_list parts, tl_node *i)
{
    TL_EACH(part, parts)
        if (part->op == TL_IR_FLOORMOD && tl_is_const(tl_divisor(part)) &&
            tl_divisor(part)->arg <= tl_extent_of(i)->hi &&
            tl_is_const(tl_ix_sub(ir, tl_dividend(part), i)) && tl_dividend(part)->lo >= 0)
            return part;
    return NULL;
}

/* A sum as a read of a tensor in which each phase of a stride, and each group, has an axis of its
 * own. */
static tl_node *with_phase_axes(tl_ir *ir, tl_list at, tl_node *sum)
{
    tl_nodes parts = tl_ir_postorder(ir, sum, tl_ir_outside_tensors, NULL);
    tl_nodes axes = {0}, position = {0};
    TL_EACH(i, at) {
        tl_node *phase = phase_of(ir, TL_ITEMS(parts), i);
        if (!phase || axes.count + at.count - tl_list_find(at, i) >= TL_MAX_RANK) {
            TL_PUSH(&ir->arena, &axes, i);
            TL_PUSH(&ir->arena, &position, i);
            continue;
        }
        tl_node *d = tl_divisor(phase), *shift = tl_ix_sub(ir, tl_dividend(phase), i);
        tl_node *q =
            tl_ir_range(ir, "i", tl_ix_div_up(ir, tl_ix_add(ir, tl_extent_of(i), shift), d));
        tl_node *r = tl_ir_range(ir, "i", d);
        tl_node *whole = tl_ix_sub(ir, tl_ix_add(ir, tl_ix_mul(ir, d, q), r), shift);
        sum = tl_ir_substitute(ir, sum, TL_LIST(i), TL_LIST(whole));
        tl_node *pair[] = {q, r}, *digits[] = {tl_ix_div(ir, tl_dividend(phase), d), phase};
        /* The longer axis goes last, where it gives vectors. */
        for (int k = 0, swaps = d->arg < tl_extent_of(q)->hi; k < 2; k++) {
            TL_PUSH(&ir->arena, &axes, pair[k ^ swaps]);
            TL_PUSH(&ir->arena, &position, digits[k ^ swaps]);
        }
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    if (axes.count == at.count)
        return sum;
    return tl_ir_substitute(ir, tl_outline(ir, TL_ADJOINT, TL_ITEMS(axes), sum), TL_ITEMS(axes),
                            TL_ITEMS(position));
}

/* How far a range can go before a factor, and so the term, is zero because it reads past an end. */
static tl_node *useful_extent(tl_ir *ir, const tl_node *product, tl_node *range)
{
    tl_node *extent = tl_extent_of(range);
    TL_EACH(factor, tl_sources(product)) {
        const tl_node *read = tl_read_in(factor);
        for (int axis = 0; read && axis < tl_read_position(read).count; axis++) {
            tl_node *index = tl_read_position(read).at[axis],
                    *dim = tl_dims(tl_read_tensor(read)).at[axis];
            if (tl_ix_term_count(index) == 1 && tl_ix_term(index, 0).term == range &&
                tl_ix_term(index, 0).scale > 0 && tl_is_const(dim) &&
                tl_ix_constant(index) < dim->arg)
                extent = tl_ix_min(ir, extent,
                                   tl_ix_div_up(ir, tl_ix(ir, dim->arg - tl_ix_constant(index)),
                                                tl_ix(ir, tl_ix_term(index, 0).scale)));
        }
    }
    return extent;
}

static bool sums_products(const tl_node *sum)
{
    return sum->op == TL_IR_PICK && tl_fold_elements(tl_picked_fold(sum)).at[0]->op == TL_IR_MUL;
}

static tl_node *without_idle_taps(tl_ir *ir, tl_node *sum)
{
    if (!sums_products(sum))
        return sum;
    tl_node *fold = tl_picked_fold(sum), *term = tl_fold_elements(fold).at[0];
    tl_nodes ranges = {0};
    TL_EACH(range, tl_bound_ranges(fold)) {
        tl_node *extent = useful_extent(ir, term, range);
        TL_PUSH(&ir->arena, &ranges,
                extent == tl_extent_of(range) ? range : tl_ir_range(ir, range->data, extent));
    }
    return tl_ir_reduce(ir, TL_SUM, TL_ITEMS(ranges),
                        tl_ir_substitute(ir, term, tl_bound_ranges(fold), TL_ITEMS(ranges)));
}

/* A sum as a choice among tensors, one for each phase, with just the taps that it has. NULL if
 * it has no phases, or many. */
static tl_node *with_phase_tensors(tl_ir *ir, tl_list at, tl_node *sum)
{
    tl_nodes parts = tl_ir_postorder(ir, sum, tl_ir_outside_tensors, NULL);
    int64_t strides[TL_MAX_RANK], phases = 1;
    for (int axis = 0; axis < at.count; axis++) {
        tl_node *phase = phase_of(ir, TL_ITEMS(parts), at.at[axis]);
        strides[axis] = phase ? tl_divisor(phase)->arg : 1;
        phases *= strides[axis];
        if (phases > MOST_PHASES)
            return NULL;
    }
    tl_node *choice = NULL;

    for (int64_t number = 0; phases > 1 && number < phases; number++) {
        tl_axes own = tl_axes_of(at), whole = own, quotients = own;
        tl_node *is_in_phase = tl_ir_bool(ir, true);
        for (int64_t axis = 0, rest = number; axis < at.count; rest /= strides[axis++]) {
            tl_node *i = at.at[axis], *d = tl_ix(ir, strides[axis]), *r = tl_ix(ir, rest % d->arg);
            own.at[axis] =
                tl_ir_range(ir, "i", tl_ix_div_up(ir, tl_ix_sub(ir, tl_extent_of(i), r), d));
            whole.at[axis] = tl_ix_affine(ir, d->arg, own.at[axis], r->arg);
            quotients.at[axis] = tl_ix_div(ir, i, d);
            is_in_phase = tl_ir_and(ir, is_in_phase, tl_ix_eq(ir, tl_ix_mod(ir, i, d), r));
        }
        tl_node *taps = without_idle_taps(ir, tl_ir_substitute(ir, sum, at, TL_ITEMS(whole)));
        tl_node *read =
            tl_ir_read(ir, tl_ir_compute(ir, TL_ADJOINT, TL_ITEMS(own), taps), TL_ITEMS(quotients));
        choice = choice ? tl_ir_select(ir, is_in_phase, read, choice) : read;
    }
    return choice;
}

/* Where the window is no longer than the stride, all phases have the same sum, or none. */
static tl_node *once_for_all_phases(tl_ir *ir, tl_list at, tl_node *sum)
{
    tl_nodes parts = tl_ir_postorder(ir, sum, tl_ir_outside_tensors, NULL);
    tl_axes axes = tl_axes_of(at), position = axes;
    bool is_smaller = false;
    TL_EACH(part, TL_ITEMS(parts)) {
        int axis = part->op == TL_IR_FLOORDIV && tl_is_const(tl_divisor(part))
                       ? tl_list_find(at, tl_dividend(part))
                       : -1;
        if (axis < 0)
            continue;
        tl_node *q =
            tl_ir_range(ir, "i", tl_ix_div_up(ir, tl_extent_of(at.at[axis]), tl_divisor(part)));
        tl_node *coarse = tl_ir_replace_value(ir, sum, part, q);
        if (coarse == sum || tl_depends_on(coarse, at.at[axis]))
            continue;
        sum = coarse;
        axes.at[axis] = q;
        position.at[axis] = part;
        is_smaller = true;
    }
    return is_smaller ? tl_ir_read(ir, tl_ir_compute(ir, TL_ADJOINT, TL_ITEMS(axes), sum),
                                   TL_ITEMS(position))
                      : sum;
}

tl_node *tl_sum_by_phases(tl_ir *ir, tl_list at, tl_node *sum)
{
    tl_node *choice = sums_products(sum) ? with_phase_tensors(ir, at, sum) : NULL;
    return choice ? choice : with_phase_axes(ir, at, once_for_all_phases(ir, at, sum));
}
