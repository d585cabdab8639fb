/* One block's product of two tiles, by each of the units that can do it.
 *
 *     all threads, or TMA, copy a tile of each operand to shared memory, in its own order
 *     for each step of k
 *       scalar: load 4 values of k for the thread's rows and columns, and multiply them out
 *       mma:    load the warp's fragments, and multiply each pair
 *       wgmma:  multiply straight from shared memory                                             */
#include "lowering/analysis/contraction.h"
#include "lowering/loops/gpu/matrix.h"
#include "lowering/loops/gpu/tma_store.h"
#include "lowering/strategy/gpu/gpu.h"
#include "support/integer.h"

enum {
    PATCH = 4, /* neighbours that one thread loads at once */
    ROW_LANES = 4,
    COLUMN_LANES = 8,
    GAP_BYTES = 16,
    PANEL = TL_TMA_ROW_BYTES / 2
};

static const tl_dot_instruction *instruction_of(const tl_schedule *s, int fold, tl_unit unit)
{
    tl_nest nest = tl_nest_open(tl_schedule_nest(s, fold));
    return tl_instruction_for(unit, nest.combiner, nest.values);
}

tl_unit tl_unit_for(const tl_schedule *s, int fold, const tl_target *target)
{
    tl_unit unit = TL_UNIT_WGMMA;
    while (unit != TL_UNIT_SCALAR && !tl_may_use(target, instruction_of(s, fold, unit)))
        unit--;
    return unit;
}

tl_factor tl_inspect_factor(const tl_schedule *s, int fold, int operand)
{
    tl_node *value = tl_nest_open(tl_schedule_nest(s, fold)).values.at[0]->src[operand];
    tl_motion motion = tl_motion_of(s, value, tl_last_loop(tl_loops_of(s, fold, true)));
    return (tl_factor){.operand = operand, .runs_along_k = motion.contiguous && !motion.scattered};
}

/* Lanes that load together should meet different banks. Rows of a tile lie an odd number of vectors
 * apart, so they take neighbouring rows, or neighbouring vectors of one row. */
static void add_scalar_modes(tl_thread_layout *layout, const tl_factor *factor, int64_t size,
                             int64_t lanes)
{
    int64_t neighbours = factor->runs_along_k ? 1 : tl_gcd(size / lanes, PATCH);
    tl_add_mode(layout, TL_MODE_REGISTERS, size / lanes / neighbours);
    tl_add_mode(layout, TL_MODE_LANES, lanes);
    tl_add_mode(layout, TL_MODE_REGISTERS, neighbours);
}

tl_thread_layout tl_lane_layout(const tl_factor *factor, int64_t size, int64_t lanes)
{
    tl_thread_layout layout = {.count = 0};
    add_scalar_modes(&layout, factor, size, lanes);
    return layout;
}

tl_thread_layout tl_layout_for(tl_unit unit, bool is_rows, const tl_factor *factor, int64_t size,
                               int64_t warps)
{
    tl_thread_layout layout = {.count = 0};
    tl_add_mode(&layout, TL_MODE_WARPS, warps);
    size /= warps;
    if (unit == TL_UNIT_SCALAR) {
        add_scalar_modes(&layout, factor, size, is_rows ? ROW_LANES : COLUMN_LANES);
        return layout;
    }
    if (unit == TL_UNIT_WGMMA) {
        tl_add_mode(&layout, TL_MODE_REGISTERS, size / PANEL);
        size = PANEL;
    }
    /* The layout of lowering/loops/gpu/matrix.h. */
    if (is_rows) {
        tl_add_mode(&layout, unit == TL_UNIT_WGMMA ? TL_MODE_WARPS : TL_MODE_REGISTERS, size / 16);
        tl_add_mode(&layout, TL_MODE_REGISTERS, 2);
        tl_add_mode(&layout, TL_MODE_LANES, 8);
    } else {
        tl_add_mode(&layout, TL_MODE_REGISTERS, size / 8);
        tl_add_mode(&layout, TL_MODE_LANES, 4);
        tl_add_mode(&layout, TL_MODE_REGISTERS, 2);
    }
    return layout;
}

/* The loops of the modes whose step is at least `least`, and less than `beyond`. */
static tl_loops modes_between(tl_schedule *s, const tl_thread_layout *layout, int64_t least,
                              int64_t beyond)
{
    tl_loops loops = {0};
    int64_t step = tl_layout_size(layout);
    for (int i = 0; i < layout->count; i++) {
        step /= layout->at[i].extent;
        if (step >= least && step < beyond && layout->at[i].loop != TL_NO_LOOP)
            TL_PUSH(&s->ir->arena, &loops, layout->at[i].loop);
    }
    return loops;
}

enum { MOST_UNROLLED_BOXES = 8 };

