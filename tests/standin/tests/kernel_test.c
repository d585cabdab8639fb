/* Kernels give the right results on the stand-in driver, and each planted fault is caught. */
#include "harness.h"

#include "codegen/cuda/prelude.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 512 };

static char *cubin;

static int compile_kernels(void **state)
{
    (void)state;
    static const char kernels[] = {
#include <kernels.cu.inc>
    };
    tl_arena arena = {0};
    cubin = compile_cubin(tl_cuda_with_prelude(&arena, kernels), "sm_90a");
    tl_arena_free(&arena);
    return 0;
}

static int free_kernels(void **state)
{
    (void)state;
    free(cubin);
    return 0;
}

static CUfunction load(const char *name)
{
    CUmodule module;
    CUfunction function;
    assert_cuda(cuModuleLoadData(&module, cubin));
    assert_cuda(cuModuleGetFunction(&function, module, name));
    return function;
}

/* A launch whose input is 0, 1, 2 and so on. Zero stands for a field's default. */
typedef struct job {
    const char *kernel;
    long long n;
    unsigned blocks, threads, shared_bytes;
    size_t out_count;
    const void *host_input; /* passed by mistake, in place of device memory */
} job;

static float out[COUNT];
static const char *report;

static CUresult run(job j)
{
    float in[COUNT];
    for (int i = 0; i < COUNT; i++)
        in[i] = i;
    size_t out_bytes = (j.out_count ? j.out_count : COUNT) * sizeof(float);
    CUdeviceptr x = j.host_input ? (uintptr_t)j.host_input : upload(in, sizeof in);
    CUdeviceptr y = allocate(out_bytes);
    assert_cuda(cuLaunchKernel(load(j.kernel), j.blocks ? j.blocks : 1, 1, 1,
                               j.threads ? j.threads : 64, 1, 1, j.shared_bytes, NULL,
                               (void *[]){&x, &y, &j.n}, NULL));
    start_listening();
    CUresult result = cuMemcpyDtoH(out, y, out_bytes);
    report = stop_listening();
    assert_int_equal(cuCtxSynchronize(), result); /* a fault sticks */
    reset_gpu();
    return result;
}

static void check_results(void)
{
    assert_cuda(run((job){"scale", .blocks = 2}));
    for (int i = 0; i < COUNT; i++)
        assert_true(out[i] == 2 * i + 1);

    assert_cuda(run((job){"sum", .blocks = 8, .shared_bytes = 8}));
    for (int i = 0; i < 8; i++)
        assert_true(out[i] == 4096 * i + 2016);
    assert_true(isnan(out[8]));

    assert_cuda(run((job){"restage", .shared_bytes = 256}));
    for (int i = 0; i < 64; i++)
        assert_true(out[i] == (63 - i) + (127 - i));

    assert_cuda(run((job){"narrow", .shared_bytes = 64}));
    for (int i = 0; i < 64; i++)
        assert_true(out[i] == 63 - i);
    assert_string_equal(report, "");
}

static void results_are_right_in_every_mode(void **state)
{
    (void)state;
    check_results();
    setenv("TENLO_STANDIN_ORDER", "reverse", 1);
    check_results();
    setenv("TENLO_STANDIN_CHECKS", "off", 1);
    check_results();
}

static void shared_memory_starts_as_nan_in_each_block(void **state)
{
    (void)state;
    assert_cuda(run((job){"unstaged", .blocks = 2, .threads = 1, .shared_bytes = 4}));
    for (int block = 0; block < 2; block++)
        assert_memory_equal(&out[block], "\xff\xff\xff\xff", 4);
}

static void maths_and_bit_casts(void **state)
{
    (void)state;
    assert_cuda(run((job){"maths", .threads = 1}));
    const float expected[] = {2.7182818F, 0.84270079F, 3.1780538F, -3, 6};
    for (int i = 0; i < 5; i++)
        assert_true(fabsf(out[i] - expected[i]) < 1e-6F);
}

