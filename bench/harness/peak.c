#include "bench/harness/peak.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "bench/baselines/blas.h"
#include "bench/harness/data.h"
#include "bench/harness/gpu.h"

/* ---- The CPU, by loops that owe nothing to the compiler under test ---- */

enum {
    TRIALS = 5,
    CHAINS = 12, /* enough to fill the pipelines, and few enough for 16 registers */
    STEPS = 1 << 14,
    BEYOND_CACHES = 512 << 20, /* for all threads */
    WITHIN_CACHES = 2 << 20    /* for each */
};
static const double TRIAL_SECONDS = 0.04;

typedef struct worker {
    /* Returns the operations or bytes that it got through. */
    double (*probe)(struct worker *self);
    float *data;
    size_t bytes;
    double deadline, done;
    volatile float sink; /* keeps the work from being optimised away */
    pthread_t thread;
} worker;

typedef double probe(worker *self);

#define EACH_CHAIN _Pragma("GCC unroll 12") for (int c = 0; c < CHAINS; c++)

#define FOR_VECTORS_16
#define FOR_VECTORS_32 __attribute__((target("avx2,fma")))
#define FOR_VECTORS_64 __attribute__((target("avx512f")))

#define DEFINE_PROBES(size, multiply_add)                                                          \
    typedef float vector##size __attribute__((vector_size(size)));                                 \
                                                                                                   \
    FOR_VECTORS_##size static double compute##size(worker *self)                                   \
    {                                                                                              \
        vector##size zero = {0}, half = zero + 0.5f, one = zero + 1, x[CHAINS];                    \
        EACH_CHAIN x[c] = zero + self->sink + (float)c;                                            \
        for (int step = 0; step < STEPS; step++)                                                   \
            EACH_CHAIN x[c] = multiply_add(x[c], half, one);                                       \
        EACH_CHAIN zero += x[c];                                                                   \
        for (size_t lane = 0; lane < (size) / sizeof(float); lane++)                               \
            self->sink = zero[lane];                                                               \
        return 2.0 * STEPS * CHAINS * (size) / sizeof(float);                                      \
    }                                                                                              \
                                                                                                   \
    FOR_VECTORS_##size static double read##size(worker *self)                                      \
    {                                                                                              \
        const vector##size *data = (const vector##size *)self->data;                               \
        size_t stride = self->bytes / (size) / CHAINS;                                             \
        vector##size total = {0}, x[CHAINS] = {{0}};                                               \
        for (size_t i = 0; i < stride; i++)                                                        \
            EACH_CHAIN x[c] += data[c * stride + i];                                               \
        EACH_CHAIN total += x[c];                                                                  \
        for (size_t lane = 0; lane < (size) / sizeof(float); lane++)                               \
            self->sink = total[lane];                                                              \
        return (double)(stride * CHAINS * (size));                                                 \
    }

#define UNFUSED(a, b, c) ((a) * (b) + (c))
DEFINE_PROBES(16, UNFUSED)
#ifdef __x86_64__
DEFINE_PROBES(32, _mm256_fmadd_ps)
DEFINE_PROBES(64, _mm512_fmadd_ps)
#endif

static const struct {
    probe *compute, *read;
} probes[] = {
    {compute16, read16},
#ifdef __x86_64__
    {compute32, read32},
    {compute64, read64},
#endif
};

/* A few cores often move more by reading and writing at once than by reading alone. */
static double copy(worker *self)
{
    size_t half = self->bytes / 2;
    memcpy(self->data, (char *)self->data + half, half);
    return 2.0 * (double)half;
}

static void *work(void *state)
{
    worker *self = state;
    for (self->done = 0; self->done == 0 || bench_now() < self->deadline;)
        self->done += self->probe(self);
    return NULL;
}

