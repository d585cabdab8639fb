/* The functions that softmax and activations use stay in f32 lanes, and round by adding a large
 * number, which every vector unit can do. pow, erfc and the trigonometric functions magnify the
 * error of their first step, so they work in f64 lanes. */
#include "lowering/legalize/math.h"

#include "lowering/legalize/math_tables.h"
#include "lowering/shorthand.h"

#include <float.h>
#include <math.h>

/* ---- Tools ---- */

#define POLYNOMIAL(ir, x, terms) polynomial(ir, x, terms, TL_COUNT(terms))

static tl_node *polynomial(tl_ir *ir, tl_node *x, const double *terms, int count)
{
    tl_node *sum = like(ir, x, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = tl_ir_fma(ir, sum, x, like(ir, x, terms[i]));
    return sum;
}

static tl_node *square(tl_ir *ir, tl_node *x)
{
    return multiply(ir, x, x);
}

/* The same, as a polynomial in x^2 whose terms are pairs. That halves the chain of
 * dependent instructions, which is what a long formula waits for. */
static tl_node *polynomial_in_pairs(tl_ir *ir, tl_node *x, const double *terms, int count)
{
    int last = (count - 1) / 2 * 2;
    tl_node *sum = polynomial(ir, x, terms + last, count - last);
    for (int i = last - 2; i >= 0; i -= 2)
        sum = tl_ir_fma(ir, sum, square(ir, x), polynomial(ir, x, terms + i, 2));
    return sum;
}

/* -x where `source` has its sign bit set, and otherwise x. */
static tl_node *flip_sign(tl_ir *ir, tl_node *x, tl_node *source)
{
    tl_node *sign = tl_ir_and(ir, bits_of(ir, source), bits_of(ir, like(ir, source, -0.0)));
    return tl_ir_bitcast(ir, x->type, tl_ir_binary(ir, TL_IR_XOR, bits_of(ir, x), sign));
}

static tl_node *widen(tl_ir *ir, tl_node *x)
{
    return tl_ir_cast(ir, TL_F64, x);
}

static tl_node *narrow(tl_ir *ir, tl_node *x)
{
    return tl_ir_cast(ir, TL_F32, x);
}

/* A number whose last place is 1. Adding it rounds a much smaller one to an integer. */
static double rounder(tl_type type)
{
    return ldexp(1.5, tl_fraction_bits(type));
}

/* A constant's first 16 bits. Its product with an exponent is exact, even without FMA. */
static double head_of(double constant)
{
    int exponent;
    double fraction = frexp(constant, &exponent);
    return ldexp(trunc(fraction * 0x1p16), exponent - 16);
}

/* ---- Exponentials ---- */

/* x = n * step + rest, for the nearest integer n. */
typedef struct reduced {
    tl_node *rest;
    tl_node *power; /* 2^(n + shift); zero where that is just below the normal range */
} reduced;

/* A plain reduction is off by the rounding of n * step, which a saturating function can afford. */
typedef enum reduction { PLAIN, PRECISE } reduction;

static reduced reduce(tl_ir *ir, tl_node *x, double step, int shift, reduction kind)
{
    double offset = rounder(x->type) + (x->type == TL_F32 ? 127 : 1023) + shift;
    tl_node *biased = scale_add(ir, x, 1 / step, like(ir, x, offset));
    tl_node *n = with_number(ir, TL_IR_SUB, biased, offset);
    double head = kind == PRECISE ? head_of(step) : step;
    tl_node *rest = scale_add(ir, n, -head, x);
    if (kind == PRECISE)
        rest = scale_add(ir, n, head - step, rest);
    tl_node *exponent_field =
        with_number(ir, TL_IR_SHL, bits_of(ir, biased), tl_fraction_bits(x->type));
    return (reduced){rest, tl_ir_bitcast(ir, x->type, exponent_field)};
}

/* factor * exp(x), as factor * exp(rest) * 2^n * 2^n. Taking the power twice reaches both overflow
 * and the subnormals with no test. At the lower clamp it is exactly zero, so the masked entries of
 * a softmax meet no subnormal. */
static tl_node *scaled_exp(tl_ir *ir, tl_node *x, double factor)
{
    tl_node *clamped = at_least(ir, at_most(ir, x, 90), -127 * 2 * M_LN2);
    reduced parts = reduce(ir, clamped, 2 * M_LN2, 0, PRECISE);
    tl_node *first = multiply(ir, POLYNOMIAL(ir, parts.rest, exp_terms), parts.power);
    return multiply(ir, factor == 1 ? first : with_number(ir, TL_IR_MUL, first, factor),
                    parts.power);
}

static tl_node *expand_exp(tl_ir *ir, tl_node *x)
{
    return scaled_exp(ir, x, 1);
}

/* expm1(k x) / k for |k x| <= ln(2) / 2. As k is +-2^i, it folds into the terms exactly. */
static tl_node *expm1_near_zero(tl_ir *ir, tl_node *x, double k)
{
    double terms[TL_COUNT(expm1_terms)];
    for (int i = 0; i < TL_COUNT(terms); i++)
        terms[i] = expm1_terms[i] * pow(k, i + 1);
    return tl_ir_fma(ir, square(ir, x), polynomial_in_pairs(ir, x, terms, TL_COUNT(terms)), x);
}

/* The same for |k x| up to about 20. */
static tl_node *bounded_expm1(tl_ir *ir, tl_node *x, double k)
{
    reduced parts = reduce(ir, x, M_LN2 / k, 0, PLAIN);
    tl_node *whole = scale_add(ir, parts.power, 1 / k, like(ir, x, -1 / k));
    return tl_ir_fma(ir, parts.power, expm1_near_zero(ir, parts.rest, k), whole);
}

/* Half of the result comes first, since 2^n overflows before expm1 does. */
static tl_node *expand_expm1(tl_ir *ir, tl_node *x)
{
    reduced parts = reduce(ir, at_least(ir, at_most(ir, x, 89), -18), M_LN2, -1, PRECISE);
    tl_node *half = tl_ir_fma(ir, parts.power, expm1_near_zero(ir, parts.rest, 1),
                              with_number(ir, TL_IR_SUB, parts.power, 0.5));
    return tl_ir_select(ir, with_number(ir, TL_IR_LT, absolute(ir, x), 0x1p-25), x,
                        add(ir, half, half));
}

/* e / (e + 1), where e = expm1(2 |x|) / 2. By the clamp, adding 1 no longer changes e. */
static tl_node *expand_tanh(tl_ir *ir, tl_node *x)
{
    tl_node *e = bounded_expm1(ir, at_most(ir, absolute(ir, x), 10), 2);
    return flip_sign(ir, divide(ir, e, with_number(ir, TL_IR_ADD, e, 1)), x);
}

/* 1 - exp(-u), where u = -log(erfc(|x|)) is nearly a parabola. */
static tl_node *expand_erf(tl_ir *ir, tl_node *x)
{
    tl_node *a = at_most(ir, absolute(ir, x), 4);
    tl_node *u = tl_ir_fma(ir, polynomial_in_pairs(ir, a, erf_terms, TL_COUNT(erf_terms)), a, a);
    return flip_sign(ir, bounded_expm1(ir, u, -1), x);
}

/* (exp(a) + sign * exp(-a)) / 2, for a >= 0 */
static tl_node *hyperbolic(tl_ir *ir, tl_node *a, double sign)
{
    tl_node *half = scaled_exp(ir, a, 0.5);
    return add(ir, half, divide(ir, like(ir, a, sign / 4), half));
}

static tl_node *expand_cosh(tl_ir *ir, tl_node *x)
{
    return hyperbolic(ir, absolute(ir, x), 1);
}

static tl_node *expand_sinh(tl_ir *ir, tl_node *x)
{
    tl_node *a = absolute(ir, x), *z = square(ir, x);
    tl_node *small = tl_ir_fma(ir, multiply(ir, a, z), POLYNOMIAL(ir, z, sinh_terms), a);
    return flip_sign(ir, tl_ir_select(ir, exceeds(ir, a, 1), hyperbolic(ir, a, -1), small), x);
}

/* 2^x of an f64, good for a result that becomes an f32. */
static tl_node *wide_exp2(tl_ir *ir, tl_node *x)
{
    reduced parts = reduce(ir, at_least(ir, at_most(ir, x, 200), -200), 1, 0, PLAIN);
    return multiply(ir, POLYNOMIAL(ir, parts.rest, exp2_terms), parts.power);
}

static tl_node *expand_erfc(tl_ir *ir, tl_node *x)
{
    tl_node *a = widen(ir, at_most(ir, absolute(ir, x), 10.5));
    tl_node *t = divide(ir, like(ir, a, 1), with_number(ir, TL_IR_ADD, a, 2.5));
    tl_node *gaussian = wide_exp2(ir, with_number(ir, TL_IR_MUL, square(ir, a), -M_LOG2E));
    tl_node *ratio = multiply(ir, t, POLYNOMIAL(ir, t, erfc_terms));
    tl_node *tail = narrow(ir, multiply(ir, gaussian, ratio));
    return tl_ir_select(ir, with_number(ir, TL_IR_LT, x, 0), subtract(ir, like(ir, x, 2), tail),
                        tail);
}

/* ---- Logarithms and powers ---- */

/* x = 2^exponent * (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2). Both are finite
 * even where x is not a positive number. */
typedef struct factored {
    tl_node *exponent, *fraction;
} factored;

static factored factor_out_exponent(tl_ir *ir, tl_node *x)
{
    tl_node *subnormal = with_number(ir, TL_IR_LT, x, FLT_MIN);
    tl_node *normal = tl_ir_select(ir, subnormal, with_number(ir, TL_IR_MUL, x, 0x1p23), x);
    tl_node *start = tl_ir_bits(ir, TL_I32, tl_bits_of_f32((float)M_SQRT1_2));
    tl_node *distance = subtract(ir, tl_ir_bitcast(ir, TL_I32, normal), start);
    tl_node *mantissa = add(ir, with_number(ir, TL_IR_AND, distance, 0x7FFFFF), start);
    tl_node *exponent = tl_ir_cast(ir, TL_F32, with_number(ir, TL_IR_SHR, distance, 23));
    tl_node *excess = tl_ir_select(ir, subnormal, like(ir, x, 23), like(ir, x, 0));
    return (factored){subtract(ir, exponent, excess),
                      with_number(ir, TL_IR_SUB, tl_ir_bitcast(ir, TL_F32, mantissa), 1)};
}

/* `result` where x is positive and finite, and elsewhere the logarithm of x. */
static tl_node *with_log_limits(tl_ir *ir, tl_node *x, tl_node *result)
{
    tl_node *at_zero = with_number(ir, TL_IR_EQ, x, 0);
    tl_node *outside = tl_ir_select(ir, at_zero, like(ir, x, -INFINITY), like(ir, x, NAN));
    tl_node *positive = tl_ir_select(ir, with_number(ir, TL_IR_LT, x, INFINITY), result, x);
    return tl_ir_select(ir, exceeds(ir, x, 0), positive, outside);
}

/* x * factor + addend, for a factor that may have more bits than an f32. */
static tl_node *scale_add_precisely(tl_ir *ir, tl_node *x, double factor, tl_node *addend)
{
    double head = head_of(factor);
    if (head != factor)
        addend = scale_add(ir, x, factor - head, addend);
    return head == 1 ? add(ir, x, addend) : scale_add(ir, x, head, addend);
}

/* (log(x) + correction) / log_of_base. The correction may be NULL. */
static tl_node *logarithm(tl_ir *ir, tl_node *x, double log_of_base, tl_node *correction)
{
    factored parts = factor_out_exponent(ir, x);
    tl_node *z = square(ir, parts.fraction), *curve = POLYNOMIAL(ir, parts.fraction, log1p_terms);
    tl_node *sum = correction ? tl_ir_fma(ir, z, curve, correction) : multiply(ir, z, curve);
    if (log_of_base != 1)
        sum = with_number(ir, TL_IR_MUL, sum, 1 / log_of_base);
    sum = scale_add_precisely(ir, parts.fraction, 1 / log_of_base, sum);
    sum = scale_add_precisely(ir, parts.exponent, M_LN2 / log_of_base, sum);
    return with_log_limits(ir, x, sum);
}

static tl_node *expand_log(tl_ir *ir, tl_node *x)
{
    return logarithm(ir, x, 1, NULL);
}

static tl_node *expand_log2(tl_ir *ir, tl_node *x)
{
    return logarithm(ir, x, M_LN2, NULL);
}

static tl_node *expand_log10(tl_ir *ir, tl_node *x)
{
    return logarithm(ir, x, M_LN10, NULL);
}

/* log(1 + x), corrected to first order for what the addition lost. */
static tl_node *expand_log1p(tl_ir *ir, tl_node *x)
{
    tl_node *sum = with_number(ir, TL_IR_ADD, x, 1);
    tl_node *lost = subtract(ir, x, with_number(ir, TL_IR_SUB, sum, 1));
    tl_node *result = logarithm(ir, sum, 1, divide(ir, lost, sum));
    return tl_ir_select(ir, with_number(ir, TL_IR_EQ, sum, 1), x, result);
}

/* log2 of an f32, as an f64. */
static tl_node *wide_log2(tl_ir *ir, tl_node *x)
{
    factored parts = factor_out_exponent(ir, x);
    tl_node *fraction = widen(ir, parts.fraction);
    tl_node *s = divide(ir, fraction, with_number(ir, TL_IR_ADD, fraction, 2));
    return tl_ir_fma(ir, s, POLYNOMIAL(ir, square(ir, s), log2_terms),
                     widen(ir, with_log_limits(ir, x, parts.exponent)));
}

/* For a >= 0. Infinity counts as whole, and NaN does not. */
static tl_node *is_whole(tl_ir *ir, tl_node *a)
{
    tl_node *rounded = with_number(ir, TL_IR_SUB, with_number(ir, TL_IR_ADD, a, 0x1p23), 0x1p23);
    return either(ir, exceeds(ir, a, 0x1p23), tl_ir_binary(ir, TL_IR_EQ, rounded, a));
}

/* NULL unless the exponent is a small integer. */
static tl_node *constant_power(tl_ir *ir, tl_node *x, double exponent)
{
    if (exponent != trunc(exponent) || fabs(exponent) > 64)
        return NULL;
    tl_node *factor = widen(ir, x), *one = like(ir, factor, 1), *product = one;
    for (int bits = (int)fabs(exponent); bits; bits >>= 1, factor = square(ir, factor))
        if (bits & 1)
            product = multiply(ir, product, factor);
    return narrow(ir, exponent < 0 ? divide(ir, one, product) : product);
}

static tl_node *general_power(tl_ir *ir, tl_node *x, tl_node *y)
{
    tl_node *base = absolute(ir, x), *power = absolute(ir, y);
    tl_node *result = narrow(ir, wide_exp2(ir, multiply(ir, widen(ir, y), wide_log2(ir, base))));
    tl_node *is_one =
        either(ir, with_number(ir, TL_IR_EQ, y, 0), with_number(ir, TL_IR_EQ, base, 1));
    result = tl_ir_select(ir, is_one, like(ir, x, 1), result);

    tl_node *is_even = is_whole(ir, with_number(ir, TL_IR_MUL, power, 0.5));
    tl_node *of_whole = tl_ir_select(ir, is_even, result, flip_sign(ir, result, x));
    tl_node *negative = tl_ir_and(ir, with_number(ir, TL_IR_LT, x, 0), exceeds(ir, x, -INFINITY));
    tl_node *of_fraction = tl_ir_select(ir, negative, like(ir, x, NAN), result);
    return tl_ir_select(ir, is_whole(ir, power), of_whole, of_fraction);
}

static tl_node *expand_pow(tl_ir *ir, tl_node *x, tl_node *y)
{
    tl_node *cheap = tl_is_const(y) ? constant_power(ir, x, tl_f32_of_bits((tl_bits)y->arg)) : NULL;
    return cheap ? cheap : general_power(ir, x, y);
}

/* ---- Trigonometry ---- */

/* |x| / pi modulo 2, as an f64 in [-1, 1] or just beyond. The product of x and each piece of 1 / pi
 * is exact, and so is taking an even number from it, so no x is too large. */
static tl_node *half_turns(tl_ir *ir, tl_node *x)
{
    tl_node *a = widen(ir, absolute(ir, x));
    tl_node *sum = with_number(ir, TL_IR_MUL, a, inverse_pi[0]);
    double to_even = 2 * rounder(TL_F64);
    for (int i = 1; i < TL_COUNT(inverse_pi); i++) {
        tl_node *even =
            with_number(ir, TL_IR_SUB, with_number(ir, TL_IR_ADD, sum, to_even), to_even);
        sum = scale_add(ir, a, inverse_pi[i], subtract(ir, sum, even));
    }
    return sum;
}

/* sin(pi x), for |x| <= 1/2 */
static tl_node *sinpi_near_zero(tl_ir *ir, tl_node *x)
{
    return multiply(ir, x, POLYNOMIAL(ir, square(ir, x), sinpi_terms));
}

static tl_node *sinpi(tl_ir *ir, tl_node *turns)
{
    tl_node *a = absolute(ir, turns), *mirrored = subtract(ir, like(ir, a, 1), a);
    tl_node *nearest = tl_ir_select(ir, less(ir, mirrored, a), mirrored, a);
    return sinpi_near_zero(ir, flip_sign(ir, nearest, turns));
}

static tl_node *cospi(tl_ir *ir, tl_node *turns)
{
    return sinpi_near_zero(ir, subtract(ir, like(ir, turns, 0.5), absolute(ir, turns)));
}

static tl_node *expand_sin(tl_ir *ir, tl_node *x)
{
    return flip_sign(ir, narrow(ir, sinpi(ir, half_turns(ir, x))), x);
}

static tl_node *expand_cos(tl_ir *ir, tl_node *x)
{
    return narrow(ir, cospi(ir, half_turns(ir, x)));
}

static tl_node *expand_tan(tl_ir *ir, tl_node *x)
{
    tl_node *turns = half_turns(ir, x);
    return flip_sign(ir, narrow(ir, divide(ir, sinpi(ir, turns), cospi(ir, turns))), x);
}

/* whole - angle, with the part of `whole` that an f32 loses. */
static tl_node *complement(tl_ir *ir, double whole, tl_node *angle)
{
    tl_node *difference = subtract(ir, like(ir, angle, whole), angle);
    return with_number(ir, TL_IR_ADD, difference, whole - (float)whole);
}

/* asin(|x|) up to 1/2. Where `is_large`, acos(|x|) / 2 instead, by the half-angle formula. */
static tl_node *small_arcsine(tl_ir *ir, tl_node *x, tl_node *is_large)
{
    tl_node *a = absolute(ir, x), *folded = scale_add(ir, a, -0.5, like(ir, x, 0.5));
    tl_node *z = tl_ir_select(ir, is_large, folded, square(ir, x));
    tl_node *t = tl_ir_select(ir, is_large, tl_ir_unary(ir, TL_IR_SQRT, folded), a);
    return tl_ir_fma(ir, multiply(ir, t, z), POLYNOMIAL(ir, z, asin_terms), t);
}

static tl_node *expand_asin(tl_ir *ir, tl_node *x)
{
    tl_node *is_large = exceeds(ir, absolute(ir, x), 0.5), *angle = small_arcsine(ir, x, is_large);
    tl_node *large = complement(ir, M_PI_2, add(ir, angle, angle));
    return flip_sign(ir, tl_ir_select(ir, is_large, large, angle), x);
}

static tl_node *expand_acos(tl_ir *ir, tl_node *x)
{
    tl_node *is_large = exceeds(ir, absolute(ir, x), 0.5), *angle = small_arcsine(ir, x, is_large);
    tl_node *twice = add(ir, angle, angle);
    tl_node *large = tl_ir_select(ir, exceeds(ir, x, 0), twice, complement(ir, M_PI, twice));
    return tl_ir_select(ir, is_large, large, complement(ir, M_PI_2, flip_sign(ir, angle, x)));
}

static tl_node *expand_atan2(tl_ir *ir, tl_node *y, tl_node *x)
{
    tl_node *run = absolute(ir, x), *rise = absolute(ir, y), *is_steep = less(ir, run, rise);
    tl_node *shorter = tl_ir_select(ir, is_steep, run, rise);
    tl_node *longer = tl_ir_select(ir, is_steep, rise, run);
    /* C takes 0 / 0 as 0 here, and infinity / infinity as 1. */
    tl_node *of_equals = tl_ir_select(ir, exceeds(ir, run, 0), like(ir, x, 1), like(ir, x, 0));
    tl_node *t = tl_ir_select(ir, tl_ir_binary(ir, TL_IR_EQ, run, rise), of_equals,
                              divide(ir, shorter, longer));
    tl_node *z = square(ir, t);
    tl_node *angle = tl_ir_fma(ir, multiply(ir, t, z), POLYNOMIAL(ir, z, atan_terms), t);
    angle = tl_ir_select(ir, is_steep, complement(ir, M_PI_2, angle), angle);
    tl_node *is_left = with_number(ir, TL_IR_LT, tl_ir_bitcast(ir, TL_I32, x), 0);
    return flip_sign(ir, tl_ir_select(ir, is_left, complement(ir, M_PI, angle), angle), y);
}

static tl_node *expand_atan(tl_ir *ir, tl_node *x)
{
    return expand_atan2(ir, x, like(ir, x, 1));
}

/* ---- The table ---- */

static const struct {
    tl_node *(*unary)(tl_ir *ir, tl_node *x);
    tl_node *(*binary)(tl_ir *ir, tl_node *a, tl_node *b);
} expansions[TL_OPCODE_COUNT] = {
    [TL_IR_EXP] = {.unary = expand_exp},      [TL_IR_EXPM1] = {.unary = expand_expm1},
    [TL_IR_LOG] = {.unary = expand_log},      [TL_IR_LOG2] = {.unary = expand_log2},
    [TL_IR_LOG10] = {.unary = expand_log10},  [TL_IR_LOG1P] = {.unary = expand_log1p},
    [TL_IR_SIN] = {.unary = expand_sin},      [TL_IR_COS] = {.unary = expand_cos},
    [TL_IR_TAN] = {.unary = expand_tan},      [TL_IR_ASIN] = {.unary = expand_asin},
    [TL_IR_ACOS] = {.unary = expand_acos},    [TL_IR_ATAN] = {.unary = expand_atan},
    [TL_IR_SINH] = {.unary = expand_sinh},    [TL_IR_COSH] = {.unary = expand_cosh},
    [TL_IR_TANH] = {.unary = expand_tanh},    [TL_IR_ERF] = {.unary = expand_erf},
    [TL_IR_ERFC] = {.unary = expand_erfc},    [TL_IR_POW] = {.binary = expand_pow},
    [TL_IR_ATAN2] = {.binary = expand_atan2},
};

tl_node *tl_math_expand(tl_ir *ir, const tl_node *node)
{
    if (node->type != TL_F32)
        return NULL;
    if (expansions[node->op].unary)
        return expansions[node->op].unary(ir, tl_operand(node));
    if (expansions[node->op].binary)
        return expansions[node->op].binary(ir, tl_left(node), tl_right(node));
    return NULL;
}
