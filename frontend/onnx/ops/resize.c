/* Operators that change an image's resolution. */
#include <inttypes.h>
#include <math.h>

#include "frontend/composite/resize.h"
#include "frontend/onnx/ops/formula.h"

enum { X, ROI, SCALES, SIZES, SCALES_IN_OPSET_10 = 1 };

typedef enum policy_kind { STRETCH, NOT_LARGER, NOT_SMALLER } policy_kind;

/* Each list of choices is in the order of its enumeration. */
static tl_resize_method read_method(tl_onnx_call *call)
{
    const char *filters = call->opset < 7 ? "nearest|bilinear" : "nearest|linear|cubic";
    tl_resize_method m = {.filter = tl_onnx_attr_choice(call, "mode", filters),
                          .mapping = TL_MAP_ASYMMETRIC};
    if (call->opset < 11) {
        m.rounding = TL_ROUND_BY_SCALE; /* the text does not say, and this is ONNX Runtime's way */
        return m;
    }
    m.mapping = tl_onnx_attr_choice(call, "coordinate_transformation_mode",
                                    "half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
                                    "tf_half_pixel_for_nn|align_corners|asymmetric|"
                                    "tf_crop_and_resize");
    m.rounding = tl_onnx_attr_choice(call, "nearest_mode",
                                     "round_prefer_floor|round_prefer_ceil|floor|ceil");
    m.antialias = tl_onnx_attr_int(call, "antialias", 0);
    m.exclude_outside = tl_onnx_attr_int(call, "exclude_outside", 0);
    m.cubic_a = tl_onnx_attr_float(call, "cubic_coeff_a", -0.75);
    m.outside = tl_onnx_attr_float(call, "extrapolation_value", 0);
    return m;
}

/* ---- The new extents ---- */

static double scale_of(const tl_stretch *s)
{
    return (double)s->gained / (double)s->per;
}

/* The first continued fraction that rounds to the scale, so 0.7f is 7 / 10. */
static void set_fraction(tl_stretch *s, float scale)
{
    tl_stretch before = {.gained = 0, .per = 1}, last = {.gained = 1, .per = 0};
    double rest = scale;
    do {
        int64_t whole = (int64_t)rest;
        s->gained = whole * last.gained + before.gained;
        s->per = whole * last.per + before.per;
        before = last;
        last = *s;
        rest = 1 / (rest - (double)whole);
    } while ((float)scale_of(s) != scale);
}

static void apply_scales(tl_onnx_call *call, tl_stretch *stretches, tl_onnx_numbers scales)
{
    tl_context *cx = call->cx;
    for (int i = 0; i < scales.count; i++) {
        tl_stretch *s = &stretches[i];
        if (!(scales.at[i] >= 0x1p-14 && scales.at[i] <= 0x1p14))
            tl_onnx_refuse(call, TL_ERR_ARGUMENT, "a scale must be from 2^-14 to 2^14, not %g",
                           scales.at[i]);
        set_fraction(s, (float)scales.at[i]);
        tl_tensor *grown = tl_mul(cx, tl_extent_value(cx, s->from), tl_int(cx, s->gained));
        s->to = tl_as_extent(cx, tl_floor_div(cx, grown, tl_int(cx, s->per)));
    }
}

/* Gives every axis the least or the greatest of their scales. */
static void keep_aspect(tl_onnx_call *call, tl_stretch *stretches, int count, policy_kind policy)
{
    tl_stretch chosen = stretches[0];
    for (int i = 0; i < count; i++) {
        if (!tl_has_fixed_scale(&stretches[i]))
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                           "the aspect ratio depends on a symbolic dimension: fix its size first");
        if ((scale_of(&stretches[i]) < scale_of(&chosen)) == (policy == NOT_LARGER))
            chosen = stretches[i];
    }
    for (int i = 0; i < count; i++) {
        tl_stretch *s = &stretches[i];
        s->gained = chosen.gained;
        s->per = chosen.per;
        double size = (double)s->from * (double)s->gained / (double)s->per;
        s->to = (tl_extent)fmin(floor(size + 0.5), 0x1p62);
    }
}

static void apply_sizes(tl_onnx_call *call, tl_stretch *stretches, tl_shape sizes,
                        policy_kind policy)
{
    for (int i = 0; i < sizes.count; i++) {
        tl_stretch *s = &stretches[i];
        s->gained = s->to = sizes.at[i];
        s->per = s->from;
        tl_onnx_need_elements(call, tl_onnx_arg(call, X), s->axis, s->to);
        if (s->from == s->to || s->from == 0 || s->to == 0)
            s->gained = s->per = 1;
    }
    if (policy != STRETCH)
        keep_aspect(call, stretches, sizes.count, policy);
}

static void apply_region(tl_onnx_call *call, tl_stretch *stretches, int count)
{
    tl_onnx_numbers roi = tl_onnx_arg_numbers(call, ROI);
    if (roi.count != 2 * count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "roi must hold a start and an end for each of %d axes",
                       count);
    for (int i = 0; i < count; i++) {
        stretches[i].start = roi.at[i];
        stretches[i].end = roi.at[count + i];
    }
}

