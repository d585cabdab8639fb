/* An OpenBLAS with two faults, for the benchmark to notice: left to itself it chooses a generic
 * kernel, and the last element of its product lacks a term. It also stands in for a oneDNN, which
 * is sound. */
#include <stdint.h>
#include <stdlib.h>

#pragma GCC visibility push(default)

static int thread_count;

const char *openblas_get_config(void)
{
    return "OpenBLAS 0.0.0 FAULTY";
}

const char *openblas_get_corename(void)
{
    const char *forced = getenv("OPENBLAS_CORETYPE");
    return forced ? forced : "Prescott";
}

void openblas_set_num_threads(int threads)
{
    thread_count = threads;
}

int openblas_get_num_threads(void)
{
    return thread_count;
}

void cblas_sgemm(int layout, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                 const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc)
{
    (void)layout, (void)transpose_a, (void)transpose_b, (void)alpha, (void)beta;
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int r = i == m - 1 && j == n - 1; r < k; r++)
                sum += a[i * lda + r] * b[r * ldb + j];
            c[i * ldc + j] = sum;
        }
    }
}

/* Writes nothing, and so leaves in place whatever the other side computed. */
void cblas_dgemm(void)
{
}

const void *dnnl_version(void)
{
    static const struct {
        int major, minor, patch;
        const char *hash;
        unsigned openmp;
    } version = {3, 0, 1, "", 2};
    return &version;
}

void omp_set_num_threads(int threads)
{
    thread_count = threads;
}

int omp_get_max_threads(void)
{
    return thread_count;
}

int dnnl_sgemm(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
               const float *a, int64_t lda, const float *b, int64_t ldb, float beta, float *c,
               int64_t ldc)
{
    (void)beta;
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) {
            float sum = 0;
            for (int64_t r = 0; r < k; r++)
                sum += a[transpose_a == 'T' ? r * lda + i : i * lda + r] *
                       b[transpose_b == 'T' ? j * ldb + r : r * ldb + j];
            c[i * ldc + j] = alpha * sum;
        }
    }
    return 0;
}

#pragma GCC visibility pop
