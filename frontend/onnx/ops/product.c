/* Matrix products, and determinants. */
#include <inttypes.h>
#include <math.h>

#include "frontend/composite/determinant.h"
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

/* Each row is multiplied by the matrices that it selects. */
static tl_tensor *grouped_matmul(tl_onnx_call *call)
{
    enum { ROWS, WEIGHTS, GROUPS, BIAS };
    tl_context *cx = call->cx;
    bool is_transposed = tl_onnx_attr_int(call, "transB", 0);
    tl_tensor *x = tl_onnx_float_arg(call, ROWS, 2, 2),
              *weights = tl_onnx_float_arg(call, WEIGHTS, 3, 3);
    if (is_transposed)
        weights = tl_transpose(cx, weights, 1, 2);
    x = tl_onnx_with_extent(call, x, 1, tl_dim(cx, weights, 1), "the inner sizes of the product");
    tl_tensor *groups =
        tl_onnx_with_extent(call, tl_onnx_ranked_arg(call, GROUPS, 2, 2), 0, tl_dim(cx, x, 0),
                            "the rows of the indices and the input");
    tl_position at = tl_indices_of(cx, groups), w = tl_indices_of(cx, weights);
    w.at[0] = tl_at(cx, tl_onnx_positions(call, groups, weights, 0), TL_ITEMS(at));
    tl_tensor *term =
        tl_mul(cx, tl_at(cx, x, TL_LIST(at.at[0], w.at[1])), tl_at(cx, weights, TL_ITEMS(w)));
    tl_tensor *y = tl_fold(cx, TL_SUM, TL_LIST(w.at[1]), term);
    if (tl_onnx_has_arg(call, BIAS)) {
        tl_tensor *bias = tl_onnx_with_shape(
            call, tl_onnx_float_arg(call, BIAS, 2, 2),
            TL_SHAPE(tl_dim(cx, weights, 0), tl_dim(cx, weights, 2)), "the bias");
        y = tl_add(cx, y, tl_at(cx, bias, TL_LIST(w.at[0], w.at[2])));
    }
    return tl_cast(cx, tl_compute(cx, TL_LIST(at.at[0], at.at[1], w.at[2]), y),
                   tl_dtype_of(tl_onnx_arg(call, ROWS)));
}

static tl_tensor *det(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_float_arg(call, 0, 2, TL_MAX_RANK);
    tl_extent n = tl_dim(cx, x, -2);
    x = tl_onnx_with_extent(call, x, tl_rank(x) - 1, n, "the columns and the rows");
    if (n < 0)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "the size of the matrix is a symbolic dimension: fix that dimension first");
    if (n > TL_LARGEST_DETERMINANT)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "the matrix has %" PRId64 " rows, and the limit is %d", n,
                       TL_LARGEST_DETERMINANT);
    tl_tensor *y = tl_onnx_from_batch(cx, tl_determinant(cx, tl_onnx_as_batch(cx, x, 2)), x, 2);
    return tl_cast(cx, y, tl_dtype_of(tl_onnx_arg(call, 0)));
}

const tl_onnx_rule tl_onnx_product_rules[] = {
    {"Det", .build = det},
    {"Einsum", einsum, .multiplies = true},
    {"Gemm", gemm, .multiplies = true},
    {"GroupedMatMul", .build = grouped_matmul},
    {"MatMul", matmul, .multiplies = true},
    {0},
};
