/* The thread pool, through programs of one launch. Nothing is timed: where a test waits for
 * something, only a long deadline can fail it. */
#include "tests/common/hand_plan.h"

#include <fenv.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEADLINE_S = 120, MOST_THREADS = 16, SCRATCH_BYTES = 3000 };

#define WAIT_UNTIL(condition)                                                                      \
    while (!(condition))                                                                           \
    usleep(100)

/* What the launch does with a run of tasks. `shared` is the program's one output. */
typedef void body(void *shared, int64_t first, int64_t last, void *scratch);

static void call_body(void *const *arguments, const int64_t *symbols, int64_t first, int64_t last,
                      void *scratch)
{
    (void)symbols;
    (*(body **)arguments[0])(arguments[1], first, last, scratch);
}

static tl_program *program_with(int threads)
{
    hand_plan h = {.plan.threads = threads};
    tl_size one = hand_size(&h, 1);
    tl_plan_argument function = hand_input(&h, "body", TL_U8, one);
    tl_plan_argument shared = hand_output(&h, "shared", TL_U8, one);
    hand_launch(&h, (tl_plan_kernel){.function = call_body, .local_bytes = SCRATCH_BYTES},
                hand_symbol(&h, "tasks"), HAND_ARGUMENTS(function, shared));
    return hand_create(&h);
}

static tl_status launch(const tl_program *program, body *function, void *shared, int64_t tasks)
{
    const void *input = &function;
    return tl_run_with(program, &input, &shared, TL_RUN_OPTIONS(.symbols = &tasks));
}

/* The workers that the kernel lists in a state, such as "S" for asleep, or in any for "". */
static int count_workers(const char *thread_state)
{
    glob_t threads;
    char wanted[32];
    int count = 0;
    snprintf(wanted, sizeof wanted, "(tenlo-worker) %s", thread_state);
    assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char line[128];
        FILE *file = fopen(threads.gl_pathv[i], "r");
        if (!file)
            continue;
        count += fgets(line, sizeof line, file) && strstr(line, wanted);
        fclose(file);
    }
    globfree(&threads);
    return count;
}

static void free_the_last(tl_program *program)
{
    tl_program_free(program);
    WAIT_UNTIL(count_workers("") == 0);
}

/* ---- Every task runs once ---- */

/* Counts by way of the scratch, so that sharing it would spoil the result. */
static void tally(void *shared, int64_t first, int64_t last, void *scratch)
{
    volatile int *own = scratch, *counts = shared;
    for (int64_t i = first; i < last; i++) {
        own[SCRATCH_BYTES / sizeof *own - 1] = counts[i] + (int)i + 1;
        own[0] = -1;
        counts[i] = own[SCRATCH_BYTES / sizeof *own - 1];
    }
}

/* Safe on any thread, which cmocka's assertions are not. */
static bool tallies_once(const tl_program *program, int tasks)
{
    int *counts = calloc(tasks + 1, sizeof *counts);
    bool right = counts && launch(program, tally, counts, tasks) == TL_OK && !counts[tasks];
    for (int i = 0; right && i < tasks; i++)
        right = counts[i] == i + 1;
    free(counts);
    return right;
}

static void every_task_runs_once_at_any_thread_count(void **state)
{
    (void)state;
    static const int tasks[] = {0, 1, 2, 3, 7, 64, 1001};
    tl_program *programs[] = {program_with(1), program_with(2), program_with(3), program_with(0),
                              program_with(4 * tl_usable_cores())};
    assert_int_equal(tl_program_thread_count(programs[2]), 3);
    assert_int_equal(tl_program_thread_count(programs[3]), tl_usable_cores());
    for (int round = 0; round < 700; round++)
        assert_true(
            tallies_once(programs[round % TL_COUNT(programs)], tasks[round % TL_COUNT(tasks)]));
    for (int i = 0; i < TL_COUNT(programs); i++)
        tl_program_free(programs[i]);
}

