/* Contractions: sums of products of widened elements. */
#include "ir/scalar/scalar.h"
#include "lowering/rules/rule.h"

#include <math.h>

/* The element of a matmul's operand that belongs to a batch position and to the given last axes. */
static tl_node *read_matrix(tl_ir *ir, tl_node *x, tl_list batch, tl_list last)
{
    tl_axes position = tl_axes_of(tl_list_from(batch, batch.count + last.count - tl_rank(x)));
    TL_EACH(index, last)
        position.at[position.count++] = index;
    return tl_widen(ir, tl_read_broadcast(ir, x, TL_ITEMS(position)));
}

/* out[..., i, j] = sum over r of a[..., i, r] * b[..., r, j]. A vector has no i, or no j. */
tl_node *tl_rule_matmul(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_node *a = call->inputs.at[0], *b = call->inputs.at[1];
    tl_list ranges = tl_fold_ranges(ir, tl_list_from(tl_dims(a), tl_rank(a) - 1));
    tl_node *r = ranges.at[0];
    tl_node *j = tl_rank(b) > 1 ? at.at[--at.count] : NULL;
    tl_node *i = tl_rank(a) > 1 ? at.at[--at.count] : NULL;
    tl_node *left = read_matrix(ir, a, at, i ? TL_LIST(i, r) : ranges);
    tl_node *right = read_matrix(ir, b, at, j ? TL_LIST(r, j) : ranges);
    return tl_ir_reduce(ir, TL_SUM, ranges, tl_ir_binary(ir, TL_IR_MUL, left, right));
}

static bool is_number(const tl_node *constant, double value)
{
    return tl_scalar_to_double(constant->type, (tl_bits)constant->arg) == value;
}

static tl_node *scaled(tl_context *cx, tl_node *x, tl_node *factor)
{
    return is_number(factor, 1) ? x : tl_mul(cx, x, factor);
}

/* As in BLAS, a beta of 0 means that c is not read, so a NaN there does no harm. */
tl_node *tl_rule_addmm(tl_context *cx, const tl_call *call)
{
    tl_node *beta = call->attributes.at[0], *alpha = call->attributes.at[1];
    tl_node *product = tl_make_call(&cx->ir, TL_OP_MATMUL, tl_wide_type(call->type), call->dims,
                                    tl_list_from(call->inputs, 1), TL_NO_NODES);
    tl_node *result = scaled(cx, product, alpha);
    if (!is_number(beta, 0))
        result = tl_add(cx, result, scaled(cx, tl_widen_tensor(cx, call->inputs.at[0]), beta));
    return tl_cast(cx, result, (tl_dtype)call->type);
}

/* ---- Einsum ---- */

/* The labels of an operand's axes. The result's come after the last operand's. */
static tl_list labels_of(const tl_call *call, int operand)
{
    return tl_sources(call->attributes.at[operand]);
}

/* Fills in a fresh range for each label that has no index yet, and returns those ranges. */
static tl_list summed_ranges(tl_ir *ir, const tl_call *call, tl_node **indices)
{
    tl_node *extents[TL_MAX_LABELS] = {NULL};
    for (int operand = 0; operand < call->inputs.count; operand++) {
        tl_list dims = tl_dims(call->inputs.at[operand]);
        for (int axis = 0; axis < dims.count; axis++) {
            int64_t label = labels_of(call, operand).at[axis]->arg;
            if (!indices[label] && (!extents[label] || tl_is_value(extents[label], 1)))
                extents[label] = dims.at[axis];
        }
    }
    tl_nodes summed = {0};
    for (int label = 0; label < TL_MAX_LABELS; label++)
        if (extents[label])
            TL_PUSH(&ir->arena, &summed, extents[label]);
    tl_list ranges = tl_fold_ranges(ir, TL_ITEMS(summed));
    for (int label = 0, next = 0; label < TL_MAX_LABELS; label++)
        if (extents[label])
            indices[label] = ranges.at[next++];
    return ranges;
}

