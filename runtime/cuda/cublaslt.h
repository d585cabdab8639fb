/* The launches that cuBLASLt carries out. It is loaded when a program first has one. */
#ifndef TL_RUNTIME_CUDA_CUBLASLT_H
#define TL_RUNTIME_CUDA_CUBLASLT_H

#include "runtime/program.h"

typedef struct tl_cublaslt tl_cublaslt;

/* All three need the program's context to be current. */

/* Leaves NULL for a program without such launches. Close it even after a failure. */
tl_status tl_cublaslt_open(const tl_program *program, tl_cublaslt **library);
void tl_cublaslt_close(tl_cublaslt *library);

/* Queues a kernel that has a product, and that has tasks. It may be captured. */
tl_status tl_cublaslt_queue(const tl_cublaslt *library, int kernel, const int64_t *sizes,
                            void *const *arguments, void *stream);

#endif
