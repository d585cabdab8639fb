/* Attention and its rotary embedding. Both work on [batch, head, position, feature], and also take
 * [batch, position, head * feature]. */
#include <inttypes.h>
#include <math.h>

#include "frontend/composite/rotary.h"
#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/formula.h"
#include "ir/index/index.h"

enum { BATCH, HEAD, POSITION, FEATURE, RANK, PACKED_RANK = RANK - 1 };

/* Input k with an axis for its heads, which an attribute counts if it has none. */
static tl_tensor *heads_arg(tl_onnx_call *call, int k, const char *count)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, k, PACKED_RANK, RANK);
    if (tl_rank(x) == PACKED_RANK)
        return tl_transpose(cx, tl_onnx_split_axis(call, x, 2, tl_onnx_attr_count(call, count)),
                            HEAD, POSITION);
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
    return tl_rank(x) == RANK ? y : tl_flatten(cx, tl_transpose(cx, y, HEAD, POSITION), 2, 3);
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
    if (heads == wanted)
        return x;
    if (heads <= 0 || wanted <= 0 || wanted % heads)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the number of the query's heads must be a fixed multiple of input %d's", k);
    return tl_repeat(cx, x, HEAD, tl_int(cx, wanted / heads), wanted);
}

static tl_tensor *scale_of(tl_onnx_call *call, tl_tensor *query)
{
    tl_context *cx = call->cx;
    if (tl_onnx_has_attr(call, "scale"))
        return tl_float(cx, tl_onnx_attr_float(call, "scale", 1));
    return tl_rsqrt(cx, tl_cast(cx, tl_length(cx, query, FEATURE), tl_dtype_of(query)));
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

/* NULL stands for a condition that always holds. */
static tl_tensor *both(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    return a && b ? tl_and(cx, a, b) : a ? a : b;
}

/* The keys that a query may see by their positions, or NULL for all. The queries follow the past,
 * or else end at the last real key. */
static tl_tensor *keys_in_reach(tl_onnx_call *call, tl_tensor *scores, tl_extent heads)
{
    tl_context *cx = call->cx;
    int64_t left = window_size(call, "left_window_size");
    int64_t right = window_size(call, "right_window_size");
    if (tl_onnx_attr_int(call, "is_causal", 0))
        right = 0;
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, scores, -2));
    tl_tensor *j = tl_index(cx, "j", tl_dim(cx, scores, -1));
    tl_tensor *own = i, *reached = NULL;
    tl_position axes = {{i, j}, 2};
    if (tl_onnx_has_arg(call, VALID_KEYS)) {
        tl_tensor *counts = tl_expand(cx, tl_onnx_ranked_arg(call, VALID_KEYS, 1, 1),
                                      TL_SHAPE(tl_dim(cx, scores, BATCH)));
        tl_tensor *b = tl_index(cx, "b", tl_dim(cx, scores, BATCH));
        tl_tensor *count = tl_at(cx, counts, TL_LIST(b));
        axes = (tl_position){{b, tl_index(cx, "h", heads), i, j}, RANK};
        own = tl_add(cx, count, tl_sub(cx, i, tl_length(cx, scores, -2)));
        reached = tl_lt(cx, j, count);
    }
    if (tl_onnx_has_arg(call, PAST_KEY))
        own = tl_add(cx, i, tl_length(cx, tl_onnx_arg(call, PAST_KEY), POSITION));
    if (left >= 0)
        reached = both(cx, reached, tl_ge(cx, j, tl_sub(cx, own, tl_int(cx, left))));
    if (right >= 0)
        reached = both(cx, reached, tl_le(cx, j, tl_add(cx, own, tl_int(cx, right))));
    return reached ? tl_compute(cx, TL_ITEMS(axes), reached) : NULL;
}

typedef struct masked_scores {
    tl_tensor *scores;
    tl_tensor *sees_any; /* for each query; NULL if all see a key */
} masked_scores;

/* Each use of the positions gets a tensor of its own shape, lest a shared one be stored. */
static masked_scores apply_masks(tl_onnx_call *call, tl_tensor *scores)
{
    tl_context *cx = call->cx;
    tl_tensor *hidden = tl_float(cx, -INFINITY), *visible = keys_in_reach(call, scores, 1);
    tl_tensor *mask = tl_onnx_has_arg(call, MASK) ? mask_arg(call, scores) : NULL;
    if (mask) {
        bool is_bias = tl_dtype_of(mask) != TL_BOOL;
        scores = is_bias ? tl_add(cx, scores, mask) : tl_where(cx, mask, scores, hidden);
        visible = both(cx, visible, is_bias ? tl_ne(cx, mask, hidden) : mask);
    }
    tl_tensor *reached = keys_in_reach(call, scores, tl_dim(cx, scores, HEAD));
    masked_scores m = {.scores = reached ? tl_where(cx, reached, scores, hidden) : scores};
    if (mask || tl_onnx_has_arg(call, VALID_KEYS) || window_size(call, "left_window_size") >= 0)
        m.sees_any = tl_rank(visible) ? tl_max(cx, visible, TL_INTS(-1), true) : visible;
    return m;
}

