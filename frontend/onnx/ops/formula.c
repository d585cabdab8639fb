#include "frontend/onnx/ops/formula.h"

#include <inttypes.h>
#include <math.h>

#include "frontend/dsl/checks.h"
#include "ir/scalar/scalar.h"

tl_tensor *tl_onnx_unary(tl_onnx_call *call)
{
    return call->rule->unary(call->cx, tl_onnx_arg(call, 0));
}

tl_tensor *tl_onnx_wide(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    return tl_cast(call->cx, call->rule->formula(call, tl_widened(call->cx, x)), tl_dtype_of(x));
}

tl_tensor *tl_onnx_tanh_gelu(tl_context *cx, tl_tensor *x)
{
    /* (1 + tanh(u)) / 2 is sigmoid(2u). */
    tl_tensor *cubic = tl_addcmul(cx, x, x, tl_mul(cx, x, x), 0.044715);
    return tl_mul(cx, x, tl_sigmoid(cx, tl_mul(cx, cubic, tl_float(cx, 2 * sqrt(M_2_PI)))));
}

tl_tensor *tl_onnx_count_up(tl_context *cx, tl_extent extent)
{
    tl_tensor *i = tl_index(cx, "i", extent);
    return tl_compute(cx, TL_LIST(i), i);
}

tl_tensor *tl_onnx_reverse(tl_context *cx, tl_tensor *x, int axis)
{
    return tl_slice(cx, x, axis, INT64_MAX, INT64_MIN, -1);
}

tl_tensor *tl_onnx_move_axis(tl_context *cx, tl_tensor *x, int from, int to)
{
    int64_t order[TL_MAX_RANK];
    for (int d = 0, other = 0; d < tl_rank(x); d++) {
        other += other == from;
        order[d] = d == to ? from : other++;
    }
    return tl_permute(cx, x, (tl_ints){order, tl_rank(x)});
}

tl_tensor *tl_onnx_pick(tl_context *cx, tl_tensor *x, int axis, int64_t position)
{
    return tl_squeeze(cx, tl_slice(cx, x, axis, position, position + 1, 1), axis);
}

tl_tensor *tl_onnx_split_axis(tl_onnx_call *call, tl_tensor *x, int axis, int64_t count)
{
    tl_context *cx = call->cx;
    tl_extent whole = tl_dim(cx, x, axis);
    if (whole > 0 && whole % count)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "axis %d has size %" PRId64 ", which does not divide into %" PRId64 " parts",
                       axis, whole, count);
    tl_extent extents[TL_MAX_RANK + 1];
    for (int d = 0; d < tl_rank(x); d++)
        extents[d + (d > axis)] = tl_dim(cx, x, d);
    extents[axis] = count;
    extents[axis + 1] =
        tl_as_extent(cx, tl_floor_div(cx, tl_extent_value(cx, whole), tl_int(cx, count)));
    return tl_reshape(cx, x, (tl_shape){extents, tl_rank(x) + 1});
}

tl_tensor *tl_onnx_shifted(tl_context *cx, tl_tensor *x, int axis, tl_tensor *start,
                           tl_extent extent)
{
    tl_position to = tl_indices_of(cx, x), from = to;
    to.at[axis] = tl_index(cx, "i", extent);
    from.at[axis] = tl_add(cx, to.at[axis], start);
    return tl_compute(cx, TL_ITEMS(to), tl_at(cx, x, TL_ITEMS(from)));
}

tl_tensor *tl_onnx_as_batch(tl_context *cx, tl_tensor *x, int kept)
{
    return tl_rank(x) == kept ? tl_unsqueeze(cx, x, 0) : tl_flatten(cx, x, 0, -1 - kept);
}

tl_tensor *tl_onnx_from_batch(tl_context *cx, tl_tensor *y, tl_tensor *x, int kept)
{
    tl_extent extents[2 * TL_MAX_RANK];
    int rank = 0;
    for (int d = 0; d < tl_rank(x) - kept; d++)
        extents[rank++] = tl_dim(cx, x, d);
    for (int d = 1; d < tl_rank(y); d++)
        extents[rank++] = tl_dim(cx, y, d);
    return tl_reshape(cx, y, (tl_shape){extents, rank});
}

tl_tensor *tl_onnx_take_along(tl_context *cx, tl_tensor *x, tl_tensor *indices, int axis)
{
    tl_position to = tl_indices_of(cx, indices), from = to;
    from.at[axis] = tl_at(cx, indices, TL_ITEMS(to));
    return tl_compute(cx, TL_ITEMS(to), tl_at(cx, x, TL_ITEMS(from)));
}

tl_tensor *tl_onnx_from_front(tl_context *cx, tl_tensor *indices, tl_tensor *x, int axis)
{
    indices = tl_cast(cx, indices, TL_I64);
    tl_tensor *wrapped = tl_add(cx, indices, tl_length(cx, x, axis));
    return tl_where(cx, tl_lt(cx, indices, tl_int(cx, 0)), wrapped, indices);
}

tl_tensor *tl_onnx_as_indices(tl_onnx_call *call, tl_tensor *indices)
{
    tl_dtype dtype = tl_dtype_of(indices);
    if (dtype != TL_I32 && dtype != TL_I64)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the indices must be i32 or i64, not %s",
                       tl_dtype_name(dtype));
    return tl_cast(call->cx, indices, TL_I64);
}

tl_tensor *tl_onnx_positions(tl_onnx_call *call, tl_tensor *indices, tl_tensor *x, int axis)
{
    indices = tl_onnx_as_indices(call, indices);
    tl_check_positions(call->cx, indices, x, axis);
    return indices;
}

