/* The gemm suite on the stand-in GPU, against the stand-in cuBLAS. */
#include <stdio.h>

#include "tests/bench/rows.h"

static void the_default_sizes_are_small_and_not_square(void **state)
{
    (void)state;
    static const char *const workloads[] = {"gemm_33x17x65", "gemm_136x40x72_nt",
                                            "gemm_5x130x3_tn"};
    json_t *rows = BENCH(0, 6, "gemm", "--device", "cuda");
    for (int w = 0; w < 3; w++) {
        expect_row(rows, 2 * w, workloads[w], "tenlo", "emulated");
        const json_t *theirs = expect_row(rows, 2 * w + 1, workloads[w], "cublas", "emulated");
        expect_mention(theirs, "version", "true fp32");
    }
    json_decref(rows);
}

static void each_type_reaches_cublas_with_its_scale_type(void **state)
{
    (void)state;
    static const char *const dtypes[] = {"f16", "bf16", "f64"};
    for (int d = 0; d < 3; d++) {
        char workload[32];
        snprintf(workload, sizeof workload, "gemm_9x21x14_%s", dtypes[d]);
        json_t *rows =
            BENCH(0, 2, "gemm", "--device", "cuda", "--shape", "9x21x14", "--dtype", dtypes[d]);
        expect_row(rows, 0, workload, "tenlo", "emulated");
        expect_row(rows, 1, workload, "cublas", "emulated");
        json_decref(rows);
    }
}

static void a_library_that_is_not_cublas_is_missing(void **state)
{
    (void)state;
    json_t *rows =
        BENCH(0, 2, "gemm", "--device", "cuda", "--shape", "7x5x3", "--baseline", FAULTY_BLAS);
    expect_row(rows, 0, "gemm_7x5x3", "tenlo", "emulated");
    expect_mention(expect_row(rows, 1, "gemm_7x5x3", "cublas", "missing"), "detail",
                   "cublasCreate");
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
        cmocka_unit_test(each_type_reaches_cublas_with_its_scale_type),
        cmocka_unit_test(a_library_that_is_not_cublas_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
