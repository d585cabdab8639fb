/* The small passes over a KERNEL. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/loops/loops.h"

/* ---- Vectorize ---- */

typedef struct widening {
    tl_node *range;
    tl_nodes buffers;
} widening;

static tl_node *widen(tl_ir *ir, tl_node *node, void *state)
{
    const widening *w = state;
    bool names_buffer =
        node->op == TL_IR_LOAD || node->op == TL_IR_STORE || node->op == TL_IR_ALLOC;
    if (!names_buffer || tl_list_find(TL_ITEMS(w->buffers), tl_buffer_of(node)) < 0)
        return node;
    tl_node *shape = tl_ir_tuple(
        ir, tl_ir_concat(ir, tl_dims(tl_buffer_of(node)), TL_LIST(tl_extent_of(w->range))));
    tl_node *wide = tl_ir_intern(ir, tl_head_of(tl_buffer_of(node)), TL_LIST(shape));
    tl_list sources = tl_ir_concat(ir, TL_LIST(wide), tl_list_from(tl_sources(node), 1));
    return tl_ir_make(ir, tl_head_of(node),
                      node->op == TL_IR_ALLOC ? sources
                                              : tl_ir_concat(ir, sources, TL_LIST(w->range)));
}

static tl_node *vectorize_loop(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (node->op != TL_IR_FOR || node->kind != TL_LOOP_VECTOR)
        return node;
    widening w = {.range = tl_range_of(node)};
    tl_node *body = tl_body_of(node);
    tl_nodes parts = tl_ir_postorder(ir, body, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_LANE || part->op == TL_IR_SHUFFLE || part->op == TL_IR_INTRINSIC ||
            (part->op == TL_IR_ALLOC && tl_buffer_of(part)->kind == TL_SPACE_SHARED))
            tl_raise(&ir->arena, TL_ERR_ARGUMENT,
                     "schedule: the vector loop %s holds another, or work that threads share",
                     (const char *)w.range->data);
        if (part->op == TL_IR_ALLOC)
            TL_PUSH(&ir->arena, &w.buffers, tl_buffer_of(part));
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    if (w.buffers.count)
        body = tl_ir_rewrite(ir, body, (tl_rewriter){.after = widen, .state = &w});
    return tl_ir_substitute(ir, body, TL_LIST(w.range),
                            TL_LIST(tl_ir_lane(ir, (int)tl_extent_of(w.range)->arg)));
}

tl_node *tl_vectorize(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    (void)target;
    return tl_rewrite_statements(ir, kernel, vectorize_loop, NULL);
}

/* ---- Unroll ---- */

static tl_node *unroll_loop(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (node->op != TL_IR_FOR || node->kind != TL_LOOP_UNROLLED)
        return node;
    tl_nodes copies = {0};
    for (int64_t i = 0; i < tl_extent_of(tl_range_of(node))->arg; i++)
        TL_PUSH(&ir->arena, &copies,
                tl_ir_substitute(ir, tl_body_of(node), TL_LIST(tl_range_of(node)),
                                 TL_LIST(tl_ix(ir, i))));
    return tl_ir_seq(ir, TL_ITEMS(copies));
}

static tl_node *drop_hint(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir, (void)state;
    return node->op == TL_IR_IF && node->kind == TL_IF_HINT ? tl_body_of(node) : node;
}

tl_node *tl_unroll(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    if (!target->is_gpu)
        kernel = tl_unswitch(ir, tl_rewrite_statements(ir, kernel, unroll_loop, NULL));
    return tl_rewrite_statements(ir, kernel, drop_hint, NULL);
}
