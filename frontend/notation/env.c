#include "frontend/notation/env.h"

#include "frontend/dsl/builder.h"

typedef struct definition {
    const tl_token *token;
    tl_tensor *value;
} definition;

void tl_env_define(tl_env *env, const char *name, const tl_token *token, tl_tensor *value)
{
    const definition *earlier = tl_map_get(&env->definitions, name);
    if (earlier && !token)
        tl_raise(env->arena, TL_ERR_ARGUMENT, "notation: the name %s is given twice", name);
    if (earlier && earlier->token)
        tl_source_fail(env->source, token->at, TL_ERR_ARGUMENT, "%s is already defined, on line %d",
                       name, tl_source_line(env->source, earlier->token->at));
    if (earlier)
        tl_source_fail(env->source, token->at, TL_ERR_ARGUMENT,
                       "%s is already defined, as a value that is given with the text", name);
    definition *made = TL_NEW(env->arena, definition, 1);
    *made = (definition){token, value};
    tl_map_put(env->arena, &env->definitions, name, made);
}

tl_tensor *tl_env_find(const tl_env *env, const char *name)
{
    const definition *found = tl_map_get(&env->definitions, name);
    return found ? found->value : NULL;
}

tl_tensor *tl_env_value(tl_env *env, const tl_token *name)
{
    tl_tensor *value = tl_env_find(env, name->word);
    bool is_own = env->statement->element && name->word == env->statement->name->word;
    if (!value)
        tl_source_fail(env->source, name->at, TL_ERR_ARGUMENT,
                       is_own ? "%s cannot be used in its own definition" : "%s is not defined",
                       name->word);
    return value;
}

tl_tensor *tl_env_size(tl_env *env, const tl_token *name)
{
    const definition *found = tl_map_get(&env->definitions, name->word);
    if (found && !found->token)
        return found->value;
    tl_tensor *size = tl_extent_value(env->cx, tl_symbol(env->cx, name->word));
    tl_env_check(env, name->at);
    if (!found || found->value != size)
        tl_env_define(env, name->word, name, size);
    return size;
}

tl_tensor *tl_env_read_tensor(tl_env *env, const tl_syntax *read)
{
    tl_tensor *tensor = tl_env_value(env, read->token);
    int rank = tl_rank(tensor), count = read->parts.count;
    if (rank != count)
        tl_source_fail(env->source, read->at, TL_ERR_SHAPE,
                       "%s has %d %s, but is read with %d subscript%s", read->token->word, rank,
                       rank == 1 ? "axis" : "axes", count, count == 1 ? "" : "s");
    return tensor;
}

void tl_env_check(tl_env *env, tl_excerpt at)
{
    tl_status status = tl_context_status(env->cx);
    if (status != TL_OK)
        tl_source_fail(env->source, at, status, "%s", tl_last_error());
}

static tl_node *query_text(tl_request *r)
{
    *(const char **)r->answer = tl_show(r->ir, tl_extent_node(r, r->integer));
    return NULL;
}

const char *tl_env_show_extent(tl_env *env, tl_extent extent)
{
    const char *text = "?";
    tl_build(env->cx, query_text,
             (tl_request){.name = "notation", .integer = extent, .answer = &text});
    return text;
}
