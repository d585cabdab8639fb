/* Resizing works on one axis after another, with small tables of positions and weights that fold to
 * constants wherever the extents are fixed. */
#include "frontend/composite/resize.h"

#include "frontend/composite/steps.h"
#include "ir/core/node.h"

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
static tl_tensor *coordinates(tl_context *cx, tl_resize_mapping mapping, const tl_stretch *s)
{
    tl_tensor *index = tl_index(cx, "i", s->to), *i = tl_cast(cx, index, TL_F64);
    tl_tensor *gained = real(cx, s->gained), *per = real(cx, s->per);
    tl_tensor *from = real(cx, s->from), *to = real(cx, s->to), *last = plus(cx, from, -1);
    tl_tensor *several = tl_gt(cx, to, tl_int(cx, 1)), *zero = tl_int(cx, 0);
    tl_tensor *gaps = plus(cx, to, -1);
    tl_tensor *centre = proportion(cx, plus(cx, i, 0.5), per, gained), *x = plus(cx, centre, -0.5);
    switch (mapping) {
    case TL_MAP_HALF_PIXEL: break;
    case TL_MAP_HALF_PIXEL_SYMMETRIC:
        x = tl_add(cx, x, times(cx, tl_sub(cx, from, proportion(cx, to, per, gained)), 0.5));
        break;
    case TL_MAP_PYTORCH_HALF_PIXEL: x = tl_where(cx, several, x, zero); break;
    case TL_MAP_TF_HALF_PIXEL: x = centre; break;
    case TL_MAP_ALIGN_CORNERS:
        x = tl_where(cx, several, proportion(cx, i, last, gaps), zero);
        break;
    case TL_MAP_ASYMMETRIC: x = proportion(cx, i, per, gained); break;
    case TL_MAP_CROP: {
        tl_tensor *span = times(cx, last, s->end - s->start);
        x = tl_where(cx, several, proportion(cx, i, span, gaps), times(cx, span, 0.5));
        x = tl_add(cx, x, times(cx, last, s->start));
        break;
    }
    }
    return tl_compute(cx, TL_LIST(index), x);
}

/* The nearest positions inside the input, as integers. */
static tl_tensor *clamp_inside(tl_context *cx, const tl_stretch *s, tl_tensor *positions)
{
    positions = tl_cast(cx, positions, s->from >= 0 && s->from <= INT32_MAX ? TL_I32 : TL_I64);
    tl_tensor *last = tl_sub(cx, tl_extent_value(cx, s->from), tl_int(cx, 1));
    return tl_clamp(cx, positions, tl_int(cx, 0), last);
}

static tl_tensor *is_inside(tl_context *cx, const tl_stretch *s, tl_tensor *positions)
{
    return tl_and(cx, tl_ge(cx, positions, tl_int(cx, 0)),
                  tl_le(cx, positions, plus(cx, real(cx, s->from), -1)));
}

/* ---- Nearest ---- */

/* Whether result i is simply element i / scale, which needs no table. */
static bool only_repeats(const tl_resize_method *m, tl_resize_rounding rounding,
                         const tl_stretch *s)
{
    bool centred = m->mapping <= TL_MAP_PYTORCH_HALF_PIXEL && rounding <= TL_ROUND_HALF_UP;
    bool cornered = (m->mapping == TL_MAP_ASYMMETRIC || m->mapping == TL_MAP_TF_HALF_PIXEL) &&
                    rounding == TL_ROUND_DOWN;
    return tl_has_fixed_scale(s) && s->gained % s->per == 0 && (centred || cornered);
}

