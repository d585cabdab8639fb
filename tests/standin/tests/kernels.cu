/* Kernels for kernel_test.c. Most take (in, out, n), where n plants a fault or is a size. */

struct alignas(16) f32x4 {
    float at[4];
};

/* out = 2 * in + 1, over vectors that start n elements into the input. */
extern "C" __global__ void __launch_bounds__(64) scale(const float *in, float *out, long long n)
{
    int i = 4 * (blockIdx.x * 64 + threadIdx.x);
    f32x4 v = *(const f32x4 *)(in + i + n);
#pragma unroll
    for (int j = 0; j < 4; j++)
        v.at[j] = fmaf(v.at[j], 2, 1);
    *(f32x4 *)(out + i) = v;
}

extern "C" __global__ void __launch_bounds__(64) shift(const float *in, float *out, long long n)
{
    *(f32x4 *)(out + 4 * threadIdx.x + n) = *(const f32x4 *)in;
}

/* Each block sums 64 elements. With n = 1 the barrier is missing; with n = 2, lane 5's shuffles. */
extern "C" __global__ void __launch_bounds__(64) sum(const float *in, float *out, long long n)
{
    TL_SHARED_MEMORY(bytes);
    float *partial = (float *)bytes, x = in[blockIdx.x * 64 + threadIdx.x];
    if (n != 2 || threadIdx.x != 5)
        for (int distance = 16; distance; distance /= 2)
            x += __shfl_xor_sync(0xffffffffu, x, distance);
    if (threadIdx.x % 32 == 0)
        partial[threadIdx.x / 32] = x;
    if (n != 1)
        __syncthreads();
    if (threadIdx.x == 0)
        out[blockIdx.x] = partial[0] + partial[1];
}

/* Adds two mirrored tiles, staged in the same place. With n = 1 the refill comes too early. */
extern "C" __global__ void __launch_bounds__(64) restage(const float *in, float *out, long long n)
{
    TL_SHARED_MEMORY(bytes);
    float *tile = (float *)bytes, total = 0;
    for (int step = 0; step < 2; step++) {
        tile[threadIdx.x] = in[64 * step + threadIdx.x];
        __syncthreads();
        total += tile[63 - threadIdx.x];
        if (n != 1)
            __syncthreads();
    }
    out[threadIdx.x] = total;
}

/* Neighbouring bytes belong to different threads, unless n = 1 makes pairs share one. */
extern "C" __global__ void __launch_bounds__(64) narrow(const float *in, float *out, long long n)
{
    TL_SHARED_MEMORY(bytes);
    bytes[threadIdx.x >> n] = (unsigned char)in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = bytes[63 - threadIdx.x];
}

/* Only the first warp reaches the barrier. With n = 1 the second waits at another. */
extern "C" __global__ void __launch_bounds__(64) diverge(const float *in, float *out, long long n)
{
    if (threadIdx.x < 32)
        __syncthreads();
    else if (n == 1)
        __syncthreads();
}

extern "C" __global__ void __launch_bounds__(64) overlap(const float *in, float *out, long long n)
{
    out[(blockIdx.x * 64 + threadIdx.x) % n] = 1;
}

extern "C" __global__ void __launch_bounds__(64) divide(const float *in, float *out, long long n)
{
    out[threadIdx.x] = 1000 / n;
}

extern "C" __global__ void __launch_bounds__(64) pick(const float *in, float *out, long long n)
{
    float local[2] = {in[0], in[1]};
    out[threadIdx.x] = local[n];
}

extern "C" __global__ void __launch_bounds__(64) unstaged(const float *in, float *out, long long n)
{
    TL_SHARED_MEMORY(bytes);
    out[blockIdx.x] = *(float *)bytes;
    *(float *)bytes = 1;
}

extern "C" __global__ void __launch_bounds__(64) maths(const float *in, float *out, long long n)
{
    out[0] = expf(in[1]);
    out[1] = erff(in[1]);
    out[2] = lgamma((double)in[5]);
    out[3] = __uint_as_float(__float_as_uint(in[3]) ^ 0x80000000u);
    out[4] = __longlong_as_double(__double_as_longlong(in[3]) + (1LL << 52));
}

extern "C" __global__ void halve(const float *in, unsigned short *bits, float *out)
{
    bits[threadIdx.x] = tl_f32_to_f16(in[threadIdx.x]);
    out[threadIdx.x] = tl_f16_to_f32(bits[threadIdx.x]);
}
