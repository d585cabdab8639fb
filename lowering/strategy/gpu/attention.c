/* Attention on a GPU, in the form that lowering/fusion/online_softmax.h gives it. A warp keeps its
 * rows to itself from the scores to the result, and the lanes of a row share its keys and
 * columns.
 *
 *     parallel for batch, block of rows
 *       copy the queries to shared memory
 *       for block of keys, pipelined
 *         copy the keys and the values
 *         scores, their peak, weights, their total       in registers, merged by shuffles
 *         weights * values                               tensor cores take the weights as they lie
 *         rescale and add to the state
 *
 * Few queries leave too few blocks. Then the heads that share their keys count as rows, the keys
 * are split among blocks, and a second kernel merges their states. */
#include "lowering/loops/gpu/tma.h"
#include "lowering/strategy/gpu/gpu.h"
#include "support/integer.h"

enum {
    WARPS = 4,
    WIDE_HEAD = 64,
    MOST_COLUMNS = 128, /* whose sums fit the registers. A wider head takes several blocks. */
    FEW_QUERIES = 16,
    KEYS_IN_SPLIT = 512,
    WARPGROUP_ROWS = 64,
    PANEL = TL_TMA_ROW_BYTES / 2,
    TMA_STAGES = 4
};

/* A tile, and the fold that gives each of its elements. */
typedef struct link {
    int tile, fold;
} link;

typedef struct attention {
    link score, peak, total, weighted;
    int weight;
    int state;  /* the fold over blocks of keys, or -1 if there is one block */
    int result; /* the global nest that reads it */
} attention;

/* ---- Finding the parts ---- */

typedef enum nest_sort { TILE, REDUCTION, PRODUCT } nest_sort;

/* The nest of some sort that reads another directly, or -1. */
static int reader_of(const tl_schedule *s, int source, nest_sort sort)
{
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    TL_EACH(node, TL_ITEMS(nests)) {
        tl_nest nest = tl_nest_open(node);
        tl_nodes sources = tl_direct_sources(s->ir, node);
        nest_sort its = !nest.combiner                       ? TILE
                        : nest.values.at[0]->op == TL_IR_MUL ? PRODUCT
                                                             : REDUCTION;
        if (its == sort && tl_list_find(TL_ITEMS(sources), tl_schedule_nest(s, source)) >= 0)
            return (int)node->arg;
    }
    return -1;
}

static link link_after(const tl_schedule *s, int source, nest_sort sort)
{
    int fold = reader_of(s, source, sort);
    return (link){reader_of(s, fold, TILE), fold};
}

/* On a GPU only attention has a tile with a fold for each element, and the scores come first. */
static bool find_attention(const tl_schedule *s, attention *a)
{
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    tl_node *first = nests.at[0];
    int tile = tl_nest_open(first).combiner ? reader_of(s, (int)first->arg, TILE) : -1;
    tl_loops keys = tile > 0 ? tl_loops_of(s, tile, false) : TL_NO_LOOPS;
    if (!keys.count || !tl_depends_on(first, tl_schedule_range(s, keys.at[0])))
        return false;
    a->score = (link){tile, (int)first->arg};
    a->peak = link_after(s, tile, REDUCTION);
    a->weight = reader_of(s, tile, TILE);
    a->total = link_after(s, a->weight, REDUCTION);
    a->weighted = link_after(s, a->weight, PRODUCT);
    a->state = reader_of(s, a->total.tile, REDUCTION);
    return true;
}

static tl_node *operand_of(const tl_schedule *s, int fold, int which)
{
    return tl_nest_open(tl_schedule_nest(s, fold)).values.at[0]->src[which];
}

/* Those of the result's loops that just one operand of the second product uses. */
static tl_loops loops_of_operand(const tl_schedule *s, const attention *a, int which)
{
    tl_loops found = {0};
    TL_EACH(range, tl_nest_open(tl_schedule_nest(s, a->result)).loops)
        if (tl_depends_on(operand_of(s, a->weighted.fold, which), range) &&
            !tl_depends_on(operand_of(s, a->weighted.fold, !which), range))
            TL_PUSH(&s->ir->arena, &found, (int)range->arg);
    return found;
}

