#include "driver/tune/rig.h"

#include "driver/compile.h"
#include "driver/schedule/file.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/scalar/scalar.h"
#include "runtime/cuda.h"
#include "support/heap.h"

#include <math.h>
#include <stdlib.h>

/* A challenger must be clearly faster in all rounds but a few, which noise alone rarely brings. */
enum { ROUNDS = 9, LOSSES_ALLOWED = 2, MOST_CALLS = 1 << 14 };
static const double clearly_faster = 0.97, round_seconds = 1e-3;

typedef struct entrant {
    const char *steps;
    tl_program *program;
} entrant;

typedef struct array {
    tl_type type;
    int64_t count;
    void *data;
} array;

struct tl_rig {
    tl_rig_setup setup;
    tl_context *cx;
    tl_kernel kernel;
    tl_graph graph;
    tl_list arguments;
    array *constants;         /* by parameter */
    array *expected, *found;  /* by output */
    void **inputs, **outputs; /* on the device */
    entrant incumbent, challenger;
    double seconds;
};

static tl_arena *arena_of(tl_rig *rig)
{
    return &rig->cx->ir.arena;
}

/* ---- The kernel, alone ---- */

static int by_serial(const void *a, const void *b)
{
    uint32_t first = (*(tl_node *const *)a)->serial, second = (*(tl_node *const *)b)->serial;
    return (first > second) - (first < second);
}

/* Nodes of another context. They are made in the same order, on which canonical forms depend. */
static tl_list adopt(tl_ir *ir, tl_list foreign)
{
    tl_nodes all = {0};
    TL_EACH(root, foreign) {
        tl_nodes under = tl_ir_postorder(ir, root, NULL, NULL);
        TL_EACH(node, TL_ITEMS(under))
            TL_PUSH(&ir->arena, &all, node);
    }
    if (all.count)
        qsort(all.at, all.count, sizeof *all.at, by_serial);
    tl_map copies = {0};
    TL_EACH(node, TL_ITEMS(all)) {
        tl_nodes sources = {0};
        TL_EACH(source, tl_sources(node))
            TL_PUSH(&ir->arena, &sources, tl_map_get(&copies, source));
        tl_map_put(&ir->arena, &copies, node,
                   tl_ir_intern(ir, tl_head_of(node), TL_ITEMS(sources)));
    }
    tl_node **roots = TL_NEW(&ir->arena, tl_node *, foreign.count);
    for (int i = 0; i < foreign.count; i++)
        roots[i] = tl_map_get(&copies, foreign.at[i]);
    return (tl_list){roots, foreign.count};
}

static array new_array(tl_rig *rig, tl_type type, size_t bytes)
{
    char *block = tl_alloc(arena_of(rig), bytes + TL_BUFFER_ALIGNMENT, 1);
    return (array){type, (int64_t)(bytes / tl_type_bytes(type)),
                   block + -(uintptr_t)block % TL_BUFFER_ALIGNMENT};
}

/* Each parameter becomes an input, a constant or an output. */
static void make_graph(tl_rig *rig)
{
    tl_ir *ir = &rig->cx->ir;
    tl_list parameters = rig->kernel.parameters;
    tl_nodes inputs = {0}, outputs = {0}, arguments = {0};
    const char **names = TL_NEW(&ir->arena, const char *, parameters.count);
    rig->constants = TL_NEW(&ir->arena, array, parameters.count);
    for (int i = 0; i < parameters.count; i++) {
        tl_node *buffer = parameters.at[i];
        tl_head head = {TL_IR_INPUT, buffer->type, 0, inputs.count, buffer->data};
        if (buffer->kind == TL_SPACE_OUTPUT) {
            names[outputs.count] = buffer->data;
            head = (tl_head){TL_IR_BUFFER, buffer->type, buffer->kind, outputs.count, buffer->data};
        } else if (buffer->kind == TL_SPACE_CONSTANT) {
            rig->constants[i] = new_array(rig, buffer->type, tl_tensor_bytes(ir, buffer)->arg);
            tl_constant_data *data = TL_NEW(&ir->arena, tl_constant_data, 1);
            *data = (tl_constant_data){.name = buffer->data, .bytes = rig->constants[i].data};
            head = (tl_head){TL_IR_CONSTANT, buffer->type, 0, ir->next_identity++, data};
        }
        tl_node *argument = tl_ir_intern(ir, head, tl_sources(buffer));
        TL_PUSH(&ir->arena, &arguments, argument);
        if (head.op != TL_IR_CONSTANT)
            TL_PUSH(&ir->arena, head.op == TL_IR_INPUT ? &inputs : &outputs, argument);
    }
    rig->arguments = TL_ITEMS(arguments);
    rig->graph.inputs = TL_ITEMS(inputs);
    rig->graph.outputs = TL_ITEMS(outputs);
    rig->graph.output_names = names;
}

