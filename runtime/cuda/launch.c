/* Gives each launch its parameters, and queues launches one by one. */
#include "runtime/cuda/nvtx.h"
#include "runtime/cuda/state.h"
#include "support/heap.h"
#include "support/integer.h"

#include <inttypes.h>
#include <string.h>

tl_status tl_cuda_blame(tl_status status, const tl_plan_kernel *kernel)
{
    return tl_fail(status, "kernel %s, with %d threads and %zu bytes of shared memory: %s",
                   kernel->name, kernel->block_threads, kernel->local_bytes, tl_last_error());
}

/* All else that a step holds follows from its arguments and the symbols. */
tl_status tl_cuda_step_bind(const tl_program *program, const tl_call *call, tl_cuda_step *step,
                            void **gathered)
{
    const tl_plan_kernel *kernel = step->kernel;
    int64_t blocks = tl_max64(call->sizes[step->launch->tasks], 0);
    if (blocks > INT32_MAX)
        return tl_fail(TL_ERR_UNSUPPORTED,
                       "kernel %s needs %" PRId64 " blocks, but a grid holds at most %d",
                       kernel->name, blocks, INT32_MAX);
    step->blocks = (unsigned)blocks;
    if (!blocks)
        return TL_OK;

    size_t bytes = (size_t)step->launch->argument_count * sizeof *gathered;
    tl_gather_arguments(program, call, step->launch, gathered);
    step->has_moved |= memcmp(step->arguments, gathered, bytes) != 0;
    memcpy(step->arguments, gathered, bytes);

    for (int i = 0; i < kernel->tensor_map_count; i++) {
        const tl_plan_tensor_map *facts = &kernel->tensor_maps[i];
        tl_status status = tl_cuda_map_bind(program, call, facts, step->arguments[facts->argument],
                                            &step->maps[i]);
        if (status)
            return tl_cuda_blame(status, kernel);
    }
    return TL_OK;
}

/* A kernel's result is its last argument, and TMA writes all of it or none. */
static void mark_what_tma_writes(const tl_cuda_step *step, CUstream stream)
{
    for (int i = 0; i < step->kernel->tensor_map_count; i++) {
        const tl_plan_tensor_map *facts = &step->kernel->tensor_maps[i];
        const tl_cuda_view *view = &step->maps[i].view;
        if (facts->argument == step->launch->argument_count - 1)
            tl_nvtx_mark_written(stream, view->start,
                                 view->sizes[facts->rank - 1] * view->strides[facts->rank - 1]);
    }
}

static tl_status launch_kernel(const tl_cuda_step *step, CUstream stream)
{
    const tl_plan_kernel *kernel = step->kernel;
    mark_what_tma_writes(step, stream);
    tl_status status =
        TL_CUDA(cuLaunchKernel, step->function, step->blocks, 1, 1, (unsigned)kernel->block_threads,
                1, 1, (unsigned)kernel->local_bytes, stream, step->parameters, NULL);
    return status ? tl_cuda_blame(status, kernel) : TL_OK;
}

static tl_status queue_step(const tl_program *program, const tl_call *call,
                            const tl_cuda_step *step)
{
    if (!step->blocks)
        return TL_OK;
    tl_nvtx_push(program->plan.kernels[step->launch->kernel].name);
    tl_status status;
    if (step->kernel->product)
        status = tl_cublaslt_queue(program->cuda->library, step->launch->kernel, call->sizes,
                                   step->arguments, call->stream);
    else if (step->kernel->collective)
        status = tl_collective_run(&program->plan, call, step->kernel->collective - 1,
                                   step->arguments[0], step->arguments[1]);
    else
        status = launch_kernel(step, call->stream);
    tl_nvtx_pop();
    return status;
}

/* Puts an event before and after each launch, and waits only once all are queued. */
static tl_status time_steps(const tl_program *program, const tl_call *call,
                            const tl_cuda_step *steps, int count)
{
    CUevent *events = tl_heap_zeroed((size_t)count + 1, sizeof(CUevent));
    if (!events)
        return tl_fail(TL_ERR_MEMORY, "out of memory: could not allocate a profile's events");
    tl_status status = TL_OK;
    for (int i = 0; !status && i <= count; i++)
        status = TL_CUDA(cuEventCreate, &events[i], CU_EVENT_DEFAULT);
    for (int i = 0; !status && i <= count; i++) {
        status = TL_CUDA(cuEventRecord, events[i], call->stream);
        if (!status && i < count)
            status = queue_step(program, call, &steps[i]);
    }
    if (!status)
        status = TL_CUDA(cuEventSynchronize, events[count]);
    for (int i = 0; !status && i < count; i++) {
        float milliseconds = 0;
        status = TL_CUDA(cuEventElapsedTime, &milliseconds, events[i], events[i + 1]);
        call->profile[i].seconds = milliseconds * 1e-3;
    }
    for (int i = 0; i <= count && events[i]; i++)
        tl_cuda->cuEventDestroy(events[i]);
    tl_heap_free(events);
    return status;
}

tl_status tl_cuda_steps_queue(const tl_program *program, const tl_call *call,
                              const tl_cuda_step *steps, int count)
{
    if (call->profile)
        return time_steps(program, call, steps, count);
    tl_status status = TL_OK;
    for (int i = 0; !status && i < count; i++)
        status = queue_step(program, call, &steps[i]);
    return status;
}
