/* NCCL on one rank. The results hold on a real GPU too, and the stand-in also logs the calls. */
#include "tests/cuda/host.h"

#include <tenlo/tenlo.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if TENLO_WITH_NCCL

#include <dlfcn.h>
#include <nccl.h>

#define CUDA_OPTIONS(...) TL_COMMUNICATOR_OPTIONS(.device = TL_DEVICE_CUDA, __VA_ARGS__)
#define OPENING "ncclGetUniqueId\nncclCommInitRankConfig 0 of 1"

static char log_path[] = "/tmp/tenlo-nccl-log.XXXXXX";
static tl_program *program; /* y = 2 * x + 7, in f32, with all three collectives on the way */

/* Since the last time. */
static void expect_calls(const char *expected)
{
    char found[1024] = "";
    FILE *file = fopen(log_path, "r");
    assert_non_null(file);
    found[fread(found, 1, sizeof found - 1, file)] = '\0';
    fclose(file);
    assert_int_equal(truncate(log_path, 0), 0);
    if (expected && on_stand_in())
        assert_string_equal(found, expected);
}

static int start_afresh(void **state)
{
    (void)state;
    unsetenv("TENLO_STANDIN_NCCL");
    expect_calls(NULL);
    if (program)
        return 0;
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(LENGTH));
    x = tl_reduce_scatter(cx, tl_cast(cx, tl_add(cx, x, x), TL_F16), 0, 1);
    x = tl_add(cx, tl_cast(cx, tl_all_gather(cx, x, 0, 1), TL_F32), tl_int(cx, 7));
    tl_output(cx, "y", tl_all_reduce(cx, x));
    tl_status status = tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA), &program);
    tl_context_free(cx);
    return (int)status;
}

static tl_communicator *open_with(const tl_communicator_options *options)
{
    tl_communicator *c;
    expect_ok(tl_communicator_create(NULL, options, &c));
    return c;
}

static tl_status queue_on(tl_communicator *c, const job *j, CUstream stream)
{
    return tl_run_with(program, (const void *[]){j->x}, (void *[]){j->y},
                       TL_RUN_OPTIONS(.stream = stream, .communicator = c));
}

static void a_run_queues_its_collectives_in_order(void **state)
{
    (void)state;
    tl_communicator *c = open_with(TL_COMMUNICATOR_OPTIONS(.device = TL_DEVICE_CUDA));
    assert_int_equal(tl_communicator_sharp(c), TL_FEATURE_OFF);
    assert_int_equal(tl_communicator_registration(c), TL_FEATURE_OFF);
    job j = new_job(1, 0, 0);
    expect_ok(queue_on(c, &j, NULL));
    finish_job(&j, GROUPS);
    tl_communicator_free(c);
    expect_calls(OPENING "\nncclReduceScatter 36 f16\nncclAllGather 36 f16\nncclAllReduce 36 f32\n"
                         "ran\nran\nran\nncclCommDestroy\n");
}

static void a_graph_holds_the_collectives(void **state)
{
    (void)state;
    tl_communicator *c = open_with(TL_COMMUNICATOR_OPTIONS(.device = TL_DEVICE_CUDA));
    CUstream stream = new_stream();
    job j = new_job(2, 0, 0);
    begin_capture(stream);
    expect_ok(queue_on(c, &j, stream));
    CUgraphExec graph = end_capture(stream);
    assert_true(has_written(&j, 0));
    expect_calls(OPENING "\nncclReduceScatter 36 f16, captured\nncclAllGather 36 f16, captured\n"
                         "ncclAllReduce 36 f32, captured\n");
    for (int i = 0; i < 2; i++) {
        assert_cuda(driver.cuGraphLaunch(graph, stream));
        expect_ok(tl_device_wait(TL_DEVICE_CUDA, stream));
        expect_calls("ran\nran\nran\n");
    }
    finish_job(&j, GROUPS);
    assert_cuda(driver.cuGraphExecDestroy(graph));
    assert_cuda(driver.cuStreamDestroy(stream));
    tl_communicator_free(c);
}

static void sharp_is_only_ever_requested(void **state)
{
    (void)state;
    tl_communicator *c = open_with(CUDA_OPTIONS(.use_sharp = true));
    assert_int_equal(tl_communicator_sharp(c), TL_FEATURE_REQUESTED);
    tl_communicator_free(c);
    expect_calls(OPENING ", collnet\nncclCommDestroy\n");
}

static void registered_buffers_come_from_nccl_and_go_back(void **state)
{
    (void)state;
    tl_communicator *c = open_with(CUDA_OPTIONS(.use_user_buffer_registration = true));
    assert_int_equal(tl_communicator_registration(c), TL_FEATURE_REQUESTED);
    tl_run_options run = *TL_RUN_OPTIONS(.workspace_bytes = 4096, .communicator = c);
    void *y;
    expect_ok(tl_communicator_alloc(c, run.workspace_bytes, &run.workspace));
    expect_ok(tl_communicator_alloc(c, sizeof(float[LENGTH]), &y));
    assert_count(tl_communicator_registration(c), TL_FEATURE_CONFIRMED);
    job j = new_job(3, 0, 0);
    expect_ok(tl_run_with(program, (const void *[]){j.x}, &y, &run));
    assert_cuda(
        driver.cuMemcpyDtoDAsync((uintptr_t)j.y, (uintptr_t)y, sizeof(float[LENGTH]), NULL));
    finish_job(&j, GROUPS);
    tl_communicator_free(c);
    expect_calls(OPENING "\nncclMemAlloc 4096\nncclCommRegister 4096\n"
                         "ncclMemAlloc 144\nncclCommRegister 144\n"
                         "ncclReduceScatter 36 f16, registered\nncclAllGather 36 f16, registered\n"
                         "ncclAllReduce 36 f32, registered\nran\nran\nran\n"
                         "ncclCommDeregister\nncclMemFree\nncclCommDeregister\nncclMemFree\n"
                         "ncclCommDestroy\n");
}

