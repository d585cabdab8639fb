/* Tests that build IR directly. */
#ifndef TESTS_COMMON_IR_TEST_H
#define TESTS_COMMON_IR_TEST_H

#include "ir/core/build.h"
#include "ir/scalar/scalar.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Defines a cmocka test whose body has an empty `ir`, and fails if anything raises. */
#define IR_TEST(name)                                                                              \
    static void name##_body(tl_ir *ir);                                                            \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        with_fresh_ir(name##_body);                                                                \
    }                                                                                              \
    static void name##_body(tl_ir *ir)

void with_fresh_ir(void (*body)(tl_ir *ir));

tl_node *make_symbol(tl_ir *ir, const char *name, int position);
tl_node *make_input(tl_ir *ir, const char *name, tl_type type, tl_list dims);

/* Values for the leaves of a scalar. */
typedef struct bindings {
    tl_list leaves;
    const tl_bits *values;
} bindings;

/* By plain recursion, with no help from ir/index/index.h. Fails if an index leaves its bounds. */
tl_bits evaluate_scalar(tl_ir *ir, tl_node *node, bindings given);

#endif
