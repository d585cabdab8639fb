// The pieces of the prelude that a host compiler can build too. See prelude.c for the format.

//: TL_INLINE
#define TL_INLINE __device__ __forceinline__

//: tl_opaque
// What the compiler derives from a thread's number it recomputes freely, even inside a main loop.
TL_INLINE int tl_opaque(int value)
{
    asm volatile("" : "+r"(value));
    return value;
}

//: tl_min
template <class T> TL_INLINE T tl_min(T a, T b) { return b < a ? b : a; }

//: tl_max
template <class T> TL_INLINE T tl_max(T a, T b) { return a < b ? b : a; }

//: tl_floordiv
template <class T> TL_INLINE T tl_floordiv(T a, T b) { return a / b - (a % b < 0); }

//: tl_floormod
template <class T> TL_INLINE T tl_floormod(T a, T b) { return a % b + (a % b < 0) * b; }

//: tl_shuffle64
TL_INLINE long long tl_shuffle64(long long value, int distance)
{
    unsigned low = __shfl_xor_sync(0xffffffffu, (unsigned)value, distance);
    unsigned high = __shfl_xor_sync(0xffffffffu, (unsigned)(value >> 32), distance);
    return (long long)((unsigned long long)high << 32 | low);
}

//: tl_vec
// N elements that are loaded or stored by one instruction.
template <class T, int N> struct alignas(sizeof(T) * N) tl_vec { T at[N]; };

//: tl_load
template <int N, class T> TL_INLINE tl_vec<T, N> tl_load(const T *from)
{
    return *(const tl_vec<T, N> *)from;
}

//: tl_store
template <int N, class T> TL_INLINE void tl_store(T *to, tl_vec<T, N> elements)
{
    *(tl_vec<T, N> *)to = elements;
}

//: tl_spread
template <int N, class T> TL_INLINE void tl_spread(T *to, tl_vec<T, N> elements)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        to[i] = elements.at[i];
}

//: tl_shared_address
TL_INLINE unsigned tl_shared_address(const void *shared)
{
    return (unsigned)__cvta_generic_to_shared(shared);
}

//: tl_descriptor
// A wgmma operand with the 128-byte swizzle, that starts some chunks of 16 bytes into a tile. Apart
// from those, all is constant, which keeps a main loop short.
TL_INLINE unsigned long long tl_descriptor(const void *tile, int chunks, int lbo_bytes)
{
    unsigned low = (tl_shared_address(tile) & 0x3ffff) >> 4 | (lbo_bytes & 0x3ffff) >> 4 << 16;
    unsigned high = 1024 >> 4 | 1 << 30;
    return (unsigned long long)high << 32 | (low + chunks);
}