static void add_squares_difference(void *shared, int64_t first, int64_t last, void *scratch)
{
    (void)scratch;
    *(_Atomic uint64_t *)shared += (uint64_t)last * last - (uint64_t)first * first;
}

static void task_counts_may_pass_32_bits(void **state)
{
    (void)state;
    tl_program *program = program_with(3);
    for (int bits = 24; bits < 48; bits += 10) {
        uint64_t tasks = ((uint64_t)1 << bits) + 5;
        _Atomic uint64_t total = 0; /* the terms cancel if the runs tile the range */
        expect_ok(launch(program, add_squares_difference, &total, (int64_t)tasks));
        assert_int_equal(total, tasks * tasks);
    }
    tl_program_free(program);
}

/* ---- Who runs what ---- */

/* fegetround asks the x87 unit, which kernels do not use. */
static int rounding_in_use(void)
{
    volatile float tiny = 1e-20f;
    return 1 + tiny > 1 ? FE_UPWARD : 1 - tiny < 1 ? FE_DOWNWARD : FE_TONEAREST;
}

typedef struct meeting {
    int expected;
    atomic_int arrived;
    struct attendee {
        pthread_t thread;
        void *scratch;
        bool blocks_signals;
        int rounding;
    } by_task[MOST_THREADS];
} meeting;

/* Returns only once all the tasks are running at the same time. */
static void meet(void *shared, int64_t first, int64_t last, void *scratch)
{
    meeting *m = shared;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    m->by_task[first] = (struct attendee){pthread_self(), scratch, sigismember(&blocked, SIGINT),
                                          rounding_in_use()};
    m->arrived += (int)(last - first);
    WAIT_UNTIL(m->arrived == m->expected);
}

static void hold_meeting(const tl_program *program, meeting *m, int threads)
{
    *m = (meeting){.expected = threads};
    expect_ok(launch(program, meet, m, threads));
}

static void workers_sleep_when_idle_and_wake_to_the_same_share(void **state)
{
    (void)state;
    tl_program *program = program_with(MOST_THREADS);
    meeting start, earlier, later;
    hold_meeting(program, &start, MOST_THREADS);
    WAIT_UNTIL(count_workers("S") == MOST_THREADS - 1);
    hold_meeting(program, &earlier, MOST_THREADS);
    WAIT_UNTIL(count_workers("S") == MOST_THREADS - 1);
    hold_meeting(program, &later, MOST_THREADS);
    assert_true(pthread_equal(later.by_task[0].thread, pthread_self()));
    for (int i = 0; i < MOST_THREADS; i++) {
        assert_true(pthread_equal(earlier.by_task[i].thread, later.by_task[i].thread));
        assert_int_equal((uintptr_t)later.by_task[i].scratch % 64, 0);
        assert_int_equal(later.by_task[i].blocks_signals, i > 0);
    }
    free_the_last(program);
}

