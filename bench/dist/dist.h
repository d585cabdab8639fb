/* tenlo-dist: the latency of a tensor-parallel step, as SuperBench's dist_inference measures it.
 * docs/distributed.md describes it. What can fail does so with tool_error. */
#ifndef TL_BENCH_DIST_DIST_H
#define TL_BENCH_DIST_DIST_H

#include "bench/harness/data.h"

/* ---- options.c ---- */

typedef struct dist_options {
    int m, n, k, layers, warmups, iterations, threads;
    float alpha, beta;
    tl_device device;
    tl_dtype dtype;
    bool uses_graph, tunes, uses_vendor, uses_sharp, registers;
    double tune_seconds;
    const char *json;
    int planned_ranks;     /* or 0 */
    double link_latency;   /* in microseconds */
    double link_bandwidth; /* in GB/s */
} dist_options;

/* Exits on wrong usage, and after --help. */
dist_options dist_parse(int argc, char **argv);
/* All that the ranks must agree on, as one line. Pass it to free(). */
char *dist_describe(const dist_options *o);

/* ---- ranks.c. Every rank makes the same calls. ---- */

bool dist_join(tl_transport *ranks);
void dist_leave(void);
/* Reports tool_error and ends every rank, for a failure that the others may never hear of. */
_Noreturn void dist_abort(void);

/* Returns what each rank gave, in order. Pass it to free(). */
void *dist_gather(const tl_transport *ranks, const void *mine, size_t bytes);
void dist_sum(const tl_transport *ranks, double *values, size_t count);
/* Whether `ok` holds on every rank. If not, all get the error of the first on which it does not. */
bool dist_all(const tl_transport *ranks, bool ok);
bool dist_agree(const tl_transport *ranks, const char *what, const char *text);

/* ---- layer.c ---- */

/* The matrices are named as in SuperBench, whose column-major ones are these row-major ones:
 *
 *     d[n, m] = alpha * a[n, k] b[k, m] + beta * c
 *     g[n, k] = the sum over the ranks of (alpha * d e[m, k] + beta * f) */
typedef struct dist_layer {
    const dist_options *options;
    const tl_transport *ranks;
    tl_communicator *communicator;
    bench_data a, b, c, e, f, g;
    void *d, *partial; /* the results of a vendor's products */
    struct dist_vendor *vendor;

    tl_context *cx; /* the whole layer, or with a vendor its all-reduce */
    const char *schedule;
    int candidates; /* that this rank has tried */
    tl_program *program;
    tl_run_options run;
    void *graph;
} dist_layer;

/* These come in this order, and all ranks must have succeeded before the next. */
bool dist_layer_open(dist_layer *l);
bool dist_layer_tune(dist_layer *l);
bool dist_layer_compile(dist_layer *l);
void dist_layer_close(dist_layer *l);

/* Runs all layers, and waits for them. */
bool dist_step(const dist_layer *l);
/* Makes later steps launch one graph. */
bool dist_capture(dist_layer *l);

typedef struct dist_split {
    double compute, communication; /* in ms; the second includes waiting for slower ranks */
    int launches, collectives;
} dist_split;

/* One step, launch by launch. */
bool dist_profile(const dist_layer *l, dist_split *split);

/* ---- vendor.c: the two products by OpenBLAS or cuBLASLt ---- */

bool dist_vendor_open(dist_layer *l);
void dist_vendor_tune(dist_layer *l);
bool dist_vendor_queue(const dist_layer *l);
const char *dist_vendor_name(const struct dist_vendor *v);
void dist_vendor_close(struct dist_vendor *v);

/* ---- check.c ---- */

/* Whether every rank's g is right, and has the same bits. */
bool dist_check(const dist_layer *l, double *error);

/* ---- report.c ---- */

enum { DIST_PERCENTILES = 5 };

/* Times are in ms, and are the largest of the ranks'. */
typedef struct dist_summary {
    double mean, percentiles[DIST_PERCENTILES], error;
    dist_split split; /* of the rank with the most compute */
    int candidates;
} dist_summary;

/* Sorts the times. */
dist_summary dist_summarise(const dist_layer *l, double *times, dist_split split, double error);
void dist_print_summary(const dist_layer *l, const dist_summary *s);
/* Without a summary, the file says that the run failed, with tool_error as the reason. */
bool dist_write_json(const dist_layer *l, const dist_summary *s);

/* ---- model.c ---- */

typedef struct dist_prediction {
    int ranks;
    double ring, tree; /* the step's time in ms, by the all-reduce's algorithm */
} dist_prediction;

enum { DIST_MOST_RANKS = 1024, DIST_MOST_PREDICTIONS = 11 };

/* For the powers of two below the planned ranks, and for those. Returns how many that makes. */
int dist_predict(const dist_options *o, double compute, dist_prediction *predictions);

#endif
