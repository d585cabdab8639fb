/* What the benchmarks ask of the CUDA driver itself. All of it happens in the primary context,
 * and unless it says otherwise on the default stream, as tenlo's runs do, and fails with
 * tool_error.
 */
#ifndef TL_BENCH_HARNESS_GPU_H
#define TL_BENCH_HARNESS_GPU_H

#include <stddef.h>
#include <stdint.h>

#include "bench/harness/side.h"

/* Makes a GPU current, counting around if there are fewer. The first call decides, and the other
 * functions ask for GPU 0. */
bool bench_gpu_open(int which);

/* The seconds between an event before so many calls and one after them. */
bool bench_gpu_time(bench_side side, int64_t calls, double *seconds);

/* Queues a copy within the device. */
bool bench_gpu_copy(void *to, const void *from, size_t bytes, void *stream);

/* A stream that does not wait for the default one. */
bool bench_gpu_stream(void **stream);
/* Makes a graph of what one call queues on that stream. */
bool bench_gpu_capture(bench_side side, void *stream, void **graph);
bool bench_gpu_replay(const void *graph, void *stream);
void bench_gpu_release(void *stream, void *graph); /* either may be NULL */

#endif
