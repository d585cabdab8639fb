/* Maps and reductions on a GPU. Neighbouring threads touch neighbouring vectors of 16 bytes. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/strategy/gpu/gpu.h"
#include "support/integer.h"

#include <math.h>

enum {
    BLOCK_THREADS = 256,
    VECTORS_PER_THREAD = 4, /* of a row, before more threads share it */
    UNROLLED_TRIPS = 16,
    KEPT_PER_THREAD = 32, /* elements of a row that stays in registers */
    TRANSPOSE_TILE = 64,
    SHORTEST_TRANSPOSE = 16,
    MOST_TRANSPOSES = 2
};

static bool is_in_registers(const tl_node *tensor)
{
    return tensor->op == TL_IR_TILE && tl_tile_nest(tensor)->kind == TL_SPACE_SCRATCH;
}

/* As many elements as fit 16 bytes, if the runs of the last loop keep them aligned. */
static int64_t vector_width(const tl_schedule *s, int nest, tl_loops loops, bool is_only_run,
                            const tl_target *target)
{
    if (!loops.count)
        return 1;
    tl_node *node = tl_schedule_nest(s, nest), *range = tl_schedule_range(s, tl_last_loop(loops));
    int widest = 1;
    TL_EACH(value, node->kind == TL_SPACE_OUTPUT ? tl_nest_values(node) : TL_NO_NODES)
        widest = (int)tl_max64(widest, tl_type_bytes(value->type));
    tl_nodes parts = tl_local_nodes(s->ir, node);
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_READ && tl_depends_on(part, range) &&
            !is_in_registers(tl_read_tensor(part)) && tl_type_bytes(part->type) > widest)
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

/* The number of a read that runs along loop i and strides across loop j, or -1. */
static int find_transposed_read(const tl_schedule *s, int nest, int i, int j)
{
    tl_nest reader = tl_nest_open(tl_schedule_nest(s, nest));
    tl_nodes reads = tl_parameter_reads(s->ir, &reader);
    for (int read = 0; read < reads.count; read++) {
        tl_motion down = tl_motion_of(s, reads.at[read], i);
        if (down.contiguous && !down.scattered && tl_motion_of(s, reads.at[read], j).scattered)
            return read;
    }
    return -1;
}

/* A block reads a square in its own order, and turns it in shared memory. Rows there are an odd
 * number of words apart, so that both directions spread over the banks. */
static bool transpose_through_shared(tl_schedule *s, int nest, tl_loops loops,
                                     const tl_target *target)
{
    int j = tl_last_loop(loops), at = loops.count - 2;
    while (at >= 0 && (tl_trips(s, loops.at[at]) < SHORTEST_TRANSPOSE ||
                       find_transposed_read(s, nest, loops.at[at], j) < 0))
        at--;
    if (at < 0 || tl_trips(s, j) < SHORTEST_TRANSPOSE)
        return false;
    int64_t side = tl_turn_knob(s, TL_KNOB_TRANSPOSE_TILE, TRANSPOSE_TILE),
            width = vector_width(s, nest, loops, false, target);
    int64_t height = tl_min64(side, tl_power_of_two_above(tl_trips(s, loops.at[at]))),
            length = tl_min64(side, tl_power_of_two_above(tl_trips(s, j)));
    tl_split rows = tl_split_loop(s, loops.at[at], height), columns = tl_split_loop(s, j, length);
    loops.at[at] = rows.outer;
    loops.at[loops.count - 1] = columns.outer;
    tl_reorder_loops(s, tl_join_loops(s, loops, TL_LOOPS(rows.inner, columns.inner)));

    for (int read, n = 0; n < MOST_TRANSPOSES &&
                          (read = find_transposed_read(s, nest, rows.inner, columns.inner)) >= 0;
         n++) {
        int tile = tl_stage_read(s, nest, read, columns.outer, TL_SPACE_SHARED,
                                 TL_LOOPS(columns.inner, rows.inner));
        tl_copy_together(s, tile, TL_LOOPS(columns.inner), TL_LOOPS(rows.inner), 4, BLOCK_THREADS,
                         target);
        if (tl_tile_bytes(s, tile) > target->shared_bytes / 3)
            break;
    }
    int flat =
        flatten_around_vector(s, TL_LOOPS(rows.inner, columns.inner), tl_min64(width, length));
    tl_mark_loop(s, tl_take_inner(s, flat, BLOCK_THREADS, TL_LOOP_THREAD), TL_LOOP_UNROLLED);
    for (int i = 0; i < loops.count; i++)
        tl_mark_loop(s, loops.at[i], TL_LOOP_PARALLEL);
    return true;
}

void tl_gpu_map(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    tl_loops loops = tl_coalesce(s, shape->loops);
    if (!shape->inner.count && transpose_through_shared(s, shape->nest, loops, target))
        return;
    int flat = flatten_around_vector(s, loops, vector_width(s, shape->nest, loops, true, target));
    int64_t threads = BLOCK_THREADS;
    if (tl_has_fixed_trips(s, TL_LOOPS(flat)))
        threads = tl_min64(threads, tl_round_up(tl_trips(s, flat), target->warp_threads));
    tl_mark_loop(s, tl_take_inner(s, flat, threads, TL_LOOP_THREAD), TL_LOOP_PARALLEL);
}

