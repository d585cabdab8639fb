/* What a profile counts, and what the drawing of the fusion shows. */
#include "tests/common/hand_plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenlo/tenlo.h>

enum { MOST_LAUNCHES = 8, MOST_INPUTS = 3 };

typedef struct totals {
    int64_t flops, bytes;
    tl_port result; /* of the last launch; without its name */
} totals;

static tl_context *begin_profile(void)
{
    if (!TENLO_WITH_LLVM) {
        print_message("skipped: without LLVM, there are no CPU kernels to profile\n");
        skip();
    }
    return tl_context_create();
}

/* Profiles a run on zeros, and frees the context. */
static totals profile(tl_context *cx, tl_tensor *y, const int64_t *symbols, const char *op)
{
    tl_output(cx, "y", y);
    tl_program *program;
    expect_ok(tl_compile(cx, TL_OPTIONS(.threads = 2), &program));
    tl_context_free(cx);

    tl_port port;
    void *inputs[MOST_INPUTS] = {0};
    for (int k = 0; k < tl_program_input_count(program); k++) {
        expect_ok(tl_program_input(program, k, symbols, &port));
        inputs[k] = calloc(port.bytes + 1, 1);
    }
    expect_ok(tl_program_output(program, 0, symbols, &port));
    void *output = malloc(port.bytes + 1);

    tl_launch_profile launches[MOST_LAUNCHES];
    int count = tl_program_launch_count(program);
    assert_in_range(count, 1, MOST_LAUNCHES);
    for (int i = 0; i < count; i++)
        launches[i].seconds = -1;
    const tl_run_options *options = TL_RUN_OPTIONS(.symbols = symbols);
    const void *const *given = (const void *const *)inputs;
    expect_refusal(tl_profile(program, given, &output, options, NULL), TL_ERR_ARGUMENT, "NULL");
    expect_ok(tl_profile(program, given, &output, options, launches));

    totals sum = {.result = launches[count - 1].result};
    for (int i = 0; i < count; i++) {
        assert_true(launches[i].seconds >= 0);
        assert_non_null(strstr(launches[i].kernel, "kernel"));
        sum.flops += (int64_t)launches[i].flops;
        sum.bytes += (int64_t)launches[i].bytes;
    }
    assert_non_null(strstr(launches[count - 1].ops, op));
    for (int k = 0; k < MOST_INPUTS; k++)
        free(inputs[k]);
    free(output);
    tl_program_free(program);
    return sum;
}

static void a_product_counts_two_operations_for_each_term(void **state)
{
    (void)state;
    tl_context *cx = begin_profile();
    tl_tensor *a = tl_input(cx, "a", TL_F32, TL_SHAPE(70, 130));
    tl_tensor *b = tl_input(cx, "b", TL_F32, TL_SHAPE(130, 90));
    totals sum = profile(cx, tl_relu(cx, tl_matmul(cx, a, b)), NULL, "matmul, relu");
    assert_int_equal(sum.flops, 2 * 70 * 130 * 90 + 70 * 90);
    assert_true(sum.bytes >= 4L * (70 * 130 + 130 * 90 + 70 * 90)); /* packing adds more */
}

static void counts_and_shapes_follow_the_symbols(void **state)
{
    (void)state;
    for (int64_t rows = 0; rows < 20; rows += 11) {
        tl_context *cx = begin_profile();
        tl_tensor *x = tl_input(cx, "x", TL_F64, TL_SHAPE(tl_symbol(cx, "rows"), 5));
        totals sum = profile(cx, tl_exp(cx, tl_mul(cx, x, x)), &rows, "mul, exp");
        assert_int_equal(sum.flops, 2 * rows * 5);
        assert_int_equal(sum.bytes, 2 * rows * 5 * 8);
        assert_int_equal(sum.result.dtype, TL_F64);
        assert_int_equal(sum.result.rank, 2);
        assert_int_equal(sum.result.dims[0], rows);
        assert_int_equal(sum.result.dims[1], 5);
    }
}

static void a_gather_counts_only_what_it_reads(void **state)
{
    (void)state;
    tl_context *cx = begin_profile();
    tl_tensor *table = tl_input(cx, "table", TL_F32, TL_SHAPE(1000, 6));
    tl_tensor *rows = tl_input(cx, "rows", TL_I64, TL_SHAPE(3));
    totals sum = profile(cx, tl_gather(cx, table, rows, 0), NULL, "");
    assert_int_equal(sum.flops, 0);
    enum { CHECK_BYTES = 3 * 8 + 8 };
    assert_int_equal(sum.bytes, 3 * 8 + 2 * 3 * 6 * 4 + CHECK_BYTES);
}

