/* How the cost of a first result grows with a graph: each family at two sizes, ten times apart. */
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <tenlo/tenlo.h>

#include "bench/harness/suite.h"
#include "tool/compare.h"

enum { GROWTH = 10, ROWS = 4, WIDTH = 16 };

/* ---- The graphs. Every input is f32[ROWS, WIDTH]. ---- */

static float element(int seed, int position)
{
    return sinf((float)seed * 1.7f + (float)position * (float)(position % 7 + 1));
}

static tl_tensor *input(tl_context *cx, int which)
{
    char name[32];
    snprintf(name, sizeof name, "x%d", which);
    return tl_input(cx, name, TL_F32, TL_SHAPE(ROWS, WIDTH));
}

/* The weights are small, so that rounding errors fade from layer to layer. */
static tl_tensor *layer(tl_context *cx, tl_tensor *x, int seed)
{
    float weights[WIDTH * WIDTH];
    for (int i = 0; i < WIDTH * WIDTH; i++)
        weights[i] = element(seed, i) / WIDTH;
    return tl_matmul(cx, x, tl_constant(cx, NULL, TL_F32, TL_SHAPE(WIDTH, WIDTH), weights));
}

static void chain(tl_context *cx, int size)
{
    tl_tensor *x = input(cx, 0), *y = x;
    for (int i = 0; i < size; i++)
        y = tl_add(cx, tl_mul(cx, y, tl_float(cx, element(0, i) / 2)), x);
    tl_output(cx, "y", y);
}

static void same_layers(tl_context *cx, int size)
{
    tl_tensor *x = input(cx, 0), *y = x;
    for (int i = 0; i < size; i++)
        y = tl_relu(cx, tl_add(cx, layer(cx, y, i), x));
    tl_output(cx, "y", y);
}

/* A literal is part of the code, so each layer needs a kernel of its own. */
static void distinct_layers(tl_context *cx, int size)
{
    tl_tensor *x = input(cx, 0), *y = x;
    for (int i = 0; i < size; i++)
        y = tl_leaky_relu(cx, tl_add(cx, layer(cx, y, i), x), 1.0 / (i + 2));
    tl_output(cx, "y", y);
}

static void concat(tl_context *cx, int size)
{
    tl_tensor *x = input(cx, 0), **pieces = tool_alloc((size_t)size, sizeof(tl_tensor *));
    for (int i = 0; i < size; i++)
        pieces[i] = layer(cx, x, i);
    tl_output(cx, "y", tl_concat(cx, (tl_list){pieces, size}, 1));
    free(pieces);
}

static void ports(tl_context *cx, int size)
{
    for (int i = 0; i < size; i++) {
        char name[32];
        snprintf(name, sizeof name, "y%d", i);
        tl_output(cx, name, tl_softmax(cx, input(cx, i), 1));
    }
}

static void many_terms(tl_context *cx, int size)
{
    tl_tensor *y = input(cx, 0);
    for (int i = 1; i < size; i++)
        y = tl_add(cx, y, input(cx, i));
    tl_output(cx, "y", y);
}

static const struct family {
    const char *name;
    void (*build)(tl_context *cx, int size);
} families[] = {{"chain", chain},
                {"same_layers", same_layers},
                {"distinct_layers", distinct_layers},
                {"concat", concat},
                {"ports", ports},
                {"many_terms", many_terms},
                {0}};

/* ---- Running one ---- */

typedef struct attempt {
    tl_device device;
    tl_program *program;
    int input_count, output_count;
    void **buffers; /* inputs, then outputs */
} attempt;

static bool place_buffers(attempt *a)
{
    a->input_count = tl_program_input_count(a->program);
    a->output_count = tl_program_output_count(a->program);
    a->buffers = tool_alloc((size_t)a->input_count + (size_t)a->output_count, sizeof *a->buffers);
    bool ok = true;
    for (int k = 0; ok && k < a->input_count; k++) {
        float values[ROWS * WIDTH];
        for (int i = 0; i < ROWS * WIDTH; i++)
            values[i] = element(-k, i);
        ok = tool_ok(tl_device_alloc(a->device, sizeof values, &a->buffers[k])) &&
             tool_ok(tl_device_write(a->device, a->buffers[k], values, sizeof values));
    }
    for (int k = 0; ok && k < a->output_count; k++) {
        tl_port port;
        ok = tool_ok(tl_program_output(a->program, k, NULL, &port)) &&
             tool_ok(tl_device_alloc(a->device, port.bytes, &a->buffers[a->input_count + k]));
    }
    return ok;
}

static bool first_result(attempt *a, const struct family *family, int size,
                         const tl_options *options)
{
    a->device = options->device;
    tl_context *cx = tl_context_create();
    family->build(cx, size);
    bool ok = tool_ok(tl_compile(cx, options, &a->program));
    tl_context_free(cx);
    return ok && place_buffers(a) &&
           tool_ok(
               tl_run(a->program, (const void *const *)a->buffers, a->buffers + a->input_count)) &&
           tool_ok(tl_device_wait(a->device, NULL));
}

