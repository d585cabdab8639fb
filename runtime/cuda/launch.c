/* Loads a program's cubin and queues its calls.
 *
 * A call returns its frame while the GPU is still using the frame's workspace. The next call to
 * take it may be on any stream, so an event orders the two. */
#include "runtime/cuda.h"
#include "runtime/cuda/api.h"
#include "runtime/memory.h"
#include "support/heap.h"

#include <inttypes.h>

enum {
    SHARED_WITHOUT_OPT_IN = 48 * 1024,
    PORT_ALIGNMENT = 16, /* what kernels assume */
    STAGING_ALIGNMENT = 256
};

struct tl_cuda_module {
    CUcontext context;
    CUmodule module;
    CUfunction functions[]; /* one per kernel */
};

/* ---- Modules ---- */

static tl_status blame(tl_status status, const tl_plan_kernel *kernel)
{
    return tl_fail(status, "kernel %s, with %d threads and %zu bytes of shared memory: %s",
                   kernel->name, kernel->block_threads, kernel->local_bytes, tl_last_error());
}

static tl_status load_module(const tl_plan *plan, struct tl_cuda_module *cuda)
{
    if (!plan->kernel_count)
        return TL_OK;
    CUmodule module;
    tl_status status = TL_CUDA(cuModuleLoadData, &module, plan->code);
    if (status)
        return tl_fail(status, "the GPU refused the program; is it for this architecture? %s",
                       tl_last_error());
    cuda->module = module;
    for (int i = 0; i < plan->kernel_count; i++) {
        const tl_plan_kernel *kernel = &plan->kernels[i];
        status = TL_CUDA(cuModuleGetFunction, &cuda->functions[i], module, kernel->name);
        if (!status && kernel->local_bytes > SHARED_WITHOUT_OPT_IN)
            status =
                TL_CUDA(cuFuncSetAttribute, cuda->functions[i],
                        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)kernel->local_bytes);
        if (status)
            return blame(status, kernel);
    }
    return TL_OK;
}

tl_status tl_cuda_load(tl_program *program)
{
    size_t function_bytes = (size_t)program->plan.kernel_count * sizeof(CUfunction);
    struct tl_cuda_module *cuda = tl_alloc(&program->arena, 1, sizeof *cuda + function_bytes);
    bool pushed;
    tl_status status = tl_cuda_context(&cuda->context);
    if (!status)
        status = tl_cuda_enter(cuda->context, &pushed);
    if (status)
        return status;
    program->cuda = cuda;
    status = load_module(&program->plan, cuda);
    tl_cuda_leave(pushed);
    return status;
}

void tl_cuda_unload(tl_program *program)
{
    bool pushed;
    if (tl_cuda_enter(program->cuda->context, &pushed))
        return;
    tl_cuda->cuCtxSynchronize();
    for (tl_frame *frame = atomic_load(&program->frames); frame; frame = frame->next) {
        tl_device_free(TL_DEVICE_CUDA, frame->workspace);
        if (frame->last_use)
            tl_cuda->cuEventDestroy(frame->last_use);
    }
    tl_device_free(TL_DEVICE_CUDA, program->constant_block);
    tl_device_free(TL_DEVICE_CUDA, program->setup_block);
    if (program->cuda->module)
        tl_cuda->cuModuleUnload(program->cuda->module);
    tl_cuda_leave(pushed);
}

/* ---- Launches ---- */

static tl_status queue_launch(const tl_program *program, const tl_call *call, tl_frame *frame,
                              const tl_plan_launch *launch)
{
    const tl_plan_kernel *kernel = &program->plan.kernels[launch->kernel];
    int64_t blocks = call->sizes[launch->tasks];
    if (blocks <= 0)
        return TL_OK;
    if (blocks > INT32_MAX)
        return tl_fail(TL_ERR_UNSUPPORTED,
                       "kernel %s needs %" PRId64 " blocks, but a grid holds at most %d",
                       kernel->name, blocks, INT32_MAX);
    tl_gather_arguments(program, call, launch, frame->arguments);
    for (int i = 0; i < launch->argument_count; i++)
        frame->parameters[i] = &frame->arguments[i];
    for (int i = 0; i < program->plan.symbol_count; i++)
        frame->parameters[launch->argument_count + i] = (void *)&call->symbols[i];
    tl_status status =
        TL_CUDA(cuLaunchKernel, program->cuda->functions[launch->kernel], (unsigned)blocks, 1, 1,
                (unsigned)kernel->block_threads, 1, 1, (unsigned)kernel->local_bytes, call->stream,
                frame->parameters, NULL);
    return status ? blame(status, kernel) : TL_OK;
}

/* Puts an event before and after each launch, and waits only once all are queued. */
static tl_status time_launches(const tl_program *program, const tl_call *call, tl_frame *frame,
                               int first, int count)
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
            status = queue_launch(program, call, frame, &program->plan.launches[first + i]);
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

static tl_status queue_launches(const tl_program *program, const tl_call *call, tl_frame *frame,
                                int first, int last)
{
    if (call->profile)
        return time_launches(program, call, frame, first, last - first);
    tl_status status = TL_OK;
    for (int i = first; !status && i < last; i++)
        status = queue_launch(program, call, frame, &program->plan.launches[i]);
    return status;
}

