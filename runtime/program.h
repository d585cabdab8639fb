/* The inside of a program, and of one call to it. */
#ifndef TL_RUNTIME_PROGRAM_H
#define TL_RUNTIME_PROGRAM_H

#include "runtime/plan.h"
#include "support/arena.h"

#include <stdatomic.h>

/* What a call checks of each port's pointer. */
typedef struct tl_port_rule {
    tl_size bytes;
    unsigned misalignment; /* the bits that must be clear */
} tl_port_rule;

/* The addresses from `start` up to but excluding `end`. */
typedef struct tl_span {
    uintptr_t start, end;
} tl_span;

/* All that a call writes besides its outputs. A program keeps as many frames as it has had calls
 * at once, on a list that only grows, so it needs no lock. */
typedef struct tl_frame {
    struct tl_frame *next;
    atomic_bool taken;
    void *stream; /* of the call that it was made for */

    int64_t *sizes;    /* one per formula */
    tl_span *spans;    /* one per output */
    void **arguments;  /* of one launch */
    void **parameters; /* CUDA: the addresses of the arguments and of the symbols */
    void **ports;      /* CUDA: inputs, then outputs, as the kernels get them */
    char *scratch;     /* CPU: for every thread */

    char *workspace; /* on the program's device */
    size_t workspace_bytes;
    void *last_use; /* CUDA: an event that follows the workspace's last use */
} tl_frame;

struct tl_program {
    tl_plan plan;
    const int64_t *sizes;      /* the formulas' values, if there are no symbols */
    const tl_port_rule *rules; /* inputs, then outputs */
    void **constants;
    int most_arguments;
    size_t scratch_bytes; /* per thread */
    int scratch_count;    /* the threads that can take part in a launch */
    bool uses_pool;
    bool fits_stack; /* a call needs no frame */

    _Atomic(tl_frame *) frames;
    struct tl_cuda_module *cuda;
    void *constant_block, *setup_block;
    tl_arena arena; /* the tables */
};

typedef struct tl_call {
    const void *const *inputs;
    void *const *outputs;
    const int64_t *symbols;
    void *stream;
    const int64_t *sizes;
    char *workspace;
} tl_call;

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
        }
    }
}

/* ---- sizes.c ---- */

/* Fills one size per formula; an overflow is an error. */
tl_status tl_sizes_evaluate(const tl_plan *plan, const int64_t *symbols, int64_t *sizes);
/* The same for symbols from the host, which must be in range and meet the requirements. */
tl_status tl_sizes_check(const tl_plan *plan, const int64_t *symbols, int64_t *sizes);

/* ---- frame.c ---- */

tl_status tl_frame_take(const tl_program *program, void *stream, tl_frame **frame);
void tl_frame_return(tl_frame *frame);

/* ---- run.c ---- */

bool tl_fits_stack(const tl_program *program);
/* Runs the launches from `first` up to but excluding `last`. */
void tl_cpu_launch(const tl_program *program, const tl_call *call, tl_frame *frame, int first,
                   int last);

#endif
