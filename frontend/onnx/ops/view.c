/* Operators that rearrange elements. */
#include <inttypes.h>

#include "frontend/onnx/ops/broadcast.h"
#include "frontend/onnx/ops/formula.h"
#include "ir/index/index.h"
#include "support/integer.h"

/* Where a symbolic size is 0, ONNX copies the input's size instead. That gives another valid shape
 * only beside a -1 or a second 0, so each run checks for those. */
static void rule_out_copied_size(tl_onnx_call *call, tl_tensor *x, tl_shape shape, int axis)
{
    tl_context *cx = call->cx;
    if (axis >= tl_rank(x) || shape.at[axis] == tl_dim(cx, x, axis))
        return;
    tl_tensor *others = tl_int(cx, 1);
    for (int d = 0; d < shape.count; d++)
        if (d != axis)
            others =
                tl_minimum(cx, others, tl_extent_value(cx, shape.at[d] == -1 ? 0 : shape.at[d]));
    tl_tensor *harmless = tl_maximum(cx, others, tl_extent_value(cx, shape.at[axis]));
    tl_tensor *copied = tl_minimum(cx, tl_length(cx, x, axis), tl_int(cx, 1));
    tl_assume_at_most(cx, "a symbolic size of 0 in Reshape", tl_as_extent(cx, copied),
                      tl_as_extent(cx, harmless));
}

/* The run works out what a 0 or a -1 stands for, in each entry that is data. */
static tl_ints shape_from_data(tl_onnx_call *call, tl_tensor *x, bool zero_is_size)
{
    tl_context *cx = call->cx;
    tl_tensor *given = tl_onnx_arg(call, 1), *zero = tl_int(cx, 0), *one = tl_int(cx, 1);
    int64_t count = tl_rank(given) == 1 ? tl_dim(cx, given, 0) : -1;
    if (count < 0 || count > TL_MAX_RANK || tl_dtype_of(given) != TL_I64)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the shape must be a list of up to %d i64, of a fixed length", TL_MAX_RANK);
    tl_tensor *entries[TL_MAX_RANK], *sizes[TL_MAX_RANK], *product = one;
    for (int d = 0; d < count; d++) {
        sizes[d] = entries[d] = tl_at(cx, given, TL_LIST(tl_int(cx, d)));
        if (!zero_is_size && d < tl_rank(x))
            sizes[d] = tl_where(cx, tl_eq(cx, sizes[d], zero), tl_length(cx, x, d), sizes[d]);
        product = tl_mul(cx, product, tl_abs(cx, sizes[d]));
    }
    tl_tensor *rest =
        tl_div(cx, tl_onnx_element_count(cx, tl_shape_of(cx, x), 0, tl_rank(x)), product);
    int64_t *asked = TL_NEW(call->arena, int64_t, count);
    for (int d = 0; d < count; d++)
        if (!tl_as_amount(cx, tl_evaluate(cx, entries[d]), &asked[d]))
            asked[d] = tl_onnx_size(
                call, tl_where(cx, tl_eq(cx, sizes[d], tl_int(cx, -1)), rest, sizes[d]));
    return (tl_ints){asked, (int)count};
}

static tl_tensor *reshape(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    bool zero_is_size = tl_onnx_attr_int(call, "allowzero", 0);
    tl_ints asked = call->opset >= 5 && tl_onnx_arg_is_data(call, 1)
                        ? shape_from_data(call, x, zero_is_size)
                        : tl_onnx_moved_amounts(call, "shape", 1, 5);
    tl_extent *extents = TL_NEW(call->arena, tl_extent, asked.count);
    for (int d = 0; d < asked.count; d++) {
        bool copied = asked.at[d] == 0 && !zero_is_size;
        if (tl_onnx_is_symbolic(call, asked.at[d])) /* each run checks its sign */
            tl_as_extent(call->cx, tl_extent_value(call->cx, asked.at[d]));
        else if (asked.at[d] < -1 || (copied && d >= tl_rank(x)))
            tl_onnx_refuse(call, TL_ERR_SHAPE,
                           "axis %d of the new shape cannot be %" PRId64 " for an input of %d axes",
                           d, asked.at[d], tl_rank(x));
        extents[d] = copied ? tl_dim(call->cx, x, d) : asked.at[d];
    }
    tl_shape shape = {extents, asked.count};
    tl_onnx_note_reshape(call, x, shape);
    tl_tensor *y = tl_reshape(call->cx, x, shape);
    for (int d = 0; y && !zero_is_size && d < asked.count; d++)
        if (tl_onnx_is_symbolic(call, asked.at[d]))
            rule_out_copied_size(call, x, shape, d);
    return y;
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
    if (tl_onnx_has_entries(call, "perm"))
        return tl_permute(call->cx, x, tl_onnx_attr_ints(call, "perm"));
    int64_t reversed[TL_MAX_RANK];
    for (int d = 0; d < tl_rank(x); d++)
        reversed[d] = tl_rank(x) - 1 - d;
    return tl_permute(call->cx, x, (tl_ints){reversed, tl_rank(x)});
}