/* Makes a tile that was just staged arrive by TMA. False if TMA cannot read its operand. */
static bool load_by_tma(tl_schedule *s, int tile, tl_loops panels, tl_loops rows, tl_loops columns)
{
    int column = tl_fuse_loops(s, tl_copies_of(s, columns)), row = TL_NO_LOOP;
    rows = tl_copies_of(s, rows);
    /* Rows that are not all in one line, as the pixels of an image, take several boxes. */
    int boxes = 0;
    for (; boxes < rows.count && column != TL_NO_LOOP; boxes++) {
        tl_schedule attempt = tl_schedule_copy(s);
        row = tl_fuse_loops(&attempt, tl_loops_between(rows, boxes, rows.count));
        if (tl_match_tma_tile(s->ir, tl_nest_open(tl_schedule_nest(&attempt, tile)).values.at[0],
                              tl_schedule_range(&attempt, row), tl_schedule_range(&attempt, column),
                              &(tl_tma_tile){0}))
            continue;
        *s = attempt;
        break;
    }
    if (column == TL_NO_LOOP || boxes == rows.count)
        return false;
    panels = tl_join_loops(s, tl_copies_of(s, panels), tl_loops_between(rows, 0, boxes));
    /* The coordinates of many boxes would not fit the producer's few registers. */
    for (int i = 0; i < panels.count; i++)
        if (tl_total_trips(s, tl_loops_between(panels, i, panels.count)) <= MOST_UNROLLED_BOXES)
            tl_mark_loop(s, panels.at[i], TL_LOOP_UNROLLED);
    tl_mark_loop(s, row, TL_LOOP_TMA);
    tl_mark_loop(s, column, TL_LOOP_TMA);
    return true;
}

/* Gives the tile's bytes, or 0 if it cannot be copied as the unit needs. */
static int64_t stage_in_shared(tl_schedule *s, const tl_block_gemm *p, const tl_factor *f,
                               int k_panels, tl_loops depth, const tl_target *target)
{
    int64_t widest = p->unit == TL_UNIT_WGMMA && !f->runs_along_k ? PANEL : INT64_MAX;
    tl_loops panels = modes_between(s, &f->layout, widest, INT64_MAX),
             across = modes_between(s, &f->layout, 1, widest);
    if (f->runs_along_k)
        panels = tl_join_loops(s, panels, TL_LOOPS(k_panels));
    else
        depth = tl_join_loops(s, TL_LOOPS(k_panels), depth);
    tl_loops rows = f->runs_along_k ? across : depth, columns = f->runs_along_k ? depth : across;
    int tile = tl_stage_operand(s, p->fold, f->operand, p->staging, TL_SPACE_SHARED,
                                tl_join_loops(s, panels, tl_join_loops(s, rows, columns)));
    if (p->unit != TL_UNIT_WGMMA)
        tl_copy_together(s, tile, rows, columns, GAP_BYTES, p->threads, target);
    else if (!load_by_tma(s, tile, panels, rows, columns))
        return 0;
    return tl_tile_bytes(s, tile);
}

static void stage_in_registers(tl_schedule *s, const tl_block_gemm *p, const tl_factor *f,
                               tl_split k)
{
    tl_loops own = tl_mode_loops(s, &f->layout, TL_MODE_REGISTERS);
    tl_loops axes = f->runs_along_k ? tl_join_loops(s, own, TL_LOOPS(k.inner))
                                    : tl_join_loops(s, TL_LOOPS(k.inner), own);
    tl_stage_operand(s, p->fold, f->operand, k.outer, TL_SPACE_PRIVATE, axes);
    axes = tl_copies_of(s, axes);
    for (int i = 0; i < axes.count; i++)
        tl_mark_loop(s, axes.at[i],
                     i + 1 == axes.count && tl_trips(s, axes.at[i]) == PATCH ? TL_LOOP_VECTOR
                                                                             : TL_LOOP_UNROLLED);
}

/* Gives the fold a tile of sums, in which the two loops of a matrix instruction come last. False if
 * the fold does not depend on both of those. */
static bool keep_sums(tl_schedule *s, tl_block_gemm *p)
{
    tl_loops rows = tl_mode_loops(s, &p->rows.layout, TL_MODE_REGISTERS),
             columns = tl_mode_loops(s, &p->columns.layout, TL_MODE_REGISTERS), last = {0};
    if (p->unit != TL_UNIT_SCALAR) {
        last = tl_join_loops(s, last, TL_LOOPS(tl_last_loop(rows), tl_last_loop(columns)));
        rows.count--;
        columns.count--;
    }
    tl_compute_at(s, p->fold, p->place, TL_SPACE_PRIVATE,
                  tl_join_loops(s, tl_join_loops(s, rows, columns), last));
    p->rows.layout = tl_copy_of_layout(s, p->rows.layout);
    p->columns.layout = tl_copy_of_layout(s, p->columns.layout);
    bool has_last = tl_copies_of(s, last).count == last.count;
    tl_reorder_loops(
        s, tl_join_loops(s, tl_loops_of(s, p->fold, true), tl_loops_of(s, p->fold, false)));
    return has_last;
}

