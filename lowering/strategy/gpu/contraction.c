/* Contractions on a GPU.
 *
 *     parallel for tile of the result
 *       for block of k, pipelined         see gpu/block_gemm.c
 *         sums += A[rows, k] * B[k, columns]
 *       epilogue, from the registers; with wgmma, through shared memory and TMA
 *
 * With wgmma there is one block per multiprocessor, which takes tile after tile. */
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/cost.h"
#include "lowering/loops/gpu/tma_store.h"
#include "lowering/strategy/gpu/gpu.h"
#include "support/integer.h"

#include <math.h>

enum {
    MBARRIER_BYTES = 256,
    NEIGHBOURING_ROWS = 16,
    MOST_TILES = 8,
    MANY_ROW_TILES = 8,
    OPEN_SIDE = 128
};

typedef struct tile {
    int64_t m, n;
    int64_t m_warps, n_warps; /* for wgmma, groups of four */
} tile;

static const struct {
    int warp_threads;
    int block_bytes; /* of each row along k */
    int stages;
    double load_cost; /* of a row or a column, in results */
    tile tiles[MOST_TILES];
} units[] = {
    [TL_UNIT_SCALAR] = {32,
                        64,
                        4,
                        16,
                        {{128, 128, 4, 2},
                         {64, 128, 4, 2},
                         {64, 64, 4, 2},
                         {32, 32, 2, 2},
                         {16, 64, 2, 2},
                         {64, 16, 4, 1}}},
    [TL_UNIT_MMA] = {32,
                     64,
                     4,
                     32,
                     {{128, 256, 2, 4},
                      {128, 128, 2, 4},
                      {64, 128, 2, 4},
                      {64, 64, 2, 2},
                      {32, 32, 2, 2},
                      {16, 64, 1, 4},
                      {64, 16, 4, 1}}},
    [TL_UNIT_WGMMA] =
        {128,
         TL_TMA_ROW_BYTES,
         8,
         32,
         {{128, 256, 2, 1}, {128, 128, 2, 1}, {128, 64, 2, 1}, {64, 128, 1, 1}, {64, 64, 1, 1}}},
};

static tl_node *product_of(const tl_schedule *s, const tl_kernel_shape *shape)
{
    return tl_nest_open(tl_schedule_nest(s, shape->inner.at[0])).values.at[0];
}

static tl_node *before_widening(tl_node *operand)
{
    return operand->op == TL_IR_CAST &&
                   tl_type_bytes(tl_operand(operand)->type) < tl_type_bytes(operand->type)
               ? tl_operand(operand)
               : operand;
}

/* Wide sums, gathers and formulas all take registers that a large tile would need. */
static int64_t largest_tile(const tl_schedule *s, const tl_kernel_shape *shape, tl_unit unit)
{
    tl_node *product = product_of(s, shape);
    int depth = tl_last_loop(tl_loops_of(s, shape->inner.at[0], true));
    bool are_plain = true;
    for (int i = 0; i < 2; i++) {
        int across = i == shape->n_operand ? shape->n : shape->m;
        are_plain &= before_widening(product->src[i])->op == TL_IR_READ &&
                     (tl_motion_of(s, product->src[i], depth).contiguous ||
                      tl_motion_of(s, product->src[i], across).contiguous);
    }
    const tile *first = units[unit].tiles;
    return first->m * first->n / (tl_type_bytes(product->type) > 4 ? 4 : are_plain ? 1 : 2);
}

/* The tile of the given areas that the last multiprocessor is done with soonest, or NULL. */
static const tile *quickest_tile(const tl_schedule *s, const tl_kernel_shape *shape, tl_unit unit,
                                 int64_t least, int64_t most, const tl_target *target)
{
    const tile *best = NULL;
    double soonest = INFINITY;
    for (const tile *t = units[unit].tiles; t->m; t++) {
        double count = tl_total_trips(s, shape->batch) *
                       (double)tl_div_up(tl_trips(s, shape->m), t->m) *
                       (double)tl_div_up(tl_trips(s, shape->n), t->n);
        double time = tl_finishing_time(
            count, (double)(t->m * t->n) + units[unit].load_cost * (double)(t->m + t->n),
            target->workers);
        if (t->m * t->n >= least && t->m * t->n <= most && time < soonest) {
            soonest = time;
            best = t;
        }
    }
    return best;
}

static tile choose_tile(const tl_schedule *s, const tl_kernel_shape *shape, tl_unit unit,
                        const tl_target *target)
{
    int64_t most = largest_tile(s, shape, unit);
    /* Few rows wait for memory with any tile, and many would lose most with a small one. */
    bool is_open = unit == TL_UNIT_WGMMA && !tl_has_fixed_trips(s, TL_LOOPS(shape->m)) &&
                   tl_trips(s, shape->n) >= OPEN_SIDE;
    const tile *guess = quickest_tile(
        s, shape, unit, is_open ? tl_min64((int64_t)OPEN_SIDE * OPEN_SIDE, most) : 0, most, target);
    TL_ASSERT(&s->ir->arena, guess);
    int64_t area = tl_turn_knob(s, TL_KNOB_BLOCK_TILE, guess->m * guess->n);
    const tile *turned = quickest_tile(s, shape, unit, area, tl_min64(area, most), target);
    return turned ? *turned : *guess;
}

