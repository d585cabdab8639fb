/* Compiles CUDA C with NVRTC, which is loaded on first use. */
#ifndef TL_DRIVER_NVRTC_H
#define TL_DRIVER_NVRTC_H

#include "support/arena.h"
#include "support/library.h"

typedef struct tl_nvrtc_result {
    const void *cubin;
    size_t cubin_bytes;
    const char *ptx;
    const char *log; /* warnings, and each kernel's registers, stack and spills */
} tl_nvrtc_result;

/* Results live in the arena. All three raise on failure. */
tl_nvrtc_result tl_nvrtc_compile(tl_arena *arena, const char *source, const char *arch);
const void *tl_nvrtc_cubin(tl_arena *arena, const char *source, const char *arch);
const char *tl_nvrtc_ptx(tl_arena *arena, const char *source, const char *arch);

/* A function of NVRTC, by which to find that library. Raises if there is none. */
tl_function *tl_nvrtc_landmark(tl_arena *arena);

#endif
