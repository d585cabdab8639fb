/* Sides that do the same work: each is checked, and those that are right are timed in turns. */
#ifndef TL_BENCH_HARNESS_CONTEST_H
#define TL_BENCH_HARNESS_CONTEST_H

#include "bench/harness/data.h"
#include "bench/harness/suite.h"

typedef struct bench_entrant {
    bench_row row;
    /* As a side's. NULL if it cannot run, and then its row says why. */
    bool (*call)(const void *state, void *stream);
    const void *state;
    const bench_answer *answer;
} bench_entrant;

/* Fills in the rows. The first entrant is tenlo, and speedups[i] is that over entrant i, or NaN. */
void bench_contest(const bench_settings *settings, double seconds, int rounds,
                   bench_entrant *entrants, int count, double *speedups);

enum { BENCH_MOST_INPUTS = 5 };

/* A program with one output, and its buffers. */
typedef struct bench_program {
    tl_program *program;
    const void *inputs[BENCH_MOST_INPUTS];
    void *output;
    int64_t size; /* of its symbol, if it has one */
} bench_program;

/* The `call` of one. */
bool bench_run_program(const void *program, void *stream);

/* Compiles the context, which it frees, and makes the entrant run the program. */
void bench_enter_program(const bench_settings *settings, tl_context *cx, bench_program *program,
                         bench_entrant *entrant);

#endif
