/* Makes CUDA C valid C++ for the host. It stands in for CUDA's built-ins and, through twins.h, for
 * the part of the prelude that holds PTX. */
#ifndef TL_STANDIN_SHIM_H
#define TL_STANDIN_SHIM_H

#include "abi.h"

typedef decltype(sizeof 0) size_t;

#define __global__
#define __device__
/* GCC does not check a struct that is passed straight between memory and a call. */
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __grid_constant__
#define __builtin_assume(condition) ((condition) ? (void)0 : __builtin_trap())
/* The host compiler would take this as leave to move accesses across a barrier. */
#define __restrict__

#define threadIdx tl_emu_thread_index()
#define blockIdx tl_emu_block_index()
#define blockDim tl_emu_block_size()
#define gridDim tl_emu_grid_size()

#define __cvta_generic_to_shared tl_emu_shared_address

#include "twins.h"

/* ---- Bits ---- */

#define TL_EMU_BIT_CAST(name, To, From)                                                            \
    static inline To name(From x)                                                                  \
    {                                                                                              \
        return __builtin_bit_cast(To, x);                                                          \
    }
TL_EMU_BIT_CAST(__float_as_int, int, float)
TL_EMU_BIT_CAST(__float_as_uint, unsigned, float)
TL_EMU_BIT_CAST(__int_as_float, float, int)
TL_EMU_BIT_CAST(__uint_as_float, float, unsigned)
TL_EMU_BIT_CAST(__double_as_longlong, long long, double)
TL_EMU_BIT_CAST(__longlong_as_double, double, long long)

/* ---- Meeting points ---- */

/* Overloads, as in CUDA, so that narrow integers are promoted in the same way. */
#define TL_EMU_SHUFFLE(Type, Bits)                                                                 \
    static inline Type __shfl_sync(unsigned mask, Type x, int lane, int line = __builtin_LINE())   \
    {                                                                                              \
        Bits bits = tl_emu_shuffle(line, mask, __builtin_bit_cast(Bits, x), lane);                 \
        return __builtin_bit_cast(Type, bits);                                                     \
    }                                                                                              \
    static inline Type __shfl_xor_sync(unsigned mask, Type x, int distance,                        \
                                       int line = __builtin_LINE())                                \
    {                                                                                              \
        return __shfl_sync(mask, x, tl_emu_lane() ^ distance, line);                               \
    }
TL_EMU_SHUFFLE(int, unsigned)
TL_EMU_SHUFFLE(unsigned, unsigned)
TL_EMU_SHUFFLE(float, unsigned)
TL_EMU_SHUFFLE(long long, unsigned long long)
TL_EMU_SHUFFLE(unsigned long long, unsigned long long)
TL_EMU_SHUFFLE(double, unsigned long long)

#define __syncthreads() tl_emu_barrier(__LINE__)

static inline void __syncwarp(unsigned mask = ~0U, int line = __builtin_LINE())
{
    tl_emu_sync_warp(line, mask);
}

/* ---- Maths, from the host's C library. Its header is slow to parse. ---- */

#define TL_EMU_UNARY(name)                                                                         \
    extern "C" double name(double) noexcept;                                                       \
    extern "C" float name##f(float) noexcept;
#define TL_EMU_BINARY(name)                                                                        \
    extern "C" double name(double, double) noexcept;                                               \
    extern "C" float name##f(float, float) noexcept;

// clang-format off
TL_EMU_UNARY(sin)   TL_EMU_UNARY(cos)   TL_EMU_UNARY(tan)   TL_EMU_UNARY(asin)  TL_EMU_UNARY(acos)
TL_EMU_UNARY(atan)  TL_EMU_UNARY(sinh)  TL_EMU_UNARY(cosh)  TL_EMU_UNARY(tanh)  TL_EMU_UNARY(asinh)
TL_EMU_UNARY(acosh) TL_EMU_UNARY(atanh) TL_EMU_UNARY(exp)   TL_EMU_UNARY(exp2)  TL_EMU_UNARY(expm1)
TL_EMU_UNARY(log)   TL_EMU_UNARY(log2)  TL_EMU_UNARY(log10) TL_EMU_UNARY(log1p) TL_EMU_UNARY(erf)
TL_EMU_UNARY(erfc)  TL_EMU_UNARY(sqrt)  TL_EMU_UNARY(cbrt)  TL_EMU_UNARY(fabs)  TL_EMU_UNARY(floor)
TL_EMU_UNARY(ceil)  TL_EMU_UNARY(trunc) TL_EMU_UNARY(round) TL_EMU_UNARY(rint)
TL_EMU_UNARY(nearbyint) TL_EMU_UNARY(lgamma) TL_EMU_UNARY(tgamma)
TL_EMU_BINARY(pow)  TL_EMU_BINARY(fmod) TL_EMU_BINARY(atan2) TL_EMU_BINARY(hypot)
TL_EMU_BINARY(fmin) TL_EMU_BINARY(fmax) TL_EMU_BINARY(copysign)
    // clang-format on

    extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;

static inline double rsqrt(double x)
{
    return 1 / sqrt(x);
}

static inline float rsqrtf(float x)
{
    return rsqrt(x);
}

/* ---- The table of kernels, which the driver appends to the source ---- */

template <class Type> constexpr tl_emu_parameter tl_emu_describe = {sizeof(Type), false};
template <class Type> constexpr tl_emu_parameter tl_emu_describe<Type *> = {sizeof(Type *), true};

template <auto kernel> struct tl_emu_entry;

template <class... Types, void (*kernel)(Types...)> struct tl_emu_entry<kernel> {
    static constexpr tl_emu_parameter parameters[sizeof...(Types) + 1] = {
        tl_emu_describe<Types>...};

    /* A braced list is evaluated from left to right, which a call's arguments are not. */
    struct call {
        call(Types... arguments)
        {
            kernel(arguments...);
        }
    };

    __attribute__((no_sanitize("thread", "alignment"))) static void invoke(void *const *arguments)
    {
        call{Types(*(Types *)*arguments++)...};
    }

    static constexpr tl_emu_kernel row(const char *name, int max_threads, int cluster_blocks)
    {
        return {name, max_threads, cluster_blocks, sizeof...(Types), parameters, invoke};
    }
};

#endif
