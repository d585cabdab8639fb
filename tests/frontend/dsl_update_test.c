/* Scan, scatter and top-k, which update a tensor in place. */
#include "tests/common/trial.h"

#include <math.h>
#include <string.h>

static tl_tensor *at(tl_context *cx, tl_tensor *x, tl_tensor *i)
{
    return tl_at(cx, x, TL_LIST(i));
}

TRIAL(a_scan_runs_along_either_axis)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 3), VALUES(1, 2, 3, 4, -5, 6));
    EXPECT(tl_scan(cx, TL_SUM, x, 1), TL_F32, TL_SHAPE(2, 3), VALUES(1, 3, 6, 4, -1, 5));
    EXPECT(tl_scan(cx, TL_PROD, x, 0), TL_F32, TL_SHAPE(2, 3), VALUES(1, 2, 3, 4, -10, 18));
    EXPECT(tl_scan(cx, TL_MIN, x, -1), TL_F32, TL_SHAPE(2, 3), VALUES(1, 1, 1, 4, -5, -5));
    tl_tensor *twice = tl_scan(cx, TL_SUM, tl_scan(cx, TL_SUM, tl_neg(cx, x), 1), 1);
    EXPECT(tl_abs(cx, twice), TL_F32, TL_SHAPE(2, 3), VALUES(1, 4, 10, 4, 3, 8));
}

TRIAL(a_scan_of_halves_accumulates_in_f32)
{
    tl_tensor *x = given(t, TL_F16, TL_SHAPE(5), VALUES(2048, 1, 1, 1, 1));
    t->closeness = EXACT;
    EXPECT(tl_scan(cx, TL_SUM, x, 0), TL_F16, TL_SHAPE(5), VALUES(2048, 2048, 2050, 2052, 2052));
}

TRIAL(a_long_scan_of_f32_rounds_each_result_once)
{
    enum { LENGTH = 120000 };
    const float step = 220.0f / 24000, growth = 1.0001f;
    double *sums = new_values(t, LENGTH), *products = new_values(t, LENGTH);
    for (int i = 0; i < LENGTH; i++) {
        sums[i] = (i ? sums[i - 1] : 0) + step;
        products[i] = (i ? products[i - 1] : 1) * growth;
    }
    tl_tensor *steps = tl_expand(cx, given(t, TL_F32, TL_NONE, VALUES(step)), TL_SHAPE(LENGTH));
    tl_tensor *factors = tl_expand(cx, given(t, TL_F32, TL_NONE, VALUES(growth)), TL_SHAPE(LENGTH));
    t->closeness = EXACT;
    EXPECT(tl_scan(cx, TL_SUM, steps, 0), TL_F32, TL_SHAPE(LENGTH), ((numbers){sums, LENGTH}));
    EXPECT(tl_scan(cx, TL_PROD, factors, 0), TL_F32, TL_SHAPE(LENGTH),
           ((numbers){products, LENGTH}));
}

TRIAL(scans_take_every_size)
{
    tl_extent none = given_symbol(t, "none", 0), some = given_symbol(t, "some", 37);
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_SUM, unknown(t, TL_F32, TL_SHAPE(3, none)), 1));
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_SUM, unknown(t, TL_I32, TL_SHAPE(3, 1)), 1));
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_MAX, unknown(t, TL_BOOL, TL_SHAPE(some, 2)), 0));
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_SUM, unknown(t, TL_I64, TL_SHAPE(5, some, some)), 1));
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_SUM, unknown(t, TL_F32, TL_SHAPE(70, 900)), 1));
    EXPECT_AS_INTERPRETED(tl_scan(cx, TL_SUM, known(t, "c", TL_SHAPE(9, 4), 1), 0));
}

TRIAL(the_last_scattered_element_wins)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(4), VALUES(1, 2, 3, 4));
    tl_tensor *where = given(t, TL_I64, TL_SHAPE(5), VALUES(2, 0, 2, 3, 0));
    tl_tensor *what = given(t, TL_F32, TL_SHAPE(5), VALUES(10, 20, 30, 40, 50));
    tl_tensor *i = tl_index(cx, "i", 5), *place = at(cx, where, i), *element = at(cx, what, i);
    EXPECT(tl_scatter(cx, x, TL_LIST(i), TL_LIST(place), element), TL_F32, TL_SHAPE(4),
           VALUES(50, 2, 30, 40));
    EXPECT(tl_scatter_reduce(cx, TL_SUM, x, TL_LIST(i), TL_LIST(place), element), TL_F32,
           TL_SHAPE(4), VALUES(71, 2, 43, 44));
    EXPECT(tl_scatter_reduce(cx, TL_SUM, x, TL_LIST(i), TL_LIST(tl_int(cx, 1)), tl_int(cx, 1)),
           TL_F32, TL_SHAPE(4), VALUES(1, 7, 3, 4));
    EXPECT(x, TL_F32, TL_SHAPE(4), VALUES(1, 2, 3, 4));
}

TRIAL(a_scatter_reads_its_start_as_it_was)
{
    tl_tensor *x = tl_neg(cx, given(t, TL_I32, TL_SHAPE(4), VALUES(1, 2, 3, 4)));
    tl_tensor *i = tl_index(cx, "i", 3), *next = tl_add(cx, i, tl_int(cx, 1));
    EXPECT(tl_scatter(cx, x, TL_LIST(i), TL_LIST(next), at(cx, x, i)), TL_I32, TL_SHAPE(4),
           VALUES(-1, -1, -2, -3));
}

