/* The summary, for people and as JSON. */
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/dist/dist.h"
#include "tool/compile.h"

static const double percentiles[DIST_PERCENTILES] = {50, 90, 95, 99, 99.9};

static int by_value(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

dist_summary dist_summarise(const dist_layer *l, double *times, dist_split split, double error)
{
    int count = l->options->iterations;
    dist_summary s = {.error = error, .split = split, .candidates = l->candidates};
    qsort(times, (size_t)count, sizeof *times, by_value);
    for (int i = 0; i < count; i++)
        s.mean += times[i] / count;
    for (int i = 0; i < DIST_PERCENTILES; i++) /* NumPy's "nearest", as in SuperBench */
        s.percentiles[i] = times[lrint(percentiles[i] / 100 * (count - 1))];

    dist_summary *all = dist_gather(l->ranks, &s, sizeof s);
    s.candidates = 0;
    for (const dist_summary *of = all; of < all + l->ranks->ranks; of++) {
        s.mean = fmax(s.mean, of->mean);
        for (int i = 0; i < DIST_PERCENTILES; i++)
            s.percentiles[i] = fmax(s.percentiles[i], of->percentiles[i]);
        s.split = of->split.compute > s.split.compute ? of->split : s.split;
        s.candidates += of->candidates;
    }
    free(all);
    return s;
}

static const char *state_name(tl_feature_state state)
{
    static const char *const names[] = {"off", "not applicable", "requested", "confirmed"};
    return names[state];
}

static tl_feature_state graph_state(const dist_layer *l)
{
    return !l->options->uses_graph ? TL_FEATURE_OFF
           : l->graph              ? TL_FEATURE_CONFIRMED
                                   : TL_FEATURE_NOT_APPLICABLE;
}

static const char *gemm_name(const dist_layer *l)
{
    return l->vendor ? dist_vendor_name(l->vendor) : "tenlo";
}

/* ---- For people ---- */

static void print_feature(const char *name, tl_feature_state state)
{
    static const char *const remarks[] = {"", " on the CPU",
                                          "; NCCL does not say that it is in use", ""};
    if (state != TL_FEATURE_OFF)
        printf("  %-28s %s%s\n", name, state_name(state), remarks[state]);
}

static void print_model(const dist_options *o, double compute)
{
    dist_prediction rows[DIST_MOST_PREDICTIONS];
    printf("Model, not a measurement: step time in ms, from the measured compute and an assumed\n"
           "link of %g us and %g GB/s, by the algorithm of the all-reduce\n  %5s %12s %12s\n",
           o->link_latency, o->link_bandwidth, "ranks", "ring", "tree");
    for (int i = 0, count = dist_predict(o, compute, rows); i < count; i++)
        printf("  %5d %12.4g %12.4g\n", rows[i].ranks, rows[i].ring, rows[i].tree);
}

void dist_print_summary(const dist_layer *l, const dist_summary *s)
{
    const dist_options *o = l->options;
    double whole = fmax(s->split.compute + s->split.communication, DBL_MIN);
    printf("Summary of %d rank%s, with products by %s%s\n", l->ranks->ranks,
           l->ranks->ranks == 1 ? "" : "s", gemm_name(l),
           tool_is_emulated(o->device) ? ", on an emulated GPU whose times mean nothing" : "");
    printf("  %-28s ok, with an error of %.2g\n", "result", s->error);
    printf("  %-28s %g ms\n", "mean", s->mean);
    for (int i = 0; i < DIST_PERCENTILES; i++)
        printf("  percentile %-17g %g ms\n", percentiles[i], s->percentiles[i]);
    printf("  %-28s %g ms (%.0f%%) in %d launches\n", "compute", s->split.compute,
           100 * s->split.compute / whole, s->split.launches - s->split.collectives);
    printf("  %-28s %g ms (%.0f%%) in %d all-reduces\n", "communication", s->split.communication,
           100 * s->split.communication / whole, s->split.collectives);
    if (o->tunes && o->uses_vendor && o->device == TL_DEVICE_CPU)
        printf("  %-28s not applicable: OpenBLAS offers no choice\n", "tuning");
    else if (o->tunes)
        printf("  %-28s %d candidates, shared out among the ranks\n", "tuning", s->candidates);
    print_feature("CUDA graph", graph_state(l));
    print_feature("SHARP", tl_communicator_sharp(l->communicator));
    print_feature("user buffer registration", tl_communicator_registration(l->communicator));
    if (o->planned_ranks)
        print_model(o, s->split.compute);
}

/* ---- JSON ---- */

#if TENLO_WITH_JANSSON

#include <jansson.h>

static json_t *model_of(const dist_options *o, double compute)
{
    dist_prediction rows[DIST_MOST_PREDICTIONS];
    json_t *list = json_array();
    for (int i = 0, count = dist_predict(o, compute, rows); i < count; i++)
        json_array_append_new(list, json_pack("{si sf sf}", "ranks", rows[i].ranks, "ring",
                                              rows[i].ring, "tree", rows[i].tree));
    return json_pack("{ss sf sf so}", "kind", "model", "link_latency", o->link_latency,
                     "link_bandwidth", o->link_bandwidth, "predictions", list);
}

static void add_summary(json_t *root, const dist_layer *l, const dist_summary *s)
{
    json_object_set_new(root, "step_times", json_real(s->mean));
    for (int i = 0; i < DIST_PERCENTILES; i++) {
        char key[32];
        snprintf(key, sizeof key, "step_times_%g", percentiles[i]);
        json_object_set_new(root, key, json_real(s->percentiles[i]));
    }
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"compute", json_real(s->split.compute)},
        {"communication", json_real(s->split.communication)},
        {"launches", json_integer(s->split.launches)},
        {"collectives", json_integer(s->split.collectives)},
        {"error", json_real(s->error)},
        {"products_by", json_string(gemm_name(l))},
        {"candidates", json_integer(s->candidates)},
        {"cuda_graph", json_string(state_name(graph_state(l)))},
        {"sharp", json_string(state_name(tl_communicator_sharp(l->communicator)))},
        {"user_buffer_registration",
         json_string(state_name(tl_communicator_registration(l->communicator)))},
        {"emulated", json_boolean(tool_is_emulated(l->options->device))},
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        json_object_set_new(root, fields[i].key, fields[i].value);
    if (l->options->planned_ranks)
        json_object_set_new(root, "plan", model_of(l->options, s->split.compute));
}

