/* Recipes that move elements. */
#include "support/integer.h"
#include "tests/random_graph/recipe.h"

static int random_axis(generator *g, shape s)
{
    return roll(&g->dice, 0, s.count - 1);
}

/* The same elements in new axes, made of the prime factors of the old ones in a new order. */
static shape refactored(generator *g, shape old)
{
    shape s = {.count = roll(&g->dice, 1, 5)};
    for (int axis = 0; axis < s.count; axis++)
        s.at[axis] = 1;
    for (int axis = 0; axis < old.count; axis++) {
        for (tl_extent rest = old.at[axis], factor = 2; rest != 1; factor++) {
            while (rest != 1 && (rest <= 0 || rest % factor == 0)) {
                tl_extent *to = &s.at[random_axis(g, s)];
                tl_tensor *before = tl_extent_value(g->cx, *to);
                tl_tensor *more = tl_extent_value(g->cx, rest <= 0 ? rest : factor);
                *to = tl_as_extent(g->cx, tl_mul(g->cx, before, more));
                rest = rest <= 0 ? 1 : rest / factor;
            }
        }
    }
    return s;
}

value reshape(generator *g, value x)
{
    shape s = shape_of(g, x);
    int first = roll(&g->dice, 0, s.count);
    if (first + 1 < s.count && one_in(&g->dice, 2)) {
        x.tensor = tl_flatten(g->cx, x.tensor, first, roll(&g->dice, first + 1, s.count - 1));
    } else if (first < s.count && s.at[first] == 1) {
        x.tensor = tl_squeeze(g->cx, x.tensor, first);
    } else if (one_in(&g->dice, 6)) {
        x.tensor = tl_unsqueeze(g->cx, x.tensor, first);
    } else {
        s = refactored(g, s);
        x.tensor = tl_reshape(g->cx, x.tensor, INTS(s));
    }
    return x;
}

value permutation(generator *g, value x)
{
    shape order = {.count = tl_rank(x.tensor)};
    for (int axis = 0; axis < order.count; axis++) {
        int other = roll(&g->dice, 0, axis);
        order.at[axis] = order.at[other];
        order.at[other] = axis;
    }
    return order.count < 2 ? NO_VALUE : (value){tl_permute(g->cx, x.tensor, INTS(order)), x.model};
}

value broadcast(generator *g, value x)
{
    int axis = roll(&g->dice, 0, tl_rank(x.tensor));
    x.tensor = tl_unsqueeze(g->cx, x.tensor, axis);
    shape s = shape_of(g, x);
    s.at[axis] = random_extent(g, g->max_elements / elements_in(g, s));
    return (value){tl_expand(g->cx, x.tensor, INTS(s)), x.model};
}

value slice(generator *g, value x)
{
    static const int steps[] = {1, 1, 1, 2, 3, -1, -1, -2};
    shape s = shape_of(g, x);
    if (!s.count)
        return NO_VALUE;
    int axis = random_axis(g, s), step = ONE_OF(&g->dice, steps);
    if (one_in(&g->dice, 5))
        return (value){tl_chunk(g->cx, x.tensor, axis, 3, roll(&g->dice, 0, 2)), x.model};
    int64_t margin = longest(g, s.at[axis]) / 3;
    int64_t low = one_in(&g->dice, 3) ? INT64_MIN : roll(&g->dice, 0, margin);
    int64_t high = one_in(&g->dice, 3) ? INT64_MAX : -1 - roll(&g->dice, 0, margin);
    x.tensor = tl_slice(g->cx, x.tensor, axis, step > 0 ? low : high, step > 0 ? high : low, step);
    return x;
}

value concat(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (!s.count)
        return NO_VALUE;
    tl_tensor *pieces[5];
    int axis = random_axis(g, s), count = roll(&g->dice, 2, 5), own = roll(&g->dice, 0, count - 1);
    int64_t most = longest(g, s.at[axis]) + 2;
    model m = x.model;
    for (int i = 0; i < count; i++) {
        s.at[axis] = one_in(&g->dice, 8) ? 0 : random_extent(g, most);
        value piece = i == own || one_in(&g->dice, 4) ? x : random_leaf(g, dtype_of(x), s);
        pieces[i] = piece.tensor;
        m = either(m, piece.model);
    }
    return (value){tl_concat(g->cx, (tl_list){pieces, count}, axis), m};
}

