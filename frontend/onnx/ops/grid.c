/* Operators that read an image at a grid of points, which comes from data. */
#include "frontend/composite/sample.h"
#include "frontend/onnx/ops/formula.h"
#include "frontend/onnx/ops/window.h"

enum { FIRST_SPATIAL = TL_ONNX_FIRST_SPATIAL };

/* A grid runs from -1 to 1 between the edges of an image, or if it aligns corners, between the
 * centres of the outer pixels. This is that distance in pixels. */
static tl_tensor *grid_span(tl_onnx_call *call, tl_extent extent)
{
    bool aligns = tl_onnx_attr_int(call, "align_corners", 0);
    return tl_sub(call->cx, tl_extent_value(call->cx, extent), tl_int(call->cx, aligns));
}

static tl_tensor *affine_grid(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *theta = tl_onnx_float_arg(call, 0, 3, 3), *one = tl_int(cx, 1);
    tl_shape size = tl_onnx_arg_sizes(call, 1);
    int n = size.count - FIRST_SPATIAL;
    if (n != 2 && n != 3)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "input 1 must hold 4 or 5 sizes, but has %d",
                       size.count);
    theta = tl_onnx_with_shape(call, theta, TL_SHAPE(size.at[0], n, n + 1), "theta");
    tl_position to = {{tl_index(cx, "n", size.at[0])}, n + 2};
    tl_tensor *row = to.at[n + 1] = tl_index(cx, "c", n);
    tl_tensor *sum = tl_at(cx, theta, TL_LIST(to.at[0], row, tl_int(cx, n)));
    for (int d = 0; d < n; d++) {
        tl_extent extent = size.at[FIRST_SPATIAL + d];
        tl_tensor *i = to.at[1 + d] = tl_index(cx, "i", extent);
        tl_tensor *halves =
            tl_sub(cx, tl_add(cx, tl_add(cx, i, i), one), tl_extent_value(cx, extent));
        tl_tensor *x = tl_div(cx, tl_cast(cx, halves, tl_dtype_of(theta)),
                              tl_maximum(cx, grid_span(call, extent), one));
        tl_tensor *factor = tl_at(cx, theta, TL_LIST(to.at[0], row, tl_int(cx, n - 1 - d)));
        sum = tl_addcmul(cx, sum, factor, x, 1);
    }
    return tl_cast(cx, tl_compute(cx, TL_ITEMS(to), sum), tl_dtype_of(tl_onnx_arg(call, 0)));
}

static tl_tensor *grid_sample(tl_onnx_call *call)
{
    static const tl_sampler samplers[] = {TL_SAMPLE_LINEAR, TL_SAMPLE_NEAREST, TL_SAMPLE_CUBIC};
    tl_context *cx = call->cx;
    tl_sampler sampler = samplers[tl_onnx_attr_choice(
        call, "mode", call->opset < 20 ? "bilinear|nearest|bicubic" : "linear|nearest|cubic")];
    bool aligns = tl_onnx_attr_int(call, "align_corners", 0);
    tl_outside outside = tl_onnx_attr_choice(call, "padding_mode", "zeros|border|reflection");
    if (outside == TL_OUTSIDE_REFLECT && aligns)
        outside = TL_OUTSIDE_MIRROR;
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, FIRST_SPATIAL + 1, TL_MAX_RANK);
    int rank = tl_rank(x), n = rank - FIRST_SPATIAL;
    tl_tensor *grid = tl_onnx_float_arg(call, 1, rank, rank), *coordinates[TL_MAX_RANK];
    grid =
        tl_onnx_with_extent(call, grid, 0, tl_dim(cx, x, 0), "the batch of the grid and the image");
    grid =
        tl_onnx_with_extent(call, grid, rank - 1, n, "the grid's last axis, and the spatial axes");
    for (int d = 0; d < n; d++) {
        tl_tensor *halves = tl_add(cx, tl_onnx_pick(cx, grid, rank - 1, n - 1 - d), tl_int(cx, 1));
        halves = tl_mul(cx, halves, grid_span(call, tl_dim(cx, x, FIRST_SPATIAL + d)));
        coordinates[d] = tl_mul(cx, tl_sub(cx, halves, tl_int(cx, !aligns)), tl_float(cx, 0.5));
    }
    tl_tensor *image = sampler == TL_SAMPLE_NEAREST ? x : tl_widened(cx, x);
    return tl_cast(cx, tl_sample(cx, image, (tl_list){coordinates, n}, sampler, outside),
                   tl_dtype_of(x));
}

/* ---- DeformConv: each tap of each window is sampled, and a product with the weight follows ----
 */

enum { IMAGE, WEIGHT, OFFSET, BIAS, MASK };

typedef struct deformation {
    tl_window window;
    tl_ints size;
    int64_t groups;                /* of channels that share their offsets */
    tl_extent taps;                /* of a window */
    tl_extent points[TL_MAX_RANK]; /* [batch * groups, taps, spatial...] */
} deformation;

