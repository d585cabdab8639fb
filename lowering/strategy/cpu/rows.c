/* Folds along memory on a CPU, each of which the lanes share. */
#include "ir/core/walk.h"
#include "lowering/analysis/cost.h"
#include "lowering/strategy/cpu/cpu.h"

enum { ROWS_ABREAST = 8 };

static void fold_across_lanes(tl_schedule *s, int fold, const tl_target *target)
{
    int64_t width =
        tl_interleaved_width(s, tl_last_loop(tl_loops_of(s, fold, true)), TL_CHAINS, target);
    int block = tl_block_sum(s, fold, target->costs->sum_chain * width);
    if (block != fold &&
        tl_total_trips(s, tl_loops_of(s, fold, true)) > (double)target->costs->sum_chain)
        tl_block_sum(s, fold, target->costs->sum_chain);
    tl_loops loops = tl_loops_of(s, block, true);
    tl_vectorize_last(s, &loops, width);
    /* Masks that depend on the position, as those of a concatenation do, then become constants. */
    if (loops.count == 1 && tl_has_fixed_trips(s, loops) &&
        tl_trips(s, loops.at[0]) * width <= TL_REGISTER_VECTORS * tl_lanes_of(target))
        tl_mark_loop(s, loops.at[0], TL_LOOP_UNROLLED);
}

static bool is_short_row(const tl_schedule *s, tl_loops loops, int64_t lanes)
{
    double length = tl_total_trips(s, loops);
    return tl_has_fixed_trips(s, loops) && length < 1.5 * (double)lanes && length != (double)lanes;
}

/* Rows too short to fill their vectors would spend their time on masks and on merging lanes. */
static bool give_each_lane_a_row(tl_schedule *s, const tl_kernel_shape *shape,
                                 const tl_target *target)
{
    int64_t lanes = tl_lanes_of(target);
    tl_loops rows = tl_loops_between(shape->loops, 0, shape->row_loops);
    tl_loops rest = tl_loops_between(shape->loops, shape->row_loops, shape->loops.count);
    if (!rest.count || tl_trips(s, tl_last_loop(rows)) < 2 * lanes || !is_short_row(s, rest, lanes))
        return false;
    for (int i = 0; i < shape->inner.count; i++) {
        int nest = shape->inner.at[i];
        if (!is_short_row(s,
                          tl_join_loops(s, tl_loops_of(s, nest, true), tl_loops_of(s, nest, false)),
                          lanes))
            return false;
    }
    double work = tl_work_per_row(s, shape);
    rows = tl_coalesce(s, rows);
    int64_t width = tl_vectorize_last(s, &rows, lanes);
    tl_spread_over_tasks(s, rows, (double)width * work, target);
    return true;
}

/* Whether the few results along a loop have costly work in common, as the parts of a force do. */
static bool share_work(const tl_schedule *s, int fold, int loop)
{
    tl_node *range = loop == TL_NO_LOOP ? NULL : tl_schedule_range(s, loop);
    if (!range || !tl_is_const(tl_extent_of(range)) || range->hi >= TL_SHORT_AXIS)
        return false;
    tl_node *values = tl_nest_values_tuple(tl_schedule_nest(s, fold));
    tl_nodes parts = tl_ir_postorder(s->ir, values, tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (tl_op_cost(part) > 1 && part->free.count && !tl_depends_on(part, range))
            return true;
    return false;
}

/* Long rows that give one result each go several at a time, since memory serves several runs at
 * once faster than one, and a vector that they share is read once. */
static bool fold_rows_abreast(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    int fold = shape->inner.at[0], row = tl_last_loop(shape->loops);
    tl_loops folded = tl_loops_of(s, fold, true);
    if (shape->inner.count > 1 || shape->row_loops < shape->loops.count || folded.count != 1)
        return false;
    bool shares = share_work(s, fold, row);
    int64_t abreast = shares ? tl_trips(s, row) : ROWS_ABREAST, width = tl_lanes_of(target);
    if (!shares && (tl_trips(s, row) < 4 * abreast || tl_trips(s, folded.at[0]) < 32 * width ||
                    tl_nest_open(tl_schedule_nest(s, fold)).values.count > 1))
        return false;
    double work = tl_work_per_row(s, shape);
    int block = tl_block_sum(s, fold, target->costs->sum_chain * width);
    tl_split rows = tl_split_loop(s, row, abreast);
    tl_fold_into_tile(s, fold, rows.outer, TL_SPACE_PRIVATE);
    int own = tl_copy_of(s, rows.inner);
    if (block != fold) {
        tl_fold_into_tile(s, block, tl_last_loop(tl_loops_of(s, fold, true)), TL_SPACE_PRIVATE);
        own = tl_copy_of(s, own);
    }
    tl_split k = tl_split_loop(s, tl_last_loop(tl_loops_of(s, block, true)), width);
    tl_reorder_loops(s, TL_LOOPS(own, k.inner));
    tl_mark_loop(s, own, TL_LOOP_UNROLLED);
    tl_mark_loop(s, k.inner, TL_LOOP_VECTOR);
    tl_loops outer = tl_join_loops(s, tl_loops_between(shape->loops, 0, shape->loops.count - 1),
                                   TL_LOOPS(rows.outer));
    tl_spread_over_tasks(s, outer, (double)abreast * work, target);
    return true;
}

void tl_cpu_rows(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    if (give_each_lane_a_row(s, shape, target) || fold_rows_abreast(s, shape, target))
        return;
    double work = tl_work_per_row(s, shape);
    for (int i = 0; i < shape->inner.count; i++) {
        tl_loops tile = tl_lengthen(s, tl_loops_of(s, shape->inner.at[i], false));
        if (tile.count)
            tl_vectorize_last(s, &tile, tl_map_width(s, shape->inner.at[i], tile, target));
        else if (tl_loops_of(s, shape->inner.at[i], true).count)
            fold_across_lanes(s, shape->inner.at[i], target);
    }
    tl_loops rest =
        tl_lengthen(s, tl_loops_between(shape->loops, shape->row_loops, shape->loops.count));
    int64_t width = tl_vectorize_last(s, &rest, tl_map_width(s, shape->nest, rest, target));
    double folding =
        work - tl_iteration_cost(s, shape->nest) * (double)width * tl_total_trips(s, rest);
    if (shape->row_loops || work < (double)target->costs->parallel_work ||
        4 * folding > (double)target->costs->task_work)
        tl_spread_over_tasks(s, tl_coalesce(s, tl_loops_between(shape->loops, 0, shape->row_loops)),
                             work, target);
    else /* one row, whose folds are short and are repeated in each task */
        tl_spread_over_tasks(s, rest, (double)width * tl_iteration_cost(s, shape->nest), target);
}