value pad(generator *g, value x)
{
    shape s = shape_of(g, x), sides[2] = {{.count = s.count}, {.count = s.count}};
    for (int axis = 0; axis < s.count; axis++)
        for (int side = 0; side < 2; side++)
            if (one_in(&g->dice, s.count))
                sides[side].at[axis] = roll(&g->dice, shortest(g, s.at[axis]) >= 2 ? -1 : 0, 3);
    value filler = dtype_of(x) != TL_BOOL && one_in(&g->dice, 2)
                       ? literal(g, x, 0)
                       : random_leaf(g, dtype_of(x), (shape){.count = 0});
    return (value){tl_pad(g->cx, x.tensor, INTS(sides[0]), INTS(sides[1]), filler.tensor),
                   either(x.model, filler.model)};
}

tl_tensor *onto_axis(generator *g, tl_tensor *indices, tl_extent extent, bool from_either_end)
{
    tl_tensor *wide = tl_cast(g->cx, indices, TL_I64), *length = tl_extent_value(g->cx, extent);
    from_either_end &= tl_is_signed(tl_dtype_of(indices));
    return tl_cast(g->cx, (from_either_end ? tl_fmod : tl_remainder)(g->cx, wide, length),
                   from_either_end ? tl_dtype_of(indices) : TL_U64);
}

/* Either side may be x. */
value gather(generator *g, value x)
{
    shape s = shape_of(g, x), other = {.count = roll(&g->dice, 0, 2)};
    if (tl_is_integer(dtype_of(x)) && one_in(&g->dice, 2)) {
        other.count = 2;
        other.at[0] = random_extent(g, 67);
        other.at[1] = random_extent(g, g->max_elements / elements_in(g, s));
        value table = random_leaf(g, random_dtype(g), other);
        if (!shortest(g, other.at[0]))
            return NO_VALUE;
        tl_tensor *rows = onto_axis(g, x.tensor, other.at[0], true);
        return (value){tl_gather(g->cx, table.tensor, rows, 0), table.model};
    }
    if (!s.count)
        return NO_VALUE;
    int axis = random_axis(g, s);
    for (int i = 0; i < other.count; i++)
        other.at[i] = random_extent(g, i ? 5 : 37);
    filling how = {.reach = (int)longest(g, s.at[axis]) + 1, .specials = one_in(&g->dice, 3)};
    value indices = new_leaf(g, (tl_dtype)roll(&g->dice, TL_I8, TL_U64), other, how);
    if (!shortest(g, s.at[axis]))
        return NO_VALUE;
    tl_tensor *inside = onto_axis(g, indices.tensor, s.at[axis], true);
    return (value){tl_gather(g->cx, x.tensor, inside, axis), x.model};
}

/* ---- Index expressions ---- */

/* Mostly inside an axis of the given extent. */
static tl_tensor *random_position(generator *g, tl_tensor *own, tl_list all, tl_extent extent)
{
    tl_context *cx = g->cx;
    tl_tensor *other = all.at[roll(&g->dice, 0, all.count - 1)];
    tl_tensor *number = tl_int(cx, roll(&g->dice, 1, 4)), *size = tl_extent_value(cx, extent);
    switch (roll(&g->dice, 0, 11)) {
    case 0: return tl_sub(cx, tl_add(cx, own, all.at[all.count - 1]), number);
    case 1: return tl_sub(cx, tl_sub(cx, size, number), own);
    case 2: return tl_floor_div(cx, tl_add(cx, own, other), number);
    case 3: return tl_remainder(cx, tl_add(cx, tl_mul(cx, own, number), other), size);
    case 4: return tl_minimum(cx, own, other);
    case 5: return tl_add(cx, tl_mul(cx, own, number), tl_remainder(cx, other, number));
    case 6: return tl_where(cx, tl_lt(cx, own, other), other, number);
    case 7: return other;
    case 8: return all.at[all.count - 1];
    default: return own;
    }
}

static value random_read(generator *g, value x, tl_list indices)
{
    shape s = shape_of(g, x);
    tl_tensor *position[TL_MAX_RANK];
    for (int axis = 0; axis < s.count; axis++)
        position[axis] = random_position(g, indices.at[axis], indices, s.at[axis]);
    return (value){tl_at(g->cx, x.tensor, (tl_list){position, s.count}), x.model};
}

