/* Reductions, normalisations and contractions. */
#include <math.h>

#include "frontend/onnx/rule.h"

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
    return tl_cast(call->cx, reduce_over_axes(call, tl_onnx_widen(call->cx, x)), tl_dtype_of(x));
}

static tl_tensor *sum_of_magnitudes(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return tl_sum(cx, tl_abs(cx, x), axes, keep);
}

static tl_tensor *sum_of_squares(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep)
{
    return tl_sum(cx, tl_mul(cx, x, x), axes, keep);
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
    tl_tensor *reversed = tl_slice(cx, x, axis, INT64_MAX, INT64_MIN, -1);
    tl_tensor *last = tl_sub(cx, tl_extent_value(cx, tl_dim(cx, x, axis)), tl_int(cx, 1));
    return tl_sub(cx, last, call->rule->locate(cx, reversed, axis, keep));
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

/* What layer and RMS normalisation share. */
typedef struct norm {
    tl_tensor *x, *gain;
    tl_dtype result, stash;
    int axis;
    double epsilon;
} norm;

/* The DSL takes statistics in f32 or better, so only a stash type of f64 changes the arithmetic. */
static tl_tensor *in_stash_type(tl_context *cx, const norm *n, tl_tensor *x)
{
    return x ? tl_cast(cx, x, n->stash == TL_F64 ? TL_F64 : tl_dtype_of(n->x)) : NULL;
}

static norm read_norm(tl_onnx_call *call)
{
    norm n = {.x = tl_onnx_arg(call, 0)};
    n.gain = tl_onnx_arg(call, 1);
    n.result = tl_dtype_of(n.gain);
    n.stash = tl_onnx_attr_dtype(call, "stash_type", TL_F32);
    n.axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -1), tl_rank(n.x));
    n.epsilon = tl_onnx_attr_float(call, "epsilon", 1e-5f);
    if (!tl_onnx_is_float(n.stash))
        tl_onnx_refuse(call, TL_ERR_TYPE, "stash_type cannot be %s", tl_dtype_name(n.stash));
    n.x = in_stash_type(call->cx, &n, n.x);
    n.gain = in_stash_type(call->cx, &n, n.gain);
    return n;
}

static void set_statistics(tl_onnx_call *call, const norm *n)
{
    tl_context *cx = call->cx;
    tl_ints axes = tl_onnx_axis_range(call, n->axis, tl_rank(n->x));
    tl_tensor *x = tl_onnx_widen(cx, n->x), *mean = tl_mean(cx, x, axes, true);
    tl_tensor *centred = tl_sub(cx, x, mean);
    tl_tensor *variance = tl_mean(cx, tl_mul(cx, centred, centred), axes, true);
    tl_tensor *inverse_deviation = tl_rsqrt(cx, tl_add(cx, variance, tl_float(cx, n->epsilon)));
    tl_onnx_set_result(call, 1, tl_cast(cx, mean, n->stash));
    tl_onnx_set_result(call, 2, tl_cast(cx, inverse_deviation, n->stash));
}

static tl_tensor *layer_norm(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    norm n = read_norm(call);
    tl_tensor *bias = in_stash_type(cx, &n, tl_onnx_optional_arg(call, 2));
    if (tl_onnx_wants(call, 1) || tl_onnx_wants(call, 2))
        set_statistics(call, &n);
    return tl_cast(cx, tl_layer_norm(cx, n.x, n.axis, n.gain, bias, n.epsilon), n.result);
}

static tl_tensor *rms_norm(tl_onnx_call *call)
{
    norm n = read_norm(call);
    return tl_cast(call->cx, tl_rms_norm(call->cx, n.x, n.axis, n.gain, n.epsilon), n.result);
}

static tl_tensor *batch_norm(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    if (tl_onnx_attr_int(call, "training_mode", 0) || !tl_onnx_attr_int(call, "spatial", 1))
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "only inference with one statistic per channel is supported");
    tl_onnx_attr_float(call, "momentum", 0); /* it matters only in training */
    enum { X, GAIN, BIAS, MEAN, VARIANCE, COUNT };
    tl_tensor *in[COUNT] = {tl_onnx_widen(cx, tl_onnx_arg(call, X))};
    for (int k = GAIN; k < COUNT; k++)
        in[k] = tl_cast(cx, tl_onnx_arg(call, k), tl_dtype_of(in[X]));
    tl_tensor *y = tl_batch_norm(cx, in[X], in[MEAN], in[VARIANCE], in[GAIN], in[BIAS],
                                 tl_onnx_attr_float(call, "epsilon", 1e-5f));
    return tl_cast(cx, y, tl_onnx_arg_dtype(call, X));
}

static tl_tensor *matmul(tl_onnx_call *call)
{
    tl_tensor *a = tl_onnx_arg(call, 0);
    return tl_matmul(call->cx, a, tl_onnx_arg(call, 1));
}

static tl_tensor *gemm_matrix(tl_onnx_call *call, int k, const char *transposed)
{
    tl_tensor *x = tl_onnx_arg(call, k);
    if (tl_rank(x) != 2)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input %d must be a matrix, but has %d axes", k,
                       tl_rank(x));
    return tl_onnx_attr_int(call, transposed, 0) ? tl_transpose(call->cx, x, 0, 1) : x;
}

static tl_tensor *gemm(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *a = gemm_matrix(call, 0, "transA"), *b = gemm_matrix(call, 1, "transB");
    tl_tensor *c = tl_onnx_optional_arg(call, 2);
    double alpha = tl_onnx_attr_float(call, "alpha", 1), beta = tl_onnx_attr_float(call, "beta", 1);
    tl_onnx_check_broadcast(call, "C", c, TL_SHAPE(tl_dim(cx, a, 0), tl_dim(cx, b, 1)));
    if (!c && alpha == 1)
        return tl_matmul(cx, a, b);
    return tl_addmm(cx, c ? c : tl_int(cx, 0), a, b, c ? beta : 0, alpha);
}

static tl_tensor *einsum(tl_onnx_call *call)
{
    tl_onnx_require_attr(call, "equation");
    return tl_einsum(call->cx, tl_onnx_attr_string(call, "equation", ""), tl_onnx_all_args(call));
}

const tl_onnx_rule tl_onnx_reduction_rules[] = {
    {"ArgMax", locate_extreme, .locate = tl_argmax},
    {"ArgMin", locate_extreme, .locate = tl_argmin},
    {"BatchNormalization", .build = batch_norm},
    {"Einsum", .build = einsum},
    {"Gemm", .build = gemm},
    {"LayerNormalization", .build = layer_norm},
    {"LogSoftmax", softmax, .along = tl_log_softmax},
    {"MatMul", .build = matmul},
    {"RMSNormalization", .build = rms_norm},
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
    {0},
};
