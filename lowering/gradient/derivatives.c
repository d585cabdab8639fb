/* The derivatives of the pointwise ops. At a kink or a tie they make PyTorch's choice. */
#include "lowering/gradient/gradient.h"

#include <math.h>

/* One use of the chain rule. All of these are wide. */
typedef struct chain {
    tl_context *cx;
    tl_ir *ir;
    tl_node *const *x; /* the operands, then the attributes */
    int which;         /* of the operands is asked about */
    tl_node *y, *g;    /* the result, and its adjoint */
} chain;

static tl_node *times(tl_ir *ir, double factor, tl_node *x)
{
    return with_number(ir, TL_IR_MUL, x, factor);
}

static tl_node *plus(tl_ir *ir, double term, tl_node *x)
{
    return with_number(ir, TL_IR_ADD, x, term);
}

static tl_node *negated(tl_ir *ir, tl_node *x)
{
    return tl_ir_unary(ir, TL_IR_NEG, x);
}

static tl_node *square(tl_ir *ir, tl_node *x)
{
    return multiply(ir, x, x);
}

static tl_node *inverse(tl_ir *ir, tl_node *x)
{
    return divide(ir, like(ir, x, 1), x);
}

/* 1 - x^2, which stays accurate near 1. */
static tl_node *complement(tl_ir *ir, tl_node *x)
{
    return multiply(ir, plus(ir, 1, negated(ir, x)), plus(ir, 1, x));
}

static tl_node *up_to(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_LE, a, b);
}

static tl_node *zero_if(tl_ir *ir, tl_node *condition, tl_node *x)
{
    return tl_ir_select(ir, condition, like(ir, x, 0), x);
}

/* A negative x is reflected, and a recurrence then brings it to where the asymptotic series holds.
 */
static tl_node *digamma(tl_context *cx, tl_node *x)
{
    enum { SHIFT = 10 };
    static const double series[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                    1.0 / 252, -1.0 / 120,     1.0 / 12};
    tl_ir *ir = &cx->ir;
    tl_node *reflects = with_number(ir, TL_IR_LT, x, 0);
    tl_node *z = tl_ir_select(ir, reflects, plus(ir, 1, negated(ir, x)), x);
    tl_node *far = plus(ir, SHIFT, z), *small = inverse(ir, square(ir, far)), *sum = like(ir, x, 0);
    for (int i = 0; i < TL_COUNT(series); i++)
        sum = multiply(ir, plus(ir, series[i], sum), small);
    sum = add(ir, sum, times(ir, 0.5, inverse(ir, far)));
    for (int i = SHIFT - 1; i >= 0; i--)
        sum = add(ir, sum, inverse(ir, plus(ir, i, z)));
    /* The unused side stays off the poles, lest the next derivative multiply one by zero. */
    tl_node *turn = tl_ir_select(ir, reflects, subtract(ir, x, tl_round(cx, x)), like(ir, x, 0.25));
    tl_node *pole = times(ir, M_PI, inverse(ir, tl_tan(cx, times(ir, M_PI, turn))));
    return subtract(ir, tl_log(cx, far), add(ir, sum, zero_unless(ir, reflects, pole)));
}

static tl_node *gelu_slope(tl_context *cx, tl_node *x)
{
    tl_ir *ir = &cx->ir;
    tl_node *below = times(ir, 0.5, plus(ir, 1, tl_erf(cx, times(ir, M_SQRT1_2, x))));
    tl_node *bell = tl_exp(cx, times(ir, -0.5, square(ir, x)));
    return add(ir, below, multiply(ir, x, times(ir, 0.5 * M_2_SQRTPI * M_SQRT1_2, bell)));
}

