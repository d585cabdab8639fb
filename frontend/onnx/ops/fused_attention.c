/* The attention operators of ONNX Runtime's domain, and its rotary embedding. */
#include <inttypes.h>

#include "frontend/composite/attention.h"
#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/heads.h"
#include "ir/index/index.h"

typedef struct operands {
    tl_tensor *query, *key, *value;
} operands;

/* ---- Shared steps ---- */

/* Cuts the last axis of x into three runs of the given widths. */
static operands cut_in_three(tl_onnx_call *call, tl_tensor *x, const int64_t *widths,
                             const char *name)
{
    tl_context *cx = call->cx;
    int64_t second = widths[0], third = second + widths[1], end = third + widths[2];
    const char *what =
        tl_format(call->arena, "the width of %s, and that of the query, key and value", name);
    x = tl_onnx_with_extent(call, x, tl_rank(x) - 1, end, what);
    operands o = {.query = tl_slice(cx, x, -1, 0, second, 1)};
    o.key = tl_slice(cx, x, -1, second, third, 1);
    o.value = tl_slice(cx, x, -1, third, end, 1);
    return o;
}

static operands split_all_heads(tl_onnx_call *call, operands o, int64_t heads, int64_t kv_heads)
{
    o.query = tl_onnx_split_heads(call, o.query, heads);
    o.key = tl_onnx_split_heads(call, o.key, kv_heads);
    o.value = tl_onnx_split_heads(call, o.value, kv_heads);
    return o;
}

/* x, which must be as long as `model` on an axis. Nothing here broadcasts. */
static tl_tensor *matched(tl_onnx_call *call, tl_tensor *x, tl_tensor *model, int axis,
                          const char *pair)
{
    static const char *const axes[] = {"batches", "heads", "positions", "features"};
    return tl_onnx_with_extent(call, x, axis, tl_dim(call->cx, model, axis),
                               tl_format(call->arena, "the %s of %s", axes[axis], pair));
}

static operands matched_operands(tl_onnx_call *call, operands o)
{
    o.key = matched(call, o.key, o.query, BATCH, "the key and the query");
    o.key = matched(call, o.key, o.query, FEATURE, "the key and the query");
    for (int axis = BATCH; axis < FEATURE; axis++)
        o.value = matched(call, o.value, o.key, axis, "the value and the key");
    return o;
}

static tl_tensor *matched_past(tl_onnx_call *call, tl_tensor *past, tl_tensor *fresh)
{
    for (int axis = BATCH; axis < RANK; axis++)
        if (axis != POSITION)
            past = matched(call, past, fresh, axis, "the past and the new keys or values");
    return past;
}

static tl_tensor *after_past(tl_onnx_call *call, tl_tensor *past, tl_tensor *fresh)
{
    return tl_concat(call->cx, TL_LIST(matched_past(call, past, fresh), fresh), POSITION);
}

/* A scale of 0 stands for the default. */
static tl_tensor *scores_of(tl_onnx_call *call, operands o)
{
    tl_context *cx = call->cx;
    double scale = tl_onnx_attr_float(call, "scale", 0);
    if (!tl_onnx_is_float(tl_dtype_of(o.query)))
        tl_onnx_refuse(call, TL_ERR_TYPE, "the query must hold floats, not %s",
                       tl_dtype_name(tl_dtype_of(o.query)));
    tl_tensor *key = tl_share_heads(cx, o.key, tl_dim(cx, o.query, HEAD));
    return tl_attention_scores(cx, o.query, key, scale != 0 ? tl_float(cx, scale) : NULL);
}

static tl_tensor *add_to_scores(tl_onnx_call *call, tl_tensor *scores, tl_tensor *bias,
                                const char *name)
{
    tl_context *cx = call->cx;
    bias = tl_cast(cx, bias, tl_dtype_of(scores));
    bias = tl_onnx_broadcast_to(call, bias, tl_shape_of(cx, scores));
    tl_onnx_check_broadcast(call, name, bias, tl_shape_of(cx, scores));
    return tl_add(cx, scores, bias);
}

/* The result, in the packed form. */
static tl_tensor *attend(tl_context *cx, tl_tensor *scores, const tl_visibility *v, operands o)
{
    tl_tensor *weights = tl_softmax(cx, tl_mask_scores(cx, scores, v), -1);
    tl_tensor *value = tl_share_heads(cx, o.value, tl_dim(cx, o.query, HEAD));
    return tl_onnx_join_heads(cx, tl_weigh_values(cx, weights, value));
}