static void halves_round_to_nearest_even(void **state)
{
    (void)state;
    const float in[] = {1, -0.0F, 2049, 2051, 65519, 65520, 0x1p-25F, 0x3p-25F, 0x7ffp-25F, -1e9F};
    const uint16_t bits[] = {0x3c00, 0x8000, 0x6800, 0x6802, 0x7bff, 0x7c00, 0, 2, 0x400, 0xfc00};
    const float back[] = {1, -0.0F, 2048, 2052, 65504, INFINITY, 0, 0x1p-23F, 0x1p-14F, -INFINITY};
    CUdeviceptr x = upload(in, sizeof in), y = allocate(sizeof bits), z = allocate(sizeof back);
    assert_cuda(
        cuLaunchKernel(load("halve"), 1, 1, 1, 10, 1, 1, 0, NULL, (void *[]){&x, &y, &z}, NULL));
    assert_cuda(cuMemcpyDtoH(out, y, sizeof bits));
    assert_memory_equal(out, bits, sizeof bits);
    assert_cuda(cuMemcpyDtoH(out, z, sizeof back));
    assert_memory_equal(out, back, sizeof back);
}

/* ---- Faults ---- */

#define ADDRESS CUDA_ERROR_ILLEGAL_ADDRESS
#define FAILED CUDA_ERROR_LAUNCH_FAILED

typedef struct fault {
    job job;
    CUresult error;
    const char *cause, *line;
} fault;

static const float host_memory[COUNT];

static const fault faults[] = {
    {{"sum", 1, .shared_bytes = 8}, FAILED, "race", "partial["},
    {{"restage", 1, .shared_bytes = 256}, FAILED, "race", "tile["},
    {{"narrow", 1, .shared_bytes = 64}, FAILED, "of shared memory, which thread", "x >> n]"},
    {{"overlap", .n = 32}, FAILED, "of parameter 1, which thread", "% n] = 1"},
    {{"overlap", 64, .blocks = 2}, FAILED, "which another block wrote", "% n] = 1"},
    {{"sum", 2, .shared_bytes = 8}, FAILED, "deadlock: 31 threads wait at a shuffle", "__shfl"},
    {{"sum", .threads = 48, .shared_bytes = 8}, FAILED, "its warp has only 16", "__shfl"},
    {{"diverge", .n = 0}, FAILED, "deadlock: 32 threads wait at a barrier", "__syncthreads"},
    {{"diverge", .n = 1}, FAILED, "divergence", "__syncthreads"},
    {{"divide", .n = 0}, FAILED, "division by zero", "1000 / n"},
    {{"scale", .out_count = 255}, ADDRESS, "of parameter 1, which has 1020", "(out + i)"},
    {{"scale", 4, .blocks = 2}, ADDRESS, "of parameter 0, which has 2048", "(in + i + n)"},
    {{"scale", .n = -4}, ADDRESS, "bytes at offset -", "(in + i + n)"},
    {{"sum", .shared_bytes = 7}, ADDRESS, "offset 4 of shared memory, which has 7", "partial["},
    {{"pick", .n = 2}, ADDRESS, "outside its array", "local[n]"},
    {{"sum", .shared_bytes = 8, .host_input = host_memory}, ADDRESS, "no device buffer", "in["},
    {{"scale", .n = 2}, CUDA_ERROR_MISALIGNED_ADDRESS, "16 is 8 past", "(in + i + n)"},
    {{"shift", .n = 1}, CUDA_ERROR_MISALIGNED_ADDRESS, "16 is 4 past", "threadIdx.x + n)"},
};

static void assert_caught(const fault *f)
{
    CUresult result = run(f->job);
    assert_mentions(report, f->job.kernel);
    assert_mentions(report, f->cause);
    assert_mentions(report, f->line);
    assert_int_equal(result, f->error);
}

static void faults_are_caught_in_both_orders(void **state)
{
    (void)state;
    for (int order = 0; order < 2; order++) {
        setenv("TENLO_STANDIN_ORDER", order ? "reverse" : "", 1);
        for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
            assert_caught(&faults[i]);
    }
    check_results(); /* and none has left anything behind */
}

