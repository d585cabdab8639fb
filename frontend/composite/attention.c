#include "frontend/composite/attention.h"

#include <math.h>

#include "frontend/composite/steps.h"
#include "frontend/dsl/builder.h"
#include "ir/index/index.h"
#include "support/options.h"

/* Axes, from the end. The scores have queries and keys in the last two. */
enum { HEADS = -3, POSITIONS = -2, FEATURES = -1, QUERIES = -2, KEYS = -1, OWN_AXES = 3 };

tl_tensor *tl_share_heads(tl_context *cx, tl_tensor *x, tl_extent heads)
{
    if (!x || tl_dim(cx, x, HEADS) == heads)
        return x;
    tl_tensor *group = tl_floor_div(cx, tl_extent_value(cx, heads), tl_length(cx, x, HEADS));
    return tl_repeat(cx, x, tl_rank(x) + HEADS, group, heads);
}

tl_tensor *tl_attention_scores(tl_context *cx, tl_tensor *query, tl_tensor *key, tl_tensor *scale)
{
    query = tl_widened(cx, query);
    key = tl_transpose(cx, tl_widened(cx, key), POSITIONS, FEATURES);
    tl_tensor *products = tl_matmul(cx, query, key);
    if (!scale)
        scale = tl_rsqrt(cx, tl_cast(cx, tl_length(cx, query, FEATURES), tl_dtype_of(query)));
    return tl_mul(cx, products, scale);
}

tl_tensor *tl_cap_scores(tl_context *cx, tl_tensor *scores, double cap)
{
    if (!(cap > 0))
        return scores;
    return tl_mul(cx, tl_tanh(cx, tl_div(cx, scores, tl_float(cx, cap))), tl_float(cx, cap));
}

/* ---- Masks ---- */

/* NULL stands for a condition that always holds. */
static tl_tensor *both(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    return a && b ? tl_and(cx, a, b) : a ? a : b;
}

/* The element of x for a batch of the scores. */
static tl_tensor *for_batch(tl_context *cx, tl_tensor *x, tl_tensor *scores, tl_list batch)
{
    if (tl_rank(x) == 0)
        return x;
    return tl_at(cx, tl_expand(cx, x, (tl_shape){tl_shape_of(cx, scores).at, batch.count}), batch);
}

/* The keys that a query may see by their positions, or NULL for all. */
static tl_tensor *keys_in_reach(tl_context *cx, tl_tensor *scores, const tl_visibility *v,
                                tl_extent heads)
{
    if (!scores)
        return NULL;
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, scores, QUERIES));
    tl_tensor *j = tl_index(cx, "j", tl_dim(cx, scores, KEYS));
    tl_position axes = {.count = 0};
    tl_list batch = {axes.at, tl_rank(scores) - OWN_AXES};
    if (tl_rank(v->key_count) || tl_rank(v->start)) {
        for (; axes.count < batch.count; axes.count++)
            axes.at[axes.count] = tl_index(cx, "b", tl_dim(cx, scores, axes.count));
        axes.at[axes.count++] = tl_index(cx, "h", heads);
    }
    axes.at[axes.count++] = i;
    axes.at[axes.count++] = j;

    tl_tensor *count =
        v->key_count ? for_batch(cx, v->key_count, scores, batch) : tl_length(cx, scores, KEYS);
    tl_tensor *own = v->start ? tl_add(cx, i, for_batch(cx, v->start, scores, batch))
                              : tl_add(cx, count, tl_sub(cx, i, tl_length(cx, scores, QUERIES)));
    tl_tensor *reached = v->key_count ? tl_lt(cx, j, count) : NULL;
    if (v->left >= 0)
        reached = both(cx, reached, tl_ge(cx, j, tl_sub(cx, own, tl_int(cx, v->left))));
    if (v->right >= 0)
        reached = both(cx, reached, tl_le(cx, j, tl_add(cx, own, tl_int(cx, v->right))));
    return reached ? tl_compute(cx, TL_ITEMS(axes), reached) : NULL;
}

static bool is_bias(const tl_tensor *mask)
{
    return mask && tl_dtype_of(mask) != TL_BOOL;
}

tl_tensor *tl_mask_scores(tl_context *cx, tl_tensor *scores, const tl_visibility *v)
{
    tl_tensor *hidden = tl_float(cx, -INFINITY);
    if (is_bias(v->mask))
        scores = tl_add(cx, scores, v->mask);
    else if (v->mask)
        scores = tl_where(cx, v->mask, scores, hidden);
    tl_tensor *reached = keys_in_reach(cx, scores, v, tl_dim(cx, scores, HEADS));
    return reached ? tl_where(cx, reached, scores, hidden) : scores;
}

