/* Arithmetic, logic and casts, element by element. */
#include <math.h>

#include "frontend/composite/storage.h"
#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/levels.h"

/* For a function of floats that ONNX also allows on integers. */
static tl_tensor *unary_as_float(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    return tl_cast(cx, call->rule->unary(cx, tl_widened(cx, x)), tl_dtype_of(x));
}

/* Before opset 7, the second may be shaped like a run of the first's axes that starts at `axis`. */
static tl_list operand_pair(tl_onnx_call *call)
{
    tl_tensor *a = tl_onnx_arg(call, 0), *b = tl_onnx_arg(call, 1);
    if (call->opset < 7) {
        bool repeats = tl_onnx_attr_int(call, "broadcast", 0);
        int64_t axis = tl_onnx_attr_int(call, "axis", 0);
        if (repeats && tl_rank(b) && tl_onnx_has_attr(call, "axis"))
            b = tl_along(call->cx, b, tl_onnx_axis(call, axis, tl_rank(a)) + tl_rank(b) - 1,
                         tl_rank(a));
    }
    return tl_onnx_broadcast(call, TL_LIST(a, b), 0);
}

static tl_tensor *binary(tl_onnx_call *call)
{
    tl_list pair = operand_pair(call);
    return call->rule->binary(call->cx, pair.at[0], pair.at[1]);
}

static tl_tensor *variadic(tl_onnx_call *call)
{
    tl_list args = tl_onnx_broadcast(call, tl_onnx_all_args(call), 0);
    tl_tensor *result = args.at[0];
    for (int k = 1; k < args.count; k++)
        result = call->rule->binary(call->cx, result, args.at[k]);
    return result;
}

/* The sum of 16-bit floats may overflow where their mean does not. */
static tl_tensor *mean(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_list args = tl_onnx_broadcast(call, tl_onnx_all_args(call), 0);
    tl_tensor *sum = tl_widened(cx, args.at[0]);
    for (int k = 1; k < args.count; k++)
        sum = tl_add(cx, sum, tl_widened(cx, args.at[k]));
    return tl_cast(cx, tl_div(cx, sum, tl_int(cx, args.count)), tl_dtype_of(args.at[0]));
}

static tl_tensor *identity(tl_onnx_call *call)
{
    tl_onnx_forward(call, 0, 0);
    return NULL;
}

static tl_tensor *is_inf(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    /* Nothing equals NaN. */
    double low = tl_onnx_attr_int(call, "detect_negative", 1) ? -INFINITY : NAN;
    double high = tl_onnx_attr_int(call, "detect_positive", 1) ? INFINITY : NAN;
    return tl_or(cx, tl_eq(cx, x, tl_float(cx, low)), tl_eq(cx, x, tl_float(cx, high)));
}

/* An integer keeps its low bits. A float is rounded, and gives 0 if it is out of range. */
static tl_tensor *to_narrow_integer(tl_context *cx, tl_tensor *x, tl_storage format)
{
    if (!tl_onnx_is_float(tl_dtype_of(x)))
        return tl_wrap_to(cx, x, format);
    tl_tensor *whole = tl_cast(cx, tl_round(cx, x), TL_I32), *low = tl_wrap_to(cx, whole, format);
    return tl_where(cx, tl_eq(cx, tl_cast(cx, low, TL_I32), whole), low, tl_int(cx, 0));
}

static tl_tensor *cast_to(tl_onnx_call *call, tl_onnx_type type)
{
    tl_context *cx = call->cx;
    /* The first governs only casts to 8-bit floats, and the second those to float8e8m0. */
    tl_onnx_attr_int(call, "saturate", 1);
    tl_onnx_attr_choice(call, "round_mode", "up|down|nearest");
    tl_tensor *x = tl_onnx_numbers_in(cx, tl_onnx_arg(call, 0), tl_onnx_arg_type(call, 0));
    tl_onnx_set_narrow(call, type.narrow);
    if (!type.narrow)
        return tl_cast(cx, x, type.dtype);
    if (tl_onnx_is_narrow_float(type))
        return tl_onnx_to_narrow_float(call, x, type);
    return to_narrow_integer(cx, x, type.narrow->format);
}

static tl_tensor *cast(tl_onnx_call *call)
{
    /* Before opset 6 the type is named. These are in the order of tl_dtype. */
    static const char names[] =
        "BOOL|INT8|INT16|INT32|INT64|UINT8|UINT16|UINT32|UINT64|FLOAT16|BFLOAT16|FLOAT|DOUBLE";
    tl_onnx_require_attr(call, "to");
    if (call->opset < 6)
        return cast_to(call, (tl_onnx_type){.dtype = tl_onnx_attr_choice(call, "to", names)});
    return cast_to(call, tl_onnx_attr_type(call, "to"));
}

static tl_tensor *cast_like(tl_onnx_call *call)
{
    return cast_to(call, tl_onnx_arg_type(call, 1));
}

