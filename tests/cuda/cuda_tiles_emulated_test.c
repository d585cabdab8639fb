/* Contractions on each of a GPU's units. The operands are small whole numbers, so sums are exact.
 */
#include "tests/common/gpu_trial.h"

#include <math.h>
#include <stdlib.h>

#define COUNT(words) count_in_gpu_loops(t, words)

/* Bit 0 transposes the first operand, and bit 1 the second. */
static tl_tensor *product(trial *t, tl_dtype dtype, tl_extent m, tl_extent k, tl_extent n,
                          int transposed)
{
    static const char *const equations[] = {"ik,kj->ij", "ki,kj->ij", "ik,jk->ij", "ki,jk->ij"};
    tl_tensor *a = unknown(t, dtype, transposed & 1 ? TL_SHAPE(k, m) : TL_SHAPE(m, k));
    tl_tensor *b = unknown(t, dtype, transposed & 2 ? TL_SHAPE(n, k) : TL_SHAPE(k, n));
    return tl_einsum(t->cx, equations[transposed], TL_LIST(a, b));
}

TRIAL(scalar_tiles_take_every_transposition)
{
    pretend_gpu(t, TL_MATRIX_WARPGROUP, 1);
    for (int transposed = 0; transposed < 4; transposed++)
        EXPECT_AS_INTERPRETED(product(t, TL_F32, 124, 84, 252, transposed));
    assert_int_equal(COUNT("mma("), 0);
    assert_int_equal(COUNT("copy_async(16"), 4 * 2 * 2);
}

TRIAL(scalar_tiles_with_odd_sizes_and_an_epilogue)
{
    pretend_gpu(t, TL_MATRIX_WARPGROUP, 1);
    EXPECT_AS_INTERPRETED(tl_relu(
        cx, tl_add(cx, product(t, TL_F32, 199, 37, 261, 0), unknown(t, TL_F32, TL_SHAPE(261)))));
    assert_true(COUNT("copy_async(4") > 0);
}

TRIAL(scalar_tiles_of_other_types_and_symbolic_sizes)
{
    tl_extent m = given_symbol(t, "m", 3), k = given_symbol(t, "k", 87),
              n = given_symbol(t, "n", 193);
    EXPECT_AS_INTERPRETED(product(t, TL_I32, m, k, n, 0));
    EXPECT_AS_INTERPRETED(product(t, TL_F64, 70, k, 9, 3));
    EXPECT_AS_INTERPRETED(product(t, TL_I8, 5, 130, 70, 2));
}

TRIAL(mma_takes_every_transposition)
{
    pretend_gpu(t, TL_MATRIX_WARP, 1);
    for (int transposed = 0; transposed < 4; transposed++)
        EXPECT_AS_INTERPRETED(
            product(t, transposed % 3 ? TL_F16 : TL_BF16, 120, 168, 248, transposed));
    assert_int_equal(COUNT(" mma("), 4);
    assert_int_equal(COUNT("load_matrices("), 4 * 2);
    assert_int_equal(COUNT("copy_async(16"), 4 * 2 * 2);
}

TRIAL(mma_takes_what_tma_cannot)
{
    tl_extent k = given_symbol(t, "k", 77);
    EXPECT_AS_INTERPRETED(product(t, TL_BF16, 67, 131, 99, 0));
    EXPECT_AS_INTERPRETED(product(t, TL_F16, 70, k, 66, 2));
    EXPECT_AS_INTERPRETED(product(t, TL_F16, 3, 200, 136, 0));
    EXPECT_AS_INTERPRETED(product(t, TL_F16, 136, 5, 7, 1));
    assert_int_equal(COUNT(" mma("), 4);
}

