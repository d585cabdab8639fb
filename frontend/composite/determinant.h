/* Determinants. */
#ifndef TL_FRONTEND_COMPOSITE_DETERMINANT_H
#define TL_FRONTEND_COMPOSITE_DETERMINANT_H

#include <tenlo/tenlo.h>

/* Each row adds kernels to the program. */
enum { TL_LARGEST_DETERMINANT = 128 };

/* x is f32 or f64 [batch, n, n], for a fixed n up to that limit. The result is f64 [batch]. */
tl_tensor *tl_determinant(tl_context *cx, tl_tensor *x);

#endif
