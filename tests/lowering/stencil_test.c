/* Borders, and pipelines of stencils that go tile by tile. */
#include "lowering/strategy/analysis.h"
#include "lowering/strategy/strategy.h"
#include "tests/common/dice.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define KERNELS() printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS)

static tl_tensor *plus(tl_context *cx, tl_tensor *index, int step)
{
    return tl_add(cx, index, tl_int(cx, step));
}

static tl_tensor *around(tl_context *cx, tl_tensor *row, tl_border border, tl_tensor *fill)
{
    tl_tensor *i = tl_index(cx, "i", 11);
    return tl_compute(cx, TL_LIST(i),
                      tl_at_border(cx, row, TL_LIST(plus(cx, i, -4)), border, fill));
}

TRIAL(borders_go_on_at_any_distance)
{
    tl_tensor *row = given(t, TL_I32, TL_SHAPE(given_symbol(t, "n", 3)), VALUES(1, 2, 3));
    EXPECT(around(cx, row, TL_BORDER_CONSTANT, tl_int(cx, 9)), TL_I32, TL_SHAPE(11),
           VALUES(9, 9, 9, 9, 1, 2, 3, 9, 9, 9, 9));
    EXPECT(around(cx, row, TL_BORDER_CLAMP, NULL), TL_I32, TL_SHAPE(11),
           VALUES(1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3));
    EXPECT(around(cx, row, TL_BORDER_MIRROR, NULL), TL_I32, TL_SHAPE(11),
           VALUES(1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3));
    EXPECT(around(cx, row, TL_BORDER_WRAP, NULL), TL_I32, TL_SHAPE(11),
           VALUES(3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1));
    tl_tensor *one = given(t, TL_I32, TL_SHAPE(given_symbol(t, "one", 1)), VALUES(7));
    tl_tensor *none = given(t, TL_I32, TL_SHAPE(given_symbol(t, "none", 0)), NO_VALUES);
    for (tl_border border = TL_BORDER_CLAMP; border <= TL_BORDER_WRAP; border++) {
        EXPECT(tl_sum(cx, around(cx, one, border, NULL), TL_ALL_AXES, false), TL_I32, TL_NONE,
               VALUES(77));
        EXPECT(tl_sum(cx, around(cx, none, border, NULL), TL_ALL_AXES, false), TL_I32, TL_NONE,
               VALUES(0));
    }
}

static void a_fill_goes_with_a_constant_border(void **state)
{
    (void)state;
    for (tl_border border = TL_BORDER_CONSTANT; border <= TL_BORDER_CLAMP; border++) {
        tl_context *cx = tl_context_create();
        tl_tensor *row = tl_input(cx, "row", TL_F32, TL_SHAPE(3));
        assert_null(around(cx, row, border, border ? tl_float(cx, 1) : NULL));
        assert_int_equal(tl_context_status(cx), TL_ERR_ARGUMENT);
        tl_context_free(cx);
    }
}

static tl_tensor *smoothed(tl_context *cx, tl_tensor *image, tl_border border, int stages)
{
    tl_tensor *fill = border == TL_BORDER_CONSTANT ? tl_float(cx, 1) : NULL;
    while (stages--) {
        tl_tensor *y = tl_index(cx, "y", tl_dim(cx, image, 0)),
                  *x = tl_index(cx, "x", tl_dim(cx, image, 1));
        tl_tensor *sum = tl_add(
            cx, tl_at_border(cx, image, TL_LIST(plus(cx, y, -1), plus(cx, x, 1)), border, fill),
            tl_at_border(cx, image, TL_LIST(plus(cx, y, 1), plus(cx, x, -1)), border, fill));
        image = tl_compute(cx, TL_LIST(y, x), tl_sub(cx, sum, tl_at(cx, image, TL_LIST(y, x))));
    }
    return image;
}

static tl_tensor *any_image(trial *t)
{
    tl_extent height = given_symbol(t, "h", 70);
    return unknown(t, TL_F32, TL_SHAPE(height, given_symbol(t, "w", 530)));
}

TRIAL(a_pipeline_stores_nothing_between_its_stages)
{
    tl_tensor *image = any_image(t);
    for (tl_border border = TL_BORDER_CONSTANT; border <= TL_BORDER_MIRROR; border++)
        EXPECT_AS_INTERPRETED(smoothed(cx, image, border, 3));
    EXPECT_LAUNCHES(3);
}

