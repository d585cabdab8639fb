/* One call: sizes, checks, memory, launches. */
#include "runtime/cpu/direct.h"
#include "runtime/cpu/float_mode.h"
#include "runtime/cpu/pool.h"
#include "runtime/cuda.h"
#include "runtime/memory.h"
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
        if (tasks == 1 || program->scratch_count == 1 ||
            (launch->may_be_small && !call->sizes[launch->is_large])) {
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

static tl_status compute(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    if (plan->device == TL_DEVICE_REFERENCE)
        return tl_reference_run(plan, call, frame->dense);
    if (call->profile)
        return tl_cpu_time_launches(program, call, frame);
    return tl_cpu_launch(program, call, frame, plan->setup_count, plan->launch_count);
}

static tl_status run_on_host(const tl_program *program, tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    tl_status status = tl_ports_check(plan, call, frame->spans);
    if (!status && plan->device == TL_DEVICE_CPU && !call->workspace) {
        status = reserve_workspace(frame, (size_t)call->sizes[plan->workspace_bytes]);
        call->workspace = frame->workspace;
    }
    if (!status && call->communicator)
        status = tl_ranks_begin_run(program, call);
    if (status)
        return status;
    call->faults = frame->faults;
    uint64_t hosts_mode = tl_use_default_float_mode();
    status = compute(program, call, frame);
    tl_restore_float_mode(hosts_mode);
    return status ? status : tl_faults_status(plan, frame->faults);
}

tl_status tl_run_call_in(const tl_program *program, tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    if (plan->collective_count && !call->communicator)
        return tl_fail(TL_ERR_ARGUMENT,
                       "the program has collectives, so it needs a communicator in tl_run_options");
    if (!call->sizes) {
        tl_status status = tl_sizes_check(plan, call->symbols, frame->sizes);
        if (status)
            return status;
        call->sizes = frame->sizes;
    }
    if (plan->flow.step_count)
        return tl_flow_run(program, call, frame);
    return program->cuda ? tl_cuda_run(program, call, frame) : run_on_host(program, call, frame);
}

static tl_status run_in_any_frame(const tl_program *program, tl_call *call)
{
    if (!program)
        return tl_fail(TL_ERR_ARGUMENT, "the program to run is NULL");
    call->sizes = program->sizes;
    if (program->plan.device != TL_DEVICE_CUDA)
        call->stream = NULL;
    tl_frame *frame;
    tl_status status = tl_frame_take(program, call->stream, &frame);
    if (status)
        return status;
    status = tl_run_call_in(program, call, frame);
    tl_frame_return(frame);
    return status;
}

tl_status tl_run_call(const tl_program *program, tl_call *call)
{
    return tl_ranks_end_run(call->communicator, run_in_any_frame(program, call));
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