/* The positions get a tensor of their own here, lest one shared with the scores be stored. */
tl_tensor *tl_sees_any_key(tl_context *cx, tl_tensor *scores, const tl_visibility *v)
{
    tl_tensor *reached = keys_in_reach(cx, scores, v, 1);
    tl_tensor *allowed = is_bias(v->mask) ? tl_ne(cx, v->mask, tl_float(cx, -INFINITY)) : v->mask;
    tl_tensor *visible = both(cx, reached, allowed);
    return tl_rank(visible) ? tl_max(cx, visible, TL_INTS(KEYS), true) : visible;
}

tl_tensor *tl_weigh_values(tl_context *cx, tl_tensor *weights, tl_tensor *value)
{
    return tl_matmul(cx, tl_cast(cx, weights, tl_dtype_of(value)), value);
}

/* ---- The checks of tl_attention ---- */

/* An argument, and its name in messages. */
typedef struct argument {
    const char *name;
    tl_tensor *x;
} argument;

typedef struct arguments {
    argument query, key, value;
    tl_attention_options options;
} arguments;

static const char *named(tl_request *r, argument a)
{
    return tl_format(&r->ir->arena, "the %s (%s)", a.name, tl_describe(r, a.x));
}

static tl_node *extent_of(argument a, int from_end)
{
    return tl_dims(a.x).at[tl_rank(a.x) + from_end];
}

static void check_exists(tl_request *r, argument a)
{
    if (!a.x)
        tl_refuse(r, TL_ERR_ARGUMENT, "the %s is NULL", a.name);
    if (a.x->owner != r->ir)
        tl_refuse(r, TL_ERR_ARGUMENT, "the %s belongs to another context", a.name);
    tl_as_operand(r, a.x); /* which refuses an unbound index */
}

static void check_operand(tl_request *r, argument a, argument query)
{
    check_exists(r, a);
    if (tl_rank(a.x) < OWN_AXES)
        tl_refuse(r, TL_ERR_SHAPE, "%s must be [batch..., heads, positions, features]",
                  named(r, a));
    if (!tl_is_float(a.x->type))
        tl_refuse(r, TL_ERR_TYPE, "%s must hold floats; convert it with tl_cast", named(r, a));
    if (a.x->type != query.x->type)
        tl_refuse(r, TL_ERR_TYPE, "%s and %s differ in type; convert one with tl_cast",
                  named(r, query), named(r, a));
    if (tl_rank(a.x) != tl_rank(query.x))
        tl_refuse(r, TL_ERR_SHAPE, "%s and %s differ in their number of axes", named(r, query),
                  named(r, a));
}

static void check_agree(tl_request *r, argument a, argument b, int from_end, const char *what)
{
    if (!tl_agree(r, extent_of(a, from_end), extent_of(b, from_end)))
        tl_refuse(r, TL_ERR_SHAPE, "%s and %s must have the same number of %s", named(r, a),
                  named(r, b), what);
}

static void check_groups(tl_request *r, argument query, argument key)
{
    tl_ir *ir = r->ir;
    tl_node *heads = extent_of(query, HEADS), *shared = extent_of(key, HEADS);
    if (heads == shared)
        return;
    tl_node *group = tl_ix_div(ir, heads, tl_ix_max(ir, shared, tl_ix(ir, 1)));
    TL_REQUIRE(r, tl_ix_sub(ir, tl_ix_mul(ir, group, shared), heads),
               "the heads of %s must be a multiple of those of %s", named(r, query), named(r, key));
}

static void check_broadcasts(tl_request *r, argument a, tl_list own, tl_list dims, const char *what)
{
    int added = dims.count - own.count;
    bool fits = added >= 0;
    for (int axis = 0; fits && axis < own.count; axis++)
        fits = tl_is_value(own.at[axis], 1) || tl_agree(r, own.at[axis], dims.at[added + axis]);
    if (!fits)
        tl_refuse(r, TL_ERR_SHAPE, "%s does not broadcast to %s, %s", named(r, a), what,
                  tl_describe_dims(r, dims));
}

static tl_list batch_of(argument a)
{
    return (tl_list){tl_dims(a.x).at, tl_rank(a.x) - OWN_AXES};
}

static void check_mask(tl_request *r, const arguments *a)
{
    argument mask = {"mask", a->options.mask};
    check_exists(r, mask);
    tl_type type = mask.x->type, wide = tl_wide_type(a->query.x->type);
    if (type != TL_BOOL && type != a->query.x->type && type != wide)
        tl_refuse(r, TL_ERR_TYPE, "%s must be bool, or a bias in the query's type%s",
                  named(r, mask), wide == a->query.x->type ? "" : " or in f32");
    tl_axes scores = tl_axes_of(tl_dims(a->query.x));
    scores.at[scores.count + KEYS] = extent_of(a->key, POSITIONS);
    check_broadcasts(r, mask, tl_dims(mask.x), TL_ITEMS(scores), "the scores");
}