tl_status tl_cuda_setup(const tl_program *program, const tl_call *call, tl_frame *frame, int launch)
{
    bool pushed;
    tl_status status = tl_cuda_enter(program->cuda->context, &pushed);
    if (status)
        return status;
    status = queue_launches(program, call, frame, launch, launch + 1);
    if (!status)
        status = TL_CUDA(cuStreamSynchronize, call->stream);
    tl_cuda_leave(pushed);
    return status;
}

/* ---- The workspace. Behind it lie aligned copies of the ports that need them. ---- */

static void *given_pointer(const tl_plan *plan, const tl_call *call, int port)
{
    return port < plan->input_count ? (void *)call->inputs[port]
                                    : call->outputs[port - plan->input_count];
}

static size_t staged_bytes(const tl_plan *plan, const tl_call *call, int port)
{
    bool aligned = (uintptr_t)given_pointer(plan, call, port) % PORT_ALIGNMENT == 0;
    return aligned ? 0 : tl_port_bytes(plan, call, port);
}

/* Returns the bytes needed in all. With a workspace, also points the frame's ports into it. */
static size_t lay_out(const tl_program *program, const tl_call *call, char *workspace, void **ports)
{
    const tl_plan *plan = &program->plan;
    size_t total = 0;
    if (!call->workspace)
        tl_place(&total, (size_t)call->sizes[plan->workspace_bytes], STAGING_ALIGNMENT);
    for (int port = 0; port < plan->input_count + plan->output_count; port++) {
        size_t bytes = staged_bytes(plan, call, port);
        size_t offset = bytes ? tl_place(&total, bytes, STAGING_ALIGNMENT) : 0;
        if (workspace)
            ports[port] = bytes ? workspace + offset : given_pointer(plan, call, port);
    }
    return total;
}

static tl_status grow_workspace(tl_frame *frame, size_t bytes)
{
    tl_status status = TL_CUDA(cuEventSynchronize, frame->last_use);
    if (status)
        return status;
    tl_device_free(TL_DEVICE_CUDA, frame->workspace);
    void *larger = NULL;
    status = tl_cuda_alloc(bytes, &larger);
    frame->workspace = larger;
    frame->workspace_bytes = status ? 0 : bytes;
    return status;
}

static tl_status reserve_workspace(tl_frame *frame, size_t bytes, CUstream stream)
{
    if (!frame->last_use) {
        CUevent event;
        tl_status status = TL_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
        if (status)
            return status;
        frame->last_use = event;
    }
    if (bytes > frame->workspace_bytes)
        return grow_workspace(frame, bytes);
    return TL_CUDA(cuStreamWaitEvent, stream, frame->last_use, 0);
}

/* Copies the staged ports among `first` up to `last`: inputs in, outputs out. */
static tl_status copy_staged(const tl_program *program, const tl_call *call, tl_frame *frame,
                             int first, int last)
{
    tl_status status = TL_OK;
    for (int port = first; !status && port < last; port++) {
        size_t bytes = staged_bytes(&program->plan, call, port);
        CUdeviceptr given = tl_cuda_address(given_pointer(&program->plan, call, port));
        CUdeviceptr staged = tl_cuda_address(frame->ports[port]);
        bool is_input = port < program->plan.input_count;
        if (bytes)
            status = TL_CUDA(cuMemcpyDtoDAsync, is_input ? staged : given,
                             is_input ? given : staged, bytes, call->stream);
    }
    return status;
}

static tl_status queue_with_workspace(const tl_program *program, const tl_call *call,
                                      tl_frame *frame, size_t bytes)
{
    const tl_plan *plan = &program->plan;
    tl_status status = reserve_workspace(frame, bytes, call->stream);
    if (status)
        return status;
    lay_out(program, call, frame->workspace, frame->ports);
    tl_call aligned = *call;
    aligned.inputs = (const void *const *)frame->ports;
    aligned.outputs = frame->ports + plan->input_count;
    aligned.workspace = call->workspace ? call->workspace : frame->workspace;

    status = copy_staged(program, call, frame, 0, plan->input_count);
    if (!status)
        status = queue_launches(program, &aligned, frame, plan->setup_count, plan->launch_count);
    if (!status)
        status = copy_staged(program, call, frame, plan->input_count,
                             plan->input_count + plan->output_count);
    /* Even after a failure, for some of the work may be queued. */
    CUresult recorded = tl_cuda->cuEventRecord(frame->last_use, call->stream);
    return status ? status : tl_cuda_status(recorded, "cuEventRecord");
}

tl_status tl_cuda_run(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    bool pushed;
    tl_status status = tl_cuda_enter(program->cuda->context, &pushed);
    if (status)
        return status;
    size_t bytes = lay_out(program, call, NULL, NULL);
    status = bytes ? queue_with_workspace(program, call, frame, bytes)
                   : queue_launches(program, call, frame, plan->setup_count, plan->launch_count);
    tl_cuda_leave(pushed);
    return status;
}