bool dist_write_json(const dist_layer *l, const dist_summary *s)
{
    const dist_options *o = l->options;
    json_t *root =
        json_pack("{si ss ss ss ss si si si sf sf si si si}", "ranks", l->ranks->ranks, "status",
                  s ? "ok" : "failed", "device", o->device == TL_DEVICE_CUDA ? "cuda" : "cpu",
                  "dtype", tl_dtype_name(o->dtype), "gemm", o->uses_vendor ? "vendor" : "tenlo",
                  "m", o->m, "n", o->n, "k", o->k, "alpha", o->alpha, "beta", o->beta, "num_layers",
                  o->layers, "num_warmups", o->warmups, "num_iters", o->iterations);
    if (s)
        add_summary(root, l, s);
    else
        json_object_set_new(root, "reason", json_string(tool_error()));
    FILE *file = fopen(o->json, "w");
    bool ok = file && json_dumpf(root, file, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) == 0 &&
              fputc('\n', file) != EOF;
    ok &= !file || fclose(file) == 0;
    json_decref(root);
    return ok || tool_fail("cannot write %s: %s", o->json, strerror(errno));
}

#else

bool dist_write_json(const dist_layer *l, const dist_summary *s)
{
    (void)l, (void)s;
    return tool_fail("this build cannot write JSON: it needs Jansson and -DTENLO_WITH_JANSSON=ON");
}

#endif