TRIAL(rows_and_elements_scatter_in_bulk)
{
    tl_extent n = given_symbol(t, "n", 29);
    tl_tensor *x = unknown(t, TL_BF16, TL_SHAPE(4, 67)),
              *rows = tl_remainder(cx, unknown(t, TL_I32, TL_SHAPE(n)), tl_int(cx, 4));
    tl_tensor *each = tl_remainder(cx, unknown(t, TL_I64, TL_SHAPE(n, 67)), tl_int(cx, 4)),
              *what = unknown(t, TL_BF16, TL_SHAPE(n, 67));
    tl_tensor *i = tl_index(cx, "i", n), *j = tl_index(cx, "j", 67), *k = tl_index(cx, "k", n);
    tl_tensor *element = tl_at(cx, tl_relu(cx, what), TL_LIST(i, j));
    EXPECT_AS_INTERPRETED(
        tl_scatter_reduce(cx, TL_SUM, x, TL_LIST(i, j), TL_LIST(at(cx, rows, i), j), element));
    EXPECT_AS_INTERPRETED(
        tl_scatter(cx, x, TL_LIST(i, j), TL_LIST(tl_at(cx, each, TL_LIST(i, j)), j), element));
    tl_tensor *folded = tl_fold(cx, TL_MAX, TL_LIST(k), tl_at(cx, each, TL_LIST(k, j)));
    EXPECT_AS_INTERPRETED(
        tl_scatter(cx, x, TL_LIST(i, j), TL_LIST(at(cx, rows, i), folded), element));
}

TRIAL(top_k_is_sorted_and_stable)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(7), VALUES(0, NAN, -INFINITY, 3, -0.0, 3, -2));
    EXPECT(tl_argtopk(cx, x, 7, 0, true), TL_I64, TL_SHAPE(7), VALUES(1, 3, 5, 0, 4, 6, 2));
    EXPECT(tl_argtopk(cx, x, 7, 0, false), TL_I64, TL_SHAPE(7), VALUES(2, 6, 0, 4, 3, 5, 1));
    tl_tensor *y = given(t, TL_U8, TL_SHAPE(3, 2), VALUES(0, 255, 0, 7, 0, 255));
    EXPECT(tl_argtopk(cx, y, 2, 0, true), TL_I64, TL_SHAPE(2, 2), VALUES(0, 0, 1, 2));
    EXPECT(tl_argtopk(cx, y, 0, 0, true), TL_I64, TL_SHAPE(0, 2), NO_VALUES);
}

TRIAL(top_k_of_long_rows)
{
    tl_extent k = given_symbol(t, "k", 5), n = given_symbol(t, "n", 41);
    EXPECT_AS_INTERPRETED(tl_argtopk(cx, unknown(t, TL_F16, TL_SHAPE(3, 700)), 90, -1, true));
    EXPECT_AS_INTERPRETED(tl_argtopk(cx, unknown(t, TL_F64, TL_SHAPE(2, n, 3)), k, 1, false));
}

static void expect_refusal(tl_context *cx, tl_status status, const char *words)
{
    assert_int_equal(tl_context_status(cx), status);
    assert_non_null(strstr(tl_last_error(), words));
    tl_context_free(cx);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_argtopk(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(3)), 4, 0, true);
    expect_refusal(cx, TL_ERR_SHAPE, "fewer than 4");

    cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(3)), *i = tl_index(cx, "i", 2);
    tl_scatter(cx, x, TL_LIST(i), TL_LIST(tl_index(cx, "stray", 2)), tl_int(cx, 1));
    expect_refusal(cx, TL_ERR_ARGUMENT, "stray");

    cx = tl_context_create();
    tl_scan(cx, TL_SUM, tl_input(cx, "x", TL_BOOL, TL_SHAPE(3)), 0);
    expect_refusal(cx, TL_ERR_TYPE, "bool");
}

static void no_step_disturbs_the_order(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_scan(cx, TL_SUM, tl_input(cx, "x", TL_F32, TL_SHAPE(4, 33)), 1));
    tl_schedules *schedules;
    assert_int_equal(tl_schedules_of(cx, NULL, &schedules), TL_OK);
    tl_schedules_clear(schedules, 1);
    static const char *const steps[][2] = {{"mark j1 vector", "runs in order"},
                                           {"fuse i0 j1", "runs in order"},
                                           {"split j1 by 4 -> a b\nreorder b a", "in order"},
                                           {"cache n0 read 0 in private at i0", "updates"}};
    for (int i = 0; i < TL_COUNT(steps); i++) {
        assert_int_equal(tl_schedules_apply(schedules, 1, steps[i][0]), TL_ERR_ARGUMENT);
        assert_non_null(strstr(tl_last_error(), steps[i][1]));
    }
    assert_int_equal(tl_schedules_apply(schedules, 1, "reorder j1 i0\nmark i0 vector"), TL_OK);
    tl_context_free(cx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_runs_along_either_axis),
        cmocka_unit_test(a_scan_of_halves_accumulates_in_f32),
        cmocka_unit_test(a_long_scan_of_f32_rounds_each_result_once),
        cmocka_unit_test(scans_take_every_size),
        cmocka_unit_test(the_last_scattered_element_wins),
        cmocka_unit_test(a_scatter_reads_its_start_as_it_was),
        cmocka_unit_test(rows_and_elements_scatter_in_bulk),
        cmocka_unit_test(top_k_is_sorted_and_stable),
        cmocka_unit_test(top_k_of_long_rows),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(no_step_disturbs_the_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
