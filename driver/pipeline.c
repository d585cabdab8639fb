#include "driver/pipeline.h"

#include "driver/schedule/file.h"
#include "driver/schedule/library.h"
#include "ir/core/build.h"
#include "ir/print/print.h"
#include "ir/verify/verify.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/fusion.h"
#include "lowering/graph/checks.h"
#include "lowering/graph/collectives.h"
#include "lowering/graph/layout.h"
#include "lowering/graph/outline.h"
#include "lowering/graph/strides.h"
#include "lowering/legalize/legalize.h"
#include "lowering/loops/loops.h"
#include "lowering/rules/rules.h"
#include "lowering/schedule/fit.h"
#include "lowering/schedule/peel.h"
#include "lowering/strategy/strategy.h"

static const struct {
    const char *name;
    tl_loop_pass *run;
    tl_stage stage; /* the first that shows its effect */
    tl_level level;
} loop_passes[] = {
    {"groups", tl_place_group_tiles, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"peel", tl_peel_loops, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"vectorize", tl_vectorize, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"unmask", tl_unmask_whole_blocks, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"producer", tl_add_producer, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"pipeline", tl_pipeline_copies, TL_STAGE_LOOPS, TL_LEVEL_LOOPS}, /* once copies are vectors */
    {"barriers", tl_insert_barriers, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"allocate", tl_allocate_locals, TL_STAGE_LOOPS, TL_LEVEL_LOOPS}, /* after vectorize widens */
    {"edges", tl_split_off_edges, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"stream", tl_stream_stores, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"prefetch", tl_prefetch, TL_STAGE_LOOPS, TL_LEVEL_LOOPS},
    {"transpose", tl_transpose_in_registers, TL_STAGE_LLVM, TL_LEVEL_LOOPS},
    {"unroll", tl_unroll, TL_STAGE_LLVM, TL_LEVEL_LOOPS},
    {"legalize", tl_legalize, TL_STAGE_LLVM, TL_LEVEL_FINISHED}, /* last, to see every constant */
};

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

tl_schedule tl_pipeline_schedule(const tl_pipeline *p, const tl_kernel *kernel,
                                 const tl_section *written)
{
    tl_schedule s = tl_schedule_begin(&p->cx->ir, kernel->body);
    if (written->line)
        tl_replay(p, kernel, &s, written->steps);
    else if (p->scheduler.schedule)
        p->scheduler.schedule(&s, &p->target, p->scheduler.state);
    else
        tl_auto_schedule(&s, &p->target);
    tl_verify(s.ir, s.root, TL_LEVEL_NESTS, "schedule");
    return s;
}

static void schedule_kernels(tl_pipeline *p)
{
    const tl_section *written = tl_read_sections(p, p->options.schedule);
    if (p->steps)
        tl_print_file_heading(p->steps);
    for (int i = 0; i < p->launches.kernels.count; i++) {
        tl_kernel *kernel = &p->launches.kernels.at[i];
        if (tl_is_collective(kernel))
            continue;
        tl_schedule s = tl_pipeline_schedule(p, kernel, &written[i]);
        if (s.call)
            *kernel = tl_library_kernel(s.ir, kernel, s.call);
        else
            kernel->body = s.root;
        if (p->steps)
            tl_print_section(p->steps, kernel, &s);
    }
}

static void build_loops(const tl_pipeline *p, tl_kernel *kernel, tl_stage stage)
{
    tl_ir *ir = &p->cx->ir;
    kernel->body = tl_build_loops(ir, kernel, &p->target);
    kernel->body = tl_step_over_gaps(ir, kernel);
    tl_verify(ir, kernel->body, TL_LEVEL_LOOPS, "loops");
    for (int i = 0; i < TL_COUNT(loop_passes) && loop_passes[i].stage <= stage; i++) {
        tl_node *before = kernel->body;
        kernel->body = loop_passes[i].run(ir, before, &p->target);
        if (kernel->body != before || loop_passes[i].level != TL_LEVEL_LOOPS)
            tl_verify(ir, kernel->body, loop_passes[i].level, loop_passes[i].name);
    }
}

void tl_pipeline_check(const tl_pipeline *p, tl_kernel *kernel)
{
    tl_ir *ir = &p->cx->ir;
    tl_verify(ir, kernel->body, TL_LEVEL_NESTS, "schedule");
    tl_launches parts = tl_separate_global_nests(ir, &(tl_launches){.kernels = {kernel, 1, 1}});
    for (int i = 0; i < parts.kernels.count; i++) {
        build_loops(p, &parts.kernels.at[i], TL_STAGE_LOOPS);
        tl_fit_code_size(ir, parts.kernels.at[i].body);
    }
}

