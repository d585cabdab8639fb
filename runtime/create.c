/* Creates programs on their devices, and frees them. */
#include "runtime/cpu/direct.h"
#include "runtime/cpu/pool.h"
#include "runtime/cuda.h"
#include "runtime/memory.h"
#include "runtime/program.h"
#include "support/heap.h"
#include "support/integer.h"

typedef struct creation {
    tl_program *program;
    const tl_plan *given;
    const int64_t *setup_sizes, *zeros; /* setup uses no symbol, so zero will do for each */
} creation;

static void evaluate_sizes(creation *c)
{
    tl_program *program = c->program;
    const tl_plan *plan = &program->plan;
    int64_t *sizes = TL_NEW(&program->arena, int64_t, plan->formula_count);
    c->zeros = TL_NEW(&program->arena, int64_t, plan->symbol_count);
    c->setup_sizes = sizes;
    if (plan->symbol_count) {
        tl_raise_if(&program->arena, tl_sizes_evaluate(plan, c->zeros, sizes));
    } else {
        tl_raise_if(&program->arena, tl_sizes_check(plan, NULL, sizes));
        program->sizes = sizes;
    }
}

/* ---- Threads and creation ---- */

tl_status tl_check_threads(int threads)
{
    if (threads >= 0 && threads <= TL_MAX_THREADS)
        return TL_OK;
    return tl_fail(TL_ERR_ARGUMENT, "options: threads is %d, but must be from 0 to %d", threads,
                   TL_MAX_THREADS);
}

static void choose_threads(tl_program *program)
{
    tl_plan *plan = &program->plan;
    plan->threads =
        (int)tl_min64(plan->threads > 0 ? plan->threads : tl_usable_cores(), TL_MAX_THREADS);
    int64_t most_tasks = 1;
    for (int i = 0; i < plan->launch_count; i++) {
        const tl_plan_launch *launch = &plan->launches[i];
        size_t scratch = tl_align(plan->kernels[launch->kernel].local_bytes, TL_CACHE_LINE);
        if (scratch > program->scratch_bytes)
            program->scratch_bytes = scratch;
        int64_t tasks = program->sizes ? program->sizes[launch->tasks] : INT64_MAX;
        most_tasks = tl_max64(most_tasks, tasks);
        program->runs_on_pool |= i >= plan->setup_count && tasks > 1 && plan->threads > 1;
    }
    program->scratch_count = (int)tl_min64(plan->threads, most_tasks);
    program->holds_pool = program->scratch_count > 1 && !plan->pool.run;
    if (program->holds_pool)
        tl_pool_retain();
}

static void create(void *state)
{
    creation *c = state;
    tl_program *program = c->program;
    tl_plan *plan = &program->plan;
    tl_plan_copy_tables(&program->arena, plan);
    tl_plan_constant *constants = (tl_plan_constant *)plan->constants;
    for (int i = 0; i < plan->constant_count; i++) /* program->constants takes the data's place */
        constants[i] =
            (tl_plan_constant){constants[i].bytes, .setup_only = constants[i].setup_only};
    for (int i = 0; i < plan->launch_count; i++)
        program->most_arguments =
            (int)tl_max64(program->most_arguments, plan->launches[i].argument_count);
    evaluate_sizes(c);
    if (plan->device == TL_DEVICE_CPU)
        choose_threads(program);
    else
        plan->threads = 1;
    if (plan->device == TL_DEVICE_CUDA) {
        tl_gpu_info gpu;
        tl_raise_if(&program->arena, tl_cuda_identify(&gpu));
        program->gpu = gpu.ordinal;
    }
    if (plan->flow.step_count)
        return;
    if (plan->device == TL_DEVICE_CUDA)
        tl_raise_if(&program->arena, tl_cuda_load(program));

    tl_constants_load(program, c->given->constants,
                      &(tl_call){.symbols = c->zeros, .sizes = c->setup_sizes});
    tl_direct_prepare(program);
}

static tl_status create_stages(tl_program *program, const tl_plan *plan)
{
    tl_status status = TL_OK;
    for (int i = 0; i < plan->stage_count; i++) {
        if (status)
            tl_plan_free_code(&plan->stages[i]);
        else
            status = tl_program_create(&plan->stages[i], &program->stages[i]);
    }
    return status;
}

tl_status tl_program_create(const tl_plan *plan, tl_program **program)
{
    *program =
        tl_heap_zeroed(1, sizeof **program + (size_t)plan->stage_count * sizeof(tl_program *));
    if (!*program) {
        tl_plan_free_code(plan);
        return tl_fail(TL_ERR_MEMORY, "out of memory: could not allocate a program");
    }
    (*program)->plan = *plan;
    (*program)->plan.stages = NULL;
    (*program)->stages = (tl_program **)(*program + 1);
    tl_status status = create_stages(*program, plan);
    if (!status)
        status =
            tl_protect(&(*program)->arena, create, &(creation){.program = *program, .given = plan});
    if (status) {
        tl_program_free(*program);
        *program = NULL;
    }
    return status;
}

void tl_program_free(tl_program *program)
{
    if (!program)
        return;
    for (int i = 0; i < program->plan.stage_count; i++)
        tl_program_free(program->stages[i]);
    if (program->holds_pool)
        tl_pool_release();
    if (program->cuda) {
        tl_cuda_unload(program);
    } else {
        tl_heap_free(program->constant_block);
        tl_heap_free(program->setup_block);
    }
    for (int i = 0; i < program->files.count; i++)
        tl_mapping_release(program->files.at[i]);
    for (tl_frame *frame = atomic_load(&program->frames), *next; frame; frame = next) {
        next = frame->next;
        if (!program->cuda)
            tl_heap_free(frame->workspace);
        for (int i = 0; i < program->plan.flow.slot_count; i++)
            tl_device_free(program->plan.device, frame->slots[i].owned);
        tl_heap_free(frame);
    }
    if (program->plan.free_code)
        program->plan.free_code(program->plan.code);
    tl_arena_free(&program->arena);
    tl_heap_free(program);
}
