/* The CUDA driver without tenlo in between: what a call costs at the least. */
#ifndef TL_BENCH_BASELINES_BARE_H
#define TL_BENCH_BASELINES_BARE_H

#include <stdbool.h>

enum { BENCH_MOST_ARGUMENTS = 512, BENCH_ATTRIBUTES = 16 };

/* What can fail does so with tool_error. */
typedef struct bench_bare bench_bare;

/* Makes the first GPU's primary context current, with a non-blocking stream. NULL on failure. */
bench_bare *bench_bare_open(void);
void bench_bare_close(bench_bare *bare);
void *bench_bare_stream(const bench_bare *bare);

/* Replaces the kernel with one of so many float pointers. It stores, through the last, one more
 * than the sum of the others. Tenlo must have compiled something first, and so found NVRTC. */
bool bench_bare_compile(bench_bare *bare, int arguments);
/* One block of one thread. `parameters` holds the addresses of the pointers. */
bool bench_bare_launch(const bench_bare *bare, void **parameters);

/* Both fail unless the driver says that a pointer is to device memory. The second asks for `count`
 * attributes at once. */
bool bench_bare_attribute(const bench_bare *bare, const void *pointer);
bool bench_bare_attributes(const bench_bare *bare, const void *pointer, int count);

#endif
