/* The suites on the stand-in GPU, against the stand-in cuBLAS. */
#include <stdlib.h>
#include <string.h>

#include "tests/bench/rows.h"

static void the_default_sizes_are_small_and_not_square(void **state)
{
    (void)state;
    static const char *const workloads[] = {"gemm_33x17x65", "gemm_136x40x72_nt",
                                            "gemm_5x130x3_tn"};
    json_t *rows = BENCH(0, 9, "gemm", "--device", "cuda", "--dtype", "f32");
    for (int w = 0; w < 3; w++) {
        expect_mention(expect_row(rows, 3 * w, workloads[w], "tenlo", "emulated"), "code", "FMA");
        const json_t *plain = expect_row(rows, 3 * w + 1, workloads[w], "cublas", "emulated");
        const json_t *tuned = expect_row(rows, 3 * w + 2, workloads[w], "cublaslt", "emulated");
        expect_mention(plain, "version", "true fp32");
        expect_mention(tuned, "version", "32 MiB of workspace, true fp32");
        expect_mention(tuned, "code", "cuBLASLt algorithm ");
    }
    json_decref(rows);
}

static void each_type_reaches_every_side(void **state)
{
    (void)state;
    static const char *const peers[] = {"tenlo", "cublas", "cublaslt"};
    static const char *const workloads[] = {"gemm_9x200x16_tt_bf16", "gemm_9x200x16_tt",
                                            "gemm_9x200x16_tt_f16", "gemm_9x200x16_tt_tf32"};
    json_t *rows = BENCH(0, 12, "gemm", "--device", "cuda", "--shape", "9x200x16:TT");
    for (int i = 0; i < 12; i++)
        expect_row(rows, i, workloads[i / 3], peers[i % 3], "emulated");
    /* Both round sums once, in f32; and only tf32 rounds its operands. */
    assert_true(number_in(json_array_get(rows, 2), "error") ==
                number_in(json_array_get(rows, 1), "error"));
    assert_true(number_in(json_array_get(rows, 10), "error") > 1e-4);
    assert_true(number_in(json_array_get(rows, 11), "error") > 1e-4);
    json_decref(rows);

    rows = BENCH(0, 3, "gemm", "--device", "cuda", "--shape", "9x21x14", "--dtype", "f64");
    for (int i = 0; i < 3; i++)
        assert_true(number_in(expect_row(rows, i, "gemm_9x21x14_f64", peers[i], "emulated"),
                              "error") < 1e-13);
    json_decref(rows);
}

static void every_side_can_be_replayed_and_rows_can_be_symbolic(void **state)
{
    (void)state;
    static const char *const peers[] = {"tenlo", "cublas", "cublaslt"};
    json_t *rows = BENCH(0, 3, "gemm", "--device", "cuda", "--shape", "70x136x72:NT", "--dtype",
                         "bf16", "--symbolic", "--replay");
    for (int i = 0; i < 3; i++)
        expect_row(rows, i, "gemm_70x136x72_nt_bf16", peers[i], "emulated");
    json_decref(rows);

    rows = BENCH(0, FUSED_ROWS, "fused", "--device", "cuda", "--dtype", "bf16", "--replay");
    expect_fused_rows(rows, 0, "_bf16", "cublaslt", "emulated");
    json_decref(rows);
}

static void a_library_that_is_not_cublas_is_missing(void **state)
{
    (void)state;
    json_t *rows = BENCH(0, 3, "gemm", "--device", "cuda", "--shape", "7x5x3", "--dtype", "tf32",
                         "--baseline", FAULTY_BLAS);
    expect_row(rows, 0, "gemm_7x5x3_tf32", "tenlo", "emulated");
    expect_mention(expect_row(rows, 1, "gemm_7x5x3_tf32", "cublas", "missing"), "detail",
                   "cublasCreate");
    expect_mention(expect_row(rows, 2, "gemm_7x5x3_tf32", "cublaslt", "missing"), "detail",
                   "cublasLtCreate");
    json_decref(rows);
}

static void a_heuristic_without_proposals_fails_its_row(void **state)
{
    (void)state;
    setenv("TENLO_STANDIN_CUBLASLT", "refuse", 1);
    json_t *rows = BENCH(1, 3, "gemm", "--device", "cuda", "--shape", "7x5x3", "--tf32");
    unsetenv("TENLO_STANDIN_CUBLASLT");
    expect_mention(expect_row(rows, 2, "gemm_7x5x3_tf32", "cublaslt", "failed"), "detail",
                   "no algorithm");
    json_decref(rows);
}

static void fused_workloads_meet_cublaslt_or_a_copy(void **state)
{
    (void)state;
    json_t *rows = BENCH(0, 2 * FUSED_ROWS, "fused", "--device", "cuda");
    expect_fused_rows(rows, 0, "_bf16", "cublaslt", "emulated");
    expect_fused_rows(rows, FUSED_ROWS, "", "cublaslt", "emulated");
    /* Only the GELU with erf needs a kernel between the products. */
    expect_mention(json_array_get(rows, 1), "code", ") + plain FMA");
    assert_null(
        strstr(json_string_value(json_object_get(json_array_get(rows, 3), "code")), "+ plain"));
    json_decref(rows);
}

static void each_launch_gives_the_same_result_as_a_bare_one(void **state)
{
    (void)state;
    json_t *rows = BENCH(0, LAUNCH_ROWS + 3, "launch", "--device", "cuda");
    expect_launch_rows(rows, "driver", "emulated");
    expect_row(rows, LAUNCH_ROWS + 2, "pointer_attributes_16", "driver", "emulated");
    json_decref(rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_launch_gives_the_same_result_as_a_bare_one),
        cmocka_unit_test(the_default_sizes_are_small_and_not_square),
        cmocka_unit_test(each_type_reaches_every_side),
        cmocka_unit_test(a_heuristic_without_proposals_fails_its_row),
        cmocka_unit_test(fused_workloads_meet_cublaslt_or_a_copy),
        cmocka_unit_test(every_side_can_be_replayed_and_rows_can_be_symbolic),
        cmocka_unit_test(a_library_that_is_not_cublas_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
