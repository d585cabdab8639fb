#include "lowering/graph/quantized/form.h"

#include "ir/core/walk.h"
#include "lowering/analysis/values.h"
#include "lowering/shorthand.h"

#include <math.h>

enum { MOST_INLINED = 96, MOST_ZERO_POINTS = 1 << 18 };

/* Sums and differences of a few of these are exact in an f32 too. */
static bool is_small_integer(const tl_node *value)
{
    return tl_is_integer(value->type) && value->type != TL_INDEX &&
           tl_contains((tl_interval){-(1 << 17), 1 << 17}, tl_value_bounds(value, 0));
}

/* ---- Inlining ---- */

static bool is_linear_op(const tl_node *node)
{
    switch (node->op) {
    case TL_IR_ADD:
    case TL_IR_SUB:
    case TL_IR_MUL:
    case TL_IR_CAST:
    case TL_IR_SELECT:
    case TL_IR_READ:
    case TL_IR_CONST: return true;
    default: return node->type != TL_F32 && node->op != TL_IR_PICK;
    }
}

/* An integer that is made from floats is where the levels begin. */
static bool quantizes(const tl_node *value)
{
    return value->op == TL_IR_CAST && tl_is_integer(value->type) &&
           tl_is_float(tl_operand(value)->type);
}

static bool is_view(const tl_node *compute)
{
    tl_node *element = tl_element_of(compute);
    return (element->op == TL_IR_CAST && !quantizes(element) ? tl_operand(element) : element)->op ==
           TL_IR_READ;
}

bool tl_reads_levels(tl_ir *ir, const tl_map *dequantized, tl_node *value)
{
    bool found = false;
    tl_nodes reads = tl_reads_in(ir, value);
    TL_EACH(read, TL_ITEMS(reads))
        found |= tl_map_get(dequantized, tl_read_tensor(read)) || is_small_integer(read);
    TL_VEC_RELEASE(&ir->arena, &reads);
    return found;
}

static bool is_wide(const tl_node *tensor)
{
    return tensor->type == TL_F32 ||
           (tl_is_integer(tensor->type) && tl_type_bytes(tensor->type) > 1);
}

