#include "frontend/dsl/op.h"

const tl_builtin tl_builtins[TL_OP_COUNT] = {
    [TL_OP_NONE] = {NULL, TL_SET_ANY},
#define TL_BUILTIN(enumerator, name, form, types) [TL_OP_##enumerator] = {#name, TL_SET_##types},
#include "frontend/dsl/ops.def"
#undef TL_BUILTIN
};

tl_axes tl_axes_of(tl_list list)
{
    tl_axes axes = {.count = 0};
    TL_EACH(node, list)
        axes.at[axes.count++] = node;
    return axes;
}

tl_node *tl_make_call(tl_ir *ir, tl_op op, tl_type type, tl_list dims, tl_list inputs,
                      tl_list attributes)
{
    tl_head head = {.op = TL_IR_CALL, .type = type, .arg = op, .data = tl_builtins[op].name};
    return tl_ir_intern(
        ir, head,
        TL_LIST(tl_ir_tuple(ir, dims), tl_ir_tuple(ir, inputs), tl_ir_tuple(ir, attributes)));
}

tl_node *tl_named_attribute(tl_ir *ir, const char *name, tl_list items)
{
    tl_head head = {.op = TL_IR_TUPLE, .type = TL_VOID, .data = tl_ir_name(ir, name)};
    return tl_ir_intern(ir, head, items);
}

tl_axes tl_axis_ranges(tl_ir *ir, tl_list dims)
{
    static const char names[TL_MAX_RANK][2] = {"i", "j", "k", "l", "p", "q", "a", "b",
                                               "c", "d", "e", "f", "g", "h", "y", "z"};
    tl_axes ranges = {.count = dims.count};
    for (int axis = 0; axis < dims.count; axis++)
        ranges.at[axis] = tl_ir_range(ir, names[axis], dims.at[axis]);
    return ranges;
}
