#include "frontend/composite/random.h"

#include <math.h>

#include "frontend/composite/steps.h"
#include "ir/core/node.h"

enum { WORD_BITS = 32 };

typedef struct words {
    tl_tensor *high, *low;
} words;

static words split_words(tl_context *cx, tl_tensor *x)
{
    return (words){tl_cast(cx, tl_shift_right(cx, x, tl_int(cx, WORD_BITS)), TL_U32),
                   tl_cast(cx, x, TL_U32)};
}

/* Philox2x32-10, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". The counter is
 * the row-major offset of the position, with its low word first. */
static words philox(tl_context *cx, tl_tensor *key, tl_shape shape, const tl_position *at)
{
    enum { ROUNDS = 10 };
    const uint32_t multiplier = 0xd256d193, key_step = 0x9e3779b9;
    tl_tensor *offset = tl_int(cx, 0);
    for (int d = 0; d < at->count; d++)
        offset = tl_add(cx, tl_mul(cx, offset, tl_extent_value(cx, shape.at[d])), at->at[d]);
    words counter = split_words(cx, tl_cast(cx, offset, TL_U64));
    tl_tensor *first = counter.low, *second = counter.high;
    for (int round = 0; round < ROUNDS; round++, key = tl_add(cx, key, tl_int(cx, key_step))) {
        words product =
            split_words(cx, tl_mul(cx, tl_cast(cx, first, TL_U64), tl_int(cx, multiplier)));
        first = tl_xor(cx, tl_xor(cx, product.high, key), second);
        second = product.low;
    }
    return (words){first, second};
}

/* The highest bits of an unsigned integer, as a fraction of the given type. */
static tl_tensor *fraction(tl_context *cx, tl_tensor *x, tl_dtype dtype)
{
    int width = 8 * (int)tl_dtype_size(tl_dtype_of(x));
    int bits = tl_fraction_bits(dtype) + 1;
    bits = bits < width ? bits : width;
    tl_tensor *kept = tl_shift_right(cx, x, tl_int(cx, width - bits));
    return tl_mul(cx, tl_cast(cx, kept, dtype), tl_float(cx, ldexp(1, -bits)));
}

static tl_position indices_for(tl_context *cx, tl_shape shape)
{
    return tl_indices_of(cx, tl_expand(cx, tl_int(cx, 0), shape));
}

tl_tensor *tl_random_uniform(tl_context *cx, tl_tensor *key, tl_dtype dtype, tl_shape shape)
{
    tl_position at = indices_for(cx, shape);
    words drawn = philox(cx, key, shape, &at);
    tl_tensor *bits = drawn.high;
    if (dtype == TL_F64)
        bits = tl_or(cx, tl_shift_left(cx, tl_cast(cx, bits, TL_U64), tl_int(cx, WORD_BITS)),
                     tl_cast(cx, drawn.low, TL_U64));
    return tl_compute(cx, TL_ITEMS(at), fraction(cx, bits, dtype));
}

/* The Box-Muller transform. */
tl_tensor *tl_random_normal(tl_context *cx, tl_tensor *key, tl_dtype dtype, tl_shape shape)
{
    tl_position at = indices_for(cx, shape);
    words drawn = philox(cx, key, shape, &at);
    tl_tensor *above_zero = tl_sub(cx, tl_int(cx, 1), fraction(cx, drawn.high, dtype));
    tl_tensor *radius = tl_sqrt(cx, tl_mul(cx, tl_log(cx, above_zero), tl_int(cx, -2)));
    tl_tensor *angle = tl_mul(cx, fraction(cx, drawn.low, dtype), tl_float(cx, 2 * M_PI));
    return tl_compute(cx, TL_ITEMS(at), tl_mul(cx, radius, tl_cos(cx, angle)));
}
