/* Hands each call a frame of its own. */
#include "runtime/memory.h"
#include "runtime/program.h"

/* Streams that share a frame wait for each other, so the first few get one each. */
enum { MOST_STREAMS_APART = 8 };

static bool try_take(tl_frame *frame)
{
    return !atomic_load_explicit(&frame->taken, memory_order_relaxed) &&
           !atomic_exchange_explicit(&frame->taken, true, memory_order_acquire);
}

static tl_frame *take_spare(tl_frame *frames, const void *stream)
{
    int count = 0;
    for (tl_frame *frame = frames; frame; frame = frame->next, count++)
        if (frame->stream == stream && try_take(frame))
            return frame;
    if (count >= MOST_STREAMS_APART)
        for (tl_frame *frame = frames; frame; frame = frame->next)
            if (try_take(frame))
                return frame;
    return NULL;
}

static size_t place_array(size_t *total, int count, size_t item_bytes)
{
    return tl_place(total, (size_t)count * item_bytes, TL_CACHE_LINE);
}

/* A frame and its arrays are one block. */
static tl_status make_frame(const tl_program *program, void *stream, tl_frame **frame)
{
    const tl_plan *plan = &program->plan;
    size_t total = sizeof(tl_frame);
    size_t sizes = place_array(&total, plan->formula_count, sizeof(int64_t));
    size_t spans = place_array(&total, plan->output_count, sizeof(tl_span));
    size_t arguments = place_array(&total, program->most_arguments, sizeof(void *));
    size_t dense = place_array(&total, plan->interpret ? plan->output_count + plan->check_count : 0,
                               sizeof(void *));
    size_t faults = place_array(&total, plan->check_count, sizeof(tl_fault));
    size_t addresses = place_array(&total, plan->input_count + plan->output_count, sizeof(void *));
    size_t symbols = place_array(&total, plan->symbol_count, sizeof(int64_t));
    size_t slots = place_array(&total, plan->flow.slot_count, sizeof(tl_slot));
    size_t flow_symbols = place_array(&total, plan->flow.symbol_count, sizeof(int64_t));
    size_t scratch = place_array(&total, program->scratch_count, program->scratch_bytes);

    void *memory;
    tl_status status = tl_host_alloc(total, &memory);
    if (status)
        return status;
    char *block = memory;
    *frame = memory;
    **frame = (tl_frame){.taken = true,
                         .stream = stream,
                         .sizes = (int64_t *)(block + sizes),
                         .spans = (tl_span *)(block + spans),
                         .arguments = (void **)(block + arguments),
                         .faults = (tl_fault *)(block + faults),
                         .dense = (void **)(block + dense),
                         .addresses = (void **)(block + addresses),
                         .symbols = (int64_t *)(block + symbols),
                         .slots = (tl_slot *)(block + slots),
                         .flow_symbols = (int64_t *)(block + flow_symbols),
                         .scratch = block + scratch};
    for (int i = 0; i < plan->flow.slot_count; i++)
        (*frame)->slots[i] = (tl_slot){0};
    return TL_OK;
}

tl_status tl_frame_take(const tl_program *program, void *stream, tl_frame **frame)
{
    /* The one part of a program that changes. */
    _Atomic(tl_frame *) *frames = &((tl_program *)program)->frames;
    tl_frame *first = atomic_load(frames);
    *frame = take_spare(first, stream);
    if (*frame)
        return TL_OK;
    tl_status status = make_frame(program, stream, frame);
    if (status)
        return status;
    do
        (*frame)->next = first;
    while (!atomic_compare_exchange_weak(frames, &first, *frame));
    return TL_OK;
}

void tl_frame_return(tl_frame *frame)
{
    atomic_store_explicit(&frame->taken, false, memory_order_release);
}
