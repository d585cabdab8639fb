#include "ir/core/strides.h"

#include "ir/index/index.h"

static bool runs_backwards(const tl_node *stride)
{
    return tl_is_const(stride) && stride->arg < 0;
}

tl_node *tl_strided_offset(tl_ir *ir, const tl_strided_port *port, tl_list position)
{
    tl_node *offset = tl_ix(ir, 0);
    for (int axis = 0; axis < position.count; axis++) {
        tl_node *stride = port->strides.at[axis], *index = position.at[axis];
        if (runs_backwards(stride))
            index = tl_ix_sub(ir, index, tl_ix_affine(ir, 1, port->dims.at[axis], -1));
        offset = tl_ix_add(ir, offset, tl_ix_mul(ir, index, stride));
    }
    return offset;
}

tl_node *tl_strided_span(tl_ir *ir, const tl_strided_port *port)
{
    tl_node *highest[TL_MAX_RANK], *one = tl_ix(ir, 1), *is_filled = one;
    for (int axis = 0; axis < port->dims.count; axis++) {
        tl_node *extent = port->dims.at[axis];
        highest[axis] =
            runs_backwards(port->strides.at[axis]) ? tl_ix(ir, 0) : tl_ix_sub(ir, extent, one);
        is_filled = tl_ix_min(ir, is_filled, extent);
    }
    tl_node *last = tl_strided_offset(ir, port, (tl_list){highest, port->dims.count});
    return tl_ix_mul(ir, is_filled, tl_ix_max(ir, tl_ix_add(ir, last, one), one));
}
