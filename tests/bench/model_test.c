/* Benchmarks of the ONNX cases in cases.txt. */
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_case_is_ok_only_within_the_tolerance),
        cmocka_unit_test(a_model_is_checked_against_the_interpreter),
        cmocka_unit_test(a_model_too_large_for_the_interpreter_is_unchecked),
        cmocka_unit_test(a_workload_that_cannot_run_keeps_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
