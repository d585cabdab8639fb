/* The host's log, allocator, workspace and threads, and the default number of threads. */
#include "runtime/cpu/cores.h"
#include "support/log.h"
#include "tests/host/common.h"

#include <dirent.h>
#include <fenv.h>
#include <ftw.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void remember(void *text, tl_log_level level, const char *message)
{
    snprintf(text, 64, "%d %s", level, message);
}

static void the_logger_gets_single_lines_until_it_is_removed(void **state)
{
    (void)state;
    char text[64] = "";
    tl_fail(TL_ERR_FILE, "earlier");
    tl_set_logger(remember, text);
    tl_log_message(TL_LOG_INFO, "read %s", "two\nlines");
    tl_set_logger(NULL, NULL);
    tl_log_message(TL_LOG_WARNING, "dropped");
    assert_string_equal(text, "1 read two lines");
    assert_string_equal(tl_last_error(), "earlier");
}

static void the_allocator_changes_only_while_nothing_is_alive(void **state)
{
    (void)state;
    ledger l = {0};
    EXPECT_STATUS(tl_set_allocator(&(tl_allocator){0}), TL_ERR_ARGUMENT, "allocate function");
    open_ledger(&l);
    tl_context *cx = tl_context_create();
    EXPECT_STATUS(tl_set_allocator(NULL), TL_ERR_ARGUMENT, "in use");
    tl_context_free(cx);
    OK(try_net(0, TL_OPTIONS(.device = tested_device())));
    assert_true(l.peak_bytes > sizeof(net_data));
    close_ledger(&l);
}

static void a_compile_leaves_no_memory_in_its_context(void **state)
{
    (void)state;
    ledger l = {0};
    open_ledger(&l);
    tl_context *cx = tl_context_create();
    build_net(cx, 0);
    size_t before = l.live_bytes;
    tl_program *program;
    OK(tl_compile(cx, TL_OPTIONS(.device = tested_device()), &program));
    tl_program_free(program);
    assert_int_equal(l.live_bytes, before);

    /* The context goes on as if nothing had happened. */
    const char *first, *second;
    OK(tl_emit(cx, NULL, TL_STAGE_LOOPS, &first));
    OK(tl_emit(cx, NULL, TL_STAGE_LOOPS, &second));
    assert_string_equal(first, second);
    tl_output(cx, "z", tl_exp(cx, tl_input(cx, "v", TL_F32, TL_SHAPE(tl_symbol(cx, "rows")))));
    OK(tl_compile(cx, TL_OPTIONS(.device = tested_device()), &program));
    assert_int_equal(tl_program_output_count(program), 2);
    tl_program_free(program);
    tl_context_free(cx);
    close_ledger(&l);
}

static void a_run_keeps_its_intermediates_in_the_hosts_workspace(void **state)
{
    (void)state;
    tl_device device = tested_device();
    NEEDS(device != TL_DEVICE_REFERENCE, "LLVM");
    tl_program *program;
    OK(compile_net(0, TL_OPTIONS(.device = device), &program));
    size_t bytes;
    EXPECT_STATUS(tl_program_workspace_bytes(program, NULL, &bytes), TL_ERR_ARGUMENT, "rows");
    OK(tl_program_workspace_bytes(program, (int64_t[]){NET_ROWS}, &bytes));
    assert_true(bytes >= sizeof(net_data));

    size_t size = bytes + TL_WORKSPACE_ALIGNMENT;
    char *block, *zeros = calloc(size, 1), *after = malloc(size);
    OK(tl_device_alloc(device, size + TL_WORKSPACE_ALIGNMENT, (void **)&block));
    char *workspace = block + -(uintptr_t)block % TL_WORKSPACE_ALIGNMENT;
    OK(tl_device_write(device, workspace, zeros, size));
    net_data y;
    OK(run_net(program, device, TL_RUN_OPTIONS(.workspace = workspace, .workspace_bytes = bytes),
               y));
    assert_true(is_net_result(0, y));
    OK(tl_device_read(device, after, workspace, size));
    assert_memory_not_equal(after, zeros, bytes);
    assert_memory_equal(after + bytes, zeros, TL_WORKSPACE_ALIGNMENT);

    EXPECT_STATUS(run_net(program, device,
                          TL_RUN_OPTIONS(.workspace = workspace, .workspace_bytes = bytes - 1), y),
                  TL_ERR_ARGUMENT, "but this run needs");
    EXPECT_STATUS(run_net(program, device,
                          TL_RUN_OPTIONS(.workspace = workspace + 4, .workspace_bytes = bytes), y),
                  TL_ERR_ARGUMENT, "aligned to 256");
    EXPECT_STATUS(tl_run_with(program, (const void *[]){workspace}, (void *[]){y},
                              TL_RUN_OPTIONS(.symbols = (int64_t[]){NET_ROWS},
                                             .workspace = workspace, .workspace_bytes = bytes)),
                  TL_ERR_ARGUMENT, "input 0 (x) overlaps the workspace");
    tl_device_free(device, block);
    free(zeros);
    free(after);
    tl_program_free(program);
}

