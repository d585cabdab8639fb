/* tl_notation: the host's names, and then one statement after another. */
#include "frontend/dsl/context.h"
#include "frontend/notation/expression.h"
#include "frontend/notation/ranges.h"
#include "support/limits.h"

#include <tenlo/notation.h>

/* ---- Statements ---- */

static tl_tensor *build_input(tl_env *env, const tl_statement *s)
{
    tl_extent *extents = TL_NEW(env->arena, tl_extent, s->shape.count);
    for (int axis = 0; axis < s->shape.count; axis++)
        extents[axis] = tl_build_size(env, s->shape.at[axis]);
    return tl_input(env->cx, s->name->word, s->dtype, (tl_shape){extents, s->shape.count});
}

/* Without indices it stays a scalar, so that it can be a size, or a literal of no fixed type. */
static tl_tensor *build_definition(tl_env *env, const tl_statement *s)
{
    tl_infer_ranges(env);
    tl_tensor *element = tl_build_expression(env, s->element);
    tl_demand_ranges(env);
    if (s->axes.count)
        element = tl_compute(env->cx, tl_index_values(env, s->axes), element);
    return tl_set_name(env->cx, element, s->name->word);
}

static tl_tensor *build_statement(tl_env *env, const tl_statement *s)
{
    if (s->kind == TL_STATEMENT_SIZE)
        return tl_env_size(env, s->name);
    tl_tensor *value;
    if (s->kind == TL_STATEMENT_EXPORT) {
        value = tl_env_value(env, s->name);
    } else {
        value = s->kind == TL_STATEMENT_INPUT ? build_input(env, s) : build_definition(env, s);
        tl_env_define(env, s->name->word, s->name, value);
    }
    if (s->is_output) {
        tl_output(env->cx, s->name->word, value); /* which makes a tensor of a scalar */
        tl_set_name(env->cx, tl_output_tensor(env->cx, env->cx->outputs.count - 1), s->name->word);
    }
    tl_env_check(env, s->name->at);
    return value;
}

/* ---- The host's part ---- */

typedef struct request {
    tl_source source;
    tl_context *cx;
    const char *names;
    tl_list values;
    tl_tensor *result;
} request;

static void define_given(tl_env *env, const char *name, tl_tensor *value)
{
    if (!value || value->owner != &env->cx->ir)
        tl_raise(env->arena, TL_ERR_ARGUMENT, "notation: the value of %s %s", name,
                 value ? "belongs to another context" : "is NULL");
    tl_env_define(env, tl_ir_name(&env->source->scratch, name), NULL, value);
}

static void define_all_given(tl_env *env, const char *names, tl_list values)
{
    int count = 0;
    for (names += strspn(names, ", "); *names; names += strspn(names, ", "), count++) {
        size_t length = strcspn(names, ", ");
        const char *name = tl_format(env->arena, "%.*s", (int)length, names);
        if (tl_name_length(name) != length)
            tl_raise(env->arena, TL_ERR_ARGUMENT,
                     "notation: '%s' is not a name that a formula can use", name);
        if (count < values.count)
            define_given(env, name, values.at ? values.at[count] : NULL);
        names += length;
    }
    if (count != values.count)
        tl_raise(env->arena, TL_ERR_ARGUMENT,
                 "notation: the count of names is %d, but that of values is %d", count,
                 values.count);
}

static void build_text(void *state)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    request *r = state;
    tl_source *source = &r->source;
    tl_arena *arena = &source->scratch.arena;
    if (!source->text)
        tl_raise(arena, TL_ERR_ARGUMENT, "notation: the text is NULL");
    if (strnlen(source->text, TL_LONGEST_NOTATION + 1) > TL_LONGEST_NOTATION)
        tl_raise(arena, TL_ERR_UNSUPPORTED, "the text has more than %d bytes, which is the limit",
                 TL_LONGEST_NOTATION);
    if (strncmp(source->text, byte_order_mark, strlen(byte_order_mark)) == 0)
        source->text += strlen(byte_order_mark);

    tl_statement statement;
    tl_env env = {source, arena, r->cx, .statement = &statement};
    define_all_given(&env, r->names ? r->names : "", r->values);
    for (const tl_token *next = tl_tokenize(source);
         tl_parse_statement(source, &next, &statement);) {
        r->result = build_statement(&env, &statement);
        tl_map_release(arena, &statement.index_names);
    }
    if (!r->result)
        tl_raise(arena, TL_ERR_ARGUMENT, "the text has no statement");
}

tl_tensor *tl_notation(tl_context *cx, const char *text, const char *names, tl_list values)
{
    if (!cx || cx->status != TL_OK)
        return NULL;
    request r = {.source.text = text, .cx = cx, .names = names, .values = values};
    tl_status status = tl_protect(&r.source.scratch.arena, build_text, &r);
    tl_arena_free(&r.source.scratch.arena);
    if (status == TL_OK)
        return r.result;
    cx->status = TL_OK; /* a builder's own message gives way to the one with a place in the text */
    return tl_reject(cx, status, tl_last_error());
}
