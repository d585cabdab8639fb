/* CUDA C compiled for the host. */
#ifndef TL_STANDIN_OBJECT_H
#define TL_STANDIN_OBJECT_H

#include "driver.h"

#include <limits.h>

typedef struct tl_emu_object {
    void *library;
    const tl_emu_kernel *kernels; /* ends with a row that has no name */
    bool checked;
    char source_path[PATH_MAX];
} tl_emu_object;

/* Compiles the source, unless the cache has it, and loads the result. */
CUresult tl_emu_object_open(tl_emu_object *object, const char *source);
void tl_emu_object_close(tl_emu_object *object);

/* The source line of an instruction, or 0. In an inlined function, that of the outermost call. */
int tl_emu_object_line(const tl_emu_object *object, const void *instruction);

/* Prints a line of the source, and where to find it, on standard error. */
void tl_emu_object_quote(const tl_emu_object *object, int line);

#endif
