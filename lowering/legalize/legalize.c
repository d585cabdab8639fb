#include "lowering/legalize/legalize.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/legalize/dot.h"
#include "lowering/legalize/math.h"
#include "lowering/legalize/quantize.h"
#include "lowering/shorthand.h"

/* ---- Arithmetic ---- */

/* Dividing by 0 or -1 gives what multiplying does, and leaves the remainder that 1 leaves. */
static tl_node *guard_division(tl_ir *ir, const tl_node *node)
{
    tl_node *a = tl_dividend(node), *b = tl_divisor(node);
    tl_node *traps = with_number(ir, TL_IR_EQ, b, 0);
    if (tl_is_signed(b->type))
        traps = either(ir, traps, with_number(ir, TL_IR_EQ, b, -1));
    tl_node *result = tl_ir_binary(ir, node->op, a, tl_ir_select(ir, traps, like(ir, b, 1), b));
    return node->op == TL_IR_REM ? result : tl_ir_select(ir, traps, multiply(ir, a, b), result);
}

static tl_node *guard_shift(tl_ir *ir, const tl_node *node)
{
    tl_node *a = tl_left(node), *count = tl_right(node);
    tl_node *most = like(ir, count, 8 * tl_type_bytes(count->type) - 1);
    tl_node *masked = tl_ir_and(ir, count, most);
    tl_node *fits = tl_ir_binary(ir, TL_IR_EQ, masked, count);
    if (node->op == TL_IR_SHR && tl_is_signed(a->type))
        return tl_ir_binary(ir, TL_IR_SHR, a, tl_ir_select(ir, fits, masked, most));
    return tl_ir_select(ir, fits, tl_ir_binary(ir, node->op, a, masked), like(ir, a, 0));
}

/* The comparison and its select are one x86 instruction, which keeps `a` if either is NaN. */
static tl_node *select_extreme(tl_ir *ir, const tl_node *node)
{
    tl_node *a = tl_left(node), *b = tl_right(node);
    /* Only the two zeros are equal and yet differ, so any other constant can go second. */
    bool swap = tl_is_const(a) && tl_scalar_to_double(a->type, (tl_bits)a->arg) != 0;
    tl_node *first = swap ? b : a, *second = swap ? a : b;
    tl_node *wins = node->op == TL_IR_MAX ? less(ir, first, second) : less(ir, second, first);
    return tl_ir_select(ir, is_nan(ir, second), second, tl_ir_select(ir, wins, second, first));
}

/* One step of Newton's, which gives NaN just where the estimate is already right: at 0 and
 * infinity. */
static tl_node *reciprocal_root(tl_ir *ir, tl_node *x)
{
    tl_node *y = tl_ir_make(ir, (tl_head){.op = TL_IR_ROOT_ESTIMATE, .type = TL_F32}, TL_LIST(x));
    tl_node *error = tl_ir_fma(ir, multiply(ir, x, y), y, like(ir, x, -1));
    tl_node *better = tl_ir_fma(ir, with_number(ir, TL_IR_MUL, y, -0.5), error, y);
    return tl_ir_select(ir, is_nan(ir, error), y, better);
}

/* ---- 16-bit floats ---- */

/* bits / 2^count, to nearest even. */
static tl_node *shift_rounding(tl_ir *ir, tl_node *bits, int count)
{
    tl_node *is_odd = with_number(ir, TL_IR_AND, with_number(ir, TL_IR_SHR, bits, count), 1);
    tl_node *below_half = with_number(ir, TL_IR_ADD, bits, (1 << (count - 1)) - 1);
    return with_number(ir, TL_IR_SHR, add(ir, below_half, is_odd), count);
}

/* The difference between the exponent biases of f32 and f16, in an f32's exponent field. */
enum { F16_REBIAS = (127 - 15) << 23 };

/* The f32 that to_half rounded by a PACK, or NULL. */
static tl_node *before_packing(tl_node *x)
{
    tl_node *word =
        x->op == TL_IR_BITCAST && tl_operand(x)->op == TL_IR_CAST ? tl_operand(tl_operand(x)) : x;
    return word->op == TL_IR_PACK ? word->src[0] : NULL;
}

