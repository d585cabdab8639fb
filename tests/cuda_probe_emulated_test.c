/* What happens on a GPU that is too old, or whose tensor cores do not work. A verdict lasts as long
 * as its process, so each story is told in a child. */
#include "tests/common/hand_plan.h"
#include "tests/common/stand_in.h"

#include <tenlo/tenlo.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 256 };

static void in_child(const char *device, const char *fault, void (*story)(void))
{
    need_stand_in();
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        setenv("TENLO_STANDIN_DEVICE", device, 1);
        setenv("TENLO_STANDIN_FAULT", fault, 1);
        story();
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static tl_status compile_product(tl_dtype dtype, const tl_options *options, tl_program **program)
{
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", dtype, TL_SHAPE(SIZE, SIZE));
    tl_output(cx, "y", tl_matmul(cx, a, tl_input(cx, "b", dtype, TL_SHAPE(SIZE, SIZE))));
    tl_status status = tl_compile(cx, options, program);
    tl_context_free(cx);
    return status;
}

/* ---- Unsupported GPUs ---- */

static void too_old(void)
{
    tl_program *program;
    const char *words = "is too old: it is sm_70, and tenlo needs sm_75 or later";
    expect_refusal(compile_product(TL_F32, TL_OPTIONS(.device = TL_DEVICE_CUDA), &program),
                   TL_ERR_UNSUPPORTED, words);
    expect_refusal(tl_device_describe(TL_DEVICE_CUDA, NULL, 0), TL_ERR_UNSUPPORTED, words);
}

static void of_another_kind(void)
{
    static const char *const others[] = {"sm_75", "sm_89", "sm_90a"};
    for (int i = 0; i < TL_COUNT(others); i++) {
        tl_program *program;
        expect_refusal(compile_product(TL_BF16,
                                       TL_OPTIONS(.device = TL_DEVICE_CUDA, .arch = others[i]),
                                       &program),
                       TL_ERR_DEVICE, "code; its architecture is sm_80");
    }
}

static void an_unsupported_gpu_is_named(void **state)
{
    (void)state;
    in_child("sm_70", "", too_old);
    in_child("sm_80", "", of_another_kind);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unsupported_gpu_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
