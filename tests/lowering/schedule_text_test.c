/* Schedules as text, through tenlo/schedule.h and tl_options. */
#include "tests/common/trial.h"

#include <stdio.h>
#include <string.h>

#define FILE_OF(lines) "tenlo schedule 1\n" lines
#define OPTIONS(text) TL_OPTIONS(.arch = "x86-64-v3", .threads = 2, .schedule = (text))

static void succeed(tl_status status)
{
    if (status != TL_OK)
        fail_msg("%s", tl_last_error());
}

static void holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("expected \"%s\" in \"%s\"", part, text);
}

static const char *emitted(tl_context *cx, const char *schedule, tl_stage stage)
{
    const char *text;
    succeed(tl_emit(cx, OPTIONS(schedule), stage, &text));
    return text;
}

static tl_tensor *input(tl_context *cx, const char *name, tl_shape shape)
{
    return tl_input(cx, name, TL_F32, shape);
}

/* kernel0 has i0, j1 and the sum n1 over k2. kernel1 is the softmax, with its tile n2. */
static tl_context *two_kernels(const char *name, tl_extent rows)
{
    tl_context *cx = tl_context_create();
    tl_tensor *a = input(cx, name, TL_SHAPE(rows, 70));
    tl_output(cx, "y", tl_softmax(cx, tl_matmul(cx, a, input(cx, "b", TL_SHAPE(70, 45))), 1));
    return cx;
}

static void what_is_printed_replays_to_the_same_code(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *image = input(cx, "image", TL_SHAPE(tl_symbol(cx, "batch"), 16, 20, 20));
    float *weights = test_calloc((size_t)32 * 16 * 9, sizeof *weights);
    tl_tensor *filters = tl_constant(cx, "w", TL_F32, TL_SHAPE(32, 16, 3, 3), weights);
    test_free(weights);
    tl_tensor *y = tl_conv(cx, image, filters, NULL, 1, NULL);
    tl_tensor *scores = tl_softmax(cx, tl_matmul(cx, y, tl_transpose(cx, y, 2, 3)), 3);
    tl_output(cx, "y", tl_matmul(cx, scores, y));
    tl_output(cx, "total", tl_sum(cx, y, TL_ALL_AXES, false));
    for (tl_device device = TL_DEVICE_CPU; device <= TL_DEVICE_CUDA; device++) {
        tl_options options = *TL_OPTIONS(.device = device, .threads = 2);
        const char *automatic, *replayed;
        succeed(tl_emit(cx, &options, TL_STAGE_LOOPS, &automatic));
        succeed(tl_emit(cx, &options, TL_STAGE_SCHEDULE, &options.schedule));
        succeed(tl_emit(cx, &options, TL_STAGE_SCHEDULE, &replayed));
        assert_string_equal(replayed, options.schedule);
        succeed(tl_emit(cx, &options, TL_STAGE_LOOPS, &replayed));
        assert_string_equal(replayed, automatic);
    }
    tl_context_free(cx);
}

/* The headings are those that tenlo 0.1.0 wrote. */
static void saved_fingerprints_of_a_gather_and_attention_still_fit(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *ids = tl_add(cx, tl_input(cx, "ids", TL_I64, TL_SHAPE(64)), tl_int(cx, 2));
    tl_tensor *x = tl_gather(cx, input(cx, "table", TL_SHAPE(100, 16)), ids, 0);
    tl_tensor *scores = tl_matmul(cx, x, input(cx, "k", TL_SHAPE(16, 80)));
    tl_output(cx, "y", tl_matmul(cx, tl_softmax(cx, scores, 1), input(cx, "v", TL_SHAPE(80, 16))));
    const char *saved = FILE_OF("kernel0 28f6ddbf9ecc2694\nkernel1 d416859cb92b006a\n");
    assert_string_equal(emitted(cx, saved, TL_STAGE_SCHEDULE),
                        emitted(cx, FILE_OF("kernel0\nkernel1\n"), TL_STAGE_SCHEDULE));
    tl_context_free(cx);
}

