/* Life in someone else's process: many threads, forks, small stacks, long uptimes, little memory.
 */
#include "tests/host/common.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8, SMALL_STACK = 256 << 10 };

/* ---- Threads ---- */

typedef struct guest {
    pthread_t thread;
    const tl_program *shared;
    pthread_barrier_t *start;
    int number;
    tl_status status;
} guest;

static void *compile_and_run(void *given)
{
    guest *g = given;
    pthread_barrier_wait(g->start);
    for (int round = 0; !g->status && round < (is_long_run() ? 40 : 2); round++) {
        net_data y;
        g->status = try_net(g->number, TL_OPTIONS(.device = tested_device(),
                                                  .threads = 1 + (g->number + round) % 3));
        for (int run = 0; !g->status && run < 4; run++)
            if (run_net(g->shared, tested_device(), NULL, y) || !is_net_result(0, y))
                g->status = TL_ERR_INTERNAL;
    }
    if (g->status)
        print_error("thread %d: %s\n", g->number, tl_last_error());
    return NULL;
}

static void eight_threads_compile_and_run_at_once(void **state)
{
    (void)state;
    tl_program *shared;
    OK(compile_net(0, TL_OPTIONS(.device = tested_device(), .threads = 3), &shared));
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    guest guests[THREADS];
    for (int i = 0; i < THREADS; i++) {
        guests[i] = (guest){.shared = shared, .start = &start, .number = i};
        assert_int_equal(pthread_create(&guests[i].thread, NULL, compile_and_run, &guests[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(guests[i].thread, NULL);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(guests[i].status, TL_OK);
    pthread_barrier_destroy(&start);
    tl_program_free(shared);
}

/* ---- Forks ---- */

static bool uses_old_and_new_programs(void *inherited)
{
    net_data y;
    bool ran = run_net(inherited, tested_device(), NULL, y) == TL_OK && is_net_result(0, y);
    tl_program_free(inherited);
    return ran && try_net(1, TL_OPTIONS(.device = tested_device(), .threads = 2)) == TL_OK;
}

typedef struct bustle {
    const tl_program *program;
    atomic_bool stops;
    tl_status status;
} bustle;

static void *keep_running(void *given)
{
    bustle *b = given;
    net_data y;
    while (!b->stops && !b->status)
        b->status = run_net(b->program, tested_device(), NULL, y);
    return NULL;
}

static void a_child_runs_and_compiles_even_if_forked_during_a_run(void **state)
{
    (void)state;
    NEEDS(!SANITIZED, "a build without sanitizers, whose locks do not survive a fork");
    tl_program *program;
    net_data y;
    OK(compile_net(0, TL_OPTIONS(.device = tested_device(), .threads = 2), &program));
    OK(run_net(program, tested_device(), NULL, y));
    assert_true(passes_in_child(uses_old_and_new_programs, program));

    bustle b = {.program = program};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_running, &b), 0);
    bool passed = true;
    for (int forks = 0; passed && forks < (is_long_run() ? 300 : 4); forks++)
        passed = passes_in_child(uses_old_and_new_programs, program);
    b.stops = true;
    pthread_join(thread, NULL);
    assert_true(passed && b.status == TL_OK);
    tl_program_free(program);
}

/* The smallest program, so that most of the time goes to LLVM's setting up, linking and freeing. */
static bool compiles_and_runs(void *unused)
{
    (void)unused;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_sin(cx, tl_input(cx, "x", TL_F64, TL_NONE)));
    tl_program *program;
    double y = 1;
    bool ran = tl_compile(cx, TL_OPTIONS(.device = tested_device()), &program) == TL_OK &&
               tl_run(program, (const void *[]){&(double){0}}, (void *[]){&y}) == TL_OK;
    tl_program_free(program);
    tl_context_free(cx);
    return ran && y == 0;
}

static void *compile_once(void *given)
{
    bustle *b = given;
    b->status = compiles_and_runs(NULL) ? TL_OK : TL_ERR_INTERNAL;
    b->stops = true;
    return NULL;
}

/* Forks all through a process's first compile, in which LLVM takes the most locks. The children
 * wait until that is over, so as not to slow it. */
static bool children_of_a_first_compile_work(void *unused)
{
    enum { MOST_CHILDREN = 40, DEADLINE_S = 60 };
    bustle b = {0};
    pthread_t thread;
    int gate[2], children = 0, passed = 0;
    if (pipe(gate) != 0 || pthread_create(&thread, NULL, compile_once, &b) != 0)
        return false;
    for (; children < MOST_CHILDREN && (!children || !b.stops); children++) {
        usleep(200);
        if (fork() != 0)
            continue;
        alarm(DEADLINE_S);
        close(gate[1]);
        _exit(read(gate[0], &(char){0}, 1) != 0 || !compiles_and_runs(unused));
    }
    pthread_join(thread, NULL);
    close(gate[1]);
    for (int status; wait(&status) > 0;)
        passed += status == 0;
    return passed == children && b.status == TL_OK;
}

/* It comes before this process has compiled anything. */
static void a_child_compiles_even_if_forked_during_a_compile(void **state)
{
    (void)state;
    NEEDS(!SANITIZED, "a build without sanitizers, whose locks do not survive a fork");
    for (int round = 0; round < (is_long_run() ? 200 : 4); round++)
        assert_true(passes_in_child(children_of_a_first_compile_work, NULL));
}

/* ---- A small stack ---- */

/* With one thread, LLVM too runs on the caller's stack. */
static void *compile_deep_things(void *status)
{
    static const float weights[8 * 8 * 3 * 3];
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(1, 8, 12, 12)), *y = x;
    tl_tensor *w = tl_constant(cx, "w", TL_F32, TL_SHAPE(8, 8, 3, 3), weights);
    y = tl_conv(cx, y, w, NULL, 1, &(tl_window){.pad_before = TL_INTS(1, 1)});
    y = tl_matmul(cx, tl_softmax(cx, tl_matmul(cx, y, tl_transpose(cx, x, 2, 3)), -1), x);
    for (int i = 0; i < 3000; i++)
        y = tl_add(cx, tl_mul(cx, y, tl_float(cx, 0.5)), x);
    tl_output(cx, "y", y);

    const tl_options *options = TL_OPTIONS(.device = tested_device(), .threads = 1);
    tl_program *program = NULL;
    const char *text;
    tl_status s = tl_emit(cx, NULL, TL_STAGE_LOOPS, &text);
    s = s ? s : tl_emit(cx, NULL, TL_STAGE_CUDA, &text);
    s = s ? s : tl_compile(cx, options, &program);
    float input[8 * 12 * 12] = {1}, output[8 * 12 * 12];
    s = s ? s : tl_run(program, (const void *[]){input}, (void *[]){output});
    tl_program_free(program);
    tl_context_free(cx);
    *(tl_status *)status = s ? s : try_net(0, options);
    return NULL;
}