/* Unless the fold ends at different places for different rows, which would tie both operands to
 * those. */
static bool pad(tl_schedule *s, const tl_block_gemm *p)
{
    tl_nest fold = tl_nest_open(tl_schedule_nest(s, p->fold));
    tl_loops distributed = tl_join_loops(s, modes_between(s, &p->rows.layout, 1, INT64_MAX),
                                         modes_between(s, &p->columns.layout, 1, INT64_MAX));
    TL_EACH(guard, fold.guards)
        TL_EACH(range, tl_ranges_of(s, distributed))
            if (tl_depends_on(guard, range))
                return false;
    if (!tl_is_sum_of_products(fold.combiner, fold.values))
        return false;
    tl_pad_fold(s, p->fold);
    return true;
}

bool tl_multiply_in_block(tl_schedule *s, tl_block_gemm *p, const tl_target *target)
{
    const tl_dot_instruction *row = instruction_of(s, p->fold, p->unit);
    int64_t step = row ? row->depth : PATCH,
            panel = row ? TL_TMA_ROW_BYTES / tl_type_bytes(row->operands[0]) : 0;
    if (row && p->unit == TL_UNIT_WGMMA && row->sums == TL_I32 &&
        !(p->rows.runs_along_k && p->columns.runs_along_k))
        return false;
    tl_split panels = p->unit == TL_UNIT_WGMMA && tl_trips(s, p->depth) != panel
                          ? tl_split_loop(s, p->depth, panel)
                          : (tl_split){TL_NO_LOOP, p->depth};
    tl_split k = tl_split_loop(s, panels.inner, step);
    bool is_padded = pad(s, p);
    if ((!is_padded && p->unit != TL_UNIT_SCALAR) || !keep_sums(s, p))
        return false;

    const tl_factor *factors[] = {&p->rows, &p->columns};
    for (int i = 0; i < 2; i++) {
        p->staged_bytes[i] = factors[i]->is_near
                                 ? 0
                                 : stage_in_shared(s, p, factors[i], panels.outer,
                                                   TL_LOOPS(k.outer, k.inner), target);
        if (!factors[i]->is_near && !p->staged_bytes[i])
            return false;
    }
    for (int i = 0; i < 2; i++) {
        if (p->unit == TL_UNIT_SCALAR)
            stage_in_registers(s, p, factors[i], k);
        tl_unroll_layout(s, &factors[i]->layout, false);
    }
    static const tl_loop_kind kinds[] = {[TL_UNIT_SCALAR] = TL_LOOP_UNROLLED,
                                         [TL_UNIT_MMA] = TL_LOOP_MMA,
                                         [TL_UNIT_WGMMA] = TL_LOOP_WGMMA};
    tl_mark_loop(s, panels.outer, TL_LOOP_UNROLLED);
    tl_mark_loop(s, k.outer, TL_LOOP_UNROLLED);
    tl_mark_loop(s, k.inner, kinds[p->unit]);
    return true;
}

static int last_mode_loop(tl_schedule *s, const tl_thread_layout *layout, tl_mode_kind kind)
{
    return tl_last_loop(tl_mode_loops(s, layout, kind));
}

bool tl_store_by_tma(tl_schedule *s, const tl_thread_layout *rows, const tl_thread_layout *columns)
{
    tl_schedule attempt = tl_schedule_copy(s);
    int h = last_mode_loop(s, rows, TL_MODE_REGISTERS);
    tl_reorder_loops(&attempt,
                     tl_join_loops(s, modes_between(s, columns, PANEL, INT64_MAX), TL_LOOPS(h)));
    tl_nest nest = tl_nest_open(tl_schedule_owner(&attempt, h));
    if (!tl_suits_tma_store(s->ir, &nest,
                            tl_schedule_range(s, last_mode_loop(s, rows, TL_MODE_LANES)),
                            tl_schedule_range(s, last_mode_loop(s, columns, TL_MODE_LANES))))
        return false;
    *s = attempt;
    tl_mark_loop(s, h, TL_LOOP_TMA);
    tl_thread_layout others = *rows;
    for (int i = 0; i < others.count; i++)
        others.at[i].loop = others.at[i].loop == h ? TL_NO_LOOP : others.at[i].loop;
    tl_unroll_layout(s, &others, false);
    return true;
}
