/* The little that we use is declared here, so that building needs none of CUDA's headers. */
#include "bench/bare.h"

#include <stdio.h>
#include <stdlib.h>

#include "bench/blas.h"

enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, STREAM_NON_BLOCKING = 1 };
enum { MEMORY_TYPE = 2, DEVICE_MEMORY = 2 };

typedef unsigned long long address;

struct bench_bare {
    void *stream, *module, *function;
    int major, minor;

    int (*explain)(int result, const char **name);
    int (*device_attribute)(int *value, int attribute, int device);
    int (*retain)(void **context, int device);
    int (*push)(void *context);
    int (*pop)(void **context);
    int (*create_stream)(void **stream, unsigned flags);
    int (*destroy_stream)(void *stream);
    int (*load)(void **module, const void *image);
    int (*unload)(void *module);
    int (*find)(void **function, void *module, const char *name);
    int (*launch)(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                  unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                  void *stream, void **parameters, void **extra);
    int (*attribute)(void *value, int attribute, address pointer);
    int (*attributes)(unsigned count, const int *attributes, void **values, address pointer);
};

static bool succeeded(const bench_bare *bare, const char *function, int result)
{
    if (result == 0)
        return true;
    const char *name = NULL;
    bare->explain(result, &name);
    return cli_fail("%s: %s", function, name ? name : "unknown error");
}

bench_bare *bench_bare_open(void)
{
    bench_bare *bare = cli_alloc(1, sizeof *bare);
    const bench_symbol symbols[] = {{"cuGetErrorName", &bare->explain},
                                    {"cuDeviceGetAttribute", &bare->device_attribute},
                                    {"cuDevicePrimaryCtxRetain", &bare->retain},
                                    {"cuCtxPushCurrent_v2", &bare->push},
                                    {"cuCtxPopCurrent_v2", &bare->pop},
                                    {"cuStreamCreate", &bare->create_stream},
                                    {"cuStreamDestroy_v2", &bare->destroy_stream},
                                    {"cuModuleLoadData", &bare->load},
                                    {"cuModuleUnload", &bare->unload},
                                    {"cuModuleGetFunction", &bare->find},
                                    {"cuLaunchKernel", &bare->launch},
                                    {"cuPointerGetAttribute", &bare->attribute},
                                    {"cuPointerGetAttributes", &bare->attributes},
                                    {0}};
    void *context;
    if (!bench_load("libcuda.so.1", NULL, symbols) ||
        !succeeded(bare, "cuDevicePrimaryCtxRetain", bare->retain(&context, 0)) ||
        !succeeded(bare, "cuCtxPushCurrent", bare->push(context))) {
        free(bare);
        return NULL;
    }
    bare->device_attribute(&bare->major, CAPABILITY_MAJOR, 0);
    bare->device_attribute(&bare->minor, CAPABILITY_MINOR, 0);
    if (succeeded(bare, "cuStreamCreate", bare->create_stream(&bare->stream, STREAM_NON_BLOCKING)))
        return bare;
    bench_bare_close(bare);
    return NULL;
}

void bench_bare_close(bench_bare *bare)
{
    void *context;
    if (bare->module)
        bare->unload(bare->module);
    if (bare->stream)
        bare->destroy_stream(bare->stream);
    bare->pop(&context);
    free(bare);
}

void *bench_bare_stream(const bench_bare *bare)
{
    return bare->stream;
}

/* ---- The kernel ---- */

static char *write_source(int arguments)
{
    char *source = cli_alloc((size_t)arguments + 4, 32), *end = source;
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
static char *make_cubin(const bench_bare *bare, const char *source)
{
    struct {
        int (*version)(int *major, int *minor);
        int (*create)(void **program, const char *source, const char *name, int header_count,
                      const char *const *headers, const char *const *header_names);
        int (*compile)(void *program, int option_count, const char *const *options);
        int (*measure)(void *program, size_t *bytes);
        int (*copy)(void *program, char *cubin);
        int (*destroy)(void **program);
    } nvrtc;
    const bench_symbol symbols[] = {{"nvrtcVersion", &nvrtc.version},
                                    {"nvrtcCreateProgram", &nvrtc.create},
                                    {"nvrtcCompileProgram", &nvrtc.compile},
                                    {"nvrtcGetCUBINSize", &nvrtc.measure},
                                    {"nvrtcGetCUBIN", &nvrtc.copy},
                                    {"nvrtcDestroyProgram", &nvrtc.destroy},
                                    {0}};
    if (!bench_load(NULL, (const char *[]){"libnvrtc.so.13", "libnvrtc.so.12", NULL}, symbols))
        return NULL;
    char arch[64], *cubin = NULL;
    snprintf(arch, sizeof arch, "--gpu-architecture=sm_%d%d", bare->major, bare->minor);
    int major = 0, minor = 0;
    nvrtc.version(&major, &minor);
    bool has_cache = major > 12 || minor >= 9;
    void *program = NULL;
    size_t bytes;
    if (!nvrtc.create(&program, source, "bare.cu", 0, NULL, NULL) &&
        !nvrtc.compile(program, 1 + has_cache, (const char *[]){arch, "--no-cache"}) &&
        !nvrtc.measure(program, &bytes))
        nvrtc.copy(program, cubin = cli_alloc(bytes, 1));
    else
        cli_fail("NVRTC could not compile the bare kernel with %s", arch);
    if (program)
        nvrtc.destroy(&program);
    return cubin;
}

bool bench_bare_compile(bench_bare *bare, int arguments)
{
    if (bare->module)
        bare->unload(bare->module);
    bare->module = NULL;
    char *source = write_source(arguments), *cubin = make_cubin(bare, source);
    bool ok =
        cubin && succeeded(bare, "cuModuleLoadData", bare->load(&bare->module, cubin)) &&
        succeeded(bare, "cuModuleGetFunction", bare->find(&bare->function, bare->module, "bare"));
    free(cubin);
    free(source);
    return ok;
}

bool bench_bare_launch(const bench_bare *bare, void **parameters)
{
    return succeeded(
        bare, "cuLaunchKernel",
        bare->launch(bare->function, 1, 1, 1, 1, 1, 1, 0, bare->stream, parameters, NULL));
}

/* ---- Pointers ---- */

static bool is_device_memory(address type)
{
    return (unsigned)type == DEVICE_MEMORY || cli_fail("the driver does not know device memory");
}

bool bench_bare_attribute(const bench_bare *bare, const void *pointer)
{
    address type = 0;
    return succeeded(bare, "cuPointerGetAttribute",
                     bare->attribute(&type, MEMORY_TYPE, (uintptr_t)pointer)) &&
           is_device_memory(type);
}

bool bench_bare_attributes(const bench_bare *bare, const void *pointer, int count)
{
    /* From CONTEXT to MEMPOOL_HANDLE, without DEVICE_POINTER. */
    static const int wanted[BENCH_ATTRIBUTES] = {MEMORY_TYPE, 1,  4,  5,  6,  7,  8,  9,
                                                 10,          11, 12, 13, 14, 15, 16, 17};
    address values[BENCH_ATTRIBUTES][2];
    void *places[BENCH_ATTRIBUTES];
    for (int i = 0; i < count; i++)
        places[i] = values[i];
    values[0][0] = 0;
    return succeeded(bare, "cuPointerGetAttributes",
                     bare->attributes((unsigned)count, wanted, places, (uintptr_t)pointer)) &&
           is_device_memory(values[0][0]);
}
