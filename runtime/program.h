/* The inside of a program, and of one call to it. */
#ifndef TL_RUNTIME_PROGRAM_H
#define TL_RUNTIME_PROGRAM_H

#include "runtime/plan.h"
#include "support/vec.h"

#include <stdatomic.h>

/* A port's addresses, from `start` up to but excluding `end`. */
typedef struct tl_span {
    uintptr_t start, end;
    int port;
} tl_span;

/* What a check leaves behind, aligned as any port on a GPU. */
typedef struct tl_fault {
    _Alignas(16) uint64_t value;
} tl_fault;

/* All that a call writes besides its outputs. A program keeps as many frames as it has had calls
 * at once, on a list that only grows, so it needs no lock. */
typedef struct tl_frame {
    struct tl_frame *next;
    atomic_bool taken;
    void *stream; /* of the call that it was made for */

    int64_t *sizes;   /* one per formula */
    tl_span *spans;   /* one per output */
    void **arguments; /* of one launch */
    char *scratch;    /* CPU: for every thread */
    tl_fault *faults; /* one per check, in the host's memory */
    void **dense;     /* the interpreter: where it writes each output and fault */
    void **addresses; /* DLPack and named ports: inputs, then outputs */
    int64_t *symbols; /* DLPack: as the tensors show them */

    char *workspace; /* on the program's device */
    size_t workspace_bytes;
    struct tl_cuda_frame *cuda;
    struct tl_slot *slots; /* of a flow */
    int64_t *flow_symbols;
} tl_frame;

struct tl_program {
    tl_plan plan;
    const int64_t *sizes; /* the formulas' values, if there are no symbols */
    void **constants;
    int most_arguments;
    size_t scratch_bytes; /* per thread */
    int scratch_count;    /* the threads that can take part in a launch */
    bool holds_pool;
    bool runs_on_pool; /* a launch besides those of the setup may need it */

    tl_program **stages;
    const struct tl_direct *direct;
    _Atomic(tl_frame *) frames;
    struct tl_cuda_module *cuda;
    int gpu; /* its ordinal */
    void *constant_block, *setup_block;
    TL_VEC(tl_mapping *) files; /* whose constants are read in place */
    tl_arena arena;             /* the tables */
};

typedef struct tl_call {
    const void *const *inputs;
    void *const *outputs;
    const int64_t *symbols;
    void *stream;
    const int64_t *sizes;
    char *workspace;            /* the host's or NULL, until the device has chosen one */
    size_t workspace_bytes;     /* of the host's */
    tl_launch_profile *profile; /* if not NULL, receives the time of each launch */
    tl_communicator *communicator;
    tl_fault *faults;              /* one per check, on the program's device */
    const tl_run_options *options; /* for the host's functions; may be NULL */
} tl_call;

/* The host's part of a call. */
static inline tl_call tl_call_of(const void *const *inputs, void *const *outputs,
                                 const tl_run_options *options)
{
    return (tl_call){inputs,
                     outputs,
                     options->symbols,
                     options->stream,
                     .workspace = options->workspace,
                     .workspace_bytes = options->workspace_bytes,
                     .communicator = options->communicator,
                     .options = options};
}

/* Where ports are numbered together, the inputs come first. */
static inline const tl_plan_port *tl_port_facts(const tl_plan *plan, int port)
{
    return port < plan->input_count ? &plan->inputs[port]
                                    : &plan->outputs[port - plan->input_count];
}

/* Three arguments, for TL_PORT in a format. */
#define TL_PORT "%s %d (%s)"
#define TL_PORT_WORDS(plan, port)                                                                  \
    (port) < (plan)->input_count ? "input" : "output",                                             \
        (port) < (plan)->input_count ? (port) : (port) - (plan)->input_count,                      \
        tl_port_facts(plan, port)->name

/* What a pointer to it must be a multiple of. */
size_t tl_port_alignment(const tl_plan *plan, int port);

static inline size_t tl_port_bytes(const tl_plan *plan, const tl_call *call, int port)
{
    return (size_t)call->sizes[tl_port_facts(plan, port)->bytes];
}

static inline void tl_gather_arguments(const tl_program *program, const tl_call *call,
                                       const tl_plan_launch *launch, void **arguments)
{
    for (int i = 0, count = launch->argument_count; i < count; i++) {
        int which = launch->arguments[i].which;
        switch (launch->arguments[i].home) {
        case TL_HOME_INPUT: arguments[i] = (void *)call->inputs[which]; break;
        case TL_HOME_OUTPUT: arguments[i] = call->outputs[which]; break;
        case TL_HOME_CONSTANT: arguments[i] = program->constants[which]; break;
        case TL_HOME_WORKSPACE: arguments[i] = call->workspace + call->sizes[which]; break;
        case TL_HOME_FAULT: arguments[i] = &call->faults[which]; break;
        }
    }
    if (launch->has_offset) {
        void **result = &arguments[launch->argument_count - 1];
        *result = (char *)*result + call->sizes[launch->offset];
    }
}

