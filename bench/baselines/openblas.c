/* OpenBLAS, at its best. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "bench/baselines/blas.h"

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112 };

typedef struct openblas {
    void *library;
    void (*sgemm)(int layout, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                  const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);
    void (*dgemm)(int layout, int transpose_a, int transpose_b, int m, int n, int k, double alpha,
                  const double *a, int lda, const double *b, int ldb, double beta, double *c,
                  int ldc);
    const char *(*config)(void);
    const char *(*kernel)(void);
    void (*set_threads)(int threads);
    int (*threads)(void);
} openblas;

static bool load(openblas *blas, const char *file)
{
    static const char *const usual[] = {"libopenblas.so.0", "libopenblas.so", NULL};
    const bench_symbol symbols[] = {
        {"cblas_sgemm", &blas->sgemm},
        {"cblas_dgemm", &blas->dgemm},
        {"openblas_get_config", &blas->config},
        {"openblas_get_corename", &blas->kernel},
        {"openblas_set_num_threads", &blas->set_threads},
        {"openblas_get_num_threads", &blas->threads},
        {0},
    };
    blas->library = bench_load(file, usual, symbols);
    return blas->library;
}

/* On a CPU newer than itself, OpenBLAS may choose a kernel with narrower vectors than the CPU's.
 * Returns the kernel to ask for in that case, or NULL. */
static const char *better_kernel(const char *chosen, int vector_bytes)
{
    enum { AVX512_KERNELS = 3, AVX2_KERNELS = 6 };
    static const char *const widest_first[AVX2_KERNELS] = {
        "SapphireRapids", "Cooperlake", "SkylakeX", "Zen", "Excavator", "Haswell"};
    int good = vector_bytes == 64 ? AVX512_KERNELS : vector_bytes == 32 ? AVX2_KERNELS : 0;
    for (int k = 0; k < good; k++)
        if (strcasecmp(chosen, widest_first[k]) == 0)
            return NULL;
    return good ? widest_first[good - 1] : NULL;
}

/* The kernel that uses the instructions that --arch leaves to tenlo, or NULL for the best. */
static const char *matching_kernel(const bench_settings *settings)
{
    int vector_bytes = bench_vector_bytes(settings);
    if (!settings->options.compile.arch || vector_bytes == 64)
        return NULL;
    return vector_bytes == 32 ? "Haswell" : "Nehalem";
}

/* The kernel is fixed as the library loads, so changing it takes a second load. */
static bool load_best(openblas *blas, const bench_settings *settings, char *description,
                      size_t capacity)
{
    const char *file = settings->baseline, *matching = matching_kernel(settings);
    if (matching)
        setenv("OPENBLAS_CORETYPE", matching, 1);
    else
        unsetenv("OPENBLAS_CORETYPE");
    unsetenv("OPENBLAS_L2_SIZE");
    if (!load(blas, file))
        return false;

    char chosen[64], remark[128] = "";
    snprintf(chosen, sizeof chosen, "%s", blas->kernel());
    const char *better = better_kernel(chosen, bench_vector_bytes(settings));
    if (matching) {
        snprintf(remark, sizeof remark, " (for --arch %s)", settings->options.compile.arch);
    } else if (better) {
        dlclose(blas->library);
        setenv("OPENBLAS_CORETYPE", better, 1);
        if (!load(blas, file))
            return false;
        snprintf(remark, sizeof remark, " (it chose %s for this CPU, so we asked for %s)", chosen,
                 better);
    }

    char version[32] = "";
    sscanf(blas->config(), "OpenBLAS %31s", version);
    snprintf(description, capacity, "OpenBLAS %s, %s kernel%s", version, blas->kernel(), remark);
    return true;
}

static void *open_openblas(const bench_settings *settings, char *description, size_t capacity)
{
    tl_dtype dtype = settings->dtype;
    if (dtype != TL_F32 && dtype != TL_F64) {
        tool_fail("OpenBLAS has no product with %s results", tl_dtype_name(dtype));
        return NULL;
    }
    openblas *blas = tool_alloc(1, sizeof *blas);
    if (load_best(blas, settings, description, capacity))
        return blas;
    free(blas);
    return NULL;
}

static int set_threads(void *state, int threads)
{
    const openblas *blas = state;
    blas->set_threads(threads);
    return blas->threads();
}

void bench_openblas_gemm(const void *state, const bench_product *p, double alpha, double beta)
{
    const openblas *blas = state;
    int m = p->shape.m, k = p->shape.k, n = p->shape.n;
    int a_op = bench_transposes_a(p->shape) ? TRANSPOSE : NO_TRANSPOSE;
    int b_op = bench_transposes_b(p->shape) ? TRANSPOSE : NO_TRANSPOSE;
    int lda = bench_a_stride(p->shape), ldb = bench_b_stride(p->shape);
    if (p->dtype == TL_F32)
        blas->sgemm(ROW_MAJOR, a_op, b_op, m, n, k, (float)alpha, p->a, lda, p->b, ldb, (float)beta,
                    p->c, n);
    else
        blas->dgemm(ROW_MAJOR, a_op, b_op, m, n, k, alpha, p->a, lda, p->b, ldb, beta, p->c, n);
}

static bool multiply(const void *state, const bench_product *p, void *stream)
{
    (void)stream;
    bench_openblas_gemm(state, p, 1, 0);
    return true;
}

/* The library stays loaded, as it would in a program that was linked to it. */
const bench_blas bench_openblas = {"openblas", "cblas gemm", open_openblas, set_threads,
                                   NULL,       multiply,     free};
