/* Operators that work element by element. */
#include <math.h>

#include "frontend/onnx/rule.h"

static tl_tensor *unary(tl_onnx_call *call)
{
    return call->rule->unary(call->cx, tl_onnx_arg(call, 0));
}

/* For a function of floats that ONNX also allows on integers. */
static tl_tensor *unary_as_float(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    return tl_cast(cx, call->rule->unary(cx, tl_onnx_widen(cx, x)), tl_dtype_of(x));
}

static tl_tensor *binary(tl_onnx_call *call)
{
    tl_tensor *a = tl_onnx_arg(call, 0);
    return call->rule->binary(call->cx, a, tl_onnx_arg(call, 1));
}

static tl_tensor *variadic(tl_onnx_call *call)
{
    tl_list args = tl_onnx_all_args(call);
    tl_tensor *result = args.at[0];
    for (int k = 1; k < args.count; k++)
        result = call->rule->binary(call->cx, result, args.at[k]);
    return result;
}

static tl_tensor *mean(tl_onnx_call *call)
{
    return tl_div(call->cx, variadic(call), tl_int(call->cx, call->input_count));
}

static tl_tensor *identity(tl_onnx_call *call)
{
    return tl_onnx_arg(call, 0);
}

static tl_tensor *cast_to(tl_onnx_call *call, tl_dtype dtype)
{
    /* These two govern only casts to 8-bit floats, which are refused by their type. */
    tl_onnx_attr_int(call, "saturate", 1);
    tl_onnx_attr_choice(call, "round_mode", "up|down|nearest");
    return tl_cast(call->cx, tl_onnx_arg(call, 0), dtype);
}

static tl_tensor *cast(tl_onnx_call *call)
{
    tl_onnx_require_attr(call, "to");
    return cast_to(call, tl_onnx_attr_dtype(call, "to", TL_F32));
}

static tl_tensor *cast_like(tl_onnx_call *call)
{
    return cast_to(call, tl_onnx_arg_dtype(call, 1));
}

/* The exponent may have another type than the base, whose type the result has. */
static tl_tensor *power(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0), *y = tl_onnx_arg(call, 1);
    tl_dtype base = tl_dtype_of(x), exponent = tl_dtype_of(y), common;
    if (base == exponent)
        common = base;
    else if (!tl_onnx_is_float(base))
        common = tl_onnx_is_float(exponent) ? TL_F64 : TL_I64;
    else
        common = base == TL_F64 || exponent == TL_F64 ? TL_F64 : TL_F32;
    return tl_cast(cx, tl_pow(cx, tl_cast(cx, x, common), tl_cast(cx, y, common)), base);
}

static tl_tensor *mod(tl_onnx_call *call)
{
    tl_tensor *a = tl_onnx_arg(call, 0), *b = tl_onnx_arg(call, 1);
    return (tl_onnx_attr_int(call, "fmod", 0) ? tl_fmod : tl_remainder)(call->cx, a, b);
}

static tl_tensor *bit_shift(tl_onnx_call *call)
{
    tl_tensor *a = tl_onnx_arg(call, 0), *b = tl_onnx_arg(call, 1);
    tl_onnx_require_attr(call, "direction");
    bool right = tl_onnx_attr_choice(call, "direction", "LEFT|RIGHT");
    return (right ? tl_shift_right : tl_shift_left)(call->cx, a, b);
}

static tl_tensor *where(tl_onnx_call *call)
{
    tl_tensor *condition = tl_onnx_arg(call, 0), *a = tl_onnx_arg(call, 1);
    return tl_where(call->cx, condition, a, tl_onnx_arg(call, 2));
}

static tl_tensor *clip_bound(tl_onnx_call *call, const char *name, int k)
{
    if (call->opset >= 11)
        return tl_onnx_has_arg(call, k) ? tl_onnx_scalar_arg(call, k) : NULL;
    return tl_onnx_has_attr(call, name) ? tl_float(call->cx, tl_onnx_attr_float(call, name, 0))
                                        : NULL;
}

/* A bound that is left out bounds nothing, so an infinity stays one. */
static tl_tensor *clip(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_tensor *low = clip_bound(call, "min", 1), *high = clip_bound(call, "max", 2);
    if (low)
        x = tl_maximum(call->cx, x, low);
    return high ? tl_minimum(call->cx, x, high) : x;
}

static tl_tensor *leaky_relu(tl_onnx_call *call)
{
    return tl_leaky_relu(call->cx, tl_onnx_arg(call, 0), tl_onnx_attr_float(call, "alpha", 0.01f));
}

