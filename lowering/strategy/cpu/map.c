/* Maps on a CPU: kernels without a fold. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/cost.h"
#include "lowering/strategy/cpu/cpu.h"
#include "support/integer.h"

enum {
    TRANSPOSE_TILE = 128,
    CHOICES = 8,
    LONGEST_PERIOD = 12,
    SHARED_ROWS = 16,
    SHARING_VECTORS = 64
};

/* Where the last loop strides across what another runs along, both advance in small tiles. */
static bool tile_transpose(tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    int j = tl_last_loop(loops);
    if (loops.count < 2 || tl_trips(s, j) <= TL_SHORT_LOOP ||
        !tl_motion_of(s, tl_schedule_nest(s, nest), j).scattered)
        return false;
    for (int i = loops.count - 2; i >= 0; i--) {
        if (tl_trips(s, loops.at[i]) <= TL_SHORT_LOOP ||
            !tl_motion_of(s, tl_schedule_nest(s, nest), loops.at[i]).contiguous)
            continue;
        int64_t lanes = tl_width_for(s, j, tl_width_for(s, loops.at[i], tl_lanes_of(target)));
        int64_t side = tl_round_up(tl_turn_knob(s, TL_KNOB_TRANSPOSE_TILE, TRANSPOSE_TILE), lanes);
        int64_t height = tl_min64(side, tl_round_up(tl_trips(s, loops.at[i]), lanes));
        side = tl_min64(side, tl_round_up(tl_trips(s, j), lanes));
        tl_split rows = tl_split_loop(s, loops.at[i], height), columns = tl_split_loop(s, j, side);
        loops.at[i] = rows.outer;
        loops.at[loops.count - 1] = columns.outer;
        tl_reorder_loops(s, tl_join_loops(s, loops, TL_LOOPS(rows.inner, columns.inner)));
        tl_split down = tl_split_loop(s, rows.inner, lanes),
                 across = tl_split_loop(s, columns.inner, lanes);
        tl_reorder_loops(s, TL_LOOPS(across.outer, down.inner));
        tl_mark_loop(s, down.inner, TL_LOOP_UNROLLED);
        tl_mark_loop(s, across.inner, TL_LOOP_VECTOR);
        tl_spread_over_tasks(s, loops, (double)(height * side) * tl_iteration_cost(s, nest),
                             target);
        return true;
    }
    return false;
}

/* A short loop, or the low digit of a longer one, by which a nest chooses among formulas. */
static bool find_chooser(const tl_schedule *s, int nest, int loop, int64_t *radix)
{
    tl_node *range = tl_schedule_range(s, loop);
    tl_nodes parts = tl_local_nodes(s->ir, tl_schedule_nest(s, nest));
    TL_EACH(part, TL_ITEMS(parts)) {
        tl_node *index = part->op == TL_IR_SELECT && tl_condition_of(part)->op == TL_IR_EQ
                             ? tl_left(tl_condition_of(part))
                             : NULL;
        if (!index || index->type != TL_INDEX || index->hi >= CHOICES)
            continue;
        bool is_digit = index->op == TL_IR_FLOORMOD && tl_dividend(index) == range &&
                        tl_is_const(tl_divisor(index));
        *radix = index->hi + 1;
        if (is_digit || (index == range && tl_is_const(tl_extent_of(range))))
            return true;
    }
    return false;
}

/* Takes up to two choosers out of the loops, all but the last. Unrolled, they choose for free, and
 * the formulas share their terms. */
static tl_loops take_choosers(tl_schedule *s, int nest, tl_loops *loops)
{
    tl_loops choosers = {0};
    int64_t radix;
    for (int i = 0; i < loops->count - 1 && choosers.count < 2; i++) {
        if (!find_chooser(s, nest, loops->at[i], &radix))
            continue;
        bool whole = tl_is_value(tl_extent_of(tl_schedule_range(s, loops->at[i])), radix);
        tl_split parts =
            whole ? (tl_split){TL_NO_LOOP, loops->at[i]} : tl_split_loop(s, loops->at[i], radix);
        loops->at[i] = parts.outer;
        TL_PUSH(&s->ir->arena, &choosers, parts.inner);
    }
    *loops = tl_join_loops(s, *loops, TL_NO_LOOPS);
    return choosers;
}

/* Where the last loop would gather, each loop that a read takes apart, as a tiling does, gives a
 * loop for each part. Parts that are much shorter than a vector stay together. */
static tl_loops separate_digits(tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    for (int i = loops.count - 1; i >= 0; i--) {
        tl_node *divisor = tl_loop_divisor(s, loops.at[i]);
        if (!divisor || divisor->hi <= tl_lanes_of(target) / 2 ||
            !tl_motion_of(s, tl_schedule_nest(s, nest), tl_last_loop(loops)).scattered)
            continue;
        tl_split digits = tl_unfuse_loop(s, loops.at[i]);
        loops = tl_join_loops(
            s,
            tl_join_loops(s, tl_loops_between(loops, 0, i), TL_LOOPS(digits.outer, digits.inner)),
            tl_loops_between(loops, i + 1, loops.count));
        i += 2; /* each of which may have parts in turn */
    }
    return loops;
}

