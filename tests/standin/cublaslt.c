/* libcublasLt.so.13: the calls that tenlo and its benchmarks make. As in the real library, a
 * descriptor takes any value of the right size, and the heuristic and the product do the judging.
 * The heuristic proposes first whatever a careless caller would regret. */
#include "gemm.h"

#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { A, B, C, D, MATRICES };
enum { WORKSPACE_ALIGNMENT = 256, VECTOR_BYTES = 16 };

struct cublasLtContext {
    CUcontext context;
};

/* ---- Descriptors, which live in the header's opaque structures ---- */

typedef struct __attribute__((may_alias)) layout {
    uint32_t type;
    int32_t order, batch;
    uint64_t rows, columns;
    int64_t leading, batch_stride;
} layout;

typedef struct __attribute__((may_alias)) operation {
    int32_t compute, scale, a_op, b_op;
    uint32_t epilogue;
    CUdeviceptr bias;
} operation;

typedef struct __attribute__((may_alias)) preference {
    uint64_t workspace_bytes;
    uint32_t schemes, alignments[MATRICES];
} preference;

typedef struct attribute {
    int name;
    size_t offset, bytes;
} attribute;

#define ATTRIBUTE(name, type, field)                                                               \
    {                                                                                              \
        CUBLASLT_##name, offsetof(type, field), sizeof((type){0}.field)                            \
    }

static const attribute layout_attributes[] = {
    ATTRIBUTE(MATRIX_LAYOUT_ORDER, layout, order),
    ATTRIBUTE(MATRIX_LAYOUT_BATCH_COUNT, layout, batch),
    ATTRIBUTE(MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout, batch_stride),
};

static const attribute operation_attributes[] = {
    ATTRIBUTE(MATMUL_DESC_TRANSA, operation, a_op),
    ATTRIBUTE(MATMUL_DESC_TRANSB, operation, b_op),
    ATTRIBUTE(MATMUL_DESC_EPILOGUE, operation, epilogue),
    ATTRIBUTE(MATMUL_DESC_BIAS_POINTER, operation, bias),
};

static const attribute preference_attributes[] = {
    ATTRIBUTE(MATMUL_PREF_MAX_WORKSPACE_BYTES, preference, workspace_bytes),
    ATTRIBUTE(MATMUL_PREF_REDUCTION_SCHEME_MASK, preference, schemes),
    ATTRIBUTE(MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, preference, alignments[A]),
    ATTRIBUTE(MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, preference, alignments[B]),
    ATTRIBUTE(MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, preference, alignments[C]),
    ATTRIBUTE(MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, preference, alignments[D]),
};

