/* Recipes that fold: reductions, norms, contractions and windows. */
#include "support/integer.h"
#include "tests/random_graph/recipe.h"

#include <stdio.h>

static value averaged(tl_tensor *tensor, model m, int64_t count)
{
    model mean = {.limit = m.limit, .error = slack(m), .has_infinity = m.has_infinity};
    return rounded(tensor, mean, fold_roundings(count));
}

value reduction(generator *g, value x)
{
    shape s = shape_of(g, x), axes = {.count = 0};
    int64_t count = 1;
    int certain = s.count ? roll(&g->dice, 0, s.count - 1) : 0;
    for (int axis = 0; axis < s.count; axis++) {
        if (axis == certain || one_in(&g->dice, 4)) {
            axes.at[axes.count++] = axis;
            count *= longest(g, s.at[axis]);
        }
    }
    bool keep = one_in(&g->dice, 2);
    switch (roll(&g->dice, 0, 7)) {
    case 0:
    case 1: return folded_extreme(tl_max(g->cx, x.tensor, INTS(axes), keep), x);
    case 2: return folded_extreme(tl_min(g->cx, x.tensor, INTS(axes), keep), x);
    case 3:
        x = tamed_float(g, x);
        return averaged(tl_mean(g->cx, x.tensor, INTS(axes), keep), x.model, count);
    case 4:
        /* Signs for floats and odd numbers for integers, whose products stay interesting. */
        if (!is_exact(x.model) || dtype_of(x) == TL_BOOL)
            return NO_VALUE;
        x.tensor = is_float(x) ? tl_sign(g->cx, tl_add(g->cx, x.tensor, tl_float(g->cx, 0.125)))
                               : tl_or(g->cx, x.tensor, tl_int(g->cx, 1));
        return rounded(tl_prod(g->cx, x.tensor, INTS(axes), keep),
                       (model){.limit = 1, .grid = 1, .loose_zero = true}, 0);
    default:
        x = tamed(g, x);
        return summed(tl_sum(g->cx, x.tensor, INTS(axes), keep), x.model, count);
    }
}

static int late_axis(generator *g, value x)
{
    return one_in(&g->dice, 2) ? tl_rank(x.tensor) - 1 : roll(&g->dice, 0, tl_rank(x.tensor) - 1);
}

value argmax(generator *g, value x)
{
    if (!tl_rank(x.tensor) || !is_exact(x.model))
        return NO_VALUE;
    int axis = late_axis(g, x);
    bool keep = one_in(&g->dice, 2), is_max = one_in(&g->dice, 2);
    return (value){.tensor = (is_max ? tl_argmax : tl_argmin)(g->cx, x.tensor, axis, keep)};
}

value softmax_over(generator *g, value x, int axis, bool is_log)
{
    int64_t count = longest(g, tl_dim(g->cx, x.tensor, axis));
    double roundings = 4 * TAME_LIMIT + fold_roundings(count);
    double error = 3 * slack(x.model) + roundings * precision(dtype_of(x));
    if (!is_log)
        return rounded(tl_softmax(g->cx, x.tensor, axis), (model){.limit = 1, .relative = error},
                       0);
    model m = {.limit = 2 * x.model.limit + log((double)count + 1), .error = error};
    m.has_infinity = x.model.has_infinity;
    return rounded(tl_log_softmax(g->cx, x.tensor, axis), m, 4);
}

value softmax(generator *g, value x)
{
    if (!tl_rank(x.tensor))
        return NO_VALUE;
    int axis = late_axis(g, x);
    x = tamed_float(g, x);
    return softmax_over(g, x, axis, one_in(&g->dice, 3));
}

static value small_leaf(generator *g, value like, shape s)
{
    return new_leaf(g, dtype_of(like), s, (filling){.reach = 4, .grid = 0.5});
}

/* An epsilon of 1 keeps the slope low even where a row is constant. */
value norm(generator *g, value x)
{
    shape s = shape_of(g, x), row = {.count = 0};
    if (!s.count)
        return NO_VALUE;
    int first = late_axis(g, x), which = roll(&g->dice, s.count > 1 ? 0 : 1, 4);
    for (int axis = which ? first : 1; axis < (which ? s.count : 2); axis++)
        row.at[row.count++] = s.at[axis];
    x = tamed_float(g, x);
    value gain = small_leaf(g, x, row), bias = small_leaf(g, x, row);

    model m = {.limit = 2 * (x.model.limit + 2), .has_infinity = x.model.has_infinity};
    if (!which) {
        tl_tensor *variance = tl_abs(g->cx, gain.tensor);
        m = sum_of(m, bias.model);
        m.error = 2 * slack(x.model);
        return rounded(
            tl_batch_norm(g->cx, x.tensor, bias.tensor, variance, gain.tensor, bias.tensor, 1), m,
            8);
    }
    double drift = slack(x.model) + fold_roundings(elements_in(g, row)) * precision(dtype_of(x));
    m.error = (2 + 2 * m.limit) * drift;
    tl_tensor *scale = one_in(&g->dice, 4) ? NULL : gain.tensor;
    tl_tensor *result = which == 1 ? tl_rms_norm(g->cx, x.tensor, first, scale, 1)
                                   : tl_layer_norm(g->cx, x.tensor, first, scale, bias.tensor, 1);
    return rounded(result, sum_of(product_of(m, gain.model), bias.model), 8);
}

