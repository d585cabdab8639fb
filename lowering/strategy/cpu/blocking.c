#include "lowering/strategy/cpu/blocking.h"
#include "ir/core/build.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/cost.h"
#include "lowering/analysis/estimate.h"
#include "support/integer.h"

#include <math.h>

enum {
    LONGEST_K_BLOCK = 1024,
    ROWS_IN_PLACE = 16,
    LONG_ROW_BYTES = 1024,
    FEW_ROWS = 32,
    MOST_VECTORS = 8,
    BUSY_SUMS = 8, /* two multipliers with a latency of four */
    MOST_BLOCKS = 64
};

static tl_node *operand_of(const tl_schedule *s, int fold, int which)
{
    return tl_nest_values(tl_schedule_nest(s, fold)).at[0]->src[which];
}

/* A word that is read at once moves as its first part does. */
static tl_node *first_read(tl_ir *ir, tl_node *value)
{
    return value->op == TL_IR_WORD && tl_is_one_access(ir, value) ? value->src[0] : value;
}

/* Rows past the end of a split are no concern: they are peeled off with their masks. */
static bool needs_no_mask(tl_schedule *s, const tl_node *read, int across)
{
    tl_node *inside = tl_ir_inside(s->ir, tl_read_tensor(read), tl_read_position(read));
    if (tl_is_value(inside, true) || across == TL_NO_LOOP)
        return tl_is_value(inside, true);
    tl_nest result = tl_nest_open(tl_schedule_owner(s, across));
    return tl_list_find(tl_ir_concat(s->ir, result.guards, result.hints), inside) >= 0;
}

tl_operand_facts tl_inspect_operand(tl_schedule *s, int fold, int which, int across)
{
    tl_node *whole = operand_of(s, fold, which);
    tl_loops depth = tl_loops_of(s, fold, true);
    tl_operand_facts result = {.which = which,
                               .is_constant = whole->is_constant,
                               .is_converted = whole->op == TL_IR_CAST,
                               .is_word = whole->op == TL_IR_WORD};
    tl_node *value = result.is_converted ? tl_operand(whole) : first_read(s->ir, whole);
    result.is_decoded = tl_decodes(s->ir, whole);
    result.is_plain = value->op == TL_IR_READ && needs_no_mask(s, value, across);
    for (int i = 0; result.is_plain && i < depth.count; i++)
        result.is_plain = tl_read_stride(s, value, depth.at[i]) != NULL;
    result.runs_along_k =
        result.is_word && value != whole
            ? tl_read_stride(s, value, tl_last_loop(depth)) == tl_ix(s->ir, whole->count)
            : !tl_motion_of(s, value, tl_last_loop(depth)).scattered;
    result.runs_across_k = !tl_motion_of(s, value, across).scattered;
    return result;
}

tl_node *tl_operand_stride(const tl_schedule *s, const tl_kernel_shape *shape, int which, int loop)
{
    tl_node *value = first_read(s->ir, operand_of(s, shape->inner.at[0], which));
    return value->op == TL_IR_READ ? tl_read_stride(s, value, loop) : NULL;
}

tl_node *tl_stride_of_a(const tl_schedule *s, const tl_kernel_shape *shape, int loop)
{
    return tl_operand_stride(s, shape, !shape->n_operand, loop);
}

/* The largest piece of an even division into pieces of at most `limit`. */
static int64_t even_piece(int64_t total, int64_t limit)
{
    return tl_div_up(total, tl_div_up(total, tl_max64(limit, 1)));
}

/* The cycles for each k of all tiles of m rows. A short one waits for its own sums. */
static int64_t time_of_tiles(int64_t m, int64_t rows, int64_t vectors)
{
    int64_t rest = m % rows * vectors;
    return m / rows * tl_max64(rows * vectors, BUSY_SUMS) + (rest ? tl_max64(rest, BUSY_SUMS) : 0);
}

/* As many accumulators as leave room for one row of B, an element of A and, without FMA, a product.
 */
