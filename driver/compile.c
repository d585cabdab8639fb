/* tl_compile, tl_emit and their kin: each runs the pipeline as far as it needs, and hands over. */
#include "driver/compile.h"

#include "driver/back_end.h"
#include "driver/dot.h"
#include "driver/listing.h"
#include "driver/nvrtc.h"
#include "driver/plan.h"
#include "driver/schedule/library.h"
#include "driver/selftest/selftest.h"
#include "driver/stages.h"
#include "driver/target_choice.h"
#include "ir/interpret/interpret.h"
#include "support/heap.h"

#include <string.h>

typedef struct job {
    tl_pipeline pipeline;
    const tl_options *given;
    tl_stage stage;
    const char *pass; /* in place of the stage, or NULL */
    const char *text;
    tl_plan plan;
    tl_image image; /* in place of the plan, ahead of time */
    tl_program **program;
    tl_arena tables; /* of the plan, if that is to be loaded once the compile's memory is free */
    bool loads_later;
    bool trusts_tensor_cores;
    tl_image_user *use;
    void *state;
} job;

/* Code for a named architecture is for another machine, whose cores are unknown. */
enum { TYPICAL_CORES = 8 };

static tl_ir *ir_of(job *j)
{
    return &j->pipeline.cx->ir;
}

static tl_status interpret(void *code, const void *const *inputs, void *const *outputs,
                           const int64_t *symbols, tl_plan_exchange *exchange, const void *state)
{
    return tl_interpreter_run_among(code, inputs, outputs, symbols,
                                    (tl_interpreter_peers){exchange, state});
}

static void free_interpreter(void *code)
{
    tl_interpreter_free(code);
}

static void compile_for_reference(job *j)
{
    tl_pipeline_run(&j->pipeline, TL_STAGE_EXPR);
    j->plan = tl_plan_build(&j->pipeline);
    j->plan.code = tl_interpreter_create(ir_of(j), &j->pipeline.graph);
    j->plan.free_code = free_interpreter;
    j->plan.interpret = interpret;
}

static void take_cubin(job *j, tl_image image)
{
    j->plan = image.plan;
    j->plan.machine_code = image.code;
    j->plan.code = (void *)image.code.at[0].at;
}

static void compile_for_cuda(job *j)
{
    tl_choose_present_gpu(&j->pipeline);
    take_cubin(j, tl_make_trusted_image(&j->pipeline, tl_self_test));
}

/* With one worker, small problems get the tiles of large ones. */
static void compile_self_test(void *state)
{
    job *j = state;
    tl_matrix_level level = j->pipeline.target.matrix;
    tl_take_options(&j->pipeline, j->given);
    tl_choose_present_gpu(&j->pipeline);
    j->pipeline.target.matrix = level;
    j->pipeline.target.workers = 1;
    take_cubin(j, tl_make_image(&j->pipeline));
    tl_raise_if(&ir_of(j)->arena, tl_program_create(&j->plan, j->program));
}

static void compile_for_cpu(job *j)
{
    tl_choose_target(&j->pipeline, false, j->pipeline.options.arch);
    if (!tl_target_runs_here(&j->pipeline.target))
        tl_raise(&ir_of(j)->arena, TL_ERR_UNSUPPORTED,
                 "this CPU cannot run %s code; the best that it can run is %s",
                 j->pipeline.target.arch, tl_target_host().arch);
    tl_image image = tl_make_image(&j->pipeline);
    j->plan = image.plan;
    j->plan.machine_code = image.code;
    /* Last, since nothing would free the code if a step raised. */
    tl_link_objects(&j->pipeline, image.code, &j->plan);
}

/* ---- Programs with control flow: each stage is a job like the whole ---- */

static tl_stages cut_into_stages(job *j)
{
    if (j->pipeline.options.schedule || j->stage == TL_STAGE_SCHEDULE)
        tl_refuse_schedules(&j->pipeline);
    return tl_cut_into_stages(j->pipeline.cx);
}

/* Runs `work` on a copy of the job for each stage. Returns those, and leaves the context holding
 * the whole program's ports. */
static job *work_on_stages(job *j, const tl_stages *stages, void (*work)(void *))
{
    tl_context *cx = j->pipeline.cx;
    job *parts = TL_NEW(&cx->ir.arena, job, stages->graphs.count);
    tl_status status = TL_OK;
    for (int i = 0; !status && i < stages->graphs.count; i++) {
        parts[i] = *j;
        tl_enter_stage(cx, &stages->graphs.at[i]);
        status = tl_protect(&cx->ir.arena, work, &parts[i]);
    }
    for (int i = 0; status && i < stages->graphs.count; i++)
        tl_plan_free_code(&parts[i].plan);
    tl_raise_if(&cx->ir.arena, status);
    tl_enter_stage(cx, &stages->whole);
    return parts;
}

