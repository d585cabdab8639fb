/* The steps that prepare a sum of products for instructions that take several terms at once. */
#include "ir/build.h"
#include "ir/index.h"
#include "ir/walk.h"
#include "lowering/contraction.h"
#include "lowering/schedule/steps.h"

static tl_nest open_sum_of_products(const tl_schedule *s, const tl_node *node)
{
    tl_nest nest = tl_nest_open(node);
    if (!tl_is_sum_of_products(nest.combiner, nest.values))
        tl_refuse_step(s, "n%d is no sum of products", (int)nest.identity);
    return nest;
}

/* Both operands become zero, since the other might be an infinity. A guard on results alone stays.
 */
static void move_guards_to_operands(tl_ir *ir, tl_nest *nest)
{
    tl_node *operands[] = {nest->values.at[0]->src[0], nest->values.at[0]->src[1]};
    tl_nodes kept = {0};
    TL_EACH(guard, nest->guards) {
        bool is_folded = false;
        TL_EACH(range, guard->free)
            is_folded |= tl_loop_folds(range);
        for (int i = 0; is_folded && i < 2; i++)
            operands[i] = tl_ir_zero_unless(ir, guard, operands[i]);
        if (!is_folded)
            TL_PUSH(&ir->arena, &kept, guard);
    }
    nest->guards = TL_ITEMS(kept);
    nest->values =
        tl_sources(tl_ir_tuple(ir, TL_LIST(tl_ir_binary(ir, TL_IR_MUL, operands[0], operands[1]))));
}

void tl_step_pad(tl_schedule *s, const tl_step *step)
{
    tl_node *node = tl_schedule_nest(s, step->nest);
    tl_nest nest = open_sum_of_products(s, node);
    move_guards_to_operands(s->ir, &nest);
    tl_replace_nest(s, node, &nest);
}
