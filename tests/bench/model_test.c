/* Benchmarks of the ONNX cases in cases.txt, and of generated graphs. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/rows.h"

static void a_case_is_ok_only_within_the_tolerance(void **state)
{
    (void)state;
    json_t *rows = BENCH(1, 3, DEVICE, "cases/nearly_right", "cases/right/",
                         "cases/integer_off_by_one", "--no-cache", "--threads", "2");
    expect_row(rows, 0, "nearly_right", "tenlo", "wrong");
    const json_t *right = expect_row(rows, 1, "right", "tenlo", "ok");
    assert_int_equal(number_in(right, "threads"), TENLO_WITH_LLVM ? 2 : 1);
    expect_row(rows, 2, "integer_off_by_one", "tenlo", "wrong");
    json_decref(rows);
}

static void a_model_is_checked_against_the_interpreter(void **state)
{
    (void)state;
    json_t *rows =
        BENCH(0, 1, DEVICE, "cases/right/model.onnx", "--dim", "n=37", "--check-seconds", "100");
    expect_row(rows, 0, "model", "tenlo", "ok");
    json_decref(rows);
    rows = BENCH(0, 1, DEVICE, "cases/one_row/model.onnx", "--check-seconds", "100");
    expect_row(rows, 0, "model", "tenlo", "ok");
    json_decref(rows);
}

static void a_model_too_large_for_the_interpreter_is_unchecked(void **state)
{
    (void)state;
    need_llvm();
    json_t *rows = BENCH(0, 1, "cases/large/model.onnx", "--check-seconds", "0.01");
    expect_mention(expect_row(rows, 0, "model", "tenlo", "unchecked"), "detail", "--check-seconds");
    json_decref(rows);
}

static void a_workload_that_cannot_run_keeps_its_row(void **state)
{
    (void)state;
    json_t *rows = BENCH(1, 3, DEVICE, "absent\xff.onnx", "cases/right/model.onnx", "cases/right");
    expect_row(rows, 0, "absent?", "tenlo", "failed");
    expect_mention(expect_row(rows, 1, "model", "tenlo", "failed"), "detail", "--dim n=");
    expect_row(rows, 2, "right", "tenlo", "ok");
    json_decref(rows);
}

static void the_compile_suite_compares_two_sizes_of_each_graph(void **state)
{
    (void)state;
    json_t *rows = BENCH(0, 12, DEVICE, "compile", "--size", "2");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        expect_mention(row, "workload", i % 2 ? "_20" : "_2");
        expect_mention(row, "status", "ok");
        assert_true(number_in(row, "compile_s") > 0 && number_in(row, "error") < 1e-4);
        if (i % 2)
            expect_mention(row, "detail", "the memory for 10x the size");
    }
    json_decref(rows);
}

static void the_page_has_charts_and_keeps_names_as_text(void **state)
{
    (void)state;
    need_llvm();
    assert_int_equal(symlink("right", "cases/<b>&'"), 0);
    json_decref(BENCH(1, 5, "cases/<b>&'", "<script>.onnx", "gemm", "--shape", "9x5x7", "--html",
                      "page.html"));

    static char page[1 << 16];
    FILE *file = fopen("page.html", "r");
    assert_non_null(file);
    assert_true(fread(page, 1, sizeof page - 1, file) > 0);
    fclose(file);
    static const char *const wanted[] = {
        "&#60;b&#62;&#38;&#39;", "&#60;script&#62;", "<h2>Throughput",
        "<h2>Roofline",          "<circle",          "Where the time goes",
        "&#60;script&#62;node",  "</html>"};
    for (size_t w = 0; w < sizeof wanted / sizeof *wanted; w++)
        if (!strstr(page, wanted[w]))
            fail_msg("the page lacks %s", wanted[w]);
    static const char *const unwanted[] = {"<b>&", "<script", "src=", "href=", "nan ",
                                           "=nan", "-nan",    "=inf", "-inf"};
    for (size_t u = 0; u < sizeof unwanted / sizeof *unwanted; u++)
        if (strstr(page, unwanted[u]))
            fail_msg("the page holds %s", unwanted[u]);

    json_decref(BENCH(1, 0, "cases/right", "--html", "absent/page.html"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_case_is_ok_only_within_the_tolerance),
        cmocka_unit_test(a_model_is_checked_against_the_interpreter),
        cmocka_unit_test(a_model_too_large_for_the_interpreter_is_unchecked),
        cmocka_unit_test(a_workload_that_cannot_run_keeps_its_row),
        cmocka_unit_test(the_page_has_charts_and_keeps_names_as_text),
        cmocka_unit_test(the_compile_suite_compares_two_sizes_of_each_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
