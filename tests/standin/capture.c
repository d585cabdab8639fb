/* Stream capture, and the calls that it forbids. */
#include "graph.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_BRANCHES = 16 };

/* A stream that takes part in a capture. */
typedef struct branch {
    CUstream stream;
    tl_emu_nodes last;
} branch;

typedef struct capture {
    struct capture *next;
    uint64_t id;
    CUgraph graph;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool is_ruined;
    int branch_count;
    branch branches[MAX_BRANCHES]; /* the first is where it began */
} capture;

static capture *captures;
static uint64_t last_id;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static branch *branch_of(capture *c, CUstream stream)
{
    for (int i = 0; i < c->branch_count; i++)
        if (c->branches[i].stream == stream)
            return &c->branches[i];
    return NULL;
}

static capture *capture_of(CUstream stream)
{
    capture *c = captures;
    while (c && !branch_of(c, stream))
        c = c->next;
    return c;
}

bool tl_emu_is_capturing(CUstream stream)
{
    return capture_of(stream);
}

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY;
}

static bool blocks_default_stream(const capture *c)
{
    for (int i = 0; i < c->branch_count; i++)
        if (tl_emu_stream_blocks(c->branches[i].stream))
            return true;
    return false;
}

/* ---- Conflicts ---- */

static CUresult ruin(capture *c, CUresult error, const char *cause)
{
    c->is_ruined = true;
    return tl_emu_report(error, "a capture is ruined by %s", cause);
}

static CUresult ruin_each(bool (*conflicts)(const capture *), CUresult error, const char *cause)
{
    CUresult result = CUDA_SUCCESS;
    for (capture *c = captures; c; c = c->next)
        if (!conflicts || conflicts(c))
            result = ruin(c, error, cause);
    return result;
}

CUresult tl_emu_forbid_captures(const char *function)
{
    return ruin_each(NULL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, function);
}

CUresult tl_emu_forbid_capture_of(CUstream stream, const char *function)
{
    capture *c = capture_of(stream);
    return c ? ruin(c, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, function) : CUDA_SUCCESS;
}

CUresult tl_emu_forbid_default_stream(void)
{
    return ruin_each(blocks_default_stream, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                     "work on the default stream");
}

static bool bars_this_thread(const capture *c)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(c->thread, pthread_self()))
        return c->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return c->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult tl_emu_check_unsafe(const char *function)
{
    return ruin_each(bars_this_thread, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, function);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    TL_EMU_ENTER(INIT);
    if ((unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

/* ---- Work and events ---- */

CUresult tl_emu_capture(CUstream stream, tl_emu_work *work, const void *data, size_t bytes)
{
    capture *c = capture_of(stream);
    if (c->is_ruined)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    tl_emu_nodes *last = &branch_of(c, stream)->last;
    CUgraphNode added;
    TL_EMU_REQUIRE(tl_emu_graph_add(c->graph, last, work, data, bytes, &added));
    *last = (tl_emu_nodes){1, {added}};
    return CUDA_SUCCESS;
}

tl_emu_cut tl_emu_capture_cut(CUstream stream)
{
    capture *c = capture_of(stream);
    return c ? (tl_emu_cut){c->id, branch_of(c, stream)->last} : (tl_emu_cut){0};
}

static CUresult join(tl_emu_nodes *last, const tl_emu_nodes *more)
{
    for (size_t i = 0; i < more->count; i++) {
        size_t at = 0;
        while (at < last->count && last->at[at] != more->at[i])
            at++;
        if (at == TL_EMU_MAX_DEPENDENCIES)
            return tl_emu_report(CUDA_ERROR_NOT_SUPPORTED, "too many branches join");
        last->at[at] = more->at[i];
        last->count += at == last->count;
    }
    return CUDA_SUCCESS;
}

CUresult tl_emu_capture_wait(CUstream stream, const tl_emu_cut *cut)
{
    capture *own = capture_of(stream), *c = captures;
    while (c && c->id != cut->capture)
        c = c->next;
    if (!c)
        return own ? ruin(own, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "an event from outside it")
                   : CUDA_ERROR_INVALID_VALUE;
    if (own && own != c)
        return ruin(own, CUDA_ERROR_STREAM_CAPTURE_MERGE, "an event of another capture");
    if (!tl_emu_stream_exists(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!own && (is_default(stream) || c->branch_count == MAX_BRANCHES))
        return ruin(c, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream that cannot join it");
    if (!own)
        c->branches[c->branch_count++] = (branch){.stream = stream};
    return join(&branch_of(c, stream)->last, &cut->nodes);
}

/* ---- Beginning and ending ---- */

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    TL_EMU_ENTER(CONTEXT);
    if (!tl_emu_stream_exists(hStream))
        return CUDA_ERROR_INVALID_HANDLE;
    if (is_default(hStream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (capture_of(hStream))
        return CUDA_ERROR_ILLEGAL_STATE;
    capture *c = malloc(sizeof *c);
    if (!c)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUgraph graph = tl_emu_graph_create();
    *c = (capture){captures, ++last_id, graph, mode, pthread_self(), .branch_count = 1};
    c->branches[0].stream = hStream;
    captures = c;
    return CUDA_SUCCESS;
}

static void forget(capture *c)
{
    capture **link = &captures;
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    free(c);
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    TL_EMU_ENTER(CONTEXT);
    capture *c = capture_of(hStream);
    *phGraph = NULL;
    if (!c)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (c->branches[0].stream != hStream)
        return ruin(c, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "ending it on another stream");
    if (c->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(c->thread, pthread_self()))
        return ruin(c, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "ending it on another thread");
    CUresult result = CUDA_SUCCESS;
    if (c->is_ruined)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    else if (!tl_emu_graph_ends_in(c->graph, &c->branches[0].last))
        result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (result == CUDA_SUCCESS)
        *phGraph = c->graph;
    else
        tl_emu_graph_destroy(c->graph);
    forget(c);
    return result;
}

void tl_emu_reset_captures(void)
{
    while (captures)
        forget(captures);
}

static CUresult find_status(CUstream stream, CUstreamCaptureStatus *status)
{
    if (!tl_emu_stream_exists(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    for (const capture *c = captures; c && is_default(stream); c = c->next)
        if (blocks_default_stream(c))
            return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const capture *c = capture_of(stream);
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (c)
        *status =
            c->is_ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    TL_EMU_ENTER(CONTEXT);
    return find_status(hStream, captureStatus);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                   cuuint64_t *id_out, CUgraph *graph_out,
                                   const CUgraphNode **dependencies_out,
                                   size_t *numDependencies_out)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(find_status(hStream, captureStatus_out));
    if (*captureStatus_out != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    capture *c = capture_of(hStream);
    if (id_out)
        *id_out = c->id;
    if (graph_out)
        *graph_out = c->graph;
    if (dependencies_out)
        *dependencies_out = branch_of(c, hStream)->last.at;
    if (numDependencies_out)
        *numDependencies_out = branch_of(c, hStream)->last.count;
    return CUDA_SUCCESS;
}
