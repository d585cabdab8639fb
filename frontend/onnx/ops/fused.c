/* What ONNX Runtime's optimiser fuses in a transformer, other than attention. */
#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/formula.h"

/* x plus input k, if that is there. It has a value for each position on the last axis. */
static tl_tensor *add_bias(tl_onnx_call *call, tl_tensor *x, int k)
{
    tl_context *cx = call->cx;
    if (!tl_onnx_has_arg(call, k))
        return x;
    return tl_add(cx, x, tl_widened(cx, tl_onnx_vector_arg(call, k, tl_dim(cx, x, -1))));
}

/* ---- Activations ---- */

static tl_tensor *bias_gelu(tl_onnx_call *call, tl_tensor *x)
{
    tl_onnx_arg(call, 1); /* which is not optional here */
    return tl_gelu(call->cx, add_bias(call, x, 1));
}

static tl_tensor *fast_gelu(tl_onnx_call *call, tl_tensor *x)
{
    return tl_onnx_tanh_gelu(call->cx, add_bias(call, x, 1));
}

static tl_tensor *quick_gelu(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *alpha = tl_float(cx, tl_onnx_attr_float(call, "alpha", 1.702f));
    return tl_mul(cx, x, tl_sigmoid(cx, tl_mul(cx, x, alpha)));
}

/* ---- Norms over the last axis ---- */

static double epsilon_of(tl_onnx_call *call)
{
    return tl_onnx_attr_float(call, "epsilon", 1e-12f);
}

/* The gain is input k, and the optional bias is the next. */
static tl_tensor *layer_norm(tl_onnx_call *call, tl_tensor *x, int k)
{
    tl_context *cx = call->cx;
    tl_extent width = tl_dim(cx, x, -1);
    tl_tensor *gain = tl_widened(cx, tl_onnx_vector_arg(call, k, width)), *bias = NULL;
    if (tl_onnx_has_arg(call, k + 1))
        bias = tl_widened(cx, tl_onnx_vector_arg(call, k + 1, width));
    return tl_layer_norm(cx, x, -1, gain, bias, epsilon_of(call));
}

enum { SKIP = 1, GAIN };

/* x + skip + bias, which is also an output. */
static tl_tensor *residual_sum(tl_onnx_call *call, tl_tensor *x, int bias)
{
    enum { SUM_OUTPUT = 3 };
    tl_context *cx = call->cx;
    tl_tensor *skip = tl_onnx_broadcast_to(call, tl_onnx_arg(call, SKIP), tl_shape_of(cx, x));
    tl_onnx_check_broadcast(call, "skip", skip, tl_shape_of(cx, x));
    tl_tensor *sum = add_bias(call, tl_add(cx, x, tl_widened(cx, skip)), bias);
    tl_onnx_set_result(call, SUM_OUTPUT, tl_cast(cx, sum, tl_dtype_of(skip)));
    return sum;
}

static tl_tensor *skip_layer_norm(tl_onnx_call *call, tl_tensor *x)
{
    return layer_norm(call, residual_sum(call, x, GAIN + 2), GAIN);
}

static tl_tensor *skip_rms_norm(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *sum = residual_sum(call, x, GAIN + 1);
    tl_tensor *gain = tl_widened(cx, tl_onnx_vector_arg(call, GAIN, tl_dim(cx, x, -1)));
    return tl_rms_norm(cx, sum, -1, gain, epsilon_of(call));
}

/* The rows of the table in input k, which must be as wide as that of the words. */
static tl_tensor *embed(tl_onnx_call *call, int k, tl_tensor *ids, tl_extent width)
{
    const char *what = tl_format(call->arena, "the widths of input %d and of the words' table", k);
    tl_tensor *table = tl_onnx_with_extent(call, tl_onnx_ranked_arg(call, k, 2, 2), 1, width, what);
    return tl_widened(call->cx, tl_gather(call->cx, table, ids, 0));
}

/* Input k, which has a value for each of the words. */
static tl_tensor *per_word_arg(tl_onnx_call *call, int k, tl_tensor *words)
{
    tl_shape shape = tl_shape_of(call->cx, words);
    tl_tensor *x = tl_onnx_broadcast_to(call, tl_onnx_ranked_arg(call, k, 2, 2), shape);
    return tl_expand(call->cx, x, shape);
}

