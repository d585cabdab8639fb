#include "driver/pipeline.h"

#include "driver/schedule/library.h"
#include "ir/core/build.h"
#include "ir/core/origin.h"
#include "ir/verify/verify.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/fusion.h"
#include "lowering/graph/checks.h"
#include "lowering/graph/collectives.h"
#include "lowering/graph/factor.h"
#include "lowering/graph/histogram.h"
#include "lowering/graph/layout.h"
#include "lowering/graph/outline.h"
#include "lowering/graph/quantized/scales.h"
#include "lowering/graph/sizes.h"
#include "lowering/graph/softmax.h"
#include "lowering/graph/strides.h"
#include "lowering/graph/variants.h"
#include "lowering/legalize/legalize.h"
#include "lowering/loops/loops.h"
#include "lowering/memory/in_place.h"
#include "lowering/memory/order.h"
#include "lowering/rules/rules.h"
#include "lowering/schedule/fit.h"
#include "lowering/schedule/peel.h"
#include "lowering/strategy/strategy.h"
#include "support/clock.h"

#include <string.h>

/* ---- Passes over the whole program ---- */

static tl_ir *ir_of(const tl_pipeline *p)
{
    return &p->cx->ir;
}

static tl_node *outputs_of(const tl_pipeline *p)
{
    return tl_ir_tuple(ir_of(p), p->graph.outputs);
}

void tl_refuse_schedules(const tl_pipeline *p)
{
    tl_raise(
        &ir_of(p)->arena, TL_ERR_UNSUPPORTED,
        "a program with loops, branches or computed sizes takes only the automatic schedules, and cannot be tuned");
}

static void take_graph(tl_pipeline *p)
{
    if (p->cx->control_count) /* those who can compile it come with one stage at a time */
        tl_refuse_schedules(p);
    p->graph = tl_context_graph(p->cx);
    tl_check_aliases(ir_of(p), &p->graph);
}

static tl_checks checks_to_make(const tl_pipeline *p)
{
    tl_checks chosen = {0};
    for (int i = 0; i < p->cx->checks.count; i++)
        if (p->checks_bound_inputs || !p->cx->checks.at[i].is_for_libraries)
            TL_PUSH(&p->cx->ir.arena, &chosen, p->cx->checks.at[i]);
    return chosen;
}

static void apply_rules(tl_pipeline *p)
{
    p->checks = checks_to_make(p);
    tl_append_checks(ir_of(p), &p->graph, p->checks);
    tl_complete_origins(ir_of(p), outputs_of(p));
    p->graph = tl_lower_ops(p->cx, &p->graph, p->target.costs ? &p->target : NULL);
}

static void view_strided_inputs(tl_pipeline *p)
{
    tl_view_strided_inputs(ir_of(p), &p->graph);
}

static void prepare_checks(tl_pipeline *p)
{
    tl_prepare_checks(ir_of(p), &p->graph, &p->checks, p->target.is_gpu);
}

static void adapt_collectives(tl_pipeline *p)
{
    if (p->cx->collective_count)
        tl_adapt_collectives(ir_of(p), &p->graph, &p->target);
}

static void outline_folds(tl_pipeline *p)
{
    tl_order_strided_outputs(ir_of(p), &p->graph);
    tl_guess_sizes(ir_of(p), outputs_of(p));
    p->graph.outputs = tl_sources(tl_outline_folds(ir_of(p), outputs_of(p)));
}

static void fuse(tl_pipeline *p)
{
    tl_complete_origins(ir_of(p), outputs_of(p)); /* of what passes have made outside a rewrite */
    p->launches = tl_fuse(ir_of(p), &p->graph, p->checks.count, &p->target);
}

static void order_launches(tl_pipeline *p)
{
    tl_order_for_memory(ir_of(p), &p->launches, p->graph.outputs.count - p->checks.count);
}

static void update_in_place(tl_pipeline *p)
{
    p->launches = tl_update_in_place(ir_of(p), &p->graph, &p->launches);
}

static void add_variants(tl_pipeline *p)
{
    p->launches = tl_add_variants(ir_of(p), &p->launches, &p->target);
}

static void assume_sizes(tl_pipeline *p)
{
    for (int i = 0; i < p->launches.kernels.count; i++) {
        tl_kernel *kernel = &p->launches.kernels.at[i];
        if (!tl_is_collective(kernel))
            tl_assume_some_work(ir_of(p), kernel);
        tl_map_put(&ir_of(p)->arena, &p->fused, kernel->name, kernel->body);
    }
}

