/* The first rule that applies to an index decides its range:
 *
 *   1. i < n             it is stated;
 *   2. x[i]              that of the axis, on which all such reads must agree;
 *   3. x[i + k; clamp]   likewise, since a border says that the read is meant to go outside;
 *   4. x[2 * i + k]      the longest for which all such reads stay inside.
 *
 * The last two need the ranges of the other indices in the subscript. */
#include "frontend/notation/ranges.h"

#include "frontend/dsl/context.h"
#include "frontend/notation/expression.h"

#include <tenlo/ops.h>

static const tl_syntax *syntax_of(tl_subscript use)
{
    return use.read->parts.at[use.axis];
}

static tl_extent axis_extent(tl_env *env, tl_subscript use)
{
    tl_extent extent = tl_dim(env->cx, tl_env_read_tensor(env, use.read), use.axis);
    tl_env_check(env, use.read->at);
    return extent;
}

static void set_extent(tl_index_syntax *index, tl_extent extent)
{
    index->has_extent = true;
    index->extent = extent;
}

/* ---- Subscripts as sums ---- */

typedef struct terms {
    const tl_syntax *const *at;
    int count;
} terms;

/* The parts of a chain of that precedence. Anything else is its own one part. */
static terms parts_of(const tl_syntax *const *node, tl_precedence level)
{
    const tl_syntax *chain = *node;
    if (chain->kind != TL_SYNTAX_CHAIN || tl_precedence_of(chain->token) != level)
        return (terms){node, 1};
    return (terms){(const tl_syntax *const *)chain->parts.at, chain->parts.count};
}

static bool is_joined_by(terms list, int which, const char *word)
{
    return which == 0 || tl_token_is(list.at[which]->joint, word);
}

static bool has_only_known_indices(const tl_syntax *node)
{
    bool is_known = node->kind != TL_SYNTAX_FOLD && (!node->index || node->index->has_extent);
    for (int i = 0; is_known && i < node->parts.count; i++)
        is_known = has_only_known_indices(node->parts.at[i]);
    return is_known;
}

/* ---- The range of an axis ---- */

static bool is_alone(const tl_index_syntax *index, tl_subscript use)
{
    return !use.read->has_border && syntax_of(use)->index == index;
}

static bool is_shifted_with_border(const tl_index_syntax *index, tl_subscript use)
{
    const tl_syntax *subscript = syntax_of(use);
    terms sum = parts_of(&subscript, TL_PRECEDENCE_SUM);
    int found = 0;
    for (int i = 0; use.read->has_border && i < sum.count; i++) {
        if (sum.at[i]->index == index && is_joined_by(sum, i, "+"))
            found++;
        else if (!has_only_known_indices(sum.at[i]))
            return false;
    }
    return found == 1;
}

static _Noreturn void refuse_mismatch(tl_env *env, const tl_index_syntax *index, tl_subscript first,
                                      tl_subscript second)
{
    tl_source *source = env->source;
    tl_source_fail(source, syntax_of(second)->at, TL_ERR_SHAPE,
                   "the index %s has two ranges: axis %d of %s has the size %s, but axis %d of %s "
                   "has the size %s",
                   index->name->word, first.axis, tl_source_quote(source, first.read->at),
                   tl_env_show_extent(env, axis_extent(env, first)), second.axis,
                   tl_source_quote(source, second.read->at),
                   tl_env_show_extent(env, axis_extent(env, second)));
}

static void take_from_axes(tl_env *env, tl_index_syntax *index,
                           bool (*applies)(const tl_index_syntax *, tl_subscript))
{
    const tl_subscript *first = NULL;
    for (int i = 0; !index->has_extent && i < index->uses.count; i++) {
        const tl_subscript *use = &index->uses.at[i];
        if (!applies(index, *use))
            continue;
        first = first ? first : use;
        if (axis_extent(env, *first) != axis_extent(env, *use))
            refuse_mismatch(env, index, *first, *use);
    }
    if (first)
        set_extent(index, axis_extent(env, *first));
}

/* ---- The range of a window ---- */

/* The value of an integer or a size that is not negative, or NULL for anything else. */
static tl_tensor *as_size(tl_env *env, const tl_syntax *node)
{
    if (node->token->kind == TL_TOKEN_INTEGER)
        return tl_int(env->cx, node->token->integer);
    tl_tensor *value = node->kind == TL_SYNTAX_NAME ? tl_env_find(env, node->token->word) : NULL;
    int64_t amount;
    bool is_size = value && tl_as_amount(env->cx, value, &amount) &&
                   (amount >= 0 || tl_handle_node(env->cx, amount));
    return is_size ? value : NULL;
}

