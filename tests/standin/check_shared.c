/* Races in shared memory. Each byte remembers its last writer, all who have read it since, and the
 * proxy fence that its write is waiting for. So a race is found whatever order the threads ran in.
 */
#include "block.h"

#include <stdio.h>
#include <string.h>

typedef tl_emu_stamp stamp;

enum { MOST_BYTES = TL_EMU_MAX_CLUSTER * TL_EMU_MAX_SHARED };
enum { CHUNK = 16, IN_FLIGHT = INT32_MAX /* the writer while a copy is under way */ };

/* A thread's next proxy fence, which its stores point at before it has happened. */
typedef struct fence {
    int thread;
    stamp span; /* zero until it happens */
} fence;

static struct {
    stamp writers[MOST_BYTES], readers[MOST_BYTES];
    int32_t fence_of[MOST_BYTES];        /* zero if none is needed */
    int32_t reading[MOST_BYTES / CHUNK]; /* how many reads are under way */
    fence *fences;
    int fence_count, fence_capacity, next_fence[TL_EMU_MAX_THREADS];
    int thread;
} now;

static void plan_fence(int thread)
{
    if (now.fence_count >= now.fence_capacity)
        now.fences = tl_emu_grow(now.fences, &now.fence_capacity, sizeof(fence));
    now.fences[now.fence_count] = (fence){thread, 0};
    now.next_fence[thread] = now.fence_count++;
}

void tl_emu_shared_block(void)
{
    size_t bytes = tl_emu_shared_origin(tl_emu_the_grid()->kernel->cluster_blocks);
    memset(now.writers, 0, bytes * sizeof *now.writers);
    memset(now.readers, 0, bytes * sizeof *now.readers);
    memset(now.fence_of, 0, bytes * sizeof *now.fence_of);
    memset(now.reading, 0, (bytes + CHUNK - 1) / CHUNK * sizeof *now.reading);
    now.fence_count = 1;
    for (int thread = 0; thread < tl_emu_thread_count(); thread++)
        plan_fence(thread);
}

void tl_emu_shared_thread(int thread)
{
    now.thread = thread;
}

void tl_emu_async_fence(void)
{
    now.fences[now.next_fence[now.thread]].span = tl_emu_order_own(now.thread);
    plan_fence(now.thread);
}

/* ---- Runs of bytes with one stamp, which most accesses are ---- */

static inline size_t run_length(const int32_t *stamps, size_t count)
{
    if (count == 4 ? !memcmp(stamps, stamps + 1, 3 * sizeof *stamps)
                   : count == 16 && !memcmp(stamps, stamps + 1, 15 * sizeof *stamps))
        return count;
    size_t length = 1;
    while (length < count && stamps[length] == stamps[0])
        length++;
    return length;
}

static inline void fill(int32_t *stamps, size_t count, int32_t value)
{
    for (size_t i = 0; i < count; i++)
        stamps[i] = value;
}

/* ---- Checks ---- */

typedef struct access {
    size_t offset, bytes;
    const char *verb;
    const void *caller;
} access;

static void report(access a, size_t offset, const char *who, const char *deed)
{
    tl_emu_misuse(a.caller, "race: it %s byte %zu of shared memory, which %s %s", a.verb, offset,
                  who, deed);
}

static __attribute__((noinline)) void report_rival(access a, size_t offset, int actor, bool wrote)
{
    char thread[32];
    snprintf(thread, sizeof thread, "thread %d", actor - TL_EMU_FIRST_THREAD);
    report(a, offset,
           actor >= TL_EMU_FIRST_THREAD   ? thread
           : actor >= TL_EMU_FIRST_LOADER ? "a TMA load"
                                          : "a wgmma",
           wrote ? "wrote with no barrier in between" : "read with no barrier in between");
}

static inline void check_stamps(access a, const stamp *stamps, int thread)
{
    stamp stretch = tl_emu_order_stretch();
    for (size_t i = a.offset, end = i + a.bytes; i < end; i += run_length(stamps + i, end - i)) {
        if (stamps[i] < stretch)
            continue;
        if (stamps[i] == IN_FLIGHT) {
            report(a, i, "an asynchronous copy", "is still writing");
            continue;
        }
        int rival = tl_emu_order_rival(thread, stamps[i]);
        if (rival >= 0)
            report_rival(a, i, rival, stamps == now.writers);
    }
}