static void every_thread_rounds_to_nearest_and_the_caller_keeps_its_mode(void **state)
{
    (void)state;
    static const int modes[] = {FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    tl_program *program = program_with(2);
    for (int i = 0; i < TL_COUNT(modes); i++) {
        meeting m;
        fesetround(modes[i]);
        hold_meeting(program, &m, 2);
        assert_int_equal(m.by_task[0].rounding, FE_TONEAREST);
        assert_int_equal(m.by_task[1].rounding, FE_TONEAREST);
        assert_int_equal(rounding_in_use(), modes[i]);
    }
    tl_program_free(program);
}

typedef struct stall {
    int64_t task, tasks;
    _Atomic int64_t begun;
} stall;

/* Whoever runs one task is stuck until the others, the rest of its share too, have begun. */
static void stall_on_one(void *shared, int64_t first, int64_t last, void *scratch)
{
    (void)scratch;
    stall *s = shared;
    s->begun += last - first;
    WAIT_UNTIL(s->task < first || s->task >= last || s->begun == s->tasks);
}

static void a_stuck_thread_loses_its_share(void **state)
{
    (void)state;
    tl_program *program = program_with(2);
    for (int64_t task = 0; task <= 50; task += 50) {
        stall s = {.task = task, .tasks = 100};
        expect_ok(launch(program, stall_on_one, &s, s.tasks));
        assert_int_equal(s.begun, s.tasks);
    }
    tl_program_free(program);
}

static void one_task_needs_no_worker(void **state)
{
    (void)state;
    WAIT_UNTIL(count_workers("") == 0);
    tl_program *program = program_with(4);
    assert_true(tallies_once(program, 1));
    assert_int_equal(count_workers(""), 0);
    assert_true(tallies_once(program, 3));
    WAIT_UNTIL(count_workers("") == 2);
    free_the_last(program);
}

/* ---- Hosts that make trouble ---- */

static void *run_often(void *common)
{
    bool right = true;
    for (int round = 0; right && round < 300; round++)
        right = tallies_once(common, 1 + round % 90);
    return right ? common : NULL;
}

static void many_host_threads_share_programs_and_the_pool(void **state)
{
    (void)state;
    tl_program *programs[] = {program_with(2), program_with(5)};
    pthread_t hosts[6];
    for (int i = 0; i < TL_COUNT(hosts); i++)
        assert_int_equal(pthread_create(&hosts[i], NULL, run_often, programs[i % 2]), 0);
    for (int i = 0; i < TL_COUNT(hosts); i++) {
        void *result;
        pthread_join(hosts[i], &result);
        assert_non_null(result);
    }
    tl_program_free(programs[0]);
    free_the_last(programs[1]);
}

typedef struct nesting {
    const tl_program *program;
    atomic_int failures;
} nesting;

static void run_inside(void *shared, int64_t first, int64_t last, void *scratch)
{
    (void)first, (void)last, (void)scratch;
    nesting *n = shared;
    n->failures += !tallies_once(n->program, 50);
}

static void a_caller_that_finds_the_pool_busy_works_alone(void **state)
{
    (void)state;
    tl_program *program = program_with(3);
    nesting n = {.program = program};
    expect_ok(launch(program, run_inside, &n, 6));
    assert_int_equal(n.failures, 0);
    tl_program_free(program);
}

static void threads_that_cannot_start_are_done_without(void **state)
{
    (void)state;
    pthread_attr_t usual, impossible;
    assert_int_equal(pthread_getattr_default_np(&usual), 0);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
    tl_program *program = program_with(5);
    assert_true(tallies_once(program, 2));
    assert_int_equal(pthread_setattr_default_np(&impossible), 0);
    bool right = tallies_once(program, 100);
    pthread_setattr_default_np(&usual);
    pthread_attr_destroy(&usual);
    pthread_attr_destroy(&impossible);
    assert_true(right);
    WAIT_UNTIL(count_workers("") == 1);
    free_the_last(program);
}

static void a_forked_child_gets_workers_of_its_own(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    print_message("ThreadSanitizer cannot start threads after a fork\n");
    skip();
#endif
    tl_program *program = program_with(3);
    meeting m;
    hold_meeting(program, &m, 3);
    pid_t child = fork();
    if (child == 0) {
        alarm(DEADLINE_S);
        hold_meeting(program, &m, 3);
        bool right = tallies_once(program, 100);
        tl_program_free(program);
        _exit(!right);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    hold_meeting(program, &m, 3);
    free_the_last(program);
}

int main(void)
{
    alarm(DEADLINE_S);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once_at_any_thread_count),
        cmocka_unit_test(task_counts_may_pass_32_bits),
        cmocka_unit_test(workers_sleep_when_idle_and_wake_to_the_same_share),
        cmocka_unit_test(every_thread_rounds_to_nearest_and_the_caller_keeps_its_mode),
        cmocka_unit_test(a_stuck_thread_loses_its_share),
        cmocka_unit_test(one_task_needs_no_worker),
        cmocka_unit_test(many_host_threads_share_programs_and_the_pool),
        cmocka_unit_test(a_caller_that_finds_the_pool_busy_works_alone),
        cmocka_unit_test(threads_that_cannot_start_are_done_without),
        cmocka_unit_test(a_forked_child_gets_workers_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
