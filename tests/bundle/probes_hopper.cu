/* As probes_ampere.cu, for the functions that need sm_90a. */

enum { BARRIER_AT = 40960 };

/* Two warps hand one buffer back and forth, so both barriers go through both parities. */
extern "C" __global__ void __launch_bounds__(64) barrier(const unsigned *in, unsigned *out, int)
{
    TL_SHARED_MEMORY(shared);
    unsigned char *full = shared + BARRIER_AT, *empty = full + 8;
    unsigned lane = threadIdx.x % 32, *words = (unsigned *)shared;
    if (threadIdx.x == 0) {
        tl_barrier_init(full, 32);
        tl_barrier_init(empty, 32);
        tl_barrier_init_fence();
    }
    __syncthreads();
    for (int i = 0; i < 5; i++) {
        if (threadIdx.x < 32) {
            tl_barrier_wait(empty, i % 2 ^ 1);
            words[lane] = in[32 * i + lane];
            tl_barrier_arrive(full);
        } else {
            tl_barrier_wait(full, i % 2);
            out[32 * i + lane] = words[31 - lane];
            tl_barrier_arrive(empty);
        }
    }
}

/* The first warpgroup's registers go to the other two. */
extern "C" __global__ void __launch_bounds__(384, 1) registers(const unsigned *in, unsigned *out, int)
{
    if (threadIdx.x < 128) {
        tl_registers_release<40>();
    } else {
        tl_registers_claim<232>();
        out[threadIdx.x] = in[threadIdx.x];
    }
}

/* ---- TMA. Boxes reach past the end of every dimension, and before the start of one. ---- */

extern "C" __global__ void __launch_bounds__(32)
    tma_load(const unsigned *, unsigned *out, int rank, const __grid_constant__ tl_tensor_map map, int bytes)
{
    TL_SHARED_MEMORY(shared);
    void *full = shared + BARRIER_AT;
    if (threadIdx.x == 0) {
        tl_barrier_init(full, 1);
        tl_barrier_init_fence();
        tl_barrier_expect(full, bytes);
        switch (rank) {
        case 1: tl_tma_copy<0>(shared, &map, full, 16); break;
        case 2: tl_tma_load(shared, &map, full, 16, -1); break;
        case 3: tl_tma_load(shared, &map, full, 16, -1, 2); break;
        case 4: tl_tma_load(shared, &map, full, 16, -1, 2, 1); break;
        case 5: tl_tma_load(shared, &map, full, 16, -1, 2, 1, 1); break;
        }
    }
    __syncwarp();
    tl_barrier_wait(full, 0);
    for (int i = threadIdx.x; i < bytes / 4; i += 32)
        out[i] = ((unsigned *)shared)[i];
}

/* Block 0 copies a box into both, once each has said that it is ready. */
extern "C" __global__ void __launch_bounds__(128) TL_CLUSTER
    cluster(const unsigned *, unsigned *out, int, const __grid_constant__ tl_tensor_map map, int bytes)
{
    TL_SHARED_MEMORY(shared);
    unsigned char *full = shared + BARRIER_AT, *empty = full + 8;
    if (threadIdx.x == 0) {
        tl_barrier_init(full, 1);
        tl_barrier_init(empty, 2);
        tl_barrier_init_fence();
    }
    tl_cluster_barrier();
    tl_await_earlier();
    if (threadIdx.x == 0) {
        tl_barrier_expect(full, bytes);
        tl_barrier_arrive_at(empty, 0);
    }
    if (threadIdx.x == 0 && blockIdx.x == 0) {
        tl_barrier_wait(empty, 0);
        tl_tma_multicast(shared, &map, full, 16, -1);
    }
    tl_barrier_wait(full, 0);
    for (int i = threadIdx.x; i < bytes / 4; i += 128)
        out[blockIdx.x * bytes / 4 + i] = ((unsigned *)shared)[i];
    tl_cluster_barrier();
}

