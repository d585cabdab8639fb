/* tl_compile and tl_emit: options, the choice of back end, and the hand-over to the runtime. */
#include "driver/compile.h"

#include "codegen/cuda/emit.h"
#include "codegen/llvm/jit.h"
#include "driver/cache.h"
#include "driver/dot.h"
#include "driver/library.h"
#include "driver/nvrtc.h"
#include "driver/plan.h"
#include "driver/probe.h"
#include "ir/interpret.h"
#include "runtime/pool.h"
#include "support/options.h"

#include <stdlib.h>
#include <string.h>

typedef struct job {
    tl_pipeline pipeline;
    const tl_options *given;
    int asked_threads; /* zero for the default */
    tl_stage stage;
    const char *text;
    tl_plan plan;
    tl_program **program;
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

static void read_options(job *j)
{
    tl_arena *arena = &ir_of(j)->arena;
    tl_options *options = &j->pipeline.options;
    tl_raise_if(arena, tl_options_read(options, sizeof *options, j->given, "TL_OPTIONS"));
    if ((unsigned)options->device > TL_DEVICE_REFERENCE)
        tl_raise(arena, TL_ERR_ARGUMENT, "options: %d is no device", (int)options->device);
    if (options->threads < 0 || options->threads > TL_MAX_THREADS)
        tl_raise(arena, TL_ERR_ARGUMENT, "options: threads is %d, but must be from 0 to %d",
                 options->threads, TL_MAX_THREADS);
    j->asked_threads = options->threads;
    if (!options->threads)
        options->threads = tl_usable_cores();
}

static void choose_target(job *j, bool gpu, const char *arch)
{
    tl_target *target = &j->pipeline.target;
    if (!arch)
        *target = tl_target_host();
    else if (!tl_target_named(arch, target) || target->is_gpu != gpu)
        tl_raise(
            &ir_of(j)->arena, TL_ERR_ARGUMENT, "options: \"%s\" is no %s", arch,
            gpu ? "GPU architecture; try sm_80 or sm_90a"
                : "CPU architecture; try x86-64, x86-64-v3, x86-64-v4 or aarch64, or set the CUDA device");
    if (!gpu)
        target->workers = j->pipeline.options.threads;
    target->strict = j->pipeline.options.strict;
    target->tf32 = j->pipeline.options.tf32;
}

static tl_llvm_unit finished_kernels(job *j)
{
    tl_arena *arena = &ir_of(j)->arena;
    const tl_launches *launches = &j->pipeline.launches;
    tl_node **bodies = TL_NEW(arena, tl_node *, launches->kernels.count);
    const char **names = TL_NEW(arena, const char *, launches->kernels.count);
    int count = 0;
    for (int i = 0; i < launches->kernels.count; i++) {
        if (!tl_has_code(&launches->kernels.at[i]))
            continue;
        bodies[count] = launches->kernels.at[i].body;
        names[count++] = launches->kernels.at[i].name;
    }
    return (tl_llvm_unit){{bodies, count}, names, &j->pipeline.target, j->pipeline.options.pool};
}

static const char *cuda_source(job *j)
{
    tl_llvm_unit unit = finished_kernels(j);
    return tl_cuda_source(ir_of(j), unit.kernels, unit.names, j->pipeline.graph.symbols.count);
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

/* A cubin serves the later minor versions of its major one, unless its name ends in "a". */
static bool runs_on(const char *arch, const tl_gpu_info *gpu)
{
    char *suffix;
    long version = strtol(arch + strlen("sm_"), &suffix, 10);
    return version / 10 == gpu->major &&
           (*suffix == 'a' ? version % 10 == gpu->minor : version % 10 <= gpu->minor);
}

static void choose_this_gpu(job *j)
{
    tl_arena *arena = &ir_of(j)->arena;
    tl_gpu_info gpu;
    tl_raise_if(arena, tl_cuda_identify(&gpu));
    const char *own =
        tl_format(arena, "sm_%d%d%s", gpu.major, gpu.minor, gpu.major == 9 ? "a" : "");
    choose_target(j, true, j->pipeline.options.arch ? j->pipeline.options.arch : own);
    if (!runs_on(j->pipeline.target.arch, &gpu))
        tl_raise(arena, TL_ERR_DEVICE, "the GPU, %s, cannot run %s code; its architecture is %s",
                 gpu.name, j->pipeline.target.arch, own);
    j->pipeline.target.workers = gpu.multiprocessors;
}

#if TENLO_WITH_LLVM

static void require_llvm(job *j)
{
    (void)j;
}

static const char *llvm_text(job *j, tl_llvm_format format)
{
    tl_llvm_unit unit = finished_kernels(j);
    return tl_llvm_compile(ir_of(j), &unit, format).at;
}

static tl_pieces llvm_objects(job *j)
{
    tl_llvm_unit unit = finished_kernels(j);
    return tl_llvm_compile_apart(ir_of(j), &unit, j->pipeline.options.threads);
}

static void link_objects(job *j, tl_pieces objects)
{
    tl_arena *arena = &ir_of(j)->arena;
    tl_plan *plan = &j->plan;
    const char **names = TL_NEW(arena, const char *, plan->kernel_count);
    tl_function **functions = TL_NEW(arena, tl_function *, plan->kernel_count);
    int count = 0;
    for (int i = 0; i < plan->kernel_count; i++)
        if (!plan->kernels[i].collective)
            names[count++] = plan->kernels[i].name;
    plan->code = tl_llvm_load(arena, objects, names, count, functions);
    plan->free_code = tl_llvm_unload;
    for (int i = 0; i < plan->kernel_count; i++)
        if (!plan->kernels[i].collective)
            plan->kernels[i].function = (tl_cpu_kernel *)*functions++;
}

#else

static _Noreturn void require_llvm(job *j)
{
    tl_raise(&ir_of(j)->arena, TL_ERR_UNSUPPORTED,
             "this build of tenlo has no LLVM, so it cannot generate CPU code; "
             "use the reference or the CUDA device");
}

#define llvm_text(j, format) (require_llvm(j), NULL)
#define llvm_objects(j) (require_llvm(j), (tl_pieces){0})
#define link_objects(j, objects) require_llvm(j)

#endif

/* For a job that has its target. */
static tl_image make_image(job *j)
{
    tl_pipeline *pipeline = &j->pipeline;
    tl_arena *arena = &ir_of(j)->arena;
    bool gpu = pipeline->target.is_gpu;
    if (!gpu)
        require_llvm(j);
    tl_image image = {0};
    tl_cache_entry entry = tl_cache_locate(pipeline);
    if (tl_cache_read(&entry, &image))
        return image;

    tl_pipeline_run(pipeline, gpu ? TL_STAGE_CUDA : TL_STAGE_LLVM);
    image.plan = tl_plan_build(pipeline);
    image.plan.device = pipeline->options.device;
    if (gpu) {
        const char *source = cuda_source(j);
        image.plan.matrix_uses = tl_matrix_uses(source);
        if (pipeline->is_probe)
            source = tl_format(arena, "#define TL_PROBE\n%s", source);
        tl_nvrtc_result result = tl_nvrtc_compile(arena, source, pipeline->target.arch);
        TL_PUSH(arena, &image.code, (tl_bytes){result.cubin, result.cubin_bytes});
    } else {
        image.code = llvm_objects(j);
    }
    tl_cache_write(&entry, &image);
    return image;
}

/* A pipeline whose passes leave the kernels of the first as they are. */
static tl_pipeline copy_pipeline(const tl_pipeline *from)
{
    tl_pipeline copy = *from;
    copy.launches.kernels = (__typeof__(copy.launches.kernels)){0};
    for (int i = 0; i < from->launches.kernels.count; i++)
        TL_PUSH(&copy.cx->ir.arena, &copy.launches.kernels, from->launches.kernels.at[i]);
    return copy;
}

/* The image for the best matrix level that a judge lets stand. */
static tl_image make_trusted_image(job *j, tl_matrix_judge *judge)
{
    tl_pipeline start = j->pipeline;
    for (const char *warning = NULL;;) {
        j->pipeline = copy_pipeline(&start);
        tl_image image = make_image(j);
        image.plan.warning = warning;
        warning = judge(&start, image.plan.matrix_uses);
        if (!warning)
            return image;
    }
}

static void take_cubin(job *j, tl_image image)
{
    j->plan = image.plan;
    j->plan.code = (void *)image.code.at[0].at;
}

static void compile_for_cuda(job *j)
{
    choose_this_gpu(j);
    take_cubin(j, make_trusted_image(j, tl_probe));
}

/* With one worker, small problems get the tiles of large ones. */
static void compile_probe(void *state)
{
    job *j = state;
    tl_matrix_level level = j->pipeline.target.matrix;
    read_options(j);
    choose_this_gpu(j);
    j->pipeline.target.matrix = level;
    j->pipeline.target.workers = 1;
    take_cubin(j, make_image(j));
    tl_raise_if(&ir_of(j)->arena, tl_program_create(&j->plan, j->program));
}

static void compile_for_cpu(job *j)
{
    choose_target(j, false, j->pipeline.options.arch);
    if (!tl_target_runs_here(&j->pipeline.target))
        tl_raise(&ir_of(j)->arena, TL_ERR_UNSUPPORTED,
                 "this CPU cannot run %s code; the best that it can run is %s",
                 j->pipeline.target.arch, tl_target_host().arch);
    tl_image image = make_image(j);
    j->plan = image.plan;
    link_objects(j, image.code); /* last, since nothing would free the code if a step raised */
}

static void compile(void *state)
{
    job *j = state;
    read_options(j);
    switch (j->pipeline.options.device) {
    case TL_DEVICE_CPU: compile_for_cpu(j); break;
    case TL_DEVICE_CUDA: compile_for_cuda(j); break;
    case TL_DEVICE_REFERENCE: compile_for_reference(j); break;
    }
    j->plan.device = j->pipeline.options.device;
    j->plan.threads = j->pipeline.options.threads;
    j->plan.pool = j->pipeline.options.pool;
}

static void compile_ahead(void *state)
{
    job *j = state;
    read_options(j);
    const tl_options *options = &j->pipeline.options;
    if (options->device == TL_DEVICE_REFERENCE)
        tl_raise(&ir_of(j)->arena, TL_ERR_ARGUMENT,
                 "aot: the interpreter generates no code; choose the CPU or the CUDA device");
    bool gpu = options->device == TL_DEVICE_CUDA;
    tl_gpu_info present;
    bool for_present_gpu = gpu && !options->arch && tl_cuda_identify(&present) == TL_OK;
    if (for_present_gpu)
        choose_this_gpu(j);
    else
        choose_target(j, gpu, gpu && !options->arch ? "sm_90a" : options->arch);
    if (!gpu && options->arch && !j->asked_threads)
        j->pipeline.target.workers = TYPICAL_CORES;

    tl_image image = j->trusts_tensor_cores || !gpu
                         ? make_image(j)
                         : make_trusted_image(j, for_present_gpu ? tl_probe : tl_distrust);
    if (image.plan.collective_count)
        tl_raise(&ir_of(j)->arena, TL_ERR_UNSUPPORTED,
                 "aot: the program has collectives, and a library carries no communicator; "
                 "use tl_compile, with the cache");
    image.plan.threads = j->asked_threads;
    j->use(&j->pipeline, &image, j->state);
}

static void emit(void *state)
{
    job *j = state;
    tl_arena *arena = &ir_of(j)->arena;
    read_options(j);
    if ((unsigned)j->stage > TL_STAGE_DOT)
        tl_raise(arena, TL_ERR_ARGUMENT, "emit: %d is no stage", (int)j->stage);
    tl_stage last = j->stage == TL_STAGE_DOT ? TL_STAGE_KERNELS : j->stage;
    bool gpu = last > TL_STAGE_LOOPS ? last >= TL_STAGE_CUDA
                                     : j->pipeline.options.device == TL_DEVICE_CUDA;
    choose_target(j, gpu, gpu && !j->pipeline.options.arch ? "sm_90a" : j->pipeline.options.arch);

    tl_text text = {.arena = arena};
    j->pipeline.steps = j->stage == TL_STAGE_SCHEDULE ? &text : NULL;
    tl_pipeline_run(&j->pipeline, last);
    switch (j->stage) {
    case TL_STAGE_LLVM: j->text = llvm_text(j, TL_LLVM_IR); break;
    case TL_STAGE_ASM: j->text = llvm_text(j, TL_LLVM_ASSEMBLY); break;
    case TL_STAGE_CUDA: j->text = tl_with_calls_noted(&j->pipeline, cuda_source(j)); break;
    case TL_STAGE_DOT: j->text = tl_draw_fusion(&j->pipeline); break;
    case TL_STAGE_PTX:
        j->text = tl_nvrtc_ptx(arena, cuda_source(j), j->pipeline.target.arch);
        break;
    default: tl_pipeline_print(&j->pipeline, j->stage, &text); j->text = tl_text_string(&text);
    }
}

/* Leaves the matrix level that tl_compile would come to. */
static void fuse_for_gpu(void *state)
{
    job *j = state, trial = {0};
    read_options(j);
    choose_this_gpu(j);
    tl_pipeline_run(&j->pipeline, TL_STAGE_KERNELS);
    do {
        trial.pipeline = copy_pipeline(&j->pipeline);
        tl_pipeline_run(&trial.pipeline, TL_STAGE_CUDA);
    } while (tl_probe(&j->pipeline, tl_matrix_uses(cuda_source(&trial))));
}

static void compile_and_load(void *state)
{
    job *j = state;
    compile(j);
    tl_raise_if(&ir_of(j)->arena, tl_program_create(&j->plan, j->program));
}

static tl_status check_context(const tl_pipeline *pipeline)
{
    tl_status status = tl_context_status(pipeline->cx);
    if (!status && !tl_context_graph(pipeline->cx).outputs.count && !pipeline->graph.outputs.count)
        return tl_fail(TL_ERR_ARGUMENT, "the context has no outputs; declare one with tl_output");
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
    return run_job(&j, compile_and_load, NULL);
}

tl_status tl_emit_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                            tl_stage stage, const char **text)
{
    if (!text)
        return tl_fail(TL_ERR_ARGUMENT, "emit: the place for the text is NULL");
    job j = {.pipeline = {.cx = cx, .scheduler = scheduler}, .given = options, .stage = stage};
    tl_status status = run_job(&j, emit, &j.text);
    *text = j.text;
    return status;
}

tl_status tl_compile_to_kernels(tl_context *cx, const tl_options *options, bool for_present_gpu,
                                tl_pipeline *pipeline)
{
    job j = {.pipeline = {.cx = cx}, .given = options, .stage = TL_STAGE_KERNELS};
    tl_status status = check_context(&j.pipeline);
    if (!status)
        status = tl_protect(&cx->ir.arena, for_present_gpu ? fuse_for_gpu : emit, &j);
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

tl_status tl_compile_probe(tl_context *cx, const tl_options *options, tl_matrix_level level,
                           unsigned *matrix_uses, tl_program **program)
{
    job j = {.pipeline = {.cx = cx, .target.matrix = level, .is_probe = true},
             .given = options,
             .program = program};
    tl_status status = run_job(&j, compile_probe, NULL);
    *matrix_uses = j.plan.matrix_uses;
    return status;
}

tl_status tl_compile_ahead(tl_context *cx, const tl_options *options, bool trusts_tensor_cores,
                           tl_image_user *use, void *state)
{
    job j = {.pipeline = {.cx = cx},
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
