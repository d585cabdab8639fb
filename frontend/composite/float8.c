#include "frontend/composite/float8.h"

#include <math.h>

#include "frontend/composite/steps.h"

enum { SIGN = 0x80, MAGNITUDE = 0x7f };
enum { F16_FRACTION = 10, F16_BIAS = 15, F16_TOP_EXPONENT = 0x7c00 };

/* The exponent and fraction go where f16 has its own, and the sign is extended into place. */
static tl_tensor *as_f16_bits(tl_context *cx, tl_tensor *codes, const tl_float8 *f)
{
    int shift = F16_FRACTION - f->fraction_bits, kept = INT16_MIN | MAGNITUDE << shift;
    tl_tensor *extended = tl_cast(cx, tl_cast(cx, codes, TL_I8), TL_I16);
    tl_tensor *bits = tl_shift_left(cx, extended, tl_int(cx, shift));
    return shift == 8 ? bits : tl_and(cx, bits, tl_int(cx, kept));
}

static tl_tensor *scaled_f16(tl_context *cx, tl_tensor *bits, int exponent)
{
    tl_tensor *value = tl_cast(cx, tl_bitcast(cx, bits, TL_F16), TL_F32);
    return exponent ? tl_mul(cx, value, tl_float(cx, ldexp(1, exponent))) : value;
}

tl_tensor *tl_decode_float8(tl_context *cx, tl_tensor *codes, const tl_float8 *f)
{
    tl_tensor *bits = as_f16_bits(cx, codes, f), *value = scaled_f16(cx, bits, F16_BIAS - f->bias);
    if (f->specials == TL_INFINITY_AND_NAN)
        return value;
    if (f->bias > F16_BIAS) { /* its highest exponent holds numbers, and f16's does not */
        tl_tensor *top = tl_int(cx, F16_TOP_EXPONENT);
        tl_tensor *halved = tl_sub(cx, bits, tl_int(cx, 1 << F16_FRACTION));
        value = tl_where(cx, tl_eq(cx, tl_and(cx, bits, top), top),
                         scaled_f16(cx, halved, F16_BIAS - f->bias + 1), value);
    }
    tl_tensor *magnitude = tl_int(cx, MAGNITUDE);
    tl_tensor *is_nan = f->specials == TL_NAN_AT_THE_TOP
                            ? tl_eq(cx, tl_and(cx, codes, magnitude), magnitude)
                            : tl_eq(cx, codes, tl_int(cx, SIGN));
    return tl_where(cx, is_nan, tl_float(cx, NAN), value);
}

/* The bits of an f32 or f64, as a signed integer. */
static tl_tensor *bits_of(tl_context *cx, tl_tensor *x)
{
    return tl_bitcast(cx, x, tl_dtype_of(x) == TL_F64 ? TL_I64 : TL_I32);
}

/* The code of a number that is not negative, as if the format had no highest exponent. */
static tl_tensor *unbounded_code(tl_context *cx, tl_tensor *x, const tl_float8 *f)
{
    bool is_f64 = tl_dtype_of(x) == TL_F64;
    int dropped = (is_f64 ? 52 : 23) - f->fraction_bits;
    int64_t surplus_bias = (is_f64 ? 1023 : 127) - f->bias;
    tl_tensor *bits = bits_of(cx, x), *shift = tl_int(cx, dropped);
    tl_tensor *is_odd = tl_and(cx, tl_shift_right(cx, bits, shift), tl_int(cx, 1));
    tl_tensor *half = tl_add(cx, is_odd, tl_int(cx, (INT64_C(1) << (dropped - 1)) - 1));
    tl_tensor *normal = tl_sub(cx, tl_shift_right(cx, tl_add(cx, bits, half), shift),
                               tl_int(cx, surplus_bias << f->fraction_bits));
    tl_tensor *steps = tl_mul(cx, x, tl_float(cx, ldexp(1, f->bias - 1 + f->fraction_bits)));
    tl_tensor *subnormal = tl_cast(cx, tl_round(cx, steps), tl_dtype_of(bits));
    return tl_where(cx, tl_lt(cx, x, tl_float(cx, ldexp(1, 1 - f->bias))), subnormal, normal);
}

