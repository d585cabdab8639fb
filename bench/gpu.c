#include "bench/gpu.h"

#include <cuda.h>

#include "bench/blas.h"

#define FUNCTIONS(X)                                                                               \
    X(cuInit)                                                                                      \
    X(cuGetErrorString)                                                                            \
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
           cli_fail("%s: %s", function, reason ? reason : "unknown error");
}

#define CALL(function, ...) succeeded(#function, driver.function(__VA_ARGS__))
#define SYMBOL(function) BENCH_SYMBOL(driver, function)

static bool open_driver(void)
{
    static const bench_symbol symbols[] = {FUNCTIONS(SYMBOL){0}};
    CUdevice device;
    CUcontext context;
    return driver.end ||
           (bench_load("libcuda.so.1", NULL, symbols) && CALL(cuInit, 0) &&
            CALL(cuDeviceGet, &device, 0) && CALL(cuDevicePrimaryCtxRetain, &context, device) &&
            CALL(cuCtxSetCurrent, context) &&
            CALL(cuEventCreate, &driver.start, CU_EVENT_DEFAULT) &&
            CALL(cuEventCreate, &driver.end, CU_EVENT_DEFAULT));
}

bool bench_gpu_time(bench_side side, int64_t calls, double *seconds)
{
    bool ok = open_driver() && CALL(cuEventRecord, driver.start, NULL);
    for (int64_t i = 0; ok && i < calls; i++)
        ok = side.call(side.state);
    float milliseconds = 0;
    ok = ok && CALL(cuEventRecord, driver.end, NULL) && CALL(cuEventSynchronize, driver.end) &&
         CALL(cuEventElapsedTime, &milliseconds, driver.start, driver.end);
    *seconds = milliseconds * 1e-3;
    return ok;
}

bool bench_gpu_copy(void *to, const void *from, size_t bytes)
{
    return open_driver() && CALL(cuMemcpyDtoDAsync, (uintptr_t)to, (uintptr_t)from, bytes, NULL);
}
