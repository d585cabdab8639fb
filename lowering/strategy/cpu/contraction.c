/* Contractions on a CPU.
 *
 *     parallel for batch, block of n, block of m
 *       for block of k                              only if k is long
 *         pack a panel of B                         stays in L2; once if constant
 *         for tile of m                             these rows of A stay in the first
 *           for tile of n
 *             for k: registers += A[rows, k] * B[k, vectors]
 *       epilogue                                    straight from the registers, if k is one block
 *
 * B is the operand that uses n, whichever that is. */
#include "lowering/analysis/contraction.h"
#include "ir/core/build.h"
#include "ir/index/index.h"
#include "lowering/analysis/cost.h"
#include "lowering/analysis/estimate.h"
#include "lowering/strategy/cpu/cpu.h"
#include "support/integer.h"

#include <math.h>

enum {
    LONGEST_K_BLOCK = 1024,
    ROWS_IN_PLACE = 16,
    LONG_ROW_BYTES = 1024,
    SHORT_EPILOGUE = 8,
    UNROLLED_K = 7,
    FEW_ROWS = 32,
    ROWS_APART = 6, /* that have addresses of their own */
    MOST_ROWS = 12,
    MOST_VECTORS = 8,
    MOST_BLOCKS = 64
};

typedef struct blocking {
    int64_t lanes, vectors, rows; /* the register tile */
    int64_t taps;                 /* rows of B that it holds at once */
    int64_t m_tiles, n_tiles;     /* in a task */
    int64_t m_cuts;               /* the ways to divide m that are tried */
    int64_t k;                    /* in a block */
    bool splits_k, packs_b;
} blocking;

/* The loops over tiles and inside one, or a nest's copies of them. */
typedef struct tile_loops {
    int m, n, row, vector, lane;
} tile_loops;

typedef struct operand {
    int which;
    bool is_constant;
    bool is_plain;     /* one read that needs no mask, and moves steadily with k */
    bool is_converted; /* which is cheap for a vector, and not for a scalar */
    bool runs_along_k, runs_across_k;
} operand;

static operand inspect(tl_schedule *s, int fold, int which, int across)
{
    tl_ir *ir = s->ir;
    tl_node *value = tl_nest_open(tl_schedule_nest(s, fold)).values.at[0]->src[which];
    tl_loops depth = tl_loops_of(s, fold, true);
    operand result = {
        .which = which, .is_constant = value->is_constant, .is_converted = value->op == TL_IR_CAST};
    value = result.is_converted ? tl_operand(value) : value;
    result.is_plain = value->op == TL_IR_READ;
    if (result.is_plain) {
        tl_node *offset =
            tl_ix_flatten(ir, tl_dims(tl_read_tensor(value)), tl_read_position(value));
        tl_node *inside = tl_ir_inside(ir, tl_read_tensor(value), tl_read_position(value));
        /* Rows past the end of a split are no concern: they are peeled off with their masks. */
        tl_nest result_nest = tl_nest_open(tl_schedule_owner(s, across));
        result.is_plain =
            tl_is_value(inside, true) ||
            tl_list_find(tl_ir_concat(ir, result_nest.guards, result_nest.hints), inside) >= 0;
        TL_EACH(range, tl_ranges_of(s, depth))
            result.is_plain &= tl_ix_stride(ir, offset, range) != NULL;
    }
    result.runs_along_k = !tl_motion_of(s, value, tl_last_loop(depth)).scattered;
    result.runs_across_k = !tl_motion_of(s, value, across).scattered;
    return result;
}

/* How far an operand moves with a loop; NULL if it is no read, or moves unsteadily. */
static tl_node *stride_of(const tl_schedule *s, const tl_kernel_shape *shape, int which, int loop)
{
    tl_node *value = tl_nest_open(tl_schedule_nest(s, shape->inner.at[0])).values.at[0]->src[which];
    return value->op == TL_IR_READ ? tl_read_stride(s, value, loop) : NULL;
}

static tl_node *stride_of_a(const tl_schedule *s, const tl_kernel_shape *shape, int loop)
{
    return stride_of(s, shape, !shape->n_operand, loop);
}

