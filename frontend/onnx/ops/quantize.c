/* Linear quantisation, where an integer q stands for (q - zero point) * scale. */
#include "frontend/onnx/ops/formula.h"
#include "support/integer.h"

/* In these attributes, 0 is the same as none. */
static tl_dtype chosen_dtype(tl_onnx_call *call, const char *name, tl_dtype fallback)
{
    return tl_onnx_attr_int(call, name, 0) ? tl_onnx_attr_dtype(call, name, fallback) : fallback;
}

/* Input k holds a scale or zero point for all of x, for each position on an axis, or for each
 * block of positions. This makes it broadcast to x. */
static tl_tensor *spread_arg(tl_onnx_call *call, int k, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *values = tl_onnx_arg(call, k);
    int64_t given_axis = tl_onnx_attr_int(call, "axis", 1);
    bool blocked = tl_onnx_attr_int(call, "block_size", 0);
    if (tl_rank(values) == 0 || (tl_rank(values) == 1 && tl_dim(cx, values, 0) == 1))
        return tl_reshape(cx, values, TL_NONE);
    int rank = tl_rank(x), axis = tl_onnx_axis(call, given_axis, rank);
    if (!blocked) {
        values = tl_along(cx, tl_onnx_ranked_arg(call, k, 1, 1), axis, rank);
        return tl_expand(cx, values, tl_shape_of(cx, x));
    }
    int64_t block = tl_onnx_attr_count(call, "block_size");
    tl_extent length = tl_dim(cx, x, axis);
    tl_extent blocks = tl_dim(cx, tl_onnx_ranked_arg(call, k, rank, rank), axis);
    tl_tensor *padded = tl_add(cx, tl_extent_value(cx, length), tl_int(cx, block - 1));
    tl_assume_equal(cx, tl_format(call->arena, "the blocks in input %d and in input 0", k), blocks,
                    tl_as_extent(cx, tl_floor_div(cx, padded, tl_int(cx, block))));
    values = tl_repeat(cx, values, axis, tl_int(cx, block), length);
    return tl_expand(cx, values, tl_shape_of(cx, x));
}

/* The cast saturates. `zero` may be NULL. */
static tl_tensor *to_levels(tl_context *cx, tl_tensor *x, tl_tensor *scale, tl_tensor *zero,
                            tl_dtype dtype)
{
    tl_tensor *level = tl_round(cx, tl_widened(cx, tl_div(cx, x, scale)));
    if (zero)
        level = tl_add(cx, level, tl_cast(cx, zero, tl_dtype_of(level)));
    return tl_cast(cx, level, dtype);
}

/* q - zero as i32. `zero` may be NULL. */
static tl_tensor *centre(tl_onnx_call *call, tl_tensor *q, tl_tensor *zero)
{
    tl_context *cx = call->cx;
    tl_dtype dtype = tl_dtype_of(q);
    if (tl_onnx_is_float(dtype) || (tl_dtype_size(dtype) > 2 && dtype != TL_I32))
        tl_onnx_refuse(call, TL_ERR_TYPE, "%s is not a quantised type", tl_dtype_name(dtype));
    if (zero && tl_dtype_of(zero) != dtype)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the zero point is %s, but the elements are %s",
                       tl_dtype_name(tl_dtype_of(zero)), tl_dtype_name(dtype));
    q = tl_cast(cx, q, TL_I32);
    return zero ? tl_sub(cx, q, tl_cast(cx, zero, TL_I32)) : q;
}

static tl_tensor *quantize(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0), *scale = spread_arg(call, 1, x);
    tl_tensor *zero = tl_onnx_has_arg(call, 2) ? spread_arg(call, 2, x) : NULL;
    tl_onnx_attr_int(call, "saturate", 1); /* it governs only 8-bit floats */
    tl_dtype dtype = chosen_dtype(call, "output_dtype", zero ? tl_dtype_of(zero) : TL_U8);
    if (tl_onnx_is_float(dtype) || dtype == TL_BOOL)
        tl_onnx_refuse(call, TL_ERR_TYPE, "cannot quantise to %s", tl_dtype_name(dtype));
    tl_dtype precision = chosen_dtype(call, "precision", tl_dtype_of(scale));
    if (!tl_onnx_is_float(precision))
        precision = TL_F64;
    return to_levels(cx, tl_cast(cx, x, precision), tl_cast(cx, scale, precision), zero, dtype);
}

