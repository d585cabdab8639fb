/* Folds of which a part is done first. */
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <math.h>

#define KERNELS() printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS)

TRIAL(private_axes_are_summed_before_the_product)
{
    tl_tensor *a = unknown(t, TL_F32, TL_SHAPE(9, 20, 5)),
              *b = unknown(t, TL_F32, TL_SHAPE(5, 11, 30));
    EXPECT_AS_INTERPRETED(tl_einsum(cx, "ijs,skl->ik", TL_LIST(a, b)));
    assert_int_equal(occurrences(KERNELS(), "< 20) "), 1);
    assert_int_equal(occurrences(KERNELS(), "< 30) "), 1);
    assert_int_equal(occurrences(KERNELS(), "< 5) "), 1);
}

TRIAL(an_empty_private_axis_gives_zero_even_beside_an_infinity)
{
    tl_tensor *a = given(t, TL_F32, TL_SHAPE(1, given_symbol(t, "n", 0)), NO_VALUES);
    tl_tensor *b = given(t, TL_F32, TL_SHAPE(3), VALUES(INFINITY, 1, NAN));
    EXPECT(tl_einsum(cx, "ij,k->ik", TL_LIST(a, b)), TL_F32, TL_SHAPE(1, 3), VALUES(0, 0, 0));
}

TRIAL(a_large_window_goes_one_axis_at_a_time)
{
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(1, 2, 20, given_symbol(t, "w", 23)));
    EXPECT_AS_INTERPRETED(
        tl_max_pool(cx, x, TL_INTS(13, 11), &(tl_window){.pad_before = TL_INTS(6, 5)}));
    assert_int_equal(occurrences(KERNELS(), "< 13) "), 1);
    assert_int_equal(occurrences(KERNELS(), "< 11) "), 1);
    tl_window strided = {.stride = TL_INTS(7, 7), .pad_before = TL_INTS(3, 3), .ceil_mode = true};
    EXPECT_AS_INTERPRETED(tl_avg_pool(cx, x, TL_INTS(7, 7), &strided));
    EXPECT_AS_INTERPRETED(
        tl_max_pool(cx, unknown(t, TL_I8, TL_SHAPE(1, 1, 9, 9, 9)), TL_INTS(7, 7, 7), NULL));
}

TRIAL(a_small_window_stays_whole)
{
    EXPECT_AS_INTERPRETED(
        tl_max_pool(cx, unknown(t, TL_F32, TL_SHAPE(1, 2, 9, 9)), TL_INTS(3, 3), NULL));
    EXPECT_LAUNCHES(1);
}

TRIAL(an_early_sum_does_not_overflow)
{
    t->closeness = RELATIVE;
    tl_tensor *a =
        tl_expand(cx, given(t, TL_F32, TL_SHAPE(1, 1), VALUES(0x1p123)), TL_SHAPE(1, 64));
    tl_tensor *b =
        tl_expand(cx, given(t, TL_F32, TL_SHAPE(2, 1), VALUES(0x1p-100, 0)), TL_SHAPE(2, 64));
    EXPECT(tl_einsum(cx, "ij,kl->ik", TL_LIST(a, b)), TL_F32, TL_SHAPE(1, 2), VALUES(0x1p35, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(private_axes_are_summed_before_the_product),
        cmocka_unit_test(an_empty_private_axis_gives_zero_even_beside_an_infinity),
        cmocka_unit_test(a_large_window_goes_one_axis_at_a_time),
        cmocka_unit_test(a_small_window_stays_whole),
        cmocka_unit_test(an_early_sum_does_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