TRIAL(padding_stays_zero_behind_a_prologue)
{
    tl_tensor *a =
        tl_reciprocal(cx, tl_add(cx, tl_sign(cx, tl_abs(cx, unknown(t, TL_F16, TL_SHAPE(40, 41)))),
                                 tl_int(cx, 1)));
    tl_tensor *i = tl_index(cx, "i", 40), *j = tl_index(cx, "j", 24), *k = tl_index(cx, "k", 41);
    tl_tensor *b =
        tl_exp(cx, tl_mul(cx, tl_at(cx, unknown(t, TL_F16, TL_SHAPE(41, 24)), TL_LIST(k, j)),
                          tl_int(cx, 0)));
    tl_tensor *term =
        tl_mul(cx, tl_cast(cx, tl_at(cx, a, TL_LIST(i, k)), TL_F32), tl_cast(cx, b, TL_F32));
    EXPECT_AS_INTERPRETED(tl_compute(cx, TL_LIST(i, j), tl_fold(cx, TL_SUM, TL_LIST(k), term)));
    assert_int_equal(COUNT(" mma("), 1);
}

TRIAL(a_convolution_is_an_implicit_product)
{
    tl_window window = {.stride = TL_INTS(2, 1), .pad_before = TL_INTS(1, 1)};
    for (tl_dtype dtype = TL_BF16; dtype <= TL_F32; dtype++)
        EXPECT_AS_INTERPRETED(tl_conv(cx, unknown(t, dtype, TL_SHAPE(2, 12, 13, 11)),
                                      unknown(t, dtype, TL_SHAPE(40, 6, 3, 3)),
                                      unknown(t, dtype, TL_SHAPE(40)), 2, &window));
    assert_int_equal(COUNT(" mma("), 1);
    assert_int_equal(COUNT("\nrun "), 2);
}

TRIAL(tf32_is_used_only_if_asked_for)
{
    for (int transposed = 0; transposed < 4; transposed++)
        EXPECT_AS_INTERPRETED(product(t, TL_F32, 70, 51 + transposed, 68, transposed));
    assert_int_equal(COUNT(" mma("), 0);
    t->tf32 = true;
    assert_int_equal(COUNT(" mma("), 4);
}

TRIAL(wgmma_takes_every_transposition)
{
    pretend_gpu(t, TL_MATRIX_WARPGROUP, 1);
    for (int transposed = 0; transposed < 4; transposed++)
        EXPECT_AS_INTERPRETED(
            product(t, transposed % 3 ? TL_BF16 : TL_F16, 248, 200, 248, transposed));
    assert_int_equal(COUNT(", true, 256, "), 4); /* of a wgmma */
    assert_int_equal(COUNT("tma_store("), 4);
    assert_int_equal(COUNT("claim_registers("), 4);
}

TRIAL(wgmma_takes_batches_symbolic_rows_and_an_epilogue)
{
    pretend_gpu(t, TL_MATRIX_WARPGROUP, 3);
    tl_extent rows = given_symbol(t, "rows", 150), batch = given_symbol(t, "batch", 5),
              none = given_symbol(t, "none", 0);
    tl_tensor *w = unknown(t, TL_BF16, TL_SHAPE(136, 72));
    tl_tensor *y = tl_matmul(cx, unknown(t, TL_BF16, TL_SHAPE(2, rows, 136)), w);
    EXPECT_AS_INTERPRETED(tl_relu(cx, tl_add(cx, y, unknown(t, TL_BF16, TL_SHAPE(72)))));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, unknown(t, TL_BF16, TL_SHAPE(batch, 50, 136)), w));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, unknown(t, TL_F16, TL_SHAPE(7, 40, 72)),
                                    unknown(t, TL_F16, TL_SHAPE(7, 72, 48))));
    EXPECT_AS_INTERPRETED(product(t, TL_F16, 64, rows, 64, 1));
    EXPECT_AS_INTERPRETED(product(t, TL_F16, 64, none, 72, 1));
    assert_int_equal(COUNT("wgmma("), 5);
}

