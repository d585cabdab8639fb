/* The normalisations that are not ops of the DSL. The steps of each are in the type of x, so widen
 * a 16-bit one first. */
#ifndef TL_FRONTEND_COMPOSITE_NORM_H
#define TL_FRONTEND_COMPOSITE_NORM_H

#include <tenlo/tenlo.h>

/* Both keep the axes that they cover. */
typedef struct tl_moments {
    tl_tensor *mean, *variance;
} tl_moments;

tl_moments tl_moments_of(tl_context *cx, tl_tensor *x, tl_ints axes);

/* 1 / sqrt(variance + epsilon) */
tl_tensor *tl_inverse_deviation(tl_context *cx, tl_moments m, double epsilon);

/* Group and instance normalisation. x is [batch, group, rest...], and the gain and bias are shaped
 * like a leading part of [group, rest...]. It is a layer norm, and so needs no widening. */
tl_tensor *tl_normalise_groups(tl_context *cx, tl_tensor *x, tl_tensor *gain, tl_tensor *bias,
                               double epsilon);

/* (x - mean) / (sqrt(variance) + epsilon) */
tl_tensor *tl_standardise(tl_context *cx, tl_tensor *x, tl_ints axes, double epsilon);

/* x over its length, where p is 1 or 2. A vector of zeros stays so. */
tl_tensor *tl_lp_normalise(tl_context *cx, tl_tensor *x, tl_ints axes, int p);

/* x / (bias + alpha * m) ^ beta, where m is the mean square over `size` channels of axis 1. */
tl_tensor *tl_local_response_norm(tl_context *cx, tl_tensor *x, int64_t size, double alpha,
                                  double beta, double bias);

#endif
