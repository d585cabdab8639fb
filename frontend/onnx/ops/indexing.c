/* Operators that choose elements by their positions. */
#include <inttypes.h>

#include "frontend/onnx/ops/formula.h"

static tl_tensor *indices_arg(tl_onnx_call *call, int least_rank, int most_rank)
{
    tl_tensor *indices = tl_onnx_ranked_arg(call, 1, least_rank, most_rank);
    tl_dtype dtype = tl_dtype_of(indices);
    if (dtype != TL_I32 && dtype != TL_I64)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the indices must be i32 or i64, not %s",
                       tl_dtype_name(dtype));
    return indices;
}

/* What GatherElements and ScatterElements share: an index on one axis for each position. */
typedef struct element_indices {
    tl_tensor *data, *indices;
    int axis;
} element_indices;

static element_indices read_element_indices(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *data = tl_onnx_arg(call, 0);
    int rank = tl_rank(data), axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), rank);
    tl_tensor *indices = indices_arg(call, rank, rank);
    for (int d = 0; d < rank; d++) {
        tl_extent has = tl_dim(cx, data, d), wanted = tl_dim(cx, indices, d);
        if (d != axis && has >= 0 && wanted > has)
            tl_onnx_refuse(call, TL_ERR_SHAPE,
                           "axis %d has size %" PRId64 " in the indices, but only %" PRId64
                           " in the data",
                           d, wanted, has);
    }
    return (element_indices){data, tl_onnx_from_front(cx, indices, data, axis), axis};
}

static tl_tensor *gather_elements(tl_onnx_call *call)
{
    element_indices e = read_element_indices(call);
    return tl_onnx_take_along(call->cx, e.data, e.indices, e.axis);
}

/* The last axis of `indices` holds positions on the axes of the data from `first` on. This gives
 * one tensor for each of those axes, in the shape of the other axes of `indices`. */
static tl_list unpack_positions(tl_onnx_call *call, tl_tensor *indices, tl_tensor *data, int first)
{
    tl_context *cx = call->cx;
    tl_extent count = tl_dim(cx, indices, -1);
    if (count < 0 || count > tl_rank(data) - first)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the last axis of the indices must have a fixed size of at most %d",
                       tl_rank(data) - first);
    tl_tensor **positions = TL_NEW(call->arena, tl_tensor *, count);
    for (int k = 0; k < count; k++) {
        tl_tensor *column = tl_squeeze(cx, tl_slice(cx, indices, -1, k, k + 1, 1), -1);
        positions[k] = tl_onnx_from_front(cx, column, data, first + k);
    }
    return (tl_list){positions, (int)count};
}

static tl_tensor *gather_nd(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *data = tl_onnx_arg(call, 0), *indices = indices_arg(call, 1, TL_MAX_RANK);
    int64_t batch = tl_onnx_attr_int(call, "batch_dims", 0);
    if (batch < 0 || batch >= tl_rank(data) || batch >= tl_rank(indices))
        tl_onnx_refuse(call, TL_ERR_ARGUMENT,
                       "batch_dims is %" PRId64 ", but the data has %d axes and the indices %d",
                       batch, tl_rank(data), tl_rank(indices));
    tl_list positions = unpack_positions(call, indices, data, (int)batch);
    tl_onnx_position outer = tl_onnx_indices(cx, indices), from = tl_onnx_indices(cx, data);
    outer.count--;
    TL_VEC(tl_tensor *) to = {0};
    for (int d = 0; d < outer.count; d++)
        TL_PUSH(call->arena, &to, outer.at[d]);
    for (int d = 0; d < from.count; d++) {
        if (d < batch)
            from.at[d] = outer.at[d];
        else if (d < batch + positions.count)
            from.at[d] = tl_at(cx, positions.at[d - batch], TL_ITEMS(outer));
        else
            TL_PUSH(call->arena, &to, from.at[d]);
    }
    return tl_compute(cx, TL_ITEMS(to), tl_at(cx, data, TL_ITEMS(from)));
}

/* 0, 1, ... as an i64 vector. */
static tl_tensor *count_up(tl_context *cx, tl_extent extent)
{
    tl_tensor *i = tl_index(cx, "i", extent);
    return tl_compute(cx, TL_LIST(i), i);
}

static tl_tensor *one_hot(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *indices = tl_onnx_arg(call, 0), *values = tl_onnx_ranked_arg(call, 2, 1, 1);
    int rank = tl_rank(indices) + 1;
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -1), rank);
    double depth = tl_onnx_arg_number(call, 1);
    if (!(depth >= 0 && depth < 0x1p52))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "the depth cannot be %g", depth);
    if (tl_dim(cx, values, 0) != 2)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input 2 must hold two values, off and on");
    tl_tensor *classes = count_up(cx, (tl_extent)depth);
    if (call->opset >= 11)
        indices = tl_onnx_from_front(cx, indices, classes, 0);
    tl_tensor *hot = tl_eq(cx, tl_unsqueeze(cx, tl_cast(cx, indices, TL_I64), axis),
                           tl_onnx_along(cx, classes, axis, rank));
    return tl_where(cx, hot, tl_at(cx, values, TL_LIST(tl_int(cx, 1))),
                    tl_at(cx, values, TL_LIST(tl_int(cx, 0))));
}

/* Which diagonal each element of a matrix lies on: 0 is the main one, and 1 the next above it. */
static tl_tensor *diagonals(tl_context *cx, tl_extent rows, tl_extent columns)
{
    tl_tensor *i = tl_index(cx, "i", rows), *j = tl_index(cx, "j", columns);
    return tl_compute(cx, TL_LIST(i, j), tl_sub(cx, j, i));
}

static tl_tensor *eye_like(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_shape shape = tl_onnx_arg_shape(call, 0);
    if (shape.count != 2)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input 0 has %d axes, but must have 2", shape.count);
    tl_tensor *on = tl_eq(cx, diagonals(cx, shape.at[0], shape.at[1]),
                          tl_int(cx, tl_onnx_attr_int(call, "k", 0)));
    return tl_cast(cx, on, tl_onnx_attr_dtype(call, "dtype", tl_onnx_arg_dtype(call, 0)));
}

static tl_tensor *trilu(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, 2, TL_MAX_RANK);
    tl_tensor *k = tl_onnx_has_arg(call, 1) ? tl_onnx_scalar_arg(call, 1) : tl_int(cx, 0);
    tl_tensor *diagonal = diagonals(cx, tl_dim(cx, x, -2), tl_dim(cx, x, -1));
    tl_tensor *kept = (tl_onnx_attr_int(call, "upper", 1) ? tl_ge : tl_le)(cx, diagonal, k);
    return tl_where(cx, kept, x, tl_int(cx, 0));
}

const tl_onnx_rule tl_onnx_indexing_rules[] = {
    {"EyeLike", eye_like, .unread = TL_ARG(0)},
    {"GatherElements", .build = gather_elements},
    {"GatherND", .build = gather_nd},
    {"OneHot", one_hot, .known = TL_ARG(1)},
    {"Trilu", .build = trilu},
    {0},
};
