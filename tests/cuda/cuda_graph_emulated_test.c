/* Programs as CUDA graphs: their own, and the host's. */
#include "tests/cuda/host.h"

#include <tenlo/ops.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static long allocations(void)
{
    return CALLS(cuMemAlloc) + CALLS(cuGraphCreate) + CALLS(cuGraphInstantiate) +
           CALLS(cuEventCreate) + CALLS(cuStreamCreate);
}

static void finish_on(CUstream stream, const job *j, int groups)
{
    expect_ok(tl_device_wait(TL_DEVICE_CUDA, stream));
    finish_job(j, groups);
}

static void finish_captured(CUstream stream, const job *j)
{
    CUgraphExec graph = end_capture(stream);
    assert_cuda(driver.cuGraphLaunch(graph, stream));
    finish_on(stream, j, GROUPS);
    assert_cuda(driver.cuGraphExecDestroy(graph));
}

/* ---- A program's own ---- */

static void one_graph_serves_every_pointer_and_size(void **state)
{
    (void)state;
    static const int groups[] = {GROUPS, 3, 0, 3, 0, 0, GROUPS, 1};
    tl_program *program = affine();
    job jobs[TL_COUNT(groups)];
    for (int i = 0; i < TL_COUNT(groups); i++)
        jobs[i] = new_job(100 * i, i % 3 == 0, 0);
    long kernels = CALLS(cuLaunchKernel), graphs = CALLS(cuGraphLaunch), warm = 0;
    for (int i = 0; i < TL_COUNT(groups); i++) {
        expect_ok(queue(program, &jobs[i], groups[i], NULL));
        warm = i ? warm : allocations();
    }
    assert_count(allocations(), warm);
    assert_count(CALLS(cuLaunchKernel), kernels);
    assert_count(CALLS(cuGraphLaunch), graphs + TL_COUNT(groups));
    for (int i = 0; i < TL_COUNT(groups); i++)
        finish_job(&jobs[i], groups[i]);
    tl_program_free(program);
    assert_count(CALLS(cuGraphDestroy), CALLS(cuGraphCreate));
    assert_count(CALLS(cuGraphExecDestroy), CALLS(cuGraphInstantiate));
}

static void an_idle_variant_with_clusters_keeps_the_graph(void **state)
{
    (void)state;
    enum { ROWS = 2, DEPTH = 256, COLUMNS = 4096 };
    static const uint16_t zeros[DEPTH * COLUMNS];
    tl_context *cx = tl_context_create();
    tl_tensor *a = tl_input(cx, "a", TL_F16, TL_SHAPE(tl_symbol(cx, "m"), DEPTH));
    tl_output(cx, "y", tl_matmul(cx, a, tl_input(cx, "b", TL_F16, TL_SHAPE(DEPTH, COLUMNS))));
    const char *source;
    expect_ok(tl_emit(cx, TL_OPTIONS(.arch = "sm_90a"), TL_STAGE_CUDA, &source));
    assert_non_null(strstr(source, "TL_CLUSTER"));
    tl_program *program;
    expect_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), &program));
    void *x, *y;
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, sizeof zeros, &x));
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, sizeof zeros, &y));
    expect_ok(tl_device_write(TL_DEVICE_CUDA, x, zeros, sizeof zeros));
    long graphs = CALLS(cuGraphLaunch);
    expect_ok(tl_run_with(program, (const void *[]){x, x}, &y,
                          TL_RUN_OPTIONS(.symbols = (int64_t[]){ROWS})));
    assert_count(CALLS(cuGraphLaunch), graphs + 1);
    tl_program_free(program);
    tl_device_free(TL_DEVICE_CUDA, x);
    tl_device_free(TL_DEVICE_CUDA, y);
    tl_context_free(cx);
}