void tl_note_if_dequantized(tl_ir *ir, tl_map *dequantized, tl_node *compute)
{
    if (!is_wide(compute) || !tl_reads_levels(ir, dequantized, tl_element_of(compute)))
        return;
    bool is_linear = true;
    tl_nodes parts = tl_ir_postorder(ir, tl_element_of(compute), tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        is_linear &= tl_is_tensor(part) || is_linear_op(part);
    TL_VEC_RELEASE(&ir->arena, &parts);
    if (is_linear && !quantizes(tl_element_of(compute)))
        tl_map_put(&ir->arena, dequantized, compute, compute);
}

bool tl_reads_codes(tl_ir *ir, const tl_map *decoded, tl_node *value)
{
    bool found = false;
    tl_nodes reads = tl_reads_in(ir, value);
    TL_EACH(read, TL_ITEMS(reads))
        found |= read->is_constant &&
                 (tl_type_bytes(read->type) == 1 || tl_map_get(decoded, tl_read_tensor(read)));
    TL_VEC_RELEASE(&ir->arena, &reads);
    return found;
}

void tl_note_if_decoded(tl_ir *ir, tl_map *decoded, tl_node *compute)
{
    if (compute->is_constant && tl_element_of(compute)->op != TL_IR_PICK &&
        tl_reads_codes(ir, decoded, tl_element_of(compute)))
        tl_map_put(&ir->arena, decoded, compute, compute);
}

typedef struct inlining {
    const tl_map *dequantized;
    int *budget;
    tl_node *premise;
} inlining;

static tl_node *inline_read(tl_ir *ir, tl_node *read, void *state)
{
    const inlining *outer = state;
    if (read->op != TL_IR_READ)
        return NULL;
    tl_node *tensor = tl_read_tensor(read);
    if (tensor->op != TL_IR_COMPUTE ||
        !(is_view(tensor) || tl_map_get(outer->dequantized, tensor)) || (*outer->budget)-- <= 0)
        return read;
    inlining inner = *outer;
    tl_node *inside = tl_ir_inside(ir, tensor, tl_read_position(read));
    inner.premise = tl_ir_and(ir, outer->premise, inside);
    tl_node *element =
        tl_ir_rewrite(ir,
                      tl_ir_substitute(ir, tl_element_of(tensor), tl_bound_ranges(tensor),
                                       tl_read_position(read)),
                      (tl_rewriter){.before = inline_read, .state = &inner});
    return inner.premise == outer->premise
               ? element
               : tl_ir_select(ir, inside, element, tl_ir_bits(ir, read->type, 0));
}

tl_node *tl_inline_dequantized(tl_ir *ir, const tl_map *dequantized, tl_node *value)
{
    inlining state = {dequantized, &(int){MOST_INLINED}, tl_ir_bool(ir, true)};
    return tl_ir_rewrite(ir, value, (tl_rewriter){.before = inline_read, .state = &state});
}

/* ---- Taking apart ---- */

tl_node *tl_scaled(tl_ir *ir, tl_node *a, tl_node *b)
{
    return a && b ? multiply(ir, a, b) : a ? a : b;
}

tl_node *tl_shifted(tl_ir *ir, tl_node *a, tl_node *b)
{
    return a && b ? add(ir, a, b) : a ? a : b;
}

static bool varies(const tl_node *value, tl_list ranges)
{
    TL_EACH(range, ranges)
        if (tl_depends_on(value, range))
            return true;
    return false;
}

/* Which operand of a binary op varies, if the other does not; or else -1. */
static int varying_side(const tl_node *op, tl_list ranges)
{
    bool left = varies(tl_left(op), ranges), right = varies(tl_right(op), ranges);
    return left == right ? -1 : right;
}

/* As an i32, or NULL if it may be anything else. Models often list a zero for each channel. */
static tl_node *as_zero_point(tl_ir *ir, tl_node *value)
{
    double number =
        tl_is_const(value) ? tl_scalar_to_double(value->type, (tl_bits)value->arg) : NAN;
    if (number == rint(number) && fabs(number) <= UINT16_MAX)
        return tl_ir_int(ir, TL_I32, (int64_t)number);
    value = value->op == TL_IR_CAST && tl_is_float(value->type) ? tl_operand(value) : value;
    if (!is_small_integer(value))
        return NULL;
    return tl_magnitude(tl_value_bounds(value, MOST_ZERO_POINTS)) ? tl_ir_cast(ir, TL_I32, value)
                                                                  : tl_ir_int(ir, TL_I32, 0);
}

static tl_quantized as_it_is(tl_ir *ir, tl_node *value)
{
    return (tl_quantized){value, tl_ir_int(ir, TL_I32, 0), .inside = tl_ir_bool(ir, true)};
}

static tl_quantized take_apart(tl_ir *ir, tl_node *value, tl_list ranges, int depth);

/* Bounds that are narrower than the type's show that nothing wraps. */
static bool is_exact(const tl_node *value)
{
    return tl_is_float(value->type) ||
           (is_small_integer(value) &&
            !tl_contains(tl_value_bounds(value, 0), tl_type_bounds(value->type)));
}

static tl_quantized take_shift(tl_ir *ir, tl_node *sum, tl_list ranges, int depth)
{
    int side = varying_side(sum, ranges);
    if (side < 0 || (side == 1 && sum->op == TL_IR_SUB) || !is_exact(sum))
        return as_it_is(ir, sum);
    tl_quantized x = take_apart(ir, sum->src[side], ranges, depth);
    tl_node *shift = sum->src[!side], *zero = x.scale || x.offset ? NULL : as_zero_point(ir, shift);
    if (!tl_has_levels(&x) || !tl_is_value(x.inside, true) || (!zero && !tl_is_float(sum->type)))
        return as_it_is(ir, sum);
    if (zero)
        x.zero = tl_ir_binary(ir, sum->op == TL_IR_SUB ? TL_IR_ADD : TL_IR_SUB, x.zero, zero);
    else
        x.offset = tl_shifted(ir, x.offset,
                              sum->op == TL_IR_SUB ? tl_ir_unary(ir, TL_IR_NEG, shift) : shift);
    return x;
}

/* What is masked out may have any scale, even NaN. So a mask must cover the scale too, or else have
 * nothing to do with it. */
static tl_quantized take_mask(tl_ir *ir, tl_node *select, tl_list ranges, int depth)
{
    tl_node *mask = tl_condition_of(select), *zero = tl_ir_bits(ir, select->type, 0);
    tl_quantized x = take_apart(ir, tl_if_true(select), ranges, depth);
    if (tl_if_false(select) != zero || !tl_has_levels(&x) || x.offset ||
        tl_reads_in(ir, mask).count ||
        (x.scale && varies(mask, ranges) && varies(mask, x.scale->free)))
        return as_it_is(ir, select);
    if (x.scale && !varies(mask, ranges))
        x.scale = tl_ir_select(ir, mask, x.scale, zero);
    x.inside = tl_ir_and(ir, mask, x.inside);
    return x;
}

static void rescale(tl_ir *ir, tl_quantized *x, tl_node *factor)
{
    x->scale = tl_scaled(ir, x->scale, factor);
    x->offset = x->offset ? tl_scaled(ir, x->offset, factor) : NULL;
}

static tl_quantized take_apart(tl_ir *ir, tl_node *value, tl_list ranges, int depth)
{
    tl_quantized x;
    int side;
    switch (depth++ < MOST_INLINED ? value->op : TL_IR_CONST) {
    case TL_IR_CAST:
        if (!is_small_integer(tl_operand(value)) ||
            (value->type != TL_F32 && tl_type_bytes(value->type) < 2) ||
            !tl_contains(tl_type_bounds(value->type), tl_value_bounds(tl_operand(value), 0)) ||
            tl_is_half(value->type) || value->type == TL_U64)
            break;
        return take_apart(ir, tl_operand(value), ranges, depth);
    case TL_IR_ADD:
    case TL_IR_SUB: return take_shift(ir, value, ranges, depth);
    case TL_IR_MUL:
        side = varying_side(value, ranges);
        if (side < 0 || value->type != TL_F32)
            break;
        x = take_apart(ir, value->src[side], ranges, depth);
        rescale(ir, &x, value->src[!side]);
        return x;
    case TL_IR_SELECT: return take_mask(ir, value, ranges, depth);
    default: break;
    }
    return as_it_is(ir, value);
}

bool tl_split_product(tl_ir *ir, tl_node *product, tl_list ranges, tl_quantized operands[2])
{
    tl_node *scale = NULL;
    for (int side; product->op == TL_IR_MUL && product->type == TL_F32 &&
                   (side = varying_side(product, ranges)) >= 0;
         product = product->src[side])
        scale = tl_scaled(ir, scale, product->src[!side]);
    if (product->op != TL_IR_MUL || !varies(tl_left(product), ranges) ||
        !varies(tl_right(product), ranges))
        return false;
    for (int side = 0; side < 2; side++) {
        operands[side] = take_apart(ir, product->src[side], ranges, 0);
        if (tl_has_levels(&operands[side]) && !is_small_integer(operands[side].level))
            return false;
    }
    rescale(ir, &operands[0], scale);
    return true;
}

tl_quantized tl_as_floats(tl_ir *ir, tl_quantized x)
{
    if (!tl_has_levels(&x))
        return x;
    tl_node *value = tl_ir_cast(ir, TL_F32, subtract(ir, tl_ir_cast(ir, TL_I32, x.level), x.zero));
    if (x.offset)
        return as_it_is(ir, add(ir, tl_scaled(ir, x.scale, value), x.offset));
    tl_quantized floats = as_it_is(ir, tl_ir_select(ir, x.inside, value, like(ir, value, 0)));
    floats.scale = x.scale;
    return floats;
}
