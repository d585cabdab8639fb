#include "ir/core/build.h"

#include "ir/index/index.h"
#include "ir/scalar/scalar.h"

static tl_node *make(tl_ir *ir, tl_opcode op, tl_type type, tl_list sources)
{
    return tl_ir_make(ir, (tl_head){.op = op, .type = type}, sources);
}

tl_node *tl_ir_tuple(tl_ir *ir, tl_list items)
{
    return make(ir, TL_IR_TUPLE, TL_VOID, items);
}

tl_list tl_ir_concat(tl_ir *ir, tl_list first, tl_list second)
{
    tl_node **items = TL_NEW(&ir->arena, tl_node *, (size_t)first.count + second.count);
    for (int i = 0; i < first.count + second.count; i++)
        items[i] = i < first.count ? first.at[i] : second.at[i - first.count];
    return (tl_list){items, first.count + second.count};
}

tl_node *tl_ir_bits(tl_ir *ir, tl_type type, uint64_t bits)
{
    return tl_ir_intern(ir, (tl_head){.op = TL_IR_CONST, .type = type, .arg = (int64_t)bits},
                        TL_NO_NODES);
}

tl_node *tl_ir_int(tl_ir *ir, tl_type type, int64_t value)
{
    return tl_ir_bits(ir, type, tl_scalar_cast(type, TL_I64, (tl_bits)value));
}

tl_node *tl_ir_float(tl_ir *ir, tl_type type, double value)
{
    return tl_ir_bits(ir, type, tl_scalar_from_double(type, value));
}

tl_node *tl_ir_bool(tl_ir *ir, bool value)
{
    return tl_ir_bits(ir, TL_BOOL, value);
}

tl_node *tl_ir_unary(tl_ir *ir, tl_opcode op, tl_node *x)
{
    return make(ir, op, x->type, TL_LIST(x));
}

tl_node *tl_ir_binary(tl_ir *ir, tl_opcode op, tl_node *a, tl_node *b)
{
    return make(ir, op, tl_op_table[op].class == TL_CLASS_COMPARE ? TL_BOOL : a->type,
                TL_LIST(a, b));
}

tl_node *tl_ir_fma(tl_ir *ir, tl_node *a, tl_node *b, tl_node *addend)
{
    return make(ir, TL_IR_FMA, a->type, TL_LIST(a, b, addend));
}

tl_node *tl_ir_select(tl_ir *ir, tl_node *condition, tl_node *if_true, tl_node *if_false)
{
    return make(ir, TL_IR_SELECT, if_true->type, TL_LIST(condition, if_true, if_false));
}

tl_node *tl_ir_zero_unless(tl_ir *ir, tl_node *condition, tl_node *x)
{
    bool widens =
        x->op == TL_IR_CAST && tl_type_bytes(tl_operand(x)->type) < tl_type_bytes(x->type);
    tl_node *narrow = widens ? tl_operand(x) : x;
    tl_node *inside = narrow->op == TL_IR_READ
                          ? tl_ir_inside(ir, tl_read_tensor(narrow), tl_read_position(narrow))
                          : NULL;
    if (inside && tl_ir_and(ir, inside, condition) == inside)
        return x;
    return tl_ir_cast(ir, x->type,
                      tl_ir_select(ir, condition, narrow, tl_ir_bits(ir, narrow->type, 0)));
}

tl_node *tl_ir_choose(tl_ir *ir, tl_node *which, tl_list options)
{
    tl_node *chosen = options.at[options.count - 1];
    for (int i = options.count - 2; i >= 0; i--)
        chosen = tl_ir_select(ir, tl_ix_eq(ir, which, tl_ix(ir, i)), options.at[i], chosen);
    return chosen;
}

tl_node *tl_ir_cast(tl_ir *ir, tl_type type, tl_node *x)
{
    return make(ir, TL_IR_CAST, type, TL_LIST(x));
}

tl_node *tl_ir_bitcast(tl_ir *ir, tl_type type, tl_node *x)
{
    return make(ir, TL_IR_BITCAST, type, TL_LIST(x));
}

tl_node *tl_ir_and(tl_ir *ir, tl_node *a, tl_node *b)
{
    return tl_ir_binary(ir, TL_IR_AND, a, b);
}

tl_node *tl_ir_not(tl_ir *ir, tl_node *condition)
{
    return tl_ir_binary(ir, TL_IR_XOR, condition, tl_ir_bool(ir, true));
}

tl_node *tl_ir_range(tl_ir *ir, const char *name, tl_node *extent)
{
    tl_head head = {.op = TL_IR_RANGE,
                    .type = TL_INDEX,
                    .arg = ir->next_identity++,
                    .data = tl_ir_name(ir, name)};
    return tl_ir_intern(ir, head, TL_LIST(extent));
}

tl_list tl_ir_ranges(tl_ir *ir, tl_list dims)
{
    tl_nodes ranges = {0};
    TL_EACH(dim, dims)
        TL_PUSH(&ir->arena, &ranges, tl_ir_range(ir, "i", dim));
    return TL_ITEMS(ranges);
}

tl_node *tl_ir_read(tl_ir *ir, tl_node *tensor, tl_list position)
{
    return make(ir, TL_IR_READ, tensor->type, tl_ir_concat(ir, TL_LIST(tensor), position));
}

tl_node *tl_ir_inside(tl_ir *ir, tl_node *tensor, tl_list position)
{
    tl_node *inside = tl_ir_bool(ir, true);
    tl_list dims = tl_dims(tensor);
    tl_ix_join_axes(ir, &dims, &position);
    for (int axis = 0; axis < position.count; axis++) {
        inside = tl_ir_and(ir, inside, tl_ix_le(ir, tl_ix(ir, 0), position.at[axis]));
        inside = tl_ir_and(ir, inside, tl_ix_lt(ir, position.at[axis], dims.at[axis]));
    }
    return inside;
}

