/* The CUDA side of the runtime. In a build without CUDA, whatever can fail says so. */
#ifndef TL_RUNTIME_CUDA_H
#define TL_RUNTIME_CUDA_H

#include "runtime/program.h"

/* These use the GPU of the thread's current context, or else the first. */
tl_status tl_cuda_alloc(size_t bytes, void **memory);
void tl_cuda_free(void *memory);
tl_status tl_cuda_copy(void *to, const void *from, size_t bytes, bool to_device);
tl_status tl_cuda_clear(void *memory, size_t bytes);
tl_status tl_cuda_wait(void *stream);
/* The failure of a run on that stream whose check did not hold, once. It may wait. */
tl_status tl_cuda_take_fault(void *stream);

/* Sets program->cuda, which binds the program to that GPU. */
tl_status tl_cuda_load(tl_program *program);
/* Waits for the GPU, then frees all that the program and its frames hold there. */
void tl_cuda_unload(tl_program *program);

/* Runs one of the setup launches to its end. */
tl_status tl_cuda_setup(const tl_program *program, const tl_call *call, tl_frame *frame,
                        int launch);
/* Checks the ports of a call whose sizes have been checked, and queues it. */
tl_status tl_cuda_run(const tl_program *program, const tl_call *call, tl_frame *frame);

/* ---- NCCL ---- */

struct tl_nccl;

/* Every rank calls it. It may set c->nccl even if it fails. */
tl_status tl_nccl_open(tl_communicator *c);
void tl_nccl_close(struct tl_nccl *nccl);

/* The handle is NULL if NCCL skipped the registration. */
tl_status tl_nccl_alloc(struct tl_nccl *nccl, size_t bytes, void **memory, void **handle);
void tl_nccl_free(struct tl_nccl *nccl, void *memory, void *handle);

#endif
