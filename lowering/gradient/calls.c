/* The few ops whose adjoint is better said whole than found from their elements. */
#include "lowering/gradient/gradient.h"

#include <math.h>

static tl_node *input_of(const tl_node *call)
{
    return tl_call_inputs(call).at[0];
}

static int axis_of(const tl_node *call)
{
    return (int)tl_call_attributes(call).at[0]->arg;
}

static tl_node *reshape_adjoint(tl_context *cx, tl_node *call, tl_node *adjoint)
{
    return tl_make_call(&cx->ir, TL_OP_RESHAPE, adjoint->type, tl_dims(input_of(call)),
                        TL_LIST(adjoint), TL_NO_NODES);
}

/* A row of only -inf gets zeros, as attention needs for a query that sees no key. */
static tl_node *softmax_adjoint(tl_context *cx, tl_node *call, tl_node *adjoint)
{
    tl_ints axis = TL_INTS(axis_of(call));
    tl_node *peak = tl_max(cx, tl_widen_tensor(cx, input_of(call)), axis, true);
    tl_node *y = tl_where(cx, tl_eq(cx, peak, tl_float(cx, -INFINITY)), tl_int(cx, 0),
                          tl_widen_tensor(cx, call));
    tl_node *g = tl_widen_tensor(cx, adjoint);
    return tl_mul(cx, y, tl_sub(cx, g, tl_sum(cx, tl_mul(cx, g, y), axis, true)));
}

static tl_node *log_softmax_adjoint(tl_context *cx, tl_node *call, tl_node *adjoint)
{
    tl_node *g = tl_widen_tensor(cx, adjoint), *total = tl_sum(cx, g, TL_INTS(axis_of(call)), true);
    return tl_sub(cx, g, tl_mul(cx, tl_exp(cx, tl_widen_tensor(cx, call)), total));
}

static tl_node *flipped(tl_ir *ir, tl_node *x, int axis)
{
    tl_axes at = tl_axis_ranges(ir, tl_dims(x)), from = at;
    from.at[axis] = tl_ix_sub(ir, tl_ix_affine(ir, 1, tl_dims(x).at[axis], -1), at.at[axis]);
    return tl_ir_compute(ir, TL_ADJOINT, TL_ITEMS(at), tl_ir_read(ir, x, TL_ITEMS(from)));
}

static tl_node *running_sum_adjoint(tl_context *cx, tl_node *call, tl_node *adjoint)
{
    int axis = axis_of(call);
    return flipped(&cx->ir, tl_scan(cx, TL_SUM, flipped(&cx->ir, adjoint, axis), axis), axis);
}

tl_call_adjoint *tl_own_adjoint(const tl_node *call)
{
    switch (call->arg) {
    case TL_OP_RESHAPE:
    case TL_OP_FLATTEN:
    case TL_OP_UNSQUEEZE:
    case TL_OP_SQUEEZE: return reshape_adjoint;
    case TL_OP_SOFTMAX: return softmax_adjoint;
    case TL_OP_LOG_SOFTMAX: return log_softmax_adjoint;
    case TL_OP_SCAN:
        return tl_call_attributes(call).at[1]->arg == TL_SUM ? running_sum_adjoint : NULL;
    default: return NULL;
    }
}