static tl_checks checks_to_make(const tl_pipeline *p)
{
    tl_checks chosen = {0};
    for (int i = 0; i < p->cx->checks.count; i++)
        if (p->is_ahead_of_time || !p->cx->checks.at[i].is_for_libraries)
            TL_PUSH(&p->cx->ir.arena, &chosen, p->cx->checks.at[i]);
    return chosen;
}

static void run_to_kernels(tl_pipeline *p, tl_stage stage)
{
    tl_ir *ir = &p->cx->ir;
    p->graph = tl_context_graph(p->cx);
    tl_verify(ir, tl_ir_tuple(ir, p->graph.outputs), TL_LEVEL_GRAPH, "the front end");
    if (stage == TL_STAGE_GRAPH)
        return;

    p->checks = checks_to_make(p);
    tl_append_checks(ir, &p->graph, p->checks);
    p->graph = tl_lower_ops(p->cx, &p->graph, p->target.is_gpu);
    tl_view_strided_inputs(ir, &p->graph);
    tl_prepare_checks(ir, &p->graph, &p->checks, p->target.is_gpu);
    if (p->cx->collective_count)
        tl_adapt_collectives(ir, &p->graph, &p->target);
    tl_verify(ir, tl_ir_tuple(ir, p->graph.outputs), TL_LEVEL_EXPR, "rules");
    if (stage == TL_STAGE_EXPR)
        return;

    tl_order_strided_outputs(ir, &p->graph);
    tl_guess_sizes(ir, tl_ir_tuple(ir, p->graph.outputs));
    tl_node *outputs = tl_outline_folds(ir, tl_ir_tuple(ir, p->graph.outputs));
    outputs = tl_choose_layouts(ir, outputs, &p->target);
    tl_verify(ir, outputs, TL_LEVEL_EXPR, "layouts");
    p->graph.outputs = tl_sources(outputs);
    p->launches = tl_fuse(ir, &p->graph, p->checks.count, &p->target);
    for (int i = 0; i < p->launches.kernels.count; i++) {
        const tl_kernel *kernel = &p->launches.kernels.at[i];
        tl_verify(ir, kernel->body, TL_LEVEL_FUSED, "fusion");
        tl_map_put(&ir->arena, &p->fused, kernel->name, kernel->body);
    }
}

void tl_pipeline_run(tl_pipeline *p, tl_stage stage)
{
    tl_ir *ir = &p->cx->ir;
    if (!p->launches.kernels.count)
        run_to_kernels(p, stage);
    if (stage <= TL_STAGE_KERNELS)
        return;

    schedule_kernels(p);
    if (stage == TL_STAGE_SCHEDULE)
        return;

    p->launches = tl_separate_global_nests(ir, &p->launches);
    tl_mark_gapped_outputs(ir, &p->graph, &p->launches);
    for (int i = 0; i < p->launches.kernels.count; i++)
        if (tl_has_code(&p->launches.kernels.at[i]))
            build_loops(p, &p->launches.kernels.at[i], stage);
}

void tl_pipeline_print(tl_pipeline *p, tl_stage stage, tl_text *out)
{
    tl_ir *ir = &p->cx->ir;
    if (stage <= TL_STAGE_EXPR)
        tl_print_graph(ir, out, &p->graph);
    if (stage != TL_STAGE_KERNELS && stage != TL_STAGE_LOOPS)
        return;
    for (int i = 0; i < p->launches.kernels.count; i++) {
        const tl_kernel *kernel = &p->launches.kernels.at[i];
        if (kernel->call) {
            print_kernel_heading(ir, out, kernel);
            tl_text_add(out, "  %s\n", tl_describe_call(ir, kernel->call));
        } else if (stage == TL_STAGE_LOOPS && tl_has_code(kernel)) {
            tl_text_add(out, "# %s\n", kernel->ops);
            tl_print_as(ir, out, kernel->body, kernel->name);
        } else {
            print_kernel_heading(ir, out, kernel);
            tl_print_as(ir, out, kernel->body,
                        tl_show(ir, kernel->parameters.at[kernel->parameters.count - 1]));
        }
        tl_text_add(out, "\n");
    }
    for (int i = 0; i < p->launches.order.count; i++) {
        const tl_launch *launch = &p->launches.order.at[i];
        tl_text_add(out, "%s ", launch->is_setup ? "once" : "run");
        print_heading(ir, out, p->launches.kernels.at[launch->kernel].name, launch->arguments);
        tl_text_add(out, "\n");
    }
}

tl_pipeline tl_pipeline_copy(const tl_pipeline *from)
{
    tl_pipeline copy = *from;
    copy.launches.kernels = (__typeof__(copy.launches.kernels)){0};
    for (int i = 0; i < from->launches.kernels.count; i++)
        TL_PUSH(&copy.cx->ir.arena, &copy.launches.kernels, from->launches.kernels.at[i]);
    return copy;
}
