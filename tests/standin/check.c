/* Checked mode: the bounds of every access, and races.
 *
 * Each byte remembers its last writer, and in shared memory its last reader, as a stamp. Every
 * stretch of a block between two barriers takes a fresh, higher range of stamps, one per thread. So
 * a stamp in the current range that is not one's own is a race, whatever order the threads ran in,
 * and nothing has to be cleared at a barrier. */
#include "grid.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int32_t stamp;

enum { NEARBY = 1 << 20 };

/* A buffer that the kernel was given. It may touch no other. */
typedef struct region {
    const unsigned char *data;
    size_t bytes;
    int parameter;
    stamp *writers; /* NULL until the first write */
} region;

static struct {
    const tl_emu_grid *grid;
    const unsigned char *shared, *stack;
    size_t shared_bytes;
    region regions[TL_EMU_MAX_PARAMETERS];
    int region_count, thread_count;
    stamp block_start, stretch_start; /* the stamps of thread 0 */
    stamp own, many;                  /* `many` stands for two readers or more */
} now;

static stamp shared_writers[TL_EMU_MAX_SHARED], shared_readers[TL_EMU_MAX_SHARED];

void tl_emu_check_launch(const tl_emu_grid *grid, const unsigned char *shared)
{
    now.grid = grid;
    now.shared = shared;
    now.shared_bytes = grid->shared_bytes;
    now.thread_count = (int)(grid->threads.x * grid->threads.y * grid->threads.z);
    now.many = 0;
    memset(shared_writers, 0, now.shared_bytes * sizeof(stamp));
    memset(shared_readers, 0, now.shared_bytes * sizeof(stamp));
    now.region_count = 0;
    for (int i = 0; i < grid->kernel->parameter_count; i++) {
        const tl_emu_buffer *buffer = grid->buffers[i];
        if (buffer)
            now.regions[now.region_count++] = (region){buffer->data, buffer->bytes, i, NULL};
    }
}

/* Forgets what was written, which can only hide a race. */
static void forget_global_writes(void)
{
    for (int i = 0; i < now.region_count; i++) {
        free(now.regions[i].writers);
        now.regions[i].writers = NULL;
    }
}

void tl_emu_check_barrier(void)
{
    if (now.many >= INT32_MAX - TL_EMU_MAX_THREADS - 1) { /* out of stamps: start again */
        forget_global_writes();
        tl_emu_check_launch(now.grid, now.shared);
        now.block_start = 1;
    }
    now.stretch_start = now.many + 1;
    now.many = now.stretch_start + now.thread_count;
}

void tl_emu_check_block(void)
{
    tl_emu_check_barrier();
    now.block_start = now.stretch_start;
}

void tl_emu_check_thread(int thread, const unsigned char *stack)
{
    now.own = now.stretch_start + thread;
    now.stack = stack;
}

void tl_emu_check_end(void)
{
    forget_global_writes();
}

/* ---- Reports ---- */

typedef struct access {
    const unsigned char *at;
    size_t bytes;
    bool writes;
    const void *caller;
} access;

static const char *verb(access a)
{
    return a.writes ? "writes" : "reads";
}

/* `rival` did `deed` to the byte at `offset` in shared memory, or in a region if one is given. */
static _Noreturn void report_race(access a, const region *in, size_t offset, stamp rival,
                                  const char *deed)
{
    char place[64] = "shared memory", who[64] = "another block";
    if (in)
        snprintf(place, sizeof place, "the buffer of parameter %d", in->parameter);
    if (rival == now.many)
        snprintf(who, sizeof who, "several threads");
    else if (rival >= now.stretch_start)
        snprintf(who, sizeof who, "thread %d", rival - now.stretch_start);
    tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, a.caller,
                "race: it %s byte %zu of %s, which %s %s with no barrier in between", verb(a),
                offset, place, who, deed);
}

static void report_if_near(access a, const unsigned char *data, size_t bytes, const char *place)
{
    ptrdiff_t offset = (ptrdiff_t)((uintptr_t)a.at - (uintptr_t)data);
    if (offset > -NEARBY && offset < (ptrdiff_t)bytes + NEARBY)
        tl_emu_trap(CUDA_ERROR_ILLEGAL_ADDRESS, a.caller,
                    "out of bounds: it %s %zu bytes at offset %td of %s, which has %zu", verb(a),
                    a.bytes, offset, place, bytes);
}

