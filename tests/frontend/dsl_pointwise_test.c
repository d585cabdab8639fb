/* The pointwise ops against plain C, and in their corners. */
#include "tests/common/trial.h"

#include <fenv.h>
#include <math.h>

typedef tl_tensor *unary_op(tl_context *cx, tl_tensor *x);
typedef tl_tensor *binary_op(tl_context *cx, tl_tensor *a, tl_tensor *b);

/* Exact in every float type. */
static const double points[] = {-INFINITY, -20,   -3.5, -2.5, -1,  -0.75, -0.0,     0,  0.125,
                                0.5,       0.875, 1,    1.5,  2.5, 7,     INFINITY, NAN};
enum { POINTS = TL_COUNT(points) };

#define FORMULA(name, value)                                                                       \
    static double name(double x)                                                                   \
    {                                                                                              \
        return value;                                                                              \
    }
FORMULA(rsqrt_of, 1 / sqrt(x))
FORMULA(reciprocal_of, 1 / x)
FORMULA(frac_of, x - trunc(x))
FORMULA(neg_of, -x)
FORMULA(sign_of, isnan(x) ? x : (x > 0) - (x < 0))
FORMULA(relu_of, x < 0 ? 0 : x)
FORMULA(relu6_of, x > 6 ? 6 : relu_of(x))
FORMULA(sigmoid_of, 1 / (1 + exp(-x)))
FORMULA(gelu_of, erfc(-x / sqrt(2)) * x / 2)
FORMULA(hardsigmoid_of, x <= -3 ? 0 : x >= 3 ? 1 : x / 6 + 0.5)
FORMULA(hardswish_of, hardsigmoid_of(x) * x)
FORMULA(leaky_relu_of, x < 0 ? x / 4 : x)
FORMULA(hardtanh_of, x<-1 ? -1 : x> 2 ? 2 : x)
FORMULA(hardshrink_of, x >= -0.5 && x <= 0.5 ? 0 : x)
FORMULA(softplus_of, x > 2 ? x : log(1 + exp(2 * x)) / 2)
FORMULA(threshold_of, x <= 1 ? -9 : x)

static const struct {
    unary_op *op;
    double (*formula)(double);
} functions[] = {
    {tl_sin, sin},
    {tl_cos, cos},
    {tl_tan, tan},
    {tl_asin, asin},
    {tl_acos, acos},
    {tl_atan, atan},
    {tl_sinh, sinh},
    {tl_cosh, cosh},
    {tl_tanh, tanh},
    {tl_asinh, asinh},
    {tl_acosh, acosh},
    {tl_atanh, atanh},
    {tl_exp, exp},
    {tl_expm1, expm1},
    {tl_log, log},
    {tl_log2, log2},
    {tl_log10, log10},
    {tl_log1p, log1p},
    {tl_erf, erf},
    {tl_erfc, erfc},
    {tl_lgamma, lgamma},
    {tl_sqrt, sqrt},
    {tl_rsqrt, rsqrt_of},
    {tl_reciprocal, reciprocal_of},
    {tl_frac, frac_of},
    {tl_neg, neg_of},
    {tl_abs, fabs},
    {tl_sign, sign_of},
    {tl_floor, floor},
    {tl_ceil, ceil},
    {tl_trunc, trunc},
    {tl_round, rint},
    {tl_relu, relu_of},
    {tl_relu6, relu6_of},
    {tl_sigmoid, sigmoid_of},
    {tl_gelu, gelu_of},
    {tl_hardsigmoid, hardsigmoid_of},
    {tl_hardswish, hardswish_of},
};

static void expect_function(trial *t, tl_tensor *y, tl_dtype dtype, double (*formula)(double))
{
    double *want = new_values(t, POINTS);
    for (int i = 0; i < POINTS; i++)
        want[i] = formula(points[i]);
    EXPECT(y, dtype, TL_SHAPE(POINTS), (numbers){want, POINTS});
}

