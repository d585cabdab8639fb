/* Top-k, sorting, long scans and histograms. The interpreter sorts by the same rule as the
 * compiler, so qsort says what is right. */
#include "ir/scalar/scalar.h"
#include "tests/common/dice.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <math.h>
#include <stdlib.h>

#define KERNELS() printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS)

typedef struct entry {
    double value;
    int position;
} entry;

static int rising(const entry *a, const entry *b)
{
    return isnan(a->value) || isnan(b->value) ? !isnan(b->value) - !isnan(a->value)
                                              : (a->value > b->value) - (a->value < b->value);
}

static int smallest_first(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    return rising(a, b) ? rising(a, b) : a->position - b->position;
}

static int largest_first(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    return rising(b, a) ? rising(b, a) : a->position - b->position;
}

/* One that the type holds exactly. A small spread gives many ties. */
static double random_value(dice *d, tl_dtype dtype, int spread)
{
    static const double special[] = {NAN, INFINITY, -INFINITY, -0.0};
    tl_type type = (tl_type)dtype;
    if (one_in(d, 50) && tl_is_float(type))
        return ONE_OF(d, special);
    if (one_in(d, 50) && tl_type_bytes(type) < 8)
        return tl_scalar_to_double(type,
                                   one_in(d, 2) ? tl_scalar_highest(type) : tl_scalar_lowest(type));
    return tl_scalar_to_double(type, tl_scalar_from_double(type, roll(d, -spread, spread) * 1.25));
}

static void check_top_k(uint64_t seed)
{
    static const tl_dtype dtypes[] = {TL_F32, TL_F32, TL_F64, TL_F16, TL_I8,
                                      TL_I32, TL_U32, TL_I64, TL_U64};
    static const int longest[] = {3, 40, 256, 300, 2000, 9000}, spreads[] = {2, 1000, 1 << 30};
    dice d = {seed};
    trial *t = begin_trial();
    tl_dtype dtype = ONE_OF(&d, dtypes);
    int limit = longest[seed % TL_COUNT(longest)], n = roll(&d, limit / 2, limit),
        columns = roll(&d, 1, 2);
    int k = one_in(&d, 3) ? n : roll(&d, 1, n < 60 ? n : 60), spread = ONE_OF(&d, spreads);
    bool largest = one_in(&d, 2);
    double *values = new_values(t, n * columns), *wanted = new_values(t, k * columns);
    entry *entries = TL_NEW(&t->arena, entry, n);
    for (int c = 0; c < columns; c++) {
        for (int i = 0; i < n; i++)
            entries[i] = (entry){values[i * columns + c] = random_value(&d, dtype, spread), i};
        qsort(entries, (size_t)n, sizeof *entries, largest ? largest_first : smallest_first);
        for (int i = 0; i < k; i++)
            wanted[i * columns + c] = entries[i].position;
    }
    tl_extent length = one_in(&d, 3) ? given_symbol(t, "n", n) : n;
    tl_extent count = k == n ? length : one_in(&d, 4) ? given_symbol(t, "k", k) : k;
    tl_tensor *x = given(t, dtype, TL_SHAPE(length, columns), (numbers){values, n * columns});
    EXPECT(tl_argtopk(t->cx, x, count, 0, largest), TL_I64, TL_SHAPE(k, columns),
           (numbers){wanted, k * columns});
    end_trial(t);
}

static void top_k_agrees_with_a_stable_sort(void **state)
{
    (void)state;
    seed_range seeds = seeds_to_try(12);
    for (uint64_t i = 0; i < seeds.count; i++)
        check_top_k(seeds.first + i);
}

TRIAL(sorting_keeps_equal_elements_in_order)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 3), VALUES(2, -1, 2, NAN, 5, 0));
    EXPECT(tl_argsort(cx, x, -1, true), TL_I64, TL_SHAPE(2, 3), VALUES(0, 2, 1, 0, 1, 2));
    EXPECT(tl_sort(cx, x, 1, false), TL_F32, TL_SHAPE(2, 3), VALUES(-1, 2, 2, 0, 5, NAN));
    EXPECT(tl_sort(cx, x, 0, false), TL_F32, TL_SHAPE(2, 3), VALUES(2, -1, 0, NAN, 5, 2));
    tl_tensor *none = given(t, TL_F32, TL_SHAPE(given_symbol(t, "n", 0)), NO_VALUES);
    EXPECT(tl_sort(cx, none, 0, true), TL_F32, TL_SHAPE(0), NO_VALUES);
}

