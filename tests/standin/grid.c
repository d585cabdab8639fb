/* The scheduler of a block's threads, and the places where they wait.
 *
 * The lowest-numbered thread that can run always runs, until it ends or has to wait. That pulls
 * warps as far apart as the barriers allow, so a missing one shows. */
#include "block.h"

#include "fiber.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WARPS = TL_EMU_MAX_THREADS / TL_EMU_WARP, SHARED_ALIGNMENT = 1024, TEAMS = 4 };

/* A place where a team of consecutive threads wait for each other. */
typedef struct meeting {
    const char *what;
    int line, arrived;
} meeting;

typedef struct thread {
    tl_emu_fiber fiber;
    unsigned char *stack; /* NULL before it starts and after it ends */
    const void *place;    /* where it sleeps, or NULL */
    const char *what;
    int line;
    bool roused;
} thread;

static struct {
    const tl_emu_grid *grid;
    pthread_t host_thread;
    bool reversed, gave_up;
    unsigned defects; /* a bit for each */
    int block_threads, thread_count, warp_count;
    unsigned char *shared;

    uint64_t block;
    int running, started, ended, ended_in[TL_EMU_MAX_CLUSTER];
    uint32_t ready[MAX_WARPS]; /* a bit per thread */
    thread threads[TL_EMU_MAX_THREADS];
    void *operands[TL_EMU_MAX_THREADS]; /* what each brought to its meeting */
    meeting meetings[TEAMS][MAX_WARPS];
    tl_emu_fiber scheduler;

    CUresult error;
    const void *error_instruction;
    int error_line;
    char message[512];
} now;

/* A thread borrows a stack when it starts, so a kernel that never waits needs only one. */
static unsigned char *spare_stacks[TL_EMU_MAX_THREADS];
static int spare_count;

/* ---- What a thread can ask ---- */

static tl_emu_dim position(uint64_t index, tl_emu_dim size)
{
    if (index < size.x)
        return (tl_emu_dim){index, 0, 0};
    return (tl_emu_dim){index % size.x, index / size.x % size.y, index / size.x / size.y};
}

tl_emu_dim tl_emu_thread_index(void)
{
    return position(now.running % now.block_threads, now.grid->threads);
}

int tl_emu_lane(void)
{
    return now.running % TL_EMU_WARP;
}

tl_emu_dim tl_emu_block_index(void)
{
    return position(now.block + tl_emu_cluster_rank(), now.grid->blocks);
}

tl_emu_dim tl_emu_block_size(void)
{
    return now.grid->threads;
}

tl_emu_dim tl_emu_grid_size(void)
{
    return now.grid->blocks;
}

int tl_emu_cluster_rank(void)
{
    return now.running / now.block_threads;
}

size_t tl_emu_shared_origin(int block)
{
    return (size_t)block * ((now.grid->shared_bytes + SHARED_ALIGNMENT - 1) & -SHARED_ALIGNMENT);
}

unsigned char *tl_emu_cluster_memory(void)
{
    return now.shared;
}

unsigned char *tl_emu_shared_memory(void)
{
    return now.shared + tl_emu_shared_origin(tl_emu_cluster_rank());
}

void tl_emu_need_block(int block, const void *caller)
{
    if (block < 0 || block >= now.grid->kernel->cluster_blocks)
        tl_emu_trap(CUDA_ERROR_ILLEGAL_ADDRESS, caller, "its cluster has no block %d", block);
    if (now.ended_in[block] == now.block_threads)
        tl_emu_misuse(
            caller, "it uses the shared memory of block %d of its cluster, which has ended", block);
}

const tl_emu_grid *tl_emu_the_grid(void)
{
    return now.grid;
}

int tl_emu_running(void)
{
    return now.running;
}

int tl_emu_thread_count(void)
{
    return now.thread_count;
}

