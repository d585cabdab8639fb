/* Normalisations. */
#include <inttypes.h>

#include "frontend/composite/norm.h"
#include "frontend/onnx/ops/formula.h"

/* What layer, RMS, group and instance normalisation share. */
typedef struct norm {
    tl_tensor *x, *gain;
    tl_dtype result, stash;
    double epsilon;
} norm;

/* The DSL takes statistics in f32 or better, so only a stash type of f64 changes the arithmetic. */
static tl_dtype working_type(const norm *n)
{
    tl_dtype x = tl_dtype_of(n->x);
    if (n->stash == TL_F64 || n->result == TL_F64 || x == TL_F64)
        return TL_F64;
    return x == n->result ? x : TL_F32;
}

static tl_tensor *like_x(tl_context *cx, const norm *n, tl_tensor *parameter)
{
    return parameter ? tl_cast(cx, parameter, tl_dtype_of(n->x)) : NULL;
}

static norm read_norm(tl_onnx_call *call)
{
    norm n = {.x = tl_onnx_arg(call, 0)};
    n.gain = tl_onnx_arg(call, 1);
    n.result = tl_dtype_of(n.gain);
    n.stash = tl_onnx_attr_dtype(call, "stash_type", TL_F32);
    n.epsilon = tl_onnx_attr_float(call, "epsilon", 1e-5f);
    if (!tl_onnx_is_float(n.stash))
        tl_onnx_refuse(call, TL_ERR_TYPE, "stash_type cannot be %s", tl_dtype_name(n.stash));
    n.x = tl_cast(call->cx, n.x, working_type(&n));
    n.gain = like_x(call->cx, &n, n.gain);
    return n;
}

static int first_axis(tl_onnx_call *call, const norm *n)
{
    return tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -1), tl_rank(n->x));
}

static void set_statistics(tl_onnx_call *call, const norm *n)
{
    tl_context *cx = call->cx;
    tl_ints axes = tl_onnx_axis_range(call, first_axis(call, n), tl_rank(n->x));
    tl_moments m = tl_moments_of(cx, tl_widened(cx, n->x), axes);
    tl_tensor *inverse_deviation = tl_inverse_deviation(cx, m, n->epsilon);
    tl_onnx_set_result(call, 1, tl_cast(cx, m.mean, n->stash));
    tl_onnx_set_result(call, 2, tl_cast(cx, inverse_deviation, n->stash));
}

static tl_tensor *layer_norm(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    norm n = read_norm(call);
    tl_tensor *bias = like_x(cx, &n, tl_onnx_optional_arg(call, 2));
    if (tl_onnx_wants(call, 1) || tl_onnx_wants(call, 2))
        set_statistics(call, &n);
    return tl_cast(cx, tl_layer_norm(cx, n.x, first_axis(call, &n), n.gain, bias, n.epsilon),
                   n.result);
}

static tl_tensor *rms_norm(tl_onnx_call *call)
{
    norm n = read_norm(call);
    return tl_cast(call->cx, tl_rms_norm(call->cx, n.x, first_axis(call, &n), n.gain, n.epsilon),
                   n.result);
}

static tl_tensor *normalise_groups(tl_context *cx, const norm *n, tl_tensor *bias)
{
    tl_tensor *y = tl_normalise_groups(cx, n->x, n->gain, like_x(cx, n, bias), n->epsilon);
    return tl_cast(cx, y, n->result);
}

static tl_tensor *instance_norm(tl_onnx_call *call)
{
    tl_onnx_ranked_arg(call, 0, TL_ONNX_FIRST_SPATIAL + 1, TL_MAX_RANK);
    tl_onnx_ranked_arg(call, 1, 1, 1);
    norm n = read_norm(call);
    return normalise_groups(call->cx, &n, tl_onnx_ranked_arg(call, 2, 1, 1));
}

/* The gain and bias hold a value per channel, or before opset 21, per group. */
static tl_tensor *group_norm(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, TL_ONNX_FIRST_SPATIAL, TL_MAX_RANK);
    tl_onnx_ranked_arg(call, 1, 1, 1);
    tl_tensor *bias = tl_onnx_ranked_arg(call, 2, 1, 1);
    int64_t groups = tl_onnx_attr_count(call, "num_groups");
    norm n = read_norm(call);
    n.x = tl_onnx_split_axis(call, n.x, TL_ONNX_CHANNELS, groups);
    n.gain = tl_onnx_split_axis(call, n.gain, 0, groups);
    bias = tl_onnx_split_axis(call, bias, 0, groups);
    return tl_reshape(cx, normalise_groups(cx, &n, bias), tl_shape_of(cx, x));
}

/* ---- Batch normalisation ---- */

enum { X, GAIN, BIAS, MEAN, VARIANCE, INPUTS };

static bool is_training(tl_onnx_call *call)
{
    if (call->opset >= 14)
        return tl_onnx_attr_int(call, "training_mode", 0);
    return call->opset < 7 ? !tl_onnx_attr_int(call, "is_test", 0) : tl_onnx_wants(call, 1);
}

