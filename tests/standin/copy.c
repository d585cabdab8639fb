/* Copies and fills. Each happens as late as CUDA's rules for pageable host memory allow: only a
 * synchronous copy to the host is complete on return. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

/* In a queue, the staged bytes follow it. */
typedef struct transfer {
    CUdeviceptr to, from; /* zero on the side of the host */
    void *host;
    size_t bytes;
    size_t staged_bytes; /* repeated until the destination is full */
} transfer;

static CUresult run_transfer(void *data)
{
    const transfer *t = data;
    unsigned char *to = t->to ? tl_emu_resolve(t->to, t->bytes) : t->host;
    const void *from = t->from ? tl_emu_resolve(t->from, t->bytes) : t + 1;
    if (!to || !from)
        return tl_emu_report(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed before a copy ran");
    size_t step = t->from ? t->bytes : t->staged_bytes;
    for (size_t done = 0; done < t->bytes; done += step)
        memmove(to + done, from, step);
    return CUDA_SUCCESS;
}

static CUresult queue(CUstream stream, transfer request, const void *staged)
{
    if (!request.bytes)
        return CUDA_SUCCESS;
    if (!(request.host || tl_emu_resolve(request.to, request.bytes)) ||
        !(staged || tl_emu_resolve(request.from, request.bytes)))
        return CUDA_ERROR_INVALID_VALUE;
    size_t bytes = sizeof request + request.staged_bytes;
    transfer *whole = malloc(bytes);
    if (!whole)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *whole = request;
    if (staged)
        memcpy(whole + 1, staged, request.staged_bytes);
    CUresult result = tl_emu_enqueue(stream, run_transfer, whole, bytes);
    free(whole);
    return result;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    transfer request = {.to = dstDevice, .bytes = ByteCount, .staged_bytes = ByteCount};
    return queue(hStream, request, srcHost);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    return queue(hStream, (transfer){.host = dstHost, .from = srcDevice, .bytes = ByteCount}, NULL);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    return queue(hStream, (transfer){.to = dstDevice, .from = srcDevice, .bytes = ByteCount}, NULL);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    CUresult result = cuStreamSynchronize(NULL);
    return result != CUDA_SUCCESS ? result : cuMemcpyHtoDAsync(dstDevice, srcHost, ByteCount, NULL);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    CUresult result = cuMemcpyDtoHAsync(dstHost, srcDevice, ByteCount, NULL);
    return result != CUDA_SUCCESS ? result : cuStreamSynchronize(NULL);
}

CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount)
{
    return cuMemcpyDtoDAsync(dstDevice, srcDevice, ByteCount, NULL);
}

static CUresult fill(CUdeviceptr to, const void *value, size_t width, size_t count, CUstream stream)
{
    TL_EMU_ENTER(CONTEXT);
    if (to % width || count > SIZE_MAX / width)
        return CUDA_ERROR_INVALID_VALUE;
    transfer request = {.to = to, .bytes = width * count, .staged_bytes = width};
    return queue(stream, request, value);
}

#define FILLS(name, type, value)                                                                   \
    CUresult name(CUdeviceptr dstDevice, type value, size_t N)                                     \
    {                                                                                              \
        return fill(dstDevice, &(value), sizeof(value), N, NULL);                                  \
    }                                                                                              \
    CUresult name##Async(CUdeviceptr dstDevice, type value, size_t N, CUstream hStream)            \
    {                                                                                              \
        return fill(dstDevice, &(value), sizeof(value), N, hStream);                               \
    }

FILLS(cuMemsetD8, unsigned char, uc)
FILLS(cuMemsetD16, unsigned short, us)
FILLS(cuMemsetD32, unsigned, ui)
