/* cuBLASLt is column-major, and has no epilogue for a row-major result. So it sees each of our
 * matrices transposed, and computes d' = b' a': our b is its A, and our a its B. */
#include "runtime/cuda/cublaslt.h"

#include "runtime/cuda/api.h"
#include "runtime/cuda/nvtx.h"
#include "support/error.h"
#include "support/heap.h"
#include "support/integer.h"
#include "support/library.h"
#include "support/vec.h"

#include <cublasLt.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>

/* The Init functions are what the header's inline ones call. They allocate nothing. */
#define FUNCTIONS(X)                                                                               \
    X(cublasLtGetVersion)                                                                          \
    X(cublasLtGetStatusString)                                                                     \
    X(cublasLtCreate)                                                                              \
    X(cublasLtDestroy)                                                                             \
    X(cublasLtMatmulDescInit_internal)                                                             \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatrixLayoutInit_internal)                                                           \
    X(cublasLtMatrixLayoutSetAttribute)                                                            \
    X(cublasLtMatmulPreferenceInit_internal)                                                       \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmul)

typedef struct library_api {
    FUNCTIONS(TL_IMPORT_FIELD)
} library_api;

#define IMPORT(function) TL_IMPORT(library_api, function)
static const tl_import imports[] = {FUNCTIONS(IMPORT)};

static library_api lt;
static bool is_loaded;

/* Every argument has it, so the choice of an algorithm need not depend on an address. */
enum { ARGUMENT_ALIGNMENT = 16 };

struct tl_cublaslt {
    const tl_plan *plan;
    cublasLtHandle_t handle;
    cublasLtMatmulAlgo_t algorithms[]; /* by kernel, if the sizes are fixed */
};

/* ---- Loading ---- */

static void load(void)
{
    is_loaded = tl_cuda_toolkit_load("libcublasLt", imports, TL_COUNT(imports), &lt);
}

tl_status tl_cublaslt_version(size_t *version)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!is_loaded)
        return tl_fail(TL_ERR_DEVICE, "cuBLASLt was not found: put libcublasLt.so.13 or .12 on the "
                                      "library path, or set CUDA_HOME to the CUDA toolkit");
    *version = lt.cublasLtGetVersion();
    return TL_OK;
}

/* ---- Describing a product ---- */

enum { A, B, C, D, MATRICES }; /* the library's */

typedef struct description {
    cublasStatus_t status; /* the first failure */
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t layouts[MATRICES];
    const tl_plan_matrix *matrices[MATRICES];
    int64_t offsets[MATRICES]; /* in bytes */
    uint32_t alignments[MATRICES];
} description;