/* The rows must leave the keys alone too. */
static tl_loops row_loops(const tl_schedule *s, const attention *a)
{
    tl_node *key = tl_schedule_range(s, tl_loops_of(s, a->score.tile, false).at[0]);
    tl_node *keys =
        operand_of(s, a->score.fold, tl_depends_on(operand_of(s, a->score.fold, 1), key));
    tl_loops rows = {0}, candidates = loops_of_operand(s, a, 0);
    for (int i = 0; i < candidates.count; i++)
        if (!tl_depends_on(keys, tl_schedule_range(s, candidates.at[i])))
            TL_PUSH(&s->ir->arena, &rows, candidates.at[i]);
    return rows;
}

/* ---- Decoding ---- */

static void group_heads(tl_schedule *s, const attention *a)
{
    tl_loops loops = tl_loops_of(s, 0, false);
    for (int i = 0; i < loops.count; i++)
        if (tl_loop_divisor(s, loops.at[i]))
            tl_unfuse_loop(s, loops.at[i]);
    tl_loops rows = row_loops(s, a), all = tl_loops_of(s, 0, false), others = {0};
    if (rows.count < 2 || !tl_has_fixed_trips(s, rows))
        return;
    tl_list ranges = tl_ranges_of(s, rows);
    for (int i = 0; i < all.count; i++)
        if (tl_list_find(ranges, tl_schedule_range(s, all.at[i])) < 0)
            TL_PUSH(&s->ir->arena, &others, all.at[i]);
    int column = others.count ? others.at[--others.count] : TL_NO_LOOP;
    tl_reorder_loops(s, tl_join_loops(s, tl_join_loops(s, others, rows), TL_LOOPS(column)));
    tl_fuse_loops(s, rows);
}

static void split_keys(tl_schedule *s, attention *a, const tl_target *target)
{
    int blocks = tl_loops_of(s, a->state, true).at[0];
    double tasks = tl_least_trips(s, tl_loops_of(s, 0, false)) /
                   (double)(tl_trips(s, tl_last_loop(row_loops(s, a))) *
                            tl_trips(s, tl_last_loop(loops_of_operand(s, a, 1))));
    int64_t length =
        tl_div_up(KEYS_IN_SPLIT, tl_trips(s, tl_loops_of(s, a->score.tile, false).at[0]));
    if (tl_has_fixed_trips(s, TL_LOOPS(blocks)))
        length = tl_max64(tl_div_up(tl_trips(s, blocks) * (int64_t)tasks, target->workers), 2);
    int piece = tasks < target->workers
                    ? tl_cut_fold(s, a->state, tl_turn_knob(s, TL_KNOB_K_BLOCK, length))
                    : a->state;
    if (piece == a->state)
        return;
    a->result =
        tl_compute_at(s, piece, TL_NO_LOOP, TL_SPACE_OUTPUT, tl_loops_of(s, a->state, true));
    a->state = piece;
}

/* ---- The schedule ---- */

typedef struct placement {
    tl_thread_layout rows; /* as the nests inside `place` see them */
    tl_thread_layout keys; /* not yet distributed */
    int place;
} placement;

/* A nest that has just left the loops over a thread's rows has only its copies of those. */
static tl_thread_layout own_rows(const tl_schedule *s, const placement *l)
{
    tl_thread_layout rows = tl_copy_of_layout(s, l->rows);
    for (int i = 0; i < rows.count; i++)
        rows.at[i].loop = rows.at[i].kind == TL_MODE_REGISTERS ? rows.at[i].loop : TL_NO_LOOP;
    return rows;
}

/* Makes a tile hold a thread's rows, each distributed over its lanes. Returns the loop over those.
 */
