/* Reductions, and the ops that are made of them. Those stay in the wide type until their end. */
#include "ir/scalar/scalar.h"
#include "lowering/rules/rule.h"

tl_list tl_fold_ranges(tl_ir *ir, tl_list extents)
{
    static const char names[][2] = {"r", "s", "t", "u", "v", "w"};
    tl_node **ranges = TL_NEW(&ir->arena, tl_node *, extents.count);
    for (int i = 0; i < extents.count; i++) {
        const char *name = i < TL_COUNT(names) ? names[i] : tl_format(&ir->arena, "r%d", i);
        ranges[i] = tl_ir_range(ir, name, extents.at[i]);
    }
    return (tl_list){ranges, extents.count};
}

/* The widened element that a reduction combines, and the ranges over which it does. */
static tl_node *reduced_element(tl_ir *ir, const tl_call *call, tl_list at, tl_list *ranges)
{
    tl_node *x = call->inputs.at[0];
    tl_axes extents = {.count = 0}, position = {.count = tl_rank(x)};
    TL_EACH(axis, call->attributes)
        extents.at[extents.count++] = tl_dims(x).at[axis->arg];
    *ranges = tl_fold_ranges(ir, TL_ITEMS(extents));

    bool keeps_axes = at.count == position.count;
    for (int axis = 0, reduced = 0; axis < position.count; axis++) {
        if (reduced < ranges->count && tl_integer_attribute(call, reduced) == axis)
            position.at[axis] = ranges->at[reduced++];
        else
            position.at[axis] = at.at[keeps_axes ? axis : axis - reduced];
    }
    return tl_widen(ir, tl_element(ir, x, TL_ITEMS(position)));
}

tl_node *tl_rule_reduce(tl_ir *ir, const tl_call *call, tl_list at)
{
    static const tl_reducer reducers[] = {
        [TL_OP_SUM] = TL_SUM, [TL_OP_PROD] = TL_PROD, [TL_OP_MAX] = TL_MAX, [TL_OP_MIN] = TL_MIN};
    tl_list ranges;
    tl_node *element = reduced_element(ir, call, at, &ranges);
    return ranges.count ? tl_ir_reduce(ir, reducers[call->op], ranges, element) : element;
}

/* Whether `a` is strictly more extreme than `b`, where NaN is the most extreme of all. */
static tl_node *beats(tl_ir *ir, bool largest, tl_node *a, tl_node *b)
{
    tl_node *within = tl_ir_binary(ir, TL_IR_LE, largest ? a : b, largest ? b : a);
    return tl_ir_and(ir, tl_ir_not(ir, within), tl_ir_binary(ir, TL_IR_EQ, b, b));
}

/* Of two (value, position) states, the more extreme; of equals, the earlier. */
tl_node *tl_arg_combiner(tl_ir *ir, tl_op op, tl_type type, tl_type position_type)
{
    bool largest = op == TL_OP_ARGMAX;
    tl_node *left = tl_ir_state(ir, type, TL_LEFT, 0), *right = tl_ir_state(ir, type, TL_RIGHT, 0);
    tl_node *left_at = tl_ir_state(ir, position_type, TL_LEFT, 1);
    tl_node *right_at = tl_ir_state(ir, position_type, TL_RIGHT, 1);
    tl_node *earlier = tl_ir_binary(ir, TL_IR_LT, left_at, right_at);
    tl_node *holds = tl_ir_and(ir, earlier, tl_ir_not(ir, beats(ir, largest, right, left)));
    tl_node *left_wins = tl_ir_binary(ir, TL_IR_OR, beats(ir, largest, left, right), holds);

    tl_node *worst =
        tl_ir_bits(ir, type, largest ? tl_scalar_lowest(type) : tl_scalar_highest(type));
    tl_node *nowhere = tl_ir_bits(ir, position_type, tl_scalar_highest(position_type));
    tl_node *value = tl_ir_select(ir, left_wins, left, right);
    tl_node *position = tl_ir_select(ir, left_wins, left_at, right_at);
    return tl_ir_combiner(ir, tl_builtins[op].name, TL_LIST(worst, nowhere),
                          TL_LIST(value, position));
}

tl_node *tl_rule_arg_extreme(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_list ranges;
    tl_node *value = reduced_element(ir, call, at, &ranges), *range = ranges.at[0];
    /* Positions as narrow as f32 values share their vector width. */
    tl_type position_type = tl_ix_fits_32(tl_extent_of(range)) ? TL_I32 : TL_I64;
    tl_node *combiner = tl_arg_combiner(ir, call->op, value->type, position_type);
    tl_node *position = tl_ir_cast(ir, position_type, range);
    tl_node *fold = tl_ir_fold(ir, combiner, ranges, TL_LIST(value, position));
    return tl_ir_select(ir, tl_ix_lt(ir, tl_ix(ir, 0), tl_extent_of(range)),
                        tl_ir_pick(ir, fold, 1), tl_ir_int(ir, position_type, 0));
}

/* ---- Composites ---- */

static tl_node *narrow(tl_context *cx, const tl_call *call, tl_node *result)
{
    return tl_cast(cx, result, (tl_dtype)call->type);
}

