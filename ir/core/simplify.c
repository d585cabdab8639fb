/* The identities behind tl_ir_make. Each function gives a simpler node that equals the one
 * described, or NULL if it knows none. A rule for floats holds for NaN, the infinities and both
 * zeros. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/scalar/scalar.h"

#include <math.h>

static tl_node *zero(tl_ir *ir, tl_type type)
{
    return tl_ir_bits(ir, type, 0);
}

/* Compares bits, so 0.0 and -0.0 differ. */
static bool is_number(const tl_node *node, double value)
{
    return tl_is_const(node) && (tl_bits)node->arg == tl_scalar_from_double(node->type, value);
}

static tl_node *fold_constants(tl_ir *ir, tl_head head, tl_list sources)
{
    tl_bits operands[3] = {0};
    for (int i = 0; i < sources.count; i++) {
        if (!tl_is_const(sources.at[i]))
            return NULL;
        operands[i] = (tl_bits)sources.at[i]->arg;
    }
    tl_type last = sources.at[sources.count - 1]->type;
    return tl_ir_bits(ir, head.type, tl_scalar_apply(head.op, head.type, last, operands));
}

static tl_node *rebuild_sum(tl_ir *ir, int64_t constant, tl_list sources)
{
    TL_VEC(tl_term) terms = {0};
    for (int i = 0; i < sources.count; i += 2)
        TL_PUSH(&ir->arena, &terms, (tl_term){sources.at[i]->arg, sources.at[i + 1]});
    tl_node *sum = tl_ix_sum(ir, constant, terms.at, terms.count);
    TL_VEC_RELEASE(&ir->arena, &terms);
    return sum;
}

static tl_node *of_indices(tl_ir *ir, tl_head head, tl_list sources)
{
    tl_node *a = sources.at[0], *b = sources.at[sources.count - 1];
    switch (head.op) {
    case TL_IR_SUM: return rebuild_sum(ir, head.arg, sources);
    case TL_IR_PRODUCT: return tl_ix_product(ir, sources);
    case TL_IR_FLOORDIV: return tl_ix_div(ir, a, b);
    case TL_IR_FLOORMOD: return tl_ix_mod(ir, a, b);
    case TL_IR_BOUNDED: return tl_is_const(a) ? a : NULL;
    case TL_IR_ADD: return tl_ix_add(ir, a, b);
    case TL_IR_SUB: return tl_ix_sub(ir, a, b);
    case TL_IR_MUL: return tl_ix_mul(ir, a, b);
    case TL_IR_NEG: return tl_ix_affine(ir, -1, a, 0);
    case TL_IR_ABS: return tl_ix_max(ir, a, tl_ix_affine(ir, -1, a, 0));
    case TL_IR_MIN: return tl_ix_min(ir, a, b);
    case TL_IR_MAX: return tl_ix_max(ir, a, b);
    case TL_IR_LT: return tl_ix_lt(ir, a, b);
    case TL_IR_LE: return tl_ix_le(ir, a, b);
    case TL_IR_EQ: return tl_ix_eq(ir, a, b);
    case TL_IR_NE: return tl_ir_not(ir, tl_ix_eq(ir, a, b));
    default: return NULL;
    }
}

static tl_node *of_integers(tl_ir *ir, tl_opcode op, tl_node *a, tl_node *b)
{
    switch (op) {
    case TL_IR_ADD: return tl_is_value(b, 0) ? a : tl_is_value(a, 0) ? b : NULL;
    case TL_IR_SUB: return tl_is_value(b, 0) ? a : a == b ? zero(ir, a->type) : NULL;
    case TL_IR_MUL:
        if (tl_is_value(a, 0) || tl_is_value(b, 1))
            return a;
        return tl_is_value(b, 0) || tl_is_value(a, 1) ? b : NULL;
    case TL_IR_DIV: return tl_is_value(b, 1) ? a : NULL;
    case TL_IR_SHL:
    case TL_IR_SHR: return tl_is_value(b, 0) ? a : NULL;
    case TL_IR_MIN:
    case TL_IR_MAX:
    case TL_IR_AND:
    case TL_IR_OR: return a == b ? a : NULL;
    default: return NULL;
    }
}

