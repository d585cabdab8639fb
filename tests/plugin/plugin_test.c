/* tenlo inside a shared library, which keeps its symbols to itself, in a host that lacks libm. */
#include "plugin.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void the_library_works_inside_a_shared_one(void **state)
{
    (void)state;
    void *plugin = dlopen(PLUGIN, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(plugin);
    __typeof__(plugin_sine) *sine;
    __typeof__(plugin_can_load) *can_load;
    *(void **)&sine = dlsym(plugin, "plugin_sine");
    *(void **)&can_load = dlsym(plugin, "plugin_can_load");

    double result = 0;
    assert_true(sine(1, &result));
    assert_true(result > 0.8414709848 && result < 0.8414709849);
    assert_false(can_load("no such model.onnx"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_library_works_inside_a_shared_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
