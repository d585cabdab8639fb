/* A run as one CUDA graph: a chain with a node for each launch. Each frame builds its own once, and
 * from then on changes only the nodes whose parameters have moved. */
#include "runtime/cuda/state.h"

typedef struct chain {
    const tl_program *program;
    const tl_call *call;
    tl_cuda_frame *f;
    tl_cuda_step *steps;
    int count;
} chain;

/* A node needs a grid even while it is disabled, and that must hold a whole cluster. */
enum { IDLE_BLOCKS = 2 };

static CUDA_KERNEL_NODE_PARAMS kernel_node(const tl_cuda_step *step)
{
    return (CUDA_KERNEL_NODE_PARAMS){.func = step->function,
                                     .gridDimX = step->blocks ? step->blocks : IDLE_BLOCKS,
                                     .gridDimY = 1,
                                     .gridDimZ = 1,
                                     .blockDimX = (unsigned)step->kernel->block_threads,
                                     .blockDimY = 1,
                                     .blockDimZ = 1,
                                     .sharedMemBytes = (unsigned)step->kernel->local_bytes,
                                     .kernelParams = step->parameters};
}

/* A step with no function is a library's, whose kernels can only be had by capturing them. Returns
 * NULL on failure. */
static CUgraph record(const chain *c, const tl_cuda_step *step)
{
    CUstream *recorder = &c->f->recorder;
    if ((!*recorder && tl_cuda->cuStreamCreate(recorder, CU_STREAM_NON_BLOCKING)) ||
        tl_cuda->cuStreamBeginCapture(*recorder, CU_STREAM_CAPTURE_MODE_RELAXED))
        return NULL;
    tl_call call = *c->call;
    call.stream = *recorder;
    tl_status status = tl_cuda_steps_queue(c->program, &call, step, 1);
    CUgraph child = NULL;
    if (tl_cuda->cuStreamEndCapture(*recorder, &child))
        return NULL;
    if (status)
        tl_cuda->cuGraphDestroy(child);
    return status ? NULL : child;
}

/* Programmatic dependent launch. A node that is disabled would not pass on the wait for the one
 * before it, so this is for programs whose grids never change. */
static bool starts_early(const chain *c, const tl_cuda_step *step)
{
    return tl_cuda->cuGraphAddDependencies_v2 && !c->program->plan.symbol_count &&
           step > c->steps && step->kernel->awaits_earlier && step->blocks && step[-1].function &&
           step[-1].blocks;
}

static CUresult add_early_node(const chain *c, tl_cuda_step *step)
{
    CUDA_KERNEL_NODE_PARAMS node = kernel_node(step);
    CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                            .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    CUresult result = tl_cuda->cuGraphAddKernelNode(&step->node, c->f->graph, NULL, 0, &node);
    return result ? result
                  : tl_cuda->cuGraphAddDependencies_v2(c->f->graph, &step[-1].node, &step->node,
                                                       &edge, 1);
}

static CUresult add_node(const chain *c, tl_cuda_step *step)
{
    size_t is_later = step > c->steps;
    const CUgraphNode *before = is_later ? &step[-1].node : NULL;
    step->has_moved = step->is_disabled = false;
    if (starts_early(c, step))
        return add_early_node(c, step);
    if (step->function) {
        CUDA_KERNEL_NODE_PARAMS node = kernel_node(step);
        return tl_cuda->cuGraphAddKernelNode(&step->node, c->f->graph, before, is_later, &node);
    }
    CUgraph child = record(c, step);
    if (!child)
        return CUDA_ERROR_NOT_SUPPORTED;
    CUresult result =
        tl_cuda->cuGraphAddChildGraphNode(&step->node, c->f->graph, before, is_later, child);
    tl_cuda->cuGraphDestroy(child);
    return result;
}

static CUresult update_kernel_node(const chain *c, tl_cuda_step *step)
{
    CUresult result = CUDA_SUCCESS;
    if (step->is_disabled != !step->blocks) {
        step->is_disabled = !step->blocks;
        result = tl_cuda->cuGraphNodeSetEnabled(c->f->executable, step->node, !step->is_disabled);
    }
    if (result || !step->has_moved || step->is_disabled)
        return result;
    step->has_moved = false;
    CUDA_KERNEL_NODE_PARAMS node = kernel_node(step);
    return tl_cuda->cuGraphExecKernelNodeSetParams(c->f->executable, step->node, &node);
}

static CUresult update_library_node(const chain *c, tl_cuda_step *step)
{
    if (!step->has_moved)
        return CUDA_SUCCESS;
    step->has_moved = false;
    CUgraph child = record(c, step);
    if (!child)
        return CUDA_ERROR_NOT_SUPPORTED;
    CUresult result =
        tl_cuda->cuGraphExecChildGraphNodeSetParams(c->f->executable, step->node, child);
    tl_cuda->cuGraphDestroy(child);
    return result;
}

static CUresult update(const chain *c)
{
    CUresult result = CUDA_SUCCESS;
    for (tl_cuda_step *step = c->steps; !result && step < c->steps + c->count; step++)
        result = step->function ? update_kernel_node(c, step) : update_library_node(c, step);
    return result;
}

static CUresult build(const chain *c)
{
    CUgraph graph;
    CUgraphExec executable;
    CUresult result = tl_cuda->cuGraphCreate(&graph, 0);
    if (result)
        return result;
    c->f->graph = graph;
    for (int i = 0; !result && i < c->count; i++)
        result = add_node(c, &c->steps[i]);
    if (!result)
        result = tl_cuda->cuGraphInstantiate(&executable, graph, 0);
    if (result)
        return result;
    c->f->executable = executable;
    return update(c);
}

/* A launch that is under way still finishes. */
void tl_cuda_graph_free(tl_cuda_frame *f)
{
    if (f->executable)
        tl_cuda->cuGraphExecDestroy(f->executable);
    if (f->graph)
        tl_cuda->cuGraphDestroy(f->graph);
    if (f->recorder)
        tl_cuda->cuStreamDestroy(f->recorder);
    f->executable = NULL;
    f->graph = NULL;
    f->recorder = NULL;
}

tl_status tl_cuda_graph_replay(const tl_program *program, const tl_call *call, tl_cuda_frame *f)
{
    chain c = {program, call, f, f->steps + program->plan.setup_count,
               tl_program_launch_count(program)};
    /* An update fails if a library has taken to other kernels. */
    if (!f->shuns_graphs && (!f->executable || update(&c))) {
        CUstreamCaptureMode mode = tl_cuda_relax();
        tl_cuda_graph_free(f);
        f->shuns_graphs = build(&c) != CUDA_SUCCESS;
        tl_cuda_restore(mode);
    }
    if (f->shuns_graphs)
        return tl_cuda_steps_queue(program, call, c.steps, c.count);
    return TL_CUDA(cuGraphLaunch, f->executable, call->stream);
}
