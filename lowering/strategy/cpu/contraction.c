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
#include "lowering/strategy/cpu/windows.h"
#include "support/integer.h"

enum { SHORT_EPILOGUE = 8 };

/* The loops over tiles and inside one, or a nest's copies of them. */
typedef struct tile_loops {
    int m, n, row, vector, lane;
} tile_loops;

static tile_loops copies_of(const tl_schedule *s, tile_loops t)
{
    return (tile_loops){tl_copy_of(s, t.m), tl_copy_of(s, t.n), tl_copy_of(s, t.row),
                        tl_copy_of(s, t.vector), tl_copy_of(s, t.lane)};
}

static void mark_tile(tl_schedule *s, tile_loops t, tl_loop_kind kind)
{
    tl_mark_loop(s, t.row, kind);
    tl_mark_loop(s, t.vector, kind);
    tl_mark_loop(s, t.lane, TL_LOOP_VECTOR);
}

/* The loops that the fold over registers runs in. */
typedef struct core {
    int nest, k;
    int panel_loop;   /* packing for one task happens inside this */
    tl_loops outside; /* the loops that tell panels apart, outermost first */
    tile_loops tile;
} core;

/* Makes tasks of the serial loops that lead a nest. */
static void spread_packing(tl_schedule *s, int nest, const tl_target *target)
{
    tl_loops loops = tl_loops_of(s, nest, false);
    int serial = 0;
    while (serial < loops.count &&
           tl_loop_kind_of(tl_schedule_range(s, loops.at[serial])) == TL_LOOP_SERIAL)
        serial++;
    double work = tl_total_trips(s, tl_loops_between(loops, serial, loops.count)) *
                  tl_iteration_cost(s, nest);
    if (tl_schedule_nest(s, nest)->kind == TL_SPACE_OUTPUT)
        tl_spread_over_tasks(s, tl_loops_between(loops, 0, serial), work, target);
}

static void pack_b(tl_schedule *s, const core *c, tl_operand_facts b, const tl_target *target)
{
    /* Each vector of weights has a run of its own, as memory serves several at once faster. */
    tl_loops runs = tl_join_loops(s, c->outside, TL_LOOPS(c->tile.n, c->tile.vector));
    bool fills_lines = tl_trips(s, c->tile.lane) * 4 >= TL_BUFFER_ALIGNMENT;
    int nest = b.is_constant ? tl_stage_operand(s, c->nest, b.which, TL_NO_LOOP, TL_SPACE_OUTPUT,
                                                fills_lines ? runs : c->outside)
                             : tl_stage_operand(s, c->nest, b.which, c->panel_loop,
                                                TL_SPACE_SCRATCH, TL_NO_LOOPS);
    tile_loops copy = copies_of(s, c->tile);
    int k = tl_copy_of(s, c->k);
    int64_t lanes = tl_trips(s, copy.lane);
    if (b.runs_along_k && !b.runs_across_k && tl_trips(s, k) >= lanes) {
        /* Square by square, each of which is then transposed in registers. */
        tl_reorder_loops(s, TL_LOOPS(copy.vector, k));
        tl_take_inner(s, k, lanes, TL_LOOP_UNROLLED);
        copy.vector = TL_NO_LOOP;
    } else if (!b.is_constant && b.is_plain && b.runs_across_k) {
        tl_reorder_loops(s, TL_LOOPS(k, copy.n));
    }
    mark_tile(s, copy, TL_LOOP_UNROLLED);
    if (b.is_constant)
        spread_packing(s, nest, target);
}

/* Once for all tasks where that can be, since each would pack the same rows for its few columns. */
static void pack_a(tl_schedule *s, const core *c, tl_operand_facts a, bool in_chain,
                   const tl_target *target)
{
    tl_loops axes = a.runs_along_k ? TL_LOOPS(c->tile.m, c->tile.row, c->k)
                                   : TL_LOOPS(c->tile.m, c->k, c->tile.row);
    int nest = tl_stage_operand(s, c->nest, a.which, in_chain ? c->panel_loop : TL_NO_LOOP,
                                in_chain ? TL_SPACE_SCRATCH : TL_SPACE_OUTPUT,
                                tl_join_loops(s, c->outside, axes));
    if (a.runs_along_k && tl_copy_of(s, c->k) != TL_NO_LOOP)
        tl_take_inner(s, tl_copy_of(s, c->k), target->vector_bytes / 4, TL_LOOP_VECTOR);
    else
        tl_mark_loop(s, tl_copy_of(s, c->tile.row), TL_LOOP_UNROLLED);
    spread_packing(s, nest, target);
}