static cublasStatus_t not_modelled(const char *what, int which)
{
    tl_emu_report(CUDA_ERROR_NOT_SUPPORTED, "cuBLASLt: the stand-in lacks %s %d", what, which);
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

static cublasStatus_t set(void *descriptor, const attribute *known, int count, int name,
                          const void *value, size_t bytes)
{
    for (int i = 0; i < count; i++) {
        if (known[i].name != name)
            continue;
        if (!descriptor || !value || bytes != known[i].bytes)
            return CUBLAS_STATUS_INVALID_VALUE;
        memcpy((char *)descriptor + known[i].offset, value, bytes);
        return CUBLAS_STATUS_SUCCESS;
    }
    return not_modelled("attribute", name);
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matLayout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t ld)
{
    if (size < sizeof *matLayout)
        return CUBLAS_STATUS_ALLOC_FAILED;
    *(layout *)matLayout = (layout){type, CUBLASLT_ORDER_COL, 1, rows, cols, ld, 0};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes)
{
    return set(matLayout, layout_attributes, COUNT(layout_attributes), attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmulDesc, size_t size,
                                               cublasComputeType_t computeType,
                                               cudaDataType_t scaleType)
{
    if (size < sizeof *matmulDesc)
        return CUBLAS_STATUS_ALLOC_FAILED;
    *(operation *)matmulDesc =
        (operation){computeType, scaleType, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    return set(matmulDesc, operation_attributes, COUNT(operation_attributes), attr, buf,
               sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref, size_t size)
{
    if (size < sizeof *pref)
        return CUBLAS_STATUS_ALLOC_FAILED;
    *(preference *)pref = (preference){0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    return set(pref, preference_attributes, COUNT(preference_attributes), attr, buf, sizeInBytes);
}

/* ---- The product that descriptors describe ---- */

static cublasStatus_t read_epilogue(const operation *op, tl_emu_gemm *g)
{
    uint32_t activation = op->epilogue & ~CUBLASLT_EPILOGUE_BIAS;
    g->relu = activation == CUBLASLT_EPILOGUE_RELU;
    g->gelu = activation == CUBLASLT_EPILOGUE_GELU;
    g->bias = op->epilogue & CUBLASLT_EPILOGUE_BIAS ? op->bias : 0;
    bool is_known = g->relu || g->gelu || op->epilogue == CUBLASLT_EPILOGUE_BIAS ||
                    op->epilogue == CUBLASLT_EPILOGUE_DEFAULT;
    return is_known ? CUBLAS_STATUS_SUCCESS : not_modelled("epilogue", (int)op->epilogue);
}

static cublasStatus_t read_product(const operation *op, const cublasLtMatrixLayout_t *layouts,
                                   tl_emu_gemm *g)
{
    if (!op || !layouts[A] || !layouts[B] || !layouts[C] || !layouts[D])
        return CUBLAS_STATUS_INVALID_VALUE;
    *g = (tl_emu_gemm){.a_op = op->a_op,
                       .b_op = op->b_op,
                       .batch = ((const layout *)layouts[D])->batch,
                       .compute = op->compute};
    tl_emu_matrix *matrices[] = {&g->a, &g->b, &g->c, &g->d};
    for (int i = A; i <= D; i++) {
        const layout *l = (const layout *)layouts[i];
        if (l->batch != g->batch)
            return CUBLAS_STATUS_INVALID_VALUE;
        if (l->order != CUBLASLT_ORDER_COL) /* with which the real one has no epilogues */
            return not_modelled("order", l->order);
        if (l->rows > INT32_MAX || l->columns > INT32_MAX)
            return CUBLAS_STATUS_NOT_SUPPORTED;
        *matrices[i] = (tl_emu_matrix){
            0, l->type, (int64_t)l->rows, (int64_t)l->columns, l->leading, l->batch_stride};
    }
    cublasStatus_t status = tl_emu_gemm_check(g);
    if (!status && op->scale != (int32_t)g->scale)
        status = CUBLAS_STATUS_INVALID_VALUE;
    return status ? status : read_epilogue(op, g);
}

/* ---- Algorithms ---- */

typedef struct algorithm {
    uint32_t alignment; /* of the matrices' addresses; their strides and the bias need up to 16 */
    uint32_t tile, splits, scheme;
    size_t workspace_bytes;
} algorithm;

static const algorithm algorithms[] = {
    {256, CUBLASLT_MATMUL_TILE_128x256, 1, CUBLASLT_REDUCTION_SCHEME_NONE, 0},
    {1, CUBLASLT_MATMUL_TILE_64x64, 2, CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE, 1024},
    {16, CUBLASLT_MATMUL_TILE_128x128, 2, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 1 << 16},
    {16, CUBLASLT_MATMUL_TILE_128x128, 1, CUBLASLT_REDUCTION_SCHEME_NONE, 0},
    {1, CUBLASLT_MATMUL_TILE_64x64, 1, CUBLASLT_REDUCTION_SCHEME_NONE, 0},
};

enum { ALGORITHM_MARK = 0x416c676f };

static const algorithm *algorithm_in(const cublasLtMatmulAlgo_t *algo)
{
    bool is_valid = algo && algo->data[0] == ALGORITHM_MARK && algo->data[1] < COUNT(algorithms);
    return is_valid ? &algorithms[algo->data[1]] : NULL;
}

/* `addresses` may be anything with the alignment of each matrix. */
static bool is_aligned(const algorithm *how, const tl_emu_gemm *g, const uint64_t *addresses)
{
    const tl_emu_matrix *matrices[] = {&g->a, &g->b, &g->c, &g->d};
    uint64_t vector = how->alignment < VECTOR_BYTES ? how->alignment : VECTOR_BYTES;
    for (int i = A; i <= D; i++) {
        int64_t strides = matrices[i]->leading | (g->batch > 1 ? matrices[i]->batch_stride : 0);
        if (addresses[i] % how->alignment ||
            strides * tl_emu_element_bytes(matrices[i]->type) % vector)
            return false;
    }
    return g->bias % vector == 0;
}

/* The real heuristic may succeed and propose nothing. */
static bool is_told_to_refuse(void)
{
    const char *mood = getenv("TENLO_STANDIN_CUBLASLT");
    return mood && strcmp(mood, "refuse") == 0;
}

static int propose(const tl_emu_gemm *g, const preference *wish, int most,
                   cublasLtMatmulHeuristicResult_t *results)
{
    const uint32_t *least = wish->alignments;
    int count = 0;
    for (int i = 0; i < COUNT(algorithms) && count < most; i++) {
        const algorithm *how = &algorithms[i];
        if (is_aligned(how, g, (uint64_t[]){least[A], least[B], least[C], least[D]}) &&
            how->workspace_bytes <= wish->workspace_bytes && !(how->scheme & ~wish->schemes))
            results[count++] = (cublasLtMatmulHeuristicResult_t){
                {{ALGORITHM_MARK, (uint64_t)i}}, how->workspace_bytes, .wavesCount = 1};
    }
    return count;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t pref, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount)
{
    if (!lightHandle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!pref || requestedAlgoCount <= 0 || !heuristicResultsArray || !returnAlgoCount)
        return CUBLAS_STATUS_INVALID_VALUE;
    tl_emu_gemm g;
    cublasStatus_t status = read_product(
        (operation *)operationDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}, &g);
    *returnAlgoCount =
        status || is_told_to_refuse()
            ? 0
            : propose(&g, (preference *)pref, requestedAlgoCount, heuristicResultsArray);
    return status;
}

static cublasStatus_t answer(const void *value, size_t bytes, void *buffer, size_t room,
                             size_t *written)
{
    if (room ? !buffer || room != bytes : !written)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (room)
        memcpy(buffer, value, bytes);
    if (written)
        *written = bytes;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attr,
                                                    void *buf, size_t sizeInBytes,
                                                    size_t *sizeWritten)
{
    const algorithm *how = algorithm_in(algo);
    if (!how)
        return CUBLAS_STATUS_INVALID_VALUE;
    const uint32_t values[] = {[CUBLASLT_ALGO_CONFIG_ID] = (uint32_t)(how - algorithms),
                               [CUBLASLT_ALGO_CONFIG_TILE_ID] = how->tile,
                               [CUBLASLT_ALGO_CONFIG_SPLITK_NUM] = how->splits,
                               [CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME] = how->scheme};
    return attr < COUNT(values)
               ? answer(&values[attr], sizeof *values, buf, sizeInBytes, sizeWritten)
               : not_modelled("attribute", attr);
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                 cublasLtMatmulAlgoCapAttributes_t attr, void *buf,
                                                 size_t sizeInBytes, size_t *sizeWritten)
{
    if (!algorithm_in(algo))
        return CUBLAS_STATUS_INVALID_VALUE;
    uint64_t flags = CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA;
    return attr == CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS
               ? answer(&flags, sizeof flags, buf, sizeInBytes, sizeWritten)
               : not_modelled("attribute", attr);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t Adesc,
                              const void *b, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *c, cublasLtMatrixLayout_t Cdesc, void *d,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream)
{
    if (!lightHandle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    tl_emu_gemm g;
    const operation *op = (operation *)computeDesc;
    cublasStatus_t status =
        read_product(op, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}, &g);
    if (status)
        return status;
    const algorithm *how = algo ? algorithm_in(algo) : &algorithms[COUNT(algorithms) - 1];
    g.workspace = (uintptr_t)workspace;
    if (!how || !alpha || !beta || !a || !b || !d ||
        (op->epilogue & CUBLASLT_EPILOGUE_BIAS && !g.bias) ||
        workspaceSizeInBytes < how->workspace_bytes || g.workspace % WORKSPACE_ALIGNMENT ||
        (workspaceSizeInBytes && !workspace))
        return CUBLAS_STATUS_INVALID_VALUE;
    g.a.address = (uintptr_t)a;
    g.b.address = (uintptr_t)b;
    g.c.address = (uintptr_t)c;
    g.d.address = (uintptr_t)d;
    if (!is_aligned(how, &g, (uint64_t[]){g.a.address, g.b.address, g.c.address, g.d.address}))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    g.workspace_bytes = how->workspace_bytes;
    g.rounds_halves = how->scheme == CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
    return tl_emu_gemm_submit(lightHandle->context, stream, &g, alpha, beta);
}

/* ---- Handles and names ---- */

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    CUcontext context;
    if (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *lightHandle = malloc(sizeof **lightHandle);
    if (*lightHandle)
        (*lightHandle)->context = context;
    else
        cuDevicePrimaryCtxRelease(0);
    return *lightHandle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle)
{
    if (!lightHandle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    free(lightHandle);
    cuDevicePrimaryCtxRelease(0);
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion(void)
{
    return CUBLAS_VERSION;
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
    STATUS(CUBLAS_STATUS_NOT_SUPPORTED, "that is not supported"),
};

static struct status describe(cublasStatus_t status)
{
    if ((size_t)status < sizeof statuses / sizeof *statuses && statuses[status].name)
        return statuses[status];
    return (struct status){"<unknown>", "an unknown status"};
}

const char *cublasLtGetStatusName(cublasStatus_t status)
{
    return describe(status).name;
}

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return describe(status).text;
}