/* The largest value of a product of sizes and known indices, or NULL for anything else. The
 * unknown index is counted in *mentions, and left out of the product. */
static tl_tensor *largest_product(tl_env *env, const tl_index_syntax *unknown,
                                  const tl_syntax *term, int *mentions)
{
    tl_context *cx = env->cx;
    terms factors = parts_of(&term, TL_PRECEDENCE_PRODUCT);
    tl_tensor *product = tl_int(cx, 1);
    for (int i = 0; i < factors.count; i++) {
        const tl_index_syntax *index = factors.at[i]->index;
        *mentions += index == unknown;
        tl_tensor *factor = !index             ? as_size(env, factors.at[i])
                            : index == unknown ? tl_int(cx, 1)
                            : index->has_extent
                                ? tl_sub(cx, tl_extent_value(cx, index->extent), tl_int(cx, 1))
                                : NULL;
        if (!factor || !is_joined_by(factors, i, "*"))
            return NULL;
        product = tl_mul(cx, product, factor);
    }
    return product;
}

/* For  stride * index + rest,  how many values keep it inside its axis. NULL for another form. */
static tl_tensor *window_count(tl_env *env, const tl_index_syntax *index, tl_subscript use)
{
    tl_context *cx = env->cx;
    const tl_syntax *subscript = syntax_of(use);
    terms sum = parts_of(&subscript, TL_PRECEDENCE_SUM);
    tl_tensor *stride = NULL, *last = tl_extent_value(cx, axis_extent(env, use));
    last = tl_sub(cx, last, tl_int(cx, 1));
    for (int i = 0; i < sum.count; i++) {
        int mentions = 0;
        tl_tensor *largest = largest_product(env, index, sum.at[i], &mentions);
        if (!largest || !is_joined_by(sum, i, "+") || mentions + (stride != NULL) > 1)
            return NULL;
        if (mentions)
            stride = largest;
        else
            last = tl_sub(cx, last, largest);
    }
    return stride ? tl_add(cx, tl_floor_div(cx, last, stride), tl_int(cx, 1)) : NULL;
}

/* A subscript of another form might go outside, so then there is no answer. */
static void take_from_windows(tl_env *env, tl_index_syntax *index)
{
    tl_context *cx = env->cx;
    tl_tensor *least = NULL;
    for (int i = 0; !index->has_extent && i < index->uses.count; i++) {
        if (index->uses.at[i].read->has_border)
            continue;
        tl_tensor *count = window_count(env, index, index->uses.at[i]);
        tl_env_check(env, index->uses.at[i].read->at);
        if (!count)
            return;
        least = least ? tl_minimum(cx, least, count) : count;
    }
    int64_t amount;
    if (!least || !tl_as_amount(cx, least, &amount))
        return;
    set_extent(index, tl_as_extent(cx, least));
    if (tl_context_status(cx) == TL_ERR_SHAPE)
        tl_source_fail(env->source, index->name->at, TL_ERR_SHAPE,
                       "no value of %s keeps its reads inside their tensors", index->name->word);
}

/* ---- A statement ---- */

void tl_infer_ranges(tl_env *env)
{
    tl_index_syntaxes all = env->statement->indices;
    for (int i = 0; i < all.count; i++) {
        if (all.at[i]->stated)
            set_extent(all.at[i], tl_build_size(env, all.at[i]->stated));
        take_from_axes(env, all.at[i], is_alone);
    }
    for (int i = 0; i < all.count; i++) {
        tl_index_syntax *index = all.at[i];
        take_from_axes(env, index, is_shifted_with_border);
        take_from_windows(env, index);
        index->value = tl_index(env->cx, index->name->word, index->has_extent ? index->extent : 1);
        tl_env_check(env, index->name->at);
    }
}

void tl_demand_ranges(tl_env *env)
{
    tl_index_syntaxes all = env->statement->indices;
    for (int i = 0; i < all.count; i++) {
        const tl_token *name = all.at[i]->name;
        if (!all.at[i]->has_extent)
            tl_source_fail(env->source, name->at, TL_ERR_SHAPE,
                           "the range of %s does not follow from the subscripts; state it, as in "
                           "%s < 10",
                           name->word, name->word);
    }
}