TRIAL(functions_of_one_float)
{
    for (tl_dtype dtype = TL_F16; dtype <= TL_F64; dtype++) {
        tl_tensor *x = given(t, dtype, TL_SHAPE(POINTS), (numbers){points, POINTS});
        for (int i = 0; i < TL_COUNT(functions); i++)
            expect_function(t, functions[i].op(cx, x), dtype, functions[i].formula);
        expect_function(t, tl_leaky_relu(cx, x, 0.25), dtype, leaky_relu_of);
        expect_function(t, tl_hardtanh(cx, x, -1, 2), dtype, hardtanh_of);
        expect_function(t, tl_hardshrink(cx, x, 0.5), dtype, hardshrink_of);
        expect_function(t, tl_softplus(cx, x, 2, 4), dtype, softplus_of);
        expect_function(t, tl_threshold(cx, x, 1, -9), dtype, threshold_of);
    }
}

/* Ops of two operands, by what they give in exact arithmetic. */
typedef enum pairing {
    ADD,
    SUB,
    MUL,
    DIV,
    FMOD,
    FLOOR_DIV,
    REMAINDER,
    MINIMUM,
    MAXIMUM,
    EQ,
    NE,
    LT,
    LE,
    GT,
    GE,
    PAIRINGS
} pairing;

static binary_op *const pairings[PAIRINGS] = {
    tl_add,     tl_sub, tl_mul, tl_div, tl_fmod, tl_floor_div, tl_remainder, tl_minimum,
    tl_maximum, tl_eq,  tl_ne,  tl_lt,  tl_le,   tl_gt,        tl_ge};

static double pair_of_floats(pairing op, double a, double b)
{
    /* Against an infinite divisor of the other sign, a finite dividend is just below zero. */
    bool below_zero = isfinite(a) && isinf(b) && a * b < 0;
    switch (op) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case FMOD: return fmod(a, b);
    case FLOOR_DIV: return below_zero ? -1 : isinf(a) && b != 0 ? NAN : floor(a / b);
    case REMAINDER: return below_zero ? b : isinf(b) ? fmod(a, b) : a - b * floor(a / b);
    case MINIMUM: return isnan(a) || a < b ? a : b;
    case MAXIMUM: return isnan(a) || a > b ? a : b;
    case EQ: return a == b;
    case NE: return a != b;
    case LT: return a < b;
    case LE: return a <= b;
    case GT: return a > b;
    default: return a >= b;
    }
}

TRIAL(every_pair_of_floats)
{
    for (tl_dtype dtype = TL_F16; dtype <= TL_F64; dtype++) {
        tl_tensor *a = given(t, dtype, TL_SHAPE(POINTS, 1), (numbers){points, POINTS});
        tl_tensor *b = given(t, dtype, TL_SHAPE(POINTS), (numbers){points, POINTS});
        double want[POINTS * POINTS];
        numbers table = {want, TL_COUNT(want)};
        for (pairing op = 0; op < PAIRINGS; op++) {
            for (int i = 0; i < table.count; i++)
                want[i] = pair_of_floats(op, points[i / POINTS], points[i % POINTS]);
            EXPECT(pairings[op](cx, a, b), op >= EQ ? TL_BOOL : dtype, TL_SHAPE(POINTS, POINTS),
                   table);
        }
        for (int i = 0; i < table.count; i++)
            want[i] = pow(points[i / POINTS], points[i % POINTS]);
        EXPECT(tl_pow(cx, a, b), dtype, TL_SHAPE(POINTS, POINTS), table);
        for (int i = 0; i < table.count; i++)
            want[i] = atan2(points[i / POINTS], points[i % POINTS]);
        EXPECT(tl_atan2(cx, a, b), dtype, TL_SHAPE(POINTS, POINTS), table);
    }
}

/* Wide enough to hold every result before it wraps. */
__extension__ typedef __int128 wide;
__extension__ typedef unsigned __int128 unsigned_wide;

