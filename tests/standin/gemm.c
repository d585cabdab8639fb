/* Sums are exact to double precision, and rounded once to the compute type. */
#include "gemm.h"

#include "narrow.h"

#include <stdlib.h>
#include <string.h>

/* ---- Elements ---- */

size_t tl_emu_element_bytes(cudaDataType type)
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
    union {
        double wide;
        float single;
        uint16_t half;
    } element;
    store(type, &element, 0, x);
    return load(type, &element, 0);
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

/* ---- Checking ---- */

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

static cublasComputeType_t without_pedantry(cublasComputeType_t compute)
{
    switch (compute) {
    case CUBLAS_COMPUTE_16F_PEDANTIC: return CUBLAS_COMPUTE_16F;
    case CUBLAS_COMPUTE_32F_PEDANTIC: return CUBLAS_COMPUTE_32F;
    case CUBLAS_COMPUTE_64F_PEDANTIC: return CUBLAS_COMPUTE_64F;
    default: return compute;
    }
}

static int64_t depth_of(const tl_emu_gemm *g)
{
    return g->a_op == CUBLAS_OP_N ? g->a.columns : g->a.rows;
}

static bool has_shape(const tl_emu_matrix *m, cublasOperation_t op, int64_t rows, int64_t columns)
{
    bool plain = op == CUBLAS_OP_N;
    return (plain || op == CUBLAS_OP_T || op == CUBLAS_OP_C) && rows >= 0 && columns >= 0 &&
           m->rows == (plain ? rows : columns) && m->columns == (plain ? columns : rows) &&
           m->leading >= m->rows && m->leading >= 1;
}

