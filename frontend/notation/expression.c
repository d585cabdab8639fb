#include "frontend/notation/expression.h"

#include "frontend/dsl/context.h"
#include "frontend/notation/functions.h"
#include "support/types.h"

#include <math.h>
#include <tenlo/ops.h>

static tl_argument build_argument(tl_env *env, const tl_syntax *node)
{
    return (tl_argument){tl_build_expression(env, node), node->at};
}

/* ---- Leaves ---- */

static tl_tensor *build_literal(tl_context *cx, const tl_token *token)
{
    if (token->kind == TL_TOKEN_INTEGER)
        return tl_int(cx, token->integer);
    if (token->kind == TL_TOKEN_FLOAT)
        return tl_float(cx, token->real);
    if (tl_token_is(token, "inf") || tl_token_is(token, "nan"))
        return tl_float(cx, tl_token_is(token, "inf") ? INFINITY : NAN);
    return tl_cast(cx, tl_int(cx, tl_token_is(token, "true")), TL_BOOL);
}

static _Noreturn void refuse_in_size(tl_env *env, const tl_syntax *node)
{
    tl_source_fail(env->source, node->at, TL_ERR_SHAPE,
                   "a size cannot depend on an index; to leave terms out, use 'if'");
}

static tl_tensor *build_name(tl_env *env, const tl_syntax *node)
{
    const char *name = node->token->word;
    if (node->index && env->is_in_size)
        refuse_in_size(env, node);
    if (node->index)
        return node->index->value;
    /* Even if a size has the name too, this is far more likely a slip. */
    if (!env->is_in_size && tl_map_get(&env->statement->index_names, name))
        tl_source_fail(env->source, node->at, TL_ERR_ARGUMENT,
                       "the index %s is outside its fold, which covers only the product that "
                       "follows it; put a longer term in parentheses",
                       name);
    if (env->statement->kind == TL_STATEMENT_INPUT && !tl_env_find(env, name))
        return tl_env_size(env, node->token);
    tl_tensor *value = tl_env_value(env, node->token);
    if (tl_rank(value) > 0)
        tl_source_fail(env->source, node->at, TL_ERR_SHAPE,
                       "%s is a tensor, so it needs %d subscript%s", name, tl_rank(value),
                       tl_rank(value) == 1 ? "" : "s");
    return value;
}

/* ---- Reads ---- */

/* Catches a sum that was left out, as in  y[i] = a[i, k] * x[k],  whether or not k is a size. */
static void check_is_bound(tl_env *env, const tl_syntax *read, tl_tensor *tensor, int axis)
{
    const tl_syntax *node = read->parts.at[axis];
    if (node->kind != TL_SYNTAX_NAME || node->index ||
        tl_map_get(&env->statement->index_names, node->token->word))
        return;
    const char *name = node->token->word;
    tl_tensor *value = tl_env_find(env, name);
    int64_t amount;
    bool is_past_end = value && !read->has_border && tl_as_amount(env->cx, value, &amount) &&
                       amount == tl_dim(env->cx, tensor, axis);
    if (!value || is_past_end)
        tl_source_fail(env->source, node->at, TL_ERR_ARGUMENT,
                       "%s is %s; to make it an index, list it on the left or in a fold such as "
                       "sum(%s)",
                       name, value ? "the size of this axis" : "not defined", name);
}

static tl_tensor *build_subscript(tl_env *env, const tl_syntax *node)
{
    tl_tensor *value = tl_build_expression(env, node);
    tl_dtype dtype = tl_dtype_of(value);
    if (!tl_is_integer(dtype))
        tl_source_fail(env->source, node->at, TL_ERR_TYPE,
                       "a subscript must be an integer, but %s is %s; '//' divides integers, and "
                       "i64(...) converts",
                       tl_source_quote(env->source, node->at), tl_dtype_name(dtype));
    return value;
}

