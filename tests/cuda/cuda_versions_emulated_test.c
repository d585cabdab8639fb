/* A driver runs code from the toolkits of its own major version and of earlier ones. */
#include "tests/common/stand_in.h"
#include "tests/common/trial.h"

#include "runtime/cuda/api.h"

#include <stdlib.h>
#include <string.h>

/* Each version of libversioned is built with a function that gives its number. */
static int version_chosen_by(const char *driver)
{
    int (*version)(void) = NULL;
    setenv("TENLO_STANDIN_DRIVER", driver, 1);
    assert_true(tl_cuda_toolkit_load("libversioned", &(tl_import){"version", 0}, 1, &version));
    unsetenv("TENLO_STANDIN_DRIVER");
    return version();
}

static void the_driver_chooses_the_toolkit(void **state)
{
    (void)state;
    need_stand_in();
    assert_int_equal(version_chosen_by("12"), 12);
    assert_int_equal(version_chosen_by("13"), 13);
}

static void code_that_is_too_new_names_the_drivers_version(void **state)
{
    (void)state;
    need_stand_in();
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_relu(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(4))));
    tl_program *program;
    setenv("TENLO_STANDIN_DRIVER", "12", 1);
    assert_int_equal(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), &program), TL_ERR_DEVICE);
    unsetenv("TENLO_STANDIN_DRIVER");
    assert_non_null(strstr(tl_last_error(), "up to CUDA 12"));
    tl_context_free(cx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_chooses_the_toolkit),
        cmocka_unit_test(code_that_is_too_new_names_the_drivers_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
