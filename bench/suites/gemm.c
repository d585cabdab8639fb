/* The gemm suites: tenlo's matrix product against the vendors', on the same buffers. */
#include <math.h>
#include <stdlib.h>

#include "bench/baselines/blas.h"
#include "bench/baselines/steps.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define NN BENCH_NN
#define NT BENCH_NT
#define TN BENCH_TN

/* clang-format off */
static const bench_shape usual_shapes[] = {
    {256, 256, 256, NN},  {1024, 1024, 1024, NN}, {1000, 999, 1001, NN}, {128, 768, 3072, NN},
    {3136, 576, 64, NN},  {16, 2048, 2048, NN},   {512, 768, 1024, NT},  {768, 512, 1024, TN},
};

/* NT is the layout of a linear layer, and the one that tensor cores like best. */
static const bench_shape gpu_shapes[] = {
    {1024, 1024, 1024, NN}, {4096, 4096, 4096, NN}, {4096, 4096, 4096, NT}, {8192, 8192, 8192, NT},
    {3000, 2999, 3001, NN}, {16, 4096, 11008, NT},  {128, 4096, 4096, NT},  {512, 4096, 4096, NT},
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
    char *missing;         /* why there is no state */
    bench_product product; /* the current one */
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
    const bench_own_gemm *own; /* if not NULL, tenlo's side */
} suite;

/* The three matrices of one product. */
typedef struct matrices {
    bench_data a, b, c;
} matrices;

/* Sums in f64. Checking every element is affordable up to so many multiplications. */
static bench_answer solve(bench_shape shape, const matrices *data)
{
    enum { BUDGET = 1 << 24, LEAST_SAMPLES = 4096 };
    size_t m = shape.m, k = shape.k, n = shape.n;
    size_t count = BUDGET / k > LEAST_SAMPLES ? BUDGET / k : LEAST_SAMPLES;
    bench_answer answer = bench_answer_start(&data->c, count < m * n ? count : m * n);
    for (size_t s = 0; s < answer.count; s++) {
        size_t i = count < m * n ? bench_sample(m, 0, s, 1) : s / n;
        size_t j = count < m * n ? bench_sample(n, 0, s, 2) : s % n;
        answer.positions[s] = i * n + j;
        for (size_t r = 0; r < k; r++)
            answer.values[s] +=
                bench_data_at(&data->a, bench_transposes_a(shape) ? r * m + i : i * k + r) *
                bench_data_at(&data->b, bench_transposes_b(shape) ? j * k + r : r * n + j);
    }
    return answer;
}

/* Both operands are inputs, so tenlo can no more pack one beforehand than a baseline can. */
static tl_context *product_graph(const bench_product *p, bool symbolic)
{
    bench_shape s = p->shape;
    tl_context *cx = tl_context_create();
    tl_extent m = symbolic ? tl_symbol(cx, "m") : s.m;
    tl_tensor *a = bench_operand(cx, "a", p->dtype, 1, m, s.k, bench_transposes_a(s));
    tl_tensor *b = bench_operand(cx, "b", p->dtype, 1, s.k, s.n, bench_transposes_b(s));
    tl_output(cx, "c", tl_matmul(cx, a, b));
    return cx;
}

static bool call_baseline(const void *state, void *stream)
{
    const baseline *base = state;
    return base->blas->multiply(base->state, &base->product, stream);
}

static void enter_baseline(const baseline *base, int threads, bench_entrant *e)
{
    const bench_blas *blas = base->blas;
    e->row.threads = threads;
    if (!base->state) {
        tool_fail("%s", base->missing);
        bench_row_fail(&e->row, BENCH_MISSING);
        return;
    }
    if (blas->set_threads)
        e->row.threads = blas->set_threads(base->state, threads);
    if (blas->code)
        bench_row_add_code(&e->row, blas->code);
    double start = bench_now();
    if (!blas->prepare || blas->prepare(base->state, &base->product, &e->row)) {
        e->call = call_baseline;
        e->state = base;
    } else {
        bench_row_fail(&e->row, BENCH_FAILED);
    }
    e->row.compile_s = bench_now() - start;
}

static void enter_own(const suite *s, const bench_product *product, bench_program *program,
                      bench_entrant *e)
{
    program->program = s->own->program;
    program->inputs[s->own->b_is_first] = product->a;
    program->inputs[!s->own->b_is_first] = product->b;
    e->row.compile_s = s->own->compile_s;
    e->row.threads = bench_threads(s->settings, program->program);
    e->call = bench_run_program;
    e->state = program;
}

static void add_ratio(geometric_mean *mean, double ratio)
{
    if (isnan(ratio))
        return;
    mean->sum_of_logs += log(ratio);
    mean->lowest = mean->count++ ? fmin(mean->lowest, ratio) : ratio;
}

