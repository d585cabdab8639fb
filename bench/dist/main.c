/* The tenlo-dist program. */
#include <stdio.h>
#include <stdlib.h>

#include "bench/dist/dist.h"
#include "bench/harness/gpu.h"
#include "bench/harness/timing.h"

enum { PROFILED_STEPS = 5 };

/* Ranks print in turn, so that their lines do not mix. */
static void print_in_turn(const dist_layer *l, const char *parameters, const double *times)
{
    for (int rank = 0; rank < l->ranks->ranks; rank++) {
        if (rank == l->ranks->rank && parameters)
            printf("Parameters: %s\n", parameters);
        for (int i = 0; rank == l->ranks->rank && times && i < l->options->iterations; i++)
            printf("Latency of step %d: %g ms\n", i, times[i]);
        fflush(stdout);
        free(dist_gather(l->ranks, "", 1));
    }
}

static bool writes_json(const dist_layer *l)
{
    return l->options->json && l->ranks->rank == 0;
}

static bool agree_on_options(const dist_layer *l)
{
    char *parameters = dist_describe(l->options);
    bool ok = dist_agree(l->ranks, "the parameters", parameters);
    if (ok)
        print_in_turn(l, parameters, NULL);
    free(parameters);
    return ok;
}

static bool open_device(const dist_layer *l)
{
    tl_device device = l->options->device;
    return tool_ok(tl_device_describe(device, NULL, 0)) &&
           (device != TL_DEVICE_CUDA || bench_gpu_open(l->ranks->rank));
}

static bool set_up(dist_layer *l)
{
    const dist_options *o = l->options;
    const tl_transport *ranks = l->ranks;
    const tl_communicator_options *wishes =
        TL_COMMUNICATOR_OPTIONS(.device = o->device, .use_sharp = o->uses_sharp,
                                .use_user_buffer_registration = o->registers);
    /* So that a job that is killed leaves no earlier run's success behind. */
    tool_fail("the run did not finish");
    return dist_all(ranks, !writes_json(l) || dist_write_json(l, NULL)) && agree_on_options(l) &&
           dist_all(ranks, open_device(l)) &&
           tool_ok(tl_communicator_create(ranks, wishes, &l->communicator)) &&
           dist_all(ranks, dist_layer_open(l)) &&
           dist_all(ranks, !o->tunes || dist_layer_tune(l)) &&
           dist_all(ranks, dist_layer_compile(l));
}

/* Inside a step the other ranks wait in a collective, where no word reaches them. */
static void or_abort(const dist_layer *l, bool ok)
{
    if (ok)
        return;
    tool_fail("on rank %d: %s", l->ranks->rank, tool_error());
    dist_abort();
}

static void time_steps(dist_layer *l, double *times)
{
    const dist_options *o = l->options;
    if (o->uses_graph && o->device == TL_DEVICE_CUDA) /* libraries set up in their first call */
        or_abort(l, dist_step(l) && dist_capture(l));
    for (int i = 0; i < o->warmups; i++)
        or_abort(l, dist_step(l));
    or_abort(l, bench_answer_clear(&(bench_answer){.result = &l->g}));
    free(dist_gather(l->ranks, "", 1));
    for (int i = 0; i < o->iterations; i++) {
        double start = bench_now();
        or_abort(l, dist_step(l));
        times[i] = (bench_now() - start) * 1e3;
    }
}

/* The split of the step whose time is the median. */
static dist_split profile(const dist_layer *l)
{
    int count = l->options->iterations < PROFILED_STEPS ? l->options->iterations : PROFILED_STEPS;
    dist_split sorted[PROFILED_STEPS] = {0}, split;
    for (int i = 0; i < count; i++) {
        or_abort(l, dist_profile(l, &split));
        int at = i;
        for (; at && sorted[at - 1].compute + sorted[at - 1].communication >
                         split.compute + split.communication;
             at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = split;
    }
    return sorted[count / 2];
}

static bool measure(dist_layer *l)
{
    double *times = tool_alloc((size_t)l->options->iterations, sizeof *times), error;
    time_steps(l, times);
    bool ok = dist_check(l, &error);
    if (ok) {
        dist_split split = profile(l);
        print_in_turn(l, NULL, times);
        dist_summary summary = dist_summarise(l, times, split, error);
        if (l->ranks->rank == 0)
            dist_print_summary(l, &summary);
        ok = dist_all(l->ranks, !writes_json(l) || dist_write_json(l, &summary));
    }
    free(times);
    return ok;
}

int main(int argc, char **argv)
{
    tool_program = "tenlo-dist";
    setvbuf(stderr, NULL, _IOLBF, 0); /* the ranks share it */
    tl_set_logger(tool_log_warnings, NULL);
    dist_options options = dist_parse(argc, argv);
    tl_transport ranks;
    if (!dist_join(&ranks))
        return tool_report();
    dist_layer layer = {.options = &options, .ranks = &ranks};
    int status = set_up(&layer) && measure(&layer) ? TOOL_EXIT_OK : tool_report();
    if (status != TOOL_EXIT_OK && writes_json(&layer))
        dist_write_json(&layer, NULL);
    dist_layer_close(&layer);
    dist_leave();
    return tool_finish(status);
}
