/* Operators that choose elements by their positions. */
#include <inttypes.h>

#include "frontend/dsl/checks.h"
#include "frontend/onnx/ops/formula.h"

static tl_tensor *indices_arg(tl_onnx_call *call, int least_rank, int most_rank)
{
    tl_tensor *indices = tl_onnx_ranked_arg(call, 1, least_rank, most_rank);
    tl_onnx_as_indices(call, indices); /* for its check: a narrower index is cheaper to read */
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

static tl_tensor *add_into(tl_context *cx, tl_tensor *x, const slices *s, tl_tensor *element)
{
    return tl_scatter_unchecked(cx, &(tl_reducer){TL_SUM}, x, s->indices, TL_ITEMS(s->position),
                                element);
}

/* The mean of an element and its updates. Integers are divided first, so that no sum overflows, and
 * their remainders are then summed and divided too. */
static tl_tensor *scatter_mean(tl_onnx_call *call, tl_tensor *data, const slices *s,
                               tl_tensor *update)
{
    tl_context *cx = call->cx;
    tl_dtype dtype = tl_dtype_of(data);
    if (dtype == TL_BOOL || tl_dtype_of(update) != dtype)
        tl_onnx_refuse(call, TL_ERR_TYPE, "there is no mean of %s and %s", tl_dtype_name(dtype),
                       tl_dtype_name(tl_dtype_of(update)));
    tl_dtype wide = tl_onnx_is_float(dtype) ? TL_F64 : dtype == TL_U64 ? TL_U64 : TL_I64;
    tl_tensor *one = tl_cast(cx, tl_int(cx, 1), wide);
    tl_tensor *counts = add_into(cx, tl_expand(cx, one, tl_shape_of(cx, data)), s, one);
    data = tl_cast(cx, data, wide);
    update = tl_cast(cx, update, wide);
    if (wide == TL_F64)
        return tl_cast(cx, tl_div(cx, add_into(cx, data, s, update), counts), dtype);
    tl_tensor *count = tl_at(cx, counts, TL_ITEMS(s->position));
    tl_tensor *whole =
        add_into(cx, tl_floor_div(cx, data, counts), s, tl_floor_div(cx, update, count));
    tl_tensor *rest =
        add_into(cx, tl_remainder(cx, data, counts), s, tl_remainder(cx, update, count));
    return tl_cast(cx, tl_add(cx, whole, tl_floor_div(cx, rest, counts)), dtype);
}

/* Puts the elements of input 2 where a gather would take them from. */
static tl_tensor *scatter(tl_onnx_call *call, tl_tensor *data, const slices *s)
{
    static const tl_reducer reducers[] = {TL_SUM, TL_PROD, TL_MAX, TL_MIN};
    tl_context *cx = call->cx;
    tl_tensor *updates = tl_onnx_ranked_arg(call, 2, s->indices.count, s->indices.count);
    updates = tl_expand(cx, updates, tl_shape_of(cx, gather_slices(cx, data, s)));
    tl_tensor *element = tl_at(cx, updates, s->indices);
    int choice = tl_onnx_attr_choice(call, "reduction", "none|add|mul|max|min|mean");
    if (choice > TL_COUNT(reducers))
        return scatter_mean(call, data, s, element);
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

/* Writes a run of positions into a cache, from a start for each batch. */
static tl_tensor *tensor_scatter(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    bool wraps = tl_onnx_attr_choice(call, "mode", "linear|circular");
    tl_tensor *cache = tl_onnx_ranked_arg(call, 0, 2, TL_MAX_RANK);
    int rank = tl_rank(cache), axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", -2), rank);
    if (axis == 0)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "axis 0 is the batch, and cannot be the sequence");
    tl_tensor *update = tl_onnx_ranked_arg(call, 1, rank, rank);
    for (int d = 0; d < rank; d++)
        if (d != axis)
            update = tl_onnx_with_extent(call, update, d, tl_dim(cx, cache, d),
                                         "the update and the cache");
    tl_assume_at_most(cx, "the update and the cache", tl_dim(cx, update, axis),
                      tl_dim(cx, cache, axis));
    tl_position from = tl_indices_of(cx, update), to = from;
    if (tl_onnx_has_arg(call, 2)) {
        tl_tensor *starts =
            tl_onnx_as_indices(call, tl_onnx_vector_arg(call, 2, tl_dim(cx, cache, 0)));
        to.at[axis] = tl_add(cx, tl_at(cx, starts, TL_LIST(from.at[0])), from.at[axis]);
    }
    if (wraps)
        to.at[axis] = tl_remainder(cx, to.at[axis], tl_length(cx, cache, axis));
    return tl_scatter(cx, cache, TL_ITEMS(from), TL_ITEMS(to), tl_at(cx, update, TL_ITEMS(from)));
}

static tl_tensor *reverse_sequence(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    int64_t batch = tl_onnx_attr_int(call, "batch_axis", 1),
            time = tl_onnx_attr_int(call, "time_axis", 0);
    if ((batch != 0 && batch != 1) || time != 1 - batch)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT,
                       "of batch_axis and time_axis, one must be 0 and the other 1");
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, 2, TL_MAX_RANK), *one = tl_int(cx, 1);
    tl_extent possible = tl_as_extent(cx, tl_add(cx, tl_length(cx, x, (int)time), one));
    tl_tensor *lengths =
        tl_onnx_positions(call, tl_onnx_vector_arg(call, 1, tl_dim(cx, x, (int)batch)),
                          tl_onnx_count_up(cx, possible), 0);
    tl_position to = tl_indices_of(cx, x), from = to;
    tl_tensor *length = tl_at(cx, lengths, TL_LIST(to.at[batch])), *t = to.at[time];
    from.at[time] = tl_where(cx, tl_lt(cx, t, length), tl_sub(cx, tl_sub(cx, length, one), t), t);
    return tl_compute(cx, TL_ITEMS(to), tl_at(cx, x, TL_ITEMS(from)));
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
    {"ReverseSequence", .build = reverse_sequence},
    {"ScatterElements", .build = scatter_elements},
    {"ScatterND", .build = scatter_nd},
    {"TensorScatter", .build = tensor_scatter},
    {"Trilu", .build = trilu},
    {0},
};
