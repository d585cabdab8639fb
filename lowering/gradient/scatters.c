/* The adjoint of a scatter, which gathers from the places that were written. */
#include "lowering/gradient/gradient.h"

/* The op by which an update merges a value into an entry, or TL_IR_SELF if it overwrites it. */
static tl_opcode merge_of(const tl_node *update)
{
    tl_node *element = tl_element_of(update);
    if (!element->reads_mutable)
        return TL_IR_SELF;
    /* Merging an identity was simplified to the entry itself. */
    return element->op == TL_IR_READ ? TL_IR_ADD : element->op;
}

tl_node *tl_scattered_values(tl_ir *ir, tl_node *update)
{
    tl_node *element = tl_element_of(update);
    if (element->reads_mutable)
        element = element->op == TL_IR_READ ? like(ir, element, 0) : tl_right(element);
    return tl_ir_compute(ir, update->data, tl_bound_ranges(update), element);
}

static tl_node *at_target(tl_ir *ir, const tl_node *update, tl_node *tensor)
{
    return tl_ir_read(ir, tensor, tl_update_position(update));
}

/* An update of `start` at the same places. */
static tl_node *scatter_like(tl_ir *ir, const tl_node *update, tl_opcode merge, tl_node *start,
                             tl_node *value)
{
    if (merge != TL_IR_SELF)
        value = tl_ir_binary(ir, merge, at_target(ir, update, tl_ir_self(ir, start)), value);
    return tl_ir_update(ir, TL_ADJOINT, start, tl_bound_ranges(update), tl_update_position(update),
                        value);
}

/* The adjoint of the start's element at `at`, and of the value at the update's ranges. */
typedef struct adjoints {
    tl_node *of_start, *of_value;
} adjoints;

/* Only the last value to be written to a place counts. */
static adjoints of_overwriting(tl_ir *ir, tl_node *update, tl_list at, adjoints g)
{
    tl_list ranges = tl_bound_ranges(update);
    tl_node *never = tl_ir_int(ir, TL_I64, -1);
    tl_node *turn = tl_ir_cast(ir, TL_I64, tl_ix_flatten(ir, tl_ir_extents(ir, ranges), ranges));
    tl_node *last =
        scatter_like(ir, update, TL_IR_SELF, tl_filled(ir, tl_dims(update), never), turn);
    return (adjoints){zero_unless(ir, equals(ir, tl_ir_read(ir, last, at), never), g.of_start),
                      zero_unless(ir, equals(ir, at_target(ir, update, last), turn), g.of_value)};
}

/* Ties share equally. The extremes are found anew, from the same values that they are held to. */
static adjoints of_extreme(tl_ir *ir, tl_node *update, tl_list at, adjoints g)
{
    tl_node *start = tl_update_start(update), *one = like(ir, update, 1);
    tl_node *value = tl_ir_read(ir, tl_scattered_values(ir, update), tl_bound_ranges(update));
    tl_node *extremes = scatter_like(ir, update, merge_of(update), start, value);
    tl_node *start_wins = attains(ir, tl_ir_read(ir, start, at), tl_ir_read(ir, extremes, at));
    tl_node *value_wins = attains(ir, value, at_target(ir, update, extremes));
    tl_node *counts = tl_ir_compute(ir, TL_ADJOINT, at, zero_unless(ir, start_wins, one));
    counts = scatter_like(ir, update, TL_IR_ADD, counts, zero_unless(ir, value_wins, one));
    value_wins = tl_ir_and(ir, value_wins, tl_ir_inside(ir, update, tl_update_position(update)));
    tl_node *rivals = with_number(ir, TL_IR_MAX, at_target(ir, update, counts), 1);
    return (adjoints){
        zero_unless(ir, start_wins, divide(ir, g.of_start, tl_ir_read(ir, counts, at))),
        zero_unless(ir, value_wins, divide(ir, g.of_value, rivals))};
}

void tl_share_in_scatter(tl_backward *b, tl_node *update, tl_node *adjoint)
{
    tl_ir *ir = b->ir;
    tl_list at = tl_ir_ranges(ir, tl_dims(update));
    adjoints g = {tl_ir_read(ir, adjoint, at), at_target(ir, update, adjoint)};
    switch (merge_of(update)) {
    case TL_IR_ADD: break;
    case TL_IR_SELF: g = of_overwriting(ir, update, at, g); break;
    case TL_IR_MAX:
    case TL_IR_MIN: g = of_extreme(ir, update, at, g); break;
    default:
        tl_raise(&ir->arena, TL_ERR_UNSUPPORTED, "grad: a scatter that multiplies has no gradient");
    }
    tl_add_share(b, tl_update_start(update), tl_ir_compute(ir, TL_ADJOINT, at, g.of_start));
    tl_add_share(b, tl_scattered_values(ir, update),
                 tl_ir_compute(ir, TL_ADJOINT, tl_bound_ranges(update), g.of_value));
}
