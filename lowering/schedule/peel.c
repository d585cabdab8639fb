#include "lowering/schedule/peel.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/nest.h"

/* `count` iterations of a loop, from `first` on. */
static tl_node *piece_of(tl_ir *ir, const tl_node *loop, tl_node *first, tl_node *count)
{
    if (count->hi <= 0)
        return tl_ir_seq(ir, TL_NO_NODES);
    tl_head head = tl_head_of(tl_range_of(loop));
    head.kind &= (1 << TL_LOOP_HEAD) - 1;
    tl_node *range = tl_ir_intern(ir, head, TL_LIST(count));
    tl_node *body = tl_ir_substitute(ir, tl_body_of(loop), TL_LIST(tl_range_of(loop)),
                                     TL_LIST(tl_ix_add(ir, first, range)));
    return tl_ir_for(ir, TL_LOOP_SERIAL, range, body);
}

static tl_node *peel(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (node->op != TL_IR_FOR || !(tl_range_of(node)->kind >> TL_LOOP_HEAD))
        return node;
    tl_node *extent = tl_extent_of(tl_range_of(node)),
            *head = tl_ix(ir, tl_loop_peeled(tl_range_of(node), TL_LOOP_HEAD)),
            *tail = tl_ix(ir, tl_loop_peeled(tl_range_of(node), TL_LOOP_TAIL));
    tl_node *rest = tl_ix_sub(ir, extent, head), *last = tl_ix_min(ir, tail, rest);
    tl_node *pieces[3];
    pieces[0] = piece_of(ir, node, tl_ix(ir, 0), tl_ix_min(ir, head, extent));
    pieces[1] = piece_of(ir, node, head, tl_ix_sub(ir, rest, tail));
    pieces[2] = piece_of(ir, node, tl_ix_sub(ir, extent, last), last);
    return tl_ir_seq(ir, (tl_list){pieces, TL_COUNT(pieces)});
}

static tl_node *keep_value(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir, (void)state;
    return tl_class_of(node) == TL_CLASS_STATEMENT ? NULL : node;
}

tl_node *tl_peel_loops(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    (void)target;
    return tl_ir_rewrite(ir, kernel, (tl_rewriter){.before = keep_value, .after = peel});
}