static wide pair_of_integers(pairing op, wide a, wide b)
{
    if (b == 0 && op >= DIV && op <= REMAINDER)
        return 0;
    switch (op) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return (wide)((unsigned_wide)a * (unsigned_wide)b);
    case DIV: return a / b;
    case FMOD: return a % b;
    case FLOOR_DIV: return (a - (a % b + b) % b) / b;
    case REMAINDER: return (a % b + b) % b;
    case MINIMUM: return a < b ? a : b;
    case MAXIMUM: return a > b ? a : b;
    default: return (wide)pair_of_floats(op, (a > b) - (a < b), 0);
    }
}

/* The low bytes of each value, on a little-endian machine. */
static void *packed(trial *t, tl_dtype dtype, const wide *values, int count)
{
    size_t size = tl_dtype_size(dtype);
    unsigned char *bytes = tl_alloc(&t->arena, count, size);
    for (size_t i = 0; i < count * size; i++)
        bytes[i] = (unsigned char)(values[i / size] >> 8 * (i % size));
    return bytes;
}

TRIAL(every_pair_of_integers)
{
    enum { COUNT = 9, PAIRS = COUNT * COUNT };
    for (tl_dtype dtype = TL_I8; dtype <= TL_U64; dtype++) {
        wide half = (wide)1 << (8 * tl_dtype_size(dtype) - 1), want[PAIRS];
        const wide *values = dtype <= TL_I64
                                 ? (wide[COUNT]){-half, -7, -2, -1, 0, 1, 3, 7, half - 1}
                                 : (wide[COUNT]){0, 1, 2, 3, 7, 100, half - 1, half, 2 * half - 1};
        tl_tensor *a = given_bytes(t, dtype, TL_SHAPE(COUNT, 1), packed(t, dtype, values, COUNT));
        tl_tensor *b = tl_reshape(cx, a, TL_SHAPE(COUNT));
        for (pairing op = 0; op < PAIRINGS; op++) {
            for (int i = 0; i < PAIRS; i++)
                want[i] = pair_of_integers(op, values[i / COUNT], values[i % COUNT]);
            tl_dtype result = op >= EQ ? TL_BOOL : dtype;
            EXPECT_BYTES(pairings[op](cx, a, b), result, TL_SHAPE(COUNT, COUNT),
                         packed(t, result, want, PAIRS));
        }
    }
}

TRIAL(functions_of_one_integer)
{
    tl_shape shape = TL_SHAPE(5);
    numbers values = VALUES(-128, -3, 0, 5, 127);
    tl_tensor *x = given(t, TL_I8, shape, values);
    EXPECT(tl_neg(cx, x), TL_I8, shape, VALUES(-128, 3, 0, -5, -127));
    EXPECT(tl_abs(cx, x), TL_I8, shape, VALUES(-128, 3, 0, 5, 127));
    EXPECT(tl_sign(cx, x), TL_I8, shape, VALUES(-1, -1, 0, 1, 1));
    EXPECT(tl_round(cx, tl_trunc(cx, tl_ceil(cx, tl_floor(cx, x)))), TL_I8, shape, values);
    EXPECT(tl_relu6(cx, x), TL_I8, shape, VALUES(0, 0, 0, 5, 6));
    EXPECT(tl_hardtanh(cx, x, -INFINITY, 4), TL_I8, shape, VALUES(-128, -3, 0, 4, 4));
    EXPECT(tl_threshold(cx, x, 0, 9), TL_I8, shape, VALUES(9, 9, 9, 5, 127));
    EXPECT(tl_isnan(cx, x), TL_BOOL, shape, VALUES(0, 0, 0, 0, 0));

    tl_tensor *u = given(t, TL_U8, shape, VALUES(0, 1, 127, 128, 255));
    EXPECT(tl_neg(cx, u), TL_U8, shape, VALUES(0, 255, 129, 128, 1));
    EXPECT(tl_abs(cx, u), TL_U8, shape, VALUES(0, 1, 127, 128, 255));
    EXPECT(tl_sign(cx, u), TL_U8, shape, VALUES(0, 1, 1, 1, 1));
}

