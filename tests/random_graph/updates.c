/* Recipes that update a tensor in place. */
#include "support/integer.h"
#include "tests/random_graph/recipe.h"

value scan(generator *g, value x)
{
    if (!tl_rank(x.tensor))
        return NO_VALUE;
    int axis = roll(&g->dice, 0, tl_rank(x.tensor) - 1);
    if (one_in(&g->dice, 3))
        return folded_extreme(tl_scan(g->cx, one_in(&g->dice, 2) ? TL_MAX : TL_MIN, x.tensor, axis),
                              x);
    x = tamed(g, x);
    return summed(tl_scan(g->cx, TL_SUM, x.tensor, axis), x.model,
                  longest(g, tl_dim(g->cx, x.tensor, axis)));
}

value top_k(generator *g, value x)
{
    if (!tl_rank(x.tensor) || !is_exact(x.model))
        return NO_VALUE;
    int axis = roll(&g->dice, 0, tl_rank(x.tensor) - 1);
    int64_t k = roll(&g->dice, 0, tl_min64(shortest(g, tl_dim(g->cx, x.tensor, axis)), 5));
    return (value){.tensor = tl_argtopk(g->cx, x.tensor, k, axis, one_in(&g->dice, 2))};
}

/* Sends the slices of x along one axis, or its single elements, to places that often collide. */
value scatter(generator *g, value x)
{
    tl_context *cx = g->cx;
    shape s = shape_of(g, x), to = s;
    if (!s.count)
        return NO_VALUE;
    int axis = roll(&g->dice, 0, s.count - 1), kind = roll(&g->dice, 0, 2);
    to.at[axis] = random_extent(g, 9);
    if (!shortest(g, to.at[axis]))
        return NO_VALUE;
    x = kind ? tamed(g, x) : x;
    value start = new_leaf(g, dtype_of(x), to, (filling){.reach = 4, .grid = 0.5});

    tl_tensor *indices[TL_MAX_RANK], *position[TL_MAX_RANK];
    for (int i = 0; i < s.count; i++)
        indices[i] = position[i] = tl_index(cx, "i", s.at[i]);
    tl_list all = {indices, s.count};
    bool by_slices = one_in(&g->dice, 2);
    value places =
        new_leaf(g, TL_I32, by_slices ? (shape){{s.at[axis]}, 1} : s, (filling){.reach = 9});
    position[axis] = tl_at(cx, onto_axis(g, places.tensor, to.at[axis], false),
                           by_slices ? (tl_list){&indices[axis], 1} : all);

    tl_tensor *element = tl_at(cx, x.tensor, all);
    tl_list at = {position, s.count};
    model any = either(start.model, x.model);
    if (!kind)
        return (value){tl_scatter(cx, start.tensor, all, at, element), any};
    tl_tensor *result =
        tl_scatter_reduce(cx, kind == 1 ? TL_SUM : TL_MAX, start.tensor, all, at, element);
    return kind == 1 ? summed(result, any, longest(g, s.at[axis]) + 1)
                     : folded_extreme(result, (value){result, any});
}