static void take_no_steps(tl_schedule *s, const tl_target *target, void *state)
{
    (void)s, (void)target, (void)state;
}

TRIAL(a_stage_is_stored_whole_unless_a_step_moves_it)
{
    t->scheduler.schedule = take_no_steps;
    EXPECT_AS_INTERPRETED(
        smoothed(cx, unknown(t, TL_F32, TL_SHAPE(given_symbol(t, "h", 5), 9)), TL_BORDER_CLAMP, 3));
    EXPECT_LAUNCHES(2);
}

/* ---- Random pipelines ---- */

typedef struct pipeline {
    trial *t;
    dice d;
    int row_axis; /* and the columns come next */
} pipeline;

/* The borders as a host might spell them. */
static tl_tensor *by_hand(tl_context *cx, tl_tensor *i, tl_tensor *n, int way)
{
    tl_tensor *zero = tl_int(cx, 0), *last = plus(cx, n, -1);
    switch (way) {
    case 0: return tl_maximum(cx, tl_minimum(cx, i, last), zero);
    case 1: return tl_where(cx, tl_lt(cx, i, zero), zero, tl_where(cx, tl_lt(cx, i, n), i, last));
    case 2: return tl_sub(cx, last, tl_abs(cx, tl_sub(cx, last, tl_abs(cx, i))));
    default: return i;
    }
}

static tl_tensor *tap(pipeline *p, tl_tensor *image, tl_list at, int mode, tl_tensor *dy,
                      tl_tensor *dx)
{
    tl_context *cx = p->t->cx;
    tl_tensor *position[3];
    for (int axis = 0; axis < at.count; axis++) {
        int which = axis - p->row_axis;
        position[axis] =
            which == 0 || which == 1 ? tl_add(cx, at.at[axis], which ? dx : dy) : at.at[axis];
        if (mode > TL_BORDER_WRAP)
            position[axis] =
                by_hand(cx, position[axis], tl_extent_value(cx, tl_dim(cx, image, axis)), mode - 4);
    }
    tl_list all = {position, at.count};
    return mode > TL_BORDER_WRAP ? tl_at(cx, image, all)
                                 : tl_at_border(cx, image, all, mode, mode ? NULL : tl_int(cx, 3));
}

/* With `scale` 1 it halves the image, and with 2 it doubles it. */
static tl_tensor *next_stage(pipeline *p, tl_tensor *image, tl_tensor *older, int mode, int scale)
{
    tl_context *cx = p->t->cx;
    tl_tensor *indices[3], *places[3], *two = tl_int(cx, 2);
    int rank = tl_rank(image);
    for (int axis = 0; axis < rank; axis++) {
        int own = axis == p->row_axis || axis == p->row_axis + 1 ? scale : 0;
        tl_tensor *n = tl_extent_value(cx, tl_dim(cx, image, axis));
        n = own == 1 ? tl_floor_div(cx, plus(cx, n, 1), two) : own ? tl_mul(cx, n, two) : n;
        indices[axis] = tl_index(cx, "i", tl_as_extent(cx, n));
        places[axis] = own == 1 ? tl_mul(cx, indices[axis], two)
                       : own    ? tl_floor_div(cx, indices[axis], two)
                                : indices[axis];
    }
    tl_list at = {places, rank};
    tl_tensor *k = tl_index(cx, "k", roll(&p->d, 2, 5)), *zero = tl_int(cx, 0), *value;
    switch (roll(&p->d, 0, 3)) {
    case 0:
        value = tl_fold(cx, TL_SUM, TL_LIST(k), tap(p, image, at, mode, plus(cx, k, -2), zero));
        break;
    case 1:
        value = tl_fold(cx, TL_MAX, TL_LIST(k), tap(p, image, at, mode, zero, plus(cx, k, -1)));
        break;
    default: value = tap(p, image, at, mode, zero, zero);
    }
    for (int taps = roll(&p->d, 1, 2); taps--;) {
        tl_tensor *dy = tl_int(cx, roll(&p->d, -3, 3)), *dx = tl_int(cx, roll(&p->d, -3, 3));
        value = tl_sub(cx, value, tap(p, older && taps ? older : image, at, mode, dy, dx));
    }
    return tl_compute(cx, (tl_list){indices, rank}, value);
}

