#include "runtime/cuda/nvtx.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdlib.h>

#if __has_include(<nvtx3/nvToolsExtMemCudaRt.h>)
#include <nvtx3/nvToolsExtMemCudaRt.h>
#endif

static nvtxDomainHandle_t domain;
static bool has_tool;

/* A tool need not give out domains. */
static void look_for_tool(void)
{
    domain = nvtxDomainCreateA("tenlo");
    const char *tool = getenv("NVTX_INJECTION64_PATH");
    has_tool = domain || (tool && *tool);
}

bool tl_nvtx_has_tool(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_tool);
    return has_tool;
}

void tl_nvtx_push(const char *name)
{
    if (tl_nvtx_has_tool())
        nvtxDomainRangePushEx(domain,
                              &(nvtxEventAttributes_t){.version = NVTX_VERSION,
                                                       .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                                       .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                                       .message.ascii = name});
}

void tl_nvtx_pop(void)
{
    if (tl_nvtx_has_tool())
        nvtxDomainRangePop(domain);
}

void tl_nvtx_mark_written(void *stream, const void *memory, size_t bytes)
{
#ifdef NVTX3EXT_CBID_nvtxMemCudaMarkInitialized
    nvtxMemVirtualRangeDesc_t range = {.size = bytes, .ptr = memory};
    nvtxMemMarkInitializedBatch_t batch = {.extCompatID = NVTX_EXT_COMPATID_MEM,
                                           .structSize = sizeof batch,
                                           .regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                           .regionDescCount = 1,
                                           .regionDescElementSize = sizeof range,
                                           .regionDescElements = &range};
    if (bytes && tl_nvtx_has_tool())
        nvtxMemCudaMarkInitialized(domain, stream, 0, &batch);
#else /* an older toolkit */
    (void)stream, (void)memory, (void)bytes;
#endif
}
