/* Streams and events. Work runs only when something waits for it, and then only what must precede
 * it runs with it, so a missing synchronisation leaves stale data behind. */
#include "graph.h"

#include <stdlib.h>
#include <string.h>

/* Work is numbered in the order in which it was queued. */
typedef uint64_t ticket;

typedef tl_emu_place place;

typedef struct item {
    struct item *next;
    ticket number;
    tl_emu_work *run; /* NULL for a mere marker */
    _Alignas(max_align_t) unsigned char data[];
} item;

struct CUstream_st {
    CUstream next;
    ticket number;
    bool blocking; /* it and the default stream wait for each other */
    item *first, *last;
    ticket polled; /* the last work that was reported as not ready */
};

struct CUevent_st {
    CUevent next;
    unsigned flags;
    place recorded;      /* all zero at first */
    tl_emu_cut captured; /* all zero unless it was last recorded in a capture */
};

static struct CUstream_st default_stream;
static CUstream streams = &default_stream;
static CUevent events;
static ticket last_ticket;

/* Handles are looked up, never trusted, so that a stale one is an error. */
static CUstream find_stream(CUstream handle)
{
    if (!handle || handle == CU_STREAM_LEGACY)
        return &default_stream;
    CUstream stream = streams;
    while (stream && stream != handle)
        stream = stream->next;
    return stream;
}

bool tl_emu_stream_exists(CUstream stream)
{
    return find_stream(stream);
}

bool tl_emu_stream_blocks(CUstream stream)
{
    return stream->blocking;
}

static bool event_exists(CUevent handle)
{
    CUevent event = events;
    while (event && event != handle)
        event = event->next;
    return event;
}

/* The stream of a place that has not been reached, or NULL. */
static CUstream still_before(place at)
{
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->number == at.stream && stream->first && stream->first->number <= at.work)
            return stream;
    return NULL;
}

static void run_through(CUstream stream, ticket last)
{
    while (stream->first && stream->first->number <= last) {
        item *work = stream->first;
        for (CUstream other = streams; other; other = other->next)
            if (stream == &default_stream ? other->blocking
                                          : stream->blocking && other == &default_stream)
                run_through(other, work->number);
        stream->first = work->next;
        if (work->run && tl_emu_fault() == CUDA_SUCCESS)
            tl_emu_set_fault(work->run(work->data));
        free(work);
    }
}

static CUresult reach(place at)
{
    CUstream stream = still_before(at);
    if (stream)
        run_through(stream, at.work);
    return tl_emu_fault();
}

/* Says "not ready" once, so that callers meet both answers and a polling loop still ends. */
static CUresult poll(place at)
{
    CUstream stream = still_before(at);
    if (!stream || stream->polled >= at.work)
        return reach(at);
    stream->polled = at.work;
    return CUDA_ERROR_NOT_READY;
}

CUresult tl_emu_enqueue(CUstream stream, tl_emu_work *work, const void *data, size_t bytes)
{
    stream = find_stream(stream);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (tl_emu_is_capturing(stream))
        return tl_emu_capture(stream, work, data, bytes);
    if (stream == &default_stream)
        TL_EMU_REQUIRE(tl_emu_forbid_default_stream());
    item *added = malloc(sizeof *added + bytes);
    if (!added)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *added = (item){.number = ++last_ticket, .run = work};
    if (bytes)
        memcpy(added->data, data, bytes);
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    return CUDA_SUCCESS;
}

CUresult tl_emu_submit(CUstream stream, tl_emu_work *work, const void *data, size_t bytes)
{
    TL_EMU_ENTER(CONTEXT);
    return tl_emu_enqueue(stream, work, data, bytes);
}

CUresult tl_emu_mark(CUstream stream, place *at)
{
    CUresult result = tl_emu_enqueue(stream, NULL, NULL, 0);
    if (result == CUDA_SUCCESS)
        *at = (place){find_stream(stream)->number, last_ticket};
    return result;
}

CUresult tl_emu_finish_all(void)
{
    for (CUstream stream = streams; stream; stream = stream->next)
        run_through(stream, last_ticket);
    return tl_emu_fault();
}

