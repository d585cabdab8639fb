#include "lowering/analysis/contraction.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/analysis/estimate.h"
#include "lowering/analysis/values.h"

enum { SMALLEST_TILE = 16 };

bool tl_match_contraction(tl_ir *ir, tl_list ranges, tl_list elements, tl_contraction *match)
{
    *match = (tl_contraction){0};
    tl_node *element = elements.at[0];
    if (elements.count != 1 || tl_class_of(element) != TL_CLASS_ARITHMETIC || element->count != 2)
        return false;
    TL_EACH(range, ranges) {
        bool first = tl_depends_on(tl_left(element), range),
             second = tl_depends_on(tl_right(element), range);
        tl_nodes *class = first == second ? &match->batch : &match->only[second];
        TL_PUSH(&ir->arena, class, range);
    }
    double rows = tl_estimate_volume(ir, TL_ITEMS(match->only[0]));
    double columns = tl_estimate_volume(ir, TL_ITEMS(match->only[1]));
    return rows > 1 && columns > 1 && rows * columns >= SMALLEST_TILE;
}

bool tl_is_sum_of_products(const tl_node *combiner, tl_list elements)
{
    return combiner && elements.count == 1 && elements.at[0]->op == TL_IR_MUL &&
           tl_merged_state(combiner).at[0]->op == TL_IR_ADD;
}

bool tl_multiplies(const tl_node *product, tl_type type)
{
    TL_EACH(operand, tl_sources(product))
        if (operand->op != TL_IR_CAST || tl_operand(operand)->type != type)
            return false;
    return true;
}

tl_node *tl_innermost_fold(tl_ir *ir, tl_node *fold)
{
    tl_nodes parts = tl_ir_postorder(ir, fold, tl_ir_outside_tensors, NULL);
    int first = 0;
    while (parts.at[first]->op != TL_IR_FOLD)
        first++;
    tl_node *innermost = parts.at[first];
    TL_VEC_RELEASE(&ir->arena, &parts);
    return innermost;
}

bool tl_is_contraction(tl_ir *ir, const tl_node *compute)
{
    tl_contraction match;
    tl_node *element = tl_element_of(compute);
    if (element->op != TL_IR_PICK)
        return false;
    tl_node *fold = tl_picked_fold(element);
    return tl_innermost_fold(ir, fold) != fold ||
           tl_match_contraction(ir, tl_bound_ranges(compute), tl_fold_elements(fold), &match);
}

/* The offset of a READ or a LOAD, and the condition for it to take place. */
static tl_node *offset_of(tl_ir *ir, const tl_node *access, tl_node **mask)
{
    if (access->op == TL_IR_LOAD) {
        *mask = tl_mask_of(access);
        return tl_access_offset(ir, access);
    }
    *mask = tl_ir_inside(ir, tl_read_tensor(access), tl_read_position(access));
    return tl_ix_flatten(ir, tl_dims(tl_read_tensor(access)), tl_read_position(access));
}

bool tl_is_one_access(tl_ir *ir, const tl_node *word)
{
    tl_node *first = word->src[0], *masks[2];
    if (first->op != TL_IR_READ && first->op != TL_IR_LOAD)
        return false;
    tl_node *start = offset_of(ir, first, &masks[0]);
    for (int i = 1; i < word->count; i++) {
        tl_node *part = word->src[i];
        if (part->op != first->op || part->src[0] != first->src[0] ||
            !tl_is_value(tl_ix_sub(ir, offset_of(ir, part, &masks[1]), start), i) ||
            masks[0] != masks[1])
            return false;
    }
    return true;
}

static bool takes(const tl_dot_instruction *row, const tl_node *a, const tl_node *b)
{
    if (row->operands[0] == row->sums)
        return true;
    if (a->op != TL_IR_CAST || tl_operand(a)->type != row->operands[0] || b->op != TL_IR_CAST ||
        tl_operand(b)->type != row->operands[1])
        return false;
    return row->accuracy != TL_SATURATES_PAIRS ||
           2 * tl_magnitude(tl_value_bounds(a, 0)) * tl_magnitude(tl_value_bounds(b, 0)) <=
               INT16_MAX;
}

const tl_dot_instruction *tl_instruction_for(tl_unit unit, const tl_node *combiner,
                                             tl_list elements)
{
    const tl_dot_instruction *found = NULL;
    for (int i = 0; tl_is_sum_of_products(combiner, elements) && i < tl_dot_instruction_count;
         i++) {
        const tl_dot_instruction *row = &tl_dot_instructions[i];
        const tl_node *a = tl_left(elements.at[0]), *b = tl_right(elements.at[0]);
        if (row->unit == unit && row->sums == a->type &&
            (!found || row->accuracy == TL_SATURATES_PAIRS) &&
            (takes(row, a, b) || takes(row, b, a)))
            found = row;
    }
    return found;
}
