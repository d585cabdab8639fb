/* What a benchmark finds. */
#ifndef TL_BENCH_HARNESS_ROW_H
#define TL_BENCH_HARNESS_ROW_H

#include "bench/harness/timing.h"
#include "tool/profile.h"

#define BENCH_TENLO "tenlo"

/* Only the first two carry times. */
typedef enum bench_status {
    BENCH_OK,
    BENCH_UNCHECKED, /* there was nothing to compare the result with */
    BENCH_EMULATED,  /* right, on a stand-in for the device */
    BENCH_MISSING,   /* the device or the library is not there */
    BENCH_WRONG,
    BENCH_FAILED
} bench_status;

/* One side's result on one workload. A number that is not known is NaN. */
typedef struct bench_row {
    const char *workload, *peer;
    const char *version; /* of the peer, or NULL */
    bench_status status;
    char detail[1024]; /* the reason for the status */
    char code[256];    /* what ran, such as "wgmma + plain FMA" */
    int threads;
    bench_times times;
    double compile_s; /* from the model to its first result */
    double error;
    double flops, bytes;              /* in one call */
    double speedup;                   /* over the faster baseline */
    const tool_groups *nodes, *kinds; /* where a model's time goes, or NULL; borrowed */
} bench_row;

/* A row that knows nothing yet, and is therefore unchecked. It borrows the names. */
bench_row bench_row_start(const char *workload, const char *peer);
/* Gives the row a status, with tool_error as the reason. Returns false. */
bool bench_row_fail(bench_row *row, bench_status status);

/* Adds to the row's code, unless it is there. */
void bench_row_add_code(bench_row *row, const char *code);
/* Runs a program to learn its code, and its operations and bytes unless the row has its bytes. The
 * interpreter has no launches, so it leaves those unknown. */
bool bench_row_profile(bench_row *row, const tl_program *program, const void *const *inputs,
                       void *const *outputs, const tl_run_options *options);

bool bench_row_is_ours(const bench_row *row);
const char *bench_status_name(bench_status status);
double bench_row_gigaflops(const bench_row *row);

/* The most that a device can do in a second. What was not measured is zero. */
typedef struct bench_peak {
    double flops; /* in f32 */
    double memory_bytes, cache_bytes;
} bench_peak;

#endif
