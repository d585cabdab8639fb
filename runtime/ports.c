/* Checks the pointers that a host passes. */
#include "runtime/program.h"

#include <inttypes.h>

static tl_span span_of(const tl_plan *plan, const tl_call *call, int port, const void *pointer)
{
    uintptr_t start = (uintptr_t)pointer;
    return (tl_span){start, start + tl_port_bytes(plan, call, port), port};
}

size_t tl_port_alignment(const tl_plan *plan, int port)
{
    /* A transport may be handed an input as it is. */
    bool is_free =
        port < plan->input_count && plan->device != TL_DEVICE_CUDA && !plan->collective_count;
    return is_free ? 1 : tl_dtype_size(tl_port_facts(plan, port)->dtype);
}

static tl_status check_pointer(const tl_plan *plan, tl_span span)
{
    tl_dtype dtype = tl_port_facts(plan, span.port)->dtype;
    size_t alignment = tl_port_alignment(plan, span.port), bytes = span.end - span.start;
    if (!span.start)
        return tl_fail(TL_ERR_ARGUMENT, TL_PORT " is NULL, but has %zu bytes",
                       TL_PORT_WORDS(plan, span.port), bytes);
    if (span.start & (alignment - 1))
        return tl_fail(TL_ERR_ARGUMENT,
                       TL_PORT " is at %#" PRIxPTR ", but %s must be aligned to %zu bytes",
                       TL_PORT_WORDS(plan, span.port), span.start, tl_dtype_name(dtype), alignment);
    /* The aligned copy that would take its place cannot leave gaps alone. */
    if (plan->device == TL_DEVICE_CUDA && span.port >= plan->input_count &&
        tl_port_facts(plan, span.port)->is_strided && span.start % 16)
        return tl_fail(TL_ERR_ARGUMENT,
                       TL_PORT " is at %#" PRIxPTR
                               ", but on a GPU a strided output must be aligned to 16 bytes",
                       TL_PORT_WORDS(plan, span.port), span.start);
    if (span.end < span.start)
        return tl_fail(TL_ERR_ARGUMENT, TL_PORT " cannot have %zu bytes at %#" PRIxPTR,
                       TL_PORT_WORDS(plan, span.port), bytes, span.start);
    return TL_OK;
}

static tl_status refuse_overlap(const tl_plan *plan, int a, int b)
{
    int later = a > b ? a : b, earlier = a > b ? b : a;
    return tl_fail(TL_ERR_ARGUMENT,
                   TL_PORT " overlaps " TL_PORT "; an output needs memory of its own",
                   TL_PORT_WORDS(plan, later), TL_PORT_WORDS(plan, earlier));
}

/* Shell's sort, because qsort may allocate. */
static void sort_spans(tl_span *spans, int count)
{
    for (int gap = count; gap > 1;) {
        gap = (gap + 1) / 3;
        for (int i = gap; i < count; i++) {
            tl_span moved = spans[i];
            int at = i;
            for (; at >= gap && spans[at - gap].start > moved.start; at -= gap)
                spans[at] = spans[at - gap];
            spans[at] = moved;
        }
    }
}

static const tl_span *find_overlap(tl_span span, const tl_span *sorted, int count)
{
    for (int low = 0, high = count; low < high;) {
        int middle = low + (high - low) / 2;
        if (sorted[middle].end <= span.start)
            low = middle + 1;
        else if (sorted[middle].start >= span.end)
            high = middle;
        else
            return &sorted[middle];
    }
    return NULL;
}

static tl_status check_workspace(const tl_plan *plan, const tl_call *call)
{
    uintptr_t start = (uintptr_t)call->workspace;
    size_t needed = (size_t)call->sizes[plan->workspace_bytes];
    if (call->workspace_bytes < needed)
        return tl_fail(TL_ERR_ARGUMENT, "the workspace has %zu bytes, but this run needs %zu",
                       call->workspace_bytes, needed);
    if (start % TL_WORKSPACE_ALIGNMENT)
        return tl_fail(TL_ERR_ARGUMENT,
                       "the workspace is at %#" PRIxPTR ", but must be aligned to %d bytes", start,
                       TL_WORKSPACE_ALIGNMENT);
    for (int port = 0; needed && port < plan->input_count + plan->output_count; port++) {
        tl_span span = span_of(plan, call, port,
                               port < plan->input_count ? call->inputs[port]
                                                        : call->outputs[port - plan->input_count]);
        if (span.start < span.end && span.start < start + needed && start < span.end)
            return tl_fail(TL_ERR_ARGUMENT, TL_PORT " overlaps the workspace",
                           TL_PORT_WORDS(plan, port));
    }
    return TL_OK;
}

/* An empty tensor is never touched, so any pointer will do for it. */
tl_status tl_ports_check(const tl_plan *plan, const tl_call *call, tl_span *spans)
{
    const void *const *inputs = call->inputs;
    void *const *outputs = call->outputs;
    int input_count = plan->input_count, output_count = plan->output_count;
    if (!inputs && input_count)
        return tl_fail(TL_ERR_ARGUMENT, "the array of inputs is NULL, but the program has %d",
                       input_count);
    if (!outputs && output_count)
        return tl_fail(TL_ERR_ARGUMENT, "the array of outputs is NULL, but the program has %d",
                       output_count);
    int count = 0;
    for (int i = 0; i < output_count; i++) {
        tl_span span = span_of(plan, call, input_count + i, outputs[i]);
        if (span.start == span.end)
            continue;
        tl_status status = check_pointer(plan, span);
        if (status)
            return status;
        spans[count++] = span;
    }
    sort_spans(spans, count);
    for (int i = 1; i < count; i++)
        if (spans[i].start < spans[i - 1].end)
            return refuse_overlap(plan, spans[i].port, spans[i - 1].port);
    for (int port = 0; port < input_count; port++) {
        tl_span span = span_of(plan, call, port, inputs[port]);
        if (span.start == span.end)
            continue;
        tl_status status = check_pointer(plan, span);
        if (status)
            return status;
        const tl_plan_port *facts = &plan->inputs[port];
        if (facts->is_in_place && outputs && inputs[port] != outputs[facts->partner])
            return tl_fail(TL_ERR_ARGUMENT,
                           TL_PORT " updates " TL_PORT " in place, so both must be the same memory",
                           TL_PORT_WORDS(plan, input_count + facts->partner),
                           TL_PORT_WORDS(plan, port));
        const tl_span *other = facts->is_in_place ? NULL : find_overlap(span, spans, count);
        if (other)
            return refuse_overlap(plan, port, other->port);
    }
    return call->workspace ? check_workspace(plan, call) : TL_OK;
}
