/* ONNX's own operators of linear quantisation. */
#include "frontend/onnx/ops/levels.h"
#include "frontend/onnx/ops/window.h"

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
    tl_assume_equal(cx, tl_format(call->arena, "the blocks in input %d and in input 0", k), blocks,
                    tl_block_count(cx, length, block));
    values = tl_repeat(cx, values, axis, tl_int(cx, block), length);
    return tl_expand(cx, values, tl_shape_of(cx, x));
}

static tl_tensor *spread_scale(tl_onnx_call *call, tl_tensor *x)
{
    tl_onnx_type type = tl_onnx_arg_type(call, 1);
    if (type.narrow && type.narrow->coding != TL_ONNX_POWER_OF_TWO)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "the scale has the unsupported element type %s",
                       type.narrow->name);
    return tl_onnx_numbers_in(call->cx, spread_arg(call, 1, x), type);
}

static tl_onnx_type quantized_type(tl_onnx_call *call)
{
    tl_onnx_type type = {.dtype = TL_U8};
    if (tl_onnx_attr_int(call, "output_dtype", 0))
        type = tl_onnx_attr_type(call, "output_dtype");
    else if (tl_onnx_has_arg(call, 2))
        type = tl_onnx_arg_type(call, 2);
    if (tl_onnx_is_float(type.dtype) || type.dtype == TL_BOOL)
        tl_onnx_refuse(call, TL_ERR_TYPE, "cannot quantise to %s", tl_dtype_name(type.dtype));
    tl_onnx_check_zero_type(call, 2, type);
    return type;
}

static tl_tensor *saturate(tl_context *cx, tl_tensor *level, const tl_onnx_narrow *narrow)
{
    int count = 1 << narrow->bits;
    int lowest = narrow->held_in == TL_I8 ? -count / 2 : 0;
    return tl_clamp(cx, level, tl_int(cx, lowest), tl_int(cx, lowest + count - 1));
}

tl_tensor *tl_onnx_quantize_linear(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0), *scale = spread_scale(call, x);
    tl_tensor *zero = tl_onnx_has_arg(call, 2) ? spread_arg(call, 2, x) : NULL;
    tl_onnx_attr_int(call, "saturate", 1); /* it governs only 8-bit floats */
    tl_onnx_type type = quantized_type(call);
    tl_onnx_set_narrow(call, type.narrow);
    tl_dtype precision = chosen_dtype(call, "precision", tl_dtype_of(scale));
    if (!tl_onnx_is_float(precision))
        precision = TL_F64;
    tl_tensor *steps = tl_div(cx, tl_cast(cx, x, precision), tl_cast(cx, scale, precision));
    if (!tl_onnx_is_narrow_float(type)) {
        tl_tensor *level = tl_onnx_to_levels(cx, steps, zero, type.dtype);
        return type.narrow ? saturate(cx, level, type.narrow) : level;
    }
    steps = tl_widened(cx, steps);
    if (zero)
        steps =
            tl_add(cx, steps, tl_cast(cx, tl_onnx_numbers_in(cx, zero, type), tl_dtype_of(steps)));
    return tl_onnx_to_narrow_float(call, steps, type);
}

tl_tensor *tl_onnx_dequantize_linear(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *q = tl_onnx_arg(call, 0), *scale = spread_scale(call, q);
    tl_tensor *zero = tl_onnx_has_arg(call, 2) ? spread_arg(call, 2, q) : NULL;
    tl_onnx_type type = tl_onnx_arg_type(call, 0);
    tl_onnx_check_zero_type(call, 2, type);
    tl_tensor *level = tl_onnx_numbers_in(cx, q, type);
    if (!tl_onnx_is_narrow_float(type))
        level = tl_onnx_centre(call, q, zero);
    else if (zero)
        level = tl_sub(cx, level, tl_onnx_numbers_in(cx, zero, type));
    tl_dtype dtype = chosen_dtype(call, "output_dtype", tl_dtype_of(scale));
    return tl_cast(cx, tl_onnx_scaled(cx, level, scale), dtype);
}

static tl_tensor *dynamic_quantize(tl_onnx_call *call)
{
    tl_onnx_quantized y = tl_onnx_quantize_range(call->cx, tl_onnx_arg(call, 0));
    tl_onnx_set_result(call, 1, y.scale);
    tl_onnx_set_result(call, 2, y.zero);
    return y.levels;
}

