/* The operators on 8-bit levels that ONNX Runtime's quantiser and optimiser write. */
#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/levels.h"
#include "frontend/onnx/ops/window.h"

/* An operand takes three inputs: its levels, its scale and its zero point. */
enum { OPERAND_INPUTS = 3 };

static tl_tensor *dequantized_arg(tl_onnx_call *call, int k)
{
    tl_tensor *q = tl_onnx_byte_arg(call, k), *scale = tl_onnx_scale_arg(call, k + 1);
    return tl_onnx_scaled(call->cx, tl_onnx_centre(call, q, tl_onnx_zero_arg(call, k + 2)), scale);
}

/* y as levels in the type of input `like`, by the scale in input k and the zero point after it. */
static tl_tensor *quantized_by(tl_onnx_call *call, tl_tensor *y, int k, int like)
{
    tl_onnx_type type = tl_onnx_arg_type(call, like);
    tl_onnx_check_zero_type(call, k + 1, type);
    tl_tensor *steps = tl_div(call->cx, y, tl_onnx_scale_arg(call, k));
    return tl_onnx_to_levels(call->cx, steps, tl_onnx_zero_arg(call, k + 1), type.dtype);
}

/* ---- Of one operand ---- */

static tl_tensor *unary(tl_onnx_call *call)
{
    tl_tensor *y = call->rule->formula(call, dequantized_arg(call, 0));
    return quantized_by(call, y, OPERAND_INPUTS, 0);
}

static tl_tensor *sigmoid(tl_onnx_call *call, tl_tensor *x)
{
    return tl_sigmoid(call->cx, x);
}

static tl_tensor *leaky_relu(tl_onnx_call *call, tl_tensor *x)
{
    return tl_leaky_relu(call->cx, x, tl_onnx_attr_float(call, "alpha", 0.01f));
}

/* It follows the Softmax of the opset that it names. */
static tl_tensor *softmax(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    bool merges = tl_onnx_attr_count(call, "opset") < 13;
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", merges ? 1 : -1), tl_rank(x));
    if (!merges)
        return tl_softmax(cx, x, axis);
    return tl_reshape(cx, tl_softmax(cx, tl_onnx_as_matrix(cx, x, axis), 1), tl_shape_of(cx, x));
}

static tl_tensor *average_pool(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    int last = tl_rank(tl_onnx_ranked_arg(call, 0, TL_ONNX_FIRST_SPATIAL + 1, TL_MAX_RANK)) - 1;
    if (!tl_onnx_attr_int(call, "channels_last", 0))
        return tl_onnx_average_pool(call, x);
    tl_tensor *y = tl_onnx_average_pool(call, tl_onnx_move_axis(cx, x, last, TL_ONNX_CHANNELS));
    return tl_onnx_move_axis(cx, y, TL_ONNX_CHANNELS, last);
}

static tl_tensor *global_average_pool(tl_onnx_call *call, tl_tensor *x)
{
    int rank = tl_rank(tl_onnx_ranked_arg(call, 0, TL_ONNX_FIRST_SPATIAL + 1, TL_MAX_RANK));
    int shift = tl_onnx_attr_int(call, "channels_last", 0) != 0;
    tl_ints spatial = tl_onnx_axis_range(call, TL_ONNX_FIRST_SPATIAL - shift, rank - shift);
    return tl_mean(call->cx, x, spatial, true);
}

/* ---- Of several ---- */

static tl_tensor *binary(tl_onnx_call *call)
{
    tl_tensor *a = dequantized_arg(call, 0);
    tl_list pair = tl_onnx_broadcast(call, TL_LIST(a, dequantized_arg(call, OPERAND_INPUTS)), 0);
    tl_tensor *y = call->rule->binary(call->cx, pair.at[0], pair.at[1]);
    return quantized_by(call, y, 2 * OPERAND_INPUTS, 0);
}

/* The result's scale and zero point come first. */
static tl_tensor *concat(tl_onnx_call *call)
{
    enum { FIRST_PIECE = 2 };
    tl_nodes pieces = {0};
    for (int k = FIRST_PIECE; k == FIRST_PIECE || k < call->input_count; k += OPERAND_INPUTS)
        TL_PUSH(call->arena, &pieces, quantized_by(call, dequantized_arg(call, k), 0, k));
    tl_onnx_require_attr(call, "axis");
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(pieces.at[0]));
    return tl_concat(call->cx, tl_onnx_align_pieces(call, TL_ITEMS(pieces), axis), axis);
}

/* ---- Products ---- */

