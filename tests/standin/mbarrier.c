/* mbarriers. A phase ends when no arrivals and no bytes are pending. The 8 bytes in shared memory
 * hold only a tag, so that a stray store shows. */
#include "block.h"

#include <string.h>

enum { BYTES = 8, MAX_COUNT = (1 << 20) - 1 };

static const uint64_t first_tag = 0x6d62617272696500;

struct tl_emu_mbarrier {
    size_t offset;
    int count, phase;
    int pending_arrivals, pending_bytes, pending_loads;
    int sleepers;
    bool may_give_up;
    tl_emu_clock gathered, released; /* by the arrivals so far, and as the last phase ended */
};

static tl_emu_mbarrier barriers[TL_EMU_MAX_BARRIERS];
static int barrier_count;

void tl_emu_barrier_block(void)
{
    barrier_count = 0;
}

void tl_emu_barrier_init(void *at, int count)
{
    size_t offset = tl_emu_shared_offset(at, BYTES, BYTES, TL_EMU_CALLER);
    if (count < 1 || count > MAX_COUNT)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, TL_EMU_CALLER, "an mbarrier cannot count %d arrivals",
                    count);
    tl_emu_shared_write(offset, BYTES, TL_EMU_CALLER);
    for (int i = 0; i < barrier_count; i++)
        if (barriers[i].offset == offset)
            tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, TL_EMU_CALLER,
                        "the mbarrier at byte %zu is initialised twice", offset);
    if (barrier_count == TL_EMU_MAX_BARRIERS)
        tl_emu_trap(CUDA_ERROR_NOT_SUPPORTED, TL_EMU_CALLER, "only %d mbarriers are modelled",
                    TL_EMU_MAX_BARRIERS);
    uint64_t tag = first_tag + barrier_count;
    memcpy(at, &tag, BYTES);
    barriers[barrier_count++] =
        (tl_emu_mbarrier){.offset = offset, .count = count, .pending_arrivals = count};
}

/* The one that a block has at the place of this block's `at`. */
static tl_emu_mbarrier *find(const void *at, int block, const void *caller)
{
    tl_emu_need_block(block, caller);
    size_t offset = tl_emu_shared_offset(at, BYTES, BYTES, caller) -
                    tl_emu_shared_origin(tl_emu_cluster_rank()) + tl_emu_shared_origin(block);
    tl_emu_shared_peek(offset, BYTES, caller);
    uint64_t index;
    memcpy(&index, tl_emu_cluster_memory() + offset, BYTES);
    index -= first_tag;
    if (index >= (uint64_t)barrier_count || barriers[index].offset != offset)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, caller,
                    "the mbarrier at byte %zu is not initialised yet, or was overwritten", offset);
    return &barriers[index];
}

static void end_phase_if_due(tl_emu_mbarrier *barrier)
{
    if (barrier->pending_arrivals || barrier->pending_bytes ||
        tl_emu_has_defect(TL_EMU_BAD_BARRIER))
        return;
    barrier->phase++;
    barrier->pending_arrivals = barrier->count;
    barrier->released = barrier->gathered;
    barrier->sleepers = 0;
    tl_emu_wake(barrier);
}

static void arrive(tl_emu_mbarrier *barrier, int bytes, const void *caller)
{
    if (bytes < 0 || bytes > MAX_COUNT)
        tl_emu_misuse(caller, "an mbarrier cannot expect %d bytes", bytes);
    if (!barrier->pending_arrivals)
        tl_emu_misuse(caller,
                      "too many arrivals: the mbarrier at byte %zu has had its %d, and still waits "
                      "for %d bytes",
                      barrier->offset, barrier->count, barrier->pending_bytes);
    tl_emu_order_release(tl_emu_running(), &barrier->gathered);
    barrier->pending_bytes += bytes;
    barrier->pending_arrivals--;
    end_phase_if_due(barrier);
}

void tl_emu_barrier_arrive(void *at, int bytes)
{
    arrive(find(at, tl_emu_cluster_rank(), TL_EMU_CALLER), bytes, TL_EMU_CALLER);
}

void tl_emu_barrier_arrive_at(void *at, int block)
{
    arrive(find(at, block, TL_EMU_CALLER), 0, TL_EMU_CALLER);
}

void tl_emu_barrier_wait(int line, void *at, int parity, int may_give_up)
{
    tl_emu_mbarrier *barrier = find(at, tl_emu_cluster_rank(), TL_EMU_CALLER);
    if (parity != 0 && parity != 1)
        tl_emu_misuse(TL_EMU_CALLER, "a parity is 0 or 1, not %d", parity);
    barrier->may_give_up = may_give_up;
    while (barrier->phase % 2 == parity) {
        barrier->sleepers++;
        if (!tl_emu_sleep(barrier, "an mbarrier", line))
            continue;
        barrier->sleepers--;
        if (barrier->pending_loads) {
            tl_emu_tma_deliver(barrier);
            continue;
        }
        if (!tl_emu_gave_up() && !tl_emu_has_defect(TL_EMU_BAD_BARRIER))
            tl_emu_report(CUDA_SUCCESS, "kernel %s gives up its wait in line %d",
                          tl_emu_the_grid()->kernel->name, line);
        tl_emu_give_up();
        return;
    }
    tl_emu_order_acquire(tl_emu_running(), &barrier->released);
}

tl_emu_mbarrier *tl_emu_barrier_add_load(void *at, int block, const void *caller)
{
    tl_emu_mbarrier *barrier = find(at, block, caller);
    tl_emu_shared_check_fenced(barrier->offset, BYTES, tl_emu_running(), 1, caller);
    barrier->pending_loads++;
    return barrier;
}

tl_emu_stamp tl_emu_barrier_end_load(tl_emu_mbarrier *barrier, size_t bytes)
{
    int actor = TL_EMU_FIRST_LOADER + (int)(barrier - barriers);
    tl_emu_stamp span = barrier->gathered.seen[actor] = tl_emu_order_span(actor);
    barrier->pending_loads--;
    barrier->pending_bytes -= (int)bytes;
    if (!barrier->pending_arrivals && barrier->pending_bytes < (barrier->pending_loads > 0))
        tl_emu_misuse(NULL, "the mbarrier at byte %zu expected fewer bytes than its loads bring",
                      barrier->offset);
    end_phase_if_due(barrier);
    return span;
}

const void *tl_emu_barrier_to_rouse(void)
{
    for (int giving_up = 0; giving_up < 2; giving_up++)
        for (const tl_emu_mbarrier *b = barriers; b < barriers + barrier_count; b++)
            if (b->sleepers && (giving_up ? b->may_give_up : b->pending_loads))
                return b;
    return NULL;
}