TRIAL(a_long_k_is_split_on_each_unit)
{
    EXPECT_AS_INTERPRETED(product(t, TL_F16, 48, 4200, 40, 2));
    EXPECT_AS_INTERPRETED(product(t, TL_BF16, 8, 4101, 24, 0));
    EXPECT_AS_INTERPRETED(product(t, TL_F32, 20, 4100, 24, 0));
    assert_int_equal(COUNT("\nrun "), 6);
    assert_int_equal(COUNT("wgmma("), 1);
    assert_int_equal(COUNT(" mma("), 1);
}

TRIAL(a_cluster_shares_the_copies_of_its_columns)
{
    pretend_gpu(t, TL_MATRIX_WARPGROUP, 2);
    EXPECT_AS_INTERPRETED(product(t, TL_BF16, 400, 328, 72, 2));
    assert_int_equal(COUNT("tma_multicast("), 1);
    EXPECT_AS_INTERPRETED(product(t, TL_F16, 300, 136, 72, 0)); /* whose tiles make no pairs */
    assert_int_equal(COUNT("cluster_barrier("), 2);
}

/* With one value in all of them, or with all sorts if `fill` is negative. */
static tl_tensor *bytes(trial *t, tl_dtype dtype, tl_shape shape, int fill, bool is_constant)
{
    size_t count = 1;
    for (int axis = 0; axis < shape.count; axis++)
        count *= (size_t)shape.at[axis];
    uint8_t *data = TL_NEW(&t->arena, uint8_t, count);
    for (size_t i = 0; i < count; i++)
        data[i] = (uint8_t)(fill < 0 ? (i * 2654435761U + count) >> 13 : (size_t)fill);
    return is_constant ? tl_constant(t->cx, NULL, dtype, shape, data)
                       : given_bytes(t, dtype, shape, data);
}

static tl_tensor *wide_bytes(trial *t, tl_dtype dtype, tl_shape shape, bool is_constant)
{
    return tl_cast(t->cx, bytes(t, dtype, shape, -1, is_constant), TL_I32);
}

TRIAL(bytes_of_either_sign_use_integer_tensor_cores)
{
    pretend_gpu(t, TL_MATRIX_WARPGROUP, 1);
    for (int signs = 0; signs < 4; signs++) {
        tl_dtype first = signs & 1 ? TL_U8 : TL_I8, second = signs & 2 ? TL_U8 : TL_I8;
        tl_tensor *a = wide_bytes(t, first, TL_SHAPE(70, 272), false);
        EXPECT_AS_INTERPRETED(tl_einsum(
            cx, "ik,jk->ij", TL_LIST(a, wide_bytes(t, second, TL_SHAPE(72, 272), false))));
        EXPECT_AS_INTERPRETED(tl_matmul(cx, a, wide_bytes(t, second, TL_SHAPE(272, 21), false)));
    }
    assert_int_equal(COUNT(" wgmma("), 4);
    assert_int_equal(COUNT(" mma("), 4);
}

TRIAL(zero_points_leave_the_sum_and_constant_weights_are_turned_for_wgmma)
{
    tl_tensor *a = tl_sub(cx, wide_bytes(t, TL_U8, TL_SHAPE(40, 256), false),
                          wide_bytes(t, TL_U8, TL_SHAPE(1), false));
    tl_tensor *b = tl_sub(cx, wide_bytes(t, TL_I8, TL_SHAPE(256, 48), true),
                          wide_bytes(t, TL_I8, TL_SHAPE(48), true));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, a, b));
    assert_int_equal(COUNT(" wgmma("), 1);
}

TRIAL(integer_sums_wrap_and_never_saturate)
{
    enum { TERMS = 34000 };
    tl_tensor *a = tl_cast(cx, bytes(t, TL_U8, TL_SHAPE(4, TERMS), 255, false), TL_I32);
    EXPECT_AS_INTERPRETED(tl_einsum(cx, "ik,jk->ij", TL_LIST(a, a)));
    assert_int_equal(COUNT(" mma("), 1);
}