static void adopt_kernel(tl_rig *rig)
{
    tl_ir *ir = &rig->cx->ir;
    const tl_pipeline *from = rig->setup.pipeline;
    rig->kernel = from->launches.kernels.at[rig->setup.kernel];
    int parameters = rig->kernel.parameters.count;
    tl_nodes foreign = {0};
    TL_PUSH(&ir->arena, &foreign, rig->kernel.body);
    TL_PUSH(&ir->arena, &foreign, rig->kernel.applies ? rig->kernel.applies : tl_ix(ir, 1));
    TL_EACH(parameter, rig->kernel.parameters)
        TL_PUSH(&ir->arena, &foreign, parameter);
    TL_EACH(symbol, from->graph.symbols)
        TL_PUSH(&ir->arena, &foreign, symbol);

    ir->next_identity = from->cx->ir.next_identity;
    tl_list own = adopt(ir, TL_ITEMS(foreign));
    TL_ASSERT(&ir->arena, own.count > 1 + parameters && own.at);
    rig->kernel.body = own.at[0];
    rig->kernel.applies = own.at[1];
    rig->kernel.parameters = (tl_list){own.at + 2, parameters};
    rig->graph.symbols = tl_list_from(own, 2 + parameters);
    make_graph(rig);
}

static tl_status compile(tl_rig *rig, entrant *e, const char *steps)
{
    tl_program_free(e->program);
    *e = (entrant){.steps = steps};
    tl_text text = {.arena = arena_of(rig)};
    tl_print_file_heading(&text);
    tl_text_add(&text, "%s\n%s", rig->kernel.name, steps);
    tl_kernel kernel = rig->kernel;
    tl_launch launch = {.arguments = rig->arguments};
    tl_pipeline alone = {.cx = rig->cx,
                         .graph = rig->graph,
                         .launches = {.kernels = {&kernel, 1, 1}, .order = {&launch, 1, 1}}};
    tl_options options = rig->setup.pipeline->options;
    options.schedule = tl_text_string(&text);
    return tl_compile_from_kernels(&alone, &options, &e->program);
}

/* ---- Data ---- */

/* Floats are multiples of 1/16, whose sums of products are exact in any order. Integers are small,
 * so that they are in range as indices. */
static void fill(array a, uint64_t seed, bool positive)
{
    tl_bits values[16];
    for (int i = 0; i < TL_COUNT(values); i++) {
        double value = !tl_is_float(a.type) ? i % 4 : (positive ? i + 1 : i - 8 + (i >= 8)) / 16.0;
        values[i] = tl_scalar_from_double(a.type, value);
    }
    for (int64_t i = 0; i < a.count; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        tl_scalar_store(a.type, a.data, i, values[seed >> 60]);
    }
}

static double element(array a, int64_t at)
{
    return tl_scalar_to_double(a.type, tl_scalar_load(a.type, a.data, at));
}

static bool has_nan(array a)
{
    for (int64_t i = 0; tl_is_float(a.type) && i < a.count; i++)
        if (isnan(element(a, i)))
            return true;
    return false;
}

/* Folds may be reordered, so floats may differ by some roundings of a typical element. */
static bool agrees(array found, array expected)
{
    if (memcmp(found.data, expected.data, (size_t)found.count * tl_type_bytes(found.type)) == 0)
        return true;
    if (!tl_is_float(found.type))
        return false;
    double typical = 0;
    for (int64_t i = 0; i < found.count; i++)
        if (isfinite(element(expected, i)))
            typical += fabs(element(expected, i)) / (double)found.count;
    double tolerance =
        ldexp(tl_type_bytes(found.type) == 2 ? 2 : 256, -tl_fraction_bits(found.type));
    for (int64_t i = 0; i < found.count; i++) {
        double a = element(found, i), b = element(expected, i);
        if (isfinite(b) ? !(fabs(a - b) <= tolerance * (fabs(b) + typical))
                        : a != b && !(isnan(a) && isnan(b)))
            return false;
    }
    return true;
}

/* ---- Running ---- */

static tl_device device_of(const tl_rig *rig)
{
    return rig->setup.pipeline->options.device;
}

static size_t bytes_of(array a)
{
    return (size_t)a.count * tl_type_bytes(a.type);
}

/* Allocates the device's side the first time. */
static tl_status upload(const tl_rig *rig, array a, void **memory)
{
    tl_status status = *memory ? TL_OK : tl_device_alloc(device_of(rig), bytes_of(a), memory);
    return status ? status : tl_device_copy(device_of(rig), *memory, a.data, bytes_of(a), true);
}

