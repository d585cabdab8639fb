/* What fusion joins and what it stores, as golden text. Each graph's numbers are checked too. */
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#define KERNELS() printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS)

static tl_tensor *matrix(trial *t, int rows, int columns)
{
    return given(t, TL_F32, TL_SHAPE(rows, columns),
                 small_integers(t, rows * columns, (uint64_t)t->inputs.count));
}

static tl_tensor *weights(trial *t, const char *name, int rows, int columns)
{
    float *values = TL_NEW(&t->arena, float, (size_t)rows *columns);
    for (int i = 0; i < rows * columns; i++)
        values[i] = (float)(i % 7 - 3);
    return tl_constant(t->cx, name, TL_F32, TL_SHAPE(rows, columns), values);
}

TRIAL(maps_and_views_become_one_loop)
{
    tl_tensor *turned = tl_transpose(cx, tl_reshape(cx, matrix(t, 3, 10), TL_SHAPE(5, 6)), 0, 1);
    EXPECT_AS_INTERPRETED(tl_relu(cx, tl_add(cx, turned, matrix(t, 1, 5))));
    assert_string_equal(KERNELS(),
                        "kernel0(x0, x1, y0)  # add, relu\n"
                        "y0[i < 6, j < 5] = max(x0[(6*j + i) / 10, (6*j + i) % 10] + x1[0, j], 0)\n"
                        "\n"
                        "run kernel0(x0, x1, y0)\n");
}

TRIAL(a_common_subexpression_is_computed_once)
{
    tl_tensor *x = matrix(t, 3, 5);
    EXPECT_AS_INTERPRETED(tl_mul(cx, tl_abs(cx, x), tl_neg(cx, tl_abs(cx, x))));
    assert_string_equal(KERNELS(), "kernel0(x0, y0)  # abs, neg, mul\n"
                                   "y0[i < 3, j < 5] = abs(x0[i, j]) * -abs(x0[i, j])\n"
                                   "\n"
                                   "run kernel0(x0, y0)\n");
}

TRIAL(an_epilogue_joins_its_contraction)
{
    tl_tensor *a = matrix(t, 7, 5), *b = matrix(t, 5, 9), *c = matrix(t, 9, 4);
    EXPECT_AS_INTERPRETED(tl_matmul(cx, tl_relu(cx, tl_matmul(cx, a, b)), c));
    assert_string_equal(
        KERNELS(),
        "kernel0(x0, x1, tmp0)  # matmul, relu\n"
        "tmp0[i < 7, j < 9] = max(sum(r < 5) x0[i, r] * x1[r, j], 0)\n"
        "\n"
        "kernel1(tmp0, x2, y0)  # matmul\n"
        "y0[i < 7, j < 4] = sum(r < 9) tmp0[i, r] * x2[r, j]\n"
        "\n"
        "run kernel0(x0, x1, tmp0)\n"
        "run kernel1(tmp0, x2, y0)\n"
        "\n"
        "# tmp0 is stored because its readers would compute each element several times\n");
}

/* The rows of a product, dealt out into its columns in runs of the given length. */
static tl_tensor *shuffled_product(trial *t, int run)
{
    tl_tensor *product = tl_matmul(t->cx, matrix(t, 3 * run, 5), matrix(t, 5, 9));
    tl_tensor *runs = tl_reshape(t->cx, product, TL_SHAPE(3, run, 9));
    return tl_flatten(t->cx, tl_transpose(t->cx, runs, 1, 2), 1, 2);
}

TRIAL(a_pixel_shuffle_is_no_epilogue)
{
    EXPECT_AS_INTERPRETED(shuffled_product(t, 2));
    assert_int_equal(occurrences(KERNELS(), "\nrun "), 2);
    assert_int_equal(occurrences(KERNELS(), "its reader's loops cannot serve as its own"), 1);
}

TRIAL(a_shuffle_of_long_runs_is_one)
{
    EXPECT_AS_INTERPRETED(shuffled_product(t, 8));
    assert_int_equal(occurrences(KERNELS(), "\nrun "), 1);
}

TRIAL(softmax_keeps_its_row)
{
    EXPECT_AS_INTERPRETED(tl_softmax(cx, matrix(t, 9, 37), 1));
    assert_string_equal(KERNELS(), "kernel0(x0, y0)  # max, sub, exp, sum, reciprocal, mul\n"
                                   "y0[i < 9, j < 37] =\n"
                                   "  v1 = max(r < 37) x0[i, r]\n"
                                   "  t1[j_2 < 37] = exp(x0[i, j_2] - v1)  # exp\n"
                                   "  t1[j] * (1 / (sum(r < 37) t1[r]))\n"
                                   "\n"
                                   "run kernel0(x0, y0)\n");
}

TRIAL(a_fold_that_would_be_repeated_is_stored)
{
    tl_tensor *x = matrix(t, 9, 37);
    EXPECT_AS_INTERPRETED(tl_sub(cx, x, tl_max(cx, x, TL_INTS(0), true)));
    assert_string_equal(KERNELS(),
                        "kernel0(x0, tmp0)  # max\n"
                        "tmp0[j < 37] = max(r < 9) x0[r, j]\n"
                        "\n"
                        "kernel1(x0, tmp0, y0)  # sub\n"
                        "y0[i < 9, j < 37] = x0[i, j] - tmp0[j]\n"
                        "\n"
                        "run kernel0(x0, tmp0)\n"
                        "run kernel1(x0, tmp0, y0)\n"
                        "\n"
                        "# tmp0 is stored because it is a fold that its reader would repeat\n");
}

