/* Reverse-mode differentiation, as a rewrite of the op graph that leaves the forward part as it is.
 *
 * The *adjoint* of a value is the gradient of the result with respect to it. A tensor's adjoint is
 * the sum of its *shares*, one for each place where it is read. The adjoint of a scalar always has
 * the wide type. What is built here can be differentiated again. */
#ifndef TL_LOWERING_GRADIENT_GRADIENT_H
#define TL_LOWERING_GRADIENT_GRADIENT_H

#include "lowering/rules/rule.h"
#include "lowering/shorthand.h"

/* The name of the tensors that are built here. */
#define TL_ADJOINT "grad"

typedef struct tl_backward {
    tl_context *cx;
    tl_ir *ir;
    tl_list xs;
    tl_map varying; /* its keys are the tensors and scalars through which a gradient reaches xs */
    tl_map shares;  /* from a tensor to a tl_nodes */
} tl_backward;

static inline bool tl_varies(const tl_backward *b, const tl_node *node)
{
    return tl_map_get(&b->varying, node) != NULL;
}

static inline tl_node *zero_unless(tl_ir *ir, tl_node *condition, tl_node *x)
{
    return tl_ir_select(ir, condition, x, like(ir, x, 0));
}

static inline tl_node *equals(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_EQ, a, b);
}

/* The READ that a factor is, but for a cast; or NULL. */
static inline tl_node *tl_read_in(tl_node *factor)
{
    tl_node *inner = factor->op == TL_IR_CAST ? tl_operand(factor) : factor;
    return inner->op == TL_IR_READ ? inner : NULL;
}

/* Whether x decided a maximum or a minimum, which NaN always does. */
static inline tl_node *attains(tl_ir *ir, tl_node *x, tl_node *extreme)
{
    return either(ir, equals(ir, x, extreme), is_nan(ir, x));
}

/* ---- sweep.c ---- */

/* Gives its shares to each tensor between y and the xs. The seed is the adjoint of y. */
void tl_sweep_back(tl_backward *b, tl_node *y, tl_node *seed);

/* ---- shares.c ---- */

/* A share has the tensor's shape, and any type of float. */
void tl_add_share(tl_backward *b, tl_node *tensor, tl_node *share);
/* The sum of the shares so far, in the tensor's type. NULL if there are none. */
tl_node *tl_adjoint_of(tl_backward *b, tl_node *tensor);
tl_node *tl_filled(tl_ir *ir, tl_list dims, tl_node *value);

/* ---- definitions.c ---- */

/* A tensor with the same value that is nearer to index expressions, or NULL if the op is
 * differentiated as it stands. */
tl_node *tl_simpler_form(const tl_backward *b, tl_node *call);
/* A CALL or a COMPUTE as a COMPUTE, whose one fold, if it has any, is tl_root_fold. */
tl_node *tl_definition_of(tl_ir *ir, tl_node *tensor);
/* The PICK that is a whole element, but for a cast; or NULL. */
tl_node *tl_root_fold(tl_node *element);

/* ---- elements.c ---- */

/* Notes which scalars of a definition vary, once that is known of the tensors that it reads. */
void tl_mark_varying(tl_backward *b, tl_node *definition);
void tl_share_among_reads(tl_backward *b, tl_node *tensor, tl_node *definition, tl_node *adjoint);

/* ---- derivatives.c ---- */

/* What source `which` of a pointwise scalar gets of its adjoint g, or NULL for nothing. `value` is
 * the scalar, or a cheaper way to get it. */
tl_node *tl_chain_rule(tl_context *cx, tl_node *scalar, int which, tl_node *value, tl_node *g);

/* ---- folds.c ---- */

/* The adjoint of the element of a definition's root fold, given that of the fold. */
tl_node *tl_fold_adjoint(tl_ir *ir, tl_node *tensor, tl_node *definition, tl_node *g);

/* ---- reads.c ---- */

/* The share of the tensor that is read, where the read has the adjoint g at each value of the
 * ranges. */
tl_node *tl_read_adjoint(tl_ir *ir, tl_list ranges, tl_node *read, tl_node *g);

/* ---- phases.c ---- */

/* The same sum, which depends on the ranges `at`, without remainders of those inside its fold. */
tl_node *tl_sum_by_phases(tl_ir *ir, tl_list at, tl_node *sum);

/* ---- calls.c ---- */

/* The share of an op's first input. */
typedef tl_node *tl_call_adjoint(tl_context *cx, tl_node *call, tl_node *adjoint);
/* NULL for most ops, since their rules say all that is needed. */
tl_call_adjoint *tl_own_adjoint(const tl_node *call);

/* ---- scatters.c ---- */

/* What an UPDATE writes or merges, as a tensor over its ranges. */
tl_node *tl_scattered_values(tl_ir *ir, tl_node *update);
void tl_share_in_scatter(tl_backward *b, tl_node *update, tl_node *adjoint);

#endif
