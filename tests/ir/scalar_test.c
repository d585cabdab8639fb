/* What scalar ops compute, against values written out in full. */
#include "ir/index/index.h"
#include "tests/common/ir_test.h"

#include <float.h>
#include <math.h>

#define F32(value) tl_bits_of_f32(value)
#define F64(value) tl_bits_of_f64(value)

#define EXPECT_CAST(from, value, to, wanted)                                                       \
    assert_int_equal(tl_scalar_cast(TL_##to, TL_##from, (tl_bits)(value)), (tl_bits)(wanted))
#define EXPECT(op, type, a, b, wanted)                                                             \
    assert_int_equal(apply(TL_IR_##op, TL_##type, (tl_bits)(a), (tl_bits)(b)), (tl_bits)(wanted))

static tl_bits apply(tl_opcode op, tl_type type, tl_bits a, tl_bits b)
{
    tl_type result = tl_op_table[op].class == TL_CLASS_COMPARE ? TL_BOOL : type;
    return tl_scalar_apply(op, result, type, (tl_bits[]){a, b});
}

static void integers_wrap(void **state)
{
    (void)state;
    EXPECT(ADD, I8, 127, 1, -128);
    EXPECT(SUB, U8, 0, 1, 255);
    EXPECT(MUL, U16, 65535, 65535, 1);
    EXPECT(MUL, I64, INT64_MAX, 2, -2);
    EXPECT(NEG, I32, INT32_MIN, 0, INT32_MIN);
    EXPECT(NEG, U32, 1, 0, UINT32_MAX);
    EXPECT(ABS, I64, INT64_MIN, 0, INT64_MIN);
    EXPECT(ABS, U64, UINT64_MAX, 0, UINT64_MAX);
    EXPECT(MIN, I64, -1, 1, -1);
    EXPECT(MIN, U64, UINT64_MAX, 1, 1);
    EXPECT(LT, U64, 1, UINT64_MAX, true);
    EXPECT(LE, I16, -2, -3, false);
    EXPECT(XOR, BOOL, 1, 1, 0);
}

static void division_never_traps(void **state)
{
    (void)state;
    EXPECT(DIV, I32, -7, 2, -3);
    EXPECT(REM, I32, -7, 2, -1);
    EXPECT(REM, I32, 7, -2, 1);
    EXPECT(DIV, I32, 7, 0, 0);
    EXPECT(REM, U8, 7, 0, 0);
    EXPECT(DIV, I64, INT64_MIN, -1, INT64_MIN);
    EXPECT(REM, I64, INT64_MIN, -1, 0);
    EXPECT(DIV, I8, -128, -1, -128);
    EXPECT(DIV, U64, UINT64_MAX, 2, INT64_MAX);
    EXPECT(FLOORDIV, INDEX, -7, 2, -4);
    EXPECT(FLOORMOD, INDEX, -7, 2, 1);
    EXPECT(FLOORDIV, INDEX, -7, 0, -7);
    EXPECT(FLOORMOD, INDEX, -7, -3, 0);
}

static void long_shifts_lose_every_bit(void **state)
{
    (void)state;
    EXPECT(SHL, I8, 1, 7, -128);
    EXPECT(SHL, I8, 1, 8, 0);
    EXPECT(SHL, I64, 1, -1, 0);
    EXPECT(SHR, I32, -8, 1, -4);
    EXPECT(SHR, I32, -8, 32, -1);
    EXPECT(SHR, I32, 8, -1, 0);
    EXPECT(SHR, U64, UINT64_MAX, 63, 1);
    EXPECT(SHR, U64, UINT64_MAX, 64, 0);
}

static void floats_keep_nan_and_the_sign_of_zero(void **state)
{
    (void)state;
    EXPECT(MAX, F32, F32(NAN), F32(1), F32(NAN));
    EXPECT(MAX, F32, F32(1), F32(NAN), F32(NAN));
    EXPECT(MIN, F64, F64(-INFINITY), F64(NAN), F64(NAN));
    EXPECT(MAX, F32, F32(-0.0f), F32(0), F32(-0.0f));
    EXPECT(MIN, F32, F32(0), F32(-0.0f), F32(0));
    EXPECT(NEG, F32, F32(0), 0, 0x80000000);
    EXPECT(ABS, F64, F64(-0.0), 0, 0);
    EXPECT(ADD, F32, F32(-0.0f), F32(0), F32(0));
    EXPECT(REM, F32, F32(-4), F32(2), F32(-0.0f));
    EXPECT(RINT, F32, F32(-0.5f), 0, F32(-0.0f));
    EXPECT(RINT, F64, F64(2.5), 0, F64(2));
    EXPECT(NE, F32, F32(NAN), F32(NAN), true);
    EXPECT(LE, F32, F32(NAN), F32(NAN), false);
    EXPECT(EQ, F32, F32(0), F32(-0.0f), true);
}

static void float_functions_round_once(void **state)
{
    (void)state;
    EXPECT(EXP, F32, F32(1), 0, 0x402DF854);
    EXPECT(LGAMMA, F32, F32(-0.5f), 0, F32(1.26551212348f));
    EXPECT(POW, F32, F32(-2), F32(3), F32(-8));
    EXPECT(ATAN2, F32, F32(-0.0f), F32(-1), 0xC0490FDB);
    /* The product is a tie between two floats, and the addend too small for a double to keep. */
    tl_bits operands[] = {F32(0x1.001p0f), F32(0x1.001p0f), F32(0x1p-80f)};
    assert_int_equal(tl_scalar_apply(TL_IR_FMA, TL_F32, TL_F32, operands), F32(0x1.002002p0f));
}

static void casts_to_integers_saturate_or_wrap(void **state)
{
    (void)state;
    EXPECT_CAST(F32, F32(-1.9f), I32, -1);
    EXPECT_CAST(F32, F32(-1.9f), U32, 0);
    EXPECT_CAST(F32, F32(0x1p31f), I32, INT32_MAX);
    EXPECT_CAST(F32, F32(NAN), I64, 0);
    EXPECT_CAST(F64, F64(-INFINITY), I64, INT64_MIN);
    EXPECT_CAST(F64, F64(0x1.8p63), U64, 0xC000000000000000);
    EXPECT_CAST(F64, F64(0x1p64), U64, UINT64_MAX);
    EXPECT_CAST(F16, 0x5C00, U8, 255);
    EXPECT_CAST(I32, 200, I8, -56);
    EXPECT_CAST(I8, -1, U32, UINT32_MAX);
    EXPECT_CAST(U64, UINT64_MAX, INDEX, TL_INDEX_LIMIT);
    EXPECT_CAST(I64, INT64_MIN, INDEX, -TL_INDEX_LIMIT);
    EXPECT_CAST(F32, F32(1e30f), INDEX, TL_INDEX_LIMIT);
    EXPECT_CAST(I32, 256, BOOL, 1);
    EXPECT_CAST(F32, F32(NAN), BOOL, 1);
    EXPECT_CAST(BF16, 0x8000, BOOL, 0);
}

static void casts_to_floats_round_once(void **state)
{
    (void)state;
    EXPECT_CAST(BOOL, 1, F16, 0x3C00);
    EXPECT_CAST(I32, -3, BF16, 0xC040);
    EXPECT_CAST(F32, F32(65519.996f), F16, 0x7BFF);
    EXPECT_CAST(F32, F32(65520), F16, 0x7C00);
    EXPECT_CAST(F32, F32(-FLT_MAX), BF16, 0xFF80);
    EXPECT_CAST(F64, F64(-DBL_MIN), F16, 0x8000);
    EXPECT_CAST(F32, 0x7F800001, BF16, 0x7FC0);
    EXPECT_CAST(F16, 0x0001, F32, F32(0x1p-24f));
    EXPECT_CAST(BF16, 0x0001, F32, 0x00010000);
    EXPECT_CAST(F16, 0xFBFF, F64, F64(-65504));
    EXPECT_CAST(I64, INT64_MIN, BF16, 0xDF00);
    /* Each is just above a tie, by less than a double can tell. */
    EXPECT_CAST(U64, 0x8080000000000001, BF16, 0x5F01);
    EXPECT_CAST(I64, 0x4000004000000001, F32, 0x5E800001);
}

static void every_half_tie_goes_to_even(void **state)
{
    (void)state;
    for (tl_type type = TL_F16; type <= TL_BF16; type++) {
        for (tl_bits low = 0; low + 1 < tl_scalar_highest(type); low++) {
            double value = tl_scalar_to_double(type, low);
            double tie = (value + tl_scalar_to_double(type, low + 1)) / 2;
            assert_int_equal(tl_scalar_from_double(type, -value), low | 0x8000);
            assert_int_equal(tl_scalar_from_double(type, nextafter(tie, 0)), low);
            assert_int_equal(tl_scalar_from_double(type, tie), low + low % 2);
            assert_int_equal(tl_scalar_from_double(type, nextafter(tie, INFINITY)), low + 1);
        }
    }
}

static void elements_are_extended_as_their_type_asks(void **state)
{
    (void)state;
    int16_t array[3] = {0};
    tl_scalar_store(TL_I16, array, 1, (tl_bits)-2);
    assert_memory_equal(array, ((int16_t[]){0, -2, 0}), sizeof array);
    assert_int_equal(tl_scalar_load(TL_I16, array, 1), (tl_bits)-2);
    assert_int_equal(tl_scalar_load(TL_F16, array, 1), 0xFFFE);
    assert_int_equal(tl_scalar_load(TL_BOOL, array, 2), 1);
    assert_int_equal(tl_scalar_apply(TL_IR_BITCAST, TL_I32, TL_F32, (tl_bits[]){F32(-0.0f)}),
                     (tl_bits)INT32_MIN);
    assert_int_equal(tl_scalar_lowest(TL_I8), (tl_bits)-128);
    assert_int_equal(tl_scalar_lowest(TL_F16), 0xFC00);
    assert_int_equal(tl_scalar_highest(TL_U64), UINT64_MAX);
    assert_int_equal(tl_scalar_highest(TL_BOOL), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_wrap),
        cmocka_unit_test(division_never_traps),
        cmocka_unit_test(long_shifts_lose_every_bit),
        cmocka_unit_test(floats_keep_nan_and_the_sign_of_zero),
        cmocka_unit_test(float_functions_round_once),
        cmocka_unit_test(casts_to_integers_saturate_or_wrap),
        cmocka_unit_test(casts_to_floats_round_once),
        cmocka_unit_test(every_half_tie_goes_to_even),
        cmocka_unit_test(elements_are_extended_as_their_type_asks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
