/* Resampling a tensor along some of its axes. */
#ifndef TL_FRONTEND_COMPOSITE_RESIZE_H
#define TL_FRONTEND_COMPOSITE_RESIZE_H

#include <tenlo/tenlo.h>

typedef enum tl_resize_filter {
    TL_FILTER_NEAREST,
    TL_FILTER_LINEAR,
    TL_FILTER_CUBIC
} tl_resize_filter;

/* Which neighbour is the nearest. */
typedef enum tl_resize_rounding {
    TL_ROUND_HALF_DOWN,
    TL_ROUND_HALF_UP,
    TL_ROUND_DOWN,
    TL_ROUND_UP,
    TL_ROUND_BY_SCALE /* up on an axis that shrinks, and else down */
} tl_resize_rounding;

/* Where result i lies in the input. */
typedef enum tl_resize_mapping {
    TL_MAP_HALF_PIXEL,           /* (i + 0.5) / scale - 0.5 */
    TL_MAP_HALF_PIXEL_SYMMETRIC, /* the same, centred if the new extent was rounded */
    TL_MAP_PYTORCH_HALF_PIXEL,   /* the same, but a lone result lies at 0 */
    TL_MAP_TF_HALF_PIXEL,        /* (i + 0.5) / scale */
    TL_MAP_ALIGN_CORNERS,        /* evenly from the first element to the last */
    TL_MAP_ASYMMETRIC,           /* i / scale */
    TL_MAP_CROP                  /* evenly from the start of a region to its end */
} tl_resize_mapping;

typedef struct tl_resize_method {
    tl_resize_filter filter;
    tl_resize_mapping mapping;
    tl_resize_rounding rounding;
    bool antialias;
    bool exclude_outside; /* taps past an edge get no weight, instead of reading the edge */
    double cubic_a;
    double outside; /* the result where a region leaves the input */
} tl_resize_method;

/* What happens to one axis. */
typedef struct tl_stretch {
    int axis;
    tl_extent from, to;
    tl_extent gained, per; /* the scale is gained / per */
    double start, end;     /* of the region that TL_MAP_CROP takes, where 0 to 1 is all */
} tl_stretch;

static inline bool tl_has_fixed_scale(const tl_stretch *s)
{
    return s->gained >= 0 && s->per >= 0;
}

/* Interpolates in a wide type, and rounds once to that of x. */
tl_tensor *tl_resize(tl_context *cx, tl_tensor *x, const tl_resize_method *m,
                     const tl_stretch *stretches, int count);

#endif