/* ---- Products ---- */

static tl_tensor *matmul_integer(tl_onnx_call *call)
{
    tl_onnx_quantized a = {.levels = tl_onnx_byte_arg(call, 0)};
    tl_onnx_quantized b = {.levels = tl_onnx_byte_arg(call, 1)};
    a.zero = tl_onnx_per_row_arg(call, 2, a.levels);
    b.zero = tl_onnx_per_column_arg(call, 3, b.levels);
    return tl_onnx_level_product(call, a, b);
}

/* The inputs of QLinearMatMul and QLinearConv. */
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static tl_tensor *qlinear_matmul(tl_onnx_call *call)
{
    tl_onnx_quantized a = {.levels = tl_onnx_byte_arg(call, A)};
    tl_onnx_quantized b = {.levels = tl_onnx_byte_arg(call, B)};
    a.scale = tl_onnx_per_row_arg(call, A_SCALE, a.levels);
    a.zero = tl_onnx_per_row_arg(call, A_ZERO, a.levels);
    b.scale = tl_onnx_per_column_arg(call, B_SCALE, b.levels);
    b.zero = tl_onnx_per_column_arg(call, B_ZERO, b.levels);
    tl_tensor *sums = tl_onnx_level_product(call, a, b);
    return tl_onnx_requantize(call, sums, tl_onnx_product_scale(call, a, b), Y_SCALE);
}

/* Input k has one value, or one for each filter of the weight. These then lie along `axis`. */
static tl_tensor *per_filter_arg(tl_onnx_call *call, int k, tl_tensor *weight, int axis)
{
    tl_context *cx = call->cx;
    tl_tensor *values = tl_onnx_ranked_arg(call, k, 0, 1);
    if (tl_rank(values) == 0 || tl_dim(cx, values, 0) == 1)
        return tl_onnx_scalar_arg(call, k);
    return tl_along(cx, tl_onnx_vector_arg(call, k, tl_dim(cx, weight, 0)), axis, tl_rank(weight));
}

/* The exact convolution of input 0, as i32. Its padding stands for 0, so it is centred first. The
 * integers are numbers of inputs. */
static tl_tensor *convolve_levels(tl_onnx_call *call, int x_zero, int w, int w_zero,
                                  tl_tensor *bias)
{
    tl_tensor *x = tl_onnx_byte_arg(call, 0), *weight = tl_onnx_byte_arg(call, w);
    x = tl_onnx_centre(call, x, tl_onnx_zero_arg(call, x_zero));
    tl_tensor *zero =
        tl_onnx_has_arg(call, w_zero) ? per_filter_arg(call, w_zero, weight, 0) : NULL;
    return tl_onnx_convolve(call, x, tl_onnx_centre(call, weight, zero), bias);
}

static tl_tensor *conv_integer(tl_onnx_call *call)
{
    return convolve_levels(call, 2, 1, 3, NULL);
}

static tl_tensor *qlinear_conv(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *sums = convolve_levels(call, A_ZERO, B, B_ZERO, tl_onnx_optional_arg(call, BIAS));
    tl_tensor *scale = per_filter_arg(call, B_SCALE, tl_onnx_arg(call, B), TL_ONNX_CHANNELS);
    scale = tl_widened(cx, scale);
    scale = tl_mul(cx, tl_onnx_scale_arg(call, A_SCALE), scale);
    return tl_onnx_requantize(call, sums, scale, Y_SCALE);
}

const tl_onnx_rule tl_onnx_quantize_rules[] = {
    {"ConvInteger", .build = conv_integer},
    {"DequantizeLinear", tl_onnx_dequantize_linear, .narrow = TL_ALL_ARGS},
    {"DynamicQuantizeLinear", .build = dynamic_quantize},
    {"MatMulInteger", .build = matmul_integer},
    {"QLinearConv", .build = qlinear_conv},
    {"QLinearMatMul", .build = qlinear_matmul},
    {"QuantizeLinear", tl_onnx_quantize_linear, .narrow = TL_ARG(1) | TL_ARG(2)},
    {0},
};
