/* Products by mma.sync for tensor_core_test.c, which puts the prelude and the list of faults first.
 * A is m x k and B is k x n, and neither is transposed unless a kernel says so. */

typedef unsigned short half;

/* ---- mma.sync, fed by cp.async: 64x64 tiles in steps of 32, over three stages ---- */

/* Each warp has 16 rows. Rows of both tiles are padded by 16 bytes. */
extern "C" __global__ void __launch_bounds__(128)
    ampere(const half *a, const half *b, float *c, int m, int n, int k, int planted)
{
    const int fault = FAULT(planted), STAGES = 3, STAGE = 64 * 40 + 32 * 72;
    TL_SHARED_MEMORY(shared);
    int thread = threadIdx.x, warp = thread / 32, lane = thread % 32;
    int top = blockIdx.x / (n / 64) * 64, left = blockIdx.x % (n / 64) * 64, steps = (k + 31) / 32;

    auto fetch = [&](int step) __attribute__((always_inline)) {
        half *as = (half *)shared + step % STAGES * STAGE, *bs = as + 64 * 40;
        for (int i = thread; step < steps && i < 256; i += 128) {
            int row = top + i / 4, depth = 32 * step + i % 4 * 8;
            tl_copy_async<16>(as + i / 4 * 40 + i % 4 * 8 + (fault == COPY_MISALIGNED ? 4 : 0),
                              a + row * k + depth, fault == NO_MASK || (row < m && depth < k));
            depth = 32 * step + i / 8;
            tl_copy_async<16>(bs + i / 8 * 72 + i % 8 * 8, b + depth * n + left + i % 8 * 8, depth < k);
        }
        if (step < steps || fault != NO_EMPTY_COMMIT)
            tl_copy_commit();
    };

    float d[8][4] = {};
    fetch(0);
    fetch(1);
    for (int step = 0; step < steps; step++) {
        if (fault == LAX_COPY_WAIT)
            tl_copy_wait<2>();
        else
            tl_copy_wait<1>();
        if (fault == EARLY_REFILL)
            fetch(step + 2);
        if (fault != NO_BARRIER)
            __syncthreads();
        if (fault != EARLY_REFILL)
            fetch(step + 2);
        const half *as = (half *)shared + step % STAGES * STAGE, *bs = as + 64 * 40;
#pragma unroll
        for (int depth = 0; depth < 32; depth += 16) {
            auto x = tl_ldmatrix<4, false>(as + (16 * warp + lane % 16) * 40 + depth + lane / 16 * 8);
#pragma unroll
            for (int j = 0; j < 8; j += 2) {
                auto y = tl_ldmatrix<4, true>(bs + (depth + lane % 16) * 72 + 8 * j + lane / 16 * 8);
                if (fault != LANE_SKIPS || lane != 5)
                    tl_mma<TL_BF16>(d[j], x.at, y.at);
                tl_mma<TL_BF16>(d[j + 1], x.at, y.at + 2);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < 32; i++) {
        int row = top + 16 * warp + lane / 4 + (i & 2) * 4;
        if (row < m)
            c[row * n + left + i / 4 * 8 + lane % 4 * 2 + i % 2] = d[i / 4][i % 4];
    }
}

/* ---- One warp's 16x8 tile, 16 deep, from floats. B is staged as [n][k]. ---- */

TL_INLINE void store_fragment(float *c, const float *d)
{
    for (int r = 0; r < 4; r++)
        c[(threadIdx.x / 4 + r / 2 * 8) * 8 + threadIdx.x % 4 * 2 + r % 2] = d[r];
}

extern "C" __global__ void __launch_bounds__(32)
    warp_f16(const float *a, const float *b, float *c, int planted)
{
    TL_SHARED_MEMORY(shared);
    half *as = (half *)shared, *bs = as + 256;
    int lane = threadIdx.x;
    for (int i = lane; i < 128; i += 32) {
        ((unsigned *)as)[i] = tl_pack<TL_F16>(a[2 * i], a[2 * i + 1]);
        bs[i] = tl_f32_to_f16(b[i % 16 * 8 + i / 16]);
    }
    if (FAULT(planted) != NO_BARRIER)
        __syncwarp();
    float d[4] = {};
    auto x = tl_ldmatrix<4, false>(as + lane % 16 * 16 + lane / 16 * 8);
    auto y = tl_ldmatrix<2, false>(bs + lane % 8 * 16 + lane / 8 % 2 * 8);
    tl_mma<TL_F16>(d, x.at, y.at);
    store_fragment(c, d);
}

extern "C" __global__ void __launch_bounds__(32)
    warp_tf32(const float *a, const float *b, float *c, int)
{
    int g = threadIdx.x / 4, t = threadIdx.x % 4;
    float d[4] = {};
    for (int depth = 0; depth < 16; depth += 8) {
        unsigned x[4], y[2];
        for (int r = 0; r < 4; r++)
            x[r] = tl_f32_to_tf32(a[(g + r % 2 * 8) * 16 + depth + t + r / 2 * 4]);
        for (int r = 0; r < 2; r++)
            y[r] = tl_f32_to_tf32(b[(depth + t + 4 * r) * 8 + g]);
        tl_mma<TL_TF32>(d, x, y);
    }
    store_fragment(c, d);
}
