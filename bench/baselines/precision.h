/* What cuBLAS and cuBLASLt are both told. */
#ifndef TL_BENCH_BASELINES_PRECISION_H
#define TL_BENCH_BASELINES_PRECISION_H

#include <cublasLt.h>
#include <tenlo/base.h>

enum { BENCH_WORKSPACE_BYTES = 32 << 20 }; /* what NVIDIA recommends for Hopper */

typedef struct bench_precision {
    cudaDataType element, scale;
    cublasComputeType_t compute;
    const char *description;
} bench_precision;

bench_precision bench_precision_of(tl_dtype dtype, bool tf32);

/* An alpha or a beta, in the scale type. */
typedef union bench_scalar {
    double wide;
    float narrow;
} bench_scalar;

static inline bench_scalar bench_scalar_of(tl_dtype dtype, double value)
{
    return dtype == TL_F64 ? (bench_scalar){.wide = value} : (bench_scalar){.narrow = (float)value};
}

#endif
