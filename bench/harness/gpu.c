#include "bench/harness/gpu.h"

#include <cuda.h>

#include "bench/harness/library.h"
#include "tool/message.h"

/* The form that a CUDA 12 driver has. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *, CUevent, CUevent);

#define FUNCTIONS(X)                                                                               \
    X(cuInit)                                                                                      \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGetCount)                                                                            \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuGraphInstantiate)                                                                          \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphLaunch)                                                                               \
    X(cuDeviceGet)                                                                                 \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuEventCreate)                                                                               \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)                                                                          \
    X(cuEventElapsedTime)                                                                          \
    X(cuMemcpyDtoDAsync)

/* Kept for the life of the process. */
static struct {
    FUNCTIONS(BENCH_FIELD)
    CUevent start, end;
} driver;

static bool succeeded(const char *function, CUresult result)
{
    const char *reason = "unknown error";
    if (result != CUDA_SUCCESS)
        driver.cuGetErrorString(result, &reason);
    return result == CUDA_SUCCESS ||
           tool_fail("%s: %s", function, reason ? reason : "unknown error");
}

#define CALL(function, ...) succeeded(#function, driver.function(__VA_ARGS__))
#define SYMBOL(function) BENCH_SYMBOL(driver, function)

bool bench_gpu_open(int which)
{
    static const bench_symbol symbols[] = {FUNCTIONS(SYMBOL){0}};
    int count = 1;
    CUdevice device;
    CUcontext context;
    return driver.end ||
           (bench_load("libcuda.so.1", NULL, symbols) && CALL(cuInit, 0) &&
            CALL(cuDeviceGetCount, &count) &&
            CALL(cuDeviceGet, &device, count ? which % count : 0) &&
            CALL(cuDevicePrimaryCtxRetain, &context, device) && CALL(cuCtxSetCurrent, context) &&
            CALL(cuEventCreate, &driver.start, CU_EVENT_DEFAULT) &&
            CALL(cuEventCreate, &driver.end, CU_EVENT_DEFAULT));
}

bool bench_gpu_time(bench_side side, int64_t calls, double *seconds)
{
    bool ok = bench_gpu_open(0) && CALL(cuEventRecord, driver.start, NULL);
    for (int64_t i = 0; ok && i < calls; i++)
        ok = side.call(side.state, NULL);
    float milliseconds = 0;
    ok = ok && CALL(cuEventRecord, driver.end, NULL) && CALL(cuEventSynchronize, driver.end) &&
         CALL(cuEventElapsedTime, &milliseconds, driver.start, driver.end);
    *seconds = milliseconds * 1e-3;
    return ok;
}

bool bench_gpu_copy(void *to, const void *from, size_t bytes, void *stream)
{
    return bench_gpu_open(0) &&
           CALL(cuMemcpyDtoDAsync, (uintptr_t)to, (uintptr_t)from, bytes, stream);
}

bool bench_gpu_stream(void **stream)
{
    CUstream made = NULL;
    bool ok = bench_gpu_open(0) && CALL(cuStreamCreate, &made, CU_STREAM_NON_BLOCKING);
    *stream = made;
    return ok;
}

bool bench_gpu_capture(bench_side side, void *stream, void **graph)
{
    if (!CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL))
        return false;
    bool ok = side.call(side.state, stream);
    CUgraph captured = NULL;
    CUgraphExec executable = NULL;
    CUresult ended = driver.cuStreamEndCapture(stream, &captured);
    ok = ok && succeeded("cuStreamEndCapture", ended) &&
         CALL(cuGraphInstantiate, &executable, captured, 0);
    if (captured)
        driver.cuGraphDestroy(captured);
    *graph = executable;
    return ok;
}

bool bench_gpu_replay(const void *graph, void *stream)
{
    return CALL(cuGraphLaunch, (CUgraphExec)graph, stream);
}

void bench_gpu_release(void *stream, void *graph)
{
    if (graph)
        driver.cuGraphExecDestroy(graph);
    if (stream)
        driver.cuStreamDestroy(stream);
}
