/* The layers of a quantised model often differ only in the numbers that they multiply by. With
 * those in a constant, they share one kernel. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/scalar/scalar.h"
#include "lowering/fusion/state.h"

typedef struct factors {
    tl_fusion *fusion;
    tl_nodes numbers;
    tl_node *table;
} factors;

static bool has_factor(const tl_node *node)
{
    return node->op == TL_IR_MUL && node->type == TL_F32 && !node->kind &&
           tl_is_const(tl_right(node));
}

static tl_node *keep_stored(tl_ir *ir, tl_node *node, void *state)
{
    return tl_keep_stored(ir, node, ((factors *)state)->fusion);
}

static tl_node *read_factor(tl_ir *ir, tl_node *node, void *state)
{
    const factors *all = state;
    int which = has_factor(node) ? tl_list_find(TL_ITEMS(all->numbers), tl_right(node)) : -1;
    if (which < 0)
        return node;
    /* As it stands, since the simplifier would put the number back. */
    tl_node *read = tl_ir_intern(ir, (tl_head){.op = TL_IR_READ, .type = TL_F32},
                                 TL_LIST(all->table, tl_ix(ir, which)));
    return tl_ir_binary(ir, TL_IR_MUL, tl_left(node), read);
}

tl_node *tl_tabulate_factors(tl_fusion *f, tl_node *body)
{
    tl_ir *ir = f->ir;
    factors all = {.fusion = f};
    tl_nodes parts = tl_kernel_parts(f, body);
    TL_EACH(part, TL_ITEMS(parts))
        if (has_factor(part) && tl_list_find(TL_ITEMS(all.numbers), tl_right(part)) < 0)
            TL_PUSH(&ir->arena, &all.numbers, tl_right(part));
    TL_VEC_RELEASE(&ir->arena, &parts);
    if (!all.numbers.count || all.numbers.count * sizeof(float) > TL_MADE_CONSTANT_BYTES)
        return body;
    float *values = TL_NEW(&ir->arena, float, all.numbers.count);
    for (int i = 0; i < all.numbers.count; i++)
        values[i] = tl_f32_of_bits((tl_bits)all.numbers.at[i]->arg);
    tl_constant_data *data = TL_NEW(&ir->arena, tl_constant_data, 1);
    *data = (tl_constant_data){.name = tl_ir_name(ir, "factors"), .bytes = values};
    all.table = tl_ir_intern(ir, (tl_head){TL_IR_CONSTANT, TL_F32, 0, ir->next_identity++, data},
                             TL_LIST(tl_ir_tuple(ir, TL_LIST(tl_ix(ir, all.numbers.count)))));
    tl_fusion_tensor *table = TL_NEW(&ir->arena, tl_fusion_tensor, 1);
    *table = (tl_fusion_tensor){.node = all.table, .output = -1, .argument = all.table};
    tl_map_put(&ir->arena, &f->tensors, all.table, table);
    return tl_ir_rewrite(ir, body,
                         (tl_rewriter){.before = keep_stored, .after = read_factor, .state = &all});
}
