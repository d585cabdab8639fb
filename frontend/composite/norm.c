#include "frontend/composite/norm.h"

#include "frontend/composite/steps.h"
#include "ir/core/node.h"

/* The variance takes a second pass, over centred values, so a large mean costs no precision. */
tl_moments tl_moments_of(tl_context *cx, tl_tensor *x, tl_ints axes)
{
    tl_tensor *mean = tl_mean(cx, x, axes, true), *centred = tl_sub(cx, x, mean);
    return (tl_moments){mean, tl_mean(cx, tl_mul(cx, centred, centred), axes, true)};
}

tl_tensor *tl_inverse_deviation(tl_context *cx, tl_moments m, double epsilon)
{
    return tl_rsqrt(cx, tl_add(cx, m.variance, tl_float(cx, epsilon)));
}

tl_tensor *tl_normalise_groups(tl_context *cx, tl_tensor *x, tl_tensor *gain, tl_tensor *bias,
                               double epsilon)
{
    int last = tl_rank(gain), rank = tl_rank(x);
    gain = tl_along(cx, gain, last, rank);
    bias = tl_along(cx, bias, last, rank);
    return tl_layer_norm(cx, x, 2, gain, bias, epsilon);
}

tl_tensor *tl_standardise(tl_context *cx, tl_tensor *x, tl_ints axes, double epsilon)
{
    tl_moments m = tl_moments_of(cx, x, axes);
    tl_tensor *deviation = tl_add(cx, tl_sqrt(cx, m.variance), tl_float(cx, epsilon));
    return tl_div(cx, tl_sub(cx, x, m.mean), deviation);
}

tl_tensor *tl_lp_normalise(tl_context *cx, tl_tensor *x, tl_ints axes, int p)
{
    tl_tensor *length = p == 1 ? tl_sum(cx, tl_abs(cx, x), axes, true)
                               : tl_sqrt(cx, tl_sum(cx, tl_mul(cx, x, x), axes, true));
    return tl_where(cx, tl_eq(cx, length, tl_int(cx, 0)), length, tl_div(cx, x, length));
}

tl_tensor *tl_local_response_norm(tl_context *cx, tl_tensor *x, int64_t size, double alpha,
                                  double beta, double bias)
{
    enum { CHANNELS = 1 };
    tl_position to = tl_indices_of(cx, x), from = to;
    tl_tensor *tap = tl_index(cx, "k", size);
    from.at[CHANNELS] = tl_add(cx, to.at[CHANNELS], tl_sub(cx, tap, tl_int(cx, (size - 1) / 2)));
    tl_tensor *neighbour = tl_at(cx, x, TL_ITEMS(from));
    tl_tensor *energy = tl_compute(
        cx, TL_ITEMS(to), tl_fold(cx, TL_SUM, TL_LIST(tap), tl_mul(cx, neighbour, neighbour)));
    tl_tensor *scaled = tl_mul(cx, energy, tl_float(cx, alpha / (double)size));
    tl_tensor *base = tl_add(cx, scaled, tl_float(cx, bias));
    return tl_div(cx, x, tl_pow(cx, base, tl_float(cx, beta)));
}
