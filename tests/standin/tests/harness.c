#include "harness.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int open_gpu(void **state)
{
    (void)state;
    unsetenv("TENLO_STANDIN_DEVICE");
    unsetenv("TENLO_STANDIN_MEMORY_MB");
    unsetenv("TENLO_STANDIN_ORDER");
    unsetenv("TENLO_STANDIN_CHECKS");
    unsetenv("TENLO_STANDIN_FAULT");
    CUcontext context;
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context);
}

int close_gpu(void **state)
{
    (void)state;
    return cuCtxPopCurrent(NULL) || cuDevicePrimaryCtxReset(0) || cuDevicePrimaryCtxRelease(0);
}

void reset_gpu(void)
{
    assert_cuda(cuDevicePrimaryCtxReset(0));
}

char *compile_cubin(const char *source, const char *arch)
{
    char option[64];
    snprintf(option, sizeof option, "--gpu-architecture=%s", arch);
    nvrtcProgram program;
    assert_int_equal(nvrtcCreateProgram(&program, source, "test.cu", 0, NULL, NULL), NVRTC_SUCCESS);
    bool compiled = nvrtcCompileProgram(program, 1, (const char *[]){option}) == NVRTC_SUCCESS;
    size_t bytes;
    assert_int_equal((compiled ? nvrtcGetCUBINSize : nvrtcGetProgramLogSize)(program, &bytes), 0);
    char *result = malloc(bytes);
    assert_int_equal((compiled ? nvrtcGetCUBIN : nvrtcGetProgramLog)(program, result), 0);
    assert_int_equal(nvrtcDestroyProgram(&program), NVRTC_SUCCESS);
    if (!compiled)
        fail_msg("%s", result);
    return result;
}

CUdeviceptr allocate(size_t bytes)
{
    CUdeviceptr memory;
    assert_cuda(cuMemAlloc(&memory, bytes));
    return memory;
}

CUdeviceptr upload(const void *data, size_t bytes)
{
    CUdeviceptr memory = allocate(bytes);
    assert_cuda(cuMemcpyHtoD(memory, data, bytes));
    assert_cuda(cuCtxSynchronize());
    return memory;
}

static FILE *heard;
static int real_stderr;

void start_listening(void)
{
    heard = tmpfile();
    assert_non_null(heard);
    real_stderr = dup(STDERR_FILENO);
    dup2(fileno(heard), STDERR_FILENO);
}

const char *stop_listening(void)
{
    static char text[4096];
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    rewind(heard);
    text[fread(text, 1, sizeof text - 1, heard)] = 0;
    fclose(heard);
    return text;
}

void assert_mentions(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in:\n%s", part, text);
}
