/* tl_evaluate: works out one scalar while the graph is still being built. The ops' own rules say
 * what its elements are, so whatever op a host computes a shape with, it needs no second meaning.
 */
#include "frontend/dsl/builder.h"
#include "ir/core/walk.h"
#include "ir/scalar/scalar.h"
#include "lowering/graph/outline.h"
#include "lowering/rules/rules.h"

#include <inttypes.h>
#include <math.h>

/* Beyond these, a scalar is data, and left to a kernel. */
enum { MOST_ROUNDS = 256, MOST_NODES = 4096, MOST_FOLD_STEPS = 64 };

/* ---- From typed arithmetic on extents back to indices ---- */

static tl_node *clamp_to_bit(tl_ir *ir, tl_node *index)
{
    return tl_ix_min(ir, tl_ix_max(ir, index, tl_ix(ir, 0)), tl_ix(ir, 1));
}

static tl_node *absolute(tl_ir *ir, tl_node *index)
{
    return tl_index_form(ir, TL_OP_ABS, TL_LIST(index));
}

/* A comparison of indices as 0 or 1, or NULL for another condition. */
static tl_node *truth_of(tl_ir *ir, tl_node *condition)
{
    if ((condition->op != TL_IR_LT && condition->op != TL_IR_EQ) ||
        !tl_is_extent_arithmetic(ir, tl_left(condition)))
        return NULL;
    tl_node *gap = tl_ix_sub(ir, tl_right(condition), tl_left(condition));
    if (condition->op == TL_IR_LT)
        return clamp_to_bit(ir, gap);
    return tl_ix_affine(ir, -1, clamp_to_bit(ir, absolute(ir, gap)), 1);
}

/* For a constant, a condition or a converted index: its index. Otherwise NULL. */
static tl_node *index_of(tl_request *r, tl_node *x)
{
    tl_ir *ir = r->ir;
    if (tl_is_const(x)) {
        double value = tl_scalar_to_double(x->type, (tl_bits)x->arg);
        bool fits = value == trunc(value) && fabs(value) <= (double)TL_INDEX_LIMIT;
        return fits ? tl_ix(ir, (int64_t)value) : NULL;
    }
    if (x->type == TL_BOOL)
        return truth_of(ir, x);
    tl_node *index = x->op == TL_IR_CAST ? tl_operand(x) : x;
    if (!tl_is_extent_arithmetic(ir, index))
        return NULL;
    int64_t most;
    switch (x->type) {
    case TL_INDEX:
    case TL_I64:
    case TL_F64: return index;
    case TL_I32: most = INT32_MAX; break;
    case TL_F32: most = (int64_t)1 << (tl_fraction_bits(TL_F32) + 1); break;
    default: return NULL;
    }
    TL_REQUIRE(r, tl_ix_affine(ir, -1, absolute(ir, index), most),
               "%s is computed in %s, and so must not exceed %" PRId64, tl_show(ir, index),
               tl_type_name(x->type), most);
    return index;
}

/* a / b, rounded as `how` says. NULL unless b is an extent, or a positive constant. */
static tl_node *quotient(tl_ir *ir, tl_opcode how, tl_node *a, tl_node *b)
{
    tl_node *minus_a = tl_ix_affine(ir, -1, a, 0), *zero = tl_ix(ir, 0);
    if (how == TL_IR_FLOOR)
        return tl_index_form(ir, TL_OP_FLOOR_DIV, TL_LIST(a, b));
    if (!tl_index_form(ir, TL_OP_FLOOR_DIV, TL_LIST(a, b)))
        return NULL;
    if (how == TL_IR_CEIL)
        return tl_ix_div_up(ir, a, b);
    return tl_ix_sub(ir, tl_ix_div(ir, tl_ix_max(ir, a, zero), b),
                     tl_ix_div(ir, tl_ix_max(ir, minus_a, zero), b));
}

/* A float rounded to a whole number. Rounding a quotient of whole floats gives what integers would,
 * and a product with a binary fraction such as 0.75 is such a quotient. */
