/* A call to be timed, and its times. */
#ifndef TL_BENCH_HARNESS_SIDE_H
#define TL_BENCH_HARNESS_SIDE_H

#include <stdbool.h>

/* Microseconds per call. */
typedef struct bench_times {
    double median, p10, p90;
} bench_times;

typedef struct bench_side {
    /* Queues the work, or fails with tool_error. The stream is a GPU's, and NULL is its default. */
    bool (*call)(const void *state, void *stream);
    const void *state;
    bench_times *times; /* written on success */
} bench_side;

#endif
