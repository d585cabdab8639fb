#include "bench/baselines/bare.h"

#include <cuda.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/baselines/blas.h"

#define DRIVER(X)                                                                                  \
    X(cuGetErrorName)                                                                              \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuLaunchKernel)                                                                              \
    X(cuPointerGetAttribute)                                                                       \
    X(cuPointerGetAttributes)

#define COMPILER(X)                                                                                \
    X(nvrtcVersion)                                                                                \
    X(nvrtcCreateProgram)                                                                          \
    X(nvrtcCompileProgram)                                                                         \
    X(nvrtcGetCUBINSize)                                                                           \
    X(nvrtcGetCUBIN)                                                                               \
    X(nvrtcDestroyProgram)

struct bench_bare {
    DRIVER(BENCH_FIELD)
    COMPILER(BENCH_FIELD)
    CUstream stream;
    CUmodule module;
    CUfunction function;
    int major, minor;
};

static bool succeeded(const bench_bare *bare, const char *function, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    bare->cuGetErrorName(result, &name);
    return tool_fail("%s: %s", function, name ? name : "unknown error");
}

/* Both need `bare` in scope. */
#define CALL(function, ...) succeeded(bare, #function, bare->function(__VA_ARGS__))
#define SYMBOL(function) BENCH_SYMBOL(*bare, function)

bench_bare *bench_bare_open(void)
{
    bench_bare *bare = tool_alloc(1, sizeof *bare);
    CUcontext context;
    if (bench_load("libcuda.so.1", NULL, (bench_symbol[]){DRIVER(SYMBOL){0}}) &&
        CALL(cuDevicePrimaryCtxRetain, &context, 0) && CALL(cuCtxSetCurrent, context) &&
        CALL(cuDeviceGetAttribute, &bare->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) &&
        CALL(cuDeviceGetAttribute, &bare->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0) &&
        CALL(cuStreamCreate, &bare->stream, CU_STREAM_NON_BLOCKING))
        return bare;
    free(bare);
    return NULL;
}

void bench_bare_close(bench_bare *bare)
{
    if (bare->module)
        bare->cuModuleUnload(bare->module);
    bare->cuStreamDestroy(bare->stream);
    free(bare);
}

void *bench_bare_stream(const bench_bare *bare)
{
    return bare->stream;
}

/* ---- The kernel ---- */

static char *write_source(int arguments)
{
    char *source = tool_alloc((size_t)arguments + 4, 32), *end = source;
    end += sprintf(end, "extern \"C\" __global__ void __launch_bounds__(1) bare(");
    for (int i = 1; i < arguments; i++)
        end += sprintf(end, "const float *x%d, ", i);
    end += sprintf(end, "float *y)\n{\n    *y = 1");
    for (int i = 1; i < arguments; i++)
        end += sprintf(end, " + *x%d", i);
    sprintf(end, ";\n}\n");
    return source;
}

/* The caller frees the result, which is NULL on failure. */
static char *make_cubin(bench_bare *bare, const char *source)
{
    if (!bench_load(NULL, (const char *[]){"libnvrtc.so.13", "libnvrtc.so.12", NULL},
                    (bench_symbol[]){COMPILER(SYMBOL){0}}))
        return NULL;
    char arch[64], *cubin = NULL;
    snprintf(arch, sizeof arch, "--gpu-architecture=sm_%d%d", bare->major, bare->minor);
    int major = 0, minor = 0;
    bare->nvrtcVersion(&major, &minor);
    bool has_cache = major > 12 || minor >= 9;
    nvrtcProgram program = NULL;
    size_t bytes;
    if (!bare->nvrtcCreateProgram(&program, source, "bare.cu", 0, NULL, NULL) &&
        !bare->nvrtcCompileProgram(program, 1 + has_cache, (const char *[]){arch, "--no-cache"}) &&
        !bare->nvrtcGetCUBINSize(program, &bytes))
        bare->nvrtcGetCUBIN(program, cubin = tool_alloc(bytes, 1));
    else
        tool_fail("NVRTC could not compile the bare kernel with %s", arch);
    if (program)
        bare->nvrtcDestroyProgram(&program);
    return cubin;
}

bool bench_bare_compile(bench_bare *bare, int arguments)
{
    if (bare->module)
        bare->cuModuleUnload(bare->module);
    bare->module = NULL;
    char *source = write_source(arguments), *cubin = make_cubin(bare, source);
    bool ok = cubin && CALL(cuModuleLoadData, &bare->module, cubin) &&
              CALL(cuModuleGetFunction, &bare->function, bare->module, "bare");
    free(cubin);
    free(source);
    return ok;
}

bool bench_bare_launch(const bench_bare *bare, void **parameters)
{
    return CALL(cuLaunchKernel, bare->function, 1, 1, 1, 1, 1, 1, 0, bare->stream, parameters,
                NULL);
}

/* ---- Pointers ---- */

static bool is_device_memory(unsigned type)
{
    return type == CU_MEMORYTYPE_DEVICE || tool_fail("a device pointer has memory type %u", type);
}

bool bench_bare_attribute(const bench_bare *bare, const void *pointer)
{
    unsigned type = 0;
    return CALL(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                (uintptr_t)pointer) &&
           is_device_memory(type);
}

bool bench_bare_attributes(const bench_bare *bare, const void *pointer, int count)
{
    static CUpointer_attribute wanted[BENCH_ATTRIBUTES] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_HOST_POINTER,
        CU_POINTER_ATTRIBUTE_P2P_TOKENS,
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_MAPPED,
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES,
        CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
        CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
    unsigned type = 0;
    CUDA_POINTER_ATTRIBUTE_P2P_TOKENS others[BENCH_ATTRIBUTES]; /* the largest of the values */
    void *places[BENCH_ATTRIBUTES] = {&type};
    for (int i = 1; i < count; i++)
        places[i] = &others[i];
    return CALL(cuPointerGetAttributes, (unsigned)count, wanted, places, (uintptr_t)pointer) &&
           is_device_memory(type);
}
