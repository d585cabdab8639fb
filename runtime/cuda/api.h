/* The CUDA driver, which is loaded on first use. */
#ifndef TL_RUNTIME_CUDA_API_H
#define TL_RUNTIME_CUDA_API_H

#include "support/error.h"
#include "support/library.h"

#include <cuda.h>

/* Later headers rename these two to forms that a CUDA 12.0 driver lacks. */
#undef cuEventElapsedTime
#undef cuStreamGetCaptureInfo
#define cuStreamGetCaptureInfo cuStreamGetCaptureInfo_v2
CUresult cuEventElapsedTime(float *, CUevent, CUevent);
CUresult cuStreamGetCaptureInfo(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                const CUgraphNode **, size_t *);

#define TL_CUDA_FUNCTIONS(X)                                                                       \
    X(cuInit)                                                                                      \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxSynchronize)                                                                            \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleUnload)                                                                              \
    X(cuFuncSetAttribute)                                                                          \
    X(cuLaunchKernel)                                                                              \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemGetInfo)                                                                                \
    X(cuMemcpyHtoD)                                                                                \
    X(cuMemcpyDtoH)                                                                                \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemsetD8Async)                                                                             \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuPointerGetAttribute)                                                                       \
    X(cuTensorMapEncodeTiled)                                                                      \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetFlags)                                                                            \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamGetCaptureInfo)                                                                      \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuGraphCreate)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphAddKernelNode)                                                                        \
    X(cuGraphAddChildGraphNode)                                                                    \
    X(cuGraphInstantiate)                                                                          \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphExecKernelNodeSetParams)                                                              \
    X(cuGraphExecChildGraphNodeSetParams)                                                          \
    X(cuGraphNodeSetEnabled)                                                                       \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphRetainUserObject)                                                                     \
    X(cuUserObjectCreate)                                                                          \
    X(cuUserObjectRelease)                                                                         \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventElapsedTime)                                                                          \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)

typedef struct tl_cuda_api {
    TL_CUDA_FUNCTIONS(TL_IMPORT_FIELD)
    TL_IMPORT_FIELD(cuGraphAddDependencies_v2) /* NULL before CUDA 12.3 */
} tl_cuda_api;

/* Filled once tl_cuda_context has succeeded. */
extern const tl_cuda_api *const tl_cuda;

/* Calls the driver, and turns its result into a status. */
#define TL_CUDA(function, ...) tl_cuda_status(tl_cuda->function(__VA_ARGS__), #function)
tl_status tl_cuda_status(CUresult result, const char *what);

/* The primary context of the thread's current GPU, or else of the first. It is kept for the life
 * of the process, as the CUDA runtime keeps it. */
tl_status tl_cuda_context(CUcontext *context);

/* Makes a context current. If that succeeds, tl_cuda_leave must follow. */
tl_status tl_cuda_enter(CUcontext context, bool *pushed);
void tl_cuda_leave(bool pushed);

/* Allocating or waiting would ruin a capture that is under way on any thread, unless the calling
 * thread has said that it knows. The second takes what the first returned. */
CUstreamCaptureMode tl_cuda_relax(void);
void tl_cuda_restore(CUstreamCaptureMode mode);

/* Binds one of the toolkit's libraries, from the library path or else from the toolkit's folder. */
bool tl_cuda_library_load(const char *file, const tl_import *wanted, int count, void *table);
/* The same for a library such as "libnvrtc", in its version 13 or 12, whichever the driver runs.
 * Without a driver, or if only the other is there, it takes what it finds. */
bool tl_cuda_toolkit_load(const char *stem, const tl_import *wanted, int count, void *table);

/* The newest CUDA whose code the driver runs, as 12040 for 12.4; 0 without a driver. It does not
 * start the driver. */
int tl_cuda_driver_version(void);

/* Whether kernels in the current context can use a pointer. */
bool tl_cuda_can_reach(const void *memory);
#define TL_CUDA_OUT_OF_REACH "is not memory of this GPU; is it a host pointer?"

static inline CUdeviceptr tl_cuda_address(const void *memory)
{
    return (uintptr_t)memory;
}

#endif