tl_list tl_ir_numbered_ranges(tl_ir *ir, tl_list like)
{
    tl_nodes ranges = {0};
    TL_EACH(range, like) {
        tl_head head = {TL_IR_RANGE, TL_INDEX, .arg = -1 - ranges.count,
                        .data = tl_ir_name(ir, "i")};
        TL_PUSH(&ir->arena, &ranges, tl_ir_intern(ir, head, tl_sources(range)));
    }
    return TL_ITEMS(ranges);
}

tl_list tl_ir_extents(tl_ir *ir, tl_list ranges)
{
    tl_node **extents = TL_NEW(&ir->arena, tl_node *, ranges.count);
    for (int i = 0; i < ranges.count; i++)
        extents[i] = tl_extent_of(ranges.at[i]);
    return (tl_list){extents, ranges.count};
}

tl_node *tl_ir_compute(tl_ir *ir, const char *name, tl_list ranges, tl_node *element)
{
    tl_head head = {.op = TL_IR_COMPUTE, .type = element->type, .data = tl_ir_name(ir, name)};
    tl_node *shape = tl_ir_tuple(ir, tl_ir_extents(ir, ranges));
    return tl_ir_make(ir, head, TL_LIST(shape, tl_ir_tuple(ir, ranges), element));
}

tl_node *tl_ir_with_kind(tl_ir *ir, const tl_node *node, int kind)
{
    tl_head head = tl_head_of(node);
    head.kind = kind;
    return tl_ir_intern(ir, head, tl_sources(node));
}

tl_node *tl_ir_copy(tl_ir *ir, tl_node *tensor)
{
    tl_list ranges = tl_ir_ranges(ir, tl_dims(tensor));
    return tl_ir_compute(ir, "copy", ranges, tl_ir_read(ir, tensor, ranges));
}

tl_node *tl_ir_update(tl_ir *ir, const char *name, tl_node *start, tl_list ranges, tl_list position,
                      tl_node *element)
{
    tl_head head = {.op = TL_IR_UPDATE, .type = start->type, .data = tl_ir_name(ir, name)};
    tl_node *bound = tl_ir_tuple(ir, ranges);
    return tl_ir_intern(
        ir, head, TL_LIST(tl_shape_tuple(start), bound, element, tl_ir_tuple(ir, position), start));
}

tl_node *tl_ir_self(tl_ir *ir, const tl_node *like)
{
    return make(ir, TL_IR_SELF, like->type, TL_LIST(tl_shape_tuple(like)));
}

tl_node *tl_ir_fold(tl_ir *ir, tl_node *combiner, tl_list ranges, tl_list elements)
{
    tl_node *bound = tl_ir_tuple(ir, ranges);
    return make(ir, TL_IR_FOLD, TL_VOID, TL_LIST(combiner, bound, tl_ir_tuple(ir, elements)));
}

tl_node *tl_ir_pick(tl_ir *ir, tl_node *fold, int component)
{
    tl_type type = tl_fold_elements(fold).at[component]->type;
    return tl_ir_make(ir, (tl_head){.op = TL_IR_PICK, .type = type, .arg = component},
                      TL_LIST(fold));
}

tl_node *tl_ir_state(tl_ir *ir, tl_type type, tl_side side, int component)
{
    tl_head head = {.op = TL_IR_STATE, .type = type, .kind = (int)side, .arg = component};
    return tl_ir_intern(ir, head, TL_NO_NODES);
}

tl_node *tl_ir_combiner(tl_ir *ir, const char *name, tl_list identities, tl_list merged)
{
    tl_head head = {.op = TL_IR_COMBINER, .type = TL_VOID, .data = tl_ir_name(ir, name)};
    tl_node *start = tl_ir_tuple(ir, identities);
    return tl_ir_intern(ir, head, TL_LIST(start, tl_ir_tuple(ir, merged)));
}

tl_node *tl_ir_reducer(tl_ir *ir, tl_reducer reducer, tl_type type)
{
    static const struct {
        const char *name;
        tl_opcode op, bool_op;
    } reducers[] = {
        [TL_SUM] = {"sum", TL_IR_ADD, TL_IR_OR},
        [TL_PROD] = {"product", TL_IR_MUL, TL_IR_AND},
        [TL_MAX] = {"max", TL_IR_MAX, TL_IR_OR},
        [TL_MIN] = {"min", TL_IR_MIN, TL_IR_AND},
    };
    tl_node *identity = reducer == TL_MAX   ? tl_ir_bits(ir, type, tl_scalar_lowest(type))
                        : reducer == TL_MIN ? tl_ir_bits(ir, type, tl_scalar_highest(type))
                                            : tl_ir_int(ir, type, reducer == TL_PROD);
    tl_opcode op = type == TL_BOOL ? reducers[reducer].bool_op : reducers[reducer].op;
    tl_node *left = tl_ir_state(ir, type, TL_LEFT, 0), *right = tl_ir_state(ir, type, TL_RIGHT, 0);
    return tl_ir_combiner(ir, reducers[reducer].name, TL_LIST(identity),
                          TL_LIST(tl_ir_binary(ir, op, left, right)));
}

tl_node *tl_ir_reduce(tl_ir *ir, tl_reducer reducer, tl_list ranges, tl_node *element)
{
    tl_node *combiner = tl_ir_reducer(ir, reducer, element->type);
    return tl_ir_pick(ir, tl_ir_fold(ir, combiner, ranges, TL_LIST(element)), 0);
}