static tl_tensor *prelu(tl_context *cx, tl_tensor *x, tl_tensor *slope)
{
    return tl_where(cx, tl_lt(cx, x, tl_int(cx, 0)), tl_mul(cx, x, slope), x);
}

static tl_tensor *hard_sigmoid(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *alpha = tl_float(cx, tl_onnx_attr_float(call, "alpha", 0.2f));
    tl_tensor *beta = tl_float(cx, tl_onnx_attr_float(call, "beta", 0.5));
    return tl_hardtanh(cx, tl_add(cx, tl_mul(cx, tl_onnx_arg(call, 0), alpha), beta), 0, 1);
}

/* Past 40, log(1 + exp(x)) rounds to x even in f64. */
static tl_tensor *softplus(tl_context *cx, tl_tensor *x)
{
    return tl_softplus(cx, x, 1, 40);
}

static tl_tensor *gelu(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *input = tl_onnx_arg(call, 0);
    if (tl_onnx_attr_choice(call, "approximate", "none|tanh") == 0)
        return tl_gelu(cx, input);
    /* (1 + tanh(u)) / 2 is sigmoid(2u). */
    tl_tensor *x = tl_onnx_widen(cx, input);
    tl_tensor *cubic = tl_addcmul(cx, x, x, tl_mul(cx, x, x), 0.044715);
    tl_tensor *gate = tl_sigmoid(cx, tl_mul(cx, cubic, tl_float(cx, 2 * sqrt(M_2_PI))));
    return tl_cast(cx, tl_mul(cx, x, gate), tl_dtype_of(input));
}

const tl_onnx_rule tl_onnx_pointwise_rules[] = {
    {"Abs", unary, .unary = tl_abs},
    {"Acos", unary, .unary = tl_acos},
    {"Add", binary, .binary = tl_add},
    {"And", binary, .binary = tl_and},
    {"Asin", unary, .unary = tl_asin},
    {"Atan", unary, .unary = tl_atan},
    {"BitShift", .build = bit_shift},
    {"BitwiseAnd", binary, .binary = tl_and},
    {"BitwiseNot", unary, .unary = tl_not},
    {"BitwiseOr", binary, .binary = tl_or},
    {"BitwiseXor", binary, .binary = tl_xor},
    {"Cast", .build = cast},
    {"CastLike", cast_like, .unread = TL_ARG(1)},
    {"Ceil", unary, .unary = tl_ceil},
    {"Clip", .build = clip},
    {"Cos", unary, .unary = tl_cos},
    {"Cosh", unary, .unary = tl_cosh},
    {"Div", binary, .binary = tl_div},
    {"Equal", binary, .binary = tl_eq},
    {"Erf", unary_as_float, .unary = tl_erf},
    {"Exp", unary, .unary = tl_exp},
    {"Floor", unary, .unary = tl_floor},
    {"Gelu", .build = gelu},
    {"Greater", binary, .binary = tl_gt},
    {"GreaterOrEqual", binary, .binary = tl_ge},
    {"HardSigmoid", .build = hard_sigmoid},
    {"HardSwish", unary, .unary = tl_hardswish},
    {"Identity", .build = identity},
    {"IsNaN", unary, .unary = tl_isnan},
    {"LeakyRelu", .build = leaky_relu},
    {"Less", binary, .binary = tl_lt},
    {"LessOrEqual", binary, .binary = tl_le},
    {"Log", unary, .unary = tl_log},
    {"Max", variadic, .binary = tl_maximum},
    {"Mean", mean, .binary = tl_add},
    {"Min", variadic, .binary = tl_minimum},
    {"Mod", .build = mod},
    {"Mul", binary, .binary = tl_mul},
    {"Neg", unary, .unary = tl_neg},
    {"Not", unary, .unary = tl_not},
    {"Or", binary, .binary = tl_or},
    {"PRelu", binary, .binary = prelu},
    {"Pow", .build = power},
    {"Reciprocal", unary, .unary = tl_reciprocal},
    {"Relu", unary, .unary = tl_relu},
    {"Round", unary, .unary = tl_round},
    {"Sigmoid", unary, .unary = tl_sigmoid},
    {"Sign", unary, .unary = tl_sign},
    {"Sin", unary, .unary = tl_sin},
    {"Sinh", unary, .unary = tl_sinh},
    {"Softplus", unary, .unary = softplus},
    {"Sqrt", unary, .unary = tl_sqrt},
    {"Sub", binary, .binary = tl_sub},
    {"Sum", variadic, .binary = tl_add},
    {"Tan", unary, .unary = tl_tan},
    {"Tanh", unary, .unary = tl_tanh},
    {"Where", .build = where},
    {"Xor", binary, .binary = tl_xor},
    {0},
};
