/* What a profiler or compute-sanitizer is told, as the stand-in NVTX tool sees it. */
#include "tests/cuda_host/host.h"
#include "tests/standin/nvtx_tool.h"

#include <dlfcn.h>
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kernel_has_a_range_in_each_call),
    };
    return cmocka_run_group_tests(tests, attach_tool, tear_down);
}
