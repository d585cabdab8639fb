/* What happens on a GPU that is too old, or whose tensor cores do not work. A verdict lasts as long
 * as its process, so each story is told in a child. */
#include "driver/compile.h"
#include "ir/scalar/scalar.h"
#include "tests/cuda/host.h"

#include <tenlo/schedule.h>
#include <tenlo/tenlo.h>

#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 256 };

/* The stories share a cache, so they also show that cached code is probed. */
static char cache[] = "probe-cache-XXXXXX";
#define ON_GPU(...)                                                                                \
    TL_OPTIONS(.device = TL_DEVICE_CUDA, .cache = true, .cache_folder = cache, __VA_ARGS__)

static int warnings_logged;

static void count_warning(void *state, tl_log_level level, const char *message)
{
    (void)state, (void)message;
    warnings_logged += level == TL_LOG_WARNING;
}

static void in_child(const char *device, const char *fault, void (*story)(void))
{
    need_stand_in();
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        setenv("TENLO_STANDIN_DEVICE", device, 1);
        setenv("TENLO_STANDIN_FAULT", fault, 1);
        tl_set_logger(count_warning, NULL);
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

/* ---- Tensor cores ---- */

static int element(int i)
{
    return i * i % 7 % 3 - 1;
}

static void expect_square(const tl_program *program, tl_dtype dtype)
{
    static float host[SIZE * SIZE];
    tl_type type = (tl_type)dtype;
    size_t bytes = tl_dtype_size(dtype) * SIZE * SIZE;
    for (int i = 0; i < SIZE * SIZE; i++)
        tl_scalar_store(type, host, i, tl_scalar_from_double(type, element(i % 1000)));
    void *x, *y;
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, bytes, &x));
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, bytes, &y));
    expect_ok(tl_device_write(TL_DEVICE_CUDA, x, host, bytes));
    expect_ok(tl_run(program, (const void *[]){x, x}, &y));
    expect_ok(tl_device_read(TL_DEVICE_CUDA, host, y, bytes));
    for (int i = 0; i < SIZE * SIZE; i += 61) {
        int sum = 0;
        for (int k = 0; k < SIZE; k++)
            sum += element((i / SIZE * SIZE + k) % 1000) * element((k * SIZE + i % SIZE) % 1000);
        assert_true(tl_scalar_to_double(type, tl_scalar_load(type, host, i)) == sum);
    }
    tl_device_free(TL_DEVICE_CUDA, x);
    tl_device_free(TL_DEVICE_CUDA, y);
}

/* Compiles and runs a product. Its warning must have the words, or with NULL not exist. */
static void expect_product(tl_dtype dtype, const tl_options *options, const char *words,
                           long probes)
{
    tl_program *program;
    long modules = CALLS(cuModuleLoadData);
    expect_ok(compile_product(dtype, options, &program));
    const char *warning = tl_program_warning(program);
    if (words ? !warning || !strstr(warning, words) : warning != NULL)
        fail_msg("the warning is '%s', not '%s'", warning ? warning : "", words ? words : "");
    assert_int_equal(CALLS(cuModuleLoadData) - modules, probes + 1);
    expect_square(program, dtype);
    tl_program_free(program);
}

static void *compile_on_thread(void *program)
{
    compile_product(TL_BF16, ON_GPU(.tf32 = false), program);
    return NULL;
}

static void sound(void)
{
    expect_product(TL_F32, ON_GPU(.tf32 = false), NULL, 0);
    pthread_t threads[3];
    tl_program *programs[TL_COUNT(threads)];
    long modules = CALLS(cuModuleLoadData);
    for (int i = 0; i < TL_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compile_on_thread, &programs[i]), 0);
    for (int i = 0; i < TL_COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
        assert_non_null(programs[i]);
        tl_program_free(programs[i]);
    }
    assert_int_equal(CALLS(cuModuleLoadData) - modules, TL_COUNT(threads) + 1);
    expect_product(TL_BF16, ON_GPU(.tf32 = false), NULL, 0);
    assert_int_equal(warnings_logged, 0);
}

static void only_what_a_program_uses_is_probed_and_only_once(void **state)
{
    (void)state;
    in_child("sm_90", "", sound);
}

static void without_wgmma(void)
{
    const char *words = "wgmma with TMA failed its check on GPU 0";
    expect_product(TL_BF16, ON_GPU(.tf32 = false), words, 2);
    expect_product(TL_BF16, ON_GPU(.tf32 = false), "with mma.sync instead: element [", 0);
    assert_int_equal(warnings_logged, 1);
}

static void wrong_numbers_and_endless_waits_lead_to_the_next_level(void **state)
{
    (void)state;
    in_child("sm_90", "wgmma", without_wgmma);
    in_child("sm_90", "barrier", without_wgmma);
}

static void without_any(void)
{
    expect_product(TL_BF16, ON_GPU(.tf32 = false), "without tensor cores", 2);
    expect_product(TL_F32, ON_GPU(.tf32 = false), NULL, 0);
    assert_int_equal(warnings_logged, 2);
}