/* Both sides broadcast: a 1 in the given shape keeps the input's size. */
static tl_tensor *expand(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_tensor *mould =
        tl_expand(cx, tl_cast(cx, tl_int(cx, 1), TL_BOOL), tl_onnx_arg_sizes(call, 1));
    tl_list both = tl_onnx_broadcast(call, TL_LIST(mould, x), 0);
    x = both.at[1];
    return tl_expand(cx, x, tl_shape_of(cx, tl_where(cx, both.at[0], x, x)));
}

static tl_tensor *repeat(tl_context *cx, tl_tensor *x, int axis, tl_extent times)
{
    x = tl_unsqueeze(cx, x, axis);
    tl_extent extents[TL_MAX_RANK];
    for (int d = 0; d < tl_rank(x); d++)
        extents[d] = d == axis ? times : tl_dim(cx, x, d);
    return tl_flatten(cx, tl_expand(cx, x, (tl_shape){extents, tl_rank(x)}), axis, axis + 1);
}

static int64_t scalar_amount(tl_onnx_call *call, int k)
{
    return tl_onnx_amount(call, tl_onnx_scalar_arg(call, k));
}

/* Before opset 6, it repeats along the one axis that input 2 names. */
static tl_tensor *tile(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    if (call->opset < 6 && tl_onnx_has_arg(call, 2))
        return repeat(call->cx, x, tl_onnx_axis(call, scalar_amount(call, 2), tl_rank(x)),
                      scalar_amount(call, 1));
    tl_shape repeats = tl_onnx_arg_sizes(call, 1);
    if (repeats.count != tl_rank(x))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "there are %d repeats for %d axes", repeats.count,
                       tl_rank(x));
    for (int d = 0; d < repeats.count; d++)
        if (repeats.at[d] != 1)
            x = repeat(call->cx, x, d, repeats.at[d]);
    return x;
}

static bool is_empty(tl_context *cx, tl_tensor *x)
{
    return contains(tl_shape_of(cx, x), 0);
}

/* An empty piece is skipped whatever its shape, as in PyTorch and ONNX Runtime. */
static tl_tensor *concat(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_list given = tl_onnx_all_args(call);
    if (call->opset >= 4)
        tl_onnx_require_attr(call, "axis");
    tl_nodes full = {0};
    TL_EACH(piece, given)
        if (!is_empty(cx, piece))
            TL_PUSH(call->arena, &full, piece);
    tl_list pieces = full.count ? TL_ITEMS(full) : given;
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 1), tl_rank(pieces.at[0]));
    return tl_concat(cx, tl_onnx_align_pieces(call, pieces, axis), axis);
}

