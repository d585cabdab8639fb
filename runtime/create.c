/* Creates programs on their devices, and frees them. */
#include "runtime/cpu/direct.h"
#include "runtime/cpu/pool.h"
#include "runtime/cuda.h"
#include "runtime/memory.h"
#include "runtime/program.h"
#include "support/heap.h"
#include "support/integer.h"

#include <string.h>

typedef struct creation {
    tl_program *program;
    const tl_plan *given;
    const int64_t *setup_sizes, *zeros; /* setup uses no symbol, so zero will do for each */
} creation;

/* ---- The tables ---- */

static void *copy_rows(tl_arena *arena, const void *rows, int count, size_t size)
{
    void *copy = tl_alloc(arena, (size_t)count, size);
    return count ? memcpy(copy, rows, (size_t)count * size) : copy;
}

#define COPY(arena, rows, count) copy_rows(arena, rows, count, sizeof *(rows))

static const char *copy_text(tl_arena *arena, const char *text)
{
    return tl_format(arena, "%s", text ? text : "");
}

static tl_plan_port *copy_ports(tl_arena *arena, const tl_plan_port *given, int count)
{
    tl_plan_port *ports = COPY(arena, given, count);
    for (int i = 0; i < count; i++)
        ports[i].name = copy_text(arena, given[i].name);
    return ports;
}

static const tl_plan_work *copy_work(tl_arena *arena, const tl_plan_work *given, int count)
{
    tl_plan_work *work = COPY(arena, given, count);
    for (int i = 0; i < count; i++) {
        work[i].ops = copy_text(arena, given[i].ops);
        work[i].code = copy_text(arena, given[i].code);
        work[i].result.name = copy_text(arena, given[i].result.name);
    }
    return work;
}

static void copy_tables(tl_program *program, const tl_plan *given)
{
    tl_arena *arena = &program->arena;
    tl_plan *plan = &program->plan;
    plan->formulas = COPY(arena, given->formulas, given->formula_count + given->work_formula_count);
    plan->warning = given->warning ? copy_text(arena, given->warning) : NULL;
    plan->constants = NULL; /* program->constants takes their place */

    const char **symbols = TL_NEW(arena, const char *, given->symbol_count);
    for (int i = 0; i < given->symbol_count; i++)
        symbols[i] = copy_text(arena, given->symbols[i]);
    plan->symbols = symbols;

    tl_plan_requirement *requirements = COPY(arena, given->requirements, given->requirement_count);
    for (int i = 0; i < given->requirement_count; i++)
        requirements[i].message = copy_text(arena, requirements[i].message);
    plan->requirements = requirements;

    tl_plan_check *checks = COPY(arena, given->checks, given->check_count);
    for (int i = 0; i < given->check_count; i++) {
        checks[i].before = copy_text(arena, checks[i].before);
        checks[i].after = copy_text(arena, checks[i].after);
    }
    plan->checks = checks;

    plan->inputs = copy_ports(arena, given->inputs, given->input_count);
    plan->outputs = copy_ports(arena, given->outputs, given->output_count);

    tl_plan_kernel *kernels = COPY(arena, given->kernels, given->kernel_count);
    for (int i = 0; i < given->kernel_count; i++) {
        kernels[i].name = copy_text(arena, kernels[i].name);
        kernels[i].tensor_maps = COPY(arena, kernels[i].tensor_maps, kernels[i].tensor_map_count);
        if (kernels[i].product)
            kernels[i].product = COPY(arena, kernels[i].product, 1);
    }
    plan->kernels = kernels;
    plan->collectives = COPY(arena, given->collectives, given->collective_count);

    tl_plan_launch *launches = COPY(arena, given->launches, given->launch_count);
    for (int i = 0; i < given->launch_count; i++) {
        launches[i].arguments = COPY(arena, launches[i].arguments, launches[i].argument_count);
        if (launches[i].argument_count > program->most_arguments)
            program->most_arguments = launches[i].argument_count;
    }
    plan->launches = launches;
    if (given->work)
        plan->work = copy_work(arena, given->work, given->launch_count - given->setup_count);
}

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
    copy_tables(program, c->given);
    evaluate_sizes(c);
    if (plan->device == TL_DEVICE_CPU)
        choose_threads(program);
    else
        plan->threads = 1;
    if (plan->device == TL_DEVICE_CUDA) {
        tl_gpu_info gpu;
        tl_raise_if(&program->arena, tl_cuda_identify(&gpu));
        program->gpu = gpu.ordinal;
        tl_raise_if(&program->arena, tl_cuda_load(program));
    }

    tl_constants_load(program, c->given->constants,
                      &(tl_call){.symbols = c->zeros, .sizes = c->setup_sizes});
    tl_direct_prepare(program);
}

tl_status tl_program_create(const tl_plan *plan, tl_program **program)
{
    *program = tl_heap_zeroed(1, sizeof **program);
    if (!*program) {
        if (plan->free_code)
            plan->free_code(plan->code);
        return tl_fail(TL_ERR_MEMORY, "out of memory: could not allocate a program");
    }
    (*program)->plan = *plan;
    tl_status status =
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
        tl_heap_free(frame);
    }
    if (program->plan.free_code)
        program->plan.free_code(program->plan.code);
    tl_arena_free(&program->arena);
    tl_heap_free(program);
}