/* stmatrix fills a box, and TMA stores it over the end of each dimension. */
extern "C" __global__ void __launch_bounds__(32)
    tma_store(const unsigned *in, unsigned *, int rank, const __grid_constant__ tl_tensor_map map, int bytes)
{
    TL_SHARED_MEMORY(shared);
    const int lane = threadIdx.x;
    for (int i = 0; i < bytes / 512; i++)
        tl_stmatrix(shared + i / 4 * 2048 + lane % 16 * 128 + i % 4 * 32 + lane / 16 * 16, in + 128 * i + 4 * lane);
    tl_async_fence();
    __syncwarp();
    if (lane)
        return;
    switch (rank) {
    case 2: tl_tma_store(shared, &map, 16, 1); break;
    case 3: tl_tma_store(shared, &map, 16, 1, 2); break;
    case 4: tl_tma_store(shared, &map, 16, 1, 2, 1); break;
    case 5: tl_tma_store(shared, &map, 16, 1, 2, 1, 1); break;
    }
    tl_tma_store_wait<0>();
}

/* ---- wgmma, on operands that ordinary stores put there: A, and then B at 8192 ---- */

enum { K_MAJOR, MN_MAJOR, REGISTERS };

template <int LAYOUT> TL_INLINE unsigned long long operand(const unsigned char *tile, int step)
{
    return LAYOUT == MN_MAJOR ? tl_descriptor(tile, 128 * step, 8192)
                              : tl_descriptor(tile, 2 * step, 16);
}

/* The first of the four steps overwrites the accumulators. */
template <tl_format FORMAT, int N, int A, int B, class Sum = float>
TL_INLINE void product(const unsigned char *shared, Sum *out)
{
    Sum d[N / 2];
#pragma unroll
    for (int i = 0; i < N / 2; i++)
        d[i] = 1000;
    unsigned a[16];
#pragma unroll
    for (int i = 0; i < 16; i++)
        a[i] = ((const unsigned *)shared)[128 * i + threadIdx.x];
    tl_pin<16>(a);
    tl_pin<N / 2>(d);
    tl_wgmma_fence();
#pragma unroll
    for (int step = 0; step < 4; step++) {
        if constexpr (A == REGISTERS)
            tl_wgmma_registers<FORMAT, N, B>(d, a + 4 * step, operand<B>(shared + 8192, step), step);
        else
            tl_wgmma<FORMAT, N, A, B>(d, operand<A>(shared, step), operand<B>(shared + 8192, step), step);
    }
    tl_wgmma_commit();
    tl_wgmma_wait<0>();
    tl_pin<N / 2>(d);
#pragma unroll
    for (int i = 0; i < N / 2; i++)
        out[threadIdx.x * (N / 2) + i] = d[i] + 0; // no sign of zero is promised
}

extern "C" __global__ void __launch_bounds__(128) wgmma(const unsigned *in, float *out, int form)
{
    TL_SHARED_MEMORY(shared);
    for (int i = 4 * threadIdx.x; i < BARRIER_AT / 4; i += 512)
        tl_store<4>((unsigned *)shared + i, tl_load<4>(in + i));
    tl_async_fence();
    __syncthreads();
    switch (form) {
    case 0: return product<TL_BF16, 64, K_MAJOR, K_MAJOR>(shared, out);
    case 1: return product<TL_BF16, 128, MN_MAJOR, K_MAJOR>(shared, out);
    case 2: return product<TL_BF16, 256, K_MAJOR, MN_MAJOR>(shared, out);
    case 3: return product<TL_F16, 128, MN_MAJOR, MN_MAJOR>(shared, out);
    case 4: return product<TL_F16, 256, K_MAJOR, K_MAJOR>(shared, out);
    case 5: return product<TL_BF16, 128, REGISTERS, MN_MAJOR>(shared, out);
    case 6: return product<TL_F16, 64, REGISTERS, K_MAJOR>(shared, out);
    case 7: return product<TL_S8_S8, 64, K_MAJOR, K_MAJOR>(shared, (int *)out);
    case 8: return product<TL_S8_U8, 64, REGISTERS, K_MAJOR>(shared, (int *)out);
    case 9: return product<TL_U8_S8, 128, K_MAJOR, K_MAJOR>(shared, (int *)out);
    case 10: return product<TL_U8_U8, 64, K_MAJOR, K_MAJOR>(shared, (int *)out);
    }
}
