/* The faults of runs on a GPU. A run returns before its checks are made, so its faults stay on the
 * GPU, where later runs can only add to them, until a wait reads and clears them. Streams that
 * share a frame do not share those, or a wait for one would take the faults of another. */
#include "runtime/cuda/state.h"
#include "support/heap.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

typedef struct tl_cuda_watch {
    struct tl_cuda_watch *next, *next_in_frame;
    CUcontext context;
    const tl_plan *plan; /* NULL once the program is freed, and only its failure is left */
    tl_fault *on_gpu, *on_host;

    const void *stream; /* its identity */
    const void *thread; /* that queued the last run, if the default stream waits for that */
    bool is_pending;    /* a run has been queued there since the last reading */
    bool is_captured;   /* its runs are in graphs of the host's, which may go to any stream */

    tl_status failure; /* that was read, but not yet reported */
    char message[TL_MESSAGE_CAPACITY];
} watch;

/* Guards the list and all that is on it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static watch *watches;

static const void *this_thread(void)
{
    static _Thread_local char own;
    return &own;
}

/* The default stream has two handles, and the streams of all threads have one. */
static const void *identity_of(CUstream stream)
{
    if (stream == CU_STREAM_PER_THREAD)
        return this_thread();
    return stream == CU_STREAM_LEGACY ? NULL : stream;
}

static size_t fault_bytes(const tl_plan *plan)
{
    return (size_t)plan->check_count * sizeof(tl_fault);
}

/* On a stream of its own, since the host's may be capturing, and then the default one is barred. */
static tl_status clear_at_once(tl_fault *on_gpu, size_t bytes)
{
    CUstream own;
    tl_status status = TL_CUDA(cuStreamCreate, &own, CU_STREAM_NON_BLOCKING);
    if (status)
        return status;
    CUstreamCaptureMode mode = tl_cuda_relax();
    status = TL_CUDA(cuMemsetD8Async, tl_cuda_address(on_gpu), 0, bytes, own);
    if (!status)
        status = TL_CUDA(cuStreamSynchronize, own);
    tl_cuda_restore(mode);
    tl_cuda->cuStreamDestroy(own);
    return status;
}

static tl_status add_watch(const tl_program *program, tl_frame *frame, bool is_captured)
{
    watch *w = tl_heap_zeroed(1, sizeof *w);
    void *on_gpu = NULL;
    size_t bytes = fault_bytes(&program->plan);
    tl_status status = w ? tl_cuda_alloc(bytes, &on_gpu) : TL_ERR_MEMORY;
    if (!status)
        status = clear_at_once(on_gpu, bytes);
    if (status) {
        tl_device_free(TL_DEVICE_CUDA, on_gpu);
        tl_heap_free(w);
        return status;
    }
    w->context = program->cuda->context;
    w->plan = &program->plan;
    w->on_gpu = on_gpu;
    w->on_host = frame->faults;
    w->is_captured = is_captured;
    w->next_in_frame = frame->cuda->watches;
    pthread_mutex_lock(&lock);
    w->next = watches;
    watches = frame->cuda->watches = w;
    pthread_mutex_unlock(&lock);
    return TL_OK;
}

/* The one that the stream's earlier runs are pending in, or else one that is idle, or NULL. */
static watch *find_watch(const tl_cuda_frame *f, CUstream stream, bool is_captured)
{
    watch *found = NULL;
    pthread_mutex_lock(&lock);
    for (watch *w = f->watches; w; w = w->next_in_frame)
        if (w->is_captured == is_captured &&
            (is_captured || (w->is_pending ? w->stream == identity_of(stream) : !found)))
            found = w;
    pthread_mutex_unlock(&lock);
    return found;
}

