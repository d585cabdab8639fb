#include "lowering/legalize/dot.h"

#include "lowering/analysis/contraction.h"
#include "lowering/shorthand.h"

static tl_node *join_parts(tl_ir *ir, const tl_node *word)
{
    tl_node *all = tl_ir_int(ir, TL_U32, 0);
    int bits = 32 / word->count;
    for (int i = 0; i < word->count; i++) {
        tl_node *part = tl_ir_bitcast(ir, bits == 8 ? TL_U8 : TL_U16, word->src[i]);
        part = with_number(ir, TL_IR_SHL, tl_ir_cast(ir, TL_U32, part), bits * i);
        all = i ? either(ir, all, part) : part;
    }
    return all;
}

static tl_node *part_of(tl_ir *ir, tl_node *word, tl_type type, int which)
{
    int bits = 8 * tl_type_bytes(type);
    tl_node *low = with_number(ir, TL_IR_SHR, word, bits * which);
    return tl_ir_bitcast(ir, type, tl_ir_cast(ir, bits == 8 ? TL_U8 : TL_U16, low));
}

static tl_node *multiply_parts(tl_ir *ir, const tl_node *dot, const tl_dot_instruction *row)
{
    tl_node *sum = tl_addend(dot);
    for (int i = row->depth - 1; i >= 0; i--) {
        tl_node *a = tl_ir_cast(ir, dot->type, part_of(ir, tl_left(dot), row->operands[0], i)),
                *b = tl_ir_cast(ir, dot->type, part_of(ir, tl_right(dot), row->operands[1], i));
        sum = tl_is_float(dot->type) ? tl_ir_fma(ir, a, b, sum) : add(ir, sum, multiply(ir, a, b));
    }
    return sum;
}

tl_node *tl_dot_expand(tl_ir *ir, tl_node *node, const tl_target *target)
{
    if (node->op == TL_IR_WORD)
        return tl_is_one_access(ir, node) ? NULL : join_parts(ir, node);
    const tl_dot_instruction *asked = &tl_dot_instructions[node->arg];
    const tl_dot_instruction *own =
        tl_find_dot(target, asked->operands, asked->accuracy == TL_SATURATES_PAIRS);
    if (!own || node->lanes < 4 || node->lanes * 4 > target->vector_bytes)
        return multiply_parts(ir, node, asked);
    tl_head head = {.op = TL_IR_DOT, .type = node->type, .arg = own - tl_dot_instructions};
    return own == asked ? NULL : tl_ir_make(ir, head, tl_sources(node));
}
