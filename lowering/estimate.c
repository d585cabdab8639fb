#include "lowering/estimate.h"

#include "ir/index.h"
#include "ir/walk.h"
#include "support/integer.h"

static tl_node *guess_symbol(tl_ir *ir, tl_node *node, void *guess)
{
    (void)ir;
    return node->op == TL_IR_SYMBOL ? guess : NULL;
}

static int64_t estimate_at(tl_ir *ir, tl_node *extent, int64_t symbol)
{
    if (!tl_is_const(extent))
        extent = tl_ir_rewrite(ir, extent,
                               (tl_rewriter){.before = guess_symbol, .state = tl_ix(ir, symbol)});
    return tl_max64(tl_min64(extent->hi, TL_INDEX_LIMIT), 1);
}

int64_t tl_estimate(tl_ir *ir, tl_node *extent)
{
    return estimate_at(ir, extent, TL_TYPICAL_SYMBOL);
}

int64_t tl_estimate_least(tl_ir *ir, tl_node *extent)
{
    return estimate_at(ir, extent, 1);
}

double tl_estimate_volume(tl_ir *ir, tl_list extents_or_ranges)
{
    double volume = 1;
    TL_EACH(item, extents_or_ranges)
        volume *= (double)tl_estimate(ir, item->op == TL_IR_RANGE ? tl_extent_of(item) : item);
    return volume;
}

int tl_op_cost(const tl_node *node)
{
    if (node->op == TL_IR_DIV || node->op == TL_IR_REM || node->op == TL_IR_SQRT)
        return 6;
    if (node->op == TL_IR_SELECT) /* by a stored mask, which is no view */
        return node->src[0]->op == TL_IR_READ;
    switch (tl_class_of(node)) {
    case TL_CLASS_MATH: return 16;
    case TL_CLASS_ARITHMETIC:
    case TL_CLASS_BITS:
    case TL_CLASS_COMPARE:
    case TL_CLASS_FLOAT:
        /* Conditions on indices are how views pad and concatenate. */
        return node->src[0]->type != TL_INDEX && node->src[0]->type != TL_BOOL;
    default: return 0;
    }
}
