#include "lowering/analysis/contraction.h"

#include "lowering/analysis/estimate.h"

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

bool tl_is_contraction(tl_ir *ir, const tl_node *compute)
{
    tl_contraction match;
    tl_node *element = tl_element_of(compute);
    return element->op == TL_IR_PICK &&
           tl_match_contraction(ir, tl_bound_ranges(compute),
                                tl_fold_elements(tl_picked_fold(element)), &match);
}

const tl_dot_instruction *tl_instruction_for(tl_unit unit, const tl_node *combiner,
                                             tl_list elements)
{
    for (int i = 0; tl_is_sum_of_products(combiner, elements) && i < tl_dot_instruction_count;
         i++) {
        const tl_dot_instruction *row = &tl_dot_instructions[i];
        if (row->unit == unit && row->sums == elements.at[0]->type &&
            (row->operands == row->sums || tl_multiplies(elements.at[0], row->operands)))
            return row;
    }
    return NULL;
}