/* The largest piece of an even division into pieces of at most `limit`. */
static int64_t even_piece(int64_t total, int64_t limit)
{
    return tl_div_up(total, tl_div_up(total, tl_max64(limit, 1)));
}

/* As many accumulators as leave room for one row of B, an element of A and, without FMA, a product.
 */
static void choose_registers(tl_schedule *s, blocking *b, int64_t m, int64_t n,
                             const tl_target *target)
{
    int64_t free = target->vector_registers - 1 - !target->has_fma;
    b->lanes = tl_min64(b->lanes, tl_power_of_two_above(n));
    b->vectors = tl_min64(tl_max64(target->vector_registers / 8, free / (m + 1)), MOST_VECTORS);
    b->vectors = tl_min64(tl_turn_knob(s, TL_KNOB_TILE_VECTORS, b->vectors), free / 2);
    b->vectors = even_piece(tl_div_up(n, b->lanes), b->vectors);
    b->rows = even_piece(
        m, tl_max64(tl_min64((free + 1 - b->taps) / b->vectors - b->taps, MOST_ROWS), 1));
}

/* Tries ways to cut the tiles into tasks. Costs are in cycles for each k. */
static void choose_tasks(blocking *b, double batch, int64_t m_limit, int64_t n_limit,
                         double packing, int workers)
{
    int64_t m_tiles = b->m_tiles, n_tiles = b->n_tiles;
    double multiply = (double)(b->rows * b->vectors) / 2, stream_a = (double)b->rows / 4,
           least = INFINITY;
    for (int64_t n_cuts = 0; n_cuts < MOST_BLOCKS; n_cuts++) {
        for (int64_t m_cuts = 0; m_cuts < b->m_cuts; m_cuts++) {
            int64_t m = tl_div_up(m_tiles, tl_div_up(m_tiles, m_limit) + m_cuts);
            int64_t n = tl_div_up(n_tiles, tl_div_up(n_tiles, n_limit) + n_cuts);
            double tasks = batch * (double)tl_div_up(m_tiles, m) * (double)tl_div_up(n_tiles, n);
            double task = multiply * (double)(m * n) + packing * (double)(n * b->vectors) +
                          stream_a * (double)m;
            double time = tl_finishing_time(tasks, task, workers);
            if (time < least) {
                least = time;
                b->m_tiles = m;
                b->n_tiles = n;
            }
        }
    }
}

/* How much of a fold goes into a block, if L1 has `room` for so much. A long loop is cut so as to
 * leave a third for A, and short ones are taken whole. */
static int64_t block_in_l1(const tl_schedule *s, tl_loops depth, int64_t room)
{
    int64_t block = tl_trips(s, tl_last_loop(depth));
    if (block > room)
        return even_piece(block, room * 2 / 3);
    for (int i = depth.count - 2; i >= 0 && block * tl_trips(s, depth.at[i]) <= room; i--)
        block *= tl_trips(s, depth.at[i]);
    return block < room / 4 ? room : block;
}

