/* Fourier transforms, and the windows and filter banks that go with them. */
#include <inttypes.h>
#include <math.h>

#include "frontend/composite/fft.h"
#include "frontend/onnx/ops/formula.h"

/* ---- Transforms ---- */

/* Input 0, whose last axis holds a real part and perhaps an imaginary one. */
static tl_tensor *signal_arg(tl_onnx_call *call, int least_rank, int most_rank)
{
    tl_tensor *x = tl_onnx_float_arg(call, 0, least_rank, most_rank);
    tl_extent parts = tl_dim(call->cx, x, -1);
    if (parts != 1 && parts != 2)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "the last axis of the signal must have a fixed size of 1 or 2");
    return x;
}

/* The stages follow from the factors of the length, so it cannot be symbolic. */
static int64_t checked_length(tl_onnx_call *call, int64_t length)
{
    if (tl_onnx_is_symbolic(call, length))
        tl_onnx_refuse(
            call, TL_ERR_UNSUPPORTED,
            "the length of the transform depends on a symbolic dimension: fix that dimension first");
    if (length < 1 || length > TL_LONGEST_FFT)
        tl_onnx_refuse(call, length < 1 ? TL_ERR_SHAPE : TL_ERR_UNSUPPORTED,
                       "the length of the transform is %" PRId64 ", but must be from 1 to %d",
                       length, TL_LONGEST_FFT);
    return length;
}

/* The whole spectrum of a real signal, from its first half. Both are [batch, parts, bins]. */
static tl_tensor *with_conjugates(tl_context *cx, tl_tensor *half, int64_t length)
{
    tl_position at = tl_indices_of(cx, half);
    tl_tensor *k = tl_index(cx, "k", length), *opposite = tl_sub(cx, tl_int(cx, length), k);
    tl_tensor *bin = tl_at(cx, half, TL_LIST(at.at[0], at.at[1], tl_minimum(cx, k, opposite)));
    tl_tensor *flips = tl_and(cx, tl_lt(cx, opposite, k), tl_eq(cx, at.at[1], tl_int(cx, 1)));
    return tl_compute(cx, TL_LIST(at.at[0], at.at[1], k),
                      tl_where(cx, flips, tl_neg(cx, bin), bin));
}

/* x is [batch..., samples, parts], and so is the result. */
static tl_tensor *transform(tl_onnx_call *call, tl_tensor *x, int64_t length, bool inverse,
                            bool one_sided)
{
    tl_context *cx = call->cx;
    if (one_sided && !inverse && tl_dim(cx, x, -1) == 2)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "a complex signal has no one-sided transform");
    tl_tensor *rows = tl_transpose(cx, tl_onnx_as_batch(cx, x, 2), 1, 2);
    if (one_sided && inverse)
        rows = with_conjugates(cx, rows, length);
    tl_tensor *y = tl_fft(cx, rows, length, inverse);
    if (one_sided)
        y = inverse ? tl_slice(cx, y, 1, 0, 1, 1) : tl_slice(cx, y, 2, 0, length / 2 + 1, 1);
    y = tl_onnx_from_batch(cx, tl_transpose(cx, y, 1, 2), x, 2);
    return tl_cast(cx, y, tl_dtype_of(tl_onnx_arg(call, 0)));
}

static tl_tensor *dft(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = signal_arg(call, 2, TL_MAX_RANK);
    int64_t given = call->opset < 20           ? tl_onnx_attr_int(call, "axis", 1)
                    : tl_onnx_has_arg(call, 2) ? tl_onnx_arg_int(call, 2)
                                               : -2;
    int last = tl_rank(x) - 2, axis = tl_onnx_axis(call, given, tl_rank(x));
    if (axis > last)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "axis %d holds the parts of complex numbers", axis);
    bool inverse = tl_onnx_attr_int(call, "inverse", 0);
    bool one_sided = tl_onnx_attr_int(call, "onesided", 0);
    int64_t length = tl_dim(cx, x, axis);
    if (tl_onnx_has_arg(call, 1))
        length = tl_onnx_arg_size(call, 1);
    else if (inverse && one_sided && length > 0)
        length = 2 * (length - 1);
    x = tl_onnx_move_axis(cx, x, axis, last);
    x = transform(call, x, checked_length(call, length), inverse, one_sided);
    return tl_onnx_move_axis(cx, x, last, axis);
}

static tl_tensor *stft(tl_onnx_call *call)
{
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    tl_context *cx = call->cx;
    tl_tensor *x = signal_arg(call, 3, 3);
    int64_t step = tl_onnx_arg_int(call, STEP), length = tl_dim(cx, x, 1);
    if (step < 1 || step > INT32_MAX)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "the step between frames cannot be %" PRId64, step);
    if (tl_onnx_has_arg(call, LENGTH))
        length = tl_onnx_arg_size(call, LENGTH);
    else if (tl_onnx_has_arg(call, WINDOW))
        length = tl_dim(cx, tl_onnx_ranked_arg(call, WINDOW, 1, 1), 0);
    tl_assume_at_most(cx, "a frame and the signal", checked_length(call, length), tl_dim(cx, x, 1));
    tl_tensor *spare = tl_sub(cx, tl_length(cx, x, 1), tl_int(cx, length));
    tl_tensor *frames = tl_add(cx, tl_floor_div(cx, spare, tl_int(cx, step)), tl_int(cx, 1));
    tl_position at = tl_indices_of(cx, x);
    tl_tensor *frame = tl_index(cx, "f", tl_as_extent(cx, frames)), *i = tl_index(cx, "i", length);
    at.at[1] = tl_add(cx, tl_mul(cx, frame, tl_int(cx, step)), i);
    tl_tensor *sample = tl_at(cx, x, TL_ITEMS(at));
    if (tl_onnx_has_arg(call, WINDOW)) {
        tl_tensor *window = tl_widened(cx, tl_onnx_vector_arg(call, WINDOW, length));
        sample = tl_mul(cx, sample, tl_at(cx, window, TL_LIST(i)));
    }
    return transform(call, tl_compute(cx, TL_LIST(at.at[0], frame, i, at.at[2]), sample), length,
                     false, tl_onnx_attr_int(call, "onesided", 1));
}

