#include "bench/baselines/precision.h"

bench_precision bench_precision_of(tl_dtype dtype, bool tf32)
{
    static const bench_precision precisions[] = {
        [TL_F16] = {CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F,
                    "f16 summed in fp32 (CUBLAS_COMPUTE_32F)"},
        [TL_BF16] = {CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F,
                     "bf16 summed in fp32 (CUBLAS_COMPUTE_32F)"},
        [TL_F32] = {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F,
                    "true fp32 without TF32 (CUBLAS_COMPUTE_32F)"},
        [TL_F64] = {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F, "fp64 (CUBLAS_COMPUTE_64F)"},
    };
    if (dtype == TL_F32 && tf32)
        return (bench_precision){CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32,
                                 "tf32 summed in fp32 (CUBLAS_COMPUTE_32F_FAST_TF32)"};
    return precisions[dtype];
}
