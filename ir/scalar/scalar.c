#include "ir/scalar/scalar.h"

#include "ir/index/index.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

/* ---- Layouts ---- */

static int width_of(tl_type type)
{
    return type == TL_BOOL ? 1 : 8 * tl_type_bytes(type);
}

static tl_bits top_bit(tl_type type)
{
    return (tl_bits)1 << (width_of(type) - 1);
}

/* Keeps the bits that the type has, and extends them as tl_bits asks. */
static tl_bits wrap(tl_type type, tl_bits value)
{
    tl_bits top = top_bit(type);
    value &= 2 * top - 1;
    return tl_is_signed(type) ? (value ^ top) - top : value;
}

static bool is_negative(tl_type type, tl_bits value)
{
    return tl_is_signed(type) && (int64_t)value < 0;
}

static tl_bits magnitude_of(tl_type type, tl_bits value)
{
    return is_negative(type, value) ? -value : value;
}

static tl_bits infinity_of(tl_type type)
{
    return top_bit(type) - ((tl_bits)1 << tl_fraction_bits(type));
}

tl_bits tl_scalar_highest(tl_type type)
{
    if (type == TL_INDEX)
        return TL_INDEX_LIMIT;
    if (tl_is_float(type))
        return infinity_of(type);
    return tl_is_signed(type) ? top_bit(type) - 1 : 2 * top_bit(type) - 1;
}

tl_bits tl_scalar_lowest(tl_type type)
{
    if (type == TL_INDEX)
        return (tl_bits)-TL_INDEX_LIMIT;
    if (tl_is_float(type))
        return top_bit(type) | infinity_of(type);
    return tl_is_signed(type) ? -top_bit(type) : 0;
}

tl_bits tl_scalar_load(tl_type type, const void *array, int64_t at)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } element;
    const char *bytes = array;
    switch (tl_type_bytes(type)) {
    case 1:
        memcpy(&element, bytes + at, 1);
        return type == TL_BOOL ? element.u8 != 0 : wrap(type, element.u8);
    case 2: memcpy(&element, bytes + 2 * at, 2); return wrap(type, element.u16);
    case 4: memcpy(&element, bytes + 4 * at, 4); return wrap(type, element.u32);
    default: memcpy(&element, bytes + 8 * at, 8); return element.u64;
    }
}

void tl_scalar_store(tl_type type, void *array, int64_t at, tl_bits value)
{
    char *bytes = array;
    switch (tl_type_bytes(type)) {
    case 1: memcpy(bytes + at, &(uint8_t){(uint8_t)value}, 1); break;
    case 2: memcpy(bytes + 2 * at, &(uint16_t){(uint16_t)value}, 2); break;
    case 4: memcpy(bytes + 4 * at, &(uint32_t){(uint32_t)value}, 4); break;
    default: memcpy(bytes + 8 * at, &value, 8); break;
    }
}

/* ---- 16-bit floats ---- */

/* The exponent of the last place of a 16-bit type's subnormal numbers. */
static int least_exponent(tl_type type)
{
    int exponent_bits = 8 * tl_type_bytes(type) - 1 - tl_fraction_bits(type);
    return 2 - (1 << (exponent_bits - 1)) - tl_fraction_bits(type);
}

static double half_to_double(tl_type type, tl_bits value)
{
    int fraction_bits = tl_fraction_bits(type);
    tl_bits magnitude = value & 0x7FFF;
    double result = magnitude == infinity_of(type) ? INFINITY : NAN;
    if (magnitude < infinity_of(type)) {
        tl_bits binade = (tl_bits)tl_max64((int64_t)(magnitude >> fraction_bits) - 1, 0);
        tl_bits significand = magnitude - (binade << fraction_bits);
        result = ldexp((double)significand, least_exponent(type) + (int)binade);
    }
    return value >> 15 ? -result : result;
}

/* value / 2^count, to nearest even. */
static tl_bits shift_rounding(tl_bits value, int count)
{
    if (count >= 64)
        return count == 64 && value > (tl_bits)1 << 63;
    tl_bits kept = value >> count, lost = value - (kept << count), half = (tl_bits)1 << (count - 1);
    return kept + (lost > half || (lost == half && (kept & 1)));
}