/* Both operands are then packed as pairs, which a few rows repay only if the weights come packed.
 */
static void pack_terms_for_dot(tl_schedule *s, const tl_kernel_shape *shape,
                               const tl_target *target)
{
    int fold = shape->inner.at[0];
    tl_nest nest = tl_nest_open(tl_schedule_nest(s, fold));
    if (tl_may_use(target, tl_instruction_for(TL_UNIT_DOT, nest.combiner, nest.values)) &&
        (tl_trips(s, shape->m) > 2 * (int64_t)TL_MOST_ROWS ||
         tl_inspect_operand(s, fold, shape->n_operand, shape->n).is_constant))
        tl_pair_terms(s, tl_loops_of(s, fold, true).at[0]);
}

void tl_cpu_contraction(tl_schedule *s, const tl_kernel_shape *given, const tl_target *target)
{
    tl_kernel_shape arranged = *given, *shape = &arranged;
    int fold = shape->inner.at[0];
    int64_t taps = tl_arrange_windows(s, shape, target);
    bool in_place = taps > 0;
    pack_terms_for_dot(s, shape, target);
    tl_operand_facts a = tl_inspect_operand(s, fold, !shape->n_operand, shape->m),
                     b = tl_inspect_operand(s, fold, shape->n_operand, shape->n);
    tl_loops all = tl_join_loops(s, tl_loops_of(s, shape->nest, false), tl_loops_of(s, fold, true));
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
    tile_loops result = {m_tile.outer, n_tile.outer, m_tile.inner, vector.outer, vector.inner};
    tl_loops tasks = tl_join_loops(s, shape->batch, TL_LOOPS(n_block.outer, m_block.outer));
    tl_reorder_loops(
        s, tl_join_loops(s, tasks,
                         TL_LOOPS(result.m, result.n, result.row, result.vector, result.lane)));

    core c = {fold, TL_NO_LOOP, m_block.outer, tasks, result};
    tile_loops totals = {TL_NO_LOOP, TL_NO_LOOP, TL_NO_LOOP, TL_NO_LOOP, TL_NO_LOOP};
    if (size.splits_k) {
        tl_fold_into_tile(s, fold, m_block.outer, TL_SPACE_SCRATCH);
        c.tile = totals = copies_of(s, result);
        c.nest = tl_cut_fold(s, fold, size.k);
        c.panel_loop = tl_last_loop(tl_loops_of(s, fold, true));
        c.outside = tl_join_loops(s, tasks, tl_loops_of(s, fold, true));
    }
    c.k = tl_last_loop(tl_loops_of(s, c.nest, true));
    /* A tile loop of one trip has no copy, and then the loop around it marks the place as well. */
    int place = c.tile.n != TL_NO_LOOP   ? c.tile.n
                : c.tile.m != TL_NO_LOOP ? c.tile.m
                                         : c.panel_loop;
    tl_fold_into_tile(s, c.nest, place, TL_SPACE_PRIVATE);
    tile_loops registers = copies_of(s, c.tile);
    c.tile = (tile_loops){c.tile.m, c.tile.n, registers.row, registers.vector, registers.lane};

    mark_tile(s, registers, TL_LOOP_UNROLLED);
    if (size.packs_b)
        pack_b(s, &c, b, target);

    if (!a.is_plain || a.is_converted || (!in_place && !a.runs_along_k && !few_columns))
        pack_a(s, &c, a, shape->in_chain, target);

    if (taps > 1)
        tl_reorder_loops(s, TL_LOOPS(registers.row, c.k));
    if (in_place && tl_trips(s, c.k) <= (size.vectors <= 2 ? TL_UNROLLED_K : TL_UNROLLED_K / 2))
        tl_mark_loop(s, c.k, TL_LOOP_UNROLLED);

    mark_tile(s, totals, TL_LOOP_UNROLLED);
    /* Copies of a long epilogue cost more to compile than its trip through memory costs to run. */
    bool is_long = tl_iteration_cost(s, shape->nest) > SHORT_EPILOGUE;
    if (is_long && size.vectors == tl_power_of_two_above(size.vectors) && size.vectors <= 4) {
        result.lane = tl_fuse_loops(s, TL_LOOPS(result.vector, result.lane));
        result.vector = TL_NO_LOOP;
    }
    mark_tile(s, result, size.splits_k || is_long ? TL_LOOP_SERIAL : TL_LOOP_UNROLLED);
    for (int i = 0; parallel && i < tasks.count; i++)
        tl_mark_loop(s, tasks.at[i], TL_LOOP_PARALLEL);
}