/* ---- Contractions ---- */

/* The size of a new axis, when each step along it costs `work` and adds `elements`. */
static tl_extent affordable(generator *g, int64_t work, int64_t elements)
{
    return random_extent(g, tl_min64(g->max_work / work, g->max_elements / tl_max64(elements, 1)));
}

static tl_tensor *swap_last_axes(generator *g, tl_tensor *x)
{
    return tl_rank(x) < 2 ? x : tl_transpose(g->cx, x, -1, -2);
}

value matmul(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (!s.count)
        return NO_VALUE;
    x = tamed(g, x);
    tl_extent inner = s.at[s.count - 1];
    int64_t depth = longest(g, inner), size = elements_in(g, s);
    tl_extent width = affordable(g, size, tl_max64(size / tl_max64(depth, 1), depth / 4));

    s.count = s.count > 2 && one_in(&g->dice, 2) ? s.count - 2 : 0;
    shape other = narrowed(g, s);
    bool is_stored_across = one_in(&g->dice, 3), is_vector = one_in(&g->dice, 10);
    other.at[other.count++] = is_stored_across ? width : inner;
    other.at[other.count++] = is_stored_across ? inner : width;
    value y = random_leaf(g, dtype_of(x), is_vector ? (shape){{inner}, 1} : other);
    tame_factors(g, &x, &y);
    if (is_stored_across)
        y.tensor = swap_last_axes(g, y.tensor);

    model term = product_of(x.model, y.model);
    if (one_in(&g->dice, 5)) {
        tl_tensor *left = swap_last_axes(g, y.tensor);
        return weighted(g, tl_matmul(g->cx, left, swap_last_axes(g, x.tensor)), term, depth);
    }
    if (is_vector || one_in(&g->dice, 2))
        return weighted(g, tl_matmul(g->cx, x.tensor, y.tensor), term, depth);
    value bias = small_leaf(g, x, (shape){{width}, 1});
    tl_tensor *result = tl_addmm(g->cx, bias.tensor, x.tensor, y.tensor, 1, 1);
    return weighted(g, result, either(term, bias.model), depth + 1);
}

/* Labels, in a random order. */
typedef struct subscripts {
    char letters[TL_MAX_RANK + 1];
    shape shape;
} subscripts;

static void add_label(generator *g, subscripts *to, int label, tl_extent extent)
{
    int end = to->shape.count++, at = one_in(&g->dice, 2) ? end : roll(&g->dice, 0, end);
    to->letters[end] = to->letters[at];
    to->shape.at[end] = to->shape.at[at];
    to->letters[at] = (char)('a' + label);
    to->shape.at[at] = extent;
}

/* Each axis of x is summed or kept, and shared with the other operand or not. */
value einsum(generator *g, value x)
{
    shape s = shape_of(g, x);
    subscripts other = {.shape.count = 0}, result = other;
    int64_t depth = 1, work = elements_in(g, s);
    for (int axis = 0; axis < s.count; axis++) {
        bool is_summed = one_in(&g->dice, 2);
        if (one_in(&g->dice, 4) != is_summed)
            add_label(g, &other, axis, s.at[axis]);
        if (is_summed)
            depth *= longest(g, s.at[axis]);
        else
            add_label(g, &result, axis, s.at[axis]);
    }
    for (int label = s.count + roll(&g->dice, 0, 2); label-- > s.count;) {
        int64_t size = tl_max64(elements_in(g, result.shape), elements_in(g, other.shape));
        tl_extent extent = affordable(g, work, size);
        work *= tl_max64(longest(g, extent), 1);
        add_label(g, &other, label, extent);
        add_label(g, &result, label, extent);
    }
    x = tamed(g, x);
    value y = random_leaf(g, dtype_of(x), other.shape);
    tame_factors(g, &x, &y);
    char equation[4 * TL_MAX_RANK];
    snprintf(equation, sizeof equation, "%.*s,%s->%s", s.count, "abcdefgh", other.letters,
             result.letters);
    return weighted(g, tl_einsum(g->cx, equation, TL_LIST(x.tensor, y.tensor)),
                    product_of(x.model, y.model), depth);
}

