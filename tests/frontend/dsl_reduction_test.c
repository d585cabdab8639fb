/* Reductions, softmax and normalisation. */
#include "tests/common/trial.h"

#include <math.h>

TRIAL(reductions_over_any_axes)
{
    static const tl_dtype dtypes[] = {TL_I16, TL_U64, TL_F16, TL_F32, TL_F64};
    for (int i = 0; i < TL_COUNT(dtypes); i++) {
        tl_dtype dtype = dtypes[i];
        tl_tensor *x = given(t, dtype, TL_SHAPE(2, 3, 2), counting(t, 12));
        EXPECT(tl_sum(cx, x, TL_INTS(-1, 0), false), dtype, TL_SHAPE(3), VALUES(14, 22, 30));
        EXPECT(tl_sum(cx, x, TL_ALL_AXES, true), dtype, TL_SHAPE(1, 1, 1), VALUES(66));
        EXPECT(tl_sum(cx, x, TL_NONE, false), dtype, TL_SHAPE(2, 3, 2), counting(t, 12));
        EXPECT(tl_prod(cx, x, TL_INTS(1), true), dtype, TL_SHAPE(2, 1, 2), VALUES(0, 15, 480, 693));
        EXPECT(tl_max(cx, x, TL_INTS(1), false), dtype, TL_SHAPE(2, 2), VALUES(4, 5, 10, 11));
        EXPECT(tl_min(cx, x, TL_INTS(0, 1), false), dtype, TL_SHAPE(2), VALUES(0, 1));
        if (dtype >= TL_F16)
            EXPECT(tl_mean(cx, x, TL_INTS(1, 2), false), dtype, TL_SHAPE(2), VALUES(2.5, 8.5));
    }
    EXPECT(tl_sum(cx, tl_float(cx, 2.5), TL_ALL_AXES, false), TL_F32, TL_NONE, VALUES(2.5));
}

TRIAL(small_integers_wrap_and_bools_have_extremes)
{
    tl_tensor *bytes = given(t, TL_I8, TL_SHAPE(2), VALUES(100, 100));
    tl_tensor *flags = given(t, TL_BOOL, TL_SHAPE(3, 2), VALUES(0, 0, 0, 1, 1, 1));
    EXPECT(tl_sum(cx, bytes, TL_ALL_AXES, false), TL_I8, TL_NONE, VALUES(-56));
    EXPECT(tl_max(cx, flags, TL_INTS(1), false), TL_BOOL, TL_SHAPE(3), VALUES(0, 1, 1));
    EXPECT(tl_min(cx, flags, TL_INTS(1), false), TL_BOOL, TL_SHAPE(3), VALUES(0, 0, 1));
    EXPECT(tl_argmax(cx, flags, 0, false), TL_I64, TL_SHAPE(2), VALUES(2, 1));
}

TRIAL(empty_reductions_give_their_identity)
{
    tl_extent lengths[] = {0, given_symbol(t, "n", 0)};
    for (int i = 0; i < TL_COUNT(lengths); i++) {
        tl_tensor *x = given(t, TL_F32, TL_SHAPE(1, lengths[i]), NO_VALUES);
        tl_ints axis = TL_INTS(1), one = TL_SHAPE(1);
        EXPECT(tl_sum(cx, x, axis, false), TL_F32, one, VALUES(0));
        EXPECT(tl_prod(cx, x, axis, false), TL_F32, one, VALUES(1));
        EXPECT(tl_mean(cx, x, axis, false), TL_F32, one, VALUES(NAN));
        EXPECT(tl_max(cx, x, axis, false), TL_F32, one, VALUES(-INFINITY));
        EXPECT(tl_min(cx, tl_cast(cx, x, TL_I8), axis, false), TL_I8, one, VALUES(127));
        EXPECT(tl_argmax(cx, x, 1, false), TL_I64, one, VALUES(0));
        EXPECT(tl_softmax(cx, x, 1), TL_F32, TL_SHAPE(1, 0), NO_VALUES);
    }
}

TRIAL(the_first_extreme_wins_and_nan_beats_all)
{
    enum { ROWS = 5, LENGTH = 67 };
    double rows[ROWS][LENGTH] = {{[20] = 3, [35] = 3, [66] = 3, [37] = -1, [50] = -1},
                                 {[3] = INFINITY, [4] = -INFINITY, [41] = NAN, [56] = NAN},
                                 {[0] = -0.0, [66] = -2}};
    for (int i = 0; i < LENGTH; i++)
        rows[4][i] = -(rows[3][i] = -INFINITY);
    tl_tensor *x = given_bytes(t, TL_F64, TL_SHAPE(ROWS, LENGTH), rows);
    x = tl_cast(cx, x, TL_F32);
    EXPECT(tl_argmax(cx, x, 1, false), TL_I64, TL_SHAPE(ROWS), VALUES(20, 41, 0, 0, 0));
    EXPECT(tl_argmin(cx, x, -1, true), TL_I64, TL_SHAPE(ROWS, 1), VALUES(37, 41, 66, 0, 0));
    EXPECT(tl_max(cx, x, TL_INTS(1), false), TL_F32, TL_SHAPE(ROWS),
           VALUES(3, NAN, 0, -INFINITY, INFINITY));
    EXPECT(tl_min(cx, x, TL_INTS(1), false), TL_F32, TL_SHAPE(ROWS),
           VALUES(-1, NAN, -2, -INFINITY, INFINITY));
}