/* The derivative of a function of one operand; NULL for any other op. */
static tl_node *slope(const chain *c, tl_op op)
{
    tl_context *cx = c->cx;
    tl_ir *ir = c->ir;
    tl_node *x = c->x[0], *y = c->y;
    switch (op) {
    case TL_OP_SIN: return tl_cos(cx, x);
    case TL_OP_COS: return negated(ir, tl_sin(cx, x));
    case TL_OP_TAN: return plus(ir, 1, square(ir, y));
    case TL_OP_ASIN: return tl_rsqrt(cx, complement(ir, x));
    case TL_OP_ACOS: return negated(ir, tl_rsqrt(cx, complement(ir, x)));
    case TL_OP_ATAN: return inverse(ir, plus(ir, 1, square(ir, x)));
    case TL_OP_SINH: return tl_cosh(cx, x);
    case TL_OP_COSH: return tl_sinh(cx, x);
    case TL_OP_TANH: return complement(ir, y);
    case TL_OP_ASINH: return tl_rsqrt(cx, plus(ir, 1, square(ir, x)));
    case TL_OP_ACOSH: return tl_rsqrt(cx, multiply(ir, plus(ir, -1, x), plus(ir, 1, x)));
    case TL_OP_ATANH: return inverse(ir, complement(ir, x));
    case TL_OP_EXP: return y;
    /* ELU has it on the unused side of a where, and there its overflow must not give NaN. */
    case TL_OP_EXPM1:
        return zero_if(ir,
                       tl_ir_and(ir, with_number(ir, TL_IR_EQ, c->g, 0),
                                 with_number(ir, TL_IR_EQ, y, INFINITY)),
                       tl_exp(cx, x));
    case TL_OP_ERF: return times(ir, M_2_SQRTPI, tl_exp(cx, negated(ir, square(ir, x))));
    case TL_OP_ERFC: return times(ir, -M_2_SQRTPI, tl_exp(cx, negated(ir, square(ir, x))));
    case TL_OP_LGAMMA: return digamma(cx, x);
    case TL_OP_RSQRT: return times(ir, -0.5, multiply(ir, square(ir, y), y));
    case TL_OP_RECIPROCAL: return negated(ir, square(ir, y));
    case TL_OP_ABS: return tl_sign(cx, x);
    case TL_OP_SIGMOID: return multiply(ir, y, plus(ir, 1, negated(ir, y)));
    case TL_OP_GELU: return gelu_slope(cx, x);
    default: return NULL;
    }
}

static tl_node *through_power(const chain *c)
{
    tl_ir *ir = c->ir;
    tl_node *base = c->x[0], *exponent = tl_ir_cast(ir, base->type, c->x[1]);
    tl_node *zero = like(ir, base, 0);
    if (c->which == 1)
        return zero_if(ir, tl_ir_and(ir, equals(ir, base, zero), up_to(ir, zero, exponent)),
                       multiply(ir, c->g, multiply(ir, c->y, tl_log(c->cx, base))));
    tl_node *lower = tl_pow(c->cx, base, plus(ir, -1, exponent));
    return zero_if(ir, equals(ir, exponent, zero),
                   multiply(ir, c->g, multiply(ir, exponent, lower)));
}

static tl_node *through_extreme(const chain *c, bool is_maximum)
{
    tl_ir *ir = c->ir;
    tl_node *own = c->x[c->which], *other = c->x[!c->which];
    tl_node *loses = is_maximum ? less(ir, own, other) : less(ir, other, own);
    return tl_ir_select(ir, equals(ir, own, other), times(ir, 0.5, c->g), zero_if(ir, loses, c->g));
}

static tl_node *through_clamp(const chain *c)
{
    tl_ir *ir = c->ir;
    tl_node *x = c->x[0], *low = c->x[1], *high = c->x[2];
    tl_node *decides = c->which == 0   ? tl_ir_and(ir, up_to(ir, low, x), up_to(ir, x, high))
                       : c->which == 1 ? tl_ir_and(ir, less(ir, x, low), less(ir, low, high))
                                       : either(ir, less(ir, high, x), less(ir, high, low));
    return zero_unless(ir, decides, c->g);
}

static tl_node *strictly_between(const chain *c, tl_node *low, tl_node *high, tl_node *g)
{
    tl_ir *ir = c->ir;
    return zero_if(ir, either(ir, up_to(ir, c->x[0], low), up_to(ir, high, c->x[0])), g);
}

static tl_node *through_activation(const chain *c, tl_op op)
{
    tl_ir *ir = c->ir;
    tl_node *const *x = c->x, *g = c->g;
    switch (op) {
    /* By the result, so that what came before it need not be stored. */
    case TL_OP_RELU: return zero_if(ir, with_number(ir, TL_IR_LE, c->y, 0), g);
    case TL_OP_RELU6: return strictly_between(c, like(ir, g, 0), like(ir, g, 6), g);
    case TL_OP_HARDTANH: return strictly_between(c, x[1], x[2], g);
    case TL_OP_HARDSIGMOID:
        return strictly_between(c, like(ir, g, -3), like(ir, g, 3), times(ir, 1.0 / 6, g));
    case TL_OP_HARDSWISH: {
        tl_node *curved = multiply(ir, g, plus(ir, 0.5, times(ir, 1.0 / 3, x[0])));
        return zero_if(ir, with_number(ir, TL_IR_LE, x[0], -3),
                       tl_ir_select(ir, with_number(ir, TL_IR_LT, x[0], 3), curved, g));
    }
    case TL_OP_LEAKY_RELU: return tl_ir_select(ir, exceeds(ir, x[0], 0), g, multiply(ir, g, x[1]));
    case TL_OP_HARDSHRINK: return zero_if(ir, up_to(ir, tl_abs(c->cx, x[0]), x[1]), g);
    case TL_OP_THRESHOLD: return zero_if(ir, up_to(ir, x[0], x[1]), g);
    case TL_OP_SOFTPLUS: {
        tl_node *scaled = multiply(ir, x[0], x[1]);
        return tl_ir_select(ir, less(ir, x[2], scaled), g,
                            multiply(ir, g, tl_sigmoid(c->cx, scaled)));
    }
    default: return NULL;
    }
}

