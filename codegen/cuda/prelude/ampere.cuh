// The pieces of the prelude that hold PTX for sm_80 and later. See prelude.c for the format.

//: TL_SHARED_MEMORY
// No kernel has static shared memory, so this starts a block's share, at a multiple of 1024.
#define TL_SHARED_MEMORY(name) extern __shared__ __align__(1024) unsigned char name[]

//: tl_format TL_F16 TL_BF16 TL_TF32 TL_S8_S8 TL_S8_U8 TL_U8_S8 TL_U8_U8
enum tl_format { TL_F16, TL_BF16, TL_TF32, TL_S8_S8, TL_S8_U8, TL_U8_S8, TL_U8_U8 };

//: tl_f16_to_f32
TL_INLINE float tl_f16_to_f32(unsigned short half)
{
    float single;
    asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(half));
    return single;
}

//: tl_f32_to_f16
TL_INLINE unsigned short tl_f32_to_f16(float single)
{
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(single));
    return half;
}

//: tl_f32_to_tf32
// To nearest, with ties away from zero.
TL_INLINE unsigned tl_f32_to_tf32(float single)
{
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(single));
    return bits;
}

//: tl_pack
template <tl_format FORMAT> TL_INLINE unsigned tl_pack(float low, float high)
{
    static_assert(FORMAT != TL_TF32, "only 16-bit floats come in pairs");
    unsigned pair;
    if constexpr (FORMAT == TL_F16)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

//: tl_max_nan
// NaN wins, and +0 is above -0.
TL_INLINE float tl_max_nan(float a, float b)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

//: tl_min_nan
TL_INLINE float tl_min_nan(float a, float b)
{
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

//: tl_exp2
// Within 2 ULPs, and zero in place of a subnormal.
TL_INLINE float tl_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

//: tl_copy_async
// Unless valid, it reads nothing and writes zeros. Only a copy of 16 bytes can pass by the L1 cache.
template <int BYTES> TL_INLINE void tl_copy_async(void *shared, const void *global, bool valid)
{
    unsigned to = tl_shared_address(shared), read = valid ? BYTES : 0;
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :: "r"(to), "l"(global), "r"(read) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                     :: "r"(to), "l"(global), "n"(BYTES), "r"(read) : "memory");
}

//: tl_copy_commit
TL_INLINE void tl_copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

//: tl_copy_wait
// Waits for all but the last N groups of this thread's copies.
template <int N> TL_INLINE void tl_copy_wait()
{
    asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory");
}

//: tl_ldmatrix
// Loads COUNT 8x8 matrices of 16-bit elements. Lane 8j + i points at row i of matrix j.
template <int COUNT, bool TRANS> TL_INLINE tl_vec<unsigned, COUNT> tl_ldmatrix(const void *row)
{
    static_assert(COUNT == 2 || COUNT == 4, "ldmatrix loads two or four matrices");
    tl_vec<unsigned, COUNT> v;
    unsigned from = tl_shared_address(row), *r = v.at;
    if constexpr (COUNT == 2 && !TRANS)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1]) : "r"(from) : "memory");
    else if constexpr (COUNT == 2)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1]) : "r"(from) : "memory");
    else if constexpr (!TRANS)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(from) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(from) : "memory");
    return v;
}

//: tl_mma
#define TL_MMA(shape, type) \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 " \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// d += a b for a warp's 16x8 tile.
template <tl_format FORMAT> TL_INLINE void tl_mma(float *d, const unsigned *a, const unsigned *b)
{
    if constexpr (FORMAT == TL_F16)
        TL_MMA("m16n8k16", "f16");
    else if constexpr (FORMAT == TL_BF16)
        TL_MMA("m16n8k16", "bf16");
    else
        TL_MMA("m16n8k8", "tf32");
}

#define TL_INTEGER_MMA(types) \
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." types ".s32 " \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// The same for bytes, whose sums wrap.
template <tl_format FORMAT> TL_INLINE void tl_mma(int *d, const unsigned *a, const unsigned *b)
{
    if constexpr (FORMAT == TL_S8_S8)
        TL_INTEGER_MMA("s8.s8");
    else if constexpr (FORMAT == TL_S8_U8)
        TL_INTEGER_MMA("s8.u8");
    else if constexpr (FORMAT == TL_U8_S8)
        TL_INTEGER_MMA("u8.s8");
    else
        TL_INTEGER_MMA("u8.u8");
}
