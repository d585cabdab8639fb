/* Tensors written element by element, and ops of your own.
 *
 * An index is a scalar, and so is an element read with it, so the pointwise ops of ops.h serve
 * here too. This is a matrix product, and compiles to the same code as tl_matmul:
 *
 *     tl_tensor *i = tl_index(cx, "i", m), *j = tl_index(cx, "j", n), *k = tl_index(cx, "k", p);
 *     tl_tensor *term = tl_mul(cx, tl_at(cx, a, TL_LIST(i, k)), tl_at(cx, b, TL_LIST(k, j)));
 *     tl_tensor *c = tl_compute(cx, TL_LIST(i, j), tl_fold(cx, TL_SUM, TL_LIST(k), term));
 */
#ifndef TENLO_EXPR_H
#define TENLO_EXPR_H

#include <tenlo/graph.h>

/* An integer that runs from 0 to extent - 1. Like a literal, it takes the type of what it meets. */
TL_API tl_tensor *tl_index(tl_context *cx, const char *name, tl_extent extent);

/* One element of x, for one integer scalar per axis. Outside x, the element is zero. */
TL_API tl_tensor *tl_at(tl_context *cx, tl_tensor *x, tl_list position);

/* What lies outside a tensor. The comments show a row  a b c  and two places on either side. */
typedef enum tl_border {
    TL_BORDER_CONSTANT, /* f f a b c f f, for a fill f */
    TL_BORDER_CLAMP,    /* a a a b c c c */
    TL_BORDER_MIRROR,   /* c b a b c b a */
    TL_BORDER_WRAP      /* b c a b c a b */
} tl_border;

/* As tl_at, with such a border for 2^48 places. `fill` is a scalar for TL_BORDER_CONSTANT, and
 * otherwise NULL. Those other borders of a tensor with no elements are zero. */
TL_API tl_tensor *tl_at_border(tl_context *cx, tl_tensor *x, tl_list position, tl_border border,
                               tl_tensor *fill);

/* Combines a scalar over all values of the given indices, in an unspecified but repeatable order.
 * 16-bit floats accumulate in f32. */
TL_API tl_tensor *tl_fold(tl_context *cx, tl_reducer reducer, tl_list indices, tl_tensor *element);

/* The tensor that has one axis per index, and the given scalar as its element. */
TL_API tl_tensor *tl_compute(tl_context *cx, tl_list indices, tl_tensor *element);

/* A copy of x in which, for each value of the indices in row-major order, the element replaces the
 * one at the position, or is combined with it. A position outside x fails the run. This counts
 * the values of v in a histogram:
 *
 *     tl_scatter_reduce(cx, TL_SUM, zeros, TL_LIST(i), TL_LIST(tl_at(cx, v, TL_LIST(i))), one) */
TL_API tl_tensor *tl_scatter(tl_context *cx, tl_tensor *x, tl_list indices, tl_list position,
                             tl_tensor *element);
TL_API tl_tensor *tl_scatter_reduce(tl_context *cx, tl_reducer reducer, tl_tensor *x,
                                    tl_list indices, tl_list position, tl_tensor *element);

/* An extent as an integer scalar, and back. Between the two, combine extents and tl_int literals
 * with tl_add, tl_sub, tl_mul, tl_floor_div, tl_remainder, tl_minimum and tl_maximum. */
TL_API tl_tensor *tl_extent_value(tl_context *cx, tl_extent extent);
TL_API tl_extent tl_as_extent(tl_context *cx, tl_tensor *value);

/* How to lower an op of your own. Both callbacks run inside tl_apply. Start from TL_RULE. */
typedef struct tl_rule {
    size_t size;
    const char *name;
    int input_count;
    /* Writes the result's extents, at most TL_MAX_RANK, and returns how many. May call tl_reject.
     * If NULL, the result has the shape of the first input. */
    int (*shape)(void *state, tl_context *cx, tl_tensor *const *inputs, tl_extent *extents);
    /* The result's element at a position, which holds one index per axis. */
    tl_tensor *(*element)(void *state, tl_context *cx, tl_tensor *const *inputs, tl_list position);
    void *state;
} tl_rule;

#define TL_RULE(...) TL_SIZED(tl_rule, __VA_ARGS__)

/* Copies the rule into the context, under a name that no other rule there has. */
TL_API void tl_register_rule(tl_context *cx, const tl_rule *rule);
TL_API tl_tensor *tl_apply(tl_context *cx, const char *rule_name, tl_list inputs);

/* Records a mistake, as a builder would, unless the context already has one. Returns NULL. */
TL_API tl_tensor *tl_reject(tl_context *cx, tl_status status, const char *message);

#endif