/* If this fails, the schedules that users have saved no longer load. */
static void the_stored_form_stays_as_it_is(void **state)
{
    (void)state;
    static const char stored[] = FILE_OF("\n"
                                         "kernel0 4df03ff8370d7bd0  # matmul\n"
                                         "# n0: f32[6, 8] output\n"
                                         "#   for i0 < 6\n"
                                         "#     for j1 < 8\n"
                                         "#       n1: f32[] private\n"
                                         "#         fold k2 < 5\n"
                                         "#           n1[] += a[i0, k2] * b[k2, j1]\n"
                                         "#       n0[i0, j1] = n1[]\n"
                                         "fuse i0 j1 -> all\n"
                                         "split all by 4 -> block lane\n"
                                         "split k2 by 2 -> pair k7\n"
                                         "reorder k7 pair\n"
                                         "rfactor pair -> n2\n"
                                         "compute_at n1 in private at block -> copy\n"
                                         "stage n2 operand 0 in scratch at block as k7 -> n3 x y\n"
                                         "cache n2 read 0 in private at pair -> n4\n"
                                         "inline n4\n"
                                         "peel_head block by 1\n"
                                         "peel_tail block by 2\n"
                                         "mark lane vector\n");
    tl_context *cx = tl_context_create();
    tl_tensor *a = input(cx, "a", TL_SHAPE(6, 5));
    tl_output(cx, "y", tl_matmul(cx, a, input(cx, "b", TL_SHAPE(5, 8))));
    assert_string_equal(emitted(cx, stored, TL_STAGE_SCHEDULE), stored);
    tl_context_free(cx);
}

static void kernels_that_are_left_out_keep_their_steps(void **state)
{
    (void)state;
    tl_context *cx = two_kernels("a", 37);
    const char *automatic = emitted(cx, NULL, TL_STAGE_SCHEDULE);
    assert_string_equal(emitted(cx, FILE_OF(""), TL_STAGE_SCHEDULE), automatic);
    const char *mixed = emitted(cx, FILE_OF("kernel0\nsplit i0 by 5"), TL_STAGE_SCHEDULE);
    holds(mixed, "= n1[]\nsplit i0 by 5 -> i3 i4\n\nkernel1");
    assert_string_equal(strstr(mixed, "kernel1"), strstr(automatic, "kernel1"));
    tl_context_free(cx);
}

static void a_fingerprint_knows_sizes_but_not_names(void **state)
{
    (void)state;
    tl_context *cx = two_kernels("a", 37), *renamed = two_kernels("x", 37),
               *resized = two_kernels("a", 38);
    const char *saved = emitted(cx, NULL, TL_STAGE_SCHEDULE);
    holds(emitted(renamed, saved, TL_STAGE_SCHEDULE), "x[i0, k2]");
    char mine[128];
    snprintf(mine, sizeof mine, "tenlo schedule 1\nkernel7 %.16s\nsplit i0 by 5 -> rows row\n",
             strstr(saved, "kernel0 ") + strlen("kernel0 "));
    holds(emitted(renamed, mine, TL_STAGE_SCHEDULE), "-> rows row");
    assert_string_equal(emitted(resized, mine, TL_STAGE_SCHEDULE),
                        emitted(resized, NULL, TL_STAGE_SCHEDULE));
    tl_context_free(cx);
    tl_context_free(renamed);
    tl_context_free(resized);
}

static void a_program_warns_of_unused_steps(void **state)
{
    (void)state;
    if (!TENLO_WITH_LLVM) {
        print_message("skipped: the interpreter ignores schedules\n");
        skip();
    }
    tl_context *cx = two_kernels("a", 37);
    tl_program *program;
    succeed(
        tl_compile(cx, TL_OPTIONS(.schedule = FILE_OF("kernel0 0123456789abcdef\n")), &program));
    tl_context_free(cx);
    holds(tl_program_warning(program), "take their place: kernel0 (line 2)");
    tl_program_free(program);
}

