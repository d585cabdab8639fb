/* Builders of reductions, and of the normalisations that rest on them. */
#include "frontend/dsl/builder.h"

#include <tenlo/ops.h>

static tl_node *build_reduction(tl_request *r)
{
    tl_node *x = tl_as_operands(r, r->inputs).at[0];
    bool all = !r->ints.at && r->ints.count == TL_ALL_AXES.count;
    if (!all)
        tl_check_array(r, "axis", r->ints.at, r->ints.count);
    bool listed[TL_MAX_RANK] = {false};
    for (int i = 0; i < r->ints.count; i++) {
        int axis = tl_axis_of(r, x, r->ints.at[i]);
        if (listed[axis])
            tl_refuse(r, TL_ERR_ARGUMENT, "axis %d of %s is listed twice", axis, tl_describe(r, x));
        listed[axis] = true;
    }

    tl_axes dims = {.count = 0}, axes = {.count = 0};
    for (int axis = 0; axis < tl_rank(x); axis++) {
        bool reduced = all || listed[axis];
        if (reduced)
            axes.at[axes.count++] = tl_ix(r->ir, axis);
        if (!reduced || r->keep)
            dims.at[dims.count++] = reduced ? tl_ix(r->ir, 1) : tl_dims(x).at[axis];
    }
    tl_type type = r->op == TL_OP_ARGMAX || r->op == TL_OP_ARGMIN ? TL_I64 : x->type;
    return tl_record(r, type, TL_ITEMS(dims), TL_LIST(x), TL_ITEMS(axes));
}

static tl_tensor *reduce(tl_context *cx, tl_op op, tl_tensor *x, tl_ints axes, bool keep)
{
    return tl_build(cx, build_reduction,
                    (tl_request){.op = op, .inputs = TL_LIST(x), .ints = axes, .keep = keep});
}

tl_tensor *tl_sum(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return reduce(cx, TL_OP_SUM, x, axes, keep);
}

tl_tensor *tl_prod(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return reduce(cx, TL_OP_PROD, x, axes, keep);
}

tl_tensor *tl_mean(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return reduce(cx, TL_OP_MEAN, x, axes, keep);
}

tl_tensor *tl_max(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return reduce(cx, TL_OP_MAX, x, axes, keep);
}

tl_tensor *tl_min(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return reduce(cx, TL_OP_MIN, x, axes, keep);
}

tl_tensor *tl_argmax(tl_context *cx, tl_tensor *x, int axis, bool keep)
{
    return reduce(cx, TL_OP_ARGMAX, x, TL_INTS(axis), keep);
}

tl_tensor *tl_argmin(tl_context *cx, tl_tensor *x, int axis, bool keep)
{
    return reduce(cx, TL_OP_ARGMIN, x, TL_INTS(axis), keep);
}

static tl_node *build_argtopk(tl_request *r)
{
    tl_node *x = tl_as_operands(r, r->inputs).at[0], *k = tl_extent_node(r, r->integer);
    int axis = tl_axis_of(r, x, r->axis);
    tl_axes dims = tl_axes_of(tl_dims(x));
    TL_REQUIRE(r, tl_ix_sub(r->ir, dims.at[axis], k), "axis %d of %s has fewer than %s elements",
               axis, tl_describe(r, x), tl_show(r->ir, k));
    dims.at[axis] = k;
    return tl_record(r, TL_I64, TL_ITEMS(dims), TL_LIST(x),
                     TL_LIST(tl_ix(r->ir, axis), tl_ix(r->ir, r->keep)));
}

tl_tensor *tl_argtopk(tl_context *cx, tl_tensor *x, tl_extent k, int axis, bool largest)
{
    tl_request request = {.op = TL_OP_ARGTOPK, .inputs = TL_LIST(x), .axis = axis, .integer = k};
    request.keep = largest;
    return tl_build(cx, build_argtopk, request);
}

static tl_node *build_argsort(tl_request *r)
{
    tl_node *x = tl_as_operands(r, r->inputs).at[0];
    tl_node *axis = tl_ix(r->ir, tl_axis_of(r, x, r->axis));
    return tl_make_call(r->ir, TL_OP_ARGTOPK, TL_I64, tl_dims(x), TL_LIST(x),
                        TL_LIST(axis, tl_ix(r->ir, r->keep)));
}

static tl_node *build_sort(tl_request *r)
{
    tl_node *x = tl_as_operands(r, r->inputs).at[0], *order = build_argsort(r);
    tl_axes to = tl_axis_ranges(r->ir, tl_dims(x)), from = to;
    from.at[tl_axis_of(r, x, r->axis)] =
        tl_ir_cast(r->ir, TL_INDEX, tl_ir_read(r->ir, order, TL_ITEMS(to)));
    return tl_ir_compute(r->ir, r->name, TL_ITEMS(to), tl_ir_read(r->ir, x, TL_ITEMS(from)));
}