/* ---- Attention and MultiHeadAttention ---- */

/* [batch, key]. A vector holds where each sequence ends, and perhaps then where each starts. */
static tl_tensor *keys_between(tl_onnx_call *call, tl_tensor *bounds, tl_tensor *scores)
{
    tl_context *cx = call->cx;
    tl_extent batch = tl_dim(cx, scores, BATCH), given = tl_dim(cx, bounds, 0);
    tl_tensor *count = tl_extent_value(cx, batch);
    bool has_starts = given != batch && given == tl_as_extent(cx, tl_add(cx, count, count));
    if (!has_starts)
        bounds = tl_onnx_with_extent(call, bounds, 0, batch,
                                     "the length of the mask, and the batch or its double");
    tl_tensor *b = tl_index(cx, "b", batch), *j = tl_index(cx, "j", tl_dim(cx, scores, -1));
    tl_tensor *is_real = tl_lt(cx, j, tl_at(cx, bounds, TL_LIST(b)));
    if (has_starts)
        is_real =
            tl_and(cx, is_real, tl_ge(cx, j, tl_at(cx, bounds, TL_LIST(tl_add(cx, b, count)))));
    return tl_compute(cx, TL_LIST(b, j), is_real);
}

/* The mask in input k lowers the scores of padding by a finite amount. */
static tl_tensor *lower_padding(tl_onnx_call *call, tl_tensor *scores, int k)
{
    tl_context *cx = call->cx;
    tl_tensor *penalty = tl_float(cx, tl_onnx_attr_float(call, "mask_filter_value", -10000));
    if (!tl_onnx_has_arg(call, k))
        return scores;
    tl_tensor *mask = tl_onnx_ranked_arg(call, k, 1, PACKED_RANK);
    if (tl_dtype_of(mask) != TL_I32)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the mask must be i32, not %s",
                       tl_dtype_name(tl_dtype_of(mask)));
    tl_tensor *is_real =
        tl_rank(mask) == 1 ? keys_between(call, mask, scores) : tl_gt(cx, mask, tl_int(cx, 0));
    while (is_real && tl_rank(is_real) < RANK)
        is_real = tl_unsqueeze(cx, is_real, HEAD);
    return add_to_scores(call, scores, tl_where(cx, is_real, tl_float(cx, 0), penalty), "the mask");
}

/* The keys and values include the past. The integers are numbers of inputs. */
static tl_tensor *masked_attention(tl_onnx_call *call, operands o, int mask, int bias)
{
    tl_tensor *scores = lower_padding(call, scores_of(call, o), mask);
    if (tl_onnx_has_arg(call, bias))
        scores = add_to_scores(call, scores, tl_onnx_ranked_arg(call, bias, RANK, RANK),
                               "attention_bias");
    tl_visibility v = {.left = -1, .right = tl_onnx_attr_int(call, "unidirectional", 0) ? 0 : -1};
    return attend(call->cx, scores, &v, o);
}

static void read_widths(tl_onnx_call *call, tl_tensor *weights, int64_t *widths)
{
    tl_ints given = tl_onnx_attr_ints(call, "qkv_hidden_sizes");
    if (given.count && given.count != 3)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "attribute 'qkv_hidden_sizes' must have 3 entries");
    for (int i = 0; i < 3; i++) {
        widths[i] = given.count ? given.at[i] : tl_onnx_fixed_features(call, weights) / 3;
        if (widths[i] < 1 || widths[i] > INT32_MAX)
            tl_onnx_refuse(call, TL_ERR_SHAPE, "a projection cannot have %" PRId64 " columns",
                           widths[i]);
    }
}

static tl_tensor *project(tl_context *cx, tl_tensor *x, tl_tensor *weights, tl_tensor *bias)
{
    return bias ? tl_addmm(cx, bias, x, weights, 1, 1) : tl_matmul(cx, x, weights);
}

