#include "bench/harness/timing.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "bench/harness/gpu.h"
#include "tool/message.h"

enum { LEAST_PER_TURN = 3, MOST_PER_TURN = 2048 };

/* Seconds per call, one entry for each batch. */
typedef struct samples {
    double *at;
    int count;
} samples;

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double bench_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double bench_quantile(double *x, int count, double fraction)
{
    qsort(x, count, sizeof *x, ascending);
    double position = fraction * (count - 1);
    int below = (int)position, above = (int)ceil(position);
    return x[below] + (position - below) * (x[above] - x[below]);
}

static bench_times summarize(const samples *s)
{
    return (bench_times){.median = 1e6 * bench_quantile(s->at, s->count, 0.5),
                         .p10 = 1e6 * bench_quantile(s->at, s->count, 0.1),
                         .p90 = 1e6 * bench_quantile(s->at, s->count, 0.9)};
}

bool bench_time_batch(tl_device device, bench_side side, int64_t calls, double *seconds)
{
    double start = bench_now();
    bool ok = true;
    *seconds = 0;
    if (device == TL_DEVICE_CUDA)
        ok = bench_gpu_time(side, calls, seconds);
    else
        for (int64_t i = 0; ok && i < calls; i++)
            ok = side.call(side.state, NULL);
    if (*seconds == 0) /* no time passes between an emulated GPU's events either */
        *seconds = bench_now() - start;
    return ok;
}

/* Warms up and adds samples. Short calls go in batches, long enough to hide the cost of reading the
 * clock and of waiting for a GPU. */
static bool take_turn(tl_device device, double seconds, bench_side side, samples *s)
{
    double shortest = fmax(device == TL_DEVICE_CUDA ? 2e-3 : 2e-4, seconds / MOST_PER_TURN);
    double elapsed, end = bench_now() + seconds / 3;
    int64_t calls = 1;
    do {
        if (!bench_time_batch(device, side, calls, &elapsed))
            return false;
        if (elapsed < shortest)
            calls *= 2;
    } while (elapsed < shortest || bench_now() < end);

    end = bench_now() + seconds;
    for (int n = 0; n < LEAST_PER_TURN || (n < MOST_PER_TURN && bench_now() < end); n++) {
        if (!bench_time_batch(device, side, calls, &elapsed))
            return false;
        s->at[s->count++] = elapsed / (double)calls;
    }
    return true;
}

/* A thread pool's idle workers spin before they sleep, OpenBLAS's for about a tenth of a second,
 * and would take cores from whoever runs next. So nap until this process stops using CPU time. A
 * nap spans several scheduler ticks, which is when other threads' time is counted. */
static void wait_out_spinners(void)
{
    enum { NAP_MS = 20, MOST_NAPS = 100 };
    for (int naps = 0; naps < MOST_NAPS; naps++) {
        double before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
        nanosleep(&(struct timespec){.tv_nsec = NAP_MS * 1000000L}, NULL);
        if (read_clock(CLOCK_PROCESS_CPUTIME_ID) - before < 0.1 * NAP_MS * 1e-3)
            return;
    }
}

bool bench_time(tl_device device, double seconds, bench_side side)
{
    samples s = {.at = tool_alloc(MOST_PER_TURN, sizeof *s.at)};
    wait_out_spinners();
    bool ok = take_turn(device, seconds, side, &s);
    if (ok)
        *side.times = summarize(&s);
    free(s.at);
    return ok;
}

bool bench_race(tl_device device, double seconds, int rounds, const bench_side *sides, int count,
                double *speedups)
{
    samples all[BENCH_MOST_SIDES] = {0};
    for (int who = 0; who < count; who++)
        all[who].at = tool_alloc((size_t)rounds * MOST_PER_TURN, sizeof(double));

    double medians[BENCH_MOST_SIDES][BENCH_MOST_ROUNDS] = {0};
    bool ok = true;
    for (int round = 0; ok && round < rounds; round++) {
        for (int turn = 0; ok && turn < count; turn++) {
            int who = (round + turn) % count; /* none always goes first */
            samples *s = &all[who];
            int first = s->count;
            wait_out_spinners();
            ok = take_turn(device, seconds / rounds, sides[who], s);
            if (ok)
                medians[who][round] = bench_quantile(s->at + first, s->count - first, 0.5);
        }
    }

    for (int who = 0; ok && who < count; who++) {
        double ratios[BENCH_MOST_ROUNDS];
        for (int round = 0; round < rounds; round++)
            ratios[round] = medians[who][round] / medians[0][round];
        *sides[who].times = summarize(&all[who]);
        speedups[who] = fmin(bench_quantile(ratios, rounds, 0.5),
                             sides[who].times->median / sides[0].times->median);
    }
    for (int who = 0; who < count; who++)
        free(all[who].at);
    return ok;
}
