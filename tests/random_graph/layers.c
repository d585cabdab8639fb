/* Recipes for what the compiler treats as a network's layers: convolutions,
 * chains of contractions, and projections. */
#include "support/integer.h"
#include "tests/random_graph/recipe.h"

/* ---- Convolutions ---- */

static value without_specials(generator *g, value x)
{
    x = clamped(g, x, TAME_LIMIT);
    x.tensor = tl_where(g->cx, tl_isnan(g->cx, x.tensor), tl_float(g->cx, 0), x.tensor);
    return x;
}

value finite_unless_strict(generator *g, value x)
{
    return g->graph->strict || !is_float(x) ? x : without_specials(g, x);
}

value convolved(generator *g, tl_tensor *tensor, model term, int64_t count)
{
    enum { WINOGRAD_ROUNDINGS = 64 };
    if (!g->graph->strict)
        term.error += WINOGRAD_ROUNDINGS * precision(TL_F32) * term.limit;
    return summed(tensor, term, count);
}

static value new_filters(generator *g, value x, shape s)
{
    bool is_input = one_in(&g->dice, 3);
    return (is_input ? new_input : new_constant)(g, dtype_of(x), s,
                                                 (filling){.reach = 2, .grid = 0.5});
}

/* Where a tap lies. Sets the extent of the result's axis. */
static tl_tensor *slide(generator *g, tl_extent extent, bool is_plain, tl_tensor **place,
                        tl_tensor **tap, int64_t *taps)
{
    static const int scales[] = {1, 1, 1, 1, 2, -1, -1, 0};
    tl_context *cx = g->cx;
    int stride = is_plain ? 1 : ONE_OF(&g->dice, scales);
    int dilation = is_plain ? 1 : ONE_OF(&g->dice, scales);
    *taps = is_plain ? 3 : roll(&g->dice, 1, 3);
    int64_t size = longest(g, extent), shift = roll(&g->dice, -3, 2) + (stride < 0 ? size : 0);
    int64_t places = tl_max64(size / (stride == 2 ? 2 : 1) + roll(&g->dice, -3, 2), 1);
    tl_tensor *count = tl_int(cx, places);
    if (g->symbols[0] && one_in(&g->dice, 4))
        count = tl_minimum(cx, count, tl_extent_value(cx, g->symbols[0]));
    *place = tl_index(cx, "y", tl_as_extent(cx, count));
    *tap = tl_index(cx, "r", *taps);
    tl_tensor *start = tl_add(cx, tl_mul(cx, *place, tl_int(cx, stride)), tl_int(cx, shift));
    return tl_add(cx, start, tl_mul(cx, *tap, tl_int(cx, dilation)));
}

