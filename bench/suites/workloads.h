/* The workloads of the fused suite: each as a graph, as a formula, and as separate steps. */
#ifndef TL_BENCH_SUITES_WORKLOADS_H
#define TL_BENCH_SUITES_WORKLOADS_H

#include "bench/baselines/steps.h"
#include "bench/harness/contest.h"

typedef struct bench_job bench_job;

typedef struct bench_workload {
    const char *name;
    /* Gives the job its inputs, and the shape and cost of its result. */
    void (*outline)(bench_job *job);
    tl_tensor *(*build)(tl_context *cx, const bench_job *job, tl_tensor *const *inputs);
    /* One row of the result, in f64. */
    void (*solve)(const bench_job *job, size_t row, double *values);
    /* NULL if memory is the limit, so that the rival is a copy. */
    bool (*split)(const bench_job *job, bench_steps *steps);
    int variant;
    int sizes[3][3]; /* by bench_scale; those after the last are 0 */
} bench_workload;

typedef enum bench_scale { BENCH_FOR_GPU, BENCH_FOR_CPU, BENCH_FOR_EMULATION } bench_scale;

struct bench_job {
    const bench_workload *workload;
    const bench_settings *settings;
    const int *sizes;
    struct bench_input {
        bench_data data;
        int rank;
        tl_extent dims[4];
    } inputs[BENCH_MOST_INPUTS];
    int input_count;
    size_t rows, columns;
    double row_flops;
    bench_data result;
};

/* It ends with a row of zeros. */
extern const bench_workload bench_workloads[];

#endif