/* It makes its own projections. The past and the present have the keys first, and the values. */
static tl_tensor *attention(tl_onnx_call *call)
{
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, ATTENTION_BIAS };
    tl_context *cx = call->cx;
    tl_onnx_attr_only(call, "do_rotary", 0);
    tl_onnx_attr_only(call, "rotary_embedding_dim", 0);
    tl_onnx_attr_only(call, "past_present_share_buffer", 0);
    tl_tensor *x = tl_onnx_ranked_arg(call, INPUT, PACKED_RANK, PACKED_RANK);
    tl_tensor *weights = tl_onnx_ranked_arg(call, WEIGHTS, 2, 2);
    int64_t heads = tl_onnx_attr_count(call, "num_heads"), widths[3];
    read_widths(call, weights, widths);
    operands w = cut_in_three(call, weights, widths, "the weights"), bias = {0}, o;
    if (tl_onnx_has_arg(call, BIAS))
        bias = cut_in_three(call, tl_onnx_ranked_arg(call, BIAS, 1, 1), widths, "the bias");
    o.query = project(cx, x, w.query, bias.query);
    o.key = project(cx, x, w.key, bias.key);
    o.value = project(cx, x, w.value, bias.value);
    o = matched_operands(call, split_all_heads(call, o, heads, heads));
    if (tl_onnx_has_arg(call, PAST)) {
        tl_tensor *past = tl_onnx_ranked_arg(call, PAST, RANK + 1, RANK + 1);
        past = tl_onnx_with_extent(call, past, 0, 2, "axis 0 of the past, and its two halves");
        o.key = after_past(call, tl_onnx_pick(cx, past, 0, 0), o.key);
        o.value = after_past(call, tl_onnx_pick(cx, past, 0, 1), o.value);
    }
    if (tl_onnx_wants(call, 1)) {
        tl_tensor *keys = tl_unsqueeze(cx, o.key, 0);
        tl_onnx_set_result(call, 1, tl_concat(cx, TL_LIST(keys, tl_unsqueeze(cx, o.value, 0)), 0));
    }
    return masked_attention(call, o, MASK, ATTENTION_BIAS);
}

enum { QUERY, KEY, VALUE };

/* One of the `count` operands in input k, which is [batch, position, head, operand, feature]. */
static tl_tensor *interleaved_arg(tl_onnx_call *call, int k, int which, int count)
{
    tl_tensor *x = tl_onnx_ranked_arg(call, k, RANK + 1, RANK + 1);
    x = tl_onnx_with_extent(call, x, 3, count, "axis 3 of a packed input, and its operands");
    return tl_transpose(call->cx, tl_onnx_pick(call->cx, x, 3, which), HEAD, POSITION);
}

/* The query, key or value, from whichever input holds it. */
static tl_tensor *multi_head_operand(tl_onnx_call *call, int k, int64_t heads)
{
    tl_tensor *x;
    if (!tl_onnx_has_arg(call, KEY))
        x = interleaved_arg(call, QUERY, k, 3);
    else if (k != QUERY && !tl_onnx_has_arg(call, VALUE))
        x = interleaved_arg(call, KEY, k - KEY, 2);
    else
        x = tl_onnx_ranked_arg(call, k, PACKED_RANK, k == QUERY ? PACKED_RANK : RANK);
    if (tl_rank(x) == PACKED_RANK)
        return tl_onnx_split_heads(call, x, heads);
    return tl_onnx_with_extent(call, x, HEAD, heads, "the heads of an input, and num_heads");
}

static tl_tensor *add_per_head(tl_context *cx, tl_tensor *x, tl_tensor *bias)
{
    return tl_add(cx, x, tl_reshape(cx, bias, TL_SHAPE(tl_dim(cx, x, HEAD), 1, tl_dim(cx, x, -1))));
}

/* Keys and values that come with an axis for their heads are an earlier run's, and have their bias.
 */
static operands add_biases(tl_onnx_call *call, operands o, int k, int64_t heads)
{
    tl_context *cx = call->cx;
    int64_t width = heads * tl_onnx_fixed_features(call, o.query);
    int64_t widths[] = {width, width, heads * tl_onnx_fixed_features(call, o.value)};
    operands bias = cut_in_three(call, tl_onnx_ranked_arg(call, k, 1, 1), widths, "the bias");
    o.query = add_per_head(cx, o.query, bias.query);
    if (tl_rank(tl_onnx_optional_arg(call, KEY)) != RANK) {
        o.key = add_per_head(cx, o.key, bias.key);
        o.value = add_per_head(cx, o.value, bias.value);
    }
    return o;
}

