/* A job is cut into one contiguous share per thread, the same on every launch, so that data stays
 * in the cache that last held it. A thread takes tasks from the front of its own share and then
 * from the backs of the others. The caller waits for tasks, never for workers: one that is slow to
 * wake finds its share gone, and has delayed nobody. */
#include "runtime/cpu/pool.h"

#include "runtime/cpu/float_mode.h"
#include "support/integer.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    APART = 128,            /* cores fetch cache lines in pairs */
    SPIN_NS = 50 * 1000,    /* after this long, a waiting thread offers its core to others */
    AWAKE_NS = 1000 * 1000, /* and after this long, a worker sleeps */
    PAUSES_PER_CHECK = 32,
    BITES_PER_SHARE = 4, /* a thread claims this fraction of what is left, so claims shrink */
    UNIT_BITS = 24,
    MAX_UNITS = (1 << UNIT_BITS) - 1
};

/* The unclaimed part of a share, in units of one or more tasks. It is packed into one word with
 * the job's thread count, so that a worker left over from a wider job cannot join a narrower one.
 */
typedef struct share {
    int first, last, threads;
} share;

typedef struct seat {
    alignas(APART) _Atomic uint64_t share;
    atomic_int asleep; /* a futex */
    pthread_t thread;
} seat;

static struct {
    /* Written by the holder of `busy`, and stable while a claimed unit is unfinished. */
    alignas(APART) tl_job job;
    int64_t unit_tasks;

    alignas(APART) atomic_int unfinished; /* units */

    alignas(APART) atomic_bool stopping;
    atomic_int callers_cpu;
    atomic_bool crowded; /* the last job had more threads than there are cores */

    alignas(APART) atomic_bool busy;
    atomic_int sleepers;
    int workers, cores; /* these three belong to the holder of `busy` */
    bool cannot_grow;

    seat seats[TL_MAX_THREADS]; /* the first is the caller's */
} pool;

static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;
static int users;

#if defined(__x86_64__)
#define PAUSE() _mm_pause()
#elif defined(__aarch64__)
#define PAUSE() __asm__ volatile("yield")
#else
#define PAUSE() (void)0
#endif

/* ---- Shares ---- */

static uint64_t pack(share s)
{
    return ((uint64_t)s.threads << UNIT_BITS | (uint64_t)s.last) << UNIT_BITS | (uint64_t)s.first;
}

static share unpack(uint64_t word)
{
    return (share){(int)(word & MAX_UNITS), (int)(word >> UNIT_BITS & MAX_UNITS),
                   (int)(word >> 2 * UNIT_BITS)};
}

static bool has_work(seat *owner)
{
    share left = unpack(atomic_load(&owner->share));
    return left.first < left.last;
}

static bool claim(int self, int owner, share *bite)
{
    _Atomic uint64_t *word = &pool.seats[owner].share;
    for (uint64_t seen = atomic_load(word);;) {
        share left = *bite = unpack(seen);
        if (left.first == left.last || self >= left.threads)
            return false;
        int units = (int)tl_div_up(left.last - left.first, BITES_PER_SHARE);
        if (self == owner)
            bite->last = left.first += units;
        else
            bite->first = left.last -= units;
        if (atomic_compare_exchange_weak(word, &seen, pack(left)))
            return true;
    }
}

static void run_units(int self, share bite)
{
    const tl_job *job = &pool.job;
    job->function(job->arguments, job->symbols, bite.first * pool.unit_tasks,
                  tl_min64(bite.last * pool.unit_tasks, job->tasks),
                  job->scratch + (size_t)self * job->scratch_bytes);
}

/* Works until no share has anything left. */
static void take_part(int self, int threads)
{
    for (int step = 0; step < threads; step++) {
        int owner = self + step < threads ? self + step : self + step - threads;
        int finished = 0;
        for (share bite; claim(self, owner, &bite); finished += bite.last - bite.first)
            run_units(self, bite);
        if (finished && atomic_fetch_sub(&pool.unfinished, finished) == finished)
            return;
    }
}

/* ---- Waiting ---- */

typedef struct patience {
    unsigned rounds;
    int64_t since, waited; /* nanoseconds; a short wait never reads the clock */
} patience;

static void wait_a_moment(patience *p)
{
    bool crowded = atomic_load_explicit(&pool.crowded, memory_order_relaxed);
    PAUSE();
    if (++p->rounds % PAUSES_PER_CHECK && !crowded)
        return;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t now = (int64_t)clock.tv_sec * 1000000000 + clock.tv_nsec;
    if (!p->since)
        p->since = now;
    p->waited = now - p->since;
    if (crowded || p->waited > SPIN_NS)
        sched_yield();
}

static bool is_wanted(seat *worker)
{
    return has_work(worker) || atomic_load(&pool.stopping);
}