/* Replaces the stored statistics by the batch's own, and makes outputs of the running ones. */
static void use_batch_statistics(tl_onnx_call *call, tl_tensor **in, double momentum)
{
    tl_context *cx = call->cx;
    int64_t others[TL_MAX_RANK] = {0};
    for (int d = TL_ONNX_FIRST_SPATIAL; d < tl_rank(in[X]); d++)
        others[d - 1] = d;
    tl_moments m = tl_moments_of(cx, in[X], (tl_ints){others, tl_rank(in[X]) - 1});
    for (int k = MEAN; k <= VARIANCE; k++) {
        tl_tensor *current = tl_flatten(cx, k == MEAN ? m.mean : m.variance, 0, -1);
        tl_tensor *running = tl_lerp(cx, current, in[k], tl_float(cx, momentum));
        running = tl_reshape(cx, running, tl_shape_of(cx, tl_onnx_arg(call, k)));
        tl_onnx_set_result(call, 1 + k - MEAN, tl_cast(cx, running, tl_onnx_arg_dtype(call, k)));
        in[k] = current;
    }
}

/* Without `spatial`, which went in opset 9, every element of a sample is a channel. */
static tl_tensor *batch_norm(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, X, 1, TL_MAX_RANK), *in[INPUTS] = {tl_widened(cx, x)};
    bool flat = !tl_onnx_attr_int(call, "spatial", 1) || tl_rank(x) == 1;
    if (flat)
        in[X] = tl_onnx_as_matrix(cx, in[X], 1);
    for (int k = GAIN; k < INPUTS; k++) {
        in[k] = tl_cast(cx, tl_onnx_arg(call, k), tl_dtype_of(in[X]));
        in[k] = flat ? tl_flatten(cx, in[k], 0, -1) : in[k];
    }
    double momentum = tl_onnx_attr_float(call, "momentum", 0.9f);
    if (is_training(call))
        use_batch_statistics(call, in, momentum);
    tl_tensor *y = tl_batch_norm(cx, in[X], in[MEAN], in[VARIANCE], in[GAIN], in[BIAS],
                                 tl_onnx_attr_float(call, "epsilon", 1e-5f));
    return tl_cast(cx, flat ? tl_reshape(cx, y, tl_shape_of(cx, x)) : y, tl_dtype_of(x));
}

/* ---- Without a gain ---- */

/* The form that it had before opset 9, in which each image has its own statistics. */
static tl_tensor *normalise_images(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    int rank = tl_rank(tl_onnx_ranked_arg(call, 0, TL_ONNX_FIRST_SPATIAL, TL_MAX_RANK));
    int first =
        tl_onnx_attr_int(call, "across_channels", 0) ? TL_ONNX_CHANNELS : TL_ONNX_FIRST_SPATIAL;
    tl_ints axes = tl_onnx_axis_range(call, first, rank);
    if (!tl_onnx_attr_int(call, "normalize_variance", 1))
        return tl_sub(cx, x, tl_mean(cx, x, axes, true));
    return tl_standardise(cx, x, axes, 1e-9f);
}

static tl_tensor *mean_variance_norm(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    if (call->opset < 9)
        return normalise_images(call, x);
    tl_ints axes =
        tl_onnx_has_attr(call, "axes") ? tl_onnx_attr_ints(call, "axes") : TL_INTS(0, 2, 3);
    axes = axes.count ? tl_onnx_axes(call, axes, tl_rank(x)) : TL_ALL_AXES;
    return tl_standardise(cx, x, axes, tl_onnx_attr_float(call, "epsilon", 1e-9f));
}

static tl_tensor *lp_norm(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_ints axis = TL_INTS(tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -1), tl_rank(x)));
    int64_t p = tl_onnx_attr_int(call, "p", 2);
    if (p != 1 && p != 2)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "attribute 'p' must be 1 or 2, not %" PRId64, p);
    return tl_lp_normalise(cx, x, axis, (int)p);
}

static tl_tensor *local_response_norm(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_onnx_ranked_arg(call, 0, TL_ONNX_FIRST_SPATIAL, TL_MAX_RANK);
    int64_t size = tl_onnx_attr_count(call, "size");
    double alpha = tl_onnx_attr_float(call, "alpha", 1e-4f);
    double beta = tl_onnx_attr_float(call, "beta", 0.75);
    return tl_local_response_norm(cx, x, size, alpha, beta, tl_onnx_attr_float(call, "bias", 1));
}

const tl_onnx_rule tl_onnx_norm_rules[] = {
    {"BatchNormalization", .build = batch_norm},
    {"GroupNormalization", .build = group_norm},
    {"InstanceNormalization", .build = instance_norm},
    {"LRN", tl_onnx_wide, .formula = local_response_norm},
    {"LayerNormalization", .build = layer_norm},
    {"LpNormalization", tl_onnx_wide, .formula = lp_norm},
    {"MeanVarianceNormalization", tl_onnx_wide, .formula = mean_variance_norm},
    {"RMSNormalization", .build = rms_norm},
    {"SimplifiedLayerNormalization", .build = rms_norm}, /* ONNX Runtime's, but in this domain */
    {0},
};
