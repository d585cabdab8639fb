/* Attention, rows that stay in registers, and transposes on a GPU. */
#include "tests/common/gpu_trial.h"

#include <math.h>
#include <stdlib.h>

#define COUNT(words) count_in_gpu_loops(t, words)

static tl_tensor *scores(trial *t, tl_dtype dtype, tl_extent queries, tl_extent keys, int64_t depth)
{
    tl_tensor *q = unknown(t, dtype, TL_SHAPE(2, queries, depth)),
              *k = unknown(t, dtype, TL_SHAPE(2, keys, depth));
    return tl_mul(t->cx, tl_einsum(t->cx, "hid,hjd->hij", TL_LIST(q, k)),
                  tl_float(t->cx, 1.0 / 32));
}

static tl_tensor *attend(trial *t, tl_tensor *scores, int64_t width)
{
    tl_tensor *v = unknown(t, tl_dtype_of(scores), TL_SHAPE(2, tl_dim(t->cx, scores, 2), width));
    t->closeness = ROUGH;
    return tl_matmul(t->cx, tl_softmax(t->cx, scores, -1), v);
}

TRIAL(attention_in_f32_is_one_kernel)
{
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_F32, 70, 100, 64), 64));
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_F32, 13, 21, 19), 5));
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_F32, 40, 130, 128), 100));
    assert_int_equal(COUNT("\nrun "), 3);
    assert_int_equal(COUNT(" mma("), 0);
}

TRIAL(attention_in_halves_keeps_its_weights_in_registers)
{
    pretend_gpu(t, TL_MATRIX_WARP, 1);
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_F16, 70, 200, 64), 64));
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_BF16, 13, 37, 19), 5));
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_BF16, 40, 130, 128), 128));
    assert_int_equal(COUNT("\nrun "), 3);
    assert_int_equal(COUNT(" mma("), 3 * 2);
    assert_int_equal(COUNT(" shared at "), 3 * 3);
}

TRIAL(attention_on_wgmma_takes_any_head_that_tma_can_read)
{
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_F16, 70, 520, 64), 64));
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_BF16, 40, 130, 128), 128));
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_BF16, 20, 70, 80), 24));
    assert_int_equal(COUNT("\nrun "), 3);
    assert_int_equal(COUNT(" wgmma("), 3);
    assert_int_equal(COUNT(" wgmma_registers("), 3);
}

static tl_tensor *hide(trial *t, tl_tensor *scores,
                       tl_tensor *(*is_hidden)(tl_context *, tl_tensor *, tl_tensor *))
{
    tl_context *cx = t->cx;
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, scores, 1)),
              *j = tl_index(cx, "j", tl_dim(cx, scores, 2));
    return tl_masked_fill(cx, scores, tl_compute(cx, TL_LIST(i, j), is_hidden(cx, i, j)),
                          tl_float(cx, -INFINITY));
}

TRIAL(causal_attention_stops_at_the_diagonal)
{
    tl_extent n = given_symbol(t, "n", 270);
    EXPECT_AS_INTERPRETED(attend(t, hide(t, scores(t, TL_BF16, n, n, 8), tl_lt), 8));
    assert_int_equal(COUNT(" wgmma("), 1);
    assert_int_equal(COUNT("for k10 < i11 + 1"), 2); /* for the producer and the consumers */
    EXPECT_AS_INTERPRETED(attend(t, hide(t, scores(t, TL_F32, 140, 100, 8), tl_lt), 8));
    /* The first row sees no key. */
    EXPECT_AS_INTERPRETED(attend(t, hide(t, scores(t, TL_F16, 70, 140, 8), tl_le), 8));
}

TRIAL(a_mask_may_leave_only_the_first_block_of_keys)
{
    EXPECT_AS_INTERPRETED(attend(t, hide(t, scores(t, TL_F16, 20, 140, 8), tl_lt), 8));
    assert_int_equal(COUNT(" wgmma("), 1);
}

