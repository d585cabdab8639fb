/* A small kernel for each function of the prelude that needs sm_80. Each writes its registers or its
 * shared memory out as they are, so a difference from the model shows what the hardware did. */

extern "C" __global__ void __launch_bounds__(32) alignment(const unsigned *, unsigned *out, int)
{
    TL_SHARED_MEMORY(shared);
    volatile unsigned *own = out + threadIdx.x; // or the compiler would trust the declaration
    *own = tl_shared_address(shared);
    *own = *own % 1024;
}

/* Most numbers are moved into the range of f16, and some lie halfway between two results. */
extern "C" __global__ void __launch_bounds__(1024) convert(const unsigned *in, unsigned *out, int)
{
    const unsigned i = threadIdx.x, half_step = i & 8 ? 0x8000 : 0x1000;
    unsigned bits = in[i];
    if (i & 3)
        bits = (bits & 0x8fffffff) + 0x38000000;
    if (i & 4)
        bits = bits & -half_step | half_step;
    float x = __uint_as_float(bits), y = __uint_as_float(in[i + 1024]);
    float widened = tl_f16_to_f32(in[i]);
    out[i] = widened == widened ? __float_as_uint(widened) : 0;
    out[1024 + i] = tl_f32_to_f16(x);
    out[2048 + i] = tl_f32_to_tf32(x);
    out[3072 + i] = tl_pack<TL_F16>(x, y);
    out[4096 + i] = tl_pack<TL_BF16>(x, y);
}

/* Each pair of some special values, and whole powers of two from below the normal range to above. */
extern "C" __global__ void __launch_bounds__(512) maths(const unsigned *, unsigned *out, int)
{
    const unsigned i = threadIdx.x;
    const unsigned specials[] = {0, 1u << 31, 1, 0x3f800000, 0xc0000000, 0x7f800000, 0xff800000, 0x7fc00000};
    float x = __uint_as_float(specials[i % 8]), y = __uint_as_float(specials[i / 8 % 8]);
    float results[] = {tl_max_nan(x, y), tl_min_nan(x, y), tl_exp2((int)i - 256)};
    for (int j = 0; j < 3; j++)
        out[512 * j + i] = results[j] == results[j] ? __float_as_uint(results[j]) : 2;
}

extern "C" __global__ void __launch_bounds__(32) shuffle(const unsigned *in, unsigned *out, int)
{
    ((long long *)out)[threadIdx.x] = tl_shuffle64(((const long long *)in)[threadIdx.x], 5);
    out[64 + threadIdx.x] = __shfl_sync(0xffffffffu, in[threadIdx.x], 7);
}

/* Two groups, read one at a time. Every third copy is not valid, and has a null source. */
template <int BYTES> TL_INLINE void copy_twice(unsigned *shared, const unsigned *in, unsigned *out)
{
    const int WORDS = BYTES / 4, first = threadIdx.x * WORDS, second = first + 32 * WORDS;
    const bool valid = threadIdx.x % 3;
    for (int i = 0; i < WORDS; i++)
        shared[first + i] = 1;
    tl_copy_async<BYTES>(shared + first, valid ? in + first : nullptr, valid);
    tl_copy_commit();
    tl_copy_async<BYTES>(shared + second, in + second, true);
    tl_copy_commit();
    tl_copy_wait<1>();
    tl_store<WORDS>(out + first, tl_load<WORDS>(shared + first));
    tl_copy_wait<0>();
    tl_store<WORDS>(out + second, tl_load<WORDS>(shared + second));
}

extern "C" __global__ void __launch_bounds__(32) copy(const unsigned *in, unsigned *out, int bytes)
{
    TL_SHARED_MEMORY(shared);
    switch (bytes) {
    case 4: return copy_twice<4>((unsigned *)shared, in, out);
    case 8: return copy_twice<8>((unsigned *)shared, in, out);
    case 16: return copy_twice<16>((unsigned *)shared, in, out);
    }
}

extern "C" __global__ void __launch_bounds__(32) ldmatrix(const unsigned *in, unsigned *out, int form)
{
    TL_SHARED_MEMORY(shared);
    tl_store<4>((unsigned *)shared + 4 * threadIdx.x, tl_load<4>(in + 4 * threadIdx.x));
    __syncwarp();
    const void *row = shared + 16 * (threadIdx.x * 5 % 32);
    out += 4 * threadIdx.x;
    switch (form) {
    case 0: return tl_store<2>(out, tl_ldmatrix<2, false>(row));
    case 1: return tl_store<2>(out, tl_ldmatrix<2, true>(row));
    case 2: return tl_store<4>(out, tl_ldmatrix<4, false>(row));
    case 3: return tl_store<4>(out, tl_ldmatrix<4, true>(row));
    }
}

extern "C" __global__ void __launch_bounds__(32) mma(const unsigned *in, unsigned *out, int format)
{
    auto a = tl_load<4>(in + 4 * threadIdx.x);
    auto b = tl_load<2>(in + 128 + 2 * threadIdx.x);
    tl_vec<float, 4> d = {{1000, 2000, 3000, 4000}};
    switch (format) {
    case TL_F16: tl_mma<TL_F16>(d.at, a.at, b.at); break;
    case TL_BF16: tl_mma<TL_BF16>(d.at, a.at, b.at); break;
    case TL_TF32: tl_mma<TL_TF32>(d.at, a.at, b.at); break;
    }
    tl_store<4>((float *)out + 4 * threadIdx.x, d);
}

extern "C" __global__ void __launch_bounds__(32) mma_bytes(const unsigned *in, unsigned *out, int form)
{
    auto a = tl_load<4>(in + 4 * threadIdx.x);
    auto b = tl_load<2>(in + 128 + 2 * threadIdx.x);
    tl_vec<int, 4> d = {{1000, 2000, 0x7fffffff, -0x7fffffff}}; // some of which wrap
    switch (form) {
    case 0: tl_mma<TL_S8_S8>(d.at, a.at, b.at); break;
    case 1: tl_mma<TL_S8_U8>(d.at, a.at, b.at); break;
    case 2: tl_mma<TL_U8_S8>(d.at, a.at, b.at); break;
    case 3: tl_mma<TL_U8_U8>(d.at, a.at, b.at); break;
    }
    tl_store<4>((int *)out + 4 * threadIdx.x, d);
}