void tl_gpu_columns(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    for (int i = 0; i < shape->inner.count; i++) {
        tl_loops folded =
            tl_loops_of(s, tl_block_sum(s, shape->inner.at[i], target->costs->sum_chain), true);
        if (tl_has_fixed_trips(s, folded) && tl_total_trips(s, folded) <= UNROLLED_TRIPS)
            for (int j = 0; j < folded.count; j++)
                tl_mark_loop(s, folded.at[j], TL_LOOP_UNROLLED);
    }
    tl_gpu_map(s, shape, target);
}

/* The loops by which a nest of a row kernel passes over its row. */
static tl_loops pass_of(tl_schedule *s, const tl_kernel_shape *shape, int nest)
{
    if (nest == shape->nest)
        return tl_loops_between(shape->loops, shape->row_loops, shape->loops.count);
    return tl_loops_of(s, nest, tl_nest_open(tl_schedule_nest(s, nest)).combiner != NULL);
}

/* Whether all passes are alike, and each reads a row's tiles just where it is itself. Then a thread
 * meets the same elements in all of them. */
static bool passes_agree(tl_schedule *s, const tl_kernel_shape *shape, tl_loops nests)
{
    tl_ir *ir = s->ir;
    tl_node *length = NULL;
    for (int i = 0; i < nests.count; i++) {
        tl_list ranges = tl_ranges_of(s, pass_of(s, shape, nests.at[i])),
                extents = tl_ir_extents(ir, ranges);
        if (length && length != tl_ix_product(ir, extents))
            return false;
        length = tl_ix_product(ir, extents);
        tl_node *values = tl_ir_tuple(ir, tl_nest_open(tl_schedule_nest(s, nests.at[i])).values);
        tl_nodes parts = tl_ir_postorder(ir, values, tl_ir_outside_tensors, NULL);
        TL_EACH(part, TL_ITEMS(parts))
            if (part->op == TL_IR_READ && is_in_registers(tl_read_tensor(part)) &&
                tl_ix_flatten(ir, tl_dims(tl_read_tensor(part)), tl_read_position(part)) !=
                    tl_ix_flatten(ir, extents, ranges))
                return false;
    }
    return length && length->hi <= 2 * (int64_t)BLOCK_THREADS * KEPT_PER_THREAD;
}

/* Keeps the rows that fusion made tiles of in registers, or else computes them anew in each pass.
 * Returns whether any is kept, and leaves the nests that remain. */
static bool keep_rows(tl_schedule *s, const tl_kernel_shape *shape, tl_loops *nests)
{
    bool agree = passes_agree(s, shape, *nests), any = false;

    for (int i = 0; i < nests->count; i++) {
        if (tl_schedule_nest(s, nests->at[i])->kind != TL_SPACE_SCRATCH)
            continue;
        any = true;
        if (!agree) {
            tl_inline_nest(s, nests->at[i]);
            nests->at[i] = TL_NO_LOOP;
        }
    }
    *nests = tl_join_loops(s, *nests, TL_NO_LOOPS);
    return agree && any;
}

static int64_t threads_for_row(const tl_schedule *s, double length, bool is_kept, bool is_only_row,
                               const tl_target *target)
{
    int64_t group = is_only_row ? target->warp_threads : 1;
    /* Up to a warp, more threads only make the accesses wider. */
    while (group < BLOCK_THREADS &&
           4.0 * (double)(group * (group < target->warp_threads ? 1 : VECTORS_PER_THREAD)) < length)
        group *= 2;
    while (is_kept && (double)(group * KEPT_PER_THREAD) < length)
        group *= 2;
    return group < target->warp_threads
               ? group
               : tl_max64(tl_turn_knob(s, TL_KNOB_ROW_THREADS, group), target->warp_threads);
}

/* A group of threads, from one to a whole block, takes each row. */
void tl_gpu_rows(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    bool is_only_row = shape->row_loops == 0;
    tl_loops nests = tl_join_loops(s, shape->inner, TL_LOOPS(shape->nest));
    bool is_kept = keep_rows(s, shape, &nests);

    tl_loops *passes = TL_NEW(&s->ir->arena, tl_loops, nests.count);
    int64_t *widths = TL_NEW(&s->ir->arena, int64_t, nests.count), narrowest = INT64_MAX;
    double longest = 0;
    for (int i = 0; i < nests.count; i++) {
        passes[i] = tl_coalesce(s, pass_of(s, shape, nests.at[i]));
        widths[i] = vector_width(s, nests.at[i], passes[i], is_only_row, target);
        narrowest = tl_min64(narrowest, widths[i]);
        longest = fmax(longest, tl_total_trips(s, passes[i]));
    }
    int64_t group = threads_for_row(s, longest, is_kept, is_only_row, target);

    for (int i = 0; i < nests.count; i++) {
        int64_t width = is_kept ? narrowest : widths[i];
        if (tl_nest_open(tl_schedule_nest(s, nests.at[i])).combiner)
            passes[i] = tl_loops_of(
                s, tl_block_sum(s, nests.at[i], target->costs->sum_chain * group * width), true);
        int rest =
            tl_take_inner(s, flatten_around_vector(s, passes[i], width), group, TL_LOOP_THREAD);
        if (is_kept)
            tl_mark_loop(s, rest, TL_LOOP_UNROLLED);
    }

    int rows = tl_fuse_loops(s, tl_loops_between(shape->loops, 0, shape->row_loops));
    tl_mark_loop(s, tl_take_inner(s, rows, tl_max64(BLOCK_THREADS / group, 1), TL_LOOP_THREAD),
                 TL_LOOP_PARALLEL);
}
