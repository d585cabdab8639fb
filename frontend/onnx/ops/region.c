/* Pooling over regions of interest. How much of the image a bin covers comes from data, so each
 * fold runs over the most that it could, and a condition tells where it may stop. */
#include <math.h>

#include "frontend/onnx/ops/formula.h"

enum { AXES = 2 }; /* y, then x. A box lists x first. */

/* Regions, and one element of the result. */
typedef struct regions {
    tl_context *cx;
    tl_tensor *image, *boxes; /* the latter is [region, 4], in pixels of the image */
    tl_tensor *batch;         /* of this region */
    tl_tensor *region, *channel, *bin[AXES];
    int64_t bins[AXES];
} regions;

static regions regions_of(tl_onnx_call *call, tl_tensor *image, tl_tensor *boxes,
                          tl_tensor *batches, const int64_t *bins)
{
    tl_context *cx = call->cx;
    regions r = {cx, image,
                 tl_mul(cx, boxes, tl_float(cx, tl_onnx_attr_float(call, "spatial_scale", 1))),
                 .region = tl_index(cx, "r", tl_dim(cx, boxes, 0)),
                 .channel = tl_index(cx, "c", tl_dim(cx, image, 1))};
    r.batch = tl_at(cx, tl_onnx_positions(call, batches, image, 0), TL_LIST(r.region));
    for (int d = 0; d < AXES; d++) {
        r.bins[d] = bins[d];
        r.bin[d] = tl_index(cx, "p", bins[d]);
    }
    return r;
}

/* Side 0 is where the region starts on an axis, and side 1 where it ends. */
static tl_tensor *side_of(const regions *r, int d, int side)
{
    return tl_at(r->cx, r->boxes, TL_LIST(r->region, tl_int(r->cx, AXES * side + 1 - d)));
}

/* How many steps a bin of this region takes on an axis. If `count` is NULL, it takes the most. */
typedef struct walk {
    tl_extent most;
    tl_tensor *count;
} walk;

/* The steps on both axes. One index runs over all pairs, as only a fold's innermost loop can stop
 * at a bound from data. */
typedef struct tour {
    tl_tensor *step[AXES], *index, *is_needed;
} tour;

static tour tour_of(const regions *r, const walk *w)
{
    tl_context *cx = r->cx;
    if (!w[0].count)
        return (tour){.step = {tl_index(cx, "s", w[0].most), tl_index(cx, "s", w[1].most)}};
    tl_tensor *most = tl_mul(cx, tl_extent_value(cx, w[0].most), tl_extent_value(cx, w[1].most));
    tl_tensor *k = tl_index(cx, "s", tl_as_extent(cx, most));
    tl_tensor *count = tl_shared(cx, TL_LIST(r->region), tl_mul(cx, w[0].count, w[1].count));
    tl_tensor *across = tl_shared(cx, TL_LIST(r->region), w[1].count);
    return (tour){{tl_div(cx, k, across), tl_fmod(cx, k, across)}, k, tl_lt(cx, k, count)};
}

static tl_tensor *fold_tour(tl_context *cx, tl_reducer reducer, const tour *t, tl_tensor *term)
{
    if (!t->index)
        return tl_fold(cx, reducer, (tl_list){t->step, AXES}, term);
    tl_tensor *identity = tl_float(cx, reducer == TL_MAX ? -INFINITY : 0);
    return tl_fold(cx, reducer, TL_LIST(t->index), tl_where(cx, t->is_needed, term, identity));
}

static tl_tensor *pooled(const regions *r, tl_tensor *is_empty, tl_tensor *element)
{
    tl_context *cx = r->cx;
    return tl_compute(cx, TL_LIST(r->region, r->channel, r->bin[0], r->bin[1]),
                      tl_where(cx, is_empty, tl_int(cx, 0), element));
}

/* ---- RoiAlign ---- */

/* How many samples a bin has on one axis. For each of them, tensors [region, step, bin] hold the
 * two pixels between which it lies. */
typedef struct samples {
    tl_tensor *count, *pixel[2], *weight[2];
} samples;