/* ---- A pool of the host's ---- */

enum { POOL_THREADS = 3 };

typedef struct pool_task {
    void (*task)(void *, int);
    void *data;
    int which;
    bool kept_rounding;
} pool_task;

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

static void run_backwards(void *calls, int count, void (*task)(void *, int), void *data)
{
    ++*(int *)calls;
    while (count--)
        task(data, count);
}

static void *round_upwards_and_work(void *given)
{
    pool_task *t = given;
    volatile float tiny = 1e-20f;
    fesetround(FE_UPWARD);
    t->task(t->data, t->which);
    t->kept_rounding = 1 + tiny > 1;
    return NULL;
}

static void run_on_new_threads(void *calls, int count, void (*task)(void *, int), void *data)
{
    ++*(int *)calls;
    assert_in_range(count, 2, POOL_THREADS);
    pthread_t threads[POOL_THREADS];
    pool_task tasks[POOL_THREADS];
    for (int i = 0; i < count; i++) {
        tasks[i] = (pool_task){task, data, i, false};
        assert_int_equal(pthread_create(&threads[i], NULL, round_upwards_and_work, &tasks[i]), 0);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        assert_true(tasks[i].kept_rounding);
    }
}

/* One thread and a small size take the short way through a call, and the others the long one. */
static void the_callers_rounding_and_traps_change_no_result_and_stay(void **state)
{
    (void)state;
    enum { MOST = 1 << 15 };
    static float x[MOST], results[2][MOST];
    for (int i = 0; i < MOST; i++)
        x[i] = i % 7 ? 0.37f * (float)i : INFINITY;
    const tl_options *options[] = {TL_OPTIONS(.threads = 1), TL_OPTIONS(.threads = 3),
                                   TL_OPTIONS(.device = TL_DEVICE_REFERENCE)};
    for (int i = TENLO_WITH_LLVM ? 0 : 2; i < TL_COUNT(options); i++) {
        int64_t count = i == 1 ? MOST : 64;
        tl_context *cx = tl_context_create();
        tl_tensor *input = tl_input(cx, "x", TL_F32, TL_SHAPE(count));
        tl_output(cx, "y", tl_mul(cx, tl_sin(cx, input), tl_float(cx, 0.3)));
        tl_program *program;
        OK(tl_compile(cx, options[i], &program));
        tl_context_free(cx);

        fesetround(FE_UPWARD);
        feclearexcept(FE_ALL_EXCEPT);
        feenableexcept(FE_INVALID);
        tl_status status = tl_run(program, (const void *[]){x}, (void *[]){results[0]});
        volatile float tiny = 1e-20f, sum = 1 + tiny;
        fesetenv(FE_DFL_ENV);
        OK(status);
        assert_true(sum > 1);
        OK(tl_run(program, (const void *[]){x}, (void *[]){results[1]}));
        assert_memory_equal(results[0], results[1], (size_t)count * sizeof(float));
        tl_program_free(program);
    }
}