static tl_plan plan_of_whole(job *j, const tl_stages *stages)
{
    tl_context *cx = j->pipeline.cx;
    tl_enter_stage(cx, &stages->whole);
    tl_pipeline ports = {cx, .graph = tl_context_graph(cx)};
    tl_plan plan = tl_plan_build(&ports);
    for (int i = 0; i < plan.output_count; i++)
        ((tl_plan_port *)plan.outputs)[i].computed_axes = stages->computed_axes[i];

    plan.device = j->pipeline.options.device;
    plan.flow = stages->flow;
    plan.stage_count = stages->graphs.count;
    return plan;
}

static void compile(void *state);

static void compile_stages(job *j)
{
    tl_stages stages = cut_into_stages(j);
    tl_plan plan = plan_of_whole(j, &stages);
    plan.stages = TL_NEW(&ir_of(j)->arena, tl_plan, plan.stage_count);
    const job *parts = work_on_stages(j, &stages, compile);
    for (int i = 0; i < plan.stage_count; i++) {
        plan.stages[i] = parts[i].plan;
        plan.warning = plan.warning ? plan.warning : parts[i].plan.warning;
    }
    j->plan = plan;
}

/* ---- The jobs ---- */

static void compile_graph(job *j)
{
    switch (j->pipeline.options.device) {
    case TL_DEVICE_CPU: compile_for_cpu(j); break;
    case TL_DEVICE_CUDA: compile_for_cuda(j); break;
    case TL_DEVICE_REFERENCE: compile_for_reference(j); break;
    }
}

static void compile(void *state)
{
    job *j = state;
    int asked_threads = tl_take_options(&j->pipeline, j->given);
    (j->pipeline.cx->control_count ? compile_stages : compile_graph)(j);
    j->plan.asked_threads = asked_threads;
    j->plan.device = j->pipeline.options.device;
    j->plan.threads = j->pipeline.options.threads;
    j->plan.pool = j->pipeline.options.pool;
    j->plan.maps_weights = j->pipeline.options.map_weights;
}

static void make_library_image(void *state)
{
    job *j = state;
    int asked_threads = tl_take_options(&j->pipeline, j->given);
    const tl_options *options = &j->pipeline.options;
    if (options->device == TL_DEVICE_REFERENCE)
        tl_raise(&ir_of(j)->arena, TL_ERR_ARGUMENT,
                 "aot: the interpreter generates no code; choose the CPU or the CUDA device");
    bool gpu = options->device == TL_DEVICE_CUDA;
    tl_gpu_info present;
    bool for_present_gpu = gpu && !options->arch && tl_cuda_identify(&present) == TL_OK;
    if (for_present_gpu)
        tl_choose_present_gpu(&j->pipeline);
    else
        tl_choose_target(&j->pipeline, gpu, gpu && !options->arch ? "sm_90a" : options->arch);
    if (!gpu && options->arch && !asked_threads)
        j->pipeline.target.workers = TYPICAL_CORES;

    if (j->pipeline.cx->control_count) {
        tl_stages stages = cut_into_stages(j);
        tl_image whole = {plan_of_whole(j, &stages),
                          .stages = TL_NEW(&ir_of(j)->arena, tl_image, stages.graphs.count)};
        const job *parts = work_on_stages(j, &stages, make_library_image);
        for (int i = 0; i < stages.graphs.count; i++)
            whole.stages[i] = parts[i].image;
        j->image = whole;
    } else {
        j->image =
            j->trusts_tensor_cores || !gpu
                ? tl_make_image(&j->pipeline)
                : tl_make_trusted_image(&j->pipeline, for_present_gpu ? tl_self_test : tl_distrust);
    }
    if (j->image.plan.collective_count)
        tl_raise(&ir_of(j)->arena, TL_ERR_UNSUPPORTED,
                 "aot: the program has collectives, and a library carries no communicator; "
                 "use tl_compile, with the cache");
    j->image.plan.threads = asked_threads;
}

static void compile_ahead(void *state)
{
    job *j = state;
    make_library_image(j);
    j->use(&j->pipeline, &j->image, j->state);
}

static void emit(void *state);

static void emit_stages(job *j)
{
    static const char *const comments[] = {[TL_STAGE_LLVM] = ";",
                                           [TL_STAGE_CUDA] = "//",
                                           [TL_STAGE_PTX] = "//",
                                           [TL_STAGE_DOT] = "//",
                                           [TL_STAGE_TIMINGS] = "#"};
    const char *comment = comments[j->stage] ? comments[j->stage] : "#";
    tl_stages stages = cut_into_stages(j);
    const job *parts = work_on_stages(j, &stages, emit);
    tl_text text = {.arena = &ir_of(j)->arena};
    for (int i = 0; i < stages.graphs.count; i++)
        tl_text_add(&text, "%s ---- stage%d ----\n%s\n", comment, i, parts[i].text);
    if (j->stage <= TL_STAGE_LOOPS)
        tl_print_flow(j->pipeline.cx, &stages, &text);
    j->text = tl_text_string(&text);
}

