/* Folds across memory on a CPU, of which each lane does its own. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/strategy/cpu/cpu.h"
#include "support/integer.h"

enum {
    WINDOW_TRIPS = 64, /* a fold this short stays inside the vector loop */
    WINDOWS_ABREAST = 4,
    UNROLLED_TRIPS = 16,
    LONG_FORMULA = 16,
    STRIP_ROWS = 8 /* read side by side, and folded in a register before the strip is updated */
};

/* Whether the windows of neighbouring results along a loop overlap. */
static bool windows_overlap(const tl_schedule *s, int fold, int loop)
{
    tl_nest nest = tl_nest_open(tl_schedule_nest(s, fold));
    tl_nodes reads = tl_parameter_reads(s->ir, &nest);
    int tap = tl_last_loop(tl_loops_of(s, fold, true));
    TL_EACH(read, tap == TL_NO_LOOP ? TL_NO_NODES : TL_ITEMS(reads)) {
        tl_node *step = tl_read_stride(s, read, loop), *gap = tl_read_stride(s, read, tap);
        tl_node *taps = step && gap && gap->lo > 0 ? tl_ix_exact_quotient(s->ir, step, gap) : NULL;
        bool is_dilated = step && gap && step->lo > 0 && gap->lo > step->hi &&
                          gap->hi < WINDOWS_ABREAST * step->lo;
        if (is_dilated || (taps && taps->lo > 0 && taps->hi < tl_trips(s, tap)))
            return true;
    }
    return false;
}

/* Folds several windows at once, so that they share their loads. `loops` lie around the vector. */
static int64_t jam_windows(tl_schedule *s, int fold, tl_loops *loops, int lane)
{
    int pixel = loops->count > 1 ? loops->at[loops->count - 2] : TL_NO_LOOP;
    if (pixel == TL_NO_LOOP || !windows_overlap(s, fold, pixel))
        return 1;
    int64_t trips = tl_trips(s, pixel);
    int64_t abreast =
        trips <= 2 * (int64_t)WINDOWS_ABREAST && tl_has_fixed_trips(s, TL_LOOPS(pixel))
            ? trips
            : WINDOWS_ABREAST;
    tl_split pixels = tl_split_loop(s, pixel, abreast);
    int vector = tl_last_loop(*loops);
    loops->at[loops->count - 2] = pixels.outer;
    tl_reorder_loops(s, TL_LOOPS(vector, pixels.inner));
    tl_fold_into_tile(s, fold, vector == TL_NO_LOOP ? pixels.outer : vector, TL_SPACE_PRIVATE);
    int own = tl_copy_of(s, pixels.inner);
    tl_reorder_loops(s, TL_LOOPS(own, tl_last_loop(tl_loops_of(s, fold, true))));
    tl_mark_loop(s, own, TL_LOOP_UNROLLED);
    tl_mark_loop(s, tl_copy_of(s, lane), TL_LOOP_VECTOR);
    tl_mark_loop(s, pixels.inner, TL_LOOP_UNROLLED);
    return abreast;
}

/* Pools, depthwise convolutions, short rows: each vector of results runs its folds in registers. */
static void fold_in_windows(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    double work = tl_work_per_row(s, shape);
    for (int i = 0; i < shape->inner.count; i++) {
        tl_loops folded = tl_loops_of(s, shape->inner.at[i], true);
        for (int first = folded.count - 1;
             first >= 0 &&
             tl_total_trips(s, tl_loops_between(folded, first, folded.count)) <= UNROLLED_TRIPS;
             first--)
            tl_mark_loop(s, folded.at[first], TL_LOOP_UNROLLED);
    }
    tl_loops loops = tl_lengthen(s, shape->loops);
    int64_t width = tl_vectorize_last(s, &loops, tl_lanes_of(target));
    if (shape->inner.count == 1 && width > 1 && !shape->in_chain)
        width *= jam_windows(s, shape->inner.at[0], &loops,
                             tl_last_loop(tl_loops_of(s, shape->nest, false)));
    tl_spread_over_tasks(s, loops, (double)width * work, target);
}