static inline void add_reader(size_t offset, size_t bytes, stamp span)
{
    for (size_t i = offset, end = i + bytes, length; i < end; i += length) {
        length = run_length(now.readers + i, end - i);
        fill(now.readers + i, length, tl_emu_order_add(now.readers[i], span));
    }
}

static inline void check_write(access a)
{
    for (size_t chunk = a.offset / CHUNK; chunk * CHUNK < a.offset + a.bytes; chunk++)
        if (now.reading[chunk])
            report(a, chunk * CHUNK > a.offset ? chunk * CHUNK : a.offset, "a wgmma or a TMA store",
                   "is still reading");
    check_stamps(a, now.writers, now.thread);
    check_stamps(a, now.readers, now.thread);
    fill(now.readers + a.offset, a.bytes, 0);
}

void tl_emu_shared_peek(size_t offset, size_t bytes, const void *caller)
{
    check_stamps((access){offset, bytes, "reads", caller}, now.writers, now.thread);
}

void tl_emu_shared_read(size_t offset, size_t bytes, const void *caller)
{
    tl_emu_shared_peek(offset, bytes, caller);
    add_reader(offset, bytes, tl_emu_order_own(now.thread));
}

void tl_emu_shared_write(size_t offset, size_t bytes, const void *caller)
{
    check_write((access){offset, bytes, "writes", caller});
    tl_emu_shared_end_fill(offset, bytes, 0);
}

/* ---- Asynchronous work ---- */

void tl_emu_shared_start_fill(size_t offset, size_t bytes, const void *caller)
{
    check_write((access){offset, bytes, "writes", caller});
    fill(now.writers + offset, bytes, IN_FLIGHT);
    memset(tl_emu_cluster_memory() + offset, TL_EMU_NAN_BYTE, bytes);
}

void tl_emu_shared_end_fill(size_t offset, size_t bytes, stamp tma_span)
{
    fill(now.writers + offset, bytes, tma_span ? tma_span : tl_emu_order_own(now.thread));
    fill(now.fence_of + offset, bytes, tma_span ? 0 : now.next_fence[now.thread]);
}

static bool all_know(stamp span, int first, int count)
{
    for (int thread = first; span >= tl_emu_order_stretch() && thread < first + count; thread++)
        if (span == IN_FLIGHT || tl_emu_order_rival(thread, span) >= 0)
            return false;
    return true;
}

void tl_emu_shared_check_fenced(size_t offset, size_t bytes, int first, int count,
                                const void *caller)
{
    access a = {offset, bytes, "reads", caller};
    size_t end = offset + bytes;
    for (size_t i = offset; i < end; i += run_length(now.writers + i, end - i))
        if (!all_know(now.writers[i], first, count))
            for (int thread = first; thread < first + count; thread++)
                check_stamps(a, now.writers, thread);
    for (size_t i = offset; i < end; i += run_length(now.fence_of + i, end - i)) {
        const fence *f = &now.fences[now.fence_of[i]];
        if (now.fence_of[i] && !(f->span && all_know(f->span, first, count)))
            tl_emu_misuse(caller,
                          "missing fence: thread %d wrote byte %zu of shared memory, and must run "
                          "a proxy fence and then a barrier before wgmma or TMA uses it",
                          f->thread, i);
    }
}

void tl_emu_shared_start_read(size_t offset, size_t bytes, int first, int count, const void *caller)
{
    tl_emu_shared_check_fenced(offset, bytes, first, count, caller);
    for (size_t i = offset; i < offset + bytes; i += CHUNK)
        now.reading[i / CHUNK]++;
}

void tl_emu_shared_end_read(size_t offset, size_t bytes, stamp span)
{
    for (size_t i = offset; i < offset + bytes; i += CHUNK)
        now.reading[i / CHUNK]--;
    add_reader(offset, bytes, span);
}