static tl_tensor *multi_head_attention(tl_onnx_call *call)
{
    enum { BIAS = VALUE + 1, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE };
    int64_t heads = tl_onnx_attr_count(call, "num_heads");
    operands o = {.query = multi_head_operand(call, QUERY, heads)};
    o.key = multi_head_operand(call, KEY, heads);
    o.value = multi_head_operand(call, VALUE, heads);
    if (tl_onnx_attr_int(call, "unidirectional", 0))
        o.key = matched(call, o.key, o.query, POSITION, "a unidirectional key and its query");
    o = matched_operands(call, o);
    if (tl_onnx_has_arg(call, BIAS))
        o = add_biases(call, o, BIAS, heads);
    if (tl_onnx_has_arg(call, PAST_KEY) || tl_onnx_has_arg(call, PAST_VALUE)) {
        o.key = after_past(call, tl_onnx_ranked_arg(call, PAST_KEY, RANK, RANK), o.key);
        o.value = after_past(call, tl_onnx_ranked_arg(call, PAST_VALUE, RANK, RANK), o.value);
    }
    tl_onnx_set_result(call, KEY, o.key);
    tl_onnx_set_result(call, VALUE, o.value);
    return masked_attention(call, o, MASK, ATTENTION_BIAS);
}

/* ---- Rotary embedding ---- */

/* [batch or 1, position], counting up from a scalar or from a vector. */
static tl_tensor *positions_from(tl_context *cx, tl_tensor *start, tl_tensor *x)
{
    tl_tensor *first = tl_reshape(cx, tl_cast(cx, start, TL_I64), TL_SHAPE(-1, 1));
    return tl_add(cx, first, tl_onnx_count_up(cx, tl_dim(cx, x, POSITION)));
}

/* The number of features that the table of cosines in input k turns. */
static int64_t turned_by(tl_onnx_call *call, int k)
{
    return 2 * tl_onnx_fixed_features(call, tl_onnx_ranked_arg(call, k, 2, 2));
}

/* The tables of cosines and sines are input k and the next. */
static tl_tensor *rotate(tl_onnx_call *call, tl_tensor *x, tl_tensor *positions, int k,
                         int64_t turned, const char *interleaved)
{
    tl_context *cx = call->cx;
    turned = turned ? turned : tl_onnx_fixed_features(call, x);
    tl_tensor *angles[2];
    for (int i = 0; i < 2; i++) {
        tl_tensor *table = tl_onnx_ranked_arg(call, k + i, 2, 2);
        tl_assume_equal(cx, "the width of a table of angles, and the pairs to turn",
                        tl_dim(cx, table, 1), turned < 0 ? 0 : turned / 2);
        angles[i] = tl_gather(cx, table, positions, 0);
    }
    bool in_pairs = tl_onnx_attr_int(call, interleaved, 0);
    return tl_cast(cx, tl_onnx_rotate(call, x, angles[0], angles[1], turned, in_pairs),
                   tl_dtype_of(x));
}

/* Without num_heads, a head is as wide as the tables turn. */
static int64_t rotary_heads(tl_onnx_call *call, tl_tensor *x, int cosines)
{
    if (tl_onnx_attr_int(call, "num_heads", 0) || tl_onnx_attr_int(call, "rotary_embedding_dim", 0))
        return tl_onnx_attr_count(call, "num_heads");
    int64_t width = tl_onnx_fixed_features(call, x), features = turned_by(call, cosines);
    if (!features || !width || width % features)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "%" PRId64 " features do not divide into heads of %" PRId64, width,
                       features);
    return width / features;
}

static tl_tensor *rotary_embedding(tl_onnx_call *call)
{
    enum { INPUT, POSITIONS, COSINES };
    tl_context *cx = call->cx;
    tl_onnx_attr_only(call, "is_packed_batching", 0);
    if (tl_onnx_attr_float(call, "scale", 1) != 1)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "attribute 'scale' is supported only if it is 1");
    tl_tensor *x = tl_onnx_ranked_arg(call, INPUT, PACKED_RANK, RANK);
    bool is_packed = tl_rank(x) == PACKED_RANK;
    if (is_packed)
        x = tl_onnx_split_heads(call, x, rotary_heads(call, x, COSINES));
    tl_onnx_attr_int(call, "num_heads", 0); /* an axis of heads overrides it */
    tl_tensor *positions = tl_onnx_ranked_arg(call, POSITIONS, 0, 2);
    if (tl_rank(positions) < 2)
        positions = positions_from(cx, tl_onnx_scalar_arg(call, POSITIONS), x);
    int64_t turned = tl_onnx_attr_int(call, "rotary_embedding_dim", 0);
    x = rotate(call, x, positions, COSINES, turned, "interleaved");
    return is_packed ? tl_onnx_join_heads(cx, x) : x;
}