TRIAL(powers_of_integers_are_exact)
{
    tl_tensor *base = given(t, TL_I64, TL_SHAPE(9), VALUES(3, -3, 0, 2, 2, 1, -1, -1, 0));
    tl_tensor *exponent = given(t, TL_I64, TL_SHAPE(9), VALUES(39, 3, 0, 64, -1, -5, -5, -4, -2));
    EXPECT_BYTES(tl_pow(cx, base, exponent), TL_I64, TL_SHAPE(9),
                 (int64_t[]){4052555153018976267, -27, 1, 0, 0, 1, -1, 1, 0});
    EXPECT(tl_pow(cx, base, tl_float(cx, 2)), TL_I64, TL_SHAPE(9),
           VALUES(9, 9, 0, 4, 4, 1, 1, 1, 0));
    tl_tensor *small = given(t, TL_U8, TL_SHAPE(2), VALUES(3, 255));
    EXPECT(tl_pow(cx, small, small), TL_U8, TL_SHAPE(2), VALUES(27, 255));
}

TRIAL(constant_powers_keep_the_corners_of_pow)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(6), VALUES(-INFINITY, -4, -0.0, 0, 4, NAN));
    t->closeness = EXACT;
    EXPECT(tl_pow(cx, x, tl_int(cx, 0)), TL_F32, TL_SHAPE(6), VALUES(1, 1, 1, 1, 1, 1));
    EXPECT(tl_pow(cx, x, tl_int(cx, 2)), TL_F32, TL_SHAPE(6), VALUES(INFINITY, 16, 0, 0, 16, NAN));
    EXPECT(tl_pow(cx, x, tl_int(cx, 3)), TL_F32, TL_SHAPE(6),
           VALUES(-INFINITY, -64, -0.0, 0, 64, NAN));
    EXPECT(tl_pow(cx, x, tl_int(cx, -1)), TL_F32, TL_SHAPE(6),
           VALUES(-0.0, -0.25, -INFINITY, INFINITY, 0.25, NAN));
    EXPECT(tl_pow(cx, x, tl_float(cx, 0.5)), TL_F32, TL_SHAPE(6),
           VALUES(INFINITY, NAN, 0, 0, 2, NAN));

    tl_tensor *base = given(t, TL_F16, TL_SHAPE(3), VALUES(-1, -1, 2));
    tl_tensor *exponent = given(t, TL_I32, TL_SHAPE(3), VALUES(16777217, 16777218, -2));
    EXPECT(tl_pow(cx, base, exponent), TL_F16, TL_SHAPE(3), VALUES(-1, 1, 0.25));
}

TRIAL(float_division_is_exact)
{
    tl_tensor *a = given(t, TL_F64, TL_SHAPE(4), VALUES(1, -0.0, 4, -4));
    tl_tensor *b = given(t, TL_F64, TL_SHAPE(4), VALUES(0.1, 3, -2, 2));
    t->closeness = EXACT;
    EXPECT(tl_floor_div(cx, a, b), TL_F64, TL_SHAPE(4), VALUES(9, -0.0, -2, -2));
    EXPECT(tl_remainder(cx, a, b), TL_F64, TL_SHAPE(4), VALUES(0.09999999999999995, 0, -0.0, 0));
}

TRIAL(identities_of_real_numbers_do_not_apply)
{
    tl_shape shape = TL_SHAPE(4);
    tl_tensor *x = given(t, TL_F32, shape, VALUES(-0.0, 0, -INFINITY, NAN)), *zero = tl_int(cx, 0);
    t->closeness = EXACT;
    EXPECT(tl_add(cx, x, zero), TL_F32, shape, VALUES(0, 0, -INFINITY, NAN));
    EXPECT(tl_mul(cx, x, zero), TL_F32, shape, VALUES(-0.0, 0, NAN, NAN));
    EXPECT(tl_sub(cx, x, x), TL_F32, shape, VALUES(0, 0, NAN, NAN));
    EXPECT(tl_sub(cx, zero, x), TL_F32, shape, VALUES(0, 0, INFINITY, NAN));
    EXPECT(tl_isnan(cx, x), TL_BOOL, shape, VALUES(0, 0, 0, 1));
}

