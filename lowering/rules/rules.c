/* Composite ops are decomposed on the way down the graph. On the way up, each op that is left
 * becomes a COMPUTE of its rule's element. */
#include "lowering/rules/rules.h"

#include "ir/core/walk.h"
#include "lowering/rules/rule.h"

/* An op with no row is pointwise. */
static const struct {
    tl_element_rule *element;
    tl_composite_rule *composite;
} rules[TL_OP_COUNT] = {
    [TL_OP_RESHAPE] = {.element = tl_rule_reshape},
    [TL_OP_FLATTEN] = {.element = tl_rule_reshape},
    [TL_OP_UNSQUEEZE] = {.element = tl_rule_reshape},
    [TL_OP_SQUEEZE] = {.element = tl_rule_reshape},
    [TL_OP_TRANSPOSE] = {.element = tl_rule_permute},
    [TL_OP_PERMUTE] = {.element = tl_rule_permute},
    [TL_OP_EXPAND] = {.element = tl_rule_expand},
    [TL_OP_SLICE] = {.element = tl_rule_slice},
    [TL_OP_CHUNK] = {.element = tl_rule_slice},
    [TL_OP_CONCAT] = {.element = tl_rule_concat},
    [TL_OP_PAD] = {.element = tl_rule_pad},
    [TL_OP_GATHER] = {.element = tl_rule_gather},
    [TL_OP_BITCAST] = {.element = tl_rule_bitcast},

    [TL_OP_SUM] = {.element = tl_rule_reduce},
    [TL_OP_PROD] = {.element = tl_rule_reduce},
    [TL_OP_MAX] = {.element = tl_rule_reduce},
    [TL_OP_MIN] = {.element = tl_rule_reduce},
    [TL_OP_ARGMAX] = {.element = tl_rule_arg_extreme},
    [TL_OP_ARGMIN] = {.element = tl_rule_arg_extreme},
    [TL_OP_ARGTOPK] = {.composite = tl_rule_argtopk},
    [TL_OP_SCAN] = {.composite = tl_rule_scan},
    [TL_OP_MEAN] = {.composite = tl_rule_mean},
    [TL_OP_SOFTMAX] = {.composite = tl_rule_softmax},
    [TL_OP_LOG_SOFTMAX] = {.composite = tl_rule_log_softmax},
    [TL_OP_LAYER_NORM] = {.composite = tl_rule_layer_norm},
    [TL_OP_RMS_NORM] = {.composite = tl_rule_rms_norm},
    [TL_OP_BATCH_NORM] = {.composite = tl_rule_batch_norm},

    [TL_OP_MATMUL] = {.element = tl_rule_matmul},
    [TL_OP_ADDMM] = {.composite = tl_rule_addmm},
    [TL_OP_EINSUM] = {.element = tl_rule_einsum, .composite = tl_rule_einsum_pairs},

    [TL_OP_CONV] = {.composite = tl_rule_conv},
    [TL_OP_GROUPED_CONV] = {.element = tl_rule_grouped_conv},
    [TL_OP_MAX_POOL] = {.element = tl_rule_max_pool},
    [TL_OP_AVG_POOL] = {.element = tl_rule_avg_pool},
    [TL_OP_ADAPTIVE_AVG_POOL] = {.element = tl_rule_adaptive_avg_pool},
};

static tl_call call_of(const tl_node *node, const tl_target *target)
{
    return (tl_call){(tl_op)node->arg,         node->type, tl_dims(node), tl_call_inputs(node),
                     tl_call_attributes(node), target};
}

tl_node *tl_decompose(tl_context *cx, const tl_node *node, const tl_target *target)
{
    if (node->arg >= TL_OP_COUNT)
        return cx->definitions.at[node->arg - TL_OP_COUNT];
    tl_call call = call_of(node, target);
    if (call.op == TL_OP_BY_DEVICE)
        return call.inputs.at[target && target->is_gpu];
    return rules[call.op].composite ? rules[call.op].composite(cx, &call) : NULL;
}

tl_node *tl_element_by_rule(tl_ir *ir, const tl_node *node, tl_list at)
{
    tl_call call = call_of(node, NULL);
    return rules[call.op].element ? rules[call.op].element(ir, &call, at) : NULL;
}

typedef struct lowering {
    tl_context *cx;
    tl_graph graph;
    const tl_target *target;
} lowering;

static tl_node *decompose(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    const lowering *l = state;
    return node->op == TL_IR_CALL ? tl_decompose(l->cx, node, l->target) : NULL;
}

static tl_node *apply_rule(tl_ir *ir, tl_node *node, void *state)
{
    const lowering *l = state;
    if (node->op == TL_IR_APPLY)
        return tl_lower_scalar_op(ir, (tl_op)node->arg, node->type, tl_sources(node));
    if (node->op != TL_IR_CALL)
        return node;
    tl_call call = call_of(node, l->target);
    tl_element_rule *rule = rules[call.op].element ? rules[call.op].element : tl_rule_pointwise;
    tl_axes at = tl_axis_ranges(ir, call.dims);
    tl_node *element = tl_ir_cast(ir, call.type, rule(ir, &call, TL_ITEMS(at)));
    return tl_ir_compute(ir, node->data, TL_ITEMS(at), element);
}

static void lower_outputs(void *state)
{
    lowering *l = state;
    tl_ir *ir = &l->cx->ir;
    tl_rewriter rewriter = {.expand = decompose, .after = apply_rule, .state = l};
    l->graph.outputs = tl_sources(tl_ir_rewrite(ir, tl_ir_tuple(ir, l->graph.outputs), rewriter));
}

tl_graph tl_lower_ops(tl_context *cx, const tl_graph *graph, const tl_target *target)
{
    lowering l = {cx, *graph, target};
    cx->lowering = true;
    tl_status status = tl_protect(&cx->ir.arena, lower_outputs, &l);
    cx->lowering = false;
    tl_raise_if(&cx->ir.arena, status);
    return l.graph;
}
