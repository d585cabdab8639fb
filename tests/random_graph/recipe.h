/* What the generator's recipes are written with. */
#ifndef TESTS_RANDOM_GRAPH_RECIPE_H
#define TESTS_RANDOM_GRAPH_RECIPE_H

#include "support/types.h"
#include "tests/random_graph/generate.h"

#include <math.h>

enum { MAX_AXES = 8 };

typedef struct value {
    tl_tensor *tensor;
    model model;
} value;

typedef struct generator {
    random_graph *graph;
    tl_context *cx;
    dice dice;
    int64_t max_elements, max_work;
    int64_t long_size; /* if not 0, that of one axis of the first input, to have folds split */
    tl_extent symbols[SYMBOLS];
    value values[MAX_STEPS + 1];
    int value_count;
    value (*theme)(struct generator *g,
                   value x); /* a recipe that the graph is shaped for, or NULL */
} generator;

typedef struct shape {
    tl_extent at[TL_MAX_RANK];
    int count;
} shape;

#define INTS(s) ((tl_ints){(s).at, (s).count})

/* Adds a few ops to x, or returns NO_VALUE if it does not suit x. */
typedef value recipe(generator *g, value x);
#define NO_VALUE ((value){0})

/* pointwise.c */
recipe continuous_unary, stepwise_unary, smooth_unary, arithmetic, smooth_binary, quotient, extreme,
    selection, comparison, logic, conversion;
/* views.c */
recipe reshape, permutation, broadcast, slice, concat, pad, gather, index_expression, nested_folds;
/* reductions.c */
recipe reduction, argmax, softmax, norm, matmul, einsum, attention, convolution, pool;
/* layers.c */
recipe layer, written_convolution, chain, projections;
/* control.c */
recipe through_control;
/* updates.c */
recipe scan, top_k, scatter;

value softmax_over(generator *g, value x, int axis, bool is_log);
bool is_worth_keeping(generator *g, value x);

/* ---- Shapes ---- */

shape shape_of(generator *g, value x);
/* Over all runs. */
int64_t longest(generator *g, tl_extent extent);
int64_t shortest(generator *g, tl_extent extent);
/* An upper bound, in which an empty axis counts as 1. */
int64_t elements_in(generator *g, shape s);
/* An awkward size, or now and then a symbol. */
tl_extent random_extent(generator *g, int64_t most);
/* Some trailing axes of a shape, a few of them shrunk to 1. */
shape narrowed(generator *g, shape s);

/* ---- Operands ---- */

tl_dtype random_dtype(generator *g);
value new_input(generator *g, tl_dtype dtype, shape s, filling how);
value new_constant(generator *g, tl_dtype dtype, shape s, filling how);
/* One or the other. */
value new_leaf(generator *g, tl_dtype dtype, shape s, filling how);
value random_leaf(generator *g, tl_dtype dtype, shape s);
/* An earlier value or a new leaf that has the type of x and broadcasts to it. */
value partner(generator *g, value x);
value literal(generator *g, value like, double number);

/* ---- Models ---- */

static inline tl_dtype dtype_of(value x)
{
    return tl_dtype_of(x.tensor);
}

static inline bool is_float(value x)
{
    return tl_is_float(dtype_of(x));
}

/* The error, as an absolute one. */
static inline double slack(model m)
{
    return m.error + (m.relative > 0 ? m.relative * m.limit : 0);
}

enum { TAME_LIMIT = 8 };

value converted(generator *g, value x, tl_dtype dtype);
value clamped(generator *g, value x, double limit);
/* x as a number, and if a float then within TAME_LIMIT. */
value tamed(generator *g, value x);
value tamed_float(generator *g, value x);
/* Tames two factors. An infinity times what may or may not be zero could give anything. */
void tame_factors(generator *g, value *a, value *b);

/* Before rounding. */
model either(model a, model b);
model sum_of(model a, model b);
model product_of(model a, model b);
/* The result of so many roundings, which change nothing where the model's grid is exact. */
value rounded(tl_tensor *tensor, model m, double roundings);
/* The same for a fold that adds up so many terms. */
value summed(tl_tensor *tensor, model term, int64_t count);
/* The same for a matrix product whose weights may be constant, and so rounded to 16 bits. */
value weighted(generator *g, tl_tensor *tensor, model term, int64_t count);
/* The same for a convolution. Unless the graph is strict it is inexact, and would spread a NaN. */
value convolved(generator *g, tl_tensor *tensor, model term, int64_t count);
value finite_unless_strict(generator *g, value x);

/* Any integers as indices into an axis that is not empty. */
tl_tensor *onto_axis(generator *g, tl_tensor *indices, tl_extent extent, bool from_either_end);
value folded_extreme(tl_tensor *tensor, value x);
/* What a fold of that length may lose, in roundings. Longer ones must be summed in blocks. */
static inline double fold_roundings(int64_t count)
{
    return 2 + fmin((double)count, 1024);
}
/* The relative error of one rounding in each of two results, in the type that ops compute in. */
double precision(tl_dtype dtype);

#endif
