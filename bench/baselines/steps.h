/* A workload as a framework without fusion would run it. On a GPU each layer is one tuned call to
 * cuBLASLt, epilogue included. All else is a program of tenlo's for just that step, and so is a
 * layer's bare product on the CPU. What can fail does so with tool_error. */
#ifndef TL_BENCH_BASELINES_STEPS_H
#define TL_BENCH_BASELINES_STEPS_H

#include "bench/baselines/cublaslt.h"
#include "bench/harness/contest.h"

enum { BENCH_MOST_STEPS = 6 };

/* Start with the first three. */
typedef tl_tensor *bench_map(tl_context *cx, tl_tensor *x);

typedef struct bench_steps {
    const bench_settings *settings;
    const bench_lt *lt; /* NULL on the CPU */
    bench_row *row;     /* which learns what code runs */
    struct bench_step {
        bench_lt_plan *plan; /* or else */
        bench_program program;
    } at[BENCH_MOST_STEPS];
    bench_data buffers[BENCH_MOST_STEPS];
    int count, buffer_count;
} bench_steps;

/* Room for so many elements, or NULL. */
void *bench_steps_buffer(bench_steps *steps, size_t count);

/* These add steps. */
bool bench_steps_layer(bench_steps *steps, const bench_layer *layer);
bool bench_steps_map(bench_steps *steps, bench_map *op, tl_shape shape, const void *from, void *to);

/* The `call` of an entrant. */
bool bench_steps_run(const void *steps, void *stream);
void bench_steps_free(bench_steps *steps);

/* The input [batch, rows, columns], which may be stored transposed. A batch of 1 has no axis. */
tl_tensor *bench_operand(tl_context *cx, const char *name, tl_dtype dtype, int batch,
                         tl_extent rows, int columns, bool transposed);
tl_tensor *bench_activate(tl_context *cx, tl_tensor *x, bench_activation activation);

#endif
