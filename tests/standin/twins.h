/* A twin of each function of the prelude that holds PTX. Most hand over to a model in the driver.
 * Those at which threads meet take their line as a last, default argument. */
#ifndef TL_STANDIN_TWINS_H
#define TL_STANDIN_TWINS_H

#define TL_TWIN static __forceinline__
#define TL_LINE int line = __builtin_LINE()

template <class T, int N> struct tl_vec;

#define TL_SHARED_MEMORY(name) unsigned char *const name = tl_emu_shared_memory()

typedef tl_emu_matrix_format tl_format;
constexpr tl_format TL_F16 = TL_EMU_MATRIX_F16, TL_BF16 = TL_EMU_MATRIX_BF16,
                    TL_TF32 = TL_EMU_MATRIX_TF32, TL_S8_S8 = TL_EMU_MATRIX_S8_S8,
                    TL_S8_U8 = TL_EMU_MATRIX_S8_U8, TL_U8_S8 = TL_EMU_MATRIX_U8_S8,
                    TL_U8_U8 = TL_EMU_MATRIX_U8_U8;

/* ---- Conversions ---- */

#define tl_f16_to_f32 tl_emu_f16_to_f32
#define tl_f32_to_f16(single) tl_emu_narrow(TL_F16, single)

TL_TWIN unsigned tl_f32_to_tf32(float single)
{
    unsigned bits = __builtin_bit_cast(unsigned, single);
    return (__builtin_isfinite(single) ? bits + 0x1000 : bits) & ~0x1fffU;
}

template <tl_format FORMAT> TL_TWIN unsigned tl_pack(float low, float high)
{
    return (unsigned)tl_emu_narrow(FORMAT, high) << 16 | tl_emu_narrow(FORMAT, low);
}

/* ---- sm_80 ---- */

TL_TWIN float tl_max_nan(float a, float b)
{
    return a != a || b != b ? a + b : a < b || (a == b && __builtin_signbit(a)) ? b : a;
}

TL_TWIN float tl_min_nan(float a, float b)
{
    return -tl_max_nan(-a, -b);
}

TL_TWIN float tl_exp2(float x)
{
    return x < -126 ? 0 : __builtin_exp2f(x);
}

#define tl_copy_commit tl_emu_copy_commit

template <int BYTES> TL_TWIN void tl_copy_async(void *shared, const void *global, bool valid)
{
    tl_emu_copy_async(shared, global, BYTES, valid);
}

template <int N> TL_TWIN void tl_copy_wait()
{
    tl_emu_copy_wait(N);
}

template <int COUNT, bool TRANS>
TL_TWIN tl_vec<unsigned, COUNT> tl_ldmatrix(const void *row, TL_LINE)
{
    tl_vec<unsigned, COUNT> registers;
    tl_emu_ldmatrix(line, registers.at, row, COUNT, TRANS);
    return registers;
}

template <tl_format FORMAT>
TL_TWIN void tl_mma(void *d, const unsigned *a, const unsigned *b, TL_LINE)
{
    tl_emu_mma(line, FORMAT, d, a, b);
}

/* ---- sm_90a ---- */

#define tl_async_fence tl_emu_async_fence
#define tl_barrier_init tl_emu_barrier_init
#define tl_barrier_init_fence tl_emu_async_fence
#define tl_barrier_arrive(...) tl_emu_barrier_arrive(__VA_ARGS__, 0)
#define tl_barrier_expect tl_emu_barrier_arrive
#define tl_barrier_arrive_at tl_emu_barrier_arrive_at
#define tl_cluster_barrier() tl_emu_cluster_barrier(__LINE__)
#define tl_await_earlier tl_emu_await_earlier
#define TL_CLUSTER /* which the driver finds in the text */

/* The source defines TL_SELF_TEST only after this file was read. Undefined, it is spelt as itself.
 */
#define TL_EMU_SPELL(...) #__VA_ARGS__
#define TL_EMU_EXPAND(...) TL_EMU_SPELL(__VA_ARGS__)
#define tl_barrier_wait(...)                                                                       \
    tl_emu_barrier_wait(__LINE__, __VA_ARGS__, TL_EMU_EXPAND(TL_SELF_TEST)[0] != 'T')

/* Aligned less than the real one, as a launch's copy of its arguments is. */
struct tl_tensor_map {
    unsigned long long opaque[16];
};

#define tl_tma_load tl_tma_copy<0>
#define tl_tma_multicast tl_tma_copy<3>

template <int BLOCKS, class... Ints>
TL_TWIN void tl_tma_copy(void *shared, const tl_tensor_map *map, void *barrier, Ints... start)
{
    const int coordinates[] = {(int)start...};
    tl_emu_tma_load(shared, map, barrier, sizeof...(start), coordinates, BLOCKS);
}

template <class... Ints>
TL_TWIN void tl_tma_store(const void *shared, const tl_tensor_map *map, Ints... start)
{
    const int coordinates[] = {(int)start...};
    tl_emu_tma_store(shared, map, sizeof...(start), coordinates);
}

template <int N> TL_TWIN void tl_tma_store_wait()
{
    tl_emu_tma_store_wait(N);
}

#define tl_stmatrix(...) tl_emu_stmatrix(__LINE__, __VA_ARGS__)

template <tl_format FORMAT, int N, int TRANS_A, int TRANS_B>
TL_TWIN void tl_wgmma(void *d, unsigned long long a, unsigned long long b, bool accumulate, TL_LINE)
{
    tl_emu_product product = {a, b, FORMAT, N, TRANS_A, TRANS_B, accumulate};
    tl_emu_wgmma(line, &product, d, nullptr);
}

template <tl_format FORMAT, int N, int TRANS_B>
TL_TWIN void tl_wgmma_registers(void *d, const unsigned *a, unsigned long long b, bool accumulate,
                                TL_LINE)
{
    tl_emu_product product = {0, b, FORMAT, N, false, TRANS_B, accumulate};
    tl_emu_wgmma(line, &product, d, a);
}

#define tl_wgmma_fence() tl_emu_wgmma_fence(__LINE__)
#define tl_wgmma_commit() tl_emu_wgmma_commit(__LINE__)

template <int N> TL_TWIN void tl_wgmma_wait(TL_LINE)
{
    tl_emu_wgmma_wait(line, N);
}

template <int COUNT> TL_TWIN void tl_pin(void *)
{
}

template <int N> TL_TWIN void tl_registers_release(TL_LINE)
{
    tl_emu_set_registers(line, N, false);
}

template <int N> TL_TWIN void tl_registers_claim(TL_LINE)
{
    tl_emu_set_registers(line, N, true);
}

#endif