static void without_checks_a_race_depends_on_the_order(void **state)
{
    (void)state;
    setenv("TENLO_STANDIN_CHECKS", "off", 1);
    job racy = {"sum", 1, .shared_bytes = 8};
    assert_cuda(run(racy));
    assert_true(isnan(out[0]));
    setenv("TENLO_STANDIN_ORDER", "reverse", 1);
    assert_cuda(run(racy));
    assert_true(out[0] == 2016);
}

static void without_checks_guard_pages_remain(void **state)
{
    (void)state;
    setenv("TENLO_STANDIN_CHECKS", "off", 1);
    assert_caught(&(fault){{"scale", .out_count = 192}, ADDRESS, "guard page", "(out + i)"});
    assert_caught(&(fault){{"restage", .shared_bytes = 0}, ADDRESS, "guard page", "tile["});
    assert_caught(&(fault){{"sum", .host_input = host_memory}, ADDRESS, "guard page", "in["});
}

static CUresult launch(CUfunction function, unsigned blocks, unsigned threads, unsigned shared)
{
    CUdeviceptr x = allocate(256), y = allocate(256);
    long long n = 0;
    start_listening();
    CUresult result = cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared, NULL,
                                     (void *[]){&x, &y, &n}, NULL);
    report = stop_listening();
    return result;
}

static void launches_keep_to_the_limits(void **state)
{
    (void)state;
    CUfunction sum = load("sum");
    assert_int_equal(launch(sum, 0, 64, 8), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(launch(sum, 1U << 31, 64, 8), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(launch(sum, 1, 0, 8), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(launch(sum, 1, 65, 8), CUDA_ERROR_INVALID_VALUE);
    assert_mentions(report, "its bound is 64");
    assert_int_equal(launch(load("halve"), 1, 1025, 0), CUDA_ERROR_INVALID_VALUE);

    assert_cuda(launch(sum, 1, 64, 48 << 10));
    assert_int_equal(launch(sum, 1, 64, (48 << 10) + 1), CUDA_ERROR_INVALID_VALUE);
    assert_mentions(report, "opt-in");
    CUfunction_attribute opt_in = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    assert_int_equal(cuFuncSetAttribute(sum, opt_in, (227 << 10) + 1), CUDA_ERROR_INVALID_VALUE);
    assert_cuda(cuFuncSetAttribute(sum, opt_in, 227 << 10));
    assert_cuda(launch(sum, 1, 64, 227 << 10));
    assert_cuda(cuCtxSynchronize());
}

static void a_kernel_runs_only_when_its_stream_is_awaited(void **state)
{
    (void)state;
    CUstream stream;
    assert_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUdeviceptr y = allocate(4);
    long long n = 8;
    assert_cuda(
        cuLaunchKernel(load("divide"), 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&y, &y, &n}, NULL));
    n = 1; /* the launch has its own copy */
    assert_cuda(cuMemcpyDtoH(out, y, 4));
    assert_true(isnan(out[0]));
    assert_cuda(cuStreamSynchronize(stream));
    assert_cuda(cuMemcpyDtoH(out, y, 4));
    assert_true(out[0] == 125);
}

static void memory_freed_too_early_is_a_fault(void **state)
{
    (void)state;
    CUdeviceptr y = allocate(4);
    long long n = 8;
    assert_cuda(cuMemFreeAsync(y, NULL));
    assert_cuda(
        cuLaunchKernel(load("divide"), 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&y, &y, &n}, NULL));
    start_listening();
    CUresult result = cuCtxSynchronize();
    assert_mentions(stop_listening(), "no device buffer");
    assert_int_equal(result, ADDRESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GPU_TEST(results_are_right_in_every_mode),
        GPU_TEST(shared_memory_starts_as_nan_in_each_block),
        GPU_TEST(maths_and_bit_casts),
        GPU_TEST(halves_round_to_nearest_even),
        GPU_TEST(faults_are_caught_in_both_orders),
        GPU_TEST(without_checks_a_race_depends_on_the_order),
        GPU_TEST(without_checks_guard_pages_remain),
        GPU_TEST(launches_keep_to_the_limits),
        GPU_TEST(a_kernel_runs_only_when_its_stream_is_awaited),
        GPU_TEST(memory_freed_too_early_is_a_fault),
    };
    return cmocka_run_group_tests(tests, compile_kernels, free_kernels);
}
