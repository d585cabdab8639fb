/* What a kernel compiled for the host and the stand-in driver know of each other. This is read as C
 * and as C++, and includes nothing, so that kernels compile quickly. */
#ifndef TL_STANDIN_ABI_H
#define TL_STANDIN_ABI_H

#ifdef __cplusplus
#define TL_EMU_API extern "C" __attribute__((visibility("default")))
#else
#define TL_EMU_API __attribute__((visibility("default")))
#endif

typedef struct tl_emu_parameter {
    unsigned bytes;
    int is_pointer;
} tl_emu_parameter;

typedef struct tl_emu_kernel {
    const char *name;
    int max_threads;
    int cluster_blocks;
    int parameter_count;
    const tl_emu_parameter *parameters;
    void (*invoke)(void *const *arguments);
} tl_emu_kernel;

typedef struct tl_emu_dim {
    unsigned x, y, z;
} tl_emu_dim;

typedef enum tl_emu_matrix_format {
    TL_EMU_MATRIX_F16,
    TL_EMU_MATRIX_BF16,
    TL_EMU_MATRIX_TF32,
    TL_EMU_MATRIX_S8_S8,
    TL_EMU_MATRIX_S8_U8,
    TL_EMU_MATRIX_U8_S8,
    TL_EMU_MATRIX_U8_U8
} tl_emu_matrix_format;

/* What all the threads of a wgmma must agree on. It has no padding. */
typedef struct tl_emu_product {
    unsigned long long a, b; /* descriptors; a is 0 if that operand is in registers */
    tl_emu_matrix_format format;
    int width;
    short trans_a, trans_b;
    int accumulates;
} tl_emu_product;

/* These never change while a thread lives, so a kernel may keep them in registers. */
TL_EMU_API tl_emu_dim tl_emu_thread_index(void) __attribute__((const));
TL_EMU_API int tl_emu_lane(void) __attribute__((const));
TL_EMU_API tl_emu_dim tl_emu_block_index(void) __attribute__((const));
TL_EMU_API tl_emu_dim tl_emu_block_size(void) __attribute__((const));
TL_EMU_API tl_emu_dim tl_emu_grid_size(void) __attribute__((const));
TL_EMU_API unsigned char *tl_emu_shared_memory(void) __attribute__((const));

/* Meeting points. `line` tells one from another. */
TL_EMU_API void tl_emu_barrier(int line);
TL_EMU_API void tl_emu_cluster_barrier(int line);
TL_EMU_API void tl_emu_sync_warp(int line, unsigned mask);
TL_EMU_API unsigned long long tl_emu_shuffle(int line, unsigned mask, unsigned long long bits,
                                             unsigned lane);
TL_EMU_API void tl_emu_set_registers(int line, int count, int grows);

TL_EMU_API unsigned tl_emu_shared_address(const void *shared);

TL_EMU_API float tl_emu_f16_to_f32(unsigned short bits) __attribute__((const));
TL_EMU_API unsigned short tl_emu_narrow(tl_emu_matrix_format format, float x)
    __attribute__((const));

/* The models of the prelude's functions. */
TL_EMU_API void tl_emu_copy_async(void *shared, const void *global, int bytes, int valid);
TL_EMU_API void tl_emu_copy_commit(void);
TL_EMU_API void tl_emu_copy_wait(int keep);

TL_EMU_API void tl_emu_ldmatrix(int line, unsigned *to, const void *row, int count, int trans);
TL_EMU_API void tl_emu_stmatrix(int line, void *row, const unsigned *from);
TL_EMU_API void tl_emu_mma(int line, tl_emu_matrix_format format, void *d, const unsigned *a,
                           const unsigned *b);

TL_EMU_API void tl_emu_await_earlier(void);

TL_EMU_API void tl_emu_async_fence(void);
TL_EMU_API void tl_emu_barrier_init(void *at, int count);
TL_EMU_API void tl_emu_barrier_arrive(void *at, int bytes);
TL_EMU_API void tl_emu_barrier_arrive_at(void *at, int block);
TL_EMU_API void tl_emu_barrier_wait(int line, void *at, int parity, int may_give_up);

TL_EMU_API void tl_emu_tma_load(void *shared, const void *map, void *barrier, int rank,
                                const int *start, int is_multicast);
TL_EMU_API void tl_emu_tma_store(const void *shared, const void *map, int rank, const int *start);
TL_EMU_API void tl_emu_tma_store_wait(int keep);

TL_EMU_API void tl_emu_wgmma(int line, const tl_emu_product *product, void *d, const unsigned *a);
TL_EMU_API void tl_emu_wgmma_fence(int line);
TL_EMU_API void tl_emu_wgmma_commit(int line);
TL_EMU_API void tl_emu_wgmma_wait(int line, int keep);

/* Checked mode. `caller` is a return address in the kernel. */
TL_EMU_API void tl_emu_check_read(const void *at, unsigned long bytes, const void *caller);
TL_EMU_API void tl_emu_check_write(const void *at, unsigned long bytes, const void *caller);
TL_EMU_API void tl_emu_misaligned(const void *at, unsigned alignment, const void *caller);
TL_EMU_API void tl_emu_bad_index(const void *caller);

#endif
