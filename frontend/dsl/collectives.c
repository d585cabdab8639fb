/* Builders of collectives. One in the IR joins or cuts its first axis, so any other axis is swapped
 * with that before and after. */
#include "frontend/dsl/builder.h"

#include <tenlo/collective.h>

static tl_axes swapped(tl_list list, int axis)
{
    tl_axes axes = tl_axes_of(list);
    axes.at[0] = list.at[axis];
    axes.at[axis] = list.at[0];
    return axes;
}

static tl_node *with_axis_first(tl_ir *ir, tl_node *x, int axis)
{
    if (!axis)
        return x;
    tl_axes dims = swapped(tl_dims(x), axis), at = tl_axis_ranges(ir, TL_ITEMS(dims));
    tl_axes from = swapped(TL_ITEMS(at), axis);
    return tl_ir_compute(ir, "transpose", TL_ITEMS(at), tl_ir_read(ir, x, TL_ITEMS(from)));
}

static tl_node *source_of(tl_request *r)
{
    tl_node *x = tl_as_operands(r, r->inputs).at[0];
    return tl_is_tensor(x) ? x : tl_ir_compute(r->ir, r->name, TL_NO_NODES, x);
}

static tl_node *record(tl_request *r, tl_collective kind, tl_list dims, tl_node *x)
{
    tl_check_size(r, x->type, dims);
    tl_head head = {TL_IR_COLLECTIVE, x->type, (int)kind, r->cx->collective_count++,
                    tl_ir_name(r->ir, r->name)};
    return tl_ir_intern(r->ir, head, TL_LIST(tl_ir_tuple(r->ir, dims), x));
}

static tl_node *build_all_reduce(tl_request *r)
{
    tl_node *x = source_of(r);
    return record(r, TL_ALL_REDUCE, tl_dims(x), x);
}

tl_tensor *tl_all_reduce(tl_context *cx, tl_tensor *x)
{
    return tl_build(cx, build_all_reduce,
                    (tl_request){.op = TL_OP_ALL_REDUCE, .inputs = TL_LIST(x)});
}

static tl_node *piece_of(tl_request *r, tl_node *x, int axis, tl_node *ranks)
{
    tl_node *extent = tl_dims(x).at[axis];
    TL_REQUIRE(r, tl_ix_affine(r->ir, -1, tl_ix_mod(r->ir, extent, ranks), 0),
               "axis %d of %s does not divide among %s ranks", axis, tl_describe(r, x),
               tl_show(r->ir, ranks));
    return tl_ix_div(r->ir, extent, ranks);
}

static tl_node *build_on_axis(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_node *x = source_of(r), *ranks = tl_ix(ir, r->integer);
    int axis = tl_axis_of(r, x, r->axis);
    if (r->integer < 1)
        tl_refuse(r, TL_ERR_ARGUMENT, "there cannot be %s ranks", tl_show(ir, ranks));
    bool gathers = r->op == TL_OP_ALL_GATHER;
    tl_axes dims = swapped(tl_dims(x), axis);
    if (gathers)
        tl_check_size(r, x->type, tl_ir_concat(ir, TL_LIST(ranks), tl_dims(x)));
    dims.at[0] = gathers ? tl_ix_mul(ir, dims.at[0], ranks) : piece_of(r, x, axis, ranks);
    tl_node *result = record(r, gathers ? TL_ALL_GATHER : TL_REDUCE_SCATTER, TL_ITEMS(dims),
                             with_axis_first(ir, x, axis));
    return with_axis_first(ir, result, axis);
}

static tl_tensor *on_axis(tl_context *cx, tl_op op, tl_tensor *x, int axis, int ranks)
{
    return tl_build(cx, build_on_axis,
                    (tl_request){.op = op, .inputs = TL_LIST(x), .axis = axis, .integer = ranks});
}

tl_tensor *tl_all_gather(tl_context *cx, tl_tensor *x, int axis, int ranks)
{
    return on_axis(cx, TL_OP_ALL_GATHER, x, axis, ranks);
}

tl_tensor *tl_reduce_scatter(tl_context *cx, tl_tensor *x, int axis, int ranks)
{
    return on_axis(cx, TL_OP_REDUCE_SCATTER, x, axis, ranks);
}