static void a_skipped_registration_is_not_confirmed(void **state)
{
    (void)state;
    need_stand_in();
    setenv("TENLO_STANDIN_NCCL", "no-handles", 1);
    tl_communicator *c = open_with(CUDA_OPTIONS(.use_user_buffer_registration = true));
    expect_ok(tl_communicator_alloc(c, 8, &(void *){NULL}));
    assert_int_equal(tl_communicator_registration(c), TL_FEATURE_REQUESTED);
    tl_communicator_free(c);
    expect_calls(OPENING "\nncclMemAlloc 8\nncclCommRegister 8\nncclMemFree\nncclCommDestroy\n");
}

static void the_hosts_communicator_is_only_borrowed(void **state)
{
    (void)state;
    need_stand_in();
    struct hosts_nccl {
        TL_IMPORT_FIELD(ncclGetUniqueId)
        TL_IMPORT_FIELD(ncclCommInitRankConfig)
        TL_IMPORT_FIELD(ncclCommDestroy)
    } nccl;
    const tl_import imports[] = {TL_IMPORT(struct hosts_nccl, ncclGetUniqueId) TL_IMPORT(
        struct hosts_nccl, ncclCommInitRankConfig) TL_IMPORT(struct hosts_nccl, ncclCommDestroy)};
    assert_null(
        tl_library_bind(dlopen("libnccl.so.2", RTLD_NOW), imports, TL_COUNT(imports), &nccl));
    ncclUniqueId id;
    ncclComm_t comm;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    assert_int_equal(nccl.ncclGetUniqueId(&id), ncclSuccess);
    assert_int_equal(nccl.ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclSuccess);
    expect_calls(NULL);

    tl_communicator *c = open_with(CUDA_OPTIONS(.nccl = comm, .use_sharp = true));
    assert_int_equal(tl_communicator_sharp(c), TL_FEATURE_NOT_APPLICABLE);
    job j = new_job(4, 0, 0);
    expect_ok(queue_on(c, &j, NULL));
    finish_job(&j, GROUPS);
    tl_communicator_free(c);
    expect_calls(
        "ncclReduceScatter 36 f16\nncclAllGather 36 f16\nncclAllReduce 36 f32\nran\nran\nran\n");
    assert_int_equal(nccl.ncclCommDestroy(comm), ncclSuccess);
}

static void failures_are_named(void **state)
{
    (void)state;
    need_stand_in();
    tl_communicator *c = open_with(NULL);
    job j = new_job(5, 0, 0);
    expect_refusal(queue_on(c, &j, NULL), TL_ERR_ARGUMENT,
                   "the program is for CUDA, but the communicator is for the CPU");
    tl_communicator_free(c);

    setenv("TENLO_STANDIN_NCCL", "old", 1);
    expect_refusal(tl_communicator_create(NULL, CUDA_OPTIONS(.use_sharp = true), &c),
                   TL_ERR_UNSUPPORTED, "use_sharp needs NCCL 2.27, and this is 2.21");

    setenv("TENLO_STANDIN_NCCL", "peer-died", 1);
    c = open_with(TL_COMMUNICATOR_OPTIONS(.device = TL_DEVICE_CUDA));
    expect_refusal(queue_on(c, &j, NULL), TL_ERR_DEVICE, "a remote process exited");
    finish_job(&j, 0);
    tl_communicator_free(c);
    expect_calls(OPENING "\nncclCommAbort\n");
}

#define TEST(name) cmocka_unit_test_setup(name, start_afresh)

int main(void)
{
    close(mkstemp(log_path));
    setenv("TENLO_STANDIN_NCCL_LOG", log_path, 1);
    const struct CMUnitTest tests[] = {
        TEST(a_run_queues_its_collectives_in_order),
        TEST(a_graph_holds_the_collectives),
        TEST(sharp_is_only_ever_requested),
        TEST(registered_buffers_come_from_nccl_and_go_back),
        TEST(a_skipped_registration_is_not_confirmed),
        TEST(the_hosts_communicator_is_only_borrowed),
        TEST(failures_are_named),
    };
    int failures = cmocka_run_group_tests(tests, set_up, tear_down);
    tl_program_free(program);
    unlink(log_path);
    return failures;
}

#else

static void a_build_without_nccl_says_so(void **state)
{
    (void)state;
    tl_communicator *c;
    expect_refusal(
        tl_communicator_create(NULL, TL_COMMUNICATOR_OPTIONS(.device = TL_DEVICE_CUDA), &c),
        TL_ERR_UNSUPPORTED, "-DTENLO_WITH_NCCL=ON");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_build_without_nccl_says_so)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
