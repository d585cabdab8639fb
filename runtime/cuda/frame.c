/* The CUDA part of a frame, which its first call makes. */
#include "runtime/cuda/state.h"

#include <stdalign.h>

typedef struct opening {
    const tl_program *program;
    tl_arena arena;
    tl_cuda_frame *made;
} opening;

static tl_cuda_map *new_maps(tl_arena *arena, int count)
{
    if (!count)
        return NULL;
    char *block = tl_alloc(arena, (size_t)count + 1, sizeof(tl_cuda_map));
    return (tl_cuda_map *)(block + -(uintptr_t)block % alignof(tl_cuda_map));
}

static tl_cuda_step new_step(opening *o, const tl_plan_launch *launch)
{
    const tl_plan *plan = &o->program->plan;
    const tl_plan_kernel *kernel = &plan->kernels[launch->kernel];
    int parameter_count = launch->argument_count + plan->symbol_count + kernel->tensor_map_count;
    tl_cuda_step step = {.launch = launch,
                         .kernel = kernel,
                         .function = o->program->cuda->functions[launch->kernel],
                         .arguments = TL_NEW(&o->arena, void *, launch->argument_count),
                         .maps = new_maps(&o->arena, kernel->tensor_map_count),
                         .parameters = TL_NEW(&o->arena, void *, parameter_count)};
    void **next = step.parameters;
    for (int i = 0; i < launch->argument_count; i++)
        *next++ = &step.arguments[i];
    for (int i = 0; i < plan->symbol_count; i++)
        *next++ = &o->made->symbols[i];
    for (int i = 0; i < kernel->tensor_map_count; i++)
        *next++ = &step.maps[i].encoded;
    return step;
}

static void make_frame(void *state)
{
    opening *o = state;
    const tl_plan *plan = &o->program->plan;
    int ports = plan->input_count + plan->output_count;
    o->made = TL_NEW(&o->arena, tl_cuda_frame, 1);
    o->made->symbols = TL_NEW(&o->arena, int64_t, plan->symbol_count);
    o->made->given = TL_NEW(&o->arena, void *, ports + 1);
    o->made->on_device = TL_NEW(&o->arena, void *, ports + 1);
    o->made->ports = TL_NEW(&o->arena, void *, ports);
    o->made->steps = TL_NEW(&o->arena, tl_cuda_step, plan->launch_count);
    for (int i = 0; i < plan->launch_count; i++)
        o->made->steps[i] = new_step(o, &plan->launches[i]);
}

tl_status tl_cuda_frame_open(const tl_program *program, tl_frame *frame)
{
    if (frame->cuda)
        return TL_OK;
    opening o = {.program = program};
    tl_status status = tl_protect(&o.arena, make_frame, &o);
    if (status) {
        tl_arena_free(&o.arena);
        return status;
    }
    frame->cuda = o.made;
    frame->cuda->arena = o.arena;
    return TL_OK;
}

void tl_cuda_frame_close(tl_frame *frame)
{
    if (!frame->cuda)
        return;
    tl_cuda_faults_close(frame->cuda);
    tl_cuda_graph_free(frame->cuda);
    tl_cuda_workspaces_free(frame);
    tl_arena arena = frame->cuda->arena;
    tl_arena_free(&arena);
    frame->cuda = NULL;
}
