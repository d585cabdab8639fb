/* Control flow between kernels. A program with loops, branches or computed sizes has no launches of
 * its own. Its straight runs of kernels are programs in their own right, the stages, and its steps
 * call those.
 *
 * Tensors pass between steps in slots: first the inputs, then the outputs, then the flow's own.
 * Likewise the host's symbols come before those that steps set. */
#ifndef TL_RUNTIME_FLOW_H
#define TL_RUNTIME_FLOW_H

enum { TL_NO_SLOT = -1 };

/* A run of the flow's `numbers`. */
typedef struct tl_flow_list {
    int first, count;
} tl_flow_list;

typedef enum tl_flow_op {
    TL_FLOW_RUN,  /* the stage `operand`, on the slots `from` and `to`, with the symbols `with` */
    TL_FLOW_SIZE, /* `symbol` takes the i64 in the slot `operand` */
    /* The steps up to `end`, as often as the i64 in `operand` says, or until they leave false in
     * `condition`. `symbol` counts them. The state `with` starts as `from`, and after each
     * iteration takes the first slots of `to`. The rest of those get a new row in each. */
    TL_FLOW_LOOP,
    TL_FLOW_BRANCH /* by the bool in `operand`: the steps up to `middle`, or the rest up to `end` */
} tl_flow_op;

typedef struct tl_flow_step {
    tl_flow_op op;
    int operand, symbol, condition;
    tl_flow_list from, to, with;
    int middle, end; /* `end` is the next step that is not inside this one */
} tl_flow_step;

typedef struct tl_flow {
    int slot_count, symbol_count, step_count, number_count;
    const tl_flow_step *steps;
    const int *numbers;
} tl_flow;

#endif
