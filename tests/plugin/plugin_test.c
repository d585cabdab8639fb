/* tenlo inside a shared library. */
#include "plugin.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void the_library_works_inside_a_shared_one(void **state)
{
    (void)state;
    int result = 0;
    assert_true(plugin_negate(7, &result));
    assert_int_equal(result, -7);
    assert_false(plugin_can_load("no such model.onnx"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_library_works_inside_a_shared_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