/* Shifts, flips, repeats and masks, with or without a fold over one more index. */
value index_expression(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (!s.count)
        return NO_VALUE;
    bool folds = one_in(&g->dice, 2);
    x = folds ? tamed(g, x) : x;
    s.at[s.count] = random_extent(g, tl_min64(g->max_work / 8 / elements_in(g, s), 67));
    tl_tensor *all[TL_MAX_RANK] = {NULL};
    for (int axis = 0; axis <= s.count; axis++)
        all[axis] = tl_index(g->cx, axis < s.count ? "i" : "k", s.at[axis]);
    tl_list indices = {all, s.count + folds}, k = {all + s.count, 1};

    value element = random_read(g, x, indices);
    if (one_in(&g->dice, 3)) {
        value second = random_read(g, x, indices);
        tl_tensor *below = tl_le(g->cx, all[indices.count - 1], all[0]);
        element.tensor = tl_where(g->cx, below, element.tensor, second.tensor);
    }
    if (folds && one_in(&g->dice, 3)) {
        tl_reducer reducer = one_in(&g->dice, 2) ? TL_MAX : TL_MIN;
        element = folded_extreme(tl_fold(g->cx, reducer, k, element.tensor), element);
    } else if (folds) {
        value weight = random_leaf(g, dtype_of(x), (shape){{s.at[s.count]}, 1});
        weight.tensor = tl_at(g->cx, weight.tensor, k);
        tame_factors(g, &element, &weight);
        value term = rounded(tl_mul(g->cx, element.tensor, weight.tensor),
                             product_of(element.model, weight.model), 1);
        element =
            summed(tl_fold(g->cx, TL_SUM, k, term.tensor), term.model, longest(g, s.at[s.count]));
    }
    return (value){tl_compute(g->cx, (tl_list){all, s.count}, element.tensor), element.model};
}

/* An element made of reads, indices and folds within folds, over the `bound` indices so far. */
static value random_element(generator *g, value x, tl_tensor **indices, int bound, int64_t work)
{
    tl_list all = {indices, bound};
    int choice = roll(&g->dice, 0, work < 2 || bound == TL_MAX_RANK ? 3 : 9);
    if (choice == 0) {
        tl_tensor *index = indices[roll(&g->dice, 0, bound - 1)];
        tl_tensor *digit = tl_remainder(g->cx, index, tl_int(g->cx, 5));
        return rounded(tl_cast(g->cx, digit, dtype_of(x)), (model){.limit = 4, .grid = 1}, 0);
    }
    if (choice <= 3)
        return random_read(g, x, all);
    if (choice <= 5) {
        value a = random_element(g, x, indices, bound, work / 3);
        value b = random_element(g, x, indices, bound, work / 3);
        if (choice == 4)
            return rounded(tl_sub(g->cx, a.tensor, b.tensor), sum_of(a.model, b.model), 1);
        tame_factors(g, &a, &b);
        return rounded(tl_mul(g->cx, a.tensor, b.tensor), product_of(a.model, b.model), 1);
    }
    tl_extent extent = random_extent(g, tl_min64(work, 129));
    int64_t count = longest(g, extent);
    tl_tensor *k = indices[bound] = tl_index(g->cx, "k", extent);
    value term = random_element(g, x, indices, bound + 1, work / (count + 1));
    if (choice > 6)
        return summed(tl_fold(g->cx, TL_SUM, TL_LIST(k), term.tensor), term.model, count);
    return folded_extreme(tl_fold(g->cx, TL_MAX, TL_LIST(k), term.tensor), term);
}

value nested_folds(generator *g, value x)
{
    shape s = shape_of(g, x);
    if (!s.count)
        return NO_VALUE;
    x = tamed(g, x);
    tl_tensor *indices[TL_MAX_RANK] = {NULL};
    for (int axis = 0; axis < s.count; axis++) {
        s.at[axis] = one_in(&g->dice, 3) ? random_extent(g, 17) : s.at[axis];
        indices[axis] = tl_index(g->cx, "i", s.at[axis]);
    }
    value element = random_element(g, x, indices, s.count, g->max_work / 4 / elements_in(g, s));
    return (value){tl_compute(g->cx, (tl_list){indices, s.count}, element.tensor), element.model};
}
