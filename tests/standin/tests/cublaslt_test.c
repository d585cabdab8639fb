/* The stand-in cuBLASLt, against a literal product:
 *
 *     | 1  2 |   | 1 0 -2 |   | 1  2 0 |
 *     | 3 -4 | x | 0 1  1 | = | 3 -4 -10 |
 */
#include "harness.h"

#include <cublasLt.h>
#include <math.h>

#define assert_blas(call) assert_int_equal(call, CUBLAS_STATUS_SUCCESS)
#define SET(kind, object, attribute, type, value)                                                  \
    assert_blas(                                                                                   \
        cublasLt##kind##SetAttribute(object, CUBLASLT_##attribute, &(type){value}, sizeof(type)))

enum { RESULTS = 6, WORKSPACE_BYTES = 1 << 20 };

static struct fixture {
    cublasLtHandle_t handle;
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t a_layout, b_layout, d_layout;
    cublasLtMatmulPreferenceOpaque_t wish;
    cublasLtMatmulHeuristicResult_t proposals[8];
    char *a, *b, *d, *workspace;
    size_t workspace_bytes;
} f;

static int set_up(void **state)
{
    static const float a[] = {1, 3, 2, -4}, b[] = {1, 0, 0, 1, -2, 1};
    if (open_gpu(state))
        return 1;
    f = (struct fixture){.a = (char *)upload(a, sizeof a),
                         .b = (char *)upload(b, sizeof b),
                         .d = (char *)allocate(sizeof(float[2 * RESULTS])),
                         .workspace = (char *)allocate(WORKSPACE_BYTES),
                         .workspace_bytes = WORKSPACE_BYTES};
    return cublasLtCreate(&f.handle) ||
           cublasLtMatmulDescInit(&f.operation, CUBLAS_COMPUTE_32F, CUDA_R_32F) ||
           cublasLtMatrixLayoutInit(&f.a_layout, CUDA_R_32F, 2, 2, 2) ||
           cublasLtMatrixLayoutInit(&f.b_layout, CUDA_R_32F, 2, 3, 2) ||
           cublasLtMatrixLayoutInit(&f.d_layout, CUDA_R_32F, 2, 3, 2) ||
           cublasLtMatmulPreferenceInit(&f.wish);
}

static int tear_down(void **state)
{
    return cublasLtDestroy(f.handle) || close_gpu(state);
}

static cublasStatus_t multiply(const cublasLtMatmulAlgo_t *algorithm)
{
    static const float one = 1, zero = 0;
    return cublasLtMatmul(f.handle, &f.operation, &one, f.a, &f.a_layout, f.b, &f.b_layout, &zero,
                          f.d, &f.d_layout, f.d, &f.d_layout, algorithm, f.workspace,
                          f.workspace_bytes, NULL);
}

static int propose(void)
{
    int count;
    assert_blas(cublasLtMatmulAlgoGetHeuristic(f.handle, &f.operation, &f.a_layout, &f.b_layout,
                                               &f.d_layout, &f.d_layout, &f.wish, 8, f.proposals,
                                               &count));
    return count;
}

static void assert_result(int matrix, const double expected[RESULTS])
{
    float found[2][RESULTS];
    assert_cuda(cuCtxSynchronize());
    assert_cuda(cuMemcpyDtoH(found, (CUdeviceptr)f.d, sizeof found));
    for (int i = 0; i < RESULTS; i++)
        assert_true(fabs(found[matrix][i] - expected[i]) < 1e-6);
}

static void epilogues_add_the_bias_first(void **state)
{
    (void)state;
    static const float bias[] = {-2, 4};
    static const struct {
        uint32_t epilogue;
        double expected[RESULTS];
    } cases[] = {
        {CUBLASLT_EPILOGUE_DEFAULT, {1, 3, 2, -4, 0, -10}},
        {CUBLASLT_EPILOGUE_BIAS, {-1, 7, 0, 0, -2, -6}},
        {CUBLASLT_EPILOGUE_RELU, {1, 3, 2, 0, 0, 0}},
        {CUBLASLT_EPILOGUE_RELU_BIAS, {0, 7, 0, 0, 0, 0}},
        {CUBLASLT_EPILOGUE_GELU, {0.8411920, 2.9963626, 1.9545977, -0.0000702, 0, 0}},
        {CUBLASLT_EPILOGUE_GELU_BIAS, {-0.1588080, 7, 0, 0, -0.0454023, 0}},
    };
    SET(MatmulDesc, &f.operation, MATMUL_DESC_BIAS_POINTER, CUdeviceptr, upload(bias, sizeof bias));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        SET(MatmulDesc, &f.operation, MATMUL_DESC_EPILOGUE, uint32_t, cases[i].epilogue);
        assert_blas(multiply(NULL));
        assert_result(0, cases[i].expected);
    }
}

