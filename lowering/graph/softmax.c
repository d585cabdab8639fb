#include "lowering/graph/softmax.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/softmax.h"
#include "lowering/graph/outline.h"
#include "lowering/shorthand.h"

#include <math.h>

/* Weights of f16 stand this much higher, since divided by a long row's total they would underflow.
 */
static double lift_for(tl_type type)
{
    return type == TL_F16 ? 0x1p15 : 1;
}

static tl_type held_as(const tl_node *operand)
{
    return operand->op == TL_IR_CAST ? tl_operand(operand)->type : operand->type;
}

/* The contraction with one operand divided by its sum. A 16-bit operand stays one. */
static tl_node *with_normalized(tl_ir *ir, const tl_node *contraction, int side)
{
    tl_node *fold = tl_picked_fold(tl_element_of(contraction)),
            *term = tl_fold_elements(fold).at[0];
    tl_list ranges = tl_bound_ranges(contraction), folded = tl_bound_ranges(fold);
    tl_node *operands[] = {tl_left(term), tl_right(term)}, *e = operands[side];
    tl_node *total = tl_outline(ir, "sum", ranges, tl_ir_reduce(ir, TL_SUM, folded, e));
    tl_node *share = tl_outline(ir, "reciprocal", ranges, divide(ir, like(ir, e, 1), total));
    tl_node *lifted = with_number(ir, TL_IR_MUL, multiply(ir, e, share), lift_for(held_as(e)));
    tl_node *weight =
        tl_outline(ir, "div", tl_ir_concat(ir, ranges, folded), tl_ir_cast(ir, held_as(e), lifted));
    operands[side] = tl_ir_cast(ir, e->type, weight);
    return tl_ir_compute(ir, contraction->data, ranges,
                         tl_ir_reduce(ir, TL_SUM, folded, multiply(ir, operands[0], operands[1])));
}

static tl_node *normalize_first(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (node->op != TL_IR_COMPUTE)
        return node;
    tl_softmax_search search = {.ir = ir};
    tl_node *element = tl_element_of(node), *read, *total;
    if (element->op == TL_IR_CAST && tl_is_half(element->type))
        element = tl_operand(element);
    if (!tl_is_float(element->type) || !tl_match_quotient(&search, element, &read, &total))
        return node;
    read = tl_look_through(&search, read);
    tl_node *contraction = read->op == TL_IR_READ ? tl_read_tensor(read) : NULL;
    if (!contraction || contraction->op != TL_IR_COMPUTE || !tl_is_contraction(ir, contraction) ||
        !tl_is_value(tl_ir_inside(ir, contraction, tl_read_position(read)), true))
        return node;
    tl_node *fold = tl_picked_fold(tl_element_of(contraction));
    if (!tl_is_sum_of_products(tl_fold_combiner(fold), tl_fold_elements(fold)) ||
        tl_bound_ranges(fold).count != 1)
        return node;

    tl_node *own = tl_bound_ranges(fold).at[0], *length = tl_extent_of(own);
    search.k = tl_ir_range(ir, "k", length);
    for (int side = 0; side < 2; side++) {
        tl_node *e = tl_ir_substitute(ir, tl_fold_elements(fold).at[0]->src[side],
                                      tl_ir_concat(ir, tl_bound_ranges(contraction), TL_LIST(own)),
                                      tl_ir_concat(ir, tl_read_position(read), TL_LIST(search.k)));
        if (!tl_is_reduction_of(&search, total, TL_SUM, e) || !tl_score_of_exponential(&search, e))
            continue;
        tl_node *mean =
            tl_ir_read(ir, with_normalized(ir, contraction, side), tl_read_position(read));
        mean = with_number(ir, TL_IR_DIV, mean,
                           lift_for(held_as(tl_fold_elements(fold).at[0]->src[side])));
        mean = tl_ir_select(ir, tl_ix_lt(ir, tl_ix(ir, 0), length), mean,
                            like(ir, mean, NAN)); /* 0 / 0 */
        return tl_ir_compute(ir, node->data, tl_bound_ranges(node),
                             tl_ir_cast(ir, node->type, mean));
    }
    return node;
}

tl_node *tl_normalize_weights_first(tl_ir *ir, tl_node *tensors, const tl_target *target)
{
    return target->strict ? tensors
                          : tl_ir_rewrite(ir, tensors, (tl_rewriter){.after = normalize_first});
}
