/* The program is one layer, and a step runs it once for each. So the compiler never sees that the
 * layers repeat the same work, and can neither merge nor drop one. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bench/dist/dist.h"
#include "bench/harness/gpu.h"
#include "bench/harness/timing.h"

/* ---- Data ---- */

/* Keeps a sum of so many products near 1, far from the ends of f16's range. */
static int scale_for(int terms)
{
    return (int)fmax(1 - round(log2(terms) / 2), -10);
}

/* Only `a` is the same on all ranks. */
static bool place_operands(dist_layer *l)
{
    enum { OWN = 4, SEEDS = 63 };
    const dist_options *o = l->options;
    size_t m = (size_t)o->m, n = (size_t)o->n, k = (size_t)o->k;
    int seed = 2 + l->ranks->rank % SEEDS * OWN;
    tl_device of_weights = o->uses_vendor ? o->device : TL_DEVICE_CPU; /* tenlo copies them */
    l->a = (bench_data){o->device, o->dtype, n * k, .seed = 1};
    l->b = (bench_data){of_weights, o->dtype, k * m, .seed = seed, .scale = scale_for(o->k)};
    l->c = (bench_data){o->device, o->dtype, n * m, .seed = seed + 1};
    l->e = (bench_data){of_weights, o->dtype, m * k, .seed = seed + 2, .scale = scale_for(o->m)};
    l->f = (bench_data){o->device, o->dtype, n * k, .seed = seed + 3};
    l->g = (bench_data){o->device, o->dtype, .count = n * k};
    return bench_data_place(&l->a) && bench_data_place(&l->b) && bench_data_place(&l->c) &&
           bench_data_place(&l->e) && bench_data_place(&l->f);
}

/* What the all-reduce reads and writes comes from the communicator, which may register it. */
static bool place_results(dist_layer *l)
{
    size_t size = tl_dtype_size(l->options->dtype);
    return tool_ok(tl_communicator_alloc(l->communicator, l->g.count * size, &l->g.memory)) &&
           (!l->options->uses_vendor ||
            (tool_ok(tl_communicator_alloc(l->communicator, l->g.count * size, &l->partial)) &&
             tool_ok(tl_device_alloc(l->options->device, l->c.count * size, &l->d))));
}

/* ---- The program ---- */

static tl_tensor *products(const dist_layer *l)
{
    const dist_options *o = l->options;
    tl_context *cx = l->cx;
    tl_tensor *a = tl_input(cx, "a", o->dtype, TL_SHAPE(o->n, o->k));
    tl_tensor *c = tl_input(cx, "c", o->dtype, TL_SHAPE(o->n, o->m));
    tl_tensor *f = tl_input(cx, "f", o->dtype, TL_SHAPE(o->n, o->k));
    tl_tensor *b = tl_constant(cx, "b", o->dtype, TL_SHAPE(o->k, o->m), l->b.memory);
    tl_tensor *e = tl_constant(cx, "e", o->dtype, TL_SHAPE(o->m, o->k), l->e.memory);
    return tl_addmm(cx, f, tl_addmm(cx, c, a, b, o->beta, o->alpha), e, o->beta, o->alpha);
}

bool dist_layer_open(dist_layer *l)
{
    const dist_options *o = l->options;
    if (!place_operands(l) || !place_results(l) || (o->uses_vendor && !dist_vendor_open(l)) ||
        (o->device == TL_DEVICE_CUDA && !bench_gpu_stream(&l->run.stream)))
        return false;
    l->cx = tl_context_create();
    tl_tensor *partial =
        o->uses_vendor ? tl_input(l->cx, "partial", o->dtype, TL_SHAPE(o->n, o->k)) : products(l);
    tl_output(l->cx, "g", tl_all_reduce(l->cx, partial));
    return tool_ok(tl_context_status(l->cx));
}

