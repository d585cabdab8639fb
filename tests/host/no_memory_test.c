/* Fails allocation 1 of a scenario, then 2, and so on until it runs through: once alone, and once
 * with all that follow. Each time the status must be TL_ERR_MEMORY, and nothing may leak. */
#include "tests/common/dice.h"
#include "tests/host/common.h"

#include <tenlo/onnx.h>

#include <dirent.h>
#include <stdio.h>
#include <string.h>

enum { SAMPLES = 16 };

typedef tl_status scenario(void);

static int count_descriptors(void)
{
    int count = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors))
        count++;
    closedir(descriptors);
    return count;
}

/* Returns whether an allocation was refused. A scenario checks its own result. */
static bool attempt(scenario *run, long fail_at, bool keeps_failing)
{
    ledger l = {.fail_at = fail_at, .keeps_failing = keeps_failing};
    open_ledger(&l);
    tl_status status = run();
    close_ledger(&l);
    if (status && (status != TL_ERR_MEMORY || !l.refusals || !strstr(tl_last_error(), "memory")))
        fail_msg("with request %ld failing, the status is %d: %s", fail_at, status,
                 tl_last_error());
    return l.refusals > 0;
}

static void sweep(scenario *run)
{
    attempt(run, 0, false); /* libraries open their own files at their first use */
    int descriptors = count_descriptors();
    ledger all = {0};
    open_ledger(&all);
    OK(run());
    close_ledger(&all);

    /* Under ASan the arena makes thousands of requests, of which a short run takes a sample. */
    long stride = SANITIZED && !is_long_run() ? all.requests / SAMPLES + 1 : 1;
    dice d = {seeds_to_try(1).first};
    int refused = 0;
    for (long first = 1; first <= all.requests; first += stride)
        for (int keeps_failing = 0; keeps_failing < 2; keeps_failing++)
            refused += attempt(run, first + roll(&d, 0, stride - 1), keeps_failing);
    print_message("%d failures among %ld requests\n", refused, (long)all.requests);
    assert_true(refused > 0);
    assert_int_equal(count_descriptors(), descriptors);
}

#define SWEEP(name)                                                                                \
    static tl_status name##_scenario(void);                                                        \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        sweep(name##_scenario);                                                                    \
    }                                                                                              \
    static tl_status name##_scenario(void)

SWEEP(device_builds_compiles_and_runs)
{
    return try_net(0, TL_OPTIONS(.device = tested_device(), .threads = 2));
}

/* The entry stays, so the sweep is of reading it. */
SWEEP(device_compiles_from_the_cache)
{
    return try_net(0, TL_OPTIONS(.device = tested_device(), .cache = true, .cache_folder = "warm"));
}

/* Each compile has another key, and soon evicts an entry. */
SWEEP(compiling_into_the_cache)
{
    static int variant;
    return try_net(++variant % 100, TL_OPTIONS(.device = tested_device(), .cache = true,
                                               .cache_folder = "cold", .cache_limit = 40000));
}

SWEEP(compiling_ahead_of_time)
{
    tl_context *cx = tl_context_create();
    build_net(cx, 0);
    tl_status status =
        TENLO_WITH_LLVM ? tl_aot(cx, NULL, "net", "ahead", NULL) : tl_context_status(cx);
    tl_context_free(cx);
    return status;
}

/* After a failure, the same context and program serve for another try. */
SWEEP(calls_can_be_tried_again)
{
    const tl_options *options = TL_OPTIONS(.device = tested_device(), .threads = 1);
    tl_context *cx = tl_context_create();
    build_net(cx, 0);
    tl_program *program;
    net_data y;
    tl_status status = tl_compile(cx, options, &program);
    if (status)
        status = tl_compile(cx, options, &program);
    tl_context_free(cx);
    if (!status && run_net(program, options->device, NULL, y))
        status = run_net(program, options->device, NULL, y);
    tl_program_free(program);
    assert_true(status || is_net_result(0, y));
    return status;
}

SWEEP(interpreting_with_strides)
{
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(2));
    tl_output(cx, "y", tl_neg(cx, tl_scan(cx, TL_SUM, x, 0)));
    tl_set_output_strides(cx, 0, TL_INTS(2));
    tl_program *program;
    float y[3] = {0};
    tl_status status = tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program);
    if (!status)
        status = tl_run(program, (const void *[]){(float[]){1, 2}}, (void *[]){y});
    tl_program_free(program);
    tl_context_free(cx);
    assert_true(status || (y[0] == -1 && y[1] == 0 && y[2] == -3));
    return status;
}