void *tl_emu_grow(void *items, int *capacity, size_t item_bytes)
{
    int doubled = *capacity ? 2 * *capacity : 16;
    void *grown = *capacity < INT32_MAX / 2 ? realloc(items, doubled * item_bytes) : NULL;
    if (!grown)
        tl_emu_trap(CUDA_ERROR_OUT_OF_MEMORY, NULL, "the host has no memory to run it");
    *capacity = doubled;
    return grown;
}

/* ---- Faults ---- */

static void yield(void)
{
    tl_emu_fiber_switch(&now.threads[now.running].fiber, now.scheduler);
}

void tl_emu_trap(CUresult error, const void *caller, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(now.message, sizeof now.message, format, arguments);
    va_end(arguments);
    now.error = error;
    if (caller)
        now.error_instruction = (const char *)caller - 1;
    yield();
    __builtin_unreachable();
}

void tl_emu_misuse(const void *caller, const char *format, ...)
{
    if (now.gave_up)
        return;
    char message[sizeof now.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, caller, "%s", message);
}

void tl_emu_give_up(void)
{
    now.gave_up = true;
}

bool tl_emu_gave_up(void)
{
    return now.gave_up;
}

bool tl_emu_has_defect(tl_emu_defect defect)
{
    return now.defects >> defect & 1;
}

static unsigned planted_defects(void)
{
    static const char *const names[] = {
        [TL_EMU_BAD_MMA] = "mma", [TL_EMU_BAD_WGMMA] = "wgmma", [TL_EMU_BAD_BARRIER] = "barrier"};
    unsigned defects = 0;
    for (const char *at = getenv("TENLO_STANDIN_FAULT"); at && *at; at += *at == ',') {
        size_t length = strcspn(at, ",");
        for (size_t i = 0; i < sizeof names / sizeof *names; i++)
            if (strlen(names[i]) == length && !strncmp(at, names[i], length))
                defects |= 1U << i;
        at += length;
    }
    return defects;
}

static void trap_bad_access(void)
{
    tl_emu_trap(CUDA_ERROR_ILLEGAL_ADDRESS, NULL, "access out of bounds, at a guard page");
}

static void trap_bad_operation(void)
{
    tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, NULL,
                "undefined operation, such as an integer division by zero");
}

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };
static struct sigaction host_actions[SIGNAL_COUNT];
static stack_t host_signal_stack;

static void restore_handlers(void)
{
    for (int i = 0; i < SIGNAL_COUNT; i++)
        sigaction(signals[i], &host_actions[i], NULL);
}

static void on_signal(int number, siginfo_t *details, void *context)
{
    (void)details;
    unsigned char *stack = now.threads[now.running].stack;
    if (!pthread_equal(pthread_self(), now.host_thread) || !stack) {
        restore_handlers(); /* the host's own fault, which now happens again */
        return;
    }
    now.error_instruction = tl_emu_signal_instruction(context);
    tl_emu_signal_divert(context, stack + TL_EMU_STACK_BYTES,
                         number == SIGSEGV || number == SIGBUS ? trap_bad_access
                                                               : trap_bad_operation);
}

static void catch_signals(void)
{
    static char signal_stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack},
                &host_signal_stack);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (int i = 0; i < SIGNAL_COUNT; i++)
        sigaction(signals[i], &action, &host_actions[i]);
}

static void report(void)
{
    const tl_emu_object *object = now.grid->object;
    tl_emu_report(now.error, "kernel %s, block %llu, thread %d: %s", now.grid->kernel->name,
                  (unsigned long long)now.block + tl_emu_cluster_rank(),
                  now.running % now.block_threads, now.message);
    tl_emu_object_quote(object, now.error_instruction
                                    ? tl_emu_object_line(object, now.error_instruction)
                                    : now.error_line);
}

/* ---- Waiting ---- */

static void make_ready(int first, int count)
{
    for (int t = first; t < first + count; t++) {
        now.threads[t].place = NULL;
        now.ready[t / TL_EMU_WARP] |= 1U << t % TL_EMU_WARP;
    }
}

