/* Reductions, and other operators that run along an axis. */
#include <math.h>

#include "frontend/composite/log_scan.h"
#include "frontend/onnx/ops/formula.h"

static tl_tensor *reduce_over_axes(tl_onnx_call *call, tl_tensor *x)
{
    int axes_input_since = call->rule->reduce == tl_sum ? 13 : 18;
    tl_ints axes = tl_onnx_optional_moved_ints(call, "axes", 1, axes_input_since);
    bool keep = tl_onnx_attr_int(call, "keepdims", 1);
    bool empty_means_none = tl_onnx_attr_int(call, "noop_with_empty_axes", 0);
    if (axes.count <= 0)
        axes = tl_onnx_axis_range(call, 0, empty_means_none ? 0 : tl_rank(x));
    return call->rule->reduce(call->cx, x, tl_onnx_axes(call, axes, tl_rank(x)), keep);
}

static tl_tensor *reduce(tl_onnx_call *call)
{
    return reduce_over_axes(call, tl_onnx_arg(call, 0));
}

/* For a formula with steps before or after the sum, which would overflow in a narrow type. */
static tl_tensor *reduce_wide(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    return tl_cast(call->cx, reduce_over_axes(call, tl_widened(call->cx, x)), tl_dtype_of(x));
}

static tl_tensor *sum_of_magnitudes(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return tl_sum(cx, tl_abs(cx, x), axes, keep);
}

static tl_tensor *sum_of_squares(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    tl_dtype dtype = tl_dtype_of(x);
    x = tl_onnx_is_float(dtype) ? tl_widened(cx, x) : x;
    return tl_cast(cx, tl_sum(cx, tl_mul(cx, x, x), axes, keep), dtype);
}

static tl_tensor *length(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return tl_sqrt(cx, sum_of_squares(cx, x, axes, keep));
}

static tl_tensor *log_sum(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return tl_log(cx, tl_sum(cx, x, axes, keep));
}

static tl_tensor *log_sum_exp(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    tl_tensor *top = tl_max(cx, x, axes, true);
    tl_tensor *finite = tl_lt(cx, tl_abs(cx, top), tl_float(cx, INFINITY));
    tl_tensor *shift = tl_where(cx, finite, top, tl_float(cx, 0));
    tl_tensor *rest = log_sum(cx, tl_exp(cx, tl_sub(cx, x, shift)), axes, keep);
    return tl_add(cx, rest, tl_reshape(cx, shift, tl_shape_of(cx, rest)));
}

static tl_tensor *locate_extreme(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(x));
    bool keep = tl_onnx_attr_int(call, "keepdims", 1);
    if (!tl_onnx_attr_int(call, "select_last_index", 0))
        return call->rule->locate(cx, x, axis, keep);
    tl_tensor *last = tl_sub(cx, tl_extent_value(cx, tl_dim(cx, x, axis)), tl_int(cx, 1));
    return tl_sub(cx, last, call->rule->locate(cx, tl_onnx_reverse(cx, x, axis), axis, keep));
}

static tl_tensor *top_k(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -1), tl_rank(x));
    tl_extent k = call->opset < 10 ? tl_onnx_attr_count(call, "k") : tl_onnx_arg_size(call, 1);
    tl_onnx_attr_int(call, "sorted", 1); /* without it any order will do */
    tl_tensor *places = tl_argtopk(cx, x, k, axis, tl_onnx_attr_int(call, "largest", 1));
    tl_onnx_set_result(call, 1, places);
    return tl_onnx_take_along(cx, x, places, axis);
}