static tl_node *rounded(tl_request *r, tl_opcode how, tl_node *x)
{
    enum { MOST_FRACTION_BITS = 10 };
    tl_ir *ir = r->ir;
    if (x->op == TL_IR_DIV) {
        tl_node *a = index_of(r, tl_left(x)), *b = index_of(r, tl_right(x));
        return a && b ? quotient(ir, how, a, b) : NULL;
    }
    if (x->op != TL_IR_MUL)
        return index_of(r, x);
    bool factor_first = tl_is_const(tl_left(x));
    tl_node *a = index_of(r, x->src[factor_first]), *factor = x->src[!factor_first];
    for (int64_t scale = 2; a && tl_is_const(factor) && scale <= 1 << MOST_FRACTION_BITS;
         scale *= 2) {
        tl_node *whole =
            index_of(r, tl_ir_binary(ir, TL_IR_MUL, factor, tl_ir_int(ir, x->type, scale)));
        if (!whole)
            continue;
        tl_node *product = tl_index_form(ir, TL_OP_MUL, TL_LIST(a, whole));
        product = product ? index_of(r, tl_ir_cast(ir, x->type, product)) : NULL;
        return product ? quotient(ir, how, product, tl_ix(ir, scale)) : NULL;
    }
    return NULL;
}

/* The index that a node's value is, given those of its sources. NULL if it has no such form. */
static tl_node *apply_to_indices(tl_ir *ir, const tl_node *node, tl_list x)
{
    static const tl_op same[TL_OPCODE_COUNT] = {
        [TL_IR_ADD] = TL_OP_ADD,     [TL_IR_SUB] = TL_OP_SUB, [TL_IR_MUL] = TL_OP_MUL,
        [TL_IR_NEG] = TL_OP_NEG,     [TL_IR_ABS] = TL_OP_ABS, [TL_IR_MIN] = TL_OP_MINIMUM,
        [TL_IR_MAX] = TL_OP_MAXIMUM, [TL_IR_LT] = TL_OP_LT,   [TL_IR_LE] = TL_OP_LE,
        [TL_IR_EQ] = TL_OP_EQ,       [TL_IR_NE] = TL_OP_NE,
    };
    tl_node *a = x.at[0], *b = x.at[x.count - 1], *part;
    bool is_logic = node->type == TL_BOOL;
    switch (node->op) {
    case TL_IR_CAST: return is_logic ? absolute(ir, a) : a;
    case TL_IR_AND: return is_logic ? tl_ix_min(ir, a, b) : NULL;
    case TL_IR_OR: return is_logic ? tl_ix_max(ir, a, b) : NULL;
    case TL_IR_XOR: return is_logic ? absolute(ir, tl_ix_sub(ir, a, b)) : NULL;
    case TL_IR_SELECT: return tl_ix_add(ir, b, tl_ix_mul(ir, a, tl_ix_sub(ir, x.at[1], b)));
    case TL_IR_DIV: return tl_is_float(node->type) ? NULL : quotient(ir, TL_IR_TRUNC, a, b);
    case TL_IR_REM:
        if (tl_ix_prove_le(ir, tl_ix(ir, 0), a))
            return tl_index_form(ir, TL_OP_REMAINDER, x);
        part = quotient(ir, TL_IR_TRUNC, a, b);
        return part ? tl_ix_sub(ir, a, tl_ix_mul(ir, part, b)) : NULL;
    default: return tl_index_form(ir, same[node->op], x);
    }
}

/* Whether x is a constant that loses a minimum or maximum to any index, as their identities do. */
static bool always_loses(tl_opcode op, const tl_node *x)
{
    double value = tl_is_const(x) ? tl_scalar_to_double(x->type, (tl_bits)x->arg) : 0;
    return (op == TL_IR_MIN && value >= 0x1p62) || (op == TL_IR_MAX && value <= -0x1p62);
}

static tl_node *as_index(tl_request *r, tl_node *node)
{
    tl_ir *ir = r->ir;
    tl_node *x = node->src[0];
    if (node->op == TL_IR_FLOOR || node->op == TL_IR_CEIL || node->op == TL_IR_TRUNC)
        return rounded(r, node->op, x);
    if (node->op == TL_IR_CAST && tl_is_float(x->type) && tl_is_signed(node->type))
        return rounded(r, TL_IR_TRUNC, x);
    for (int side = 0; side < node->count; side++)
        if (always_loses(node->op, node->src[side]))
            return index_of(r, node->src[!side]);
    tl_axes indices = {.count = 0};
    TL_EACH(source, tl_sources(node))
        if (!(indices.at[indices.count++] = index_of(r, source)))
            return NULL;
    return apply_to_indices(ir, node, TL_ITEMS(indices));
}

