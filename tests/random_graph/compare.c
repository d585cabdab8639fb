#include "tests/random_graph/compare.h"

#include "frontend/dsl/context.h"
#include "ir/scalar/scalar.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UNWRITTEN = 0xA5, SECONDS_FOR_A_GRAPH = 300 };

/* ---- Running ---- */

typedef struct buffer {
    char *block, *data;
    size_t block_bytes;
} buffer;

static bool succeeded(tl_status status)
{
    if (status != TL_OK)
        fprintf(stderr, "%s\n", tl_last_error());
    return status == TL_OK;
}

/* A copy of some data for a program to use. The stand-in GPU guards its own allocations. */
static buffer place(tl_device device, placement where, const tl_port *port, const void *data)
{
    buffer b = {0};
    if (device == TL_DEVICE_CUDA) {
        size_t offset = where == FLUSH_WITH_END ? tl_dtype_size(port->dtype) : 0;
        if (!succeeded(tl_device_alloc(device, offset + port->bytes, (void **)&b.block)))
            exit(1);
        b.data = offset ? b.block + offset : b.block;
    } else {
        size_t page = (size_t)sysconf(_SC_PAGESIZE), open = (port->bytes + page - 1) / page * page;
        b.block_bytes = open + 2 * page;
        b.block = mmap(NULL, b.block_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (b.block == MAP_FAILED || mprotect(b.block + page, open, PROT_READ | PROT_WRITE))
            abort();
        b.data = b.block + page + (where == FLUSH_WITH_END ? open - port->bytes : 0);
    }
    if (!succeeded(tl_device_write(device, b.data, data, port->bytes)))
        exit(1);
    return b;
}

static void release(tl_device device, buffer b)
{
    if (device == TL_DEVICE_CUDA)
        tl_device_free(device, b.block);
    else
        munmap(b.block, b.block_bytes);
}

static int64_t elements_of(const tl_port *port)
{
    return (int64_t)(port->bytes / tl_dtype_size(port->dtype));
}

dice dice_for_run(const random_graph *graph, int run)
{
    return (dice){~graph->seed * RUNS + (uint64_t)run};
}

void *draw_input(dice *d, const random_graph *graph, int which, const tl_port *port)
{
    void *data = malloc(port->bytes + 1);
    fill(d, graph->inputs[which], port->dtype, data, elements_of(port));
    return data;
}

static bool run_once(const random_graph *graph, const tl_program *program, tl_device device,
                     placement where, int run, results *out)
{
    const int64_t *symbols = graph->symbols[run];
    buffer inputs[MAX_INPUTS] = {0}, outputs[MAX_OUTPUTS] = {0};
    const void *input_data[MAX_INPUTS];
    void *output_data[MAX_OUTPUTS];
    dice d = dice_for_run(graph, run);
    for (int i = 0; i < graph->input_count; i++) {
        tl_port port;
        if (!succeeded(tl_program_input(program, i, symbols, &port)))
            return false;
        void *data = draw_input(&d, graph, i, &port);
        inputs[i] = place(device, where, &port, data);
        input_data[i] = inputs[i].data;
        free(data);
    }
    for (int i = 0; i < graph->output_count; i++) {
        tl_port *port = &out->ports[run][i];
        if (!succeeded(tl_program_output(program, i, symbols, port)))
            return false;
        out->data[run][i] = memset(malloc(port->bytes + 1), UNWRITTEN, port->bytes);
        outputs[i] = place(device, where, port, out->data[run][i]);
        output_data[i] = outputs[i].data;
    }

    for (int i = 0; i < graph->cx->aliases.count; i++)
        output_data[graph->cx->aliases.at[i].output] = inputs[graph->cx->aliases.at[i].input].data;

    bool ok = succeeded(
        tl_run_with(program, input_data, output_data, TL_RUN_OPTIONS(.symbols = symbols)));
    for (int i = 0; i < graph->output_count; i++) {
        size_t bytes = out->ports[run][i].bytes;
        ok = ok && succeeded(tl_device_read(device, out->data[run][i], output_data[i], bytes));
        release(device, outputs[i]);
    }
    for (int i = 0; i < graph->input_count; i++)
        release(device, inputs[i]);
    return ok;
}

bool run_graph(const random_graph *graph, const tl_options *options, placement where, results *out)
{
    memset(out, 0, sizeof *out);
    tl_program *program;
    tl_options chosen = *options;
    chosen.strict = graph->strict;
    chosen.approximate = !graph->strict;
    bool ok = succeeded(tl_compile(graph->cx, &chosen, &program));
    for (int run = 0; ok && run < graph->run_count; run++)
        ok = run_once(graph, program, options->device, where, run, out);
    tl_program_free(program);
    return ok;
}

void update_inputs_in_place(const random_graph *graph)
{
    tl_context *cx = graph->cx;
    bool is_taken[MAX_INPUTS] = {false};
    for (int output = cx->outputs.count - 1; output >= 0 && !graph->has_controls; output--) {
        const tl_node *y = cx->outputs.at[output];
        for (int input = 0; input < cx->inputs.count; input++) {
            const tl_node *x = cx->inputs.at[input];
            if (!is_taken[input] && x->type == y->type && tl_shape_tuple(x) == tl_shape_tuple(y)) {
                tl_set_output_in_place(cx, output, input);
                is_taken[input] = true;
                break;
            }
        }
    }
}

void free_results(results *r)
{
    for (int run = 0; run < RUNS; run++)
        for (int i = 0; i < MAX_OUTPUTS; i++)
            free(r->data[run][i]);
}

/* ---- Judging ---- */

static double tolerance(model m, double expected)
{
    return m.error + m.relative * fabs(expected);
}

static bool agrees(model m, tl_dtype dtype, tl_bits found_bits, tl_bits expected_bits)
{
    if (found_bits == expected_bits || !tl_is_float(dtype))
        return found_bits == expected_bits;
    double found = tl_scalar_to_double(dtype, found_bits);
    double expected = tl_scalar_to_double(dtype, expected_bits);
    if (!isfinite(expected))
        return isnan(expected) && isnan(found);
    if (is_exact(m))
        return m.loose_zero && found == expected;
    return fabs(found - expected) <= tolerance(m, expected);
}

/* Without `models`, only equal bits agree, and any two NaNs. */
static const char *first_difference(const random_graph *graph, const model *models,
                                    const results *found, const results *expected)
{
    static char text[256];
    for (int run = 0; run < graph->run_count; run++) {
        for (int i = 0; i < graph->output_count; i++) {
            const tl_port *port = &expected->ports[run][i];
            if (found->ports[run][i].bytes != port->bytes)
                return "the outputs differ in size";
            for (int64_t at = 0; at < elements_of(port); at++) {
                tl_bits a = tl_scalar_load(port->dtype, found->data[run][i], at);
                tl_bits b = tl_scalar_load(port->dtype, expected->data[run][i], at);
                if (agrees(models ? models[i] : (model){0}, port->dtype, a, b))
                    continue;
                double wanted = tl_scalar_to_double(port->dtype, b);
                snprintf(text, sizeof text,
                         "in run %d, y%d[%lld] is %.9g (%#llx), not %.9g (%#llx) within %g", run, i,
                         (long long)at, tl_scalar_to_double(port->dtype, a), (unsigned long long)a,
                         wanted, (unsigned long long)b, models ? tolerance(models[i], wanted) : 0);
                return text;
            }
        }
    }
    return NULL;
}

const char *first_mismatch(const random_graph *graph, const results *found, const results *expected)
{
    return first_difference(graph, graph->outputs, found, expected);
}

const char *first_changed_bit(const random_graph *graph, const results *a, const results *b)
{
    return first_difference(graph, NULL, a, b);
}

/* ---- Seeds ---- */

static bool passes_here(const random_graph *graph, graph_check *check)
{
    results expected;
    bool ok =
        run_graph(graph, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), ALIGNED_START, &expected) &&
        check(graph, &expected);
    free_results(&expected);
    return ok;
}

