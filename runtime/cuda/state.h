/* What a CUDA program and its frames hold. These functions need the program's context to be
 * current. */
#ifndef TL_RUNTIME_CUDA_STATE_H
#define TL_RUNTIME_CUDA_STATE_H

#include "runtime/cuda.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/cublaslt.h"

struct tl_cuda_module {
    CUcontext context;
    CUmodule module;
    tl_cublaslt *library;
    void *zeros;            /* TL_GPU_ALIGNMENT bytes, for tensor maps that would be empty */
    CUfunction functions[]; /* one per kernel */
};

/* What of a tensor map depends on the call. */
typedef struct tl_cuda_view {
    char *start;
    cuuint64_t sizes[TL_TENSOR_MAP_RANK], strides[TL_TENSOR_MAP_RANK];
} tl_cuda_view;

typedef struct tl_cuda_map {
    CUtensorMap encoded;
    tl_cuda_view view;
} tl_cuda_map;

/* A launch, with the parameters that it last had. */
typedef struct tl_cuda_step {
    const tl_plan_launch *launch;
    const tl_plan_kernel *kernel;
    CUfunction function;
    unsigned blocks; /* may be zero */
    void **arguments;
    tl_cuda_map *maps;
    void **parameters; /* the addresses of the arguments, the symbols and the maps */

    CUgraphNode node;
    bool has_moved; /* since the node was given its parameters */
    bool is_disabled;
} tl_cuda_step;

/* A frame remembers its last call, so that the next pays only for what has changed. */
typedef struct tl_cuda_frame {
    int64_t *symbols;
    void **given;        /* the host's inputs, its outputs, and its workspace or NULL */
    size_t given_bytes;  /* of that workspace */
    void **on_device;    /* for each, the last pointer that was found to be device memory */
    bool is_checked;     /* the symbols and the given pointers have passed every check */
    size_t needed_bytes; /* a workspace unless one is given, then the staged ports */
    bool stages_ports;

    char *memory;  /* that holds those bytes */
    void **ports;  /* as the kernels get them */
    bool is_bound; /* the steps follow from all of the above */
    tl_cuda_step *steps;

    CUgraph graph;
    CUgraphExec executable;
    CUstream recorder; /* captures the calls to a library */
    bool shuns_graphs;

    CUevent last_use; /* of the frame's own workspace */
    struct tl_cuda_lease *leases;
    struct tl_cuda_watch *watches, *watch; /* if the program has checks: all, and the last call's */
    tl_arena arena;
} tl_cuda_frame;

/* ---- frame.c ---- */

/* Sets frame->cuda, unless it is set. */
tl_status tl_cuda_frame_open(const tl_program *program, tl_frame *frame);
/* For a frame whose work has finished. */
void tl_cuda_frame_close(tl_frame *frame);

/* ---- faults.c ---- */

/* For a program with checks: the place on the GPU for the faults of a run on that stream. */
tl_status tl_cuda_faults_open(const tl_program *program, tl_frame *frame, CUstream stream,
                              bool is_captured, tl_fault **faults);
/* Has the next wait for a stream read them, now that a run is queued there. */
void tl_cuda_faults_expect(tl_cuda_frame *f, CUstream stream);
/* For a frame whose work has finished. A fault that nobody has heard of stays pending. */
void tl_cuda_faults_close(tl_cuda_frame *f);

/* ---- launch.c ---- */

/* Adds the kernel to the last error. */
tl_status tl_cuda_blame(tl_status status, const tl_plan_kernel *kernel);

/* Brings a step up to date with a call. `gathered` has room for its arguments. */
tl_status tl_cuda_step_bind(const tl_program *program, const tl_call *call, tl_cuda_step *step,
                            void **gathered);
/* Queues bound steps one by one, and times them if the call has a profile. */
tl_status tl_cuda_steps_queue(const tl_program *program, const tl_call *call,
                              const tl_cuda_step *steps, int count);

/* ---- tensor_map.c ---- */

/* Encodes a map of the tensor at `argument`, unless it is as it was. */
tl_status tl_cuda_map_bind(const tl_program *program, const tl_call *call,
                           const tl_plan_tensor_map *facts, char *argument, tl_cuda_map *map);

/* ---- graph.c ---- */

/* Queues the bound steps of a run as one graph, or one by one if the driver will not have it. */
tl_status tl_cuda_graph_replay(const tl_program *program, const tl_call *call, tl_cuda_frame *f);
void tl_cuda_graph_free(tl_cuda_frame *f);

/* ---- workspace.c ---- */

/* Makes the frame's own workspace large enough, and ready for what the stream is given next. If
 * that succeeds, tl_cuda_workspace_release must follow that work. */
tl_status tl_cuda_workspace_acquire(tl_frame *frame, size_t bytes, CUstream stream);
CUresult tl_cuda_workspace_release(tl_frame *frame, CUstream stream);

/* A workspace that belongs to the graph that a stream is capturing, as long as that lives. */
tl_status tl_cuda_workspace_lease(tl_frame *frame, size_t bytes, CUstream stream, char **memory);

void tl_cuda_workspaces_free(tl_frame *frame);

#endif
