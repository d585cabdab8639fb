/* The fused suite: one program against the same work in separate steps, or against a copy. */
#include <math.h>
#include <stdlib.h>

#include "bench/harness/gpu.h"
#include "bench/suites/workloads.h"

enum { OURS, RIVAL, SIDES };
enum { CHECK_FLOPS = 1 << 28, LEAST_ROWS = 16, MOST_ROWS = 256, COPY_SAMPLES = 4096 };

typedef struct suite {
    const bench_settings *settings;
    bench_report *report;
    bench_lt *lt;
    char description[256];
    char *no_lt; /* why a GPU has none */
} suite;

static bool is_gpu(const bench_settings *settings)
{
    return settings->options.compile.device == TL_DEVICE_CUDA;
}

static bench_answer solve(const bench_job *job)
{
    size_t rows = (size_t)fmax(fmin(CHECK_FLOPS / job->row_flops, MOST_ROWS), LEAST_ROWS);
    rows = rows < job->rows ? rows : job->rows;
    bench_answer answer = bench_answer_start(&job->result, rows * job->columns);
    for (size_t s = 0; s < rows; s++) {
        size_t row = bench_sample(job->rows, rows, s, 1);
        job->workload->solve(job, row, answer.values + s * job->columns);
        for (size_t i = 0; i < job->columns; i++)
            answer.positions[s * job->columns + i] = row * job->columns + i;
    }
    return answer;
}

static bench_answer solve_copy(const bench_job *job)
{
    size_t count = job->result.count < COPY_SAMPLES ? job->result.count : COPY_SAMPLES;
    bench_answer answer = bench_answer_start(&job->result, count);
    for (size_t s = 0; s < count; s++) {
        answer.positions[s] = bench_sample(job->result.count, count, s, 1);
        answer.values[s] = bench_data_at(&job->inputs[0].data, answer.positions[s]);
    }
    return answer;
}

/* Weights are inputs, so tenlo can no more pack them beforehand than cuBLASLt can. */
static void enter_ours(const bench_job *job, bench_program *program, bench_entrant *entrant)
{
    static const char *const names[BENCH_MOST_INPUTS] = {"x0", "x1", "x2", "x3", "x4"};
    tl_context *cx = tl_context_create();
    tl_tensor *inputs[BENCH_MOST_INPUTS];
    for (int i = 0; i < job->input_count; i++) {
        const struct bench_input *input = &job->inputs[i];
        inputs[i] = tl_input(cx, names[i], input->data.dtype, (tl_shape){input->dims, input->rank});
        program->inputs[i] = input->data.memory;
    }
    program->output = job->result.memory;
    tl_output(cx, "y", job->workload->build(cx, job, inputs));
    bench_enter_program(job->settings, cx, program, entrant);
}

static bool copy_on_gpu(const void *state, void *stream)
{
    const bench_job *job = state;
    return bench_gpu_copy(job->result.memory, job->inputs[0].data.memory,
                          job->result.count * tl_dtype_size(job->result.dtype), stream);
}

static tl_tensor *unchanged(tl_context *cx, tl_tensor *x)
{
    (void)cx;
    return x;
}

static void enter_rival(const suite *s, const bench_job *job, bench_steps *steps, bench_entrant *e)
{
    double start = bench_now();
    bool ok = true;
    e->call = bench_steps_run;
    e->state = steps;
    if (job->workload->split) {
        ok = s->no_lt ? tool_fail("%s", s->no_lt) : job->workload->split(job, steps);
    } else if (is_gpu(s->settings)) {
        e->call = copy_on_gpu;
        e->state = job;
        bench_row_add_code(&e->row, "cuMemcpyDtoDAsync");
    } else { /* memcpy would have one thread */
        ok = bench_steps_map(steps, unchanged, TL_SHAPE((tl_extent)job->result.count),
                             job->inputs[0].data.memory, job->result.memory);
    }
    e->row.compile_s = bench_now() - start;
    if (!ok) {
        e->call = NULL;
        bench_row_fail(&e->row, s->no_lt ? BENCH_MISSING : BENCH_FAILED);
    }
}

