/* Pointwise ops on indices and extents. They stay in the canonical form of ir/index/index.h
 * wherever that gives what i64 arithmetic would, so that a host's index expressions remain affine.
 */
#include "frontend/dsl/builder.h"
#include "ir/core/walk.h"

#include <math.h>

static double largest_coefficient(tl_node *index)
{
    double largest = fabs((double)tl_ix_constant(index));
    for (int i = 0; i < tl_ix_term_count(index); i++)
        largest = fmax(largest, fabs((double)tl_ix_term(index, i).scale));
    return largest;
}

static double magnitude(const tl_node *index)
{
    return fmax(fabs((double)index->lo), fabs((double)index->hi));
}

/* Indices never wrap, so a product that might is left to i64. The bounds of a symbol say nothing
 * about its real size, so products of symbolic extents are taken on trust. */
static bool product_is_index(tl_ir *ir, tl_node *a, tl_node *b)
{
    if (largest_coefficient(a) * largest_coefficient(b) > (double)TL_INDEX_LIMIT)
        return false;
    return magnitude(a) * magnitude(b) <= (double)TL_INDEX_LIMIT ||
           tl_mentions(ir, a, TL_IR_SYMBOL) || tl_mentions(ir, b, TL_IR_SYMBOL);
}

/* A symbolic extent may be 0, but then nothing that it measures has an element. */
static bool is_divisor(tl_ir *ir, tl_node *index)
{
    bool is_extent =
        !tl_is_const(index) && index->free.count == 0 && tl_mentions(ir, index, TL_IR_SYMBOL);
    return tl_ix_prove_le(ir, tl_ix(ir, is_extent ? 0 : 1), index);
}

static tl_node *divide(tl_ir *ir, tl_op op, tl_node *a, tl_node *b)
{
    bool truncates = op == TL_OP_DIV || op == TL_OP_FMOD;
    if (!is_divisor(ir, b) || (truncates && !tl_ix_prove_le(ir, tl_ix(ir, 0), a)))
        return NULL;
    return op == TL_OP_DIV || op == TL_OP_FLOOR_DIV ? tl_ix_div(ir, a, b) : tl_ix_mod(ir, a, b);
}

tl_node *tl_index_form(tl_ir *ir, tl_op op, tl_list operands)
{
    bool selects = op == TL_OP_WHERE || op == TL_OP_MASKED_FILL;
    TL_EACH(x, tl_list_from(operands, selects))
        if (x->type != TL_INDEX || largest_coefficient(x) > (double)TL_INDEX_LIMIT)
            return NULL;

    tl_node *const *x = operands.at;
    switch (op) {
    case TL_OP_NEG: return tl_ix_affine(ir, -1, x[0], 0);
    case TL_OP_ABS: return tl_ix_max(ir, x[0], tl_ix_affine(ir, -1, x[0], 0));
    case TL_OP_ADD: return tl_ix_add(ir, x[0], x[1]);
    case TL_OP_SUB: return tl_ix_sub(ir, x[0], x[1]);
    case TL_OP_MUL: return product_is_index(ir, x[0], x[1]) ? tl_ix_mul(ir, x[0], x[1]) : NULL;
    case TL_OP_DIV:
    case TL_OP_FMOD:
    case TL_OP_FLOOR_DIV:
    case TL_OP_REMAINDER: return divide(ir, op, x[0], x[1]);
    case TL_OP_MINIMUM: return tl_ix_min(ir, x[0], x[1]);
    case TL_OP_MAXIMUM: return tl_ix_max(ir, x[0], x[1]);
    case TL_OP_CLAMP: return tl_ix_min(ir, tl_ix_max(ir, x[0], x[1]), x[2]);
    case TL_OP_EQ: return tl_ix_eq(ir, x[0], x[1]);
    case TL_OP_NE: return tl_ir_not(ir, tl_ix_eq(ir, x[0], x[1]));
    case TL_OP_LT: return tl_ix_lt(ir, x[0], x[1]);
    case TL_OP_LE: return tl_ix_le(ir, x[0], x[1]);
    case TL_OP_GT: return tl_ix_lt(ir, x[1], x[0]);
    case TL_OP_GE: return tl_ix_le(ir, x[1], x[0]);
    case TL_OP_WHERE:
    case TL_OP_MASKED_FILL: return tl_ir_select(ir, x[0], x[1], x[2]);
    default: return NULL;
    }
}
