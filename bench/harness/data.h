/* Seeded arrays on a device, and a check of results that owes nothing to tenlo. */
#ifndef TL_BENCH_HARNESS_DATA_H
#define TL_BENCH_HARNESS_DATA_H

#include "tool/message.h"

/* Floats of either sign, from 2^scale / 16 to 2^scale in size. Every digit is in use, so that a
 * product in a lower precision would show. */
typedef struct bench_data {
    tl_device device;
    tl_dtype dtype;
    size_t count;
    int seed, scale; /* with the seed 0 it is not filled */
    void *memory;
} bench_data;

/* Free it even after a failure. */
bool bench_data_place(bench_data *data);
void bench_data_free(bench_data *data);

/* What an element was filled with. */
double bench_data_at(const bench_data *data, size_t position);

/* Sample number `which` of so many among `count` things, which is all of them if there are enough
 * samples. Tiles go wrong at their edges, so some samples keep to the last thing. */
size_t bench_sample(size_t count, size_t samples, size_t which, int seed);

/* Some elements that a result must have. */
typedef struct bench_answer {
    const bench_data *result;
    size_t count, *positions;
    double *values;
} bench_answer;

/* With room for that many. */
bench_answer bench_answer_start(const bench_data *result, size_t count);
void bench_answer_free(bench_answer *answer);

/* Fills the result with NaN, so that one side cannot pass on what another wrote. */
bool bench_answer_clear(const bench_answer *answer);
/* As tool_compare measures it; infinite unless the whole result is finite. */
bool bench_answer_error(const bench_answer *answer, double *error);

#endif
