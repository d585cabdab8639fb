#include "tests/common/ir_test.h"

#include "ir/print/print.h"

typedef struct run {
    void (*body)(tl_ir *ir);
    tl_ir ir;
} run;

static void run_body(void *state)
{
    run *test = state;
    test->body(&test->ir);
}

void with_fresh_ir(void (*body)(tl_ir *ir))
{
    run test = {.body = body};
    tl_status status = tl_protect(&test.ir.arena, run_body, &test);
    tl_arena_free(&test.ir.arena);
    if (status != TL_OK)
        fail_msg("%s", tl_last_error());
}

tl_node *make_symbol(tl_ir *ir, const char *name, int position)
{
    tl_head head = {TL_IR_SYMBOL, TL_INDEX, .arg = position, .data = tl_ir_name(ir, name)};
    return tl_ir_intern(ir, head, TL_NO_NODES);
}

tl_node *make_input(tl_ir *ir, const char *name, tl_type type, tl_list dims)
{
    tl_head head = {TL_IR_INPUT, type, .data = tl_ir_name(ir, name)};
    return tl_ir_intern(ir, head, TL_LIST(tl_ir_tuple(ir, dims)));
}

static tl_bits evaluate_op(tl_ir *ir, tl_node *node, bindings given)
{
    if (tl_is_const(node))
        return (tl_bits)node->arg;
    int leaf = tl_list_find(given.leaves, node);
    if (leaf >= 0)
        return given.values[leaf];

    if (node->op == TL_IR_SUM) {
        tl_bits sum = (tl_bits)node->arg;
        for (int i = 0; i < node->count; i += 2)
            sum += (tl_bits)node->src[i]->arg * evaluate_scalar(ir, node->src[i + 1], given);
        return sum;
    }
    if (node->op == TL_IR_PRODUCT) {
        tl_bits product = 1;
        TL_EACH(factor, tl_sources(node))
            product *= evaluate_scalar(ir, factor, given);
        return product;
    }
    if (tl_class_of(node) == TL_CLASS_LEAF || tl_class_of(node) > TL_CLASS_MATH)
        fail_msg("%s has no value", tl_show(ir, node));
    tl_bits operands[3];
    for (int i = 0; i < node->count; i++)
        operands[i] = evaluate_scalar(ir, node->src[i], given);
    return tl_scalar_apply(node->op, node->type, node->src[node->count - 1]->type, operands);
}

tl_bits evaluate_scalar(tl_ir *ir, tl_node *node, bindings given)
{
    tl_bits value = evaluate_op(ir, node, given);
    if (node->type == TL_INDEX && ((int64_t)value < node->lo || (int64_t)value > node->hi))
        fail_msg("%s is %lld, outside its bounds [%lld, %lld]", tl_show(ir, node), (long long)value,
                 (long long)node->lo, (long long)node->hi);
    return value;
}
