/* Selecting by value, so that the run computes the size of the result. */
#ifndef TL_FRONTEND_COMPOSITE_SELECT_H
#define TL_FRONTEND_COMPOSITE_SELECT_H

#include <tenlo/tenlo.h>

/* The i64 positions at which a bool vector is true, in order. */
tl_tensor *tl_true_positions(tl_context *cx, tl_tensor *mask);

/* x[positions] on an axis, for a vector of positions that are known to lie on it. */
tl_tensor *tl_take(tl_context *cx, tl_tensor *x, tl_tensor *positions, int axis);

#endif