tl_node *tl_rule_einsum(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_node *indices[TL_MAX_LABELS] = {NULL};
    for (int axis = 0; axis < at.count; axis++)
        indices[labels_of(call, call->inputs.count).at[axis]->arg] = at.at[axis];
    tl_list ranges = summed_ranges(ir, call, indices);

    tl_node *product = NULL;
    for (int operand = 0; operand < call->inputs.count; operand++) {
        tl_axes position = {.count = 0};
        TL_EACH(label, labels_of(call, operand))
            position.at[position.count++] = indices[label->arg];
        tl_node *x = call->inputs.at[operand];
        tl_node *factor = tl_widen(ir, tl_read_broadcast(ir, x, TL_ITEMS(position)));
        product = product ? tl_ir_binary(ir, TL_IR_MUL, product, factor) : factor;
    }
    return ranges.count ? tl_ir_reduce(ir, TL_SUM, ranges, product) : product;
}

/* Two operands of an einsum, contracted ahead of the others. */
typedef struct pair {
    int operands[2];
    tl_axes labels, dims; /* of their product: the labels that something else still uses */
    double size;          /* its elements; infinite if it would have too many axes */
} pair;

/* `uses` counts, for each label, the operands and result that have it. */
static pair pair_of(const tl_call *call, const int *uses, int first, int second)
{
    enum { TYPICAL_EXTENT = 256 }; /* stands in for a symbolic one */
    pair p = {.operands = {first, second}, .size = 1};
    for (int side = 0; side < 2; side++) {
        int operand = p.operands[side];
        for (int axis = 0; axis < labels_of(call, operand).count; axis++) {
            tl_node *label = labels_of(call, operand).at[axis];
            int own_uses = (tl_list_find(labels_of(call, first), label) >= 0) +
                           (tl_list_find(labels_of(call, second), label) >= 0);
            if (uses[label->arg] == own_uses)
                continue;
            int slot = tl_list_find(TL_ITEMS(p.labels), label);
            if (slot < 0 && p.labels.count == TL_MAX_RANK)
                return (pair){.size = INFINITY};
            if (slot < 0) {
                slot = p.dims.count++;
                p.labels.at[p.labels.count++] = label;
            }
            if (!p.dims.at[slot] || tl_is_value(p.dims.at[slot], 1))
                p.dims.at[slot] = tl_dims(call->inputs.at[operand]).at[axis];
        }
    }
    TL_EACH(extent, TL_ITEMS(p.dims))
        p.size *= tl_is_const(extent) ? (double)extent->arg : TYPICAL_EXTENT;
    return p;
}

static pair smallest_pair(const tl_call *call)
{
    int uses[TL_MAX_LABELS] = {0};
    for (int term = 0; term <= call->inputs.count; term++)
        for (int axis = 0; axis < labels_of(call, term).count; axis++) {
            tl_node *label = labels_of(call, term).at[axis];
            uses[label->arg] += tl_list_find(labels_of(call, term), label) == axis;
        }
    pair best = {.size = INFINITY};
    for (int first = 0; first < call->inputs.count; first++)
        for (int second = first + 1; second < call->inputs.count; second++) {
            pair p = pair_of(call, uses, first, second);
            if (p.size < best.size)
                best = p;
        }
    return best;
}

/* Contracts the pair of operands with the smallest product, and leaves an einsum of one fewer. */
tl_node *tl_rule_einsum_pairs(tl_context *cx, const tl_call *call)
{
    tl_ir *ir = &cx->ir;
    if (call->inputs.count <= 2)
        return NULL;
    pair p = smallest_pair(call);
    if (p.size > (double)TL_INDEX_LIMIT / sizeof(double))
        return NULL;

    int first = p.operands[0], second = p.operands[1];
    tl_node *const *labels = call->attributes.at, *kept = tl_ir_tuple(ir, TL_ITEMS(p.labels));
    tl_node *product = tl_make_call(ir, TL_OP_EINSUM, tl_wide_type(call->type), TL_ITEMS(p.dims),
                                    TL_LIST(call->inputs.at[first], call->inputs.at[second]),
                                    TL_LIST(labels[first], labels[second], kept));
    tl_nodes operands = {0}, attributes = {0};
    for (int operand = 0; operand < call->inputs.count; operand++) {
        if (operand == second)
            continue;
        TL_PUSH(&ir->arena, &operands, operand == first ? product : call->inputs.at[operand]);
        TL_PUSH(&ir->arena, &attributes, operand == first ? kept : labels[operand]);
    }
    TL_PUSH(&ir->arena, &attributes, labels[call->inputs.count]);
    return tl_make_call(ir, TL_OP_EINSUM, call->type, call->dims, TL_ITEMS(operands),
                        TL_ITEMS(attributes));
}
