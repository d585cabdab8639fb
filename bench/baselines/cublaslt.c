/* cuBLASLt is column-major, and so sees each of our matrices transposed: c' = b' a'. This shares
 * nothing with the library's own calls to it, so that a fault of those cannot slow the baseline. */
#include "bench/baselines/cublaslt.h"

#include <cublasLt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/baselines/precision.h"
#include "bench/harness/gpu.h"
#include "bench/harness/library.h"
#include "bench/harness/timing.h"

#define FUNCTIONS(X)                                                                               \
    X(cublasLtCreate)                                                                              \
    X(cublasLtDestroy)                                                                             \
    X(cublasLtGetVersion)                                                                          \
    X(cublasLtGetStatusString)                                                                     \
    X(cublasLtMatrixLayoutInit_internal)                                                           \
    X(cublasLtMatrixLayoutSetAttribute)                                                            \
    X(cublasLtMatmulDescInit_internal)                                                             \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatmulPreferenceInit_internal)                                                       \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmulAlgoConfigGetAttribute)                                                        \
    X(cublasLtMatmulAlgoCapGetAttribute)                                                           \
    X(cublasLtMatmul)

enum { PROPOSALS = 16, ROUNDS = 3, MOST_CALLS = 1000 };

struct bench_lt {
    FUNCTIONS(BENCH_FIELD)
    cublasLtHandle_t handle;
    void *workspace;
};

struct bench_lt_plan {
    const bench_lt *lt;
    bench_product product;
    double alpha, beta;
    const void *addend;
    cublasLtMatmulHeuristicResult_t proposals[PROPOSALS];
    int count;
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t a, b, c;
    cublasLtMatmulAlgo_t algorithm;
};

static bool succeeded(const bench_lt *lt, const char *function, cublasStatus_t status)
{
    return !status || tool_fail("%s: %s", function, lt->cublasLtGetStatusString(status));
}

#define CALL(lt, function, ...) succeeded(lt, #function, (lt)->function(__VA_ARGS__))
#define SET(lt, kind, object, attribute, type, value)                                              \
    CALL(lt, cublasLt##kind##SetAttribute, object, CUBLASLT_##attribute, &(type){value},           \
         sizeof(type))
#define SYMBOL(function) BENCH_SYMBOL(*lt, function)

bench_lt *bench_lt_open(const char *file, char *description, size_t capacity)
{
    static const char *const usual[] = {"libcublasLt.so.13", "libcublasLt.so.12",
                                        "/usr/local/cuda/lib64/libcublasLt.so", NULL};
    bench_lt *lt = tool_alloc(1, sizeof *lt);
    const bench_symbol symbols[] = {FUNCTIONS(SYMBOL){0}};
    if (!bench_load(file, usual, symbols) || !CALL(lt, cublasLtCreate, &lt->handle) ||
        !tool_ok(tl_device_alloc(TL_DEVICE_CUDA, BENCH_WORKSPACE_BYTES, &lt->workspace))) {
        bench_lt_close(lt);
        return NULL;
    }
    size_t version = lt->cublasLtGetVersion();
    snprintf(description, capacity, "cuBLASLt %zu.%zu.%zu, tuned, %d MiB of workspace",
             version / 10000, version / 100 % 100, version % 100, BENCH_WORKSPACE_BYTES >> 20);
    return lt;
}

void bench_lt_close(bench_lt *lt)
{
    if (!lt)
        return;
    if (lt->handle)
        lt->cublasLtDestroy(lt->handle);
    tl_device_free(TL_DEVICE_CUDA, lt->workspace);
    free(lt);
}

/* So many rows of that length, as we store them. */
static bool lay_out(const bench_lt *lt, const bench_layer *layer, int64_t rows, int64_t length,
                    cublasLtMatrixLayout_t layout)
{
    cudaDataType type = bench_precision_of(layer->product.dtype, layer->product.tf32).element;
    return CALL(lt, cublasLtMatrixLayoutInit_internal, layout, sizeof *layout, type, length, rows,
                length) &&
           SET(lt, MatrixLayout, layout, MATRIX_LAYOUT_BATCH_COUNT, int32_t, layer->batch) &&
           SET(lt, MatrixLayout, layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
               layer->batch > 1 ? rows * length : 0);
}

