/* What the lessons on matrix products share: data, a check, a clock and a rival. */
#ifndef EXAMPLES_PRODUCT_H
#define EXAMPLES_PRODUCT_H

#include <dlfcn.h>
#include <math.h>
#include <time.h>

#include "lesson.h"

typedef struct product {
    int m, k, n;
    float *a, *b, *c;
} product;

static inline product new_product(int m, int k, int n)
{
    product p = {.m = m, .k = k, .n = n};
    p.a = random_floats((size_t)m * k, 1);
    p.b = random_floats((size_t)k * n, 2);
    p.c = random_floats((size_t)m * n, 3);
    return p;
}

static inline void free_product(product *p)
{
    free(p->a);
    free(p->b);
    free(p->c);
}

static inline double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline bool is_right(const product *p, const char *who)
{
    for (int i = 0; i < p->m; i++) {
        for (int j = 0; j < p->n; j++) {
            double sum = 0;
            for (int k = 0; k < p->k; k++)
                sum += (double)p->a[i * p->k + k] * p->b[k * p->n + j];
            if (!(fabs(p->c[i * p->n + j] - sum) <= 1e-3)) {
                fprintf(stderr, "%s is wrong at [%d, %d]\n", who, i, j);
                return false;
            }
            p->c[i * p->n + j] = NAN; /* so that the next to be checked cannot inherit it */
        }
    }
    printf("%s agrees with three plain loops.\n", who);
    return true;
}

/* ---- The library that we compare with. It is loaded now, so that it may be missing. ---- */

typedef void sgemm_fn(int layout, int transpose_a, int transpose_b, int m, int n, int k,
                      float alpha, const float *a, int lda, const float *b, int ldb, float beta,
                      float *c, int ldc);

static inline sgemm_fn *load_blas(void)
{
    unsetenv("OPENBLAS_CORETYPE"); /* these two can hold it back */
    unsetenv("OPENBLAS_L2_SIZE");
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    void *library = dlopen("libopenblas.so.0", RTLD_NOW);
    sgemm_fn *sgemm = NULL;
    const char *(*kernel_name)(void) = NULL;
    if (library) {
        *(void **)&sgemm = dlsym(library, "cblas_sgemm");
        *(void **)&kernel_name = dlsym(library, "openblas_get_corename");
    }
    if (!sgemm || !kernel_name) {
        printf("Skipping the comparison with OpenBLAS: %s\n", dlerror());
        return NULL;
    }
    printf("OpenBLAS chose its %s kernel.\n", kernel_name());
    return sgemm;
}

static inline void run_blas(sgemm_fn *sgemm, const product *p)
{
    enum { ROW_MAJOR = 101, AS_IS = 111 };
    sgemm(ROW_MAJOR, AS_IS, AS_IS, p->m, p->n, p->k, 1, p->a, p->k, p->b, p->n, 0, p->c, p->n);
}

#endif