TRIAL(packed_weights_are_decoded_as_they_are_loaded)
{
    t->closeness = ROUGH;
    tl_tensor *levels =
        tl_cast(cx, tl_unpack(cx, bytes(t, TL_U8, TL_SHAPE(96, 20), -1, true), TL_I4), TL_F32);
    tl_tensor *weights =
        tl_cast(cx, tl_mul(cx, levels, known(t, "scales", TL_SHAPE(40), 0.25)), TL_BF16);
    EXPECT_AS_INTERPRETED(tl_matmul(cx, unknown(t, TL_BF16, TL_SHAPE(20, 96)), weights));
    assert_int_equal(COUNT(" mma("), 1);
    assert_int_equal(COUNT("bf16[96, 40]"), 0);
}

TRIAL(a_convolution_with_its_channels_last_uses_wgmma)
{
    tl_window same = {.pad_before = TL_INTS(1, 1)}, halving = {.stride = TL_INTS(2, 2)};
    tl_tensor *y = tl_conv(cx, unknown(t, TL_F16, TL_SHAPE(2, 64, 5, 7)),
                           unknown(t, TL_F16, TL_SHAPE(40, 64, 3, 3)), NULL, 1, &same);
    EXPECT_AS_INTERPRETED(tl_relu(cx, y));
    tl_extent width = given_symbol(t, "width", 18);
    EXPECT_AS_INTERPRETED(tl_conv(cx, unknown(t, TL_BF16, TL_SHAPE(1, 64, 3, width)),
                                  unknown(t, TL_BF16, TL_SHAPE(40, 64, 2, 2)), NULL, 1, NULL));
    assert_int_equal(COUNT(" wgmma("), 2);
    EXPECT_AS_INTERPRETED(
        tl_conv(cx, tl_sign(cx, y), unknown(t, TL_F16, TL_SHAPE(32, 40, 2, 2)), NULL, 1, &halving));
    assert_int_equal(COUNT(" mma("), 1);
}

TRIAL(symbolic_rows_choose_among_three_kernels)
{
    tl_tensor *weights = unknown(t, TL_BF16, TL_SHAPE(512, 512));
    EXPECT_AS_INTERPRETED(
        tl_matmul(cx, unknown(t, TL_BF16, TL_SHAPE(given_symbol(t, "one", 1), 512)), weights));
    assert_int_equal(COUNT(" wgmma("), 2);
    assert_int_equal(COUNT("if one >= 1024"), 1);
    EXPECT_AS_INTERPRETED(
        tl_matmul(cx, unknown(t, TL_BF16, TL_SHAPE(given_symbol(t, "few", 3), 512)), weights));
}

int main(void)
{
    setenv("TENLO_TEST_DEVICE", "cuda", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalar_tiles_take_every_transposition),
        cmocka_unit_test(scalar_tiles_with_odd_sizes_and_an_epilogue),
        cmocka_unit_test(scalar_tiles_of_other_types_and_symbolic_sizes),
        cmocka_unit_test(mma_takes_every_transposition),
        cmocka_unit_test(mma_takes_what_tma_cannot),
        cmocka_unit_test(padding_stays_zero_behind_a_prologue),
        cmocka_unit_test(a_convolution_is_an_implicit_product),
        cmocka_unit_test(tf32_is_used_only_if_asked_for),
        cmocka_unit_test(wgmma_takes_every_transposition),
        cmocka_unit_test(wgmma_takes_batches_symbolic_rows_and_an_epilogue),
        cmocka_unit_test(a_long_k_is_split_on_each_unit),
        cmocka_unit_test(a_cluster_shares_the_copies_of_its_columns),
        cmocka_unit_test(bytes_of_either_sign_use_integer_tensor_cores),
        cmocka_unit_test(zero_points_leave_the_sum_and_constant_weights_are_turned_for_wgmma),
        cmocka_unit_test(integer_sums_wrap_and_never_saturate),
        cmocka_unit_test(packed_weights_are_decoded_as_they_are_loaded),
        cmocka_unit_test(a_convolution_with_its_channels_last_uses_wgmma),
        cmocka_unit_test(symbolic_rows_choose_among_three_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
