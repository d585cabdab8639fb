#include "frontend/composite/steps.h"

#include "ir/core/node.h"

tl_position tl_indices_of(tl_context *cx, tl_tensor *x)
{
    tl_position position = {.count = tl_rank(x)};
    for (int d = 0; d < position.count; d++)
        position.at[d] = tl_index(cx, "i", tl_dim(cx, x, d));
    return position;
}

tl_tensor *tl_length(tl_context *cx, tl_tensor *x, int axis)
{
    return tl_extent_value(cx, tl_dim(cx, x, axis));
}

tl_extent tl_block_count(tl_context *cx, tl_extent extent, int64_t block)
{
    tl_tensor *padded = tl_add(cx, tl_extent_value(cx, extent), tl_int(cx, block - 1));
    return tl_as_extent(cx, tl_floor_div(cx, padded, tl_int(cx, block)));
}

tl_tensor *tl_along(tl_context *cx, tl_tensor *values, int axis, int rank)
{
    for (int d = axis + 1; d < rank; d++)
        values = tl_unsqueeze(cx, values, -1);
    return values;
}

tl_tensor *tl_repeat(tl_context *cx, tl_tensor *x, int axis, tl_tensor *times, tl_extent extent)
{
    tl_position to = tl_indices_of(cx, x), from = to;
    to.at[axis] = tl_index(cx, "i", extent);
    from.at[axis] = tl_floor_div(cx, to.at[axis], times);
    return tl_compute(cx, TL_ITEMS(to), tl_at(cx, x, TL_ITEMS(from)));
}

tl_tensor *tl_shared(tl_context *cx, tl_list indices, tl_tensor *scalar)
{
    return tl_at(cx, tl_compute(cx, indices, scalar), indices);
}

tl_tensor *tl_widened(tl_context *cx, tl_tensor *x)
{
    tl_dtype dtype = tl_dtype_of(x);
    return tl_cast(cx, x, dtype == TL_F64 || !tl_is_float(dtype) ? TL_F64 : TL_F32);
}

tl_tensor *tl_row(tl_context *cx, tl_tensor *x, tl_tensor *number)
{
    tl_position at = tl_indices_of(cx, x);
    at.at[0] = number;
    return tl_compute(cx, (tl_list){at.at + 1, at.count - 1},
                      tl_at(cx, x, (tl_list){at.at, at.count}));
}
