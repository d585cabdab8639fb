/* Ops in which each element depends on the one before it. */
#include "ir/core/walk.h"
#include "lowering/rules/rule.h"
#include "lowering/shorthand.h"

static tl_axes with_index(tl_axes position, int axis, tl_node *index)
{
    position.at[axis] = index;
    return position;
}

/* A scan is one chain of roundings, in which a long f32 sum would drift. */
static tl_dtype running_type(tl_reducer reducer, tl_type type)
{
    bool rounds = reducer == TL_SUM || reducer == TL_PROD;
    return rounds && type == TL_F32 ? TL_F64 : (tl_dtype)tl_wide_type(type);
}

/* for i < n - 1:  x[i + 1] = combine(x[i], x[i + 1]) */
tl_node *tl_rule_scan(tl_context *cx, const tl_call *call)
{
    tl_ir *ir = &cx->ir;
    int axis = (int)tl_integer_attribute(call, 0);
    tl_reducer reducer = (tl_reducer)tl_integer_attribute(call, 1);
    tl_node *x = tl_cast(cx, call->inputs.at[0], running_type(reducer, call->type)),
            *self = tl_ir_self(ir, x);
    tl_node *steps = tl_ix_max(ir, tl_ix_affine(ir, 1, call->dims.at[axis], -1), tl_ix(ir, 0));
    tl_axes extents = with_index(tl_axes_of(call->dims), axis, steps);
    tl_axes at = tl_axis_ranges(ir, TL_ITEMS(extents));
    tl_axes next = with_index(at, axis, tl_ix_affine(ir, 1, at.at[axis], 1));

    tl_node *combiner = tl_ir_reducer(ir, reducer, x->type);
    tl_node *so_far = tl_ir_read(ir, self, TL_ITEMS(at));
    tl_node *element =
        tl_ir_combine(ir, combiner, TL_LIST(so_far), TL_LIST(tl_ir_read(ir, self, TL_ITEMS(next))))
            .at[0];
    return tl_cast(cx, tl_ir_update(ir, "scan", x, TL_ITEMS(at), TL_ITEMS(next), element),
                   (tl_dtype)call->type);
}

/* An integer in the same order as a number, with the zeros equal and NaN above all. */
static tl_node *ordering_key(tl_ir *ir, tl_node *x)
{
    if (!tl_is_float(x->type))
        return x;
    tl_type type = x->type == TL_F64 ? TL_I64 : TL_I32;
    tl_node *magnitude = tl_ir_bitcast(ir, type, absolute(ir, x));
    tl_node *key = tl_ir_select(ir, with_number(ir, TL_IR_LT, x, 0),
                                tl_ir_unary(ir, TL_IR_NEG, magnitude), magnitude);
    return tl_ir_select(ir, is_nan(ir, x), tl_ir_bits(ir, type, tl_scalar_highest(type)), key);
}

/* Each position is that of the best among the elements that rank behind the one before it. */
tl_node *tl_rule_argtopk(tl_context *cx, const tl_call *call)
{
    tl_ir *ir = &cx->ir;
    int axis = (int)tl_integer_attribute(call, 0);
    bool largest = tl_integer_attribute(call, 1);
    tl_node *x = call->inputs.at[0], *length = tl_dims(x).at[axis];
    tl_axes each = tl_axis_ranges(ir, tl_dims(x)), at = tl_axis_ranges(ir, call->dims);
    tl_node *keys =
        tl_ir_compute(ir, "argtopk", TL_ITEMS(each),
                      ordering_key(ir, tl_widen(ir, tl_ir_read(ir, x, TL_ITEMS(each)))));
    tl_axes any = tl_axis_ranges(ir, call->dims);
    tl_node *zeros = tl_ir_compute(ir, "argtopk", TL_ITEMS(any), tl_ir_int(ir, TL_I64, 0));

    tl_axes before = with_index(at, axis, tl_ix_affine(ir, 1, at.at[axis], -1));
    tl_node *last = tl_ir_read(ir, tl_ir_self(ir, zeros), TL_ITEMS(before));
    tl_node *range = tl_ir_range(ir, "r", length);
    tl_axes of_last = with_index(at, axis, tl_ir_cast(ir, TL_INDEX, last)),
            of_this = with_index(at, axis, range);
    tl_node *last_key = tl_ir_read(ir, keys, TL_ITEMS(of_last)),
            *key = tl_ir_read(ir, keys, TL_ITEMS(of_this));

    tl_type position_type = tl_ix_fits_32(length) ? TL_I32 : TL_I64;
    tl_node *position = tl_ir_cast(ir, position_type, range);
    tl_node *is_later_tie = tl_ir_and(ir, tl_ir_binary(ir, TL_IR_EQ, key, last_key),
                                      less(ir, tl_ir_cast(ir, position_type, last), position));
    tl_node *remains =
        either(ir, largest ? less(ir, key, last_key) : less(ir, last_key, key), is_later_tie);
    remains = either(ir, remains, tl_ix_eq(ir, at.at[axis], tl_ix(ir, 0)));

    tl_node *combiner =
        tl_arg_combiner(ir, largest ? TL_OP_ARGMAX : TL_OP_ARGMIN, key->type, position_type);
    tl_list nothing = tl_identities(combiner);
    tl_node *candidate = tl_ir_select(ir, remains, key, nothing.at[0]);
    tl_node *best =
        tl_ir_fold(ir, combiner, TL_LIST(range),
                   TL_LIST(candidate, tl_ir_select(ir, remains, position, nothing.at[1])));
    return tl_ir_update(ir, "argtopk", zeros, TL_ITEMS(at), TL_ITEMS(at),
                        tl_ir_cast(ir, TL_I64, tl_ir_pick(ir, best, 1)));
}
