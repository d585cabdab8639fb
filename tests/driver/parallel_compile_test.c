/* Kernels that are compiled on several threads. */
#include "support/threads.h"
#include "tests/common/hand_plan.h"

#include <tenlo/tenlo.h>

#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { ROWS = 13, WIDEST = 64, LAYERS = 12 };

/* The library's threads start here, so the test can count and refuse them. */
static int threads_started, threads_allowed = INT32_MAX;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *state)
{
    if (threads_started >= threads_allowed)
        return EAGAIN;
    threads_started++;
    __typeof__(pthread_create) *real;
    memcpy(&real, &(void *){dlsym(RTLD_NEXT, "pthread_create")}, sizeof real);
    return real(thread, attributes, run, state);
}

static void count_call(void *calls)
{
    atomic_fetch_add((atomic_int *)calls, 1);
}

static int calls_on(int threads, int allowed)
{
    atomic_int calls = 0;
    threads_started = 0;
    threads_allowed = allowed;
    tl_on_threads((tl_thread_pool){0}, threads, count_call, &calls);
    return calls;
}

static void work_runs_on_the_threads_that_are_to_be_had(void **state)
{
    (void)state;
    assert_int_equal(calls_on(1, 9), 1);
    assert_int_equal(calls_on(5, 9), 5);
    assert_int_equal(calls_on(5, 2), 3);
    assert_int_equal(calls_on(5, 0), 1);
}

/* Every layer has another width, and so kernels of its own. The context is gone before the run. */
static void run_layers(const tl_options *options, int allowed, float *y)
{
    static float numbers[WIDEST * WIDEST];
    for (int i = 0; i < WIDEST * WIDEST; i++)
        numbers[i] = sinf((float)(i * (i % 5 + 1)));
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(ROWS, WIDEST));
    for (int i = LAYERS - 1; i >= 0; i--) {
        tl_shape shape = TL_SHAPE(tl_dim(cx, x, 1), WIDEST - 3 * i);
        x = tl_softmax(cx, tl_matmul(cx, x, tl_constant(cx, NULL, TL_F32, shape, numbers)), 1);
    }
    tl_output(cx, "y", x);

    threads_started = 0;
    threads_allowed = allowed;
    tl_program *program;
    expect_ok(tl_compile(cx, options, &program));
    tl_context_free(cx);
    expect_ok(tl_run(program, (const void *[]){numbers}, (void *[]){y}));
    tl_program_free(program);
}

static void the_bits_do_not_depend_on_the_threads(void **state)
{
    (void)state;
    if (!TENLO_WITH_LLVM) {
        print_message("this build has no LLVM\n");
        skip();
    }
    float expected[ROWS * WIDEST], alone[ROWS * WIDEST];
    run_layers(TL_OPTIONS(.device = TL_DEVICE_REFERENCE), 0, expected);
    run_layers(TL_OPTIONS(.threads = 1), 9, alone);
    assert_int_equal(threads_started, 0);
    for (int i = 0; i < ROWS * WIDEST; i++)
        assert_true(fabsf(alone[i] - expected[i]) < 1e-6f);

    static const struct {
        int threads, allowed, least_started;
    } cases[] = {{2, 9, 1}, {5, 9, 2}, {5, 1, 1}, {5, 0, 0}};
    for (int i = 0; i < TL_COUNT(cases); i++) {
        float together[ROWS * WIDEST] = {0};
        run_layers(TL_OPTIONS(.threads = cases[i].threads), cases[i].allowed, together);
        assert_true(threads_started >= cases[i].least_started);
        assert_memory_equal(together, alone, sizeof alone);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_runs_on_the_threads_that_are_to_be_had),
        cmocka_unit_test(the_bits_do_not_depend_on_the_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
