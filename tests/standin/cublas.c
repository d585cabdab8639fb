/* libcublas.so.13. Like the real one, it leaves the work to libcublasLt. */
#include "gemm.h"

#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

#include <stdlib.h>

enum { WORKSPACE_ALIGNMENT = 256 };

struct cublasContext {
    CUcontext context;
    CUstream stream;
    cublasMath_t math;
};

/* ---- GEMM ---- */

/* The pedantic types are the plain ones, except that no math mode affects them. */
static cublasComputeType_t effective_compute(const tl_emu_gemm *g, cublasMath_t math)
{
    bool tf32 =
        (math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_TF32_TENSOR_OP_MATH &&
        g->compute == CUBLAS_COMPUTE_32F && g->a.type == CUDA_R_32F;
    return tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : g->compute;
}

/* An operand that is rows by columns once the operation has been applied. */
static tl_emu_matrix operand(const void *data, cudaDataType type, cublasOperation_t op, int rows,
                             int columns, int leading)
{
    bool plain = op == CUBLAS_OP_N;
    return (tl_emu_matrix){(uintptr_t)data, type, plain ? rows : columns, plain ? columns : rows,
                           .leading = leading};
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo)
{
    (void)algo;
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    tl_emu_gemm g = {.a = operand(A, Atype, transa, m, k, lda),
                     .b = operand(B, Btype, transb, k, n, ldb),
                     .c = operand(C, Ctype, CUBLAS_OP_N, m, n, ldc),
                     .a_op = transa,
                     .b_op = transb,
                     .batch = 1,
                     .compute = computeType};
    g.d = g.c;
    g.compute = effective_compute(&g, handle->math);
    cublasStatus_t status = alpha && beta ? tl_emu_gemm_check(&g) : CUBLAS_STATUS_INVALID_VALUE;
    return status ? status : tl_emu_gemm_submit(handle->context, handle->stream, &g, alpha, beta);
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const float *alpha,
                           const float *A, int lda, const float *B, int ldb, const float *beta,
                           float *C, int ldc)
{
    return cublasGemmEx(handle, transa, transb, m, n, k, alpha, A, CUDA_R_32F, lda, B, CUDA_R_32F,
                        ldb, beta, C, CUDA_R_32F, ldc, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

cublasStatus_t cublasDgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const double *alpha,
                           const double *A, int lda, const double *B, int ldb, const double *beta,
                           double *C, int ldc)
{
    return cublasGemmEx(handle, transa, transb, m, n, k, alpha, A, CUDA_R_64F, lda, B, CUDA_R_64F,
                        ldb, beta, C, CUDA_R_64F, ldc, CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT);
}

/* ---- Handles ---- */

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    CUcontext context;
    if (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = malloc(sizeof **handle);
    if (!*handle) {
        cuDevicePrimaryCtxRelease(0);
        return CUBLAS_STATUS_ALLOC_FAILED;
    }
    **handle = (struct cublasContext){.context = context, .math = CUBLAS_DEFAULT_MATH};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    free(handle);
    cuDevicePrimaryCtxRelease(0);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t *streamId)
{
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *streamId = handle->stream;
    return CUBLAS_STATUS_SUCCESS;
}

/* The workspace is checked, and then never used. */
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes)
{
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    CUdeviceptr address = (uintptr_t)workspace, start;
    size_t bytes;
    CUpointer_attribute range[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    if (cuPointerGetAttributes(2, range, (void *[]){&start, &bytes}, address) != CUDA_SUCCESS)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    size_t room = bytes ? bytes - (address - start) : 0;
    return address % WORKSPACE_ALIGNMENT || workspaceSizeInBytes > room
               ? CUBLAS_STATUS_INVALID_VALUE
               : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if ((mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) > CUBLAS_TF32_TENSOR_OP_MATH)
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t *mode)
{
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *mode = handle->math;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t handle, int *version)
{
    (void)handle;
    *version = CUBLAS_VERSION;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value)
{
    switch (type) {
    case MAJOR_VERSION: *value = CUBLAS_VER_MAJOR; break;
    case MINOR_VERSION: *value = CUBLAS_VER_MINOR; break;
    case PATCH_LEVEL: *value = CUBLAS_VER_PATCH; break;
    default: return CUBLAS_STATUS_INVALID_VALUE;
    }
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t status)
{
    return cublasLtGetStatusName(status);
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return cublasLtGetStatusString(status);
}
