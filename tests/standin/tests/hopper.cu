/* Products by wgmma for tensor_core_test.c, which puts the prelude and the list of faults first. */

/* ---- wgmma, fed by TMA: persistent blocks of a producer and two consumers ---- */

/* Tiles are 128x256, in steps of 64. C is bf16. */
extern "C" __global__ void __launch_bounds__(384, 1)
    hopper(const __grid_constant__ tl_tensor_map a, const __grid_constant__ tl_tensor_map b,
           unsigned *c, int m, int n, int k, int planted)
{
    const int fault = FAULT(planted), STAGES = 3, BOX = 8192, STAGE = 6 * BOX;
    TL_SHARED_MEMORY(shared);
    unsigned long long *full = (unsigned long long *)(shared + STAGES * STAGE);
    unsigned long long *empty = full + STAGES;
    int group = threadIdx.x / 128, thread = threadIdx.x % 128;
    int across = (n + 255) / 256, tiles = (m + 127) / 128 * across, steps = (k + 63) / 64;
    __builtin_assume(steps > 0);

    if (threadIdx.x == 0) {
        for (int s = 0; s < STAGES; s++) {
            tl_barrier_init(full + s, 1);
            tl_barrier_init(empty + s, fault == FEW_ARRIVALS ? 1 : 2);
        }
        if (fault != NO_INIT_FENCE)
            tl_barrier_init_fence();
    }
    if (fault != NO_BARRIER)
        __syncthreads();

    int i = 0;
    if (group == 0) {
        tl_registers_release<40>();
        for (int tile = blockIdx.x; thread == 0 && tile < tiles; tile += gridDim.x) {
            for (int step = 0; step < steps; step++, i++) {
                int s = i % STAGES;
                unsigned char *stage = shared + s * STAGE + (fault == BOX_MISALIGNED ? 128 : 0);
                if (fault != NO_EMPTY_WAIT)
                    tl_barrier_wait(empty + s, i / STAGES & 1 ^ (fault != WRONG_PARITY));
                tl_barrier_expect(full + s, STAGE + BOX * ((fault == MANY_BYTES) - (fault == FEW_BYTES)));
                tl_tma_load(stage, &a, full + s, 64 * step + (fault == ODD_START), tile / across * 128);
                for (int j = 0; j < 4; j++)
                    tl_tma_load(stage + (2 + j) * BOX, &b, full + s, tile % across * 256 + 64 * j, 64 * step);
            }
        }
        return;
    }

    if (fault == GREEDY_CLAIM)
        tl_registers_claim<240>();
    else
        tl_registers_claim<232>();
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        float d[128];
        for (int step = 0; step < steps; step++, i++) {
            int s = i % STAGES;
            unsigned char *stage = shared + s * STAGE;
            if (fault != NO_FULL_WAIT)
                tl_barrier_wait(full + s, i / STAGES & 1);
            tl_pin<128>(d);
            if (fault != NO_WGMMA_FENCE)
                tl_wgmma_fence();
#pragma unroll
            for (int j = 0; j < 4; j++) {
                unsigned long long x = tl_descriptor(stage + (group - 1) * BOX + 32 * j, 0, 16);
                unsigned long long y = tl_descriptor(stage + 2 * BOX, 128 * j, BOX);
                if (fault == WRONG_STRIDE)
                    y -= 64ull << 32;
                tl_wgmma<TL_BF16, 256, 0, 1>(d, x, y, step || j);
            }
            tl_wgmma_commit();
            if (fault == EARLY_RELEASE && thread == 0)
                tl_barrier_arrive(empty + s);
            if (fault == TOUCHED_ACCUMULATOR)
                d[3] = 1;
            tl_wgmma_wait<1>();
            if (fault != EARLY_RELEASE && step && thread == 0)
                tl_barrier_arrive(empty + (i - 1) % STAGES);
        }
        if (fault != NO_LAST_WAIT)
            tl_wgmma_wait<0>();
        tl_pin<128>(d);
        if (fault != EARLY_RELEASE && thread == 0)
            tl_barrier_arrive(empty + (i - 1) % STAGES);

#pragma unroll
        for (int j = 0; j < 128; j += 2) {
            int row = tile / across * 128 + (threadIdx.x - 128) / 32 * 16 + thread % 32 / 4 + (j & 2) * 4;
            int column = tile % across * 256 + j / 4 * 8 + thread % 4 * 2;
            if (row < m && column < n)
                c[(row * n + column) / 2] = tl_pack<TL_BF16>(d[j], d[j + 1]);
        }
    }
}

/* ---- One warpgroup's 64x64 tile, 64 deep, in the other layouts. B is stored as [n][k]. ---- */

