/* Checked mode: the bounds of every access, and races in global memory, where each byte remembers
 * its last writer. */
#include "block.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef tl_emu_stamp stamp;

enum { NEARBY = 1 << 20 };

/* A buffer that the kernel was given. It may touch no other. */
typedef struct region {
    const unsigned char *data;
    size_t bytes;
    int parameter;  /* -1 for the buffer of a tensor map */
    stamp *writers; /* NULL until the first write */
} region;

static struct {
    const unsigned char *shared, *stack;
    size_t shared_bytes, origin;         /* of the running block's, in its cluster's */
    bool has_waited[TL_EMU_MAX_THREADS]; /* for the kernel before this one */
    region regions[TL_EMU_MAX_PARAMETERS];
    int region_count, thread;
    stamp block_start;
} now;

void tl_emu_check_launch(const tl_emu_grid *grid)
{
    now.shared_bytes = grid->shared_bytes;
    now.region_count = 0;
    for (int i = 0; i < grid->kernel->parameter_count; i++) {
        const tl_emu_buffer *buffer = grid->buffers[i];
        if (buffer)
            now.regions[now.region_count++] = (region){buffer->data, buffer->bytes, i, NULL};
    }
}

void tl_emu_check_grant(const tl_emu_buffer *buffer)
{
    for (int i = 0; i < now.region_count; i++)
        if (now.regions[i].data == buffer->data)
            return;
    now.regions[now.region_count++] = (region){buffer->data, buffer->bytes, -1, NULL};
}

/* Forgets what was written, which can only hide a race. */
static void forget_global_writes(void)
{
    for (int i = 0; i < now.region_count; i++) {
        free(now.regions[i].writers);
        now.regions[i].writers = NULL;
    }
}

void tl_emu_check_block(void)
{
    if (tl_emu_order_block(tl_emu_thread_count()))
        forget_global_writes();
    now.block_start = tl_emu_order_stretch();
    memset(now.has_waited, !tl_emu_the_grid()->starts_early, tl_emu_thread_count());
}

void tl_emu_check_thread(int thread, const unsigned char *stack)
{
    now.thread = thread;
    now.stack = stack;
    now.shared = tl_emu_shared_memory();
    now.origin = tl_emu_shared_origin(tl_emu_cluster_rank());
    tl_emu_shared_thread(thread);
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

static const char *name_of(const region *r)
{
    static char name[64];
    snprintf(name, sizeof name, "the buffer of parameter %d", r->parameter);
    return r->parameter < 0 ? "the buffer of a tensor map" : name;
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
    for (const region *r = now.regions; r < now.regions + now.region_count; r++)
        report_if_near(a, r->data, r->bytes, name_of(r));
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

/* ---- The checks ---- */

static void check_writer(access a, const region *in, size_t offset)
{
    stamp writer = in->writers[offset];
    char who[32] = "another block";
    if (writer >= now.block_start) {
        int rival = tl_emu_order_rival(now.thread, writer);
        if (rival < 0)
            return;
        snprintf(who, sizeof who, "thread %d", rival - TL_EMU_FIRST_THREAD);
    }
    tl_emu_misuse(a.caller, "race: it %s byte %zu of %s, which %s wrote with no barrier in between",
                  verb(a), offset, name_of(in), who);
}

void tl_emu_await_earlier(void)
{
    now.has_waited[now.thread] = true;
}

void tl_emu_check_earlier_ended(const void *caller)
{
    if (!now.has_waited[now.thread])
        tl_emu_misuse(caller,
                      "race: it uses global memory, but has not waited for the kernel before it");
}

static void check_global(access a, region *in, size_t offset)
{
    tl_emu_check_earlier_ended(a.caller);
    if (a.writes && !in->writers && !(in->writers = calloc(in->bytes, sizeof(stamp))))
        tl_emu_trap(CUDA_ERROR_OUT_OF_MEMORY, a.caller, "the host has no memory to check it");
    if (!in->writers)
        return;
    stamp own = tl_emu_order_own(now.thread), checked = own;
    for (size_t i = offset; i < offset + a.bytes; i++) {
        if (in->writers[i] && in->writers[i] != checked) {
            check_writer(a, in, i);
            checked = in->writers[i];
        }
        if (a.writes)
            in->writers[i] = own;
    }
}

static inline bool lies_in(access a, const unsigned char *data, size_t bytes)
{
    size_t offset = (uintptr_t)a.at - (uintptr_t)data;
    return offset < bytes && a.bytes <= bytes - offset;
}

static inline void check(access a)
{
    if (lies_in(a, now.stack, TL_EMU_STACK_BYTES))
        return;
    if (lies_in(a, now.shared, now.shared_bytes)) {
        (a.writes ? tl_emu_shared_write : tl_emu_shared_read)(now.origin + (a.at - now.shared),
                                                              a.bytes, a.caller);
        return;
    }
    for (region *r = now.regions; r < now.regions + now.region_count; r++) {
        if (lies_in(a, r->data, r->bytes)) {
            check_global(a, r, a.at - r->data);
            return;
        }
    }
    check_elsewhere(a);
}

void tl_emu_check_read(const void *at, unsigned long bytes, const void *caller)
{
    check((access){at, bytes, false, caller});
}

void tl_emu_check_write(const void *at, unsigned long bytes, const void *caller)
{
    check((access){at, bytes, true, caller});
}

/* ---- Operands that must be in one kind of memory ---- */

void tl_emu_check_aligned(const void *at, unsigned alignment, const void *caller)
{
    if ((uintptr_t)at % alignment)
        tl_emu_misaligned(at, alignment, caller);
}

size_t tl_emu_shared_offset(const void *at, size_t bytes, unsigned alignment, const void *caller)
{
    access a = {at, bytes, false, caller};
    if (!lies_in(a, now.shared, now.shared_bytes))
        tl_emu_trap(
            CUDA_ERROR_ILLEGAL_ADDRESS, caller,
            "out of bounds: it uses %zu bytes at offset %td of shared memory, which has %zu", bytes,
            (ptrdiff_t)((uintptr_t)at - (uintptr_t)now.shared), now.shared_bytes);
    tl_emu_check_aligned(at, alignment, caller);
    return now.origin + (a.at - now.shared);
}

unsigned tl_emu_shared_address(const void *shared)
{
    return TL_EMU_SHARED_BASE + tl_emu_shared_offset(shared, 1, 1, TL_EMU_CALLER) - now.origin;
}

void tl_emu_check_global_read(const void *at, size_t bytes, const void *caller)
{
    access a = {at, bytes, false, caller};
    if (lies_in(a, now.stack, TL_EMU_STACK_BYTES) || lies_in(a, now.shared, now.shared_bytes))
        tl_emu_trap(CUDA_ERROR_ILLEGAL_ADDRESS, caller, "its source is not in global memory");
    check(a);
}
