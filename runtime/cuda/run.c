/* One call to a CUDA program: checks, a workspace, parameters, launches. */
#include "runtime/cuda/nvtx.h"
#include "runtime/cuda/state.h"
#include "runtime/memory.h"

#include <string.h>

enum { PORT_ALIGNMENT = 16 }; /* what vector accesses and TMA assume */

static int port_count(const tl_plan *plan)
{
    return plan->input_count + plan->output_count;
}

/* The default stream cannot be captured. */
static tl_status ask_if_captured(CUstream stream, bool *is_captured)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    tl_status status = stream ? TL_CUDA(cuStreamIsCapturing, stream, &state) : TL_OK;
    *is_captured = state != CU_STREAM_CAPTURE_STATUS_NONE;
    return status;
}

/* ---- Ports. One that is not aligned is staged: copied to or from the workspace's end. ---- */

static size_t staged_bytes(const tl_plan *plan, const tl_call *call, const tl_cuda_frame *f,
                           int port)
{
    return (uintptr_t)f->given[port] % PORT_ALIGNMENT ? tl_port_bytes(plan, call, port) : 0;
}

/* Returns the bytes needed in all. With memory for them, also points the staged ports into it. */
static size_t lay_out(const tl_plan *plan, const tl_call *call, tl_cuda_frame *f, char *memory)
{
    size_t total = 0;
    if (!call->workspace)
        tl_place(&total, (size_t)call->sizes[plan->workspace_bytes], TL_GPU_ALIGNMENT);
    f->stages_ports = false;
    for (int port = 0; port < port_count(plan); port++) {
        const tl_plan_port *facts = tl_port_facts(plan, port);
        if (port >= plan->input_count && facts->is_in_place) {
            f->ports[port] = f->ports[facts->partner];
            continue;
        }
        size_t bytes = staged_bytes(plan, call, f, port);
        size_t offset = bytes ? tl_place(&total, bytes, TL_GPU_ALIGNMENT) : 0;
        f->ports[port] = bytes && memory ? memory + offset : f->given[port];
        f->stages_ports |= bytes > 0;
    }
    return total;
}

/* Copies the staged ports among `first` up to `last`: inputs in, outputs out. */
static tl_status copy_staged(const tl_plan *plan, const tl_call *call, const tl_cuda_frame *f,
                             int first, int last)
{
    tl_status status = TL_OK;
    for (int port = first; f->stages_ports && !status && port < last; port++) {
        size_t bytes = staged_bytes(plan, call, f, port);
        CUdeviceptr given = tl_cuda_address(f->given[port]);
        CUdeviceptr staged = tl_cuda_address(f->ports[port]);
        bool is_input = port < plan->input_count;
        if (bytes)
            status = TL_CUDA(cuMemcpyDtoDAsync, is_input ? staged : given,
                             is_input ? given : staged, bytes, call->stream);
    }
    return status;
}

/* ---- Checks ---- */

static bool is_same(const void *ours, const void *hosts, int count, size_t size)
{
    return !count || (hosts && memcmp(ours, hosts, (size_t)count * size) == 0);
}

static bool repeats_last_call(const tl_plan *plan, const tl_call *call, const tl_cuda_frame *f)
{
    return f->is_checked && f->given[port_count(plan)] == call->workspace &&
           f->given_bytes == call->workspace_bytes &&
           is_same(f->symbols, call->symbols, plan->symbol_count, sizeof(int64_t)) &&
           is_same(f->given, call->inputs, plan->input_count, sizeof(void *)) &&
           is_same(f->given + plan->input_count, call->outputs, plan->output_count, sizeof(void *));
}

static void remember(const tl_plan *plan, const tl_call *call, tl_cuda_frame *f)
{
    if (!is_same(f->symbols, call->symbols, plan->symbol_count, sizeof(int64_t))) {
        memcpy(f->symbols, call->symbols, (size_t)plan->symbol_count * sizeof(int64_t));
        for (int i = 0; i < plan->launch_count; i++)
            f->steps[i].has_moved = true;
    }
    for (int i = 0; i < plan->input_count; i++)
        f->given[i] = (void *)call->inputs[i];
    for (int i = 0; i < plan->output_count; i++)
        f->given[plan->input_count + i] = call->outputs[i];
    f->given[port_count(plan)] = call->workspace;
    f->given_bytes = call->workspace_bytes;
    f->needed_bytes = lay_out(plan, call, f, NULL);
}

/* The first of the given pointers that is used but is not to device memory, or -1. */
static int find_stray(const tl_plan *plan, const tl_call *call, tl_cuda_frame *f)
{
    for (int i = 0; i < port_count(plan) + (call->workspace != NULL); i++) {
        tl_size bytes =
            i < port_count(plan) ? tl_port_facts(plan, i)->bytes : plan->workspace_bytes;
        if (f->given[i] == f->on_device[i] || !call->sizes[bytes])
            continue;
        if (!tl_cuda_can_reach(f->given[i]))
            return i;
        f->on_device[i] = f->given[i];
    }
    return -1;
}

static tl_status refuse_stray(const tl_plan *plan, const tl_cuda_frame *f, int stray)
{
    if (stray == port_count(plan))
        return tl_fail(TL_ERR_ARGUMENT, "the workspace is at %p, which " TL_CUDA_OUT_OF_REACH,
                       f->given[stray]);
    return tl_fail(TL_ERR_ARGUMENT, TL_PORT " is at %p, which " TL_CUDA_OUT_OF_REACH,
                   TL_PORT_WORDS(plan, stray), f->given[stray]);
}

