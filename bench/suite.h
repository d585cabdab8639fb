/* What can be measured. A new suite is a function here and a row in bench.c. */
#ifndef TL_BENCH_SUITE_H
#define TL_BENCH_SUITE_H

#include "bench/report.h"
#include "cli/cli.h"

typedef struct bench_shape {
    int m, k, n;
} bench_shape;

typedef struct bench_settings {
    cli_options options;
    double seconds;       /* of timing, for each workload and side */
    double check_seconds; /* that the interpreter may take over a model without data */
    const char *baseline; /* a library file, or NULL for the usual ones */
    tl_dtype dtype;
    bench_shape *shapes;
    int shape_count;
    int graph_size; /* of the smaller graphs that are compiled */

    char *no_device; /* why the device cannot be used; NULL if it can */
    bool emulated;   /* so its times would mean nothing */
} bench_settings;

/* Each adds a row for every workload and side, whatever goes wrong. */
void bench_model(const bench_settings *settings, const char *path, bench_report *report);
void bench_compile(const bench_settings *settings, bench_report *report);
void bench_gemm(const bench_settings *settings, bench_report *report);

/* If not, says why in cli_error. */
bool bench_has_device(const bench_settings *settings);

/* Whether an error, as cli_compare measures it, is small enough for a result of this type. If not,
 * says so in cli_error. */
bool bench_accept(tl_dtype dtype, double error);

/* The CPU threads that a program's runs may use. It may be NULL. */
int bench_threads(const bench_settings *settings, const tl_program *program);

#endif
