/* Runs a kernel: blocks or clusters one after another, and the threads of a block as fibers. */
#ifndef TL_STANDIN_GRID_H
#define TL_STANDIN_GRID_H

#include "object.h"

enum {
    TL_EMU_STACK_BYTES = 256 << 10,
    TL_EMU_MAX_PARAMETERS = 4096 /* as many pointers as fit the limit of 32764 bytes */
};

/* Set in a pointer argument that is not device memory, so that any use of it faults. */
#define TL_EMU_POISON ((uintptr_t)1 << 63)

typedef struct tl_emu_grid {
    const tl_emu_object *object;
    const tl_emu_kernel *kernel;
    tl_emu_dim blocks, threads;
    unsigned shared_bytes;
    bool starts_early;      /* before the kernel before it has ended */
    void *const *arguments; /* pointers among them already point to the real bytes */
    /* By parameter: the buffer that it points into, or NULL. */
    const tl_emu_buffer *const *buffers;
} tl_emu_grid;

CUresult tl_emu_run_grid(const tl_emu_grid *grid);

#endif
