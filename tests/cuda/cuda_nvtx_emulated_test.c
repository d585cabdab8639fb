/* What a profiler or compute-sanitizer is told, as the stand-in NVTX tool sees it. */
#include "tests/cuda/host.h"
#include "tests/standin/nvtx_tool.h"

#include <tenlo/ops.h>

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

static void what_a_library_writes_is_marked(void **state)
{
    (void)state;
    tl_program *program = affine_by_library();
    tl_run_options options = {sizeof options, (int64_t[]){GROUPS}, .stream = new_stream()};
    expect_ok(tl_program_workspace_bytes(program, options.symbols, &options.workspace_bytes));
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, options.workspace_bytes, &options.workspace));
    job j = new_job(0, 0, 0);
    tool.tl_emu_nvtx_trace();
    expect_ok(tl_run_with(program, (const void *[]){j.x}, (void *[]){j.y}, &options));
    expect_ok(tl_device_wait(TL_DEVICE_CUDA, options.stream));

    const char *trace = tool.tl_emu_nvtx_trace();
    void *marked = NULL;
    char expected[256];
    assert_int_equal(sscanf(trace, "push kernel0 mark %p", &marked), 1);
    snprintf(expected, sizeof expected,
             "push kernel0\nmark %p %zu %p\npop\npush kernel1\nlaunch\npop\n", marked,
             LENGTH * sizeof(float), options.stream);
    assert_string_equal(trace, expected);
    float product[LENGTH];
    expect_ok(tl_device_read(TL_DEVICE_CUDA, product, marked, sizeof product));
    for (int i = 0; i < LENGTH; i++)
        assert_true(product[i] == (float)i);
    finish_job(&j, GROUPS);
    tl_program_free(program);
    tl_device_free(TL_DEVICE_CUDA, options.workspace);
    driver.cuStreamDestroy(options.stream);
}

static void what_tma_writes_is_marked(void **state)
{
    (void)state;
    enum { SIDE = 128, BYTES = 2 * SIDE * SIDE };
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_BF16, TL_SHAPE(SIDE, SIDE));
    tl_output(cx, "y", tl_matmul(cx, x, x));
    tl_program *program;
    expect_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), &program));
    tl_context_free(cx);
    void *input, *output;
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, BYTES, &input));
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, BYTES, &output));
    tool.tl_emu_nvtx_trace();
    expect_ok(tl_run(program, (const void *[]){input}, &output));

    char expected[256];
    snprintf(expected, sizeof expected, "push kernel0\nmark %p %d %p\nlaunch\npop\n", output, BYTES,
             NULL);
    assert_string_equal(tool.tl_emu_nvtx_trace(), expected);
    tl_program_free(program);
    tl_device_free(TL_DEVICE_CUDA, input);
    tl_device_free(TL_DEVICE_CUDA, output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kernel_has_a_range_in_each_call),
        cmocka_unit_test(what_a_library_writes_is_marked),
        cmocka_unit_test(what_tma_writes_is_marked),
    };
    return cmocka_run_group_tests(tests, attach_tool, tear_down);
}
