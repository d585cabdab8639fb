/* The vendors' matrix products, loaded at run time. */
#ifndef TL_BENCH_BASELINES_BLAS_H
#define TL_BENCH_BASELINES_BLAS_H

#include "bench/harness/product.h"

/* What can fail does so with cli_error. */
typedef struct bench_blas {
    const char *name;
    const char *code; /* what it calls, or NULL if `prepare` says that */
    /* Returns the library's state, and writes one line about it. */
    void *(*open)(const bench_settings *settings, char *description, size_t capacity);
    /* Asks for that many CPU threads, and returns how many there will be. May be NULL. */
    int (*set_threads)(void *state, int threads);
    /* Comes before the first `multiply` of a product. May be NULL. */
    bool (*prepare)(void *state, const bench_product *product, bench_row *row);
    /* Queues the product on the default stream. */
    bool (*multiply)(const void *state, const bench_product *product);
    void (*close)(void *state);
} bench_blas;

extern const bench_blas bench_openblas, bench_onednn, bench_cublas, bench_cublaslt;

/* c = alpha * a b + beta * c, with the state that bench_openblas opened. */
void bench_openblas_gemm(const void *state, const bench_product *product, double alpha,
                         double beta);

/* `function` is the address of a function pointer. A list of these ends with a row of zeros. */
typedef struct bench_symbol {
    const char *name;
    void *function;
} bench_symbol;

/* A pointer to a function that a header declares, and its row. The header may define the name as a
 * macro for a versioned symbol, so both see it after expansion. */
#define BENCH_FIELD(function) __typeof__(function) *(function);
#define BENCH_SYMBOL(table, function) {BENCH_NAME(function), &(table).function},
#define BENCH_NAME(function) #function

/* Finds all the symbols in a library, or in those that it needs. */
bool bench_bind(void *library, const bench_symbol *symbols);

/* Opens `file`, or if that is NULL the first that loads of the NULL-terminated `usual`, and finds
 * all the symbols in it. Returns the handle of dlopen, or NULL. */
void *bench_load(const char *file, const char *const *usual, const bench_symbol *symbols);

#endif