TRIAL(activations_do_not_overflow)
{
    tl_shape shape = TL_SHAPE(4);
    tl_tensor *x = given(t, TL_F32, shape, VALUES(-3e38, -80, 200, 3e38));
    t->closeness = RELATIVE;
    EXPECT(tl_sigmoid(cx, x), TL_F32, shape, VALUES(0, exp(-80), 1, 1));
    EXPECT(tl_softplus(cx, x, 1, INFINITY), TL_F32, shape, VALUES(0, exp(-80), 200, 3e38));
    EXPECT(tl_hardswish(cx, x), TL_F32, shape, VALUES(0, 0, 200, 3e38));
    EXPECT(tl_gelu(cx, x), TL_F32, shape, VALUES(0, 0, 200, 3e38));
}

TRIAL(ops_of_three_operands)
{
    tl_shape shape = TL_SHAPE(4);
    tl_tensor *x = given(t, TL_F32, shape, VALUES(-5, 0.5, 5, NAN));
    tl_tensor *y = given(t, TL_F32, shape, VALUES(1, 2, 3, 4)), *one = tl_int(cx, 1);
    EXPECT(tl_clamp(cx, x, tl_int(cx, -1), y), TL_F32, shape, VALUES(-1, 0.5, 3, NAN));
    EXPECT(tl_clamp(cx, y, x, tl_int(cx, 2)), TL_F32, shape, VALUES(1, 2, 2, NAN));
    EXPECT(tl_lerp(cx, x, y, tl_float(cx, 0.25)), TL_F32, shape, VALUES(-3.5, 0.875, 4.5, NAN));
    EXPECT(tl_lerp(cx, tl_float(cx, 1e20), y, one), TL_F32, shape, VALUES(1, 2, 3, 4));
    EXPECT(tl_addcmul(cx, y, x, y, 2), TL_F32, shape, VALUES(-9, 4, 33, NAN));
    EXPECT(tl_where(cx, tl_gt(cx, x, one), x, y), TL_F32, shape, VALUES(1, 2, 5, 4));
    EXPECT(tl_masked_fill(cx, y, tl_isnan(cx, x), tl_float(cx, -INFINITY)), TL_F32, shape,
           VALUES(1, 2, 3, -INFINITY));

    tl_tensor *n = given(t, TL_I32, shape, VALUES(-5, 0, 5, 9));
    tl_tensor *low = tl_float(cx, -INFINITY), *high = tl_float(cx, INFINITY);
    EXPECT(tl_clamp(cx, n, one, high), TL_I32, shape, VALUES(1, 1, 5, 9));
    EXPECT(tl_clamp(cx, n, low, one), TL_I32, shape, VALUES(-5, 0, 1, 1));
    EXPECT(tl_clamp(cx, n, low, high), TL_I32, shape, VALUES(-5, 0, 5, 9));
    EXPECT(tl_addcmul(cx, n, n, n, -2), TL_I32, shape, VALUES(-55, 0, -45, -153));
}

TRIAL(logic_and_bits)
{
    tl_shape shape = TL_SHAPE(4);
    tl_tensor *p = given(t, TL_BOOL, shape, VALUES(0, 0, 1, 1));
    tl_tensor *q = given_bytes(t, TL_BOOL, shape, (uint8_t[]){0, 2, 0, 255});
    EXPECT(tl_and(cx, p, q), TL_BOOL, shape, VALUES(0, 0, 0, 1));
    EXPECT(tl_or(cx, p, q), TL_BOOL, shape, VALUES(0, 1, 1, 1));
    EXPECT(tl_xor(cx, p, q), TL_BOOL, shape, VALUES(0, 1, 1, 0));
    EXPECT(tl_not(cx, q), TL_BOOL, shape, VALUES(1, 0, 1, 0));
    EXPECT(tl_lt(cx, p, q), TL_BOOL, shape, VALUES(0, 1, 0, 0));
    EXPECT(tl_eq(cx, p, q), TL_BOOL, shape, VALUES(1, 0, 0, 1));
    EXPECT(tl_maximum(cx, p, q), TL_BOOL, shape, VALUES(0, 1, 1, 1));

    tl_tensor *a = given(t, TL_I16, shape, VALUES(12, -8, -8, 1));
    tl_tensor *b = given(t, TL_I16, shape, VALUES(10, 1, 16, -1));
    EXPECT(tl_and(cx, a, b), TL_I16, shape, VALUES(8, 0, 16, 1));
    EXPECT(tl_or(cx, a, b), TL_I16, shape, VALUES(14, -7, -8, -1));
    EXPECT(tl_xor(cx, a, b), TL_I16, shape, VALUES(6, -7, -24, -2));
    EXPECT(tl_not(cx, a), TL_I16, shape, VALUES(-13, 7, 7, -2));
    EXPECT(tl_shift_left(cx, a, b), TL_I16, shape, VALUES(12288, -16, 0, 0));
    EXPECT(tl_shift_right(cx, a, b), TL_I16, shape, VALUES(0, -4, -1, 0));
}