/* Before opset 9, Upsample has them as attributes. */
static tl_onnx_numbers read_scales(tl_onnx_call *call)
{
    int k = call->opset < 11 ? SCALES_IN_OPSET_10 : SCALES;
    if (call->opset >= 9)
        return tl_onnx_has_arg(call, k) ? tl_onnx_arg_numbers(call, k) : (tl_onnx_numbers){0};
    const tl_array *listed = tl_onnx_attr_array(call, "scales");
    if (listed)
        return tl_onnx_numbers_of(call, listed, "attribute 'scales'");
    tl_onnx_require_attr(call, "height_scale");
    tl_onnx_require_attr(call, "width_scale");
    double *scales = TL_NEW(call->arena, double, 4);
    scales[0] = scales[1] = 1;
    scales[2] = tl_onnx_attr_float(call, "height_scale", 1);
    scales[3] = tl_onnx_attr_float(call, "width_scale", 1);
    return (tl_onnx_numbers){scales, 4};
}

/* One stretch for each of the axes. An empty list of scales or sizes is the same as none. */
static tl_stretch *read_stretches(tl_onnx_call *call, tl_tensor *x, tl_ints axes,
                                  const tl_resize_method *m)
{
    tl_stretch *stretches = TL_NEW(call->arena, tl_stretch, axes.count);
    for (int i = 0; i < axes.count; i++)
        stretches[i] =
            (tl_stretch){(int)axes.at[i], .from = tl_dim(call->cx, x, (int)axes.at[i]), .end = 1};
    tl_onnx_numbers scales = read_scales(call);
    tl_shape sizes = tl_onnx_has_arg(call, SIZES) ? tl_onnx_arg_sizes(call, SIZES) : TL_NONE;
    policy_kind policy =
        tl_onnx_attr_choice(call, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    if ((scales.count && sizes.count) || scales.count + sizes.count != axes.count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "there are %d scales and %d sizes for %d axes",
                       scales.count, sizes.count, axes.count);
    if (sizes.count)
        apply_sizes(call, stretches, sizes, policy);
    else
        apply_scales(call, stretches, scales);
    if (m->mapping == TL_MAP_CROP)
        apply_region(call, stretches, axes.count);
    else if (tl_onnx_has_arg(call, ROI))
        tl_onnx_arg_dtype(call, ROI); /* it has no effect */
    return stretches;
}

static tl_tensor *resize(tl_onnx_call *call)
{
    tl_tensor *x = tl_onnx_ranked_arg(call, X, 1, TL_MAX_RANK);
    int rank = tl_rank(x);
    tl_resize_method m = read_method(call);
    tl_ints axes = tl_onnx_axes(call, tl_onnx_attr_ints(call, "axes"), rank);
    axes = axes.count ? axes : tl_onnx_axis_range(call, 0, rank);
    const tl_stretch *stretches = read_stretches(call, x, axes, &m);
    return tl_resize(call->cx, x, &m, stretches, axes.count);
}

/* It became Resize in opset 10, and keeps that meaning in any later one. */
static tl_tensor *upsample(tl_onnx_call *call)
{
    call->opset = call->opset < 10 ? call->opset : 10;
    return resize(call);
}

/* ---- Trading channels for pixels ---- */

/* The channels are (row in the block, column in the block, channel), or in mode CRD, (channel, row,
 * column). */
static tl_tensor *depth_to_space(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, 4, 4);
    int64_t block = tl_onnx_attr_count(call, "blocksize");
    tl_tensor *blocks = tl_onnx_split_axis(call, tl_onnx_split_axis(call, x, 1, block), 2, block);
    if (tl_onnx_attr_choice(call, "mode", "DCR|CRD") == 0) {
        blocks = tl_permute(cx, blocks, TL_INTS(0, 3, 4, 1, 5, 2));
    } else {
        tl_shape shape = TL_SHAPE(tl_dim(cx, x, 0), tl_dim(cx, blocks, 3), block, block,
                                  tl_dim(cx, x, 2), tl_dim(cx, x, 3));
        blocks = tl_permute(cx, tl_reshape(cx, x, shape), TL_INTS(0, 1, 4, 2, 5, 3));
    }
    return tl_flatten(cx, tl_flatten(cx, blocks, 4, 5), 2, 3);
}

static tl_tensor *space_to_depth(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, 4, 4);
    int64_t block = tl_onnx_attr_count(call, "blocksize");
    tl_extent rows = tl_dim(cx, tl_onnx_split_axis(call, x, 2, block), 3);
    tl_extent columns = tl_dim(cx, tl_onnx_split_axis(call, x, 3, block), 4);
    tl_shape shape = TL_SHAPE(tl_dim(cx, x, 0), tl_dim(cx, x, 1), rows, block, columns, block);
    tl_ints order = tl_onnx_attr_choice(call, "mode", "DCR|CRD") == 0 ? TL_INTS(0, 3, 5, 1, 2, 4)
                                                                      : TL_INTS(0, 1, 3, 5, 2, 4);
    return tl_flatten(cx, tl_permute(cx, tl_reshape(cx, x, shape), order), 1, 3);
}

const tl_onnx_rule tl_onnx_resize_rules[] = {
    {"DepthToSpace", .build = depth_to_space},
    {"Resize", resize, .known = TL_ARG(ROI) | TL_ARG(SCALES) | TL_ARG(SIZES)},
    {"SpaceToDepth", .build = space_to_depth},
    {"Upsample", upsample, .known = TL_ARG(SCALES_IN_OPSET_10)},
    {0},
};
