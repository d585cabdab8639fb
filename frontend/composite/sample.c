#include "frontend/composite/sample.h"

#include <math.h>

#include "frontend/composite/steps.h"
#include "ir/core/node.h"

/* Keys' kernel with a = -3/4, at a distance of at most 2. */
static tl_tensor *cubic_weight(tl_context *cx, tl_tensor *d)
{
    tl_tensor *one = tl_int(cx, 1), *past_two = tl_sub(cx, d, tl_int(cx, 2));
    tl_tensor *near =
        tl_sub(cx, tl_mul(cx, d, tl_sub(cx, tl_mul(cx, d, tl_float(cx, 1.25)), one)), one);
    tl_tensor *far = tl_mul(cx, tl_mul(cx, past_two, past_two), tl_float(cx, -0.75));
    return tl_mul(cx, tl_sub(cx, d, one), tl_where(cx, tl_le(cx, d, one), near, far));
}

/* The pixel that lies `step` past a whole coordinate. The coordinate is brought near the image
 * while it is a float, since it may be too large for an integer. */
static tl_tensor *pixel_at(tl_context *cx, tl_tensor *whole, tl_tensor *step, tl_tensor *length,
                           tl_outside outside)
{
    tl_tensor *zero = tl_int(cx, 0), *one = tl_int(cx, 1), *last = tl_sub(cx, length, one);
    if (outside <= TL_OUTSIDE_CLAMP) {
        tl_tensor *margin = tl_int(cx, TL_SAMPLE_CUBIC);
        whole = tl_clamp(cx, whole, tl_neg(cx, margin), tl_add(cx, length, margin));
        tl_tensor *pixel = tl_add(cx, tl_cast(cx, whole, TL_I64), step);
        return outside == TL_OUTSIDE_ZERO ? pixel : tl_clamp(cx, pixel, zero, last);
    }
    bool repeats_edge = outside == TL_OUTSIDE_REFLECT;
    tl_tensor *period =
        tl_maximum(cx, tl_mul(cx, repeats_edge ? length : last, tl_int(cx, 2)), one);
    tl_tensor *phase = tl_add(cx, tl_cast(cx, tl_fmod(cx, whole, period), TL_I64), step);
    phase = tl_remainder(cx, phase, period);
    return tl_minimum(cx, phase, tl_sub(cx, tl_sub(cx, period, tl_int(cx, repeats_edge)), phase));
}

/* A scalar as an element of a tensor [tap, batch, points...], which all channels then share. */
static tl_tensor *per_tap(tl_context *cx, tl_tensor *scalar, tl_tensor *tap,
                          const tl_position *point)
{
    tl_tensor *indices[TL_MAX_RANK + 1] = {tap};
    for (int d = 0; d < point->count; d++)
        indices[d + 1] = point->at[d];
    return tl_shared(cx, (tl_list){indices, point->count + 1}, scalar);
}

tl_tensor *tl_sample(tl_context *cx, tl_tensor *image, tl_list coordinates, tl_sampler sampler,
                     tl_outside outside)
{
    tl_position point = tl_indices_of(cx, coordinates.at[0]), from = tl_indices_of(cx, image);
    tl_position taps = {.count = coordinates.count};
    tl_tensor *weight = NULL;
    for (int d = 0; d < coordinates.count; d++) {
        tl_tensor *x = tl_at(cx, coordinates.at[d], TL_ITEMS(point));
        tl_tensor *length = tl_length(cx, image, 2 + d);
        if (sampler == TL_SAMPLE_NEAREST) {
            tl_tensor *pixel = pixel_at(cx, tl_round(cx, x), tl_int(cx, 0), length, outside);
            from.at[2 + d] = tl_shared(cx, TL_ITEMS(point), pixel);
            continue;
        }
        tl_tensor *whole = tl_floor(cx, x), *tap = taps.at[d] = tl_index(cx, "t", sampler);
        tl_tensor *step = tl_sub(cx, tap, tl_int(cx, sampler == TL_SAMPLE_CUBIC));
        from.at[2 + d] = per_tap(cx, pixel_at(cx, whole, step, length, outside), tap, &point);
        /* An infinite coordinate has no fraction. */
        tl_tensor *fraction = tl_where(cx, tl_eq(cx, tl_abs(cx, x), tl_float(cx, INFINITY)),
                                       tl_int(cx, 0), tl_sub(cx, x, whole));
        /* Not by tl_abs, whose gradient would vanish at a whole coordinate. */
        tl_tensor *distance = tl_where(cx, tl_le(cx, step, tl_int(cx, 0)),
                                       tl_sub(cx, fraction, step), tl_sub(cx, step, fraction));
        tl_tensor *share = sampler == TL_SAMPLE_CUBIC ? cubic_weight(cx, distance)
                                                      : tl_sub(cx, tl_int(cx, 1), distance);
        share = per_tap(cx, tl_cast(cx, share, tl_dtype_of(image)), tap, &point);
        weight = d ? tl_mul(cx, weight, share) : share;
    }
    from.at[0] = point.at[0];
    tl_tensor *element = tl_at(cx, image, TL_ITEMS(from));
    if (sampler != TL_SAMPLE_NEAREST)
        element = tl_fold(cx, TL_SUM, TL_ITEMS(taps), tl_mul(cx, weight, element));
    tl_tensor *to[TL_MAX_RANK + 1] = {point.at[0], from.at[1]};
    for (int d = 1; d < point.count; d++)
        to[d + 1] = point.at[d];
    return tl_compute(cx, (tl_list){to, point.count + 1}, element);
}
