/* One call: sizes, checks, memory, launches. */
#include "runtime/cuda.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/ports.h"
#include "support/options.h"

#include <stdalign.h>
#include <stdlib.h>

/* A small CPU program keeps all that it needs on the stack, and so calls nothing atomic. */
enum { STACK_ARGUMENTS = 64, STACK_FORMULAS = 64, STACK_SCRATCH = 4096, STACK_WORKSPACE = 4096 };

bool tl_fits_stack(const tl_program *program)
{
    const tl_plan *plan = &program->plan;
    if (plan->device != TL_DEVICE_CPU || plan->output_count > TL_FEW_OUTPUTS ||
        program->most_arguments > STACK_ARGUMENTS ||
        program->scratch_bytes * (size_t)program->scratch_count > STACK_SCRATCH)
        return false;
    if (program->sizes)
        return program->sizes[plan->workspace_bytes] <= STACK_WORKSPACE;
    tl_formula workspace = plan->formulas[plan->workspace_bytes];
    return plan->formula_count <= STACK_FORMULAS && workspace.op == TL_FORMULA_CONSTANT &&
           workspace.a <= STACK_WORKSPACE;
}

static inline void launch_one(const tl_program *program, const tl_call *call,
                              const tl_plan_launch *launch, void **arguments, char *scratch)
{
    tl_cpu_kernel *function = program->plan.kernels[launch->kernel].function;
    int64_t tasks = call->sizes[launch->tasks];
    if (tasks <= 0)
        return;
    tl_gather_arguments(program, call, launch, arguments);
    if (tasks == 1 || !program->uses_pool)
        function(arguments, call->symbols, 0, tasks, scratch);
    else
        tl_pool_run(&(tl_job){function, arguments, call->symbols, tasks, program->plan.threads,
                              scratch, program->scratch_bytes});
}

void tl_cpu_launch(const tl_program *program, const tl_call *call, tl_frame *frame, int first,
                   int last)
{
    for (int i = first; i < last; i++)
        launch_one(program, call, &program->plan.launches[i], frame->arguments, frame->scratch);
}

static tl_status run_on_stack(const tl_program *program, const void *const *inputs,
                              void *const *outputs, const int64_t *symbols)
{
    const tl_plan *plan = &program->plan;
    alignas(TL_CACHE_LINE) char workspace[STACK_WORKSPACE], scratch[STACK_SCRATCH];
    void *arguments[STACK_ARGUMENTS];
    int64_t sizes[STACK_FORMULAS];
    tl_call call = {inputs, outputs, symbols, NULL, program->sizes, workspace};
    if (!call.sizes) {
        tl_status status = tl_sizes_check(plan, symbols, sizes);
        if (status)
            return status;
        call.sizes = sizes;
    }
    if (!tl_few_ports_valid(program, &call))
        return tl_ports_explain(program, inputs, outputs, call.sizes);
    for (int i = plan->setup_count; i < plan->launch_count; i++)
        launch_one(program, &call, &plan->launches[i], arguments, scratch);
    return TL_OK;
}

static tl_status run_on_cpu(const tl_program *program, tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    size_t bytes = (size_t)call->sizes[plan->workspace_bytes];
    if (!frame->workspace || bytes > frame->workspace_bytes) {
        void *larger;
        free(frame->workspace);
        tl_status status = tl_host_alloc(bytes, &larger);
        frame->workspace = larger;
        frame->workspace_bytes = bytes;
        if (status)
            return status;
    }
    call->workspace = frame->workspace;
    tl_cpu_launch(program, call, frame, plan->setup_count, plan->launch_count);
    return TL_OK;
}

static tl_status run_in_frame(const tl_program *program, tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    if (!call->sizes) {
        tl_status status = tl_sizes_check(plan, call->symbols, frame->sizes);
        if (status)
            return status;
        call->sizes = frame->sizes;
    }
    if (!tl_ports_valid(program, call, frame->spans))
        return tl_ports_explain(program, call->inputs, call->outputs, call->sizes);
    switch (plan->device) {
    case TL_DEVICE_CPU: return run_on_cpu(program, call, frame);
    case TL_DEVICE_CUDA: return tl_cuda_run(program, call, frame);
    default: return plan->interpret(plan->code, call->inputs, call->outputs, call->symbols);
    }
}

static tl_status run_with_frame(const tl_program *program, const void *const *inputs,
                                void *const *outputs, const int64_t *symbols, void *stream)
{
    if (!program)
        return tl_fail(TL_ERR_ARGUMENT, "the program to run is NULL");
    tl_call call = {inputs, outputs, symbols, program->cuda ? stream : NULL, program->sizes, NULL};
    tl_frame *frame;
    tl_status status = tl_frame_take(program, call.stream, &frame);
    if (status)
        return status;
    status = run_in_frame(program, &call, frame);
    tl_frame_return(frame);
    return status;
}

tl_status tl_run(const tl_program *program, const void *const *inputs, void *const *outputs)
{
    if (program && program->fits_stack)
        return run_on_stack(program, inputs, outputs, NULL);
    return run_with_frame(program, inputs, outputs, NULL, NULL);
}

tl_status tl_run_with(const tl_program *program, const void *const *inputs, void *const *outputs,
                      const tl_run_options *options)
{
    tl_run_options ours;
    if (!options || options->size != sizeof ours) {
        tl_status status = tl_options_read(&ours, sizeof ours, options, "TL_RUN_OPTIONS");
        if (status)
            return status;
        options = &ours;
    }
    if (program && program->fits_stack)
        return run_on_stack(program, inputs, outputs, options->symbols);
    return run_with_frame(program, inputs, outputs, options->symbols, options->stream);
}