TRIAL(constants_are_folded_before_the_first_run)
{
    tl_tensor *scale =
        tl_mul(cx, weights(t, "w", 1, 5), tl_add(cx, weights(t, "one", 1, 1), tl_float(cx, 5)));
    EXPECT_AS_INTERPRETED(tl_mul(cx, matrix(t, 3, 5), scale));
    assert_string_equal(
        KERNELS(),
        "kernel0(w, tmp0)  # mul\n"
        "tmp0[i < 1, j < 5] = w[0, j] * 2\n"
        "\n"
        "kernel1(x0, tmp0, y0)  # mul\n"
        "y0[i < 3, j < 5] = x0[i, j] * tmp0[0, j]\n"
        "\n"
        "once kernel0(w, tmp0)\n"
        "run kernel1(x0, tmp0, y0)\n"
        "\n"
        "# tmp0 is stored because it follows from constants alone, and is computed once\n");
}

TRIAL(an_update_and_its_source_say_why_they_are_stored)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(4), VALUES(1, -2, 3, -4)), *i = tl_index(cx, "i", 2);
    tl_tensor *element = tl_at(cx, tl_abs(cx, x), TL_LIST(i));
    tl_tensor *updated = tl_scatter(cx, x, TL_LIST(i), TL_LIST(tl_add(cx, i, i)), element);
    EXPECT_AS_INTERPRETED(tl_neg(cx, updated));
    assert_int_equal(occurrences(KERNELS(), "is stored because it is updated in place\n"), 1);
    assert_int_equal(occurrences(KERNELS(), "is stored because a scan, a scatter"), 1);
}

TRIAL(like_layers_share_a_kernel)
{
    tl_tensor *x = matrix(t, 7, 9);
    for (int layer = 0; layer < 3; layer++)
        x = tl_relu(cx, tl_matmul(cx, x, weights(t, tl_format(&t->arena, "w%d", layer), 9, 9)));
    EXPECT_AS_INTERPRETED(x);
    assert_int_equal(occurrences(KERNELS(), "run kernel0("), 3);
    assert_int_equal(occurrences(KERNELS(), "kernel1"), 0);
}

TRIAL(an_index_expression_gets_the_schedule_of_the_op)
{
    tl_tensor *a = matrix(t, 37, 19), *b = matrix(t, 19, 67);
    tl_tensor *i = tl_index(cx, "i", 37), *j = tl_index(cx, "j", 67), *k = tl_index(cx, "k", 19);
    tl_tensor *term = tl_mul(cx, tl_at(cx, a, TL_LIST(i, k)), tl_at(cx, b, TL_LIST(k, j)));
    EXPECT_AS_INTERPRETED(tl_compute(cx, TL_LIST(i, j), tl_fold(cx, TL_SUM, TL_LIST(k), term)));
    EXPECT_AS_INTERPRETED(tl_matmul(cx, a, b));
    assert_int_equal(occurrences(KERNELS(), "run kernel0("), 2);
}

TRIAL(a_read_outside_a_view_of_a_computed_tensor_is_zero)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 2), VALUES(1, 2, 3, 4));
    tl_tensor *view = tl_transpose(cx, tl_add(cx, x, tl_float(cx, 10)), 0, 1);
    tl_tensor *i = tl_index(cx, "i", 4), *before = tl_sub(cx, i, tl_int(cx, 1));
    EXPECT(tl_compute(cx, TL_LIST(i), tl_at(cx, view, TL_LIST(before, tl_int(cx, 0)))), TL_F32,
           TL_SHAPE(4), VALUES(0, 11, 12, 0));

    tl_tensor *rows = given(t, TL_U32, TL_SHAPE(2), VALUES(1, 7));
    tl_tensor *products = tl_prod(cx, tl_add(cx, x, tl_float(cx, 1)), TL_INTS(0), false),
              *j = tl_index(cx, "j", 2);
    EXPECT(tl_compute(cx, TL_LIST(j), tl_at(cx, products, TL_LIST(tl_at(cx, rows, TL_LIST(j))))),
           TL_F32, TL_SHAPE(2), VALUES(15, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_and_views_become_one_loop),
        cmocka_unit_test(a_common_subexpression_is_computed_once),
        cmocka_unit_test(an_epilogue_joins_its_contraction),
        cmocka_unit_test(a_pixel_shuffle_is_no_epilogue),
        cmocka_unit_test(a_shuffle_of_long_runs_is_one),
        cmocka_unit_test(softmax_keeps_its_row),
        cmocka_unit_test(a_fold_that_would_be_repeated_is_stored),
        cmocka_unit_test(constants_are_folded_before_the_first_run),
        cmocka_unit_test(an_update_and_its_source_say_why_they_are_stored),
        cmocka_unit_test(like_layers_share_a_kernel),
        cmocka_unit_test(an_index_expression_gets_the_schedule_of_the_op),
        cmocka_unit_test(a_read_outside_a_view_of_a_computed_tensor_is_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