void tl_choose_registers(tl_schedule *s, tl_blocking *b, int64_t m, int64_t n,
                         const tl_target *target)
{
    int64_t free = target->vector_registers - 1 - tl_max64(b->spare, !target->has_fma);
    b->lanes = tl_min64(b->lanes, tl_power_of_two_above(n));
    /* A block's totals are kept beside its sums, if there are registers to spare for them. */
    int64_t sets = target->vector_registers > 16 ? b->sets : 1;
    b->vectors = tl_min64(tl_max64(target->vector_registers / 8 / sets, free / (m * sets + 1)),
                          MOST_VECTORS);
    b->vectors = tl_min64(tl_turn_knob(s, TL_KNOB_TILE_VECTORS, b->vectors), free / 2);
    b->vectors = even_piece(tl_div_up(n, b->lanes), b->vectors);
    int64_t rows = ((free + 1 - b->taps) / b->vectors - b->taps) / sets;
    b->rows = even_piece(m, tl_max64(tl_min64(rows, TL_MOST_ROWS), 1));
}

/* Tries ways to cut the tiles into tasks. Costs are in cycles for each k. */
static void choose_tasks(tl_blocking *b, double batch, int64_t m_limit, int64_t n_limit,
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

/* An instruction that does not accumulate needs a register for its products, and perhaps ones. */
static int spare_for_dot(const tl_schedule *s, const tl_kernel_shape *shape,
                         const tl_target *target)
{
    const tl_node *value = tl_nest_values(tl_schedule_nest(s, shape->inner.at[0])).at[0];
    if (value->op != TL_IR_DOT)
        return 0;
    const tl_dot_instruction *row =
        tl_find_dot(target, tl_dot_instructions[value->arg].operands, true);
    return row->accuracy == TL_SATURATES_PAIRS ? 2 : !row->needs;
}

tl_blocking tl_choose_blocking(tl_schedule *s, const tl_kernel_shape *shape,
                               tl_operand_facts b_side, int64_t taps, int workers,
                               const tl_target *target)
{
    tl_loops depth = tl_loops_of(s, shape->inner.at[0], true);
    int64_t m = tl_trips(s, shape->m), n = tl_trips(s, shape->n),
            k = (int64_t)tl_total_trips(s, depth);
    int bytes =
        tl_type_bytes(tl_nest_open(tl_schedule_nest(s, shape->inner.at[0])).values.at[0]->type);
    bool has_blocks = shape->inner.count > 1;
    if (has_blocks)
        k *= (int64_t)tl_total_trips(s, tl_loops_of(s, shape->inner.at[1], true));
    tl_blocking b = {.taps = taps,
                     .sets = shape->inner.count,
                     .spare = b_side.is_decoded + spare_for_dot(s, shape, target),
                     .lanes = target->vector_bytes / tl_max64(bytes, 4)};
    tl_choose_registers(s, &b, m, n, target);
    if (depth.count > 1 && !tl_stride_of_a(s, shape, shape->m))
        b.rows = even_piece(m, tl_min64(b.rows, TL_ROWS_APART + 2));
    if (!b_side.is_constant && !shape->in_chain && b.rows > 1 &&
        tl_has_fixed_trips(s, TL_LOOPS(shape->m)) &&
        1.04 * (double)time_of_tiles(m, b.rows - 1, b.vectors) <
            (double)time_of_tiles(m, b.rows, b.vectors))
        b.rows--;
    while (shape->in_chain && m % TL_CHAIN_ROWS == 0 && TL_CHAIN_ROWS % b.rows)
        b.rows--;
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
    bool b_in_l1 = b_side.is_constant && !b_side.is_decoded && !has_blocks && fixed_k &&
                   k > 2 * k_in_l1 && m > 2 * b.rows;
    k_block = b_in_l1 ? k_in_l1 : k_block;

    /* With few rows, B is used too little to repay a copy. If it is large it is then read in place
     * by a few long rows at a time, which memory delivers far faster than many short ones. */
    bool is_large =
        (double)k * (double)n * bytes > (double)target->l2_bytes && n * bytes > LONG_ROW_BYTES;
    bool few_rows = tl_has_fixed_trips(s, TL_LOOPS(shape->m)) && b.m_tiles <= (is_large ? 4 : 2);
    b.packs_b = b_side.is_constant || !b_side.is_plain || !b_side.runs_across_k || !few_rows;
    k_block = tl_turn_knob(s, TL_KNOB_K_BLOCK, !b.packs_b && is_large ? ROWS_IN_PLACE : k_block);
    b.splits_k = !fixed_k || (k > 2 * k_block && !has_blocks && !b_side.is_decoded);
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
