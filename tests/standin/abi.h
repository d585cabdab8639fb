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
    int parameter_count;
    const tl_emu_parameter *parameters;
    void (*invoke)(void *const *arguments);
} tl_emu_kernel;

typedef struct tl_emu_dim {
    unsigned x, y, z;
} tl_emu_dim;

/* These never change while a thread lives, so a kernel may keep them in registers. */
TL_EMU_API tl_emu_dim tl_emu_thread_index(void) __attribute__((const));
TL_EMU_API tl_emu_dim tl_emu_block_index(void) __attribute__((const));
TL_EMU_API tl_emu_dim tl_emu_block_size(void) __attribute__((const));
TL_EMU_API tl_emu_dim tl_emu_grid_size(void) __attribute__((const));
TL_EMU_API unsigned char *tl_emu_shared_memory(void) __attribute__((const));

/* Meeting points. `line` tells one from another. */
TL_EMU_API void tl_emu_barrier(int line);
TL_EMU_API unsigned long long tl_emu_shuffle_xor(int line, unsigned mask, unsigned long long bits,
                                                 int distance);

TL_EMU_API float tl_emu_f16_to_f32(unsigned short bits) __attribute__((const));
TL_EMU_API unsigned short tl_emu_f32_to_f16(float x) __attribute__((const));

/* Checked mode. `caller` is a return address in the kernel. */
TL_EMU_API void tl_emu_check_read(const void *at, unsigned long bytes, const void *caller);
TL_EMU_API void tl_emu_check_write(const void *at, unsigned long bytes, const void *caller);
TL_EMU_API void tl_emu_misaligned(const void *at, unsigned alignment, const void *caller);
TL_EMU_API void tl_emu_bad_index(const void *caller);

#endif
