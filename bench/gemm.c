/* The gemm suites: tenlo's matrix product against the vendors', on the same buffers. */
#include <math.h>
#include <stdlib.h>

#include "bench/blas.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define NN BENCH_NN
#define NT BENCH_NT
#define TN BENCH_TN

/* clang-format off */
static const bench_shape usual_shapes[] = {
    {256, 256, 256, NN},  {1024, 1024, 1024, NN}, {1000, 999, 1001, NN}, {128, 768, 3072, NN},
    {3136, 576, 64, NN},  {16, 2048, 2048, NN},   {512, 768, 1024, NT},  {768, 512, 1024, TN},
};

static const bench_shape sweep_shapes[] = {
    /* square */
    {32, 32, 32, NN},     {64, 64, 64, NN},       {128, 128, 128, NN},   {256, 256, 256, NN},
    {512, 512, 512, NN},  {1024, 1024, 1024, NN}, {1536, 1536, 1536, NN},
    /* odd */
    {37, 53, 29, NN},     {127, 129, 131, NN},    {333, 257, 511, NN},   {1000, 999, 1001, NN},
    /* skinny */
    {4, 1024, 1024, NN},  {16, 2048, 2048, NN},   {128, 768, 3072, NN},  {3136, 576, 64, NN},
    {4096, 256, 10, NN},  {2048, 16, 2048, NN},   {64, 147, 12544, NN},
    /* a matrix and a vector */
    {1, 2048, 2048, NN},  {2048, 2048, 1, NN},    {1, 768, 3072, NT},    {1000, 1500, 1, TN},
    /* long K */
    {16, 65536, 16, NN},  {64, 16384, 64, NN},    {96, 10000, 80, NT},   {48, 20000, 100, TN},
    /* transposed */
    {64, 64, 64, NT},     {1024, 1024, 1024, NT}, {128, 3072, 768, NT},  {1024, 64, 1024, NT},
    {100, 100, 100, TN},  {1024, 1024, 1024, TN}, {768, 128, 3072, TN},  {500, 400, 300, BENCH_TT},
};

/* For the interpreter and emulated devices. No two sizes are equal, so no mix-up of them passes. */
static const bench_shape small_shapes[] = {{33, 17, 65, NN}, {136, 40, 72, NT}, {5, 130, 3, TN}};
/* clang-format on */

typedef struct baseline {
    const bench_blas *blas;
    void *state;
    char description[256];
    char *missing; /* why there is no state */
} baseline;

typedef struct geometric_mean {
    double sum_of_logs, lowest;
    int count;
} geometric_mean;

/* Side 0 is tenlo's, so it has no baseline. */
typedef struct suite {
    const bench_settings *settings;
    bench_report *report;
    double seconds;
    int rounds, side_count;
    baseline baselines[BENCH_MOST_SIDES];
    geometric_mean over_each[BENCH_MOST_SIDES], over_faster;
} suite;

/* One side on one product. */
typedef struct entrant {
    const bench_product *product;
    tl_program *program;
    const baseline *baseline;
    bench_row row;
} entrant;

static bool call_tenlo(const void *state)
{
    const entrant *e = state;
    const bench_product *p = e->product;
    return cli_ok(tl_run(e->program, (const void *[]){p->a, p->b}, (void *[]){p->c}));
}

static bool call_baseline(const void *state)
{
    const entrant *e = state;
    return e->baseline->blas->multiply(e->baseline->state, e->product);
}

static bench_side side_of(entrant *e)
{
    return (bench_side){e->baseline->blas ? call_baseline : call_tenlo, e, &e->row.times};
}

static tl_tensor *operand(tl_context *cx, const char *name, tl_dtype dtype, int rows, int columns,
                          bool transposed)
{
    if (!transposed)
        return tl_input(cx, name, dtype, TL_SHAPE(rows, columns));
    return tl_transpose(cx, tl_input(cx, name, dtype, TL_SHAPE(columns, rows)), 0, 1);
}