/* ---- GroupQueryAttention ---- */

enum { PAST_KEY = VALUE + 1, PAST_VALUE, LAST_KEYS, TOTAL_KEYS, COSINES, SINES, POSITIONS, BIAS };

static operands grouped_operands(tl_onnx_call *call)
{
    int64_t heads = tl_onnx_attr_count(call, "num_heads");
    int64_t shared = tl_onnx_attr_count(call, "kv_num_heads");
    if (heads % shared)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "num_heads must be a multiple of kv_num_heads");
    operands o = {.query = tl_onnx_ranked_arg(call, QUERY, PACKED_RANK, PACKED_RANK)};
    if (tl_onnx_has_arg(call, KEY) || tl_onnx_has_arg(call, VALUE)) {
        o.key = tl_onnx_ranked_arg(call, KEY, PACKED_RANK, PACKED_RANK);
        o.value = tl_onnx_ranked_arg(call, VALUE, PACKED_RANK, PACKED_RANK);
    } else {
        int64_t features = tl_onnx_fixed_features(call, o.query) / (heads + 2 * shared);
        int64_t widths[] = {heads * features, shared * features, shared * features};
        o = cut_in_three(call, o.query, widths, "the packed input");
    }
    o = split_all_heads(call, o, heads, shared);
    o.key = matched(call, o.key, o.query, POSITION, "the key and the query");
    return matched_operands(call, o);
}

/* A prompt with nothing before it counts up from the first of the positions, and ignores the rest.
 */
static tl_tensor *given_positions(tl_onnx_call *call, tl_tensor *query, tl_extent total)
{
    tl_context *cx = call->cx;
    tl_tensor *given = tl_cast(cx, tl_onnx_ranked_arg(call, POSITIONS, 2, 2), TL_I64);
    tl_tensor *first = tl_at(cx, given, TL_LIST(tl_int(cx, 0), tl_int(cx, 0)));
    tl_tensor *is_first_prompt =
        tl_eq(cx, tl_length(cx, query, POSITION), tl_extent_value(cx, total));
    return tl_where(cx, is_first_prompt, positions_from(cx, first, query), given);
}

static operands rotate_operands(tl_onnx_call *call, operands o, tl_tensor *start, tl_extent total)
{
    tl_tensor *positions = tl_onnx_has_arg(call, POSITIONS)
                               ? given_positions(call, o.query, total)
                               : positions_from(call->cx, start, o.query);
    int64_t turned = turned_by(call, COSINES);
    o.query = rotate(call, o.query, positions, COSINES, turned, "rotary_interleaved");
    o.key = rotate(call, o.key, positions, COSINES, turned, "rotary_interleaved");
    return o;
}

/* The past in input k, grown to `total` positions if it has fewer, with the new keys or values
 * written from `start` on. It keeps the type that the model gives the past. */
static tl_tensor *updated_cache(tl_onnx_call *call, int k, tl_tensor *fresh, tl_tensor *start,
                                tl_extent total)
{
    tl_context *cx = call->cx;
    if (!tl_onnx_has_arg(call, PAST_KEY) && !tl_onnx_has_arg(call, PAST_VALUE))
        return tl_onnx_with_extent(call, fresh, POSITION, total,
                                   "without a past, the keys and total_sequence_length");
    tl_tensor *cache = tl_onnx_ranked_arg(call, k, RANK, RANK);
    if (tl_dtype_of(cache) != tl_dtype_of(fresh))
        tl_onnx_refuse(call, TL_ERR_TYPE, "the past is %s, but the new keys and values are %s",
                       tl_dtype_name(tl_dtype_of(cache)), tl_dtype_name(tl_dtype_of(fresh)));
    cache = matched_past(call, tl_cast(cx, cache, tl_onnx_arg_dtype(call, k)), fresh);
    tl_extent room = tl_as_extent(
        cx, tl_maximum(cx, tl_length(cx, cache, POSITION), tl_extent_value(cx, total)));
    if (room != tl_dim(cx, cache, POSITION)) /* a read past the end gives zero */
        cache = tl_repeat(cx, cache, POSITION, tl_int(cx, 1), room);
    tl_position from = tl_indices_of(cx, fresh), to = from;
    to.at[POSITION] = tl_add(cx, tl_at(cx, start, TL_LIST(from.at[BATCH])), from.at[POSITION]);
    tl_tensor *element = tl_cast(cx, tl_at(cx, fresh, TL_ITEMS(from)), tl_dtype_of(cache));
    return tl_scatter(cx, cache, TL_ITEMS(from), TL_ITEMS(to), element);
}

