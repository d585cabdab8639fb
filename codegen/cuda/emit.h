/* Finished kernels as CUDA C. */
#ifndef TL_CODEGEN_CUDA_EMIT_H
#define TL_CODEGEN_CUDA_EMIT_H

#include "ir/core/node.h"

/* One file that needs no header. Kernel i is the extern "C" function names[i], which takes its
 * parameters as pointers aligned to 16 bytes and then every symbol as a long long. It is launched
 * with one block per task, and with the kernel's shared bytes as dynamic shared memory. */
const char *tl_cuda_source(tl_ir *ir, tl_list kernels, const char *const *names, int symbol_count);

#endif
