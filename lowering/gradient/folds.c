/* The derivative of a fold with respect to one of its elements. */
#include "lowering/gradient/gradient.h"
#include "lowering/graph/outline.h"

typedef struct fold {
    tl_ir *ir;
    tl_list at, over; /* the ranges of the result, and of the fold */
    tl_node *element;
} fold;

static tl_node *reduced(const fold *f, tl_reducer reducer, tl_node *element)
{
    return tl_outline(f->ir, TL_ADJOINT, f->at, tl_ir_reduce(f->ir, reducer, f->over, element));
}

/* The product of the others, without dividing by zero. One other zero stays in it as a factor, so
 * that the second derivative is right too. */
static tl_node *other_factors(const fold *f)
{
    tl_ir *ir = f->ir;
    tl_node *x = f->element, *one = like(ir, x, 1), *is_zero = with_number(ir, TL_IR_EQ, x, 0);
    tl_node *nonzero = tl_ir_select(ir, is_zero, one, x);
    tl_node *count = zero_unless(ir, is_zero, one), *zero = zero_unless(ir, is_zero, x);
    tl_node *other_count = subtract(ir, reduced(f, TL_SUM, count), count);
    tl_node *other_zero = subtract(ir, reduced(f, TL_SUM, zero), zero);
    tl_node *rest = divide(ir, reduced(f, TL_PROD, nonzero), nonzero);
    return tl_ir_select(
        ir, with_number(ir, TL_IR_EQ, other_count, 0), rest,
        zero_unless(ir, equals(ir, other_count, one), multiply(ir, rest, other_zero)));
}

static tl_node *to_first_winner(const fold *f, tl_node *wins, tl_node *g)
{
    tl_ir *ir = f->ir;
    tl_list extents = tl_ir_extents(ir, f->over);
    tl_node *count = tl_ix_product(ir, extents);
    tl_type type = tl_ix_fits_32(count) ? TL_I32 : TL_I64;
    tl_node *place = tl_ir_cast(ir, type, tl_ix_flatten(ir, extents, f->over));
    tl_node *first = reduced(f, TL_MIN, tl_ir_select(ir, wins, place, tl_ir_cast(ir, type, count)));
    return zero_unless(ir, equals(ir, place, first), g);
}

static tl_node *among_winners(const fold *f, tl_node *wins, tl_node *g)
{
    tl_node *count = reduced(f, TL_SUM, zero_unless(f->ir, wins, like(f->ir, g, 1)));
    return zero_unless(f->ir, wins, divide(f->ir, g, count));
}

tl_node *tl_fold_adjoint(tl_ir *ir, tl_node *tensor, tl_node *definition, tl_node *g)
{
    tl_node *pick = tl_root_fold(tl_element_of(definition)), *folded = tl_picked_fold(pick);
    fold f = {ir, tl_bound_ranges(definition), tl_bound_ranges(folded),
              tl_fold_elements(folded).at[0]};
    tl_opcode merge = tl_merged_state(tl_fold_combiner(folded)).at[0]->op;
    if (merge == TL_IR_ADD)
        return g;
    if (merge == TL_IR_MUL)
        return multiply(ir, g, other_factors(&f));
    TL_ASSERT(&ir->arena, merge == TL_IR_MAX || merge == TL_IR_MIN);

    /* A host's element may hold a sum, which could round differently in the forward pass. No
     * element would then equal that pass's extreme. */
    bool is_builtin = tensor->op == TL_IR_CALL;
    tl_node *extreme = is_builtin && tensor->type == pick->type
                           ? tl_ir_read(ir, tensor, f.at)
                           : reduced(&f, merge == TL_IR_MAX ? TL_MAX : TL_MIN, f.element);
    bool is_pool = is_builtin && tensor->arg == TL_OP_MAX_POOL;
    return (is_pool ? to_first_winner : among_winners)(&f, attains(ir, f.element, extreme), g);
}
