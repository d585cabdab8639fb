/* What each pointwise op makes of its scalars. The operands x[0], x[1]... arrive widened, and the
 * attributes follow them. */
#include "ir/scalar/scalar.h"
#include "lowering/rules/rule.h"
#include "lowering/shorthand.h"

#include <math.h>

typedef tl_node *scalar_rule(tl_ir *ir, tl_node *const *x);

/* ---- Shorthand ---- */

static tl_node *is_negative(tl_ir *ir, tl_node *x)
{
    return with_number(ir, TL_IR_LT, x, 0);
}

static tl_node *magnitude(tl_ir *ir, tl_node *x)
{
    return tl_is_unsigned(x->type) ? x : tl_ir_unary(ir, TL_IR_ABS, x);
}

/* exp(-|x|), which cannot overflow. */
static tl_node *decay(tl_ir *ir, tl_node *x)
{
    return tl_ir_unary(ir, TL_IR_EXP, tl_ir_unary(ir, TL_IR_NEG, magnitude(ir, x)));
}

/* ---- Arithmetic ---- */

static tl_node *lower_first(tl_ir *ir, tl_node *const *x)
{
    (void)ir;
    return x[0];
}

static tl_node *lower_abs(tl_ir *ir, tl_node *const *x)
{
    return magnitude(ir, x[0]);
}

static tl_node *lower_reciprocal(tl_ir *ir, tl_node *const *x)
{
    return divide(ir, like(ir, x[0], 1), x[0]);
}

static tl_node *lower_rsqrt(tl_ir *ir, tl_node *const *x)
{
    return divide(ir, like(ir, x[0], 1), tl_ir_unary(ir, TL_IR_SQRT, x[0]));
}

static tl_node *lower_frac(tl_ir *ir, tl_node *const *x)
{
    return subtract(ir, x[0], tl_ir_unary(ir, TL_IR_TRUNC, x[0]));
}

static tl_node *lower_sign(tl_ir *ir, tl_node *const *x)
{
    tl_node *zero_or_nan = magnitude(ir, x[0]);
    tl_node *rest = tl_ir_select(ir, is_negative(ir, x[0]), like(ir, x[0], -1), zero_or_nan);
    return tl_ir_select(ir, less(ir, like(ir, x[0], 0), x[0]), like(ir, x[0], 1), rest);
}

/* Square and multiply, over every bit of the exponent. A negative power truncates to 0 unless the
 * base is 1 or -1, and for those the bits give the right sign. */
static tl_node *integer_power(tl_ir *ir, tl_node *base, tl_node *exponent)
{
    tl_type type = base->type;
    tl_node *power = like(ir, base, 1), *square = base;
    for (int bit = 0; bit < 8 * tl_type_bytes(type); bit++) {
        tl_node *mask = tl_ir_int(ir, type, (int64_t)((uint64_t)1 << bit));
        tl_node *set = with_number(ir, TL_IR_NE, tl_ir_binary(ir, TL_IR_AND, exponent, mask), 0);
        power = tl_ir_select(ir, set, multiply(ir, power, square), power);
        square = multiply(ir, square, square);
    }
    if (tl_is_unsigned(type))
        return power;
    tl_node *vanishes =
        tl_ir_and(ir, is_negative(ir, exponent), with_number(ir, TL_IR_NE, magnitude(ir, base), 1));
    return tl_ir_select(ir, vanishes, like(ir, base, 0), power);
}

/* The commonest powers, without the cost of pow but with its corners. NULL for any other. */
static tl_node *cheap_power(tl_ir *ir, tl_node *base, double exponent)
{
    if (exponent == 1)
        return base;
    if (exponent == 2)
        return multiply(ir, base, base);
    if (exponent == 3)
        return multiply(ir, multiply(ir, base, base), base);
    if (exponent == -1)
        return divide(ir, like(ir, base, 1), base);
    if (exponent == 0.5)
        return tl_ir_select(ir, with_number(ir, TL_IR_EQ, base, -INFINITY),
                            like(ir, base, INFINITY),
                            magnitude(ir, tl_ir_unary(ir, TL_IR_SQRT, base)));
    return NULL;
}

