/* cuBLASLt at its best: with a workspace, its own epilogues, and the algorithm that is fastest on
 * the buffers at hand. What can fail does so with tool_error. */
#ifndef TL_BENCH_BASELINES_CUBLASLT_H
#define TL_BENCH_BASELINES_CUBLASLT_H

#include "bench/harness/product.h"

typedef enum bench_activation { BENCH_LINEAR, BENCH_RELU, BENCH_TANH_GELU } bench_activation;

/* c = activation(alpha * a b + beta * addend + bias[n]), for a batch of adjacent matrices. */
typedef struct bench_layer {
    bench_product product;
    int batch;
    double alpha;
    const void *bias; /* or NULL */
    bench_activation activation;
    double beta;
    const void *addend; /* laid out as c is; or NULL */
} bench_layer;

typedef struct bench_lt bench_lt;
typedef struct bench_lt_plan bench_lt_plan;

/* `file` is NULL, or a cuBLASLt, or a cuBLAS that needs one. Writes one line about the library. */
bench_lt *bench_lt_open(const char *file, char *description, size_t capacity);
void bench_lt_close(bench_lt *lt); /* accepts NULL */

/* A plan with the first of the heuristic's proposals. Pass it to free(). */
bench_lt_plan *bench_lt_prepare(const bench_lt *lt, const bench_layer *layer);
int bench_lt_algorithm_count(const bench_lt_plan *plan);
void bench_lt_choose(bench_lt_plan *plan, int algorithm);
/* Chooses one and times it in a batch of about `seconds`, which overwrites c. Infinite if it cannot
 * run. */
double bench_lt_time(bench_lt_plan *plan, int algorithm, double seconds);

/* All of that, for the fastest. Adds the winner to the row's code. */
bench_lt_plan *bench_lt_tune(const bench_lt *lt, const bench_layer *layer, double seconds,
                             bench_row *row);
/* The plans of one library share its workspace, and so belong on one stream. */
bool bench_lt_queue(const void *plan, void *stream);

#endif
