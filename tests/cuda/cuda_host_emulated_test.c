/* The host side of CUDA programs. The stand-in GPU runs work only when something waits for it, and
 * new memory holds NaNs, so work on the wrong stream or out of order shows in the results. */
#include "driver/nvrtc.h"
#include "tests/cuda/host.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void all_work_is_queued_on_the_callers_stream_at_any_alignment(void **state)
{
    (void)state;
    size_t before = free_memory();
    tl_program *program = affine();
    CUstream stream = new_stream();
    for (int shifts = 0; shifts < 16; shifts++) {
        job j = new_job(100 * shifts, shifts / 4, shifts % 4);
        expect_ok(queue(program, &j, GROUPS, stream));
        expect_ok(tl_device_wait(TL_DEVICE_CUDA, NULL));
        assert_true(!on_stand_in() || has_written(&j, 0));
        expect_ok(tl_device_wait(TL_DEVICE_CUDA, stream));
        finish_job(&j, GROUPS);
    }
    driver.cuStreamDestroy(stream);
    tl_program_free(program);
    assert_count(free_memory(), before);
}

static void the_workspace_grows_under_queued_work_and_is_kept(void **state)
{
    (void)state;
    static const int groups[] = {0, 1, GROUPS, 0, 3, GROUPS};
    tl_program *program = affine();
    job jobs[TL_COUNT(groups)];
    for (int i = 0; i < TL_COUNT(groups); i++)
        jobs[i] = new_job(100 * i, 0, 0);
    size_t warm = 0;
    for (int i = 0; i < TL_COUNT(groups); i++) {
        expect_ok(queue(program, &jobs[i], groups[i], NULL));
        if (warm)
            assert_count(free_memory(), warm);
        else if (groups[i] == GROUPS)
            warm = free_memory();
    }
    expect_ok(tl_run_with(program, (const void *[]){NULL}, (void *[]){NULL},
                          TL_RUN_OPTIONS(.symbols = (int64_t[]){0})));
    tl_program_free(program); /* with work still queued */
    for (int i = 0; i < TL_COUNT(groups); i++)
        finish_job(&jobs[i], groups[i]);
}

static void streams_get_workspaces_apart_or_take_turns(void **state)
{
    (void)state;
    enum { STREAMS = 12 };
    tl_program *program = affine();
    CUstream streams[STREAMS];
    job jobs[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        streams[i] = new_stream();
        jobs[i] = new_job(100 * i, 0, 0);
    }
    for (int i = 0; i < STREAMS; i++)
        expect_ok(queue(program, &jobs[i], GROUPS, streams[i]));

    expect_ok(tl_device_wait(TL_DEVICE_CUDA, streams[1]));
    assert_true(!on_stand_in() || has_written(&jobs[0], 0));
    /* The last streams share a workspace, so waiting for one brings those before it to an end. */
    expect_ok(tl_device_wait(TL_DEVICE_CUDA, streams[STREAMS - 1]));
    assert_true(has_written(&jobs[STREAMS - 2], GROUPS));
    for (int i = STREAMS; i-- > 0;) {
        expect_ok(tl_device_wait(TL_DEVICE_CUDA, streams[i]));
        finish_job(&jobs[i], GROUPS);
        driver.cuStreamDestroy(streams[i]);
    }
    tl_program_free(program);
}

typedef struct host {
    pthread_t thread;
    const tl_program *program;
    job job;
    tl_status status;
    CUcontext left_current;
} host;

static void *queue_often(void *state)
{
    host *h = state;
    for (int round = 0; !h->status && round < 100; round++)
        h->status = queue(h->program, &h->job, GROUPS, NULL);
    driver.cuCtxGetCurrent(&h->left_current);
    return NULL;
}

static void threads_without_a_context_share_a_program_and_a_stream(void **state)
{
    (void)state;
    tl_program *program = affine();
    host hosts[4];
    for (int i = 0; i < TL_COUNT(hosts); i++)
        hosts[i] = (host){.program = program, .job = new_job(100 * i, i % 2, i / 2)};
    for (int i = 0; i < TL_COUNT(hosts); i++)
        assert_int_equal(pthread_create(&hosts[i].thread, NULL, queue_often, &hosts[i]), 0);
    for (int i = 0; i < TL_COUNT(hosts); i++) {
        pthread_join(hosts[i].thread, NULL);
        assert_int_equal(hosts[i].status, TL_OK);
        assert_null(hosts[i].left_current);
        finish_job(&hosts[i].job, GROUPS);
    }
    tl_program_free(program);
}

static void running_out_of_device_memory_is_an_error_that_passes(void **state)
{
    (void)state;
    need_stand_in();
    size_t before = free_memory();
    tl_program *program = affine(), *refused;
    job j = new_job(0, 0, 0);
    setenv("TENLO_STANDIN_MEMORY_MB", "0", 1);
    expect_refusal(queue(program, &j, GROUPS, NULL), TL_ERR_MEMORY, "out of GPU memory");
    setenv("TENLO_STANDIN_MEMORY_MB", "1", 1);
    hand_plan h = empty_plan();
    hand_constant(&h, (tl_plan_constant){4, NULL, false, NULL});
    tl_plan_argument large = hand_constant(&h, (tl_plan_constant){2 << 20, NULL, true, NULL});
    hand_launch(&h, kernel("twice"), hand_size(&h, 1), HAND_ARGUMENTS(large, large));
    h.plan.setup_count = 1;
    expect_refusal(hand_try_create(&h, &refused), TL_ERR_MEMORY, "2097152 bytes");
    unsetenv("TENLO_STANDIN_MEMORY_MB");
    expect_ok(queue(program, &j, GROUPS, NULL));
    finish_job(&j, GROUPS);
    tl_program_free(program);
    assert_count(free_memory(), before);
}

