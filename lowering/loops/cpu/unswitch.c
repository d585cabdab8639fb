/* A loop over a register tile, of which only the first rows may exist, gets a copy for each count
 * of rows. The choice is then made once, and each copy has no masks and no idle rows.
 *
 *     for k                                  if n >= 2
 *       acc[0] += a[0, k]                      for k: acc[0] += a[0, k]; acc[1] += a[1, k]
 *       if 1 < n                       =>    if n < 2
 *         acc[1] += a[1, k] if 1 < n           for k: acc[0] += a[0, k]                          */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/analysis/estimate.h"
#include "lowering/loops/loops.h"

enum { LARGEST_BODY = 2400, MOST_HINTS = 11, FEWEST_TRIPS = 8 };

/* The hints `index < limit` on one index, by rising limit. */
typedef struct ladder {
    tl_node *at[MOST_HINTS];
    int count;
} ladder;

static bool is_steady_hint(const tl_node *node, const tl_node *loop)
{
    if (node->op != TL_IR_IF || node->kind != TL_IF_HINT || tl_condition_of(node)->op != TL_IR_LT)
        return false;
    TL_EACH(range, tl_condition_of(node)->free)
        if (!tl_depends_on(loop, range))
            return false;
    return true;
}

static ladder ladder_on(tl_list hints, const tl_node *index)
{
    ladder steps = {.count = 0};
    TL_EACH(hint, hints) {
        if (tl_left(hint) != index || steps.count == MOST_HINTS)
            continue;
        int at = steps.count++;
        for (; at > 0 && tl_right(steps.at[at - 1])->arg > tl_right(hint)->arg; at--)
            steps.at[at] = steps.at[at - 1];
        steps.at[at] = hint;
    }
    return steps;
}

/* Empty unless the loop only accumulates in registers, and for long enough. */
static ladder longest_ladder(tl_ir *ir, tl_node *loop)
{
    ladder longest = {.count = 0};
    tl_nodes hints = {0}, parts = tl_ir_postorder(ir, loop, NULL, NULL);
    bool suits = parts.count <= LARGEST_BODY;
    double trips = 1;
    TL_EACH(part, suits ? TL_ITEMS(parts) : TL_NO_NODES) {
        suits &= (part->op != TL_IR_ALLOC && part->op != TL_IR_STORE) ||
                 tl_buffer_of(part)->kind == TL_SPACE_PRIVATE;
        if (part->op == TL_IR_FOR)
            trips *= (double)tl_estimate(ir, tl_extent_of(tl_range_of(part)));
        if (is_steady_hint(part, loop) && tl_list_find(TL_ITEMS(hints), tl_condition_of(part)) < 0)
            TL_PUSH(&ir->arena, &hints, tl_condition_of(part));
    }
    TL_EACH(hint, suits && trips >= FEWEST_TRIPS ? TL_ITEMS(hints) : TL_NO_NODES) {
        ladder steps = ladder_on(TL_ITEMS(hints), tl_left(hint));
        longest = steps.count > longest.count ? steps : longest;
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    return longest;
}

static tl_node *unswitch(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (tl_class_of(node) != TL_CLASS_STATEMENT)
        return node;
    ladder steps = node->op == TL_IR_FOR ? longest_ladder(ir, node) : (ladder){.count = 0};
    if (!steps.count)
        return NULL;
    tl_node *copies[MOST_HINTS + 1], *truths[MOST_HINTS];
    for (int broken = 0; broken <= steps.count; broken++) {
        for (int i = 0; i < steps.count; i++)
            truths[i] = tl_ir_bool(ir, i >= broken);
        tl_node *copy = tl_ir_replace(ir, node, TL_ITEMS(steps), (tl_list){truths, steps.count});
        tl_node *holds = broken < steps.count ? steps.at[broken] : tl_ir_bool(ir, true);
        if (broken)
            holds = tl_ir_and(ir, holds, tl_ir_not(ir, steps.at[broken - 1]));
        copies[broken] = tl_ir_if(ir, holds, copy);
    }
    return tl_ir_seq(ir, (tl_list){copies, steps.count + 1});
}

tl_node *tl_unswitch(tl_ir *ir, tl_node *kernel)
{
    return tl_ir_rewrite(ir, kernel, (tl_rewriter){.before = unswitch});
}