static void a_batch_may_share_its_operands(void **state)
{
    (void)state;
    SET(MatrixLayout, &f.d_layout, MATRIX_LAYOUT_BATCH_COUNT, int32_t, 2);
    SET(MatrixLayout, &f.d_layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, RESULTS);
    assert_int_equal(multiply(NULL), CUBLAS_STATUS_INVALID_VALUE);
    SET(MatrixLayout, &f.a_layout, MATRIX_LAYOUT_BATCH_COUNT, int32_t, 2);
    SET(MatrixLayout, &f.b_layout, MATRIX_LAYOUT_BATCH_COUNT, int32_t, 2);
    assert_blas(multiply(NULL));
    assert_result(1, (double[]){1, 3, 2, -4, 0, -10});
}

static void an_algorithm_gets_what_the_preferences_promised(void **state)
{
    (void)state;
    assert_int_equal(propose(), 1); /* the default allows no workspace */
    SET(MatmulPreference, &f.wish, MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES);
    assert_int_equal(propose(), 2);
    assert_blas(multiply(&f.proposals[0].algo));
    f.workspace_bytes = f.proposals[0].workspaceSize - 1;
    assert_int_equal(multiply(&f.proposals[0].algo), CUBLAS_STATUS_INVALID_VALUE);
    SET(MatmulPreference, &f.wish, MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    assert_int_equal(propose(), 1);

    assert_blas(cublasLtMatrixLayoutInit(&f.a_layout, CUDA_R_32F, 2, 2, 4));
    assert_blas(cublasLtMatrixLayoutInit(&f.b_layout, CUDA_R_32F, 2, 3, 4));
    assert_blas(cublasLtMatrixLayoutInit(&f.d_layout, CUDA_R_32F, 2, 3, 4));
    assert_int_equal(propose(), 4);
    f.d += 16;
    assert_int_equal(multiply(&f.proposals[0].algo), CUBLAS_STATUS_NOT_SUPPORTED);
    SET(MatmulPreference, &f.wish, MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, 16);
    assert_int_equal(propose(), 3);
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    assert_int_equal(cublasLtMatmulPreferenceSetAttribute(
                         &f.wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &(int){1}, sizeof(int)),
                     CUBLAS_STATUS_INVALID_VALUE);
    assert_int_equal(multiply(&(cublasLtMatmulAlgo_t){{0}}), CUBLAS_STATUS_INVALID_VALUE);
    f.workspace += 64;
    assert_int_equal(multiply(NULL), CUBLAS_STATUS_INVALID_VALUE);
    f.workspace -= 64;
    SET(MatmulDesc, &f.operation, MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS);
    assert_int_equal(multiply(NULL), CUBLAS_STATUS_INVALID_VALUE); /* there is no bias */
    assert_blas(cublasLtMatmulDescInit(&f.operation, CUBLAS_COMPUTE_32F, CUDA_R_16F));
    assert_int_equal(multiply(NULL), CUBLAS_STATUS_INVALID_VALUE);
    assert_blas(cublasLtMatmulDescInit(&f.operation, CUBLAS_COMPUTE_64F, CUDA_R_64F));
    assert_int_equal(multiply(NULL), CUBLAS_STATUS_NOT_SUPPORTED);
    assert_blas(cublasLtMatmulDescInit(&f.operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    SET(MatmulDesc, &f.operation, MATMUL_DESC_TRANSB, int32_t, CUBLAS_OP_T);
    assert_int_equal(multiply(NULL), CUBLAS_STATUS_INVALID_VALUE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(epilogues_add_the_bias_first),
        TEST(a_batch_may_share_its_operands),
        TEST(an_algorithm_gets_what_the_preferences_promised),
        TEST(mistakes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