static tl_node *lower_pow(tl_ir *ir, tl_node *const *x)
{
    tl_node *base = x[0], *exponent = tl_ir_cast(ir, base->type, x[1]);
    if (tl_is_integer(base->type))
        return integer_power(ir, base, exponent);
    if (tl_is_const(exponent)) {
        tl_node *power = cheap_power(ir, base, tl_scalar_to_double(base->type, exponent->arg));
        if (power)
            return power;
    }
    tl_node *power = tl_ir_binary(ir, TL_IR_POW, base, exponent);
    if (tl_is_float(x[1]->type))
        return power;
    /* A large odd integer is even as a float, so the sign comes from the integer. */
    tl_node *odd = with_number(ir, TL_IR_NE, with_number(ir, TL_IR_AND, x[1], 1), 0);
    tl_node *bits = tl_ir_bitcast(ir, base->type == TL_F32 ? TL_I32 : TL_I64, base);
    return tl_ir_select(ir, tl_ir_and(ir, odd, is_negative(ir, bits)),
                        tl_ir_unary(ir, TL_IR_NEG, magnitude(ir, power)), power);
}

/* Whether truncating division, which left `rest`, rounded up. */
static tl_node *rounded_up(tl_ir *ir, tl_node *rest, tl_node *divisor)
{
    if (tl_is_unsigned(rest->type))
        return tl_ir_bool(ir, false);
    tl_node *signs_differ =
        tl_ir_binary(ir, TL_IR_XOR, is_negative(ir, rest), is_negative(ir, divisor));
    return tl_ir_and(ir, with_number(ir, TL_IR_NE, rest, 0), signs_differ);
}

static tl_node *lower_remainder(tl_ir *ir, tl_node *const *x)
{
    tl_node *rest = tl_ir_binary(ir, TL_IR_REM, x[0], x[1]);
    tl_node *result = tl_ir_select(ir, rounded_up(ir, rest, x[1]), add(ir, rest, x[1]), rest);
    if (tl_is_integer(rest->type))
        return result;
    tl_node *zero =
        tl_ir_select(ir, is_negative(ir, x[1]), like(ir, rest, -0.0), like(ir, rest, 0));
    return tl_ir_select(ir, with_number(ir, TL_IR_EQ, rest, 0), zero, result);
}

/* For floats, floor(a / b) is wrong when the quotient rounds up to a whole number, as 1 / 0.1
 * does. Dividing a less its remainder gives a whole number but for rounding. */
static tl_node *lower_floor_div(tl_ir *ir, tl_node *const *x)
{
    tl_node *rest = tl_ir_binary(ir, TL_IR_REM, x[0], x[1]), *quotient = divide(ir, x[0], x[1]);
    tl_node *excess = tl_ir_cast(ir, rest->type, rounded_up(ir, rest, x[1]));
    if (tl_is_integer(rest->type))
        return subtract(ir, quotient, excess);

    tl_node *near = subtract(ir, divide(ir, subtract(ir, x[0], rest), x[1]), excess);
    tl_node *below = tl_ir_unary(ir, TL_IR_FLOOR, near);
    tl_node *closer_above = less(ir, like(ir, near, 0.5), subtract(ir, near, below));
    tl_node *whole = add(ir, below, tl_ir_cast(ir, near->type, closer_above));
    tl_node *signed_zero = with_number(ir, TL_IR_MUL, quotient, 0);
    whole = tl_ir_select(ir, with_number(ir, TL_IR_EQ, near, 0), signed_zero, whole);
    return tl_ir_select(ir, with_number(ir, TL_IR_EQ, x[1], 0), quotient, whole);
}

static tl_node *lower_clamp(tl_ir *ir, tl_node *const *x)
{
    return tl_ir_binary(ir, TL_IR_MIN, tl_ir_binary(ir, TL_IR_MAX, x[0], x[1]), x[2]);
}

/* From the nearer end, so that the weights 0 and 1 give the ends exactly. */
static tl_node *lower_lerp(tl_ir *ir, tl_node *const *x)
{
    tl_node *weight = x[2], *distance = subtract(ir, x[1], x[0]);
    tl_node *near_start = with_number(ir, TL_IR_LT, magnitude(ir, weight), 0.5);
    weight = tl_ir_select(ir, near_start, weight, with_number(ir, TL_IR_SUB, weight, 1));
    return add(ir, tl_ir_select(ir, near_start, x[0], x[1]), multiply(ir, weight, distance));
}

static tl_node *lower_addcmul(tl_ir *ir, tl_node *const *x)
{
    return add(ir, x[0], multiply(ir, multiply(ir, x[3], x[1]), x[2]));
}

/* ---- Inverse hyperbolic functions, by log1p, which keeps small results accurate ---- */

