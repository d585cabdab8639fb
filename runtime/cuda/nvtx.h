/* What the runtime tells a profiler or compute-sanitizer, through NVTX. CUDA must be initialised
 * first. Without such a tool, nothing happens. */
#ifndef TL_RUNTIME_CUDA_NVTX_H
#define TL_RUNTIME_CUDA_NVTX_H

#include <stdbool.h>
#include <stddef.h>

bool tl_nvtx_has_tool(void);

/* A range on the calling thread. */
void tl_nvtx_push(const char *name);
void tl_nvtx_pop(void);

/* Says that the work queued next on a stream fills some memory. The sanitizer's initcheck misses
 * what TMA writes, as it may in a library's kernel, and would report each later read. */
void tl_nvtx_mark_written(void *stream, const void *memory, size_t bytes);

#endif
