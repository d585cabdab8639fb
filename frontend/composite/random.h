/* Counter-based random numbers. An element depends only on the key, which is a u32 scalar, and on
 * its row-major position, so no schedule or thread count can change it. */
#ifndef TL_FRONTEND_COMPOSITE_RANDOM_H
#define TL_FRONTEND_COMPOSITE_RANDOM_H

#include <tenlo/tenlo.h>

/* From 0 up to but without 1, in steps that the float type holds exactly. */
tl_tensor *tl_random_uniform(tl_context *cx, tl_tensor *key, tl_dtype dtype, tl_shape shape);

/* With mean 0 and variance 1. The type is f32 or f64. */
tl_tensor *tl_random_normal(tl_context *cx, tl_tensor *key, tl_dtype dtype, tl_shape shape);

#endif