/* ---- Windows and filter banks, which are worked out in f64 ---- */

static tl_tensor *as_output_type(tl_onnx_call *call, tl_tensor *x)
{
    return tl_cast(call->cx, x, tl_onnx_attr_dtype(call, "output_datatype", TL_F32));
}

/* a0 - a1 cos(x) + a2 cos(2x) */
static tl_tensor *cosine_window(tl_onnx_call *call, double a0, double a1, double a2)
{
    tl_context *cx = call->cx;
    tl_extent size = tl_onnx_arg_size(call, 0);
    tl_tensor *period =
        tl_sub(cx, tl_extent_value(cx, size), tl_int(cx, !tl_onnx_attr_int(call, "periodic", 1)));
    tl_tensor *turns = tl_div(cx, tl_cast(cx, tl_onnx_count_up(cx, size), TL_F64), period);
    tl_tensor *first = tl_cos(cx, tl_mul(cx, turns, tl_float(cx, 2 * M_PI)));
    tl_tensor *y = tl_sub(cx, tl_float(cx, a0 - a2), tl_mul(cx, first, tl_float(cx, a1)));
    return as_output_type(call, tl_addcmul(cx, y, first, first, 2 * a2));
}

static tl_tensor *blackman_window(tl_onnx_call *call)
{
    return cosine_window(call, 0.42, 0.5, 0.08);
}

static tl_tensor *hamming_window(tl_onnx_call *call)
{
    if (call->opset < 29)
        return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
    return cosine_window(call, tl_onnx_attr_float(call, "alpha", 0.54),
                         tl_onnx_attr_float(call, "beta", 0.46), 0);
}

static tl_tensor *hann_window(tl_onnx_call *call)
{
    return cosine_window(call, 0.5, 0.5, 0);
}

enum { MEL_BANDS, MEL_DFT_LENGTH, MEL_SAMPLE_RATE, MEL_LOWEST, MEL_HIGHEST };

static tl_tensor *f64_arg(tl_onnx_call *call, int k)
{
    return tl_cast(call->cx, tl_onnx_scalar_arg(call, k), TL_F64);
}

/* The bins at which the triangles start, peak and end. They are evenly spaced in mels, which are
 * proportional to log(1 + hertz / 700). */
static tl_tensor *mel_corners(tl_onnx_call *call, tl_extent bands, tl_tensor *length)
{
    tl_context *cx = call->cx;
    tl_tensor *knee = tl_int(cx, 700),
              *count = tl_add(cx, tl_extent_value(cx, bands), tl_int(cx, 2));
    tl_tensor *low = tl_log1p(cx, tl_div(cx, f64_arg(call, MEL_LOWEST), knee));
    tl_tensor *high = tl_log1p(cx, tl_div(cx, f64_arg(call, MEL_HIGHEST), knee));
    tl_tensor *steps = tl_cast(cx, tl_onnx_count_up(cx, tl_as_extent(cx, count)), TL_F64);
    tl_tensor *mels = tl_addcmul(cx, low, steps, tl_div(cx, tl_sub(cx, high, low), count), 1);
    tl_tensor *hertz = tl_mul(cx, tl_expm1(cx, mels), knee);
    tl_tensor *cycles = tl_mul(cx, hertz, tl_add(cx, length, tl_int(cx, 1)));
    return tl_floor(cx, tl_div(cx, cycles, f64_arg(call, MEL_SAMPLE_RATE)));
}

static tl_tensor *mel_weight_matrix(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_extent bands = tl_onnx_arg_size(call, MEL_BANDS);
    tl_tensor *length = tl_extent_value(cx, tl_onnx_arg_size(call, MEL_DFT_LENGTH));
    tl_tensor *corners = mel_corners(call, bands, length), *one = tl_int(cx, 1), *corner[3];
    tl_extent bins = tl_as_extent(cx, tl_add(cx, tl_floor_div(cx, length, tl_int(cx, 2)), one));
    tl_tensor *bin = tl_index(cx, "k", bins), *band = tl_index(cx, "m", bands);
    for (int c = 0; c < 3; c++)
        corner[c] = tl_at(cx, corners, TL_LIST(tl_add(cx, band, tl_int(cx, c))));
    tl_tensor *foot = tl_where(cx, tl_lt(cx, bin, corner[1]), corner[0], corner[2]);
    tl_tensor *width = tl_maximum(cx, tl_abs(cx, tl_sub(cx, foot, corner[1])), one);
    tl_tensor *drop = tl_div(cx, tl_abs(cx, tl_sub(cx, bin, corner[1])), width);
    return as_output_type(call,
                          tl_compute(cx, TL_LIST(bin, band), tl_relu(cx, tl_sub(cx, one, drop))));
}

const tl_onnx_rule tl_onnx_signal_rules[] = {
    {"BlackmanWindow", blackman_window, .known = TL_ARG(0)},
    {"DFT", dft, .known = TL_ARG(1) | TL_ARG(2)},
    {"HammingWindow", hamming_window, .known = TL_ARG(0)},
    {"HannWindow", hann_window, .known = TL_ARG(0)},
    {"MelWeightMatrix", mel_weight_matrix, .known = TL_ARG(MEL_BANDS) | TL_ARG(MEL_DFT_LENGTH)},
    {"STFT", stft, .known = TL_ARG(1) | TL_ARG(3)},
    {0},
};