/* 1 / c, if that is exact. */
static tl_node *exact_reciprocal(tl_ir *ir, const tl_node *c)
{
    int exponent;
    double value = tl_is_const(c) ? tl_scalar_to_double(c->type, (tl_bits)c->arg) : 0;
    if (fabs(frexp(value, &exponent)) != 0.5 || exponent < -100 || exponent > 100)
        return NULL;
    return tl_ir_float(ir, c->type, 1 / value);
}

static tl_node *of_floats(tl_ir *ir, tl_opcode op, tl_node *a, tl_node *b)
{
    switch (op) {
    case TL_IR_ADD: return is_number(b, -0.0) ? a : is_number(a, -0.0) ? b : NULL;
    case TL_IR_SUB: return is_number(b, 0.0) ? a : NULL;
    case TL_IR_MUL: return is_number(b, 1) ? a : is_number(a, 1) ? b : NULL;
    case TL_IR_DIV:
        b = exact_reciprocal(ir, b);
        return b ? tl_ir_binary(ir, TL_IR_MUL, a, b) : NULL;
    case TL_IR_POW:
        return is_number(b, 1) ? a : is_number(b, 2) ? tl_ir_binary(ir, TL_IR_MUL, a, a) : NULL;
    case TL_IR_MIN: return a == b || is_number(b, INFINITY) ? a : NULL;
    case TL_IR_MAX: return a == b || is_number(b, -INFINITY) ? a : NULL;
    default: return NULL;
    }
}

/* Whether `part` is one of the last few conditions that `whole` joins with `op`. */
static bool is_joined_in(tl_opcode op, const tl_node *whole, const tl_node *part)
{
    for (int looked = 0; whole->op == op && looked < 16; looked++, whole = tl_left(whole))
        if (whole == part || tl_right(whole) == part)
            return true;
    return whole == part;
}

static tl_node *of_conditions(tl_ir *ir, tl_opcode op, tl_node *a, tl_node *b)
{
    if (op == TL_IR_AND || op == TL_IR_OR) {
        bool decisive = op == TL_IR_OR;
        if (tl_is_value(a, decisive) || tl_is_value(b, !decisive) || is_joined_in(op, a, b))
            return a;
        return tl_is_value(b, decisive) || tl_is_value(a, !decisive) ? b : NULL;
    }
    if (op != TL_IR_XOR || !tl_is_const(b))
        return NULL;
    if (!b->arg)
        return a;
    if (a->op == TL_IR_XOR && tl_right(a) == b)
        return tl_left(a);
    if (a->op == TL_IR_LT && tl_left(a)->type == TL_INDEX)
        return tl_ix_le(ir, tl_right(a), tl_left(a));
    return NULL;
}

static tl_node *of_select(tl_ir *ir, tl_node *condition, tl_node *a, tl_node *b)
{
    if (tl_is_const(condition))
        return condition->arg ? a : b;
    if (a == b)
        return a;
    if (a->op == TL_IR_SELECT && is_joined_in(TL_IR_AND, condition, tl_condition_of(a)))
        return tl_ir_select(ir, condition, tl_if_true(a), b);
    if (b->op == TL_IR_SELECT && tl_condition_of(b) == condition)
        return tl_ir_select(ir, condition, a, tl_if_false(b));
    if (b->op == TL_IR_SELECT && condition->op == TL_IR_LT &&
        tl_left(condition)->type == TL_INDEX && tl_condition_of(b) == tl_ir_not(ir, condition))
        return tl_ir_select(ir, condition, a, tl_if_true(b));
    /* A read is zero outside its tensor anyway. */
    if (a->op == TL_IR_READ && b == zero(ir, b->type) &&
        condition == tl_ir_inside(ir, tl_read_tensor(a), tl_read_position(a)))
        return a;
    return NULL;
}

