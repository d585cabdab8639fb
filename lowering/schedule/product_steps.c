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

/* If a part is  (word >> shift) & mask,  the shift; otherwise NULL. */
static tl_node *field_start(const tl_node *part, tl_node **word, tl_node **mask)
{
    const tl_node *field = part->op == TL_IR_CAST ? tl_operand(part) : part;
    if (field->op != TL_IR_AND || field->type != TL_U32 || !tl_is_const(tl_right(field)) ||
        tl_left(field)->op != TL_IR_SHR || tl_right(tl_left(field))->op != TL_IR_CAST)
        return NULL;
    tl_node *shift = tl_operand(tl_right(tl_left(field)));
    *word = tl_left(tl_left(field));
    *mask = tl_right(field);
    return shift->type == TL_INDEX && shift->lo >= 0 && shift->hi < 32 ? shift : NULL;
}

/* Fields of one word that lie as far apart as the parts do are all cut out at once. */
static tl_node *join_parts(tl_ir *ir, tl_list parts)
{
    TL_ASSERT(&ir->arena, parts.count > 0);
    tl_node *word, *mask, *start = field_start(parts.at[0], &word, &mask);
    int64_t bits = 32 / parts.count, masks = 0;
    for (int i = 0; start && i < parts.count; i++) {
        tl_node *same_word, *same_mask, *shift = field_start(parts.at[i], &same_word, &same_mask);
        if (!shift || same_word != word || same_mask != mask || mask->arg >> bits ||
            !tl_is_value(tl_ix_sub(ir, shift, start), i * bits))
            start = NULL;
        else
            masks |= mask->arg << i * bits;
    }
    if (!start)
        return tl_ir_make(ir, (tl_head){.op = TL_IR_WORD, .type = TL_U32}, parts);
    return tl_ir_and(ir, tl_ir_binary(ir, TL_IR_SHR, word, tl_ir_cast(ir, TL_U32, start)),
                     tl_ir_int(ir, TL_U32, masks));
}

/* The neighbouring values of a widened operand that one instruction takes. */
static tl_node *word_of(tl_ir *ir, tl_node *operand, tl_node *range, tl_node *group)
{
    tl_type type = tl_operand(operand)->type;
    int depth = 4 / tl_type_bytes(type);
    tl_nodes parts = {0};
    for (int i = 0; i < depth; i++) {
        tl_node *k = tl_ix_affine(ir, depth, group, i);
        tl_node *value = tl_ir_substitute(ir, operand, TL_LIST(range), TL_LIST(k));
        value = tl_ir_zero_unless(ir, tl_ix_lt(ir, k, tl_extent_of(range)), value);
        TL_PUSH(&ir->arena, &parts, tl_ir_cast(ir, type, value));
    }
    return join_parts(ir, TL_ITEMS(parts));
}

void tl_step_pair(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_node *owner = tl_schedule_owner(s, step->loops.at[0]),
            *range = tl_schedule_range(s, step->loops.at[0]);
    tl_nest nest = open_sum_of_products(s, owner);
    move_guards_to_operands(ir, &nest);
    const tl_dot_instruction *instruction =
        tl_instruction_for(TL_UNIT_DOT, nest.combiner, nest.values);
    if (range->kind != TL_LOOP_FOLDS || !instruction)
        tl_refuse_step(
            s,
            "cannot pair %s, which is no plain folded loop over products of bf16, or of 8- or 16-bit integers",
            (const char *)range->data);
    tl_nodes inner = tl_nests_under(ir, owner);
    TL_EACH(other, TL_ITEMS(inner))
        if (tl_depends_on(other, range))
            tl_refuse_step(s, "cannot pair %s, since n%d runs inside it", (const char *)range->data,
                           (int)other->arg);

    tl_node *pair =
        tl_new_loop(s, range->data, TL_LOOP_FOLDS,
                    tl_ix_div_up(ir, tl_extent_of(range), tl_ix(ir, instruction->depth)));
    tl_node *operands[3] = {[2] = tl_ir_int(ir, instruction->sums, 0)};
    bool swaps = tl_operand(tl_left(nest.values.at[0]))->type != instruction->operands[0];
    for (int i = 0; i < 2; i++)
        operands[i] = word_of(ir, nest.values.at[0]->src[i ^ swaps], range, pair);
    tl_head head = {TL_IR_DOT, instruction->sums, .arg = instruction - tl_dot_instructions};
    tl_node *dot = tl_ir_make(ir, head, (tl_list){operands, 3});
    nest.values = (tl_list){&dot, 1};
    nest.loops = tl_sources(
        tl_ir_substitute(ir, tl_ir_tuple(ir, nest.loops), TL_LIST(range), TL_LIST(pair)));
    nest.hints =
        tl_sources(tl_ir_substitute(ir, tl_ir_tuple(ir, nest.hints), TL_LIST(range),
                                    TL_LIST(tl_ix_affine(ir, instruction->depth, pair, 0))));
    tl_replace_nest(s, owner, &nest);
}