/* An odd function of x, from its value at |x|. */
static tl_node *with_sign_of(tl_ir *ir, tl_node *x, tl_node *value)
{
    tl_node *negated = tl_ir_select(ir, is_negative(ir, x), tl_ir_unary(ir, TL_IR_NEG, value), x);
    return tl_ir_select(ir, exceeds(ir, x, 0), value, negated);
}

/* log1p(excess), where excess tends to 2x - 1. For a large x, which would overflow on the way to
 * that, log(x) + log(2). */
static tl_node *log1p_or_log_twice(tl_ir *ir, tl_node *excess, tl_node *x)
{
    tl_node *large = exceeds(ir, x, 0x1p28);
    tl_node *argument = tl_ir_select(ir, large, with_number(ir, TL_IR_SUB, x, 1), excess);
    return add(ir, tl_ir_unary(ir, TL_IR_LOG1P, argument),
               tl_ir_select(ir, large, like(ir, x, M_LN2), like(ir, x, 0)));
}

static tl_node *lower_asinh(tl_ir *ir, tl_node *const *x)
{
    tl_node *a = magnitude(ir, x[0]), *square = multiply(ir, a, a);
    tl_node *root = tl_ir_unary(ir, TL_IR_SQRT, with_number(ir, TL_IR_ADD, square, 1));
    tl_node *excess = add(ir, a, divide(ir, square, with_number(ir, TL_IR_ADD, root, 1)));
    return with_sign_of(ir, x[0], log1p_or_log_twice(ir, excess, a));
}

static tl_node *lower_acosh(tl_ir *ir, tl_node *const *x)
{
    tl_node *below = with_number(ir, TL_IR_SUB, x[0], 1);
    tl_node *above = magnitude(ir, with_number(ir, TL_IR_ADD, x[0], 1));
    tl_node *root = tl_ir_unary(ir, TL_IR_SQRT, multiply(ir, below, above));
    return log1p_or_log_twice(ir, add(ir, below, root), x[0]);
}

static tl_node *lower_atanh(tl_ir *ir, tl_node *const *x)
{
    tl_node *a = magnitude(ir, x[0]);
    tl_node *excess = divide(ir, add(ir, a, a), subtract(ir, like(ir, a, 1), a));
    tl_node *twice = tl_ir_unary(ir, TL_IR_LOG1P, excess);
    return with_sign_of(ir, x[0], with_number(ir, TL_IR_MUL, twice, 0.5));
}

/* ---- Comparisons and logic ---- */

static tl_node *lower_gt(tl_ir *ir, tl_node *const *x)
{
    return less(ir, x[1], x[0]);
}

static tl_node *lower_ge(tl_ir *ir, tl_node *const *x)
{
    return tl_ir_binary(ir, TL_IR_LE, x[1], x[0]);
}

static tl_node *lower_isnan(tl_ir *ir, tl_node *const *x)
{
    return tl_ir_binary(ir, TL_IR_NE, x[0], x[0]);
}

static tl_node *lower_not(tl_ir *ir, tl_node *const *x)
{
    if (x[0]->type == TL_BOOL)
        return tl_ir_not(ir, x[0]);
    return tl_ir_binary(ir, TL_IR_XOR, x[0], tl_ir_int(ir, x[0]->type, -1));
}

static tl_node *lower_where(tl_ir *ir, tl_node *const *x)
{
    return tl_ir_select(ir, x[0], x[1], x[2]);
}

/* ---- Activations ---- */

static tl_node *lower_relu(tl_ir *ir, tl_node *const *x)
{
    return with_number(ir, TL_IR_MAX, x[0], 0);
}

static tl_node *lower_relu6(tl_ir *ir, tl_node *const *x)
{
    return with_number(ir, TL_IR_MIN, lower_relu(ir, x), 6);
}

static tl_node *lower_sigmoid(tl_ir *ir, tl_node *const *x)
{
    tl_node *small = decay(ir, x[0]);
    tl_node *above = tl_ir_select(ir, is_negative(ir, x[0]), small, like(ir, small, 1));
    return divide(ir, above, with_number(ir, TL_IR_ADD, small, 1));
}

static tl_node *lower_gelu(tl_ir *ir, tl_node *const *x)
{
    tl_node *gate = tl_ir_unary(ir, TL_IR_ERF, with_number(ir, TL_IR_MUL, x[0], M_SQRT1_2));
    return multiply(ir, with_number(ir, TL_IR_MUL, x[0], 0.5), with_number(ir, TL_IR_ADD, gate, 1));
}

static tl_node *lower_hardsigmoid(tl_ir *ir, tl_node *const *x)
{
    tl_node *shifted = with_number(ir, TL_IR_ADD, x[0], 3);
    return with_number(ir, TL_IR_DIV, lower_relu6(ir, &shifted), 6);
}

