/* The rules of the built-in ops. A rule says what one element is, or how the op follows from
 * simpler ones, and never how to loop. Pointwise rules are listed in pointwise.c, and the others
 * in ../rules.c. */
#ifndef TL_LOWERING_RULES_RULE_H
#define TL_LOWERING_RULES_RULE_H

#include "frontend/dsl/context.h"
#include "frontend/dsl/op.h"
#include "ir/target/target.h"

#include <tenlo/ops.h>

/* A CALL taken apart. frontend/dsl/ops.def lists each op's inputs and attributes. */
typedef struct tl_call {
    tl_op op;
    tl_type type;
    tl_list dims, inputs, attributes;
    const tl_target *target; /* NULL for the interpreter */
} tl_call;

/* The result's element at a position. The caller narrows it to the result's type. */
typedef tl_node *tl_element_rule(tl_ir *ir, const tl_call *call, tl_list at);

/* The result in terms of other ops, or NULL to leave it to the op's element rule. The builders of
 * tenlo/ops.h serve here, and raise if they fail. */
typedef tl_node *tl_composite_rule(tl_context *cx, const tl_call *call);

static inline int64_t tl_integer_attribute(const tl_call *call, int which)
{
    return call->attributes.at[which]->arg;
}

/* A tensor in the type in which arithmetic on it is done. */
static inline tl_node *tl_widen_tensor(tl_context *cx, tl_node *x)
{
    return tl_cast(cx, x, (tl_dtype)tl_wide_type(x->type));
}

/* ---- pointwise.c ---- */

/* A pointwise op on scalars: its operands, then its attributes. */
tl_node *tl_lower_scalar_op(tl_ir *ir, tl_op op, tl_type type, tl_list sources);
tl_element_rule tl_rule_pointwise;

/* ---- views.c ---- */

/* The element of x that broadcasts to a position. */
tl_node *tl_read_broadcast(tl_ir *ir, tl_node *x, tl_list at);
/* The element of x at a position, or `outside` if that is not in x. */
tl_node *tl_read_padded(tl_ir *ir, tl_node *x, tl_list at, tl_node *outside);
tl_element_rule tl_rule_reshape, tl_rule_permute, tl_rule_expand, tl_rule_slice, tl_rule_concat,
    tl_rule_pad, tl_rule_gather;

/* ---- bitcast.c ---- */

tl_element_rule tl_rule_bitcast;

/* ---- reductions.c ---- */

/* Fresh ranges for a fold, named r, s, t and so on. */
tl_list tl_fold_ranges(tl_ir *ir, tl_list extents);
tl_element_rule tl_rule_reduce, tl_rule_arg_extreme;
tl_composite_rule tl_rule_mean, tl_rule_softmax, tl_rule_log_softmax, tl_rule_layer_norm,
    tl_rule_rms_norm, tl_rule_batch_norm;

/* A scalar, or one value per channel, made to broadcast against a tensor of the given rank. */
tl_node *tl_along_channels(tl_context *cx, tl_node *values, int rank);

/* The combiner of argmax or argmin, whose state is a value and its position. */
tl_node *tl_arg_combiner(tl_ir *ir, tl_op op, tl_type type, tl_type position_type);

/* ---- scan.c ---- */

tl_composite_rule tl_rule_scan;

/* The scan of a tensor along an axis, one element after another. */
tl_node *tl_serial_scan(tl_ir *ir, tl_reducer reducer, tl_node *x, int axis);

/* ---- order.c ---- */

tl_composite_rule tl_rule_argtopk;

/* ---- contractions.c ---- */

tl_element_rule tl_rule_matmul, tl_rule_einsum;
tl_composite_rule tl_rule_addmm, tl_rule_einsum_pairs;

/* ---- windows.c ---- */

tl_element_rule tl_rule_grouped_conv, tl_rule_max_pool, tl_rule_avg_pool, tl_rule_adaptive_avg_pool;
tl_composite_rule tl_rule_conv;

#endif