/* Some images are smaller than a stencil, and some larger than a tile. All sums are exact. */
static void check_pipeline(uint64_t seed)
{
    static const int heights[] = {1, 2, 5, 17, 37}, widths[] = {1, 2, 3, 20, 70, 530, 1100};
    static const tl_dtype dtypes[] = {TL_F32, TL_F32, TL_U8, TL_I16, TL_F64};
    pipeline p = {begin_trial(), .d = {seed}};
    trial *t = p.t;
    tl_extent height = given_symbol(t, "h", ONE_OF(&p.d, heights)), width = ONE_OF(&p.d, widths);
    width = one_in(&p.d, 4) ? width : given_symbol(t, "w", width);
    int layout = roll(&p.d, 0, 4);
    p.row_axis = layout == 0;
    tl_shape shape = layout == 0   ? TL_SHAPE(2, height, width)
                     : layout == 1 ? TL_SHAPE(height, width, 3)
                                   : TL_SHAPE(height, width);
    tl_tensor *image = unknown(t, ONE_OF(&p.d, dtypes), shape), *older = NULL;
    for (int stages = roll(&p.d, 2, 4), mode = (int)(seed % 8); stages--;) {
        int scale = one_in(&p.d, 5) ? roll(&p.d, 1, 2) : 0;
        tl_tensor *next =
            next_stage(&p, image, older, one_in(&p.d, 4) ? roll(&p.d, 0, 7) : mode, scale);
        older = scale ? NULL : image;
        image = next;
    }
    t->arch = seed % 3 ? NULL : "x86-64";
    printf("seed %d\n", (int)seed);
    EXPECT_AS_INTERPRETED(image);
    end_trial(t);
}

static void random_pipelines_match_the_interpreter(void **state)
{
    (void)state;
    seed_range seeds = seeds_to_try(32);
    for (uint64_t i = 0; i < seeds.count; i++)
        check_pipeline(seeds.first + i);
}

/* ---- Resampling, and sums over pairs ---- */

TRIAL(resampling_reads_near_and_far)
{
    static const tl_dtype dtypes[] = {TL_U8, TL_I16, TL_F32};
    static const double steps[] = {0.6, 1.5, 5, 14, 40};
    for (int i = 0; i < TL_COUNT(dtypes) * TL_COUNT(steps); i++) {
        tl_tensor *image = unknown(t, dtypes[i % 3], TL_SHAPE(9, i == 4 ? 3 : 150, 3));
        tl_tensor *y = tl_index(cx, "y", 10), *x = tl_index(cx, "x", 110),
                  *c = tl_index(cx, "c", 3);
        tl_tensor *place =
            tl_mul(cx, tl_cast(cx, plus(cx, x, -2), TL_F32), tl_float(cx, steps[i / 3]));
        EXPECT_AS_INTERPRETED(tl_compute(
            cx, TL_LIST(y, x, c), tl_at(cx, image, TL_LIST(y, tl_cast(cx, place, TL_I32), c))));
    }
}

TRIAL(the_parts_of_a_force_share_one_pass)
{
    t->closeness = ROUGH;
    tl_extent n = given_symbol(t, "n", 100);
    tl_tensor *i = tl_index(cx, "i", n), *j = tl_index(cx, "j", n), *gaps[2],
              *square = tl_float(cx, 0.5);
    for (int c = 0; c < 2; c++) {
        tl_tensor *places = unknown(t, TL_F32, TL_SHAPE(n));
        gaps[c] = tl_sub(cx, tl_at(cx, places, TL_LIST(j)), tl_at(cx, places, TL_LIST(i)));
        square = tl_add(cx, square, tl_mul(cx, gaps[c], gaps[c]));
    }
    for (int c = 0; c < 2; c++)
        EXPECT_AS_INTERPRETED(
            tl_compute(cx, TL_LIST(i),
                       tl_fold(cx, TL_SUM, TL_LIST(j), tl_mul(cx, gaps[c], tl_rsqrt(cx, square)))));
    assert_int_equal(occurrences(KERNELS(), "\nrun "), 1);
}

TRIAL(a_table_of_distances_is_never_stored)
{
    t->closeness = ROUGH;
    tl_tensor *p = unknown(t, TL_F32, TL_SHAPE(given_symbol(t, "n", 50), 3));
    tl_tensor *gap = tl_sub(cx, tl_unsqueeze(cx, p, 0), tl_unsqueeze(cx, p, 1));
    tl_tensor *square =
        tl_add(cx, tl_sum(cx, tl_mul(cx, gap, gap), TL_INTS(2), true), tl_float(cx, 0.5));
    EXPECT_AS_INTERPRETED(tl_sum(cx, tl_mul(cx, gap, tl_rsqrt(cx, square)), TL_INTS(1), false));
    assert_int_equal(occurrences(KERNELS(), "\nrun "), 1);
}

