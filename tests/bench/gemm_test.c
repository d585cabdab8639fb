/* The gemm suite on the CPU, and without a GPU. */
#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "tests/bench/rows.h"

static void need_openblas(void)
{
    if (!dlopen("libopenblas.so.0", RTLD_LAZY)) {
        print_message("skipped: %s\n", dlerror());
        skip();
    }
}

static void both_sides_are_checked_and_timed_on_equal_threads(void **state)
{
    (void)state;
    need_openblas();
    json_t *rows = BENCH(0, 3, "gemm", DEVICE, "--shape", "37x19x23", "--threads", "3");
    const json_t *ours = expect_row(rows, 0, "gemm_37x19x23", "tenlo", "ok");
    const json_t *theirs = expect_row(rows, 1, "gemm_37x19x23", "openblas", "ok");
    expect_mention(theirs, "version", " kernel");
    assert_int_equal(number_in(ours, "threads"), TENLO_WITH_LLVM ? 3 : 1);
    assert_int_equal(number_in(theirs, "threads"), TENLO_WITH_LLVM ? 3 : 1);
    assert_true(number_in(ours, "speedup") > 0);
    double flops = number_in(ours, "gflops") * number_in(ours, "median_us") * 1e3;
    assert_float_equal(flops, 2 * 37 * 19 * 23, 1);
    json_decref(rows);
}

static void doubles_are_multiplied_in_double_precision(void **state)
{
    (void)state;
    need_openblas();
    json_t *rows = BENCH(0, 3, "gemm", DEVICE, "--shape", "5x70x3", "--dtype", "f64");
    assert_true(number_in(expect_row(rows, 0, "gemm_5x70x3_f64", "tenlo", "ok"), "error") < 1e-13);
    assert_true(number_in(expect_row(rows, 1, "gemm_5x70x3_f64", "openblas", "ok"), "error") <
                1e-13);
    json_decref(rows);
}

static void a_missing_baseline_keeps_its_rows(void **state)
{
    (void)state;
    json_t *rows = BENCH(0, 6, "gemm", DEVICE, "--shape", "7x5x3", "--shape", "1x9x2", "--baseline",
                         "./absent.so");
    assert_true(isnan(number_in(expect_row(rows, 0, "gemm_7x5x3", "tenlo", "ok"), "speedup")));
    expect_mention(expect_row(rows, 2, "gemm_7x5x3", "onednn", "missing"), "detail", "no-dnnl.so");
    expect_mention(expect_row(rows, 1, "gemm_7x5x3", "openblas", "missing"), "detail", "absent.so");
    expect_row(rows, 3, "gemm_1x9x2", "tenlo", "ok");
    expect_row(rows, 4, "gemm_1x9x2", "openblas", "missing");
    json_decref(rows);

    rows = BENCH(0, 3, "gemm", DEVICE, "--shape", "7x5x3", "--dtype", "bf16");
    expect_row(rows, 0, "gemm_7x5x3_bf16", "tenlo", "ok");
    expect_mention(expect_row(rows, 1, "gemm_7x5x3_bf16", "openblas", "missing"), "detail", "bf16");
    json_decref(rows);
}

static void one_wrong_element_is_found(void **state)
{
    (void)state;
    json_t *rows = BENCH(1, 3, "gemm", DEVICE, "--shape", "9x40x11", "--baseline", FAULTY_BLAS);
    expect_row(rows, 0, "gemm_9x40x11", "tenlo", "ok");
    expect_row(rows, 1, "gemm_9x40x11", "openblas", "wrong");
    json_decref(rows);
}

static void sampling_reaches_the_last_corner(void **state)
{
    (void)state;
    need_llvm();
    json_t *rows = BENCH(1, 3, "gemm", "--shape", "300x250x290", "--baseline", FAULTY_BLAS);
    expect_row(rows, 0, "gemm_300x250x290", "tenlo", "ok");
    expect_row(rows, 1, "gemm_300x250x290", "openblas", "wrong");
    json_decref(rows);
}

static void a_side_cannot_pass_on_the_result_of_the_other(void **state)
{
    (void)state;
    json_t *rows =
        BENCH(1, 3, DEVICE, "--shape", "3x4x5", "--dtype", "f64", "--baseline", FAULTY_BLAS);
    expect_row(rows, 1, "gemm_3x4x5_f64", "openblas", "wrong");
    json_decref(rows);
}

static void openblas_is_not_left_on_a_slow_kernel(void **state)
{
    (void)state;
    const char *expected = "Prescott kernel";
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl"))
        expected = "SkylakeX kernel (it chose Prescott";
    else if (__builtin_cpu_supports("avx2"))
        expected = "Haswell kernel (it chose Prescott";
#endif
    setenv("OPENBLAS_CORETYPE", "Nehalem", 1);
    json_t *rows = BENCH(1, 3, "gemm", DEVICE, "--shape", "3x4x5", "--baseline", FAULTY_BLAS);
    unsetenv("OPENBLAS_CORETYPE");
    expect_mention(json_array_get(rows, 1), "version", expected);
    json_decref(rows);
}

