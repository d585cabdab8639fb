#include "lowering/strategy/cpu/cpu.h"
#include "lowering/analysis/cost.h"
#include "support/integer.h"

#include <math.h>

/* Types of other sizes take a half or two registers, which LLVM sorts out. */
int64_t tl_lanes_of(const tl_target *target)
{
    return target->vector_bytes / 4;
}

static bool has_fixed_work(const tl_schedule *s)
{
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    TL_EACH(nest, TL_ITEMS(nests))
        TL_EACH(range, tl_nest_open(nest).loops)
            if (!tl_is_const(tl_extent_of(range)))
                return false;
    return true;
}

/* Where sizes are symbolic, the run decides whether the tasks are worth sharing. */
void tl_spread_over_tasks(tl_schedule *s, tl_loops loops, double work, const tl_target *target)
{
    loops = tl_join_loops(s, loops, TL_NO_LOOPS);
    bool is_known = has_fixed_work(s);
    if (target->workers == 1 || !loops.count ||
        (is_known && work * tl_total_trips(s, loops) < (double)target->costs->parallel_work))
        return;
    double grain = (double)tl_turn_knob(s, TL_KNOB_TASK_WORK, target->costs->task_work);
    /* The fixed loops must give enough tasks even if the symbolic ones are short. */
    double fixed = tl_least_trips(s, loops);
    if (!is_known && fixed > 1)
        grain = fmin(grain, work * tl_total_trips(s, loops) / fixed *
                                fmax(fixed / (4.0 * target->workers), 1));
    int last = loops.count - 1;
    for (; last > 0 && work * (double)tl_trips(s, loops.at[last]) < grain; last--)
        work *= (double)tl_trips(s, loops.at[last]);
    int64_t per_task = (int64_t)(grain / work);
    /* A loop that would fall into a few uneven pieces stays whole, if there are others to share. */
    if (last > 0 && tl_trips(s, loops.at[last]) < 4 * per_task &&
        tl_least_trips(s, tl_loops_between(loops, 0, last)) >= 8.0 * target->workers)
        last--;
    else if (per_task > 1)
        loops.at[last] = tl_split_loop(s, loops.at[last], per_task).outer;
    for (int i = 0; i <= last; i++)
        tl_mark_loop(s, loops.at[i], TL_LOOP_PARALLEL);
}

int64_t tl_width_for(const tl_schedule *s, int loop, int64_t widest)
{
    return tl_min64(widest, tl_power_of_two_above(tl_trips(s, loop)));
}

int64_t tl_interleaved_width(const tl_schedule *s, int loop, int64_t chains,
                             const tl_target *target)
{
    int64_t width = tl_lanes_of(target), trips = tl_trips(s, loop);
    chains = tl_turn_knob(s, TL_KNOB_FOLD_CHAINS, chains);
    while (width < chains * tl_lanes_of(target) &&
           (trips >= 8 * width || (trips % (2 * width) == 0 && trips > 2 * width)))
        width *= 2;
    return width;
}

/* A long formula has enough to overlap by itself, and would only take longer to compile. */
int64_t tl_map_width(const tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    double cost = tl_iteration_cost(s, nest);
    return tl_interleaved_width(s, tl_last_loop(loops),
                                cost > 16 * TL_MATH_COST                          ? 1
                                : cost > TL_MATH_COST && cost <= 8 * TL_MATH_COST ? TL_CHAINS
                                                                                  : 2,
                                target);
}

tl_loops tl_lengthen(tl_schedule *s, tl_loops loops)
{
    loops = tl_coalesce(s, loops);
    for (; loops.count > 1 && tl_trips(s, tl_last_loop(loops)) < TL_SHORT_LOOP; loops.count--)
        loops.at[loops.count - 2] =
            tl_fuse_loops(s, tl_loops_between(loops, loops.count - 2, loops.count));
    return loops;
}

int64_t tl_vectorize_last(tl_schedule *s, tl_loops *loops, int64_t widest)
{
    if (!loops->count)
        return 1;
    int *last = &loops->at[loops->count - 1];
    int64_t width = tl_width_for(s, *last, widest);
    *last = tl_take_inner(s, *last, width, TL_LOOP_VECTOR);
    return width;
}

static double work_of(const tl_schedule *s, int nest)
{
    return tl_iteration_cost(s, nest) * tl_total_trips(s, tl_loops_of(s, nest, true)) *
           tl_total_trips(s, tl_loops_of(s, nest, false));
}

double tl_work_per_row(const tl_schedule *s, const tl_kernel_shape *shape)
{
    tl_loops rest = tl_loops_between(shape->loops, shape->row_loops, shape->loops.count);
    double work = tl_iteration_cost(s, shape->nest) * tl_total_trips(s, rest);
    for (int i = 0; i < shape->inner.count; i++)
        work += work_of(s, shape->inner.at[i]);
    return work;
}
