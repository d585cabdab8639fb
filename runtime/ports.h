/* Checks the pointers that a host passes. Every call pays for this, so the check is inline and
 * only says yes or no; finding the words for a refusal may be slow. */
#ifndef TL_RUNTIME_PORTS_H
#define TL_RUNTIME_PORTS_H

#include "runtime/program.h"

/* Up to this many outputs are compared with every other port. More are sorted first. */
enum { TL_FEW_OUTPUTS = 8 };

/* The error for a call that one of the checks below refused. */
tl_status tl_ports_explain(const tl_program *program, const void *const *inputs,
                           void *const *outputs, const int64_t *sizes);

/* For any number of outputs. `spans` has room for one each. */
bool tl_ports_valid(const tl_program *program, const tl_call *call, tl_span *spans);

static inline tl_span tl_port_span(tl_port_rule rule, const int64_t *sizes, const void *pointer)
{
    return (tl_span){(uintptr_t)pointer, (uintptr_t)pointer + (uintptr_t)sizes[rule.bytes]};
}

/* An empty tensor is never touched, so any pointer will do for it. */
static inline bool tl_span_empty(tl_span span)
{
    return span.start == span.end;
}

static inline bool tl_span_usable(tl_span span, tl_port_rule rule)
{
    return span.start && !(span.start & rule.misalignment) && span.start < span.end;
}

static inline bool tl_spans_meet(tl_span a, tl_span b)
{
    return a.start < b.end && b.start < a.end;
}

static inline bool tl_port_arrays_given(const tl_plan *plan, const tl_call *call)
{
    return (call->inputs || !plan->input_count) && (call->outputs || !plan->output_count);
}

/* Whether a port is usable, and apart from the first `count` spans. */
static inline bool tl_port_valid(tl_span span, tl_port_rule rule, const tl_span *spans, int count)
{
    for (int i = 0; i < count; i++)
        if (tl_spans_meet(span, spans[i]))
            return false;
    return tl_span_usable(span, rule);
}

/* For at most TL_FEW_OUTPUTS outputs. */
static inline bool tl_few_ports_valid(const tl_program *program, const tl_call *call)
{
    const tl_plan *plan = &program->plan;
    if (!tl_port_arrays_given(plan, call))
        return false;
    tl_span written[TL_FEW_OUTPUTS];
    int count = 0;
    for (int i = 0; i < plan->output_count; i++) {
        tl_port_rule rule = program->rules[plan->input_count + i];
        tl_span span = tl_port_span(rule, call->sizes, call->outputs[i]);
        if (tl_span_empty(span))
            continue;
        if (!tl_port_valid(span, rule, written, count))
            return false;
        written[count++] = span;
    }
    for (int i = 0; i < plan->input_count; i++) {
        tl_span span = tl_port_span(program->rules[i], call->sizes, call->inputs[i]);
        if (!tl_port_valid(span, program->rules[i], written, count) && !tl_span_empty(span))
            return false;
    }
    return true;
}

#endif
