/* Gradients, by reverse-mode differentiation. docs/gradients.md has the rules at kinks and ties.
 *
 *     tl_tensor *loss = tl_mean(cx, tl_mul(cx, error, error), TL_ALL_AXES, false), *slopes[2];
 *     tl_grad(cx, loss, NULL, TL_LIST(weight, bias), slopes);
 *     tl_output(cx, "new_bias", tl_sub(cx, bias, tl_mul(cx, rate, slopes[1])));
 */
#ifndef TENLO_GRAD_H
#define TENLO_GRAD_H

#include <tenlo/graph.h>

/* Builds the gradient of the sum of seed * y with respect to each of xs, which are inputs or
 * results of ops, and hold floats. The seed broadcasts to y, and may be NULL if y has one element.
 * A gradient has the type and shape of its x, and is a tensor like any other. On a mistake, which
 * sticks to the context as a builder's does, every gradient is NULL. */
TL_API tl_status tl_grad(tl_context *cx, tl_tensor *y, tl_tensor *seed, tl_list xs,
                         tl_tensor **gradients);

/* These two are pointwise ops. The first is x, but no gradient passes through it. The second is a,
 * but has the gradient of b, whose value is not needed. */
TL_API tl_tensor *tl_stop_grad(tl_context *cx, tl_tensor *x);
TL_API tl_tensor *tl_with_grad(tl_context *cx, tl_tensor *a, tl_tensor *b);

#endif
