/* Bounds on magnitudes and errors, and the ops that keep both small. */
#include "tests/random_graph/recipe.h"

#include <float.h>

double precision(tl_dtype dtype)
{
    return dtype == TL_F64 ? DBL_EPSILON : FLT_EPSILON;
}

/* Adds the rounding to a 16-bit float. It moves an exact value to the same place every time. */
static model stored_as(model m, tl_dtype dtype)
{
    if (!tl_is_half(dtype))
        return m;
    bool fits = m.grid > 0 && m.limit <= 256 * m.grid;
    if (!is_exact(m)) {
        m.error = m.error * 1.01 + (dtype == TL_F16 ? 0x1p-24 : 0);
        m.relative += dtype == TL_F16 ? 0x1.1p-10 : 0x1.1p-7;
    }
    m.limit *= fits ? 1 : 1.01;
    m.has_infinity |= m.limit > (dtype == TL_F16 ? 65504 : 1e38);
    return m;
}

value rounded(tl_tensor *tensor, model m, double roundings)
{
    tl_dtype dtype = tl_dtype_of(tensor);
    if (!tl_is_float(dtype))
        return (value){.tensor = tensor};
    if (!is_exact(m) || m.limit * precision(dtype) > m.grid) {
        m.error += roundings * precision(dtype) * m.limit;
        m.grid = 0;
    }
    return (value){tensor, stored_as(m, dtype)};
}

value summed(tl_tensor *tensor, model term, int64_t count)
{
    term.error = slack(term) * (double)count;
    term.relative = 0;
    term.limit *= (double)count;
    term.loose_zero = true;
    return rounded(tensor, term, fold_roundings(count));
}

value weighted(generator *g, tl_tensor *tensor, model term, int64_t count)
{
    enum { FEWEST_TERMS_IN_INTEGERS = 64 };
    tl_dtype dtype = tl_dtype_of(tensor);
    bool sums_in_f32 = dtype == TL_F32 || dtype == TL_F16 || dtype == TL_BF16;
    if (!g->graph->strict && sums_in_f32 && count >= FEWEST_TERMS_IN_INTEGERS)
        term.error += sqrt((double)count) / 32000 * term.limit;
    return summed(tensor, term, count);
}

/* An empty maximum is infinite, and which of two zeros wins depends on the order. */
value folded_extreme(tl_tensor *tensor, value x)
{
    x.model.loose_zero = x.model.has_infinity = is_float(x);
    return (value){tensor, x.model};
}

model either(model a, model b)
{
    return (model){fmax(a.limit, b.limit),           fmin(a.grid, b.grid),
                   fmax(a.error, b.error),           fmax(a.relative, b.relative),
                   a.has_infinity || b.has_infinity, a.loose_zero || b.loose_zero};
}

model sum_of(model a, model b)
{
    model m = either(a, b);
    m.limit = a.limit + b.limit;
    m.error = slack(a) + slack(b);
    m.relative = 0;
    return m;
}

model product_of(model a, model b)
{
    model m = either(a, b);
    m.limit = a.limit * b.limit;
    m.grid = a.grid * b.grid;
    m.error = slack(a) * b.limit + slack(b) * a.limit + slack(a) * slack(b);
    m.relative = 0;
    /* Times zero the error vanishes, but it may have decided the sign. */
    m.loose_zero |= !is_exact(a) || !is_exact(b);
    return m;
}

value literal(generator *g, value like, double number)
{
    if (!is_float(like))
        return (value){.tensor = tl_int(g->cx, (int64_t)fabs(number))};
    model m = {.limit = fabs(number), .grid = 1};
    while (fmod(number, m.grid) != 0)
        m.grid /= 2;
    return (value){tl_float(g->cx, number), m};
}

value converted(generator *g, value x, tl_dtype dtype)
{
    if (dtype == dtype_of(x))
        return x;
    tl_tensor *result = tl_cast(g->cx, x.tensor, dtype);
    if (!tl_is_float(dtype))
        return (value){.tensor = result};
    model m = x.model;
    if (!is_float(x)) {
        int bits = 8 * (int)tl_dtype_size(dtype_of(x));
        m = (model){.limit = dtype_of(x) == TL_BOOL ? 1 : ldexp(1, bits), .grid = 1};
    }
    if (!is_exact(m))
        m.relative += precision(dtype);
    m.has_infinity |= m.limit > FLT_MAX;
    return (value){result, stored_as(m, dtype)};
}

value clamped(generator *g, value x, double limit)
{
    value high = literal(g, x, limit);
    model m = x.model;
    m.limit = m.has_infinity ? limit : fmin(limit, m.limit);
    m.grid = fmin(m.grid, high.model.grid);
    m.has_infinity = false;
    return (value){tl_clamp(g->cx, x.tensor, tl_float(g->cx, -limit), high.tensor), m};
}

value tamed(generator *g, value x)
{
    if (dtype_of(x) == TL_BOOL)
        x = converted(g, x, one_in(&g->dice, 2) ? TL_F32 : TL_I32);
    if (!is_float(x) || x.model.limit <= TAME_LIMIT)
        return x;

    /* A sum is usually near the root of its limit. Scaling first keeps the clamp from hiding it. */
    if (x.model.limit > 8 * TAME_LIMIT && x.model.limit < 0x1p24) {
        value scale = literal(g, x, ldexp(8, -ilogb(x.model.limit) / 2 - 1));
        x = rounded(tl_mul(g->cx, x.tensor, scale.tensor), product_of(x.model, scale.model), 1);
    }
    x = clamped(g, x, TAME_LIMIT);
    if (is_exact(x.model) && x.model.grid < 0x1p-4) {
        x.tensor = tl_round(g->cx, x.tensor);
        x.model.grid = 1;
    }
    return x;
}

value tamed_float(generator *g, value x)
{
    return tamed(g, is_float(x) ? x : converted(g, x, TL_F32));
}

void tame_factors(generator *g, value *a, value *b)
{
    *a = tamed(g, *a);
    *b = tamed(g, converted(g, *b, dtype_of(*a)));
    if (a->model.has_infinity && !is_exact(b->model))
        *a = clamped(g, *a, TAME_LIMIT);
    if (b->model.has_infinity && !is_exact(a->model))
        *b = clamped(g, *b, TAME_LIMIT);
}
