/* Floats of one byte, to and from their u8 codes. */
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

#endif
