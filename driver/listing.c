#include "driver/listing.h"

#include "driver/back_end.h"
#include "driver/origins.h"
#include "driver/schedule/library.h"
#include "ir/print/print.h"
#include "support/clock.h"

static void print_heading(tl_ir *ir, tl_text *out, const char *name, tl_list tensors)
{
    tl_text_add(out, "%s(", name);
    for (int i = 0; i < tensors.count; i++)
        tl_text_add(out, "%s%s", i ? ", " : "", tl_show(ir, tensors.at[i]));
    tl_text_add(out, ")");
}

static void print_kernel_heading(tl_ir *ir, tl_text *out, const tl_kernel *kernel)
{
    print_heading(ir, out, kernel->name, kernel->parameters);
    tl_text_add(out, "  # %s\n", kernel->ops);
}

/* "y", or "(lo, hi)" */
static const char *results_text(tl_ir *ir, const tl_kernel *kernel)
{
    tl_list results = tl_results_of(kernel);
    tl_text text = {.arena = &ir->arena};
    print_heading(ir, &text, "", results);
    return results.count == 1 ? tl_show(ir, results.at[0]) : tl_text_string(&text);
}

void tl_print_program(tl_pipeline *p, tl_level level, tl_text *out)
{
    tl_ir *ir = &p->cx->ir;
    if (level <= TL_LEVEL_EXPR) {
        tl_print_graph(ir, out, &p->graph);
        return;
    }
    for (int i = 0; i < p->launches.kernels.count; i++) {
        const tl_kernel *kernel = &p->launches.kernels.at[i];
        if (kernel->call) {
            print_kernel_heading(ir, out, kernel);
            tl_text_add(out, "  %s\n", tl_describe_call(ir, kernel->call));
        } else if (level == TL_LEVEL_NESTS && tl_has_code(kernel)) {
            print_kernel_heading(ir, out, kernel);
            tl_print(ir, out, kernel->body);
        } else if (level >= TL_LEVEL_LOOPS && tl_has_code(kernel)) {
            tl_text_add(out, "# %s\n", kernel->ops);
            tl_print_as(ir, out, kernel->body, kernel->name);
        } else {
            print_kernel_heading(ir, out, kernel);
            tl_print_as(ir, out, kernel->body, results_text(ir, kernel));
        }
        tl_text_add(out, "\n");
    }
    for (int i = 0; i < p->launches.order.count; i++) {
        const tl_launch *launch = &p->launches.order.at[i];
        const tl_kernel *kernel = &p->launches.kernels.at[launch->kernel];
        if (kernel->is_variant_for && !launch->is_setup)
            tl_text_add(out, "  or, if %s, ", kernel->is_variant_for);
        else
            tl_text_add(out, "%s ", launch->is_setup ? "once" : "run");
        print_heading(ir, out, kernel->name, launch->arguments);
        if (launch->result_offset)
            tl_text_add(out, "  # from element %s on", tl_show(ir, launch->result_offset));
        const char *names = tl_names_of_launch(ir, launch);
        if (*names)
            tl_text_add(out, "  # %s", tl_escaped(&ir->arena, names));
        tl_text_add(out, "\n");
    }
    for (int i = 0; level == TL_LEVEL_FUSED && i < p->launches.reasons.count; i++) {
        tl_storage_reason reason = p->launches.reasons.at[i];
        tl_text_add(out, "%s# %s is stored because %s\n", i ? "" : "\n", tl_show(ir, reason.buffer),
                    reason.because);
    }
}

static const char *slot_text(tl_context *cx, int slot)
{
    return tl_escaped(&cx->ir.arena, tl_slot_name(cx, slot));
}

static const char *slots_text(tl_context *cx, const tl_flow *flow, tl_flow_list list)
{
    tl_text text = {.arena = &cx->ir.arena};
    for (int i = 0; i < list.count; i++)
        tl_text_add(&text, "%s%s", i ? ", " : "", slot_text(cx, flow->numbers[list.first + i]));
    return tl_text_string(&text);
}

static void print_steps(tl_context *cx, const tl_stages *stages, int first, int end, int depth,
                        tl_text *out)
{
    const tl_flow *flow = &stages->flow;
    for (int i = first; i < end; i = flow->steps[i].end) {
        tl_flow_step step = flow->steps[i];
        const char *from = slots_text(cx, flow, step.from), *to = slots_text(cx, flow, step.to);
        tl_text_add(out, "%*s", 2 * depth, "");
        switch (step.op) {
        case TL_FLOW_RUN: tl_text_add(out, "%s = stage%d(%s)\n", to, step.operand, from); break;
        case TL_FLOW_SIZE:
            tl_text_add(out, "%s = %s\n", stages->symbol_names.at[step.symbol],
                        slot_text(cx, step.operand));
            break;
        case TL_FLOW_LOOP:
            tl_text_add(out, "for %s < %s, with (%s) from (%s), giving (%s)",
                        stages->symbol_names.at[step.symbol], slot_text(cx, step.operand),
                        slots_text(cx, flow, step.with), from, to);
            if (step.condition != TL_NO_SLOT)
                tl_text_add(out, ", while %s", slot_text(cx, step.condition));
            tl_text_add(out, "\n");
            print_steps(cx, stages, i + 1, step.end, depth + 1, out);
            break;
        case TL_FLOW_BRANCH:
            tl_text_add(out, "if %s\n", slot_text(cx, step.operand));
            print_steps(cx, stages, i + 1, step.middle, depth + 1, out);
            tl_text_add(out, "%*selse\n", 2 * depth, "");
            print_steps(cx, stages, step.middle, step.end, depth + 1, out);
        }
    }
}

void tl_print_flow(tl_context *cx, const tl_stages *stages, tl_text *out)
{
    tl_text_add(out, "# ---- the flow ----\n");
    print_steps(cx, stages, 0, stages->flow.step_count, 0, out);
}

/* In whole microseconds, since printf's floats follow the host's locale. */
static void print_time(tl_text *out, const char *name, double seconds)
{
    tl_text_add(out, "%-12s %9lld us\n", name, (long long)(seconds * 1e6));
}

void tl_print_timings(tl_pipeline *p, tl_text *out)
{
    int count = 0;
    while (tl_pass_name(count))
        count++;
    p->pass_seconds = TL_NEW(&p->cx->ir.arena, double, count);
    p->options.cache = false;
    double start = tl_seconds_now();
    tl_make_image(p);
    double total = tl_seconds_now() - start, rest = total;
    for (int i = 0; i < count; i++) {
        print_time(out, tl_pass_name(i), p->pass_seconds[i]);
        rest -= p->pass_seconds[i];
    }
    print_time(out, p->target.is_gpu ? "NVRTC" : "LLVM", rest);
    print_time(out, "total", total);
}