TRIAL(each_cast_in_a_chain_takes_effect)
{
    tl_shape shape = TL_SHAPE(5);
    tl_tensor *x = given(t, TL_F32, shape, VALUES(2049, 2051, -1.75, 1e10, NAN));
    t->closeness = EXACT;
    EXPECT(tl_cast(cx, tl_cast(cx, x, TL_F16), TL_F32), TL_F32, shape,
           VALUES(2048, 2052, -1.75, INFINITY, NAN));
    EXPECT(tl_cast(cx, tl_cast(cx, x, TL_I32), TL_F64), TL_F64, shape,
           VALUES(2049, 2051, -1, INT32_MAX, 0));
    EXPECT(tl_cast(cx, tl_cast(cx, x, TL_BOOL), TL_I8), TL_I8, shape, VALUES(1, 1, 1, 1, 1));
    EXPECT(tl_cast(cx, tl_cast(cx, x, TL_I32), TL_U8), TL_U8, shape, VALUES(1, 3, 255, 255, 0));

    tl_tensor *half = tl_cast(cx, x, TL_F16), *one = tl_int(cx, 1);
    EXPECT(tl_add(cx, tl_add(cx, half, one), one), TL_F16, shape,
           VALUES(2048, 2052, 0.25, INFINITY, NAN));
}

TRIAL(a_bitcast_keeps_the_bits)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(3), VALUES(1, -0.0, -2.5));
    t->closeness = EXACT;
    EXPECT(tl_bitcast(cx, x, TL_U32), TL_U32, TL_SHAPE(3),
           VALUES(0x3F800000, 0x80000000, 0xC0200000));
    EXPECT(tl_bitcast(cx, tl_cast(cx, x, TL_F16), TL_I16), TL_I16, TL_SHAPE(3),
           VALUES(0x3C00, -0x8000, 0xC100 - 0x10000));
    EXPECT(tl_bitcast(cx, tl_float(cx, 2), TL_I32), TL_I32, TL_NONE, VALUES(0x40000000));
    EXPECT(tl_bitcast(cx, given(t, TL_I8, TL_NONE, VALUES(-2)), TL_U8), TL_U8, TL_NONE,
           VALUES(254));

    tl_tensor *i = tl_index(cx, "i", 3), *bits = tl_bitcast(cx, tl_at(cx, x, TL_LIST(i)), TL_I32);
    tl_tensor *doubled = tl_bitcast(cx, tl_add(cx, bits, tl_int(cx, 1 << 23)), TL_F32);
    EXPECT(tl_compute(cx, TL_LIST(i), doubled), TL_F32, TL_SHAPE(3), VALUES(2, -0x1p-126, -5));
}