static tl_tensor *take_nearest(tl_context *cx, const tl_resize_method *m, const tl_stretch *s,
                               tl_tensor *x)
{
    tl_resize_rounding rounding = m->rounding;
    if (rounding == TL_ROUND_BY_SCALE)
        rounding = s->gained < s->per ? TL_ROUND_UP : TL_ROUND_DOWN;
    if (only_repeats(m, rounding, s))
        return tl_repeat(cx, x, s->axis, tl_int(cx, s->gained / s->per), s->to);
    tl_tensor *place = coordinates(cx, m->mapping, s);
    if (rounding == TL_ROUND_HALF_DOWN || rounding == TL_ROUND_HALF_UP)
        place = plus(cx, place, rounding == TL_ROUND_HALF_UP ? 0.5 : -0.5);
    place =
        (rounding == TL_ROUND_HALF_UP || rounding == TL_ROUND_DOWN ? tl_floor : tl_ceil)(cx, place);
    tl_position to = tl_indices_of(cx, x), from = to;
    to.at[s->axis] = tl_index(cx, "i", s->to);
    from.at[s->axis] = tl_at(cx, clamp_inside(cx, s, place), TL_LIST(to.at[s->axis]));
    return tl_compute(cx, TL_ITEMS(to), tl_at(cx, x, TL_ITEMS(from)));
}

/* ---- Linear and cubic ---- */

/* The weight of an element at distance d >= 0: a triangle, or Keys' cubic. */
static tl_tensor *weigh(tl_context *cx, const tl_resize_method *m, tl_tensor *d)
{
    tl_tensor *d_1 = plus(cx, d, -1), *d_2 = plus(cx, d, -2);
    if (m->filter == TL_FILTER_LINEAR)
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

static taps taps_of(tl_context *cx, const tl_resize_method *m, const tl_stretch *s, tl_dtype dtype)
{
    tl_tensor *reach = tl_int(cx, m->filter == TL_FILTER_LINEAR ? 1 : 2),
              *narrowing = tl_int(cx, 1);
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

static tl_tensor *interpolate(tl_context *cx, const tl_resize_method *m, const tl_stretch *s,
                              tl_tensor *x)
{
    taps table = taps_of(cx, m, s, tl_dtype_of(x));
    tl_position to = tl_indices_of(cx, x), from = to;
    to.at[s->axis] = tl_index(cx, "i", s->to);
    tl_tensor *tap = tl_index(cx, "t", tl_dim(cx, table.weights, 0));
    tl_list entry = TL_LIST(tap, to.at[s->axis]);
    from.at[s->axis] = tl_at(cx, table.positions, entry);
    tl_tensor *weight = tl_at(cx, table.weights, entry);
    tl_tensor *term = tl_mul(cx, tl_at(cx, x, TL_ITEMS(from)), weight);
    return tl_compute(cx, TL_ITEMS(to), tl_fold(cx, TL_SUM, TL_LIST(tap), term));
}

/* ---- Resize ---- */

static bool crops(const tl_stretch *s)
{
    return s->start != 0 || s->end != 1;
}

static tl_tensor *resize_axis(tl_context *cx, const tl_resize_method *m, const tl_stretch *s,
                              tl_tensor *x)
{
    if (s->from == s->to && s->gained == s->per && !crops(s))
        return x;
    return m->filter == TL_FILTER_NEAREST ? take_nearest(cx, m, s, x) : interpolate(cx, m, s, x);
}

static bool shrinks(const tl_stretch *s)
{
    return tl_has_fixed_scale(s) && s->gained < s->per;
}

tl_tensor *tl_resize(tl_context *cx, tl_tensor *x, const tl_resize_method *m,
                     const tl_stretch *stretches, int count)
{
    /* Reading along the last axis takes gathers, so it is done while the tensor is smallest. */
    tl_tensor *y = m->filter == TL_FILTER_NEAREST ? x : tl_widened(cx, x);
    for (int i = 0; i < count; i++)
        if (shrinks(&stretches[i]))
            y = resize_axis(cx, m, &stretches[i], y);
    for (int i = count - 1; i >= 0; i--)
        if (!shrinks(&stretches[i]))
            y = resize_axis(cx, m, &stretches[i], y);

    tl_dtype dtype = tl_dtype_of(x);
    if (m->filter != TL_FILTER_NEAREST)
        y = tl_cast(cx, tl_is_float(dtype) ? y : tl_round(cx, y), dtype);
    for (int i = 0; i < count; i++) {
        if (!crops(&stretches[i]))
            continue;
        tl_tensor *inside =
            is_inside(cx, &stretches[i], coordinates(cx, TL_MAP_CROP, &stretches[i]));
        y = tl_where(cx, tl_along(cx, inside, stretches[i].axis, tl_rank(x)), y,
                     tl_cast(cx, tl_float(cx, m->outside), dtype));
    }
    return y;
}