tl_node *tl_rule_mean(tl_context *cx, const tl_call *call)
{
    tl_ir *ir = &cx->ir;
    tl_node *x = call->inputs.at[0], *count = tl_ix(ir, 1);
    TL_EACH(axis, call->attributes)
        count = tl_ix_mul(ir, count, tl_dims(x).at[axis->arg]);
    tl_node *sum = tl_make_call(ir, TL_OP_SUM, tl_wide_type(call->type), call->dims, call->inputs,
                                call->attributes);
    return narrow(cx, call, tl_div(cx, sum, count));
}

/* The input of a softmax less its maximum, so that no exponential overflows. */
static tl_node *below_peak(tl_context *cx, const tl_call *call, tl_ints axis)
{
    tl_node *x = tl_widen_tensor(cx, call->inputs.at[0]);
    return tl_sub(cx, x, tl_max(cx, x, axis, true));
}

tl_node *tl_rule_softmax(tl_context *cx, const tl_call *call)
{
    tl_ints axis = TL_INTS(tl_integer_attribute(call, 0));
    tl_node *weights = tl_exp(cx, below_peak(cx, call, axis));
    tl_node *scale = tl_reciprocal(cx, tl_sum(cx, weights, axis, true));
    return narrow(cx, call, tl_mul(cx, weights, scale));
}

tl_node *tl_rule_log_softmax(tl_context *cx, const tl_call *call)
{
    tl_ints axis = TL_INTS(tl_integer_attribute(call, 0));
    tl_node *shifted = below_peak(cx, call, axis);
    tl_node *total = tl_sum(cx, tl_exp(cx, shifted), axis, true);
    return narrow(cx, call, tl_sub(cx, shifted, tl_log(cx, total)));
}

/* The mean over the axes that a layer or RMS norm covers. */
static tl_node *trailing_mean(tl_context *cx, const tl_call *call, tl_node *x)
{
    int64_t axes[TL_MAX_RANK];
    int count = 0;
    for (int64_t axis = tl_integer_attribute(call, 0); axis < call->dims.count; axis++)
        axes[count++] = axis;
    return tl_mean(cx, x, (tl_ints){axes, count}, true);
}

/* Scales x to a root mean square of 1, then applies the gain and bias that the call has. */
static tl_node *normalise(tl_context *cx, const tl_call *call, tl_node *x)
{
    tl_node *power = trailing_mean(cx, call, tl_mul(cx, x, x)), *epsilon = call->attributes.at[1];
    tl_node *y = tl_mul(cx, x, tl_rsqrt(cx, tl_add(cx, power, epsilon)));
    if (call->inputs.count > 1)
        y = tl_mul(cx, y, tl_widen_tensor(cx, call->inputs.at[1]));
    if (call->inputs.count > 2)
        y = tl_add(cx, y, tl_widen_tensor(cx, call->inputs.at[2]));
    return narrow(cx, call, y);
}

/* The variance takes a second pass, over centred values, so a large mean costs no precision. */
tl_node *tl_rule_layer_norm(tl_context *cx, const tl_call *call)
{
    tl_node *x = tl_widen_tensor(cx, call->inputs.at[0]);
    return normalise(cx, call, tl_sub(cx, x, trailing_mean(cx, call, x)));
}

tl_node *tl_rule_rms_norm(tl_context *cx, const tl_call *call)
{
    return normalise(cx, call, tl_widen_tensor(cx, call->inputs.at[0]));
}

tl_node *tl_along_channels(tl_context *cx, tl_node *values, int rank)
{
    tl_ir *ir = &cx->ir;
    if (tl_rank(values) == 0 || rank == 2)
        return values;
    tl_axes dims = tl_axes_of(tl_dims(values));
    while (dims.count < rank - 1)
        dims.at[dims.count++] = tl_ix(ir, 1);
    return tl_make_call(ir, TL_OP_RESHAPE, values->type, TL_ITEMS(dims), TL_LIST(values),
                        TL_NO_NODES);
}

tl_node *tl_rule_batch_norm(tl_context *cx, const tl_call *call)
{
    enum { X, MEAN, VARIANCE, GAIN, BIAS, MOST_INPUTS };
    tl_node *in[MOST_INPUTS] = {NULL};
    for (int i = 0; i < call->inputs.count; i++)
        in[i] = tl_widen_tensor(cx, call->inputs.at[i]);
    TL_ASSERT(&cx->ir.arena, in[X] && in[MEAN] && in[VARIANCE]);
    int rank = call->dims.count;

    tl_node *scale = tl_rsqrt(cx, tl_add(cx, in[VARIANCE], call->attributes.at[0]));
    if (in[GAIN])
        scale = tl_mul(cx, scale, in[GAIN]);
    tl_node *y = tl_sub(cx, in[X], tl_along_channels(cx, in[MEAN], rank));
    y = tl_mul(cx, y, tl_along_channels(cx, scale, rank));
    if (in[BIAS])
        y = tl_add(cx, y, tl_along_channels(cx, in[BIAS], rank));
    return narrow(cx, call, y);
}