static void a_few_of_many_take_one_pass(void **state)
{
    (void)state;
    trial *t = begin_trial();
    tl_output(t->cx, "y",
              tl_argtopk(t->cx, tl_input(t->cx, "x", TL_F32, TL_SHAPE(1 << 17)), 50, 0, true));
    assert_int_equal(occurrences(KERNELS(), "< 131072]"), 0);
    assert_int_equal(occurrences(KERNELS(), "min(r < 64)"), 1);
    abandon_trial(t);
}

TRIAL(long_scans_go_by_blocks)
{
    t->closeness = EXACT;
    tl_extent n = given_symbol(t, "n", 523);
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_SUM, unknown(t, TL_F32, TL_SHAPE(2, 4999)), 1));
    assert_int_equal(occurrences(KERNELS(), "< 4998"), 0);
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_SUM, unknown(t, TL_I16, TL_SHAPE(n, 3)), 0));
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_MAX, unknown(t, TL_F16, TL_SHAPE(2, 43, 19)), 1));
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_PROD, unknown(t, TL_I64, TL_SHAPE(n)), 0));
    EXPECT_AS_INTERPRETED(
        tl_scan(cx, TL_MIN, unknown(t, TL_I32, TL_SHAPE(given_symbol(t, "m", 5))), 0));
}

TRIAL(a_scan_keeps_negative_zeros_and_passes_a_nan_only_forwards)
{
    enum { COUNT = 40 };
    t->closeness = EXACT;
    double *values = new_values(t, COUNT), *sums = new_values(t, COUNT);
    for (int i = 0; i < COUNT; i++) {
        values[i] = i == 29 ? NAN : -0.0;
        sums[i] = i >= 29 ? NAN : -0.0;
    }
    EXPECT(tl_scan(cx, TL_SUM, given(t, TL_F32, TL_SHAPE(COUNT), (numbers){values, COUNT}), 0),
           TL_F32, TL_SHAPE(COUNT), (numbers){sums, COUNT});
}

static tl_tensor *histogram(trial *t, tl_reducer reducer, tl_extent count)
{
    tl_context *cx = t->cx;
    tl_tensor *i = tl_index(cx, "i", count);
    tl_tensor *bin = tl_at(cx, tl_abs(cx, unknown(t, TL_I32, TL_SHAPE(count))), TL_LIST(i));
    return tl_scatter_reduce(cx, reducer, unknown(t, TL_F32, TL_SHAPE(7)), TL_LIST(i), TL_LIST(bin),
                             tl_at(cx, unknown(t, TL_F32, TL_SHAPE(count)), TL_LIST(i)));
}

TRIAL(a_histogram_has_private_tables)
{
    EXPECT_AS_INTERPRETED(histogram(t, TL_SUM, 13001));
    assert_true(occurrences(KERNELS(), "sum(i") > 0);
    EXPECT_AS_INTERPRETED(histogram(t, TL_MAX, given_symbol(t, "many", 9001)));
    EXPECT_AS_INTERPRETED(histogram(t, TL_MIN, given_symbol(t, "none", 0)));
}

TRIAL(strict_sums_keep_their_order)
{
    t->strict = true;
    EXPECT_AS_INTERPRETED(histogram(t, TL_SUM, 9001));
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_SUM, unknown(t, TL_F32, TL_SHAPE(100)), 0));
    assert_int_equal(occurrences(KERNELS(), "sum("), 0);
}

TRIAL(a_running_sum_of_f64_goes_from_first_to_last)
{
    enum { COUNT = 500 };
    double *terms = new_values(t, COUNT);
    for (int i = 0; i < COUNT; i += 3)
        terms[i] = 1.0 / (i + 3);
    t->closeness = EXACT;
    EXPECT_AS_INTERPRETED(
        tl_scan(cx, TL_SUM, given(t, TL_F64, TL_SHAPE(COUNT), (numbers){terms, COUNT}), 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_k_agrees_with_a_stable_sort),
        cmocka_unit_test(sorting_keeps_equal_elements_in_order),
        cmocka_unit_test(a_few_of_many_take_one_pass),
        cmocka_unit_test(long_scans_go_by_blocks),
        cmocka_unit_test(a_scan_keeps_negative_zeros_and_passes_a_nan_only_forwards),
        cmocka_unit_test(a_histogram_has_private_tables),
        cmocka_unit_test(strict_sums_keep_their_order),
        cmocka_unit_test(a_running_sum_of_f64_goes_from_first_to_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
