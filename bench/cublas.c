/* cuBLAS. Like tenlo it works in the device's primary context, so the two share their buffers.
 * The little that we use is declared here, so that building needs none of its headers. */
#include <stdio.h>
#include <stdlib.h>

#include "bench/blas.h"

enum { CUDA_R_32F = 0, CUDA_R_64F = 1, CUDA_R_16F = 2, CUDA_R_16BF = 14 };
enum { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70 };
enum { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1, CUBLAS_GEMM_DEFAULT = -1 };

static const struct precision {
    int element, compute;
    const char *description;
} precisions[] = {
    [TL_F16] = {CUDA_R_16F, CUBLAS_COMPUTE_32F, "f16 summed in fp32 (CUBLAS_COMPUTE_32F)"},
    [TL_BF16] = {CUDA_R_16BF, CUBLAS_COMPUTE_32F, "bf16 summed in fp32 (CUBLAS_COMPUTE_32F)"},
    [TL_F32] = {CUDA_R_32F, CUBLAS_COMPUTE_32F, "true fp32 without TF32 (CUBLAS_COMPUTE_32F)"},
    [TL_F64] = {CUDA_R_64F, CUBLAS_COMPUTE_64F, "fp64 (CUBLAS_COMPUTE_64F)"},
};

typedef struct cublas {
    void *handle;
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*version)(void *handle, int *version);
    const char *(*explain)(int status);
    int (*gemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                const void *alpha, const void *a, int a_type, int lda, const void *b, int b_type,
                int ldb, const void *beta, void *c, int c_type, int ldc, int compute,
                int algorithm);
} cublas;

static bool succeeded(const cublas *blas, const char *function, int status)
{
    return status == 0 || cli_fail("%s: %s", function, blas->explain(status));
}

static void *open_cublas(const bench_settings *settings, char *description, size_t capacity)
{
    static const char *const usual[] = {"libcublas.so.13", "libcublas.so.12",
                                        "/usr/local/cuda/lib64/libcublas.so", NULL};
    cublas *blas = cli_alloc(1, sizeof *blas);
    const bench_symbol symbols[] = {
        {"cublasCreate_v2", &blas->create},      {"cublasDestroy_v2", &blas->destroy},
        {"cublasGetVersion_v2", &blas->version}, {"cublasGetStatusString", &blas->explain},
        {"cublasGemmEx", &blas->gemm},           {0},
    };
    if (!bench_load(settings->baseline, usual, symbols) ||
        !succeeded(blas, "cublasCreate", blas->create(&blas->handle))) {
        free(blas);
        return NULL;
    }
    int version = 0;
    blas->version(blas->handle, &version);
    snprintf(description, capacity, "cuBLAS %d.%d.%d, %s", version / 10000, version / 100 % 100,
             version % 100, precisions[settings->dtype].description);
    return blas;
}

/* cuBLAS is column-major, and so sees each of our matrices transposed: c' = b' a'. */
static bool multiply(const void *state, const bench_product *p)
{
    static const float narrow[] = {0, 1};
    static const double wide[] = {0, 1};
    const void *zero = p->dtype == TL_F64 ? (const void *)&wide[0] : &narrow[0];
    const void *one = p->dtype == TL_F64 ? (const void *)&wide[1] : &narrow[1];

    const cublas *blas = state;
    int m = p->shape.m, k = p->shape.k, n = p->shape.n, type = precisions[p->dtype].element;
    int a_op = bench_transposes_a(p->shape) ? CUBLAS_OP_T : CUBLAS_OP_N;
    int b_op = bench_transposes_b(p->shape) ? CUBLAS_OP_T : CUBLAS_OP_N;
    int status = blas->gemm(blas->handle, b_op, a_op, n, m, k, one, p->b, type,
                            bench_b_stride(p->shape), p->a, type, bench_a_stride(p->shape), zero,
                            p->c, type, n, precisions[p->dtype].compute, CUBLAS_GEMM_DEFAULT);
    return succeeded(blas, "cublasGemmEx", status);
}

static void close_cublas(void *state)
{
    cublas *blas = state;
    blas->destroy(blas->handle);
    free(blas);
}

const bench_blas bench_cublas = {"cublas", open_cublas, NULL, multiply, close_cublas};
