/* The built-in ops. Shapes broadcast as in NumPy. Types never convert silently: the operands of an
 * op share one type, literals aside, and tl_cast changes it. docs/numerics.md has the corners. */
#ifndef TENLO_OPS_H
#define TENLO_OPS_H

#include <tenlo/graph.h>

/* ---- Functions of floats ---- */

TL_API tl_tensor *tl_sin(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_cos(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_tan(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_asin(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_acos(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_atan(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_sinh(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_cosh(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_tanh(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_asinh(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_acosh(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_atanh(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_exp(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_expm1(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_log(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_log2(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_log10(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_log1p(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_erf(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_erfc(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_lgamma(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_sqrt(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_rsqrt(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_reciprocal(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_frac(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_atan2(tl_context *cx, tl_tensor *a, tl_tensor *b);

/* ---- Arithmetic. Integers wrap, and dividing one by zero gives zero. ---- */

TL_API tl_tensor *tl_neg(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_abs(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_sign(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_floor(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_ceil(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_trunc(tl_context *cx, tl_tensor *x);
/* Halves go to the even neighbour. */
TL_API tl_tensor *tl_round(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_add(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_sub(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_mul(tl_context *cx, tl_tensor *a, tl_tensor *b);
/* The exponent may be an integer whatever the base. */
TL_API tl_tensor *tl_pow(tl_context *cx, tl_tensor *a, tl_tensor *b);
/* The quotient of integers is truncated, and the remainder has the sign of a. */
TL_API tl_tensor *tl_div(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_fmod(tl_context *cx, tl_tensor *a, tl_tensor *b);
/* The quotient is rounded down, and the remainder has the sign of b. */
TL_API tl_tensor *tl_floor_div(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_remainder(tl_context *cx, tl_tensor *a, tl_tensor *b);
/* NaN in any operand gives NaN. A bound of tl_clamp may be left out by passing an infinity. */
TL_API tl_tensor *tl_minimum(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_maximum(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_clamp(tl_context *cx, tl_tensor *x, tl_tensor *low, tl_tensor *high);
/* a + weight * (b - a) */
TL_API tl_tensor *tl_lerp(tl_context *cx, tl_tensor *a, tl_tensor *b, tl_tensor *weight);
/* x + scale * a * b */
TL_API tl_tensor *tl_addcmul(tl_context *cx, tl_tensor *x, tl_tensor *a, tl_tensor *b,
                             double scale);

/* ---- Comparisons, logic and bits ---- */

TL_API tl_tensor *tl_eq(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_ne(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_lt(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_le(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_gt(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_ge(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_isnan(tl_context *cx, tl_tensor *x);
/* Logical on bool, bitwise on integers. */
TL_API tl_tensor *tl_and(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_or(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_xor(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_not(tl_context *cx, tl_tensor *x);
/* A count outside the width of the type shifts every bit out. */
TL_API tl_tensor *tl_shift_left(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_shift_right(tl_context *cx, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_where(tl_context *cx, tl_tensor *condition, tl_tensor *a, tl_tensor *b);
TL_API tl_tensor *tl_masked_fill(tl_context *cx, tl_tensor *x, tl_tensor *mask, tl_tensor *value);
/* Floats round to nearest even. Float to integer truncates and saturates, and NaN becomes 0. */
TL_API tl_tensor *tl_cast(tl_context *cx, tl_tensor *x, tl_dtype dtype);
/* The same bits as another type, neither of which is bool. If the widths differ, the last axis
 * grows or shrinks to keep its bytes, and the lowest byte of an element comes first. */
TL_API tl_tensor *tl_bitcast(tl_context *cx, tl_tensor *x, tl_dtype dtype);

/* ---- Storage formats: elements that are kept in u8 tensors ---- */

typedef enum tl_storage {
    /* Integers that share a byte along the last axis, with the first in the lowest bits. */
    TL_U4,
    TL_I4,
    TL_U2,
    TL_I2,
    /* Floats of one byte, as ONNX defines them. */
    TL_F8_E4M3FN,
    TL_F8_E4M3FNUZ,
    TL_F8_E5M2,
    TL_F8_E5M2FNUZ
} tl_storage;

/* The elements that the bytes hold: u8 or i8 for integers, and f32 for floats. */
TL_API tl_tensor *tl_unpack(tl_context *cx, tl_tensor *bytes, tl_storage format);
/* The bytes that hold x. An integer keeps its low bits, and zeros fill the last byte of a row. A
 * float rounds to nearest even and saturates, even if it is infinite. NaN stays NaN. */
TL_API tl_tensor *tl_pack(tl_context *cx, tl_tensor *x, tl_storage format);

/* ---- Activations, as PyTorch defines them ---- */

TL_API tl_tensor *tl_relu(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_relu6(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_sigmoid(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_gelu(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_hardsigmoid(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_hardswish(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_leaky_relu(tl_context *cx, tl_tensor *x, double slope);
TL_API tl_tensor *tl_hardtanh(tl_context *cx, tl_tensor *x, double low, double high);
TL_API tl_tensor *tl_hardshrink(tl_context *cx, tl_tensor *x, double lambda);
TL_API tl_tensor *tl_softplus(tl_context *cx, tl_tensor *x, double beta, double threshold);
TL_API tl_tensor *tl_threshold(tl_context *cx, tl_tensor *x, double threshold, double value);

/* ---- Views, which copy nothing ---- */

/* One extent may be -1, which stands for whatever is left. */
TL_API tl_tensor *tl_reshape(tl_context *cx, tl_tensor *x, tl_shape shape);
/* Merges the axes from first to last, both included. */
TL_API tl_tensor *tl_flatten(tl_context *cx, tl_tensor *x, int first, int last);
TL_API tl_tensor *tl_unsqueeze(tl_context *cx, tl_tensor *x, int axis);
TL_API tl_tensor *tl_squeeze(tl_context *cx, tl_tensor *x, int axis);
TL_API tl_tensor *tl_transpose(tl_context *cx, tl_tensor *x, int axis_a, int axis_b);
/* Axis d of the result is axis order[d] of x. */
TL_API tl_tensor *tl_permute(tl_context *cx, tl_tensor *x, tl_ints order);
TL_API tl_tensor *tl_expand(tl_context *cx, tl_tensor *x, tl_shape shape);
/* Python's x[start:stop:step] on one axis. INT64_MAX and INT64_MIN reach either end. Here and in
 * tl_pad, a bound or an amount may be a symbolic extent. */
TL_API tl_tensor *tl_slice(tl_context *cx, tl_tensor *x, int axis, int64_t start, int64_t stop,
                           int64_t step);
/* Piece `which` of `count`. Each is ceil(extent / count) long, or as long as what is left. */
TL_API tl_tensor *tl_chunk(tl_context *cx, tl_tensor *x, int axis, int count, int which);
TL_API tl_tensor *tl_concat(tl_context *cx, tl_list pieces, int axis);
/* Adds before[d] and after[d] copies of a scalar on each axis d. Negative amounts crop. */
TL_API tl_tensor *tl_pad(tl_context *cx, tl_tensor *x, tl_ints before, tl_ints after,
                         tl_tensor *value);
/* NumPy's take. An index in [-n, -1] counts from the end, and one outside [-n, n) fails the run. */
TL_API tl_tensor *tl_gather(tl_context *cx, tl_tensor *x, tl_tensor *indices, int axis);

/* ---- Reductions. With `keep`, the reduced axes stay, with extent 1. ---- */

#ifdef __cplusplus
#define TL_ALL_AXES (tl_ints{nullptr, -1})
#else
#define TL_ALL_AXES ((tl_ints){NULL, -1})
#endif

/* The result has the type of x, so integers wrap. Cast a bool tensor to count its elements. */
TL_API tl_tensor *tl_sum(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep);
TL_API tl_tensor *tl_prod(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep);
TL_API tl_tensor *tl_mean(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep);
/* Over no elements, these give the lowest and the highest value of the type. */
TL_API tl_tensor *tl_max(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep);
TL_API tl_tensor *tl_min(tl_context *cx, tl_tensor *x, tl_ints axes, bool keep);
/* The i64 position of the first extreme, or 0 on an empty axis. NaN counts as the most extreme. */
TL_API tl_tensor *tl_argmax(tl_context *cx, tl_tensor *x, int axis, bool keep);
TL_API tl_tensor *tl_argmin(tl_context *cx, tl_tensor *x, int axis, bool keep);
/* The i64 positions of the k largest or smallest along an axis, the most extreme first. Of equals
 * the earlier comes first, and NaN counts as the largest. */
TL_API tl_tensor *tl_argtopk(tl_context *cx, tl_tensor *x, tl_extent k, int axis, bool largest);
/* The same for a whole axis, and the elements at those positions. */
TL_API tl_tensor *tl_argsort(tl_context *cx, tl_tensor *x, int axis, bool descending);
TL_API tl_tensor *tl_sort(tl_context *cx, tl_tensor *x, int axis, bool descending);
/* Each element combined with all before it on an axis: a running sum, say. */
TL_API tl_tensor *tl_scan(tl_context *cx, tl_reducer reducer, tl_tensor *x, int axis);
TL_API tl_tensor *tl_softmax(tl_context *cx, tl_tensor *x, int axis);
TL_API tl_tensor *tl_log_softmax(tl_context *cx, tl_tensor *x, int axis);

/* ---- Normalisation. A gain or bias may be NULL. ---- */

/* Over the axes from first_axis to the last. */
TL_API tl_tensor *tl_layer_norm(tl_context *cx, tl_tensor *x, int first_axis, tl_tensor *gain,
                                tl_tensor *bias, double epsilon);
TL_API tl_tensor *tl_rms_norm(tl_context *cx, tl_tensor *x, int first_axis, tl_tensor *gain,
                              double epsilon);
/* With stored statistics. The other tensors hold one value per channel, which is axis 1. */
TL_API tl_tensor *tl_batch_norm(tl_context *cx, tl_tensor *x, tl_tensor *mean, tl_tensor *variance,
                                tl_tensor *gain, tl_tensor *bias, double epsilon);

/* ---- Contractions ---- */

/* NumPy's matmul: batched, broadcasting, and with vectors on either side. */
TL_API tl_tensor *tl_matmul(tl_context *cx, tl_tensor *a, tl_tensor *b);
/* beta * c + alpha * matmul(a, b). If beta is 0, c is not read. */
TL_API tl_tensor *tl_addmm(tl_context *cx, tl_tensor *c, tl_tensor *a, tl_tensor *b, double beta,
                           double alpha);
/* NumPy's einsum, such as "bij,bjk->bik", with "..." and implicit outputs. */
TL_API tl_tensor *tl_einsum(tl_context *cx, const char *equation, tl_list operands);

/* ---- Attention over [batch..., heads, positions, features] ---- */

typedef struct tl_attention_options {
    size_t size;
    /* Broadcasts to [batch..., heads, queries, keys]. A bool mask is true where a query sees a key.
     * A float mask is added to the scores, and has the query's type, or f32 if that has 16 bits. */
    tl_tensor *mask;
    /* Query i sees only the keys up to query_start + i. */
    bool causal;
    /* By default keys - queries, so the queries are the last positions, as a decoder's are after
     * its past. PyTorch's is_causal is tl_int(cx, 0). For a cache of fixed size, give the length of
     * the past: an integer scalar, or a tensor that broadcasts to [batch...]. */
    tl_tensor *query_start;
    double scale;   /* of the scores; 0 stands for 1 / sqrt(features) */
    double softcap; /* if not 0, a score s becomes softcap * tanh(s / softcap) before the masks */
} tl_attention_options;

#define TL_ATTENTION_OPTIONS(...) TL_SIZED(tl_attention_options, __VA_ARGS__)

/* softmax(scale * query * transposed key) * value, shaped like the query but for the value's
 * features. If the query has n times as many heads as the key and value, each of theirs serves n
 * neighbours, and their batch axes broadcast to the query's. Scores of 16-bit floats stay in f32.
 * A query that sees no key, or whose scores are all -inf, gives zeros. A hidden key only gets a
 * weight of 0, so keep the unused part of a cache finite. options may be NULL. */
TL_API tl_tensor *tl_attention(tl_context *cx, tl_tensor *query, tl_tensor *key, tl_tensor *value,
                               const tl_attention_options *options);

/* ---- Windows over [batch, channel, spatial...] ---- */

/* Each list has one entry per spatial axis, or is empty for the default. */
typedef struct tl_window {
    tl_ints stride;     /* default 1 */
    tl_ints dilation;   /* default 1 */
    tl_ints pad_before; /* default 0 */
    tl_ints pad_after;  /* default: pad_before */
    bool ceil_mode;     /* pools only: keep a last window that overhangs the padding */
    bool count_padding; /* tl_avg_pool only: padding counts in the divisor */
} tl_window;

/* weight is [out channels, in channels / groups, spatial...]. bias and window may be NULL. */
TL_API tl_tensor *tl_conv(tl_context *cx, tl_tensor *x, tl_tensor *weight, tl_tensor *bias,
                          int64_t groups, const tl_window *window);
TL_API tl_tensor *tl_max_pool(tl_context *cx, tl_tensor *x, tl_ints size, const tl_window *window);
TL_API tl_tensor *tl_avg_pool(tl_context *cx, tl_tensor *x, tl_ints size, const tl_window *window);
/* Averages the last size.count axes down to the given extents. */
TL_API tl_tensor *tl_adaptive_avg_pool(tl_context *cx, tl_tensor *x, tl_ints size);

#endif
