#include "frontend/notation/functions.h"

#include "frontend/dsl/builder.h"
#include "support/text.h"

#include <math.h>
#include <tenlo/grad.h>
#include <tenlo/ops.h>

/* ---- Numbers ----
 * The DSL makes an f32 of arithmetic on float literals. Here -0.5 and 1 / 3 stay literals, so that
 * they suit every type of float. */

static bool is_number(const tl_tensor *x)
{
    return x->op == TL_IR_LITERAL || (x->type == TL_INDEX && tl_is_const(x));
}

static double number_of(const tl_tensor *x)
{
    return x->op == TL_IR_LITERAL ? tl_literal_value(x) : (double)x->arg;
}

static bool gives_float_literal(const tl_tensor *a, const tl_tensor *b)
{
    return is_number(a) && is_number(b) && (a->op == TL_IR_LITERAL || b->op == TL_IR_LITERAL);
}

static tl_tensor *negate(tl_context *cx, tl_tensor *x)
{
    if (x->op == TL_IR_LITERAL)
        return tl_float(cx, -number_of(x));
    return is_number(x) && x->arg != INT64_MIN ? tl_int(cx, -x->arg) : tl_neg(cx, x);
}

static tl_tensor *add(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    return gives_float_literal(a, b) ? tl_float(cx, number_of(a) + number_of(b)) : tl_add(cx, a, b);
}

static tl_tensor *subtract(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    return gives_float_literal(a, b) ? tl_float(cx, number_of(a) - number_of(b)) : tl_sub(cx, a, b);
}

static tl_tensor *multiply(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    return gives_float_literal(a, b) ? tl_float(cx, number_of(a) * number_of(b)) : tl_mul(cx, a, b);
}

/* 2 ** -1 is a half, where the DSL's integers would give 0. */
static tl_tensor *power(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    if (!is_number(a) || !is_number(b))
        return tl_pow(cx, a, b);
    double result = pow(number_of(a), number_of(b));
    if (gives_float_literal(a, b) || number_of(b) < 0)
        return tl_float(cx, result);
    bool is_exact = fabs(result) < 0x1p53 && number_of(b) < 0x1p53;
    return is_exact ? tl_int(cx, llround(result)) : tl_pow(cx, a, b);
}

/* It never truncates, so indices and sizes become floats, and other integers are refused. */
static tl_tensor *divide(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    if (is_number(a) && is_number(b))
        return tl_float(cx, number_of(a) / number_of(b));
    if (a->type == TL_INDEX && b->type == TL_INDEX)
        return tl_div(cx, tl_cast(cx, a, TL_F32), b);
    if (!tl_is_float(a->type) && !tl_is_float(b->type))
        return tl_reject(cx, TL_ERR_TYPE, "'/' takes floats");
    return tl_div(cx, a, b);
}

static tl_tensor *softplus(tl_context *cx, tl_tensor *x)
{
    return tl_softplus(cx, x, 1, 20);
}

/* ---- The table ---- */

typedef struct function {
    const char *name;
    tl_tensor *(*one)(tl_context *, tl_tensor *);
    tl_tensor *(*two)(tl_context *, tl_tensor *, tl_tensor *);
    tl_tensor *(*three)(tl_context *, tl_tensor *, tl_tensor *, tl_tensor *);
} function;

/* clang-format off */
static const function functions[] = {
    {"+", .two = add},           {"-", .one = negate, .two = subtract},
    {"*", .two = multiply},      {"/", .two = divide},
    {"//", .two = tl_floor_div}, {"%", .two = tl_remainder},
    {"**", .two = power},        {"pow", .two = power},
    {"<", .two = tl_lt},         {"<=", .two = tl_le},
    {">", .two = tl_gt},         {">=", .two = tl_ge},
    {"==", .two = tl_eq},        {"!=", .two = tl_ne},
    {"min", .two = tl_minimum},  {"max", .two = tl_maximum},
    {"if", .three = tl_where},   {"where", .three = tl_where},
    {"clamp", .three = tl_clamp}, {"lerp", .three = tl_lerp},
    {"isnan", .one = tl_isnan},  {"softplus", .one = softplus},
#define ROW_UNARY(name, builder) {name, .one = (builder)},
#define ROW_BINARY(name, builder) {name, .two = (builder)},
#define ROW_COMPARISON(name, builder)
#define ROW_CUSTOM(name, builder)
#define TL_BUILTIN(enumerator, name, form, types) ROW_##form(#name, tl_##name)
#include "frontend/dsl/ops.def"
#undef TL_BUILTIN
};
/* clang-format on */