static tl_node *lower_hardswish(tl_ir *ir, tl_node *const *x)
{
    return multiply(ir, x[0], lower_hardsigmoid(ir, x));
}

static tl_node *lower_leaky_relu(tl_ir *ir, tl_node *const *x)
{
    return tl_ir_select(ir, less(ir, like(ir, x[0], 0), x[0]), x[0], multiply(ir, x[0], x[1]));
}

static tl_node *lower_hardshrink(tl_ir *ir, tl_node *const *x)
{
    tl_node *small = tl_ir_binary(ir, TL_IR_LE, magnitude(ir, x[0]), x[1]);
    return tl_ir_select(ir, small, like(ir, x[0], 0), x[0]);
}

/* log(1 + exp(y)) = max(y, 0) + log1p(exp(-|y|)) */
static tl_node *lower_softplus(tl_ir *ir, tl_node *const *x)
{
    tl_node *y = multiply(ir, x[0], x[1]);
    tl_node *soft = add(ir, lower_relu(ir, &y), tl_ir_unary(ir, TL_IR_LOG1P, decay(ir, y)));
    return tl_ir_select(ir, less(ir, x[2], y), x[0], divide(ir, soft, x[1]));
}

static tl_node *lower_threshold(tl_ir *ir, tl_node *const *x)
{
    return tl_ir_select(ir, tl_ir_binary(ir, TL_IR_LE, x[0], x[1]), x[2], x[0]);
}