static void mark_tile(tl_schedule *s, tl_split tile, tl_space space)
{
    tl_mark_loop(s, tile.outer, space == TL_SPACE_PRIVATE ? TL_LOOP_UNROLLED : TL_LOOP_SERIAL);
    tl_mark_loop(s, tile.inner, TL_LOOP_VECTOR);
}

static tl_split copy_of_tile(const tl_schedule *s, tl_split tile)
{
    return (tl_split){tl_copy_of(s, tile.outer), tl_copy_of(s, tile.inner)};
}

/* Whether some read moves both with the fold and with a loop over its results. */
static bool reads_a_matrix(const tl_schedule *s, int fold, int loop)
{
    tl_nest nest = tl_nest_open(tl_schedule_nest(s, fold));
    tl_nodes reads = tl_reads_in(s->ir, tl_ir_tuple(s->ir, nest.values));
    TL_EACH(read, TL_ITEMS(reads))
        TL_EACH(range, nest.loops)
            if (tl_depends_on(read, range) && tl_depends_on(read, tl_schedule_range(s, loop)))
                return true;
    return false;
}

/* Keeps a strip of results in L1, so that memory is read in long runs. */
static void fold_in_strips(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    double work = tl_work_per_row(s, shape);
    tl_loops loops = tl_lengthen(s, shape->loops);
    int j = tl_last_loop(loops);
    int64_t width = tl_width_for(s, j, tl_lanes_of(target)),
            vectors = tl_div_up(tl_trips(s, j), width);
    int64_t strips = tl_div_up(vectors * target->vector_bytes,
                               tl_turn_knob(s, TL_KNOB_STRIP, target->l1_bytes / 4));
    if (tl_least_trips(s, tl_loops_between(loops, 0, loops.count - 1)) < target->workers &&
        vectors > TL_REGISTER_VECTORS)
        strips = tl_round_up(strips, target->workers);
    vectors = tl_div_up(vectors, strips);
    /* A long formula waits for no memory, and needs the registers itself. */
    if (tl_iteration_cost(s, shape->inner.at[0]) > LONG_FORMULA &&
        !reads_a_matrix(s, shape->inner.at[0], j))
        vectors = tl_min64(vectors, 2);
    tl_space space = vectors <= TL_REGISTER_VECTORS ? TL_SPACE_PRIVATE : TL_SPACE_SCRATCH;

    tl_split strip = tl_split_loop(s, j, vectors * width),
             tile = tl_split_loop(s, strip.inner, width);
    for (int i = 0; i < shape->inner.count; i++) {
        int fold = shape->inner.at[i];
        tl_fold_into_tile(s, fold, strip.outer, space);
        tl_split total = copy_of_tile(s, tile), partial = total;
        int block = tl_block_sum(s, fold, target->costs->sum_chain);
        if (block != fold) {
            tl_fold_into_tile(s, block, tl_last_loop(tl_loops_of(s, fold, true)), space);
            partial = copy_of_tile(s, total);
        }
        int k = tl_last_loop(tl_loops_of(s, block, true));
        if (space == TL_SPACE_SCRATCH && tl_trips(s, k) >= STRIP_ROWS) {
            tl_split rows = tl_split_loop(s, k, STRIP_ROWS);
            tl_reorder_loops(s, TL_LOOPS(partial.outer, rows.inner));
            tl_mark_loop(s, rows.inner, TL_LOOP_UNROLLED);
        }
        mark_tile(s, partial, space);
        mark_tile(s, total, space);
    }
    mark_tile(s, tile, space);
    loops.at[loops.count - 1] = strip.outer;
    tl_spread_over_tasks(s, loops, (double)(vectors * width) * work, target);
}

void tl_cpu_columns(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    bool are_short = true;
    for (int i = 0; i < shape->inner.count; i++) {
        tl_loops folded = tl_loops_of(s, shape->inner.at[i], true);
        are_short &= tl_has_fixed_trips(s, folded) && tl_total_trips(s, folded) <= WINDOW_TRIPS;
    }
    (are_short ? fold_in_windows : fold_in_strips)(s, shape, target);
}