static tl_tensor *build_read(tl_env *env, const tl_syntax *read)
{
    tl_context *cx = env->cx;
    tl_tensor *tensor = tl_env_read_tensor(env, read);
    tl_tensor **at = TL_NEW(env->arena, tl_tensor *, read->parts.count);
    for (int axis = 0; axis < read->parts.count; axis++) {
        check_is_bound(env, read, tensor, axis);
        at[axis] = build_subscript(env, read->parts.at[axis]);
    }
    tl_list position = {at, read->parts.count};
    if (!read->fill)
        return read->has_border ? tl_at_border(cx, tensor, position, read->border, NULL)
                                : tl_at(cx, tensor, position);
    tl_argument both[] = {{tensor, read->token->at}, build_argument(env, read->fill)};
    /* A plain read gives zeros too, and is what a convolution is recognised by. */
    tl_tensor *element = both[1].value == tl_int(cx, 0) || both[1].value == tl_float(cx, 0)
                             ? tl_at(cx, tensor, position)
                             : tl_at_border(cx, tensor, position, read->border, both[1].value);
    tl_check_call(env, &(tl_token){.at = read->fill->at, "constant"}, both, 2);
    return element;
}

/* ---- Calls and chains ---- */

static tl_tensor *build_dim(tl_env *env, const tl_syntax *call)
{
    tl_syntax *const *parts = call->parts.at;
    if (call->parts.count != 2 || parts[0]->kind != TL_SYNTAX_NAME ||
        parts[1]->token->kind != TL_TOKEN_INTEGER)
        tl_source_fail(env->source, call->at, TL_ERR_ARGUMENT,
                       "dim takes a tensor and the number of an axis, as in dim(x, 0)");
    tl_tensor *tensor = tl_env_value(env, parts[0]->token);
    int64_t axis = parts[1]->token->integer;
    if (axis >= tl_rank(tensor))
        tl_source_fail(env->source, parts[1]->at, TL_ERR_ARGUMENT,
                       "%s has no axis %s, as its rank is %d", parts[0]->token->word,
                       tl_source_quote(env->source, parts[1]->at), tl_rank(tensor));
    return tl_extent_value(env->cx, tl_dim(env->cx, tensor, (int)axis));
}

static tl_tensor *build_call(tl_env *env, const tl_syntax *call)
{
    if (tl_token_is(call->token, "dim"))
        return build_dim(env, call);
    tl_argument *arguments = TL_NEW(env->arena, tl_argument, call->parts.count);
    for (int i = 0; i < call->parts.count; i++)
        arguments[i] = build_argument(env, call->parts.at[i]);
    return tl_call_function(env, call->token, arguments, call->parts.count);
}

/* A product of 16-bit floats in f32, and NULL for any other step of a chain. */
static tl_tensor *unrounded_step(tl_context *cx, const tl_token *joint, tl_dtype dtype,
                                 tl_tensor *a, tl_tensor *b)
{
    if (!tl_token_is(joint, "*") || (dtype != TL_F16 && dtype != TL_BF16))
        return NULL;
    return tl_mul(cx, tl_cast(cx, a, TL_F32), tl_cast(cx, b, TL_F32));
}

/* a < b < c  means  a < b and b < c. If `unrounded` is not NULL, it gets that of the last step. */
static tl_tensor *build_chain(tl_env *env, const tl_syntax *chain, tl_tensor **unrounded)
{
    bool compares = tl_precedence_of(chain->token) == TL_PRECEDENCE_COMPARISON;
    tl_argument sides[2] = {build_argument(env, chain->parts.at[0])};
    tl_tensor *result = NULL;
    for (int i = 1; i < chain->parts.count; i++) {
        sides[1] = build_argument(env, chain->parts.at[i]);
        const tl_token *joint = chain->parts.at[i]->joint;
        tl_tensor *step = tl_call_function(env, joint, sides, 2);
        if (unrounded)
            *unrounded = unrounded_step(env->cx, joint, tl_dtype_of(step),
                                        *unrounded ? *unrounded : sides[0].value, sides[1].value);
        result = compares && result ? tl_and(env->cx, result, step) : step;
        tl_env_check(env, chain->at);
        sides[0] =
            compares ? sides[1] : (tl_argument){result, {sides[0].at.start, sides[1].at.end}};
    }
    return result;
}

/* ---- Folds ---- */

tl_list tl_index_values(tl_env *env, tl_index_syntaxes indices)
{
    tl_tensor **values = TL_NEW(env->arena, tl_tensor *, indices.count);
    for (int i = 0; i < indices.count; i++)
        values[i] = indices.at[i]->value;
    return (tl_list){values, indices.count};
}