/* Moves a conversion from an index outwards, past one op. */
static tl_node *lift(tl_request *r, tl_node *node)
{
    tl_ir *ir = r->ir;
    tl_op_class class = tl_class_of(node);
    bool is_index_form = node->count && node->src[0]->type == TL_INDEX;
    if (class < TL_CLASS_ARITHMETIC || class > TL_CLASS_FLOAT || is_index_form)
        return node;
    tl_node *index = as_index(r, node);
    if (!index || index->type == node->type)
        return index ? index : node;
    if (node->type == TL_BOOL)
        return tl_ix_lt(ir, tl_ix(ir, 0), index);
    return tl_ir_cast(ir, node->type, index);
}

/* ---- Reads and folds ---- */

static tl_node *unroll(tl_ir *ir, tl_node *pick)
{
    tl_node *fold = tl_picked_fold(pick), *combiner = tl_fold_combiner(fold);
    tl_list ranges = tl_bound_ranges(fold), state = tl_identities(combiner);
    tl_node *steps = tl_ix_product(ir, tl_ir_extents(ir, ranges));
    if (!tl_is_const(steps) || steps->arg > MOST_FOLD_STEPS)
        return pick;
    tl_node **position = TL_NEW(&ir->arena, tl_node *, ranges.count);
    for (int64_t step = 0; step < steps->arg; step++) {
        int64_t rest = step;
        for (int i = ranges.count - 1; i >= 0; i--) {
            position[i] = tl_ix(ir, rest % tl_extent_of(ranges.at[i])->arg);
            rest /= tl_extent_of(ranges.at[i])->arg;
        }
        tl_node *elements = tl_ir_substitute(ir, tl_fold_elements_tuple(fold), ranges,
                                             (tl_list){position, ranges.count});
        state = tl_ir_combine(ir, combiner, state, tl_sources(elements));
    }
    return state.at[pick->arg];
}

static tl_node *advance(tl_ir *ir, tl_node *node, void *request)
{
    if (node->free.count)
        return node;
    if (node->op == TL_IR_READ && tl_read_tensor(node)->op == TL_IR_COMPUTE)
        return tl_inline_read(ir, node);
    return node->op == TL_IR_PICK ? unroll(ir, node) : lift(request, node);
}

typedef struct census {
    int nodes;
    bool needs_data;
} census;

static census take_census(tl_ir *ir, tl_node *scalar)
{
    tl_nodes nodes = tl_ir_postorder(ir, scalar, tl_ir_outside_tensors, NULL);
    census found = {.nodes = nodes.count};
    TL_EACH(node, TL_ITEMS(nodes))
        found.needs_data |= tl_is_tensor(node) || node->op == TL_IR_RANGE;
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return found;
}

/* Each round looks through one more level of tensors. */
static tl_node *build_evaluation(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_node *given = tl_as_scalar(r, r->inputs.at[0]);
    if (tl_is_weak(given))
        return given;
    tl_node *x = tl_lower_ops(r->cx, &(tl_graph){.outputs = TL_LIST(given)}, NULL).outputs.at[0];
    tl_rewriter one_round = {.before = tl_ir_keep_tensors, .after = advance, .state = r};
    for (int round = 0; round < MOST_ROUNDS; round++) {
        if (take_census(ir, x).nodes > MOST_NODES)
            return given;
        tl_node *before = x;
        x = tl_ir_rewrite(ir, x, one_round);
        if (x == before)
            break;
    }
    if (take_census(ir, x).needs_data)
        return given;
    if (tl_is_const(x))
        return x->type == TL_I64 ? tl_ix(ir, x->arg) : x;
    tl_node *index = x->type == TL_I64 ? index_of(r, x) : NULL;
    return index ? index : x;
}

tl_tensor *tl_evaluate(tl_context *cx, tl_tensor *scalar)
{
    return tl_build(cx, build_evaluation,
                    (tl_request){.name = "evaluate", .inputs = TL_LIST(scalar)});
}