bool tl_emu_sleep(const void *place, const char *what, int line)
{
    thread *t = &now.threads[now.running];
    t->place = place;
    t->what = what;
    t->line = line;
    t->roused = false;
    yield();
    now.error_line = line;
    return t->roused;
}

void tl_emu_wake(const void *place)
{
    for (int t = 0; t < now.thread_count; t++)
        if (now.threads[t].place == place)
            make_ready(t, 1);
}

void tl_emu_meet(tl_emu_team team, const char *what, int line, void *operands,
                 void (*act)(tl_emu_party party))
{
    const int sizes[TEAMS] = {TL_EMU_WARP, TL_EMU_WARPGROUP, now.block_threads, now.thread_count};
    int size = sizes[team], first = now.running / size * size, left = now.thread_count - first;
    tl_emu_party party = {first, left < size ? left : size, &now.operands[first]};
    meeting *place = &now.meetings[team][first / TL_EMU_WARP];
    now.error_line = line;
    if (team == TL_EMU_BY_WARPGROUP && party.count < size)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, NULL, "%s needs %d threads, but its warpgroup has %d",
                    what, size, party.count);
    if (!place->arrived)
        *place = (meeting){what, line, 0};
    else if (place->line != line || place->what != what)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, NULL,
                    "divergence: it reached %s while others wait at %s in line %d", what,
                    place->what, place->line);
    now.operands[now.running] = operands;
    if (++place->arrived < party.count) {
        tl_emu_sleep(place, what, line);
        return;
    }
    if (act)
        act(party);
    place->arrived = 0;
    make_ready(party.first, party.count);
    yield();
}

/* ---- Scheduling ---- */

static void return_stack(thread *t)
{
    if (t->stack)
        spare_stacks[spare_count++] = t->stack;
    t->stack = NULL;
}

/* This is the first thread's work, so that it can trap. */
static void start_block(void)
{
    memset(now.shared, TL_EMU_NAN_BYTE, tl_emu_shared_origin(now.grid->kernel->cluster_blocks));
    tl_emu_check_block();
    tl_emu_shared_block();
    tl_emu_sync_block();
    tl_emu_barrier_block();
    tl_emu_copy_block();
    tl_emu_tma_block();
    tl_emu_wgmma_block();
    tl_emu_check_thread(now.running, now.threads[now.running].stack);
}

static void thread_main(void)
{
    if (!now.started++)
        start_block();
    now.grid->kernel->invoke(now.grid->arguments);
    now.error_line = 0;
    now.ended_in[tl_emu_cluster_rank()]++;
    tl_emu_tma_exit(++now.ended == now.thread_count);
    tl_emu_wgmma_exit();
    return_stack(&now.threads[now.running]);
    yield();
}

static bool start_thread(thread *t)
{
    t->stack = spare_count ? spare_stacks[--spare_count] : tl_emu_guarded_pages(TL_EMU_STACK_BYTES);
    if (!t->stack)
        return false;
    /* Stacks that all started at one offset in a page would crowd a few sets of the cache. */
    size_t stagger = ((uintptr_t)t->stack >> 19) % 32 * 128;
    t->fiber = tl_emu_fiber_create(t->stack + TL_EMU_STACK_BYTES - stagger, thread_main);
    return true;
}

/* Returns -1 if no thread can run. */
static int take_ready_thread(void)
{
    for (int i = 0; i < now.warp_count; i++) {
        int warp = now.reversed ? now.warp_count - 1 - i : i;
        uint32_t lanes = now.ready[warp];
        if (lanes) {
            int lane = now.reversed ? TL_EMU_WARP - 1 - __builtin_clz(lanes) : __builtin_ctz(lanes);
            now.ready[warp] &= ~(1U << lane);
            return warp * TL_EMU_WARP + lane;
        }
    }
    return -1;
}