static void the_interpreter_runs_without_launches(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_F32, TL_NONE)));
    tl_program *program;
    expect_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program));
    assert_int_equal(tl_program_launch_count(program), 0);
    float x = 3, y = 0;
    expect_ok(tl_profile(program, (const void *[]){&x}, (void *[]){&y}, NULL, NULL));
    assert_true(y == -3);
    expect_refusal(tl_profile(NULL, NULL, NULL, NULL, NULL), TL_ERR_ARGUMENT, "NULL");
    tl_program_free(program);
    tl_context_free(cx);
}

/* Frees the context. */
static void expect_in_drawing(tl_context *cx, const char *const *parts)
{
    const char *text;
    expect_ok(tl_emit(cx, NULL, TL_STAGE_DOT, &text));
    for (; *parts; parts++)
        if (!strstr(text, *parts))
            fail_msg("this lacks %s\n%s", *parts, text);
    tl_context_free(cx);
}

static void the_drawing_joins_launches_through_their_buffers(void **state)
{
    (void)state;
    static const float weights[5 * 5] = {1, 2, 3};
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(tl_symbol(cx, "n"), 5));
    tl_tensor *w = tl_constant(cx, "w", TL_F32, TL_SHAPE(5, 5), weights);
    tl_output(cx, "y", tl_matmul(cx, tl_relu(cx, tl_matmul(cx, x, w)), w));
    expect_in_drawing(cx,
                      (const char *[]){"t0 [label=\"x\\nf32[n, 5]\"", "t1 [label=\"w\\nf32[5, 5]\"",
                                       "k0 [label=\"kernel0\\nmatmul, relu\"", "t0 -> k0;",
                                       "t1 -> k0;", "k0 -> t2", "t2 -> k1;", "t1 -> k1;",
                                       "k1 -> t3", "t3 [label=\"y\\nf32[n, 5]\"", NULL});
}

static void names_in_the_drawing_stay_text(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *x =
        tl_input(cx, "a\"]; b\\N&lt;\n\xff\xc3\xa9", TL_F32, TL_SHAPE(tl_symbol(cx, "\"")));
    tl_output(cx, "y\\", tl_neg(cx, x));
    expect_in_drawing(
        cx, (const char *[]){"\"a\\\"]; b\\\\N&amp;lt;\\\\x0a\\\\xff\xc3\xa9\\nf32[\\\"]\"",
                             "\"y\\\\\\nf32", NULL});
}

static const char *stage_of(tl_context *cx, const tl_options *options, tl_stage stage)
{
    const char *text = NULL;
    expect_ok(tl_emit(cx, options, stage, &text));
    return text;
}

static void every_pass_is_timed_and_can_be_printed(void **state)
{
    (void)state;
#if !TENLO_WITH_LLVM && !TENLO_WITH_CUDA
    print_message("skipped: this build has no back end to time\n");
    skip();
#endif
    const tl_options *options =
        TL_OPTIONS(.device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_CUDA);
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(37, 37));
    tl_output(cx, "y", tl_softmax(cx, tl_matmul(cx, x, x), -1));

    int stages_seen = 0;
    const char *line = stage_of(cx, options, TL_STAGE_TIMINGS), *text = NULL;
    for (char name[32]; sscanf(line, "%31[a-z]", name) == 1; line = strchr(line, '\n') + 1) {
        expect_ok(tl_emit_after(cx, options, name, &text));
        assert_non_null(strstr(text, "x"));
        tl_stage stage = !strcmp(name, "fusion")     ? TL_STAGE_KERNELS
                         : !strcmp(name, "prefetch") ? TL_STAGE_LOOPS
                                                     : TL_STAGE_DOT;
        if (stage != TL_STAGE_DOT) {
            assert_string_equal(text, stage_of(cx, options, stage));
            stages_seen++;
        }
    }
    assert_int_equal(stages_seen, 2);
    assert_non_null(strstr(line, "\ntotal "));
    expect_refusal(tl_emit_after(cx, options, NULL, &text), TL_ERR_ARGUMENT, "the passes are");
    tl_context_free(cx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_counts_two_operations_for_each_term),
        cmocka_unit_test(counts_and_shapes_follow_the_symbols),
        cmocka_unit_test(a_gather_counts_only_what_it_reads),
        cmocka_unit_test(the_interpreter_runs_without_launches),
        cmocka_unit_test(the_drawing_joins_launches_through_their_buffers),
        cmocka_unit_test(names_in_the_drawing_stay_text),
        cmocka_unit_test(every_pass_is_timed_and_can_be_printed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