/* Tiles that run at the same time should cover a square, whose operands then stay in the cache. */
static tl_loops order_tiles(tl_schedule *s, tl_loops batch, int m, int n, int64_t band)
{
    int64_t rows = tl_has_fixed_trips(s, TL_LOOPS(m)) && tl_trips(s, n) > 1
                       ? tl_min64(tl_trips(s, m), band)
                       : 1;
    while (tl_trips(s, m) % rows)
        rows--;
    tl_split bands = rows == 1                ? (tl_split){m, TL_NO_LOOP}
                     : rows == tl_trips(s, m) ? (tl_split){TL_NO_LOOP, m}
                                              : tl_split_loop(s, m, rows);
    return tl_join_loops(s, batch, TL_LOOPS(bands.outer, n, bands.inner));
}

/* Blocks in a cluster take tiles above one another, and share the copies of their columns' operand.
 * That pays once there are enough tiles for L2 to be the limit. */
static bool wants_clusters(tl_schedule *s, tl_unit unit, tile size, tl_loops batch, int m, int n,
                           const tl_target *target)
{
    if (unit != TL_UNIT_WGMMA || size.m_warps < 2 || m == TL_NO_LOOP)
        return false;
    bool has_pairs = tl_has_fixed_trips(s, TL_LOOPS(m))
                         ? tl_trips(s, m) % TL_CLUSTER_BLOCKS == 0
                         : tl_least_trips(s, TL_LOOPS(m)) >= MANY_ROW_TILES;
    return has_pairs &&
           2 * tl_total_trips(s, tl_join_loops(s, batch, TL_LOOPS(m, n))) > target->workers &&
           tl_turn_knob(s, TL_KNOB_ROW_BLOCK, TL_CLUSTER_BLOCKS) > 1;
}

/* `rank` is the loop over a cluster's blocks, if there is one. */
static void spread_tiles(tl_schedule *s, tl_loops tiles, int rank, tl_unit unit,
                         const tl_target *target)
{
    int64_t at_once = tl_max64(target->workers / tl_trips(s, rank), 1);
    if (unit == TL_UNIT_WGMMA &&
        (!tl_has_fixed_trips(s, tiles) || tl_total_trips(s, tiles) > (double)at_once)) {
        tl_split rounds = tl_split_loop(s, tl_fuse_loops(s, tiles), at_once);
        tl_reorder_loops(s, tl_join_loops(s, TL_LOOPS(rounds.inner, rank), TL_LOOPS(rounds.outer)));
        tiles = tl_join_loops(s, TL_LOOPS(rounds.inner), TL_NO_LOOPS);
    }
    for (int i = 0; i < tiles.count; i++)
        tl_mark_loop(s, tiles.at[i], TL_LOOP_PARALLEL);
    tl_mark_loop(s, rank, TL_LOOP_CLUSTER);
}

static int64_t block_of_k(const tl_schedule *s, const tl_kernel_shape *shape, int depth,
                          tl_unit unit)
{
    tl_node *product = product_of(s, shape);
    int bytes = unit == TL_UNIT_SCALAR ? (int)tl_max64(tl_type_bytes(product->type), 2)
                                       : tl_type_bytes(before_widening(tl_left(product))->type);
    if (unit == TL_UNIT_WGMMA)
        return units[unit].block_bytes / bytes;
    int64_t length = tl_turn_knob(s, TL_KNOB_K_BLOCK, units[unit].block_bytes / bytes);
    if (tl_has_fixed_trips(s, TL_LOOPS(depth)))
        length = tl_min64(length, tl_power_of_two_above(tl_trips(s, depth)));
    return tl_max64(length, unit == TL_UNIT_SCALAR ? 4 : bytes == 1 ? 32 : 16);
}

