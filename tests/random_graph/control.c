/* Loops and branches that hand a value on unchanged, so that its model still holds. They cut the
 * graph into stages at that value. */
#include "tests/random_graph/recipe.h"

static tl_tensor *reversed(tl_context *cx, tl_tensor *x)
{
    return tl_rank(x) ? tl_slice(cx, x, -1, -1, INT64_MIN, -1) : x;
}

static void reverse_state(void *user, tl_context *cx, tl_iteration *now)
{
    (void)user;
    now->state[0] = reversed(cx, now->state[0]);
}

static void reverse_unless(void *x, tl_context *cx, bool condition, tl_tensor **values)
{
    values[0] = condition ? x : reversed(cx, x);
}

value through_control(generator *g, value x)
{
    tl_context *cx = g->cx;
    tl_tensor *is_nan = tl_cast(cx, tl_isnan(cx, tl_cast(cx, x.tensor, TL_F32)), TL_I32);
    tl_tensor *holds = tl_ge(cx, tl_sum(cx, is_nan, TL_ALL_AXES, false), tl_int(cx, 0));
    value y = x;
    if (g->graph->seed % 2)
        tl_branch(cx, holds, reverse_unless, x.tensor, 1, &y.tensor);
    else
        tl_loop(cx,
                TL_LOOP_OPTIONS(.count = tl_int(cx, 2 * (int64_t)(g->graph->seed % 3)),
                                .initial = TL_LIST(x.tensor), .body = reverse_state),
                &y.tensor);
    return y;
}
