/* Trials of gradients, whose expected values are finite differences on the interpreter:
 *
 *     CHECK_GRADIENTS(tl_matmul(cx, X(2, 3), X(3, 4))); */
#ifndef TESTS_COMMON_GRADIENT_TRIAL_H
#define TESTS_COMMON_GRADIENT_TRIAL_H

#include "tests/common/trial.h"

/* An f64 input of seeded values, which lie within (-1, 1), and at least 0.05 from 0. */
#define X(...) variable(t, TL_SHAPE(__VA_ARGS__))
tl_tensor *variable(trial *t, tl_shape shape);

/* Checks the gradients of a weighted sum of y with respect to the variables that were made since
 * the last check. Their own gradients are checked too, but only on the interpreter. */
#define CHECK_GRADIENTS(y) check_gradients(t, __LINE__, y)
void check_gradients(trial *t, int line, tl_tensor *y);

/* The gradient of the sum of y. */
tl_tensor *gradient_of(tl_context *cx, tl_tensor *y, tl_tensor *x);

#endif
