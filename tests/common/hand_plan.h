/* Writes a plan by hand, to test the runtime without the compiler. */
#ifndef TESTS_COMMON_HAND_PLAN_H
#define TESTS_COMMON_HAND_PLAN_H

#include "runtime/plan.h"
#include "support/vec.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* All zero is an empty CPU plan. The builders fill the tables of `plan`; set the rest directly. */
typedef struct hand_plan {
    tl_plan plan;
    tl_arena arena;
    TL_VEC(const char *) symbols;
    TL_VEC(tl_formula) formulas;
    TL_VEC(tl_plan_requirement) requirements;
    TL_VEC(tl_plan_port) inputs, outputs;
    TL_VEC(tl_plan_constant) constants;
    TL_VEC(tl_plan_kernel) kernels;
    TL_VEC(tl_plan_launch) launches;
} hand_plan;

tl_size hand_formula(hand_plan *h, tl_formula_op op, int64_t a, int64_t b);
tl_size hand_size(hand_plan *h, int64_t value);
tl_size hand_symbol(hand_plan *h, const char *name);

/* Ports have one axis. */
tl_plan_argument hand_input(hand_plan *h, const char *name, tl_dtype dtype, tl_size length);
tl_plan_argument hand_output(hand_plan *h, const char *name, tl_dtype dtype, tl_size length);
tl_plan_argument hand_constant(hand_plan *h, tl_plan_constant constant);
/* Adds to the workspace, at a multiple of 64 bytes. */
tl_plan_argument hand_workspace(hand_plan *h, tl_size bytes);

void hand_launch(hand_plan *h, tl_plan_kernel kernel, tl_size tasks, int argument_count,
                 const tl_plan_argument *arguments);
#define HAND_ARGUMENTS(...)                                                                        \
    TL_COUNT(((tl_plan_argument[]){__VA_ARGS__})), ((tl_plan_argument[]){__VA_ARGS__})

/* Both free the tables. The second must succeed. */
tl_status hand_try_create(hand_plan *h, tl_program **program);
tl_program *hand_create(hand_plan *h);

/* Fails unless the status is as expected, and the last error contains the words. */
void expect_refusal(tl_status status, tl_status expected, const char *words);
void expect_ok(tl_status status);

#endif
