/* Device memory. */
#include "runtime/cuda.h"
#include "runtime/cuda/api.h"

static tl_status enter_current_gpu(bool *pushed)
{
    CUcontext context;
    tl_status status = tl_cuda_context(&context);
    return status ? status : tl_cuda_enter(context, pushed);
}

tl_status tl_cuda_alloc(size_t bytes, void **memory)
{
    bool pushed;
    tl_status status = enter_current_gpu(&pushed);
    if (status)
        return status;
    CUdeviceptr address = 0;
    status = TL_CUDA(cuMemAlloc, &address, bytes ? bytes : 1); /* the driver refuses zero */
    tl_cuda_leave(pushed);
    if (status == TL_ERR_MEMORY)
        return tl_fail(status, "out of GPU memory: could not allocate %zu bytes", bytes);
    *memory = (void *)(uintptr_t)address;
    return status;
}

void tl_cuda_free(void *memory)
{
    bool pushed;
    if (enter_current_gpu(&pushed))
        return;
    tl_cuda->cuMemFree(tl_cuda_address(memory));
    tl_cuda_leave(pushed);
}

tl_status tl_cuda_copy(void *to, const void *from, size_t bytes, bool to_device)
{
    bool pushed;
    tl_status status = enter_current_gpu(&pushed);
    if (status)
        return status;
    status = to_device ? TL_CUDA(cuMemcpyHtoD, tl_cuda_address(to), from, bytes)
                       : TL_CUDA(cuMemcpyDtoH, to, tl_cuda_address(from), bytes);
    /* An upload from pageable memory may return while its last part is still on the way. */
    if (!status && to_device)
        status = TL_CUDA(cuStreamSynchronize, NULL);
    tl_cuda_leave(pushed);
    return status;
}

tl_status tl_cuda_wait(void *stream)
{
    bool pushed;
    tl_status status = enter_current_gpu(&pushed);
    if (status)
        return status;
    status = TL_CUDA(cuStreamSynchronize, stream);
    tl_cuda_leave(pushed);
    return status;
}