TRIAL(a_reciprocal_root_in_a_sum_keeps_its_corners)
{
    t->closeness = RELATIVE;
    static const double corners[] = {0, -0.0, INFINITY, -1, NAN, 1e-44, 3e38, 2};
    double *values = new_values(t, 64);
    for (int i = 0; i < 64; i++)
        values[i] = corners[i % TL_COUNT(corners)];
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 32), (numbers){values, 64});
    EXPECT_AS_INTERPRETED(tl_sum(cx, tl_rsqrt(cx, x), TL_INTS(0), false));
}

TRIAL(resampled_rows_come_from_tables)
{
    static const tl_dtype dtypes[] = {TL_U8, TL_I8, TL_U16, TL_F32};
    tl_extent rows = given_symbol(t, "rows", 37), columns = given_symbol(t, "columns", 45);
    for (int i = 0; i < TL_COUNT(dtypes); i++) {
        tl_tensor *image = unknown(t, dtypes[i], TL_SHAPE(20, 60, 3));
        tl_tensor *y = tl_index(cx, "y", rows), *x = tl_index(cx, "x", columns),
                  *c = tl_index(cx, "c", 3);
        tl_tensor *down = tl_mul(cx, tl_cast(cx, plus(cx, y, -3), TL_F32), tl_float(cx, 0.75));
        tl_tensor *across = tl_mul(cx, tl_cast(cx, x, TL_F32), tl_float(cx, 1.25));
        tl_tensor *pixel =
            tl_at(cx, image, TL_LIST(tl_cast(cx, down, TL_I32), tl_cast(cx, across, TL_I32), c));
        EXPECT_AS_INTERPRETED(
            tl_compute(cx, TL_LIST(y, x, c), tl_add(cx, tl_cast(cx, pixel, TL_F32), down)));
    }
}

/* ---- Ragged folds ---- */

static tl_tensor *between_bounds(tl_context *cx, tl_tensor *k, tl_tensor *start, tl_tensor *end,
                                 int form)
{
    tl_tensor *after = form & 1 ? tl_lt(cx, start, k) : tl_le(cx, start, k);
    tl_tensor *before = form & 2 ? tl_le(cx, k, end) : tl_lt(cx, k, end);
    return form & 4 ? tl_or(cx, after, before) : tl_and(cx, after, before);
}

TRIAL(ragged_folds_take_the_terms_between_their_bounds)
{
    t->closeness = ROUGH;
    tl_extent n = given_symbol(t, "n", 333);
    for (int form = 0; form < 10; form++) {
        tl_tensor *bounds =
            given(t, form % 3 ? TL_I32 : TL_I64, TL_SHAPE(12),
                  VALUES(-70, 0, 1, 63, 64, 65, 65, 200, 130, 332, 2147483647, -2147483648.0));
        tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(n, form & 8 ? 20 : 1));
        tl_tensor *i = tl_index(cx, "i", 11), *k = tl_index(cx, "k", n),
                  *c = tl_index(cx, "c", tl_dim(cx, x, 1));
        tl_tensor *counts = between_bounds(cx, k, tl_at(cx, bounds, TL_LIST(i)),
                                           tl_at(cx, bounds, TL_LIST(plus(cx, i, 1))), form);
        static const struct {
            tl_reducer reducer;
            double otherwise;
        } folds[] = {{TL_SUM, 0}, {TL_MAX, -INFINITY}, {TL_SUM, 1}};
        for (int f = 0; f < TL_COUNT(folds); f++) {
            tl_tensor *term =
                tl_where(cx, counts, tl_at(cx, x, TL_LIST(k, c)), tl_float(cx, folds[f].otherwise));
            EXPECT_AS_INTERPRETED(
                tl_compute(cx, TL_LIST(i, c), tl_fold(cx, folds[f].reducer, TL_LIST(k), term)));
        }
    }
}