static void a_thread_with_256_kb_of_stack_compiles_and_runs(void **state)
{
    (void)state;
    pthread_attr_t attributes;
    pthread_t thread;
    tl_status status = TL_ERR_INTERNAL;
    pthread_attr_init(&attributes);
    assert_int_equal(
        pthread_attr_setstacksize(&attributes, SANITIZED ? 8 * SMALL_STACK : SMALL_STACK), 0);
    assert_int_equal(pthread_create(&thread, &attributes, compile_deep_things, &status), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_int_equal(status, TL_OK);
}

/* ---- Uptime ---- */

typedef struct footprint {
    long heap_bytes, pages;
} footprint;

static footprint measure(void)
{
    struct mallinfo2 heap = mallinfo2();
    footprint f = {(long)(heap.uordblks + heap.hblkhd), 0};
    FILE *file = fopen("/proc/self/statm", "r");
    char line[128];
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    f.pages = strtol(line, NULL, 10);
    return f;
}

static void compile_and_free(int number)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_add(cx, tl_input(cx, "x", TL_I32, TL_NONE), tl_int(cx, number)));
    tl_program *program;
    int32_t y;
    OK(tl_compile(cx, TL_OPTIONS(.device = tested_device()), &program));
    OK(tl_run(program, (const void *[]){&(int32_t){7}}, (void *[]){&y}));
    assert_int_equal(y, 7 + number);
    tl_program_free(program);
    tl_context_free(cx);
}

/* The C library's heap holds LLVM's memory too, and the address space holds the code. One leaked
 * block or page in each cycle would show. */
static void memory_stays_flat_over_2000_compiles(void **state)
{
    (void)state;
    NEEDS(!SANITIZED, "a build without sanitizers, which hold on to freed memory");
    enum { WARM_UP = 50, SMALLEST_BLOCK = 32 };
    int cycles = is_long_run() ? 20000 : 2000;
    for (int i = 0; i < WARM_UP; i++)
        compile_and_free(i);
    footprint before = measure();
    for (int i = 0; i < cycles; i++)
        compile_and_free(WARM_UP + i);
    footprint after = measure();
    print_message("the heap grew by %ld bytes, and the address space by %ld pages\n",
                  after.heap_bytes - before.heap_bytes, after.pages - before.pages);
    assert_true(after.heap_bytes - before.heap_bytes < (long)cycles * SMALLEST_BLOCK / 2);
    assert_true(after.pages - before.pages < cycles / 2);
}

/* ---- A limit on address space ---- */

typedef struct squeeze {
    long spare_mib;
    bool must_succeed;
} squeeze;

static bool survives(void *given)
{
    const squeeze *s = given;
    rlim_t bytes = (rlim_t)(measure().pages * sysconf(_SC_PAGESIZE) + (s->spare_mib << 20));
    setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes});
    tl_status status = try_net(0, TL_OPTIONS(.device = tested_device(), .threads = THREADS));
    return status == TL_OK || (status == TL_ERR_MEMORY && !s->must_succeed);
}

/* It comes first, while the heap has no free memory that would serve LLVM. */
static void too_little_address_space_is_a_status(void **state)
{
    (void)state;
    NEEDS(!SANITIZED, "a build without sanitizers, which end the process at such a limit");
    static const long spare_mib[] = {1, 2, 3, 4, 10, 20, 80, 150, 200, 400};
    for (int i = 0; i < TL_COUNT(spare_mib); i++)
        if (!passes_in_child(survives, &(squeeze){spare_mib[i], spare_mib[i] >= 200}))
            fail_msg("with %ld MiB to spare", spare_mib[i]);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(too_little_address_space_is_a_status),
        cmocka_unit_test(a_child_compiles_even_if_forked_during_a_compile),
        cmocka_unit_test(memory_stays_flat_over_2000_compiles),
        cmocka_unit_test(eight_threads_compile_and_run_at_once),
        cmocka_unit_test(a_child_runs_and_compiles_even_if_forked_during_a_run),
        cmocka_unit_test(a_thread_with_256_kb_of_stack_compiles_and_runs),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