static void compete(const suite *s, const bench_job *job, bench_entrant *entrants)
{
    bench_answer answer = solve(job), copied = {0};
    if (!job->workload->split)
        copied = solve_copy(job);
    entrants[OURS].answer = &answer;
    entrants[RIVAL].answer = copied.result ? &copied : &answer;

    bench_program program = {0};
    bench_steps steps = {s->settings, s->lt, .row = &entrants[RIVAL].row};
    enter_ours(job, &program, &entrants[OURS]);
    enter_rival(s, job, &steps, &entrants[RIVAL]);
    entrants[RIVAL].row.threads = entrants[OURS].row.threads;
    double speedups[SIDES];
    bench_contest(s->settings, s->settings->seconds, BENCH_MOST_ROUNDS, entrants, SIDES, speedups);

    bench_steps_free(&steps);
    tl_program_free(program.program);
    bench_answer_free(&answer);
    bench_answer_free(&copied);
}

static char *name_of(const bench_job *job)
{
    const int *sizes = job->sizes;
    char *last = sizes[2] ? tool_format("x%d", sizes[2]) : NULL;
    char *name = tool_format("%s_%dx%d%s%s", job->workload->name, sizes[0], sizes[1],
                             last ? last : "", bench_type_suffix(job->settings));
    free(last);
    return name;
}

static void measure(const suite *s, const bench_workload *workload)
{
    const bench_settings *settings = s->settings;
    bench_scale scale = bench_wants_small_sizes(settings) ? BENCH_FOR_EMULATION
                        : is_gpu(settings)                ? BENCH_FOR_GPU
                                                          : BENCH_FOR_CPU;
    bench_job job = {workload, settings, .sizes = workload->sizes[scale]};
    workload->outline(&job);
    job.result = (bench_data){settings->options.compile.device, settings->dtype,
                              .count = job.rows * job.columns};
    size_t elements = job.result.count;
    bool ok = bench_has_device(settings) && bench_data_place(&job.result);
    for (int i = 0; i < job.input_count; i++) {
        ok = ok && bench_data_place(&job.inputs[i].data);
        elements += job.inputs[i].data.count;
    }

    char *name = name_of(&job);
    const char *rival = !workload->split ? "copy" : is_gpu(settings) ? "cublaslt" : "unfused";
    bench_entrant entrants[SIDES];
    for (int who = 0; who < SIDES; who++) {
        entrants[who] = (bench_entrant){.row = bench_row_start(name, who ? rival : BENCH_TENLO)};
        entrants[who].row.flops = job.row_flops * (double)job.rows;
        entrants[who].row.bytes = (double)(elements * tl_dtype_size(settings->dtype));
        if (!ok)
            bench_row_fail(&entrants[who].row, settings->no_device ? BENCH_MISSING : BENCH_FAILED);
    }
    if (s->lt && workload->split)
        entrants[RIVAL].row.version = s->description;
    if (ok)
        compete(s, &job, entrants);

    for (int who = 0; who < SIDES; who++)
        bench_report_add(s->report, &entrants[who].row);
    for (int i = 0; i < job.input_count; i++)
        bench_data_free(&job.inputs[i].data);
    bench_data_free(&job.result);
    free(name);
}

static void run_suite(const bench_settings *settings, bench_report *report)
{
    suite s = {settings, .report = report};
    if (is_gpu(settings) && bench_has_device(settings)) {
        s.lt = bench_lt_open(settings->baseline, s.description, sizeof s.description);
        if (s.lt)
            bench_report_note(report, "baseline", s.description);
        else
            s.no_lt = tool_format("%s", tool_error());
    }
    for (const bench_workload *workload = bench_workloads; workload->name; workload++)
        measure(&s, workload);
    bench_lt_close(s.lt);
    free(s.no_lt);
}

void bench_fused(const bench_settings *settings, bench_report *report)
{
    static const bench_type on_a_gpu[] = {{TL_BF16, false}, {TL_F32, false}};
    bench_for_each_type(settings, report, on_a_gpu, 2, run_suite);
}