TRIAL(halves_accumulate_in_f32)
{
    tl_tensor *ones = tl_expand(cx, given(t, TL_F16, TL_NONE, VALUES(1)), TL_SHAPE(5000));
    EXPECT(tl_sum(cx, ones, TL_ALL_AXES, false), TL_F16, TL_NONE, VALUES(5000));
    tl_tensor *large = given(t, TL_F16, TL_SHAPE(2), VALUES(60000, 40000));
    EXPECT(tl_mean(cx, large, TL_ALL_AXES, false), TL_F16, TL_NONE, VALUES(50000));
    EXPECT(tl_layer_norm(cx, large, 0, NULL, NULL, 1e-5), TL_F16, TL_SHAPE(2), VALUES(1, -1));
}

TRIAL(softmax_survives_masked_and_huge_rows)
{
    tl_shape shape = TL_SHAPE(4, 3);
    tl_tensor *x = given(t, TL_F32, shape,
                         VALUES(0, log(2), log(5), -INFINITY, 3e38, 3e38, -1e4, -1e4 - 200,
                                -INFINITY, -INFINITY, -INFINITY, -INFINITY));
    numbers want = VALUES(0.125, 0.25, 0.625, 0, 0.5, 0.5, 1, 0, 0, NAN, NAN, NAN);
    EXPECT(tl_softmax(cx, x, -1), TL_F32, shape, want);
    EXPECT(tl_transpose(cx, tl_softmax(cx, tl_transpose(cx, x, 0, 1), 0), 0, 1), TL_F32, shape,
           want);
    EXPECT(tl_log_softmax(cx, x, 1), TL_F32, shape,
           VALUES(log(0.125), log(0.25), log(0.625), -INFINITY, log(0.5), log(0.5), 0, -200,
                  -INFINITY, NAN, NAN, NAN));
}

TRIAL(layer_norm_keeps_a_small_variance_beside_a_large_mean)
{
    tl_shape shape = TL_SHAPE(given_symbol(t, "batch", 2), 2, 2);
    tl_tensor *x = given(t, TL_F32, shape, VALUES(1e6 + 1, 1e6 - 1, 1e6 + 1, 1e6 - 1, 4, 0, 0, 4));
    tl_tensor *gain = given(t, TL_F32, TL_SHAPE(2, 2), VALUES(1, 2, 3, 4));
    tl_tensor *bias = given(t, TL_F32, TL_SHAPE(2), VALUES(10, 20));
    EXPECT(tl_layer_norm(cx, x, 1, gain, bias, 0), TL_F32, shape,
           VALUES(11, 18, 13, 16, 11, 18, 7, 24));
    double a = 1 / sqrt(6), b = 2 / sqrt(9);
    EXPECT(tl_layer_norm(cx, x, -1, NULL, bias, 5), TL_F32, shape,
           VALUES(10 + a, 20 - a, 10 + a, 20 - a, 10 + b, 20 - b, 10 - b, 20 + b));
}

TRIAL(rms_norm_does_not_centre)
{
    tl_shape shape = TL_SHAPE(2, given_symbol(t, "width", 2));
    tl_tensor *x = given(t, TL_F64, shape, VALUES(1, 7, -5, 5));
    EXPECT(tl_rms_norm(cx, x, 1, NULL, 0), TL_F64, shape, VALUES(0.2, 1.4, -1, 1));
    EXPECT(tl_rms_norm(cx, x, 0, x, 75), TL_F64, shape, VALUES(0.1, 4.9, 2.5, 2.5));
}

TRIAL(batch_norm_works_per_channel)
{
    tl_tensor *x = given(t, TL_BF16, TL_SHAPE(1, 2, 2), VALUES(3, 5, 0, 8));
    tl_tensor *mean = given(t, TL_BF16, TL_SHAPE(2), VALUES(1, 4));
    tl_tensor *variance = given(t, TL_BF16, TL_SHAPE(2), VALUES(3, 15));
    EXPECT(tl_batch_norm(cx, x, mean, variance, variance, mean, 1), TL_BF16, TL_SHAPE(1, 2, 2),
           VALUES(4, 7, -11, 19));
    EXPECT(tl_batch_norm(cx, tl_squeeze(cx, x, 0), mean, variance, NULL, NULL, 1), TL_BF16,
           TL_SHAPE(2, 2), VALUES(1, 0.25, -0.5, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_over_any_axes),
        cmocka_unit_test(small_integers_wrap_and_bools_have_extremes),
        cmocka_unit_test(empty_reductions_give_their_identity),
        cmocka_unit_test(the_first_extreme_wins_and_nan_beats_all),
        cmocka_unit_test(halves_accumulate_in_f32),
        cmocka_unit_test(softmax_survives_masked_and_huge_rows),
        cmocka_unit_test(layer_norm_keeps_a_small_variance_beside_a_large_mean),
        cmocka_unit_test(rms_norm_does_not_centre),
        cmocka_unit_test(batch_norm_works_per_channel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
