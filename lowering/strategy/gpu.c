/* Maps and reductions on a GPU. Neighbouring threads touch neighbouring vectors of 16 bytes. */
#include "ir/index.h"
#include "lowering/strategy/analysis.h"
#include "lowering/strategy/shape.h"
#include "support/integer.h"

#include <math.h>

enum {
    BLOCK_THREADS = 256,
    VECTORS_PER_THREAD = 4, /* of a row, before more threads share it */
    SUM_CHAIN = 256,        /* additions in a row, before rounding errors call for a fresh start */
    UNROLLED_TRIPS = 16
};

/* As many elements as fit 16 bytes, if the runs of the last loop keep them aligned. */
static int64_t vector_width(const tl_schedule *s, int nest, tl_loops loops, bool is_only_run,
                            const tl_target *target)
{
    if (!loops.count)
        return 1;
    tl_node *node = tl_schedule_nest(s, nest), *range = tl_schedule_range(s, tl_last_loop(loops));
    int widest =
        node->kind == TL_SPACE_OUTPUT ? tl_type_bytes(tl_nest_open(node).values.at[0]->type) : 1;
    tl_nodes parts = tl_local_nodes(s->ir, node);
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_READ && tl_depends_on(part, range) &&
            tl_type_bytes(part->type) > widest)
            widest = tl_type_bytes(part->type);
    int64_t width = target->vector_bytes / widest;

    if (is_only_run && loops.count == 1)
        return tl_min64(width, tl_power_of_two_above(tl_trips(s, loops.at[0])));
    return tl_gcd(width, tl_ix_multiple(tl_extent_of(range)));
}

/* Vectorises the last of some loops, and fuses what is left of them. */
static int flatten_around_vector(tl_schedule *s, tl_loops loops, int64_t width)
{
    if (loops.count)
        loops.at[loops.count - 1] = tl_take_inner(s, tl_last_loop(loops), width, TL_LOOP_VECTOR);
    return tl_fuse_loops(s, loops);
}

void tl_gpu_map(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    tl_loops loops = tl_coalesce(s, shape->loops);
    int flat = flatten_around_vector(s, loops, vector_width(s, shape->nest, loops, true, target));
    int64_t threads = BLOCK_THREADS;
    if (tl_has_fixed_trips(s, TL_LOOPS(flat)))
        threads = tl_min64(threads, tl_round_up(tl_trips(s, flat), target->warp_threads));
    tl_mark_loop(s, tl_take_inner(s, flat, threads, TL_LOOP_THREAD), TL_LOOP_PARALLEL);
}

void tl_gpu_columns(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    for (int i = 0; i < shape->inner.count; i++) {
        tl_loops folded = tl_loops_of(s, tl_block_sum(s, shape->inner.at[i], SUM_CHAIN), true);
        if (tl_has_fixed_trips(s, folded) && tl_total_trips(s, folded) <= UNROLLED_TRIPS)
            for (int j = 0; j < folded.count; j++)
                tl_mark_loop(s, folded.at[j], TL_LOOP_UNROLLED);
    }
    tl_gpu_map(s, shape, target);
}

/* A group of threads, from one to a whole block, takes each row. */
void tl_gpu_rows(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    bool one_row = shape->row_loops == 0;
    tl_loops rest =
        tl_coalesce(s, tl_loops_between(shape->loops, shape->row_loops, shape->loops.count));
    double longest = tl_total_trips(s, rest);
    for (int i = 0; i < shape->inner.count; i++)
        longest = fmax(longest, tl_total_trips(s, tl_loops_of(s, shape->inner.at[i], true)));
    int64_t group = one_row ? target->warp_threads : 1;
    /* Up to a warp, more threads only make the accesses wider. */
    while (group < BLOCK_THREADS &&
           4.0 * (double)(group * (group < target->warp_threads ? 1 : VECTORS_PER_THREAD)) <
               longest)
        group *= 2;

    for (int i = 0; i < shape->inner.count; i++) {
        int fold = shape->inner.at[i];
        int64_t width = vector_width(s, fold, tl_loops_of(s, fold, true), one_row, target);
        int block = tl_block_sum(s, fold, SUM_CHAIN * group * width);
        tl_take_inner(s, flatten_around_vector(s, tl_loops_of(s, block, true), width), group,
                      TL_LOOP_THREAD);
    }
    int64_t width = vector_width(s, shape->nest, rest, one_row, target);
    tl_take_inner(s, flatten_around_vector(s, rest, width), group, TL_LOOP_THREAD);

    int rows = tl_fuse_loops(s, tl_loops_between(shape->loops, 0, shape->row_loops));
    tl_mark_loop(s, tl_take_inner(s, rows, BLOCK_THREADS / group, TL_LOOP_THREAD),
                 TL_LOOP_PARALLEL);
}
