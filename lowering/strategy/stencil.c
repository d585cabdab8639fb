/* A pipeline of stencils, in overlapping tiles:
 *
 *     parallel for tile of rows, tile of columns
 *       each earlier stage over its footprint        in L2, or in shared memory
 *       the last stage over the tile */
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/schedule/footprint.h"
#include "lowering/strategy/cpu/cpu.h"
#include "support/integer.h"

enum {
    UNROLLED_TAPS = 16,
    ROW_BYTES = 2048,
    FEWEST_ROWS = 16,
    MOST_ROWS = 128,
    GPU_ROWS = 16,
    GPU_COLUMNS = 64,
    GPU_THREADS = 256
};

/* The global nests under one, each before those that it reads. */
static tl_loops stages_under(tl_schedule *s, int nest)
{
    tl_loops stages = {0};
    tl_nodes nests = tl_nests_under(s->ir, tl_schedule_nest(s, nest));
    for (int i = nests.count - 2; i >= 0; i--)
        if (nests.at[i]->kind == TL_SPACE_OUTPUT)
            TL_PUSH(&s->ir->arena, &stages, (int)nests.at[i]->arg);
    return stages;
}

static int element_bytes(const tl_schedule *s, int nest)
{
    return tl_type_bytes(tl_nest_values(tl_schedule_nest(s, nest)).at[0]->type);
}

static void schedule_stage(tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    tl_nodes sources = tl_direct_sources(s->ir, tl_schedule_nest(s, nest));
    TL_EACH(fold, TL_ITEMS(sources)) {
        tl_loops taps = tl_loops_of(s, (int)fold->arg, true);
        for (int i = taps.count - 1;
             i >= 0 && tl_total_trips(s, tl_loops_between(taps, i, taps.count)) <= UNROLLED_TAPS;
             i--)
            tl_mark_loop(s, taps.at[i], TL_LOOP_UNROLLED);
    }
    if (target->is_gpu) {
        int all = tl_fuse_loops(s, loops);
        if (all != TL_NO_LOOP)
            tl_mark_loop(s, tl_split_loop(s, all, GPU_THREADS).inner, TL_LOOP_THREAD);
        return;
    }
    if (loops.count > 1 && tl_trips(s, tl_last_loop(loops)) <= TL_SHORT_AXIS)
        loops = tl_join_loops(
            s, tl_loops_between(loops, 0, loops.count - 2),
            TL_LOOPS(tl_fuse_loops(s, tl_loops_between(loops, loops.count - 2, loops.count))));
    tl_vectorize_last(
        s, &loops,
        tl_max64(target->vector_bytes / element_bytes(s, nest), TL_BUFFER_ALIGNMENT / 8));
}

/* On a CPU, rows are long enough to stream, and more stages need more of them to repay their halos.
 */
static void choose_tile(tl_schedule *s, tl_loops stages, double per_pixel, int64_t *rows,
                        int64_t *columns, const tl_target *target)
{
    int64_t bytes = 1;
    for (int i = 0; i < stages.count; i++)
        bytes = tl_max64(bytes, element_bytes(s, stages.at[i]));
    *columns = target->is_gpu ? GPU_COLUMNS
                              : tl_round_up(tl_max64(ROW_BYTES / bytes / (int64_t)per_pixel, 1),
                                            TL_BUFFER_ALIGNMENT);
    *rows = target->is_gpu ? GPU_ROWS
                           : tl_min64(FEWEST_ROWS * (1 + (int64_t)stages.count / 2), MOST_ROWS);
    *columns = tl_turn_knob(s, TL_KNOB_STRIP, *columns);
    *rows = tl_turn_knob(s, TL_KNOB_ROW_BLOCK, *rows);
}

/* Returns the loops inside a tile, and makes tasks of the others, of which `place` gets the last.
 */
static tl_loops cut_into_tiles(tl_schedule *s, int nest, tl_loops stages, int *place,
                               const tl_target *target)
{
    tl_loops loops = tl_loops_of(s, nest, false), inner = {0};
    int end = loops.count;
    while (end > 1 && tl_extent_of(tl_schedule_range(s, loops.at[end - 1]))->hi <= TL_SHORT_AXIS)
        end--;
    tl_loops whole = tl_loops_between(loops, end, loops.count);
    int64_t sides[2];
    choose_tile(s, stages, tl_total_trips(s, whole), &sides[0], &sides[1], target);
    sides[1] *= end == 1 ? sides[0] : 1;
    for (int i = end > 1 ? end - 2 : 0; i < end; i++) {
        int64_t length = tl_extent_of(tl_schedule_range(s, loops.at[i]))->hi;
        tl_split tile = tl_split_loop(s, loops.at[i], tl_min64(sides[i - end + 2], length));
        loops.at[i] = tile.outer;
        TL_PUSH(&s->ir->arena, &inner, tile.inner);
    }
    tl_loops tasks = tl_loops_between(loops, 0, end);
    inner = tl_join_loops(s, inner, whole);
    tl_reorder_loops(s, tl_join_loops(s, tasks, inner));
    for (int i = 0; (target->is_gpu || target->workers > 1) && i < tasks.count; i++)
        tl_mark_loop(s, tasks.at[i], TL_LOOP_PARALLEL);
    *place = tl_last_loop(tasks);
    return inner;
}

bool tl_tile_stencils(tl_schedule *s, int nest, const tl_target *target)
{
    tl_loops stages = stages_under(s, nest), moved = {0};
    if (!stages.count || !tl_loops_of(s, nest, false).count)
        return false;
    int place;
    tl_loops inner = cut_into_tiles(s, nest, stages, &place, target);
    tl_space space = target->is_gpu ? TL_SPACE_SHARED : TL_SPACE_SCRATCH;
    int64_t room = target->is_gpu ? target->shared_bytes / 4 : INT64_MAX;
    for (int i = 0; i < stages.count; i++) {
        tl_footprint box = tl_footprint_at(s, stages.at[i], place, space);
        int64_t bytes = tl_ix_product(s->ir, box.shape)->hi * element_bytes(s, stages.at[i]);
        if (!box.shape.count || bytes > room || (!target->is_gpu && bytes > 2 * target->l2_bytes))
            continue;
        room -= bytes;
        tl_compute_at(s, stages.at[i], place, space, TL_NO_LOOPS);
        TL_PUSH(&s->ir->arena, &moved, stages.at[i]);
    }
    schedule_stage(s, nest, inner, target);
    for (int i = 0; i < moved.count; i++)
        schedule_stage(s, moved.at[i], tl_loops_of(s, moved.at[i], false), target);
    return true;
}
