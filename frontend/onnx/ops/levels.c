#include "frontend/onnx/ops/levels.h"

#include <math.h>

#include "frontend/composite/storage.h"

/* ---- Narrow types ---- */

bool tl_onnx_is_narrow_float(tl_onnx_type type)
{
    return type.narrow && type.narrow->coding != TL_ONNX_INTEGER;
}

tl_tensor *tl_onnx_numbers_in(tl_context *cx, tl_tensor *x, tl_onnx_type type)
{
    switch (type.narrow ? type.narrow->coding : TL_ONNX_INTEGER) {
    case TL_ONNX_FLOAT8: return tl_unpack(cx, x, type.narrow->format);
    case TL_ONNX_FINITE_FLOAT: return tl_decode_finite_float(cx, x, &type.narrow->finite);
    case TL_ONNX_POWER_OF_TWO: return tl_decode_power_of_two(cx, x);
    default: return x;
    }
}

tl_tensor *tl_onnx_to_narrow_float(tl_onnx_call *call, tl_tensor *x, tl_onnx_type type)
{
    tl_context *cx = call->cx;
    bool saturates = tl_onnx_attr_int(call, "saturate", 1);
    tl_power_rounding rounding = tl_onnx_attr_choice(call, "round_mode", "up|down|nearest");
    if (type.narrow->coding == TL_ONNX_POWER_OF_TWO)
        return tl_encode_power_of_two(cx, x, rounding, saturates);
    if (type.narrow->coding == TL_ONNX_FINITE_FLOAT)
        return tl_encode_finite_float(cx, x, &type.narrow->finite);
    const tl_float8 *format = &tl_storage_info_of(type.narrow->format)->float8;
    x = tl_widened(cx, x);
    /* Before opset 24, the formats without -0 turn an infinity into NaN even if they saturate. */
    if (call->opset < 24 && format->specials == TL_NAN_FOR_MINUS_ZERO)
        x = tl_where(cx, tl_eq(cx, tl_abs(cx, x), tl_float(cx, INFINITY)), tl_float(cx, NAN), x);
    return tl_encode_float8(cx, x, format, saturates);
}

/* ---- Levels ---- */

static _Noreturn void refuse_zero_type(tl_onnx_call *call, const char *zero, const char *levels)
{
    tl_onnx_refuse(call, TL_ERR_TYPE, "the zero point is %s, but the elements are %s", zero,
                   levels);
}

void tl_onnx_check_zero_type(tl_onnx_call *call, int k, tl_onnx_type levels)
{
    tl_onnx_type zero = tl_onnx_has_arg(call, k) ? tl_onnx_arg_type(call, k) : levels;
    if (zero.dtype != levels.dtype || zero.narrow != levels.narrow)
        refuse_zero_type(call, tl_onnx_type_name(zero), tl_onnx_type_name(levels));
}

tl_tensor *tl_onnx_centre(tl_onnx_call *call, tl_tensor *q, tl_tensor *zero)
{
    tl_context *cx = call->cx;
    tl_dtype dtype = tl_dtype_of(q);
    if (tl_onnx_is_float(dtype) || (tl_dtype_size(dtype) > 2 && dtype != TL_I32))
        tl_onnx_refuse(call, TL_ERR_TYPE, "%s is not a quantised type", tl_dtype_name(dtype));
    if (zero && tl_dtype_of(zero) != dtype)
        refuse_zero_type(call, tl_dtype_name(tl_dtype_of(zero)), tl_dtype_name(dtype));
    q = tl_cast(cx, q, TL_I32);
    return zero ? tl_sub(cx, q, tl_cast(cx, zero, TL_I32)) : q;
}

tl_tensor *tl_onnx_scaled(tl_context *cx, tl_tensor *level, tl_tensor *scale)
{
    scale = tl_widened(cx, scale);
    return tl_mul(cx, tl_cast(cx, level, tl_dtype_of(scale)), scale);
}

tl_tensor *tl_onnx_to_levels(tl_context *cx, tl_tensor *steps, tl_tensor *zero, tl_dtype dtype)
{
    tl_tensor *level = tl_round(cx, tl_widened(cx, steps));
    if (zero)
        level = tl_add(cx, level, tl_cast(cx, zero, tl_dtype_of(level)));
    return tl_cast(cx, level, dtype);
}

