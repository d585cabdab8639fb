/* Attention and its kin become one kernel on a CPU, and the scores are never stored. */
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <math.h>

#define LAUNCHES() occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_LOOPS), "\nrun ")

static tl_tensor *scores(trial *t, tl_dtype dtype, tl_extent heads, tl_extent queries,
                         tl_extent keys, int64_t depth)
{
    tl_context *cx = t->cx;
    tl_tensor *q = unknown(t, dtype, TL_SHAPE(heads, queries, depth)),
              *k = unknown(t, dtype, TL_SHAPE(heads, keys, depth));
    return tl_mul(cx, tl_matmul(cx, q, tl_transpose(cx, k, 1, 2)), tl_float(cx, 1.0 / 16));
}

static tl_tensor *weigh(trial *t, tl_tensor *weights, int64_t depth)
{
    tl_shape shape = TL_SHAPE(tl_dim(t->cx, weights, 0), tl_dim(t->cx, weights, 2), depth);
    return tl_matmul(t->cx, weights, unknown(t, tl_dtype_of(weights), shape));
}

TRIAL(attention_is_one_launch)
{
    t->closeness = ROUGH;
    EXPECT_AS_INTERPRETED(weigh(t, tl_softmax(cx, scores(t, TL_F32, 3, 101, 67, 19), -1), 37));
    assert_int_equal(LAUNCHES(), 1);
}

TRIAL(so_it_is_with_a_bias_and_a_causal_mask)
{
    t->closeness = ROUGH;
    tl_tensor *i = tl_index(cx, "i", 130), *j = tl_index(cx, "j", 130);
    tl_tensor *future = tl_compute(cx, TL_LIST(i, j), tl_gt(cx, j, i));
    tl_tensor *biased =
        tl_add(cx, scores(t, TL_F32, 1, 130, 130, 16), unknown(t, TL_F32, TL_SHAPE(130)));
    EXPECT_AS_INTERPRETED(weigh(
        t, tl_softmax(cx, tl_masked_fill(cx, biased, future, tl_float(cx, -INFINITY)), -1), 16));
    assert_int_equal(LAUNCHES(), 1);
}

TRIAL(and_with_long_rows_and_symbolic_queries)
{
    t->closeness = ROUGH;
    tl_extent heads = given_symbol(t, "heads", 2), queries = given_symbol(t, "queries", 53);
    EXPECT_AS_INTERPRETED(
        weigh(t, tl_softmax(cx, scores(t, TL_F32, heads, queries, 1100, 8), -1), 5));
    assert_int_equal(LAUNCHES(), 1);
}

TRIAL(the_largest_values_stay_finite)
{
    t->closeness = ROUGH;
    tl_extent lengths[] = {40, 1100, given_symbol(t, "keys", 700)};
    const int sizes[] = {40, 1100, 700};
    double *values = new_values(t, 2 * 8 * sizes[1]);
    for (int i = 0; i < 2 * 8 * sizes[1]; i++)
        values[i] = 2e38 + i % 11 * 1e37;
    for (int i = 0; i < TL_COUNT(lengths); i++) {
        tl_dtype dtype = i ? TL_F32 : TL_BF16;
        tl_tensor *even =
            tl_mul(cx, scores(t, dtype, 2, 50, lengths[i], 8), tl_float(cx, 1.0 / 64));
        tl_tensor *huge =
            given(t, dtype, TL_SHAPE(2, lengths[i], 8), (numbers){values, 2 * 8 * sizes[i]});
        tl_tensor *y = tl_matmul(cx, tl_softmax(cx, even, -1), huge);
        EXPECT_AS_INTERPRETED(tl_mul(cx, y, tl_float(cx, 1e-37)));
    }
    assert_int_equal(LAUNCHES(), TL_COUNT(lengths));
}

/* One thread takes a head's rows in one task of several blocks, and 16 threads in many tasks. */
static void expect_the_same_bits(int64_t keys, int64_t width, bool has_softmax)
{
    enum { HEADS = 8, QUERIES = 533, MOST_KEYS = 2100, DEPTH = 5 };
    static float data[HEADS * MOST_KEYS * DEPTH], results[2][HEADS * QUERIES * DEPTH];
    for (int i = 0; i < TL_COUNT(data); i++)
        data[i] = sinf((float)i);
    tl_context *cx = tl_context_create();
    tl_tensor *q = tl_input(cx, "q", TL_F32, TL_SHAPE(HEADS, QUERIES, DEPTH)),
              *k = tl_input(cx, "k", TL_F32, TL_SHAPE(HEADS, DEPTH, keys)),
              *v = tl_input(cx, "v", TL_F32, TL_SHAPE(HEADS, keys, width));
    tl_tensor *likeness = tl_matmul(cx, q, k);
    tl_output(cx, "y",
              tl_matmul(cx, has_softmax ? tl_softmax(cx, likeness, -1) : tl_relu(cx, likeness), v));
    for (int i = 0; i < 2; i++) {
        tl_program *program;
        assert_int_equal(tl_compile(cx, TL_OPTIONS(.threads = i ? 16 : 1), &program), TL_OK);
        assert_int_equal(
            tl_run(program, (const void *[]){data, data, data}, (void *[]){results[i]}), TL_OK);
        tl_program_free(program);
    }
    tl_context_free(cx);
    assert_memory_equal(results[0], results[1], sizeof results[0]);
}