/* Whether every value of one type is a value of another. */
static bool holds_all(tl_type wide, tl_type narrow)
{
    if (narrow == TL_BOOL)
        return true;
    if (wide == TL_INDEX || narrow == TL_INDEX)
        return wide == TL_I64;
    if (tl_type_bytes(wide) <= tl_type_bytes(narrow) || tl_is_float(wide) != tl_is_float(narrow))
        return false;
    return !(tl_is_unsigned(wide) && tl_is_signed(narrow));
}

static tl_node *of_cast(tl_type type, tl_node *x)
{
    if (x->type == type)
        return x;
    /* Only a round trip: legalisation relies on its other chains of casts staying as they are. */
    if (x->op == TL_IR_CAST && tl_operand(x)->type == type && holds_all(x->type, type) &&
        (type != TL_INDEX ||
         (tl_operand(x)->lo >= -TL_INDEX_LIMIT && tl_operand(x)->hi <= TL_INDEX_LIMIT)))
        return tl_operand(x);
    return NULL;
}

static tl_node *of_read(tl_ir *ir, tl_node *tensor, tl_list position)
{
    bool known = tensor->op == TL_IR_CONSTANT;
    for (int axis = 0; axis < position.count; axis++) {
        tl_node *index = position.at[axis], *dim = tl_dims(tensor).at[axis];
        if (index->hi < 0 || index->lo >= dim->hi || dim->hi <= 0)
            return zero(ir, tensor->type);
        known &= tl_ix_is_fixed(index);
    }
    if (!known)
        return NULL;
    const tl_constant_data *data = tensor->data;
    int64_t offset = tl_ix_flatten(ir, tl_dims(tensor), position)->arg;
    return tl_ir_bits(ir, tensor->type, tl_scalar_load(tensor->type, data->bytes, offset));
}

/* A range of extent 1 is 0. */
static tl_node *of_fold(tl_ir *ir, tl_node *combiner, tl_list ranges, tl_node *elements)
{
    for (int i = 0; i < ranges.count; i++) {
        if (!tl_is_value(tl_extent_of(ranges.at[i]), 1))
            continue;
        tl_nodes others = {0};
        TL_EACH(range, ranges)
            if (range != ranges.at[i])
                TL_PUSH(&ir->arena, &others, range);
        elements = tl_ir_substitute(ir, elements, TL_LIST(ranges.at[i]), TL_LIST(tl_ix(ir, 0)));
        return tl_ir_fold(ir, combiner, TL_ITEMS(others), tl_sources(elements));
    }
    return NULL;
}

static tl_node *of_pick(tl_ir *ir, tl_node *fold, int64_t component)
{
    tl_node *combiner = tl_fold_combiner(fold);
    tl_list identities = tl_identities(combiner), ranges = tl_bound_ranges(fold);
    TL_EACH(range, ranges)
        if (tl_extent_of(range)->hi <= 0)
            return identities.at[component];
    if (ranges.count)
        return NULL;
    return tl_ir_combine(ir, combiner, identities, tl_fold_elements(fold)).at[component];
}

static tl_node *of_scalars(tl_ir *ir, tl_head head, tl_list sources)
{
    tl_node *a = sources.at[0], *b = sources.at[sources.count - 1];
    tl_node *simpler = a->type == TL_INDEX ? of_indices(ir, head, sources) : NULL;
    if (simpler || (simpler = fold_constants(ir, head, sources)))
        return simpler;
    switch (head.op) {
    case TL_IR_SELECT: return of_select(ir, a, sources.at[1], b);
    case TL_IR_CAST: return of_cast(head.type, a);
    case TL_IR_BITCAST:
        if (a->type == head.type)
            return a;
        return a->op == TL_IR_BITCAST ? tl_ir_bitcast(ir, head.type, tl_operand(a)) : NULL;
    case TL_IR_NEG: return a->op == TL_IR_NEG ? tl_operand(a) : NULL;
    default: break;
    }
    if (sources.count != 2)
        return NULL;
    return a->type == TL_BOOL     ? of_conditions(ir, head.op, a, b)
           : tl_is_float(a->type) ? of_floats(ir, head.op, a, b)
                                  : of_integers(ir, head.op, a, b);
}

