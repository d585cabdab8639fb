/* What the benchmarks ask of the CUDA driver itself. All of it happens on the default stream of the
 * primary context, as tenlo's runs do, and fails with cli_error. */
#ifndef TL_BENCH_GPU_H
#define TL_BENCH_GPU_H

#include "bench/timing.h"

/* The seconds between an event before so many calls and one after them. */
bool bench_gpu_time(bench_side side, int64_t calls, double *seconds);

/* Queues a copy within the device. */
bool bench_gpu_copy(void *to, const void *from, size_t bytes);

#endif