static void arch_holds_the_baselines_to_the_same_instructions(void **state)
{
    (void)state;
    need_llvm();
#ifdef __x86_64__
    bool has_avx2 = __builtin_cpu_supports("avx2");
#else
    bool has_avx2 = false;
#endif
    if (!has_avx2) {
        print_message("skipped: this CPU has no AVX2\n");
        skip();
    }
    setenv("TENLO_ONEDNN", FAULTY_BLAS, 1);
    json_t *rows =
        BENCH(1, 3, "--arch", "x86-64-v3", "--shape", "3x4x5", "--baseline", FAULTY_BLAS);
    setenv("TENLO_ONEDNN", "./no-dnnl.so", 1);
    expect_mention(json_array_get(rows, 1), "version", "Haswell kernel (for --arch x86-64-v3)");
    expect_mention(json_array_get(rows, 2), "version", "up to AVX2");
    json_decref(rows);
}

static void transposed_operands_reach_every_side(void **state)
{
    (void)state;
    need_openblas();
    static const char *const workloads[] = {"gemm_7x5x3_nt", "gemm_7x5x3_tn", "gemm_7x5x3_tt"};
    setenv("TENLO_ONEDNN", FAULTY_BLAS, 1);
    json_t *rows = BENCH(0, 9, "gemm-sweep", DEVICE, "--shape", "7x5x3:NT", "--shape", "7x5x3:tn",
                         "--shape", "7x5x3:TT", "--threads", "1");
    setenv("TENLO_ONEDNN", "./no-dnnl.so", 1);
    for (int w = 0; w < 3; w++) {
        expect_row(rows, 3 * w, workloads[w], "tenlo", "ok");
        expect_row(rows, 3 * w + 1, workloads[w], "openblas", "ok");
        expect_mention(expect_row(rows, 3 * w + 2, workloads[w], "onednn", "ok"), "version",
                       "oneDNN 3.0.1");
    }
    json_decref(rows);
}

static void fused_workloads_meet_separate_steps_or_a_copy(void **state)
{
    (void)state;
    json_t *rows = BENCH(0, FUSED_ROWS, "fused", DEVICE, "--small", "--threads", "1");
    expect_fused_rows(rows, 0, "", "unfused", "ok");
    for (int i = 0; i < FUSED_ROWS; i += 2)
        assert_true(number_in(json_array_get(rows, i), "speedup") > 0);
    const json_t *copy = expect_row(rows, 15, "softmax_5x136", "copy", "ok");
    double bytes = number_in(copy, "gbytes_per_s") * number_in(copy, "median_us") * 1e3;
    assert_float_equal(bytes, 2 * 5 * 136 * sizeof(float), 1);
    json_decref(rows);
}

static void a_missing_gpu_keeps_its_rows(void **state)
{
    (void)state;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    json_t *rows = BENCH(1, 3, "gemm", "--device", "cuda", "--shape", "7x5x3", "--dtype", "f32");
    expect_mention(expect_row(rows, 0, "gemm_7x5x3", "tenlo", "missing"), "detail", "CUDA");
    expect_mention(expect_row(rows, 1, "gemm_7x5x3", "cublas", "missing"), "detail", "CUDA");
    json_decref(rows);
    rows = BENCH(1, FUSED_ROWS, "fused", "--device", "cuda", "--dtype", "f16", "--small");
    expect_fused_rows(rows, 0, "_f16", "cublaslt", "missing");
    json_decref(rows);
}

static void wrong_usage_measures_nothing(void **state)
{
    (void)state;
    static const char *const shapes[] = {"4x4",    "4x4x4x4",  "0x4x4",
                                         "4x-4x4", "4x4x",     "4x4x9999999999",
                                         "4x4x4:", "4x4x4:NX", "4:NTx4x4"};
    for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++)
        BENCH(2, 0, "gemm", "--shape", shapes[s]);
    BENCH(2, 0, "gemm", "--dtype", "i32");
    BENCH(2, 0, "gemm", "--dtype", "tf32");
    BENCH(2, 0, "model.onnx", "--shape", "4x4x4");
}

static void the_launch_suite_times_calls_beside_a_plain_function(void **state)
{
    (void)state;
    json_t *rows = BENCH(0, LAUNCH_ROWS, "launch", DEVICE);
    expect_launch_rows(rows, "function", "ok");
    assert_true(number_in(json_array_get(rows, 0), "speedup") > 0);
    json_decref(rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_launch_suite_times_calls_beside_a_plain_function),
        cmocka_unit_test(both_sides_are_checked_and_timed_on_equal_threads),
        cmocka_unit_test(doubles_are_multiplied_in_double_precision),
        cmocka_unit_test(a_missing_baseline_keeps_its_rows),
        cmocka_unit_test(one_wrong_element_is_found),
        cmocka_unit_test(sampling_reaches_the_last_corner),
        cmocka_unit_test(a_side_cannot_pass_on_the_result_of_the_other),
        cmocka_unit_test(openblas_is_not_left_on_a_slow_kernel),
        cmocka_unit_test(arch_holds_the_baselines_to_the_same_instructions),
        cmocka_unit_test(transposed_operands_reach_every_side),
        cmocka_unit_test(fused_workloads_meet_separate_steps_or_a_copy),
        cmocka_unit_test(a_missing_gpu_keeps_its_rows),
        cmocka_unit_test(wrong_usage_measures_nothing),
    };
    setenv("TENLO_ONEDNN", "./no-dnnl.so", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