void tl_onnx_need_elements(tl_onnx_call *call, tl_tensor *x, int axis, tl_extent wanted)
{
    tl_context *cx = call->cx;
    tl_extent least = tl_as_extent(cx, tl_minimum(cx, tl_extent_value(cx, wanted), tl_int(cx, 1)));
    tl_assume_at_most(cx, tl_format(call->arena, "axis %d has no elements to take", axis), least,
                      tl_dim(cx, x, axis));
}

tl_tensor *tl_onnx_ranked_arg(tl_onnx_call *call, int k, int least, int most)
{
    tl_tensor *x = tl_onnx_arg(call, k);
    int rank = tl_rank(x);
    const char *bound = least == most ? "" : rank < least ? "at least " : "at most ";
    if (rank < least || rank > most)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input %d has %d axes, but must have %s%d", k, rank,
                       bound, rank < least ? least : most);
    return x;
}

tl_tensor *tl_onnx_float_arg(tl_onnx_call *call, int k, int least, int most)
{
    tl_tensor *x = tl_onnx_ranked_arg(call, k, least, most);
    if (!tl_onnx_is_float(tl_dtype_of(x)))
        tl_onnx_refuse(call, TL_ERR_TYPE, "input %d must hold floats, not %s", k,
                       tl_dtype_name(tl_dtype_of(x)));
    return tl_widened(call->cx, x);
}

tl_tensor *tl_onnx_with_extent(tl_onnx_call *call, tl_tensor *x, int axis, tl_extent extent,
                               const char *what)
{
    tl_context *cx = call->cx;
    tl_extent own = tl_dim(cx, x, axis);
    tl_assume_equal(cx, what, own, extent);
    tl_raise_if(call->arena, tl_context_status(cx));
    return own == extent ? x : tl_repeat(cx, x, axis, tl_int(cx, 1), extent);
}

tl_tensor *tl_onnx_with_shape(tl_onnx_call *call, tl_tensor *x, tl_shape shape, const char *name)
{
    if (tl_rank(x) != shape.count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "%s must have %d axes, not %d", name, shape.count,
                       tl_rank(x));
    for (int d = 0; d < shape.count; d++)
        x = tl_onnx_with_extent(
            call, x, d, shape.at[d],
            tl_format(call->arena, "axis %d of %s, and what it must be", d, name));
    return x;
}

tl_tensor *tl_onnx_vector_arg(tl_onnx_call *call, int k, tl_extent length)
{
    const char *what = tl_format(call->arena, "the length of input %d, and what it must be", k);
    return tl_onnx_with_extent(call, tl_onnx_ranked_arg(call, k, 1, 1), 0, length, what);
}

void tl_onnx_attr_only(tl_onnx_call *call, const char *name, int64_t supported)
{
    int64_t value = tl_onnx_attr_int(call, name, supported);
    if (value != supported)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "attribute '%s' is %" PRId64 ", but only %" PRId64 " is supported", name,
                       value, supported);
}

int64_t tl_onnx_attr_count(tl_onnx_call *call, const char *name)
{
    tl_onnx_require_attr(call, name);
    int64_t count = tl_onnx_attr_int(call, name, 1);
    if (count < 1 || count > INT32_MAX)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "attribute '%s' cannot be %" PRId64, name, count);
    return count;
}

int64_t tl_onnx_attr_positive(tl_onnx_call *call, const char *name, int64_t fallback)
{
    return tl_onnx_has_attr(call, name) ? tl_onnx_attr_count(call, name) : fallback;
}

tl_shape tl_onnx_attr_shape(tl_onnx_call *call, const char *name)
{
    tl_onnx_require_attr(call, name);
    tl_shape shape = tl_onnx_attr_ints(call, name);
    for (int d = 0; d < shape.count; d++)
        if (shape.at[d] < 0 || shape.at[d] > TL_INDEX_LIMIT)
            tl_onnx_refuse(call, TL_ERR_SHAPE, "attribute '%s' cannot hold %" PRId64, name,
                           shape.at[d]);
    return shape;
}

static int64_t only_entry(tl_onnx_call *call, int k, tl_ints entries)
{
    if (entries.count != 1)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input %d must hold one element, but has %d", k,
                       entries.count);
    return entries.at[0];
}

int64_t tl_onnx_arg_int(tl_onnx_call *call, int k)
{
    return only_entry(call, k, tl_onnx_arg_ints(call, k));
}

tl_extent tl_onnx_arg_size(tl_onnx_call *call, int k)
{
    return only_entry(call, k, tl_onnx_arg_sizes(call, k));
}

tl_onnx_numbers tl_onnx_numbers_of(tl_onnx_call *call, const tl_array *array, const char *what)
{
    size_t count = array->bytes / tl_dtype_size(array->dtype);
    if (count > (size_t)2 * TL_MAX_RANK)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "%s cannot hold %zu elements", what, count);
    double *numbers = TL_NEW(call->arena, double, count);
    for (int i = 0; i < (int)count; i++)
        numbers[i] =
            tl_scalar_to_double(array->dtype, tl_scalar_load(array->dtype, array->data, i));
    return (tl_onnx_numbers){numbers, (int)count};
}

tl_onnx_numbers tl_onnx_arg_numbers(tl_onnx_call *call, int k)
{
    const tl_array *array = tl_onnx_known_arg(call, k);
    return tl_onnx_numbers_of(call, array, tl_format(call->arena, "input %d", k));
}

double tl_onnx_arg_number(tl_onnx_call *call, int k)
{
    tl_onnx_numbers numbers = tl_onnx_arg_numbers(call, k);
    if (numbers.count != 1)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input %d must hold one element, but has %d", k,
                       numbers.count);
    return numbers.at[0];
}