/* The exponent may have another type than the base, whose type the result has. */
static tl_tensor *power(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_list pair = operand_pair(call);
    tl_tensor *x = pair.at[0], *y = pair.at[1];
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
    tl_list pair = operand_pair(call);
    bool truncates = tl_onnx_attr_int(call, "fmod", 0);
    return (truncates ? tl_fmod : tl_remainder)(call->cx, pair.at[0], pair.at[1]);
}

static tl_tensor *bit_shift(tl_onnx_call *call)
{
    tl_list pair = operand_pair(call);
    tl_onnx_require_attr(call, "direction");
    bool right = tl_onnx_attr_choice(call, "direction", "LEFT|RIGHT");
    return (right ? tl_shift_right : tl_shift_left)(call->cx, pair.at[0], pair.at[1]);
}

static tl_tensor *where(tl_onnx_call *call)
{
    tl_tensor *condition = tl_onnx_arg(call, 0), *a = tl_onnx_arg(call, 1);
    tl_list args = tl_onnx_broadcast(call, TL_LIST(condition, a, tl_onnx_arg(call, 2)), 0);
    return tl_where(call->cx, args.at[0], args.at[1], args.at[2]);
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

const tl_onnx_rule tl_onnx_pointwise_rules[] = {
    {"Abs", tl_onnx_unary, .unary = tl_abs},
    {"Acos", tl_onnx_unary, .unary = tl_acos},
    {"Acosh", tl_onnx_unary, .unary = tl_acosh},
    {"Add", binary, .binary = tl_add},
    {"And", binary, .binary = tl_and},
    {"Asin", tl_onnx_unary, .unary = tl_asin},
    {"Asinh", tl_onnx_unary, .unary = tl_asinh},
    {"Atan", tl_onnx_unary, .unary = tl_atan},
    {"Atanh", tl_onnx_unary, .unary = tl_atanh},
    {"BitShift", .build = bit_shift},
    {"BitwiseAnd", binary, .binary = tl_and},
    {"BitwiseNot", tl_onnx_unary, .unary = tl_not},
    {"BitwiseOr", binary, .binary = tl_or},
    {"BitwiseXor", binary, .binary = tl_xor},
    {"Cast", cast, .narrow = TL_ARG(0)},
    {"CastLike", cast_like, .unread = TL_ARG(1), .narrow = TL_ALL_ARGS},
    {"Ceil", tl_onnx_unary, .unary = tl_ceil},
    {"Clip", .build = clip},
    {"Cos", tl_onnx_unary, .unary = tl_cos},
    {"Cosh", tl_onnx_unary, .unary = tl_cosh},
    {"Div", binary, .binary = tl_div},
    {"Equal", binary, .binary = tl_eq},
    {"Erf", unary_as_float, .unary = tl_erf},
    {"Exp", tl_onnx_unary, .unary = tl_exp},
    {"Expm1", tl_onnx_unary, .unary = tl_expm1},
    {"Floor", tl_onnx_unary, .unary = tl_floor},
    {"Greater", binary, .binary = tl_gt},
    {"GreaterOrEqual", binary, .binary = tl_ge},
    {"Identity", identity, .narrow = TL_ARG(0)},
    {"IsInf", .build = is_inf},
    {"IsNaN", tl_onnx_unary, .unary = tl_isnan},
    {"Less", binary, .binary = tl_lt},
    {"LessOrEqual", binary, .binary = tl_le},
    {"Log", tl_onnx_unary, .unary = tl_log},
    {"Log1p", tl_onnx_unary, .unary = tl_log1p},
    {"Max", variadic, .binary = tl_maximum},
    {"Mean", .build = mean},
    {"Min", variadic, .binary = tl_minimum},
    {"Mod", .build = mod},
    {"Mul", binary, .binary = tl_mul},
    {"Neg", tl_onnx_unary, .unary = tl_neg},
    {"Not", tl_onnx_unary, .unary = tl_not},
    {"Or", binary, .binary = tl_or},
    {"Pow", .build = power},
    {"Reciprocal", tl_onnx_unary, .unary = tl_reciprocal},
    {"Round", tl_onnx_unary, .unary = tl_round},
    {"Sign", tl_onnx_unary, .unary = tl_sign},
    {"Sin", tl_onnx_unary, .unary = tl_sin},
    {"Sinh", tl_onnx_unary, .unary = tl_sinh},
    {"Sqrt", tl_onnx_unary, .unary = tl_sqrt},
    {"Sub", binary, .binary = tl_sub},
    {"Sum", variadic, .binary = tl_add},
    {"Tan", tl_onnx_unary, .unary = tl_tan},
    {"Tanh", tl_onnx_unary, .unary = tl_tanh},
    {"Where", .build = where},
    {"Xor", binary, .binary = tl_xor},
    {0},
};
