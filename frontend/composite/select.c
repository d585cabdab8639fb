#include "frontend/composite/select.h"

#include "frontend/composite/steps.h"
#include "frontend/dsl/checks.h"

/* A running count gives each position its place. The others go outside, and are dropped. */
tl_tensor *tl_true_positions(tl_context *cx, tl_tensor *mask)
{
    tl_tensor *ones = tl_cast(cx, mask, TL_I64), *i = tl_index(cx, "i", tl_dim(cx, mask, 0));
    tl_extent count = tl_computed_extent(cx, tl_sum(cx, ones, TL_ALL_AXES, false));
    tl_tensor *places = tl_sub(cx, tl_mul(cx, tl_scan(cx, TL_SUM, ones, 0), ones), tl_int(cx, 1));
    tl_tensor *zeros = tl_expand(cx, tl_cast(cx, tl_int(cx, 0), TL_I64), TL_SHAPE(count));
    return tl_scatter_unchecked(cx, NULL, zeros, TL_LIST(i), TL_LIST(tl_at(cx, places, TL_LIST(i))),
                                tl_cast(cx, i, TL_I64));
}

tl_tensor *tl_take(tl_context *cx, tl_tensor *x, tl_tensor *positions, int axis)
{
    tl_position at = tl_indices_of(cx, x);
    at.at[axis] = tl_index(cx, "i", tl_dim(cx, positions, 0));
    tl_position from = at;
    from.at[axis] = tl_at(cx, positions, TL_LIST(at.at[axis]));
    return tl_compute(cx, TL_ITEMS(at), tl_at(cx, x, TL_ITEMS(from)));
}