static void emit(void *state)
{
    job *j = state;
    tl_arena *arena = &ir_of(j)->arena;
    tl_take_options(&j->pipeline, j->given);
    if ((unsigned)j->stage > TL_STAGE_TIMINGS)
        tl_raise(arena, TL_ERR_ARGUMENT, "emit: %d is no stage", (int)j->stage);
    if (j->pipeline.cx->control_count) {
        emit_stages(j);
        return;
    }
    bool is_code = j->stage >= TL_STAGE_LLVM && j->stage <= TL_STAGE_PTX;
    bool gpu = is_code ? j->stage >= TL_STAGE_CUDA : j->pipeline.options.device == TL_DEVICE_CUDA;
    tl_choose_target(&j->pipeline, gpu,
                     gpu && !j->pipeline.options.arch ? "sm_90a" : j->pipeline.options.arch);

    tl_text text = {.arena = arena};
    if (j->pass || j->stage == TL_STAGE_TIMINGS) {
        if (j->pass)
            tl_print_program(&j->pipeline, tl_pipeline_run_through(&j->pipeline, j->pass), &text);
        else
            tl_print_timings(&j->pipeline, &text);
        j->text = tl_text_string(&text);
        return;
    }
    static const tl_level levels[] = {[TL_STAGE_GRAPH] = TL_LEVEL_GRAPH,
                                      [TL_STAGE_EXPR] = TL_LEVEL_EXPR,
                                      [TL_STAGE_KERNELS] = TL_LEVEL_FUSED,
                                      [TL_STAGE_LOOPS] = TL_LEVEL_LOOPS};
    j->pipeline.steps = j->stage == TL_STAGE_SCHEDULE ? &text : NULL;
    tl_pipeline_run(&j->pipeline, j->stage == TL_STAGE_DOT ? TL_STAGE_KERNELS : j->stage);
    switch (j->stage) {
    case TL_STAGE_LLVM: j->text = tl_kernels_as_llvm(&j->pipeline, TL_LLVM_IR); break;
    case TL_STAGE_ASM: j->text = tl_kernels_as_llvm(&j->pipeline, TL_LLVM_ASSEMBLY); break;
    case TL_STAGE_CUDA:
        j->text = tl_with_calls_noted(&j->pipeline, tl_kernels_as_cuda(&j->pipeline));
        break;
    case TL_STAGE_DOT: j->text = tl_draw_fusion(&j->pipeline); break;
    case TL_STAGE_PTX:
        j->text = tl_nvrtc_ptx(arena, tl_kernels_as_cuda(&j->pipeline), j->pipeline.target.arch);
        break;
    case TL_STAGE_SCHEDULE: j->text = tl_text_string(&text); break;
    default:
        tl_print_program(&j->pipeline, levels[j->stage], &text);
        j->text = tl_text_string(&text);
    }
}

/* Leaves the matrix level that tl_compile would come to. */
static void fuse_for_gpu(void *state)
{
    job *j = state;
    tl_pipeline trial;
    tl_take_options(&j->pipeline, j->given);
    tl_choose_present_gpu(&j->pipeline);
    tl_pipeline_run(&j->pipeline, TL_STAGE_KERNELS);
    do {
        trial = tl_pipeline_copy(&j->pipeline);
        tl_pipeline_run(&trial, TL_STAGE_CUDA);
    } while (tl_self_test(&j->pipeline, tl_matrix_uses(&trial)));
}

static void compile_and_load(void *state)
{
    job *j = state;
    compile(j);
    tl_raise_if(&ir_of(j)->arena, tl_program_create(&j->plan, j->program));
}

static void keep_tables(void *state)
{
    job *j = state;
    tl_plan_copy_tables(&j->tables, &j->plan);
    for (int i = 0; i < j->plan.constant_count; i++) {
        tl_plan_constant *c = (tl_plan_constant *)&j->plan.constants[i];
        if (c->data && !c->file && c->bytes <= TL_MADE_CONSTANT_BYTES)
            c->data = memcpy(tl_alloc(&j->tables, c->bytes, 1), c->data, c->bytes);
    }
}