/* As tl_mean, it rounds a 16-bit float once. */
static tl_tensor *build_mean(tl_env *env, const tl_syntax *fold, tl_argument term)
{
    tl_context *cx = env->cx;
    tl_dtype dtype = tl_dtype_of(term.value);
    if (!tl_is_float(dtype))
        tl_refuse_types(env, fold->token, &term, 1);
    tl_tensor *count = tl_int(cx, 1), *wide = tl_cast(cx, term.value, tl_wide_type(dtype));
    for (int i = 0; i < fold->indices.count; i++)
        count = tl_mul(cx, count, tl_extent_value(cx, fold->indices.at[i]->extent));
    tl_tensor *sum = tl_fold(cx, TL_SUM, tl_index_values(env, fold->indices), wide);
    return tl_cast(cx, tl_div(cx, sum, tl_cast(cx, count, tl_wide_type(dtype))), dtype);
}

/* The DSL has these only as ops on tensors, so the terms become one, with the fold's axis last. */
static tl_tensor *build_arg_extreme(tl_env *env, const tl_syntax *fold, tl_tensor *term)
{
    tl_context *cx = env->cx;
    if (fold->indices.count != 1)
        tl_source_fail(env->source, fold->indices.at[1]->name->at, TL_ERR_ARGUMENT,
                       "%s takes one index, but got %d", fold->token->word, fold->indices.count);
    tl_index_syntaxes axes = fold->outer;
    TL_VEC_UNSHARE(env->arena, &axes);
    TL_PUSH(env->arena, &axes, fold->indices.at[0]);
    tl_tensor *terms = tl_compute(cx, tl_index_values(env, axes), term);
    tl_tensor *found = tl_token_is(fold->token, "argmax") ? tl_argmax(cx, terms, -1, false)
                                                          : tl_argmin(cx, terms, -1, false);
    return tl_at(cx, found, tl_index_values(env, fold->outer));
}

static tl_tensor *build_fold(tl_env *env, const tl_syntax *fold)
{
    static const char *const reducers[] = {
        [TL_SUM] = "sum", [TL_PROD] = "prod", [TL_MAX] = "max", [TL_MIN] = "min"};
    if (env->is_in_size)
        refuse_in_size(env, fold);
    /* As tl_matmul, a sum does not round 16-bit products, which lets tensor cores compute it. */
    const tl_syntax *body = fold->parts.at[0];
    tl_tensor *unrounded = NULL;
    tl_argument term = body->kind == TL_SYNTAX_CHAIN && tl_token_is(fold->token, "sum")
                           ? (tl_argument){build_chain(env, body, &unrounded), body->at}
                           : build_argument(env, body);
    if (unrounded)
        return tl_cast(env->cx,
                       tl_fold(env->cx, TL_SUM, tl_index_values(env, fold->indices), unrounded),
                       tl_dtype_of(term.value));
    for (int i = 0; i < TL_COUNT(reducers); i++) {
        if (!tl_token_is(fold->token, reducers[i]))
            continue;
        tl_tensor *result =
            tl_fold(env->cx, (tl_reducer)i, tl_index_values(env, fold->indices), term.value);
        tl_check_call(env, fold->token, &term, 1);
        return result;
    }
    return tl_token_is(fold->token, "mean") ? build_mean(env, fold, term)
                                            : build_arg_extreme(env, fold, term.value);
}

/* ---- Any expression ---- */

tl_tensor *tl_build_expression(tl_env *env, const tl_syntax *node)
{
    tl_tensor *value = NULL;
    switch (node->kind) {
    case TL_SYNTAX_LITERAL: value = build_literal(env->cx, node->token); break;
    case TL_SYNTAX_NAME: value = build_name(env, node); break;
    case TL_SYNTAX_READ: value = build_read(env, node); break;
    case TL_SYNTAX_CALL: value = build_call(env, node); break;
    case TL_SYNTAX_CHAIN: value = build_chain(env, node, NULL); break;
    case TL_SYNTAX_FOLD: value = build_fold(env, node); break;
    }
    tl_env_check(env, node->at);
    return value;
}

tl_extent tl_build_size(tl_env *env, const tl_syntax *node)
{
    env->is_in_size = true;
    tl_extent extent = tl_as_extent(env->cx, tl_build_expression(env, node));
    env->is_in_size = false;
    tl_status status = tl_context_status(env->cx);
    if (status == TL_ERR_ARGUMENT || status == TL_ERR_SHAPE)
        tl_source_fail(env->source, node->at, TL_ERR_SHAPE, "%s is not a size: %s",
                       tl_source_quote(env->source, node->at),
                       status == TL_ERR_SHAPE
                           ? "it must lie between 0 and 2^48"
                           : "it must be made of integers and sizes, by + - * // % min and max");
    tl_env_check(env, node->at);
    return extent;
}
