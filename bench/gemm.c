/* The gemm suite: tenlo's matrix product against the vendor's, on the same buffers. */
#include <stdlib.h>

#include "bench/blas.h"

static const bench_shape usual_shapes[] = {
    {256, 256, 256},  {1024, 1024, 1024}, {1000, 999, 1001},
    {128, 768, 3072}, {3136, 576, 64},    {16, 2048, 2048},
};

/* For the interpreter and emulated devices. No two sizes are equal, so no mix-up of them passes. */
static const bench_shape small_shapes[] = {{33, 17, 65}, {136, 40, 72}, {5, 130, 3}};

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct baseline {
    const bench_blas *blas;
    void *state;
    char *missing; /* why there is no state */
} baseline;

typedef struct contest {
    bench_product product;
    tl_program *program;
    const baseline *baseline;
} contest;

static bool call_tenlo(const void *state)
{
    const contest *c = state;
    const bench_product *p = &c->product;
    return cli_ok(tl_run(c->program, (const void *[]){p->a, p->b}, (void *[]){p->c}));
}

static bool call_baseline(const void *state)
{
    const contest *c = state;
    return c->baseline->blas->multiply(c->baseline->state, &c->product);
}

/* Both operands are inputs, so tenlo can no more pack one beforehand than the baseline can. */
static bool compile(const bench_settings *settings, contest *c)
{
    bench_shape s = c->product.shape;
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", settings->dtype, TL_SHAPE(s.m, s.k));
    tl_tensor *b = tl_input(cx, "b", settings->dtype, TL_SHAPE(s.k, s.n));
    tl_output(cx, "c", tl_matmul(cx, a, b));
    bool ok = cli_ok(tl_compile(cx, &settings->options.compile, &c->program));
    tl_context_free(cx);
    return ok;
}

/* Runs a side for the first time, and judges its result. Returns whether it is fit to be timed. */
static bool qualify(const bench_settings *settings, bench_side side, bench_row *row)
{
    const bench_product *p = &((const contest *)side.state)->product;
    if (!bench_product_clear(p))
        return bench_row_fail(row, BENCH_FAILED);

    double start = bench_now();
    bool ran = side.call(side.state) && cli_ok(tl_device_wait(p->device, NULL));
    row->compile_s += bench_now() - start;
    if (!ran || !bench_product_error(p, &row->error))
        return bench_row_fail(row, BENCH_FAILED);
    if (!bench_accept(p->dtype, row->error))
        return bench_row_fail(row, BENCH_WRONG);
    row->status = settings->emulated ? BENCH_EMULATED : BENCH_OK;
    return !settings->emulated;
}

static void compete(const bench_settings *settings, contest *c, bench_row *ours, bench_row *theirs)
{
    bench_side our_side = {call_tenlo, c, &ours->times};
    bench_side their_side = {call_baseline, c, &theirs->times};

    double start = bench_now();
    bool we_run = compile(settings, c) || bench_row_fail(ours, BENCH_FAILED);
    ours->compile_s = bench_now() - start;
    ours->threads = theirs->threads = bench_threads(settings, c->program);
    we_run = we_run && qualify(settings, our_side, ours);

    const baseline *base = c->baseline;
    bool they_run = base->state || cli_fail("%s", base->missing);
    if (they_run) {
        if (base->blas->set_threads)
            theirs->threads = base->blas->set_threads(base->state, ours->threads);
        theirs->compile_s = 0;
        they_run = qualify(settings, their_side, theirs);
    } else {
        bench_row_fail(theirs, BENCH_MISSING);
    }

    tl_device device = c->product.device;
    bool timed = true;
    if (we_run && they_run)
        timed = bench_duel(device, settings->seconds, our_side, their_side, &ours->speedup);
    else if (we_run || they_run)
        timed = bench_time(device, settings->seconds, we_run ? our_side : their_side);
    if (!timed && we_run)
        bench_row_fail(ours, BENCH_FAILED);
    if (!timed && they_run)
        bench_row_fail(theirs, BENCH_FAILED);
}

static void measure(const bench_settings *settings, const baseline *base, bench_shape shape,
                    bench_report *report)
{
    bool plain = settings->dtype == TL_F32;
    char *name = cli_format("gemm_%dx%dx%d%s%s", shape.m, shape.k, shape.n, plain ? "" : "_",
                            plain ? "" : tl_dtype_name(settings->dtype));
    bench_row ours = bench_row_start(name, BENCH_TENLO);
    bench_row theirs = bench_row_start(name, base->blas->name);
    ours.flops = theirs.flops = 2.0 * shape.m * shape.k * shape.n;

    contest c = {.product = {.device = settings->options.compile.device,
                             .dtype = settings->dtype,
                             .shape = shape},
                 .baseline = base};
    if (bench_has_device(settings) && bench_product_allocate(&c.product)) {
        compete(settings, &c, &ours, &theirs);
    } else {
        bench_status status = settings->no_device ? BENCH_MISSING : BENCH_FAILED;
        bench_row_fail(&ours, status);
        bench_row_fail(&theirs, status);
    }

    bench_report_add(report, &ours);
    bench_report_add(report, &theirs);
    tl_program_free(c.program);
    bench_product_free(&c.product);
    free(name);
}

void bench_gemm(const bench_settings *settings, bench_report *report)
{
    tl_device device = settings->options.compile.device;
    baseline base = {.blas = device == TL_DEVICE_CUDA ? &bench_cublas : &bench_openblas};
    char description[256];
    if (bench_has_device(settings))
        base.state =
            base.blas->open(settings->baseline, settings->dtype, description, sizeof description);
    if (base.state)
        bench_report_baseline(report, description);
    else
        base.missing = cli_format("%s", cli_error());

    const bench_shape *shapes = settings->shapes;
    int count = settings->shape_count;
    if (count == 0) {
        bool slow = settings->emulated || device == TL_DEVICE_REFERENCE;
        shapes = slow ? small_shapes : usual_shapes;
        count = slow ? COUNT(small_shapes) : COUNT(usual_shapes);
    }
    for (int s = 0; s < count; s++)
        measure(settings, &base, shapes[s], report);

    if (base.state)
        base.blas->close(base.state);
    free(base.missing);
}
