/* Loops, branches and sizes that depend on a run's data.
 *
 * A body is a function that builds tensors. It is compiled once, however often it runs. It may read
 * any tensor from outside, but what it builds must leave it only as its results. */
#ifndef TENLO_CONTROL_H
#define TENLO_CONTROL_H

#include <tenlo/graph.h>

/* What a loop's body reads and sets. */
typedef struct tl_iteration {
    tl_tensor *number;   /* from 0; an integer scalar like that of tl_extent_value */
    tl_tensor **state;   /* the body replaces each with its next value, of the same type and rank */
    tl_tensor **stacked; /* the body sets each */
    tl_tensor *goes_on;  /* if the body sets this bool scalar, the loop ends once it is false */
} tl_iteration;

/* Start from TL_LOOP_OPTIONS. */
typedef struct tl_loop_options {
    size_t size;
    tl_tensor *count; /* an integer scalar: the most iterations. NULL sets no limit. */
    tl_list initial;  /* the state before the first */
    int stacked_count;
    /* Is called again, with symbolic extents, if the state turns out to change its shape. */
    void (*body)(void *user, tl_context *cx, tl_iteration *iteration);
    void *user;
} tl_loop_options;

#define TL_LOOP_OPTIONS(...) TL_SIZED(tl_loop_options, __VA_ARGS__)

/* Writes the last state to `results`, and after it each stacked tensor, with a new first axis over
 * the iterations. On a mistake they are NULL. */
TL_API void tl_loop(tl_context *cx, const tl_loop_options *options, tl_tensor **results);

/* Builds the values of one side of a branch. */
typedef void tl_arm(void *user, tl_context *cx, bool condition, tl_tensor **values);

/* Runs only the side that a bool scalar chooses, and writes its `count` values to `results`. The
 * two sides must agree in types and ranks. On a mistake the results are NULL. */
TL_API void tl_branch(tl_context *cx, tl_tensor *condition, tl_arm *arm, void *user, int count,
                      tl_tensor **results);

/* The extent that an integer scalar will hold in a run, which fails if that is negative. An output
 * with such an extent needs tl_run_options.allocate. */
TL_API tl_extent tl_computed_extent(tl_context *cx, tl_tensor *size);

#endif