TRIAL(attention_takes_masks_and_symbolic_lengths)
{
    tl_extent n = given_symbol(t, "n", 150), none = given_symbol(t, "none", 0);
    tl_tensor *i = tl_index(cx, "i", n), *j = tl_index(cx, "j", n);
    tl_tensor *past = tl_compute(cx, TL_LIST(i, j), tl_lt(cx, j, i));
    for (tl_dtype dtype = TL_BF16; dtype <= TL_F32; dtype++) {
        tl_tensor *biased = tl_add(cx, scores(t, dtype, n, n, 16), unknown(t, dtype, TL_SHAPE(n)));
        EXPECT_AS_INTERPRETED(
            attend(t, tl_masked_fill(cx, biased, past, tl_float(cx, -INFINITY)), 24));
    }
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_F16, 20, none, 8), 8));
    assert_int_equal(COUNT("\nrun "), 3);
}

TRIAL(attention_keeps_the_largest_values_finite)
{
    t->closeness = ROUGH;
    tl_extent lengths[] = {100, given_symbol(t, "keys", 70)};
    const int sizes[] = {100, 70};
    double *values = new_values(t, 2 * 8 * sizes[0]);
    for (int i = 0; i < 2 * 8 * sizes[0]; i++)
        values[i] = 2e38 + i % 11 * 1e37;
    for (int i = 0; i < TL_COUNT(lengths); i++) {
        tl_dtype dtype = i ? TL_F32 : TL_BF16;
        tl_tensor *even = tl_mul(cx, scores(t, dtype, 20, lengths[i], 16), tl_float(cx, 1.0 / 64));
        tl_tensor *huge =
            given(t, dtype, TL_SHAPE(2, lengths[i], 8), (numbers){values, 2 * 8 * sizes[i]});
        tl_tensor *y = tl_matmul(cx, tl_softmax(cx, even, -1), huge);
        EXPECT_AS_INTERPRETED(tl_mul(cx, y, tl_float(cx, 1e-37)));
    }
    assert_int_equal(COUNT("\nrun "), TL_COUNT(lengths));
}

TRIAL(attention_may_use_tf32)
{
    t->tf32 = true;
    tl_tensor *even = tl_mul(cx, scores(t, TL_F32, 20, 70, 24), tl_float(cx, 0));
    EXPECT_AS_INTERPRETED(attend(t, even, 24));
    assert_int_equal(COUNT(" mma("), 2);
}

TRIAL(strict_attention_rounds_as_written)
{
    t->strict = true;
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_F16, 20, 40, 16), 16));
    assert_int_equal(COUNT("\nrun "), 3);
}

TRIAL(softmax_and_the_norms_read_each_row_once)
{
    t->closeness = ROUGH;
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(37, 1000)),
              *y = unknown(t, TL_BF16, TL_SHAPE(33, 16384));
    tl_tensor *z = unknown(t, TL_F32, TL_SHAPE(40, 7, 9)), *gain = unknown(t, TL_F32, TL_SHAPE(9));
    EXPECT_AS_INTERPRETED(tl_softmax(cx, x, -1));
    assert_int_equal(COUNT("x0["), 1);
    EXPECT_AS_INTERPRETED(tl_rms_norm(cx, y, -1, NULL, 1e-5));
    assert_int_equal(COUNT("x1["), 1);
    EXPECT_AS_INTERPRETED(tl_layer_norm(cx, z, 1, gain, NULL, 1e-5));
    assert_int_equal(COUNT("x2["), 1);
    assert_int_equal(COUNT(" shared at "), COUNT("alloc warps"));
}

TRIAL(a_row_that_is_read_out_of_step_is_read_again)
{
    t->closeness = ROUGH;
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(37, 100));
    EXPECT_AS_INTERPRETED(tl_add(cx, tl_softmax(cx, x, -1), tl_slice(cx, x, 1, -1, INT64_MIN, -1)));
    assert_int_equal(COUNT("\nrun "), 1);
}

