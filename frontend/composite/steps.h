/* Small steps that composite ops share with each other, and with importers.
 *
 * A composite op is written with the DSL's builders, as a host could write it. Like them,
 * everything in this folder leaves a mistake in the context and passes a NULL tensor along. */
#ifndef TL_FRONTEND_COMPOSITE_STEPS_H
#define TL_FRONTEND_COMPOSITE_STEPS_H

#include <tenlo/tenlo.h>

/* One integer scalar per axis. TL_ITEMS makes a list of it. */
typedef struct tl_position {
    tl_tensor *at[TL_MAX_RANK];
    int count;
} tl_position;

/* Fresh indices that run over x. */
tl_position tl_indices_of(tl_context *cx, tl_tensor *x);

/* The extent of an axis, as an integer scalar. */
tl_tensor *tl_length(tl_context *cx, tl_tensor *x, int axis);

/* x[number], for an integer scalar. */
tl_tensor *tl_row(tl_context *cx, tl_tensor *x, tl_tensor *number);

/* How many blocks cover an extent, if the last may be short. */
tl_extent tl_block_count(tl_context *cx, tl_extent extent, int64_t block);

/* A vector, made to broadcast along one axis of a tensor of the given rank. */
tl_tensor *tl_along(tl_context *cx, tl_tensor *values, int axis, int rank);

/* x with each position on an axis repeated `times` times, until the axis has the given extent. */
tl_tensor *tl_repeat(tl_context *cx, tl_tensor *x, int axis, tl_tensor *times, tl_extent extent);

/* The scalar, read from a tensor over just these indices. Its readers can then share the work. */
tl_tensor *tl_shared(tl_context *cx, tl_list indices, tl_tensor *scalar);

/* x in a type to do a formula's steps in: f32 for 16-bit floats, and f64 for integers. */
tl_tensor *tl_widened(tl_context *cx, tl_tensor *x);

#endif