static bool passes(const random_graph *graph, graph_check *check)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        /* cmocka's handlers would go on with the next test. */
        static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
        for (int i = 0; i < TL_COUNT(crashes); i++)
            signal(crashes[i], SIG_DFL);
        alarm(SECONDS_FOR_A_GRAPH);
        exit(!passes_here(graph, check));
    }
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        perror("fork");
    else if (WIFSIGNALED(status))
        fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

static void report(const random_graph *graph)
{
    fprintf(stderr, "TENLO_SEEDS=%llu fails after %d steps", (unsigned long long)graph->seed,
            graph->steps);
    for (int run = 0; graph->run_count > 1 && run < RUNS; run++)
        fprintf(stderr, "; run %d has m = %d, n = %d", run, (int)graph->symbols[run][0],
                (int)graph->symbols[run][1]);
    const char *text;
    if (succeeded(tl_emit(graph->cx, NULL, TL_STAGE_GRAPH, &text)))
        fprintf(stderr, "\n%s\n", text);
}

static void report_shortest(const random_graph *failed, int64_t scale, graph_check *check)
{
    bool found = false;
    for (int steps = 1; !found && steps < failed->steps; steps++) {
        random_graph start = generate_graph(failed->seed, steps, scale);
        found = !passes(&start, check);
        if (found)
            report(&start);
        tl_context_free(start.cx);
    }
    if (!found)
        report(failed);
}

int check_seeds(seed_range seeds, int64_t scale, graph_check *check)
{
    int failures = 0;
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        random_graph graph = generate_graph(seed, MAX_STEPS, scale);
        if (!passes(&graph, check)) {
            report_shortest(&graph, scale, check);
            failures++;
        }
        tl_context_free(graph.cx);
    }
    return failures;
}