TRIAL(a_ragged_fold_starts_its_loop_at_the_bound)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(500)),
              *bounds = given(t, TL_I32, TL_SHAPE(5), VALUES(0, 9, 9, 300, 500));
    tl_tensor *i = tl_index(cx, "i", 4), *k = tl_index(cx, "k", 500);
    tl_tensor *counts = between_bounds(cx, k, tl_at(cx, bounds, TL_LIST(i)),
                                       tl_at(cx, bounds, TL_LIST(plus(cx, i, 1))), 0);
    tl_tensor *term = tl_where(cx, counts, tl_at(cx, x, TL_LIST(k)), tl_float(cx, -INFINITY));
    EXPECT_AS_INTERPRETED(tl_compute(cx, TL_LIST(i), tl_fold(cx, TL_MAX, TL_LIST(k), term)));
    const char *loops = printed_stage(t, "x86-64-v3", TL_STAGE_LOOPS);
    assert_non_null(strstr(loops, "max(index("));
}

/* ---- Tables ---- */

TRIAL(a_small_table_gives_its_entries_and_zero_outside)
{
    static const tl_dtype dtypes[] = {TL_BOOL, TL_U8, TL_I8, TL_I16, TL_F16, TL_F32};
    static const int lengths[] = {3, 16, 61, 256};
    tl_tensor *keys = unknown(t, TL_I8, TL_SHAPE(75)), *i = tl_index(cx, "i", 75);
    for (int n = 0; n < TL_COUNT(dtypes) * TL_COUNT(lengths); n++) {
        int length = lengths[n % TL_COUNT(lengths)];
        tl_tensor *table = unknown(t, dtypes[n / TL_COUNT(lengths)], TL_SHAPE(length));
        tl_tensor *scattered = tl_add(cx, tl_cast(cx, tl_at(cx, keys, TL_LIST(i)), TL_I32),
                                      tl_mul(cx, i, tl_int(cx, 37)));
        tl_tensor *key = plus(cx, tl_remainder(cx, scattered, tl_int(cx, length + 2)), -1);
        EXPECT_AS_INTERPRETED(tl_compute(cx, TL_LIST(i), tl_at(cx, table, TL_LIST(key))));
    }
}

TRIAL(bounds_that_differ_between_lanes_stay_masks)
{
    tl_extent n = given_symbol(t, "n", 50);
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(n, 20, 3)),
              *lengths = unknown(t, TL_I32, TL_SHAPE(n));
    tl_tensor *i = tl_index(cx, "i", n), *k = tl_index(cx, "k", 20), *c = tl_index(cx, "c", 3);
    tl_tensor *term = tl_where(cx, tl_lt(cx, k, tl_at(cx, lengths, TL_LIST(i))),
                               tl_at(cx, x, TL_LIST(i, k, c)), tl_float(cx, 0));
    EXPECT_AS_INTERPRETED(tl_compute(cx, TL_LIST(i), tl_fold(cx, TL_SUM, TL_LIST(k, c), term)));
}

/* ---- Corners of fusion ---- */

static tl_tensor *beside(tl_context *cx, tl_tensor *image, tl_tensor *y, tl_tensor *x, tl_tensor *c)
{
    tl_tensor *sum = tl_int(cx, 0);
    for (int i = 0; i < 5; i++)
        sum = tl_add(cx, sum,
                     tl_at_border(cx, image,
                                  TL_LIST(plus(cx, y, i % 3 - 1), plus(cx, x, i / 2 - 1), c),
                                  TL_BORDER_CLAMP, NULL));
    return sum;
}

TRIAL(a_stage_may_be_read_in_a_position_or_along_a_longer_axis)
{
    tl_extent height = given_symbol(t, "h", 20), width = given_symbol(t, "w", 30);
    tl_tensor *y = tl_index(cx, "y", height), *x = tl_index(cx, "x", width),
              *c = tl_index(cx, "c", 8), *wide = tl_index(cx, "c", 16), *stages[3];
    for (int i = 0; i < TL_COUNT(stages); i++)
        stages[i] = tl_compute(cx, TL_LIST(y, x, c),
                               beside(cx, unknown(t, TL_I32, TL_SHAPE(height, width, 8)), y, x, c));
    tl_tensor *chosen = tl_remainder(cx, tl_at(cx, stages[0], TL_LIST(y, x, c)), tl_int(cx, 8));
    EXPECT_AS_INTERPRETED(tl_compute(
        cx, TL_LIST(y, x, c),
        tl_add(cx, beside(cx, stages[0], y, x, c), tl_at(cx, stages[0], TL_LIST(y, x, chosen)))));
    EXPECT_AS_INTERPRETED(
        tl_compute(cx, TL_LIST(y, x, wide),
                   beside(cx, stages[1], y, x, tl_floor_div(cx, wide, tl_int(cx, 2)))));
    tl_tensor *is_left =
        tl_lt(cx, tl_mul(cx, tl_cast(cx, x, TL_F64), tl_float(cx, 0.5)), tl_float(cx, 7));
    EXPECT_AS_INTERPRETED(
        tl_compute(cx, TL_LIST(y, x, c),
                   beside(cx, stages[2], y, tl_where(cx, is_left, x, plus(cx, x, -3)), c)));
}