static int keep_in_group(tl_schedule *s, int tile, const placement *l, tl_thread_layout *rows,
                         tl_thread_layout *keys)
{
    int key = tl_loops_of(s, tile, false).at[0];
    tl_compute_at(s, tile, l->place, TL_SPACE_SCRATCH, TL_NO_LOOPS);
    tl_thread_layout own = own_rows(s, l);
    *rows = tl_copy_of_layout(s, l->rows);
    *keys = l->keys;
    tl_distribute(s, key, keys);
    return tl_arrange_layouts(s, TL_NO_LOOPS, &own, keys);
}

static void fold_each_row(tl_schedule *s, link row, const placement *l)
{
    tl_compute_at(s, row.tile, l->place, TL_SPACE_PRIVATE, TL_NO_LOOPS);
    tl_thread_layout rows = own_rows(s, l), keys = l->keys;
    tl_unroll_layout(s, &rows, false);
    tl_distribute(s, tl_loops_of(s, row.fold, true).at[0], &keys);
    tl_arrange_layouts(s, TL_NO_LOOPS, &(tl_thread_layout){.count = 0}, &keys);
    tl_unroll_layout(s, &keys, false);
}

/* Distributes the result, and gives its state a tile of the same shape. */
static void distribute_result(tl_schedule *s, const attention *a, int row, int column, placement *l,
                              tl_thread_layout *columns)
{
    tl_loops blocks = {0};
    TL_EACH(range, tl_nest_open(tl_schedule_nest(s, a->result)).loops)
        if (range->arg != row && range->arg != column)
            TL_PUSH(&s->ir->arena, &blocks, (int)range->arg);
    if (row != TL_NO_LOOP)
        blocks = tl_join_loops(s, blocks, TL_LOOPS(tl_distribute(s, row, &l->rows)));
    blocks = tl_join_loops(s, blocks, TL_LOOPS(tl_distribute(s, column, columns)));
    l->place = tl_arrange_layouts(s, blocks, &l->rows, columns);
    for (int i = 0; i < blocks.count; i++)
        tl_mark_loop(s, blocks.at[i], TL_LOOP_PARALLEL);
    tl_unroll_layout(s, &l->rows, false);
    tl_unroll_layout(s, columns, true);
    if (a->state < 0)
        return;
    tl_fold_into_tile(s, a->state, l->place, TL_SPACE_PRIVATE);
    l->place = tl_loops_of(s, a->state, true).at[0];
    l->rows = tl_copy_of_layout(s, l->rows);
    *columns = tl_copy_of_layout(s, *columns);
    tl_unroll_layout(s, &l->rows, false);
    tl_unroll_layout(s, columns, false);
}