static tl_status make_input(tl_rig *rig, int which, const tl_port *port, bool positive)
{
    array input = {port->dtype, (int64_t)(port->bytes / tl_dtype_size(port->dtype)),
                   tl_heap_alloc(port->bytes)};
    if (!input.data)
        return TL_ERR_MEMORY;
    fill(input, which, positive);
    tl_status status = upload(rig, input, &rig->inputs[which]);
    tl_heap_free(input.data);
    return status;
}

static double time_calls(tl_rig *rig, const entrant *e, int calls)
{
    const tl_lab *lab = rig->setup.lab;
    tl_tune_run run = {e->steps, e->program, (const void *const *)rig->inputs, rig->outputs,
                       rig->setup.symbols};
    double start = lab->now(lab->state);
    for (int i = 0; i < calls; i++)
        tl_raise_if(arena_of(rig), lab->run(lab->state, &run));
    if (device_of(rig) == TL_DEVICE_CUDA)
        tl_raise_if(arena_of(rig), tl_cuda_wait(NULL));
    return lab->now(lab->state) - start;
}

/* Runs once, over outputs that hold NaN. */
static void collect(tl_rig *rig, const entrant *e, const array *results)
{
    for (int i = 0; i < rig->graph.outputs.count; i++) {
        memset(results[i].data, 0xFF, bytes_of(results[i]));
        tl_raise_if(arena_of(rig), upload(rig, results[i], &rig->outputs[i]));
    }
    time_calls(rig, e, 1);
    for (int i = 0; i < rig->graph.outputs.count; i++)
        tl_raise_if(arena_of(rig), tl_device_copy(device_of(rig), results[i].data, rig->outputs[i],
                                                  bytes_of(results[i]), false));
}

/* Runs the untuned kernel on fresh data. Returns whether its result is free of NaN. */
static bool make_expected(tl_rig *rig, bool positive)
{
    tl_arena *arena = arena_of(rig);
    for (int i = 0; i < rig->arguments.count; i++)
        fill(rig->constants[i], ~(uint64_t)i, positive);
    tl_raise_if(arena, compile(rig, &rig->incumbent, rig->setup.untuned));

    tl_port port;
    for (int i = 0; i < rig->graph.inputs.count; i++) {
        tl_raise_if(arena, tl_program_input(rig->incumbent.program, i, rig->setup.symbols, &port));
        tl_raise_if(arena, make_input(rig, i, &port, positive));
    }
    for (int i = 0; i < rig->graph.outputs.count; i++) {
        tl_raise_if(arena, tl_program_output(rig->incumbent.program, i, rig->setup.symbols, &port));
        rig->expected[i] = new_array(rig, port.dtype, port.bytes);
        rig->found[i] = new_array(rig, port.dtype, port.bytes);
    }
    collect(rig, &rig->incumbent, rig->expected);
    rig->seconds = time_calls(rig, &rig->incumbent, 1);

    for (int i = 0; i < rig->graph.outputs.count; i++)
        if (has_nan(rig->expected[i]))
            return false;
    return true;
}

static void set_up(void *state)
{
    tl_rig *rig = state;
    adopt_kernel(rig);
    rig->inputs = TL_NEW(arena_of(rig), void *, rig->graph.inputs.count);
    rig->outputs = TL_NEW(arena_of(rig), void *, rig->graph.outputs.count);
    rig->expected = TL_NEW(arena_of(rig), array, rig->graph.outputs.count);
    rig->found = TL_NEW(arena_of(rig), array, rig->graph.outputs.count);
    /* NaN would hide a wrong result, and mostly comes from roots and logarithms. */
    if (!make_expected(rig, false))
        make_expected(rig, true);
}

tl_status tl_rig_open(tl_rig **rig, const tl_rig_setup *setup)
{
    *rig = tl_heap_zeroed(1, sizeof **rig);
    if (*rig)
        **rig = (tl_rig){.setup = *setup, .cx = tl_context_create()};
    if (!*rig || !(*rig)->cx)
        return tl_fail(TL_ERR_MEMORY, "out of memory");
    return tl_protect(arena_of(*rig), set_up, *rig);
}

void tl_rig_close(tl_rig *rig)
{
    if (!rig)
        return;
    tl_program_free(rig->incumbent.program);
    tl_program_free(rig->challenger.program);
    for (int i = 0; rig->inputs && i < rig->graph.inputs.count; i++)
        tl_device_free(device_of(rig), rig->inputs[i]);
    for (int i = 0; rig->outputs && i < rig->graph.outputs.count; i++)
        tl_device_free(device_of(rig), rig->outputs[i]);
    tl_context_free(rig->cx);
    tl_heap_free(rig);
}