/* A is stored as [k][m], or else the threads move it to another place first. */
template <bool TRANSPOSED>
TL_INLINE void one_tile(const tl_tensor_map *a, const tl_tensor_map *b, float *c, unsigned char *shared, int fault)
{
    unsigned char *moved = shared + 16384, *full = moved + 8192;
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    if (threadIdx.x == 0) {
        tl_barrier_init(full, 1);
        tl_barrier_init_fence();
        tl_barrier_expect(full, 16384);
        tl_tma_load(shared, a, full, 0, 0);
        tl_tma_load(shared + 8192, b, full, 0, 0);
    }
    __syncthreads();
    tl_barrier_wait(full, 0);
    for (int i = threadIdx.x; !TRANSPOSED && i < 2048; i += 128)
        ((unsigned *)moved)[i] = ((unsigned *)shared)[i];
    if (fault != NO_ASYNC_FENCE && fault != LATE_ASYNC_FENCE)
        tl_async_fence();
    __syncthreads();
    if (fault == LATE_ASYNC_FENCE)
        tl_async_fence();
    float d[32] = {};
    tl_pin<32>(d);
    tl_wgmma_fence();
#pragma unroll
    for (int j = 0; j < 4; j++) {
        unsigned long long y = tl_descriptor(shared + 8192, 2 * j, 16);
        if constexpr (TRANSPOSED)
            tl_wgmma<TL_BF16, 64, 1, 0>(d, tl_descriptor(shared + 2048 * j, 0, 8192), y, true);
        else
            tl_wgmma<TL_BF16, 64, 0, 0>(d, tl_descriptor(moved + 32 * j, 0, 16), y, true);
    }
    tl_wgmma_commit();
    tl_wgmma_wait<0>();
    tl_pin<32>(d);
#pragma unroll
    for (int i = 0; i < 32; i++)
        c[(16 * warp + lane / 4 + (i & 2) * 4) * 64 + i / 4 * 8 + lane % 4 * 2 + i % 2] = d[i];
}

extern "C" __global__ void __launch_bounds__(128)
    transposed(const __grid_constant__ tl_tensor_map a, const __grid_constant__ tl_tensor_map b, float *c)
{
    TL_SHARED_MEMORY(shared);
    one_tile<true>(&a, &b, c, shared, SOUND);
}

extern "C" __global__ void __launch_bounds__(128)
    moved(const __grid_constant__ tl_tensor_map a, const __grid_constant__ tl_tensor_map b, float *c, int planted)
{
    TL_SHARED_MEMORY(shared);
    one_tile<false>(&a, &b, c, shared, FAULT(planted));
}

/* ---- A warp copies B to C through two boxes, which TMA stores ---- */

extern "C" __global__ void __launch_bounds__(32)
    stored(const unsigned *b, const __grid_constant__ tl_tensor_map c, int planted)
{
    const int fault = FAULT(planted), lane = threadIdx.x;
    TL_SHARED_MEMORY(shared);
    for (int i = 0; i < 4; i++) {
        unsigned char *box = shared + i % 2 * 2048;
        if (lane == 0 && fault != NO_STORE_WAIT)
            tl_tma_store_wait<1>();
        __syncwarp();
        for (int j = 0; j < 4; j++) {
            unsigned words[4];
            for (int r = 0; r < 4; r++)
                words[r] = b[(16 * i + lane / 4 + r % 2 * 8) * 32 + 8 * j + r / 2 * 4 + lane % 4];
            tl_stmatrix(box + lane % 16 * 128 + 32 * j + lane / 16 * 16, words);
        }
        if (fault != NO_ASYNC_FENCE)
            tl_async_fence();
        if (fault != NO_BARRIER)
            __syncwarp();
        if (lane == 0)
            tl_tma_store(box, &c, 0, 16 * i);
    }
    if (fault != NO_LAST_WAIT)
        tl_tma_store_wait<0>();
}

/* ---- Two blocks take turns to copy a box of 8 rows into both, and each stores half of it ---- */

extern "C" __global__ void __launch_bounds__(128) TL_CLUSTER
    paired(const __grid_constant__ tl_tensor_map b, unsigned *c, int planted)
{
    const int fault = FAULT(planted), rank = blockIdx.x, TURNS = 8, BOX = 1024;
    TL_SHARED_MEMORY(shared);
    unsigned char *full = shared + BOX, *empty = full + 8;
    if (threadIdx.x == 0) {
        tl_barrier_init(full, 1);
        tl_barrier_init(empty, fault == LOCAL_RELEASE ? 32 : 64);
        tl_barrier_init_fence();
    }
    if (fault == NO_BARRIER)
        __syncthreads();
    else
        tl_cluster_barrier();
    if (fault != NO_EARLIER_WAIT)
        tl_await_earlier();
    for (int i = 0; i < TURNS && threadIdx.x == 32; i++) {
        tl_barrier_wait(empty, i % 2 ^ 1);
        tl_barrier_expect(full, BOX);
        if (i % 2 == rank || fault == BOTH_COPY)
            tl_tma_multicast(shared, &b, full, 0, 8 * i);
    }
    for (int i = 0; i < TURNS && threadIdx.x < 32; i++) {
        tl_barrier_wait(full, i % 2);
        for (int row = 4 * rank; row < 4 * rank + 4; row++)
            c[(8 * i + row) * 32 + threadIdx.x] = ((unsigned *)shared)[32 * row + (threadIdx.x ^ 4 * row)];
        for (int block = 0; block < 2; block++)
            if (fault != LOCAL_RELEASE || block == rank)
                tl_barrier_arrive_at(empty, block);
    }
    if (threadIdx.x == 32 && fault != NO_LAST_WAIT)
        tl_barrier_wait(empty, TURNS % 2 ^ 1);
}
