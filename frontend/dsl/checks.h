/* Checks on the data of a run. Each is an ordinary fold, which gives a number that the runtime
 * inspects. As with a requirement on sizes, it is made even if no output uses the op. */
#ifndef TL_FRONTEND_DSL_CHECKS_H
#define TL_FRONTEND_DSL_CHECKS_H

#include "frontend/dsl/builder.h"

/* Demands that a scalar lies on an axis of x, for all values of the ranges. */
void tl_check_position(tl_request *r, tl_list ranges, tl_node *index, tl_node *x, int axis);

/* The same for each element of a tensor, where a negative one counts from the end. */
void tl_check_gathered(tl_request *r, tl_node *indices, tl_node *x, int axis);

/* ---- For importers ---- */

/* tl_check_gathered as a builder. */
void tl_check_indices(tl_context *cx, tl_tensor *indices, tl_tensor *x, int axis);

/* The same where a negative index is out of range. */
void tl_check_positions(tl_context *cx, tl_tensor *positions, tl_tensor *x, int axis);

/* tl_scatter_reduce, or with a NULL reducer tl_scatter, for positions that have their checks. */
tl_tensor *tl_scatter_unchecked(tl_context *cx, const tl_reducer *reducer, tl_tensor *x,
                                tl_list indices, tl_list position, tl_tensor *element);

/* Makes a library refuse a run whose input differs from the constant that took its place. */
void tl_check_bound_input(tl_context *cx, tl_tensor *input, tl_tensor *constant);

#endif
