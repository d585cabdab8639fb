/* One matrix product, as a baseline is asked for it. */
#ifndef TL_BENCH_HARNESS_PRODUCT_H
#define TL_BENCH_HARNESS_PRODUCT_H

#include "bench/harness/suite.h"

/* c[m, n] = a[m, k] b[k, n], all row-major floats of one type, though the shape may store a as
 * [k, m] and b as [n, k]. */
typedef struct bench_product {
    tl_dtype dtype;
    bool tf32;
    bench_shape shape;
    const void *a, *b; /* on the device, as it allocated them */
    void *c;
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

#endif