static void split_by_sizes(tl_onnx_call *call, tl_tensor *x, int axis, tl_ints sizes)
{
    if (sizes.count != call->output_count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "there are %d sizes for %d outputs", sizes.count,
                       call->output_count);
    tl_context *cx = call->cx;
    tl_extent extent = tl_dim(cx, x, axis), start = 0, stop = 0;
    for (int k = 0; k < sizes.count; k++, start = stop) {
        tl_tensor *size = tl_extent_value(cx, sizes.at[k]);
        stop = tl_as_extent(cx, tl_add(cx, tl_extent_value(cx, start), size));
        tl_tensor *piece = tl_slice(cx, x, axis, start, stop, 1);
        if (extent < 0 || stop < 0)
            tl_assume_equal(cx, "a piece of a split", tl_dim(cx, piece, axis), sizes.at[k]);
        tl_onnx_set_result(call, k, piece);
    }
    if (extent >= 0 && stop >= 0 && extent != stop)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the sizes add up to %" PRId64 ", but axis %d has size %" PRId64, stop, axis,
                       extent);
    tl_assume_equal(cx, "the pieces of a split", stop, extent);
}

/* Only with num_outputs may the last piece be shorter. */
static void split_evenly(tl_onnx_call *call, tl_tensor *x, int axis)
{
    tl_context *cx = call->cx;
    int count = call->output_count;
    tl_extent extent = tl_dim(cx, x, axis);
    bool is_even = !tl_onnx_has_attr(call, "num_outputs");
    if (is_even && extent > 0 && extent % count)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "axis %d has size %" PRId64 ", which does not divide into %d equal pieces",
                       axis, extent, count);
    if (is_even && extent < 0) {
        tl_tensor *rest = tl_remainder(cx, tl_extent_value(cx, extent), tl_int(cx, count));
        tl_assume_equal(cx, "what an even split leaves over", tl_as_extent(cx, rest), 0);
    }
    for (int k = 0; k < count; k++)
        tl_onnx_set_result(call, k, tl_chunk(cx, x, axis, count, k));
}

static tl_tensor *split(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(x));
    tl_ints sizes = call->opset >= 13 && tl_onnx_has_arg(call, 1)
                        ? tl_onnx_arg_sizes(call, 1)
                        : tl_onnx_optional_moved_ints(call, "split", 1, 13);
    if (tl_onnx_attr_int(call, "num_outputs", call->output_count) != call->output_count)
        tl_onnx_refuse(call, TL_ERR_FILE, "num_outputs is not the number of outputs, %d",
                       call->output_count);
    if (sizes.count > 0)
        split_by_sizes(call, x, axis, sizes);
    else
        split_evenly(call, x, axis);
    return call->results[0];
}

/* Unlike Python, ONNX moves a start before the front to the first element. */
static int64_t start_within(tl_onnx_call *call, int64_t start, tl_extent extent)
{
    tl_context *cx = call->cx;
    if (start >= -1)
        return start;
    if (!tl_onnx_is_symbolic(call, start))
        start = tl_max64(start, -TL_INDEX_LIMIT);
    tl_tensor *front = tl_neg(cx, tl_maximum(cx, tl_extent_value(cx, extent), tl_int(cx, 1)));
    return tl_onnx_amount(call, tl_maximum(cx, tl_onnx_amount_value(call, start), front));
}