static tl_node *through_arithmetic(const chain *c, tl_op op)
{
    tl_ir *ir = c->ir;
    tl_node *const *x = c->x, *g = c->g;
    bool is_first = c->which == 0;
    switch (op) {
    case TL_OP_ADD:
    case TL_OP_FRAC:
    case TL_OP_WITH_GRAD: return g;
    case TL_OP_CAST: return tl_ir_cast(ir, x[0]->type, g);
    case TL_OP_NEG: return negated(ir, g);
    case TL_OP_SUB: return is_first ? g : negated(ir, g);
    case TL_OP_MUL: return multiply(ir, g, x[is_first]);
    case TL_OP_DIV: return divide(ir, is_first ? g : negated(ir, multiply(ir, g, c->y)), x[1]);
    case TL_OP_LOG: return divide(ir, g, x[0]);
    case TL_OP_LOG2: return divide(ir, g, times(ir, M_LN2, x[0]));
    case TL_OP_LOG10: return divide(ir, g, times(ir, M_LN10, x[0]));
    case TL_OP_LOG1P: return divide(ir, g, plus(ir, 1, x[0]));
    case TL_OP_SQRT: return divide(ir, g, times(ir, 2, c->y));
    case TL_OP_POW: return through_power(c);
    case TL_OP_FMOD:
    case TL_OP_REMAINDER: {
        tl_node *wholes = tl_round(c->cx, divide(ir, subtract(ir, c->y, x[0]), x[1]));
        return is_first ? g : multiply(ir, g, wholes);
    }
    case TL_OP_ATAN2: {
        tl_node *radius = add(ir, square(ir, x[0]), square(ir, x[1]));
        tl_node *across = multiply(ir, g, is_first ? x[1] : negated(ir, x[0]));
        return zero_if(ir, with_number(ir, TL_IR_EQ, radius, 0), divide(ir, across, radius));
    }
    case TL_OP_MINIMUM: return through_extreme(c, false);
    case TL_OP_MAXIMUM: return through_extreme(c, true);
    case TL_OP_CLAMP: return through_clamp(c);
    case TL_OP_LERP:
        return multiply(ir, g,
                        is_first        ? plus(ir, 1, negated(ir, x[2]))
                        : c->which == 1 ? x[2]
                                        : subtract(ir, x[1], x[0]));
    case TL_OP_ADDCMUL: return is_first ? g : multiply(ir, g, multiply(ir, x[3], x[3 - c->which]));
    case TL_OP_WHERE:
    case TL_OP_MASKED_FILL: return (c->which == 1 ? zero_unless : zero_if)(ir, x[0], g);
    default: return NULL;
    }
}

/* Rules, and the formulas above, write these few without an APPLY. */
static tl_op op_of(const tl_node *scalar)
{
    static const tl_op ops[TL_OPCODE_COUNT] = {
        [TL_IR_ADD] = TL_OP_ADD,     [TL_IR_SUB] = TL_OP_SUB,      [TL_IR_MUL] = TL_OP_MUL,
        [TL_IR_DIV] = TL_OP_DIV,     [TL_IR_NEG] = TL_OP_NEG,      [TL_IR_MIN] = TL_OP_MINIMUM,
        [TL_IR_MAX] = TL_OP_MAXIMUM, [TL_IR_SELECT] = TL_OP_WHERE, [TL_IR_CAST] = TL_OP_CAST};
    return scalar->op == TL_IR_APPLY ? (tl_op)scalar->arg : ops[scalar->op];
}

static bool is_staircase(tl_op op)
{
    return op == TL_OP_SIGN || op == TL_OP_FLOOR || op == TL_OP_CEIL || op == TL_OP_TRUNC ||
           op == TL_OP_ROUND || op == TL_OP_FLOOR_DIV;
}

tl_node *tl_chain_rule(tl_context *cx, tl_node *scalar, int which, tl_node *value, tl_node *g)
{
    tl_ir *ir = &cx->ir;
    tl_op op = op_of(scalar);
    if (is_staircase(op))
        return NULL;
    tl_axes x = tl_axes_of(tl_sources(scalar));
    for (int i = 0; i < x.count; i++)
        x.at[i] = tl_is_float(x.at[i]->type) ? tl_widen(ir, x.at[i]) : x.at[i];
    chain c = {cx, ir, x.at, which, tl_widen(ir, value), g};

    tl_node *factor = slope(&c, op);
    tl_node *share = factor ? multiply(ir, g, factor) : through_arithmetic(&c, op);
    if (!share && !(share = through_activation(&c, op)))
        tl_raise(&ir->arena, TL_ERR_UNSUPPORTED, "grad: %s has no gradient",
                 op ? tl_builtins[op].name : tl_op_table[scalar->op].name);
    return share;
}
