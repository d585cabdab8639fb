/* cuBLAS and cuBLASLt as baselines of the gemm suites. Like tenlo they work in the device's primary
 * context, so all share their buffers. */
#include <cublas_v2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/baselines/blas.h"
#include "bench/baselines/cublaslt.h"
#include "bench/baselines/precision.h"

static void add_precision(const bench_settings *settings, char *description, size_t capacity)
{
    size_t length = strlen(description);
    snprintf(description + length, capacity - length, ", %s",
             bench_precision_of(settings->dtype, bench_uses_tf32(settings)).description);
}

/* ---- cuBLAS, which chooses its own algorithm ---- */

#define FUNCTIONS(X)                                                                               \
    X(cublasCreate)                                                                                \
    X(cublasDestroy)                                                                               \
    X(cublasGetVersion)                                                                            \
    X(cublasGetStatusString)                                                                       \
    X(cublasSetStream)                                                                             \
    X(cublasSetWorkspace)                                                                          \
    X(cublasSetMathMode)                                                                           \
    X(cublasGemmEx)

typedef struct cublas {
    FUNCTIONS(BENCH_FIELD)
    cublasHandle_t handle;
    void *workspace, *stream;
} cublas;

static bool succeeded(const cublas *blas, const char *function, cublasStatus_t status)
{
    return !status || tool_fail("%s: %s", function, blas->cublasGetStatusString(status));
}

#define CALL(blas, function, ...) succeeded(blas, #function, (blas)->function(__VA_ARGS__))
#define SYMBOL(function) BENCH_SYMBOL(*blas, function)

/* A change of stream makes cuBLAS forget its workspace. */
static bool use_stream(cublas *blas, void *stream)
{
    blas->stream = stream;
    return CALL(blas, cublasSetStream, blas->handle, stream) &&
           CALL(blas, cublasSetWorkspace, blas->handle, blas->workspace, BENCH_WORKSPACE_BYTES);
}

static void close_cublas(void *state)
{
    cublas *blas = state;
    if (blas->handle)
        blas->cublasDestroy(blas->handle);
    tl_device_free(TL_DEVICE_CUDA, blas->workspace);
    free(blas);
}

static void *open_cublas(const bench_settings *settings, char *description, size_t capacity)
{
    static const char *const usual[] = {"libcublas.so.13", "libcublas.so.12",
                                        "/usr/local/cuda/lib64/libcublas.so", NULL};
    cublas *blas = tool_alloc(1, sizeof *blas);
    const bench_symbol symbols[] = {FUNCTIONS(SYMBOL){0}};
    int version = 0;
    if (!bench_load(settings->baseline, usual, symbols) ||
        !CALL(blas, cublasCreate, &blas->handle) ||
        !tool_ok(tl_device_alloc(TL_DEVICE_CUDA, BENCH_WORKSPACE_BYTES, &blas->workspace)) ||
        !use_stream(blas, NULL) ||
        !CALL(blas, cublasSetMathMode, blas->handle,
              CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) ||
        !CALL(blas, cublasGetVersion, blas->handle, &version)) {
        close_cublas(blas);
        return NULL;
    }
    snprintf(description, capacity, "cuBLAS %d.%d.%d, %d MiB of workspace", version / 10000,
             version / 100 % 100, version % 100, BENCH_WORKSPACE_BYTES >> 20);
    add_precision(settings, description, capacity);
    return blas;
}

/* cuBLAS is column-major, and so sees each of our matrices transposed: c' = b' a'. */
static bool multiply(const void *state, const bench_product *p, void *stream)
{
    cublas *blas = (cublas *)state;
    if (stream != blas->stream && !use_stream(blas, stream))
        return false;
    bench_shape s = p->shape;
    bench_precision precision = bench_precision_of(p->dtype, p->tf32);
    bench_scalar one = bench_scalar_of(p->dtype, 1), zero = {0};
    return CALL(blas, cublasGemmEx, blas->handle, bench_transposes_b(s) ? CUBLAS_OP_T : CUBLAS_OP_N,
                bench_transposes_a(s) ? CUBLAS_OP_T : CUBLAS_OP_N, s.n, s.m, s.k, &one, p->b,
                precision.element, bench_b_stride(s), p->a, precision.element, bench_a_stride(s),
                &zero, p->c, precision.element, s.n, precision.compute, CUBLAS_GEMM_DEFAULT);
}

const bench_blas bench_cublas = {"cublas", "cublasGemmEx", open_cublas, .multiply = multiply,
                                 .close = close_cublas};

/* ---- cuBLASLt ---- */

typedef struct tuned {
    bench_lt *lt;
    bench_lt_plan *plan; /* for the product that was prepared last */
    double seconds;
} tuned;

static void *open_tuned(const bench_settings *settings, char *description, size_t capacity)
{
    bench_lt *lt = bench_lt_open(settings->baseline, description, capacity);
    if (!lt)
        return NULL;
    add_precision(settings, description, capacity);
    tuned *t = tool_alloc(1, sizeof *t);
    *t = (tuned){lt, .seconds = bench_tuning_seconds(settings)};
    return t;
}

static bool tune(void *state, const bench_product *product, bench_row *row)
{
    tuned *t = state;
    free(t->plan);
    t->plan =
        bench_lt_tune(t->lt, &(bench_layer){*product, .batch = 1, .alpha = 1}, t->seconds, row);
    return t->plan;
}

static bool multiply_as_tuned(const void *state, const bench_product *product, void *stream)
{
    (void)product;
    return bench_lt_queue(((const tuned *)state)->plan, stream);
}

static void close_tuned(void *state)
{
    tuned *t = state;
    free(t->plan);
    bench_lt_close(t->lt);
    free(t);
}

const bench_blas bench_cublaslt = {"cublaslt", .open = open_tuned, .prepare = tune,
                                   .multiply = multiply_as_tuned, .close = close_tuned};
