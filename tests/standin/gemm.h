/* The product that the stand-ins for cuBLAS and cuBLASLt both queue. */
#ifndef TL_STANDIN_GEMM_H
#define TL_STANDIN_GEMM_H

#include "driver.h"

#pragma GCC visibility push(default)
#include <cublasLt.h>
#pragma GCC visibility pop

/* Column-major, as it is stored. Sizes count elements. */
typedef struct tl_emu_matrix {
    CUdeviceptr address;
    cudaDataType type;
    int64_t rows, columns, leading, batch_stride;
} tl_emu_matrix;

/* d = activation(alpha * op(a) op(b) + beta * c + bias) */
typedef struct tl_emu_gemm {
    tl_emu_matrix a, b, c, d;
    cublasOperation_t a_op, b_op;
    int batch;
    cublasComputeType_t compute;
    CUdeviceptr bias; /* one element for each row of d, or 0 */
    bool relu, gelu;

    /* What the algorithm does besides. */
    bool rounds_halves; /* of each sum, to the type of d */
    CUdeviceptr workspace;
    size_t workspace_bytes; /* that it overwrites */

    cudaDataType scale; /* the type of alpha, beta and the sums; set by the check */
    double alpha, beta; /* set when it is submitted */
} tl_emu_gemm;

size_t tl_emu_element_bytes(cudaDataType type);

/* Refuses sizes and types that do not go together. */
TL_EMU_API cublasStatus_t tl_emu_gemm_check(tl_emu_gemm *g);
TL_EMU_API cublasStatus_t tl_emu_gemm_submit(CUcontext context, CUstream stream, tl_emu_gemm *g,
                                             const void *alpha, const void *beta);

#endif