static bool try_unit(tl_schedule *s, const attention *a, tl_unit unit, const tl_target *target)
{
    int row = tl_last_loop(row_loops(s, a)), column = tl_last_loop(loops_of_operand(s, a, 1)),
        key = tl_loops_of(s, a->score.tile, false).at[0];
    int by_keys = tl_depends_on(operand_of(s, a->score.fold, 1), tl_schedule_range(s, key));
    bool is_wgmma = unit == TL_UNIT_WGMMA; /* whose `warps` are groups of four */
    bool is_one_row = row == TL_NO_LOOP;
    if (is_one_row && unit != TL_UNIT_SCALAR)
        return false;
    int64_t warps = is_wgmma     ? 1 + (tl_trips(s, row) > WARPGROUP_ROWS)
                    : is_one_row ? 1
                                 : tl_turn_knob(s, TL_KNOB_BLOCK_TILE, WARPS),
            threads = warps * target->warp_threads * (is_wgmma ? 4 : 1);
    tl_block_gemm scores = {unit,
                            a->score.fold,
                            tl_loops_of(s, a->score.fold, true).at[0],
                            .threads = threads,
                            .rows = tl_inspect_factor(s, a->score.fold, !by_keys),
                            .columns = tl_inspect_factor(s, a->score.fold, by_keys)};
    tl_block_gemm result = {unit,
                            a->weighted.fold,
                            tl_loops_of(s, a->weighted.fold, true).at[0],
                            .threads = threads,
                            .rows = {.runs_along_k = true, .is_near = true},
                            .columns = tl_inspect_factor(s, a->weighted.fold, 1)};

    int64_t width =
                tl_round_up(tl_min64(tl_trips(s, column), is_one_row ? INT64_MAX : MOST_COLUMNS),
                            is_wgmma     ? PANEL
                            : is_one_row ? target->warp_threads
                                         : 8),
            keys = tl_trips(s, key);
    if (is_wgmma && (a->state < 0 || keys % PANEL))
        return false;
    bool is_wide = tl_max64(width, tl_trips(s, scores.depth)) > WIDE_HEAD;
    int64_t height = warps * (is_wgmma                            ? WARPGROUP_ROWS
                              : unit == TL_UNIT_SCALAR && is_wide ? 8
                                                                  : 16);
    placement l = {tl_layout_for(unit, true, &scores.rows, height, warps),
                   tl_layout_for(unit, false, &scores.columns, keys, 1), TL_NO_LOOP};
    result.columns.layout = tl_layout_for(unit, false, &result.columns, width, 1);
    if (is_one_row) {
        l.rows.count = 0;
        l.keys = tl_lane_layout(&scores.columns, keys, tl_gcd(keys, target->warp_threads));
        result.columns.layout =
            tl_lane_layout(&result.columns, width, tl_gcd(keys, target->warp_threads));
    }
    distribute_result(s, a, row, column, &l, &result.columns.layout);

    scores.place = keep_in_group(s, a->score.tile, &l, &scores.rows.layout, &scores.columns.layout);
    scores.staging = result.staging = result.place = l.place;
    tl_unroll_layout(s, &scores.rows.layout, false);
    tl_unroll_layout(s, &scores.columns.layout, false);
    if (!tl_multiply_in_block(s, &scores, target))
        return false;
    fold_each_row(s, a->peak, &l);
    tl_thread_layout weight_rows, weight_keys;
    keep_in_group(s, a->weight, &l, &weight_rows, &weight_keys);
    tl_unroll_layout(s, &weight_rows, false);
    tl_unroll_layout(s, &weight_keys, false);
    fold_each_row(s, a->total, &l);
    result.rows.layout = l.rows;
    if (!tl_multiply_in_block(s, &result, target))
        return false;

    /* Scalar units share the weights too. Stages start on a round address. */
    int64_t weights =
        unit == TL_UNIT_SCALAR ? tl_layout_size(&l.rows) * keys * tl_type_bytes(TL_F32) : 0;
    int64_t fixed = scores.staged_bytes[0] + weights + 2 * (int64_t)TL_TMA_ALIGNMENT;
    int64_t stages =
        tl_min64(is_wgmma ? TMA_STAGES : 2, (target->shared_bytes - fixed) /
                                                (scores.staged_bytes[1] + result.staged_bytes[1]));
    if (a->state >= 0 && stages > 1)
        tl_pipeline_loop(s, l.place, stages);
    return true;
}

int tl_gpu_attention(tl_schedule *s, const tl_target *target)
{
    attention a = {0};
    if (!find_attention(s, &a))
        return -1;
    tl_inline_nest(s, a.weighted.tile);
    int queries = tl_last_loop(row_loops(s, &a));
    if (tl_trips(s, queries) < FEW_QUERIES) {
        group_heads(s, &a);
        if (a.state >= 0)
            split_keys(s, &a, target);
    }
    tl_unit unit =
        tl_min64(tl_unit_for(s, a.score.fold, target), tl_unit_for(s, a.weighted.fold, target));
    for (; unit != TL_UNIT_SCALAR; unit--) {
        tl_schedule attempt = tl_schedule_copy(s);
        if (try_unit(&attempt, &a, unit, target)) {
            *s = attempt;
            return a.result;
        }
    }
    try_unit(s, &a, unit, target);
    return a.result;
}
