/* Attention and its rotary embedding. Both work on [batch, head, position, feature], and also take
 * [batch, position, head * feature]. */
#include <inttypes.h>
#include <math.h>

#include "frontend/composite/attention.h"
#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/heads.h"
#include "ir/index/index.h"

/* Input k with an axis for its heads, which an attribute counts if it has none. */
static tl_tensor *heads_arg(tl_onnx_call *call, int k, const char *count)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, k, PACKED_RANK, RANK);
    if (tl_rank(x) == PACKED_RANK)
        return tl_onnx_split_heads(call, x, tl_onnx_attr_count(call, count));
    if (tl_onnx_attr_int(call, count, 0))
        tl_assume_equal(cx, tl_format(call->arena, "%s and the heads of input %d", count, k),
                        tl_onnx_attr_count(call, count), tl_dim(cx, x, HEAD));
    return x;
}

/* A result in the form and type of input 0. */
static tl_tensor *like_first_arg(tl_onnx_call *call, tl_tensor *y)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    y = tl_cast(cx, y, tl_dtype_of(x));
    return tl_rank(x) == RANK ? y : tl_onnx_join_heads(cx, y);
}

/* ---- Attention ---- */

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, VALID_KEYS };
enum { SCORES_OUTPUT = 3 };

/* Keys or values, after those of the past. That is also output k. Then each of their heads is
 * repeated for the query's heads that share it. */
static tl_tensor *present_arg(tl_onnx_call *call, int k, int past, tl_tensor *query)
{
    tl_context *cx = call->cx;
    tl_tensor *x = heads_arg(call, k, "kv_num_heads");
    if (tl_onnx_has_arg(call, past))
        x = tl_concat(cx, TL_LIST(tl_onnx_arg(call, past), x), POSITION);
    tl_onnx_set_result(call, k, x);
    tl_extent heads = tl_dim(cx, x, HEAD), wanted = tl_dim(cx, query, HEAD);
    if (heads != wanted && (heads <= 0 || wanted <= 0 || wanted % heads))
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the number of the query's heads must be a fixed multiple of input %d's", k);
    return tl_share_heads(cx, x, wanted);
}

/* A mask that is too short hides the keys past its end. Before opset 24 one column broadcasts,
 * so a symbolic width must be 1 or that of the keys. */
static tl_tensor *mask_arg(tl_onnx_call *call, tl_tensor *scores)
{
    tl_context *cx = call->cx;
    tl_tensor *mask = tl_onnx_ranked_arg(call, MASK, 0, RANK);
    tl_extent keys = tl_dim(cx, scores, -1), covered = tl_rank(mask) ? tl_dim(cx, mask, -1) : keys;
    bool broadcasts = call->opset < 24 && (covered == 1 || covered < 0);
    if (!broadcasts)
        tl_assume_at_most(cx, "the mask and the keys", covered, keys);
    bool is_bias = tl_dtype_of(mask) != TL_BOOL;
    if (is_bias)
        mask = tl_cast(cx, mask, tl_dtype_of(scores));
    if (covered != keys && !broadcasts) {
        tl_position at = tl_indices_of(cx, mask);
        tl_tensor *key = at.at[tl_rank(mask) ? at.count - 1 : 0] = tl_index(cx, "j", keys);
        tl_tensor *element = tl_at(cx, mask, TL_ITEMS(at));
        if (is_bias)
            element = tl_where(cx, tl_lt(cx, key, tl_extent_value(cx, covered)), element,
                               tl_float(cx, -INFINITY));
        mask = tl_compute(cx, TL_ITEMS(at), element);
    }
    mask = tl_onnx_broadcast_to(call, mask, tl_shape_of(cx, scores));
    tl_onnx_check_broadcast(call, "the mask", mask, tl_shape_of(cx, scores));
    return mask;
}

/* How many keys a query sees on one side of its own position. -1 is all of them. */
static int64_t window_size(tl_onnx_call *call, const char *name)
{
    int64_t size = call->opset >= 25 ? tl_onnx_attr_int(call, name, -1) : -1;
    if (size < -1)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "attribute '%s' cannot be %" PRId64, name, size);
    return size < TL_INDEX_LIMIT / 2 ? size : -1;
}