static void interpolate(const regions *r, int d, tl_tensor *step, tl_tensor *x, samples *s)
{
    tl_context *cx = r->cx;
    tl_tensor *zero = tl_int(cx, 0), *one = tl_int(cx, 1), *length = tl_length(cx, r->image, 2 + d);
    tl_tensor *last = tl_sub(cx, length, one);
    tl_tensor *is_outside = tl_or(cx, tl_lt(cx, x, tl_int(cx, -1)), tl_gt(cx, x, length));
    x = tl_clamp(cx, x, zero, last);
    tl_tensor *low = tl_floor(cx, x), *fraction = tl_sub(cx, x, low);
    tl_list indices = TL_LIST(r->region, step, r->bin[d]);
    s->pixel[0] = tl_compute(cx, indices, tl_cast(cx, low, TL_I64));
    s->pixel[1] = tl_minimum(cx, tl_add(cx, s->pixel[0], one), last);
    s->weight[0] =
        tl_compute(cx, indices, tl_where(cx, is_outside, zero, tl_sub(cx, one, fraction)));
    s->weight[1] = tl_compute(cx, indices, tl_where(cx, is_outside, zero, fraction));
}

/* With a `ratio` of 0 a bin has a sample for each pixel that it spans, and a box may be of any
 * size. But those samples lie over half a pixel apart, and all that miss the image are zero. So it
 * is enough to visit those on the image, and one more on either side. */
static samples sample_axis(const regions *r, int d, int64_t ratio, bool is_centred, walk *w)
{
    enum { MARGIN = 8 };
    tl_context *cx = r->cx;
    tl_tensor *zero = tl_int(cx, 0), *one = tl_int(cx, 1), *half = tl_float(cx, 0.5);
    tl_tensor *start = side_of(r, d, 0), *size = tl_sub(cx, side_of(r, d, 1), start);
    if (is_centred)
        start = tl_sub(cx, start, half);
    else
        size = tl_maximum(cx, size, one);
    size = tl_div(cx, size, tl_int(cx, r->bins[d]));
    start = tl_add(cx, start, tl_mul(cx, size, r->bin[d]));
    samples s = {.count =
                     ratio ? tl_cast(cx, tl_int(cx, ratio), tl_dtype_of(size)) : tl_ceil(cx, size)};
    tl_tensor *spacing = tl_div(cx, size, s.count), *first = half;
    tl_tensor *length = tl_length(cx, r->image, 2 + d);
    tl_tensor *most =
        ratio ? tl_int(cx, ratio) : tl_add(cx, tl_add(cx, length, length), tl_int(cx, MARGIN));
    *w = (walk){.most = tl_as_extent(cx, most)};
    if (!ratio) {
        tl_tensor *spare = tl_sub(cx, s.count, most);
        tl_tensor *missing = tl_floor(cx, tl_div(cx, tl_sub(cx, tl_int(cx, -2), start), spacing));
        missing = tl_clamp(cx, tl_sub(cx, missing, one), zero, spare);
        first = tl_add(cx, tl_where(cx, tl_gt(cx, spare, zero), missing, zero), half);
        w->count = tl_cast(cx, tl_clamp(cx, s.count, zero, most), TL_I64);
    }
    tl_tensor *step = tl_index(cx, "s", w->most);
    tl_tensor *place = tl_add(cx, tl_cast(cx, step, tl_dtype_of(size)), first);
    interpolate(r, d, step, tl_addcmul(cx, start, place, spacing, 1), &s);
    return s;
}

static tl_tensor *roi_align(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    bool takes_max = tl_onnx_attr_choice(call, "mode", "avg|max");
    bool is_centred =
        call->opset >= 16 && !tl_onnx_attr_choice(call, "coordinate_transformation_mode",
                                                  "half_pixel|output_half_pixel");
    int64_t ratio = tl_onnx_attr_int(call, "sampling_ratio", 0)
                        ? tl_onnx_attr_count(call, "sampling_ratio")
                        : 0;
    int64_t bins[] = {tl_onnx_attr_positive(call, "output_height", 1),
                      tl_onnx_attr_positive(call, "output_width", 1)};
    tl_tensor *image = tl_onnx_float_arg(call, 0, 4, 4), *boxes = tl_onnx_float_arg(call, 1, 2, 2);
    boxes = tl_onnx_with_extent(call, boxes, 1, 4, "the numbers in a box, and what they must be");
    regions r =
        regions_of(call, image, boxes, tl_onnx_vector_arg(call, 2, tl_dim(cx, boxes, 0)), bins);
    walk walks[AXES];
    samples y = sample_axis(&r, 0, ratio, is_centred, &walks[0]);
    samples x = sample_axis(&r, 1, ratio, is_centred, &walks[1]);
    tour t = tour_of(&r, walks);
    tl_list row = TL_LIST(r.region, t.step[0], r.bin[0]),
            column = TL_LIST(r.region, t.step[1], r.bin[1]);
    /* ONNX takes the maximum of the four weighted pixels, and not of their sum. */
    tl_tensor *term = NULL, *zero = tl_int(cx, 0);
    for (int corner = 0; corner < 4; corner++) {
        int i = corner / 2, j = corner % 2;
        tl_tensor *pixel = tl_at(
            cx, image,
            TL_LIST(r.batch, r.channel, tl_at(cx, y.pixel[i], row), tl_at(cx, x.pixel[j], column)));
        tl_tensor *weight = tl_mul(cx, tl_at(cx, y.weight[i], row), tl_at(cx, x.weight[j], column));
        pixel = tl_mul(cx, weight, pixel);
        term = corner ? (takes_max ? tl_maximum : tl_add)(cx, term, pixel) : pixel;
    }
    tl_tensor *total = fold_tour(cx, takes_max ? TL_MAX : TL_SUM, &t, term);
    if (!takes_max)
        total = tl_div(cx, total, tl_mul(cx, y.count, x.count));
    tl_tensor *is_empty = tl_le(cx, tl_minimum(cx, y.count, x.count), zero);
    return tl_cast(cx, pooled(&r, is_empty, total), tl_dtype_of(tl_onnx_arg(call, 0)));
}

