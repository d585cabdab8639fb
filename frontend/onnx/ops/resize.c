/* Operators that change an image's resolution. Resize works on one axis after another, with small
 * tables of positions and weights that fold to constants wherever the extents are fixed. */
#include <inttypes.h>
#include <math.h>

#include "frontend/onnx/ops/formula.h"

enum { X, ROI, SCALES, SIZES, SCALES_IN_OPSET_10 = 1 };

typedef enum filter_kind { NEAREST, LINEAR, CUBIC } filter_kind;
typedef enum rounding_kind { HALF_DOWN, HALF_UP, DOWN, UP } rounding_kind;
typedef enum policy_kind { STRETCH, NOT_LARGER, NOT_SMALLER } policy_kind;

typedef enum mapping_kind {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    TF_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    CROP
} mapping_kind;

typedef struct method {
    filter_kind filter;
    mapping_kind mapping;
    rounding_kind rounding;
    bool antialias, exclude_outside;
    double cubic_a, outside;
} method;

/* What happens to one axis. */
typedef struct stretch {
    int axis;
    tl_extent from, to;
    tl_extent gained, per; /* the scale is gained / per */
    double start, end;     /* of the region that CROP takes, where 0 to 1 is all */
} stretch;

static method read_method(tl_onnx_call *call)
{
    const char *filters = call->opset < 7 ? "nearest|bilinear" : "nearest|linear|cubic";
    method m = {.filter = tl_onnx_attr_choice(call, "mode", filters), .mapping = ASYMMETRIC};
    if (call->opset < 11)
        return m;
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

static double scale_of(const stretch *s)
{
    return (double)s->gained / (double)s->per;
}

/* The first continued fraction that rounds to the scale, so 0.7f is 7 / 10. */
static void set_fraction(stretch *s, float scale)
{
    stretch before = {.gained = 0, .per = 1}, last = {.gained = 1, .per = 0};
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

static void apply_scales(tl_onnx_call *call, stretch *stretches, tl_onnx_numbers scales)
{
    tl_context *cx = call->cx;
    for (int i = 0; i < scales.count; i++) {
        stretch *s = &stretches[i];
        if (!(scales.at[i] >= 0x1p-14 && scales.at[i] <= 0x1p14))
            tl_onnx_refuse(call, TL_ERR_ARGUMENT, "a scale must be from 2^-14 to 2^14, not %g",
                           scales.at[i]);
        set_fraction(s, (float)scales.at[i]);
        tl_tensor *grown = tl_mul(cx, tl_extent_value(cx, s->from), tl_int(cx, s->gained));
        s->to = tl_as_extent(cx, tl_floor_div(cx, grown, tl_int(cx, s->per)));
    }
}

static bool is_fixed(const stretch *s)
{
    return s->gained >= 0 && s->per >= 0;
}

/* Gives every axis the least or the greatest of their scales. */
static void keep_aspect(tl_onnx_call *call, stretch *stretches, int count, policy_kind policy)
{
    stretch chosen = stretches[0];
    for (int i = 0; i < count; i++) {
        if (!is_fixed(&stretches[i]))
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                           "the aspect ratio depends on a symbolic dimension: fix its size first");
        if ((scale_of(&stretches[i]) < scale_of(&chosen)) == (policy == NOT_LARGER))
            chosen = stretches[i];
    }
    for (int i = 0; i < count; i++) {
        stretch *s = &stretches[i];
        s->gained = chosen.gained;
        s->per = chosen.per;
        double size = (double)s->from * (double)s->gained / (double)s->per;
        s->to = (tl_extent)fmin(floor(size + 0.5), 0x1p62);
    }
}

static void apply_sizes(tl_onnx_call *call, stretch *stretches, tl_shape sizes, policy_kind policy)
{
    for (int i = 0; i < sizes.count; i++) {
        stretch *s = &stretches[i];
        s->gained = s->to = sizes.at[i];
        s->per = s->from;
        tl_onnx_need_elements(call, tl_onnx_arg(call, X), s->axis, s->to);
        if (s->from == s->to || s->from == 0 || s->to == 0)
            s->gained = s->per = 1;
    }
    if (policy != STRETCH)
        keep_aspect(call, stretches, sizes.count, policy);
}

static void apply_region(tl_onnx_call *call, stretch *stretches, int count)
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
static stretch *read_stretches(tl_onnx_call *call, tl_tensor *x, tl_ints axes, const method *m)
{
    stretch *stretches = TL_NEW(call->arena, stretch, axes.count);
    for (int i = 0; i < axes.count; i++)
        stretches[i] =
            (stretch){(int)axes.at[i], .from = tl_dim(call->cx, x, (int)axes.at[i]), .end = 1};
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
    if (m->mapping == CROP)
        apply_region(call, stretches, axes.count);
    else if (tl_onnx_has_arg(call, ROI))
        tl_onnx_arg_dtype(call, ROI); /* it has no effect */
    return stretches;
}

/* ---- Where each result lies in the input ---- */

static tl_tensor *real(tl_context *cx, tl_extent extent)
{
    return tl_cast(cx, tl_extent_value(cx, extent), TL_F64);
}

static tl_tensor *plus(tl_context *cx, tl_tensor *x, double number)
{
    return tl_add(cx, x, tl_float(cx, number));
}

static tl_tensor *times(tl_context *cx, tl_tensor *x, double number)
{
    return tl_mul(cx, x, tl_float(cx, number));
}

/* x * above / below. In this order, a result that is whole or a half is exact. */
static tl_tensor *proportion(tl_context *cx, tl_tensor *x, tl_tensor *above, tl_tensor *below)
{
    return tl_div(cx, tl_mul(cx, x, above), below);
}

/* An f64 vector with the input's coordinate of each of the results. */
static tl_tensor *coordinates(tl_context *cx, mapping_kind mapping, const stretch *s)
{
    tl_tensor *index = tl_index(cx, "i", s->to), *i = tl_cast(cx, index, TL_F64);
    tl_tensor *gained = real(cx, s->gained), *per = real(cx, s->per);
    tl_tensor *from = real(cx, s->from), *to = real(cx, s->to), *last = plus(cx, from, -1);
    tl_tensor *several = tl_gt(cx, to, tl_int(cx, 1)), *zero = tl_int(cx, 0);
    tl_tensor *gaps = plus(cx, to, -1);
    tl_tensor *centre = proportion(cx, plus(cx, i, 0.5), per, gained), *x = plus(cx, centre, -0.5);
    switch (mapping) {
    case HALF_PIXEL: break;
    case HALF_PIXEL_SYMMETRIC:
        x = tl_add(cx, x, times(cx, tl_sub(cx, from, proportion(cx, to, per, gained)), 0.5));
        break;
    case PYTORCH_HALF_PIXEL: x = tl_where(cx, several, x, zero); break;
    case TF_HALF_PIXEL: x = centre; break;
    case ALIGN_CORNERS: x = tl_where(cx, several, proportion(cx, i, last, gaps), zero); break;
    case ASYMMETRIC: x = proportion(cx, i, per, gained); break;
    case CROP: {
        tl_tensor *span = times(cx, last, s->end - s->start);
        x = tl_where(cx, several, proportion(cx, i, span, gaps), times(cx, span, 0.5));
        x = tl_add(cx, x, times(cx, last, s->start));
        break;
    }
    }
    return tl_compute(cx, TL_LIST(index), x);
}

/* The nearest positions inside the input, as integers. */
static tl_tensor *clamp_inside(tl_context *cx, const stretch *s, tl_tensor *positions)
{
    positions = tl_cast(cx, positions, s->from >= 0 && s->from <= INT32_MAX ? TL_I32 : TL_I64);
    tl_tensor *last = tl_sub(cx, tl_extent_value(cx, s->from), tl_int(cx, 1));
    return tl_clamp(cx, positions, tl_int(cx, 0), last);
}

static tl_tensor *is_inside(tl_context *cx, const stretch *s, tl_tensor *positions)
{
    return tl_and(cx, tl_ge(cx, positions, tl_int(cx, 0)),
                  tl_le(cx, positions, plus(cx, real(cx, s->from), -1)));
}

/* ---- Nearest ---- */

/* Whether result i is simply element i / scale, which needs no table. */
static bool only_repeats(const method *m, rounding_kind rounding, const stretch *s)
{
    bool centred = m->mapping <= PYTORCH_HALF_PIXEL && rounding <= HALF_UP;
    bool cornered = (m->mapping == ASYMMETRIC || m->mapping == TF_HALF_PIXEL) && rounding == DOWN;
    return is_fixed(s) && s->gained % s->per == 0 && (centred || cornered);
}

static tl_tensor *take_nearest(tl_onnx_call *call, const method *m, const stretch *s, tl_tensor *x)
{
    tl_context *cx = call->cx;
    /* Opset 10 does not say how to round, and this is ONNX Runtime's way. */
    rounding_kind rounding = call->opset >= 11 ? m->rounding : s->gained < s->per ? UP : DOWN;
    if (only_repeats(m, rounding, s))
        return tl_onnx_repeat(cx, x, s->axis, tl_int(cx, s->gained / s->per), s->to);
    tl_tensor *place = coordinates(cx, m->mapping, s);
    if (rounding == HALF_DOWN || rounding == HALF_UP)
        place = plus(cx, place, rounding == HALF_UP ? 0.5 : -0.5);
    place = (rounding == HALF_UP || rounding == DOWN ? tl_floor : tl_ceil)(cx, place);
    tl_onnx_position to = tl_onnx_indices(cx, x), from = to;
    to.at[s->axis] = tl_index(cx, "i", s->to);
    from.at[s->axis] = tl_at(cx, clamp_inside(cx, s, place), TL_LIST(to.at[s->axis]));
    return tl_compute(cx, TL_ITEMS(to), tl_at(cx, x, TL_ITEMS(from)));
}

/* ---- Linear and cubic ---- */

/* The weight of an element at distance d >= 0: a triangle, or Keys' cubic. */
static tl_tensor *weigh(tl_context *cx, const method *m, tl_tensor *d)
{
    tl_tensor *d_1 = plus(cx, d, -1), *d_2 = plus(cx, d, -2);
    if (m->filter == LINEAR)
        return tl_relu(cx, tl_neg(cx, d_1));
    double a = m->cubic_a;
    tl_tensor *near = tl_mul(cx, plus(cx, times(cx, d, a + 2), -(a + 3)), tl_mul(cx, d, d));
    tl_tensor *far = times(cx, tl_mul(cx, d_1, tl_mul(cx, d_2, d_2)), a);
    far = tl_where(cx, tl_lt(cx, d, tl_int(cx, 2)), far, tl_int(cx, 0));
    return tl_where(cx, tl_le(cx, d, tl_int(cx, 1)), plus(cx, near, 1), far);
}

/* The elements that make each result, and their weights, both as [tap, result]. */
typedef struct taps {
    tl_tensor *positions, *weights;
} taps;

static taps taps_of(tl_context *cx, const method *m, const stretch *s, tl_dtype dtype)
{
    tl_tensor *reach = tl_int(cx, m->filter == LINEAR ? 1 : 2), *narrowing = tl_int(cx, 1);
    if (m->antialias) { /* the filter widens as the axis shrinks */
        tl_tensor *widened = tl_mul(cx, tl_neg(cx, reach), tl_extent_value(cx, s->per));
        widened = tl_neg(cx, tl_floor_div(cx, widened, tl_extent_value(cx, s->gained)));
        reach = tl_maximum(cx, reach, widened);
        narrowing = tl_minimum(cx, tl_div(cx, real(cx, s->gained), real(cx, s->per)), narrowing);
    }
    tl_tensor *tap = tl_index(cx, "t", tl_as_extent(cx, tl_add(cx, reach, reach)));
    tl_tensor *offset = plus(cx, tl_cast(cx, tl_sub(cx, tap, reach), TL_F64), 1);
    tl_tensor *place = coordinates(cx, m->mapping, s);
    tl_tensor *positions =
        tl_add(cx, tl_unsqueeze(cx, tl_compute(cx, TL_LIST(tap), offset), 1), tl_floor(cx, place));
    tl_tensor *distance = tl_mul(cx, tl_abs(cx, tl_sub(cx, positions, place)), narrowing);
    tl_tensor *weights = weigh(cx, m, tl_cast(cx, distance, dtype));
    if (m->exclude_outside)
        weights = tl_where(cx, is_inside(cx, s, positions), weights, tl_int(cx, 0));
    if (m->exclude_outside || m->antialias)
        weights = tl_div(cx, weights, tl_sum(cx, weights, TL_INTS(0), true));
    return (taps){clamp_inside(cx, s, positions), weights};
}

static tl_tensor *interpolate(tl_context *cx, const method *m, const stretch *s, tl_tensor *x)
{
    taps table = taps_of(cx, m, s, tl_dtype_of(x));
    tl_onnx_position to = tl_onnx_indices(cx, x), from = to;
    to.at[s->axis] = tl_index(cx, "i", s->to);
    tl_tensor *tap = tl_index(cx, "t", tl_dim(cx, table.weights, 0));
    tl_list entry = TL_LIST(tap, to.at[s->axis]);
    from.at[s->axis] = tl_at(cx, table.positions, entry);
    tl_tensor *weight = tl_at(cx, table.weights, entry);
    tl_tensor *term = tl_mul(cx, tl_at(cx, x, TL_ITEMS(from)), weight);
    return tl_compute(cx, TL_ITEMS(to), tl_fold(cx, TL_SUM, TL_LIST(tap), term));
}

/* ---- Resize ---- */

static bool crops(const stretch *s)
{
    return s->start != 0 || s->end != 1;
}

static tl_tensor *resize_axis(tl_onnx_call *call, const method *m, const stretch *s, tl_tensor *x)
{
    if (s->from == s->to && s->gained == s->per && !crops(s))
        return x;
    return m->filter == NEAREST ? take_nearest(call, m, s, x) : interpolate(call->cx, m, s, x);
}

static bool shrinks(const stretch *s)
{
    return is_fixed(s) && s->gained < s->per;
}

static tl_tensor *resize(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, X, 1, TL_MAX_RANK);
    int rank = tl_rank(x);
    method m = read_method(call);
    tl_ints axes = tl_onnx_axes(call, tl_onnx_attr_ints(call, "axes"), rank);
    axes = axes.count ? axes : tl_onnx_axis_range(call, 0, rank);
    const stretch *stretches = read_stretches(call, x, axes, &m);

    /* Reading along the last axis takes gathers, so it is done while the tensor is smallest. */
    tl_tensor *y = m.filter == NEAREST ? x : tl_onnx_widen(cx, x);
    for (int i = 0; i < axes.count; i++)
        if (shrinks(&stretches[i]))
            y = resize_axis(call, &m, &stretches[i], y);
    for (int i = axes.count - 1; i >= 0; i--)
        if (!shrinks(&stretches[i]))
            y = resize_axis(call, &m, &stretches[i], y);

    tl_dtype dtype = tl_dtype_of(x);
    if (m.filter != NEAREST)
        y = tl_cast(cx, tl_onnx_is_float(dtype) ? y : tl_round(cx, y), dtype);
    for (int i = 0; i < axes.count; i++) {
        if (!crops(&stretches[i]))
            continue;
        tl_tensor *inside = is_inside(cx, &stretches[i], coordinates(cx, CROP, &stretches[i]));
        y = tl_where(cx, tl_onnx_along(cx, inside, stretches[i].axis, rank), y,
                     tl_cast(cx, tl_float(cx, m.outside), dtype));
    }
    return y;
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
