/* Kernels with several results. */
#include "tests/common/trial.h"

#include <math.h>

#define KERNELS() printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS)

TRIAL(the_minimum_and_the_maximum_of_rows_are_one_fold)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 3), VALUES(4, -1, 2, 7, NAN, 5));
    EXPECT(tl_min(cx, x, TL_INTS(1), false), TL_F32, TL_SHAPE(2), VALUES(-1, NAN));
    EXPECT(tl_max(cx, x, TL_INTS(1), false), TL_F32, TL_SHAPE(2), VALUES(4, NAN));
    EXPECT_LAUNCHES(1);
    assert_string_equal(KERNELS(), "kernel0(x0, y0, y1)  # min, max\n"
                                   "(y0, y1)[i < 2] =\n"
                                   "  v1 = min_max(r < 3) (x0[i, r], x0[i, r])\n"
                                   "  (v1.0, v1.1)\n"
                                   "\n"
                                   "run kernel0(x0, y0, y1)\n");
}

TRIAL(so_are_folds_of_any_kind_along_any_axis)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(given_symbol(t, "rows", 70), 300));
    for (int axis = 0; axis < 2; axis++) {
        EXPECT_AS_INTERPRETED(tl_argmax(cx, x, axis, true));
        EXPECT_AS_INTERPRETED(tl_sum(cx, x, TL_INTS(axis), true));
        EXPECT_AS_INTERPRETED(tl_cast(cx, tl_min(cx, x, TL_INTS(axis), true), TL_I8));
    }
    EXPECT_LAUNCHES(2);
}

TRIAL(a_long_fold_with_two_results_is_still_split)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(70001));
    EXPECT_AS_INTERPRETED(tl_max(cx, x, TL_ALL_AXES, false));
    EXPECT_AS_INTERPRETED(tl_sum(cx, x, TL_ALL_AXES, false));
    EXPECT_LAUNCHES(2);
}

TRIAL(a_sum_beside_another_fold_keeps_its_accuracy)
{
    enum { LENGTH = 60000 };
    double *tenths = new_values(t, 2 * LENGTH);
    for (int i = 0; i < 2 * LENGTH; i++)
        tenths[i] = 0.1;
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(given_symbol(t, "n", LENGTH / 8), 16),
                         (numbers){tenths, 2 * LENGTH});
    t->closeness = CLOSE;
    EXPECT_AS_INTERPRETED(tl_max(cx, x, TL_INTS(0), false));
    EXPECT_AS_INTERPRETED(tl_mul(cx, tl_sum(cx, x, TL_INTS(0), false), tl_float(cx, 1e-3)));
    EXPECT_LAUNCHES(1);
}

TRIAL(a_residual_sum_and_its_layer_norm_are_one_launch)
{
    t->closeness = ROUGH;
    tl_extent rows[] = {64, 1, given_symbol(t, "tokens", 5), 40},
              widths[] = {384, 768, 96, given_symbol(t, "width", 50)};
    for (int i = 0; i < TL_COUNT(rows); i++) {
        tl_dtype dtype = i == 2 ? TL_BF16 : TL_F32;
        tl_shape shape = TL_SHAPE(rows[i], widths[i]);
        tl_tensor *a = unknown(t, dtype, shape), *sum = tl_add(cx, a, unknown(t, dtype, shape));
        tl_tensor *gain = unknown(t, dtype, TL_SHAPE(widths[i]));
        EXPECT_AS_INTERPRETED(sum);
        EXPECT_AS_INTERPRETED(tl_layer_norm(cx, sum, -1, gain, gain, 1e-5));
        EXPECT_LAUNCHES(i + 1);
    }
}

TRIAL(a_value_and_its_derivative_are_one_launch)
{
    tl_tensor *y = tl_tanh(cx, unknown(t, TL_F32, TL_SHAPE(33, 7)));
    EXPECT_AS_INTERPRETED(y);
    EXPECT_AS_INTERPRETED(tl_sub(cx, tl_float(cx, 1), tl_mul(cx, y, y)));
    EXPECT_LAUNCHES(1);
}

TRIAL(a_map_that_its_reader_needs_elsewhere_stays_apart)
{
    tl_tensor *y = tl_abs(cx, unknown(t, TL_F32, TL_SHAPE(9, 9)));
    EXPECT_AS_INTERPRETED(y);
    EXPECT_AS_INTERPRETED(tl_sub(cx, y, tl_transpose(cx, y, 0, 1)));
    EXPECT_LAUNCHES(2);
}

TRIAL(so_do_two_with_a_kernel_that_must_come_between)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(9, 9)), *y = tl_abs(cx, x);
    EXPECT_AS_INTERPRETED(y);
    EXPECT_AS_INTERPRETED(tl_sub(cx, x, tl_max(cx, y, TL_INTS(0), true)));
    EXPECT_LAUNCHES(3);
}

TRIAL(a_row_that_is_read_at_its_own_elements)
{
    tl_tensor *s =
        tl_add(cx, unknown(t, TL_U8, TL_SHAPE(64, 256)), unknown(t, TL_U8, TL_SHAPE(64, 256)));
    tl_tensor *i = tl_index(cx, "i", 64), *j = tl_index(cx, "j", 256);
    tl_tensor *picked =
        tl_compute(cx, TL_LIST(i, j), tl_at(cx, s, TL_LIST(i, tl_at(cx, s, TL_LIST(i, j)))));
    EXPECT_AS_INTERPRETED(s);
    EXPECT_AS_INTERPRETED(tl_sub(cx, picked, tl_sum(cx, s, TL_INTS(1), true)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_minimum_and_the_maximum_of_rows_are_one_fold),
        cmocka_unit_test(so_are_folds_of_any_kind_along_any_axis),
        cmocka_unit_test(a_long_fold_with_two_results_is_still_split),
        cmocka_unit_test(a_sum_beside_another_fold_keeps_its_accuracy),
        cmocka_unit_test(a_residual_sum_and_its_layer_norm_are_one_launch),
        cmocka_unit_test(a_value_and_its_derivative_are_one_launch),
        cmocka_unit_test(a_map_that_its_reader_needs_elsewhere_stays_apart),
        cmocka_unit_test(so_do_two_with_a_kernel_that_must_come_between),
        cmocka_unit_test(a_row_that_is_read_at_its_own_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
