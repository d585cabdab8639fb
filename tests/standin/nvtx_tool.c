/* An NVTX tool, loaded through NVTX_INJECTION64_PATH as a profiler or compute-sanitizer is. It
 * checks each call, and keeps a trace of them. */
#include "nvtx_tool.h"

#include "driver.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtMemCudaRt.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char trace[1 << 16];
static size_t length;

static _Thread_local int depth;
static _Thread_local long launches_seen;

TL_EMU_PRINTF(1) static void note(const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (tl_emu_switch("TENLO_STANDIN_NVTX", "print"))
        tl_emu_report(CUDA_SUCCESS, "NVTX: %s", line);
    pthread_mutex_lock(&lock);
    if (length + sizeof line < sizeof trace)
        length += sprintf(trace + length, "%s\n", line);
    pthread_mutex_unlock(&lock);
}

const char *tl_emu_nvtx_trace(void)
{
    static char taken[sizeof trace];
    pthread_mutex_lock(&lock);
    memcpy(taken, trace, length);
    taken[length] = '\0';
    length = 0;
    pthread_mutex_unlock(&lock);
    return taken;
}

/* Those inside a range take their place in the trace. */
static void note_launches(void)
{
    long launches = tl_emu_calls("cuLaunchKernel");
    for (; depth && launches_seen < launches; launches_seen++)
        note("launch");
    launches_seen = launches;
}

static nvtxDomainHandle_t create_domain(const char *name)
{
    int count;
    note(cuDeviceGetCount(&count) ? "error: domain %s comes before cuInit" : "domain %s", name);
    return (nvtxDomainHandle_t)trace;
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    note_launches();
    if (domain != (nvtxDomainHandle_t)trace || event->version != NVTX_VERSION ||
        event->size != NVTX_EVENT_ATTRIB_STRUCT_SIZE ||
        event->messageType != NVTX_MESSAGE_TYPE_ASCII)
        note("error: a range is malformed");
    else
        note("push %s", event->message.ascii);
    return depth++;
}

static int pop(nvtxDomainHandle_t domain)
{
    note_launches();
    note("%s", domain == (nvtxDomainHandle_t)trace && depth ? "pop" : "error: no range is open");
    return depth ? --depth : -1;
}

static void mark_range(const nvtxMemVirtualRangeDesc_t *range, cudaStream_t stream)
{
    CUdeviceptr address = (uintptr_t)range->ptr, start = 0;
    size_t bytes = 0;
    cuPointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
    cuPointerGetAttribute(&bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
    if (!start || range->size > start + bytes - address)
        note("error: a mark lies outside device memory");
    else
        note("mark %p %zu %p", range->ptr, range->size, (void *)stream);
}

static void mark(nvtxDomainHandle_t domain, cudaStream_t stream, uint8_t is_per_thread,
                 const nvtxMemMarkInitializedBatch_t *batch)
{
    note_launches();
    if (domain != (nvtxDomainHandle_t)trace || is_per_thread ||
        batch->extCompatID != NVTX_EXT_COMPATID_MEM || batch->structSize != sizeof *batch ||
        batch->regionType != NVTX_MEM_TYPE_VIRTUAL_ADDRESS ||
        batch->regionDescElementSize != sizeof(nvtxMemVirtualRangeDesc_t)) {
        note("error: a mark is malformed");
        return;
    }
    for (size_t i = 0; i < batch->regionDescCount; i++)
        mark_range((const nvtxMemVirtualRangeDesc_t *)batch->regionDescElements + i, stream);
}

TL_EMU_API int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table)
{
    const NvtxExportTableCallbacks *callbacks = export_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned count;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &count))
        return 0;
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    return 1;
}

TL_EMU_API int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module)
{
    if (module->moduleId != NVTX_EXT_MODULEID_MEM)
        return 0;
    module->segments[0].functionSlots[NVTX3EXT_CBID_nvtxMemCudaMarkInitialized] = (intptr_t)mark;
    return 1;
}
