/* Compiles CUDA C with NVRTC, which is loaded on first use. */
#ifndef TL_DRIVER_NVRTC_H
#define TL_DRIVER_NVRTC_H

#include "support/arena.h"

typedef struct tl_nvrtc_result {
    const void *cubin;
    const char *ptx;
    const char *log; /* warnings, and each kernel's registers, stack and spills */
} tl_nvrtc_result;

/* Results live in the arena. All three raise on failure. */
tl_nvrtc_result tl_nvrtc_compile(tl_arena *arena, const char *source, const char *arch);
const void *tl_nvrtc_cubin(tl_arena *arena, const char *source, const char *arch);
const char *tl_nvrtc_ptx(tl_arena *arena, const char *source, const char *arch);

#endif