static tl_options compile_options(const dist_layer *l)
{
    return *TL_OPTIONS(.device = l->options->device, .threads = l->options->threads,
                       .schedule = l->schedule);
}

static bool count_candidates(void *layer, const tl_tune_progress *progress)
{
    ((dist_layer *)layer)->candidates = progress->candidates;
    return true;
}

bool dist_layer_tune(dist_layer *l)
{
    if (l->vendor) {
        dist_vendor_tune(l);
        return true;
    }
    tl_options options = compile_options(l);
    return tool_ok(tl_tune(
        l->cx, &options, l->options->tune_seconds,
        TL_TUNE_OPTIONS(.progress = count_candidates, .state = l, .communicator = l->communicator),
        &l->schedule));
}

bool dist_layer_compile(dist_layer *l)
{
    tl_options options = compile_options(l);
    l->run.size = sizeof l->run;
    l->run.communicator = l->communicator;
    return tool_ok(tl_compile(l->cx, &options, &l->program)) &&
           tool_ok(tl_program_workspace_bytes(l->program, NULL, &l->run.workspace_bytes)) &&
           tool_ok(
               tl_communicator_alloc(l->communicator, l->run.workspace_bytes, &l->run.workspace));
}

void dist_layer_close(dist_layer *l)
{
    bench_gpu_release(l->run.stream, l->graph);
    tl_program_free(l->program);
    tl_context_free(l->cx);
    dist_vendor_close(l->vendor);
    tl_device_free(l->options->device, l->d);
    bench_data *operands[] = {&l->a, &l->b, &l->c, &l->e, &l->f};
    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++)
        bench_data_free(operands[i]);
    tl_communicator_free(l->communicator);
}

/* ---- Steps ---- */

static bool finish(const dist_layer *l)
{
    return tool_ok(tl_device_wait(l->options->device, l->run.stream));
}

static bool run_program(const dist_layer *l, tl_launch_profile *profile)
{
    const void *inputs[] = {l->vendor ? l->partial : l->a.memory, l->c.memory, l->f.memory};
    return tool_ok(profile ? tl_profile(l->program, inputs, &l->g.memory, &l->run, profile)
                           : tl_run_with(l->program, inputs, &l->g.memory, &l->run));
}

static bool queue_layers(const void *layer, void *stream)
{
    (void)stream; /* which is the layer's own */
    const dist_layer *l = layer;
    bool ok = true;
    for (int i = 0; ok && i < l->options->layers; i++)
        ok = (!l->vendor || dist_vendor_queue(l)) && run_program(l, NULL);
    return ok;
}

bool dist_step(const dist_layer *l)
{
    return (l->graph ? bench_gpu_replay(l->graph, l->run.stream)
                     : queue_layers(l, l->run.stream)) &&
           finish(l);
}

bool dist_capture(dist_layer *l)
{
    return bench_gpu_capture((bench_side){queue_layers, l, NULL}, l->run.stream, &l->graph);
}

static bool profile_vendor(const dist_layer *l, dist_split *split)
{
    double start = bench_now();
    bool ok = dist_vendor_queue(l) && finish(l);
    split->compute += (bench_now() - start) * 1e3;
    split->launches += 2;
    return ok;
}

bool dist_profile(const dist_layer *l, dist_split *split)
{
    int count = tl_program_launch_count(l->program);
    tl_launch_profile *launches = tool_alloc((size_t)count, sizeof *launches);
    *split = (dist_split){0};
    bool ok = true;
    for (int layer = 0; ok && layer < l->options->layers; layer++) {
        ok = (!l->vendor || profile_vendor(l, split)) && run_program(l, launches);
        for (int i = 0; ok && i < count; i++, split->launches++) {
            bool communicates = strcmp(launches[i].ops, "all_reduce") == 0;
            *(communicates ? &split->communication : &split->compute) += launches[i].seconds * 1e3;
            split->collectives += communicates;
        }
    }
    free(launches);
    return ok;
}