/* Each op has a function, or is one op of the IR. */
static const struct {
    scalar_rule *function;
    tl_opcode opcode;
    bool keeps_types; /* it does no arithmetic, so its operands are not widened */
} rules[TL_OP_COUNT] = {
    [TL_OP_SIN] = {.opcode = TL_IR_SIN},
    [TL_OP_COS] = {.opcode = TL_IR_COS},
    [TL_OP_TAN] = {.opcode = TL_IR_TAN},
    [TL_OP_ASIN] = {.opcode = TL_IR_ASIN},
    [TL_OP_ACOS] = {.opcode = TL_IR_ACOS},
    [TL_OP_ATAN] = {.opcode = TL_IR_ATAN},
    [TL_OP_SINH] = {.opcode = TL_IR_SINH},
    [TL_OP_COSH] = {.opcode = TL_IR_COSH},
    [TL_OP_TANH] = {.opcode = TL_IR_TANH},
    [TL_OP_ASINH] = {.function = lower_asinh},
    [TL_OP_ACOSH] = {.function = lower_acosh},
    [TL_OP_ATANH] = {.function = lower_atanh},
    [TL_OP_EXP] = {.opcode = TL_IR_EXP},
    [TL_OP_EXPM1] = {.opcode = TL_IR_EXPM1},
    [TL_OP_LOG] = {.opcode = TL_IR_LOG},
    [TL_OP_LOG2] = {.opcode = TL_IR_LOG2},
    [TL_OP_LOG10] = {.opcode = TL_IR_LOG10},
    [TL_OP_LOG1P] = {.opcode = TL_IR_LOG1P},
    [TL_OP_ERF] = {.opcode = TL_IR_ERF},
    [TL_OP_ERFC] = {.opcode = TL_IR_ERFC},
    [TL_OP_LGAMMA] = {.opcode = TL_IR_LGAMMA},
    [TL_OP_SQRT] = {.opcode = TL_IR_SQRT},
    [TL_OP_RSQRT] = {.function = lower_rsqrt},
    [TL_OP_RECIPROCAL] = {.function = lower_reciprocal},
    [TL_OP_FRAC] = {.function = lower_frac},
    [TL_OP_ATAN2] = {.opcode = TL_IR_ATAN2},

    [TL_OP_NEG] = {.opcode = TL_IR_NEG},
    [TL_OP_ABS] = {.function = lower_abs},
    [TL_OP_SIGN] = {.function = lower_sign},
    [TL_OP_FLOOR] = {.opcode = TL_IR_FLOOR},
    [TL_OP_CEIL] = {.opcode = TL_IR_CEIL},
    [TL_OP_TRUNC] = {.opcode = TL_IR_TRUNC},
    [TL_OP_ROUND] = {.opcode = TL_IR_RINT},
    [TL_OP_ADD] = {.opcode = TL_IR_ADD},
    [TL_OP_SUB] = {.opcode = TL_IR_SUB},
    [TL_OP_MUL] = {.opcode = TL_IR_MUL},
    [TL_OP_POW] = {.function = lower_pow},
    [TL_OP_DIV] = {.opcode = TL_IR_DIV},
    [TL_OP_FMOD] = {.opcode = TL_IR_REM},
    [TL_OP_FLOOR_DIV] = {.function = lower_floor_div},
    [TL_OP_REMAINDER] = {.function = lower_remainder},
    [TL_OP_MINIMUM] = {.opcode = TL_IR_MIN},
    [TL_OP_MAXIMUM] = {.opcode = TL_IR_MAX},
    [TL_OP_CLAMP] = {.function = lower_clamp},
    [TL_OP_LERP] = {.function = lower_lerp},
    [TL_OP_ADDCMUL] = {.function = lower_addcmul},

    [TL_OP_EQ] = {.opcode = TL_IR_EQ},
    [TL_OP_NE] = {.opcode = TL_IR_NE},
    [TL_OP_LT] = {.opcode = TL_IR_LT},
    [TL_OP_LE] = {.opcode = TL_IR_LE},
    [TL_OP_GT] = {.function = lower_gt},
    [TL_OP_GE] = {.function = lower_ge},
    [TL_OP_ISNAN] = {.function = lower_isnan},
    [TL_OP_AND] = {.opcode = TL_IR_AND, .keeps_types = true},
    [TL_OP_OR] = {.opcode = TL_IR_OR, .keeps_types = true},
    [TL_OP_XOR] = {.opcode = TL_IR_XOR, .keeps_types = true},
    [TL_OP_NOT] = {.function = lower_not, .keeps_types = true},
    [TL_OP_SHIFT_LEFT] = {.opcode = TL_IR_SHL},
    [TL_OP_SHIFT_RIGHT] = {.opcode = TL_IR_SHR},
    [TL_OP_WHERE] = {.function = lower_where, .keeps_types = true},
    [TL_OP_MASKED_FILL] = {.function = lower_where, .keeps_types = true},
    [TL_OP_CAST] = {.function = lower_first, .keeps_types = true},
    [TL_OP_STOP_GRAD] = {.function = lower_first, .keeps_types = true},
    [TL_OP_WITH_GRAD] = {.function = lower_first, .keeps_types = true},

    [TL_OP_RELU] = {.function = lower_relu},
    [TL_OP_RELU6] = {.function = lower_relu6},
    [TL_OP_SIGMOID] = {.function = lower_sigmoid},
    [TL_OP_GELU] = {.function = lower_gelu},
    [TL_OP_HARDSIGMOID] = {.function = lower_hardsigmoid},
    [TL_OP_HARDSWISH] = {.function = lower_hardswish},
    [TL_OP_LEAKY_RELU] = {.function = lower_leaky_relu},
    [TL_OP_HARDTANH] = {.function = lower_clamp},
    [TL_OP_HARDSHRINK] = {.function = lower_hardshrink},
    [TL_OP_SOFTPLUS] = {.function = lower_softplus},
    [TL_OP_THRESHOLD] = {.function = lower_threshold},
};

static tl_node *apply_opcode(tl_ir *ir, tl_opcode opcode, tl_node *const *x)
{
    TL_ASSERT(&ir->arena, tl_op_table[opcode].sources > 0);
    /* Of the functions of floats, integers come only to those that round. */
    if (tl_op_table[opcode].class == TL_CLASS_FLOAT && tl_is_integer(x[0]->type))
        return x[0];
    return tl_op_table[opcode].sources == 1 ? tl_ir_unary(ir, opcode, x[0])
                                            : tl_ir_binary(ir, opcode, x[0], x[1]);
}

tl_node *tl_lower_scalar_op(tl_ir *ir, tl_op op, tl_type type, tl_list sources)
{
    tl_axes x = tl_axes_of(sources);
    for (int i = 0; !rules[op].keeps_types && i < x.count; i++)
        x.at[i] = tl_widen(ir, x.at[i]);
    tl_node *result = rules[op].function ? rules[op].function(ir, x.at)
                                         : apply_opcode(ir, rules[op].opcode, x.at);
    return tl_ir_cast(ir, type, result);
}

tl_node *tl_rule_pointwise(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_axes sources = {.count = 0};
    TL_EACH(x, call->inputs)
        sources.at[sources.count++] = tl_read_broadcast(ir, x, at);
    TL_EACH(attribute, call->attributes)
        sources.at[sources.count++] = attribute;
    return tl_lower_scalar_op(ir, call->op, call->type, TL_ITEMS(sources));
}