static void a_graph_that_began_empty_comes_to_life(void **state)
{
    (void)state;
    tl_program *program = affine();
    job j = new_job(5, 0, 0);
    expect_ok(queue(program, &j, 0, NULL));
    assert_true(has_written(&j, 0));
    expect_ok(queue(program, &j, 2, NULL));
    finish_job(&j, 2);
    tl_program_free(program);
}

static void only_what_moved_is_checked_and_updated(void **state)
{
    (void)state;
    tl_program *program = affine();
    job a = new_job(0, 0, 0), b = new_job(0, 0, 0);
    expect_ok(queue(program, &a, GROUPS, NULL));
    long updates = CALLS(cuGraphExecKernelNodeSetParams), checks = CALLS(cuPointerGetAttribute);
    expect_ok(queue(program, &a, GROUPS, NULL));
    assert_count(CALLS(cuGraphExecKernelNodeSetParams), updates);
    assert_count(CALLS(cuPointerGetAttribute), checks);
    expect_ok(queue(program, &(job){.x = a.x, .y = b.y}, GROUPS, NULL));
    assert_count(CALLS(cuGraphExecKernelNodeSetParams), updates + 1);
    assert_count(CALLS(cuPointerGetAttribute), checks + 1);
    finish_job(&a, GROUPS);
    finish_job(&b, GROUPS);
    tl_program_free(program);
}

static void a_single_kernel_costs_one_launch(void **state)
{
    (void)state;
    hand_plan h = empty_plan();
    tl_size n = hand_symbol(&h, "n");
    tl_size length = hand_formula(&h, TL_FORMULA_MUL, n, hand_size(&h, 4));
    tl_plan_argument x = hand_input(&h, "x", TL_F32, length);
    hand_launch(&h, kernel("twice"), n, HAND_ARGUMENTS(x, hand_output(&h, "y", TL_F32, length)));
    tl_program *program = hand_create(&h);
    CUstream stream = new_stream();
    job j = new_job(0, 0, 0);
    expect_ok(queue(program, &j, GROUPS, stream));
    long all = calls_to(NULL), launches = CALLS(cuLaunchKernel);
    expect_ok(queue(program, &j, GROUPS, stream));
    assert_count(CALLS(cuLaunchKernel), launches + 1);
    assert_count(calls_to(NULL), all + 2); /* the other reads the current context */
    tl_program_free(program);
    driver.cuStreamDestroy(stream);
    tl_device_free(TL_DEVICE_CUDA, j.x);
    tl_device_free(TL_DEVICE_CUDA, j.y);
}

static void without_graphs_the_kernels_go_one_by_one(void **state)
{
    (void)state;
    need_stand_in();
    tl_program *program = affine();
    job j = new_job(0, 0, 0);
    long attempts = CALLS(cuGraphInstantiate);
    setenv("TENLO_STANDIN_GRAPHS", "off", 1);
    expect_ok(queue(program, &j, 2, NULL));
    expect_ok(queue(program, &j, 3, NULL));
    unsetenv("TENLO_STANDIN_GRAPHS");
    assert_count(CALLS(cuGraphInstantiate), attempts + 1);
    finish_job(&j, 3);
    tl_program_free(program);
}

static void a_call_to_a_library_is_part_of_the_graph(void **state)
{
    (void)state;
    static const int groups[] = {GROUPS, GROUPS, 3, 0, 2}, builds[] = {1, 0, 0, 1, 1};
    tl_program *program = affine_by_library();
    CUstream stream = new_stream();
    for (int i = 0; i < TL_COUNT(groups); i++) {
        job j = new_job(100 * i, 4 * (i % 2), 0);
        long built = CALLS(cuGraphInstantiate), launched = CALLS(cuGraphLaunch);
        expect_ok(queue(program, &j, groups[i], stream));
        long recorded = CALLS(cuStreamBeginCapture);
        expect_ok(queue(program, &j, groups[i], stream));
        assert_count(CALLS(cuStreamBeginCapture), recorded);
        assert_count(CALLS(cuGraphInstantiate), built + builds[i]);
        assert_count(CALLS(cuGraphLaunch), launched + 2);
        finish_on(stream, &j, groups[i]);
    }
    job j = new_job(0, 0, 0);
    begin_capture(stream);
    expect_ok(queue(program, &j, GROUPS, stream));
    finish_captured(stream, &j);
    tl_program_free(program);
    driver.cuStreamDestroy(stream);
}

