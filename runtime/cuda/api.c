#include "runtime/cuda/api.h"

#include "runtime/plan.h"
#include "support/vec.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEVICES = 64, OLDEST_CAPABILITY = 75 };

#define IMPORT(function) TL_IMPORT(tl_cuda_api, function)
static const tl_import imports[] = {TL_CUDA_FUNCTIONS(IMPORT)};

static struct {
    tl_cuda_api api;
    char failure[TL_MESSAGE_CAPACITY]; /* why the driver cannot be used, or empty */
    bool forked;
    _Atomic(CUcontext) contexts[MAX_DEVICES];
} driver;

const tl_cuda_api *const tl_cuda = &driver.api;

tl_status tl_cuda_status(CUresult result, const char *what)
{
    if (result == CUDA_SUCCESS)
        return TL_OK;
    const char *name = NULL, *meaning = NULL;
    tl_cuda->cuGetErrorName(result, &name);
    tl_cuda->cuGetErrorString(result, &meaning);
    return tl_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TL_ERR_MEMORY : TL_ERR_DEVICE,
                   "%s failed: %s (%s)", what, meaning ? meaning : "unknown error",
                   name ? name : "no name");
}

static tl_status open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return tl_fail(TL_ERR_DEVICE, "the CUDA driver is not installed (%s)", dlerror());
    const char *missing = tl_library_bind(library, imports, TL_COUNT(imports), &driver.api);
    if (missing)
        return tl_fail(TL_ERR_DEVICE, "the CUDA driver is too old: it lacks %s", missing);
    static const tl_import later[] = {IMPORT(cuGraphAddDependencies_v2)};
    tl_library_bind(library, later, TL_COUNT(later), &driver.api);
    CUdevice first;
    tl_status status = TL_CUDA(cuInit, 0);
    return status ? status : TL_CUDA(cuDeviceGet, &first, 0);
}

static void note_fork(void)
{
    driver.forked = true;
}

static void load_driver(void)
{
    if (open_driver())
        snprintf(driver.failure, sizeof driver.failure, "%s", tl_last_error());
    else
        pthread_atfork(NULL, NULL, note_fork);
}

static tl_status refuse_after_fork(void)
{
    return tl_fail(TL_ERR_DEVICE, "CUDA cannot be used in a process that was forked after its "
                                  "parent began to use it");
}

static tl_status current_device(CUdevice *device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    if (driver.failure[0])
        return tl_fail(TL_ERR_DEVICE, "no GPU is available: %s", driver.failure);
    if (driver.forked)
        return refuse_after_fork();
    CUcontext current;
    tl_status status = TL_CUDA(cuCtxGetCurrent, &current);
    if (status)
        return status;
    return current ? TL_CUDA(cuCtxGetDevice, device) : TL_CUDA(cuDeviceGet, device, 0);
}

tl_status tl_cuda_context(CUcontext *context)
{
    CUdevice device = 0;
    tl_status status = current_device(&device);
    if (status)
        return status;
    bool cached = device >= 0 && device < MAX_DEVICES;
    *context = cached ? atomic_load(&driver.contexts[device]) : NULL;
    if (*context)
        return TL_OK;
    /* Threads that race here get the same context, and it is never released. */
    status = TL_CUDA(cuDevicePrimaryCtxRetain, context, device);
    if (!status && cached)
        atomic_store(&driver.contexts[device], *context);
    return status;
}

tl_status tl_cuda_enter(CUcontext context, bool *pushed)
{
    *pushed = false;
    if (driver.forked)
        return refuse_after_fork();
    CUcontext current;
    tl_status status = TL_CUDA(cuCtxGetCurrent, &current);
    if (status || current == context)
        return status;
    *pushed = true;
    return TL_CUDA(cuCtxPushCurrent, context);
}

void tl_cuda_leave(bool pushed)
{
    CUcontext popped;
    if (pushed)
        tl_cuda->cuCtxPopCurrent(&popped);
}

CUstreamCaptureMode tl_cuda_relax(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    tl_cuda->cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void tl_cuda_restore(CUstreamCaptureMode mode)
{
    tl_cuda->cuThreadExchangeStreamCaptureMode(&mode);
}

bool tl_cuda_library_load(const char *file, const tl_import *wanted, int count, void *table)
{
    const char *home = secure_getenv("CUDA_HOME");
    const char *places[][2] = {{"", ""},
                               {home, "/lib64/"},
                               {home, "/lib/"},
                               {TENLO_CUDA_ROOT, "/lib64/"},
                               {TENLO_CUDA_ROOT, "/lib/"}};
    for (int i = 0; i < TL_COUNT(places); i++) {
        if (!places[i][0])
            continue;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s%s", places[i][0], places[i][1], file);
        void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (library && !tl_library_bind(library, wanted, count, table))
            return true;
        if (library)
            dlclose(library);
    }
    return false;
}

int tl_cuda_driver_version(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    __typeof__(cuDriverGetVersion) *ask = NULL;
    int version = 0;
    if (library && !tl_library_bind(library, &(tl_import){"cuDriverGetVersion", 0}, 1, &ask))
        ask(&version);
    return version;
}

bool tl_cuda_toolkit_load(const char *stem, const tl_import *wanted, int count, void *table)
{
    bool is_older = tl_cuda_driver_version() / 1000 == 12;
    const int majors[] = {is_older ? 12 : 13, is_older ? 13 : 12};
    for (int i = 0; i < TL_COUNT(majors); i++) {
        char file[NAME_MAX];
        snprintf(file, sizeof file, "%s.so.%d", stem, majors[i]);
        if (tl_cuda_library_load(file, wanted, count, table))
            return true;
    }
    return false;
}

tl_status tl_cuda_identify(tl_gpu_info *gpu)
{
    const struct {
        int *value;
        CUdevice_attribute attribute;
    } facts[] = {{&gpu->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
                 {&gpu->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
                 {&gpu->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT}};
    CUdevice device = 0;
    tl_status status = current_device(&device);
    for (int i = 0; !status && i < TL_COUNT(facts); i++)
        status = TL_CUDA(cuDeviceGetAttribute, facts[i].value, facts[i].attribute, device);
    gpu->ordinal = device;
    if (!status)
        status = TL_CUDA(cuDeviceGetName, gpu->name, (int)sizeof gpu->name, device);
    if (!status && 10 * gpu->major + gpu->minor < OLDEST_CAPABILITY)
        return tl_fail(TL_ERR_UNSUPPORTED,
                       "the GPU, %s, is too old: it is sm_%d%d, and tenlo needs sm_%d or later",
                       gpu->name, gpu->major, gpu->minor, OLDEST_CAPABILITY);
    return status;
}