static void compete(suite *s, bench_shape shape, const matrices *data, bench_entrant *entrants)
{
    const bench_settings *settings = s->settings;
    bench_product product = {settings->dtype, bench_uses_tf32(settings),
                             shape,           data->a.memory,
                             data->b.memory,  data->c.memory};
    bench_program program = {
        .inputs = {product.a, product.b}, .output = product.c, .size = shape.m};
    bench_answer answer = solve(shape, data);
    if (s->own)
        enter_own(s, &product, &program, &entrants[0]);
    else
        bench_enter_program(settings, product_graph(&product, settings->symbolic), &program,
                            &entrants[0]);
    for (int who = 0; who < s->side_count; who++) {
        entrants[who].answer = &answer;
        s->baselines[who].product = product;
        if (who)
            enter_baseline(&s->baselines[who], entrants[0].row.threads, &entrants[who]);
    }

    double speedups[BENCH_MOST_SIDES];
    bench_contest(settings, s->seconds, s->rounds, entrants, s->side_count, speedups);
    for (int who = 1; who < s->side_count; who++)
        add_ratio(&s->over_each[who], speedups[who]);
    add_ratio(&s->over_faster, entrants[0].row.speedup);
    if (!s->own)
        tl_program_free(program.program);
    bench_answer_free(&answer);
}

static void measure(suite *s, bench_shape shape)
{
    const bench_settings *settings = s->settings;
    tl_device device = settings->options.compile.device;
    size_t m = shape.m, k = shape.k, n = shape.n;
    matrices data = {{device, settings->dtype, m * k, .seed = 1},
                     {device, settings->dtype, k * n, .seed = 2},
                     {device, settings->dtype, m * n, .seed = 0}};
    bool plain = shape.layout == BENCH_NN;
    char *name =
        tool_format("gemm_%zux%zux%zu%s%s%s", m, k, n, plain ? "" : "_",
                    plain ? "" : bench_layout_name(shape.layout), bench_type_suffix(settings));
    bench_entrant entrants[BENCH_MOST_SIDES] = {0};
    for (int who = 0; who < s->side_count; who++) {
        const baseline *base = &s->baselines[who];
        bench_row *row = &entrants[who].row;
        *row = bench_row_start(s->own ? s->own->name : name, who ? base->blas->name : BENCH_TENLO);
        row->flops = 2 * (double)(m * k) * (double)n;
        row->bytes = (double)((m * k + k * n + m * n) * tl_dtype_size(settings->dtype));
        if (base->state)
            row->version = base->description;
    }

    if (bench_has_device(settings) && bench_data_place(&data.c) && bench_data_place(&data.a) &&
        bench_data_place(&data.b))
        compete(s, shape, &data, entrants);
    else
        for (int who = 0; who < s->side_count; who++)
            bench_row_fail(&entrants[who].row, settings->no_device ? BENCH_MISSING : BENCH_FAILED);

    for (int who = 0; who < s->side_count; who++)
        bench_report_add(s->report, &entrants[who].row);
    bench_data_free(&data.a);
    bench_data_free(&data.b);
    bench_data_free(&data.c);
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
        base->missing = tool_format("%s", tool_error());
}

static void report_mean(const suite *s, geometric_mean mean, const char *rival, int shapes)
{
    char *text =
        tool_format("%.2fx of %s over %d of %d shapes, lowest %.2fx",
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
    open_baseline(s, device == TL_DEVICE_CUDA ? &bench_cublaslt : &bench_onednn);

    if (s->own) {
        shapes = &s->own->shape;
        count = 1;
    } else if (settings->shape_count) {
        shapes = settings->shapes;
        count = settings->shape_count;
    } else if (bench_wants_small_sizes(settings)) {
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

static void run_usual_shapes(const bench_settings *settings, bench_report *report)
{
    suite s = {settings, report, settings->seconds, .rounds = BENCH_MOST_ROUNDS};
    if (settings->options.compile.device == TL_DEVICE_CUDA)
        run_suite(&s, gpu_shapes, COUNT(gpu_shapes));
    else
        run_suite(&s, usual_shapes, COUNT(usual_shapes));
}

void bench_gemm(const bench_settings *settings, bench_report *report)
{
    static const bench_type on_a_gpu[] = {
        {TL_BF16, false}, {TL_F32, false}, {TL_F16, false}, {TL_F32, true}};
    bench_for_each_type(settings, report, on_a_gpu, COUNT(on_a_gpu), run_usual_shapes);
}

void bench_race_own_gemm(const bench_settings *settings, bench_report *report,
                         const bench_own_gemm *gemm)
{
    bench_settings typed = *settings;
    typed.dtype = gemm->dtype;
    suite s = {&typed, report, settings->seconds, .rounds = BENCH_MOST_ROUNDS, .own = gemm};
    run_suite(&s, NULL, 0);
}

/* Each shape gets less time, since the mean evens out their noise. */
void bench_gemm_sweep(const bench_settings *settings, bench_report *report)
{
    suite s = {settings, report, settings->seconds_given ? settings->seconds : 0.15, .rounds = 5};
    run_suite(&s, sweep_shapes, COUNT(sweep_shapes));
}