static void editors_may_save_it_as_they_like(void **state)
{
    (void)state;
    static const char *const files[] = {
        "\xEF\xBB\xBFtenlo schedule 1\r\nkernel0\r\nsplit i0 by 5 -> a b\r\n",
        "tenlo schedule 1\rkernel0\rsplit i0 by 5 -> a b",
        "# mine\n\n  tenlo\tschedule 1 \n\tkernel0#\n\n split  i0 by 5 -> a b  # caf\xC3\xA9\n\n",
    };
    tl_context *cx = two_kernels("a", 37);
    const char *plain = emitted(cx, FILE_OF("kernel0\nsplit i0 by 5 -> a b\n"), TL_STAGE_SCHEDULE);
    for (int i = 0; i < TL_COUNT(files); i++)
        assert_string_equal(emitted(cx, files[i], TL_STAGE_SCHEDULE), plain);
    tl_context_free(cx);
}

static void a_mistake_is_refused_with_its_line_and_does_not_stick(void **state)
{
    (void)state;
    static const char *const mistakes[][2] = {
        {"", "line 1: a schedule starts with 'tenlo schedule 1'"},
        {"\nkernel0", "line 2: a schedule starts with"},
        {FILE_OF("split i0 by 2"), "line 2: expected a heading such as kernel0"},
        {FILE_OF("kernel2"), "line 2: there is no kernel2; the program has 2 kernels"},
        {FILE_OF("kernel0\r\n\r\nkernel0"), "line 4: kernel0 already has steps, from line 2"},
        {FILE_OF("kernel0 12 34"), "line 2: expected the end of the line, but found '34'"},
        {FILE_OF("kernel0\ntile i0"), "line 3: 'tile' is no step; the steps are split, fuse"},
        {FILE_OF("kernel0\nsplit\x1b[1m"), "'split\\x1b[1m' is no step"},
        {FILE_OF("kernel0\nsplit i0 4"), "found '4'; the form is: split LOOP by NUMBER"},
        {FILE_OF("kernel0\nsplit i0 by 4.5"), "expected a whole number, but found '4.5'"},
        {FILE_OF("kernel0\nsplit i0 by 99999999999999999999"), "expected a whole number"},
        {FILE_OF("kernel0\nsplit i0 by"), "but found the end of the line"},
        {FILE_OF("kernel0\nsplit i0 by 4 a b"), "expected '->' or the end of the line"},
        {FILE_OF("kernel0\nsplit i by 4"), "there is no loop i; the kernel has i0 j1 k2"},
        {FILE_OF("kernel0\nsplit i0 by 4 -> a"), "the step creates 2 loops, but names 1"},
        {FILE_OF("kernel0\nsplit i0 by 4 -> a j1"), "the name j1 is taken"},
        {FILE_OF("kernel0\nsplit i0 by 4 -> a root"), "'root' cannot name a loop"},
        {FILE_OF("kernel0\nsplit i0 by 4 -> n2"), "the step does not create n2"},
        {FILE_OF("kernel0\nrfactor k2 -> n5"), "the next nest is n2, not n5"},
        {FILE_OF("kernel0\nmark i0 fast"),
         "expected serial, unrolled, vector, parallel, cluster, thread, mma, wgmma or tma"},
        {FILE_OF("kernel0\ninline k2"), "expected a nest such as n1"},
        {FILE_OF("kernel0\ninline n7"), "there is no nest n7"},
        {FILE_OF("kernel0\ninline n0"), "n0 is the kernel's result"},
        {FILE_OF("kernel0\ninline n1"), "n1 is a fold, which cannot be inlined"},
        {FILE_OF("kernel1\nsplit j3 by 2\ninline n2"), "line 4: cannot inline n2 once its loops"},
        {FILE_OF("kernel0\ncache n1 read 2 in scratch at i0"), "n1 has 2 reads"},
        {FILE_OF("kernel0\npeel_head i0 by 256"), "cannot peel i0 by 256"},
        {FILE_OF("kernel0\npeel_tail i0 by 1\npeel_tail i0 by 1"), "that end of i0 is already"},
        {FILE_OF("kernel0\npeel_tail i0 by 1\nsplit i0 by 2"), "which is already peeled"},
        {FILE_OF("kernel0\nsplit k2 by 2\nmark j1 parallel\nmark k4 unrolled"),
         "line 4: n0 has a parallel loop inside another kind"},
        {FILE_OF("kernel0\nmark i0 unrolled\nmark j1 unrolled\nmark k2 unrolled"),
         "line 5: unrolled loops and tails would give more than"},
        {FILE_OF("kernel0\nsplit k2 by 128 -> a b\nmark a vector\nmark b vector"),
         "line 5: n1 folds over two vector loops"},
        {FILE_OF("kernel0\nsplit i0 by 2000000000 -> a b\nsplit a by 2000000000"),
         "line 4: cannot split a by 2000000000, which would pad n0"},
        {FILE_OF("kernel0\nsplit i0 by 2000000000\nsplit k2 by 2000000000\n"
                 "stage n1 operand 0 in global at root"),
         "line 5: a size or an index does not fit"},
    };
    tl_context *cx = two_kernels("a", 37);
    const char *automatic = emitted(cx, NULL, TL_STAGE_LOOPS), *text;
    for (int i = 0; i < TL_COUNT(mistakes); i++) {
        if (tl_emit(cx, OPTIONS(mistakes[i][0]), TL_STAGE_LOOPS, &text) != TL_ERR_ARGUMENT)
            fail_msg("not refused: %s", mistakes[i][0]);
        holds(tl_last_error(), mistakes[i][1]);
    }
    assert_int_equal(tl_emit(cx, OPTIONS("tenlo schedule 2"), TL_STAGE_LOOPS, &text),
                     TL_ERR_UNSUPPORTED);
    holds(tl_last_error(), "the format has version 2");
    assert_string_equal(emitted(cx, NULL, TL_STAGE_LOOPS), automatic);
    tl_context_free(cx);
}