static tl_tensor *slice(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    tl_ints starts = tl_onnx_moved_amounts(call, "starts", 1, 10);
    tl_ints ends = tl_onnx_moved_amounts(call, "ends", 2, 10);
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
        if (step < 0)
            start = start_within(call, start, tl_dim(call->cx, x, axis));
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

static tl_tensor *pad_from_itself(tl_onnx_call *call, tl_border border, tl_tensor *x, int axis,
                                  int64_t before, int64_t after)
{
    tl_context *cx = call->cx;
    tl_tensor *zero = tl_int(cx, 0),
              *amounts[] = {tl_onnx_amount_value(call, before), tl_onnx_amount_value(call, after)};
    int64_t crops[2][TL_MAX_RANK] = {0};
    for (int side = 0; side < 2; side++) {
        crops[side][axis] = tl_onnx_amount(call, tl_minimum(cx, amounts[side], zero));
        amounts[side] = tl_maximum(cx, amounts[side], zero);
    }
    if (crops[0][axis] || crops[1][axis])
        x = tl_pad(cx, x, (tl_ints){crops[0], tl_rank(x)}, (tl_ints){crops[1], tl_rank(x)}, zero);
    if (amounts[0] == zero && amounts[1] == zero)
        return x;
    tl_onnx_need_elements(call, x, axis, tl_as_extent(cx, tl_add(cx, amounts[0], amounts[1])));
    tl_tensor *n = tl_extent_value(cx, tl_dim(cx, x, axis));
    tl_tensor *padded = tl_add(cx, tl_add(cx, n, amounts[0]), amounts[1]);
    tl_position at = tl_indices_of(cx, x);
    at.at[axis] = tl_index(cx, "i", tl_as_extent(cx, padded));
    tl_position from = at;
    from.at[axis] = tl_sub(cx, at.at[axis], amounts[0]);
    return tl_compute(cx, TL_ITEMS(at), tl_at_border(cx, x, TL_ITEMS(from), border, NULL));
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
    static const tl_border borders[] = {TL_BORDER_CONSTANT, TL_BORDER_MIRROR, TL_BORDER_CLAMP,
                                        TL_BORDER_WRAP};
    tl_border border = borders[tl_onnx_attr_choice(call, "mode", "constant|reflect|edge|wrap")];
    tl_ints pads = tl_onnx_moved_amounts(call, call->opset < 2 ? "paddings" : "pads", 1, 11);
    tl_ints axes = tl_onnx_has_arg(call, 3) ? tl_onnx_axes(call, tl_onnx_arg_ints(call, 3), rank)
                                            : tl_onnx_axis_range(call, 0, rank);
    if (pads.count != 2 * axes.count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "there are %d pads for %d axes", pads.count, axes.count);
    int64_t before[TL_MAX_RANK] = {0}, after[TL_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        before[axes.at[i]] = pads.at[i];
        after[axes.at[i]] = pads.at[axes.count + i];
    }
    if (border == TL_BORDER_CONSTANT)
        return tl_pad(call->cx, x, (tl_ints){before, rank}, (tl_ints){after, rank}, value);
    for (int d = 0; d < rank; d++)
        if (before[d] || after[d])
            x = pad_from_itself(call, border, x, d, before[d], after[d]);
    return x;
}

/* An odd surplus or shortfall has its larger half at the end. */
static tl_tensor *center_crop_pad(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0), *zero = tl_int(cx, 0), *two = tl_int(cx, 2);
    tl_ints axes = tl_onnx_axes(call, tl_onnx_attr_ints(call, "axes"), tl_rank(x));
    if (!axes.count)
        axes = tl_onnx_axis_range(call, 0, tl_rank(x));
    tl_shape sizes = tl_onnx_arg_sizes(call, 1);
    if (sizes.count != axes.count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "there are %d sizes for %d axes", sizes.count,
                       axes.count);
    for (int i = 0; i < axes.count; i++) {
        tl_tensor *surplus =
            tl_sub(cx, tl_length(cx, x, (int)axes.at[i]), tl_extent_value(cx, sizes.at[i]));
        tl_tensor *cropped = tl_floor_div(cx, tl_maximum(cx, surplus, zero), two);
        tl_tensor *padded = tl_floor_div(cx, tl_maximum(cx, tl_sub(cx, zero, surplus), zero), two);
        x = tl_onnx_shifted(cx, x, (int)axes.at[i], tl_sub(cx, cropped, padded), sizes.at[i]);
    }
    return x;
}

const tl_onnx_rule tl_onnx_view_rules[] = {
    {"CenterCropPad", center_crop_pad, .known = TL_ARG(1)},
    {"Concat", .build = concat},
    {"Expand", expand, .known = TL_ARG(1)},
    {"Flatten", .build = flatten},
    {"Gather", .build = gather},
    {"Pad", pad, .known = TL_ARG(1) | TL_ARG(3)},
    {"Reshape", reshape, .known = TL_ARG(1)},
    {"Slice", slice, .known = TL_ARG(1) | TL_ARG(2) | TL_ARG(3) | TL_ARG(4)},
    {"Split", split, .known = TL_ARG(1)},
    {"Squeeze", squeeze, .known = TL_ARG(1)},
    {"Tile", tile, .known = TL_ARG(1) | TL_ARG(2)},
    {"Transpose", .build = transpose},
    {"Unsqueeze", unsqueeze, .known = TL_ARG(1)},
    {0},
};