static void the_hosts_pool_replaces_our_threads_and_gives_the_same_bits(void **state)
{
    (void)state;
    NEEDS(TENLO_WITH_LLVM, "LLVM");
    enum { SIDE = 384 };
    static float x[SIDE][SIDE], results[3][SIDE][SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        x[i / SIDE][i % SIDE] = 1.0f / (float)(i % 89 + 3);
    tl_context *cx = tl_context_create();
    tl_tensor *input = tl_input(cx, "x", TL_F32, TL_SHAPE(SIDE, SIDE));
    tl_output(cx, "y", tl_softmax(cx, tl_matmul(cx, input, input), 1));

    int calls = 0, threads_before = count_threads();
    const tl_thread_pool pools[] = {{run_backwards, &calls}, {run_on_new_threads, &calls}, {0}};
    for (int i = 0; i < TL_COUNT(pools); i++) {
        tl_program *program;
        OK(tl_compile(cx, TL_OPTIONS(.threads = POOL_THREADS, .pool = pools[i]), &program));
        calls = 0;
        OK(tl_run(program, (const void *[]){x}, (void *[]){results[i]}));
        assert_int_equal(calls > 0, pools[i].run != NULL);
        if (pools[i].run == run_backwards)
            assert_int_equal(count_threads(), threads_before);
        assert_memory_equal(results[i], results[0], sizeof x);
        tl_program_free(program);
    }
    tl_context_free(cx);
}

/* ---- The default number of threads ---- */

static void the_default_follows_the_affinity(void **state)
{
    (void)state;
    NEEDS(TENLO_WITH_LLVM, "LLVM");
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    tl_program *program;
    OK(compile_net(0, NULL, &program));
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_int_equal(tl_program_thread_count(program), 1);
    tl_program_free(program);
}

static void write_file(const char *root, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *where)
{
    (void)facts, (void)kind, (void)where;
    return remove(path);
}

static void the_default_follows_the_tightest_cgroup(void **state)
{
    (void)state;
    static const char v2[] = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                             "30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
    static const char v1[] = "31 22 0:27 / /set rw - cgroup cgroup rw,cpuset\n"
                             "32 22 0:28 /pod /cg rw - cgroup cgroup rw,cpu,cpuacct\n"
                             "33 22 0:29 / /unified rw - cgroup2 cgroup2 rw\n";
    static const struct {
        int64_t cores;
        const char *mounts, *groups, *files[4][2];
    } cases[] = {
        {INT64_MAX, "", "", {{0}}},
        {INT64_MAX, v2, "0::/\n", {{"cg/cpu.max", "max 100000\n"}}},
        {2, v2, "0::/\n", {{"cg/cpu.max", "150000 100000\n"}}},
        {3,
         v2,
         "0::/a/b\n",
         {{"cg/a/b/cpu.max", "800000 100000\n"},
          {"cg/a/cpu.max", "30000 10000\n"},
          {"cg/c/cpu.max", "1 1\n"}}},
        {1, v2, "0::/../outside\n", {{"cg/cpu.max", "5000 100000\n"}}},
        {4,
         v1,
         "5:cpuset:/x\n4:cpu,cpuacct:/pod/box\n0::/\n",
         {{"cg/box/cpu.cfs_quota_us", "400000\n"},
          {"cg/box/cpu.cfs_period_us", "100000\n"},
          {"cg/cpu.cfs_quota_us", "-1\n"},
          {"cg/cpu.cfs_period_us", "100000\n"}}},
        {5,
         v1,
         "4:cpu,cpuacct:/pod\n",
         {{"cg/cpu.cfs_quota_us", "50\n"}, {"cg/cpu.cfs_period_us", "10\n"}}},
        {INT64_MAX, " - cgroup2\n - cgroup\n", "::\n0\n", {{"cg/cpu.max", "7 0\n"}}},
    };
    for (int i = 0; i < TL_COUNT(cases); i++) {
        char root[] = "cgroups_XXXXXX";
        assert_non_null(mkdtemp(root));
        write_file(root, "proc/self/mountinfo", cases[i].mounts);
        write_file(root, "proc/self/cgroup", cases[i].groups);
        for (int k = 0; k < 4 && cases[i].files[k][0]; k++)
            write_file(root, cases[i].files[k][0], cases[i].files[k][1]);
        int64_t cores = tl_cores_in_quota(root);
        nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
        assert_int_equal(cores, cases[i].cores);
    }
}

static void inputs_may_lie_at_any_address(void **state)
{
    (void)state;
    enum { SIDE = 37, BYTES = sizeof(float) * SIDE * SIDE };
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(SIDE, SIDE));
    tl_tensor *reversed = tl_slice(cx, x, 1, -1, INT64_MIN, -1);
    tl_output(cx, "y", tl_add(cx, tl_matmul(cx, x, reversed), tl_transpose(cx, x, 0, 1)));
    tl_program *program;
    OK(tl_compile(cx, TL_OPTIONS(.device = tested_device()), &program));
    tl_context_free(cx);

    static float values[SIDE * SIDE], expected[SIDE * SIDE], found[SIDE * SIDE];
    static _Alignas(float) char shifted[BYTES + sizeof(float)];
    for (int i = 0; i < SIDE * SIDE; i++)
        values[i] = (float)(i % 11);
    OK(tl_run(program, (const void *[]){values}, (void *[]){expected}));
    for (size_t shift = 1; shift < sizeof(float); shift++) {
        OK(tl_run(program, (const void *[]){memcpy(shifted + shift, values, BYTES)},
                  (void *[]){memset(found, 0, BYTES)}));
        assert_memory_equal(found, expected, BYTES);
    }
    tl_program_free(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_logger_gets_single_lines_until_it_is_removed),
        cmocka_unit_test(the_allocator_changes_only_while_nothing_is_alive),
        cmocka_unit_test(a_compile_leaves_no_memory_in_its_context),
        cmocka_unit_test(a_run_keeps_its_intermediates_in_the_hosts_workspace),
        cmocka_unit_test(the_callers_rounding_and_traps_change_no_result_and_stay),
        cmocka_unit_test(the_hosts_pool_replaces_our_threads_and_gives_the_same_bits),
        cmocka_unit_test(inputs_may_lie_at_any_address),
        cmocka_unit_test(the_default_follows_the_affinity),
        cmocka_unit_test(the_default_follows_the_tightest_cgroup),
    };
    /* The others have nothing to do with a GPU. */
    if (tested_device() == TL_DEVICE_CUDA)
        cmocka_set_test_filter("a_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
