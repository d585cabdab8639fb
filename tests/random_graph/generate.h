/* Random graphs, each with what it takes to judge its results.
 *
 * Compiled code may reorder sums, fuse multiplies with adds and approximate functions. So the
 * generator keeps a model of every value. Most data lies on a grid where sums and products are
 * exact in any order, and results must then match to the bit. Any other value carries a bound on
 * its error, and only continuous ops are applied to it. */
#ifndef TESTS_RANDOM_GRAPH_GENERATE_H
#define TESTS_RANDOM_GRAPH_GENERATE_H

#include "tests/common/dice.h"

#include <tenlo/tenlo.h>

enum { MAX_STEPS = 12, MAX_INPUTS = 256, MAX_OUTPUTS = MAX_STEPS + 2, SYMBOLS = 2, RUNS = 3 };

/* Of a float tensor. Two right results differ by at most error + relative * |result|. */
typedef struct model {
    double limit; /* on finite magnitudes */
    double grid;  /* if not 0, every finite element is a multiple of this power of two */
    double error, relative;
    bool has_infinity;
    bool loose_zero; /* a zero may have either sign */
} model;

/* How data is drawn. */
typedef struct filling {
    double grid;   /* if 0, any number up to the reach */
    int reach;     /* multiples of `grid`, up to so many on either side; 0 for any bits */
    bool specials; /* with a few NaNs and infinities, or the ends of an integer type */
} filling;

typedef struct random_graph {
    tl_context *cx;
    uint64_t seed;
    int steps;
    bool is_large;     /* enough to be threaded, blocked or split */
    bool strict;       /* or else approximate, and the models allow for its errors */
    bool has_controls; /* so it takes no schedule, and updates nothing in place */
    int run_count;     /* 1 without symbols */
    int64_t symbols[RUNS][SYMBOLS];
    int input_count, output_count;
    filling inputs[MAX_INPUTS];
    model outputs[MAX_OUTPUTS];
} random_graph;

/* A lower `max_steps` gives the start of the same graph. `scale` is the work in a large graph, in
 * multiplies. The caller frees the context. */
random_graph generate_graph(uint64_t seed, int max_steps, int64_t scale);

void fill(dice *d, filling how, tl_dtype dtype, void *data, int64_t count);

static inline bool is_exact(model m)
{
    return m.error == 0 && m.relative == 0;
}

#endif
