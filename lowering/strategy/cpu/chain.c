/* A chain of contractions on a CPU. A task takes a block of rows through every link:
 *
 *     parallel for batch, some rows
 *       pack the operands that have no rows
 *       for block of those rows
 *         scores[rows, k] = ...           each link is a scratch tile,
 *         weights[rows, k] = ...          and has the schedule that it would have as a kernel
 *         result[rows, n] = ...                                                                  */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/strategy/cpu/cpu.h"
#include "support/integer.h"

#include <math.h>

/* Enough to repay packing the other operands. */
enum { FEWEST_ROWS = 48 };
enum { TASKS_PER_WORKER = 8, ENOUGH_TASKS = 16 };

/* A tile that holds a result for each row, or that has a fold for each element, or that the last
 * contraction reads; not one that is only kept for a second pass over a row. */
static bool is_link(tl_ir *ir, tl_node *nest, const tl_node *last)
{
    tl_nest row = tl_nest_open(nest);
    if (row.combiner)
        return false;
    tl_nodes sources = tl_direct_sources(ir, nest);
    TL_EACH(source, TL_ITEMS(sources))
        if (!row.loops.count || tl_depends_on(source, row.loops.at[0]))
            return true;
    return nest == last;
}

typedef struct chain {
    tl_loops links;
    int m;      /* the loop over rows, or TL_NO_LOOP if there is just one */
    int blocks; /* the nest that folds blocks of each row, or -1 */
    int64_t row_bytes;
} chain;

/* Whether a fold weighs the rows of a matrix by a tile, with a result for each column. */
static bool weighs_by_one_row(const tl_node *fold, const tl_node *tile)
{
    tl_nest nest = tl_nest_open(fold);
    bool has_columns = false;
    TL_EACH(range, fold->free)
        has_columns |= !tl_depends_on(tile, range);
    return has_columns && tl_nest_open(tile).loops.count == 1 &&
           tl_is_sum_of_products(nest.combiner, nest.values);
}

/* Whether a fold merges tiles that are computed anew in each of its iterations. */
static bool folds_blocks(const tl_node *fold, tl_nodes sources)
{
    tl_nest nest = tl_nest_open(fold);
    bool found = false;
    TL_EACH(source, nest.combiner ? TL_ITEMS(sources) : TL_NO_NODES)
        TL_EACH(range, nest.loops)
            found |= !tl_nest_open(source).combiner && tl_depends_on(source, range);
    return found;
}

/* The kernel's loop over the rows of a tile that a contraction fills, or TL_NO_LOOP. */
static int rows_of_link(tl_schedule *s, const tl_node *link, tl_nodes sources)
{
    tl_nest tile = tl_nest_open(link);
    if (tile.combiner || tile.loops.count != 1 || sources.count != 1)
        return TL_NO_LOOP;
    tl_nest fold = tl_nest_open(sources.at[0]);
    tl_list ranges = tl_ir_concat(s->ir, tl_nest_open(s->root).loops, tile.loops);
    tl_contraction match;
    if (!fold.combiner || !tl_match_contraction(s->ir, ranges, fold.values, &match))
        return TL_NO_LOOP;
    for (int side = 0; side < 2; side++)
        if (match.only[side].at[match.only[side].count - 1] == tile.loops.at[0])
            return (int)match.only[!side].at[match.only[!side].count - 1]->arg;
    return TL_NO_LOOP;
}

/* A chain ends with the last contraction whose first operand is a tile. If it ends with another
 * fold, its rows are those of its first link. */
static bool find_chain(tl_schedule *s, chain *c)
{
    tl_ir *ir = s->ir;
    tl_nodes nests = tl_nests_under(ir, s->root);
    tl_node *last = NULL;
    *c = (chain){.m = TL_NO_LOOP, .blocks = -1};
    nests.count--;
    TL_EACH(nest, TL_ITEMS(nests)) {
        tl_nest fold = tl_nest_open(nest);
        tl_nodes sources = tl_direct_sources(ir, nest);
        tl_contraction match;
        tl_nodes ranges = {0};
        TL_EACH(range, tl_ir_concat(ir, tl_nest_open(s->root).loops, nest->free))
            if (!tl_loop_folds(range) && tl_list_find(TL_ITEMS(ranges), range) < 0 &&
                tl_depends_on(nest, range))
                TL_PUSH(&ir->arena, &ranges, range);
        bool reads_tile =
            fold.combiner && sources.count == 1 && !tl_nest_open(sources.at[0]).combiner;
        bool has_rows =
            reads_tile && tl_match_contraction(ir, TL_ITEMS(ranges), fold.values, &match);
        if (has_rows ? tl_depends_on(sources.at[0], match.only[0].at[match.only[0].count - 1])
                     : reads_tile && weighs_by_one_row(nest, sources.at[0])) {
            last = sources.at[0];
            c->m = has_rows ? (int)match.only[0].at[match.only[0].count - 1]->arg : TL_NO_LOOP;
            c->blocks = -1;
        } else if (folds_blocks(nest, sources)) {
            c->blocks = (int)nest->arg;
        } else if (!last && c->m == TL_NO_LOOP) {
            c->m = rows_of_link(s, nest, sources);
        }
    }
    TL_EACH(nest, last || c->m != TL_NO_LOOP ? TL_ITEMS(nests) : TL_NO_NODES) {
        if (!is_link(ir, nest, last))
            continue;
        TL_PUSH(&ir->arena, &c->links, (int)nest->arg);
        c->row_bytes += tl_tile_bytes(s, (int)nest->arg);
    }
    return c->row_bytes > 0 && (c->m == TL_NO_LOOP || tl_schedule_owner(s, c->m) == s->root);
}

