/* The stand-in cuBLAS, against literal products. Most use
 *
 *     | 1 2 3 |   | 1 0  2 -1 |   |  7 11 1 14 |
 *     | 4 5 6 | x | 0 1  1  3 | = | 16 23 7 29 |
 *                 | 2 3 -1  3 |
 */
#include "harness.h"

#include <cublas_v2.h>
#include <math.h>

#define N CUBLAS_OP_N
#define T CUBLAS_OP_T
#define DEVICE(array) ((void *)upload(array, sizeof(array)))
#define assert_blas(call) assert_int_equal(call, CUBLAS_STATUS_SUCCESS)

#define assert_holds(memory, expected)                                                             \
    do {                                                                                           \
        char bytes[sizeof(expected)];                                                              \
        assert_cuda(cuMemcpyDtoH(bytes, (CUdeviceptr)(memory), sizeof bytes));                     \
        assert_memory_equal(bytes, expected, sizeof bytes);                                        \
    } while (0)

static const float a[] = {1, 4, 2, 5, 3, 6};
static const float b[] = {1, 0, 2, 0, 1, 3, 2, 1, -1, -1, 3, 3};
static const float product[] = {7, 16, 11, 23, 1, 7, 14, 29};
static const float zero = 0, one = 1;

static cublasHandle_t blas;

static int open_blas(void **state)
{
    return open_gpu(state) || cublasCreate(&blas);
}

static int close_blas(void **state)
{
    return cublasDestroy(blas) || close_gpu(state);
}

/* Fresh memory is NaN, so a result that comes out right did not read it. */
static void *fresh(size_t bytes)
{
    return (void *)allocate(bytes);
}

static void every_transpose_gives_the_product(void **state)
{
    (void)state;
    static const float a_by_rows[] = {1, 2, 3, 4, 5, 6};
    static const float b_by_rows[] = {1, 0, 2, -1, 0, 1, 1, 3, 2, 3, -1, 3};
    for (int which = 0; which < 4; which++) {
        bool flip_a = which & 1, flip_b = which & 2;
        float *c = fresh(sizeof product);
        assert_blas(cublasSgemm(blas, flip_a ? T : N, flip_b ? T : N, 2, 4, 3, &one,
                                flip_a ? DEVICE(a_by_rows) : DEVICE(a), flip_a ? 3 : 2,
                                flip_b ? DEVICE(b_by_rows) : DEVICE(b), flip_b ? 4 : 3, &zero, c,
                                2));
        assert_holds(c, product);
    }
}

static void padding_is_neither_read_nor_written(void **state)
{
    (void)state;
    static const double a_by_rows[] = {1, 2, 3, NAN, NAN, 4, 5, 6};
    static const double b_padded[] = {1, 0, 2, NAN, 0, 1, 3, NAN, 2, 1, -1, NAN, -1, 3, 3};
    static const double before[] = {1, 2, 99, 3, 4, 99, 5, 6, 99, 7, 8};
    static const double after[] = {13, 30, 99, 19, 42, 99, -3, 8, 99, 21, 50};
    double alpha = 2, beta = -1, *c = DEVICE(before);
    assert_blas(cublasDgemm(blas, T, N, 2, 4, 3, &alpha, DEVICE(a_by_rows), 5, DEVICE(b_padded), 4,
                            &beta, c, 3));
    assert_holds(c, after);
}

static void without_terms_c_is_only_scaled(void **state)
{
    (void)state;
    static const float doubled[] = {14, 32, 22, 46, 2, 14, 28, 58};
    float two = 2, *c = DEVICE(product);
    assert_blas(cublasSgemm(blas, N, N, 2, 4, 0, &one, NULL, 2, NULL, 1, &two, c, 2));
    assert_blas(cublasSgemm(blas, N, N, 2, 4, 3, &zero, NULL, 2, NULL, 3, &one, c, 2));
    assert_blas(cublasSgemm(blas, N, N, 0, 4, 3, &one, NULL, 1, NULL, 3, &zero, NULL, 1));
    assert_holds(c, doubled);
}

/* A row of two times two columns of two, with alpha given as `scale`. */
static void *small_product(const void *x, const void *y, cudaDataType input, cudaDataType output,
                           cublasComputeType_t compute, const void *scale)
{
    void *c = fresh(8);
    assert_blas(cublasGemmEx(blas, N, N, 1, 2, 2, scale, x, input, 1, y, input, 2, &zero, c, output,
                             1, compute, CUBLAS_GEMM_DEFAULT));
    return c;
}

static void halves_follow_their_compute_and_scale_types(void **state)
{
    (void)state;
    /* (1 2) times the columns (2048 0.5) and (-1 3) */
    static const uint16_t x[] = {0x3c00, 0x4000}, y[] = {0x6800, 0x3800, 0xbc00, 0x4200};
    static const uint16_t narrow[] = {0x6800, 0x4500}, zeros[] = {0, 0}, half_one = 0x3c00;
    static const float wide[] = {2049, 5};
    cudaDataType f16 = CUDA_R_16F;
    void *dx = DEVICE(x), *dy = DEVICE(y);
    assert_holds(small_product(dx, dy, f16, CUDA_R_32F, CUBLAS_COMPUTE_32F, &one), wide);
    assert_holds(small_product(dx, dy, f16, f16, CUBLAS_COMPUTE_32F, &one), narrow);
    assert_holds(small_product(dx, dy, f16, f16, CUBLAS_COMPUTE_16F, &half_one), narrow);
    /* The low half of a float 1 is a half 0. */
    assert_holds(small_product(dx, dy, f16, f16, CUBLAS_COMPUTE_16F, &one), zeros);
}