tl_schedule tl_pipeline_schedule(const tl_pipeline *p, const tl_kernel *kernel,
                                 const tl_section *written)
{
    tl_schedule s = tl_schedule_begin(&p->cx->ir, kernel->body);
    if (written->line)
        tl_replay(p, kernel, &s, written->steps, tl_pipeline_check);
    else if (p->scheduler.schedule)
        p->scheduler.schedule(&s, &p->target, p->scheduler.state);
    else
        tl_auto_schedule(&s, &p->target);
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

static void separate_global_nests(tl_pipeline *p)
{
    p->launches = tl_separate_global_nests(ir_of(p), &p->launches);
    tl_mark_gapped_outputs(ir_of(p), &p->graph, &p->launches);
}

/* ---- The table ---- */

/* A pass has one of the four functions. Those over a kernel come last, and each kernel goes
 * through them all in turn. */
static const struct pass {
    const char *name;
    tl_stage stage; /* the first that shows its effect */
    tl_level level; /* of what it leaves */
    void (*over_program)(tl_pipeline *p);
    tl_node *(*over_tensors)(tl_ir *ir, tl_node *outputs, const tl_target *target);
    tl_node *(*over_kernel)(tl_ir *ir, const tl_kernel *kernel, const tl_target *target);
    tl_loop_pass *over_loops;
} passes[] = {
    {"graph", TL_STAGE_GRAPH, TL_LEVEL_GRAPH, .over_program = take_graph},
    {"rules", TL_STAGE_EXPR, TL_LEVEL_EXPR, .over_program = apply_rules},
    {"strides", TL_STAGE_EXPR, TL_LEVEL_EXPR, .over_program = view_strided_inputs},
    {"checks", TL_STAGE_EXPR, TL_LEVEL_EXPR, .over_program = prepare_checks},
    {"collectives", TL_STAGE_EXPR, TL_LEVEL_EXPR, .over_program = adapt_collectives},
    /* The interpreter takes the graph from here, so that it owes nothing to what follows. */
    {"outline", TL_STAGE_KERNELS, TL_LEVEL_EXPR, .over_program = outline_folds},
    {"softmax", TL_STAGE_KERNELS, TL_LEVEL_EXPR, .over_tensors = tl_normalize_weights_first},
    {"factor", TL_STAGE_KERNELS, TL_LEVEL_EXPR, .over_tensors = tl_factor_folds},
    {"scales", TL_STAGE_KERNELS, TL_LEVEL_EXPR, .over_tensors = tl_hoist_scales},
    {"histograms", TL_STAGE_KERNELS, TL_LEVEL_EXPR, .over_tensors = tl_privatize_scatters},
    /* Once each convolution is a tensor of its own. */
    {"layouts", TL_STAGE_KERNELS, TL_LEVEL_EXPR, .over_tensors = tl_choose_layouts},
    {"fusion", TL_STAGE_KERNELS, TL_LEVEL_FUSED, .over_program = fuse},
    {"order", TL_STAGE_KERNELS, TL_LEVEL_FUSED, .over_program = order_launches},
    /* Once it is known what each kernel reads. */
    {"aliases", TL_STAGE_KERNELS, TL_LEVEL_FUSED, .over_program = update_in_place},
    {"variants", TL_STAGE_KERNELS, TL_LEVEL_FUSED, .over_program = add_variants},
    {"sizes", TL_STAGE_KERNELS, TL_LEVEL_FUSED, .over_program = assume_sizes},
    {"schedule", TL_STAGE_SCHEDULE, TL_LEVEL_NESTS, .over_program = schedule_kernels},
    {"globals", TL_STAGE_LOOPS, TL_LEVEL_NESTS, .over_program = separate_global_nests},

    {"loops", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_kernel = tl_build_loops},
    /* While a result's stores still have one index for each axis. */
    {"gaps", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_kernel = tl_step_over_gaps},
    {"groups", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_place_group_tiles},
    {"peel", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_peel_loops},
    {"ragged", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_trim_ragged_loops},
    {"vectorize", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_vectorize},
    /* While pipelined loops are still whole. */
    {"unmask", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_unmask_whole_blocks},
    /* It takes the pipelined loops that use TMA, and leaves the others to the next. */
    {"producer", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_add_producer},
    /* Once copies are vectors. */
    {"pipeline", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_pipeline_copies},
    /* For the shared tiles that no pipeline guards. */
    {"barriers", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_insert_barriers},
    /* Once buffers have their lanes and stages. */
    {"allocate", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_allocate_locals},
    {"edges", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_split_off_edges},
    {"tabulate", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_tabulate},
    {"stream", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_stream_stores},
    {"prefetch", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_prefetch},
    {"panels", TL_STAGE_LOOPS, TL_LEVEL_LOOPS, .over_loops = tl_prefetch_panels},
    /* While the gathers of a square are still one loop. */
    {"transpose", TL_STAGE_LLVM, TL_LEVEL_LOOPS, .over_loops = tl_transpose_in_registers},
    {"unroll", TL_STAGE_LLVM, TL_LEVEL_LOOPS, .over_loops = tl_unroll},
    /* Last, to see every constant. */
    {"legalize", TL_STAGE_LLVM, TL_LEVEL_FINISHED, .over_loops = tl_legalize},
};

typedef const struct pass pass;

static pass *const end_of_passes = passes + TL_COUNT(passes);

static pass *after_stage(tl_stage stage)
{
    pass *at = passes;
    while (at < end_of_passes && at->stage <= stage)
        at++;
    return at;
}

static pass *first_over_kernels(void)
{
    pass *at = passes;
    while (!at->over_kernel)
        at++;
    return at;
}

/* ---- Running them. What a pass leaves is verified, unless that is what it was given. ---- */

static double start_clock(const tl_pipeline *p)
{
    return p->pass_seconds ? tl_seconds_now() : 0;
}

static void stop_clock(const tl_pipeline *p, pass *which, double start)
{
    if (p->pass_seconds)
        p->pass_seconds[which - passes] += tl_seconds_now() - start;
}

/* The graph's outputs, or from fusion on the bodies of the kernels. */
static tl_list roots_at(const tl_pipeline *p, tl_level level)
{
    tl_nodes roots = {0};
    if (level < TL_LEVEL_FUSED)
        TL_PUSH(&ir_of(p)->arena, &roots, outputs_of(p));
    for (int i = 0; i < p->launches.kernels.count; i++)
        if (level == TL_LEVEL_FUSED || tl_has_code(&p->launches.kernels.at[i]))
            TL_PUSH(&ir_of(p)->arena, &roots, p->launches.kernels.at[i].body);
    return TL_ITEMS(roots);
}

static void run_over_program(tl_pipeline *p, pass *which)
{
    double start = start_clock(p);
    tl_map verified = {0};
    TL_EACH(root, which > passes && which[-1].level == which->level ? roots_at(p, which->level)
                                                                    : TL_NO_NODES)
        tl_map_put(&ir_of(p)->arena, &verified, root, root);
    if (which->over_tensors)
        p->graph.outputs = tl_sources(which->over_tensors(ir_of(p), outputs_of(p), &p->target));
    else
        which->over_program(p);
    TL_EACH(root, roots_at(p, which->level))
        if (!tl_map_get(&verified, root))
            tl_verify(ir_of(p), root, which->level, which->name);
    tl_map_release(&ir_of(p)->arena, &verified);
    stop_clock(p, which, start);
}

static void run_over_kernel(const tl_pipeline *p, tl_kernel *kernel, pass *end)
{
    for (pass *at = first_over_kernels(); at < end; at++) {
        double start = start_clock(p);
        tl_node *before = kernel->body;
        kernel->body = at->over_kernel ? at->over_kernel(ir_of(p), kernel, &p->target)
                                       : at->over_loops(ir_of(p), before, &p->target);
        if (kernel->body != before || at->level != at[-1].level)
            tl_verify(ir_of(p), kernel->body, at->level, at->name);
        stop_clock(p, at, start);
    }
}

static void run_until(tl_pipeline *p, pass *end)
{
    pass *at = p->launches.kernels.count ? after_stage(TL_STAGE_KERNELS) : passes;
    for (; at < end && at < first_over_kernels(); at++)
        run_over_program(p, at);
    for (int i = 0; at < end && i < p->launches.kernels.count; i++)
        if (tl_has_code(&p->launches.kernels.at[i]))
            run_over_kernel(p, &p->launches.kernels.at[i], end);
}

void tl_pipeline_run(tl_pipeline *p, tl_stage stage)
{
    run_until(p, after_stage(stage));
}

tl_level tl_pipeline_run_through(tl_pipeline *p, const char *name)
{
    tl_text names = {.arena = &ir_of(p)->arena};
    for (pass *at = passes; at < end_of_passes; at++) {
        if (strcmp(at->name, name) == 0) {
            run_until(p, at + 1);
            return at->level;
        }
        tl_text_add(&names, "%s%s", at > passes ? ", " : "", at->name);
    }
    tl_raise(names.arena, TL_ERR_ARGUMENT, "emit: there is no pass '%.40s'; the passes are %s",
             name, tl_text_string(&names));
}

const char *tl_pass_name(int which)
{
    return which < TL_COUNT(passes) ? passes[which].name : NULL;
}

void tl_pipeline_check(const tl_pipeline *p, tl_kernel *kernel)
{
    tl_ir *ir = ir_of(p);
    tl_verify(ir, kernel->body, TL_LEVEL_NESTS, "schedule");
    tl_launches parts = tl_separate_global_nests(ir, &(tl_launches){.kernels = {kernel, 1, 1}});
    for (int i = 0; i < parts.kernels.count; i++) {
        run_over_kernel(p, &parts.kernels.at[i], after_stage(TL_STAGE_LOOPS));
        tl_fit_code_size(ir, parts.kernels.at[i].body);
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
