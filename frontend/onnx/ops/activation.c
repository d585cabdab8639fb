/* Activations that work element by element. */
#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/formula.h"

static tl_tensor *parameter(tl_onnx_call *call, const char *name, float fallback)
{
    return tl_float(call->cx, tl_onnx_attr_float(call, name, fallback));
}

static tl_tensor *where_negative(tl_context *cx, tl_tensor *x, tl_tensor *value)
{
    return tl_where(cx, tl_lt(cx, x, tl_int(cx, 0)), value, x);
}

static tl_tensor *leaky_relu(tl_onnx_call *call)
{
    return tl_leaky_relu(call->cx, tl_onnx_arg(call, 0), tl_onnx_attr_float(call, "alpha", 0.01f));
}

/* Before opset 7, a vector of slopes runs along the channels. */
static tl_tensor *prelu(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0), *slope = tl_onnx_arg(call, 1);
    if (call->opset < 7 && tl_rank(slope) == 1)
        slope = tl_along(cx, slope, TL_ONNX_CHANNELS, tl_rank(x));
    slope = tl_onnx_broadcast_to(call, slope, tl_shape_of(cx, x));
    return where_negative(cx, x, tl_mul(cx, x, slope));
}

static tl_tensor *thresholded_relu(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    return tl_where(cx, tl_gt(cx, x, parameter(call, "alpha", 1)), x, tl_int(cx, 0));
}

static tl_tensor *shrink(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *bias = parameter(call, "bias", 0);
    double lambda = tl_onnx_attr_float(call, "lambd", 0.5);
    tl_tensor *upper =
        tl_where(cx, tl_gt(cx, x, tl_float(cx, lambda)), tl_sub(cx, x, bias), tl_int(cx, 0));
    return tl_where(cx, tl_lt(cx, x, tl_float(cx, -lambda)), tl_add(cx, x, bias), upper);
}

static tl_tensor *elu(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    return where_negative(cx, x, tl_mul(cx, tl_expm1(cx, x), parameter(call, "alpha", 1)));
}

static tl_tensor *celu(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *alpha = parameter(call, "alpha", 1);
    return where_negative(cx, x, tl_mul(cx, tl_expm1(cx, tl_div(cx, x, alpha)), alpha));
}

static tl_tensor *selu(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    bool old = call->opset < 6;
    tl_tensor *alpha = parameter(call, "alpha", old ? 1.6732f : 1.67326319f);
    tl_tensor *gamma = parameter(call, "gamma", old ? 1.0507f : 1.05070102f);
    return tl_mul(cx, where_negative(cx, x, tl_mul(cx, tl_expm1(cx, x), alpha)), gamma);
}

static tl_tensor *hard_sigmoid(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *scaled = tl_mul(cx, x, parameter(call, "alpha", 0.2f));
    return tl_hardtanh(cx, tl_add(cx, scaled, parameter(call, "beta", 0.5f)), 0, 1);
}

/* Past 40, log(1 + exp(x)) rounds to x even in f64. */
static tl_tensor *softplus(tl_onnx_call *call, tl_tensor *x)
{
    return tl_softplus(call->cx, x, 1, 40);
}

static tl_tensor *softsign(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    return tl_div(cx, x, tl_add(cx, tl_abs(cx, x), tl_int(cx, 1)));
}

static tl_tensor *mish(tl_onnx_call *call, tl_tensor *x)
{
    return tl_mul(call->cx, x, tl_tanh(call->cx, softplus(call, x)));
}

static tl_tensor *swish(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    return tl_mul(cx, x, tl_sigmoid(cx, tl_mul(cx, x, parameter(call, "alpha", 1))));
}

static tl_tensor *gelu(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    if (tl_onnx_attr_choice(call, "approximate", "none|tanh") == 0)
        return tl_gelu(cx, x);
    return tl_onnx_tanh_gelu(cx, x);
}

/* The row's formula of input 0, times input 1. */
static tl_tensor *gated(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *gate = call->rule->formula(call, tl_onnx_float_arg(call, 0, 0, TL_MAX_RANK));
    tl_tensor *value = tl_onnx_with_shape(call, tl_onnx_float_arg(call, 1, 0, TL_MAX_RANK),
                                          tl_shape_of(cx, gate), "B");
    return tl_cast(cx, tl_mul(cx, gate, value), tl_dtype_of(tl_onnx_arg(call, 0)));
}

const tl_onnx_rule tl_onnx_activation_rules[] = {
    {"Celu", tl_onnx_wide, .formula = celu},
    {"Elu", tl_onnx_wide, .formula = elu},
    {"GeGLU", gated, .formula = gelu},
    {"Gelu", tl_onnx_wide, .formula = gelu},
    {"HardSigmoid", tl_onnx_wide, .formula = hard_sigmoid},
    {"HardSwish", tl_onnx_unary, .unary = tl_hardswish},
    {"LeakyRelu", .build = leaky_relu},
    {"Mish", tl_onnx_wide, .formula = mish},
    {"PRelu", .build = prelu},
    {"Relu", tl_onnx_unary, .unary = tl_relu},
    {"Selu", tl_onnx_wide, .formula = selu},
    {"Shrink", tl_onnx_wide, .formula = shrink},
    {"Sigmoid", tl_onnx_unary, .unary = tl_sigmoid},
    {"Softplus", tl_onnx_wide, .formula = softplus},
    {"Softsign", tl_onnx_wide, .formula = softsign},
    {"SwiGLU", gated, .formula = swish},
    {"Swish", tl_onnx_wide, .formula = swish},
    {"ThresholdedRelu", tl_onnx_wide, .formula = thresholded_relu},
    {0},
};