static bool try_unit(tl_schedule *s, const tl_kernel_shape *shape, tl_unit unit,
                     const tl_target *target)
{
    int fold = shape->inner.at[0], depth = tl_loops_of(s, fold, true).at[0];
    tl_split k = tl_split_loop(s, depth, block_of_k(s, shape, depth, unit));
    tile size = choose_tile(s, shape, unit, target);
    tl_block_gemm p = {unit, fold,
                       .threads = size.m_warps * size.n_warps * units[unit].warp_threads,
                       .rows = tl_inspect_factor(s, fold, !shape->n_operand),
                       .columns = tl_inspect_factor(s, fold, shape->n_operand)};
    if (unit == TL_UNIT_WGMMA && tl_has_fixed_trips(s, TL_LOOPS(k.outer)) &&
        tl_trips(s, k.outer) < 2)
        return false;

    tl_thread_layout rows = p.rows.layout =
        tl_layout_for(unit, true, &p.rows, size.m, size.m_warps);
    tl_thread_layout columns = p.columns.layout =
        tl_layout_for(unit, false, &p.columns, size.n, size.n_warps);
    int m = tl_distribute(s, shape->m, &rows), n = tl_distribute(s, shape->n, &columns);
    tl_split pairs = wants_clusters(s, unit, size, shape->batch, m, n, target)
                         ? tl_split_loop(s, m, TL_CLUSTER_BLOCKS)
                         : (tl_split){m, TL_NO_LOOP};
    tl_loops tiles =
        order_tiles(s, shape->batch, pairs.outer, n, NEIGHBOURING_ROWS / tl_trips(s, pairs.inner));
    p.place =
        tl_arrange_layouts(s, tl_join_loops(s, tiles, TL_LOOPS(pairs.inner)), &rows, &columns);
    spread_tiles(s, tiles, pairs.inner, unit, target);

    p.rows.layout = rows;
    p.columns.layout = columns;
    p.depth = k.inner;
    p.staging = k.outer;
    if (!tl_multiply_in_block(s, &p, target))
        return false;
    int64_t room = target->shared_bytes - MBARRIER_BYTES,
            bytes = p.staged_bytes[0] + p.staged_bytes[1];
    if (unit == TL_UNIT_WGMMA && tl_store_by_tma(s, &rows, &columns))
        room -= p.threads / target->warp_threads * TL_TMA_STORE_BYTES;
    else
        tl_unroll_layout(s, &rows, false);
    if (unit != TL_UNIT_WGMMA) /* each operand's stages start on a round address */
        bytes = tl_round_up(bytes + TL_TMA_ALIGNMENT / 2, TL_TMA_ALIGNMENT);
    int64_t stages = tl_min64(tl_turn_knob(s, TL_KNOB_STAGES, units[unit].stages), room / bytes);
    if (tl_has_fixed_trips(s, TL_LOOPS(k.outer)) && unit != TL_UNIT_WGMMA)
        stages = tl_min64(stages, tl_trips(s, k.outer));
    tl_pipeline_loop(s, k.outer, tl_min64(stages, TL_MOST_STAGES));
    tl_unroll_layout(s, &columns, true);
    return true;
}

/* Whether some index moves by one both with a loop and with a folded one. */
static bool slides_window(const tl_schedule *s, int fold, int loop)
{
    tl_nodes reads = tl_reads_in(s->ir, tl_nest_values_tuple(tl_schedule_nest(s, fold)));
    TL_EACH(read, TL_ITEMS(reads))
        TL_EACH(index, tl_read_position(read))
            if (index->free.count > 1 &&
                tl_ix_stride(s->ir, index, tl_schedule_range(s, loop)) == tl_ix(s->ir, 1))
                return true;
    return false;
}

tl_loops tl_align_rows(tl_schedule *s, int fold, tl_loops rows, const tl_target *target)
{
    enum { SYMBOLIC_BOX = 16 };
    static const int boxes[] = {64, 16, 8};
    int last = tl_last_loop(rows);
    if (rows.count < 2 || tl_unit_for(s, fold, target) != TL_UNIT_WGMMA ||
        !slides_window(s, fold, last))
        return rows;
    int64_t length = tl_trips(s, last);
    for (int i = 0; i < TL_COUNT(boxes); i++) {
        bool suits = tl_has_fixed_trips(s, TL_LOOPS(last))
                         ? 7 * tl_round_up(length, boxes[i]) <= 8 * length
                         : boxes[i] == SYMBOLIC_BOX;
        if (!suits)
            continue;
        tl_split parts = tl_split_loop(s, last, boxes[i]);
        return tl_join_loops(s, tl_loops_between(rows, 0, rows.count - 1),
                             TL_LOOPS(parts.outer, parts.inner));
    }
    return rows;
}

void tl_gpu_contraction(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    int fold = shape->inner.at[0];
    tl_fuse_loops(s, tl_loops_of(s, fold, true));
    tl_unit unit = tl_unit_for(s, fold, target);
    if (unit == TL_UNIT_WGMMA && tl_min64(tl_trips(s, shape->m), tl_trips(s, shape->n)) <= 32)
        unit = TL_UNIT_MMA;
    for (; unit != TL_UNIT_SCALAR; unit--) {
        tl_schedule attempt = tl_schedule_copy(s);
        if (try_unit(&attempt, shape, unit, target)) {
            *s = attempt;
            return;
        }
    }
    try_unit(s, shape, unit, target);
}
