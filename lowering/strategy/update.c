/* Kernels that update their result in place. The loops that run in order stay serial, and the
 * others are shared out around them. */
#include "lowering/strategy/cpu/cpu.h"
#include "support/integer.h"

enum { BLOCK_THREADS = 256, UNROLLED_STEPS = 4 };

typedef struct update {
    tl_loops free, ordered;
    int fold_loop; /* the last loop of its one fold, or TL_NO_LOOP */
} update;

static void update_on_cpu(tl_schedule *s, update u, const tl_target *target)
{
    tl_nest nest = tl_nest_open(s->root);
    int64_t lanes = target->vector_bytes / 4;
    double work =
        tl_iteration_cost(s, 0) * tl_total_trips(s, u.ordered) * (double)tl_trips(s, u.fold_loop);
    /* A loop along the last axis gives vectors, unless it also decides the other indices. */
    int along = u.fold_loop == TL_NO_LOOP ? tl_last_loop(u.free) : TL_NO_LOOP;
    for (int axis = 0; along != TL_NO_LOOP && axis < nest.position.count; axis++)
        if (tl_depends_on(nest.position.at[axis], tl_schedule_range(s, along)) !=
            (axis == nest.position.count - 1))
            along = TL_NO_LOOP;
    u.free.count -= along != TL_NO_LOOP;
    work *= (double)tl_trips(s, along);

    tl_reorder_loops(s, tl_join_loops(s, u.free, tl_join_loops(s, u.ordered, TL_LOOPS(along))));
    if (u.ordered.count > 1 && tl_trips(s, tl_last_loop(u.ordered)) <= UNROLLED_STEPS &&
        tl_has_fixed_trips(s, TL_LOOPS(tl_last_loop(u.ordered))))
        tl_mark_loop(s, tl_last_loop(u.ordered), TL_LOOP_UNROLLED);
    int inner = along == TL_NO_LOOP ? u.fold_loop : along;
    tl_take_inner(s, inner, tl_min64(2 * lanes, tl_power_of_two_above(tl_trips(s, inner))),
                  TL_LOOP_VECTOR);
    tl_spread_over_tasks(s, u.free, work, target);
}

/* A thread takes each slice, or a block does if it has a fold to share. */
static void update_on_gpu(tl_schedule *s, update u, const tl_target *target)
{
    tl_reorder_loops(s, tl_join_loops(s, u.free, u.ordered));
    int slices = tl_fuse_loops(s, u.free);
    if (tl_trips(s, u.fold_loop) >= BLOCK_THREADS)
        tl_take_inner(s, u.fold_loop, BLOCK_THREADS, TL_LOOP_THREAD);
    else
        slices = tl_take_inner(s, slices, 2 * (int64_t)target->warp_threads, TL_LOOP_THREAD);
    tl_mark_loop(s, slices, TL_LOOP_PARALLEL);
}

void tl_schedule_update(tl_schedule *s, const tl_target *target)
{
    s->knobs = NULL; /* a tuner could not run the kernel twice on the same data */
    update u = {.fold_loop = TL_NO_LOOP};
    TL_EACH(range, tl_nest_open(s->root).loops)
        TL_PUSH(&s->ir->arena, tl_loop_role(range) ? &u.ordered : &u.free, (int)range->arg);
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    if (nests.count == 2)
        u.fold_loop = tl_last_loop(tl_loops_of(s, (int)nests.at[0]->arg, true));
    (target->is_gpu ? update_on_gpu : update_on_cpu)(s, u, target);
}
