/* What a call costs the host, beside the least that it could: a launch through the bare driver, or
 * on the CPU a plain function. Each kernel adds one to the sum of its one-element inputs. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/baselines/bare.h"
#include "bench/harness/suite.h"

enum {
    POOL = BENCH_MOST_ARGUMENTS, /* inputs, and as many outputs */
    SHUFFLE = 197,               /* odd, so it permutes a pool */
    GPU_BUFFER_BYTES = 256 << 10,
    GPU_BATCH = 64, /* too few to fill the driver's queue, which would make the host wait */
    CPU_BATCH = 1024,
    LEAST_BATCHES = 5,
    MOST_BATCHES = 1 << 14
};

typedef struct rig {
    const bench_settings *settings;
    tl_device device;
    bench_bare *bare; /* NULL on the CPU */
    tl_run_options options;
    void *inputs[2 * POOL]; /* the pool twice, so that a call's may start anywhere */
    void *outputs[POOL];

    tl_program *program;
    int input_count;
    bool moves; /* from each call to the next, every pointer changes */
    int turn;   /* where the present call's pointers start */
    void *parameters[BENCH_MOST_ARGUMENTS];
} rig;

typedef struct side {
    bool (*call)(rig *r);
    bench_row row;
} side;

/* ---- The calls ---- */

static bool call_tenlo(rig *r)
{
    return tool_ok(tl_run_with(r->program, (const void *const *)r->inputs + r->turn,
                               r->outputs + r->turn, &r->options));
}

static void pack_parameters(rig *r)
{
    for (int i = 0; i < r->input_count; i++)
        r->parameters[i] = &r->inputs[r->turn + i];
    r->parameters[r->input_count] = &r->outputs[r->turn];
}

/* A pointer that is new is checked, as tenlo checks it. */
static bool call_driver(rig *r)
{
    if (r->moves) {
        pack_parameters(r);
        for (int i = 0; i <= r->input_count; i++)
            if (!bench_bare_attribute(r->bare, *(void **)r->parameters[i]))
                return false;
    }
    return bench_bare_launch(r->bare, r->parameters);
}

static bool call_function(rig *r)
{
    float sum = 1;
    for (int i = 0; i < r->input_count; i++)
        sum += *(const float *)r->inputs[r->turn + i];
    *(float *)r->outputs[r->turn] = sum;
    return true;
}

static bool ask_attribute(rig *r)
{
    return bench_bare_attribute(r->bare, r->inputs[r->turn]);
}

static bool ask_one_attribute(rig *r)
{
    return bench_bare_attributes(r->bare, r->inputs[r->turn], 1);
}

static bool ask_all_attributes(rig *r)
{
    return bench_bare_attributes(r->bare, r->inputs[r->turn], BENCH_ATTRIBUTES);
}

static bool call_next(rig *r, const side *s)
{
    r->turn = (r->turn + r->moves) % POOL;
    return s->call(r);
}

static bool drain(const rig *r)
{
    return tool_ok(tl_device_wait(r->device, r->options.stream));
}

/* ---- Checking and timing ---- */

static float input_value(int which)
{
    return (float)(which % POOL);
}

static bool check_call(rig *r, side *s)
{
    int turn = (r->turn + r->moves) % POOL;
    float expected = 1, found = 0;
    for (int i = 0; i < r->input_count; i++)
        expected += input_value(turn + i);
    if (!tool_ok(tl_device_write(r->device, r->outputs[turn], &found, sizeof found)) ||
        !call_next(r, s) || !drain(r) ||
        !tool_ok(tl_device_read(r->device, &found, r->outputs[turn], sizeof found)))
        return bench_row_fail(&s->row, BENCH_FAILED);
    s->row.error = fabs((double)found - expected) / expected;
    if (found != expected) {
        tool_fail("the result is %g, not %g", found, expected);
        return bench_row_fail(&s->row, BENCH_WRONG);
    }
    return true;
}

/* Only the calls are timed, and not the wait for the device that follows them. */
static bool time_batch(rig *r, side *s, double *microseconds)
{
    int calls = r->bare ? GPU_BATCH : CPU_BATCH;
    bool ok = true;
    double start = bench_now();
    for (int i = 0; ok && i < calls; i++)
        ok = call_next(r, s);
    *microseconds = 1e6 * (bench_now() - start) / calls;
    return (ok && drain(r)) || bench_row_fail(&s->row, BENCH_FAILED);
}

/* The sides take turns, a batch at a time. */
static void race(rig *r, side *sides, int count)
{
    double *samples = tool_alloc((size_t)count * MOST_BATCHES, sizeof *samples);
    double end = bench_now() + count * r->settings->seconds;
    int batches = 0;
    bool ok = true;
    for (; ok && batches < MOST_BATCHES && (batches < LEAST_BATCHES || bench_now() < end);
         batches++)
        for (int i = 0; ok && i < count; i++)
            ok = time_batch(r, &sides[i], &samples[i * MOST_BATCHES + batches]);
    for (int i = 0; i < count; i++) {
        double *own = samples + (size_t)i * MOST_BATCHES;
        if (sides[i].row.status == BENCH_FAILED)
            continue;
        if (!ok) {
            bench_row_fail(&sides[i].row, BENCH_FAILED);
            continue;
        }
        sides[i].row.times =
            (bench_times){bench_quantile(own, batches, 0.5), bench_quantile(own, batches, 0.1),
                          bench_quantile(own, batches, 0.9)};
    }
    free(samples);
}

