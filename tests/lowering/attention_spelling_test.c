/* Attention is one launch however it is spelled. */
#include "tests/common/trial.h"

#include <float.h>

enum { HEADS = 4, QUERIES = 24, KEYS = 70, DEPTH = 16 };

typedef struct operands {
    tl_tensor *q, *k, *v;
} operands;

static operands draw(trial *t, tl_dtype dtype, tl_extent key_heads, tl_extent keys)
{
    t->closeness = ROUGH;
    operands x = {.q = unknown(t, dtype, TL_SHAPE(HEADS, QUERIES, DEPTH))};
    x.k = unknown(t, dtype, TL_SHAPE(key_heads, keys, DEPTH));
    x.v = unknown(t, dtype, TL_SHAPE(key_heads, keys, DEPTH));
    return x;
}

static tl_tensor *scores_of(tl_context *cx, tl_tensor *q, tl_tensor *k)
{
    return tl_mul(cx, tl_matmul(cx, q, tl_transpose(cx, k, -1, -2)), tl_float(cx, 1.0 / 16));
}

static tl_tensor *exponentials(tl_context *cx, tl_tensor *s, int axis)
{
    return tl_exp(cx, tl_sub(cx, s, tl_max(cx, s, TL_INTS(axis), true)));
}

static tl_tensor *total(tl_context *cx, tl_tensor *e)
{
    return tl_sum(cx, e, TL_INTS(-1), true);
}

TRIAL(with_the_division_last)
{
    tl_extent lengths[] = {KEYS, given_symbol(t, "keys", 150), KEYS};
    for (int i = 0; i < TL_COUNT(lengths); i++) {
        operands x = draw(t, i < 2 ? TL_F32 : TL_BF16, HEADS, lengths[i]);
        tl_tensor *e = exponentials(cx, scores_of(cx, x.q, x.k), -1);
        EXPECT_AS_INTERPRETED(tl_div(cx, tl_matmul(cx, e, x.v), total(cx, e)));
        EXPECT_LAUNCHES(i + 1);
    }
}

TRIAL(where_no_keys_make_zero_by_zero)
{
    operands x = draw(t, TL_F32, HEADS, given_symbol(t, "keys", 0));
    tl_tensor *e = exponentials(cx, scores_of(cx, x.q, x.k), -1);
    tl_tensor *y = tl_mul(cx, tl_reciprocal(cx, total(cx, e)), tl_matmul(cx, e, x.v));
    EXPECT_AS_INTERPRETED(y);
    EXPECT_LAUNCHES(1);
}

TRIAL(with_the_division_first)
{
    for (tl_dtype dtype = TL_BF16; dtype <= TL_F32; dtype++) {
        operands x = draw(t, dtype, HEADS, KEYS);
        tl_tensor *e = exponentials(cx, scores_of(cx, x.q, x.k), -1);
        EXPECT_AS_INTERPRETED(tl_matmul(cx, tl_div(cx, e, total(cx, e)), x.v));
    }
    EXPECT_LAUNCHES(2);
}

TRIAL(through_the_logarithm_or_scaled_late)
{
    operands x = draw(t, TL_F32, HEADS, KEYS);
    EXPECT_AS_INTERPRETED(
        tl_matmul(cx, tl_exp(cx, tl_log_softmax(cx, scores_of(cx, x.q, x.k), -1)), x.v));

    x = draw(t, TL_F32, HEADS, KEYS);
    tl_tensor *s = scores_of(cx, x.q, x.k), *gap = tl_sub(cx, s, tl_max(cx, s, TL_INTS(-1), true));
    tl_tensor *e = tl_exp(cx, tl_mul(cx, gap, tl_float(cx, 0.3)));
    EXPECT_AS_INTERPRETED(tl_div(cx, tl_matmul(cx, e, x.v), total(cx, e)));
    EXPECT_LAUNCHES(2);
}

TRIAL(with_the_keys_down_the_columns)
{
    operands x = draw(t, TL_F32, HEADS, KEYS);
    tl_tensor *weights = tl_softmax(cx, scores_of(cx, x.k, x.q), 1);
    EXPECT_AS_INTERPRETED(tl_einsum(cx, "hkd,hkq->hqd", TL_LIST(x.v, weights)));
    x = draw(t, TL_BF16, HEADS, KEYS);
    weights = tl_softmax(cx, scores_of(cx, x.k, x.q), 1);
    EXPECT_AS_INTERPRETED(tl_matmul(cx, tl_transpose(cx, x.v, 1, 2), weights));
    EXPECT_LAUNCHES(2);
}

TRIAL(with_the_heads_as_a_batch_that_is_split_for_the_mask)
{
    operands x = draw(t, TL_F32, HEADS, KEYS);
    tl_tensor *s = tl_reshape(cx, scores_of(cx, x.q, x.k), TL_SHAPE(2, HEADS / 2, QUERIES, KEYS));
    s = tl_add(cx, s, unknown(t, TL_F32, TL_SHAPE(2, 1, 1, KEYS)));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, tl_flatten(cx, tl_softmax(cx, s, -1), 0, 1), x.v));
    EXPECT_LAUNCHES(1);
}

