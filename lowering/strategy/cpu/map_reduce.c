/* Maps and reductions on a CPU. */
#include "lowering/strategy/cpu/cpu.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/cost.h"
#include "support/integer.h"

#include <math.h>

enum {
    SHORT_LOOP = 4, /* fewer trips than this are not worth a vector of their own */
    TRANSPOSE_TILE = 128,
    CHOICES = 8,
    LONGEST_PERIOD = 12,
    CHAINS = 4,
    ROWS_ABREAST = 8,

    WINDOW_TRIPS = 64, /* a fold this short stays inside the vector loop */
    WINDOWS_ABREAST = 4,
    UNROLLED_TRIPS = 16,
    REGISTER_VECTORS = 8,
    STRIP_ROWS = 8 /* read side by side, and folded in a register before the strip is updated */
};

/* Types of other sizes take a half or two registers, which LLVM sorts out. */
static int64_t lanes_of(const tl_target *target)
{
    return target->vector_bytes / 4;
}

static bool has_fixed_work(const tl_schedule *s)
{
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    TL_EACH(nest, TL_ITEMS(nests))
        TL_EACH(range, tl_nest_open(nest).loops)
            if (!tl_is_const(tl_extent_of(range)))
                return false;
    return true;
}

/* Where sizes are symbolic, the run decides whether the tasks are worth sharing. */
void tl_spread_over_tasks(tl_schedule *s, tl_loops loops, double work, const tl_target *target)
{
    loops = tl_join_loops(s, loops, TL_NO_LOOPS);
    bool is_known = has_fixed_work(s);
    if (target->workers == 1 || !loops.count ||
        (is_known && work * tl_total_trips(s, loops) < (double)target->costs->parallel_work))
        return;
    double grain = (double)tl_turn_knob(s, TL_KNOB_TASK_WORK, target->costs->task_work);
    /* The fixed loops must give enough tasks even if the symbolic ones are short. */
    double fixed = tl_least_trips(s, loops);
    if (!is_known && fixed > 1)
        grain = fmin(grain, work * tl_total_trips(s, loops) / fixed *
                                fmax(fixed / (4.0 * target->workers), 1));
    int last = loops.count - 1;
    for (; last > 0 && work * (double)tl_trips(s, loops.at[last]) < grain; last--)
        work *= (double)tl_trips(s, loops.at[last]);
    int64_t per_task = (int64_t)(grain / work);
    /* A loop that would fall into a few uneven pieces stays whole, if there are others to share. */
    if (last > 0 && tl_trips(s, loops.at[last]) < 4 * per_task &&
        tl_least_trips(s, tl_loops_between(loops, 0, last)) >= 8.0 * target->workers)
        last--;
    else if (per_task > 1)
        loops.at[last] = tl_split_loop(s, loops.at[last], per_task).outer;
    for (int i = 0; i <= last; i++)
        tl_mark_loop(s, loops.at[i], TL_LOOP_PARALLEL);
}

static int64_t width_for(const tl_schedule *s, int loop, int64_t widest)
{
    return tl_min64(widest, tl_power_of_two_above(tl_trips(s, loop)));
}

/* Several registers side by side, whose chains of dependent instructions then overlap, if the loop
 * is long enough for its tail not to matter. */
static int64_t interleaved_width(const tl_schedule *s, int loop, int64_t chains,
                                 const tl_target *target)
{
    int64_t width = lanes_of(target), trips = tl_trips(s, loop);
    chains = tl_turn_knob(s, TL_KNOB_FOLD_CHAINS, chains);
    while (width < chains * lanes_of(target) &&
           (trips >= 8 * width || (trips % (2 * width) == 0 && trips > 2 * width)))
        width *= 2;
    return width;
}

/* A long formula has enough to overlap by itself, and would only take longer to compile. */
static int64_t map_width(const tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    double cost = tl_iteration_cost(s, nest);
    return interleaved_width(s, tl_last_loop(loops),
                             cost > 16 * TL_MATH_COST                          ? 1
                             : cost > TL_MATH_COST && cost <= 8 * TL_MATH_COST ? CHAINS
                                                                               : 2,
                             target);
}

