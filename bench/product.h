/* The data of one matrix product, and a check of its result that owes nothing to tenlo. */
#ifndef TL_BENCH_PRODUCT_H
#define TL_BENCH_PRODUCT_H

#include "bench/suite.h"

/* c[m, n] = a[m, k] b[k, n], all row-major floats of one type, though the shape may store a as
 * [k, m] and b as [n, k]. */
typedef struct bench_product {
    tl_device device;
    tl_dtype dtype;
    bench_shape shape;
    void *a, *b, *c; /* on the device */
} bench_product;

/* The lengths of the rows in which a and b are stored. */
static inline int bench_a_stride(bench_shape shape)
{
    return bench_transposes_a(shape) ? shape.m : shape.k;
}

static inline int bench_b_stride(bench_shape shape)
{
    return bench_transposes_b(shape) ? shape.k : shape.n;
}

/* Allocates the three matrices, and fills a and b. Free them even after a failure. */
bool bench_product_allocate(bench_product *product);
void bench_product_free(bench_product *product);

/* Fills c with NaN, so that one side cannot pass on what the other wrote. */
bool bench_product_clear(const bench_product *product);

/* The error of c against sums in f64, as cli_compare measures it. Every element must be finite,
 * but those of a large product are only sampled. */
bool bench_product_error(const bench_product *product, double *error);

#endif
