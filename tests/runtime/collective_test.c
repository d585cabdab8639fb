/* Collectives in the compiler, and among ranks that a test only pretends. tests/dist has real ones.
 */
#include "tests/common/hand_plan.h"
#include "tests/common/trial.h"

#include <stdlib.h>
#include <string.h>

static const tl_device device = TENLO_WITH_LLVM ? TL_DEVICE_CPU : TL_DEVICE_REFERENCE;

static int set_up(void **state)
{
    *state = tl_context_create();
    return 0;
}

static int tear_down(void **state)
{
    tl_context_free(*state);
    return 0;
}

static void add_layer(tl_context *cx, tl_dtype dtype)
{
    tl_tensor *x = tl_input(cx, "x", dtype, TL_SHAPE(4));
    tl_output(cx, "y", tl_neg(cx, tl_all_reduce(cx, tl_abs(cx, x))));
}

static void expect_in_stage(tl_context *cx, const tl_options *options, tl_stage stage,
                            const char *words)
{
    const char *text;
    expect_ok(tl_emit(cx, options, stage, &text));
    if (!strstr(text, words))
        fail_msg("no '%s' in:\n%s", words, text);
}

static void a_collective_lies_between_kernels(void **state)
{
    tl_context *cx = *state;
    add_layer(cx, TL_F32);
    expect_in_stage(cx, NULL, TL_STAGE_GRAPH, " = all_reduce(");
    expect_in_stage(cx, NULL, TL_STAGE_KERNELS,
                    "run kernel0(x, tmp0)\nrun kernel1(tmp0, tmp1)\nrun kernel2(tmp1, y)\n");
    expect_in_stage(cx, NULL, TL_STAGE_LOOPS, "tmp1 = all_reduce(tmp0)\n");
    expect_in_stage(cx, NULL, TL_STAGE_DOT, "kernel1\\nall_reduce");
    expect_in_stage(cx, NULL, TL_STAGE_CUDA, "kernel2");
}

static void halves_travel_as_they_are_only_between_gpus(void **state)
{
    tl_context *cx = *state;
    add_layer(cx, TL_F16);
    expect_in_stage(cx, NULL, TL_STAGE_DOT, "tmp1\\nf32[4]");
    expect_in_stage(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), TL_STAGE_DOT, "tmp1\\nf16[4]");
    expect_in_stage(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA, .strict = true), TL_STAGE_DOT,
                    "tmp1\\nf32[4]");
}

static void equal_collectives_are_not_merged(void **state)
{
    tl_context *cx = *state;
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(4));
    tl_output(cx, "y", tl_all_reduce(cx, x));
    tl_output(cx, "z", tl_all_reduce(cx, x));
    tl_all_reduce(cx, x);
    expect_in_stage(cx, NULL, TL_STAGE_KERNELS, "\nrun kernel0(x, y)\nrun kernel1(x, z)\n");
}

static void a_collective_takes_no_steps(void **state)
{
    tl_context *cx = *state;
    add_layer(cx, TL_F32);
    tl_schedules *schedules;
    const char *text;
    expect_ok(tl_schedules_of(cx, NULL, &schedules));
    expect_refusal(tl_schedules_clear(schedules, 1), TL_ERR_ARGUMENT, "kernel1 is a collective");
    expect_ok(tl_schedules_text(schedules, &text));
    expect_ok(tl_emit(cx, TL_OPTIONS(.schedule = text), TL_STAGE_LOOPS, &text));
    expect_refusal(
        tl_emit(cx, TL_OPTIONS(.schedule = "tenlo schedule 1\nkernel1"), TL_STAGE_LOOPS, &text),
        TL_ERR_ARGUMENT, "line 2: kernel1 is a collective");
}

#define REFUSED(call, status, words)                                                               \
    do {                                                                                           \
        tl_context *cx = tl_context_create();                                                      \
        tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(6, 4));                                  \
        assert_null(call);                                                                         \
        expect_refusal(tl_context_status(cx), status, words);                                      \
        tl_context_free(cx);                                                                       \
    } while (0)

static void builders_refuse_mistakes(void **state)
{
    (void)state;
    REFUSED(tl_reduce_scatter(cx, x, 0, 4), TL_ERR_SHAPE,
            "reduce_scatter: axis 0 of x f32[6, 4] does not divide among 4 ranks");
    REFUSED(tl_all_gather(cx, x, 0, 0), TL_ERR_ARGUMENT, "there cannot be 0 ranks");
    REFUSED(tl_all_gather(cx, x, 2, 2), TL_ERR_ARGUMENT, "axis");
    REFUSED(tl_all_reduce(cx, tl_isnan(cx, x)), TL_ERR_TYPE, "all_reduce");
}

