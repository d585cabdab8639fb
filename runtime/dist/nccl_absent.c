/* Takes the place of runtime/cuda/nccl.c in a build without NCCL's header. */
#include "runtime/cuda.h"

#if !TENLO_WITH_NCCL

#pragma GCC diagnostic ignored "-Wunused-parameter"

tl_status tl_nccl_open(tl_communicator *c)
{
    return tl_fail(TL_ERR_UNSUPPORTED, "this build has no collectives on GPUs: they need the CUDA "
                                       "toolkit, nccl.h and -DTENLO_WITH_NCCL=ON");
}

void tl_nccl_close(struct tl_nccl *nccl)
{
}

tl_status tl_nccl_alloc(struct tl_nccl *nccl, size_t bytes, void **memory, void **handle)
{
    return tl_nccl_open(NULL);
}

void tl_nccl_free(struct tl_nccl *nccl, void *memory, void *handle)
{
}

#endif
