/* Floats of at most one byte, to and from their u8 codes. */
#ifndef TL_FRONTEND_COMPOSITE_FLOAT8_H
#define TL_FRONTEND_COMPOSITE_FLOAT8_H

#include <tenlo/tenlo.h>

/* What a float format has beyond its numbers. */
typedef enum tl_specials {
    TL_INFINITY_AND_NAN, /* in the highest exponent, as in IEEE 754 */
    TL_NAN_AT_THE_TOP,   /* where all bits but the sign are set */
    TL_NAN_FOR_MINUS_ZERO
} tl_specials;

typedef struct tl_float8 {
    int fraction_bits, bias;
    tl_specials specials;
} tl_float8;

/* The result is f32. */
tl_tensor *tl_decode_float8(tl_context *cx, tl_tensor *codes, const tl_float8 *format);

/* Rounds to nearest even. Unless it saturates, a number that is too large becomes an infinity, or
 * NaN where the format has none. */
tl_tensor *tl_encode_float8(tl_context *cx, tl_tensor *x, const tl_float8 *format, bool saturates);

/* A format that has nothing but numbers. Its code lies in the low bits of a byte. */
typedef struct tl_finite_float {
    int bits, fraction_bits, bias;
} tl_finite_float;

/* The result is f32. */
tl_tensor *tl_decode_finite_float(tl_context *cx, tl_tensor *codes, const tl_finite_float *format);

/* Rounds to nearest even, and saturates. NaN becomes the largest number. */
tl_tensor *tl_encode_finite_float(tl_context *cx, tl_tensor *x, const tl_finite_float *format);

/* In E8M0, a code stands for 2^(code - 127), and 255 for NaN. The result is f32. */
tl_tensor *tl_decode_power_of_two(tl_context *cx, tl_tensor *codes);

typedef enum tl_power_rounding {
    TL_NEXT_POWER,
    TL_PREVIOUS_POWER,
    TL_NEAREST_POWER
} tl_power_rounding;

/* Ignores the sign. Unless it saturates, a number out of range becomes NaN, and so does 0. */
tl_tensor *tl_encode_power_of_two(tl_context *cx, tl_tensor *x, tl_power_rounding rounding,
                                  bool saturates);

#endif