static void finish(attempt *a)
{
    for (int k = 0; k < a->input_count + a->output_count; k++)
        tl_device_free(a->device, a->buffers[k]);
    free(a->buffers);
    tl_program_free(a->program);
}

static bool read_output(const attempt *a, int k, tl_array *array)
{
    tl_port port;
    if (!tool_ok(tl_program_output(a->program, k, NULL, &port)))
        return false;
    *array =
        (tl_array){port.dtype, port.rank, .bytes = port.bytes, .data = tool_alloc(port.bytes, 1)};
    memcpy(array->dims, port.dims, sizeof port.dims);
    return tool_ok(
        tl_device_read(a->device, array->data, a->buffers[a->input_count + k], port.bytes));
}

static bool worst_error(const attempt *ours, const attempt *reference, double *worst)
{
    bool ok = true;
    *worst = 0;
    for (int k = 0; ok && k < ours->output_count; k++) {
        tl_array actual = {0}, expected = {0};
        double error = 0;
        ok = read_output(ours, k, &actual) && read_output(reference, k, &expected);
        if (ok)
            tool_compare(&actual, &expected, TOOL_DEFAULT_TOLERANCE, &error);
        *worst = fmax(*worst, error);
        free(actual.data);
        free(expected.data);
    }
    return ok;
}

/* ---- Measuring ---- */

/* Of the whole process, so LLVM's share counts. */
typedef struct cost {
    double cpu_seconds, megabytes;
} cost;

#define UNKNOWN_COST ((cost){NAN, NAN})

static double peak_megabytes(void)
{
    double peak = NAN;
    FILE *file = fopen("/proc/self/status", "r");
    for (char line[128]; file && fgets(line, sizeof line, file);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            peak = strtod(line + 6, NULL) / 1024;
    if (file)
        fclose(file);
    return peak;
}

/* Gives back what earlier rows freed, and has the kernel forget their peak. */
static cost start_counting(void)
{
    malloc_trim(0);
    FILE *file = fopen("/proc/self/clear_refs", "w");
    bool is_reset = file && fputs("5", file) >= 0;
    is_reset = file && fclose(file) == 0 && is_reset;
    return (cost){(double)clock() / CLOCKS_PER_SEC, is_reset ? peak_megabytes() : NAN};
}

static cost cost_since(cost start)
{
    return (cost){(double)clock() / CLOCKS_PER_SEC - start.cpu_seconds,
                  peak_megabytes() - start.megabytes};
}

static cost measure(const bench_settings *settings, const struct family *family, int size,
                    bench_row *row)
{
    attempt ours = {0}, reference = {0};
    cost before = start_counting();
    double start = bench_now();
    bool ran = first_result(&ours, family, size, &settings->options.compile);
    row->compile_s = bench_now() - start;
    cost spent = cost_since(before);
    row->threads = bench_threads(settings, ours.program);
    if (!ran ||
        !first_result(&reference, family, size, TL_OPTIONS(.device = TL_DEVICE_REFERENCE)) ||
        !worst_error(&ours, &reference, &row->error))
        bench_row_fail(row, BENCH_FAILED);
    else if (!bench_accept(settings, TL_F32, row->error))
        bench_row_fail(row, BENCH_WRONG);
    else
        row->status = settings->emulated ? BENCH_EMULATED : BENCH_OK;
    finish(&ours);
    finish(&reference);
    return spent;
}

static void describe_cost(bench_row *row, cost spent, cost smaller)
{
    int end = snprintf(row->detail, sizeof row->detail, "%.3f s of CPU, %.1f MB", spent.cpu_seconds,
                       spent.megabytes);
    if (!isnan(smaller.cpu_seconds))
        snprintf(row->detail + end, sizeof row->detail - (size_t)end,
                 ": %.1fx the time and %.1fx the memory for %dx the size",
                 spent.cpu_seconds / smaller.cpu_seconds, spent.megabytes / smaller.megabytes,
                 GROWTH);
}

/* Returns the row's cost, or NaNs. `smaller` is that of the size before. */
static cost add_row(const bench_settings *settings, const struct family *family, int size,
                    cost smaller, bench_report *report)
{
    char *name = tool_format("%s_%d", family->name, size);
    bench_row row = bench_row_start(name, BENCH_TENLO);
    cost spent = UNKNOWN_COST;
    if (bench_has_device(settings))
        spent = measure(settings, family, size, &row);
    else
        bench_row_fail(&row, BENCH_MISSING);
    if (row.status == BENCH_OK)
        describe_cost(&row, spent, smaller);
    bench_report_add(report, &row);
    free(name);
    return row.status == BENCH_OK ? spent : UNKNOWN_COST;
}

void bench_compile(const bench_settings *settings, bench_report *report)
{
    /* What a process pays once would flatter the first ratio. A failure shows in the rows. */
    attempt warm_up = {0};
    first_result(&warm_up, families, 1, &settings->options.compile);
    finish(&warm_up);

    for (const struct family *family = families; family->name; family++) {
        cost smaller = add_row(settings, family, settings->graph_size, UNKNOWN_COST, report);
        add_row(settings, family, settings->graph_size * GROWTH, smaller, report);
    }
}