/* The range always includes 0. If it is only that, the scale is 1. */
tl_onnx_quantized tl_onnx_quantize_range(tl_context *cx, tl_tensor *x)
{
    tl_tensor *origin = tl_int(cx, 0);
    tl_tensor *low = tl_minimum(cx, tl_min(cx, x, TL_ALL_AXES, false), origin);
    tl_tensor *width = tl_sub(cx, tl_maximum(cx, tl_max(cx, x, TL_ALL_AXES, false), origin), low);
    tl_tensor *scale = tl_where(cx, tl_eq(cx, width, origin), tl_int(cx, 1),
                                tl_div(cx, width, tl_int(cx, UINT8_MAX)));
    tl_tensor *zero = tl_onnx_to_levels(cx, tl_div(cx, tl_neg(cx, low), scale), NULL, TL_U8);
    return (tl_onnx_quantized){tl_onnx_to_levels(cx, tl_div(cx, x, scale), zero, TL_U8), scale,
                               zero};
}

/* ---- Inputs ---- */

tl_tensor *tl_onnx_byte_arg(tl_onnx_call *call, int k)
{
    tl_tensor *x = tl_onnx_arg(call, k);
    if (tl_dtype_of(x) != TL_I8 && tl_dtype_of(x) != TL_U8)
        tl_onnx_refuse(call, TL_ERR_TYPE, "input %d must have 8-bit elements, not %s", k,
                       tl_dtype_name(tl_dtype_of(x)));
    return x;
}

tl_tensor *tl_onnx_scale_arg(tl_onnx_call *call, int k)
{
    return tl_widened(call->cx, tl_onnx_scalar_arg(call, k));
}

tl_tensor *tl_onnx_zero_arg(tl_onnx_call *call, int k)
{
    return tl_onnx_has_arg(call, k) ? tl_onnx_scalar_arg(call, k) : NULL;
}

enum { ROWS = -2, COLUMNS = -1 };

/* The values may not vary along the axis that the product sums over. */
static tl_tensor *matrix_parameter(tl_onnx_call *call, int k, tl_tensor *matrix, int summed)
{
    tl_context *cx = call->cx;
    tl_tensor *values = tl_onnx_optional_arg(call, k);
    if (tl_rank(values) == 0)
        return values;
    if (tl_rank(matrix) < 2 || (tl_rank(values) == 1 && tl_dim(cx, values, 0) == 1))
        return tl_onnx_scalar_arg(call, k);
    if (tl_rank(values) == 1 && summed == COLUMNS)
        values = tl_unsqueeze(cx, values, -1);
    tl_tensor *line = tl_slice(cx, matrix, summed, 0, 1, 1);
    tl_onnx_check_broadcast(call, tl_format(call->arena, "input %d", k), values,
                            tl_shape_of(cx, line));
    return values;
}

tl_tensor *tl_onnx_per_row_arg(tl_onnx_call *call, int k, tl_tensor *matrix)
{
    return matrix_parameter(call, k, matrix, COLUMNS);
}

tl_tensor *tl_onnx_per_column_arg(tl_onnx_call *call, int k, tl_tensor *matrix)
{
    return matrix_parameter(call, k, matrix, ROWS);
}

/* ---- Products ---- */

tl_tensor *tl_onnx_level_product(tl_onnx_call *call, tl_onnx_quantized a, tl_onnx_quantized b)
{
    tl_tensor *left = tl_onnx_centre(call, a.levels, a.zero);
    return tl_matmul(call->cx, left, tl_onnx_centre(call, b.levels, b.zero));
}

/* A product with a vector lacks that operand's axis, so the other's scale loses it too. */
tl_tensor *tl_onnx_product_scale(tl_onnx_call *call, tl_onnx_quantized a, tl_onnx_quantized b)
{
    tl_context *cx = call->cx;
    if (!a.scale || !b.scale)
        tl_onnx_refuse(call, TL_ERR_FILE, "the scale of %s is missing", a.scale ? "B" : "A");
    if (tl_rank(b.levels) == 1 && tl_rank(a.scale) > 1)
        a.scale = tl_squeeze(cx, a.scale, COLUMNS);
    if (tl_rank(a.levels) == 1 && tl_rank(b.scale) > 1)
        b.scale = tl_squeeze(cx, b.scale, ROWS);
    a.scale = tl_widened(cx, a.scale);
    return tl_mul(cx, a.scale, tl_widened(cx, b.scale));
}

tl_tensor *tl_onnx_requantize(tl_onnx_call *call, tl_tensor *sums, tl_tensor *scale, int k)
{
    tl_context *cx = call->cx;
    tl_dtype dtype = tl_dtype_of(tl_onnx_byte_arg(call, k + 1));
    tl_tensor *steps = tl_onnx_scaled(cx, sums, tl_div(cx, scale, tl_onnx_scale_arg(call, k)));
    return tl_onnx_to_levels(cx, steps, tl_onnx_zero_arg(call, k + 1), dtype);
}