tl_tensor *tl_argsort(tl_context *cx, tl_tensor *x, int axis, bool descending)
{
    return tl_build(
        cx, build_argsort,
        (tl_request){.name = "argsort", .inputs = TL_LIST(x), .axis = axis, .keep = descending});
}

tl_tensor *tl_sort(tl_context *cx, tl_tensor *x, int axis, bool descending)
{
    return tl_build(
        cx, build_sort,
        (tl_request){.name = "sort", .inputs = TL_LIST(x), .axis = axis, .keep = descending});
}

static tl_node *build_scan(tl_request *r)
{
    tl_reduced_type(r, r->inputs);
    tl_node *x = tl_as_operand(r, r->inputs.at[0]);
    tl_node *axis = tl_ix(r->ir, tl_axis_of(r, x, r->axis));
    return tl_record(r, x->type, tl_dims(x), TL_LIST(x), TL_LIST(axis, tl_ix(r->ir, r->integer)));
}

tl_tensor *tl_scan(tl_context *cx, tl_reducer reducer, tl_tensor *x, int axis)
{
    return tl_build(
        cx, build_scan,
        (tl_request){.op = TL_OP_SCAN, .inputs = TL_LIST(x), .axis = axis, .integer = reducer});
}

static tl_node *build_softmax(tl_request *r)
{
    tl_node *x = tl_as_operands(r, r->inputs).at[0];
    tl_node *axis = tl_ix(r->ir, tl_axis_of(r, x, r->axis));
    return tl_record(r, x->type, tl_dims(x), TL_LIST(x), TL_LIST(axis));
}

tl_tensor *tl_softmax(tl_context *cx, tl_tensor *x, int axis)
{
    return tl_build(cx, build_softmax,
                    (tl_request){.op = TL_OP_SOFTMAX, .inputs = TL_LIST(x), .axis = axis});
}

tl_tensor *tl_log_softmax(tl_context *cx, tl_tensor *x, int axis)
{
    return tl_build(cx, build_softmax,
                    (tl_request){.op = TL_OP_LOG_SOFTMAX, .inputs = TL_LIST(x), .axis = axis});
}

/* The inputs of a normalisation, less the absent ones at the end. An absent gain before a bias
 * becomes 1. */
static tl_list present_inputs(tl_request *r)
{
    tl_list given = tl_as_operands(r, r->inputs);
    while (!given.at[given.count - 1])
        given.count--;
    tl_node **inputs = TL_NEW(&r->ir->arena, tl_node *, given.count);
    for (int i = 0; i < given.count; i++)
        inputs[i] = given.at[i] ? given.at[i] : tl_ir_int(r->ir, inputs[0]->type, 1);
    return (tl_list){inputs, given.count};
}

static tl_node *build_norm(tl_request *r)
{
    tl_list inputs = present_inputs(r);
    tl_node *x = inputs.at[0];
    tl_node *axis = tl_ix(r->ir, tl_axis_of(r, x, r->axis));
    TL_EACH(parameter, tl_list_from(inputs, 1))
        tl_check_broadcasts_to(r, parameter, tl_dims(x));
    return tl_record(r, x->type, tl_dims(x), inputs, TL_LIST(axis, tl_number(r, 0, x->type)));
}

static tl_tensor *normalise(tl_context *cx, tl_op op, tl_list inputs, int axis, double epsilon)
{
    tl_request request = {.op = op, .inputs = inputs, .axis = axis, .numbers = {epsilon}};
    request.optional = inputs.count - 1;
    return tl_build(cx, build_norm, request);
}

tl_tensor *tl_layer_norm(tl_context *cx, tl_tensor *x, int first_axis, tl_tensor *gain,
                         tl_tensor *bias, double epsilon)
{
    return normalise(cx, TL_OP_LAYER_NORM, TL_LIST(x, gain, bias), first_axis, epsilon);
}

tl_tensor *tl_rms_norm(tl_context *cx, tl_tensor *x, int first_axis, tl_tensor *gain,
                       double epsilon)
{
    return normalise(cx, TL_OP_RMS_NORM, TL_LIST(x, gain), first_axis, epsilon);
}

static tl_node *build_batch_norm(tl_request *r)
{
    tl_list inputs = present_inputs(r);
    tl_node *x = inputs.at[0];
    int axis = tl_axis_of(r, x, 1);
    TL_EACH(parameter, tl_list_from(inputs, 1))
        tl_check_per_channel(r, parameter, x, axis);
    return tl_record(r, x->type, tl_dims(x), inputs, TL_LIST(tl_number(r, 0, x->type)));
}

tl_tensor *tl_batch_norm(tl_context *cx, tl_tensor *x, tl_tensor *mean, tl_tensor *variance,
                         tl_tensor *gain, tl_tensor *bias, double epsilon)
{
    return tl_build(cx, build_batch_norm,
                    (tl_request){.op = TL_OP_BATCH_NORM,
                                 .inputs = TL_LIST(x, mean, variance, gain, bias),
                                 .optional = 2,
                                 .numbers = {epsilon}});
}
