/* The steps that prepare a sum of products for instructions that take several terms at once. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/schedule/steps.h"
#include "lowering/shorthand.h"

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
    tl_node *operands[] = {tl_left(nest->values.at[0]), tl_right(nest->values.at[0])};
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

/* The neighbouring values of an operand that one instruction takes, as the parts of a u32. */
static tl_node *word_of(tl_ir *ir, const tl_dot_instruction *dot, tl_node *operand, tl_node *range,
                        tl_node *group)
{
    tl_node *word = NULL;
    for (int i = 0; i < dot->depth; i++) {
        tl_node *k = tl_ix_affine(ir, dot->depth, group, i);
        tl_node *value =
            tl_ir_zero_unless(ir, tl_ix_lt(ir, k, tl_extent_of(range)),
                              tl_ir_substitute(ir, operand, TL_LIST(range), TL_LIST(k)));
        tl_node *part = tl_ir_cast(ir, TL_U32, bits_of(ir, tl_ir_cast(ir, dot->operands, value)));
        word = i ? either(ir, word,
                          with_number(ir, TL_IR_SHL, part, 8 * i * tl_type_bytes(dot->operands)))
                 : part;
    }
    return word;
}

void tl_step_pair(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_node *owner = tl_schedule_owner(s, step->loops.at[0]),
            *range = tl_schedule_range(s, step->loops.at[0]);
    tl_nest nest = open_sum_of_products(s, owner);
    const tl_dot_instruction *instruction =
        tl_instruction_for(TL_UNIT_DOT, nest.combiner, nest.values);
    if (range->kind != TL_LOOP_FOLDS || !instruction)
        tl_refuse_step(s, "cannot pair %s, which is no plain folded loop over products of bf16",
                       (const char *)range->data);
    tl_nodes inner = tl_nests_under(ir, owner);
    TL_EACH(other, TL_ITEMS(inner))
        if (tl_depends_on(other, range))
            tl_refuse_step(s, "cannot pair %s, since n%d runs inside it", (const char *)range->data,
                           (int)other->arg);

    move_guards_to_operands(ir, &nest);
    tl_node *pair =
        tl_new_loop(s, range->data, TL_LOOP_FOLDS,
                    tl_ix_div_up(ir, tl_extent_of(range), tl_ix(ir, instruction->depth)));
    tl_node *operands[3] = {[2] = tl_ir_int(ir, instruction->sums, 0)};
    for (int i = 0; i < 2; i++)
        operands[i] = word_of(ir, instruction, nest.values.at[0]->src[i], range, pair);
    tl_node *dot = tl_ir_make(
        ir, (tl_head){.op = TL_IR_DOT, .type = instruction->sums, .arg = instruction->operands},
        (tl_list){operands, 3});
    nest.values = (tl_list){&dot, 1};
    nest.loops = tl_sources(
        tl_ir_substitute(ir, tl_ir_tuple(ir, nest.loops), TL_LIST(range), TL_LIST(pair)));
    nest.hints =
        tl_sources(tl_ir_substitute(ir, tl_ir_tuple(ir, nest.hints), TL_LIST(range),
                                    TL_LIST(tl_ix_affine(ir, instruction->depth, pair, 0))));
    tl_replace_nest(s, owner, &nest);
}