static blocking choose_blocking(tl_schedule *s, const tl_kernel_shape *shape, operand b_side,
                                int64_t taps, int workers, const tl_target *target)
{
    tl_loops depth = tl_loops_of(s, shape->inner.at[0], true);
    int64_t m = tl_trips(s, shape->m), n = tl_trips(s, shape->n),
            k = (int64_t)tl_total_trips(s, depth);
    int bytes =
        tl_type_bytes(tl_nest_open(tl_schedule_nest(s, shape->inner.at[0])).values.at[0]->type);
    blocking b = {.taps = taps, .lanes = target->vector_bytes / tl_max64(bytes, 4)};
    choose_registers(s, &b, m, n, target);
    if (depth.count > 1 && !stride_of_a(s, shape, shape->m))
        b.rows = even_piece(m, tl_min64(b.rows, ROWS_APART + 2));
    /* Tasks must be many enough at the least size, and a greater one just makes more of them. */
    int64_t least_m = (int64_t)tl_least_trips(s, TL_LOOPS(shape->m));
    bool counts_on_m = least_m == m || least_m >= FEW_ROWS;
    b.m_tiles = tl_div_up(counts_on_m ? least_m : tl_min64(m, TL_TYPICAL_SYMBOL), b.rows);
    b.m_cuts = counts_on_m ? MOST_BLOCKS : 1;
    b.n_tiles = tl_div_up(n, b.vectors * b.lanes);

    bool fixed_k = tl_has_fixed_trips(s, depth);
    int64_t row_bytes = b.vectors * b.lanes * bytes;
    int64_t k_block = tl_min64(target->l2_bytes / 8 / row_bytes, LONGEST_K_BLOCK);
    /* Weights that are long in k go through L1 a block at a time, which spares L2 most of its work.
     */
    int64_t k_in_l1 = block_in_l1(s, depth, target->l1_bytes / row_bytes);
    bool b_in_l1 = b_side.is_constant && fixed_k && k > 2 * k_in_l1 && m > 2 * b.rows;
    k_block = b_in_l1 ? k_in_l1 : k_block;

    /* With few rows, B is used too little to repay a copy. If it is large it is then read in place
     * by a few long rows at a time, which memory delivers far faster than many short ones. */
    bool is_large =
        (double)k * (double)n * bytes > (double)target->l2_bytes && n * bytes > LONG_ROW_BYTES;
    bool few_rows = tl_has_fixed_trips(s, TL_LOOPS(shape->m)) && b.m_tiles <= (is_large ? 4 : 2);
    b.packs_b = b_side.is_constant || !b_side.is_plain || !b_side.runs_across_k || !few_rows;
    k_block = tl_turn_knob(s, TL_KNOB_K_BLOCK, !b.packs_b && is_large ? ROWS_IN_PLACE : k_block);
    b.splits_k = !fixed_k || k > 2 * k_block;
    b.k = !b.splits_k ? k
          : b_in_l1   ? k_block
          : fixed_k   ? even_piece(k, k_block)
                      : tl_div_up(k_block, 4);
    int64_t n_limit =
        tl_turn_knob(s, TL_KNOB_PANEL,
                     b_in_l1 ? 1
                             : target->l2_bytes / (b.splits_k || b_side.is_constant ? 4 : 2) /
                                   (b.k * row_bytes));
    int64_t m_limit =
        b.splits_k
            ? tl_max64(target->l2_bytes / (b_in_l1 ? 16 : 2) / (b.rows * n_limit * row_bytes), 1)
            : b.m_tiles;

    double packing = b_side.is_constant || !b.packs_b ? 1
                     : b_side.runs_across_k           ? 2
                     : b_side.runs_along_k            ? 4
                                                      : 10;
    choose_tasks(&b, tl_least_trips(s, shape->batch), m_limit, n_limit, packing, workers);
    return b;
}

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

static void pack_b(tl_schedule *s, const core *c, operand b, const tl_target *target)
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
static void pack_a(tl_schedule *s, const core *c, operand a, bool in_chain, const tl_target *target)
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

/* Several folded loops become one, unless A can be read in place and B is the cheaper one to
 * gather in their order. */
static bool reads_windows_in_place(tl_schedule *s, const tl_kernel_shape *shape)
{
    int fold = shape->inner.at[0];
    tl_loops depth = tl_loops_of(s, fold, true);
    operand a = inspect(s, fold, !shape->n_operand, shape->m);
    operand b = inspect(s, fold, shape->n_operand, shape->n);
    bool b_is_cheaper = b.is_constant || (b.is_plain && stride_of(s, shape, b.which, shape->n)) ||
                        tl_trips(s, shape->m) > tl_trips(s, shape->n);
    if (depth.count > 1 && tl_has_fixed_trips(s, depth) && a.is_plain && !a.is_converted &&
        b_is_cheaper)
        return true;
    tl_fuse_loops(s, depth);
    return false;
}

/* Both operands are then packed as pairs, which a few rows repay only if the weights come packed.
 */
static void pack_terms_for_dot(tl_schedule *s, const tl_kernel_shape *shape,
                               const tl_target *target)
{
    int fold = shape->inner.at[0];
    tl_nest nest = tl_nest_open(tl_schedule_nest(s, fold));
    if (tl_may_use(target, tl_instruction_for(TL_UNIT_DOT, nest.combiner, nest.values)) &&
        (tl_trips(s, shape->m) > 2 * (int64_t)MOST_ROWS ||
         inspect(s, fold, shape->n_operand, shape->n).is_constant))
        tl_pair_terms(s, tl_loops_of(s, fold, true).at[0]);
}