enum { ROUNDS = 12 };

typedef struct worker {
    pthread_t thread;
    const tl_program *program;
    CUstream stream;
    job jobs[ROUNDS];
    tl_status status;
} worker;

static void *work(void *state)
{
    worker *w = state;
    for (int i = 0; !w->status && i < ROUNDS; i++)
        w->status = queue(w->program, &w->jobs[i], i % (GROUPS + 1), w->stream);
    return NULL;
}

static void hire(worker *w, const tl_program *program, CUstream stream, int first)
{
    *w = (worker){.program = program, .stream = stream};
    for (int i = 0; i < ROUNDS; i++)
        w->jobs[i] = new_job(first + 50 * i, i % 2, i % 3);
}

static void dismiss(worker *w)
{
    assert_int_equal(w->status, TL_OK);
    for (int i = 0; i < ROUNDS; i++)
        finish_on(w->stream, &w->jobs[i], i % (GROUPS + 1));
}

static void many_threads_replay_on_many_streams(void **state)
{
    (void)state;
    tl_program *program = affine();
    CUstream streams[10];
    worker workers[14];
    for (int i = 0; i < TL_COUNT(streams); i++)
        streams[i] = new_stream();
    for (int i = 0; i < TL_COUNT(workers); i++)
        hire(&workers[i], program, streams[i % TL_COUNT(streams)], 1000 * i);
    for (int i = 0; i < TL_COUNT(workers); i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (int i = 0; i < TL_COUNT(workers); i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < TL_COUNT(workers); i++)
        dismiss(&workers[i]);
    for (int i = 0; i < TL_COUNT(streams); i++)
        driver.cuStreamDestroy(streams[i]);
    tl_program_free(program);
}

/* ---- The host's ---- */

static void a_cold_program_is_captured_and_runs_only_when_launched(void **state)
{
    (void)state;
    size_t before = free_memory();
    tl_program *program = affine();
    CUstream stream = new_stream();
    job small = new_job(0, 0, 0), large = new_job(100, 1, 3), other = new_job(500, 0, 0);
    begin_capture(stream);
    expect_ok(queue(program, &small, 2, stream));
    expect_ok(queue(program, &large, GROUPS, stream));
    CUgraphExec graph = end_capture(stream);
    expect_ok(tl_device_wait(TL_DEVICE_CUDA, stream));
    assert_true(has_written(&small, 0) && has_written(&large, 0));

    /* The program's own workspace moves as it grows, and the graph must not care. */
    expect_ok(queue(program, &other, 1, stream));
    expect_ok(queue(program, &other, GROUPS, stream));
    assert_cuda(driver.cuGraphLaunch(graph, stream));
    expect_ok(tl_device_wait(TL_DEVICE_CUDA, stream));
    assert_true(has_written(&small, 2));

    small.first = other.first;
    assert_cuda(driver.cuMemcpyDtoDAsync((uintptr_t)small.x, (uintptr_t)other.x, 32, stream));
    assert_cuda(driver.cuGraphLaunch(graph, stream));
    finish_on(stream, &small, 2);
    finish_job(&large, GROUPS);
    finish_job(&other, GROUPS);
    tl_program_free(program); /* before the graph is destroyed */
    assert_count(free_memory(), before);
    assert_cuda(driver.cuGraphExecDestroy(graph));
    driver.cuStreamDestroy(stream);
}

/* Two calls as a graph, and how many allocations that took. */
static long capture_two(const tl_program *program, const job *j, CUstream stream,
                        CUgraphExec *graph)
{
    long before = CALLS(cuMemAlloc);
    begin_capture(stream);
    expect_ok(queue(program, j, GROUPS, stream));
    expect_ok(queue(program, j, 1, stream));
    *graph = end_capture(stream);
    return CALLS(cuMemAlloc) - before;
}

static void each_graph_has_a_workspace_until_it_is_gone(void **state)
{
    (void)state;
    tl_program *program = affine();
    CUstream stream = new_stream();
    job j = new_job(0, 0, 0);
    expect_ok(queue(program, &j, GROUPS, stream));
    CUgraphExec graphs[4];
    assert_count(capture_two(program, &j, stream, &graphs[0]), 1);
    assert_count(capture_two(program, &j, stream, &graphs[1]), 1);
    assert_cuda(driver.cuGraphLaunch(graphs[0], stream));
    assert_cuda(driver.cuGraphExecDestroy(graphs[0])); /* but its launch has yet to run */
    assert_count(capture_two(program, &j, stream, &graphs[2]), 1);
    expect_ok(tl_device_wait(TL_DEVICE_CUDA, stream));
    assert_count(capture_two(program, &j, stream, &graphs[3]), 0);
    for (int i = 1; i < TL_COUNT(graphs); i++)
        assert_cuda(driver.cuGraphExecDestroy(graphs[i]));
    finish_job(&j, GROUPS);
    tl_program_free(program);
    driver.cuStreamDestroy(stream);
}

static void follow(CUstream later, CUstream earlier)
{
    CUevent event;
    assert_cuda(driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    assert_cuda(driver.cuEventRecord(event, earlier));
    assert_cuda(driver.cuStreamWaitEvent(later, event, 0));
    assert_cuda(driver.cuEventDestroy(event));
}

/* There are more of them than a program has frames. */
static void the_branches_of_a_capture_have_workspaces_apart(void **state)
{
    (void)state;
    enum { BRANCHES = 12 };
    tl_program *program = affine();
    CUstream trunk = new_stream(), branches[BRANCHES];
    job jobs[BRANCHES];
    for (int i = 0; i < BRANCHES; i++) {
        branches[i] = new_stream();
        jobs[i] = new_job(100 * i, 0, 0);
    }
    long before = CALLS(cuMemAlloc);
    begin_capture(trunk);
    for (int i = 0; i < BRANCHES; i++) {
        follow(branches[i], trunk);
        expect_ok(queue(program, &jobs[i], GROUPS, branches[i]));
    }
    for (int i = 0; i < BRANCHES; i++)
        follow(trunk, branches[i]);
    CUgraphExec graph = end_capture(trunk);
    assert_count(CALLS(cuMemAlloc), before + BRANCHES);
    assert_cuda(driver.cuGraphLaunch(graph, trunk));
    for (int i = 0; i < BRANCHES; i++) {
        finish_on(trunk, &jobs[i], GROUPS);
        driver.cuStreamDestroy(branches[i]);
    }
    assert_cuda(driver.cuGraphExecDestroy(graph));
    tl_program_free(program);
    driver.cuStreamDestroy(trunk);
}

static void calls_on_other_streams_leave_a_capture_whole(void **state)
{
    (void)state;
    tl_program *program = affine();
    CUstream stream = new_stream();
    worker w;
    hire(&w, program, new_stream(), 0);
    begin_capture(stream);
    assert_int_equal(pthread_create(&w.thread, NULL, work, &w), 0);
    pthread_join(w.thread, NULL);
    assert_cuda(driver.cuGraphExecDestroy(end_capture(stream)));
    dismiss(&w);
    tl_program_free(program);
    driver.cuStreamDestroy(w.stream);
    driver.cuStreamDestroy(stream);
}

static void memory_that_the_graph_allocates_is_accepted(void **state)
{
    (void)state;
    tl_program *program = affine();
    CUstream stream = new_stream();
    job j = new_job(0, 0, 0);
    CUdeviceptr own;
    begin_capture(stream);
    assert_cuda(driver.cuMemAllocAsync(&own, LENGTH * sizeof(float), stream));
    expect_ok(queue(program, &(job){.x = j.x, .y = (float *)(uintptr_t)own}, GROUPS, stream));
    assert_cuda(driver.cuMemcpyDtoDAsync((uintptr_t)j.y, own, LENGTH * sizeof(float), stream));
    assert_cuda(driver.cuMemFreeAsync(own, stream));
    finish_captured(stream, &j);
    tl_program_free(program);
    driver.cuStreamDestroy(stream);
}

static void a_refusal_leaves_the_capture_whole(void **state)
{
    (void)state;
    need_stand_in();
    tl_program *program = affine();
    CUstream stream = new_stream();
    job j = new_job(0, 0, 0);
    tl_launch_profile launches[2];
    begin_capture(stream);
    expect_refusal(tl_profile(program, (const void *[]){j.x}, (void *[]){j.y},
                              TL_RUN_OPTIONS(.symbols = (int64_t[]){1}, .stream = stream),
                              launches),
                   TL_ERR_ARGUMENT, "captured");
    setenv("TENLO_STANDIN_MEMORY_MB", "0", 1);
    expect_refusal(queue(program, &j, GROUPS, stream), TL_ERR_MEMORY, "out of GPU memory");
    unsetenv("TENLO_STANDIN_MEMORY_MB");
    expect_ok(queue(program, &j, GROUPS, stream));
    finish_captured(stream, &j);
    tl_program_free(program);
    driver.cuStreamDestroy(stream);
}

/* Gathers two numbers by themselves. */
typedef struct lookup {
    tl_program *program;
    void *good, *bad, *output;
} lookup;

static lookup open_lookup(void)
{
    lookup l;
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_I32, TL_SHAPE(2));
    tl_output(cx, "y", tl_gather(cx, x, x, 0));
    expect_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), &l.program));
    tl_context_free(cx);
    const int32_t good[] = {0, 1}, bad[] = {0, 7};
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, sizeof bad, &l.good));
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, sizeof bad, &l.bad));
    expect_ok(tl_device_alloc(TL_DEVICE_CUDA, sizeof bad, &l.output));
    expect_ok(tl_device_write(TL_DEVICE_CUDA, l.good, good, sizeof good));
    expect_ok(tl_device_write(TL_DEVICE_CUDA, l.bad, bad, sizeof bad));
    return l;
}

