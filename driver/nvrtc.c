#include "driver/nvrtc.h"

#if TENLO_WITH_CUDA

#include "runtime/cuda/api.h"
#include "support/bytes.h"
#include "support/fork.h"

#include <dlfcn.h>
#include <limits.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define FUNCTIONS(X)                                                                               \
    X(nvrtcVersion)                                                                                \
    X(nvrtcGetErrorString)                                                                         \
    X(nvrtcCreateProgram)                                                                          \
    X(nvrtcDestroyProgram)                                                                         \
    X(nvrtcCompileProgram)                                                                         \
    X(nvrtcGetProgramLogSize)                                                                      \
    X(nvrtcGetProgramLog)                                                                          \
    X(nvrtcGetCUBINSize)                                                                           \
    X(nvrtcGetCUBIN)                                                                               \
    X(nvrtcGetPTXSize)                                                                             \
    X(nvrtcGetPTX)

typedef struct nvrtc_api {
    FUNCTIONS(TL_IMPORT_FIELD)
} nvrtc_api;

#define IMPORT(function) TL_IMPORT(nvrtc_api, function)
static const tl_import imports[] = {FUNCTIONS(IMPORT)};

static nvrtc_api nvrtc;
static int major, minor; /* zero if it could not be loaded */

/* ---- Loading ---- */

/* NVRTC opens its library of built-ins by bare name, which fails outside the loader's search path
 * unless that library is loaded already. It lies beside NVRTC. */
static void preload_builtins(void)
{
    void *address;
    memcpy(&address, &nvrtc.nvrtcVersion, sizeof address);
    Dl_info library;
    const char *slash = dladdr(address, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (!slash)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - library.dli_fname),
             library.dli_fname, major, minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void load(void)
{
    if (tl_cuda_toolkit_load("libnvrtc", imports, TL_COUNT(imports), &nvrtc) &&
        nvrtc.nvrtcVersion(&major, &minor) == NVRTC_SUCCESS)
        preload_builtins();
}

/* ---- Compiling ---- */

typedef struct compilation {
    tl_arena *arena;
    const char *source, *arch;
    nvrtcProgram program;
    tl_nvrtc_result result;
} compilation;

static void check(compilation *c, nvrtcResult result)
{
    if (result != NVRTC_SUCCESS)
        tl_raise(c->arena, result == NVRTC_ERROR_OUT_OF_MEMORY ? TL_ERR_MEMORY : TL_ERR_DEVICE,
                 "NVRTC failed: %s", nvrtc.nvrtcGetErrorString(result));
}

static tl_bytes fetch(compilation *c, nvrtcResult (*measure)(nvrtcProgram, size_t *),
                      nvrtcResult (*copy)(nvrtcProgram, char *))
{
    size_t size = 0;
    check(c, measure(c->program, &size));
    char *bytes = tl_alloc(c->arena, size + 1, 1);
    if (size)
        check(c, copy(c->program, bytes));
    return (tl_bytes){bytes, size};
}

static void compile(void *state)
{
    compilation *c = state;
    const char *options[] = {
        tl_format(c->arena, "--gpu-architecture=%s", c->arch),
        "--fmad=false", /* the IR says where to fuse */
        "--ptxas-options=-v",
        "--no-cache", /* since 12.9; else NVRTC starts the driver, to look in its cache */
    };
    bool has_cache = major > 12 || minor >= 9;
    check(c, nvrtc.nvrtcCreateProgram(&c->program, c->source, "tenlo.cu", 0, NULL, NULL));
    nvrtcResult result =
        nvrtc.nvrtcCompileProgram(c->program, TL_COUNT(options) - !has_cache, options);
    c->result.log = fetch(c, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).at;
    if (result != NVRTC_SUCCESS)
        tl_raise(c->arena, result == NVRTC_ERROR_COMPILATION ? TL_ERR_INTERNAL : TL_ERR_UNSUPPORTED,
                 "NVRTC %d.%d could not compile for %s: %s\n%s", major, minor, c->arch,
                 nvrtc.nvrtcGetErrorString(result), c->result.log);
    tl_bytes cubin = fetch(c, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
    c->result.cubin = cubin.at;
    c->result.cubin_bytes = cubin.count;
    c->result.ptx = fetch(c, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).at;
}

static void require_nvrtc(tl_arena *arena)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    tl_hold_forks();
    pthread_once(&once, load);
    tl_allow_forks();
    if (!major)
        tl_raise(arena, TL_ERR_UNSUPPORTED,
                 "NVRTC was not found: put libnvrtc.so.13 or .12 on the library path, or set "
                 "CUDA_HOME to the CUDA toolkit");
}

tl_function *tl_nvrtc_landmark(tl_arena *arena)
{
    require_nvrtc(arena);
    return (tl_function *)nvrtc.nvrtcCompileProgram;
}

tl_nvrtc_result tl_nvrtc_compile(tl_arena *arena, const char *source, const char *arch)
{
    require_nvrtc(arena);
    compilation c = {.arena = arena, .source = source, .arch = arch};
    tl_hold_forks();
    tl_status status = tl_protect(arena, compile, &c);
    if (c.program)
        nvrtc.nvrtcDestroyProgram(&c.program);
    tl_allow_forks();
    tl_raise_if(arena, status);
    return c.result;
}

#else

tl_function *tl_nvrtc_landmark(tl_arena *arena)
{
    tl_raise(arena, TL_ERR_UNSUPPORTED, "this build has no CUDA support");
}

tl_nvrtc_result tl_nvrtc_compile(tl_arena *arena, const char *source, const char *arch)
{
    (void)source;
    tl_raise(arena, TL_ERR_UNSUPPORTED, "cannot compile for %s: this build has no CUDA support",
             arch);
}

#endif

const void *tl_nvrtc_cubin(tl_arena *arena, const char *source, const char *arch)
{
    return tl_nvrtc_compile(arena, source, arch).cubin;
}

const char *tl_nvrtc_ptx(tl_arena *arena, const char *source, const char *arch)
{
    return tl_nvrtc_compile(arena, source, arch).ptx;
}
