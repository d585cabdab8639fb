/* What is costly in a short inner loop, and the same in every round of the loop around it, is
 * worked out once. Resampling finds its rows in this way.
 *
 *     for j < n                          for i < 16:  t[i] = i32(f32(i) * step)
 *       for i < 16                 =>    for j < n
 *         x[i32(f32(i) * step), j]         for i < 16:  x[t[i], j] */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/loops/loops.h"

enum { LONGEST_TABLE = 32 };

typedef struct tables {
    tl_node *outer, *inner; /* ranges */
    tl_nodes stores;
} tables;

/* A load may be valid only if the outer loop runs, so it stays. */
static bool is_worth_a_table(tl_ir *ir, tl_node *value, const tl_node *inner)
{
    bool converts = false, loads = false;
    tl_nodes parts = tl_ir_postorder(ir, value, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        loads |= part->op == TL_IR_LOAD;
        converts |= part->op == TL_IR_CAST && tl_operand(part)->type == TL_INDEX &&
                    tl_is_float(part->type) && tl_depends_on(part, inner);
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    return converts && !loads;
}

static tl_node *look_up(tl_ir *ir, tl_node *node, void *state)
{
    tables *t = state;
    if (!tl_depends_on(node, t->inner))
        return node;
    if (node->lanes > 1 || node->type == TL_INDEX || tl_depends_on(node, t->outer) ||
        tl_class_of(node) < TL_CLASS_INDEX || tl_class_of(node) > TL_CLASS_MATH ||
        !is_worth_a_table(ir, node, t->inner))
        return NULL;
    tl_node *table = tl_ir_buffer(ir, "table", ir->next_identity++, TL_SPACE_PRIVATE, node->type,
                                  TL_LIST(tl_ix(ir, tl_extent_of(t->inner)->hi)));
    tl_node *always = tl_ir_bool(ir, true);
    TL_PUSH(&ir->arena, &t->stores, tl_ir_store(ir, table, always, node, TL_LIST(t->inner)));
    return tl_ir_load(ir, table, always, TL_LIST(t->inner));
}

static bool is_serial_loop(const tl_node *statement)
{
    return statement->op == TL_IR_FOR && statement->kind == TL_LOOP_SERIAL;
}

static tl_node *tabulate_in_loop(tl_ir *ir, tl_node *loop, void *state)
{
    (void)state;
    if (!is_serial_loop(loop) || !is_serial_loop(tl_body_of(loop)))
        return loop;
    tables t = {tl_range_of(loop), .inner = tl_range_of(tl_body_of(loop))};
    tl_node *store = tl_body_of(tl_body_of(loop));
    if (store->op != TL_IR_STORE || tl_extent_of(t.inner)->hi > LONGEST_TABLE ||
        tl_depends_on(tl_extent_of(t.inner), t.outer))
        return loop;
    store = tl_ir_rewrite(ir, store, (tl_rewriter){.before = look_up, .state = &t});
    if (!t.stores.count)
        return loop;
    tl_node *fill = tl_ir_for(ir, TL_LOOP_SERIAL, t.inner, tl_ir_together(ir, TL_ITEMS(t.stores)));
    loop = tl_ir_for(ir, TL_LOOP_SERIAL, t.outer, tl_ir_for(ir, TL_LOOP_SERIAL, t.inner, store));
    tl_node *all = tl_ir_seq(ir, TL_LIST(fill, loop));
    TL_EACH(entry, TL_ITEMS(t.stores))
        all = tl_ir_alloc(ir, tl_buffer_of(entry), 0, all);
    return all;
}

tl_node *tl_tabulate(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    return target->is_gpu ? kernel : tl_rewrite_statements(ir, kernel, tabulate_in_loop, NULL);
}