static tl_tensor *dequantize(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *q = tl_onnx_arg(call, 0), *scale = spread_arg(call, 1, q);
    tl_tensor *level = centre(call, q, tl_onnx_has_arg(call, 2) ? spread_arg(call, 2, q) : NULL);
    tl_dtype dtype = chosen_dtype(call, "output_dtype", tl_dtype_of(scale));
    scale = tl_widened(cx, scale);
    return tl_cast(cx, tl_mul(cx, tl_cast(cx, level, tl_dtype_of(scale)), scale), dtype);
}

/* The range always includes 0. If it is only that, the scale is 1. */
static tl_tensor *dynamic_quantize(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0), *origin = tl_int(cx, 0);
    tl_tensor *low = tl_minimum(cx, tl_min(cx, x, TL_ALL_AXES, false), origin);
    tl_tensor *width = tl_sub(cx, tl_maximum(cx, tl_max(cx, x, TL_ALL_AXES, false), origin), low);
    tl_tensor *scale = tl_where(cx, tl_eq(cx, width, origin), tl_int(cx, 1),
                                tl_div(cx, width, tl_int(cx, UINT8_MAX)));
    tl_tensor *zero = to_levels(cx, tl_neg(cx, low), scale, NULL, TL_U8);
    tl_onnx_set_result(call, 1, scale);
    tl_onnx_set_result(call, 2, zero);
    return to_levels(cx, x, scale, zero, TL_U8);
}

/* x in f32, with one axis cut into equal blocks, of which the last ends in zeros. */
static tl_tensor *in_blocks(tl_onnx_call *call, tl_tensor *x, int axis, int64_t blocks)
{
    tl_context *cx = call->cx;
    int64_t length = tl_dim(cx, x, axis), before[TL_MAX_RANK] = {0}, after[TL_MAX_RANK] = {0};
    after[axis] = tl_round_up(length, blocks) - length;
    x = tl_pad(cx, tl_cast(cx, x, TL_F32), (tl_ints){before, tl_rank(x)},
               (tl_ints){after, tl_rank(x)}, tl_int(cx, 0));
    return tl_onnx_split_axis(call, x, axis, blocks);
}

/* The product of i32 matrices whose elements lie within 255 of zero. Floats multiply faster, and
 * f32 holds every sum of up to 256 such products exactly. */
static tl_tensor *multiply_small(tl_onnx_call *call, tl_tensor *a, tl_tensor *b)
{
    enum { EXACT_TERMS = 256 };
    tl_context *cx = call->cx;
    tl_tensor *plain = tl_matmul(cx, a, b);
    if (!plain || tl_rank(a) < 2 || tl_rank(b) < 2 || tl_dim(cx, a, -1) <= 0 ||
        tl_dim(cx, b, -2) <= 0)
        return plain;
    int64_t blocks = tl_div_up(tl_dim(cx, a, -1), EXACT_TERMS);
    a = in_blocks(call, a, tl_rank(a) - 1, blocks);
    b = in_blocks(call, b, tl_rank(b) - 2, blocks);
    tl_tensor *parts = tl_matmul(cx, tl_transpose(cx, a, -3, -2), b);
    return tl_sum(cx, tl_cast(cx, parts, TL_I32), TL_INTS(-3), false);
}

/* A vector of zero points has one for each row of A, or for each column of B. */
static tl_tensor *matmul_integer(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *a = tl_onnx_arg(call, 0), *b = tl_onnx_arg(call, 1);
    tl_tensor *a_zero = tl_onnx_optional_arg(call, 2), *b_zero = tl_onnx_optional_arg(call, 3);
    if (tl_dtype_size(tl_dtype_of(a)) > 1 || tl_dtype_size(tl_dtype_of(b)) > 1)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the matrices must have 8-bit elements, not %s and %s",
                       tl_dtype_name(tl_dtype_of(a)), tl_dtype_name(tl_dtype_of(b)));
    if (tl_rank(a_zero) == 1 && tl_rank(a) > 1)
        a_zero = tl_unsqueeze(cx, a_zero, -1);
    tl_onnx_check_broadcast(call, "a_zero_point", a_zero, tl_shape_of(cx, a));
    tl_onnx_check_broadcast(call, "b_zero_point", b_zero, tl_shape_of(cx, b));
    return multiply_small(call, centre(call, a, a_zero), centre(call, b, b_zero));
}

const tl_onnx_rule tl_onnx_quantize_rules[] = {
    {"DequantizeLinear", .build = dequantize},
    {"DynamicQuantizeLinear", .build = dynamic_quantize},
    {"MatMulInteger", .build = matmul_integer},
    {"QuantizeLinear", .build = quantize},
    {0},
};