double tl_rig_seconds(const tl_rig *rig)
{
    return rig->seconds;
}

typedef struct request {
    tl_rig *rig;
    tl_knobs *knobs;
    const char *steps;
    double deadline, speedup;
    tl_verdict verdict;
} request;

static void propose(void *state)
{
    request *r = state;
    tl_schedule s = tl_schedule_begin(&r->rig->cx->ir, r->rig->kernel.body);
    s.knobs = r->knobs;
    tl_auto_schedule(&s, &r->rig->setup.pipeline->target);
    tl_text text = {.arena = arena_of(r->rig)};
    tl_schedule_print(&s, &text);
    r->steps = tl_text_string(&text);
}

tl_status tl_rig_propose(tl_rig *rig, tl_knobs *knobs, const char **steps)
{
    request r = {.rig = rig, .knobs = knobs};
    tl_status status = tl_protect(arena_of(rig), propose, &r);
    *steps = r.steps;
    return status == TL_ERR_ARGUMENT ? TL_OK : status;
}

static bool challenger_is_right(tl_rig *rig)
{
    collect(rig, &rig->challenger, rig->found);
    for (int i = 0; i < rig->graph.outputs.count; i++)
        if (!agrees(rig->found[i], rig->expected[i]))
            return false;
    return true;
}

static int calls_per_round(const tl_rig *rig)
{
    return (int)fmin(1 + round_seconds / rig->seconds, MOST_CALLS);
}

static tl_verdict race(tl_rig *rig, double deadline, double *speedup)
{
    const tl_lab *lab = rig->setup.lab;
    int calls = calls_per_round(rig);
    double least_before = INFINITY, least_after = INFINITY;
    for (int wins = 0, losses = 0; wins < ROUNDS - LOSSES_ALLOWED;) {
        if (losses > LOSSES_ALLOWED)
            return TL_VERDICT_NO_FASTER;
        if (lab->now(lab->state) >= deadline)
            return TL_VERDICT_OUT_OF_TIME;
        double before = time_calls(rig, &rig->incumbent, calls);
        double after = time_calls(rig, &rig->challenger, calls);
        ++*(after < before * clearly_faster ? &wins : &losses);
        least_before = fmin(least_before, before);
        least_after = fmin(least_after, after);
        *speedup = least_before / least_after;
    }
    entrant beaten = rig->incumbent;
    rig->incumbent = rig->challenger;
    rig->challenger = beaten;
    return TL_VERDICT_FASTER;
}

static void challenge(void *state)
{
    request *r = state;
    tl_status status = compile(r->rig, &r->rig->challenger, r->steps);
    if (status == TL_ERR_ARGUMENT || status == TL_ERR_UNSUPPORTED) /* as when cuBLASLt declines */
        return;
    tl_raise_if(arena_of(r->rig), status);
    r->verdict =
        challenger_is_right(r->rig) ? race(r->rig, r->deadline, &r->speedup) : TL_VERDICT_WRONG;
}

tl_status tl_rig_challenge(tl_rig *rig, const char *steps, double deadline, tl_verdict *verdict,
                           double *speedup)
{
    request r = {.rig = rig, .steps = steps, .deadline = deadline, .verdict = TL_VERDICT_REFUSED};
    tl_status status = tl_protect(arena_of(rig), challenge, &r);
    *verdict = r.verdict;
    *speedup = r.speedup;
    return status;
}

static void measure(void *state)
{
    request *r = state;
    tl_rig *rig = r->rig;
    tl_raise_if(arena_of(rig), compile(rig, &rig->challenger, r->steps));
    double before = INFINITY, after = INFINITY;
    for (int round = 0, calls = calls_per_round(rig); round < ROUNDS; round++) {
        before = fmin(before, time_calls(rig, &rig->incumbent, calls));
        after = fmin(after, time_calls(rig, &rig->challenger, calls));
    }
    r->speedup = before / after;
}

tl_status tl_rig_speedup(tl_rig *rig, const char *steps, double *speedup)
{
    request r = {.rig = rig, .steps = steps};
    tl_status status = tl_protect(arena_of(rig), measure, &r);
    *speedup = r.speedup;
    return status;
}

static void seat(void *state)
{
    request *r = state;
    tl_raise_if(arena_of(r->rig), compile(r->rig, &r->rig->incumbent, r->steps));
}

tl_status tl_rig_seat(tl_rig *rig, const char *steps)
{
    return tl_protect(arena_of(rig), seat, &(request){.rig = rig, .steps = steps});
}
