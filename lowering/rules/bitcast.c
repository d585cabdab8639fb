/* The same bytes as elements of another type. Shifts join and split them, lowest part first. */
#include "ir/index/index.h"
#include "lowering/rules/rule.h"
#include "lowering/shorthand.h"

static tl_type unsigned_like(tl_type type)
{
    static const tl_type by_bytes[] = {[1] = TL_U8, [2] = TL_U16, [4] = TL_U32, [8] = TL_U64};
    return by_bytes[tl_type_bytes(type)];
}

/* The bits of the element of x whose position is `at`, but `last` on the last axis. */
static tl_node *bits_at(tl_ir *ir, tl_node *x, tl_list at, tl_node *last)
{
    tl_axes position = tl_axes_of(at);
    position.at[position.count - 1] = last;
    return tl_ir_bitcast(ir, unsigned_like(x->type), tl_element(ir, x, TL_ITEMS(position)));
}

static tl_node *joined(tl_ir *ir, tl_node *x, tl_list at, tl_type type)
{
    int bytes = tl_type_bytes(x->type), parts = tl_type_bytes(type) / bytes;
    tl_node *whole = NULL;
    for (int i = 0; i < parts; i++) {
        tl_node *last = tl_ix_affine(ir, parts, at.at[at.count - 1], i);
        tl_node *part = tl_ir_cast(ir, type, bits_at(ir, x, at, last));
        whole = whole ? either(ir, whole, with_number(ir, TL_IR_SHL, part, 8 * bytes * i)) : part;
    }
    return whole;
}

static tl_node *part_of(tl_ir *ir, tl_node *x, tl_list at, tl_type type)
{
    int bytes = tl_type_bytes(type);
    tl_node *last = at.at[at.count - 1], *parts = tl_ix(ir, tl_type_bytes(x->type) / bytes);
    tl_node *whole = bits_at(ir, x, at, tl_ix_div(ir, last, parts));
    tl_node *shift = tl_ix_affine(ir, 8 * (int64_t)bytes, tl_ix_mod(ir, last, parts), 0);
    return tl_ir_cast(ir, type,
                      tl_ir_binary(ir, TL_IR_SHR, whole, tl_ir_cast(ir, whole->type, shift)));
}

tl_node *tl_rule_bitcast(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_node *x = call->inputs.at[0];
    int from = tl_type_bytes(x->type), to = tl_type_bytes(call->type);
    tl_node *bits = from == to  ? tl_element(ir, x, at)
                    : from < to ? joined(ir, x, at, unsigned_like(call->type))
                                : part_of(ir, x, at, unsigned_like(call->type));
    return tl_ir_bitcast(ir, call->type, bits);
}
