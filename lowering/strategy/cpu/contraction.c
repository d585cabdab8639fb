/* Contractions on a CPU.
 *
 *     parallel for batch, block of n, block of m
 *       for block of k                              only if k is long
 *         pack a panel of B                         stays in L2, or in L1; once if constant
 *         for tile of m                             these rows of A stay in L1
 *           for tile of n
 *             for k: registers += A[rows, k] * B[k, vectors]
 *       epilogue                                    straight from the registers, if k is one block
 *
 * B is the operand that uses n, whichever that is. */
#include "lowering/analysis/contraction.h"
#include "ir/loop/loop.h"
#include "lowering/strategy/cpu/packing.h"
#include "lowering/strategy/cpu/windows.h"
#include "support/integer.h"

enum { SHORT_EPILOGUE = 8, FEWEST_CHANNELS = 8 };

/* Floats are then packed as pairs, which a few rows repay only if the weights come packed. */
static bool suits_dot(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    int fold = shape->inner.at[0];
    tl_nest nest = tl_nest_open(tl_schedule_nest(s, fold));
    const tl_dot_instruction *row = tl_instruction_for(TL_UNIT_DOT, nest.combiner, nest.values);
    return row && tl_find_dot(target, row->operands, row->accuracy == TL_SATURATES_PAIRS) &&
           (row->sums == TL_I32 || tl_trips(s, shape->m) > 2 * (int64_t)TL_MOST_ROWS ||
            tl_inspect_operand(s, fold, shape->n_operand, shape->n).is_constant);
}

/* Several folded loops stay apart if the words of A lie whole along the last. */
static void take_terms_by_words(tl_schedule *s, tl_kernel_shape *shape)
{
    int fold = shape->inner.at[0];
    tl_loops depth = tl_loops_of(s, fold, true);
    bool has_words = tl_inspect_operand(s, fold, !shape->n_operand, shape->m).runs_along_k &&
                     tl_trips(s, tl_last_loop(depth)) % 2 == 0;
    tl_pair_terms(s, has_words ? tl_last_loop(depth) : tl_fuse_loops(s, depth));
    tl_node *dot = tl_nest_values(tl_schedule_nest(s, fold)).at[0];
    shape->n_operand = tl_depends_on(tl_right(dot), tl_schedule_range(s, shape->n));
}

/* The terms that share a packed word are unrolled. Gives the loop over words. */
static int unroll_fields(tl_schedule *s, int k)
{
    if (!tl_loop_divisor(s, k))
        return k;
    tl_split words = tl_unfuse_loop(s, k);
    tl_mark_loop(s, words.inner, TL_LOOP_UNROLLED);
    return words.outer;
}

/* A block of B should be one run of memory. Weights that come with the channels outside the taps,
 * where the fold has them inside, are therefore cut by channels. */
static int cut_into_blocks(tl_schedule *s, const tl_kernel_shape *shape, tl_operand_facts b,
                           int64_t length)
{
    int fold = shape->inner.at[0];
    tl_loops depth = tl_loops_of(s, fold, true), taps = tl_loops_between(depth, 0, depth.count - 1);
    if (!taps.count || b.is_constant || !b.is_plain)
        return tl_cut_fold(s, fold, length);
    int channel = tl_last_loop(depth);
    int64_t channels = tl_power_of_two_above(length / (int64_t)tl_total_trips(s, taps) + 1) / 2;
    tl_node *by_channel = tl_operand_stride(s, shape, b.which, channel);
    tl_node *by_tap = tl_operand_stride(s, shape, b.which, taps.at[0]);
    if (channels < FEWEST_CHANNELS || !by_channel || !by_tap || by_channel->lo <= by_tap->hi)
        return tl_cut_fold(s, fold, length);
    tl_reorder_loops(s,
                     tl_join_loops(s, TL_LOOPS(tl_split_loop(s, channel, channels).outer), taps));
    return tl_rfactor(s, taps.at[0]);
}

/* After a fold has been given a private tile: its copies of the loops inside that. */
static tl_tile_loops hold_in_registers(tl_schedule *s, tl_tile_loops tile)
{
    tl_tile_loops own = tl_copies_of_tile(s, tile);
    tl_mark_tile(s, own, TL_LOOP_UNROLLED);
    return (tl_tile_loops){tile.m, tile.n, own.row, own.vector, own.lane};
}

