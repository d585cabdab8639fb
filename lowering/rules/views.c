/* Views: each element is an element of the input, at a position that an index map gives. */
#include "lowering/rules/rule.h"

tl_node *tl_read_broadcast(tl_ir *ir, tl_node *x, tl_list at)
{
    tl_list dims = tl_dims(x);
    tl_axes position = tl_axes_of(tl_list_from(at, at.count - dims.count));
    for (int axis = 0; axis < dims.count; axis++)
        if (tl_is_value(dims.at[axis], 1))
            position.at[axis] = tl_ix(ir, 0);
    return tl_element(ir, x, TL_ITEMS(position));
}

tl_node *tl_read_padded(tl_ir *ir, tl_node *x, tl_list at, tl_node *outside)
{
    tl_node *element = tl_element(ir, x, at);
    bool is_zero = tl_is_const(outside) && outside->arg == 0;
    if (is_zero || at.count == 0)
        return element;
    return tl_ir_select(ir, tl_ir_inside(ir, x, at), element, outside);
}

/* The axes of one side of a reshape that are not yet matched. */
typedef struct run {
    tl_list dims;
    int first, end;
} run;

static tl_list front(run axes, int count)
{
    return (tl_list){axes.dims.at + axes.first, count};
}

static void trim_ones(run *axes)
{
    while (axes->first < axes->end && tl_is_value(axes->dims.at[axes->first], 1))
        axes->first++;
    while (axes->first < axes->end && tl_is_value(axes->dims.at[axes->end - 1], 1))
        axes->end--;
}

/* The fewest leading axes of each side that provably hold as many elements; else all of them. */
static void match_group(tl_ir *ir, run from, run to, int *from_count, int *to_count)
{
    for (*to_count = 1; *to_count <= to.end - to.first; ++*to_count) {
        tl_node *size = tl_ix_product(ir, front(to, *to_count));
        for (*from_count = 1; *from_count <= from.end - from.first; ++*from_count)
            if (tl_ix_product(ir, front(from, *from_count)) == size)
                return;
    }
    *from_count = from.end - from.first;
    *to_count = to.end - to.first;
}

/* Each quotient is divided further, so that it simplifies along with its remainder. */
static void unflatten(tl_ir *ir, tl_node *offset, tl_list dims, tl_node **position)
{
    for (int axis = dims.count - 1; axis > 0; axis--) {
        position[axis] = tl_ix_mod(ir, offset, dims.at[axis]);
        offset = tl_ix_div(ir, offset, dims.at[axis]);
    }
    position[0] = offset;
}

/* Only groups of axes that change pass through a flat offset, which keeps the others affine. */
tl_node *tl_rule_reshape(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_node *x = call->inputs.at[0];
    tl_axes position = {.count = tl_rank(x)};
    for (int axis = 0; axis < position.count; axis++)
        position.at[axis] = tl_ix(ir, 0);
    if (tl_list_find(call->dims, tl_ix(ir, 0)) >= 0)
        return tl_ir_bits(ir, call->type, 0);

    run from = {tl_dims(x), 0, position.count}, to = {call->dims, 0, call->dims.count};
    for (;;) {
        trim_ones(&from);
        trim_ones(&to);
        if (from.first == from.end || to.first == to.end)
            return tl_element(ir, x, TL_ITEMS(position));
        if (from.dims.at[from.end - 1] == to.dims.at[to.end - 1]) {
            position.at[--from.end] = at.at[--to.end];
            continue;
        }
        int from_count, to_count;
        match_group(ir, from, to, &from_count, &to_count);
        tl_list group = {at.at + to.first, to_count};
        unflatten(ir, tl_ix_flatten(ir, front(to, to_count), group), front(from, from_count),
                  position.at + from.first);
        from.first += from_count;
        to.first += to_count;
    }
}

tl_node *tl_rule_permute(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_axes position = {.count = at.count};
    for (int axis = 0; axis < at.count; axis++)
        position.at[tl_integer_attribute(call, axis)] = at.at[axis];
    return tl_element(ir, call->inputs.at[0], TL_ITEMS(position));
}

