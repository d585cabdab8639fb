/* libcublas.so.13: GEMM on the stand-in driver. Sums are exact to double precision, and rounded
 * once to the compute type. */
#include "driver.h"
#include "narrow.h"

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

/* ---- Elements ---- */

static size_t element_bytes(cudaDataType type)
{
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

static double load(cudaDataType type, const void *data, size_t i)
{
    switch (type) {
    case CUDA_R_64F: return ((const double *)data)[i];
    case CUDA_R_32F: return ((const float *)data)[i];
    case CUDA_R_16F: return tl_emu_decode(TL_EMU_F16, ((const uint16_t *)data)[i]);
    default: return tl_emu_decode(TL_EMU_BF16, ((const uint16_t *)data)[i]);
    }
}

static void store(cudaDataType type, void *data, size_t i, double x)
{
    switch (type) {
    case CUDA_R_64F: ((double *)data)[i] = x; break;
    case CUDA_R_32F: ((float *)data)[i] = (float)x; break;
    case CUDA_R_16F: ((uint16_t *)data)[i] = tl_emu_encode(TL_EMU_F16, x); break;
    default: ((uint16_t *)data)[i] = tl_emu_encode(TL_EMU_BF16, x); break;
    }
}

static double narrowed(tl_emu_format format, double x)
{
    return tl_emu_decode(format, tl_emu_encode(format, x));
}

static double rounded_to(cudaDataType type, double x)
{
    return type == CUDA_R_64F ? x : type == CUDA_R_32F ? (float)x : narrowed(TL_EMU_F16, x);
}

/* The fast compute types round their inputs. */
static double as_input(cublasComputeType_t compute, double x)
{
    switch (compute) {
    case CUBLAS_COMPUTE_32F_FAST_TF32: return narrowed(TL_EMU_TF32, x);
    case CUBLAS_COMPUTE_32F_FAST_16F: return narrowed(TL_EMU_F16, x);
    case CUBLAS_COMPUTE_32F_FAST_16BF: return narrowed(TL_EMU_BF16, x);
    default: return x;
    }
}

/* ---- GEMM ---- */

typedef struct matrix {
    CUdeviceptr address;
    cudaDataType type;
    int rows, columns, leading; /* as it is stored */
} matrix;

typedef struct gemm {
    matrix a, b, c;
    bool transpose_a, transpose_b;
    int k;
    cublasComputeType_t compute;
    cudaDataType scale; /* the type of alpha, beta and the sums */
    double alpha, beta;
} gemm;

static const struct {
    cublasComputeType_t compute;
    cudaDataType scale, input, output;
} combinations[] = {
    {CUBLAS_COMPUTE_16F, CUDA_R_16F, CUDA_R_16F, CUDA_R_16F},
    {CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_16F, CUDA_R_16F},
    {CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_16F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_16BF, CUDA_R_16BF},
    {CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_16BF, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F_FAST_16F, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F_FAST_16BF, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_64F, CUDA_R_64F, CUDA_R_64F, CUDA_R_64F},
};

/* The pedantic types are the plain ones, except that no math mode affects them. */
static cublasComputeType_t effective_compute(const gemm *g, cublasMath_t math)
{
    switch (g->compute) {
    case CUBLAS_COMPUTE_16F_PEDANTIC: return CUBLAS_COMPUTE_16F;
    case CUBLAS_COMPUTE_32F_PEDANTIC: return CUBLAS_COMPUTE_32F;
    case CUBLAS_COMPUTE_64F_PEDANTIC: return CUBLAS_COMPUTE_64F;
    default: break;
    }
    bool tf32 =
        (math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_TF32_TENSOR_OP_MATH &&
        g->compute == CUBLAS_COMPUTE_32F && g->a.type == CUDA_R_32F;
    return tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : g->compute;
}

static bool find_scale_type(gemm *g)
{
    for (size_t i = 0; i < sizeof combinations / sizeof *combinations; i++) {
        if (combinations[i].compute == g->compute && combinations[i].input == g->a.type &&
            combinations[i].input == g->b.type && combinations[i].output == g->c.type) {
            g->scale = combinations[i].scale;
            return true;
        }
    }
    return false;
}

static CUresult locate(const matrix *m, const char *name, void **data)
{
    size_t size = element_bytes(m->type);
    size_t bytes = ((size_t)(m->columns - 1) * m->leading + m->rows) * size;
    *data = tl_emu_resolve(m->address, bytes);
    if (!*data)
        return tl_emu_report(CUDA_ERROR_ILLEGAL_ADDRESS,
                             "cuBLAS GEMM: out of bounds: %s spans %zu bytes, which no device "
                             "buffer holds",
                             name, bytes);
    if (m->address % size)
        return tl_emu_report(CUDA_ERROR_MISALIGNED_ADDRESS, "cuBLAS GEMM: %s is misaligned", name);
    return CUDA_SUCCESS;
}

/* Widens an operand into vectors along k, which are its stored columns or else its rows. */
static CUresult unpack(const gemm *g, const matrix *m, const char *name, bool k_is_down,
                       double *vectors)
{
    void *data;
    CUresult result = locate(m, name, &data);
    if (result != CUDA_SUCCESS)
        return result;
    for (size_t column = 0; column < (size_t)m->columns; column++)
        for (size_t row = 0; row < (size_t)m->rows; row++)
            vectors[k_is_down ? column * g->k + row : row * g->k + column] =
                as_input(g->compute, load(m->type, data, column * m->leading + row));
    return CUDA_SUCCESS;
}

static void multiply(const gemm *g, size_t k, const double *a, const double *b, void *c)
{
    for (size_t column = 0; column < (size_t)g->c.columns; column++) {
        for (size_t row = 0; row < (size_t)g->c.rows; row++) {
            double sum = 0;
            for (size_t i = 0; i < k; i++)
                sum += a[row * k + i] * b[column * k + i];
            size_t at = column * g->c.leading + row;
            double x = g->alpha * rounded_to(g->scale, sum);
            if (g->beta != 0)
                x += g->beta * load(g->c.type, c, at);
            store(g->c.type, c, at, rounded_to(g->scale, x));
        }
    }
}

static CUresult run_gemm(void *data)
{
    const gemm *g = data;
    size_t k = g->alpha == 0 ? 0 : g->k; /* as in BLAS, A and B are then not read */
    double *a = calloc(((size_t)g->c.rows + g->c.columns) * k + 1, sizeof *a);
    if (!a)
        return CUDA_ERROR_OUT_OF_MEMORY;
    double *b = a + g->c.rows * k;
    void *c;
    CUresult result = locate(&g->c, "C", &c);
    if (result == CUDA_SUCCESS && k)
        result = unpack(g, &g->a, "A", g->transpose_a, a);
    if (result == CUDA_SUCCESS && k)
        result = unpack(g, &g->b, "B", !g->transpose_b, b);
    if (result == CUDA_SUCCESS)
        multiply(g, k, a, b, c);
    free(a);
    return result;
}

static bool is_operation(cublasOperation_t op)
{
    return op == CUBLAS_OP_N || op == CUBLAS_OP_T || op == CUBLAS_OP_C;
}

static bool is_valid(const matrix *m)
{
    return m->rows >= 0 && m->columns >= 0 && m->leading >= m->rows && m->leading >= 1;
}

/* An operand that is rows by columns once the operation has been applied. */
static matrix operand(const void *data, cudaDataType type, cublasOperation_t op, int rows,
                      int columns, int leading)
{
    bool plain = op == CUBLAS_OP_N;
    return (matrix){(uintptr_t)data, type, plain ? rows : columns, plain ? columns : rows, leading};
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
    gemm g = {.a = operand(A, Atype, transa, m, k, lda),
              .b = operand(B, Btype, transb, k, n, ldb),
              .c = operand(C, Ctype, CUBLAS_OP_N, m, n, ldc),
              .transpose_a = transa != CUBLAS_OP_N,
              .transpose_b = transb != CUBLAS_OP_N,
              .k = k,
              .compute = computeType};
    if (!is_operation(transa) || !is_operation(transb) || !is_valid(&g.a) || !is_valid(&g.b) ||
        !is_valid(&g.c) || !alpha || !beta)
        return CUBLAS_STATUS_INVALID_VALUE;
    g.compute = effective_compute(&g, handle->math);
    if (!find_scale_type(&g))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (!m || !n)
        return CUBLAS_STATUS_SUCCESS;
    g.alpha = load(g.scale, alpha, 0);
    g.beta = load(g.scale, beta, 0);

    if (cuCtxPushCurrent(handle->context) != CUDA_SUCCESS)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    CUresult result = tl_emu_submit(handle->stream, run_gemm, &g, sizeof g);
    cuCtxPopCurrent(NULL);
    return result == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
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

#define STATUS(code, text) [code] = {#code, text}

static const struct status {
    const char *name, *text;
} statuses[] = {
    STATUS(CUBLAS_STATUS_SUCCESS, "success"),
    STATUS(CUBLAS_STATUS_NOT_INITIALIZED, "there is no handle or no device"),
    STATUS(CUBLAS_STATUS_ALLOC_FAILED, "out of memory"),
    STATUS(CUBLAS_STATUS_INVALID_VALUE, "an argument is out of range"),
    STATUS(CUBLAS_STATUS_EXECUTION_FAILED, "the work could not be queued"),
    STATUS(CUBLAS_STATUS_NOT_SUPPORTED, "these types do not go together"),
};

static struct status describe(cublasStatus_t status)
{
    if ((size_t)status < sizeof statuses / sizeof *statuses && statuses[status].name)
        return statuses[status];
    return (struct status){"<unknown>", "an unknown status"};
}

const char *cublasGetStatusName(cublasStatus_t status)
{
    return describe(status).name;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return describe(status).text;
}
