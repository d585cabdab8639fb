// The pieces of the prelude that hold PTX for sm_90a. See prelude.c for the format.

//: tl_async_fence
// Lets wgmma and TMA see what this thread has stored in shared memory. A barrier must follow.
TL_INLINE void tl_async_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

//: tl_barrier_init
// A barrier is 8 bytes of shared memory. A phase ends after `count` arrivals and the bytes expected.
TL_INLINE void tl_barrier_init(void *barrier, int count)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :: "r"(tl_shared_address(barrier)), "r"(count) : "memory");
}

//: tl_barrier_init_fence
TL_INLINE void tl_barrier_init_fence()
{
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    tl_async_fence();
}

//: tl_barrier_arrive
TL_INLINE void tl_barrier_arrive(void *barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                 :: "r"(tl_shared_address(barrier)) : "memory");
}

//: tl_barrier_arrive_at
// At the barrier that has the same place in one of the cluster's blocks.
TL_INLINE void tl_barrier_arrive_at(void *barrier, int block)
{
    asm volatile("{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1; "
                 "mbarrier.arrive.shared::cluster.b64 _, [at]; }"
                 :: "r"(tl_shared_address(barrier)), "r"(block) : "memory");
}

//: TL_CLUSTER
#define TL_CLUSTER __cluster_dims__(2, 1, 1)

//: tl_cluster_barrier
TL_INLINE void tl_cluster_barrier()
{
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

//: tl_await_earlier
// Waits for the kernel before this one and its stores, and lets the blocks of the next one start.
TL_INLINE void tl_await_earlier()
{
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

//: tl_barrier_expect
// Arrives, and makes the phase wait for that many more bytes from TMA.
TL_INLINE void tl_barrier_expect(void *barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(tl_shared_address(barrier)), "r"(bytes) : "memory");
}

//: tl_barrier_wait
TL_INLINE bool tl_barrier_try(void *barrier, int parity)
{
    unsigned over;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; "
                 "selp.b32 %0, 1, 0, p; }"
                 : "=r"(over) : "r"(tl_shared_address(barrier)), "r"(parity) : "memory");
    return over;
}

// Waits for the end of the phase of that parity. After about 15 seconds it ends the kernel, by a store
// to address 0: a trap would keep ptxas from using uniform registers, or make it serialise wgmma.
// That ruins the host's context, so a self-test returns instead, after about a quarter of a second. Time
// is counted in the ticks that the thread sees, so that a long preemption costs only one.
TL_INLINE void tl_barrier_wait(void *barrier, int parity)
{
#ifdef TL_SELF_TEST
    const int tick_bits = 26, faults = false;
#else
    const int tick_bits = 32, faults = true;
#endif
    unsigned ticks = 0;
#pragma unroll 1
    while (!tl_barrier_try(barrier, parity)) {
        unsigned long long nanoseconds;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
        ticks += ((unsigned)(nanoseconds >> tick_bits) ^ ticks) & 1;
        if (ticks > 4 && faults)
            asm volatile("st.global.u32 [%0], 0;" :: "l"(0ll));
        if (ticks > 4)
            break;
    }
}

//: tl_tensor_map
// Made by cuTensorMapEncodeTiled. A kernel takes it as a const __grid_constant__ parameter.
struct alignas(128) tl_tensor_map { unsigned long long opaque[16]; };

//: tl_tma_copy
#define TL_TMA_COPY(rank, multicast, coordinates, mask, ...) \
    asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.tile" \
                 ".mbarrier::complete_tx::bytes" multicast " [%0], [%1, {" coordinates "}], [%2]" mask ";" \
                 :: "r"(tl_shared_address(shared)), "l"(map), "r"(tl_shared_address(barrier)), \
                    "h"((unsigned short)BLOCKS), __VA_ARGS__ : "memory")
#define TL_TMA_LOAD(rank, coordinates, ...) \
    if constexpr (BLOCKS) \
        TL_TMA_COPY(rank, ".multicast::cluster", coordinates, ", %3", __VA_ARGS__); \
    else \
        TL_TMA_COPY(rank, "", coordinates, "", __VA_ARGS__)