tl_tensor *tl_encode_float8(tl_context *cx, tl_tensor *x, const tl_float8 *f, bool saturates)
{
    /* Without the sign. The code after the largest number's is an infinity or NaN. */
    static const struct {
        int largest, nan;
    } codes[] = {[TL_INFINITY_AND_NAN] = {0x7b, 0x7e},
                 [TL_NAN_AT_THE_TOP] = {0x7e, 0x7f},
                 [TL_NAN_FOR_MINUS_ZERO] = {0x7f, SIGN}};
    x = tl_widened(cx, x);
    tl_tensor *code = tl_minimum(cx, unbounded_code(cx, tl_abs(cx, x), f),
                                 tl_int(cx, codes[f->specials].largest + !saturates));
    code =
        tl_where(cx, tl_isnan(cx, x), tl_int(cx, codes[f->specials].nan), tl_cast(cx, code, TL_U8));
    tl_tensor *is_negative = tl_lt(cx, bits_of(cx, x), tl_int(cx, 0));
    if (f->specials == TL_NAN_FOR_MINUS_ZERO)
        is_negative = tl_and(cx, is_negative, tl_ne(cx, code, tl_int(cx, 0)));
    return tl_where(cx, is_negative, tl_or(cx, code, tl_int(cx, SIGN)), code);
}

tl_tensor *tl_decode_finite_float(tl_context *cx, tl_tensor *codes, const tl_finite_float *f)
{
    tl_tensor *sign = tl_int(cx, 1 << (f->bits - 1));
    tl_tensor *magnitude = tl_and(cx, codes, tl_int(cx, (1 << (f->bits - 1)) - 1));
    tl_tensor *bits = as_f16_bits(cx, magnitude, &(tl_float8){.fraction_bits = f->fraction_bits});
    tl_tensor *value = scaled_f16(cx, bits, F16_BIAS - f->bias);
    return tl_where(cx, tl_eq(cx, tl_and(cx, codes, sign), sign), tl_neg(cx, value), value);
}

tl_tensor *tl_encode_finite_float(tl_context *cx, tl_tensor *x, const tl_finite_float *f)
{
    int sign = 1 << (f->bits - 1);
    x = tl_widened(cx, x);
    tl_tensor *largest = tl_int(cx, sign - 1);
    tl_tensor *code = unbounded_code(
        cx, tl_abs(cx, x), &(tl_float8){.fraction_bits = f->fraction_bits, .bias = f->bias});
    code = tl_cast(cx, tl_minimum(cx, code, largest), TL_U8);
    code = tl_where(cx, tl_lt(cx, bits_of(cx, x), tl_int(cx, 0)), tl_or(cx, code, tl_int(cx, sign)),
                    code);
    return tl_where(cx, tl_isnan(cx, x), largest, code);
}

enum { POWER_BIAS = 127, POWER_NAN = 255 };

tl_tensor *tl_decode_power_of_two(tl_context *cx, tl_tensor *codes)
{
    tl_tensor *bits = tl_shift_left(cx, tl_cast(cx, codes, TL_I32), tl_int(cx, 23));
    tl_tensor *value =
        tl_maximum(cx, tl_bitcast(cx, bits, TL_F32), tl_float(cx, ldexp(1, -POWER_BIAS)));
    return tl_where(cx, tl_eq(cx, codes, tl_int(cx, POWER_NAN)), tl_float(cx, NAN), value);
}

/* In f64, where the least of these powers is a normal number. */
tl_tensor *tl_encode_power_of_two(tl_context *cx, tl_tensor *x, tl_power_rounding rounding,
                                  bool saturates)
{
    static const int64_t carries[] = {
        [TL_NEXT_POWER] = (INT64_C(1) << 52) - 1, [TL_NEAREST_POWER] = INT64_C(1) << 51};
    x = tl_abs(cx, tl_cast(cx, x, TL_F64));
    tl_tensor *bits = tl_add(cx, bits_of(cx, x), tl_int(cx, carries[rounding]));
    tl_tensor *code =
        tl_sub(cx, tl_shift_right(cx, bits, tl_int(cx, 52)), tl_int(cx, 1023 - POWER_BIAS));
    tl_tensor *nearest = tl_clamp(cx, code, tl_int(cx, 0), tl_int(cx, POWER_NAN - 1));
    tl_tensor *is_nan = saturates ? tl_isnan(cx, x) : tl_ne(cx, code, nearest);
    return tl_where(cx, is_nan, tl_int(cx, POWER_NAN), tl_cast(cx, nearest, TL_U8));
}
