/* Workspaces on the GPU. */
#include "runtime/cuda/state.h"
#include "support/heap.h"

/* ---- A frame's own. A call returns its frame while the GPU is still using the workspace, and the
 * next call to take it may be on any stream, so an event orders the two. ---- */

static tl_status grow(tl_frame *frame, size_t bytes)
{
    CUstreamCaptureMode mode = tl_cuda_relax();
    tl_status status = TL_CUDA(cuEventSynchronize, frame->cuda->last_use);
    tl_cuda_restore(mode);
    if (status)
        return status;
    tl_device_free(TL_DEVICE_CUDA, frame->workspace);
    void *larger = NULL;
    status = tl_cuda_alloc(bytes, &larger);
    frame->workspace = larger;
    frame->workspace_bytes = status ? 0 : bytes;
    return status;
}

tl_status tl_cuda_workspace_acquire(tl_frame *frame, size_t bytes, CUstream stream)
{
    if (!frame->cuda->last_use) {
        CUevent event;
        tl_status status = TL_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
        if (status)
            return status;
        frame->cuda->last_use = event;
    }
    if (bytes > frame->workspace_bytes)
        return grow(frame, bytes);
    return TL_CUDA(cuStreamWaitEvent, stream, frame->cuda->last_use, 0);
}

CUresult tl_cuda_workspace_release(tl_frame *frame, CUstream stream)
{
    return tl_cuda->cuEventRecord(frame->cuda->last_use, stream);
}

/* ---- Leases. A host may launch its graph at any time, even beside other calls, so captured work
 * has memory to itself. The driver says when the graph and all made from it are gone. ---- */

typedef struct tl_cuda_lease {
    struct tl_cuda_lease *next;
    atomic_int holders; /* the frame and the graph, which may go in either order */
    cuuint64_t capture;
    CUstream stream;
    void *memory;
    size_t bytes;
} lease;

/* The driver calls this on a thread of its own, which may not use CUDA. */
static void let_go(void *held)
{
    if (atomic_fetch_sub(&((lease *)held)->holders, 1) == 1)
        tl_heap_free(held);
}

static bool is_vacant(lease *l)
{
    return atomic_load(&l->holders) == 1;
}

static lease *vacant_lease(tl_cuda_frame *f)
{
    for (lease *l = f->leases; l; l = l->next)
        if (is_vacant(l))
            return l;
    lease *added = tl_heap_alloc(sizeof *added);
    if (added) {
        *added = (lease){.next = f->leases, .holders = 1};
        f->leases = added;
    }
    return added;
}

static tl_status let_to(lease *l, CUgraph graph, size_t bytes)
{
    tl_status status = TL_OK;
    if (bytes > l->bytes) {
        tl_device_free(TL_DEVICE_CUDA, l->memory);
        status = tl_device_alloc(TL_DEVICE_CUDA, bytes, &l->memory);
        l->bytes = status ? 0 : bytes;
    }
    CUuserObject token;
    if (!status)
        status =
            TL_CUDA(cuUserObjectCreate, &token, l, let_go, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status)
        return status;
    atomic_fetch_add(&l->holders, 1);
    status = TL_CUDA(cuGraphRetainUserObject, graph, token, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (status)
        tl_cuda->cuUserObjectRelease(token, 1);
    return status;
}

static tl_status find_capture(CUstream stream, cuuint64_t *capture, CUgraph *graph)
{
    CUstreamCaptureStatus state;
    CUresult result = tl_cuda->cuStreamGetCaptureInfo(stream, &state, capture, graph, NULL, NULL);
    if (!result && state != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return tl_cuda_status(result, "the stream's capture");
}

tl_status tl_cuda_workspace_lease(tl_frame *frame, size_t bytes, CUstream stream, char **memory)
{
    cuuint64_t capture;
    CUgraph graph;
    tl_status status = find_capture(stream, &capture, &graph);
    if (status)
        return status;
    /* Calls on one stream follow each other in the graph, so they can share. */
    lease *l = frame->cuda->leases;
    while (l && (is_vacant(l) || l->capture != capture || l->stream != stream || l->bytes < bytes))
        l = l->next;
    if (!l) {
        l = vacant_lease(frame->cuda);
        status = l ? let_to(l, graph, bytes) : TL_ERR_MEMORY;
        if (status)
            return status;
        l->capture = capture;
        l->stream = stream;
    }
    *memory = l->memory;
    return TL_OK;
}

void tl_cuda_workspaces_free(tl_frame *frame)
{
    tl_device_free(TL_DEVICE_CUDA, frame->workspace);
    if (frame->cuda->last_use)
        tl_cuda->cuEventDestroy(frame->cuda->last_use);
    for (lease *l = frame->cuda->leases, *next; l; l = next) {
        next = l->next;
        tl_device_free(TL_DEVICE_CUDA, l->memory);
        let_go(l);
    }
}