static tl_node *half_to_f32(tl_ir *ir, tl_node *x, const tl_target *target)
{
    tl_node *wide = before_packing(x);
    if (wide) /* in the high half, it needs no shift */
        return tl_ir_bitcast(ir, TL_F32, tl_ir_pack(ir, TL_BF16, TL_LIST(like(ir, wide, 0), wide)));
    if (x->type == TL_F16 && target->has_f16_casts)
        return tl_ir_cast(ir, TL_F32, x);
    tl_node *bits = tl_ir_cast(ir, TL_U32, bits_of(ir, x));
    if (x->type == TL_BF16)
        return tl_ir_bitcast(ir, TL_F32, with_number(ir, TL_IR_SHL, bits, 16));

    tl_node *fields = with_number(ir, TL_IR_SHL, with_number(ir, TL_IR_AND, bits, 0x7FFF), 13);
    tl_node *normal = tl_ir_bitcast(ir, TL_F32, with_number(ir, TL_IR_ADD, fields, F16_REBIAS));
    tl_node *special = tl_ir_bitcast(ir, TL_F32, with_number(ir, TL_IR_OR, fields, 0x7F800000));
    /* Read as a normal number, a subnormal is halved and gains an implicit one. */
    tl_node *subnormal = with_number(ir, TL_IR_SUB, add(ir, normal, normal), 0x1p-14);
    tl_node *magnitude =
        tl_ir_select(ir, with_number(ir, TL_IR_LT, normal, 0x1p-14), subnormal, normal);
    magnitude = tl_ir_select(ir, exceeds(ir, normal, 65504), special, magnitude);
    tl_node *sign = with_number(ir, TL_IR_SHL, with_number(ir, TL_IR_AND, bits, 0x8000), 16);
    return tl_ir_bitcast(ir, TL_F32, either(ir, bits_of(ir, magnitude), sign));
}

static tl_node *f32_to_bf16_bits(tl_ir *ir, tl_node *x)
{
    tl_node *quiet =
        with_number(ir, TL_IR_OR, with_number(ir, TL_IR_SHR, bits_of(ir, x), 16), 0x40);
    return tl_ir_select(ir, is_nan(ir, x), quiet, shift_rounding(ir, bits_of(ir, x), 16));
}

static tl_node *f32_to_f16_bits(tl_ir *ir, tl_node *x)
{
    tl_node *a = at_most(ir, absolute(ir, x), 0x1p16); /* which has the fields of infinity */
    tl_node *normal =
        shift_rounding(ir, with_number(ir, TL_IR_SUB, bits_of(ir, a), F16_REBIAS), 13);
    /* The last place of 0.5 is that of an f16 subnormal, so the addition does the rounding. */
    tl_node *subnormal =
        with_number(ir, TL_IR_AND, bits_of(ir, with_number(ir, TL_IR_ADD, a, 0.5)), 0x7FF);
    tl_node *magnitude = tl_ir_select(ir, with_number(ir, TL_IR_LT, a, 0x1p-14), subnormal, normal);
    magnitude = tl_ir_select(ir, is_nan(ir, x), like(ir, magnitude, 0x7E00), magnitude);
    return either(
        ir, magnitude,
        with_number(ir, TL_IR_AND, with_number(ir, TL_IR_SHR, bits_of(ir, x), 16), 0x8000));
}

/* "To odd" truncates, and sets the last bit if anything was lost. Rounding such a number to fewer
 * bits gives what rounding the original would. */
static tl_node *f64_to_odd_f32(tl_ir *ir, tl_node *x)
{
    tl_node *nearest = tl_ir_cast(ir, TL_F32, x), *back = tl_ir_cast(ir, TL_F64, nearest);
    tl_node *went_up = less(ir, absolute(ir, x), absolute(ir, back));
    tl_node *truncated = subtract(ir, bits_of(ir, nearest), tl_ir_cast(ir, TL_U32, went_up));
    tl_node *inexact = tl_ir_cast(ir, TL_U32, tl_ir_binary(ir, TL_IR_NE, back, x));
    return tl_ir_bitcast(ir, TL_F32, either(ir, truncated, inexact));
}

static tl_node *integer_to_odd_f64(tl_ir *ir, tl_node *x)
{
    if (x->type == TL_INDEX)
        x = tl_ir_cast(ir, TL_I64, x);
    tl_node *nearest = tl_ir_cast(ir, TL_F64, x);
    if (tl_type_bytes(x->type) < 8)
        return nearest;
    tl_node *carry = with_number(ir, TL_IR_ADD, with_number(ir, TL_IR_AND, x, 0xFFF), 0xFFF);
    tl_node *odd = tl_ir_and(ir, either(ir, x, carry), tl_ir_bits(ir, x->type, ~(tl_bits)0xFFF));
    tl_node *is_long = exceeds(ir, absolute(ir, nearest), 0x1p52);
    return tl_ir_select(ir, is_long, tl_ir_cast(ir, TL_F64, odd), nearest);
}