/* After how many trips of a loop the pattern of its reads repeats, as with interleaved channels. */
static int64_t period_of(const tl_schedule *s, int nest, int loop)
{
    int64_t period = 1;
    tl_node *range = tl_schedule_range(s, loop);
    tl_nodes reads =
        tl_reads_in(s->ir, tl_ir_tuple(s->ir, tl_nest_open(tl_schedule_nest(s, nest)).values));
    TL_EACH(read, TL_ITEMS(reads)) {
        tl_node *offset =
            tl_ix_flatten(s->ir, tl_dims(tl_read_tensor(read)), tl_read_position(read));
        for (int i = 0; i < tl_ix_term_count(offset); i++) {
            tl_node *atom = tl_ix_term(offset, i).term;
            if ((atom->op == TL_IR_FLOORDIV || atom->op == TL_IR_FLOORMOD) &&
                tl_depends_on(atom, range) && tl_divisor(atom)->hi <= LONGEST_PERIOD)
                period *= tl_divisor(atom)->hi / tl_gcd(period, tl_divisor(atom)->hi);
        }
    }
    return period;
}

/* Whether some read's place within a row follows from the column alone, but not by any steady rule,
 * as in resampling. */
static bool resamples(const tl_schedule *s, int nest, int row, int column)
{
    tl_nodes reads = tl_reads_in(s->ir, tl_nest_values_tuple(tl_schedule_nest(s, nest)));
    tl_node *down = tl_schedule_range(s, row), *across = tl_schedule_range(s, column);
    TL_EACH(read, TL_ITEMS(reads)) {
        TL_EACH(index, tl_depends_on(read, down) ? tl_read_position(read) : TL_NO_NODES) {
            tl_nodes parts = tl_ir_postorder(s->ir, index, tl_ir_outside_tensors, NULL);
            TL_EACH(part, tl_depends_on(index, down) ? TL_NO_NODES : TL_ITEMS(parts))
                if (tl_depends_on(part, across) &&
                    (part->op == TL_IR_CAST ||
                     (part->op == TL_IR_FLOORDIV && tl_divisor(part)->hi > LONGEST_PERIOD &&
                      tl_dividend(part) != across)))
                    return true;
        }
    }
    return false;
}

/* A few rows go inside each vector of columns, whose places are then worked out once for them all.
 */
static bool share_columns(tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    int j = tl_last_loop(loops), i = loops.count > 1 ? loops.at[loops.count - 2] : TL_NO_LOOP;
    if (tl_trips(s, i) < SHARED_ROWS / 4 || !resamples(s, nest, i, j))
        return false;
    int64_t lanes = tl_width_for(s, j, tl_lanes_of(target));
    tl_split rows = tl_split_loop(s, i, SHARED_ROWS), columns = tl_split_loop(s, j, lanes);
    tl_reorder_loops(s, TL_LOOPS(columns.outer, rows.inner));
    tl_mark_loop(s, columns.inner, TL_LOOP_VECTOR);
    loops.at[loops.count - 2] = rows.outer;
    int64_t vectors = tl_min64(tl_trips(s, columns.outer), SHARING_VECTORS);
    loops.at[loops.count - 1] = tl_split_loop(s, columns.outer, vectors).outer;
    tl_spread_over_tasks(
        s, loops, (double)(SHARED_ROWS * vectors * lanes) * tl_iteration_cost(s, nest), target);
    return true;
}

/* Unrolls as many vectors as make a whole number of periods, so that each is a fixed shuffle. */
static bool unroll_period(tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    int j = tl_last_loop(loops);
    int64_t lanes = tl_lanes_of(target), period = loops.count ? period_of(s, nest, j) : 1;
    int64_t vectors = tl_min64(period / tl_gcd(period, lanes), tl_div_up(tl_trips(s, j), lanes));
    if (vectors == 1 || vectors > LONGEST_PERIOD ||
        (double)vectors * tl_iteration_cost(s, nest) > 16 * TL_MATH_COST)
        return false;
    tl_split run = tl_split_loop(s, j, vectors * lanes);
    tl_mark_loop(s, tl_take_inner(s, run.inner, lanes, TL_LOOP_VECTOR), TL_LOOP_UNROLLED);
    loops.at[loops.count - 1] = run.outer;
    tl_spread_over_tasks(s, loops, (double)(vectors * lanes) * tl_iteration_cost(s, nest), target);
    return true;
}

void tl_cpu_map(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    tl_loops loops = tl_lengthen(s, separate_digits(s, shape->nest, shape->loops, target));
    tl_loops choosers = take_choosers(s, shape->nest, &loops);
    if (!choosers.count && (share_columns(s, shape->nest, loops, target) ||
                            tile_transpose(s, shape->nest, loops, target) ||
                            unroll_period(s, shape->nest, loops, target)))
        return;
    int64_t width = tl_vectorize_last(s, &loops, tl_map_width(s, shape->nest, loops, target));
    tl_reorder_loops(s, tl_join_loops(s, loops, choosers));
    for (int i = 0; i < choosers.count; i++)
        tl_mark_loop(s, choosers.at[i], TL_LOOP_UNROLLED);
    tl_spread_over_tasks(s, loops, (double)width * tl_iteration_cost(s, shape->nest), target);
}