/* Fuses loops until the last is long enough for a vector, if need be at the price of gathers. */
static tl_loops lengthen(tl_schedule *s, tl_loops loops)
{
    loops = tl_coalesce(s, loops);
    for (; loops.count > 1 && tl_trips(s, tl_last_loop(loops)) < SHORT_LOOP; loops.count--)
        loops.at[loops.count - 2] =
            tl_fuse_loops(s, tl_loops_between(loops, loops.count - 2, loops.count));
    return loops;
}

/* Vectorises the last loop. Leaves the loops around the vector, and returns its width. */
static int64_t vectorize_last(tl_schedule *s, tl_loops *loops, int64_t widest)
{
    if (!loops->count)
        return 1;
    int *last = &loops->at[loops->count - 1];
    int64_t width = width_for(s, *last, widest);
    *last = tl_take_inner(s, *last, width, TL_LOOP_VECTOR);
    return width;
}

/* Where the last loop strides across what another runs along, both advance in small tiles. */
static bool tile_transpose(tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    int j = tl_last_loop(loops);
    if (loops.count < 2 || tl_trips(s, j) <= SHORT_LOOP ||
        !tl_motion_of(s, tl_schedule_nest(s, nest), j).scattered)
        return false;
    for (int i = loops.count - 2; i >= 0; i--) {
        if (tl_trips(s, loops.at[i]) <= SHORT_LOOP ||
            !tl_motion_of(s, tl_schedule_nest(s, nest), loops.at[i]).contiguous)
            continue;
        int64_t lanes = width_for(s, j, width_for(s, loops.at[i], lanes_of(target)));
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
        if (!divisor || divisor->hi <= lanes_of(target) / 2 ||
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

/* Unrolls as many vectors as make a whole number of periods, so that each is a fixed shuffle. */
static bool unroll_period(tl_schedule *s, int nest, tl_loops loops, const tl_target *target)
{
    int j = tl_last_loop(loops);
    int64_t lanes = lanes_of(target), period = loops.count ? period_of(s, nest, j) : 1;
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
    tl_loops loops = lengthen(s, separate_digits(s, shape->nest, shape->loops, target));
    tl_loops choosers = take_choosers(s, shape->nest, &loops);
    if (!choosers.count && (tile_transpose(s, shape->nest, loops, target) ||
                            unroll_period(s, shape->nest, loops, target)))
        return;
    int64_t width = vectorize_last(s, &loops, map_width(s, shape->nest, loops, target));
    tl_reorder_loops(s, tl_join_loops(s, loops, choosers));
    for (int i = 0; i < choosers.count; i++)
        tl_mark_loop(s, choosers.at[i], TL_LOOP_UNROLLED);
    tl_spread_over_tasks(s, loops, (double)width * tl_iteration_cost(s, shape->nest), target);
}

static double work_of(const tl_schedule *s, int nest)
{
    return tl_iteration_cost(s, nest) * tl_total_trips(s, tl_loops_of(s, nest, true)) *
           tl_total_trips(s, tl_loops_of(s, nest, false));
}

static double work_per_row(const tl_schedule *s, const tl_kernel_shape *shape)
{
    tl_loops rest = tl_loops_between(shape->loops, shape->row_loops, shape->loops.count);
    double work = tl_iteration_cost(s, shape->nest) * tl_total_trips(s, rest);
    for (int i = 0; i < shape->inner.count; i++)
        work += work_of(s, shape->inner.at[i]);
    return work;
}

static void fold_across_lanes(tl_schedule *s, int fold, const tl_target *target)
{
    int64_t width = interleaved_width(s, tl_last_loop(tl_loops_of(s, fold, true)), CHAINS, target);
    int block = tl_block_sum(s, fold, target->costs->sum_chain * width);
    if (block != fold &&
        tl_total_trips(s, tl_loops_of(s, fold, true)) > (double)target->costs->sum_chain)
        tl_block_sum(s, fold, target->costs->sum_chain);
    tl_loops loops = tl_loops_of(s, block, true);
    vectorize_last(s, &loops, width);
    /* Masks that depend on the position, as those of a concatenation do, then become constants. */
    if (loops.count == 1 && tl_has_fixed_trips(s, loops) &&
        tl_trips(s, loops.at[0]) * width <= REGISTER_VECTORS * lanes_of(target))
        tl_mark_loop(s, loops.at[0], TL_LOOP_UNROLLED);
}

static bool is_short_row(const tl_schedule *s, tl_loops loops, int64_t lanes)
{
    double length = tl_total_trips(s, loops);
    return tl_has_fixed_trips(s, loops) && length < 1.5 * (double)lanes && length != (double)lanes;
}

/* Rows too short to fill their vectors would spend their time on masks and on merging lanes. */
static bool give_each_lane_a_row(tl_schedule *s, const tl_kernel_shape *shape,
                                 const tl_target *target)
{
    int64_t lanes = lanes_of(target);
    tl_loops rows = tl_loops_between(shape->loops, 0, shape->row_loops);
    tl_loops rest = tl_loops_between(shape->loops, shape->row_loops, shape->loops.count);
    if (!rest.count || tl_trips(s, tl_last_loop(rows)) < 2 * lanes || !is_short_row(s, rest, lanes))
        return false;
    for (int i = 0; i < shape->inner.count; i++) {
        int nest = shape->inner.at[i];
        if (!is_short_row(s,
                          tl_join_loops(s, tl_loops_of(s, nest, true), tl_loops_of(s, nest, false)),
                          lanes))
            return false;
    }
    double work = work_per_row(s, shape);
    rows = tl_coalesce(s, rows);
    int64_t width = vectorize_last(s, &rows, lanes);
    tl_spread_over_tasks(s, rows, (double)width * work, target);
    return true;
}

/* Long rows that give one result each go several at a time, since memory serves several runs at
 * once faster than one, and a vector that they share is read once. */
static bool fold_rows_abreast(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    int fold = shape->inner.at[0], row = tl_last_loop(shape->loops);
    tl_loops folded = tl_loops_of(s, fold, true);
    int64_t abreast = ROWS_ABREAST, width = lanes_of(target);
    if (shape->inner.count > 1 || shape->row_loops < shape->loops.count || folded.count != 1 ||
        tl_trips(s, row) < 4 * abreast || tl_trips(s, folded.at[0]) < 32 * width ||
        tl_nest_open(tl_schedule_nest(s, fold)).values.count > 1)
        return false;
    double work = work_per_row(s, shape);
    int block = tl_block_sum(s, fold, target->costs->sum_chain * width);
    tl_split rows = tl_split_loop(s, row, abreast);
    tl_fold_into_tile(s, fold, rows.outer, TL_SPACE_PRIVATE);
    int own = tl_copy_of(s, rows.inner);
    if (block != fold) {
        tl_fold_into_tile(s, block, tl_last_loop(tl_loops_of(s, fold, true)), TL_SPACE_PRIVATE);
        own = tl_copy_of(s, own);
    }
    tl_split k = tl_split_loop(s, tl_last_loop(tl_loops_of(s, block, true)), width);
    tl_reorder_loops(s, TL_LOOPS(own, k.inner));
    tl_mark_loop(s, own, TL_LOOP_UNROLLED);
    tl_mark_loop(s, k.inner, TL_LOOP_VECTOR);
    tl_loops outer = tl_join_loops(s, tl_loops_between(shape->loops, 0, shape->loops.count - 1),
                                   TL_LOOPS(rows.outer));
    tl_spread_over_tasks(s, outer, (double)abreast * work, target);
    return true;
}

void tl_cpu_rows(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    if (give_each_lane_a_row(s, shape, target) || fold_rows_abreast(s, shape, target))
        return;
    double work = work_per_row(s, shape);
    for (int i = 0; i < shape->inner.count; i++) {
        tl_loops tile = lengthen(s, tl_loops_of(s, shape->inner.at[i], false));
        if (tile.count)
            vectorize_last(s, &tile, map_width(s, shape->inner.at[i], tile, target));
        else if (tl_loops_of(s, shape->inner.at[i], true).count)
            fold_across_lanes(s, shape->inner.at[i], target);
    }
    tl_loops rest =
        lengthen(s, tl_loops_between(shape->loops, shape->row_loops, shape->loops.count));
    int64_t width = vectorize_last(s, &rest, map_width(s, shape->nest, rest, target));
    double folding =
        work - tl_iteration_cost(s, shape->nest) * (double)width * tl_total_trips(s, rest);
    if (shape->row_loops || work < (double)target->costs->parallel_work ||
        4 * folding > (double)target->costs->task_work)
        tl_spread_over_tasks(s, tl_coalesce(s, tl_loops_between(shape->loops, 0, shape->row_loops)),
                             work, target);
    else /* one row, whose folds are short and are repeated in each task */
        tl_spread_over_tasks(s, rest, (double)width * tl_iteration_cost(s, shape->nest), target);
}

/* Whether the windows of neighbouring results along a loop overlap. */
static bool windows_overlap(const tl_schedule *s, int fold, int loop)
{
    tl_nest nest = tl_nest_open(tl_schedule_nest(s, fold));
    tl_nodes reads = tl_parameter_reads(s->ir, &nest);
    int tap = tl_last_loop(tl_loops_of(s, fold, true));
    TL_EACH(read, tap == TL_NO_LOOP ? TL_NO_NODES : TL_ITEMS(reads)) {
        tl_node *step = tl_read_stride(s, read, loop), *gap = tl_read_stride(s, read, tap);
        tl_node *taps = step && gap && gap->lo > 0 ? tl_ix_exact_quotient(s->ir, step, gap) : NULL;
        bool is_dilated = step && gap && step->lo > 0 && gap->lo > step->hi &&
                          gap->hi < WINDOWS_ABREAST * step->lo;
        if (is_dilated || (taps && taps->lo > 0 && taps->hi < tl_trips(s, tap)))
            return true;
    }
    return false;
}

/* Folds several windows at once, so that they share their loads. `loops` lie around the vector. */
static int64_t jam_windows(tl_schedule *s, int fold, tl_loops *loops, int lane)
{
    int pixel = loops->count > 1 ? loops->at[loops->count - 2] : TL_NO_LOOP;
    if (pixel == TL_NO_LOOP || !windows_overlap(s, fold, pixel))
        return 1;
    int64_t trips = tl_trips(s, pixel);
    int64_t abreast = trips <= 2 * WINDOWS_ABREAST && tl_has_fixed_trips(s, TL_LOOPS(pixel))
                          ? trips
                          : WINDOWS_ABREAST;
    tl_split pixels = tl_split_loop(s, pixel, abreast);
    int vector = tl_last_loop(*loops);
    loops->at[loops->count - 2] = pixels.outer;
    tl_reorder_loops(s, TL_LOOPS(vector, pixels.inner));
    tl_fold_into_tile(s, fold, vector == TL_NO_LOOP ? pixels.outer : vector, TL_SPACE_PRIVATE);
    int own = tl_copy_of(s, pixels.inner);
    tl_reorder_loops(s, TL_LOOPS(own, tl_last_loop(tl_loops_of(s, fold, true))));
    tl_mark_loop(s, own, TL_LOOP_UNROLLED);
    tl_mark_loop(s, tl_copy_of(s, lane), TL_LOOP_VECTOR);
    tl_mark_loop(s, pixels.inner, TL_LOOP_UNROLLED);
    return abreast;
}

/* Pools, depthwise convolutions, short rows: each vector of results runs its folds in registers. */
static void fold_in_windows(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    double work = work_per_row(s, shape);
    for (int i = 0; i < shape->inner.count; i++) {
        tl_loops folded = tl_loops_of(s, shape->inner.at[i], true);
        for (int first = folded.count - 1;
             first >= 0 &&
             tl_total_trips(s, tl_loops_between(folded, first, folded.count)) <= UNROLLED_TRIPS;
             first--)
            tl_mark_loop(s, folded.at[first], TL_LOOP_UNROLLED);
    }
    tl_loops loops = lengthen(s, shape->loops);
    int64_t width = vectorize_last(s, &loops, lanes_of(target));
    if (shape->inner.count == 1 && width > 1 && !shape->in_chain)
        width *= jam_windows(s, shape->inner.at[0], &loops,
                             tl_last_loop(tl_loops_of(s, shape->nest, false)));
    tl_spread_over_tasks(s, loops, (double)width * work, target);
}

static void mark_tile(tl_schedule *s, tl_split tile, tl_space space)
{
    tl_mark_loop(s, tile.outer, space == TL_SPACE_PRIVATE ? TL_LOOP_UNROLLED : TL_LOOP_SERIAL);
    tl_mark_loop(s, tile.inner, TL_LOOP_VECTOR);
}

static tl_split copy_of_tile(const tl_schedule *s, tl_split tile)
{
    return (tl_split){tl_copy_of(s, tile.outer), tl_copy_of(s, tile.inner)};
}

/* Keeps a strip of results in L1, so that memory is read in long runs. */
static void fold_in_strips(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    double work = work_per_row(s, shape);
    tl_loops loops = lengthen(s, shape->loops);
    int j = tl_last_loop(loops);
    int64_t width = width_for(s, j, lanes_of(target)), vectors = tl_div_up(tl_trips(s, j), width);
    int64_t strips = tl_div_up(vectors * target->vector_bytes,
                               tl_turn_knob(s, TL_KNOB_STRIP, target->l1_bytes / 4));
    if (tl_least_trips(s, tl_loops_between(loops, 0, loops.count - 1)) < target->workers &&
        vectors > REGISTER_VECTORS)
        strips = tl_round_up(strips, target->workers);
    vectors = tl_div_up(vectors, strips);
    tl_space space = vectors <= REGISTER_VECTORS ? TL_SPACE_PRIVATE : TL_SPACE_SCRATCH;

    tl_split strip = tl_split_loop(s, j, vectors * width),
             tile = tl_split_loop(s, strip.inner, width);
    for (int i = 0; i < shape->inner.count; i++) {
        int fold = shape->inner.at[i];
        tl_fold_into_tile(s, fold, strip.outer, space);
        tl_split total = copy_of_tile(s, tile), partial = total;
        int block = tl_block_sum(s, fold, target->costs->sum_chain);
        if (block != fold) {
            tl_fold_into_tile(s, block, tl_last_loop(tl_loops_of(s, fold, true)), space);
            partial = copy_of_tile(s, total);
        }
        int k = tl_last_loop(tl_loops_of(s, block, true));
        if (space == TL_SPACE_SCRATCH && tl_trips(s, k) >= STRIP_ROWS) {
            tl_split rows = tl_split_loop(s, k, STRIP_ROWS);
            tl_reorder_loops(s, TL_LOOPS(partial.outer, rows.inner));
            tl_mark_loop(s, rows.inner, TL_LOOP_UNROLLED);
        }
        mark_tile(s, partial, space);
        mark_tile(s, total, space);
    }
    mark_tile(s, tile, space);
    loops.at[loops.count - 1] = strip.outer;
    tl_spread_over_tasks(s, loops, (double)(vectors * width) * work, target);
}

void tl_cpu_columns(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    bool are_short = true;
    for (int i = 0; i < shape->inner.count; i++) {
        tl_loops folded = tl_loops_of(s, shape->inner.at[i], true);
        are_short &= tl_has_fixed_trips(s, folded) && tl_total_trips(s, folded) <= WINDOW_TRIPS;
    }
    (are_short ? fold_in_windows : fold_in_strips)(s, shape, target);
}
