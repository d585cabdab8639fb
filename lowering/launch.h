/* A program between fusion and code generation: kernels, and the order in which they run. */
#ifndef TL_LOWERING_LAUNCH_H
#define TL_LOWERING_LAUNCH_H

#include "ir/core/node.h"

/* One run of a kernel. An argument is an INPUT, a CONSTANT, or a BUFFER whose space says where it
 * lives: TL_SPACE_OUTPUT for the program's output number `arg`, TL_SPACE_SCRATCH for the workspace,
 * and TL_SPACE_CONSTANT for what is computed once, before the first run. */
typedef struct tl_launch {
    int kernel;
    tl_list arguments; /* results last */
    bool is_setup;
    tl_node *result_offset; /* NULL, or how many elements into its one result it starts */
    tl_list parts;          /* the tensors that were fused into it, for their origins */
} tl_launch;

/* Launches that differ only in their arguments share a kernel. */
typedef struct tl_kernel {
    const char *name;   /* a C identifier */
    const char *ops;    /* what was fused into it, for people */
    tl_list parameters; /* BUFFERs, results last */
    tl_node *body;      /* as fusion.h says, then a NEST, then a KERNEL; or always a COLLECTIVE */
    bool streams;       /* it computes a large matrix again, so its rows are taken to be many */
    bool fills_part;    /* of each row of its result, and must leave the rest alone */
    /* NULL, or an index over symbols that is 1 if the kernel is to run, and 0 if not. Its own
     * symbols may count on that: see lowering/graph/sizes.h. */
    tl_node *applies;
    const char *is_variant_for; /* NULL, or the sizes at which it replaces the launch before it */
    /* NULL, or for each parameter NULL or an output with gaps: see lowering/graph/strides.h. */
    const struct tl_strided_port *const *strided;
    const struct tl_library_call *call; /* if not NULL, it stands in for the body, a COMPUTE */
} tl_kernel;

static inline tl_list tl_results_of(const tl_kernel *kernel)
{
    int first = kernel->parameters.count;
    while (first > 0 && kernel->parameters.at[first - 1]->kind == TL_SPACE_OUTPUT)
        first--;
    return tl_list_from(kernel->parameters, first);
}

static inline bool tl_is_collective(const tl_kernel *kernel)
{
    return kernel->body->op == TL_IR_COLLECTIVE;
}

/* Or else a library does its work. */
static inline bool tl_has_code(const tl_kernel *kernel)
{
    return !kernel->call && !tl_is_collective(kernel);
}

/* Why fusion stores an intermediate tensor, for people. */
typedef struct tl_storage_reason {
    tl_node *buffer;
    const char *because;
} tl_storage_reason;

typedef struct tl_launches {
    TL_VEC(tl_kernel) kernels;
    TL_VEC(tl_launch) order;
    TL_VEC(tl_storage_reason) reasons; /* until the kernels are scheduled */
} tl_launches;

#endif