static tl_node *of_value(tl_ir *ir, tl_head head, tl_list sources)
{
    tl_op_class class = tl_op_table[head.op].class;
    if (class >= TL_CLASS_INDEX && class <= TL_CLASS_MATH)
        return of_scalars(ir, head, sources);
    switch (head.op) {
    case TL_IR_READ: return of_read(ir, sources.at[0], tl_list_from(sources, 1));
    case TL_IR_LOAD: return tl_is_value(sources.at[1], false) ? zero(ir, head.type) : NULL;
    case TL_IR_FOLD: return of_fold(ir, sources.at[0], tl_sources(sources.at[1]), sources.at[2]);
    case TL_IR_PICK: return of_pick(ir, sources.at[0], head.arg);
    default: return NULL;
    }
}

/* ---- Statements. An empty SEQ is the statement that does nothing. ---- */

static tl_node *nothing(tl_ir *ir)
{
    return tl_ir_intern(ir, (tl_head){.op = TL_IR_SEQ, .type = TL_VOID}, TL_NO_NODES);
}

/* Splices nested sequences, which also drops the empty ones. */
static tl_node *of_group(tl_ir *ir, tl_head head, tl_list statements)
{
    tl_nodes flat = {0};
    TL_EACH(member, statements)
        TL_EACH(part, member->op == TL_IR_SEQ ? tl_sources(member) : ((tl_list){&member, 1}))
            TL_PUSH(&ir->arena, &flat, part);
    tl_node *group = flat.count == 0   ? nothing(ir)
                     : flat.count == 1 ? flat.at[0]
                                       : tl_ir_intern(ir, head, TL_ITEMS(flat));
    TL_VEC_RELEASE(&ir->arena, &flat);
    return group;
}

static tl_node *of_statement(tl_ir *ir, tl_head head, tl_list sources)
{
    if (head.op == TL_IR_SEQ || head.op == TL_IR_TOGETHER)
        return of_group(ir, head, sources);
    if (head.op == TL_IR_STORE)
        return tl_is_value(sources.at[1], false) ? nothing(ir) : NULL;
    if (head.op == TL_IR_BARRIER || head.op == TL_IR_PREFETCH || head.op == TL_IR_INTRINSIC ||
        head.op == TL_IR_KERNEL)
        return NULL;

    tl_node *first = sources.at[0], *body = sources.at[sources.count - 1];
    if (body == nothing(ir))
        return body;
    switch (head.op) {
    case TL_IR_IF: return !tl_is_const(first) ? NULL : first->arg ? body : nothing(ir);
    case TL_IR_FOR:
        if (head.arg > 1) /* TMA needs its pipeline, however few trips a mask leaves */
            return NULL;
        if (tl_extent_of(first)->hi <= 0)
            return nothing(ir);
        if (tl_is_value(tl_extent_of(first), 1))
            return tl_ir_substitute(ir, body, TL_LIST(first), TL_LIST(tl_ix(ir, 0)));
        return NULL;
    case TL_IR_LET:
        /* A narrowed range can grow back into the one that it stands for, and would hide that. */
        if (sources.at[1] == first)
            return body;
        if (!tl_depends_on(body, first) || tl_is_const(sources.at[1]))
            return tl_ir_substitute(ir, body, TL_LIST(first), TL_LIST(sources.at[1]));
        return NULL;
    default: return NULL;
    }
}

tl_node *tl_ir_make(tl_ir *ir, tl_head head, tl_list sources)
{
    tl_node *simpler = tl_op_table[head.op].class == TL_CLASS_STATEMENT
                           ? of_statement(ir, head, sources)
                           : of_value(ir, head, sources);
    return simpler ? simpler : tl_ir_intern(ir, head, sources);
}