static const function *function_named(tl_env *env, const tl_token *name)
{
    for (int i = 0; i < TL_COUNT(functions); i++)
        if (tl_token_is(name, functions[i].name))
            return &functions[i];
    tl_source_fail(env->source, name->at, TL_ERR_ARGUMENT, "there is no function %s%s", name->word,
                   tl_env_find(env, name->word) ? "; subscripts go in square brackets" : "");
}

/* ---- Calls ---- */

static const char *type_text(const tl_tensor *x)
{
    return x->op == TL_IR_LITERAL ? "a float"
           : x->type == TL_INDEX  ? "an integer"
                                  : tl_dtype_name(tl_dtype_of(x));
}

/* Whether an argument is a literal that is out of the range of another's integer type. */
static bool has_oversized_literal(const tl_argument *arguments, int count)
{
    for (int i = 0; i < count * count; i++) {
        const tl_tensor *x = arguments[i / count].value, *typed = arguments[i % count].value;
        if (x->type == TL_INDEX && tl_is_const(x) && !tl_is_weak(typed) &&
            tl_is_integer(typed->type) && !tl_type_holds(typed->type, x->arg))
            return true;
    }
    return false;
}

void tl_refuse_types(tl_env *env, const tl_token *name, const tl_argument *arguments, int count)
{
    tl_text list = {.arena = env->arena};
    bool has_float = false;
    for (int i = 0; i < count; i++) {
        tl_text_add(&list, "%s%s is %s",
                    i == 0          ? ""
                    : i < count - 1 ? ", "
                                    : " and ",
                    tl_source_quote(env->source, arguments[i].at), type_text(arguments[i].value));
        has_float |= tl_is_float(arguments[i].value->type);
    }
    bool is_choice = tl_token_is(name, "if") || tl_token_is(name, "where");
    const char *hint = "convert with a cast, such as f32(...)";
    if (is_choice && arguments[0].value->type != TL_BOOL)
        hint = "the condition must be bool";
    else if (tl_token_is(name, "/") && !has_float)
        hint = "divide integers with '//', or convert with a cast, such as f32(...)";
    else if (has_oversized_literal(arguments, count))
        hint = "the number does not fit that type, so cast to a wider one";
    tl_source_fail(env->source, name->at, TL_ERR_TYPE, "'%s' cannot take %s: %s; %s", name->word,
                   count == 1 ? "this type" : "these types", tl_text_string(&list), hint);
}

void tl_check_call(tl_env *env, const tl_token *name, const tl_argument *arguments, int count)
{
    if (tl_context_status(env->cx) == TL_ERR_TYPE)
        tl_refuse_types(env, name, arguments, count);
    tl_env_check(env, name->at);
}

static _Noreturn void refuse_count(tl_env *env, const tl_token *name, int wanted, int count)
{
    tl_source_fail(env->source, name->at, TL_ERR_ARGUMENT, "%s takes %d argument%s, but got %d",
                   name->word, wanted, wanted == 1 ? "" : "s", count);
}

static tl_tensor *apply(tl_env *env, const tl_token *name, const tl_argument *x, int count)
{
    tl_dtype dtype;
    if (tl_dtype_named(name->word, &dtype)) {
        if (count != 1)
            refuse_count(env, name, 1, count);
        return tl_cast(env->cx, x[0].value, dtype);
    }
    const function *f = function_named(env, name);
    if (count == 1 && f->one)
        return f->one(env->cx, x[0].value);
    if (count == 2 && f->two)
        return f->two(env->cx, x[0].value, x[1].value);
    if (count == 3 && f->three)
        return f->three(env->cx, x[0].value, x[1].value, x[2].value);
    refuse_count(env, name, f->one ? 1 : f->two ? 2 : 3, count);
}

tl_tensor *tl_call_function(tl_env *env, const tl_token *name, const tl_argument *arguments,
                            int count)
{
    tl_tensor *result = apply(env, name, arguments, count);
    tl_check_call(env, name, arguments, count);
    return result;
}
