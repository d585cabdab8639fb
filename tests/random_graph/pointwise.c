/* Recipes that work element by element. */
#include "tests/random_graph/recipe.h"

typedef tl_tensor *unary(tl_context *cx, tl_tensor *x);
typedef tl_tensor *binary(tl_context *cx, tl_tensor *a, tl_tensor *b);

value continuous_unary(generator *g, value x)
{
    static unary *const ops[] = {tl_neg, tl_abs, tl_relu, tl_relu, tl_relu6};
    if (dtype_of(x) == TL_BOOL)
        return NO_VALUE;
    unary *op = ONE_OF(&g->dice, ops);
    if (op == tl_relu6 && x.model.has_infinity)
        x.model = either(x.model, literal(g, x, 6).model);
    return (value){op(g->cx, x.tensor), x.model};
}

static tl_tensor *threshold(tl_context *cx, tl_tensor *x)
{
    return tl_threshold(cx, x, 1, 0);
}

value stepwise_unary(generator *g, value x)
{
    static unary *const ops[] = {tl_floor, tl_ceil, tl_trunc, tl_round, tl_sign, threshold};
    if (dtype_of(x) == TL_BOOL || !is_exact(x.model))
        return NO_VALUE;
    x.model.limit = fmax(ceil(x.model.limit), 1);
    x.model.grid = fmin(x.model.grid, 1);
    return (value){ONE_OF(&g->dice, ops)(g->cx, x.tensor), x.model};
}

/* |x| + 1 */
static value positive(generator *g, value x)
{
    value one = literal(g, x, 1);
    return rounded(tl_add(g->cx, tl_abs(g->cx, x.tensor), one.tensor), sum_of(x.model, one.model),
                   1);
}

static tl_tensor *softplus(tl_context *cx, tl_tensor *x)
{
    return tl_softplus(cx, x, 1, 20);
}

static tl_tensor *leaky_relu(tl_context *cx, tl_tensor *x)
{
    return tl_leaky_relu(cx, x, 0.1);
}

static value approximated(tl_tensor *tensor, model operands, double slope, double limit)
{
    model m = {
        .limit = limit, .error = slope * slack(operands), .has_infinity = operands.has_infinity};
    return rounded(tensor, m, 8);
}

value smooth_unary(generator *g, value x)
{
    /* The operand is clamped to `reach`, or made positive if that is negative. Bounds hold there.
     */
    static const struct function {
        unary *op;
        double reach, slope, limit;
    } functions[] = {
        {tl_sin, 0, 1, 1},         {tl_cos, 0, 1, 1},         {tl_tan, 1, 3.5, 1.6},
        {tl_asin, 0.75, 1.6, 1},   {tl_acos, 0.75, 1.6, 2.5}, {tl_atan, 0, 1, 1.6},
        {tl_sinh, 2, 4, 4},        {tl_cosh, 2, 4, 4},        {tl_tanh, 0, 1, 1},
        {tl_exp, 2, 7.5, 7.5},     {tl_expm1, 2, 7.5, 6.5},   {tl_log, -1, 1, 2.3},
        {tl_log2, -1, 1.5, 3.3},   {tl_log10, -1, 0.5, 1},    {tl_log1p, -1, 1, 2.4},
        {tl_erf, 0, 1.2, 1},       {tl_erfc, 0, 1.2, 2},      {tl_lgamma, -1, 2.3, 11},
        {tl_sqrt, -1, 0.6, 3.1},   {tl_rsqrt, -1, 0.6, 1},    {tl_reciprocal, -1, 1, 1},
        {tl_sigmoid, 0, 0.25, 1},  {tl_gelu, 0, 1.2, 8},      {tl_hardsigmoid, 0, 0.2, 1},
        {tl_hardswish, 0, 1.5, 8}, {softplus, 0, 1, 8.1},     {leaky_relu, 0, 1, 8}};
    struct function f = ONE_OF(&g->dice, functions);
    x = tamed_float(g, x);
    x = f.reach < 0 ? positive(g, x) : f.reach > 0 ? clamped(g, x, f.reach) : x;
    return approximated(f.op(g->cx, x.tensor), x.model, f.slope, f.limit);
}

static value operand_for(generator *g, value x)
{
    static const double numbers[] = {0, -0.0, 1, -1, 2, 3, 0.5, -1.25, 7};
    if (dtype_of(x) != TL_BOOL && one_in(&g->dice, 4))
        return literal(g, x, ONE_OF(&g->dice, numbers));
    return partner(g, x);
}