static void the_bits_do_not_depend_on_the_blocks_in_a_task(void **state)
{
    (void)state;
    if (!TENLO_WITH_LLVM) {
        print_message("skipped: this build has no LLVM\n");
        skip();
    }
    expect_the_same_bits(1021, 5, true);
    /* With so few columns, vectors run along the rows, whose number then sizes the sum's blocks. */
    expect_the_same_bits(2050, 2, false);
    expect_the_same_bits(1400, 2, false);
}

TRIAL(and_with_a_row_of_any_length)
{
    t->closeness = ROUGH;
    tl_extent keys = given_symbol(t, "keys", 300), none = given_symbol(t, "none", 0);
    EXPECT_AS_INTERPRETED(weigh(t, tl_softmax(cx, scores(t, TL_F32, 2, 25, keys, 8), -1), 9));
    EXPECT_AS_INTERPRETED(weigh(t, tl_softmax(cx, scores(t, TL_F64, 2, 25, none, 8), -1), 9));
    assert_int_equal(LAUNCHES(), 2);
}

TRIAL(blocks_that_are_masked_out_or_spoiled_merge_as_the_row_would)
{
    enum { ROWS = 13, KEYS = 1300 };
    t->closeness = ROUGH;
    double *bias = new_values(t, ROWS * KEYS);
    for (int key = 0; key < KEYS; key++) {
        bias[key] = -INFINITY;
        bias[KEYS + key] = key < 1000 ? -INFINITY : 0;
        bias[2 * KEYS + key] = key > 3 ? -INFINITY : 0;
        bias[3 * KEYS + key] = key / 4.0;
    }
    bias[4 * KEYS + 700] = NAN;
    bias[5 * KEYS + 700] = INFINITY;
    tl_tensor *biased =
        tl_add(cx, scores(t, TL_F32, 1, ROWS, KEYS, 8),
               given(t, TL_F32, TL_SHAPE(ROWS, KEYS), (numbers){bias, ROWS * KEYS}));
    EXPECT_AS_INTERPRETED(weigh(t, tl_softmax(cx, biased, -1), 9));
    assert_int_equal(occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS), "rescale("), 1);
}

TRIAL(rows_without_weight_give_zero_as_in_pytorch)
{
    enum { ROWS = 13, KEYS = 600 };
    t->closeness = ROUGH;
    double *bias = new_values(t, ROWS * KEYS);
    for (int key = 0; key < KEYS; key++) {
        bias[key] = -INFINITY;
        bias[KEYS + key] = key < 550 ? -INFINITY : 0;
    }
    bias[2 * KEYS + 7] = NAN;
    bias[3 * KEYS + 580] = INFINITY;
    for (int symbolic = 0; symbolic < 2; symbolic++) {
        tl_extent keys = symbolic ? given_symbol(t, "keys", KEYS) : KEYS;
        tl_tensor *mask = given(t, TL_F32, TL_SHAPE(ROWS, keys), (numbers){bias, ROWS * KEYS});
        for (int keeps_nan = 0; keeps_nan < 2; keeps_nan++) {
            tl_tensor *x = tl_add(cx, scores(t, TL_F32, 1, ROWS, keys, 8), mask),
                      *w = tl_softmax(cx, x, -1);
            tl_tensor *is_blind =
                keeps_nan ? tl_eq(cx, tl_max(cx, x, TL_INTS(-1), true), tl_float(cx, -INFINITY))
                          : tl_isnan(cx, w);
            EXPECT_AS_INTERPRETED(weigh(t, tl_where(cx, is_blind, tl_float(cx, 0), w), 9));
        }
    }
    assert_int_equal(LAUNCHES(), 4);
    assert_int_equal(occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS), "rescale("), 2);
}

TRIAL(a_short_symbolic_row_does_not_pay_for_a_whole_block)
{
    t->closeness = ROUGH;
    tl_extent keys = given_symbol(t, "keys", 21);
    EXPECT_AS_INTERPRETED(weigh(t, tl_softmax(cx, scores(t, TL_F32, 2, 24, keys, 8), -1), 16));
    const char *loops = printed_stage(t, "x86-64-v3", TL_STAGE_LOOPS);
    assert_true(occurrences(loops, "< min(keys - 512*") > 0);
    assert_int_equal(occurrences(loops, " < 512\n"), 0);
}

TRIAL(a_length_that_strides_divide_is_not_taken_for_short)
{
    t->closeness = ROUGH;
    tl_tensor *sound = unknown(t, TL_F32, TL_SHAPE(2, given_symbol(t, "samples", 5000), 8));
    tl_tensor *frames = tl_slice(cx, sound, 1, 0, INT64_MAX, 320);
    tl_tensor *likeness = tl_matmul(cx, frames, tl_transpose(cx, frames, 1, 2));
    tl_tensor *mixed = tl_matmul(cx, tl_softmax(cx, likeness, -1), frames);
    EXPECT_AS_INTERPRETED(tl_max(cx, mixed, TL_INTS(1), false));
    assert_int_equal(occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS), "rescale("), 1);
}

