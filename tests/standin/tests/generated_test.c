/* tenlo's own kernels pass on the stand-in as they are emitted, and are caught once damaged. So the
 * other emulated tests would notice such faults, and no barrier here is needless. */
#include "harness.h"

#include "driver/nvrtc.h"

#include <stdlib.h>
#include <string.h>
#include <tenlo/tenlo.h>

static const char barrier[] = "__syncthreads()";

/* ---- Damage. The linker sends the library's calls for a cubin through here. ---- */

static const char *replacement;

tl_nvrtc_result __real_tl_nvrtc_compile(tl_arena *arena, const char *source, const char *arch);

tl_nvrtc_result __wrap_tl_nvrtc_compile(tl_arena *arena, const char *source, const char *arch)
{
    return __real_tl_nvrtc_compile(arena, replacement ? replacement : source, arch);
}

/* ---- Programs of small integers, whose sums are exact in any order ---- */

enum { M = 70, K = 45, N = 67, ROWS = 3, LENGTH = 5003, MAX_PORTS = 3 };

static float element(int64_t i)
{
    return (float)(i % 7 + i % 5 - 4);
}

typedef struct workload {
    tl_tensor *(*build)(tl_context *cx);
    float (*expected)(int64_t i);
    int ports;
} workload;

static tl_tensor *build_matmul(tl_context *cx)
{
    tl_tensor *a = tl_input(cx, "a", TL_F32, TL_SHAPE(M, K));
    return tl_matmul(cx, a, tl_input(cx, "b", TL_F32, TL_SHAPE(K, N)));
}

static float expected_matmul(int64_t i)
{
    float sum = 0;
    for (int64_t k = 0; k < K; k++)
        sum += element(i / N * K + k) * element(k * N + i % N);
    return sum;
}

static tl_tensor *build_row_sum(tl_context *cx)
{
    return tl_sum(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(ROWS, LENGTH)), TL_INTS(1), false);
}

static float expected_row_sum(int64_t row)
{
    float sum = 0;
    for (int64_t k = 0; k < LENGTH; k++)
        sum += element(row * LENGTH + k);
    return sum;
}

static const workload workloads[] = {{build_matmul, expected_matmul, 3},
                                     {build_row_sum, expected_row_sum, 2}};
enum { WORKLOAD_COUNT = sizeof workloads / sizeof *workloads };

static tl_context *describe(const workload *w)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", w->build(cx));
    return cx;
}

#define assert_ok(call) assert_string_equal((call) == TL_OK ? "" : tl_last_error(), "")

enum { NO_PORT = -1 };

/* Returns the stand-in's report, which is empty if the result was checked and right. The ports are
 * the inputs and then the output, and the short one lacks its last element. */
static const char *run(const workload *w, tl_context *cx, int short_port)
{
    static float host[ROWS * LENGTH];
    for (int i = 0; i < ROWS * LENGTH; i++)
        host[i] = element(i);
    tl_program *program;
    assert_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), &program));

    int inputs = tl_program_input_count(program);
    void *buffers[MAX_PORTS];
    size_t bytes = 0;
    for (int i = 0; i <= inputs; i++) {
        tl_port port;
        assert_ok(i < inputs ? tl_program_input(program, i, NULL, &port)
                             : tl_program_output(program, 0, NULL, &port));
        bytes = port.bytes - (i == short_port ? sizeof(float) : 0);
        buffers[i] = (void *)(i < inputs ? upload(host, bytes) : allocate(bytes));
    }
    assert_ok(tl_run(program, (const void *const *)buffers, &buffers[inputs]));

    start_listening();
    tl_status status = tl_device_read(TL_DEVICE_CUDA, host, buffers[inputs], bytes);
    const char *report = stop_listening();
    tl_program_free(program);
    reset_gpu();
    assert_int_equal(status, *report ? TL_ERR_DEVICE : TL_OK);
    for (size_t i = 0; status == TL_OK && i < bytes / sizeof(float); i++)
        assert_true(host[i] == w->expected((int64_t)i));
    return report;
}

static void kernels_pass_as_emitted(void **state)
{
    (void)state;
    for (const workload *w = workloads; w < workloads + WORKLOAD_COUNT; w++) {
        tl_context *cx = describe(w);
        for (int order = 0; order < 2; order++) {
            setenv("TENLO_STANDIN_ORDER", order ? "reverse" : "", 1);
            assert_string_equal(run(w, cx, NO_PORT), "");
        }
        tl_context_free(cx);
    }
}

static void each_removed_barrier_is_a_race(void **state)
{
    (void)state;
    for (const workload *w = workloads; w < workloads + WORKLOAD_COUNT; w++) {
        tl_context *cx = describe(w);
        const char *source;
        assert_ok(tl_emit(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), TL_STAGE_CUDA, &source));
        assert_mentions(source, barrier);
        char *damaged = strdup(source);
        for (char *at = damaged; (at = strstr(at, barrier)); at++) {
            memset(at, ' ', sizeof barrier - 1);
            replacement = damaged;
            const char *report = run(w, cx, NO_PORT);
            replacement = NULL;
            if (!strstr(report, "race"))
                fail_msg("no race is reported without the barrier before:\n%.400s", at);
            memcpy(at, barrier, sizeof barrier - 1);
        }
        free(damaged);
        tl_context_free(cx);
    }
}

static void each_short_buffer_is_an_overrun(void **state)
{
    (void)state;
    for (const workload *w = workloads; w < workloads + WORKLOAD_COUNT; w++) {
        tl_context *cx = describe(w);
        for (int port = 0; port < w->ports; port++)
            assert_mentions(run(w, cx, port), "out of bounds");
        tl_context_free(cx);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GPU_TEST(kernels_pass_as_emitted),
        GPU_TEST(each_removed_barrier_is_a_race),
        GPU_TEST(each_short_buffer_is_an_overrun),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