/* x serves as queries, keys and values. */
value attention(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (s.count < 2)
        return NO_VALUE;
    int64_t rows = longest(g, s.at[s.count - 2]), depth = longest(g, s.at[s.count - 1]);
    if (elements_in(g, s) * rows > g->max_work)
        return NO_VALUE;
    x = clamped(g, tamed_float(g, x), 2);
    value scores = summed(tl_matmul(g->cx, x.tensor, swap_last_axes(g, x.tensor)),
                          product_of(x.model, x.model), depth);
    value weights = softmax_over(g, tamed(g, scores), -1, false);
    /* The weights add up to 1, so the whole sum is no larger than one term's bound. */
    return averaged(tl_matmul(g->cx, weights.tensor, x.tensor), product_of(weights.model, x.model),
                    rows);
}

/* ---- Windows ---- */

typedef struct sliding {
    shape size, stride, dilation, before, after;
    int64_t taps;
} sliding;

/* A window that fits in every run, and always covers some of the input unless it is dilated. */
static sliding random_window(generator *g, shape s)
{
    shape none = {.count = s.count - 2};
    sliding w = {none, none, none, none, none, 1};
    bool is_plain = one_in(&g->dice, 2);
    for (int axis = 0; axis < none.count; axis++) {
        int64_t extent = shortest(g, s.at[2 + axis]);
        int64_t size = is_plain ? 3 : roll(&g->dice, 1, none.count > 2 ? 2 : 5);
        w.stride.at[axis] = roll(&g->dice, 1, is_plain ? 1 : 3);
        w.dilation.at[axis] = !is_plain && one_in(&g->dice, 4) ? 2 : 1;
        w.before.at[axis] = is_plain ? 1 : roll(&g->dice, 0, size / 2);
        w.after.at[axis] = is_plain ? 1 : roll(&g->dice, 0, size / 2);
        int64_t room = extent + w.before.at[axis] + w.after.at[axis];
        if ((size - 1) * w.dilation.at[axis] >= room)
            size = 1, w.before.at[axis] = w.after.at[axis] = 0;
        w.taps *= w.size.at[axis] = size;
    }
    return w;
}

static tl_window window_of(const sliding *w)
{
    return (tl_window){.stride = INTS(w->stride),
                       .dilation = INTS(w->dilation),
                       .pad_before = INTS(w->before),
                       .pad_after = INTS(w->after)};
}

value convolution(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (s.count < 3 || s.count > 5)
        return NO_VALUE;
    sliding w = random_window(g, s);
    tl_extent channels = s.at[1];
    int64_t groups =
        channels > 0 && one_in(&g->dice, 3) ? tl_gcd(channels, roll(&g->dice, 0, 4)) : 1;
    int64_t size = elements_in(g, s), depth = longest(g, channels) / groups;

    shape filter = {{affordable(g, size * w.taps, size / tl_max64(depth, 1)), channels}, 2};
    if (groups > 1) {
        filter.at[0] = groups * tl_min64(longest(g, filter.at[0]), roll(&g->dice, 1, 9));
        filter.at[1] = depth;
    }
    for (int axis = 0; axis < w.size.count; axis++)
        filter.at[filter.count++] = w.size.at[axis];
    x = tamed(g, x);
    value weight = random_leaf(g, dtype_of(x), filter);
    tame_factors(g, &x, &weight);
    x = finite_unless_strict(g, x);
    weight = finite_unless_strict(g, weight);
    value bias = small_leaf(g, x, (shape){{filter.at[0]}, 1});
    tl_window window = window_of(&w);
    tl_tensor *result = tl_conv(g->cx, x.tensor, weight.tensor,
                                one_in(&g->dice, 3) ? NULL : bias.tensor, groups, &window);
    return convolved(g, result, either(product_of(x.model, weight.model), bias.model),
                     depth * w.taps + 1);
}

value pool(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (s.count < 3 || s.count > 5)
        return NO_VALUE;
    sliding w = random_window(g, s);
    tl_window window = window_of(&w);
    window.ceil_mode = one_in(&g->dice, 3);
    int which = roll(&g->dice, 0, 4);
    if (which < 2)
        return folded_extreme(tl_max_pool(g->cx, x.tensor, INTS(w.size), &window), x);
    x = tamed_float(g, x);
    window.count_padding = which == 2;
    if (which < 4)
        return averaged(tl_avg_pool(g->cx, x.tensor, INTS(w.size), &window), x.model, w.taps);
    s.at[0] = s.at[1] = 1;
    return averaged(tl_adaptive_avg_pool(g->cx, x.tensor, INTS(w.size)), x.model,
                    elements_in(g, s));
}
