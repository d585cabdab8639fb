/* Storage formats. The floats are held to their definition, code by code. */
#include "tests/common/trial.h"

#include <math.h>

TRIAL(the_first_integer_lies_in_the_lowest_bits)
{
    tl_tensor *bytes = given(t, TL_U8, TL_SHAPE(2, 2), VALUES(0x21, 0xf0, 0x87, 0x1b));
    EXPECT(tl_unpack(cx, bytes, TL_U4), TL_U8, TL_SHAPE(2, 4), VALUES(1, 2, 0, 15, 7, 8, 11, 1));
    EXPECT(tl_unpack(cx, bytes, TL_I4), TL_I8, TL_SHAPE(2, 4), VALUES(1, 2, 0, -1, 7, -8, -5, 1));
    EXPECT(tl_unpack(cx, bytes, TL_U2), TL_U8, TL_SHAPE(2, 8),
           VALUES(1, 0, 2, 0, 0, 0, 3, 3, 3, 1, 0, 2, 3, 2, 1, 0));
    EXPECT(tl_unpack(cx, bytes, TL_I2), TL_I8, TL_SHAPE(2, 8),
           VALUES(1, 0, -2, 0, 0, 0, -1, -1, -1, 1, 0, -2, -1, -2, 1, 0));
}

TRIAL(packing_keeps_low_bits_and_fills_with_zeros)
{
    tl_extent n = given_symbol(t, "n", 3);
    tl_tensor *x = given(t, TL_I32, TL_SHAPE(2, n), VALUES(1, -1, -8, 7, 18, 259));
    EXPECT(tl_pack(cx, x, TL_I4), TL_U8, TL_SHAPE(2, 2), VALUES(0xf1, 0x08, 0x27, 0x03));
    EXPECT(tl_pack(cx, x, TL_U2), TL_U8, TL_SHAPE(2, 1), VALUES(0x0d, 0x3b));
}

TRIAL(every_byte_survives_unpacking_and_packing)
{
    tl_tensor *bytes = given(t, TL_U8, TL_SHAPE(given_symbol(t, "n", 256)), counting(t, 256));
    for (tl_storage format = TL_U4; format <= TL_I2; format++)
        EXPECT(tl_pack(cx, tl_unpack(cx, bytes, format), format), TL_U8, TL_SHAPE(256),
               counting(t, 256));
}

typedef struct definition {
    tl_storage format;
    int fraction_bits, bias, largest_code;
    bool has_minus_zero;
} definition;

static const definition floats[] = {
    {TL_F8_E4M3FN, 3, 7, 0x7e, true},
    {TL_F8_E4M3FNUZ, 3, 8, 0x7f, false},
    {TL_F8_E5M2, 2, 15, 0x7b, true},
    {TL_F8_E5M2FNUZ, 2, 16, 0x7f, false},
};

static double value_of(const definition *d, int code)
{
    int magnitude = code & 0x7f, exponent = magnitude >> d->fraction_bits;
    double fraction = ldexp(magnitude % (1 << d->fraction_bits), -d->fraction_bits);
    double value =
        exponent ? ldexp(1 + fraction, exponent - d->bias) : ldexp(fraction, 1 - d->bias);
    if (d->format == TL_F8_E5M2 && magnitude == 0x7c)
        value = INFINITY;
    else if (magnitude > d->largest_code || (code == 0x80 && !d->has_minus_zero))
        return NAN;
    return code & 0x80 ? -value : value;
}

TRIAL(every_float_code_has_its_value)
{
    t->closeness = EXACT;
    tl_tensor *codes = given(t, TL_U8, TL_SHAPE(256), counting(t, 256));
    for (const definition *d = floats; d < floats + TL_COUNT(floats); d++) {
        double *values = new_values(t, 256);
        for (int code = 0; code < 256; code++)
            values[code] = value_of(d, code);
        EXPECT(tl_unpack(cx, codes, d->format), TL_F32, TL_SHAPE(256), (numbers){values, 256});
    }
}

/* Each number, the tie above it, and the tie's two neighbours in the type, with either sign. */
static void expect_rounding(trial *t, const definition *d, tl_dtype dtype)
{
    double *x = new_values(t, 8 * 128), *codes = new_values(t, 8 * 128);
    int count = 0;
    for (int code = 0; code < d->largest_code; code++) {
        double tie = (value_of(d, code) + value_of(d, code + 1)) / 2;
        double step = ldexp(1, ilogb(tie) - (dtype == TL_F64 ? 52 : 23));
        double probes[] = {value_of(d, code), tie - step, tie, tie + step};
        int nearest[] = {code, code, code + code % 2, code + 1};
        for (int k = 0; k < TL_COUNT(probes); k++, count += 2) {
            x[count] = probes[k];
            x[count + 1] = -probes[k];
            codes[count] = nearest[k];
            codes[count + 1] = nearest[k] || d->has_minus_zero ? nearest[k] + 0x80 : 0;
        }
    }
    EXPECT(tl_pack(t->cx, given(t, dtype, TL_SHAPE(count), (numbers){x, count}), d->format), TL_U8,
           TL_SHAPE(count), (numbers){codes, count});
}

TRIAL(floats_round_to_the_nearest_even_code)
{
    for (int i = 0; i < TL_COUNT(floats); i++) {
        expect_rounding(t, &floats[i], TL_F32);
        expect_rounding(t, &floats[i], TL_F64);
    }
}

TRIAL(floats_saturate_and_keep_nan)
{
    t->closeness = EXACT;
    tl_tensor *x = given(t, TL_F16, TL_SHAPE(5), VALUES(65504, -65504, INFINITY, -INFINITY, NAN));
    for (const definition *d = floats; d < floats + TL_COUNT(floats); d++) {
        double top = value_of(d, d->largest_code);
        EXPECT(tl_unpack(cx, tl_pack(cx, x, d->format), d->format), TL_F32, TL_SHAPE(5),
               VALUES(top, -top, top, -top, NAN));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_integer_lies_in_the_lowest_bits),
        cmocka_unit_test(packing_keeps_low_bits_and_fills_with_zeros),
        cmocka_unit_test(every_byte_survives_unpacking_and_packing),
        cmocka_unit_test(every_float_code_has_its_value),
        cmocka_unit_test(floats_round_to_the_nearest_even_code),
        cmocka_unit_test(floats_saturate_and_keep_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