/* Moves every stage into the loop over rows, and peels that. */
static void by_peeled_rows(tl_schedule *s, const tl_target *target, void *state)
{
    (void)state;
    if (target->is_gpu) {
        tl_auto_schedule(s, target);
        return;
    }
    int rows = tl_loops_of(s, 0, false).at[0];
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    for (int i = nests.count - 2; i >= 0; i--)
        tl_compute_at(s, (int)nests.at[i]->arg, rows, TL_SPACE_SCRATCH, TL_NO_LOOPS);
    tl_schedule_apply(s,
                      (tl_step){.kind = TL_STEP_PEEL_TAIL, .loops = TL_LOOPS(rows), .amount = 1});
}

TRIAL(each_copy_of_a_tile_keeps_the_stages_that_it_reads)
{
    t->scheduler.schedule = by_peeled_rows;
    tl_tensor *first = smoothed(cx, unknown(t, TL_F32, TL_SHAPE(130, 600)), TL_BORDER_CLAMP, 1);
    tl_tensor *y = tl_index(cx, "y", 130), *x = tl_index(cx, "x", 600);
    tl_tensor *upper = tl_where(cx, tl_lt(cx, y, tl_int(cx, 100)), tl_at(cx, first, TL_LIST(y, x)),
                                tl_float(cx, 0));
    EXPECT_AS_INTERPRETED(
        tl_add(cx, smoothed(cx, first, TL_BORDER_CLAMP, 5), tl_compute(cx, TL_LIST(y, x), upper)));
}

TRIAL(a_root_that_is_compared_or_rounded_is_exact)
{
    tl_tensor *x = tl_add(cx, tl_abs(cx, unknown(t, TL_F32, TL_SHAPE(64, 32))),
                          known(t, "offsets", TL_SHAPE(64, 1), 0.013));
    tl_tensor *root = tl_div(cx, tl_float(cx, 1), tl_sqrt(cx, tl_add(cx, x, tl_float(cx, 0.25))));
    tl_tensor *is_greatest = tl_eq(cx, root, tl_max(cx, root, TL_INTS(1), true));
    EXPECT_AS_INTERPRETED(tl_sum(cx, tl_cast(cx, is_greatest, TL_F32), TL_INTS(1), false));
    EXPECT_AS_INTERPRETED(tl_sum(cx, tl_cast(cx, root, TL_I32), TL_INTS(1), false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(borders_go_on_at_any_distance),
        cmocka_unit_test(a_fill_goes_with_a_constant_border),
        cmocka_unit_test(a_pipeline_stores_nothing_between_its_stages),
        cmocka_unit_test(a_stage_is_stored_whole_unless_a_step_moves_it),
        cmocka_unit_test(random_pipelines_match_the_interpreter),
        cmocka_unit_test(resampling_reads_near_and_far),
        cmocka_unit_test(the_parts_of_a_force_share_one_pass),
        cmocka_unit_test(a_table_of_distances_is_never_stored),
        cmocka_unit_test(a_reciprocal_root_in_a_sum_keeps_its_corners),
        cmocka_unit_test(resampled_rows_come_from_tables),
        cmocka_unit_test(ragged_folds_take_the_terms_between_their_bounds),
        cmocka_unit_test(a_ragged_fold_starts_its_loop_at_the_bound),
        cmocka_unit_test(a_small_table_gives_its_entries_and_zero_outside),
        cmocka_unit_test(bounds_that_differ_between_lanes_stay_masks),
        cmocka_unit_test(a_stage_may_be_read_in_a_position_or_along_a_longer_axis),
        cmocka_unit_test(each_copy_of_a_tile_keeps_the_stages_that_it_reads),
        cmocka_unit_test(a_root_that_is_compared_or_rounded_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