tl_node *tl_rule_expand(tl_ir *ir, const tl_call *call, tl_list at)
{
    return tl_read_broadcast(ir, call->inputs.at[0], at);
}

tl_node *tl_rule_slice(tl_ir *ir, const tl_call *call, tl_list at)
{
    int64_t axis = tl_integer_attribute(call, 0);
    tl_node *first = call->attributes.at[1]->src[0], *step = call->attributes.at[2]->src[0];
    tl_axes position = tl_axes_of(at);
    position.at[axis] = tl_ix_add(ir, first, tl_ix_mul(ir, step, at.at[axis]));
    return tl_ir_read(ir, call->inputs.at[0], TL_ITEMS(position));
}

/* Picks among pieces by bisection. starts[p] is where piece p begins on the axis. */
static tl_node *choose_piece(tl_ir *ir, tl_list pieces, tl_node *const *starts, int axis,
                             tl_list at)
{
    if (pieces.count == 1) {
        tl_axes position = tl_axes_of(at);
        position.at[axis] = tl_ix_sub(ir, at.at[axis], starts[0]);
        return tl_ir_read(ir, pieces.at[0], TL_ITEMS(position));
    }
    int half = pieces.count / 2;
    tl_node *early = choose_piece(ir, (tl_list){pieces.at, half}, starts, axis, at);
    tl_node *late = choose_piece(ir, tl_list_from(pieces, half), starts + half, axis, at);
    return tl_ir_select(ir, tl_ix_lt(ir, at.at[axis], starts[half]), early, late);
}

tl_node *tl_rule_concat(tl_ir *ir, const tl_call *call, tl_list at)
{
    int axis = (int)tl_integer_attribute(call, 0);
    tl_nodes pieces = {0}, starts = {0};
    tl_node *start = tl_ix(ir, 0);
    TL_EACH(piece, call->inputs) {
        if (tl_is_value(tl_dims(piece).at[axis], 0))
            continue;
        TL_PUSH(&ir->arena, &pieces, piece);
        TL_PUSH(&ir->arena, &starts, start);
        start = tl_ix_add(ir, start, tl_dims(piece).at[axis]);
    }
    if (pieces.count == 0)
        return tl_ir_bits(ir, call->type, 0);
    return choose_piece(ir, TL_ITEMS(pieces), starts.at, axis, at);
}

tl_node *tl_rule_pad(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_axes position = {.count = at.count};
    for (int axis = 0; axis < at.count; axis++)
        position.at[axis] = tl_ix_sub(ir, at.at[axis], call->attributes.at[axis]);
    tl_node *value = tl_element(ir, call->inputs.at[1], TL_NO_NODES);
    return tl_read_padded(ir, call->inputs.at[0], TL_ITEMS(position), value);
}

tl_node *tl_rule_gather(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_node *x = call->inputs.at[0], *indices = call->inputs.at[1];
    int axis = (int)tl_integer_attribute(call, 0);
    tl_node *index = tl_element(ir, indices, (tl_list){at.at + axis, tl_rank(indices)});
    if (tl_is_signed(index->type)) {
        index = tl_ir_cast(ir, TL_I64, index);
        tl_node *extent = tl_ir_cast(ir, TL_I64, tl_dims(x).at[axis]);
        tl_node *from_end = tl_ir_binary(ir, TL_IR_LT, index, tl_ir_int(ir, TL_I64, 0));
        index = tl_ir_select(ir, from_end, tl_ir_binary(ir, TL_IR_ADD, index, extent), index);
    }
    tl_axes position = tl_axes_of((tl_list){at.at, axis});
    position.at[position.count++] = tl_ir_cast(ir, TL_INDEX, index);
    TL_EACH(later, tl_list_from(at, axis + tl_rank(indices)))
        position.at[position.count++] = later;
    return tl_ir_read(ir, x, TL_ITEMS(position));
}
