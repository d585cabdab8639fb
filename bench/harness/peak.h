/* The most that the device can do, measured: the roofs of a roofline. */
#ifndef TL_BENCH_HARNESS_PEAK_H
#define TL_BENCH_HARNESS_PEAK_H

#include "cli/cli.h"

struct bench_settings;

/* Per second. What was not measured is zero. */
typedef struct bench_peak {
    double flops; /* in f32 */
    double memory_bytes, cache_bytes;
} bench_peak;

/* On that many threads, with vectors of that size. Both fail with cli_error. */
bool bench_cpu_peak(int threads, int vector_bytes, bench_peak *peak);
bool bench_gpu_peak(const struct bench_settings *settings, bench_peak *peak);

#endif