static tl_tensor *gemm_operand(tl_onnx_call *call, int k, const char *transposed)
{
    tl_onnx_ranked_arg(call, k, 2, 2);
    tl_tensor *x = tl_onnx_byte_arg(call, k);
    return tl_onnx_attr_int(call, transposed, 0) ? tl_transpose(call->cx, x, 0, 1) : x;
}

/* C is added to the sums, so alpha scales it too. Without a scale of its own the result is f32. */
static tl_tensor *gemm(tl_onnx_call *call)
{
    enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE };
    tl_context *cx = call->cx;
    tl_onnx_quantized a = {.levels = gemm_operand(call, A, "transA")};
    tl_onnx_quantized b = {.levels = gemm_operand(call, B, "transB")};
    a.scale = tl_onnx_scale_arg(call, A_SCALE);
    a.scale = tl_mul(cx, a.scale, tl_float(cx, tl_onnx_attr_float(call, "alpha", 1)));
    a.zero = tl_onnx_zero_arg(call, A_ZERO);
    b.scale = tl_onnx_per_column_arg(call, B_SCALE, b.levels);
    b.zero = tl_onnx_per_column_arg(call, B_ZERO, b.levels);
    tl_tensor *sums = tl_onnx_level_product(call, a, b), *c = tl_onnx_optional_arg(call, C);
    tl_onnx_check_broadcast(call, "C", c, tl_shape_of(cx, sums));
    if (c)
        sums = tl_add(cx, sums, c);
    tl_tensor *scale = tl_onnx_product_scale(call, a, b);
    return tl_onnx_has_arg(call, Y_SCALE) ? tl_onnx_requantize(call, sums, scale, Y_SCALE)
                                          : tl_onnx_scaled(cx, sums, scale);
}

/* a times input 1, in the type of the latter's scale. The integers are numbers of inputs. */
static tl_tensor *product_as_float(tl_onnx_call *call, tl_onnx_quantized a, int scale, int zero,
                                   int bias)
{
    tl_context *cx = call->cx;
    tl_onnx_quantized b = {.levels = tl_onnx_byte_arg(call, 1)};
    b.scale = tl_onnx_per_column_arg(call, scale, b.levels);
    b.zero = tl_onnx_per_column_arg(call, zero, b.levels);
    tl_tensor *sums = tl_onnx_level_product(call, a, b);
    tl_tensor *y = tl_onnx_scaled(cx, sums, tl_onnx_product_scale(call, a, b));
    if (tl_onnx_has_arg(call, bias))
        y = tl_add(cx, y, tl_widened(cx, tl_onnx_vector_arg(call, bias, tl_dim(cx, y, -1))));
    return tl_cast(cx, y, tl_dtype_of(b.scale));
}

static tl_tensor *dynamic_quantize_matmul(tl_onnx_call *call)
{
    enum { A, B, B_SCALE, B_ZERO, BIAS };
    tl_tensor *a = tl_widened(call->cx, tl_onnx_arg(call, A));
    return product_as_float(call, tl_onnx_quantize_range(call->cx, a), B_SCALE, B_ZERO, BIAS);
}

static tl_tensor *matmul_integer_to_float(tl_onnx_call *call)
{
    enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
    tl_onnx_quantized a = {.levels = tl_onnx_byte_arg(call, A)};
    a.scale = tl_onnx_per_row_arg(call, A_SCALE, a.levels);
    a.zero = tl_onnx_per_row_arg(call, A_ZERO, a.levels);
    return product_as_float(call, a, B_SCALE, B_ZERO, BIAS);
}

const tl_onnx_rule tl_onnx_qlinear_rules[] = {
    {"DequantizeLinear", tl_onnx_dequantize_linear, .narrow = TL_ARG(0) | TL_ARG(2)},
    {"DynamicQuantizeMatMul", .build = dynamic_quantize_matmul},
    {"MatMulIntegerToFloat", .build = matmul_integer_to_float},
    {"QGemm", .build = gemm},
    {"QLinearAdd", binary, .binary = tl_add},
    {"QLinearAveragePool", unary, .formula = average_pool},
    {"QLinearConcat", .build = concat},
    {"QLinearGlobalAveragePool", unary, .formula = global_average_pool},
    {"QLinearLeakyRelu", unary, .formula = leaky_relu},
    {"QLinearMul", binary, .binary = tl_mul},
    {"QLinearSigmoid", unary, .formula = sigmoid},
    {"QLinearSoftmax", unary, .formula = softmax},
    {"QuantizeLinear", tl_onnx_quantize_linear, .narrow = TL_ARG(2)},
    {0},
};