TRIAL(with_heads_that_share_their_keys)
{
    enum { SHARED = 2, GROUP = HEADS / SHARED };
    /* By broadcasting. */
    operands x = draw(t, TL_F32, SHARED, KEYS);
    tl_tensor *q = tl_reshape(cx, x.q, TL_SHAPE(SHARED, GROUP, QUERIES, DEPTH));
    tl_tensor *e = exponentials(cx, scores_of(cx, q, tl_unsqueeze(cx, x.k, 1)), -1);
    EXPECT_AS_INTERPRETED(tl_div(cx, tl_matmul(cx, e, tl_unsqueeze(cx, x.v, 1)), total(cx, e)));

    /* As more rows. */
    x = draw(t, TL_F32, SHARED, KEYS);
    tl_tensor *s = scores_of(cx, tl_reshape(cx, x.q, TL_SHAPE(SHARED, -1, DEPTH)), x.k);
    tl_tensor *weights = tl_softmax(cx, tl_reshape(cx, s, TL_SHAPE(HEADS, QUERIES, KEYS)), -1);
    EXPECT_AS_INTERPRETED(tl_matmul(cx, tl_reshape(cx, weights, TL_SHAPE(SHARED, -1, KEYS)), x.v));

    /* All of them. */
    x = draw(t, TL_BF16, 1, KEYS);
    EXPECT_AS_INTERPRETED(tl_matmul(cx, tl_softmax(cx, scores_of(cx, x.q, x.k), -1), x.v));
    EXPECT_LAUNCHES(3);
}

/* Each of these only looks like a softmax, and would come out wrong if taken for one. */
TRIAL(what_is_no_softmax_keeps_its_meaning)
{
    operands x = draw(t, TL_F32, HEADS, QUERIES);
    tl_tensor *s = scores_of(cx, x.q, x.k), *e = exponentials(cx, s, -1);
    EXPECT_AS_INTERPRETED(
        tl_div(cx, tl_matmul(cx, e, x.v), tl_transpose(cx, tl_sum(cx, e, TL_INTS(1), true), 1, 2)));

    x = draw(t, TL_F32, HEADS, QUERIES);
    e = exponentials(cx, scores_of(cx, x.q, x.k), 1);
    EXPECT_AS_INTERPRETED(tl_div(cx, tl_matmul(cx, e, x.v), total(cx, e)));

    x = draw(t, TL_F32, HEADS, KEYS);
    e = exponentials(cx, scores_of(cx, x.q, x.k), -1);
    EXPECT_AS_INTERPRETED(
        tl_matmul(cx, tl_div(cx, e, tl_add(cx, total(cx, e), tl_float(cx, 1))), x.v));
}

TRIAL(a_temperature_after_the_maximum_keeps_masked_rows_finite)
{
    t->closeness = ROUGH;
    tl_tensor *q = unknown(t, TL_F32, TL_SHAPE(16, 8)), *k = unknown(t, TL_F32, TL_SHAPE(8, 32)),
              *v = unknown(t, TL_F32, TL_SHAPE(32, 8));
    double *mask = new_values(t, 16);
    mask[3] = -FLT_MAX;
    tl_tensor *s =
        tl_add(cx, tl_matmul(cx, q, k), given(t, TL_F32, TL_SHAPE(16, 1), (numbers){mask, 16}));
    tl_tensor *e =
        tl_exp(cx, tl_mul(cx, tl_sub(cx, s, tl_max(cx, s, TL_INTS(1), true)), tl_float(cx, 2)));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, tl_div(cx, e, tl_sum(cx, e, TL_INTS(1), true)), v));
}

TRIAL(a_late_division_keeps_small_f16_weights)
{
    enum { LENGTH = 4096, SIDE = 16 };
    t->closeness = ROUGH;
    double *scores = new_values(t, SIDE * LENGTH), *values = new_values(t, LENGTH * SIDE);
    for (int i = 0; i < SIDE * LENGTH; i++) {
        scores[i] = i % LENGTH < LENGTH / 2 ? 0 : -9.75;
        values[i] = i / SIDE < LENGTH / 2 ? 0 : 1000;
    }
    tl_tensor *s = given(t, TL_F16, TL_SHAPE(SIDE, LENGTH), (numbers){scores, SIDE * LENGTH});
    tl_tensor *v = given(t, TL_F16, TL_SHAPE(LENGTH, SIDE), (numbers){values, SIDE * LENGTH});
    tl_tensor *e = tl_exp(cx, tl_sub(cx, s, tl_max(cx, s, TL_INTS(1), true)));
    EXPECT_AS_INTERPRETED(tl_div(cx, tl_matmul(cx, e, v), tl_sum(cx, e, TL_INTS(1), true)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_the_division_last),
        cmocka_unit_test(where_no_keys_make_zero_by_zero),
        cmocka_unit_test(with_the_division_first),
        cmocka_unit_test(through_the_logarithm_or_scaled_late),
        cmocka_unit_test(with_the_keys_down_the_columns),
        cmocka_unit_test(with_the_heads_as_a_batch_that_is_split_for_the_mask),
        cmocka_unit_test(with_heads_that_share_their_keys),
        cmocka_unit_test(what_is_no_softmax_keeps_its_meaning),
        cmocka_unit_test(a_temperature_after_the_maximum_keeps_masked_rows_finite),
        cmocka_unit_test(a_late_division_keeps_small_f16_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