static int64_t rows_in_block(const tl_schedule *s, const chain *c, tl_loops outer,
                             const tl_target *target)
{
    int64_t rows = tl_turn_knob(s, TL_KNOB_ROW_BLOCK,
                                tl_max64(2 * target->l2_bytes / c->row_bytes, FEWEST_ROWS));
    int64_t total = tl_trips(s, c->m), blocks = tl_div_up(total, rows);
    if (tl_least_trips(s, outer) < 4)
        blocks = tl_max64(blocks, tl_min64(total / FEWEST_ROWS, 8));
    rows = tl_div_up(total, blocks);
    /* A symbolic count has one ragged end already, so no link's tiles may add another. */
    if (!tl_has_fixed_trips(s, TL_LOOPS(c->m)))
        return tl_round_up(rows, TL_SYMBOLIC_CHAIN_ROWS);
    return tl_min64(tl_round_up(rows, TL_CHAIN_ROWS), total);
}

/* The rows that a task gets, if there are to be so many tasks in all. */
static int64_t rows_in_task(const tl_schedule *s, const chain *c, tl_loops outer, int tasks)
{
    return tl_div_up(tl_trips(s, c->m), (int64_t)ceil(tasks / fmax(tl_least_trips(s, outer), 1)));
}

/* If there are enough tasks, each takes several smaller blocks, which then stay in L2
 * and share what it has packed. Returns their number, and updates the rows in each. Only the number
 * follows the threads, since the rows shape each link's tiles, and so the order of its sums. */
static int64_t blocks_in_task(const tl_schedule *s, const chain *c, tl_loops outer, int64_t *rows,
                              const tl_target *target)
{
    if (c->blocks >= 0 || !tl_has_fixed_trips(s, TL_LOOPS(c->m)) ||
        rows_in_task(s, c, outer, ENOUGH_TASKS) < 2 * *rows)
        return 1;
    int64_t in_task =
        tl_max64(rows_in_task(s, c, outer, TASKS_PER_WORKER * target->workers), *rows);
    *rows = tl_max64(tl_round_up(*rows / 2, TL_CHAIN_ROWS), FEWEST_ROWS);
    return tl_div_up(in_task, *rows);
}

/* Keeps the state of all the task's rows while their blocks go by. Returns the loop over those. */
static int fold_blocks(tl_schedule *s, int fold, int task, const tl_target *target)
{
    tl_fold_into_tile(s, fold, task, TL_SPACE_SCRATCH);
    int column = tl_last_loop(tl_loops_of(s, fold, false));
    tl_take_inner(s, column,
                  tl_min64(target->vector_bytes / 2, tl_power_of_two_above(tl_trips(s, column))),
                  TL_LOOP_VECTOR);
    return tl_last_loop(tl_loops_of(s, fold, true));
}

/* Adds the loops over tasks to `outer`, and that over a block's rows to `inner`. Returns the loop
 * over blocks. */
static int cut_rows(tl_schedule *s, const chain *c, tl_loops *outer, tl_loops *inner,
                    const tl_target *target)
{
    int64_t rows = rows_in_block(s, c, *outer, target);
    int64_t blocks = blocks_in_task(s, c, *outer, &rows, target);
    tl_split task = tl_split_loop(s, c->m, blocks * rows);
    tl_split block = blocks > 1 ? tl_split_loop(s, task.inner, rows) : task;
    *outer = tl_join_loops(s, *outer, TL_LOOPS(task.outer));
    *inner = tl_join_loops(s, TL_LOOPS(block.inner), *inner);
    tl_loops between = blocks > 1 ? TL_LOOPS(block.outer) : TL_NO_LOOPS;
    tl_reorder_loops(s, tl_join_loops(s, *outer, tl_join_loops(s, between, *inner)));
    return block.outer;
}

bool tl_cpu_chain(tl_schedule *s, const tl_target *target)
{
    chain c;
    if (!find_chain(s, &c))
        return false;
    tl_loops outer = {0}, inner = {0};
    TL_EACH(range, tl_nest_open(s->root).loops) {
        bool is_shared = false;
        for (int i = 0; i < c.links.count; i++)
            is_shared |= tl_depends_on(tl_schedule_nest(s, c.links.at[i]), range);
        if (range->arg != c.m)
            TL_PUSH(&s->ir->arena, is_shared ? &outer : &inner, (int)range->arg);
    }
    int block = c.m == TL_NO_LOOP ? tl_last_loop(outer) : cut_rows(s, &c, &outer, &inner, target);
    if (c.m == TL_NO_LOOP)
        tl_reorder_loops(s, tl_join_loops(s, outer, inner));
    int place = c.blocks < 0 ? block : fold_blocks(s, c.blocks, block, target);
    for (int i = 0; i < c.links.count; i++)
        tl_compute_at(s, c.links.at[i], place, TL_SPACE_SCRATCH, TL_NO_LOOPS);
    for (int i = 0; i < c.links.count; i++)
        tl_schedule_link(s, c.links.at[i], tl_loops_of(s, c.links.at[i], false), target);
    tl_schedule_link(s, 0, inner, target);
    for (int i = 0; target->workers > 1 && i < outer.count; i++)
        tl_mark_loop(s, outer.at[i], TL_LOOP_PARALLEL);
    return true;
}