static void shuffle(generator *g, tl_tensor **items, int count)
{
    for (int i = 1; i < count; i++) {
        int other = roll(&g->dice, 0, i);
        tl_tensor *item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

/* As an index expression: flipped, cropped, on a diagonal, and with its axes in any order. */
value written_convolution(generator *g, value x)
{
    tl_context *cx = g->cx;
    shape s = shape_of(g, x);
    if (s.count != 4 || s.at[1] <= 0)
        return NO_VALUE;
    int64_t filters = one_in(&g->dice, 3) ? roll(&g->dice, 8, 15) : roll(&g->dice, 16, 40);
    if (elements_in(g, s) * filters * 4 > g->max_work)
        return NO_VALUE;
    x = finite_unless_strict(g, tamed(g, x));
    bool is_plain = one_in(&g->dice, 2);
    tl_tensor *n = tl_index(cx, "n", s.at[0]), *o = tl_index(cx, "o", filters);
    tl_tensor *c = tl_index(cx, "c", s.at[1] + (one_in(&g->dice, 6) ? roll(&g->dice, -1, 1) : 0));
    tl_tensor *kept[] = {n, o, NULL, NULL}, *folded[] = {c, NULL, NULL}, *at[] = {n, c, NULL, NULL};
    shape filter = {{filters, s.at[1]}, 4};
    for (int axis = 2; axis < 4; axis++)
        at[axis] = slide(g, s.at[axis], is_plain, &kept[axis], &folded[axis - 1], &filter.at[axis]);
    tl_tensor *in_filter[] = {o, c, folded[1], folded[2]},
              *all[] = {n, c, kept[2], kept[3], folded[1], folded[2], tl_int(cx, 1)};
    if (one_in(&g->dice, 4)) {
        int axis = roll(&g->dice, 0, 3);
        at[axis] = ONE_OF(&g->dice, all);
    }
    if (one_in(&g->dice, 5)) {
        int axis = roll(&g->dice, 1, 3);
        in_filter[axis] = ONE_OF(&g->dice, all);
    }

    value weight = new_filters(g, x, filter);
    tl_tensor *factors[] = {tl_at(cx, x.tensor, (tl_list){at, 4}),
                            tl_at(cx, weight.tensor, (tl_list){in_filter, 4})};
    shuffle(g, factors, 2);
    shuffle(g, folded, 3);
    shuffle(g, kept, one_in(&g->dice, 3) ? 4 : 0);
    value term = rounded(tl_mul(cx, factors[0], factors[1]), product_of(x.model, weight.model), 1);
    tl_tensor *sum = tl_fold(cx, TL_SUM, (tl_list){folded, 3}, term.tensor);
    return convolved(g, tl_compute(cx, (tl_list){kept, 4}, sum), term.model, 9 * (s.at[1] + 1));
}

value layer(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (s.count != 4 || s.at[1] <= 0 || shortest(g, s.at[2]) < 3 || shortest(g, s.at[3]) < 3)
        return NO_VALUE;
    int64_t filters = one_in(&g->dice, 3) ? s.at[1] : roll(&g->dice, 8, 40);
    int64_t side = one_in(&g->dice, 4) ? 1 : 3, stride = one_in(&g->dice, 5) ? 2 : 1;
    if (elements_in(g, s) * filters * side * side > g->max_work)
        return NO_VALUE;
    x = finite_unless_strict(g, tamed(g, x));
    value weight = new_filters(g, x, (shape){{filters, s.at[1], side, side}, 4});
    int64_t padding = roll(&g->dice, 0, side - 1);
    tl_window window = {.stride = TL_INTS(stride, stride), .pad_before = TL_INTS(padding, padding)};
    return convolved(g, tl_conv(g->cx, x.tensor, weight.tensor, NULL, 1, &window),
                     product_of(x.model, weight.model), s.at[1] * side * side);
}

/* ---- Chains ---- */

/* Now and then it is the same all along one axis, which fusion only finds out late. */
static value operand(generator *g, tl_dtype dtype, shape s)
{
    shape stored = s;
    if (one_in(&g->dice, 5))
        stored.at[roll(&g->dice, 0, s.count - 1)] = 1;
    value x = new_input(g, dtype, stored, (filling){.reach = 2, .grid = 0.5});
    return (value){tl_expand(g->cx, x.tensor, INTS(s)), x.model};
}

static value times_input(generator *g, value x, tl_extent width)
{
    shape s = shape_of(g, x);
    tl_extent depth = s.at[s.count - 1];
    bool is_stored_across = one_in(&g->dice, 2);
    s.count = s.count > 2 && !one_in(&g->dice, 4) ? s.count - 2 : 0;
    s.at[s.count++] = is_stored_across ? width : depth;
    s.at[s.count++] = is_stored_across ? depth : width;
    x = tamed(g, x);
    value y = operand(g, dtype_of(x), s);
    if (is_stored_across)
        y.tensor = tl_transpose(g->cx, y.tensor, -1, -2);
    return summed(tl_matmul(g->cx, x.tensor, y.tensor), product_of(x.model, y.model),
                  longest(g, depth));
}

/* Subtracts from each row something that follows from the whole row of `source`. */
static value less_row_summary(generator *g, value x, value source)
{
    x = tamed(g, x);
    source = converted(g, tamed(g, source), dtype_of(x));
    value summary = folded_extreme(tl_max(g->cx, source.tensor, TL_INTS(-1), true), source);
    if (is_exact(source.model) && one_in(&g->dice, 2)) {
        tl_tensor *place = tl_argmax(g->cx, source.tensor, -1, true);
        summary = rounded(tl_cast(g->cx, tl_remainder(g->cx, place, tl_int(g->cx, 5)), dtype_of(x)),
                          (model){.limit = 4, .grid = 1}, 0);
    }
    summary = tamed(g, summary);
    return rounded(tl_sub(g->cx, x.tensor, summary.tensor), sum_of(x.model, summary.model), 1);
}

static value centred(generator *g, value x)
{
    return less_row_summary(g, x, x);
}

static bool has_same_rows(generator *g, value a, value b)
{
    shape first = shape_of(g, a), second = shape_of(g, b);
    bool same = first.count == second.count;
    for (int axis = 0; same && axis < first.count - 1; axis++)
        same = first.at[axis] == second.at[axis];
    return same;
}

/* A product, a few steps that mostly keep to its rows, and a second product. */
value chain(generator *g, value x)
{
    static recipe *const steps[] = {
        softmax,    softmax,   softmax,   norm,   norm,   centred,          centred,    centred,
        arithmetic, selection, extreme,   pad,    slice,  concat,           conversion, gather,
        reshape,    broadcast, reduction, argmax, matmul, index_expression, permutation};
    shape s = shape_of(g, x);
    if (s.count < 2 || s.count > 4)
        return NO_VALUE;
    int64_t rows = elements_in(g, (shape){{s.at[0], s.at[1], s.at[2]}, s.count - 1});
    int64_t most = tl_min64(g->max_elements / rows, g->max_work / 4 / elements_in(g, s));
    if (most < 8)
        return NO_VALUE;
    tl_extent length = roll(&g->dice, 8, tl_min64(most, one_in(&g->dice, 6) ? 2500 : 150));
    if (g->symbols[0] && longest(g, g->symbols[0]) <= most && one_in(&g->dice, 2))
        length = g->symbols[0];
    value first = times_input(g, one_in(&g->dice, 4) ? operand(g, dtype_of(x), s) : x, length);
    bool attends = one_in(&g->dice, 3);
    value y = first;
    for (int left = roll(&g->dice, 0, attends ? 1 : 3); left > 0; left--) {
        value next = ONE_OF(&g->dice, steps)(g, y);
        if (is_worth_keeping(g, next) && tl_rank(next.tensor) >= 2)
            y = next;
    }
    if (tl_context_status(g->cx) != TL_OK)
        return NO_VALUE;
    y = attends ? softmax_over(g, tamed_float(g, y), -1, false) : y;
    int64_t depth = longest(g, tl_dim(g->cx, y.tensor, -1));
    value result = times_input(g, y, roll(&g->dice, 2, tl_max64(tl_min64(depth, 40), 2)));
    if (one_in(&g->dice, 6) && has_same_rows(g, result, first))
        result = less_row_summary(g, result, one_in(&g->dice, 2) ? first : y);
    if (one_in(&g->dice, 5))
        result.tensor = tl_transpose(g->cx, result.tensor, -1, -2);
    return result;
}

/* ---- Projections ---- */

static value projection(generator *g, value x, tl_extent width, bool is_constant)
{
    tl_extent depth = tl_dim(g->cx, x.tensor, -1);
    bool is_stored_across = one_in(&g->dice, 2);
    shape s = {{is_stored_across ? width : depth, is_stored_across ? depth : width}, 2};
    value weight = (is_constant ? new_constant : new_input)(g, dtype_of(x), s,
                                                            (filling){.reach = 2, .grid = 0.5});
    if (is_stored_across)
        weight.tensor = tl_transpose(g->cx, weight.tensor, 0, 1);
    tl_tensor *product = tl_matmul(g->cx, x.tensor, weight.tensor);
    model term = product_of(x.model, weight.model);
    value y = is_constant ? weighted(g, product, term, longest(g, depth))
                          : summed(product, term, longest(g, depth));
    if (one_in(&g->dice, 2))
        return y;
    value bias =
        new_constant(g, dtype_of(x), (shape){{width}, 1}, (filling){.reach = 4, .grid = 0.5});
    return rounded(tl_add(g->cx, y.tensor, bias.tensor), sum_of(y.model, bias.model), 1);
}

/* Products of x as it lies in memory, with rows that TMA can read. Two of them may run together. */
value projections(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (s.count < 2 || s.at[s.count - 1] <= 0 || !is_float(x) || x.model.limit > TAME_LIMIT)
        return NO_VALUE;
    int64_t most = tl_min64(g->max_work / elements_in(g, s), 280) / 8;
    if (most < 1)
        return NO_VALUE;
    tl_extent width = 8 * (int64_t)roll(&g->dice, (most + 1) / 2, most);
    bool is_constant = one_in(&g->dice, 2);
    value first = projection(g, x, width, is_constant);
    if (one_in(&g->dice, 2))
        return first;
    value second = projection(g, x, width, is_constant);
    return (value){tl_concat(g->cx, TL_LIST(first.tensor, second.tensor), -1),
                   either(first.model, second.model)};
}