static void threads_may_not_get_in_each_others_way(void **state)
{
    (void)state;
#define STAGE "stage n1 operand 0 in shared at j1\n"
#define MARK "mark i0 thread\n"
    tl_context *cx = two_kernels("a", 37);
    tl_options options = *TL_OPTIONS(.device = TL_DEVICE_CUDA);
    const char *text;
    options.schedule = FILE_OF("kernel0\n" MARK STAGE);
    succeed(tl_emit(cx, &options, TL_STAGE_LOOPS, &text));
    holds(text, "f32[37, 70] shared");
    options.schedule = FILE_OF("kernel0\n" STAGE MARK);
    assert_int_equal(tl_emit(cx, &options, TL_STAGE_LOOPS, &text), TL_ERR_ARGUMENT);
    holds(tl_last_error(), "line 4: n2 is shared, but differs between threads");
    options.schedule = FILE_OF("kernel0\nsplit k2 by 32 -> a b\nsplit a by 4 -> c d\nrfactor b\n"
                               "mark b thread\nmark d thread");
    assert_int_equal(tl_emit(cx, &options, TL_STAGE_LOOPS, &text), TL_ERR_ARGUMENT);
    holds(tl_last_error(),
          "line 7: n2 spreads over neighbouring threads inside another nest that does");
    tl_context_free(cx);
}

static const char *nests_of(const tl_schedules *schedules, int kernel)
{
    const char *text;
    succeed(tl_schedules_nests(schedules, kernel, &text));
    return text;
}

