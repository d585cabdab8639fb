/* Losses of classification, over scores of [batch, class, others...]. */
#include "frontend/onnx/ops/formula.h"

enum { SCORES, LABELS, WEIGHTS };

static tl_tensor *loss_of(tl_onnx_call *call, tl_tensor *log_probabilities)
{
    enum { MEAN, SUM, NONE };
    tl_context *cx = call->cx;
    int reduction = tl_onnx_attr_choice(call, "reduction", "mean|sum|none");
    tl_tensor *zero = tl_int(cx, 0),
              *one = tl_cast(cx, tl_int(cx, 1), tl_dtype_of(log_probabilities));
    tl_shape shape = tl_shape_of(cx, tl_sum(cx, log_probabilities, TL_SHAPE(1), false));
    tl_tensor *labels = tl_onnx_with_shape(call, tl_onnx_arg(call, LABELS), shape, "the labels");
    labels = tl_onnx_as_indices(call, labels);
    tl_tensor *is_ignored = tl_cast(cx, zero, TL_BOOL);
    if (tl_onnx_has_attr(call, "ignore_index"))
        is_ignored = tl_eq(cx, labels, tl_int(cx, tl_onnx_attr_int(call, "ignore_index", 0)));
    labels = tl_onnx_positions(call, tl_where(cx, is_ignored, zero, labels), log_probabilities, 1);

    tl_tensor *weights = tl_expand(cx, one, shape);
    if (tl_onnx_has_arg(call, WEIGHTS)) {
        tl_tensor *table = tl_onnx_vector_arg(call, WEIGHTS, tl_dim(cx, log_probabilities, 1));
        tl_position at = tl_indices_of(cx, labels);
        tl_tensor *weight = tl_at(cx, table, TL_LIST(tl_at(cx, labels, TL_ITEMS(at))));
        weights = tl_widened(cx, tl_compute(cx, TL_ITEMS(at), weight));
    }
    tl_tensor *chosen = tl_onnx_take_along(cx, log_probabilities, tl_unsqueeze(cx, labels, 1), 1);
    tl_tensor *loss = tl_mul(cx, tl_neg(cx, tl_squeeze(cx, chosen, 1)), weights);
    loss = tl_where(cx, is_ignored, zero, loss);
    if (reduction != NONE)
        loss = tl_sum(cx, loss, TL_ALL_AXES, false);
    if (reduction == MEAN)
        loss = tl_div(cx, loss,
                      tl_sum(cx, tl_where(cx, is_ignored, zero, weights), TL_ALL_AXES, false));
    return tl_cast(cx, loss, tl_dtype_of(tl_onnx_arg(call, SCORES)));
}

static tl_tensor *negative_log_likelihood(tl_onnx_call *call)
{
    return loss_of(call, tl_onnx_float_arg(call, SCORES, 2, TL_MAX_RANK));
}

static tl_tensor *softmax_cross_entropy(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *logs = tl_log_softmax(cx, tl_onnx_float_arg(call, SCORES, 2, TL_MAX_RANK), 1);
    tl_onnx_set_result(call, 1, tl_cast(cx, logs, tl_dtype_of(tl_onnx_arg(call, SCORES))));
    return loss_of(call, logs);
}

const tl_onnx_rule tl_onnx_loss_rules[] = {
    {"NegativeLogLikelihoodLoss", .build = negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", .build = softmax_cross_entropy},
    {0},
};
