/* What a profiler or compute-sanitizer is told, as the stand-in NVTX tool sees it. */
#include "tests/cuda_host/crop.h"
#include "tests/standin/nvtx_tool.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static struct tool {
    TL_IMPORT_FIELD(tl_emu_nvtx_trace)
} tool;

static int attach_tool(void **state)
{
    static const tl_import imports[] = {TL_IMPORT(struct tool, tl_emu_nvtx_trace)};
    setenv("NVTX_INJECTION64_PATH", TL_EMU_NVTX_TOOL, 1);
    void *library = dlopen(TL_EMU_NVTX_TOOL, RTLD_NOW);
    return !library || tl_library_bind(library, imports, 1, &tool) || set_up(state);
}

static void each_kernel_has_a_range_in_each_call(void **state)
{
    (void)state;
    tl_program *program = affine();
    assert_string_equal(tool.tl_emu_nvtx_trace(), "domain tenlo\npush negate\nlaunch\npop\n");
    job j = new_job(0, 0, 0);
    for (int call = 0; call < 2; call++) {
        expect_ok(queue(program, &j, GROUPS, NULL));
        assert_string_equal(tool.tl_emu_nvtx_trace(),
                            "push twice\nlaunch\npop\npush add\nlaunch\npop\n");
    }
    expect_ok(queue(program, &j, 0, NULL));
    assert_string_equal(tool.tl_emu_nvtx_trace(), "");
    finish_job(&j, GROUPS);
    tl_program_free(program);
}

static void expect_marked(const float *y, int rows, CUstream stream)
{
    char expected[256];
    snprintf(expected, sizeof expected, "push crop\nmark %p %zu %p\nlaunch\npop\n", (void *)y,
             sizeof(float) * rows * CROP_WIDTH, (void *)stream);
    assert_string_equal(tool.tl_emu_nvtx_trace(), expected);
}

static void what_tma_writes_is_marked_before_each_launch(void **state)
{
    (void)state;
    float *x = counting_numbers(11 * CROP_PITCH), *y = counting_numbers(11 * CROP_WIDTH);
    tl_program *program = crop(CROP_PITCH, 1);
    CUstream stream = new_stream();
    for (int call = 0; call < 2; call++) {
        expect_ok(queue_crop(program, x, 11, y, 11, stream));
        expect_marked(y, 11, stream);
    }
    expect_ok(queue_crop(program, x, 11, y + CROP_WIDTH, 3, NULL));
    expect_marked(y + CROP_WIDTH, 3, NULL);
    tl_program_free(program);
    driver.cuStreamDestroy(stream);
    tl_device_free(TL_DEVICE_CUDA, x);
    tl_device_free(TL_DEVICE_CUDA, y);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kernel_has_a_range_in_each_call),
        cmocka_unit_test(what_tma_writes_is_marked_before_each_launch),
    };
    return cmocka_run_group_tests(tests, attach_tool, tear_down);
}
