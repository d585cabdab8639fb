/* What an op stands for, in the terms that can be differentiated. The rules are applied to one op
 * at a time, so a definition reads the very tensors that the host built. */
#include "ir/core/walk.h"
#include "lowering/gradient/gradient.h"
#include "lowering/graph/outline.h"
#include "lowering/rules/rules.h"

static tl_node *read_along(tl_ir *ir, tl_node *x, tl_axes at, int axis, tl_node *index)
{
    at.at[axis] = index;
    return tl_ir_read(ir, x, TL_ITEMS(at));
}

/* Each element as a product of its own, which stays exact where a factor is zero. */
static tl_node *running_product(tl_ir *ir, tl_node *x, int axis)
{
    tl_axes at = tl_axis_ranges(ir, tl_dims(x));
    tl_node *r = tl_ir_range(ir, "r", tl_dims(x).at[axis]);
    tl_node *factor = tl_widen(ir, read_along(ir, x, at, axis, r));
    factor = tl_ir_select(ir, tl_ix_le(ir, r, at.at[axis]), factor, like(ir, factor, 1));
    tl_node *product = tl_ir_reduce(ir, TL_PROD, TL_LIST(r), factor);
    return tl_ir_compute(ir, TL_ADJOINT, TL_ITEMS(at), tl_ir_cast(ir, x->type, product));
}

/* Each element as a read of the latest one to set or equal the record. */
static tl_node *running_extreme(tl_context *cx, tl_node *scan, tl_node *x, int axis)
{
    tl_ir *ir = &cx->ir;
    tl_axes at = tl_axis_ranges(ir, tl_dims(x));
    tl_node *is_record = attains(ir, tl_widen(ir, tl_ir_read(ir, x, TL_ITEMS(at))),
                                 tl_widen(ir, tl_ir_read(ir, scan, TL_ITEMS(at))));
    tl_node *place = zero_unless(ir, is_record, tl_ir_cast(ir, TL_I64, at.at[axis]));
    tl_node *latest = tl_scan(cx, TL_MAX, tl_ir_compute(ir, TL_ADJOINT, TL_ITEMS(at), place), axis);
    tl_node *index = tl_ir_cast(ir, TL_INDEX, tl_ir_read(ir, latest, TL_ITEMS(at)));
    return tl_ir_compute(ir, TL_ADJOINT, TL_ITEMS(at), read_along(ir, x, at, axis, index));
}

/* An op's parts must not count as uses of an x that happens to equal one, as the mean in a layer
 * norm may. Parts that are built on copies equal nothing. */
static tl_node *apart_from_xs(const tl_backward *b, tl_node *call)
{
    bool may_meet = false;
    TL_EACH(x, b->xs)
        may_meet |= x->op == TL_IR_CALL;
    if (!may_meet || call->arg >= TL_OP_COUNT)
        return call;
    tl_nodes copies = {0};
    TL_EACH(input, tl_call_inputs(call))
        TL_PUSH(&b->ir->arena, &copies, tl_is_tensor(input) ? tl_ir_copy(b->ir, input) : input);
    return tl_make_call(b->ir, (tl_op)call->arg, call->type, tl_dims(call), TL_ITEMS(copies),
                        tl_call_attributes(call));
}

tl_node *tl_simpler_form(const tl_backward *b, tl_node *call)
{
    if (call->arg != TL_OP_SCAN)
        return tl_decompose(b->cx, apart_from_xs(b, call), NULL);
    tl_node *x = tl_call_inputs(call).at[0];
    int axis = (int)tl_call_attributes(call).at[0]->arg;
    return tl_call_attributes(call).at[1]->arg == TL_PROD ? running_product(b->ir, x, axis)
                                                          : running_extreme(b->cx, call, x, axis);
}

/* A pointwise op stays an APPLY, since its derivative at a kink does not follow from its rule. */
static tl_node *as_compute(tl_ir *ir, tl_node *call)
{
    tl_axes at = tl_axis_ranges(ir, tl_dims(call));
    tl_node *element = tl_element_by_rule(ir, call, TL_ITEMS(at));
    if (!element) {
        tl_nodes operands = {0};
        TL_EACH(input, tl_call_inputs(call))
            TL_PUSH(&ir->arena, &operands, tl_read_broadcast(ir, input, TL_ITEMS(at)));
        tl_head head = tl_head_of(call);
        head.op = TL_IR_APPLY;
        element =
            tl_ir_intern(ir, head, tl_ir_concat(ir, TL_ITEMS(operands), tl_call_attributes(call)));
    }
    return tl_ir_compute(ir, call->data, TL_ITEMS(at), tl_ir_cast(ir, call->type, element));
}

tl_node *tl_root_fold(tl_node *element)
{
    tl_node *inner = element->op == TL_IR_CAST ? tl_operand(element) : element;
    return inner->op == TL_IR_PICK ? inner : NULL;
}

/* Folds are outlined just as they will be in the forward pass, which so shares them. */
tl_node *tl_definition_of(tl_ir *ir, tl_node *tensor)
{
    tl_node *compute = tensor->op == TL_IR_CALL ? as_compute(ir, tensor) : tensor;
    tl_node *element = tl_element_of(compute), *pick = tl_root_fold(element);
    tl_node *inner = pick ? tl_fold_elements_tuple(tl_picked_fold(pick)) : element;
    element = tl_ir_replace_value(ir, element, inner, tl_outline_folds_in(ir, compute, inner));
    return tl_ir_compute(ir, compute->data, tl_bound_ranges(compute), element);
}