tl_status tl_cuda_faults_open(const tl_program *program, tl_frame *frame, CUstream stream,
                              bool is_captured, tl_fault **faults)
{
    tl_cuda_frame *f = frame->cuda;
    watch *w = find_watch(f, stream, is_captured);
    tl_status status = w ? TL_OK : add_watch(program, frame, is_captured);
    if (status)
        return status;
    w = w ? w : f->watches;
    f->is_bound &= w == f->watch;
    f->watch = w;
    *faults = w->on_gpu;
    return TL_OK;
}

void tl_cuda_faults_expect(tl_cuda_frame *f, CUstream stream)
{
    unsigned flags = CU_STREAM_NON_BLOCKING;
    if (identity_of(stream) && !f->watch->is_captured)
        tl_cuda->cuStreamGetFlags(stream, &flags);
    pthread_mutex_lock(&lock);
    f->watch->thread = flags & CU_STREAM_NON_BLOCKING ? NULL : this_thread();
    f->watch->is_pending = true;
    f->watch->stream = identity_of(stream);
    pthread_mutex_unlock(&lock);
}

/* Moves a fault from the GPU into w->failure. */
static tl_status read_faults(watch *w, CUstream stream)
{
    size_t bytes = fault_bytes(w->plan);
    CUdeviceptr address = tl_cuda_address(w->on_gpu);
    tl_status status = TL_CUDA(cuMemcpyDtoHAsync, w->on_host, address, bytes, stream);
    if (!status)
        status = TL_CUDA(cuStreamSynchronize, stream);
    if (status)
        return status;
    w->is_pending = false;
    w->failure = tl_faults_status(w->plan, w->on_host);
    if (!w->failure)
        return TL_OK;
    snprintf(w->message, sizeof w->message, "%s", tl_last_error());
    status = TL_CUDA(cuMemsetD8Async, address, 0, bytes, stream);
    return status ? status : TL_CUDA(cuStreamSynchronize, stream);
}

static void drop_watch(watch *w)
{
    watch **link = &watches;
    while (*link != w)
        link = &(*link)->next;
    *link = w->next;
    tl_heap_free(w);
}

/* The default stream also waits for those that block, but leaves other threads their own faults. */
static bool concerns(const watch *w, CUcontext context, CUstream stream)
{
    const void *identity = identity_of(stream);
    bool is_awaited = w->stream == identity || (!identity && w->thread == this_thread());
    return w->context == context &&
           (w->is_captured || (is_awaited && (w->is_pending || w->failure)));
}

/* All faults on the stream are cleared, and one of them is reported. */
static tl_status take_fault(CUcontext context, CUstream stream)
{
    tl_status status = TL_OK;
    for (watch *w = watches, *next; w; w = next) {
        next = w->next;
        if (!concerns(w, context, stream))
            continue;
        tl_status transfer = w->plan ? read_faults(w, stream) : TL_OK;
        if (transfer)
            return transfer;
        if (w->failure)
            status = tl_fail(w->failure, "%s", w->message);
        w->failure = TL_OK;
        if (!w->plan)
            drop_watch(w);
    }
    return status;
}

tl_status tl_cuda_take_fault(void *stream)
{
    CUcontext context;
    bool pushed;
    tl_status status = tl_cuda_context(&context);
    if (!status)
        status = tl_cuda_enter(context, &pushed);
    if (status)
        return status;
    pthread_mutex_lock(&lock);
    status = take_fault(context, stream);
    pthread_mutex_unlock(&lock);
    tl_cuda_leave(pushed);
    return status;
}

static void close_watch(watch *w)
{
    void *on_gpu = w->on_gpu;
    pthread_mutex_lock(&lock);
    if (w->is_pending || w->is_captured)
        read_faults(w, NULL);
    w->plan = NULL;
    if (!w->failure)
        drop_watch(w);
    pthread_mutex_unlock(&lock);
    tl_device_free(TL_DEVICE_CUDA, on_gpu);
}

void tl_cuda_faults_close(tl_cuda_frame *f)
{
    for (watch *w = f->watches, *next; w; w = next) {
        next = w->next_in_frame;
        close_watch(w);
    }
}