static void bfloats_round_to_nearest_even(void **state)
{
    (void)state;
    /* (1 2) times the columns (256 1.5) and (-1 3): 259 is a tie, and becomes 260. */
    static const uint16_t x[] = {0x3f80, 0x4000}, y[] = {0x4380, 0x3fc0, 0xbf80, 0x4040};
    static const uint16_t expected[] = {0x4382, 0x40a0};
    assert_holds(
        small_product(DEVICE(x), DEVICE(y), CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F, &one),
        expected);
}

static void tf32_is_used_only_on_request(void **state)
{
    (void)state;
    static const float x[] = {1, 1}, y[] = {4097, 0, 1, 2};
    static const float exact[] = {4097, 3}, rounded[] = {4096, 3};
    cudaDataType f32 = CUDA_R_32F;
    void *dx = DEVICE(x), *dy = DEVICE(y);
    assert_holds(small_product(dx, dy, f32, f32, CUBLAS_COMPUTE_32F, &one), exact);
    assert_holds(small_product(dx, dy, f32, f32, CUBLAS_COMPUTE_32F_FAST_TF32, &one), rounded);
    assert_blas(cublasSetMathMode(blas, CUBLAS_TF32_TENSOR_OP_MATH));
    assert_holds(small_product(dx, dy, f32, f32, CUBLAS_COMPUTE_32F, &one), rounded);
    assert_holds(small_product(dx, dy, f32, f32, CUBLAS_COMPUTE_32F_PEDANTIC, &one), exact);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    static const struct {
        cublasOperation_t op_a, op_b;
        int m, lda, ldb, ldc;
    } cases[] = {{N, N, 2, 1, 3, 2}, {T, N, 2, 2, 3, 2},  {N, N, 2, 2, 2, 2}, {N, T, 2, 2, 3, 2},
                 {N, N, 2, 2, 3, 1}, {N, N, -1, 2, 3, 2}, {N, N, 0, 0, 3, 1}, {7, N, 2, 3, 3, 2}};
    char *x = fresh(1024);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(cublasSgemm(blas, cases[i].op_a, cases[i].op_b, cases[i].m, 4, 3, &one,
                                     (float *)x, cases[i].lda, (float *)x, cases[i].ldb, &zero,
                                     (float *)x, cases[i].ldc),
                         CUBLAS_STATUS_INVALID_VALUE);
    assert_int_equal(cublasGemmEx(blas, N, N, 1, 1, 1, &one, x, CUDA_R_16BF, 1, x, CUDA_R_16BF, 1,
                                  &zero, x, CUDA_R_16BF, 1, CUBLAS_COMPUTE_16F,
                                  CUBLAS_GEMM_DEFAULT),
                     CUBLAS_STATUS_NOT_SUPPORTED);
    assert_string_equal(cublasGetStatusName(CUBLAS_STATUS_NOT_SUPPORTED),
                        "CUBLAS_STATUS_NOT_SUPPORTED");

    assert_blas(cublasSetWorkspace(blas, x + 256, 768));
    assert_int_equal(cublasSetWorkspace(blas, x + 256, 769), CUBLAS_STATUS_INVALID_VALUE);
    assert_int_equal(cublasSetWorkspace(blas, x + 128, 256), CUBLAS_STATUS_INVALID_VALUE);
}

static void assert_faults(const float *x, float *c, const char *cause)
{
    assert_blas(cublasSgemm(blas, N, N, 2, 4, 3, &one, x, 2, DEVICE(b), 3, &zero, c, 2));
    start_listening();
    CUresult result = cuCtxSynchronize();
    assert_mentions(stop_listening(), cause);
    assert_int_equal(result, CUDA_ERROR_ILLEGAL_ADDRESS);
    reset_gpu();
}

static void matrices_must_lie_in_device_buffers(void **state)
{
    (void)state;
    assert_faults(DEVICE(a), fresh(sizeof product - 1), "C spans 32 bytes");
    assert_faults(a, fresh(sizeof product), "A spans 24 bytes");
}

static void work_follows_the_stream(void **state)
{
    (void)state;
    CUstream stream;
    assert_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    assert_blas(cublasSetStream(blas, stream));
    float *x = fresh(sizeof a), *y = DEVICE(b), *c = fresh(sizeof product), alpha = 1;
    assert_cuda(cuMemcpyHtoDAsync((CUdeviceptr)x, a, sizeof a, stream));
    assert_blas(cublasSgemm(blas, N, N, 2, 4, 3, &alpha, x, 2, y, 3, &zero, c, 2));
    alpha = 5; /* it has been read */
    static const uint32_t untouched[] = {UINT32_MAX};
    assert_holds(c, untouched);
    assert_cuda(cuStreamSynchronize(stream));
    assert_holds(c, product);
}

#define BLAS_TEST(name) cmocka_unit_test_setup_teardown(name, open_blas, close_blas)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BLAS_TEST(every_transpose_gives_the_product),
        BLAS_TEST(padding_is_neither_read_nor_written),
        BLAS_TEST(without_terms_c_is_only_scaled),
        BLAS_TEST(halves_follow_their_compute_and_scale_types),
        BLAS_TEST(bfloats_round_to_nearest_even),
        BLAS_TEST(tf32_is_used_only_on_request),
        BLAS_TEST(bad_arguments_are_refused),
        BLAS_TEST(matrices_must_lie_in_device_buffers),
        BLAS_TEST(work_follows_the_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
