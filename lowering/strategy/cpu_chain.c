/* A chain of contractions on a CPU. A task takes a block of rows through every link:
 *
 *     parallel for batch, block of rows
 *       scores[rows, k] = ...             each link is a scratch tile,
 *       weights[rows, k] = ...            and has the schedule that it would have as a kernel
 *       result[rows, n] = ...                                                                    */
#include "ir/build.h"
#include "ir/index.h"
#include "ir/walk.h"
#include "lowering/contraction.h"
#include "lowering/strategy/cpu.h"
#include "support/integer.h"

/* A multiple of the rows of a register tile, and enough to repay packing the other operands. */
enum { ROW_STEP = 12, FEWEST_ROWS = 48 };

/* The nests that a nest's own values read. */
static tl_nodes direct_sources(tl_ir *ir, tl_node *nest)
{
    tl_nodes sources = {0};
    tl_nodes parts = tl_ir_postorder(ir, tl_ir_tuple(ir, tl_nest_open(nest).values),
                                     tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_TILE && tl_list_find(TL_ITEMS(sources), part->src[1]) < 0)
            TL_PUSH(&ir->arena, &sources, part->src[1]);
    return sources;
}

/* A row that a contraction reads, or that has folds or rows of its own; not one that is only kept
 * for a second pass. */
static bool is_link(tl_ir *ir, tl_node *nest, const tl_node *last)
{
    tl_nest row = tl_nest_open(nest);
    if (row.combiner)
        return false;
    tl_nodes sources = direct_sources(ir, nest);
    TL_EACH(source, TL_ITEMS(sources))
        if (row.loops.count && tl_depends_on(source, row.loops.at[0]))
            return true;
    return nest == last;
}

bool tl_cpu_chain(tl_schedule *s, const tl_target *target)
{
    tl_ir *ir = s->ir;
    tl_nodes folds = direct_sources(ir, s->root);
    tl_contraction match;
    tl_list loops = tl_nest_open(s->root).loops;
    if (folds.count != 1 || !tl_nest_open(folds.at[0]).combiner ||
        !tl_match_contraction(ir, loops, tl_nest_open(folds.at[0]).values, &match))
        return false;
    tl_nodes last = direct_sources(ir, folds.at[0]), nests = tl_nests_under(ir, s->root);
    if (last.count != 1 || tl_nest_open(last.at[0]).combiner)
        return false;

    tl_loops links = {0}, outer = {0}, inner = {0};
    int64_t row_bytes = 0;
    nests.count--;
    TL_EACH(nest, TL_ITEMS(nests)) {
        if (!is_link(ir, nest, last.at[0]))
            continue;
        TL_PUSH(&ir->arena, &links, (int)nest->arg);
        row_bytes += tl_tensor_bytes(ir, tl_nest_tile(ir, nest, 0))->arg;
    }
    tl_node *m = match.only[0].at[match.only[0].count - 1];
    TL_EACH(range, loops)
        if (range != m)
            TL_PUSH(&ir->arena, tl_list_find(TL_ITEMS(match.only[1]), range) < 0 ? &outer : &inner,
                    (int)range->arg);

    int64_t rows =
        tl_turn_knob(s, TL_KNOB_ROW_BLOCK, tl_max64(2 * target->l2_bytes / row_bytes, FEWEST_ROWS));

    int64_t total = tl_trips(s, (int)m->arg), blocks = tl_div_up(total, rows);
    if (tl_total_trips(s, outer) < 4)
        blocks = tl_max64(blocks, tl_min64(total / FEWEST_ROWS, 8));
    tl_split block = tl_split_loop(
        s, (int)m->arg, tl_min64(tl_round_up(tl_div_up(total, blocks), ROW_STEP), total));
    outer = tl_join_loops(s, outer, TL_LOOPS(block.outer));
    inner = tl_join_loops(s, TL_LOOPS(block.inner), inner);
    tl_reorder_loops(s, tl_join_loops(s, outer, inner));

    for (int i = 0; i < links.count; i++)
        tl_compute_at(s, links.at[i], block.outer, TL_SPACE_SCRATCH, TL_NO_LOOPS);
    for (int i = 0; i < links.count; i++)
        tl_schedule_link(s, links.at[i], tl_loops_of(s, links.at[i], false), target);
    tl_schedule_link(s, 0, inner, target);
    for (int i = 0; target->workers > 1 && i < outer.count; i++)
        tl_mark_loop(s, outer.at[i], TL_LOOP_PARALLEL);
    return true;
}
