/* The scheduler of a block's threads, and their meeting points.
 *
 * The lowest-numbered thread that can run always runs, until it ends or has to wait. That pulls
 * warps as far apart as the barriers allow, so a missing one shows. */
#include "grid.h"

#include "fiber.h"
#include "narrow.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_WARPS = TL_EMU_MAX_THREADS / TL_EMU_WARP, SHARED_ALIGNMENT = 128 };

/* A place where a group of consecutive threads wait for each other. */
typedef struct meeting {
    const char *what;
    int line, arrived;
} meeting;

typedef struct thread {
    tl_emu_fiber fiber;
    unsigned char *stack;   /* NULL before it starts and after it ends */
    const meeting *waiting; /* or NULL */
    void *operands;         /* what it brought to the meeting */
} thread;

static struct {
    const tl_emu_grid *grid;
    pthread_t host_thread;
    bool reversed;
    int thread_count, warp_count;
    unsigned char *shared;

    uint64_t block;
    int running;
    uint32_t ready[MAX_WARPS]; /* a bit per thread */
    thread threads[TL_EMU_MAX_THREADS];
    meeting block_meeting, warp_meetings[MAX_WARPS];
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
    return position(now.running, now.grid->threads);
}

tl_emu_dim tl_emu_block_index(void)
{
    return position(now.block, now.grid->blocks);
}

tl_emu_dim tl_emu_block_size(void)
{
    return now.grid->threads;
}

tl_emu_dim tl_emu_grid_size(void)
{
    return now.grid->blocks;
}

unsigned char *tl_emu_shared_memory(void)
{
    return now.shared;
}

float tl_emu_f16_to_f32(unsigned short bits)
{
    return (float)tl_emu_decode(TL_EMU_F16, bits);
}

unsigned short tl_emu_f32_to_f16(float x)
{
    return tl_emu_encode(TL_EMU_F16, x);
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
                  (unsigned long long)now.block, now.running, now.message);
    tl_emu_object_quote(object, now.error_instruction
                                    ? tl_emu_object_line(object, now.error_instruction)
                                    : now.error_line);
}

/* ---- Meeting points ---- */

static void make_ready(int first, int count)
{
    for (int t = first; t < first + count; t++) {
        now.threads[t].waiting = NULL;
        now.ready[t / TL_EMU_WARP] |= 1U << t % TL_EMU_WARP;
    }
}

/* Waits for `count` threads from `first` on. The last to arrive calls `act`, which does the work of
 * the whole group through their operands. */
static void meet(meeting *place, const char *what, int line, int first, int count, void *operands,
                 void (*act)(const thread *group, int count))
{
    now.error_line = line;
    if (!place->arrived)
        *place = (meeting){what, line, 0};
    else if (place->line != line || place->what != what)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, NULL,
                    "divergence: it reached a %s while others wait at the %s in line %d", what,
                    place->what, place->line);
    now.threads[now.running].waiting = place;
    now.threads[now.running].operands = operands;
    if (++place->arrived == count) {
        act(&now.threads[first], count);
        place->arrived = 0;
        make_ready(first, count);
    }
    yield();
}

static void meet_warp(const char *what, int line, void *operands,
                      void (*act)(const thread *lanes, int count))
{
    int warp = now.running / TL_EMU_WARP, first = warp * TL_EMU_WARP;
    int left = now.thread_count - first;
    meet(&now.warp_meetings[warp], what, line, first, left < TL_EMU_WARP ? left : TL_EMU_WARP,
         operands, act);
}

static void pass_barrier(const thread *group, int count)
{
    (void)group, (void)count;
    tl_emu_check_barrier();
}

void tl_emu_barrier(int line)
{
    meet(&now.block_meeting, "barrier", line, 0, now.thread_count, NULL, pass_barrier);
}

typedef struct shuffle {
    unsigned long long given, received;
    unsigned distance;
} shuffle;

static void exchange(const thread *lanes, int count)
{
    for (int lane = 0; lane < count; lane++) {
        shuffle *own = lanes[lane].operands;
        int partner = (int)((lane ^ own->distance) % TL_EMU_WARP);
        if (partner >= count)
            tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, NULL,
                        "lane %d shuffles with lane %d, but its warp has only %d", lane, partner,
                        count);
        own->received = ((const shuffle *)lanes[partner].operands)->given;
    }
}

unsigned long long tl_emu_shuffle_xor(int line, unsigned mask, unsigned long long bits,
                                      int distance)
{
    if (mask != UINT32_MAX)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, __builtin_return_address(0),
                    "a shuffle by part of a warp is not modelled");
    shuffle own = {.given = bits, .distance = distance};
    meet_warp("shuffle", line, &own, exchange);
    return own.received;
}

/* ---- Scheduling ---- */

static void return_stack(thread *t)
{
    if (t->stack)
        spare_stacks[spare_count++] = t->stack;
    t->stack = NULL;
}

static void thread_main(void)
{
    now.grid->kernel->invoke(now.grid->arguments);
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

/* A warp's meeting is named before the block's, which may only be waiting for that warp. */
static void find_deadlock(void)
{
    const meeting *stuck = NULL;
    for (int t = 0; t < now.thread_count; t++) {
        const meeting *place = now.threads[t].waiting;
        if (place && (!stuck || (stuck == &now.block_meeting && place != stuck))) {
            stuck = place;
            now.running = t;
        }
    }
    if (!stuck)
        return;
    now.error = CUDA_ERROR_LAUNCH_FAILED;
    now.error_line = stuck->line;
    snprintf(now.message, sizeof now.message,
             "deadlock: %d threads wait at a %s that the others never reach", stuck->arrived,
             stuck->what);
}

static void run_block(void)
{
    memset(now.shared, TL_EMU_NAN_BYTE, now.grid->shared_bytes);
    tl_emu_check_block();
    make_ready(0, now.thread_count);
    for (int next; now.error == CUDA_SUCCESS && (next = take_ready_thread()) >= 0;) {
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
    if (now.error == CUDA_SUCCESS)
        find_deadlock();
}

CUresult tl_emu_run_grid(const tl_emu_grid *grid)
{
    static unsigned char *shared_pages;
    if (!shared_pages && !(shared_pages = tl_emu_guarded_pages(TL_EMU_MAX_SHARED)))
        return CUDA_ERROR_OUT_OF_MEMORY;

    memset(&now, 0, sizeof now);
    now.grid = grid;
    now.host_thread = pthread_self();
    now.reversed = tl_emu_switch("TENLO_STANDIN_ORDER", "reverse");
    now.thread_count = (int)(grid->threads.x * grid->threads.y * grid->threads.z);
    now.warp_count = (now.thread_count + TL_EMU_WARP - 1) / TL_EMU_WARP;
    now.shared = shared_pages + ((TL_EMU_MAX_SHARED - grid->shared_bytes) & -SHARED_ALIGNMENT);

    catch_signals();
    tl_emu_check_launch(grid, now.shared);
    uint64_t blocks = (uint64_t)grid->blocks.x * grid->blocks.y * grid->blocks.z;
    for (uint64_t i = 0; i < blocks && now.error == CUDA_SUCCESS; i++) {
        now.block = now.reversed ? blocks - 1 - i : i;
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
