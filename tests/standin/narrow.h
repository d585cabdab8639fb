/* Floats narrower than f32, written apart from tenlo's own conversions so that each checks the
 * other. */
#ifndef TL_STANDIN_NARROW_H
#define TL_STANDIN_NARROW_H

#include <math.h>
#include <stdint.h>

typedef struct tl_emu_format {
    int exponent_bits, fraction_bits;
} tl_emu_format;

#define TL_EMU_F16 ((tl_emu_format){5, 10})
#define TL_EMU_BF16 ((tl_emu_format){8, 7})
#define TL_EMU_TF32 ((tl_emu_format){8, 10})

static inline double tl_emu_decode(tl_emu_format format, uint32_t bits)
{
    int top = (1 << format.exponent_bits) - 1, one = 1 << format.fraction_bits;
    int exponent = (int)(bits >> format.fraction_bits) & top, fraction = (int)bits & (one - 1);
    double size;
    if (exponent == top)
        size = fraction ? NAN : INFINITY;
    else
        size = ldexp(exponent ? one + fraction : 2 * fraction,
                     exponent - (top >> 1) - format.fraction_bits);
    return bits >> (format.exponent_bits + format.fraction_bits) ? -size : size;
}

/* Rounds to nearest even. Every NaN becomes the one that a GPU makes: all ones but the sign. */
static inline uint32_t tl_emu_encode(tl_emu_format format, double x)
{
    uint32_t sign = 1U << (format.exponent_bits + format.fraction_bits);
    if (isnan(x))
        return sign - 1;
    int bias = (1 << (format.exponent_bits - 1)) - 1, exponent = ilogb(x);
    uint32_t bits = sign - (1U << format.fraction_bits);
    if (exponent <= bias) {
        if (exponent < 1 - bias)
            exponent = 1 - bias;
        /* The leading one, and any carry out of the rounding, add to the exponent. */
        bits = ((uint32_t)(exponent + bias - 1) << format.fraction_bits) +
               (uint32_t)rint(ldexp(fabs(x), format.fraction_bits - exponent));
    }
    return signbit(x) ? bits | sign : bits;
}

#endif
