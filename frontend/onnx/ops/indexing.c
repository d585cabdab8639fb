/* Operators that choose elements by their positions. */
#include <inttypes.h>

#include "frontend/dsl/checks.h"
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
    for (int d = 0; d < rank; d++)
        if (d != axis)
            tl_assume_at_most(cx, tl_format(call->arena, "axis %d of the indices and the data", d),
                              tl_dim(cx, indices, d), tl_dim(cx, data, d));
    tl_check_indices(cx, indices, data, axis);
    return (element_indices){data, tl_onnx_from_front(cx, indices, data, axis), axis};
}

static tl_tensor *gather_elements(tl_onnx_call *call)
{
    element_indices e = read_element_indices(call);
    return tl_onnx_take_along(call->cx, e.data, e.indices, e.axis);
}

/* For GatherND and ScatterND: the indices that run over the gathered elements, and where each of
 * those lies in the data. */
typedef struct slices {
    tl_list indices;
    tl_position position;
} slices;

/* The last axis of input 1 holds positions on the data's axes after the batch. */
static slices read_slices(tl_onnx_call *call, tl_tensor *data, int64_t batch)
{
    tl_context *cx = call->cx;
    tl_tensor *table = indices_arg(call, 1, TL_MAX_RANK);
    if (batch < 0 || batch >= tl_rank(data) || batch >= tl_rank(table))
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the data has %d axes and the indices %d, for %" PRId64 " batch axes",
                       tl_rank(data), tl_rank(table), batch);
    tl_extent depth = tl_dim(cx, table, -1);
    if (depth < 0 || depth > tl_rank(data) - batch)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the last axis of the indices must have a fixed size of at most %" PRId64,
                       tl_rank(data) - batch);
    tl_position entry = tl_indices_of(cx, table), position = tl_indices_of(cx, data);
    int last = tl_rank(table) - 1;
    tl_nodes indices = {0};
    for (int d = 0; d < last; d++)
        TL_PUSH(call->arena, &indices, entry.at[d]);
    for (int d = 0; d < position.count; d++) {
        if (d < batch) {
            tl_assume_equal(cx, "the batch of the indices and the data", tl_dim(cx, table, d),
                            tl_dim(cx, data, d));
            position.at[d] = entry.at[d];
        } else if (d < batch + depth) {
            entry.at[last] = tl_int(cx, d - batch);
            tl_tensor *index = tl_at(cx, table, TL_ITEMS(entry));
            tl_check_indices(cx, tl_compute(cx, (tl_list){entry.at, last}, index), data, d);
            position.at[d] = tl_onnx_from_front(cx, index, data, d);
        } else {
            TL_PUSH(call->arena, &indices, position.at[d]);
        }
    }
    return (slices){TL_ITEMS(indices), position};
}

static tl_tensor *gather_slices(tl_context *cx, tl_tensor *data, const slices *s)
{
    return tl_compute(cx, s->indices, tl_at(cx, data, TL_ITEMS(s->position)));
}

static tl_tensor *gather_nd(tl_onnx_call *call)
{
    tl_tensor *data = tl_onnx_arg(call, 0);
    slices s = read_slices(call, data, tl_onnx_attr_int(call, "batch_dims", 0));
    return gather_slices(call->cx, data, &s);
}

/* Puts the elements of input 2 where a gather would take them from. */
static tl_tensor *scatter(tl_onnx_call *call, tl_tensor *data, const slices *s)
{
    static const tl_reducer reducers[] = {TL_SUM, TL_PROD, TL_MAX, TL_MIN};
    tl_context *cx = call->cx;
    tl_tensor *updates = tl_onnx_ranked_arg(call, 2, s->indices.count, s->indices.count);
    updates = tl_expand(cx, updates, tl_shape_of(cx, gather_slices(cx, data, s)));
    tl_tensor *element = tl_at(cx, updates, s->indices);
    int choice = tl_onnx_attr_choice(call, "reduction", "none|add|mul|max|min");
    if (choice == 0)
        return tl_scatter_unchecked(cx, NULL, data, s->indices, TL_ITEMS(s->position), element);
    tl_reducer reducer = reducers[choice - 1];
    if (tl_dtype_of(data) == TL_BOOL && choice <= 2)
        reducer = reducer == TL_SUM ? TL_MAX : TL_MIN;
    return tl_scatter_unchecked(cx, &reducer, data, s->indices, TL_ITEMS(s->position), element);
}

static tl_tensor *scatter_nd(tl_onnx_call *call)
{
    tl_tensor *data = tl_onnx_arg(call, 0);
    slices s = read_slices(call, data, 0);
    return scatter(call, data, &s);
}

static tl_tensor *scatter_elements(tl_onnx_call *call)
{
    element_indices e = read_element_indices(call);
    tl_position at = tl_indices_of(call->cx, e.indices);
    slices s = {TL_ITEMS(at), at};
    s.position.at[e.axis] = tl_at(call->cx, e.indices, s.indices);
    return scatter(call, e.data, &s);
}

static tl_tensor *one_hot(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *indices = tl_onnx_arg(call, 0), *values = tl_onnx_ranked_arg(call, 2, 1, 1);
    int rank = tl_rank(indices) + 1;
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -1), rank);
    tl_tensor *depth =
        tl_onnx_amount_value(call, tl_onnx_amount(call, tl_onnx_scalar_arg(call, 1)));
    tl_assume_equal(cx, "the values for off and on", tl_dim(cx, values, 0), 2);
    tl_tensor *classes = tl_onnx_count_up(cx, tl_as_extent(cx, depth));
    if (call->opset >= 11)
        indices = tl_onnx_from_front(cx, indices, classes, 0);
    tl_tensor *hot = tl_eq(cx, tl_unsqueeze(cx, tl_cast(cx, indices, TL_I64), axis),
                           tl_along(cx, classes, axis, rank));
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
    {"ScatterElements", .build = scatter_elements},
    {"ScatterND", .build = scatter_nd},
    {"Trilu", .build = trilu},
    {0},
};