/* ---- program.c ---- */

void tl_port_fill(const tl_plan_port *facts, const int64_t *sizes, tl_port *port);

/* ---- profile.c ---- */

/* Runs the launches of a call that has a profile. */
tl_status tl_cpu_time_launches(const tl_program *program, const tl_call *call, tl_frame *frame);

/* Runs one of a program's stages, and adds its figures to the whole program's profile. */
tl_status tl_profile_stage(const tl_program *program, int which, tl_call *call, tl_frame *frame,
                           tl_launch_profile *sums);

/* ---- sizes.c ---- */

/* For an op of two rows. False on overflow. */
bool tl_formula_apply(tl_formula_op op, int64_t a, int64_t b, int64_t *result);
/* Fills one size per formula; an overflow is an error. */
tl_status tl_sizes_evaluate(const tl_plan *plan, const int64_t *symbols, int64_t *sizes);
/* The same for symbols from the host, which must be in range and meet the requirements. */
tl_status tl_sizes_check(const tl_plan *plan, const int64_t *symbols, int64_t *sizes);

/* ---- faults.c ---- */

/* The failure that the first fault stands for, if there is one. */
tl_status tl_faults_status(const tl_plan *plan, const tl_fault *faults);

/* ---- ports.c ---- */

/* Checks the host's pointers, its workspace among them. `spans` has room for one per output. */
tl_status tl_ports_check(const tl_plan *plan, const tl_call *call, tl_span *spans);

/* ---- strides.c ---- */

/* How many elements lie before the one at position 0, which negative strides make more than none.
 */
int64_t tl_port_origin(const tl_port *port);
/* Refuses an output whose elements may overlap. */
tl_status tl_strides_check(const tl_plan *plan, const int64_t *sizes);
/* Runs the interpreter. `outputs` has room for one pointer per output and check. */
tl_status tl_reference_run(const tl_plan *plan, const tl_call *call, void **outputs);

/* ---- collectives.c ---- */

/* For a call with a communicator, once nothing is left to check or to allocate. Fails on every rank
 * if one has failed, or if their collectives differ. */
tl_status tl_ranks_begin_run(const tl_program *program, const tl_call *call);
/* The last step of every call, even one that was refused: the other ranks hear of its failure, and
 * it of theirs. `c` may be NULL. */
tl_status tl_ranks_end_run(tl_communicator *c, tl_status status);
/* Does one of the plan's collectives, or on a GPU queues it. */
tl_status tl_collective_run(const tl_plan *plan, const tl_call *call, int which, const void *from,
                            void *to);

/* ---- constants.c ---- */

/* Allocates and fills the constants, running the setup launches on the way. Raises on failure. */
void tl_constants_load(tl_program *program, const tl_plan_constant *given, const tl_call *setup);

/* ---- device.c ---- */

/* tl_device_write and tl_device_read for tenlo's own use: a fault of the host's runs stays pending.
 */
tl_status tl_device_copy(tl_device device, void *to, const void *from, size_t bytes,
                         bool to_device);

/* ---- flow.c ---- */

/* The memory of a tensor that passes between stages. */
typedef struct tl_slot {
    void *data;  /* its own, or that of the tensor that it stands for */
    void *owned; /* on the program's device */
    size_t capacity;
    int64_t row, rows; /* of a loop's stack: the next to be written, and how many to expect */
    int64_t row_dims[TL_MAX_RANK];
} tl_slot;

/* For a call whose sizes have been checked. It returns once all its work is done. */
tl_status tl_flow_run(const tl_program *program, const tl_call *call, tl_frame *frame);

/* ---- frame.c ---- */

tl_status tl_frame_take(const tl_program *program, void *stream, tl_frame **frame);
void tl_frame_return(tl_frame *frame);

/* ---- run.c ---- */

/* The way through a call that serves every program. */
tl_status tl_run_in_frame(const tl_program *program, const void *const *inputs,
                          void *const *outputs);
/* The same, for a call of which the host's part is filled in. */
tl_status tl_run_call(const tl_program *program, tl_call *call);
/* The same in a frame that is taken. If the call has sizes, they have been checked.
 * tl_ranks_end_run must follow. */
tl_status tl_run_call_in(const tl_program *program, tl_call *call, tl_frame *frame);
/* Runs the launches from `first` up to but excluding `last`. */
tl_status tl_cpu_launch(const tl_program *program, const tl_call *call, tl_frame *frame, int first,
                        int last);

#endif
