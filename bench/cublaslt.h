/* cuBLASLt at its best: with a workspace, its own epilogues, and the algorithm that is fastest on
 * the buffers at hand. What can fail does so with cli_error. */
#ifndef TL_BENCH_CUBLASLT_H
#define TL_BENCH_CUBLASLT_H

#include "bench/product.h"

typedef enum bench_activation { BENCH_LINEAR, BENCH_RELU, BENCH_TANH_GELU } bench_activation;

/* c = activation(alpha * a b + bias[n]), for a batch of matrices that follow each other. */
typedef struct bench_layer {
    bench_product product;
    int batch;
    double alpha;
    const void *bias; /* or NULL */
    bench_activation activation;
} bench_layer;

typedef struct bench_lt bench_lt;
typedef struct bench_lt_plan bench_lt_plan;

/* `file` is NULL, or a cuBLASLt, or a cuBLAS that needs one. Writes one line about the library. */
bench_lt *bench_lt_open(const char *file, char *description, size_t capacity);
void bench_lt_close(bench_lt *lt); /* accepts NULL */

/* Times each of the heuristic's proposals in batches of about `seconds`, which overwrites c, and
 * adds the winner to the row's code. Pass the result to free(). */
bench_lt_plan *bench_lt_tune(const bench_lt *lt, const bench_layer *layer, double seconds,
                             bench_row *row);
/* The plans of one library share its workspace, and so belong on one stream. */
bool bench_lt_queue(const bench_lt_plan *plan, void *stream);

#endif
