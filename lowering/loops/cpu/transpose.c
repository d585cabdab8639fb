/*     for i < 4 unrolled               r0 ... r3 = x[0, 0:4] ... x[3, 0:4]
 *       f(x[0:4, i])             =>    exchange ever smaller blocks between them
 *                                      f(r0) ... f(r3)
 *
 * Each gather is rewritten alone, into the whole network. Interning then shares it. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/loops/loops.h"

enum { WIDEST = 16 };

/* Two rows `distance` apart swap the blocks of that size that lie off their diagonal. */
static void exchange(tl_ir *ir, tl_node **upper, tl_node **lower, tl_node *lane, int distance)
{
    tl_node *is_right = tl_ix_digit(ir, lane, distance, 2);
    tl_node *pick = tl_ix_add(ir, lane, tl_ix_affine(ir, lane->arg - distance, is_right, 0));
    tl_head head = {.op = TL_IR_PERMUTE, .type = (*upper)->type};
    tl_node *a = *upper, *b = *lower;
    *upper = tl_ir_make(ir, head, TL_LIST(a, b, pick));
    *lower = tl_ir_make(ir, head, TL_LIST(a, b, tl_ix_affine(ir, 1, pick, distance)));
}

static tl_node *transpose_gather(tl_ir *ir, tl_node *load, void *state)
{
    tl_node *range = state;
    int width = load->lanes;
    if (!tl_depends_on(load, range))
        return load;
    if (load->op != TL_IR_LOAD || load->reads_mutable || !tl_is_value(tl_extent_of(range), width))
        return NULL;
    tl_node *lane = tl_ir_lane(ir, width), *offset = tl_access_offset(ir, load);
    tl_node *across = tl_ix_stride(ir, offset, lane);
    if (tl_ix_stride(ir, offset, range) != tl_ix(ir, 1) || across == tl_ix(ir, 0) ||
        across == tl_ix(ir, 1))
        return NULL;

    tl_node *rows[WIDEST] = {0};
    for (int i = 0; i < width; i++)
        rows[i] = tl_ir_substitute(ir, load, TL_LIST(lane, range), TL_LIST(tl_ix(ir, i), lane));
    for (int distance = width / 2; distance >= 1; distance /= 2)
        for (int i = 0; i < width; i++)
            if (!(i & distance))
                exchange(ir, &rows[i], &rows[i + distance], lane, distance);
    return tl_ir_choose(ir, range, (tl_list){rows, width});
}

static tl_node *transpose_in_loop(tl_ir *ir, tl_node *loop, void *state)
{
    (void)state;
    if (loop->op != TL_IR_FOR || loop->kind != TL_LOOP_UNROLLED ||
        tl_extent_of(tl_range_of(loop))->arg > WIDEST)
        return loop;
    /* Directly around the store, so that its copies share the network. */
    tl_node *store = tl_body_of(loop);
    while (store->op == TL_IR_IF)
        store = tl_body_of(store);
    if (store->op != TL_IR_STORE || store->lanes == 1)
        return loop;
    tl_rewriter how = {.before = transpose_gather, .state = tl_range_of(loop)};
    return tl_ir_for(ir, TL_LOOP_UNROLLED, tl_range_of(loop),
                     tl_ir_rewrite(ir, tl_body_of(loop), how));
}

tl_node *tl_transpose_in_registers(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    return target->is_gpu ? kernel : tl_rewrite_statements(ir, kernel, transpose_in_loop, NULL);
}