TRIAL(a_bitcast_between_widths_rescales_the_last_axis)
{
    static const tl_dtype types[] = {TL_I8, TL_U16, TL_F16, TL_BF16, TL_I32, TL_F32, TL_F64};
    enum { ROW = 88 };
    uint8_t bytes[2 * ROW];
    for (int i = 0; i < 2 * ROW; i++)
        bytes[i] = (uint8_t)(i * 73 + 5) & (i % 2 ? 0xBF : 0xFF); /* so that no float is NaN */
    t->closeness = EXACT;
    for (int from = 0; from < TL_COUNT(types); from++) {
        int64_t count = ROW / (int64_t)tl_dtype_size(types[from]);
        tl_extent extent = types[from] == TL_U16 ? given_symbol(t, "n", count) : count;
        tl_tensor *x = given_bytes(t, types[from], TL_SHAPE(2, extent), bytes);
        for (int to = 0; to < TL_COUNT(types); to++)
            EXPECT_BYTES(tl_bitcast(cx, x, types[to]), types[to],
                         TL_SHAPE(2, ROW / (int64_t)tl_dtype_size(types[to])), bytes);
    }
}

TRIAL(a_bitcast_keeps_the_payload_of_nan)
{
    static const uint16_t halves[] = {0x7C01, 0xFF81, 0x0001, 0x7F80};
    tl_tensor *x = given_bytes(t, TL_F16, TL_SHAPE(4), halves);
    EXPECT_BYTES(tl_bitcast(cx, x, TL_U8), TL_U8, TL_SHAPE(8), halves);
    EXPECT_BYTES(tl_bitcast(cx, tl_bitcast(cx, x, TL_F32), TL_U16), TL_U16, TL_SHAPE(4), halves);
}

TRIAL(literals_take_the_type_that_they_meet)
{
    tl_tensor *real = given(t, TL_F64, TL_NONE, VALUES(1));
    tl_tensor *large = given(t, TL_U64, TL_NONE, VALUES(3));
    tl_tensor *flags = given(t, TL_BOOL, TL_SHAPE(2), VALUES(1, 0));
    t->closeness = EXACT;
    EXPECT(tl_mul(cx, real, tl_float(cx, 0.1)), TL_F64, TL_NONE, VALUES(0.1));
    EXPECT(tl_cast(cx, tl_float(cx, 0.1), TL_F64), TL_F64, TL_NONE, VALUES(0.1));
    EXPECT(tl_mul(cx, real, tl_int(cx, INT64_MIN)), TL_F64, TL_NONE, VALUES(-0x1p63));
    EXPECT_BYTES(tl_add(cx, large, tl_int(cx, INT64_MAX)), TL_U64, TL_NONE,
                 &(uint64_t){0x8000000000000002});
    EXPECT_BYTES(tl_add(cx, tl_int(cx, INT64_MAX), tl_int(cx, 1)), TL_I64, TL_NONE,
                 &(int64_t){INT64_MIN});
    EXPECT(tl_where(cx, flags, tl_int(cx, 2), tl_int(cx, 3)), TL_I64, TL_SHAPE(2), VALUES(2, 3));
    EXPECT(tl_where(cx, flags, tl_int(cx, 2), tl_float(cx, 0.5)), TL_F32, TL_SHAPE(2),
           VALUES(2, 0.5));
    EXPECT(tl_sqrt(cx, tl_int(cx, 9)), TL_F32, TL_NONE, VALUES(3));
    EXPECT(tl_float(cx, -0.0), TL_F32, TL_NONE, VALUES(-0.0));
}

TRIAL(shapes_broadcast_from_the_right)
{
    tl_tensor *a = given(t, TL_I32, TL_SHAPE(2, 1, 2), VALUES(10, 20, 30, 40));
    tl_tensor *b = given(t, TL_I32, TL_SHAPE(3, 1), VALUES(1, 2, 3));
    tl_tensor *scalar = given(t, TL_I32, TL_NONE, VALUES(5));
    tl_tensor *empty = given(t, TL_I32, TL_SHAPE(0), NO_VALUES);
    EXPECT(tl_add(cx, a, b), TL_I32, TL_SHAPE(2, 3, 2),
           VALUES(11, 21, 12, 22, 13, 23, 31, 41, 32, 42, 33, 43));
    EXPECT(tl_sub(cx, scalar, b), TL_I32, TL_SHAPE(3, 1), VALUES(4, 3, 2));
    EXPECT(tl_mul(cx, b, tl_int(cx, 0)), TL_I32, TL_SHAPE(3, 1), VALUES(0, 0, 0));
    EXPECT(tl_add(cx, b, empty), TL_I32, TL_SHAPE(3, 0), NO_VALUES);

    tl_shape deepest = TL_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3, 1);
    EXPECT(tl_add(cx, given(t, TL_I32, deepest, VALUES(7, 8, 9)), b), TL_I32, deepest,
           VALUES(8, 10, 12));
}

