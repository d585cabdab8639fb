/* Matrix products. */
#include <math.h>

#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/formula.h"

static tl_tensor *matmul(tl_onnx_call *call)
{
    tl_tensor *a = tl_onnx_arg(call, 0);
    tl_list pair = tl_onnx_broadcast(call, TL_LIST(a, tl_onnx_arg(call, 1)), 2);
    return tl_matmul(call->cx, pair.at[0], pair.at[1]);
}

static tl_tensor *gemm_operand(tl_onnx_call *call, int k, const char *transposed)
{
    bool any_rank = k == 0 && call->opset >= 29;
    tl_tensor *x = tl_onnx_ranked_arg(call, k, any_rank ? 1 : 2, any_rank ? TL_MAX_RANK : 2);
    bool swaps = tl_onnx_attr_int(call, transposed, 0) && tl_rank(x) > 1;
    return swaps ? tl_transpose(call->cx, x, -2, -1) : x;
}

static bool is_count(double factor)
{
    return factor >= 0 && factor == floor(factor);
}

/* Integers that are scaled by anything but a count are scaled in f64, and truncated. */
static tl_tensor *gemm(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *a = gemm_operand(call, 0, "transA"), *b = gemm_operand(call, 1, "transB");
    tl_tensor *c = tl_onnx_optional_arg(call, 2);
    double alpha = tl_onnx_attr_float(call, "alpha", 1), beta = tl_onnx_attr_float(call, "beta", 1);
    tl_shape shape = tl_shape_of(cx, tl_matmul(cx, a, b));
    c = tl_onnx_broadcast_to(call, c, shape);
    tl_onnx_check_broadcast(call, "C", c, shape);
    if (call->opset < 7)
        tl_onnx_attr_int(call, "broadcast", 0); /* it only allows what later opsets always do */
    if (!c && alpha == 1)
        return tl_matmul(cx, a, b);
    if (tl_onnx_is_float(tl_dtype_of(a)) || (is_count(alpha) && is_count(beta)))
        return tl_addmm(cx, c ? c : tl_int(cx, 0), a, b, c ? beta : 0, alpha);
    tl_tensor *y = tl_mul(cx, tl_widened(cx, tl_matmul(cx, a, b)), tl_float(cx, alpha));
    if (c)
        y = tl_add(cx, y, tl_mul(cx, tl_widened(cx, c), tl_float(cx, beta)));
    return tl_cast(cx, y, tl_dtype_of(a));
}

static tl_tensor *einsum(tl_onnx_call *call)
{
    tl_onnx_require_attr(call, "equation");
    return tl_einsum(call->cx, tl_onnx_attr_string(call, "equation", ""), tl_onnx_all_args(call));
}

const tl_onnx_rule tl_onnx_product_rules[] = {
    {"Einsum", einsum, .multiplies = true},
    {"Gemm", gemm, .multiplies = true},
    {"MatMul", matmul, .multiplies = true},
    {0},
};