/* The masks decide this and not the weights, so that a NaN in the data still shows. */
static tl_tensor *zero_hidden_rows(tl_context *cx, const masked_scores *m, tl_tensor *rows)
{
    return m->sees_any ? tl_where(cx, m->sees_any, rows, tl_int(cx, 0)) : rows;
}

/* The scores stay wide from the first product through the softmax. */
static tl_tensor *attention(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    if (tl_onnx_has_arg(call, PAST_KEY) != tl_onnx_has_arg(call, PAST_VALUE))
        tl_onnx_refuse(call, TL_ERR_FILE, "past_key and past_value must be given together");
    tl_tensor *query = tl_widened(cx, heads_arg(call, QUERY, "q_num_heads"));
    tl_tensor *key = tl_widened(cx, present_arg(call, KEY, PAST_KEY, query));
    tl_tensor *value = present_arg(call, VALUE, PAST_VALUE, query);

    enum { SCALED, CAPPED, MASKED, WEIGHTS, STAGES };
    tl_tensor *stages[STAGES], *scores = tl_matmul(cx, query, tl_transpose(cx, key, -2, -1));
    stages[SCALED] = scores = tl_mul(cx, scores, scale_of(call, query));
    double cap = tl_onnx_attr_float(call, "softcap", 0);
    if (cap > 0)
        scores = tl_mul(cx, tl_tanh(cx, tl_div(cx, scores, tl_float(cx, cap))), tl_float(cx, cap));
    stages[CAPPED] = scores;
    masked_scores masked = apply_masks(call, scores);
    stages[MASKED] = scores = masked.scores;
    if (tl_onnx_attr_dtype(call, "softmax_precision", TL_F32) == TL_F64)
        scores = tl_cast(cx, scores, TL_F64);
    tl_tensor *weights = tl_softmax(cx, scores, -1);
    stages[WEIGHTS] = zero_hidden_rows(cx, &masked, weights);

    int64_t shown = tl_onnx_attr_int(call, "qk_matmul_output_mode", SCALED);
    if (shown < 0 || shown >= STAGES)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "qk_matmul_output_mode cannot be %" PRId64, shown);
    tl_onnx_set_result(call, SCORES_OUTPUT,
                       tl_cast(cx, stages[shown], tl_onnx_arg_dtype(call, QUERY)));
    tl_tensor *y = tl_matmul(cx, tl_cast(cx, weights, tl_dtype_of(value)), value);
    return like_first_arg(call, zero_hidden_rows(cx, &masked, y));
}

/* ---- Rotary embedding ---- */

/* The cosines or sines of input k, as [batch, 1, position, pair]. */
static tl_tensor *angles_arg(tl_onnx_call *call, int k)
{
    enum { POSITIONS = 3 };
    tl_context *cx = call->cx;
    tl_tensor *table = tl_onnx_has_arg(call, POSITIONS)
                           ? tl_gather(cx, tl_onnx_ranked_arg(call, k, 2, 2),
                                       tl_onnx_ranked_arg(call, POSITIONS, 2, 2), 0)
                           : tl_onnx_ranked_arg(call, k, 3, 3);
    return tl_unsqueeze(cx, tl_widened(cx, table), HEAD);
}

static tl_tensor *rotary_embedding(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_widened(cx, heads_arg(call, 0, "num_heads"));
    tl_tensor *cosines = angles_arg(call, 1), *sines = angles_arg(call, 2);
    int64_t features = tl_dim(cx, x, FEATURE);
    int64_t turned = tl_onnx_attr_int(call, "rotary_embedding_dim", 0);
    turned = turned ? turned : features;
    if (features < 0)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "the size of a head is symbolic: fix it first");
    if (turned < 0 || turned > features || turned % 2)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "cannot turn %" PRId64 " of %" PRId64 " features in pairs", turned,
                       features);
    tl_shape pairs =
        TL_SHAPE(tl_dim(cx, x, BATCH), tl_dim(cx, x, HEAD), tl_dim(cx, x, POSITION), turned / 2);
    tl_onnx_check_broadcast(call, "cos_cache", cosines, pairs);
    tl_onnx_check_broadcast(call, "sin_cache", sines, pairs);
    bool interleaved = tl_onnx_attr_int(call, "interleaved", 0);
    return like_first_arg(call, tl_rotary_embedding(cx, x, cosines, sines, turned, interleaved));
}

const tl_onnx_rule tl_onnx_attention_rules[] = {
    {"Attention", attention, .multiplies = true},
    {"RotaryEmbedding", .build = rotary_embedding},
    {0},
};