/* Raises *best to the highest rate of a few trials. */
static bool try_probe(worker *workers, int threads, probe *which, size_t bytes, double *best)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = bench_now(), done = 0;
        int started = 0, error = 0;
        while (started < threads && !error) {
            worker *w = &workers[started];
            w->probe = which;
            w->bytes = bytes;
            w->deadline = start + TRIAL_SECONDS;
            error = pthread_create(&w->thread, NULL, work, w);
            started += !error;
        }
        for (int t = 0; t < started; t++) {
            pthread_join(workers[t].thread, NULL);
            done += workers[t].done;
        }
        if (error)
            return tool_fail("cannot start a thread: %s", strerror(error));
        *best = fmax(*best, done / (bench_now() - start));
    }
    return true;
}

bool bench_cpu_peak(int threads, int vector_bytes, bench_peak *peak)
{
    size_t share = (size_t)(BEYOND_CACHES / threads) / 64 * 64;
    size_t cached = share < WITHIN_CACHES ? share : WITHIN_CACHES;
    void *memory;
    if (!tool_ok(tl_device_alloc(TL_DEVICE_CPU, BEYOND_CACHES, &memory)))
        return false;
    memset(memory, 0x3c, BEYOND_CACHES); /* untouched pages would all be one page of zeros */
    worker *workers = tool_alloc((size_t)threads, sizeof *workers);
    for (int t = 0; t < threads; t++)
        workers[t].data = (float *)((char *)memory + t * share);

    probe *compute = probes[vector_bytes / 32].compute, *read = probes[vector_bytes / 32].read;
    bool ok = try_probe(workers, threads, compute, 0, &peak->flops) &&
              try_probe(workers, threads, read, share, &peak->memory_bytes) &&
              try_probe(workers, threads, copy, share, &peak->memory_bytes) &&
              try_probe(workers, threads, read, cached, &peak->cache_bytes) &&
              try_probe(workers, threads, copy, cached, &peak->cache_bytes);
    free(workers);
    tl_device_free(TL_DEVICE_CPU, memory);
    return ok;
}

/* ---- A GPU, by cuBLAS's f32 product and by the driver's copy ---- */

enum { SIDE = 8192 }; /* 256 MiB in each matrix */

typedef struct gpu_trial {
    bench_product product;
    void *cublas;
} gpu_trial;

static bool call_cublas(const void *state, void *stream)
{
    const gpu_trial *t = state;
    return bench_cublas.multiply(t->cublas, &t->product, stream);
}

static bool call_copy(const void *state, void *stream)
{
    const gpu_trial *t = state;
    return bench_gpu_copy(t->product.c, t->product.a, sizeof(float) * SIDE * SIDE, stream);
}

bool bench_gpu_peak(const bench_settings *settings, bench_peak *peak)
{
    char description[256];
    gpu_trial t = {.cublas = bench_cublas.open(settings, description, sizeof description)};
    if (!t.cublas)
        return false;
    bench_data a = {TL_DEVICE_CUDA, TL_F32, (size_t)SIDE * SIDE, .seed = 1};
    bench_data c = {TL_DEVICE_CUDA, TL_F32, a.count, .seed = 0};
    bool ok = bench_data_place(&a) && bench_data_place(&c);
    t.product =
        (bench_product){TL_F32, false, {SIDE, SIDE, SIDE, BENCH_NN}, a.memory, a.memory, c.memory};

    bench_times product, pass;
    double seconds = TRIALS * TRIAL_SECONDS, elements = (double)a.count;
    ok = ok && bench_time(TL_DEVICE_CUDA, seconds, (bench_side){call_cublas, &t, &product}) &&
         bench_time(TL_DEVICE_CUDA, seconds, (bench_side){call_copy, &t, &pass});
    if (ok)
        *peak = (bench_peak){2e6 * elements * SIDE / product.p10,
                             .memory_bytes = 2e6 * elements * sizeof(float) / pass.p10};
    bench_data_free(&a);
    bench_data_free(&c);
    bench_cublas.close(t.cublas);
    return ok;
}