static void look_up(lookup l, const void *input, CUstream stream)
{
    expect_ok(tl_run_with(l.program, &input, &l.output, TL_RUN_OPTIONS(.stream = stream)));
}

static void expect_bad_index(CUstream stream)
{
    expect_refusal(tl_device_wait(TL_DEVICE_CUDA, stream), TL_ERR_INDEX, "the index 7");
}

static void close_lookup(lookup l)
{
    tl_program_free(l.program);
    tl_device_free(TL_DEVICE_CUDA, l.good);
    tl_device_free(TL_DEVICE_CUDA, l.bad);
    tl_device_free(TL_DEVICE_CUDA, l.output);
}

/* There are more streams than a program makes frames for. */
static void a_bad_index_is_reported_on_its_own_stream(void **state)
{
    (void)state;
    enum { STREAMS = 11 };
    lookup l = open_lookup();
    CUstream streams[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] = new_stream();
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < STREAMS; i++) {
            look_up(l, i < STREAMS - 2 ? l.good : l.bad, streams[i]);
            assert_cuda(driver.cuStreamSynchronize(streams[i]));
        }
        for (int i = 0; i < STREAMS - 2; i++)
            expect_ok(tl_device_wait(TL_DEVICE_CUDA, streams[i]));
        expect_bad_index(streams[STREAMS - 2]);
        expect_bad_index(streams[STREAMS - 1]);
    }
    for (int i = 0; i < STREAMS; i++)
        assert_cuda(driver.cuStreamDestroy(streams[i]));

    look_up(l, l.bad, CU_STREAM_LEGACY);
    expect_bad_index(NULL);
    close_lookup(l);
}

