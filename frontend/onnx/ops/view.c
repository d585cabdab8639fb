/* Operators that rearrange elements. */
#include <inttypes.h>

#include "frontend/onnx/rule.h"
#include "support/integer.h"

static tl_tensor *reshape(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_ints asked = tl_onnx_moved_ints(call, "shape", 1, 5);
    bool zero_is_size = tl_onnx_attr_int(call, "allowzero", 0);
    tl_extent *extents = TL_NEW(call->arena, tl_extent, asked.count);
    for (int d = 0; d < asked.count; d++) {
        bool copied = asked.at[d] == 0 && !zero_is_size;
        if (asked.at[d] < -1 || (copied && d >= tl_rank(x)))
            tl_onnx_refuse(call, TL_ERR_SHAPE,
                           "axis %d of the new shape cannot be %" PRId64 " for an input of %d axes",
                           d, asked.at[d], tl_rank(x));
        extents[d] = copied ? tl_dim(call->cx, x, d) : asked.at[d];
    }
    return tl_reshape(call->cx, x, (tl_shape){extents, asked.count});
}

static tl_tensor *flatten(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    int64_t axis = tl_onnx_attr_int(call, "axis", 1);
    int rank = tl_rank(x);
    return tl_onnx_as_matrix(call->cx, x, axis == rank ? rank : tl_onnx_axis(call, axis, rank));
}

static bool contains(tl_ints list, int64_t value)
{
    for (int i = 0; i < list.count; i++)
        if (list.at[i] == value)
            return true;
    return false;
}

static tl_tensor *squeeze(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_shape shape = tl_shape_of(call->cx, x);
    tl_ints axes = tl_onnx_optional_moved_ints(call, "axes", 1, 13);
    bool all = axes.count < 0;
    if (!all)
        axes = tl_onnx_axes(call, axes, shape.count);
    for (int d = shape.count - 1; d >= 0; d--) {
        if (all && shape.at[d] < 0)
            tl_onnx_refuse(call, TL_ERR_SHAPE,
                           "whether axis %d is dropped depends on its symbolic size", d);
        if (all ? shape.at[d] == 1 : contains(axes, d))
            x = tl_squeeze(call->cx, x, d);
    }
    return x;
}

static tl_tensor *unsqueeze(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_ints axes = tl_onnx_moved_ints(call, "axes", 1, 13);
    int rank = tl_rank(x) + axes.count;
    axes = tl_onnx_axes(call, axes, rank);
    for (int d = 0; d < rank && x; d++)
        if (contains(axes, d))
            x = tl_unsqueeze(call->cx, x, d);
    return x;
}

static tl_tensor *transpose(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    if (tl_onnx_has_attr(call, "perm"))
        return tl_permute(call->cx, x, tl_onnx_attr_ints(call, "perm"));
    int64_t reversed[TL_MAX_RANK];
    for (int d = 0; d < tl_rank(x); d++)
        reversed[d] = tl_rank(x) - 1 - d;
    return tl_permute(call->cx, x, (tl_ints){reversed, tl_rank(x)});
}

/* Both sides broadcast: a 1 in the given shape keeps the input's size. */
static tl_tensor *expand(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_shape asked = tl_onnx_arg_sizes(call, 1);
    int rank = (int)tl_max64(tl_rank(x), asked.count);
    tl_extent *extents = TL_NEW(call->arena, tl_extent, rank);
    for (int d = 1; d <= rank; d++) {
        tl_extent size = d <= asked.count ? asked.at[asked.count - d] : 1;
        extents[rank - d] = size == 1 && d <= tl_rank(x) ? tl_dim(call->cx, x, -d) : size;
    }
    return tl_expand(call->cx, x, (tl_shape){extents, rank});
}

static tl_tensor *concat(tl_onnx_call *call)
{
    tl_list pieces = tl_onnx_all_args(call);
    tl_onnx_require_attr(call, "axis");
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(pieces.at[0]));
    return tl_concat(call->cx, pieces, axis);
}

static void split_by_sizes(tl_onnx_call *call, tl_tensor *x, int axis, tl_ints sizes)
{
    if (sizes.count != call->output_count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "there are %d sizes for %d outputs", sizes.count,
                       call->output_count);
    int64_t start = 0, stop = 0;
    for (int k = 0; k < sizes.count; k++, start = stop) {
        if (sizes.at[k] < 0 || __builtin_add_overflow(start, sizes.at[k], &stop))
            tl_onnx_refuse(call, TL_ERR_SHAPE, "a piece cannot have size %" PRId64, sizes.at[k]);
        tl_onnx_set_result(call, k, tl_slice(call->cx, x, axis, start, stop, 1));
    }
    tl_extent extent = tl_dim(call->cx, x, axis);
    if (extent >= 0 && extent != stop)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the sizes add up to %" PRId64 ", but axis %d has size %" PRId64, stop, axis,
                       extent);
}

/* Only with num_outputs may the last piece be shorter. */
static void split_evenly(tl_onnx_call *call, tl_tensor *x, int axis)
{
    int count = call->output_count;
    tl_extent extent = tl_dim(call->cx, x, axis);
    if (tl_onnx_attr_int(call, "num_outputs", count) != count)
        tl_onnx_refuse(call, TL_ERR_FILE, "num_outputs is not the number of outputs, %d", count);
    if (!tl_onnx_has_attr(call, "num_outputs") && extent > 0 && extent % count)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "axis %d has size %" PRId64 ", which does not divide into %d equal pieces",
                       axis, extent, count);
    for (int k = 0; k < count; k++)
        tl_onnx_set_result(call, k, tl_chunk(call->cx, x, axis, count, k));
}