static tl_tensor *accumulate(tl_onnx_call *call, tl_reducer reducer, int identity)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_ints given = tl_onnx_arg_ints(call, 1);
    if (given.count != 1)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input 1 must hold one axis, but has %d", given.count);
    int rank = tl_rank(x), axis = tl_onnx_axis(call, given.at[0], rank);
    bool reverse = tl_onnx_attr_int(call, "reverse", 0);
    tl_tensor *y = tl_scan(cx, reducer, reverse ? tl_onnx_reverse(cx, x, axis) : x, axis);
    if (tl_onnx_attr_int(call, "exclusive", 0)) {
        int64_t before[TL_MAX_RANK] = {0}, after[TL_MAX_RANK] = {0};
        before[axis] = 1;
        after[axis] = -1;
        y = tl_pad(cx, y, (tl_ints){before, rank}, (tl_ints){after, rank}, tl_int(cx, identity));
    }
    return reverse ? tl_onnx_reverse(cx, y, axis) : y;
}

static tl_tensor *cumulative_sum(tl_onnx_call *call)
{
    return accumulate(call, TL_SUM, 0);
}

static tl_tensor *cumulative_product(tl_onnx_call *call)
{
    return accumulate(call, TL_PROD, 1);
}

static tl_tensor *log_cumulative_sum(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_float_arg(call, 0, 1, TL_MAX_RANK);
    int last = tl_rank(x) - 1,
        axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), last + 1);
    x = tl_onnx_move_axis(cx, x, axis, last);
    tl_tensor *y = tl_onnx_from_batch(cx, tl_log_cumsum_exp(cx, tl_onnx_as_batch(cx, x, 1)), x, 1);
    return tl_cast(cx, tl_onnx_move_axis(cx, y, last, axis), tl_dtype_of(tl_onnx_arg(call, 0)));
}

static tl_tensor *hardmax(tl_context *cx, tl_tensor *x, int axis)
{
    tl_tensor *places = tl_along(cx, tl_onnx_count_up(cx, tl_dim(cx, x, axis)), axis, tl_rank(x));
    return tl_cast(cx, tl_eq(cx, places, tl_argmax(cx, x, axis, true)), tl_dtype_of(x));
}

/* Before opset 13, the axis and all that follow it count as one. */
static tl_tensor *softmax(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    bool merges = call->opset < 13;
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", merges ? 1 : -1), tl_rank(x));
    if (!merges || axis == tl_rank(x) - 1)
        return call->rule->along(cx, x, axis);
    tl_tensor *rows = call->rule->along(cx, tl_onnx_as_matrix(cx, x, axis), 1);
    return tl_reshape(cx, rows, tl_shape_of(cx, x));
}

const tl_onnx_rule tl_onnx_reduction_rules[] = {
    {"ArgMax", locate_extreme, .locate = tl_argmax},
    {"ArgMin", locate_extreme, .locate = tl_argmin},
    {"CumProd", cumulative_product, .known = TL_ARG(1)},
    {"CumSum", cumulative_sum, .known = TL_ARG(1)},
    {"Hardmax", softmax, .along = hardmax},
    {"LogCumSumExp", .build = log_cumulative_sum},
    {"LogSoftmax", softmax, .along = tl_log_softmax},
    {"ReduceL1", reduce, .reduce = sum_of_magnitudes, .known = TL_ARG(1)},
    {"ReduceL2", reduce_wide, .reduce = length, .known = TL_ARG(1)},
    {"ReduceLogSum", reduce_wide, .reduce = log_sum, .known = TL_ARG(1)},
    {"ReduceLogSumExp", reduce_wide, .reduce = log_sum_exp, .known = TL_ARG(1)},
    {"ReduceMax", reduce, .reduce = tl_max, .known = TL_ARG(1)},
    {"ReduceMean", reduce_wide, .reduce = tl_mean, .known = TL_ARG(1)},
    {"ReduceMin", reduce, .reduce = tl_min, .known = TL_ARG(1)},
    {"ReduceProd", reduce, .reduce = tl_prod, .known = TL_ARG(1)},
    {"ReduceSum", reduce, .reduce = tl_sum, .known = TL_ARG(1)},
    {"ReduceSumSquare", reduce, .reduce = sum_of_squares, .known = TL_ARG(1)},
    {"Softmax", softmax, .along = tl_softmax},
    {"TopK", top_k, .known = TL_ARG(1)},
    {0},
};
