/* Device memory.
 *
 * A buffer's address points into pages that nobody may touch, so host code that follows it crashes,
 * as it would on hardware. The bytes are further on in the same mapping:
 *
 *     | address: no access | guard | data | guard |
 */
#include "graph.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, ALIGNMENT = 256, GUARD = 1 << 20, DEFAULT_MEGABYTES = 4096 };

static tl_emu_buffer *buffers;
static size_t used;

static size_t round_up(size_t x, size_t step)
{
    return (x + step - 1) / step * step;
}

static size_t mapping_bytes(size_t span)
{
    return 2 * (span + GUARD);
}

/* Returns the start of the mapping, of which only the second span is accessible. */
static unsigned char *map(size_t span)
{
    unsigned char *start = mmap(NULL, mapping_bytes(span), PROT_NONE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (!mprotect(start + span + GUARD, span, PROT_READ | PROT_WRITE))
        return start;
    munmap(start, mapping_bytes(span));
    return NULL;
}

unsigned char *tl_emu_guarded_pages(size_t bytes)
{
    size_t span = round_up(bytes, PAGE);
    unsigned char *start = map(span);
    return start ? start + span + GUARD + (span - bytes) : NULL;
}

size_t tl_emu_total_memory(void)
{
    const char *setting = getenv("TENLO_STANDIN_MEMORY_MB");
    return (setting && *setting ? strtoul(setting, NULL, 10) : DEFAULT_MEGABYTES) << 20;
}

static size_t free_memory(void)
{
    size_t total = tl_emu_total_memory();
    return total > used ? total - used : 0;
}

static CUresult allocate(CUdeviceptr *address, size_t bytes)
{
    if (!address || !bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (bytes > free_memory())
        return CUDA_ERROR_OUT_OF_MEMORY;
    size_t span = round_up(bytes, PAGE), padded = round_up(bytes, ALIGNMENT);
    tl_emu_buffer *buffer = malloc(sizeof *buffer);
    unsigned char *start = buffer ? map(span) : NULL;
    if (!start) {
        free(buffer);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    start += span - padded;
    *buffer = (tl_emu_buffer){buffers, (uintptr_t)start, start + span + GUARD, bytes, false};
    memset(buffer->data, TL_EMU_NAN_BYTE, padded);
    buffers = buffer;
    used += bytes;
    *address = buffer->address;
    return CUDA_SUCCESS;
}

static CUresult release(CUdeviceptr address)
{
    for (tl_emu_buffer **link = &buffers; *link; link = &(*link)->next) {
        tl_emu_buffer *buffer = *link;
        if (buffer->address != address)
            continue;
        *link = buffer->next;
        used -= buffer->bytes;
        munmap((void *)(address / PAGE * PAGE), mapping_bytes(round_up(buffer->bytes, PAGE)));
        free(buffer);
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
}

void tl_emu_reset_memory(void)
{
    while (buffers)
        release(buffers->address);
}

const tl_emu_buffer *tl_emu_find_buffer(CUdeviceptr address)
{
    const tl_emu_buffer *buffer = buffers;
    while (buffer && address - buffer->address > buffer->bytes)
        buffer = buffer->next;
    return buffer;
}

void *tl_emu_resolve(CUdeviceptr address, size_t bytes)
{
    const tl_emu_buffer *buffer = tl_emu_find_buffer(address);
    if (!buffer || bytes > buffer->bytes - (address - buffer->address))
        return NULL;
    return buffer->data + (address - buffer->address);
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(tl_emu_check_unsafe(__func__));
    return allocate(dptr, bytesize);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(tl_emu_check_unsafe(__func__));
    CUresult fault = tl_emu_finish_all();
    return fault != CUDA_SUCCESS || !dptr ? fault : release(dptr);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(tl_emu_enqueue(hStream, NULL, NULL, 0));
    TL_EMU_REQUIRE(allocate(dptr, bytesize));
    buffers->is_in_graph = tl_emu_is_capturing(hStream);
    return CUDA_SUCCESS;
}

static CUresult run_release(void *address)
{
    return release(*(CUdeviceptr *)address);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    const tl_emu_buffer *buffer = tl_emu_find_buffer(dptr);
    if (!buffer || buffer->address != dptr)
        return CUDA_ERROR_INVALID_VALUE;
    /* A graph needs its memory again at each launch, so that is kept until the context's reset. */
    return tl_emu_enqueue(hStream, buffer->is_in_graph ? NULL : run_release, &dptr, sizeof dptr);
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    TL_EMU_ENTER(CONTEXT);
    *free = free_memory();
    *total = tl_emu_total_memory();
    return CUDA_SUCCESS;
}

/* ---- Pointer attributes ---- */

/* Without a buffer, each value is the null one. */
static CUresult describe(void *data, CUpointer_attribute attribute, CUdeviceptr address,
                         const tl_emu_buffer *buffer)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)data = buffer ? tl_emu_context() : NULL; break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)data = buffer ? CU_MEMORYTYPE_DEVICE : 0;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(CUdeviceptr *)data = buffer ? address : 0; break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)data = buffer ? 0 : CU_DEVICE_INVALID; break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE: *(unsigned *)data = 0; break;
    case CU_POINTER_ATTRIBUTE_MAPPED:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: *(unsigned *)data = buffer != NULL; break;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        *(unsigned *)data = buffer ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: *(void **)data = NULL; break;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES: *(unsigned long long *)data = 0; break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)data = (uintptr_t)buffer; break;
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
        *(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS *)data = (CUDA_POINTER_ATTRIBUTE_P2P_TOKENS){0};
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)data = buffer ? buffer->address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)data = buffer ? buffer->bytes : 0; break;
    default:
        return tl_emu_report(CUDA_ERROR_INVALID_VALUE, "pointer attribute %d is not modelled",
                             attribute);
    }
    return CUDA_SUCCESS;
}

static const tl_emu_buffer *owner(CUdeviceptr address)
{
    const tl_emu_buffer *buffer = tl_emu_resolve(address, 1) ? tl_emu_find_buffer(address) : NULL;
    return buffer && !buffer->is_in_graph ? buffer : NULL;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    TL_EMU_ENTER(INIT);
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && !tl_emu_has_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    const tl_emu_buffer *buffer = owner(ptr);
    return buffer ? describe(data, attribute, ptr, buffer) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    TL_EMU_ENTER(INIT);
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; i < numAttributes && result == CUDA_SUCCESS; i++)
        result = describe(data[i], attributes[i], ptr, owner(ptr));
    return result;
}
