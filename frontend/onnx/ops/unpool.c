/* Operators that put the elements of windows back into an image. */
#include <inttypes.h>

#include "frontend/onnx/ops/formula.h"
#include "frontend/onnx/ops/window.h"
#include "support/integer.h"

enum { FIRST_SPATIAL = TL_ONNX_FIRST_SPATIAL, MOST_SPATIAL = (TL_MAX_RANK - FIRST_SPATIAL) / 2 };

/* One of the taps that may reach a pixel on an axis, and the window that it then belongs to. */
typedef struct overlap {
    tl_tensor *index, *tap, *window, *is_whole;
} overlap;

/* The index runs over the taps or over the windows that cover the pixel, whichever are fewer. */
static overlap overlap_at(tl_context *cx, const tl_window *w, int d, int64_t size, tl_tensor *pixel)
{
    int64_t covering = tl_div_up((size - 1) * w->dilation.at[d] + 1, w->stride.at[d]);
    tl_tensor *stride = tl_int(cx, w->stride.at[d]), *dilation = tl_int(cx, w->dilation.at[d]);
    tl_tensor *zero = tl_int(cx, 0), *j = tl_index(cx, "j", tl_min64(size, covering));
    pixel = tl_add(cx, pixel, tl_int(cx, w->pad_before.at[d]));
    if (size < covering) {
        tl_tensor *corner = tl_sub(cx, pixel, tl_mul(cx, j, dilation));
        return (overlap){j, j, tl_floor_div(cx, corner, stride),
                         tl_eq(cx, tl_remainder(cx, corner, stride), zero)};
    }
    tl_tensor *inside = tl_add(cx, tl_remainder(cx, pixel, stride), tl_mul(cx, j, stride));
    return (overlap){j, tl_floor_div(cx, inside, dilation),
                     tl_sub(cx, tl_floor_div(cx, pixel, stride), j),
                     tl_eq(cx, tl_remainder(cx, inside, dilation), zero)};
}

/* The columns as [batch, channel, tap..., window...]. */
static tl_tensor *columns_arg(tl_onnx_call *call, const tl_window *w, tl_shape image, tl_ints block)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, 3, 3);
    int n = image.count;
    int64_t taps = 1;
    tl_extent extents[TL_MAX_RANK] = {tl_dim(cx, x, 0)}, *windows = extents + FIRST_SPATIAL + n;
    for (int d = 0; d < n; d++) {
        if (block.at[d] < 1 || block.at[d] > INT32_MAX / taps)
            tl_onnx_refuse(call, TL_ERR_SHAPE, "a block cannot have the size %" PRId64,
                           block.at[d]);
        taps *= extents[FIRST_SPATIAL + d] = block.at[d];
        windows[d] = tl_onnx_window_count(cx, w, d, image.at[d], block.at[d]);
    }
    tl_extent count = tl_as_extent(cx, tl_onnx_element_count(cx, (tl_shape){windows, n}, 0, n));
    x = tl_onnx_with_extent(call, x, 2, count, "the columns, and the blocks that the image has");
    extents[1] = tl_dim(cx, tl_onnx_split_axis(call, x, 1, taps), 2);
    return tl_reshape(cx, x, (tl_shape){extents, FIRST_SPATIAL + 2 * n});
}

static tl_tensor *col2im(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_shape image = tl_onnx_arg_sizes(call, 1);
    tl_ints block = tl_onnx_arg_ints(call, 2);
    int n = image.count;
    if (n < 1 || n > MOST_SPATIAL || block.count != n)
        tl_onnx_refuse(
            call, TL_ERR_SHAPE,
            "the image has %d axes and a block %d, but both must have the same, from 1 to %d", n,
            block.count, MOST_SPATIAL);
    tl_window window = tl_onnx_plain_window(call, n);
    tl_tensor *columns = columns_arg(call, &window, image, block);
    tl_position from = tl_indices_of(cx, columns), to = from, summed = {.count = n};
    to.count = FIRST_SPATIAL + n;
    tl_tensor *reaches = tl_cast(cx, tl_int(cx, 1), TL_BOOL);
    for (int d = 0; d < n; d++) {
        to.at[FIRST_SPATIAL + d] = tl_index(cx, "i", image.at[d]);
        overlap o = overlap_at(cx, &window, d, block.at[d], to.at[FIRST_SPATIAL + d]);
        summed.at[d] = o.index;
        from.at[FIRST_SPATIAL + d] = o.tap;
        from.at[FIRST_SPATIAL + n + d] = o.window;
        reaches = tl_and(cx, reaches, o.is_whole);
    }
    tl_tensor *term = tl_where(cx, reaches, tl_at(cx, columns, TL_ITEMS(from)), tl_int(cx, 0));
    tl_reducer reducer = tl_dtype_of(columns) == TL_BOOL ? TL_MAX : TL_SUM;
    return tl_compute(cx, TL_ITEMS(to), tl_fold(cx, reducer, TL_ITEMS(summed), term));
}

static tl_shape unpooled_shape(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    int rank = tl_rank(x), n = rank - FIRST_SPATIAL;
    tl_shape size = tl_onnx_attr_shape(call, "kernel_shape");
    tl_window w = tl_onnx_plain_window(call, n);
    if (tl_onnx_has_entries(call, "dilations"))
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "attribute 'dilations' is not supported");
    tl_shape given = tl_onnx_has_arg(call, 2) ? tl_onnx_arg_sizes(call, 2) : tl_shape_of(cx, x);
    if (size.count != n || given.count != rank)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "the input has %d axes, the kernel %d and the result %d",
                       rank, size.count, given.count);
    if (tl_onnx_has_arg(call, 2))
        return given;
    tl_extent *extents = TL_NEW(call->arena, tl_extent, rank);
    extents[0] = given.at[0];
    extents[1] = given.at[1];
    for (int d = 0; d < n; d++) {
        tl_tensor *last = tl_sub(cx, tl_length(cx, x, FIRST_SPATIAL + d), tl_int(cx, 1));
        tl_tensor *length =
            tl_add(cx, tl_mul(cx, last, tl_int(cx, w.stride.at[d])), tl_int(cx, size.at[d]));
        extents[FIRST_SPATIAL + d] = tl_as_extent(
            cx, tl_sub(cx, length, tl_int(cx, w.pad_before.at[d] + w.pad_after.at[d])));
    }
    return (tl_shape){extents, rank};
}

static tl_tensor *max_unpool(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, FIRST_SPATIAL + 1, TL_MAX_RANK);
    tl_shape shape = unpooled_shape(call, x);
    tl_tensor *places =
        tl_onnx_with_shape(call, tl_onnx_arg(call, 1), tl_shape_of(cx, x), "the indices");
    tl_extent count = tl_as_extent(cx, tl_onnx_element_count(cx, shape, 0, shape.count));
    tl_tensor *zeros = tl_expand(cx, tl_cast(cx, tl_int(cx, 0), tl_dtype_of(x)), TL_SHAPE(count));
    tl_position at = tl_indices_of(cx, x);
    tl_tensor *flat = tl_scatter(cx, zeros, TL_ITEMS(at), TL_LIST(tl_at(cx, places, TL_ITEMS(at))),
                                 tl_at(cx, x, TL_ITEMS(at)));
    return tl_reshape(cx, flat, shape);
}

const tl_onnx_rule tl_onnx_unpool_rules[] = {
    {"Col2Im", col2im, .known = TL_ARG(1) | TL_ARG(2)},
    {"MaxUnpool", max_unpool, .known = TL_ARG(2)},
    {0},
};