/* A lone rank, whose sums come out ten times as large, or fail. */
static const char *exaggerate(void *failure, tl_collective collective, const void *from, void *to,
                              size_t count, tl_dtype dtype)
{
    memcpy(to, from, count * tl_dtype_size(dtype));
    for (size_t i = 0; collective == TL_ALL_REDUCE && i < count; i++)
        ((float *)to)[i] *= 10;
    return collective == TL_ALL_REDUCE ? failure : NULL;
}

static tl_status run_layer(const tl_program *program, const tl_transport *transport, float *last)
{
    tl_communicator *communicator;
    expect_ok(tl_communicator_create(transport, NULL, &communicator));
    float y[4] = {0};
    tl_status status = tl_run_with(program, (const void *[]){(float[]){1, 2, 3, -4}}, (void *[]){y},
                                   TL_RUN_OPTIONS(.communicator = communicator));
    tl_communicator_free(communicator);
    *last = y[3];
    return status;
}

static void a_program_runs_on_the_communicator_that_it_is_given(void **state)
{
    add_layer(*state, TL_F32);
    tl_program *program;
    expect_ok(tl_compile(*state, TL_OPTIONS(.device = device), &program));
    float last, y[4];
    expect_ok(run_layer(program, NULL, &last));
    assert_true(last == -4);
    expect_ok(run_layer(program, &(tl_transport){0, 1, exaggerate, NULL}, &last));
    assert_true(last == -40);
    expect_refusal(run_layer(program, &(tl_transport){0, 1, exaggerate, "no link"}, &last),
                   TL_ERR_DEVICE, "all_reduce of 4 f32 elements failed on rank 0: no link");
    expect_refusal(tl_run(program, (const void *[]){(float[4]){0}}, (void *[]){y}), TL_ERR_ARGUMENT,
                   "needs a communicator");
    tl_program_free(program);
}

static void count_hits(void *hits, tl_log_level level, const char *message)
{
    *(int *)hits += level == TL_LOG_INFO && strstr(message, "cache: read");
}

static void the_cache_carries_collectives_and_a_library_refuses_them(void **state)
{
    if (device != TL_DEVICE_CPU || !TENLO_WITH_XXHASH) {
        print_message("skipped: this build has no LLVM or no cache\n");
        skip();
    }
    add_layer(*state, TL_F32);
    int hits = 0;
    tl_set_logger(count_hits, &hits);
    for (int i = 0; i < 2; i++) {
        tl_program *program;
        float last;
        expect_ok(tl_compile(*state, TL_OPTIONS(.cache = true), &program));
        expect_ok(run_layer(program, &(tl_transport){0, 1, exaggerate, NULL}, &last));
        assert_true(last == -40);
        tl_program_free(program);
    }
    tl_set_logger(NULL, NULL);
    assert_true(hits > 0);
    expect_refusal(tl_aot(*state, NULL, "layer", "refused", NULL), TL_ERR_UNSUPPORTED,
                   "the program has collectives");
}

static void what_cannot_apply_on_the_cpu_says_so(void **state)
{
    (void)state;
    tl_communicator *c;
    expect_refusal(tl_communicator_create(&(tl_transport){2, 2, exaggerate, NULL}, NULL, &c),
                   TL_ERR_ARGUMENT, "no rank 2 among 2");
    expect_ok(tl_communicator_create(
        NULL, TL_COMMUNICATOR_OPTIONS(.use_sharp = true, .use_user_buffer_registration = true),
        &c));
    void *memory;
    expect_ok(tl_communicator_alloc(c, 10, &memory));
    assert_int_equal((uintptr_t)memory % TL_WORKSPACE_ALIGNMENT, 0);
    assert_int_equal(tl_communicator_sharp(c), TL_FEATURE_NOT_APPLICABLE);
    assert_int_equal(tl_communicator_registration(c), TL_FEATURE_NOT_APPLICABLE);
    tl_communicator_free(c);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_collective_lies_between_kernels),
        TEST(halves_travel_as_they_are_only_between_gpus),
        TEST(equal_collectives_are_not_merged),
        TEST(a_collective_takes_no_steps),
        TEST(builders_refuse_mistakes),
        TEST(a_program_runs_on_the_communicator_that_it_is_given),
        TEST(the_cache_carries_collectives_and_a_library_refuses_them),
        TEST(what_cannot_apply_on_the_cpu_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
