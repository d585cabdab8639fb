#include "runtime/ports.h"

#include <inttypes.h>

/* Ports are numbered as the program's rules are: inputs, then outputs. */
static tl_span span_of(const tl_program *program, const tl_call *call, int port)
{
    int inputs = program->plan.input_count;
    return tl_port_span(program->rules[port], call->sizes,
                        port < inputs ? call->inputs[port] : call->outputs[port - inputs]);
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

static bool meets_any(tl_span span, const tl_span *sorted, int count)
{
    for (int low = 0, high = count; low < high;) {
        int middle = low + (high - low) / 2;
        if (sorted[middle].end <= span.start)
            low = middle + 1;
        else if (sorted[middle].start >= span.end)
            high = middle;
        else
            return true;
    }
    return false;
}

bool tl_ports_valid(const tl_program *program, const tl_call *call, tl_span *spans)
{
    const tl_plan *plan = &program->plan;
    if (plan->output_count <= TL_FEW_OUTPUTS)
        return tl_few_ports_valid(program, call);
    if (!tl_port_arrays_given(plan, call))
        return false;
    int count = 0;
    for (int port = 0; port < plan->input_count + plan->output_count; port++) {
        tl_span span = span_of(program, call, port);
        if (tl_span_empty(span))
            continue;
        if (!tl_span_usable(span, program->rules[port]))
            return false;
        if (port >= plan->input_count)
            spans[count++] = span;
    }
    sort_spans(spans, count);
    for (int i = 1; i < count; i++)
        if (tl_spans_meet(spans[i - 1], spans[i]))
            return false;
    for (int port = 0; port < plan->input_count; port++) {
        tl_span span = span_of(program, call, port);
        if (!tl_span_empty(span) && meets_any(span, spans, count))
            return false;
    }
    return true;
}

typedef struct port_words {
    const char *role, *name;
    int number;
    tl_dtype dtype;
} port_words;

static port_words words_for(const tl_plan *plan, int port)
{
    bool is_input = port < plan->input_count;
    int number = is_input ? port : port - plan->input_count;
    const tl_plan_port *facts = is_input ? &plan->inputs[number] : &plan->outputs[number];
    return (port_words){is_input ? "input" : "output", facts->name, number, facts->dtype};
}

static tl_status explain_port(const tl_program *program, const tl_call *call, int port)
{
    tl_span span = span_of(program, call, port);
    port_words it = words_for(&program->plan, port);
    int64_t bytes = call->sizes[program->rules[port].bytes];
    if (tl_span_empty(span))
        return TL_OK;
    if (!span.start)
        return tl_fail(TL_ERR_ARGUMENT, "%s %d (%s) is NULL, but has %" PRId64 " bytes", it.role,
                       it.number, it.name, bytes);
    if (span.start & program->rules[port].misalignment)
        return tl_fail(TL_ERR_ARGUMENT,
                       "%s %d (%s) is at %#" PRIxPTR ", but %s must be aligned to %zu bytes",
                       it.role, it.number, it.name, span.start, tl_dtype_name(it.dtype),
                       tl_dtype_size(it.dtype));
    if (span.end < span.start)
        return tl_fail(TL_ERR_ARGUMENT, "%s %d (%s) cannot have %" PRId64 " bytes at %#" PRIxPTR,
                       it.role, it.number, it.name, bytes, span.start);
    for (int earlier = 0; port >= program->plan.input_count && earlier < port; earlier++) {
        tl_span other = span_of(program, call, earlier);
        if (tl_span_empty(other) || !tl_spans_meet(span, other))
            continue;
        port_words that = words_for(&program->plan, earlier);
        return tl_fail(TL_ERR_ARGUMENT,
                       "%s %d (%s) overlaps %s %d (%s); an output needs memory of its own", it.role,
                       it.number, it.name, that.role, that.number, that.name);
    }
    return TL_OK;
}

tl_status tl_ports_explain(const tl_program *program, const void *const *inputs,
                           void *const *outputs, const int64_t *sizes)
{
    const tl_plan *plan = &program->plan;
    if (!inputs && plan->input_count)
        return tl_fail(TL_ERR_ARGUMENT, "the array of inputs is NULL, but the program has %d",
                       plan->input_count);
    if (!outputs && plan->output_count)
        return tl_fail(TL_ERR_ARGUMENT, "the array of outputs is NULL, but the program has %d",
                       plan->output_count);
    tl_call call = {.inputs = inputs, .outputs = outputs, .sizes = sizes};
    for (int port = 0; port < plan->input_count + plan->output_count; port++) {
        tl_status status = explain_port(program, &call, port);
        if (status)
            return status;
    }
    return tl_fail(TL_ERR_INTERNAL, "internal error: a call was refused for no reason");
}
