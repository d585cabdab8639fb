/* One call: sizes, checks, memory, launches. */
#include "runtime/cuda.h"
#include "runtime/direct.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "support/heap.h"
#include "support/options.h"

tl_status tl_cpu_launch(const tl_program *program, const tl_call *call, tl_frame *frame, int first,
                        int last)
{
    for (int i = first; i < last; i++) {
        const tl_plan_launch *launch = &program->plan.launches[i];
        const tl_plan_kernel *kernel = &program->plan.kernels[launch->kernel];
        tl_cpu_kernel *function = kernel->function;
        int64_t tasks = call->sizes[launch->tasks];
        if (tasks <= 0)
            continue;
        tl_gather_arguments(program, call, launch, frame->arguments);
        if (kernel->collective) {
            tl_status status = tl_collective_run(&program->plan, call, kernel->collective - 1,
                                                 frame->arguments[0], frame->arguments[1]);
            if (status)
                return status;
            continue;
        }
        if (tasks == 1 || program->scratch_count == 1) {
            function(frame->arguments, call->symbols, 0, tasks, frame->scratch);
            continue;
        }
        tl_job job = {
            function,       frame->arguments,      call->symbols, tasks, program->plan.threads,
            frame->scratch, program->scratch_bytes};
        if (program->holds_pool)
            tl_pool_run(&job);
        else
            tl_host_pool_run(program->plan.pool, &job);
    }
    return TL_OK;
}

static tl_status reserve_workspace(tl_frame *frame, size_t bytes)
{
    if (frame->workspace && bytes <= frame->workspace_bytes)
        return TL_OK;
    void *larger;
    tl_heap_free(frame->workspace);
    tl_status status = tl_host_alloc(bytes, &larger);
    frame->workspace = larger;
    frame->workspace_bytes = bytes;
    return status;
}

static tl_status run_on_cpu(const tl_program *program, tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    if (!call->workspace) {
        tl_status status = reserve_workspace(frame, (size_t)call->sizes[plan->workspace_bytes]);
        if (status)
            return status;
        call->workspace = frame->workspace;
    }
    if (call->profile)
        return tl_cpu_time_launches(program, call, frame);
    return tl_cpu_launch(program, call, frame, plan->setup_count, plan->launch_count);
}

tl_status tl_run_call_in(const tl_program *program, tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    tl_status status = TL_OK;
    if (!call->sizes) {
        status = tl_sizes_check(plan, call->symbols, frame->sizes);
        call->sizes = frame->sizes;
    }
    if (plan->collective_count || call->communicator)
        status = tl_handshake(program, call, frame, status);
    if (status)
        return status;
    if (program->cuda)
        return tl_cuda_run(program, call, frame);
    status = tl_ports_check(plan, call, frame->spans);
    if (status)
        return status;
    call->faults = frame->faults;
    status = plan->device == TL_DEVICE_CPU ? run_on_cpu(program, call, frame)
                                           : tl_reference_run(plan, call, frame->dense);
    return status ? status : tl_faults_status(plan, frame->faults);
}

tl_status tl_run_call(const tl_program *program, tl_call *call)
{
    if (!program)
        return tl_fail(TL_ERR_ARGUMENT, "the program to run is NULL");
    call->sizes = program->sizes;
    if (!program->cuda)
        call->stream = NULL;
    tl_frame *frame;
    tl_status status = tl_frame_take(program, call->stream, &frame);
    if (status)
        return status;
    status = tl_run_call_in(program, call, frame);
    tl_frame_return(frame);
    return status;
}

tl_status tl_run_in_frame(const tl_program *program, const void *const *inputs,
                          void *const *outputs)
{
    return tl_run_call(program, &(tl_call){.inputs = inputs, .outputs = outputs});
}

tl_status tl_run(const tl_program *program, const void *const *inputs, void *const *outputs)
{
    if (program && program->direct)
        return tl_direct_run(program, inputs, outputs);
    return tl_run_in_frame(program, inputs, outputs);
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
    if (program && program->direct && !options->workspace && !options->communicator)
        return tl_direct_run(program, inputs, outputs);
    tl_call call = tl_call_of(inputs, outputs, options);
    return tl_run_call(program, &call);
}
