/* The discrete Fourier transform, in time n log n for any length. */
#ifndef TL_FRONTEND_COMPOSITE_FFT_H
#define TL_FRONTEND_COMPOSITE_FFT_H

#include <tenlo/tenlo.h>

/* The program holds tables of a few times the length. */
enum { TL_LONGEST_FFT = 1 << 24 };

/* x is f32 or f64 [batch, parts, samples], with one part if it is real and two if it is complex. It
 * is cut or filled with zeros to `length`, which is from 1 to TL_LONGEST_FFT. The result is
 * [batch, 2, length]. The inverse transform divides by the length. */
tl_tensor *tl_fft(tl_context *cx, tl_tensor *x, int64_t length, bool inverse);

#endif