TRIAL(and_in_half_precision_without_a_softmax)
{
    EXPECT_AS_INTERPRETED(weigh(t, tl_relu(cx, scores(t, TL_F16, 2, 25, 40, 8)), 9));
    assert_int_equal(LAUNCHES(), 1);
}

TRIAL(a_row_may_choose_among_its_own_columns)
{
    t->closeness = ROUGH;
    for (int variant = 0; variant < 3; variant++) {
        int64_t keys = variant < 2 ? 40 : 1300;
        tl_tensor *x = scores(t, TL_F32, 2, 14, keys, 8), *best = tl_argmax(cx, x, -1, false);
        tl_tensor *h = tl_index(cx, "h", 2), *i = tl_index(cx, "i", 14),
                  *j = tl_index(cx, "j", keys), *own = tl_at(cx, x, TL_LIST(h, i, j));
        tl_tensor *column = variant ? tl_cast(cx, own, TL_I64) : tl_at(cx, best, TL_LIST(h, i));
        tl_tensor *mixed =
            tl_compute(cx, TL_LIST(h, i, j), tl_sub(cx, own, tl_at(cx, x, TL_LIST(h, i, column))));
        EXPECT_AS_INTERPRETED(weigh(t, variant < 2 ? mixed : tl_softmax(cx, mixed, -1), 9));
    }
    assert_int_equal(LAUNCHES(), 3);
}

TRIAL(wide_layers_are_not_chained)
{
    tl_tensor *hidden = tl_relu(cx, scores(t, TL_F32, 1, 20, 300, 8));
    EXPECT_AS_INTERPRETED(weigh(t, hidden, 260));
    assert_int_equal(LAUNCHES(), 2);
}

TRIAL(weights_that_are_wanted_are_stored)
{
    t->closeness = ROUGH;
    tl_tensor *weights = tl_softmax(cx, scores(t, TL_F32, 2, 25, 40, 8), -1);
    EXPECT_AS_INTERPRETED(weigh(t, weights, 9));
    EXPECT_AS_INTERPRETED(weights);
    assert_int_equal(LAUNCHES(), 3);
}

TRIAL(so_are_scores_that_the_epilogue_reads)
{
    tl_tensor *residual = scores(t, TL_F32, 1, 20, 32, 8);
    EXPECT_AS_INTERPRETED(tl_add(cx, residual, weigh(t, residual, 32)));
    assert_int_equal(LAUNCHES(), 2);
}

TRIAL(and_scores_whose_rows_are_all_alike)
{
    tl_tensor *q = tl_expand(cx, unknown(t, TL_F32, TL_SHAPE(1, 1, 24)), TL_SHAPE(1, 67, 24));
    tl_tensor *alike = tl_matmul(cx, q, unknown(t, TL_F32, TL_SHAPE(1, 24, 78)));
    EXPECT_AS_INTERPRETED(weigh(t, tl_relu(cx, alike), 28));
    assert_int_equal(LAUNCHES(), 2);
}

TRIAL(merging_the_heads_of_attention_adds_only_a_copy)
{
    t->closeness = ROUGH;
    tl_tensor *heads = weigh(t, tl_softmax(cx, scores(t, TL_F32, 3, 29, 67, 19), -1), 16);
    EXPECT_AS_INTERPRETED(tl_flatten(cx, tl_transpose(cx, heads, 0, 1), 1, 2));
    assert_int_equal(LAUNCHES(), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_is_one_launch),
        cmocka_unit_test(so_it_is_with_a_bias_and_a_causal_mask),
        cmocka_unit_test(and_with_long_rows_and_symbolic_queries),
        cmocka_unit_test(the_largest_values_stay_finite),
        cmocka_unit_test(the_bits_do_not_depend_on_the_blocks_in_a_task),
        cmocka_unit_test(and_with_a_row_of_any_length),
        cmocka_unit_test(blocks_that_are_masked_out_or_spoiled_merge_as_the_row_would),
        cmocka_unit_test(rows_without_weight_give_zero_as_in_pytorch),
        cmocka_unit_test(a_short_symbolic_row_does_not_pay_for_a_whole_block),
        cmocka_unit_test(a_length_that_strides_divide_is_not_taken_for_short),
        cmocka_unit_test(and_in_half_precision_without_a_softmax),
        cmocka_unit_test(a_row_may_choose_among_its_own_columns),
        cmocka_unit_test(wide_layers_are_not_chained),
        cmocka_unit_test(weights_that_are_wanted_are_stored),
        cmocka_unit_test(so_are_scores_that_the_epilogue_reads),
        cmocka_unit_test(and_scores_whose_rows_are_all_alike),
        cmocka_unit_test(merging_the_heads_of_attention_adds_only_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