value arithmetic(generator *g, value x)
{
    x = tamed(g, x);
    value y = operand_for(g, x);
    tame_factors(g, &x, &y);
    tl_tensor *a = x.tensor, *b = y.tensor;
    switch (roll(&g->dice, 0, 6)) {
    case 0:
    case 1: return rounded(tl_add(g->cx, a, b), sum_of(x.model, y.model), 1);
    case 2: return rounded(tl_sub(g->cx, a, b), sum_of(x.model, y.model), 1);
    case 3: return rounded(tl_sub(g->cx, b, a), sum_of(x.model, y.model), 1);
    case 4: {
        model m = sum_of(y.model, product_of(x.model, y.model));
        return rounded(tl_addcmul(g->cx, b, a, b, 1), m, 2);
    }
    default: return rounded(tl_mul(g->cx, a, b), product_of(x.model, y.model), 1);
    }
}

value smooth_binary(generator *g, value x)
{
    x = clamped(g, tamed_float(g, x), 2);
    value y = positive(g, clamped(g, partner(g, x), 2));
    model both = sum_of(x.model, y.model);
    switch (roll(&g->dice, 0, 2)) {
    case 0: return approximated(tl_div(g->cx, x.tensor, y.tensor), both, 2, 2);
    case 1: return approximated(tl_atan2(g->cx, x.tensor, y.tensor), both, 1, 1.2);
    default: return approximated(tl_pow(g->cx, y.tensor, x.tensor), both, 10, 9);
    }
}

/* A quotient of floats is rounded exactly, even by zero, but may be anywhere. */
value quotient(generator *g, value x)
{
    static binary *const ops[] = {tl_div, tl_fmod, tl_floor_div, tl_remainder};
    x = tamed(g, x);
    value y = tamed(g, operand_for(g, x));
    bool is_on_grid = x.model.grid > 0 && y.model.grid > 0 && !y.model.loose_zero;
    if (is_float(x) && !is_on_grid)
        return NO_VALUE;
    model m = {.limit = INFINITY, .has_infinity = true, .loose_zero = x.model.loose_zero};
    return (value){ONE_OF(&g->dice, ops)(g->cx, x.tensor, y.tensor), is_float(x) ? m : (model){0}};
}

/* Of two values, with the looser one's error made absolute: it may be either that is chosen. */
static model extreme_of(model a, model b)
{
    model m = either(a, b);
    m.error = fmax(slack(a), slack(b));
    m.relative = 0;
    return m;
}

value extreme(generator *g, value x)
{
    value y = operand_for(g, x);
    binary *op = one_in(&g->dice, 2) ? tl_minimum : tl_maximum;
    return (value){op(g->cx, x.tensor, y.tensor), extreme_of(x.model, y.model)};
}

value comparison(generator *g, value x)
{
    static binary *const ops[] = {tl_eq, tl_ne, tl_lt, tl_le, tl_gt, tl_ge};
    if (one_in(&g->dice, 8))
        return (value){.tensor = tl_isnan(g->cx, x.tensor)};
    value y = is_exact(x.model) ? operand_for(g, x) : x;
    if (!is_exact(y.model))
        return NO_VALUE;
    return (value){.tensor = ONE_OF(&g->dice, ops)(g->cx, x.tensor, y.tensor)};
}

value selection(generator *g, value x)
{
    value condition = comparison(g, x);
    if (!condition.tensor || one_in(&g->dice, 2))
        condition = random_leaf(g, TL_BOOL, narrowed(g, shape_of(g, x)));
    value y = operand_for(g, x);
    if (is_float(x) && one_in(&g->dice, 3)) {
        x.model.has_infinity = true;
        tl_tensor *masked = tl_float(g->cx, -INFINITY);
        return (value){tl_masked_fill(g->cx, x.tensor, condition.tensor, masked), x.model};
    }
    return (value){tl_where(g->cx, condition.tensor, x.tensor, y.tensor), either(x.model, y.model)};
}

value logic(generator *g, value x)
{
    static binary *const ops[] = {tl_and, tl_or, tl_xor, tl_shift_left, tl_shift_right, tl_pow};
    if (is_float(x))
        return NO_VALUE;
    if (one_in(&g->dice, 6))
        return (value){.tensor = tl_not(g->cx, x.tensor)};
    binary *op = ops[roll(&g->dice, 0, dtype_of(x) == TL_BOOL ? 2 : 5)];
    return (value){.tensor = op(g->cx, x.tensor, operand_for(g, x).tensor)};
}

value conversion(generator *g, value x)
{
    tl_dtype dtype = (tl_dtype)roll(&g->dice, is_exact(x.model) ? TL_BOOL : TL_F16, TL_F64);
    return dtype == dtype_of(x) ? NO_VALUE : converted(g, x, dtype);
}