static void steps_are_added_all_or_none(void **state)
{
    (void)state;
    tl_context *cx = two_kernels("a", 37);
    tl_schedules *schedules;
    const char *text;
    succeed(tl_schedules_of(cx, OPTIONS(NULL), &schedules));
    assert_int_equal(tl_schedules_kernel_count(schedules), 2);
    succeed(tl_schedules_text(schedules, &text));
    assert_string_equal(text, emitted(cx, NULL, TL_STAGE_SCHEDULE));

    succeed(tl_schedules_clear(schedules, 0));
    const char *plain = nests_of(schedules, 0);
    assert_int_equal(tl_schedules_apply(schedules, 0, "split i0 by 2 -> a b\nmark k2 parallel"),
                     TL_ERR_ARGUMENT);
    holds(tl_last_error(), "line 2: k2 is folded over");
    assert_int_equal(tl_schedules_apply(schedules, 0, "mark j1 parallel"), TL_ERR_ARGUMENT);
    assert_string_equal(nests_of(schedules, 0), plain);

    succeed(tl_schedules_apply(schedules, 0, "mark j1 parallel\nmark i0 parallel"));
    succeed(tl_schedules_apply(schedules, 0, "split k2 by 2 -> a k5\nsplit a by 5"));
    holds(nests_of(schedules, 0), "for j1 < 45 parallel");
    holds(nests_of(schedules, 0), "fold a5 < 7");

    assert_int_equal(tl_schedules_clear(schedules, 2), TL_ERR_ARGUMENT);
    assert_int_equal(tl_schedules_apply(schedules, -1, ""), TL_ERR_ARGUMENT);
    assert_int_equal(tl_schedules_apply(schedules, 0, NULL), TL_ERR_ARGUMENT);
    assert_int_equal(tl_schedules_text(NULL, &text), TL_ERR_ARGUMENT);
    assert_int_equal(tl_schedules_of(NULL, NULL, &schedules), TL_ERR_MEMORY);
    assert_null(schedules);
    succeed(tl_context_status(cx));
    tl_context_free(cx);
}

static void inlining_removes_a_tile(void **state)
{
    (void)state;
    tl_context *cx = two_kernels("a", 37);
    holds(strstr(emitted(cx, FILE_OF("kernel1"), TL_STAGE_LOOPS), "kernel1("), "scratch");
    const char *loops = emitted(cx, FILE_OF("kernel1\ninline n2"), TL_STAGE_LOOPS);
    assert_null(strstr(strstr(loops, "kernel1("), "scratch"));
    tl_context_free(cx);
}

static void peeling_cuts_both_ends(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_neg(cx, input(cx, "x", TL_SHAPE(10))));
    holds(emitted(cx, FILE_OF("kernel0\npeel_head j0 by 1\npeel_tail j0 by 2"), TL_STAGE_LOOPS),
          "  y[0] = -x[0]\n"
          "  for j0 < 7\n"
          "    y[j0 + 1] = -x[j0 + 1]\n"
          "  for j0 < 2\n"
          "    y[j0 + 8] = -x[j0 + 8]\n");
    tl_context_free(cx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_printed_replays_to_the_same_code),
        cmocka_unit_test(saved_fingerprints_of_a_gather_and_attention_still_fit),
        cmocka_unit_test(the_stored_form_stays_as_it_is),
        cmocka_unit_test(kernels_that_are_left_out_keep_their_steps),
        cmocka_unit_test(a_fingerprint_knows_sizes_but_not_names),
        cmocka_unit_test(a_program_warns_of_unused_steps),
        cmocka_unit_test(editors_may_save_it_as_they_like),
        cmocka_unit_test(a_mistake_is_refused_with_its_line_and_does_not_stick),
        cmocka_unit_test(threads_may_not_get_in_each_others_way),
        cmocka_unit_test(steps_are_added_all_or_none),
        cmocka_unit_test(inlining_removes_a_tile),
        cmocka_unit_test(peeling_cuts_both_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
