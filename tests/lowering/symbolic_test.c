/* Symbolic sizes cost what fixed ones do: inner loops neither divide nor gather. */
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#define KERNELS() printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS)

static void expect_plain_vectors(trial *t)
{
    if (!TENLO_WITH_LLVM)
        return; /* the results are still compared */
    const char *code = printed_stage(t, "x86-64-v4", TL_STAGE_LLVM);
    assert_int_equal(occurrences(code, "gather") + occurrences(code, "scatter") +
                         occurrences(code, "div <") + occurrences(code, "rem <"),
                     0);
}

static tl_extent product(trial *t, tl_extent a, tl_extent b)
{
    return tl_as_extent(t->cx, tl_mul(t->cx, tl_extent_value(t->cx, a), tl_extent_value(t->cx, b)));
}

TRIAL(reshapes_leave_no_division)
{
    tl_extent b = given_symbol(t, "b", 2), h = given_symbol(t, "h", 5), w = given_symbol(t, "w", 7);
    tl_tensor *x = unknown(t, TL_I32, TL_SHAPE(b, 6, h, w)),
              *tokens = unknown(t, TL_I32, TL_SHAPE(b, h, 96));
    EXPECT_AS_INTERPRETED(tl_flatten(cx, tl_neg(cx, x), 2, 3));
    EXPECT_AS_INTERPRETED(tl_reshape(cx, tl_abs(cx, tokens), TL_SHAPE(b, h, 3, 32)));
    EXPECT_AS_INTERPRETED(tl_sum(cx, tokens, TL_ALL_AXES, false));
    tl_tensor *groups = tl_reshape(cx, x, TL_SHAPE(b, 2, product(t, product(t, h, w), 3)));
    groups = tl_sub(cx, groups, tl_max(cx, groups, TL_INTS(2), true));
    EXPECT_AS_INTERPRETED(tl_reshape(cx, groups, TL_SHAPE(b, 6, h, w)));
    expect_plain_vectors(t);
}

TRIAL(every_axis_may_be_symbolic)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"};
    tl_extent extents[TL_COUNT(names)];
    for (int i = 0; i < TL_COUNT(names); i++)
        extents[i] = given_symbol(t, names[i], 1 + i % 2);
    for (int rank = 4; rank <= TL_COUNT(names); rank += 4) {
        tl_tensor *x = unknown(t, TL_I32, (tl_shape){extents, rank});
        EXPECT_AS_INTERPRETED(tl_abs(cx, x));
        EXPECT_AS_INTERPRETED(tl_sum(cx, x, TL_ALL_AXES, false));
        EXPECT_AS_INTERPRETED(
            tl_argmax(cx, tl_flatten(cx, tl_transpose(cx, x, 0, rank - 1), 0, rank - 1), 0, false));
    }
}

TRIAL(a_tiling_copies_whole_runs)
{
    tl_extent n = given_symbol(t, "n", 21);
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(n)), *j = tl_index(cx, "j", product(t, n, 5));
    EXPECT_AS_INTERPRETED(tl_compute(
        cx, TL_LIST(j), tl_at(cx, x, TL_LIST(tl_remainder(cx, j, tl_extent_value(cx, n))))));
    expect_plain_vectors(t);
}

TRIAL(short_axes_are_shuffled)
{
    tl_extent n = given_symbol(t, "n", 37);
    tl_tensor *pixels = unknown(t, TL_F32, TL_SHAPE(n, 3));
    EXPECT_AS_INTERPRETED(tl_add(cx, pixels, unknown(t, TL_F32, TL_SHAPE(3))));
    EXPECT_AS_INTERPRETED(tl_transpose(cx, pixels, 0, 1));
    EXPECT_AS_INTERPRETED(tl_transpose(cx, unknown(t, TL_F32, TL_SHAPE(3, n)), 0, 1));
    EXPECT_AS_INTERPRETED(tl_transpose(cx, unknown(t, TL_F32, TL_SHAPE(n, 8)), 0, 1));
    expect_plain_vectors(t);
}

