#include "lowering/analysis/values.h"

#include "ir/scalar/scalar.h"
#include "support/integer.h"
#include "support/mapping.h"

enum { MOST_NODES = 256, PIECE = 1 << 20 };

static const tl_interval unbounded = {INT64_MIN, INT64_MAX};

typedef struct search {
    int nodes_left;
    int64_t most_scanned;
} search;

tl_interval tl_type_bounds(tl_type type)
{
    if (tl_is_float(type) || tl_type_bytes(type) > 4)
        return unbounded;
    return (tl_interval){(int64_t)tl_scalar_lowest(type), (int64_t)tl_scalar_highest(type)};
}

static tl_interval hull(tl_interval a, tl_interval b)
{
    return (tl_interval){tl_min64(a.lo, b.lo), tl_max64(a.hi, b.hi)};
}

/* With the zero that a read outside it gives. */
static tl_interval scan_bytes(const tl_node *constant, int64_t count)
{
    const tl_constant_data *data = constant->data;
    const uint8_t *bytes = data->bytes, flip = tl_is_signed(constant->type) ? 0x80 : 0;
    uint8_t lo = flip, hi = flip;
    for (int64_t start = 0; start < count; start += PIECE) {
        int64_t end = tl_min64(start + PIECE, count);
        for (int64_t i = start; i < end; i++) {
            uint8_t rank = bytes[i] ^ flip;
            lo = rank < lo ? rank : lo;
            hi = rank > hi ? rank : hi;
        }
        if (data->file)
            tl_mapping_drop(data->file, bytes + start, (size_t)(end - start));
    }
    return (tl_interval){lo - flip, hi - flip};
}

static tl_interval bounds(search *s, const tl_node *node);

static tl_interval of_tensor(search *s, const tl_node *tensor)
{
    if (tensor->op == TL_IR_COMPUTE)
        return hull(bounds(s, tl_element_of(tensor)), (tl_interval){0, 0});
    if (tensor->op != TL_IR_CONSTANT || !tl_is_integer(tensor->type) ||
        tl_type_bytes(tensor->type) > 1)
        return unbounded;
    int64_t count = 1;
    TL_EACH(dim, tl_dims(tensor))
        count *= dim->arg;
    return count <= s->most_scanned ? scan_bytes(tensor, count) : unbounded;
}

static int64_t all_ones_up_to(int64_t x)
{
    return tl_power_of_two_above(x + 1) - 1;
}

/* Before any wrapping. The operands have 32 bits at most. */
static tl_interval of_binary(tl_opcode op, tl_interval a, tl_interval b)
{
    bool are_natural = a.lo >= 0 && b.lo >= 0;
    switch (op) {
    case TL_IR_ADD: return (tl_interval){a.lo + b.lo, a.hi + b.hi};
    case TL_IR_SUB: return (tl_interval){a.lo - b.hi, a.hi - b.lo};
    case TL_IR_MIN: return (tl_interval){tl_min64(a.lo, b.lo), tl_min64(a.hi, b.hi)};
    case TL_IR_MAX: return (tl_interval){tl_max64(a.lo, b.lo), tl_max64(a.hi, b.hi)};
    case TL_IR_AND:
        if (a.lo < 0 && b.lo < 0)
            return unbounded;
        return (tl_interval){0, are_natural ? tl_min64(a.hi, b.hi) : a.lo < 0 ? b.hi : a.hi};
    case TL_IR_OR:
    case TL_IR_XOR:
        return are_natural ? (tl_interval){0, all_ones_up_to(tl_max64(a.hi, b.hi))} : unbounded;
    case TL_IR_MUL:
        return are_natural && b.hi <= INT32_MAX ? (tl_interval){a.lo * b.lo, a.hi * b.hi}
                                                : unbounded;
    case TL_IR_SHL: return are_natural && b.hi < 31 ? (tl_interval){0, a.hi << b.hi} : unbounded;
    case TL_IR_SHR: {
        int64_t least = (int64_t)1 << tl_min64(tl_max64(b.lo, 0), 32);
        return (tl_interval){a.lo < 0 ? -tl_div_up(-a.lo, least) : 0, tl_max64(a.hi, 0) / least};
    }
    default: return unbounded;
    }
}

static tl_interval before_wrapping(search *s, const tl_node *node)
{
    switch (node->op) {
    case TL_IR_CONST: return (tl_interval){node->arg, node->arg};
    case TL_IR_READ: return of_tensor(s, tl_read_tensor(node));
    case TL_IR_CAST:
    case TL_IR_BITCAST: return bounds(s, tl_operand(node));
    case TL_IR_SELECT: return hull(bounds(s, tl_if_true(node)), bounds(s, tl_if_false(node)));
    default: break;
    }
    tl_op_class class = tl_class_of(node);
    if ((class != TL_CLASS_ARITHMETIC && class != TL_CLASS_BITS) || node->count != 2 ||
        tl_type_bytes(node->type) > 4)
        return unbounded;
    tl_interval left = bounds(s, tl_left(node));
    return of_binary(node->op, left, bounds(s, tl_right(node)));
}

static tl_interval bounds(search *s, const tl_node *node)
{
    if (node->type == TL_INDEX)
        return (tl_interval){node->lo, node->hi};
    tl_interval all = tl_type_bounds(node->type);
    if (tl_is_float(node->type) || node->type == TL_U64 || s->nodes_left-- <= 0)
        return all;
    tl_interval found = before_wrapping(s, node);
    return tl_contains(all, found) ? found : all;
}

tl_interval tl_value_bounds(const tl_node *value, int64_t most_scanned)
{
    return bounds(&(search){MOST_NODES, most_scanned}, value);
}