/* The 16-bit float nearest to significand * 2^exponent. */
static tl_bits round_to_half(tl_type type, bool negative, tl_bits significand, int exponent)
{
    tl_bits sign = (tl_bits)negative << 15;
    if (!significand)
        return sign;
    int fraction_bits = tl_fraction_bits(type), leading_zeros = __builtin_clzll(significand);
    significand <<= leading_zeros;
    exponent -= leading_zeros;
    int last_place = (int)tl_max64(exponent + 63 - fraction_bits, least_exponent(type));
    /* The implicit one adds to the exponent field, and so does a carry out of the rounding. */
    tl_bits magnitude = ((tl_bits)(last_place - least_exponent(type)) << fraction_bits) +
                        shift_rounding(significand, last_place - exponent);
    return sign | (magnitude < infinity_of(type) ? magnitude : infinity_of(type));
}

static tl_bits double_to_half(tl_type type, double value)
{
    bool negative = signbit(value) != 0;
    if (!isfinite(value)) {
        tl_bits quiet = (tl_bits)(isnan(value) != 0) << (tl_fraction_bits(type) - 1);
        return (tl_bits)negative << 15 | infinity_of(type) | quiet;
    }
    int exponent;
    double fraction = frexp(fabs(value), &exponent);
    return round_to_half(type, negative, (tl_bits)(fraction * 0x1p53), exponent - 53);
}

/* ---- Casts ---- */

static tl_bits double_to_integer(tl_type type, double value)
{
    tl_bits lowest = tl_scalar_lowest(type), highest = tl_scalar_highest(type);
    if (isnan(value))
        return 0;
    if (value <= (double)(int64_t)lowest)
        return lowest;
    if (value >= (double)highest)
        return highest;
    return value < 0 ? (tl_bits)(int64_t)value : (tl_bits)value;
}

tl_bits tl_scalar_from_double(tl_type type, double value)
{
    switch (type) {
    case TL_BOOL: return value != 0;
    case TL_F32: return tl_bits_of_f32((float)value);
    case TL_F64: return tl_bits_of_f64(value);
    default: return tl_is_half(type) ? double_to_half(type, value) : double_to_integer(type, value);
    }
}

double tl_scalar_to_double(tl_type type, tl_bits value)
{
    if (tl_is_half(type))
        return half_to_double(type, value);
    switch (type) {
    case TL_F32: return tl_f32_of_bits(value);
    case TL_F64: return tl_f64_of_bits(value);
    default: return tl_is_signed(type) ? (double)(int64_t)value : (double)value;
    }
}

tl_bits tl_scalar_cast(tl_type type, tl_type from, tl_bits value)
{
    if (type == from)
        return value;
    if (tl_is_float(from) || type == TL_F64 || type == TL_BOOL)
        return tl_scalar_from_double(type, tl_scalar_to_double(from, value));

    /* A wide integer would be rounded twice if it passed through a double. */
    bool negative = is_negative(from, value);
    tl_bits magnitude = magnitude_of(from, value);
    if (tl_is_half(type))
        return round_to_half(type, negative, magnitude, 0);
    if (type == TL_F32)
        return tl_bits_of_f32(negative ? -(float)magnitude : (float)magnitude);
    if (type == TL_INDEX && magnitude > TL_INDEX_LIMIT)
        return negative ? tl_scalar_lowest(type) : tl_scalar_highest(type);
    return wrap(type, value);
}

/* ---- Integers ---- */

static bool integer_less(tl_type type, tl_bits a, tl_bits b)
{
    return tl_is_signed(type) ? (int64_t)a < (int64_t)b : a < b;
}

static tl_bits divide(tl_type type, tl_bits a, tl_bits b)
{
    tl_bits quotient = b ? magnitude_of(type, a) / magnitude_of(type, b) : 0;
    return is_negative(type, a) != is_negative(type, b) ? -quotient : quotient;
}

static tl_bits floor_divide(tl_bits a, tl_bits b)
{
    return (tl_bits)tl_div_down((int64_t)a, tl_max64((int64_t)b, 1));
}

static tl_bits shift_right(tl_type type, tl_bits a, tl_bits count)
{
    tl_bits fill = is_negative(type, a) ? UINT64_MAX : 0;
    return count < (tl_bits)width_of(type) ? ((a ^ fill) >> count) ^ fill : fill;
}

