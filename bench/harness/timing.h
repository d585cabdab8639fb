/* Timing calls, alone or against each other. */
#ifndef TL_BENCH_HARNESS_TIMING_H
#define TL_BENCH_HARNESS_TIMING_H

#include <tenlo/program.h>

#include "bench/harness/side.h"

/* Seconds on a monotonic clock. */
double bench_now(void);

/* Sorts x, and interpolates as NumPy does. */
double bench_quantile(double *x, int count, double fraction);

/* So many calls in a row: by the host's clock, or on a GPU by events. */
bool bench_time_batch(tl_device device, bench_side side, int64_t calls, double *seconds);

/* Warms up, then times for about `seconds`. */
bool bench_time(tl_device device, double seconds, bench_side side);

enum { BENCH_MOST_SIDES = 3, BENCH_MOST_ROUNDS = 9 };

/* The same for sides that take turns. speedups[s] is the median, over the rounds, of the time of
 * side s divided by the time of the first. If the ratio of their overall medians is lower, it is
 * that, so that rounds in which a rival stalled do not flatter the first side. */
bool bench_race(tl_device device, double seconds, int rounds, const bench_side *sides, int count,
                double *speedups);

#endif