static tl_status admit(const tl_plan *plan, const tl_call *call, tl_frame *frame)
{
    tl_cuda_frame *f = frame->cuda;
    f->is_checked = f->is_bound = false;
    tl_status status = tl_ports_check(plan, call, frame->spans);
    if (status)
        return status;
    remember(plan, call, f);
    int stray = find_stray(plan, call, f);
    f->is_checked = stray < 0;
    if (f->is_checked)
        return TL_OK;
    /* Memory that a graph allocates is unknown to the driver until the graph is launched. */
    bool is_captured;
    status = ask_if_captured(call->stream, &is_captured);
    return status || is_captured ? status : refuse_stray(plan, f, stray);
}

/* ---- Launches ---- */

static tl_status bind_steps(const tl_program *program, const tl_call *call, tl_frame *frame,
                            char *memory)
{
    const tl_plan *plan = &program->plan;
    tl_cuda_frame *f = frame->cuda;
    if (f->is_bound && f->memory == memory)
        return TL_OK;
    if (f->stages_ports)
        lay_out(plan, call, f, memory);
    tl_call aligned = *call;
    aligned.inputs = (const void *const *)f->ports;
    aligned.outputs = f->ports + plan->input_count;
    aligned.workspace = call->workspace ? call->workspace : memory;
    f->memory = memory;
    tl_status status = TL_OK;
    for (int i = plan->setup_count; !status && i < plan->launch_count; i++)
        status = tl_cuda_step_bind(program, &aligned, &f->steps[i], frame->arguments);
    f->is_bound = !status;
    return status;
}

static tl_status queue_call(const tl_program *program, const tl_call *call, tl_frame *frame,
                            char *memory, bool as_graph)
{
    const tl_plan *plan = &program->plan;
    tl_cuda_frame *f = frame->cuda;
    tl_status status = bind_steps(program, call, frame, memory);
    if (!status)
        status = copy_staged(plan, call, f, 0, plan->input_count);
    if (!status && call->communicator)
        status = tl_ranks_begin_run(program, call);
    if (!status)
        status = as_graph ? tl_cuda_graph_replay(program, call, f)
                          : tl_cuda_steps_queue(program, call, f->steps + plan->setup_count,
                                                plan->launch_count - plan->setup_count);
    return status ? status : copy_staged(plan, call, f, plan->input_count, port_count(plan));
}

static tl_status queue_captured(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    if (call->profile)
        return tl_fail(TL_ERR_ARGUMENT, "profile: the stream is being captured, so nothing runs");
    char *memory = NULL;
    size_t bytes = frame->cuda->needed_bytes;
    tl_status status = bytes ? tl_cuda_workspace_lease(frame, bytes, call->stream, &memory) : TL_OK;
    return status ? status : queue_call(program, call, frame, memory, false);
}

static tl_status run(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    tl_status status =
        repeats_last_call(plan, call, frame->cuda) ? TL_OK : admit(plan, call, frame);
    if (status)
        return status;
    /* A graph would hide the kernels from a tool's ranges, and gains nothing on a single one.
     * NCCL needs all ranks to capture alike, which only the host can see to. */
    bool as_graph = plan->launch_count - plan->setup_count > 1 && !call->profile &&
                    !tl_nvtx_has_tool() && !plan->collective_count;
    size_t bytes = frame->cuda->needed_bytes;
    bool is_captured = false;
    if (as_graph || bytes || call->profile)
        status = ask_if_captured(call->stream, &is_captured);
    if (status || is_captured)
        return status ? status : queue_captured(program, call, frame);
    if (!bytes)
        return queue_call(program, call, frame, NULL, as_graph);

    status = tl_cuda_workspace_acquire(frame, bytes, call->stream);
    if (status)
        return status;
    status = queue_call(program, call, frame, frame->workspace, as_graph);
    /* Even after a failure, for some of the work may be queued. */
    CUresult released = tl_cuda_workspace_release(frame, call->stream);
    return status ? status : tl_cuda_status(released, "cuEventRecord");
}

static tl_status run_with_checks(const tl_program *program, tl_call call, tl_frame *frame)
{
    bool is_captured;
    tl_status status = ask_if_captured(call.stream, &is_captured);
    if (!status)
        status = tl_cuda_faults_open(program, frame, call.stream, is_captured, &call.faults);
    if (status)
        return status;
    status = run(program, &call, frame);
    tl_cuda_faults_expect(frame->cuda, call.stream);
    return status || !call.profile ? status : tl_cuda_take_fault(call.stream);
}

static tl_status enter(const tl_program *program, tl_frame *frame, bool *pushed)
{
    tl_status status = tl_cuda_frame_open(program, frame);
    return status ? status : tl_cuda_enter(program->cuda->context, pushed);
}

tl_status tl_cuda_run(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    bool pushed;
    tl_status status = enter(program, frame, &pushed);
    if (status)
        return status;
    status = program->plan.check_count ? run_with_checks(program, *call, frame)
                                       : run(program, call, frame);
    tl_cuda_leave(pushed);
    return status;
}

tl_status tl_cuda_setup(const tl_program *program, const tl_call *call, tl_frame *frame, int launch)
{
    bool pushed;
    tl_status status = enter(program, frame, &pushed);
    if (status)
        return status;
    tl_cuda_step *step = &frame->cuda->steps[launch];
    status = tl_cuda_step_bind(program, call, step, frame->arguments);
    if (!status)
        status = tl_cuda_steps_queue(program, call, step, 1);
    if (!status)
        status = TL_CUDA(cuStreamSynchronize, call->stream);
    tl_cuda_leave(pushed);
    return status;
}