static tl_node *to_half(tl_ir *ir, tl_type type, tl_node *x, const tl_target *target)
{
    /* An integer that an f32 cannot hold overflows an f16 either way. */
    if (type == TL_BF16 && tl_is_integer(x->type) && tl_type_bytes(x->type) > 2)
        x = integer_to_odd_f64(ir, x);
    x = x->type == TL_F64 ? f64_to_odd_f32(ir, x) : tl_ir_cast(ir, TL_F32, x);
    if (type == TL_F16 && target->has_f16_casts)
        return tl_ir_cast(ir, TL_F16, x);
    tl_node *bits = type == TL_F16 ? f32_to_f16_bits(ir, x)
                    : target->has_bf16_rounding
                        ? tl_ir_pack(ir, TL_BF16, TL_LIST(x, like(ir, x, 0)))
                        : f32_to_bf16_bits(ir, x);
    return tl_ir_bitcast(ir, type, tl_ir_cast(ir, TL_U16, bits));
}

/* ---- Casts ---- */

/* Saturates at the limits of `type`, but an index comes out as an i64. */
static tl_node *float_to_integer(tl_ir *ir, tl_type type, tl_node *x)
{
    tl_bits highest = tl_scalar_highest(type);
    int excess = 64 - __builtin_clzll(highest) - (tl_fraction_bits(x->type) + 1);
    tl_bits reachable = excess > 0 ? highest >> excess << excess : highest; /* by the float type */

    tl_node *zero = like(ir, x, 0);
    tl_node *safe = tl_is_signed(type) ? at_least(ir, tl_ir_select(ir, is_nan(ir, x), zero, x),
                                                  tl_scalar_to_double(type, tl_scalar_lowest(type)))
                                       : tl_ir_select(ir, less(ir, zero, x), x, zero);
    safe = at_most(ir, safe, (double)reachable);
    tl_node *result = tl_ir_cast(ir, type == TL_INDEX ? TL_I64 : type, safe);
    if (reachable == highest)
        return result;
    return tl_ir_select(ir, exceeds(ir, x, (double)reachable), tl_ir_bits(ir, type, highest),
                        result);
}

static tl_node *to_index(tl_ir *ir, tl_node *x)
{
    if (tl_is_float(x->type))
        x = float_to_integer(ir, TL_INDEX, x);
    else if (x->type == TL_U64)
        x = with_number(ir, TL_IR_MIN, x, TL_INDEX_LIMIT);
    else if (x->type == TL_I64)
        x = with_number(ir, TL_IR_MAX, with_number(ir, TL_IR_MIN, x, TL_INDEX_LIMIT),
                        -TL_INDEX_LIMIT);
    return tl_ir_cast(ir, TL_INDEX, tl_ir_cast(ir, TL_I64, x));
}

static tl_node *legal_cast(tl_ir *ir, tl_type type, tl_node *x, const tl_target *target)
{
    if (tl_is_half(x->type))
        x = half_to_f32(ir, x, target);
    if (type == TL_BOOL)
        return with_number(ir, TL_IR_NE, x, 0);
    if (type == TL_INDEX)
        return to_index(ir, x);
    if (tl_is_half(type))
        return to_half(ir, type, x, target);
    if (tl_is_float(x->type) && tl_is_integer(type))
        return float_to_integer(ir, type, x);
    return tl_ir_cast(ir, type, x);
}

/* ---- The pass ---- */

/* On the way down, so that what an expansion uses is made legal in turn. */
static tl_node *expand_math(tl_ir *ir, tl_node *node, void *state)
{
    const tl_target *target = state;
    if (node->op == TL_IR_DOT || node->op == TL_IR_WORD)
        return tl_dot_expand(ir, node, target);
    if (node->op == TL_IR_CAST)
        return tl_quantize_expand(ir, node, target);
    return target->has_math ? NULL : tl_math_expand(ir, node);
}

static tl_node *legalize_op(tl_ir *ir, tl_node *node, void *state)
{
    const tl_target *target = state;
    switch (node->op) {
    case TL_IR_DIV:
        if (node->kind == TL_OP_RELAXED && tl_divisor(node)->op == TL_IR_SQRT &&
            node->lanes * 4 == target->vector_bytes)
            return reciprocal_root(ir, tl_operand(tl_divisor(node)));
        /* fall through */
    case TL_IR_REM: return tl_is_float(node->type) ? node : guard_division(ir, node);
    case TL_IR_SHL:
    case TL_IR_SHR: return guard_shift(ir, node);
    case TL_IR_MIN:
    case TL_IR_MAX:
        return tl_is_float(node->type) && node->kind != TL_OP_RELAXED ? select_extreme(ir, node)
                                                                      : node;
    case TL_IR_CAST: return legal_cast(ir, node->type, tl_operand(node), target);
    case TL_IR_FMA:
        return target->has_fma
                   ? node
                   : add(ir, multiply(ir, tl_left(node), tl_right(node)), tl_addend(node));
    default: return node;
    }
}

tl_node *tl_legalize(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    tl_target state = *target;
    return tl_ir_rewrite(
        ir, kernel, (tl_rewriter){.expand = expand_math, .after = legalize_op, .state = &state});
}
