/* Takes the place of runtime/cuda/ in a build without CUDA. */
#include "runtime/cuda.h"

#if !TENLO_WITH_CUDA

static tl_status refuse(void)
{
    return tl_fail(TL_ERR_UNSUPPORTED,
                   "this build has no CUDA support: it needs the CUDA toolkit's headers and "
                   "-DTENLO_WITH_CUDA=ON");
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

tl_status tl_cuda_identify(tl_gpu_info *gpu)
{
    return refuse();
}

tl_status tl_cuda_alloc(size_t bytes, void **memory)
{
    return refuse();
}

void tl_cuda_free(void *memory)
{
}

tl_status tl_cuda_copy(void *to, const void *from, size_t bytes, bool to_device)
{
    return refuse();
}

tl_status tl_cuda_clear(void *memory, size_t bytes)
{
    return refuse();
}

tl_status tl_cuda_wait(void *stream)
{
    return refuse();
}

tl_status tl_cuda_take_fault(void *stream)
{
    return TL_OK;
}

tl_status tl_cublaslt_version(size_t *version)
{
    return refuse();
}

tl_status tl_cuda_load(tl_program *program)
{
    return refuse();
}

void tl_cuda_unload(tl_program *program)
{
}

tl_status tl_cuda_setup(const tl_program *program, const tl_call *call, tl_frame *frame, int launch)
{
    return refuse();
}

tl_status tl_cuda_run(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    return refuse();
}

#endif
