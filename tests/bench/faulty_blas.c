/* An OpenBLAS with two faults, for the benchmark to notice: left to itself it chooses a generic
 * kernel, and the last element of its product lacks a term. */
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

#pragma GCC visibility pop
