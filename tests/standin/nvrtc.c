/* libnvrtc.so.13: the real NVRTC, except that each cubin carries its source (see image.h). */
#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include "image.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct _nvrtcProgram {
    nvrtcProgram real;
    char arch[32];
    char source[];
};

static void *library;

static void load(void)
{
    /* NVRTC asks for its built-ins by name, and their folder may not be on the library path. */
    dlopen(TL_EMU_REAL_BUILTINS, RTLD_NOW);
    library = dlopen(TL_EMU_REAL_NVRTC, RTLD_NOW);
}

typedef void any_function(void);

static any_function *find(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    union {
        void *object;
        any_function *function;
    } symbol = {library ? dlsym(library, name) : NULL};
    if (!symbol.object) {
        fprintf(stderr, "stand-in NVRTC: cannot load %s from %s\n", name, TL_EMU_REAL_NVRTC);
        abort();
    }
    return symbol.function;
}

#define REAL(name) ((__typeof__(name) *)find(#name))

static nvrtcProgram unwrap(nvrtcProgram program)
{
    return program ? program->real : NULL;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames)
{
    if (!prog || !src)
        return REAL(nvrtcCreateProgram)(prog, src, name, numHeaders, headers, includeNames);
    size_t bytes = strlen(src) + 1;
    nvrtcProgram program = calloc(1, sizeof *program + bytes);
    if (!program)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    memcpy(program->source, src, bytes);
    nvrtcResult result =
        REAL(nvrtcCreateProgram)(&program->real, src, name, numHeaders, headers, includeNames);
    if (result == NVRTC_SUCCESS)
        *prog = program;
    else
        free(program);
    return result;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog)
{
    if (!prog || !*prog)
        return NVRTC_ERROR_INVALID_PROGRAM;
    nvrtcResult result = REAL(nvrtcDestroyProgram)(&(*prog)->real);
    free(*prog);
    *prog = NULL;
    return result;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options)
{
    if (!prog || numOptions < 0 || (numOptions && !options))
        return REAL(nvrtcCompileProgram)(unwrap(prog), numOptions, options);
    const char **all = calloc(numOptions + 1, sizeof *all);
    if (!all)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    /* NVRTC's cache calls private functions of libcuda.so.1, which the stand-in lacks. */
    int count = 0;
    all[count++] = "--no-cache";
    for (int i = 0; i < numOptions; i++) {
        const char *arch = strstr(options[i], "sm_");
        if (arch && strstr(options[i], "-arch"))
            snprintf(prog->arch, sizeof prog->arch, "%s", arch);
        if (!strstr(options[i], "-no-cache"))
            all[count++] = options[i];
    }
    nvrtcResult result = REAL(nvrtcCompileProgram)(prog->real, count, all);
    free(all);
    return result;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet)
{
    nvrtcResult result = REAL(nvrtcGetCUBINSize)(unwrap(prog), cubinSizeRet);
    if (prog && result == NVRTC_SUCCESS && *cubinSizeRet)
        *cubinSizeRet += strlen(prog->arch) + 1 + strlen(prog->source) + 1;
    return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin)
{
    size_t bytes = 0;
    nvrtcResult result = REAL(nvrtcGetCUBINSize)(unwrap(prog), &bytes);
    if (result == NVRTC_SUCCESS)
        result = REAL(nvrtcGetCUBIN)(unwrap(prog), cubin);
    if (prog && result == NVRTC_SUCCESS && bytes) {
        tl_emu_image_mark(cubin, bytes);
        sprintf(cubin + bytes, "%s%c%s", prog->arch, 0, prog->source);
    }
    return result;
}

/* ---- The rest is passed on as it is ---- */

#define FORWARD_GETTER(name, text)                                                                 \
    nvrtcResult name##Size(nvrtcProgram prog, size_t *text##SizeRet)                               \
    {                                                                                              \
        return REAL(name##Size)(unwrap(prog), text##SizeRet);                                      \
    }                                                                                              \
    nvrtcResult name(nvrtcProgram prog, char *(text))                                              \
    {                                                                                              \
        return REAL(name)(unwrap(prog), text);                                                     \
    }

FORWARD_GETTER(nvrtcGetPTX, ptx)
FORWARD_GETTER(nvrtcGetProgramLog, log)

const char *nvrtcGetErrorString(nvrtcResult result)
{
    return REAL(nvrtcGetErrorString)(result);
}

nvrtcResult nvrtcVersion(int *major, int *minor)
{
    return REAL(nvrtcVersion)(major, minor);
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs)
{
    return REAL(nvrtcGetNumSupportedArchs)(numArchs);
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs)
{
    return REAL(nvrtcGetSupportedArchs)(supportedArchs);
}
