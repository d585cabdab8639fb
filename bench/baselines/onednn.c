/* oneDNN's dnnl_sgemm. The little that we use is declared here, so that building needs none of its
 * headers. */
#include <stdio.h>
#include <stdlib.h>

#include "bench/baselines/blas.h"

enum { RUNTIME_OPENMP = 2 };

/* The start of dnnl_version_t. */
typedef struct version {
    int major, minor, patch;
    const char *hash;
    unsigned cpu_runtime;
} version;

typedef struct onednn {
    int (*sgemm)(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
                 const float *a, int64_t lda, const float *b, int64_t ldb, float beta, float *c,
                 int64_t ldc);
    const version *(*version)(void);
    void (*set_threads)(int threads);
    int (*threads)(void);
} onednn;

/* The first six could make OpenMP's idle workers spin for ever or not at all, or pin this thread,
 * which tenlo shares. The rest would hold the baseline back. */
static void clear_environment(void)
{
    static const char *const names[] = {"OMP_WAIT_POLICY",  "GOMP_SPINCOUNT", "KMP_BLOCKTIME",
                                        "OMP_PROC_BIND",    "OMP_PLACES",     "GOMP_CPU_AFFINITY",
                                        "OMP_THREAD_LIMIT", "OMP_DYNAMIC",    "ONEDNN_MAX_CPU_ISA",
                                        "DNNL_MAX_CPU_ISA"};
    for (size_t n = 0; n < sizeof names / sizeof *names; n++)
        unsetenv(names[n]);
}

/* The instructions that --arch leaves to tenlo, or NULL for all. */
static const char *matching_isa(const bench_settings *settings)
{
    int vector_bytes = bench_vector_bytes(settings);
    if (!settings->options.compile.arch || vector_bytes == 64)
        return NULL;
    return vector_bytes == 32 ? "AVX2" : "SSE41";
}

static bool load(onednn *blas)
{
    static const char *const usual[] = {"libdnnl.so.3", "libdnnl.so.2", "libdnnl.so", NULL};
    const char *file = getenv("TENLO_ONEDNN");
    const bench_symbol own[] = {
        {"dnnl_sgemm", &blas->sgemm}, {"dnnl_version", &blas->version}, {0}};
    const bench_symbol openmp[] = {
        {"omp_set_num_threads", &blas->set_threads}, {"omp_get_max_threads", &blas->threads}, {0}};
    void *library = bench_load(file && *file ? file : NULL, usual, own);
    if (!library)
        return false;
    if (blas->version()->cpu_runtime != RUNTIME_OPENMP)
        return tool_fail("this oneDNN does not use OpenMP, so its threads cannot be set");
    return bench_bind(library, openmp);
}

static void *open_onednn(const bench_settings *settings, char *description, size_t capacity)
{
    if (settings->dtype != TL_F32) {
        tool_fail("dnnl_sgemm has no product with %s results", tl_dtype_name(settings->dtype));
        return NULL;
    }
    clear_environment();
    const char *isa = matching_isa(settings);
    if (isa)
        setenv("ONEDNN_MAX_CPU_ISA", isa, 1);
    onednn *blas = tool_alloc(1, sizeof *blas);
    if (!load(blas)) {
        free(blas);
        return NULL;
    }
    const version *v = blas->version();
    snprintf(description, capacity, "oneDNN %d.%d.%d, dnnl_sgemm%s%s", v->major, v->minor, v->patch,
             isa ? " up to " : "", isa ? isa : "");
    return blas;
}

static int set_threads(void *state, int threads)
{
    const onednn *blas = state;
    blas->set_threads(threads);
    return blas->threads();
}

static bool multiply(const void *state, const bench_product *p, void *stream)
{
    (void)stream;
    const onednn *blas = state;
    bench_shape s = p->shape;
    int status =
        blas->sgemm(bench_transposes_a(s) ? 'T' : 'N', bench_transposes_b(s) ? 'T' : 'N', s.m, s.n,
                    s.k, 1, p->a, bench_a_stride(s), p->b, bench_b_stride(s), 0, p->c, s.n);
    return status == 0 || tool_fail("dnnl_sgemm returned the status %d", status);
}

/* The library stays loaded, for its workers outlive any call. */
const bench_blas bench_onednn = {"onednn", "dnnl_sgemm", open_onednn, set_threads,
                                 NULL,     multiply,     free};