static void without_tf32(void)
{
    tl_program *program;
    setenv("TENLO_STANDIN_MEMORY_MB", "0", 1); /* which is no verdict on the tensor cores */
    expect_refusal(compile_product(TL_F32, ON_GPU(.tf32 = true), &program), TL_ERR_MEMORY, "GPU");
    unsetenv("TENLO_STANDIN_MEMORY_MB");
    assert_int_equal(warnings_logged, 0);
    expect_product(TL_F32, ON_GPU(.tf32 = true), "of its f32 product", 1);
}

static void the_last_resort_has_no_tensor_cores(void **state)
{
    (void)state;
    in_child("sm_90", "mma,wgmma", without_any);
    in_child("sm_80", "mma", without_tf32);
}

/* A product, an attention, and a kernel without tensor cores whose steps are the host's own. */
static tl_context *mixed_graph(void)
{
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", TL_BF16, TL_SHAPE(SIZE, SIZE));
    tl_tensor *q = tl_input(cx, "q", TL_BF16, TL_SHAPE(SIZE, 20)); /* which TMA cannot read */
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(SIZE, SIZE));
    tl_output(cx, "called", tl_matmul(cx, x, x));
    tl_output(cx, "product", tl_matmul(cx, a, a));
    tl_tensor *scores = tl_matmul(cx, q, tl_transpose(cx, q, 0, 1));
    tl_output(cx, "attention", tl_matmul(cx, tl_softmax(cx, scores, -1), q));
    return cx;
}

static void keeps_what_it_can(void)
{
    tl_context *cx = mixed_graph();
    const tl_options *options = ON_GPU(.library_calls = true);
    tl_schedules *schedules;
    const char *text;
    expect_ok(tl_schedules_of(cx, options, &schedules));
    expect_ok(tl_schedules_clear(schedules, 0));
    expect_ok(tl_schedules_apply(schedules, 0, "call cublaslt algorithm 1"));
    expect_ok(tl_schedules_text(schedules, &text));
    assert_true(strstr(text, " wgmma\n") && strstr(text, " mma\n"));

    text = tl_format(&cx->ir.arena, "%s\nkernel9 0123456789abcdef\n", text);
    options = ON_GPU(.library_calls = true, .schedule = text);
    tl_program *program;
    expect_ok(tl_compile(cx, options, &program));
    assert_non_null(strstr(tl_program_warning(program), "without tensor cores"));
    assert_non_null(strstr(tl_program_warning(program), "kernel9"));
    tl_program_free(program);

    /* The tuner keeps the call too, and starts from steps that can run. */
    expect_ok(tl_tune(cx, options, 0, TL_TUNE_OPTIONS(.no_store = true), &text));
    assert_non_null(strstr(text, "call cublaslt"));
    assert_null(strstr(text, "mma\n"));
    expect_ok(tl_compile(cx, ON_GPU(.library_calls = true, .schedule = text), &program));
    tl_program_free(program);
    tl_context_free(cx);
}

static void a_schedule_loses_only_the_steps_that_failed(void **state)
{
    (void)state;
    in_child("sm_90", "mma,wgmma", keeps_what_it_can);
}

static void note_uses(const tl_pipeline *pipeline, const tl_image *image, void *uses)
{
    (void)pipeline;
    *(unsigned *)uses = image->plan.matrix_uses;
}

static bool library_uses_tensor_cores(const char *arch, bool trusts)
{
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", TL_BF16, TL_SHAPE(SIZE, SIZE));
    tl_output(cx, "y", tl_matmul(cx, a, a));
    unsigned uses = 0;
    expect_ok(tl_compile_ahead(cx, ON_GPU(.arch = arch), trusts, note_uses, &uses));
    tl_context_free(cx);
    return uses;
}

static void ahead_of_time(void)
{
    assert_true(library_uses_tensor_cores("sm_80", true));
    assert_true(library_uses_tensor_cores(NULL, false));
    assert_int_equal(warnings_logged, 0);
    assert_false(library_uses_tensor_cores("sm_80", false));
    assert_int_equal(warnings_logged, 1);
}

static void a_library_has_unchecked_tensor_cores_only_on_request(void **state)
{
    (void)state;
    in_child("sm_90", "", ahead_of_time);
}

static int make_cache(void **state)
{
    (void)state;
    return !mkdtemp(cache);
}

static int remove_cache(void **state)
{
    (void)state;
    char pattern[sizeof cache + 8];
    snprintf(pattern, sizeof pattern, "%s/*", cache);
    glob_t files = {0};
    glob(pattern, GLOB_PERIOD, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
    return rmdir(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_a_program_uses_is_probed_and_only_once),
        cmocka_unit_test(wrong_numbers_and_endless_waits_lead_to_the_next_level),
        cmocka_unit_test(the_last_resort_has_no_tensor_cores),
        cmocka_unit_test(a_schedule_loses_only_the_steps_that_failed),
        cmocka_unit_test(a_library_has_unchecked_tensor_cores_only_on_request),
        cmocka_unit_test(an_unsupported_gpu_is_named),
    };
    return cmocka_run_group_tests(tests, make_cache, remove_cache);
}
