/* Reading an image at coordinates that come from data. */
#ifndef TL_FRONTEND_COMPOSITE_SAMPLE_H
#define TL_FRONTEND_COMPOSITE_SAMPLE_H

#include <tenlo/tenlo.h>

/* Each is its number of taps on an axis. */
typedef enum tl_sampler {
    TL_SAMPLE_NEAREST = 1,
    TL_SAMPLE_LINEAR = 2,
    TL_SAMPLE_CUBIC = 4
} tl_sampler;

/* The comments show a row  a b c  and two places on either side. */
typedef enum tl_outside {
    TL_OUTSIDE_ZERO,    /* 0 0 a b c 0 0 */
    TL_OUTSIDE_CLAMP,   /* a a a b c c c */
    TL_OUTSIDE_REFLECT, /* b a a b c c b */
    TL_OUTSIDE_MIRROR   /* c b a b c b a */
} tl_outside;

/* The image is [batch, channel, spatial...], and of f32 or f64 unless the sampler is the nearest.
 * Each spatial axis has a tensor [batch, points...] of coordinates, where whole numbers are the
 * centres of pixels. The result is [batch, channel, points...]. */
tl_tensor *tl_sample(tl_context *cx, tl_tensor *image, tl_list coordinates, tl_sampler sampler,
                     tl_outside outside);

#endif
