/* The primary context, each thread's stack of current contexts, and the lock. */
#include "graph.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static struct CUctx_st {
    int retained;
    CUresult fault;
} primary;

/* There is one context, so a thread's stack of them is only a depth. */
static _Thread_local int depth;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* There is room for every entry point. */
static struct tally {
    const char *function;
    long calls;
} tallies[256];

static void count_call(const char *function)
{
    struct tally *tally = tallies;
    while (tally->function && tally->function != function)
        tally++;
    *tally = (struct tally){function, tally->calls + 1};
}

long tl_emu_calls(const char *function)
{
    pthread_mutex_lock(&lock);
    long calls = 0;
    for (const struct tally *tally = tallies; tally->function; tally++)
        if (!function || strcmp(tally->function, function) == 0)
            calls += tally->calls;
    pthread_mutex_unlock(&lock);
    return calls;
}

CUresult tl_emu_enter(tl_emu_need need, const char *function)
{
    if (!tl_emu_the_device())
        return CUDA_ERROR_NOT_INITIALIZED;
    pthread_mutex_lock(&lock);
    count_call(function);
    CUresult result = CUDA_SUCCESS;
    if (need == TL_EMU_NEED_CONTEXT)
        result = tl_emu_has_context() ? primary.fault : CUDA_ERROR_INVALID_CONTEXT;
    if (result != CUDA_SUCCESS)
        pthread_mutex_unlock(&lock);
    return result;
}

void tl_emu_leave(const CUresult *entered)
{
    if (*entered == CUDA_SUCCESS)
        pthread_mutex_unlock(&lock);
}

CUresult tl_emu_report(CUresult error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("stand-in GPU: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return error;
}

void tl_emu_set_fault(CUresult error)
{
    primary.fault = error;
}

CUresult tl_emu_fault(void)
{
    return primary.fault;
}

CUcontext tl_emu_context(void)
{
    return &primary;
}

bool tl_emu_has_context(void)
{
    return depth && primary.retained;
}

static void reset(void)
{
    tl_emu_reset_captures();
    tl_emu_reset_streams();
    tl_emu_reset_graphs();
    tl_emu_reset_modules();
    tl_emu_reset_memory();
    primary.fault = CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    TL_EMU_ENTER_DEVICE(dev);
    primary.retained++;
    *pctx = &primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    TL_EMU_ENTER_DEVICE(dev);
    if (!primary.retained)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!--primary.retained)
        reset();
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev)
{
    TL_EMU_ENTER_DEVICE(dev);
    reset();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    TL_EMU_ENTER(INIT);
    if (ctx != &primary)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    TL_EMU_ENTER(INIT);
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (pctx)
        *pctx = &primary;
    return CUDA_SUCCESS;
}

/* Replaces the top of the stack, or pops it if given NULL. */
CUresult cuCtxSetCurrent(CUcontext ctx)
{
    TL_EMU_ENTER(INIT);
    if (ctx && ctx != &primary)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth)
        depth--;
    if (ctx)
        depth++;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    TL_EMU_ENTER(INIT);
    *pctx = depth ? &primary : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    TL_EMU_ENTER(CONTEXT);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(tl_emu_forbid_captures(__func__));
    return tl_emu_finish_all();
}
