/* The pieces of a concatenation are written straight into place. */
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#define KERNELS(arch) printed_stage(t, arch, TL_STAGE_KERNELS)

static tl_tensor *product(trial *t, tl_dtype dtype, tl_extent rows, tl_extent columns)
{
    tl_tensor *a = unknown(t, dtype, TL_SHAPE(rows, 128));
    return tl_relu(t->cx, tl_matmul(t->cx, a, unknown(t, dtype, TL_SHAPE(128, columns))));
}

TRIAL(products_side_by_side_need_no_copy)
{
    tl_tensor *a = product(t, TL_F32, 37, 20), *b = product(t, TL_F32, 37, 45);
    EXPECT_AS_INTERPRETED(tl_concat(cx, TL_LIST(a, b), 1));
    EXPECT_LAUNCHES(2);
    assert_int_equal(occurrences(KERNELS("sm_90a"), "tmp"), 0);
    assert_int_equal(occurrences(KERNELS("x86-64-v3"), "y0)  # from element 20 on\n"), 1);
}

/* The last tiles of the first piece reach into the place of the second, which is written earlier.
 */
TRIAL(tensor_cores_keep_to_their_piece)
{
    tl_tensor *a = product(t, TL_F16, 70, 72), *b = product(t, TL_F16, 70, 72);
    EXPECT_AS_INTERPRETED(tl_concat(cx, TL_LIST(a, b), 1));
    EXPECT_AS_INTERPRETED(
        tl_concat(cx, TL_LIST(product(t, TL_F16, 70, 72), product(t, TL_F16, 40, 72)), 0));
    assert_int_equal(occurrences(KERNELS("sm_90a"), "tmp"), 0);
}

TRIAL(like_pieces_share_a_kernel)
{
    tl_tensor *pieces[20];
    for (int i = 0; i < TL_COUNT(pieces); i++)
        pieces[i] = unknown(t, TL_F32, TL_SHAPE(5, 16));
    EXPECT_AS_INTERPRETED(tl_neg(cx, tl_concat(cx, (tl_list){pieces, TL_COUNT(pieces)}, 1)));
    assert_int_equal(occurrences(KERNELS("x86-64-v3"), "run kernel0("), TL_COUNT(pieces));
    assert_int_equal(occurrences(KERNELS("x86-64-v3"), "concatenation of many pieces"), 1);
}

TRIAL(a_symbolic_piece_may_be_empty)
{
    tl_extent lengths[] = {given_symbol(t, "a", 3), given_symbol(t, "b", 0),
                           given_symbol(t, "c", 21)};
    tl_tensor *pieces[TL_COUNT(lengths)];
    for (int i = 0; i < TL_COUNT(pieces); i++)
        pieces[i] =
            tl_sum(cx, unknown(t, TL_F32, TL_SHAPE(2, lengths[i], 3, 24)), TL_INTS(2), false);
    EXPECT_AS_INTERPRETED(tl_concat(cx, (tl_list){pieces, TL_COUNT(pieces)}, 1));
    EXPECT_LAUNCHES(3);
}

TRIAL(narrow_pieces_stay_in_one_kernel)
{
    tl_tensor *a = unknown(t, TL_F32, TL_SHAPE(40, 1)), *b = unknown(t, TL_F32, TL_SHAPE(40, 2));
    EXPECT_AS_INTERPRETED(tl_concat(cx, TL_LIST(a, b), 1));
    EXPECT_LAUNCHES(1);
}

TRIAL(a_gpu_gets_no_piece_that_starts_inside_a_vector)
{
    tl_tensor *a = product(t, TL_F32, 37, 21), *b = product(t, TL_F32, 37, 45);
    EXPECT_AS_INTERPRETED(tl_concat(cx, TL_LIST(a, b), 1));
    assert_int_equal(occurrences(KERNELS("x86-64-v3"), "\nrun "), 2);
    assert_int_equal(occurrences(KERNELS("sm_90a"), "from element"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_side_by_side_need_no_copy),
        cmocka_unit_test(tensor_cores_keep_to_their_piece),
        cmocka_unit_test(like_pieces_share_a_kernel),
        cmocka_unit_test(a_symbolic_piece_may_be_empty),
        cmocka_unit_test(narrow_pieces_stay_in_one_kernel),
        cmocka_unit_test(a_gpu_gets_no_piece_that_starts_inside_a_vector),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
