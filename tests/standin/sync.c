/* Barriers, shuffles, and the block's pool of registers. */
#include "block.h"

enum { REGISTER_FILE = 65536, REGISTER_STEP = 8, MAX_REGISTERS = 256 };

/* In registers a thread. */
static struct {
    int held[TL_EMU_MAX_WARPGROUPS], spare[TL_EMU_MAX_CLUSTER];
} pool;

void tl_emu_sync_block(void)
{
    /* ptxas gives a kernel that uses setmaxnreg what its launch bound allows, or its largest claim
     * if that is less, in which case no claim waits. */
    int share = REGISTER_FILE / tl_emu_the_grid()->kernel->max_threads & -REGISTER_STEP;
    for (int i = 0; i < TL_EMU_MAX_WARPGROUPS; i++)
        pool.held[i] = share < MAX_REGISTERS ? share : MAX_REGISTERS;
    for (int i = 0; i < TL_EMU_MAX_CLUSTER; i++)
        pool.spare[i] = 0;
}

/* ---- Barriers ---- */

static void order_party(tl_emu_party party)
{
    if (party.count == tl_emu_thread_count()) {
        tl_emu_order_barrier();
        return;
    }
    tl_emu_clock all = {0};
    for (int i = 0; i < party.count; i++)
        tl_emu_order_release(party.first + i, &all);
    for (int i = 0; i < party.count; i++)
        tl_emu_order_acquire(party.first + i, &all);
}

void tl_emu_barrier(int line)
{
    tl_emu_meet(TL_EMU_BY_BLOCK, "a barrier", line, NULL, order_party);
}

void tl_emu_cluster_barrier(int line)
{
    tl_emu_meet(TL_EMU_BY_CLUSTER, "a cluster's barrier", line, NULL, order_party);
}

static void need_whole_warp(unsigned mask, const void *caller)
{
    if (mask != UINT32_MAX)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, caller, "a mask of part of a warp is not modelled");
}

void tl_emu_sync_warp(int line, unsigned mask)
{
    need_whole_warp(mask, TL_EMU_CALLER);
    tl_emu_meet(TL_EMU_BY_WARP, "a __syncwarp", line, NULL, order_party);
}

/* ---- Shuffles, which order no memory ---- */

typedef struct shuffle {
    unsigned long long given, received;
    int from;
} shuffle;

static void exchange(tl_emu_party warp)
{
    for (int lane = 0; lane < warp.count; lane++) {
        shuffle *own = warp.operands[lane];
        if (own->from >= warp.count)
            tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, NULL,
                        "lane %d shuffles with lane %d, but its warp has only %d", lane, own->from,
                        warp.count);
        own->received = ((const shuffle *)warp.operands[own->from])->given;
    }
}

unsigned long long tl_emu_shuffle(int line, unsigned mask, unsigned long long bits, unsigned lane)
{
    need_whole_warp(mask, TL_EMU_CALLER);
    shuffle own = {.given = bits, .from = (int)(lane % TL_EMU_WARP)};
    tl_emu_meet(TL_EMU_BY_WARP, "a shuffle", line, &own, exchange);
    return own.received;
}

/* ---- setmaxnreg ---- */

void tl_emu_set_registers(int line, int count, int grows)
{
    static const char what[] = "a setmaxnreg";
    tl_emu_meet(TL_EMU_BY_WARPGROUP, what, line, NULL, NULL);
    int *held = &pool.held[tl_emu_running() / TL_EMU_WARPGROUP],
        *spare = &pool.spare[tl_emu_cluster_rank()];
    if (!grows && count > *held)
        tl_emu_misuse(TL_EMU_CALLER, "it has %d registers, and cannot shrink to %d", *held, count);
    while (count - *held > *spare)
        tl_emu_sleep(&pool, "a claim for more registers than are free", line);
    if (count != *held) {
        *spare -= count - *held;
        *held = count;
        tl_emu_wake(&pool);
    }
}