static void *wait_for_default_stream(void *status)
{
    *(tl_status *)status = tl_device_wait(TL_DEVICE_CUDA, NULL);
    return NULL;
}

static void a_read_reports_the_threads_own_runs_that_it_waits_for(void **state)
{
    (void)state;
    lookup l = open_lookup();
    CUstream blocking, apart = new_stream();
    assert_cuda(driver.cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    int32_t y[2];
    look_up(l, l.bad, apart);
    expect_ok(tl_device_read(TL_DEVICE_CUDA, y, l.good, sizeof y));
    expect_bad_index(apart);

    look_up(l, l.bad, blocking);
    pthread_t other;
    tl_status others = TL_ERR_INTERNAL;
    assert_int_equal(pthread_create(&other, NULL, wait_for_default_stream, &others), 0);
    pthread_join(other, NULL);
    assert_int_equal(others, TL_OK);
    expect_refusal(tl_device_read(TL_DEVICE_CUDA, y, l.output, sizeof y), TL_ERR_INDEX, "index 7");
    close_lookup(l);
    assert_cuda(driver.cuStreamDestroy(blocking));
    assert_cuda(driver.cuStreamDestroy(apart));
}

static void a_bad_index_is_reported_from_a_captured_graph(void **state)
{
    (void)state;
    lookup l = open_lookup();
    CUstream stream = new_stream(), other = new_stream();
    begin_capture(other);
    look_up(l, l.bad, other);
    CUgraphExec graph = end_capture(other);
    for (int launch = 0; launch < 2; launch++) {
        expect_ok(tl_device_wait(TL_DEVICE_CUDA, stream));
        assert_cuda(driver.cuGraphLaunch(graph, stream));
        expect_bad_index(stream);
    }

    look_up(l, l.bad, other);
    assert_cuda(driver.cuStreamSynchronize(other));
    expect_ok(tl_device_wait(TL_DEVICE_CUDA, stream));
    expect_bad_index(other);
    assert_cuda(driver.cuGraphExecDestroy(graph));
    close_lookup(l);
    assert_cuda(driver.cuStreamDestroy(stream));
    assert_cuda(driver.cuStreamDestroy(other));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_graph_serves_every_pointer_and_size),
        cmocka_unit_test(a_graph_that_began_empty_comes_to_life),
        cmocka_unit_test(an_idle_variant_with_clusters_keeps_the_graph),
        cmocka_unit_test(only_what_moved_is_checked_and_updated),
        cmocka_unit_test(a_single_kernel_costs_one_launch),
        cmocka_unit_test(without_graphs_the_kernels_go_one_by_one),
        cmocka_unit_test(a_call_to_a_library_is_part_of_the_graph),
        cmocka_unit_test(many_threads_replay_on_many_streams),
        cmocka_unit_test(a_cold_program_is_captured_and_runs_only_when_launched),
        cmocka_unit_test(each_graph_has_a_workspace_until_it_is_gone),
        cmocka_unit_test(the_branches_of_a_capture_have_workspaces_apart),
        cmocka_unit_test(calls_on_other_streams_leave_a_capture_whole),
        cmocka_unit_test(memory_that_the_graph_allocates_is_accepted),
        cmocka_unit_test(a_refusal_leaves_the_capture_whole),
        cmocka_unit_test(a_bad_index_is_reported_on_its_own_stream),
        cmocka_unit_test(a_read_reports_the_threads_own_runs_that_it_waits_for),
        cmocka_unit_test(a_bad_index_is_reported_from_a_captured_graph),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