/* Both operands are inputs, so tenlo can no more pack one beforehand than a baseline can. */
static bool compile(const bench_settings *settings, entrant *e)
{
    bench_shape s = e->product->shape;
    double start = bench_now();
    tl_context *cx = tl_context_create();
    tl_tensor *a = operand(cx, "a", settings->dtype, s.m, s.k, bench_transposes_a(s));
    tl_tensor *b = operand(cx, "b", settings->dtype, s.k, s.n, bench_transposes_b(s));
    tl_output(cx, "c", tl_matmul(cx, a, b));
    bool ok = cli_compile(cx, &settings->options, &e->program);
    tl_context_free(cx);
    e->row.compile_s = bench_now() - start;
    e->row.threads = bench_threads(settings, e->program);
    return ok || bench_row_fail(&e->row, BENCH_FAILED);
}

static bool ready_baseline(entrant *e, int threads)
{
    const baseline *base = e->baseline;
    e->row.threads = threads;
    if (!base->state) {
        cli_fail("%s", base->missing);
        return bench_row_fail(&e->row, BENCH_MISSING);
    }
    if (base->blas->set_threads)
        e->row.threads = base->blas->set_threads(base->state, threads);
    e->row.compile_s = 0;
    return true;
}

/* Runs a side for the first time, and judges its result. Returns whether it is fit to be timed. */
static bool qualify(const bench_settings *settings, entrant *e)
{
    const bench_product *p = e->product;
    bench_row *row = &e->row;
    if (!bench_product_clear(p))
        return bench_row_fail(row, BENCH_FAILED);

    double start = bench_now();
    bool ran = side_of(e).call(e) && cli_ok(tl_device_wait(p->device, NULL));
    row->compile_s += bench_now() - start;
    if (!ran || !bench_product_error(p, &row->error))
        return bench_row_fail(row, BENCH_FAILED);
    if (!bench_accept(p->dtype, row->error))
        return bench_row_fail(row, BENCH_WRONG);
    row->status = settings->emulated ? BENCH_EMULATED : BENCH_OK;
    return !settings->emulated;
}

static void add_ratio(geometric_mean *mean, double ratio)
{
    mean->sum_of_logs += log(ratio);
    mean->lowest = mean->count++ ? fmin(mean->lowest, ratio) : ratio;
}

static void compete(suite *s, entrant *entrants)
{
    const bench_settings *settings = s->settings;
    bench_side sides[BENCH_MOST_SIDES];
    int fit[BENCH_MOST_SIDES], count = 0;
    for (int who = 0; who < s->side_count; who++) {
        entrant *e = &entrants[who];
        bool ready = who ? ready_baseline(e, entrants[0].row.threads) : compile(settings, e);
        if (ready && qualify(settings, e)) {
            sides[count] = side_of(e);
            fit[count++] = who;
        }
    }

    double speedups[BENCH_MOST_SIDES];
    if (!bench_race(settings->options.compile.device, s->seconds, count > 1 ? s->rounds : 1, sides,
                    count, speedups)) {
        for (int i = 0; i < count; i++)
            bench_row_fail(&entrants[fit[i]].row, BENCH_FAILED);
    } else if (count > 1 && fit[0] == 0) {
        bench_row *ours = &entrants[0].row;
        for (int i = 1; i < count; i++) {
            add_ratio(&s->over_each[fit[i]], speedups[i]);
            ours->speedup = fmin(ours->speedup, speedups[i]);
        }
        add_ratio(&s->over_faster, ours->speedup);
    }
}

static char *name_of(bench_shape shape, tl_dtype dtype)
{
    bool plain = shape.layout == BENCH_NN, single = dtype == TL_F32;
    return cli_format("gemm_%dx%dx%d%s%s%s%s", shape.m, shape.k, shape.n, plain ? "" : "_",
                      plain ? "" : bench_layout_name(shape.layout), single ? "" : "_",
                      single ? "" : tl_dtype_name(dtype));
}

