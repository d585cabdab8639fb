/* LinearAttention: each head keeps a matrix, which a loop over the tokens decays and adds to. */
#include <math.h>

#include "frontend/dsl/context.h"
#include "frontend/onnx/rule.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };

/* Each is [tokens, batch, heads, features], with the state's heads; the query has the output's. */
typedef struct tokens {
    tl_tensor *query, *key, *value, *decay, *beta; /* the last two may be NULL */
    int64_t readers;                               /* of each head of the state */
    bool keeps_states;
} tokens;

static void build_token(void *state, tl_context *cx, tl_iteration *now)
{
    const tokens *t = state;
    tl_tensor *memory = now->state[0];
    tl_tensor *key = tl_row(cx, t->key, now->number), *update = tl_row(cx, t->value, now->number);
    if (t->decay)
        memory =
            tl_mul(cx, tl_unsqueeze(cx, tl_exp(cx, tl_row(cx, t->decay, now->number)), 3), memory);
    if (t->beta) {
        tl_tensor *recalled = tl_einsum(cx, "bhkv,bhk->bhv", TL_LIST(memory, key));
        update = tl_mul(cx, tl_row(cx, t->beta, now->number), tl_sub(cx, update, recalled));
    }
    now->state[0] = memory =
        tl_add(cx, memory, tl_mul(cx, tl_unsqueeze(cx, key, 3), tl_unsqueeze(cx, update, 2)));
    tl_tensor *query = tl_row(cx, t->query, now->number);
    memory = tl_repeat(cx, memory, 1, tl_int(cx, t->readers), tl_dim(cx, query, 1));
    now->stacked[0] = tl_einsum(cx, "bhk,bhkv->bhv", TL_LIST(query, memory));
    if (t->keeps_states)
        now->stacked[1] = now->state[0];
}

/* Input k, from [batch, tokens, heads * features]. Each head serves `times` neighbours. */
static tl_tensor *by_token(tl_onnx_call *call, int k, int64_t heads, int64_t times)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_cast(cx, tl_onnx_arg(call, k), TL_F32), *query = tl_onnx_arg(call, QUERY);
    if (tl_rank(x) != 3 || tl_dim(cx, x, 2) < 1 || tl_dim(cx, x, 2) % heads)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "input %d must have 3 axes, the last of a fixed size that its heads divide",
                       k);
    for (int d = 0; d < 2; d++)
        tl_assume_equal(cx, "the batch and the tokens", tl_dim(cx, x, d), tl_dim(cx, query, d));
    x = tl_reshape(cx, x,
                   TL_SHAPE(tl_dim(cx, x, 0), tl_dim(cx, x, 1), heads, tl_dim(cx, x, 2) / heads));
    return tl_repeat(cx, tl_transpose(cx, x, 0, 1), 2, tl_int(cx, times), heads * times);
}

static tl_tensor *linear_attention(tl_onnx_call *call)
{
    enum { GATED_DELTA, GATED, DELTA };
    tl_context *cx = call->cx;
    int rule = tl_onnx_attr_choice(call, "update_rule", "gated_delta|gated|delta|linear");
    int64_t q_heads = tl_onnx_attr_int(call, "q_num_heads", 0),
            k_heads = tl_onnx_attr_int(call, "kv_num_heads", 0);
    int64_t v_heads = tl_onnx_attr_int(call, "v_num_heads", 0), heads = v_heads ? v_heads : k_heads;
    if (q_heads < 1 || k_heads < 1 || v_heads < 0 || q_heads % k_heads || heads % k_heads ||
        (v_heads && q_heads != k_heads))
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "its numbers of heads do not divide one another");
    tl_onnx_ignore_attr(call, "chunk_size");
    tokens t = {by_token(call, QUERY, q_heads, heads / k_heads),
                by_token(call, KEY, k_heads, heads / k_heads), by_token(call, VALUE, heads, 1),
                .readers = q_heads / k_heads, .keeps_states = tl_onnx_wants(call, 2)};
    if (rule == GATED_DELTA || rule == GATED)
        t.decay = by_token(call, DECAY, heads, 1);
    if (rule == GATED_DELTA || rule == DELTA)
        t.beta = by_token(call, BETA, tl_dim(cx, tl_onnx_arg(call, BETA), -1) == 1 ? 1 : heads, 1);
    tl_shape shape =
        TL_SHAPE(tl_dim(cx, t.key, 1), heads, tl_dim(cx, t.key, 3), tl_dim(cx, t.value, 3));
    tl_tensor *query = tl_onnx_arg(call, QUERY), *past = tl_onnx_optional_arg(call, PAST),
              *results[3];
    tl_tensor *initial = tl_expand(cx, tl_cast(cx, past ? past : tl_int(cx, 0), TL_F32), shape);
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = tl_length(cx, t.key, 0), .initial = TL_LIST(initial),
                            .stacked_count = 1 + t.keeps_states, .body = build_token, .user = &t),
            results);
    tl_dtype kept = tl_dtype_of(past ? past : query);
    tl_onnx_set_result(call, 1, tl_cast(cx, results[0], kept));
    if (t.keeps_states)
        tl_onnx_set_result(call, 2, tl_cast(cx, tl_transpose(cx, results[2], 0, 1), kept));
    double scale = tl_onnx_attr_float(call, "scale", 0);
    tl_tensor *y =
        tl_mul(cx, results[1], tl_float(cx, scale ? scale : 1 / sqrt((double)shape.at[2])));
    return tl_cast(cx, tl_flatten(cx, tl_transpose(cx, y, 0, 1), 2, 3), tl_dtype_of(query));
}

const tl_onnx_rule tl_onnx_linear_attention_rules[] = {
    {"LinearAttention", linear_attention, .has_controls = true},
    {0},
};