static void a_host_pointer_is_refused_wherever_it_is_given(void **state)
{
    (void)state;
    _Alignas(TL_WORKSPACE_ALIGNMENT) static float stray[LENGTH];
    tl_program *program = affine();
    job j = new_job(0, 0, 0);
    expect_ok(queue(program, &j, 1, NULL));
    for (int attempt = 0; attempt < 2; attempt++)
        expect_refusal(queue(program, &(job){.x = stray, .y = j.y}, GROUPS, NULL), TL_ERR_ARGUMENT,
                       "input 0 (x) is at");
    expect_refusal(queue(program, &(job){.x = j.x, .y = stray + 1}, 2, NULL), TL_ERR_ARGUMENT,
                   "output 0 (y) is at");
    expect_refusal(tl_run_with(program, (const void *[]){j.x}, (void *[]){j.y},
                               TL_RUN_OPTIONS(.symbols = (int64_t[]){GROUPS}, .workspace = stray,
                                              .workspace_bytes = sizeof stray)),
                   TL_ERR_ARGUMENT, "the workspace is at");
    /* An empty tensor is never touched, but that says nothing for a longer one. */
    expect_ok(queue(program, &(job){.x = stray, .y = j.y}, 0, NULL));
    expect_refusal(queue(program, &(job){.x = stray, .y = j.y}, 1, NULL), TL_ERR_ARGUMENT,
                   "is it a host pointer?");
    expect_refusal(tl_device_write(TL_DEVICE_CUDA, stray, stray + 1, 4), TL_ERR_ARGUMENT, "host");
    expect_refusal(tl_device_read(TL_DEVICE_CUDA, j.x, stray, 4), TL_ERR_ARGUMENT, "host");
    finish_job(&j, 1);
    tl_program_free(program);
}

static void the_hosts_workspace_takes_the_place_of_the_programs(void **state)
{
    (void)state;
    tl_program *program = affine();
    job j = new_job(0, 0, 0);
    tl_run_options options = {sizeof options, (int64_t[]){GROUPS},
                              .workspace_bytes = LENGTH * sizeof(float)};
    for (int round = 0; round < 2; round++) {
        expect_ok(tl_device_alloc(TL_DEVICE_CUDA, options.workspace_bytes, &options.workspace));
        size_t before = free_memory();
        expect_ok(tl_run_with(program, (const void *[]){j.x}, (void *[]){j.y}, &options));
        assert_count(free_memory(), before);
        float doubled;
        expect_ok(tl_device_read(TL_DEVICE_CUDA, &doubled, (float *)options.workspace + 3, 4));
        assert_true(doubled == 6);
        options.workspace_bytes--;
        expect_refusal(tl_run_with(program, (const void *[]){j.x}, (void *[]){j.y}, &options),
                       TL_ERR_ARGUMENT, "but this run needs");
        options.workspace_bytes++;
        tl_device_free(TL_DEVICE_CUDA, options.workspace);
    }
    finish_job(&j, GROUPS);
    tl_program_free(program);
}

static void what_the_gpu_cannot_launch_is_refused(void **state)
{
    (void)state;
    tl_program *program;
    hand_plan h = empty_plan();
    tl_plan_kernel greedy = {.name = "twice", .block_threads = 1, .local_bytes = 1 << 20};
    hand_launch(&h, greedy, hand_size(&h, 1), 0, NULL);
    expect_refusal(hand_try_create(&h, &program), TL_ERR_DEVICE, "1048576 bytes of shared memory");

    h = empty_plan();
    hand_launch(&h, kernel("twice"), hand_size(&h, (int64_t)1 << 32), 0, NULL);
    program = hand_create(&h);
    expect_refusal(tl_run(program, NULL, NULL), TL_ERR_UNSUPPORTED, "4294967296 blocks");
    tl_program_free(program);
}

static void compile_nonsense(void *arch)
{
    tl_nvrtc_cubin(&arena, "__global__ void f() { no_such_name = 1; }", arch);
}

static void nvrtc_failures_carry_its_log(void **state)
{
    (void)state;
    expect_refusal(tl_protect(&arena, compile_nonsense, "sm_80"), TL_ERR_INTERNAL, "no_such_name");
    expect_refusal(tl_protect(&arena, compile_nonsense, "sm_1"), TL_ERR_UNSUPPORTED, "for sm_1");
}

static void a_forked_child_is_told_that_cuda_is_gone(void **state)
{
    (void)state;
    tl_program *program = affine();
    job j = new_job(0, 0, 0);
    pid_t child = fork();
    if (child == 0) {
        bool refused =
            queue(program, &j, GROUPS, NULL) == TL_ERR_DEVICE && strstr(tl_last_error(), "forked");
        tl_program_free(program);
        _exit(!refused);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    finish_job(&j, 0);
    tl_program_free(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_work_is_queued_on_the_callers_stream_at_any_alignment),
        cmocka_unit_test(the_workspace_grows_under_queued_work_and_is_kept),
        cmocka_unit_test(streams_get_workspaces_apart_or_take_turns),
        cmocka_unit_test(threads_without_a_context_share_a_program_and_a_stream),
        cmocka_unit_test(running_out_of_device_memory_is_an_error_that_passes),
        cmocka_unit_test(a_host_pointer_is_refused_wherever_it_is_given),
        cmocka_unit_test(the_hosts_workspace_takes_the_place_of_the_programs),
        cmocka_unit_test(what_the_gpu_cannot_launch_is_refused),
        cmocka_unit_test(nvrtc_failures_carry_its_log),
        cmocka_unit_test(a_forked_child_is_told_that_cuda_is_gone),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