/* A large compile takes as much memory as a small model's weights, so the two do not overlap. */
static void compile_then_load(void *state)
{
    enum { MANY_NODES = 1 << 14 };
    job *j = state;
    compile(j);
    j->loads_later = j->plan.device == TL_DEVICE_CPU && j->pipeline.launches.kernels.count &&
                     ir_of(j)->node_count >= MANY_NODES;
    tl_status status = j->loads_later ? tl_protect(&j->tables, keep_tables, j)
                                      : tl_program_create(&j->plan, j->program);
    if (status && j->loads_later)
        j->plan.free_code(j->plan.code);
    tl_raise_if(&ir_of(j)->arena, status);
}

static tl_status check_context(const tl_pipeline *pipeline)
{
    tl_status status = tl_context_status(pipeline->cx);
    if (!status && !tl_context_graph(pipeline->cx).outputs.count && !pipeline->graph.outputs.count)
        return tl_fail(TL_ERR_ARGUMENT, "the context has no outputs; declare one with tl_output");
    for (int i = 0; !status && i < pipeline->cx->files.count; i++)
        status = tl_mapping_check(pipeline->cx->files.at[i]);
    return status;
}

/* Of all that the job allocates, only its text stays with the context. */
static tl_status run_job(job *j, void (*work)(void *), const char **text)
{
    tl_status status = check_context(&j->pipeline);
    return status ? status : tl_context_borrow(j->pipeline.cx, work, j, text);
}

tl_status tl_compile_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                               tl_program **program)
{
    if (!program)
        return tl_fail(TL_ERR_ARGUMENT, "compile: the place for the program is NULL");
    *program = NULL;
    job j = {.pipeline = {.cx = cx, .scheduler = scheduler}, .given = options, .program = program};
    tl_status status = run_job(&j, compile_then_load, NULL);
    if (!status && j.loads_later) {
        tl_heap_trim();
        status = tl_program_create(&j.plan, program);
    }
    tl_arena_free(&j.tables);
    return status;
}

static tl_status run_emit(job j, const char **text)
{
    if (!text)
        return tl_fail(TL_ERR_ARGUMENT, "emit: the place for the text is NULL");
    tl_status status = run_job(&j, emit, &j.text);
    *text = j.text;
    return status;
}

tl_status tl_emit_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                            tl_stage stage, const char **text)
{
    return run_emit(
        (job){.pipeline = {.cx = cx, .scheduler = scheduler}, .given = options, .stage = stage},
        text);
}

tl_status tl_emit_after(tl_context *cx, const tl_options *options, const char *pass,
                        const char **text)
{
    return run_emit((job){.pipeline = {.cx = cx}, .given = options, .pass = pass ? pass : ""},
                    text);
}

static void fuse(void *state)
{
    job *j = state;
    if (j->pipeline.cx->control_count) /* its stages have no kernels in common to give */
        tl_refuse_schedules(&j->pipeline);
    emit(j);
}

tl_status tl_compile_to_kernels(tl_context *cx, const tl_options *options, bool for_present_gpu,
                                tl_pipeline *pipeline)
{
    job j = {.pipeline = {.cx = cx}, .given = options, .stage = TL_STAGE_KERNELS};
    tl_status status = check_context(&j.pipeline);
    if (!status)
        status = tl_protect(&cx->ir.arena, for_present_gpu ? fuse_for_gpu : fuse, &j);
    *pipeline = j.pipeline;
    return status;
}

tl_status tl_compile_from_kernels(const tl_pipeline *pipeline, const tl_options *options,
                                  tl_program **program)
{
    job j = {.pipeline = *pipeline, .given = options, .program = program};
    tl_status status = check_context(pipeline);
    return status ? status : tl_protect(&ir_of(&j)->arena, compile_and_load, &j);
}

tl_status tl_compile_self_test(tl_context *cx, const tl_options *options, tl_matrix_level level,
                               unsigned *matrix_uses, tl_program **program)
{
    job j = {.pipeline = {.cx = cx, .target.matrix = level, .is_self_test = true},
             .given = options,
             .program = program};
    tl_status status = run_job(&j, compile_self_test, NULL);
    *matrix_uses = j.plan.matrix_uses;
    return status;
}

tl_status tl_compile_ahead(tl_context *cx, const tl_options *options, bool trusts_tensor_cores,
                           tl_image_user *use, void *state)
{
    job j = {.pipeline = {.cx = cx, .checks_bound_inputs = true},
             .given = options,
             .trusts_tensor_cores = trusts_tensor_cores,
             .use = use,
             .state = state};
    return run_job(&j, compile_ahead, NULL);
}

tl_status tl_compile(tl_context *cx, const tl_options *options, tl_program **program)
{
    return tl_compile_scheduled(cx, options, (tl_scheduler){0}, program);
}

tl_status tl_emit(tl_context *cx, const tl_options *options, tl_stage stage, const char **text)
{
    return tl_emit_scheduled(cx, options, (tl_scheduler){0}, stage, text);
}
