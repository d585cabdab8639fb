/* Running sums of numbers that are given by their logarithms. */
#ifndef TL_FRONTEND_COMPOSITE_LOG_SCAN_H
#define TL_FRONTEND_COMPOSITE_LOG_SCAN_H

#include <tenlo/tenlo.h>

/* log(cumsum(exp(x))) along the rows of an f32 or f64 matrix. No step overflows or underflows. */
tl_tensor *tl_log_cumsum_exp(tl_context *cx, tl_tensor *x);

#endif