TRIAL(transposes_go_through_shared_memory)
{
    tl_extent n = given_symbol(t, "n", 70);
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(2, 100, 132));
    EXPECT_AS_INTERPRETED(
        tl_add(cx, tl_transpose(cx, x, 1, 2), unknown(t, TL_F32, TL_SHAPE(132, 100))));
    EXPECT_AS_INTERPRETED(tl_transpose(cx, unknown(t, TL_F16, TL_SHAPE(n, 3, 17)), 0, 2));
    EXPECT_AS_INTERPRETED(tl_transpose(cx, unknown(t, TL_BOOL, TL_SHAPE(96, 80)), 0, 1));
    assert_int_equal(COUNT(" shared at "), 3);
}

TRIAL(a_head_of_256_is_one_kernel)
{
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_BF16, 20, 260, 256), 256));
    EXPECT_AS_INTERPRETED(attend(t, scores(t, TL_F32, 16, 200, 192), 160));
    assert_int_equal(COUNT("\nrun "), 2);
    assert_int_equal(COUNT(" wgmma("), 1);
}

static tl_tensor *decode(trial *t, tl_dtype dtype, int group, tl_extent queries, tl_extent keys,
                         int head)
{
    t->closeness = ROUGH;
    tl_tensor *q = unknown(t, dtype, TL_SHAPE(2 * (int64_t)group, queries, head));
    tl_tensor *k = unknown(t, dtype, TL_SHAPE(2, keys, head)),
              *v = unknown(t, dtype, TL_SHAPE(2, keys, head));
    return tl_attention(t->cx, q, k, v, TL_ATTENTION_OPTIONS(.causal = true, .scale = 1.0 / 32));
}

TRIAL(decoding_splits_the_keys_and_merges_once)
{
    tl_extent keys = given_symbol(t, "keys", 530), none = given_symbol(t, "none", 0);
    EXPECT_AS_INTERPRETED(decode(t, TL_BF16, 3, 1, keys, 16));
    EXPECT_AS_INTERPRETED(decode(t, TL_F16, 2, 3, 300, 24));
    assert_int_equal(COUNT(" wgmma("), 2); /* whose rows are the heads of a group */
    EXPECT_AS_INTERPRETED(decode(t, TL_BF16, 1, 1, 300, 40));
    EXPECT_AS_INTERPRETED(decode(t, TL_F32, 1, 1, keys, 19));
    EXPECT_AS_INTERPRETED(decode(t, TL_F32, 2, 1, none, 8));
    assert_int_equal(COUNT("\nrun "), 2 * 5);
}

TRIAL(symbolic_queries_have_a_variant_for_decoding)
{
    tl_extent queries = given_symbol(t, "queries", 1);
    EXPECT_AS_INTERPRETED(decode(t, TL_BF16, 2, queries, given_symbol(t, "keys", 600), 16));
    assert_int_equal(COUNT("if queries = 1"), 2);
}

int main(void)
{
    setenv("TENLO_TEST_DEVICE", "cuda", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_in_f32_is_one_kernel),
        cmocka_unit_test(attention_in_halves_keeps_its_weights_in_registers),
        cmocka_unit_test(attention_on_wgmma_takes_any_head_that_tma_can_read),
        cmocka_unit_test(causal_attention_stops_at_the_diagonal),
        cmocka_unit_test(a_mask_may_leave_only_the_first_block_of_keys),
        cmocka_unit_test(attention_takes_masks_and_symbolic_lengths),
        cmocka_unit_test(attention_keeps_the_largest_values_finite),
        cmocka_unit_test(attention_may_use_tf32),
        cmocka_unit_test(strict_attention_rounds_as_written),
        cmocka_unit_test(softmax_and_the_norms_read_each_row_once),
        cmocka_unit_test(a_row_that_is_read_out_of_step_is_read_again),
        cmocka_unit_test(transposes_go_through_shared_memory),
        cmocka_unit_test(a_head_of_256_is_one_kernel),
        cmocka_unit_test(decoding_splits_the_keys_and_merges_once),
        cmocka_unit_test(symbolic_queries_have_a_variant_for_decoding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