/* ---- MaxRoiPool ---- */

/* Halves go away from zero. */
static tl_tensor *rounded_side(const regions *r, int d, int side)
{
    tl_context *cx = r->cx;
    tl_tensor *x = side_of(r, d, side), *whole = tl_trunc(cx, x);
    return tl_add(cx, whole, tl_trunc(cx, tl_mul(cx, tl_sub(cx, x, whole), tl_int(cx, 2))));
}

/* The pixels of a bin on one axis run from edge[0] up to but without edge[1]. */
static walk cover_axis(const regions *r, int d, tl_tensor **edge)
{
    tl_context *cx = r->cx;
    tl_tensor *one = tl_int(cx, 1), *length = tl_length(cx, r->image, 2 + d);
    tl_tensor *start = rounded_side(r, d, 0);
    tl_tensor *size =
        tl_maximum(cx, tl_add(cx, tl_sub(cx, rounded_side(r, d, 1), start), one), one);
    size = tl_div(cx, size, tl_int(cx, r->bins[d]));
    for (int side = 0; side < 2; side++) {
        tl_tensor *x = tl_mul(cx, size, tl_add(cx, r->bin[d], tl_int(cx, side)));
        x = tl_clamp(cx, tl_add(cx, start, (side ? tl_ceil : tl_floor)(cx, x)), tl_int(cx, 0),
                     length);
        edge[side] = tl_shared(cx, TL_LIST(r->region, r->bin[d]), tl_cast(cx, x, TL_I64));
    }
    tl_tensor *widest = tl_fold(cx, TL_MAX, TL_LIST(r->bin[d]), tl_sub(cx, edge[1], edge[0]));
    return (walk){tl_dim(cx, r->image, 2 + d), widest};
}

static tl_tensor *max_roi_pool(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_shape bins = tl_onnx_attr_shape(call, "pooled_shape");
    if (bins.count != AXES)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "attribute 'pooled_shape' must hold a height and a width");
    tl_tensor *image = tl_onnx_float_arg(call, 0, 4, 4), *rows = tl_onnx_float_arg(call, 1, 2, 2);
    rows = tl_onnx_with_extent(call, rows, 1, 5, "the numbers in a region, and what they must be");
    regions r = regions_of(call, image, tl_slice(cx, rows, 1, 1, 5, 1),
                           tl_cast(cx, tl_onnx_pick(cx, rows, 1, 0), TL_I64), bins.at);
    tl_tensor *edges[AXES][2], *pixel[AXES], *is_empty = NULL;
    tour t = tour_of(&r, (walk[]){cover_axis(&r, 0, edges[0]), cover_axis(&r, 1, edges[1])});
    for (int d = 0; d < AXES; d++) {
        /* A bin that is narrower than the widest reads its last pixel again. */
        pixel[d] = tl_minimum(cx, tl_add(cx, edges[d][0], t.step[d]),
                              tl_sub(cx, edges[d][1], tl_int(cx, 1)));
        tl_tensor *has_none = tl_le(cx, edges[d][1], edges[d][0]);
        is_empty = d ? tl_or(cx, is_empty, has_none) : has_none;
    }
    tl_tensor *term = tl_at(cx, image, TL_LIST(r.batch, r.channel, pixel[0], pixel[1]));
    return tl_cast(cx, pooled(&r, is_empty, fold_tour(cx, TL_MAX, &t, term)),
                   tl_dtype_of(tl_onnx_arg(call, 0)));
}

const tl_onnx_rule tl_onnx_region_rules[] = {
    {"MaxRoiPool", .build = max_roi_pool},
    {"RoiAlign", .build = roi_align},
    {0},
};