static bool is_narrow(const tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    return tl_trips(s, shape->n) <=
           (int64_t)target->vector_registers / 16 * target->vector_bytes / 4;
}

/* A tile that straddles the rows of an image needs a register for the address of each of its own.
 * Tiles that are tall would run out, so they keep to one row. */
static tl_kernel_shape keep_tiles_in_rows(tl_schedule *s, tl_kernel_shape shape,
                                          const tl_target *target)
{
    blocking tile = {.taps = 1, .lanes = target->vector_bytes / 4};
    choose_registers(s, &tile, tl_trips(s, shape.m), tl_trips(s, shape.n), target);
    while (tile.rows > ROWS_APART && !stride_of_a(s, &shape, shape.m)) {
        tl_node *width = tl_loop_divisor(s, shape.m);
        if (!width || tl_estimate(s->ir, width) < MOST_ROWS)
            break;
        tl_split digits = tl_unfuse_loop(s, shape.m);
        shape.batch = tl_join_loops(s, shape.batch, TL_LOOPS(digits.outer));
        shape.m = digits.inner;
    }
    return shape;
}

/* Such tiles would also load an element of A for nearly every product. So the taps of a window that
 * slides with the rows go innermost, where neighbouring rows share their loads. Gives how many. */
static int64_t share_taps(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    tl_loops depth = tl_loops_of(s, shape->inner.at[0], true);
    tl_node *row_stride = is_narrow(s, shape, target) ? stride_of_a(s, shape, shape->m) : NULL;
    for (int i = 0; row_stride && i < depth.count; i++) {
        int64_t taps = tl_trips(s, depth.at[i]);
        if (taps > UNROLLED_K || stride_of_a(s, shape, depth.at[i]) != row_stride)
            continue;
        tl_loops others = tl_join_loops(s, tl_loops_between(depth, 0, i),
                                        tl_loops_between(depth, i + 1, depth.count));
        tl_reorder_loops(s, tl_join_loops(s, others, TL_LOOPS(depth.at[i])));
        return taps;
    }
    return 1;
}

/* Where the channels of one tap run on into those of the next, the two loops become one. Only the
 * packing of the weights sees a difference. */
static void join_taps_and_channels(tl_schedule *s, const tl_kernel_shape *shape)
{
    int fold = shape->inner.at[0];
    tl_loops depth = tl_loops_of(s, fold, true);
    tl_loops last = tl_loops_between(depth, depth.count - 2, depth.count);
    tl_node *slow = stride_of_a(s, shape, last.at[0]), *fast = stride_of_a(s, shape, last.at[1]);
    if (slow && fast && slow == tl_ix_affine(s->ir, tl_trips(s, last.at[1]), fast, 0) &&
        inspect(s, fold, shape->n_operand, shape->n).is_constant)
        tl_fuse_loops(s, last);
}

void tl_cpu_contraction(tl_schedule *s, const tl_kernel_shape *given, const tl_target *target)
{
    tl_kernel_shape in_rows = keep_tiles_in_rows(s, *given, target), *shape = &in_rows;
    int fold = shape->inner.at[0];
    bool in_place = reads_windows_in_place(s, shape);
    int64_t taps = in_place ? share_taps(s, shape, target) : 1;
    if (in_place && taps == 1)
        join_taps_and_channels(s, shape);
    pack_terms_for_dot(s, shape, target);
    operand a = inspect(s, fold, !shape->n_operand, shape->m),
            b = inspect(s, fold, shape->n_operand, shape->n);
    tl_loops all = tl_join_loops(s, tl_loops_of(s, shape->nest, false), tl_loops_of(s, fold, true));
    bool parallel =
        target->workers > 1 && (!tl_has_fixed_trips(s, all) ||
                                tl_total_trips(s, all) >= (double)target->costs->parallel_work);
    blocking size = choose_blocking(s, shape, b, taps, parallel ? target->workers : 1, target);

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
    if (in_place && tl_trips(s, c.k) <= (size.vectors <= 2 ? UNROLLED_K : UNROLLED_K / 2))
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