void tl_cpu_contraction(tl_schedule *s, const tl_kernel_shape *given, const tl_target *target)
{
    tl_kernel_shape arranged = *given, *shape = &arranged;
    int fold = shape->inner.at[0], blocks = shape->inner.count > 1 ? shape->inner.at[1] : -1;
    if (suits_dot(s, shape, target))
        take_terms_by_words(s, shape);
    int64_t taps = tl_arrange_windows(s, shape, target);
    bool in_place = taps > 0;
    tl_operand_facts a = tl_inspect_operand(s, fold, !shape->n_operand, shape->m),
                     b = tl_inspect_operand(s, fold, shape->n_operand, shape->n);
    tl_loops all = tl_join_loops(s, tl_loops_of(s, shape->nest, false), tl_loops_of(s, fold, true));
    all = blocks < 0 ? all : tl_join_loops(s, all, tl_loops_of(s, blocks, true));
    bool parallel =
        target->workers > 1 && (!tl_has_fixed_trips(s, all) ||
                                tl_total_trips(s, all) >= (double)target->costs->parallel_work);
    tl_blocking size =
        tl_choose_blocking(s, shape, b, tl_max64(taps, 1), parallel ? target->workers : 1, target);

    bool few_columns = tl_trips(s, shape->n) <= 4 * size.vectors * size.lanes;

    tl_split m_block = tl_split_loop(s, shape->m, size.m_tiles * size.rows);
    tl_split m_tile = tl_split_loop(s, m_block.inner, size.rows);
    tl_split n_block = tl_split_loop(s, shape->n, size.n_tiles * size.vectors * size.lanes);
    tl_split n_tile = tl_split_loop(s, n_block.inner, size.vectors * size.lanes);
    tl_split vector = tl_split_loop(s, n_tile.inner, size.lanes);
    tl_tile_loops result = {m_tile.outer, n_tile.outer, m_tile.inner, vector.outer, vector.inner};
    tl_loops tasks = tl_join_loops(s, shape->batch, TL_LOOPS(n_block.outer, m_block.outer));
    tl_reorder_loops(
        s, tl_join_loops(s, tasks,
                         TL_LOOPS(result.m, result.n, result.row, result.vector, result.lane)));

    tl_core c = {fold, TL_NO_LOOP, tl_last_loop(tasks), tasks, result};
    tl_tile_loops totals = {TL_NO_LOOP, TL_NO_LOOP, TL_NO_LOOP, TL_NO_LOOP, TL_NO_LOOP};
    if (size.splits_k) {
        tl_fold_into_tile(s, fold, c.panel_loop, TL_SPACE_SCRATCH);
        c.tile = totals = tl_copies_of_tile(s, result);
        c.nest = cut_into_blocks(s, shape, b, size.k);
        c.panel_loop = tl_last_loop(tl_loops_of(s, fold, true));
        c.outside = tl_join_loops(s, tasks, tl_loops_of(s, fold, true));
    }
    c.k = tl_last_loop(tl_loops_of(s, c.nest, true));
    /* A tile loop of one trip has no copy, and then the loop around it marks the place as well. */
    int place = c.tile.n != TL_NO_LOOP   ? c.tile.n
                : c.tile.m != TL_NO_LOOP ? c.tile.m
                                         : c.panel_loop;
    if (blocks >= 0) {
        tl_fold_into_tile(s, blocks, place, TL_SPACE_PRIVATE);
        c.tile = hold_in_registers(s, c.tile);
        tl_pack_constants(s, &(tl_core){blocks, .outside = c.outside, .tile = c.tile}, target);
        place = tl_last_loop(tl_loops_of(s, blocks, true));
    }
    tl_fold_into_tile(s, c.nest, place, TL_SPACE_PRIVATE);
    c.tile = hold_in_registers(s, c.tile);

    if (b.is_decoded) {
        c.k = unroll_fields(s, c.k);
        tl_pack_constants(s, &c, target);
    } else if (size.packs_b) {
        tl_pack_b(s, &c, b, target);
    }
    if (!a.is_plain || a.is_converted || (!in_place && !a.runs_along_k && !few_columns))
        tl_pack_a(s, &c, a, shape->in_chain, target);

    if (taps > 1)
        tl_reorder_loops(s, TL_LOOPS(c.tile.row, c.k));
    if (in_place && tl_trips(s, c.k) <= (size.vectors <= 2 ? TL_UNROLLED_K : TL_UNROLLED_K / 2))
        tl_mark_loop(s, c.k, TL_LOOP_UNROLLED);

    tl_mark_tile(s, totals, TL_LOOP_UNROLLED);
    /* Copies of a long epilogue cost more to compile than its trip through memory costs to run. */
    bool is_long = tl_iteration_cost(s, shape->nest) > SHORT_EPILOGUE;
    if (is_long && size.vectors == tl_power_of_two_above(size.vectors) && size.vectors <= 4) {
        result.lane = tl_fuse_loops(s, TL_LOOPS(result.vector, result.lane));
        result.vector = TL_NO_LOOP;
    }
    tl_mark_tile(s, result, size.splits_k || is_long ? TL_LOOP_SERIAL : TL_LOOP_UNROLLED);
    for (int i = 0; parallel && i < tasks.count; i++)
        tl_mark_loop(s, tasks.at[i], TL_LOOP_PARALLEL);
}