static tl_tensor *split(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(x));
    tl_ints sizes = tl_onnx_optional_moved_ints(call, "split", 1, 13);
    if (sizes.count > 0)
        split_by_sizes(call, x, axis, sizes);
    else
        split_evenly(call, x, axis);
    return call->results[0];
}

static tl_tensor *slice(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_ints starts = tl_onnx_moved_ints(call, "starts", 1, 10);
    tl_ints ends = tl_onnx_moved_ints(call, "ends", 2, 10);
    tl_ints axes = tl_onnx_optional_moved_ints(call, "axes", 3, 10);
    tl_ints steps = tl_onnx_optional_moved_ints(call, "steps", 4, 10);
    axes = tl_onnx_axes(call, axes.count < 0 ? tl_onnx_axis_range(call, 0, starts.count) : axes,
                        tl_rank(x));
    if (ends.count != starts.count || axes.count != starts.count ||
        (steps.count >= 0 && steps.count != starts.count))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "starts, ends, axes and steps differ in length");
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)axes.at[i];
        int64_t start = starts.at[i], step = steps.count < 0 ? 1 : steps.at[i];
        tl_extent extent = tl_dim(call->cx, x, axis);
        /* Unlike Python, ONNX moves a start before the front to the first element. */
        if (extent >= 0 && start < -extent)
            start = 0;
        x = tl_slice(call->cx, x, axis, start, ends.at[i], step);
    }
    return x;
}

static tl_tensor *gather(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(x));
    return tl_gather(call->cx, x, tl_onnx_arg(call, 1), axis);
}

typedef enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

/* Which of n elements stands at a position that may lie outside them. */
static tl_tensor *fold_inside(tl_context *cx, pad_mode mode, tl_tensor *position, tl_tensor *n)
{
    tl_tensor *last = tl_sub(cx, n, tl_int(cx, 1));
    if (mode == PAD_EDGE)
        return tl_minimum(cx, tl_maximum(cx, position, tl_int(cx, 0)), last);
    if (mode == PAD_WRAP)
        return tl_remainder(cx, position, n);
    tl_tensor *period = tl_maximum(cx, tl_add(cx, last, last), tl_int(cx, 1));
    tl_tensor *phase = tl_remainder(cx, position, period);
    return tl_minimum(cx, phase, tl_sub(cx, period, phase));
}

static tl_tensor *pad_from_itself(tl_onnx_call *call, pad_mode mode, tl_tensor *x, int axis,
                                  int64_t before, int64_t after)
{
    tl_context *cx = call->cx;
    if (before < 0 || after < 0)
        x = tl_slice(cx, x, axis, -tl_min64(before, 0), after < 0 ? after : INT64_MAX, 1);
    if (before <= 0 && after <= 0)
        return x;
    if (tl_dim(cx, x, axis) == 0)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "axis %d has no elements to pad with", axis);
    tl_tensor *n = tl_extent_value(cx, tl_dim(cx, x, axis));
    tl_tensor *lead = tl_int(cx, tl_max64(before, 0)), *trail = tl_int(cx, tl_max64(after, 0));
    tl_tensor *i = tl_index(cx, "i", tl_as_extent(cx, tl_add(cx, tl_add(cx, n, lead), trail)));
    tl_tensor *source = fold_inside(cx, mode, tl_sub(cx, i, lead), n);
    return tl_gather(cx, x, tl_compute(cx, TL_LIST(i), source), axis);
}

static tl_tensor *pad_value(tl_onnx_call *call, tl_dtype dtype)
{
    if (call->opset >= 11 && tl_onnx_has_arg(call, 2))
        return tl_onnx_scalar_arg(call, 2);
    double value = call->opset < 11 ? tl_onnx_attr_float(call, "value", 0) : 0;
    return tl_cast(call->cx, tl_float(call->cx, value), dtype);
}

static tl_tensor *pad(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0), *value = pad_value(call, tl_dtype_of(x));
    int rank = tl_rank(x);
    pad_mode mode = tl_onnx_attr_choice(call, "mode", "constant|reflect|edge|wrap");
    tl_ints pads = tl_onnx_moved_ints(call, "pads", 1, 11);
    tl_ints axes = tl_onnx_has_arg(call, 3) ? tl_onnx_axes(call, tl_onnx_arg_ints(call, 3), rank)
                                            : tl_onnx_axis_range(call, 0, rank);
    if (pads.count != 2 * axes.count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "there are %d pads for %d axes", pads.count, axes.count);
    int64_t before[TL_MAX_RANK] = {0}, after[TL_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        before[axes.at[i]] = tl_max64(pads.at[i], -INT64_MAX);
        after[axes.at[i]] = pads.at[axes.count + i];
    }
    if (mode == PAD_CONSTANT)
        return tl_pad(call->cx, x, (tl_ints){before, rank}, (tl_ints){after, rank}, value);
    for (int d = 0; d < rank; d++)
        x = pad_from_itself(call, mode, x, d, before[d], after[d]);
    return x;
}

const tl_onnx_rule tl_onnx_view_rules[] = {
    {"Concat", .build = concat},
    {"Expand", expand, .known = TL_ARG(1)},
    {"Flatten", .build = flatten},
    {"Gather", .build = gather},
    {"Pad", pad, .known = TL_ARG(1) | TL_ARG(3)},
    {"Reshape", reshape, .known = TL_ARG(1)},
    {"Slice", slice, .known = TL_ARG(1) | TL_ARG(2) | TL_ARG(3) | TL_ARG(4)},
    {"Split", split, .known = TL_ARG(1)},
    {"Squeeze", squeeze, .known = TL_ARG(1)},
    {"Transpose", .build = transpose},
    {"Unsqueeze", unsqueeze, .known = TL_ARG(1)},
    {0},
};