/* The window counts the query's own position. */
static tl_visibility grouped_visibility(tl_onnx_call *call, tl_tensor *start, tl_tensor *count)
{
    int64_t window = tl_onnx_attr_int(call, "local_window_size", -1);
    bool is_causal = tl_onnx_attr_int(call, "causal", 1);
    if (window != -1 && (window < 1 || !is_causal))
        tl_onnx_refuse(call, TL_ERR_ARGUMENT,
                       "attribute 'local_window_size' cannot be %" PRId64 "%s", window,
                       is_causal ? "" : " unless the attention is causal");
    if (!is_causal)
        return (tl_visibility){.key_count = count, .left = -1, .right = -1};
    bool is_local = window > 0 && window < TL_INDEX_LIMIT / 2;
    return (tl_visibility){.start = start, .left = is_local ? window - 1 : -1, .right = 0};
}

static void refuse_other_caches(tl_onnx_call *call)
{
    tl_onnx_attr_only(call, "sliding_window_cache", 0);
    tl_onnx_attr_only(call, "kv_cache_bit_width", 0);
    tl_onnx_attr_choice(call, "k_quant_type", "NONE");
    tl_onnx_attr_choice(call, "v_quant_type", "NONE");
}

static tl_tensor *grouped_scores(tl_onnx_call *call, operands o, tl_extent total)
{
    tl_context *cx = call->cx;
    tl_onnx_attr_only(call, "qk_output", 0);
    if (tl_onnx_attr_int(call, "smooth_softmax", 0) > 0) /* exporters write -1 for none too */
        tl_onnx_attr_only(call, "smooth_softmax", 0);
    tl_tensor *scores = scores_of(call, o);
    scores = tl_cap_scores(cx, scores, tl_onnx_attr_float(call, "softcap", 0));
    if (!tl_onnx_has_arg(call, BIAS))
        return scores;
    tl_tensor *bias = tl_onnx_ranked_arg(call, BIAS, RANK, RANK);
    tl_assume_equal(cx, "the width of attention_bias, and total_sequence_length",
                    tl_dim(cx, bias, -1), total);
    bias = tl_repeat(cx, bias, RANK - 1, tl_int(cx, 1), tl_dim(cx, scores, -1));
    return add_to_scores(call, scores, bias, "attention_bias");
}

/* Each sequence has its own length. A prompt that is shorter than the query is padded at its end.
 */
static tl_tensor *group_query_attention(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    refuse_other_caches(call);
    operands o = grouped_operands(call);
    tl_shape total = tl_onnx_arg_sizes(call, TOTAL_KEYS);
    if (total.count != 1)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "total_sequence_length must hold one element");
    tl_tensor *last = tl_flatten(cx, tl_onnx_ranked_arg(call, LAST_KEYS, 1, 2), 0, -1);
    last = matched(call, last, o.query, BATCH, "seqlens_k and the query");
    tl_tensor *count = tl_add(cx, tl_cast(cx, last, TL_I64), tl_int(cx, 1));
    tl_tensor *start = tl_sub(cx, count, tl_length(cx, o.query, POSITION));
    start = tl_maximum(cx, start, tl_int(cx, 0));
    tl_onnx_attr_int(call, "rotary_interleaved", 0);
    if (tl_onnx_attr_int(call, "do_rotary", 0))
        o = rotate_operands(call, o, start, total.at[0]);

    o.key = updated_cache(call, PAST_KEY, o.key, start, total.at[0]);
    o.value = updated_cache(call, PAST_VALUE, o.value, start, total.at[0]);
    tl_onnx_set_result(call, KEY, o.key);
    tl_onnx_set_result(call, VALUE, o.value);
    o.value = tl_cast(cx, o.value, tl_dtype_of(o.query));
    tl_visibility v = grouped_visibility(call, start, count);
    return attend(cx, grouped_scores(call, o, total.at[0]), &v, o);
}

const tl_onnx_rule tl_onnx_fused_attention_rules[] = {
    {"Attention", attention, .multiplies = true},
    {"GroupQueryAttention", group_query_attention, .known = TL_ARG(TOTAL_KEYS), .multiplies = true},
    {"MultiHeadAttention", multi_head_attention, .multiplies = true},
    {"RotaryEmbedding", .build = rotary_embedding},
    {0},
};