cublasStatus_t tl_emu_gemm_check(tl_emu_gemm *g)
{
    int64_t m = g->d.rows, n = g->d.columns, k = depth_of(g);
    if (!has_shape(&g->a, g->a_op, m, k) || !has_shape(&g->b, g->b_op, k, n) ||
        !has_shape(&g->c, CUBLAS_OP_N, m, n) || !has_shape(&g->d, CUBLAS_OP_N, m, n) ||
        g->batch < 0)
        return CUBLAS_STATUS_INVALID_VALUE;
    g->compute = without_pedantry(g->compute);
    for (size_t i = 0; i < sizeof combinations / sizeof *combinations; i++) {
        if (combinations[i].compute == g->compute && combinations[i].input == g->a.type &&
            combinations[i].input == g->b.type && combinations[i].output == g->c.type &&
            combinations[i].output == g->d.type) {
            g->scale = combinations[i].scale;
            return CUBLAS_STATUS_SUCCESS;
        }
    }
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

/* ---- Running ---- */

/* One matrix of the batch. Does nothing once there is a fault. */
static void *locate(tl_emu_matrix m, int which, const char *name, CUresult *fault)
{
    size_t size = tl_emu_element_bytes(m.type);
    size_t bytes = (size_t)((m.columns - 1) * m.leading + m.rows) * size;
    void *data = tl_emu_resolve(m.address + (size_t)(which * m.batch_stride) * size, bytes);
    if (!*fault && !data)
        *fault = tl_emu_report(CUDA_ERROR_ILLEGAL_ADDRESS,
                               "cuBLAS GEMM: out of bounds: %s spans %zu bytes, which no device "
                               "buffer holds",
                               name, bytes);
    if (!*fault && m.address % size)
        *fault =
            tl_emu_report(CUDA_ERROR_MISALIGNED_ADDRESS, "cuBLAS GEMM: %s is misaligned", name);
    return data;
}

/* Widens an operand into vectors along k, which are its stored columns or else its rows. */
static void unpack(const tl_emu_gemm *g, const tl_emu_matrix *m, const void *data, bool k_is_down,
                   double *vectors)
{
    int64_t k = depth_of(g);
    for (int64_t column = 0; column < m->columns; column++)
        for (int64_t row = 0; row < m->rows; row++)
            vectors[k_is_down ? column * k + row : row * k + column] =
                as_input(g->compute, load(m->type, data, column * m->leading + row));
}

static double dot(const double *a, const double *b, int64_t first, int64_t end)
{
    double sum = 0;
    for (int64_t i = first; i < end; i++)
        sum += a[i] * b[i];
    return sum;
}

static double sum_of(const tl_emu_gemm *g, const double *a, const double *b, int64_t k)
{
    if (g->rounds_halves)
        return rounded_to(g->d.type, dot(a, b, 0, k / 2)) +
               rounded_to(g->d.type, dot(a, b, k / 2, k));
    return rounded_to(g->scale, dot(a, b, 0, k));
}

/* Nothing promises that ReLU keeps a NaN, so here it does not. */
static double activate(const tl_emu_gemm *g, double x)
{
    if (g->gelu)
        return 0.5 * x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    return g->relu && !(x > 0) ? 0 : x;
}

/* `a` has room for both operands. As in BLAS, they are not read if alpha is 0. */
static CUresult multiply(const tl_emu_gemm *g, int which, int64_t k, double *a)
{
    CUresult fault = CUDA_SUCCESS;
    tl_emu_matrix vector = {g->bias, g->d.type, g->d.rows, .columns = 1};
    void *d = locate(g->d, which, g->d.address == g->c.address ? "C" : "D", &fault);
    const void *c = g->beta != 0 ? locate(g->c, which, "C", &fault) : NULL;
    const void *bias = g->bias ? locate(vector, 0, "the bias", &fault) : NULL;
    const void *stored_a = k ? locate(g->a, which, "A", &fault) : NULL;
    const void *stored_b = k ? locate(g->b, which, "B", &fault) : NULL;
    if (fault)
        return fault;
    double *b = a + g->d.rows * k;
    if (k) {
        unpack(g, &g->a, stored_a, g->a_op != CUBLAS_OP_N, a);
        unpack(g, &g->b, stored_b, g->b_op == CUBLAS_OP_N, b);
    }
    for (int64_t column = 0; column < g->d.columns; column++) {
        for (int64_t row = 0; row < g->d.rows; row++) {
            double x = g->alpha * sum_of(g, a + row * k, b + column * k, k);
            if (c)
                x += g->beta * load(g->c.type, c, column * g->c.leading + row);
            if (bias)
                x += load(g->d.type, bias, row);
            store(g->d.type, d, column * g->d.leading + row, rounded_to(g->scale, activate(g, x)));
        }
    }
    return CUDA_SUCCESS;
}

static CUresult run(void *data)
{
    const tl_emu_gemm *g = data;
    if (g->workspace_bytes) {
        void *workspace = tl_emu_resolve(g->workspace, g->workspace_bytes);
        if (!workspace)
            return tl_emu_report(
                CUDA_ERROR_ILLEGAL_ADDRESS,
                "cuBLAS GEMM: out of bounds: no device buffer holds the workspace");
        memset(workspace, TL_EMU_NAN_BYTE, g->workspace_bytes);
    }
    int64_t k = g->alpha == 0 ? 0 : depth_of(g);
    double *operands = calloc((size_t)((g->d.rows + g->d.columns) * k + 1), sizeof *operands);
    CUresult result = operands ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    for (int which = 0; !result && which < g->batch; which++)
        result = multiply(g, which, k, operands);
    free(operands);
    return result;
}

cublasStatus_t tl_emu_gemm_submit(CUcontext context, CUstream stream, tl_emu_gemm *g,
                                  const void *alpha, const void *beta)
{
    if (!g->d.rows || !g->d.columns)
        return CUBLAS_STATUS_SUCCESS;
    g->alpha = load(g->scale, alpha, 0);
    g->beta = load(g->scale, beta, 0);
    if (cuCtxPushCurrent(context) != CUDA_SUCCESS)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    CUresult result = tl_emu_submit(stream, run, g, sizeof *g);
    cuCtxPopCurrent(NULL);
    return result == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