void tl_emu_reset_streams(void)
{
    tl_emu_finish_all();
    while (streams != &default_stream) {
        CUstream stream = streams;
        streams = stream->next;
        free(stream);
    }
    while (events) {
        CUevent event = events;
        events = event->next;
        free(event);
    }
}

/* ---- Streams ---- */

CUresult cuStreamGetFlags(CUstream hStream, unsigned *flags)
{
    TL_EMU_ENTER(CONTEXT);
    CUstream stream = find_stream(hStream);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    *flags =
        stream->blocking || stream == &default_stream ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    TL_EMU_ENTER(CONTEXT);
    if (Flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    CUstream stream = malloc(sizeof *stream);
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *stream = (struct CUstream_st){.next = streams, .number = ++last_ticket, .blocking = !Flags};
    *phStream = streams = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(tl_emu_forbid_capture_of(hStream, __func__));
    for (CUstream *link = &streams; *link != &default_stream; link = &(*link)->next) {
        if (*link == hStream) {
            run_through(hStream, last_ticket);
            *link = hStream->next;
            free(hStream);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(tl_emu_forbid_capture_of(hStream, __func__));
    TL_EMU_REQUIRE(tl_emu_check_unsafe(__func__));
    place end;
    CUresult result = tl_emu_mark(hStream, &end);
    return result != CUDA_SUCCESS ? result : reach(end);
}

CUresult cuStreamQuery(CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    CUstream stream = find_stream(hStream);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    TL_EMU_REQUIRE(tl_emu_forbid_capture_of(stream, __func__));
    TL_EMU_REQUIRE(tl_emu_check_unsafe(__func__));
    return stream->first ? poll((place){stream->number, stream->last->number}) : CUDA_SUCCESS;
}

static CUresult run_wait(void *at)
{
    return reach(*(place *)at);
}

CUresult tl_emu_await(CUstream stream, place at)
{
    return tl_emu_enqueue(stream, run_wait, &at, sizeof at);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    TL_EMU_ENTER(CONTEXT);
    if (!event_exists(hEvent))
        return CUDA_ERROR_INVALID_HANDLE;
    if (Flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (hEvent->captured.capture || tl_emu_is_capturing(hStream))
        return tl_emu_capture_wait(hStream, &hEvent->captured);
    return tl_emu_await(hStream, hEvent->recorded);
}

/* ---- Events ---- */

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    TL_EMU_ENTER(CONTEXT);
    if (Flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_VALUE;
    CUevent event = malloc(sizeof *event);
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *event = (struct CUevent_st){.next = events, .flags = Flags};
    *phEvent = events = event;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    TL_EMU_ENTER(CONTEXT);
    for (CUevent *link = &events; *link; link = &(*link)->next) {
        if (*link == hEvent) {
            *link = hEvent->next;
            free(hEvent);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    if (!event_exists(hEvent))
        return CUDA_ERROR_INVALID_HANDLE;
    hEvent->recorded = (place){0};
    hEvent->captured = tl_emu_capture_cut(hStream);
    return hEvent->captured.capture ? CUDA_SUCCESS : tl_emu_mark(hStream, &hEvent->recorded);
}

/* Whether the host may ask after an event. */
static CUresult check_event(CUevent event, const char *function)
{
    if (!event_exists(event))
        return CUDA_ERROR_INVALID_HANDLE;
    return event->captured.capture ? CUDA_ERROR_CAPTURED_EVENT : tl_emu_check_unsafe(function);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(check_event(hEvent, __func__));
    return reach(hEvent->recorded);
}

CUresult cuEventQuery(CUevent hEvent)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(check_event(hEvent, __func__));
    return poll(hEvent->recorded);
}

static bool is_timed(CUevent event)
{
    return event_exists(event) && event->recorded.work && !(event->flags & CU_EVENT_DISABLE_TIMING);
}

/* No time passes on the stand-in, so that nothing can be mistaken for a measurement. */
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    TL_EMU_ENTER(CONTEXT);
    if (!is_timed(hStart) || !is_timed(hEnd))
        return CUDA_ERROR_INVALID_HANDLE;
    if (still_before(hStart->recorded) || still_before(hEnd->recorded))
        return CUDA_ERROR_NOT_READY;
    *pMilliseconds = 0;
    return CUDA_SUCCESS;
}