TRIAL(batch_and_tokens_are_the_rows_of_one_product)
{
    tl_extent batch = given_symbol(t, "batch", 5), tokens = given_symbol(t, "tokens", 3);
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(batch, tokens, 40));
    tl_tensor *y = tl_matmul(cx, x, known(t, "w", TL_SHAPE(40, 48), 1));
    EXPECT_AS_INTERPRETED(tl_add(cx, y, unknown(t, TL_F32, TL_SHAPE(tokens, 48))));
    assert_int_equal(occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_SCHEDULE), "fuse i0 i1"),
                     1);
}

/* Clamped, wrapped and mirrored, on rows that are shorter than the border too. */
static void borders_are_apart_from_the_interior(void **state)
{
    (void)state;
    static const int lengths[] = {1, 2, 33, 150};
    for (int k = 0; k < TL_COUNT(lengths); k++) {
        trial *t = begin_trial();
        tl_context *cx = t->cx;
        tl_extent length = given_symbol(t, "n", lengths[k]);
        tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(length)), *n = tl_extent_value(cx, length);
        tl_tensor *j = tl_index(cx, "j", tl_as_extent(cx, tl_add(cx, n, tl_int(cx, 7))));
        tl_tensor *at = tl_sub(cx, j, tl_int(cx, 3)), *last = tl_sub(cx, n, tl_int(cx, 1));
        tl_tensor *period = tl_add(cx, n, n), *phase = tl_remainder(cx, at, period);
        tl_tensor *places[] = {tl_minimum(cx, tl_maximum(cx, at, tl_int(cx, 0)), last),
                               tl_remainder(cx, at, n),
                               tl_minimum(cx, phase, tl_sub(cx, tl_add(cx, n, last), phase))};
        tl_tensor *sum = tl_float(cx, 0);
        for (int i = 0; i < TL_COUNT(places); i++)
            sum = tl_add(cx, tl_mul(cx, sum, tl_float(cx, 9)), tl_at(cx, x, TL_LIST(places[i])));
        EXPECT_AS_INTERPRETED(tl_compute(cx, TL_LIST(j), sum));
        const char *loops = printed_stage(t, "x86-64-v3", TL_STAGE_LOOPS);
        assert_true(occurrences(loops, "0:16 - 3]\n") + occurrences(loops, "0:32 - 3]\n") > 0);
        end_trial(t);
    }
}

static void one_query_has_a_kernel_of_its_own(void **state)
{
    (void)state;
    for (int queries = 0; queries < 3; queries++) {
        trial *t = begin_trial();
        t->closeness = ROUGH;
        tl_context *cx = t->cx;
        tl_extent rows = given_symbol(t, "queries", queries), keys = given_symbol(t, "keys", 530);
        tl_tensor *q = unknown(t, TL_F32, TL_SHAPE(2, rows, 16)),
                  *k = unknown(t, TL_F32, TL_SHAPE(2, keys, 16));
        tl_tensor *weights = tl_softmax(cx, tl_matmul(cx, q, tl_transpose(cx, k, 1, 2)), -1);
        EXPECT_AS_INTERPRETED(tl_matmul(cx, weights, unknown(t, TL_F32, TL_SHAPE(2, keys, 24))));
        assert_int_equal(occurrences(KERNELS(), "or, if queries = 1, kernel1("), 1);
        EXPECT_LAUNCHES(1);
        end_trial(t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshapes_leave_no_division),
        cmocka_unit_test(every_axis_may_be_symbolic),
        cmocka_unit_test(a_tiling_copies_whole_runs),
        cmocka_unit_test(short_axes_are_shuffled),
        cmocka_unit_test(batch_and_tokens_are_the_rows_of_one_product),
        cmocka_unit_test(borders_are_apart_from_the_interior),
        cmocka_unit_test(one_query_has_a_kernel_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
