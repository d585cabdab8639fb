/* The most that the device can do, measured: the roofs of a roofline. */
#ifndef TL_BENCH_HARNESS_PEAK_H
#define TL_BENCH_HARNESS_PEAK_H

#include "bench/harness/suite.h"

/* On that many threads, with vectors of that size. Both fail with tool_error. */
bool bench_cpu_peak(int threads, int vector_bytes, bench_peak *peak);
bool bench_gpu_peak(const bench_settings *settings, bench_peak *peak);

#endif