/* An access to neither stack, shared memory nor a buffer may only read the kernel's constants. */
static __attribute__((noinline)) void check_elsewhere(access a)
{
    Dl_info target, kernel;
    if (!a.writes && dladdr(a.at, &target) && dladdr(a.caller, &kernel) &&
        target.dli_fbase == kernel.dli_fbase)
        return;
    report_if_near(a, now.shared, now.shared_bytes, "shared memory");
    for (const region *r = now.regions; r < now.regions + now.region_count; r++) {
        char place[64];
        snprintf(place, sizeof place, "the buffer of parameter %d", r->parameter);
        report_if_near(a, r->data, r->bytes, place);
    }
    tl_emu_trap(CUDA_ERROR_ILLEGAL_ADDRESS, a.caller,
                "out of bounds: it %s %zu bytes at %p, in no device buffer that it was given",
                verb(a), a.bytes, (void *)((uintptr_t)a.at & ~TL_EMU_POISON));
}

void tl_emu_misaligned(const void *at, unsigned alignment, const void *caller)
{
    tl_emu_trap(CUDA_ERROR_MISALIGNED_ADDRESS, caller,
                "misaligned: an access that needs a multiple of %u is %u past one", alignment,
                (unsigned)((uintptr_t)at % alignment));
}

void tl_emu_bad_index(const void *caller)
{
    tl_emu_trap(CUDA_ERROR_ILLEGAL_ADDRESS, caller, "out of bounds: an index is outside its array");
}

/* ---- The checks. Their loops have no exits, so that they become vector code. ---- */

#define INLINE static inline __attribute__((always_inline))

/* Whether another thread left the stamp in this stretch, or another block in `limit`'s past. */
INLINE bool is_rival(stamp seen, stamp limit)
{
    return ((seen >= now.stretch_start) & (seen != now.own)) | ((seen > 0) & (seen < limit));
}

static __attribute__((noinline)) void find_rival(access a, const region *in, size_t offset,
                                                 const stamp *stamps, const char *deed)
{
    for (size_t i = offset; i < offset + a.bytes; i++)
        if (is_rival(stamps[i], in ? now.block_start : 0))
            report_race(a, in, i, stamps[i], deed);
}

INLINE void check_stamps(access a, const region *in, size_t offset, const stamp *stamps,
                         const char *deed)
{
    int raced = 0;
    for (size_t i = 0; i < a.bytes; i++)
        raced |= is_rival(stamps[offset + i], in ? now.block_start : 0);
    if (raced)
        find_rival(a, in, offset, stamps, deed);
}

INLINE void leave_stamps(stamp *stamps, size_t count)
{
    stamp own = now.own;
    for (size_t i = 0; i < count; i++)
        stamps[i] = own;
}

INLINE void check_shared(access a, size_t offset)
{
    check_stamps(a, NULL, offset, shared_writers, "wrote");
    if (a.writes) {
        check_stamps(a, NULL, offset, shared_readers, "read");
        leave_stamps(shared_writers + offset, a.bytes);
        return;
    }
    stamp *readers = shared_readers + offset;
    for (size_t i = 0; i < a.bytes; i++)
        readers[i] = is_rival(readers[i], 0) ? now.many : now.own;
}

INLINE void check_global(access a, region *in, size_t offset)
{
    if (a.writes && !in->writers && !(in->writers = calloc(in->bytes, sizeof(stamp))))
        tl_emu_trap(CUDA_ERROR_OUT_OF_MEMORY, a.caller, "the host has no memory to check it");
    if (in->writers)
        check_stamps(a, in, offset, in->writers, "wrote");
    if (a.writes)
        leave_stamps(in->writers + offset, a.bytes);
}

INLINE bool lies_in(access a, const unsigned char *data, size_t bytes)
{
    size_t offset = (uintptr_t)a.at - (uintptr_t)data;
    return offset < bytes && a.bytes <= bytes - offset;
}

INLINE void check(access a)
{
    if (lies_in(a, now.shared, now.shared_bytes)) {
        check_shared(a, a.at - now.shared);
        return;
    }
    if (lies_in(a, now.stack, TL_EMU_STACK_BYTES))
        return;
    for (region *r = now.regions; r < now.regions + now.region_count; r++) {
        if (lies_in(a, r->data, r->bytes)) {
            check_global(a, r, a.at - r->data);
            return;
        }
    }
    check_elsewhere(a);
}

/* The usual sizes get code of their own. */
INLINE void check_by_size(const void *at, size_t bytes, bool writes, const void *caller)
{
    if (bytes == 4)
        check((access){at, 4, writes, caller});
    else if (bytes == 16)
        check((access){at, 16, writes, caller});
    else
        check((access){at, bytes, writes, caller});
}

void tl_emu_check_read(const void *at, unsigned long bytes, const void *caller)
{
    check_by_size(at, bytes, false, caller);
}

void tl_emu_check_write(const void *at, unsigned long bytes, const void *caller)
{
    check_by_size(at, bytes, true, caller);
}