SWEEP(reading_notation)
{
    tl_context *cx = tl_context_create();
    tl_notation(cx, "input x: f32[n, 3]; output y[i] = argmax(k) x[2 * i + 1, k] / dim(x, 0)", "c",
                TL_LIST(tl_int(cx, 1)));
    tl_status status = tl_context_status(cx);
    tl_context_free(cx);
    return status;
}

SWEEP(device_prints_and_schedules)
{
    bool on_gpu = tested_device() == TL_DEVICE_CUDA;
    const tl_options *options = TL_OPTIONS(.device = on_gpu ? TL_DEVICE_CUDA : TL_DEVICE_CPU);
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_sum(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(9, 9)), TL_INTS(1), false));
    tl_schedules *schedules;
    const char *text;
    tl_status status = tl_schedules_of(cx, options, &schedules);
    status = status ? status : tl_schedules_text(schedules, &text);
    status = status ? status
                    : tl_emit(cx, TL_OPTIONS(.device = options->device, .schedule = text),
                              TL_STAGE_LOOPS, &text);
    status = status ? status : tl_emit(cx, options, TL_STAGE_DOT, &text);
    status = status ? status
                    : tl_emit(cx, options,
                              on_gpu            ? TL_STAGE_PTX
                              : TENLO_WITH_LLVM ? TL_STAGE_ASM
                                                : TL_STAGE_EXPR,
                              &text);
    tl_context_free(cx);
    return status;
}

static bool stop(void *state, const tl_tune_progress *progress)
{
    (void)progress, (void)state;
    return false;
}

static tl_status profile_and_tune(void)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(64))));
    tl_program *program;
    tl_launch_profile launch;
    float x[64] = {0}, y[64];
    const char *schedule;
    tl_status status = tl_compile(cx, NULL, &program);
    if (!status)
        status = tl_profile(program, (const void *[]){x}, (void *[]){y}, NULL, &launch);
    if (!status)
        status =
            tl_tune(cx, NULL, 100, TL_TUNE_OPTIONS(.no_store = true, .progress = stop), &schedule);
    tl_program_free(program);
    tl_context_free(cx);
    return status;
}

static void profiling_and_tuning(void **state)
{
    (void)state;
    NEEDS(TENLO_WITH_LLVM, "LLVM");
    sweep(profile_and_tune);
}

static tl_status import_model(void)
{
    tl_onnx_model *model = NULL;
    tl_array shape = {0};
    tl_program *program = NULL;
    tl_context *cx = tl_context_create();
    tl_status status = tl_onnx_load("net/model.onnx", &model);
    status = status ? status : tl_onnx_read_tensor("net/test_data_set_0/input_1.pb", &shape);
    status = status ? status : tl_onnx_bind(model, 1, &shape);
    status =
        status ? status : tl_onnx_bind(model, 2, &(tl_array){TL_BOOL, .bytes = 1, .data = "\1"});
    status = status ? status : tl_onnx_import(model, cx);
    tl_onnx_free(model);
    status = status ? status : tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program);
    tl_program_free(program);
    tl_device_free(TL_DEVICE_CPU, shape.data);
    tl_context_free(cx);
    return status;
}

static void importing(void **state)
{
    (void)state;
    NEEDS(TENLO_WITH_ONNX, "TENLO_WITH_ONNX");
    sweep(import_model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(device_builds_compiles_and_runs),
        cmocka_unit_test(device_compiles_from_the_cache),
        cmocka_unit_test(calls_can_be_tried_again),
        cmocka_unit_test(device_prints_and_schedules),
        cmocka_unit_test(compiling_into_the_cache),
        cmocka_unit_test(compiling_ahead_of_time),
        cmocka_unit_test(interpreting_with_strides),
        cmocka_unit_test(reading_notation),
        cmocka_unit_test(profiling_and_tuning),
        cmocka_unit_test(importing),
    };
    if (tested_device() == TL_DEVICE_CUDA)
        cmocka_set_test_filter("device_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