/* Asynchronous work completes only when nothing else can happen. Returns -1 if there is none. */
static int rouse_thread(void)
{
    const void *place = tl_emu_barrier_to_rouse();
    for (int t = 0; place && t < now.thread_count; t++) {
        if (now.threads[t].place == place) {
            now.threads[t].place = NULL;
            now.threads[t].roused = true;
            return t;
        }
    }
    return -1;
}

/* Adds the sleepers at one instruction to the report, and forgets them. */
static void list_sleepers(int first)
{
    thread sleeper = now.threads[first];
    int count = 0;
    for (thread *t = now.threads; t < now.threads + now.thread_count; t++) {
        if (t->place && t->line == sleeper.line && t->what == sleeper.what) {
            t->place = NULL;
            count++;
        }
    }
    size_t length = strlen(now.message);
    snprintf(now.message + length, sizeof now.message - length, "%s %d %s at %s in line %d",
             length ? ";" : "deadlock:", count, count > 1 ? "threads wait" : "thread waits",
             sleeper.what, sleeper.line);
    if (!length) {
        now.running = first;
        now.error_line = sleeper.line;
    }
}

/* The block's barrier is named last, since it may only be waiting for the others. */
static void report_deadlock(void)
{
    now.error = CUDA_ERROR_LAUNCH_FAILED;
    for (int last = 0; last < 2; last++)
        for (int t = 0; t < now.thread_count; t++)
            if (now.threads[t].place &&
                (last || now.threads[t].place != now.meetings[TL_EMU_BY_BLOCK]))
                list_sleepers(t);
}

static void run_block(void)
{
    now.started = now.ended = 0;
    memset(now.ended_in, 0, sizeof now.ended_in);
    make_ready(0, now.thread_count);
    while (now.error == CUDA_SUCCESS && now.ended < now.thread_count) {
        int next = take_ready_thread();
        if (next < 0 && (next = rouse_thread()) < 0) {
            report_deadlock();
            return;
        }
        thread *t = &now.threads[next];
        now.running = next;
        if (!t->stack && !start_thread(t)) {
            now.error = CUDA_ERROR_OUT_OF_MEMORY;
            snprintf(now.message, sizeof now.message, "the host has no memory for its stack");
            return;
        }
        tl_emu_check_thread(next, t->stack);
        tl_emu_fiber_switch(&now.scheduler, t->fiber);
    }
}

CUresult tl_emu_run_grid(const tl_emu_grid *grid)
{
    enum { ROOM = TL_EMU_MAX_CLUSTER * TL_EMU_MAX_SHARED + (2 << 10) };
    static unsigned char *shared_pages;
    if (!shared_pages && !(shared_pages = tl_emu_guarded_pages(ROOM)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    memset(&now, 0, sizeof now);
    now.grid = grid;
    now.host_thread = pthread_self();
    now.reversed = tl_emu_switch("TENLO_STANDIN_ORDER", "reverse");
    now.defects = planted_defects();
    int together = grid->kernel->cluster_blocks;
    now.block_threads = (int)(grid->threads.x * grid->threads.y * grid->threads.z);
    now.thread_count = together * now.block_threads;
    now.warp_count = (now.thread_count + TL_EMU_WARP - 1) / TL_EMU_WARP;
    now.shared = shared_pages + ROOM - tl_emu_shared_origin(together);

    catch_signals();
    tl_emu_check_launch(grid);
    uint64_t blocks = (uint64_t)grid->blocks.x * grid->blocks.y * grid->blocks.z;
    for (uint64_t i = 0; i < blocks && now.error == CUDA_SUCCESS; i += together) {
        now.block = now.reversed ? blocks - together - i : i;
        run_block();
    }
    tl_emu_check_end();
    restore_handlers();
    sigaltstack(&host_signal_stack, NULL);

    if (now.error != CUDA_SUCCESS)
        report();
    for (int t = 0; t < now.thread_count; t++)
        return_stack(&now.threads[t]);
    return now.error;
}