static void sleep_until_woken(seat *worker)
{
    atomic_store(&worker->asleep, 1);
    atomic_fetch_add(&pool.sleepers, 1);
    while (!is_wanted(worker) && atomic_load(&worker->asleep))
        syscall(SYS_futex, &worker->asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
    atomic_store(&worker->asleep, 0);
    atomic_fetch_sub(&pool.sleepers, 1);
}

static void wake_workers(int threads)
{
    /* An update, not a load: a worker that this does not count will see all earlier stores. */
    if (!atomic_fetch_add(&pool.sleepers, 0))
        return;
    for (seat *worker = pool.seats + 1; worker < pool.seats + threads; worker++)
        if (atomic_load(&worker->asleep) && atomic_exchange(&worker->asleep, 0))
            syscall(SYS_futex, &worker->asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* ---- Workers ---- */

/* Linux may start or wake a thread on the core of the one that asked, and leave the two there for
 * many milliseconds while other cores idle. Barring that core for a moment makes it choose again.
 */
static void leave_callers_core(void)
{
    int here = sched_getcpu();
    cpu_set_t allowed, others;
    if (here != atomic_load(&pool.callers_cpu) || here < 0 || atomic_load(&pool.crowded) ||
        sched_getaffinity(0, sizeof allowed, &allowed) || CPU_COUNT(&allowed) < 2)
        return;
    others = allowed;
    CPU_CLR(here, &others);
    if (!sched_setaffinity(0, sizeof others, &others))
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *work(void *own_seat)
{
    seat *worker = own_seat;
    prctl(PR_SET_NAME, "tenlo-worker");
    tl_use_default_float_mode();
    while (!atomic_load(&pool.stopping)) {
        leave_callers_core();
        take_part((int)(worker - pool.seats), unpack(atomic_load(&worker->share)).threads);
        patience p = {0};
        while (!is_wanted(worker) && p.waited < AWAKE_NS)
            wait_a_moment(&p);
        if (p.waited >= AWAKE_NS)
            sleep_until_woken(worker);
    }
    return NULL;
}

static void start_workers(int wanted)
{
    pool.cores = tl_usable_cores();
    /* Workers inherit this mask, so the host's handlers run only on the host's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool.workers < wanted && !pool.cannot_grow) {
        seat *worker = &pool.seats[pool.workers + 1];
        pool.cannot_grow = pthread_create(&worker->thread, NULL, work, worker) != 0;
        pool.workers += !pool.cannot_grow;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void forget_workers(void)
{
    /* Seat workers + 1 too, in case a fork came while its thread was being started. */
    for (int i = 0; i < tl_min64(pool.workers + 2, TL_MAX_THREADS); i++) {
        atomic_store(&pool.seats[i].share, 0);
        atomic_store(&pool.seats[i].asleep, 0);
    }
    pool.workers = 0;
    pool.cannot_grow = false;
    atomic_store(&pool.sleepers, 0);
    atomic_store(&pool.stopping, false);
    atomic_store(&pool.busy, false);
}

static void stop_workers(void)
{
    atomic_store(&pool.stopping, true);
    wake_workers(pool.workers + 1);
    for (int i = 1; i <= pool.workers; i++)
        pthread_join(pool.seats[i].thread, NULL);
    forget_workers();
}

static void lock_users(void)
{
    pthread_mutex_lock(&users_lock);
}

static void unlock_users(void)
{
    pthread_mutex_unlock(&users_lock);
}

static void reset_in_child(void)
{
    forget_workers();
    unlock_users();
}

static void watch_for_forks(void)
{
    pthread_atfork(lock_users, unlock_users, reset_in_child);
}

void tl_pool_retain(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    lock_users();
    users++;
    unlock_users();
}

void tl_pool_release(void)
{
    lock_users();
    if (--users == 0)
        stop_workers();
    unlock_users();
}

/* ---- Jobs ---- */

static void hand_out(const tl_job *job, int threads)
{
    int64_t unit_tasks = tl_div_up(job->tasks, MAX_UNITS);
    int64_t units = unit_tasks == 1 ? job->tasks : tl_div_up(job->tasks, unit_tasks);
    pool.job = *job;
    pool.unit_tasks = unit_tasks;
    atomic_store_explicit(&pool.unfinished, (int)units, memory_order_relaxed);
    if (atomic_load(&pool.crowded) != (threads > pool.cores))
        atomic_store(&pool.crowded, threads > pool.cores);
    if (atomic_load(&pool.callers_cpu) != sched_getcpu())
        atomic_store(&pool.callers_cpu, sched_getcpu());
    for (int t = 0, first = 0; t < threads; t++) {
        share whole = {first, (int)tl_div_up(units * (t + 1), threads), threads};
        atomic_store_explicit(&pool.seats[t].share, pack(whole), memory_order_release);
        first = whole.last;
    }
    wake_workers(threads);
}

void tl_pool_run(const tl_job *job)
{
    if (atomic_exchange(&pool.busy, true)) {
        job->function(job->arguments, job->symbols, 0, job->tasks, job->scratch);
        return;
    }
    int threads = (int)tl_min64(job->threads, job->tasks);
    if (pool.workers < threads - 1 && !pool.cannot_grow)
        start_workers(threads - 1);
    threads = (int)tl_min64(threads, pool.workers + 1);

    hand_out(job, threads);
    take_part(0, threads);
    for (patience p = {0}; atomic_load(&pool.unfinished);)
        wait_a_moment(&p);
    atomic_store_explicit(&pool.busy, false, memory_order_release);
}