static void measure(suite *s, bench_shape shape)
{
    const bench_settings *settings = s->settings;
    bench_product product = {settings->options.compile.device, settings->dtype, .shape = shape};
    char *name = name_of(shape, settings->dtype);
    double m = shape.m, k = shape.k, n = shape.n;
    entrant entrants[BENCH_MOST_SIDES] = {0};
    for (int who = 0; who < s->side_count; who++) {
        const baseline *base = &s->baselines[who];
        bench_row row = bench_row_start(name, who ? base->blas->name : BENCH_TENLO);
        row.flops = 2 * m * k * n;
        row.bytes = (m * k + k * n + m * n) * (double)tl_dtype_size(settings->dtype);
        if (base->state)
            row.version = base->description;
        entrants[who] = (entrant){&product, NULL, base, row};
    }

    if (bench_has_device(settings) && bench_product_allocate(&product))
        compete(s, entrants);
    else
        for (int who = 0; who < s->side_count; who++)
            bench_row_fail(&entrants[who].row, settings->no_device ? BENCH_MISSING : BENCH_FAILED);

    for (int who = 0; who < s->side_count; who++)
        bench_report_add(s->report, &entrants[who].row);
    tl_program_free(entrants[0].program);
    bench_product_free(&product);
    free(name);
}

static void open_baseline(suite *s, const bench_blas *blas)
{
    baseline *base = &s->baselines[s->side_count++];
    base->blas = blas;
    if (bench_has_device(s->settings))
        base->state = blas->open(s->settings, base->description, sizeof base->description);
    if (base->state)
        bench_report_note(s->report, "baseline", base->description);
    else
        base->missing = cli_format("%s", cli_error());
}

static void report_mean(const suite *s, geometric_mean mean, const char *rival, int shapes)
{
    char *text =
        cli_format("%.2fx of %s over %d of %d shapes, lowest %.2fx",
                   exp(mean.sum_of_logs / mean.count), rival, mean.count, shapes, mean.lowest);
    bench_report_note(s->report, "geometric mean", text);
    free(text);
}

static void report_means(const suite *s, int shapes)
{
    int rivals = 0;
    for (int who = 1; who < s->side_count; who++) {
        if (s->over_each[who].count) {
            report_mean(s, s->over_each[who], s->baselines[who].blas->name, shapes);
            rivals++;
        }
    }
    if (rivals > 1)
        report_mean(s, s->over_faster, "the faster baseline", shapes);
}

static void run_suite(suite *s, const bench_shape *shapes, int count)
{
    const bench_settings *settings = s->settings;
    tl_device device = settings->options.compile.device;
    s->side_count = 1;
    open_baseline(s, device == TL_DEVICE_CUDA ? &bench_cublas : &bench_openblas);
    if (device != TL_DEVICE_CUDA)
        open_baseline(s, &bench_onednn);

    if (settings->shape_count) {
        shapes = settings->shapes;
        count = settings->shape_count;
    } else if (settings->emulated || device == TL_DEVICE_REFERENCE) {
        shapes = small_shapes;
        count = COUNT(small_shapes);
    }
    for (int i = 0; i < count; i++)
        measure(s, shapes[i]);
    if (count > 1)
        report_means(s, count);

    for (int who = 1; who < s->side_count; who++) {
        if (s->baselines[who].state)
            s->baselines[who].blas->close(s->baselines[who].state);
        free(s->baselines[who].missing);
    }
}

void bench_gemm(const bench_settings *settings, bench_report *report)
{
    suite s = {settings, report, settings->seconds, .rounds = BENCH_MOST_ROUNDS};
    run_suite(&s, usual_shapes, COUNT(usual_shapes));
}

/* Each shape gets less time, since the mean evens out their noise. */
void bench_gemm_sweep(const bench_settings *settings, bench_report *report)
{
    suite s = {settings, report, settings->seconds_given ? settings->seconds : 0.15, .rounds = 5};
    run_suite(&s, sweep_shapes, COUNT(sweep_shapes));
}