/* The queries follow the past, or else end at the last real key, or else start at the first. */
static tl_visibility read_visibility(tl_onnx_call *call, tl_tensor *scores)
{
    tl_context *cx = call->cx;
    tl_visibility v = {.left = window_size(call, "left_window_size")};
    v.right = window_size(call, "right_window_size");
    if (tl_onnx_attr_int(call, "is_causal", 0))
        v.right = 0;
    if (tl_onnx_has_arg(call, VALID_KEYS))
        v.key_count = tl_onnx_ranked_arg(call, VALID_KEYS, 1, 1);
    if (tl_onnx_has_arg(call, PAST_KEY))
        v.start = tl_length(cx, tl_onnx_arg(call, PAST_KEY), POSITION);
    else if (!v.key_count)
        v.start = tl_int(cx, 0);
    if (tl_onnx_has_arg(call, MASK))
        v.mask = mask_arg(call, scores);
    return v;
}

/* The masks decide this and not the weights, so that a NaN in the data still shows. */
static tl_tensor *zero_hidden_rows(tl_context *cx, tl_tensor *sees_any, tl_tensor *rows)
{
    return sees_any ? tl_where(cx, sees_any, rows, tl_int(cx, 0)) : rows;
}

/* The scores stay wide from the first product through the softmax. */
static tl_tensor *attention(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    if (tl_onnx_has_arg(call, PAST_KEY) != tl_onnx_has_arg(call, PAST_VALUE))
        tl_onnx_refuse(call, TL_ERR_FILE, "past_key and past_value must be given together");
    tl_tensor *query = heads_arg(call, QUERY, "q_num_heads");
    tl_tensor *key = present_arg(call, KEY, PAST_KEY, query);
    tl_tensor *value = present_arg(call, VALUE, PAST_VALUE, query);

    enum { SCALED, CAPPED, MASKED, WEIGHTS, STAGES };
    tl_tensor *stages[STAGES], *scale = NULL;
    if (tl_onnx_has_attr(call, "scale"))
        scale = tl_float(cx, tl_onnx_attr_float(call, "scale", 1));
    tl_tensor *scores = stages[SCALED] = tl_attention_scores(cx, query, key, scale);
    stages[CAPPED] = scores = tl_cap_scores(cx, scores, tl_onnx_attr_float(call, "softcap", 0));
    tl_visibility v = read_visibility(call, scores);
    bool may_see_none = v.mask || v.key_count || v.left >= 0;
    tl_tensor *sees_any = may_see_none ? tl_sees_any_key(cx, scores, &v) : NULL;
    stages[MASKED] = scores = tl_mask_scores(cx, scores, &v);
    if (tl_onnx_attr_dtype(call, "softmax_precision", TL_F32) == TL_F64)
        scores = tl_cast(cx, scores, TL_F64);
    tl_tensor *weights = tl_softmax(cx, scores, -1);
    stages[WEIGHTS] = zero_hidden_rows(cx, sees_any, weights);

    int64_t shown = tl_onnx_attr_int(call, "qk_matmul_output_mode", SCALED);
    if (shown < 0 || shown >= STAGES)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "qk_matmul_output_mode cannot be %" PRId64, shown);
    tl_onnx_set_result(call, SCORES_OUTPUT,
                       tl_cast(cx, stages[shown], tl_onnx_arg_dtype(call, QUERY)));
    tl_tensor *y = zero_hidden_rows(cx, sees_any, tl_weigh_values(cx, weights, value));
    /* The weights of a hidden row are NaN, which must not reach the gradient of the value. */
    if (sees_any)
        y = tl_with_grad(cx, y, tl_weigh_values(cx, stages[WEIGHTS], value));
    return like_first_arg(call, y);
}

/* ---- Rotary embedding ---- */

/* The cosines or sines of input k, as [batch, position, pair]. */
static tl_tensor *angles_arg(tl_onnx_call *call, int k)
{
    enum { POSITIONS = 3 };
    if (!tl_onnx_has_arg(call, POSITIONS))
        return tl_onnx_ranked_arg(call, k, 3, 3);
    tl_tensor *table = tl_onnx_ranked_arg(call, k, 2, 2);
    return tl_gather(call->cx, table, tl_onnx_ranked_arg(call, POSITIONS, 2, 2), 0);
}

static tl_tensor *rotary_embedding(tl_onnx_call *call)
{
    tl_tensor *x = heads_arg(call, 0, "num_heads");
    tl_tensor *cosines = angles_arg(call, 1), *sines = angles_arg(call, 2);
    int64_t turned = tl_onnx_attr_int(call, "rotary_embedding_dim", 0);
    bool interleaved = tl_onnx_attr_int(call, "interleaved", 0);
    return like_first_arg(call, tl_onnx_rotate(call, x, cosines, sines, turned, interleaved));
}

const tl_onnx_rule tl_onnx_attention_rules[] = {
    {"Attention", attention, .multiplies = true},
    {"RotaryEmbedding", .build = rotary_embedding},
    {0},
};
