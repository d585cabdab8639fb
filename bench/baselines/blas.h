/* The vendors' matrix products, loaded at run time. */
#ifndef TL_BENCH_BASELINES_BLAS_H
#define TL_BENCH_BASELINES_BLAS_H

#include "bench/harness/library.h"
#include "bench/harness/product.h"

/* What can fail does so with tool_error. */
typedef struct bench_blas {
    const char *name;
    const char *code; /* what it calls, or NULL if `prepare` says that */
    /* Returns the library's state, and writes one line about it. */
    void *(*open)(const bench_settings *settings, char *description, size_t capacity);
    /* Asks for that many CPU threads, and returns how many there will be. May be NULL. */
    int (*set_threads)(void *state, int threads);
    /* Comes before the first `multiply` of a product. May be NULL. */
    bool (*prepare)(void *state, const bench_product *product, bench_row *row);
    /* On a GPU, this queues the product on the stream. */
    bool (*multiply)(const void *state, const bench_product *product, void *stream);
    void (*close)(void *state);
} bench_blas;

extern const bench_blas bench_openblas, bench_onednn, bench_cublas, bench_cublaslt;

/* c = alpha * a b + beta * c, with the state that bench_openblas opened. */
void bench_openblas_gemm(const void *state, const bench_product *product, double alpha,
                         double beta);

#endif