#define TRY(d, function, ...) ((d)->status = (d)->status ? (d)->status : lt.function(__VA_ARGS__))
#define SET(d, kind, object, attribute, type, value)                                               \
    TRY(d, cublasLt##kind##SetAttribute, object, attribute, &(type){value}, sizeof(type))

static cudaDataType data_type(tl_dtype dtype)
{
    static const cudaDataType types[] = {[TL_F16] = CUDA_R_16F,
                                         [TL_BF16] = CUDA_R_16BF,
                                         [TL_F32] = CUDA_R_32F,
                                         [TL_F64] = CUDA_R_64F};
    return types[dtype];
}

static void describe_matrix(description *d, const tl_plan_product *p, const int64_t *sizes,
                            int which, tl_size rows, tl_size columns)
{
    const tl_plan_matrix *m = d->matrices[which];
    tl_dtype dtype = which < C ? p->operand_type : p->result_type;
    int64_t bytes = (int64_t)tl_dtype_size(dtype), batch_stride = sizes[m->batch_stride];
    cublasLtMatrixLayout_t layout = &d->layouts[which];
    TRY(d, cublasLtMatrixLayoutInit_internal, layout, sizeof *layout, data_type(dtype),
        (uint64_t)sizes[m->transposed ? rows : columns],
        (uint64_t)sizes[m->transposed ? columns : rows], sizes[m->row_stride]);
    SET(d, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t,
        (int32_t)sizes[p->batch]);
    SET(d, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
        batch_stride);
    d->offsets[which] = sizes[m->offset] * bytes;
    d->alignments[which] =
        (uint32_t)tl_gcd(tl_gcd(ARGUMENT_ALIGNMENT, d->offsets[which]), batch_stride * bytes);
}

static description describe(const tl_plan_product *p, const int64_t *sizes, const void *bias)
{
    description d = {.matrices = {&p->b, &p->a, p->beta != 0 ? &p->c : &p->d, &p->d}};
    describe_matrix(&d, p, sizes, A, p->k, p->n);
    describe_matrix(&d, p, sizes, B, p->m, p->k);
    describe_matrix(&d, p, sizes, C, p->m, p->n);
    describe_matrix(&d, p, sizes, D, p->m, p->n);

    bool wide = p->operand_type == TL_F64;
    TRY(&d, cublasLtMatmulDescInit_internal, &d.operation, sizeof d.operation,
        wide      ? CUBLAS_COMPUTE_64F
        : p->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                  : CUBLAS_COMPUTE_32F,
        wide ? CUDA_R_64F : CUDA_R_32F);
    SET(&d, MatmulDesc, &d.operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
        p->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    SET(&d, MatmulDesc, &d.operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
        p->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    uint32_t epilogue = (p->bias >= 0 ? CUBLASLT_EPILOGUE_BIAS : 0) |
                        (p->relu ? CUBLASLT_EPILOGUE_RELU : 0) |
                        (p->gelu ? CUBLASLT_EPILOGUE_GELU : 0);
    SET(&d, MatmulDesc, &d.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
        epilogue ? epilogue : CUBLASLT_EPILOGUE_DEFAULT);
    if (p->bias >= 0)
        SET(&d, MatmulDesc, &d.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void *, bias);
    return d;
}

static tl_status refuse(const tl_plan_kernel *kernel, const int64_t *sizes, tl_status status,
                        const char *reason)
{
    const tl_plan_product *p = kernel->product;
    return tl_fail(status,
                   "kernel %s: cuBLASLt cannot multiply %" PRId64 " of %s[%" PRId64 ", %" PRId64
                   "] by [%" PRId64 ", %" PRId64 "]: %s",
                   kernel->name, sizes[p->batch], tl_dtype_name(p->operand_type), sizes[p->m],
                   sizes[p->k], sizes[p->k], sizes[p->n], reason);
}

static tl_status outcome(const tl_plan_kernel *kernel, const int64_t *sizes, cublasStatus_t status)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return TL_OK;
    bool is_beyond = status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH;
    return refuse(kernel, sizes, is_beyond ? TL_ERR_UNSUPPORTED : TL_ERR_DEVICE,
                  lt.cublasLtGetStatusString(status));
}

/* ---- Choosing an algorithm ---- */

/* The one in the product's place among the heuristic's proposals, or else the last. */
static tl_status choose(const tl_cublaslt *library, const tl_plan_kernel *kernel,
                        const int64_t *sizes, cublasLtMatmulAlgo_t *algorithm)
{
    const tl_plan_product *p = kernel->product;
    if (tl_max64(tl_max64(sizes[p->batch], sizes[p->k]), tl_max64(sizes[p->m], sizes[p->n])) >
        INT32_MAX)
        return refuse(kernel, sizes, TL_ERR_UNSUPPORTED, "its sizes have 32 bits");
    /* The heuristic looks only at the alignment of the bias. */
    description d = describe(p, sizes, (const void *)ARGUMENT_ALIGNMENT);
    cublasLtMatmulPreferenceOpaque_t wish;
    TRY(&d, cublasLtMatmulPreferenceInit_internal, &wish, sizeof wish);
    SET(&d, MatmulPreference, &wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
        p->workspace_bytes);
    for (int i = A; i <= D; i++)
        SET(&d, MatmulPreference, &wish, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, uint32_t,
            d.alignments[i]);
    if (tl_dtype_size(p->result_type) == 2) /* the other schemes round partial sums to 16 bits */
        SET(&d, MatmulPreference, &wish, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);

    cublasLtMatmulHeuristicResult_t proposals[TL_LIBRARY_ALGORITHMS];
    int count = 0, taken = 0;
    TRY(&d, cublasLtMatmulAlgoGetHeuristic, library->handle, &d.operation, &d.layouts[A],
        &d.layouts[B], &d.layouts[C], &d.layouts[D], &wish, TL_COUNT(proposals), proposals, &count);
    for (int i = 0; !d.status && i < count && taken < p->algorithm; i++) {
        if (proposals[i].state == CUBLAS_STATUS_SUCCESS) {
            *algorithm = proposals[i].algo;
            taken++;
        }
    }
    return outcome(kernel, sizes, d.status || taken ? d.status : CUBLAS_STATUS_NOT_SUPPORTED);
}

/* ---- Programs ---- */

tl_status tl_cublaslt_open(const tl_program *program, tl_cublaslt **library)
{
    const tl_plan *plan = &program->plan;
    bool is_needed = false;
    for (int i = 0; i < plan->kernel_count; i++)
        is_needed |= plan->kernels[i].product != NULL;
    if (!is_needed)
        return TL_OK;
    size_t version;
    tl_status status = tl_cublaslt_version(&version);
    if (status)
        return status;
    *library =
        tl_heap_zeroed(1, sizeof **library + plan->kernel_count * sizeof(cublasLtMatmulAlgo_t));
    if (!*library)
        return TL_ERR_MEMORY;
    (*library)->plan = plan;
    cublasLtHandle_t handle;
    cublasStatus_t created = lt.cublasLtCreate(&handle);
    if (created)
        return tl_fail(created == CUBLAS_STATUS_ALLOC_FAILED ? TL_ERR_MEMORY : TL_ERR_DEVICE,
                       "cublasLtCreate failed: %s", lt.cublasLtGetStatusString(created));
    (*library)->handle = handle;
    for (int i = 0; !status && program->sizes && i < plan->kernel_count; i++)
        if (plan->kernels[i].product)
            status =
                choose(*library, &plan->kernels[i], program->sizes, &(*library)->algorithms[i]);
    return status;
}

void tl_cublaslt_close(tl_cublaslt *library)
{
    if (library && library->handle)
        lt.cublasLtDestroy(library->handle);
    tl_heap_free(library);
}

tl_status tl_cublaslt_queue(const tl_cublaslt *library, int kernel, const int64_t *sizes,
                            void *const *arguments, void *stream)
{
    const tl_plan_kernel *which = &library->plan->kernels[kernel];
    const tl_plan_product *p = which->product;
    cublasLtMatmulAlgo_t algorithm = library->algorithms[kernel];
    tl_status status =
        library->plan->symbol_count ? choose(library, which, sizes, &algorithm) : TL_OK;
    if (status)
        return status;

    description d = describe(p, sizes, p->bias >= 0 ? arguments[p->bias] : NULL);
    char *at[MATRICES];
    for (int i = A; i <= D; i++)
        at[i] = (char *)arguments[d.matrices[i]->argument] + d.offsets[i];
    int64_t elements = sizes[p->batch] * sizes[p->m] * sizes[p->n];
    tl_nvtx_mark_written(stream, at[D], (size_t)elements * tl_dtype_size(p->result_type));
    const float narrow[] = {(float)p->alpha, (float)p->beta};
    bool wide = p->operand_type == TL_F64;
    TRY(&d, cublasLtMatmul, library->handle, &d.operation,
        wide ? (const void *)&p->alpha : &narrow[0], at[A], &d.layouts[A], at[B], &d.layouts[B],
        wide ? (const void *)&p->beta : &narrow[1], at[C], &d.layouts[C], at[D], &d.layouts[D],
        &algorithm, arguments[0], p->workspace_bytes, stream);
    return outcome(which, sizes, d.status);
}