static deformation read_deformation(tl_onnx_call *call, tl_tensor *x, tl_tensor *weight)
{
    tl_context *cx = call->cx;
    deformation f = {.size = tl_onnx_kernel_size(call, x, weight),
                     .groups = tl_onnx_attr_positive(call, "offset_group", 1)};
    f.window = tl_onnx_plain_window(call, f.size.count);
    f.points[0] = tl_as_extent(cx, tl_mul(cx, tl_length(cx, x, 0), tl_int(cx, f.groups)));
    f.points[1] = f.taps = tl_as_extent(cx, tl_onnx_element_count(cx, f.size, 0, f.size.count));
    for (int d = 0; d < f.size.count; d++)
        f.points[FIRST_SPATIAL + d] =
            tl_onnx_window_count(cx, &f.window, d, tl_dim(cx, x, FIRST_SPATIAL + d), f.size.at[d]);
    return f;
}

/* Input k has `each` channels for each tap of each group. They become axis 2 of the result. */
static tl_tensor *per_tap_arg(tl_onnx_call *call, int k, const deformation *f, int each)
{
    tl_context *cx = call->cx;
    int rank = FIRST_SPATIAL + f->size.count;
    tl_extent given[TL_MAX_RANK], wanted[TL_MAX_RANK + 1] = {f->points[0], f->taps, each};
    given[0] = tl_dim(cx, tl_onnx_arg(call, IMAGE), 0);
    given[1] =
        tl_as_extent(cx, tl_mul(cx, tl_extent_value(cx, f->taps), tl_int(cx, f->groups * each)));
    for (int d = FIRST_SPATIAL; d < rank; d++)
        given[d] = wanted[d + 1] = f->points[d];
    tl_tensor *x =
        tl_onnx_with_shape(call, tl_onnx_float_arg(call, k, rank, rank), (tl_shape){given, rank},
                           k == MASK ? "the mask" : "the offsets");
    return tl_reshape(cx, x, (tl_shape){wanted, rank + 1});
}

/* [batch * groups, channels / groups, taps, spatial...] */
static tl_tensor *sample_taps(tl_onnx_call *call, tl_tensor *x, const deformation *f)
{
    tl_context *cx = call->cx;
    int n = f->size.count;
    tl_tensor *offsets = per_tap_arg(call, OFFSET, f, n), *coordinates[TL_MAX_RANK];
    for (int d = 0; d < n; d++) {
        tl_tensor *offset = tl_onnx_pick(cx, offsets, 2, d);
        tl_position at = tl_indices_of(cx, offset);
        tl_tensor *tap = tl_floor_div(cx, at.at[1], tl_onnx_element_count(cx, f->size, d + 1, n));
        tap = tl_remainder(cx, tap, tl_extent_value(cx, f->size.at[d]));
        tl_tensor *pixel = tl_mul(cx, at.at[FIRST_SPATIAL + d], tl_int(cx, f->window.stride.at[d]));
        pixel = tl_add(cx, pixel, tl_mul(cx, tap, tl_int(cx, f->window.dilation.at[d])));
        pixel = tl_sub(cx, pixel, tl_int(cx, f->window.pad_before.at[d]));
        coordinates[d] =
            tl_compute(cx, TL_ITEMS(at), tl_add(cx, tl_at(cx, offset, TL_ITEMS(at)), pixel));
    }
    x = tl_flatten(cx, tl_onnx_split_axis(call, x, TL_ONNX_CHANNELS, f->groups), 0, 1);
    tl_tensor *taps =
        tl_sample(cx, x, (tl_list){coordinates, n}, TL_SAMPLE_LINEAR, TL_OUTSIDE_ZERO);
    if (!tl_onnx_has_arg(call, MASK))
        return taps;
    return tl_mul(cx, taps, tl_transpose(cx, per_tap_arg(call, MASK, f, 1), 1, 2));
}

static tl_tensor *deform_conv(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *weight = tl_widened(cx, tl_onnx_arg(call, WEIGHT));
    deformation f = read_deformation(call, x, weight);
    tl_tensor *taps = sample_taps(call, x, &f);
    f.points[0] = tl_dim(cx, x, 0);
    f.points[1] = tl_as_extent(cx, tl_mul(cx, tl_length(cx, x, 1), tl_extent_value(cx, f.taps)));
    taps = tl_reshape(cx, taps, (tl_shape){f.points, tl_rank(x)});
    weight = tl_flatten(cx, weight, 1, -1);
    for (int d = 0; d < f.size.count; d++)
        weight = tl_unsqueeze(cx, weight, -1);
    tl_tensor *bias = tl_onnx_has_arg(call, BIAS) ? tl_widened(cx, tl_onnx_arg(call, BIAS)) : NULL;
    return tl_conv(cx, taps, weight, bias, tl_onnx_attr_positive(call, "group", 1), NULL);
}

const tl_onnx_rule tl_onnx_grid_rules[] = {
    {"AffineGrid", affine_grid, .known = TL_ARG(1)},
    {"DeformConv", tl_onnx_wide, .formula = deform_conv},
    {"GridSample", .build = grid_sample},
    {0},
};