static tl_tensor *embed_layer_norm(tl_onnx_call *call)
{
    enum {
        WORDS,
        SEGMENTS,
        WORD_TABLE,
        POSITION_TABLE,
        SEGMENT_TABLE,
        GAMMA,
        BETA,
        MASK,
        POSITIONS
    };
    enum { LENGTHS_OUTPUT = 1, SUM_OUTPUT };
    tl_context *cx = call->cx;
    tl_tensor *words = tl_onnx_ranked_arg(call, WORDS, 2, 2);
    tl_tensor *table = tl_onnx_ranked_arg(call, WORD_TABLE, 2, 2);
    tl_extent width = tl_dim(cx, table, 1);
    tl_tensor *positions = tl_onnx_has_arg(call, POSITIONS)
                               ? per_word_arg(call, POSITIONS, words)
                               : tl_onnx_count_up(cx, tl_dim(cx, words, 1));
    tl_tensor *sum = embed(call, WORD_TABLE, words, width);
    sum = tl_add(cx, sum, embed(call, POSITION_TABLE, positions, width));
    if (tl_onnx_has_arg(call, SEGMENTS) || tl_onnx_has_arg(call, SEGMENT_TABLE))
        sum =
            tl_add(cx, sum, embed(call, SEGMENT_TABLE, per_word_arg(call, SEGMENTS, words), width));
    tl_onnx_set_result(call, SUM_OUTPUT, tl_cast(cx, sum, tl_dtype_of(table)));

    tl_onnx_attr_int(call, "mask_index_type", 1); /* it only guides shape inference */
    tl_tensor *mask = tl_onnx_has_arg(call, MASK)
                          ? per_word_arg(call, MASK, words)
                          : tl_expand(cx, tl_int(cx, 0), tl_shape_of(cx, words));
    tl_tensor *is_word = tl_cast(cx, tl_eq(cx, mask, tl_int(cx, 1)), TL_I32);
    tl_onnx_set_result(call, LENGTHS_OUTPUT, tl_sum(cx, is_word, TL_INTS(1), false));
    return tl_cast(cx, layer_norm(call, sum, GAMMA), tl_dtype_of(table));
}

/* ---- FusedMatMul ---- */

/* `batch_moved` says that the rows come first, before the axes of the batch. */
static tl_tensor *matmul_operand(tl_onnx_call *call, int k, const char *transposed,
                                 const char *batch_moved)
{
    tl_context *cx = call->cx;
    bool moves = tl_onnx_attr_int(call, batch_moved, 0);
    tl_tensor *x = tl_onnx_ranked_arg(call, k, moves ? 3 : 1, TL_MAX_RANK);
    if (moves)
        x = tl_onnx_move_axis(cx, x, 0, tl_rank(x) - 2);
    bool swaps = tl_onnx_attr_int(call, transposed, 0) && tl_rank(x) > 1;
    return swaps ? tl_transpose(cx, x, -2, -1) : x;
}

static tl_tensor *fused_matmul(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *a = matmul_operand(call, 0, "transA", "transBatchA");
    tl_tensor *b = matmul_operand(call, 1, "transB", "transBatchB");
    tl_list pair = tl_onnx_broadcast(call, TL_LIST(a, b), 2);
    double alpha = tl_onnx_attr_float(call, "alpha", 1);
    return alpha == 1 ? tl_matmul(cx, pair.at[0], pair.at[1])
                      : tl_addmm(cx, tl_int(cx, 0), pair.at[0], pair.at[1], 0, alpha);
}

const tl_onnx_rule tl_onnx_fused_rules[] = {
    {"BiasGelu", tl_onnx_wide, .formula = bias_gelu},
    {"EmbedLayerNormalization", .build = embed_layer_norm},
    {"FastGelu", tl_onnx_wide, .formula = fast_gelu},
    {"FusedMatMul", fused_matmul, .multiplies = true},
    {"Gelu", tl_onnx_unary, .unary = tl_gelu},
    {"QuickGelu", tl_onnx_wide, .formula = quick_gelu},
    {"SkipLayerNormalization", tl_onnx_wide, .formula = skip_layer_norm},
    {"SkipSimplifiedLayerNormalization", tl_onnx_wide, .formula = skip_rms_norm},
    {0},
};
