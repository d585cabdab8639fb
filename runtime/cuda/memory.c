/* Device memory. */
#include "runtime/cuda.h"
#include "runtime/cuda/api.h"

static tl_status enter_current_gpu(bool *pushed)
{
    CUcontext context;
    tl_status status = tl_cuda_context(&context);
    return status ? status : tl_cuda_enter(context, pushed);
}

bool tl_cuda_can_reach(const void *memory)
{
    CUdeviceptr address = 0;
    CUresult result = tl_cuda->cuPointerGetAttribute(&address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                                     tl_cuda_address(memory));
    /* Any other failure is not the pointer's, and the next call reports it. */
    return result == CUDA_SUCCESS ? address == tl_cuda_address(memory)
                                  : result != CUDA_ERROR_INVALID_VALUE;
}

tl_status tl_cuda_alloc(size_t bytes, void **memory)
{
    bool pushed;
    tl_status status = enter_current_gpu(&pushed);
    if (status)
        return status;
    CUdeviceptr address = 0;
    CUstreamCaptureMode mode = tl_cuda_relax();
    status = TL_CUDA(cuMemAlloc, &address, bytes ? bytes : 1); /* the driver refuses zero */
    size_t available = 0, total = 0;
    if (status == TL_ERR_MEMORY && tl_cuda->cuMemGetInfo(&available, &total) == CUDA_SUCCESS)
        tl_fail(status, "out of GPU memory: could not allocate %zu bytes, with %zu of %zu free",
                bytes, available, total);
    tl_cuda_restore(mode);
    tl_cuda_leave(pushed);
    *memory = (void *)(uintptr_t)address;
    return status;
}

void tl_cuda_free(void *memory)
{
    bool pushed;
    if (enter_current_gpu(&pushed))
        return;
    CUstreamCaptureMode mode = tl_cuda_relax();
    tl_cuda->cuMemFree(tl_cuda_address(memory));
    tl_cuda_restore(mode);
    tl_cuda_leave(pushed);
}

tl_status tl_cuda_copy(void *to, const void *from, size_t bytes, bool to_device)
{
    bool pushed;
    tl_status status = enter_current_gpu(&pushed);
    if (status)
        return status;
    const void *memory = to_device ? to : from;
    if (!tl_cuda_can_reach(memory))
        status = tl_fail(TL_ERR_ARGUMENT, "cannot copy %s %p, which " TL_CUDA_OUT_OF_REACH,
                         to_device ? "to" : "from", memory);
    else if (to_device)
        status = TL_CUDA(cuMemcpyHtoD, tl_cuda_address(to), from, bytes);
    else
        status = TL_CUDA(cuMemcpyDtoH, to, tl_cuda_address(from), bytes);
    /* An upload from pageable memory may return while its last part is still on the way. */
    if (!status && to_device)
        status = TL_CUDA(cuStreamSynchronize, NULL);
    tl_cuda_leave(pushed);
    return status;
}

tl_status tl_cuda_clear(void *memory, size_t bytes)
{
    bool pushed;
    tl_status status = enter_current_gpu(&pushed);
    if (status)
        return status;
    status = TL_CUDA(cuMemsetD8Async, tl_cuda_address(memory), 0, bytes, NULL);
    if (!status)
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
