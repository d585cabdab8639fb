#include "lowering/analysis/cost.h"

#include "ir/core/walk.h"

#include <math.h>

int tl_op_cost(const tl_node *node)
{
    if (node->op == TL_IR_DIV || node->op == TL_IR_REM || node->op == TL_IR_SQRT)
        return 6;
    if (node->op == TL_IR_SELECT) /* by a stored mask, which is no view */
        return tl_condition_of(node)->op == TL_IR_READ;
    if (node->op == TL_IR_CAST) /* which saturates, and whose result is the better one to store */
        return tl_is_integer(node->type) && tl_type_bytes(node->type) <= 2 &&
               tl_is_float(tl_operand(node)->type);
    switch (tl_class_of(node)) {
    case TL_CLASS_MATH: return TL_MATH_COST;
    case TL_CLASS_ARITHMETIC:
    case TL_CLASS_BITS:
    case TL_CLASS_COMPARE:
    case TL_CLASS_FLOAT:
        /* Conditions on indices are how views pad and concatenate. */
        return node->src[0]->type != TL_INDEX && node->src[0]->type != TL_BOOL;
    default: return 0;
    }
}

int tl_value_cost(tl_ir *ir, tl_node *value)
{
    int cost = 0;
    tl_nodes parts = tl_ir_postorder(ir, value, tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        cost += tl_op_cost(part);
    TL_VEC_RELEASE(&ir->arena, &parts);
    return cost;
}

double tl_finishing_time(double tasks, double time_of_each, int workers)
{
    return ceil(tasks / workers) * time_of_each;
}