static void check_query_start(tl_request *r, const arguments *a)
{
    argument start = {"query_start", a->options.query_start};
    check_exists(r, start);
    if (!a->options.causal)
        tl_refuse(r, TL_ERR_ARGUMENT, "query_start has no meaning without causal");
    if (!tl_is_integer(tl_dtype_of(start.x)))
        tl_refuse(r, TL_ERR_TYPE, "%s must hold integers", named(r, start));
    check_broadcasts(r, start, tl_dims(start.x), batch_of(a->query), "the query's batch");
}

/* Reads the host's options too. A mistake is found here, lest a step report it in its own words. */
static tl_node *check_arguments(tl_request *r)
{
    arguments *a = r->answer;
    tl_attention_options *options = &a->options;
    tl_raise_if(&r->ir->arena,
                tl_options_read(options, sizeof *options, r->more, "TL_ATTENTION_OPTIONS"));
    check_operand(r, a->query, a->query);
    check_operand(r, a->key, a->query);
    check_operand(r, a->value, a->query);
    check_agree(r, a->query, a->key, FEATURES, "features");
    check_agree(r, a->key, a->value, POSITIONS, "positions");
    check_groups(r, a->query, a->key);
    check_groups(r, a->query, a->value);
    check_broadcasts(r, a->key, batch_of(a->key), batch_of(a->query), "the query's batch");
    check_broadcasts(r, a->value, batch_of(a->value), batch_of(a->query), "the query's batch");
    if (options->mask)
        check_mask(r, a);
    if (options->query_start)
        check_query_start(r, a);
    if (!isfinite(options->scale))
        tl_refuse(r, TL_ERR_ARGUMENT, "the scale must be finite, not %g", options->scale);
    if (!isfinite(options->softcap) || options->softcap < 0)
        tl_refuse(r, TL_ERR_ARGUMENT, "the softcap must be finite and not negative, but is %g",
                  options->softcap);
    return a->query.x;
}

/* ---- tl_attention ---- */

static tl_visibility visibility_of(tl_context *cx, const tl_attention_options *options,
                                   tl_dtype scores)
{
    tl_visibility v = {.left = -1, .right = options->causal ? 0 : -1};
    v.mask = is_bias(options->mask) ? tl_cast(cx, options->mask, scores) : options->mask;
    /* A cast would hide from the simplifier what it knows of an extent. */
    v.start = options->query_start;
    if (v.start && !tl_is_weak(v.start))
        v.start = tl_cast(cx, v.start, TL_I64);
    return v;
}

static tl_node *note_guarded(tl_request *r)
{
    TL_PUSH(&r->ir->arena, &r->cx->guarded, r->inputs.at[0]);
    return r->inputs.at[0];
}

/* Zeros for a row of only -inf. The softmax needs the peak anyway, so this takes no pass over the
 * mask, and a NaN still shows because it wins the maximum. */
static tl_tensor *weights_of(tl_context *cx, tl_tensor *scores)
{
    tl_tensor *peak = tl_max(cx, scores, TL_INTS(KEYS), true);
    tl_tensor *sees_nothing = tl_eq(cx, peak, tl_float(cx, -INFINITY));
    tl_request softmax = {.name = "attention", .inputs = TL_LIST(tl_softmax(cx, scores, KEYS))};
    return tl_where(cx, sees_nothing, tl_int(cx, 0), tl_build(cx, note_guarded, softmax));
}

tl_tensor *tl_attention(tl_context *cx, tl_tensor *query, tl_tensor *key, tl_tensor *value,
                        const tl_attention_options *options)
{
    arguments a = {.query = {"query", query}, .key = {"key", key}, .value = {"value", value}};
    tl_request request = {.name = "attention", .more = options, .answer = &a};
    if (!tl_build(cx, check_arguments, request))
        return NULL;

    tl_extent heads = tl_dim(cx, query, HEADS);
    key = tl_share_heads(cx, key, heads);
    value = tl_share_heads(cx, value, heads);
    tl_tensor *scale = a.options.scale != 0 ? tl_float(cx, a.options.scale) : NULL;
    tl_tensor *scores = tl_attention_scores(cx, query, key, scale);
    scores = tl_cap_scores(cx, scores, a.options.softcap);
    tl_visibility visibility = visibility_of(cx, &a.options, tl_dtype_of(scores));
    scores = tl_mask_scores(cx, scores, &visibility);
    return tl_weigh_values(cx, weights_of(cx, scores), value);
}
