/* Compiles CUDA C with NVRTC, which is loaded on first use. */
#ifndef TL_DRIVER_NVRTC_H
#define TL_DRIVER_NVRTC_H

#include "support/arena.h"

/* Both results live in the arena. Both raise on failure. */
const void *tl_nvrtc_cubin(tl_arena *arena, const char *source, const char *arch);
const char *tl_nvrtc_ptx(tl_arena *arena, const char *source, const char *arch);

#endif