TRIAL(outputs_may_repeat_inputs_constants_and_each_other)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2), VALUES(1, 2)), *y = tl_neg(cx, x);
    given(t, TL_I8, TL_SHAPE(1), VALUES(0));
    uint8_t flags[] = {0, 7};
    tl_tensor *constant = tl_constant(cx, NULL, TL_BOOL, TL_SHAPE(2), flags);
    flags[0] = 1;
    EXPECT(x, TL_F32, TL_SHAPE(2), VALUES(1, 2));
    EXPECT(y, TL_F32, TL_SHAPE(2), VALUES(-1, -2));
    EXPECT(y, TL_F32, TL_SHAPE(2), VALUES(-1, -2));
    EXPECT(tl_cast(cx, constant, TL_U8), TL_U8, TL_SHAPE(2), VALUES(0, 1));
    EXPECT(constant, TL_BOOL, TL_SHAPE(2), VALUES(0, 1));
}

TRIAL(deep_and_much_shared_graphs_lower)
{
    tl_tensor *chain = given(t, TL_F64, TL_SHAPE(2), VALUES(1, -3)), *shared = chain;
    for (int level = 0; level < 9000; level++)
        chain = tl_add(cx, chain, tl_int(cx, 1));
    for (int level = 0; level < 64; level++)
        shared = tl_add(cx, shared, shared);
    EXPECT(chain, TL_F64, TL_SHAPE(2), VALUES(9001, 8997));
    EXPECT(shared, TL_F64, TL_SHAPE(2), VALUES(0x1p64, -0x3p64));
}

TRIAL(the_hosts_rounding_and_traps_do_not_reach_literals)
{
    t->closeness = EXACT;
    tl_tensor *one = given(t, TL_F32, TL_NONE, VALUES(1));
    fesetround(FE_UPWARD);
    feenableexcept(FE_OVERFLOW);
    tl_tensor *rounded = tl_mul(cx, one, tl_float(cx, 0.7)),
              *huge = tl_mul(cx, one, tl_float(cx, 1e300));
    int mode = fegetround(), traps = fegetexcept();
    fesetenv(FE_DFL_ENV);
    assert_int_equal(mode, FE_UPWARD);
    assert_int_equal(traps, FE_OVERFLOW);
    EXPECT(rounded, TL_F32, TL_NONE, VALUES(0.7f));
    EXPECT(huge, TL_F32, TL_NONE, VALUES(INFINITY));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_of_one_float),
        cmocka_unit_test(every_pair_of_floats),
        cmocka_unit_test(every_pair_of_integers),
        cmocka_unit_test(functions_of_one_integer),
        cmocka_unit_test(powers_of_integers_are_exact),
        cmocka_unit_test(constant_powers_keep_the_corners_of_pow),
        cmocka_unit_test(float_division_is_exact),
        cmocka_unit_test(identities_of_real_numbers_do_not_apply),
        cmocka_unit_test(activations_do_not_overflow),
        cmocka_unit_test(ops_of_three_operands),
        cmocka_unit_test(logic_and_bits),
        cmocka_unit_test(each_cast_in_a_chain_takes_effect),
        cmocka_unit_test(a_bitcast_keeps_the_bits),
        cmocka_unit_test(a_bitcast_between_widths_rescales_the_last_axis),
        cmocka_unit_test(a_bitcast_keeps_the_payload_of_nan),
        cmocka_unit_test(literals_take_the_type_that_they_meet),
        cmocka_unit_test(shapes_broadcast_from_the_right),
        cmocka_unit_test(the_hosts_rounding_and_traps_do_not_reach_literals),
        cmocka_unit_test(outputs_may_repeat_inputs_constants_and_each_other),
        cmocka_unit_test(deep_and_much_shared_graphs_lower),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
