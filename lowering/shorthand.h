/* Shorthand for scalar formulas. A `double` argument becomes a constant of the other's type. */
#ifndef TL_LOWERING_SHORTHAND_H
#define TL_LOWERING_SHORTHAND_H

#include "ir/core/build.h"
#include "ir/scalar/scalar.h"

static inline tl_node *like(tl_ir *ir, const tl_node *model, double value)
{
    return tl_ir_float(ir, model->type, value);
}

/* x op constant */
static inline tl_node *with_number(tl_ir *ir, tl_opcode op, tl_node *x, double constant)
{
    return tl_ir_binary(ir, op, x, like(ir, x, constant));
}

static inline tl_node *add(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_ADD, a, b);
}

static inline tl_node *subtract(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_SUB, a, b);
}

static inline tl_node *multiply(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_MUL, a, b);
}

static inline tl_node *divide(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_DIV, a, b);
}

/* x * factor + addend */
static inline tl_node *scale_add(tl_ir *ir, tl_node *x, double factor, tl_node *addend)
{
    return tl_ir_fma(ir, x, like(ir, x, factor), addend);
}

static inline tl_node *absolute(tl_ir *ir, tl_node *x)
{
    return tl_ir_unary(ir, TL_IR_ABS, x);
}

static inline tl_node *less(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_LT, a, b);
}

static inline tl_node *exceeds(tl_ir *ir, tl_node *x, double bound)
{
    return less(ir, like(ir, x, bound), x);
}

static inline tl_node *either(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_OR, a, b);
}

static inline tl_node *is_nan(tl_ir *ir, tl_node *x)
{
    return tl_ir_binary(ir, TL_IR_NE, x, x);
}

/* These two let NaN through, and are one instruction each on x86. */
static inline tl_node *at_most(tl_ir *ir, tl_node *x, double bound)
{
    return tl_ir_select(ir, exceeds(ir, x, bound), like(ir, x, bound), x);
}

static inline tl_node *at_least(tl_ir *ir, tl_node *x, double bound)
{
    return tl_ir_select(ir, with_number(ir, TL_IR_LT, x, bound), like(ir, x, bound), x);
}

/* The bits of a float, as an unsigned integer. */
static inline tl_node *bits_of(tl_ir *ir, tl_node *x)
{
    return tl_ir_bitcast(ir, x->type == TL_F64 ? TL_U64 : x->type == TL_F32 ? TL_U32 : TL_U16, x);
}

#endif
