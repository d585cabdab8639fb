#include "frontend/composite/rotary.h"

tl_tensor *tl_rotary_embedding(tl_context *cx, tl_tensor *x, tl_tensor *cosines, tl_tensor *sines,
                               int64_t turned, bool interleaved)
{
    int last = tl_rank(x) - 1;
    int64_t step = interleaved ? 2 : 1, half = turned / 2;
    tl_tensor *a = tl_slice(cx, x, last, 0, interleaved ? turned : half, step);
    tl_tensor *b = tl_slice(cx, x, last, interleaved ? 1 : half, turned, step);
    tl_tensor *first = tl_sub(cx, tl_mul(cx, a, cosines), tl_mul(cx, b, sines));
    tl_tensor *second = tl_add(cx, tl_mul(cx, a, sines), tl_mul(cx, b, cosines));

    int side = interleaved ? last + 1 : last;
    tl_tensor *pairs =
        tl_concat(cx, TL_LIST(tl_unsqueeze(cx, first, side), tl_unsqueeze(cx, second, side)), side);
    tl_tensor *rest = tl_slice(cx, x, last, turned, tl_dim(cx, x, last), 1);
    return tl_concat(cx, TL_LIST(tl_flatten(cx, pairs, last, -1), rest), last);
}
