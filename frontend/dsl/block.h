/* Control flow as the builders record it. A context is a block, and so is each body.
 *
 * A control stands beside the graph. The graph sees only what it defines: VARIABLEs, and SYMBOLs
 * that the host does not give. A body reads nothing else but constants and symbols. */
#ifndef TL_FRONTEND_DSL_BLOCK_H
#define TL_FRONTEND_DSL_BLOCK_H

#include "ir/core/node.h"
#include "support/limits.h"

typedef TL_VEC(const char *) tl_strings;

/* Something about a run's data that must hold. See frontend/dsl/checks.h. */
typedef struct tl_check {
    tl_node *fault;             /* a u64 tensor of rank 0, which is 0 if the check holds */
    tl_status status;           /* of a run in which it does not */
    const char *before, *after; /* the message, on either side of the fault's value */
    bool is_signed;             /* that value is printed as an i64 */
    bool is_for_libraries;      /* only libraries and `check_bound_inputs` make it */
} tl_check;

typedef TL_VEC(tl_check) tl_checks;
typedef TL_VEC(struct tl_control *) tl_controls;

typedef struct tl_block {
    tl_nodes results;
    tl_controls controls; /* each after those that it depends on */
    tl_checks checks;
    tl_nodes requirements;
    tl_strings requirement_messages;
    tl_nodes arguments, captures; /* tensors from outside, and the VARIABLEs that stand for them */
} tl_block;

typedef enum tl_control_kind {
    TL_CONTROL_SIZE,
    TL_CONTROL_LOOP,
    TL_CONTROL_BRANCH
} tl_control_kind;

typedef struct tl_control {
    tl_control_kind kind;
    tl_node *operand; /* a tensor of rank 0: the size, the count or the condition */
    tl_node *symbol;  /* the size; or the iteration's number, and afterwards how many there were */
    tl_nodes results; /* VARIABLEs */
    /* A branch has two, the first for true. A loop's gives the next state, what is stacked, and
     * then whether to go on, if it tells. */
    tl_block bodies[2];
    tl_nodes initial, state; /* of a loop: tensors, and the body's VARIABLEs */
} tl_control;

static inline int tl_body_count(const tl_control *control)
{
    return control->kind == TL_CONTROL_BRANCH ? 2 : control->kind == TL_CONTROL_LOOP;
}

static inline bool tl_is_computed_symbol(const tl_node *node)
{
    return node->op == TL_IR_SYMBOL && node->arg >= TL_MOST_SYMBOLS;
}

/* The number of the last computed symbol in an extent, or 0 if it has none. */
int64_t tl_last_computed_symbol(tl_ir *ir, tl_node *extent);

/* The tensors that a block computes, for itself and for its controls, as a TUPLE; and back. */
tl_node *tl_block_roots(tl_ir *ir, const tl_block *block);
void tl_set_block_roots(tl_ir *ir, const tl_block *block, const tl_node *roots);

#endif
