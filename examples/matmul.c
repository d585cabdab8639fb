/* Lesson 5: a matrix product from its definition.
 *
 * tenlo has a tl_matmul, but does not need the name to make a product fast. It looks at which
 * operands use which indices: i belongs to a alone, j to b alone, and k to both and is summed.
 * Whatever has that structure is tiled for registers and caches. So we write the definition down,
 * and compare it with a BLAS library, on one thread each. `tenlo bench gemm` does so on many. */
#include "product.h"

/* c[i, j] = sum over k of a[i, k] * b[k, j] */
static void describe_product(tl_context *cx, const product *p)
{
    tl_tensor *a = tl_input(cx, "a", TL_F32, TL_SHAPE(p->m, p->k));
    tl_tensor *b = tl_input(cx, "b", TL_F32, TL_SHAPE(p->k, p->n));

    /* An index stands for all of its values at once. */
    tl_tensor *i = tl_index(cx, "i", p->m);
    tl_tensor *j = tl_index(cx, "j", p->n);
    tl_tensor *k = tl_index(cx, "k", p->k);
    tl_tensor *term = tl_mul(cx, tl_at(cx, a, TL_LIST(i, k)), tl_at(cx, b, TL_LIST(k, j)));

    /* Each index must be used up: tl_fold sums k away, and tl_compute makes axes of i and j. */
    tl_tensor *sum = tl_fold(cx, TL_SUM, TL_LIST(k), term);
    tl_output(cx, "c", tl_compute(cx, TL_LIST(i, j), sum));
}

static void run_tenlo(const tl_program *program, const product *p)
{
    or_exit(tl_run(program, (const void *[]){p->a, p->b}, (void *[]){p->c}));
}

/* The two take turns, and each keeps its best time. */
static void race(const tl_program *program, sgemm_fn *sgemm, const product *p)
{
    double ours = INFINITY, theirs = INFINITY, gigaflops = 2e-9 * p->m * p->k * p->n;
    for (double end = seconds() + 0.3; seconds() < end;) {
        double start = seconds();
        run_tenlo(program, p);
        double middle = seconds();
        if (sgemm)
            run_blas(sgemm, p);
        ours = fmin(ours, middle - start);
        theirs = fmin(theirs, seconds() - middle);
    }
    printf("%dx%dx%d on one thread: tenlo %.3g GFLOP/s", p->m, p->k, p->n, gigaflops / ours);
    if (sgemm)
        printf(", OpenBLAS %.3g GFLOP/s", gigaflops / theirs);
    printf("\n");
}

int main(void)
{
    tl_device device = best_device();
    product p = device == TL_DEVICE_CPU ? new_product(384, 500, 448) : new_product(38, 50, 44);

    tl_context *cx = tl_context_create();
    describe_product(cx, &p);
    print_stage(cx, TL_STAGE_KERNELS, "What we wrote");
    print_stage(cx, TL_STAGE_SCHEDULE, "How tenlo will loop over it");

    tl_program *program;
    or_exit(tl_compile(cx, TL_OPTIONS(.device = device, .threads = 1), &program));
    tl_context_free(cx);
    run_tenlo(program, &p);
    bool right = is_right(&p, "tenlo");

    sgemm_fn *sgemm = load_blas();
    if (sgemm) {
        run_blas(sgemm, &p);
        right = is_right(&p, "OpenBLAS") && right;
    }
    if (right)
        race(program, sgemm, &p);

    tl_program_free(program);
    free_product(&p);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