static void conclude(rig *r, side *sides, int count)
{
    for (int i = 0; i < count; i++)
        sides[i].row.status = r->settings->emulated ? BENCH_EMULATED : BENCH_OK;
    if (!r->settings->emulated)
        race(r, sides, count);
    for (int i = 0; i < count; i++)
        if (sides[i].row.status == BENCH_OK)
            snprintf(sides[i].row.detail, sizeof sides[i].row.detail, "%.0f ns",
                     1e3 * sides[i].row.times.median);
}

/* ---- Workloads ---- */

/* As one expression, which no limit on fusion can cut in two. */
static bool compile_sum(rig *r)
{
    tl_context *cx = tl_context_create();
    tl_tensor *i = tl_index(cx, "i", 1), *sum = tl_float(cx, 1);
    for (int k = 0; k < r->input_count; k++) {
        char name[16];
        snprintf(name, sizeof name, "x%d", k);
        sum = tl_add(cx, sum, tl_at(cx, tl_input(cx, name, TL_F32, TL_SHAPE(1)), TL_LIST(i)));
    }
    tl_output(cx, "y", tl_compute(cx, TL_LIST(i), sum));
    bool ok = tool_ok(tl_compile(cx, &r->settings->options.compile, &r->program));
    tl_context_free(cx);
    return ok;
}

static void measure_calls(rig *r, side sides[2])
{
    side *ours = &sides[0], *theirs = &sides[1];
    bool ok = true;
    for (int call = 0; ok && call < 2; call++) /* the second reuses what the first prepared */
        ok = check_call(r, ours);
    pack_parameters(r);
    if (ok && check_call(r, theirs)) {
        conclude(r, sides, 2);
        ours->row.speedup = theirs->row.times.median / ours->row.times.median;
    } else {
        /* The other side falls with it. */
        bench_row_fail(ok ? &ours->row : &theirs->row, BENCH_FAILED);
    }
}

static void add_calls(rig *r, int arguments, bool is_ready, bench_report *report)
{
    r->input_count = arguments - 1;
    r->program = NULL;
    bool on_gpu = r->device == TL_DEVICE_CUDA;
    double start = bench_now();
    is_ready = is_ready && compile_sum(r);
    double between = bench_now();
    is_ready = is_ready && (!on_gpu || bench_bare_compile(r->bare, arguments));
    double compile_s[] = {between - start, on_gpu ? bench_now() - between : NAN};
    for (int moves = 0; moves < 2; moves++) {
        char *name = tool_format("launch_%d%s", arguments, moves ? "_moving" : "");
        side sides[] = {{call_tenlo, bench_row_start(name, BENCH_TENLO)},
                        {on_gpu ? call_driver : call_function,
                         bench_row_start(name, on_gpu ? "driver" : "function")}};
        r->moves = moves;
        if (is_ready)
            measure_calls(r, sides);
        for (int i = 0; i < 2; i++) {
            if (!is_ready)
                bench_row_fail(&sides[i].row,
                               r->settings->no_device ? BENCH_MISSING : BENCH_FAILED);
            sides[i].row.compile_s = compile_s[i];
            sides[i].row.threads = i ? 1 : bench_threads(r->settings, r->program);
            bench_report_add(report, &sides[i].row);
        }
        free(name);
    }
    tl_program_free(r->program);
}

static void add_question(rig *r, const char *name, bool (*ask)(rig *), bench_report *report)
{
    side s = {ask, bench_row_start(name, "driver")};
    s.row.threads = 1;
    s.row.error = 0;
    r->moves = true;
    if (call_next(r, &s))
        conclude(r, &s, 1);
    else
        bench_row_fail(&s.row, BENCH_FAILED);
    bench_report_add(report, &s.row);
}

static bool open_rig(rig *r)
{
    if (r->device == TL_DEVICE_CUDA) {
        r->bare = bench_bare_open();
        if (!r->bare)
            return false;
        r->options.stream = bench_bare_stream(r->bare);
    }
    size_t bytes = r->bare && !r->settings->emulated ? GPU_BUFFER_BYTES : sizeof(float);
    for (int i = 0; i < POOL; i++) {
        int at = i * SHUFFLE % POOL;
        float value = input_value(at);
        if (!tool_ok(tl_device_alloc(r->device, bytes, &r->inputs[at])) ||
            !tool_ok(tl_device_alloc(r->device, bytes, &r->outputs[at])) ||
            !tool_ok(tl_device_write(r->device, r->inputs[at], &value, sizeof value)))
            return false;
        r->inputs[POOL + at] = r->inputs[at];
    }
    return true;
}

static void close_rig(rig *r)
{
    for (int i = 0; i < POOL; i++) {
        tl_device_free(r->device, r->inputs[i]);
        tl_device_free(r->device, r->outputs[i]);
    }
    if (r->bare)
        bench_bare_close(r->bare);
    free(r);
}

void bench_launch(const bench_settings *settings, bench_report *report)
{
    static const int arguments[] = {1, 16, 256, BENCH_MOST_ARGUMENTS};
    rig *r = tool_alloc(1, sizeof *r);
    r->settings = settings;
    r->device = settings->options.compile.device;
    r->options = *TL_RUN_OPTIONS(.stream = NULL);
    bool is_ready = bench_has_device(settings) && open_rig(r);
    for (size_t i = 0; i < sizeof arguments / sizeof *arguments; i++)
        add_calls(r, arguments[i], is_ready, report);
    if (is_ready && r->bare) {
        add_question(r, "pointer_attribute", ask_attribute, report);
        add_question(r, "pointer_attributes_1", ask_one_attribute, report);
        add_question(r, "pointer_attributes_16", ask_all_attributes, report);
    }
    close_rig(r);
}