/* The result is not yet wrapped. */
static tl_bits apply_to_integers(tl_opcode op, tl_type type, tl_bits a, tl_bits b)
{
    switch (op) {
    case TL_IR_FLOORDIV: return floor_divide(a, b);
    case TL_IR_FLOORMOD: return a - floor_divide(a, b) * (tl_bits)tl_max64((int64_t)b, 1);
    case TL_IR_ADD: return a + b;
    case TL_IR_SUB: return a - b;
    case TL_IR_MUL: return a * b;
    case TL_IR_DIV: return divide(type, a, b);
    case TL_IR_REM: return b ? a - divide(type, a, b) * b : 0;
    case TL_IR_MIN: return integer_less(type, b, a) ? b : a;
    case TL_IR_MAX: return integer_less(type, a, b) ? b : a;
    case TL_IR_NEG: return -a;
    case TL_IR_ABS: return magnitude_of(type, a);
    case TL_IR_AND: return a & b;
    case TL_IR_OR: return a | b;
    case TL_IR_XOR: return a ^ b;
    case TL_IR_SHL: return b < (tl_bits)width_of(type) ? a << b : 0;
    case TL_IR_SHR: return shift_right(type, a, b);
    case TL_IR_LT: return integer_less(type, a, b);
    case TL_IR_LE: return !integer_less(type, b, a);
    case TL_IR_EQ: return a == b;
    default: return a != b;
    }
}

/* ---- Floats ---- */

/* lgamma itself writes to a global. */
static double log_gamma(double x)
{
    int sign;
    return lgamma_r(x, &sign);
}

static double (*const unary_functions[TL_OPCODE_COUNT])(double) = {
    [TL_IR_SQRT] = sqrt, [TL_IR_FLOOR] = floor, [TL_IR_CEIL] = ceil,        [TL_IR_TRUNC] = trunc,
    [TL_IR_RINT] = rint, [TL_IR_EXP] = exp,     [TL_IR_EXPM1] = expm1,      [TL_IR_LOG] = log,
    [TL_IR_LOG2] = log2, [TL_IR_LOG10] = log10, [TL_IR_LOG1P] = log1p,      [TL_IR_SIN] = sin,
    [TL_IR_COS] = cos,   [TL_IR_TAN] = tan,     [TL_IR_ASIN] = asin,        [TL_IR_ACOS] = acos,
    [TL_IR_ATAN] = atan, [TL_IR_SINH] = sinh,   [TL_IR_COSH] = cosh,        [TL_IR_TANH] = tanh,
    [TL_IR_ERF] = erf,   [TL_IR_ERFC] = erfc,   [TL_IR_LGAMMA] = log_gamma,
};

/* A double has more than twice the bits of an f32, so + - * / and sqrt still round exactly. */
static double evaluate_in_double(tl_opcode op, double a, double b)
{
    switch (op) {
    case TL_IR_ADD: return a + b;
    case TL_IR_SUB: return a - b;
    case TL_IR_MUL: return a * b;
    case TL_IR_DIV: return a / b;
    case TL_IR_REM: return fmod(a, b);
    case TL_IR_POW: return pow(a, b);
    case TL_IR_ATAN2: return atan2(a, b);
    default: return unary_functions[op](a);
    }
}

static tl_bits apply_to_floats(tl_opcode op, tl_type type, tl_bits x, tl_bits y)
{
    double a = tl_scalar_to_double(type, x), b = tl_scalar_to_double(type, y);
    switch (op) {
    case TL_IR_MIN: return isnan(a) || a <= b ? x : y;
    case TL_IR_MAX: return isnan(a) || a >= b ? x : y;
    case TL_IR_NEG: return x ^ top_bit(type);
    case TL_IR_ABS: return x & ~top_bit(type);
    case TL_IR_LT: return a < b;
    case TL_IR_LE: return a <= b;
    case TL_IR_EQ: return a == b;
    case TL_IR_NE: return a != b;
    default: return tl_scalar_from_double(type, evaluate_in_double(op, a, b));
    }
}

static tl_bits fused_multiply_add(tl_type type, const tl_bits *x)
{
    if (type == TL_F32)
        return tl_bits_of_f32(
            fmaf(tl_f32_of_bits(x[0]), tl_f32_of_bits(x[1]), tl_f32_of_bits(x[2])));
    return tl_bits_of_f64(fma(tl_f64_of_bits(x[0]), tl_f64_of_bits(x[1]), tl_f64_of_bits(x[2])));
}

tl_bits tl_scalar_apply(tl_opcode op, tl_type type, tl_type operand_type, const tl_bits *operands)
{
    switch (op) {
    case TL_IR_SELECT: return operands[0] ? operands[1] : operands[2];
    case TL_IR_CAST: return tl_scalar_cast(type, operand_type, operands[0]);
    case TL_IR_BITCAST: return wrap(type, operands[0]);
    case TL_IR_FMA: return fused_multiply_add(type, operands);
    default: break;
    }
    tl_bits a = operands[0], b = tl_op_table[op].sources == 2 ? operands[1] : 0;
    if (tl_is_float(operand_type))
        return apply_to_floats(op, operand_type, a, b);
    return wrap(type, apply_to_integers(op, operand_type, a, b));
}