static bool describe(const bench_lt *lt, const bench_layer *layer, bench_lt_plan *plan)
{
    static const uint32_t epilogues[][2] = {
        [BENCH_LINEAR] = {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
        [BENCH_RELU] = {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
        [BENCH_TANH_GELU] = {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS}};
    bench_shape s = layer->product.shape;
    bool flip_a = bench_transposes_a(s), flip_b = bench_transposes_b(s);
    bench_precision precision = bench_precision_of(layer->product.dtype, layer->product.tf32);
    cublasLtMatmulDesc_t op = &plan->operation;
    return lay_out(lt, layer, flip_a ? s.k : s.m, bench_a_stride(s), &plan->a) &&
           lay_out(lt, layer, flip_b ? s.n : s.k, bench_b_stride(s), &plan->b) &&
           lay_out(lt, layer, s.m, s.n, &plan->c) &&
           CALL(lt, cublasLtMatmulDescInit_internal, op, sizeof *op, precision.compute,
                precision.scale) &&
           SET(lt, MatmulDesc, op, MATMUL_DESC_TRANSA, int32_t,
               flip_b ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           SET(lt, MatmulDesc, op, MATMUL_DESC_TRANSB, int32_t,
               flip_a ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           SET(lt, MatmulDesc, op, MATMUL_DESC_EPILOGUE, uint32_t,
               epilogues[layer->activation][layer->bias != NULL]) &&
           SET(lt, MatmulDesc, op, MATMUL_DESC_BIAS_POINTER, const void *, layer->bias);
}

/* The default preferences take each matrix to be aligned as an allocation is, which ours are. Sums
 * that are split must be merged in f32, as tenlo's are. */
static bool propose(bench_lt_plan *plan)
{
    const bench_lt *lt = plan->lt;
    cublasLtMatmulPreferenceOpaque_t wish;
    return CALL(lt, cublasLtMatmulPreferenceInit_internal, &wish, sizeof wish) &&
           SET(lt, MatmulPreference, &wish, MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
               BENCH_WORKSPACE_BYTES) &&
           SET(lt, MatmulPreference, &wish, MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
               tl_dtype_size(plan->product.dtype) == 2 ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                                       : CUBLASLT_REDUCTION_SCHEME_MASK) &&
           CALL(lt, cublasLtMatmulAlgoGetHeuristic, lt->handle, &plan->operation, &plan->b,
                &plan->a, &plan->c, &plan->c, &wish, PROPOSALS, plan->proposals, &plan->count);
}

bool bench_lt_queue(const void *plan, void *stream)
{
    bench_lt_plan *p = (bench_lt_plan *)plan; /* descriptors have no const form */
    bench_scalar alpha = bench_scalar_of(p->product.dtype, p->alpha),
                 beta = bench_scalar_of(p->product.dtype, p->beta);
    return CALL(p->lt, cublasLtMatmul, p->lt->handle, &p->operation, &alpha, p->product.b, &p->b,
                p->product.a, &p->a, &beta, p->addend, &p->c, p->product.c, &p->c, &p->algorithm,
                p->lt->workspace, BENCH_WORKSPACE_BYTES, stream);
}

bench_lt_plan *bench_lt_prepare(const bench_lt *lt, const bench_layer *layer)
{
    bench_lt_plan *plan = tool_alloc(1, sizeof *plan);
    *plan = (bench_lt_plan){lt, layer->product, layer->alpha, layer->beta,
                            .addend = layer->addend ? layer->addend : layer->product.c};
    if (describe(lt, layer, plan) && propose(plan) &&
        (plan->count || tool_fail("cuBLASLt proposes no algorithm"))) {
        bench_lt_choose(plan, 0);
        return plan;
    }
    free(plan);
    return NULL;
}

int bench_lt_algorithm_count(const bench_lt_plan *plan)
{
    return plan->count;
}

void bench_lt_choose(bench_lt_plan *plan, int algorithm)
{
    plan->algorithm = plan->proposals[algorithm].algo;
}

/* The first call loads the kernel, and the second sizes the batch. */
double bench_lt_time(bench_lt_plan *plan, int algorithm, double seconds)
{
    bench_lt_choose(plan, algorithm);
    bench_side side = {bench_lt_queue, plan, NULL};
    double once, all;
    if (plan->proposals[algorithm].state || !bench_gpu_time(side, 1, &once) ||
        !bench_gpu_time(side, 1, &once))
        return INFINITY;
    if (once >= seconds)
        return once;
    double calls = ceil(fmin(seconds / once, MOST_CALLS));
    return bench_gpu_time(side, (int64_t)calls, &all) ? all / calls : INFINITY;
}

static void name_winner(const bench_lt_plan *plan, int place, int count, bench_row *row)
{
    const bench_lt *lt = plan->lt;
    int32_t id = -1, tile = -1, splits = -1;
    uint64_t flags = 0;
    size_t written;
    lt->cublasLtMatmulAlgoConfigGetAttribute(&plan->algorithm, CUBLASLT_ALGO_CONFIG_ID, &id,
                                             sizeof id, &written);
    lt->cublasLtMatmulAlgoConfigGetAttribute(&plan->algorithm, CUBLASLT_ALGO_CONFIG_TILE_ID, &tile,
                                             sizeof tile, &written);
    lt->cublasLtMatmulAlgoConfigGetAttribute(&plan->algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
                                             &splits, sizeof splits, &written);
    lt->cublasLtMatmulAlgoCapGetAttribute(&plan->algorithm, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS,
                                          &flags, sizeof flags, &written);
    const char *unit = flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK ? ", tensor cores"
                       : flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA          ? ", plain FMA"
                                                                            : "";
    char *code = tool_format("cuBLASLt algorithm %d of %d (id %d, tile %d, split-K %d%s)", place,
                             count, id, tile, splits, unit);
    bench_row_add_code(row, code);
    free(code);
}

/* In rounds, so that a GPU's changing clock favours none. Returns -1 if none runs. */
static int find_fastest(bench_lt_plan *plan, double seconds)
{
    int count = plan->count;
    double times[PROPOSALS][ROUNDS], least = INFINITY;
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < count; i++)
            times[i][round] = bench_lt_time(plan, i, seconds);
    int best = -1;
    for (int i = 0; i < count; i++) {
        double median = bench_quantile(times[i], ROUNDS, 0.5);
        if (median < least) {
            least = median;
            best = i;
        }
    }
    return best;
}

bench_lt_plan *bench_lt_tune(const bench_lt *lt, const bench_layer *layer, double seconds,
                             bench_row *row)
{
    bench_lt_plan *plan = bench_lt_prepare(lt, layer);
    if (!plan)
        return NULL;
    tool_fail("cuBLASLt proposes no algorithm"); /* unless one fails with a better reason */
    int best = find_fastest(plan, seconds);
    if (best < 0) {
        free(plan);
        return NULL;
    }
    bench_lt_choose(plan, best);
    name_winner(plan, best + 1, plan->count, row);
    return plan;
}