// BLOCKS has a bit for each block of the cluster that gets the box, or is 0 for this block alone.
template <int BLOCKS, class... Ints>
TL_INLINE void tl_tma_copy(void *shared, const tl_tensor_map *map, void *barrier, Ints... start)
{
    const int RANK = sizeof...(start), c[5] = {(int)start...};
    if constexpr (RANK == 1) {
        TL_TMA_LOAD("1d", "%4", "r"(c[0]));
    } else if constexpr (RANK == 2) {
        TL_TMA_LOAD("2d", "%4, %5", "r"(c[0]), "r"(c[1]));
    } else if constexpr (RANK == 3) {
        TL_TMA_LOAD("3d", "%4, %5, %6", "r"(c[0]), "r"(c[1]), "r"(c[2]));
    } else if constexpr (RANK == 4) {
        TL_TMA_LOAD("4d", "%4, %5, %6, %7", "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]));
    } else {
        TL_TMA_LOAD("5d", "%4, %5, %6, %7, %8",
                    "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]));
    }
}

//: tl_tma_load
// Loads the box that starts at the given element, innermost coordinate first. What lies outside the
// tensor is zero, and counts towards the barrier's bytes.
#define tl_tma_load tl_tma_copy<0>

//: tl_tma_multicast
// The same into both blocks of a cluster, at the same places in each.
#define tl_tma_multicast tl_tma_copy<3>

//: tl_tma_store
#define TL_TMA_STORE(rank, coordinates, ...) \
    asm volatile("cp.async.bulk.tensor." rank ".global.shared::cta.tile.bulk_group " \
                 "[%1, {" coordinates "}], [%0]; cp.async.bulk.commit_group;" \
                 :: "r"(tl_shared_address(shared)), "l"(map), __VA_ARGS__ : "memory")

// The reverse of tl_tma_load. What lies outside the tensor is left out.
template <class... Ints>
TL_INLINE void tl_tma_store(const void *shared, const tl_tensor_map *map, Ints... start)
{
    const int RANK = sizeof...(start), c[5] = {(int)start...};
    if constexpr (RANK == 2)
        TL_TMA_STORE("2d", "%2, %3", "r"(c[0]), "r"(c[1]));
    else if constexpr (RANK == 3)
        TL_TMA_STORE("3d", "%2, %3, %4", "r"(c[0]), "r"(c[1]), "r"(c[2]));
    else if constexpr (RANK == 4)
        TL_TMA_STORE("4d", "%2, %3, %4, %5", "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]));
    else
        TL_TMA_STORE("5d", "%2, %3, %4, %5, %6",
                     "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]));
}

//: tl_tma_store_wait
// Waits until all but this thread's last N stores have read their shared memory.
template <int N> TL_INLINE void tl_tma_store_wait()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(N) : "memory");
}

//: tl_stmatrix
// The reverse of tl_ldmatrix<4, false>, into a tile with the 128-byte swizzle.
TL_INLINE void tl_stmatrix(void *row, const unsigned *r)
{
    unsigned to = tl_shared_address(row);
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(to ^ (to >> 3 & 0x70)), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
                 : "memory");
}

//: tl_wgmma_fence
TL_INLINE void tl_wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

//: tl_wgmma_commit
TL_INLINE void tl_wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

//: tl_wgmma_wait
template <int N> TL_INLINE void tl_wgmma_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(N) : "memory");
}

//: tl_pin
// Keeps the compiler from moving uses of a wgmma's registers across this point.
template <int COUNT> TL_INLINE void tl_pin(float *d)
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+f"(d[i]) :: "memory");
}

template <int COUNT, class Integer> TL_INLINE void tl_pin(Integer *a)
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+r"(a[i]) :: "memory");
}

//: tl_registers_release
// A whole warpgroup shrinks to N registers a thread. Give the kernel __launch_bounds__(threads, 1):
// without the 1, ptxas drops this and the claim from a kernel that needs few registers (C7508).
template <int N> TL_INLINE void tl_registers_release()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(N));
}

//: tl_registers_claim
// A whole warpgroup grows to N registers a thread, once others of its block have released enough.
template <int N> TL_INLINE void tl_registers_claim()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(N));
}
