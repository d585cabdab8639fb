#include "frontend/dsl/checks.h"

#include "ir/core/walk.h"
#include "ir/scalar/scalar.h"
#include "support/integer.h"

#include <inttypes.h>

/* An axis, and the indices that it takes. */
typedef struct axis_range {
    int axis;
    tl_node *extent;
    bool wraps; /* [-extent, extent), and not just [0, extent) */
} axis_range;

static void add_check(tl_request *r, tl_check check, const char *name, tl_node *fault)
{
    check.fault = tl_ir_compute(r->ir, name, TL_NO_NODES, fault);
    TL_PUSH(&r->ir->arena, &r->cx->checks, check);
}

/* ---- Indices ---- */

static const char *out_of_range(tl_request *r, axis_range range)
{
    return tl_format(&r->ir->arena, " is out of range for axis %d, of size %s", range.axis,
                     tl_show(r->ir, range.extent));
}

/* The request under the name that the host knows its op by. */
static tl_request as_origin(const tl_request *r)
{
    tl_request named = *r;
    named.name = r->cx->origin ? r->cx->origin : r->name;
    return named;
}

static bool is_proved_inside(tl_ir *ir, tl_node *index, axis_range range)
{
    if (index->op == TL_IR_CAST && index->type == TL_I64)
        index = tl_operand(index);
    if (index->type != TL_INDEX)
        return false;
    tl_node *least = tl_ix_affine(ir, range.wraps ? -1 : 0, range.extent, 0);
    return tl_ix_prove_le(ir, least, index) &&
           tl_ix_prove_le(ir, tl_ix_affine(ir, 1, index, 1), range.extent);
}

/* One unsigned comparison tests both ends. */
static tl_node *is_inside(tl_ir *ir, tl_node *bits, axis_range range)
{
    tl_node *extent = tl_ir_cast(ir, TL_U64, range.extent);
    if (!range.wraps)
        return tl_ir_binary(ir, TL_IR_LT, bits, extent);
    return tl_ir_binary(ir, TL_IR_LT, tl_ir_binary(ir, TL_IR_ADD, bits, extent),
                        tl_ir_binary(ir, TL_IR_ADD, extent, extent));
}

/* The fault is an index that is outside. That is never 0, once the axis is known not to be empty.
 */
static void check_at_each_run(tl_request *r, tl_list ranges, tl_node *index, axis_range range)
{
    tl_ir *ir = r->ir;
    tl_node *count = tl_ix_product(ir, tl_ir_extents(ir, ranges));
    if (tl_is_value(count, 0) || is_proved_inside(ir, index, range))
        return;
    TL_REQUIRE(r, tl_ix_sub(ir, range.extent, tl_ix_min(ir, count, tl_ix(ir, 1))),
               "any index is out of range for axis %d, which is empty", range.axis);

    tl_nodes used = {0}, fresh = {0};
    tl_node *repeats = tl_ix(ir, 1);
    TL_EACH(each, ranges) {
        if (!tl_depends_on(index, each)) {
            repeats = tl_ix_mul(ir, repeats, tl_extent_of(each));
            continue;
        }
        TL_PUSH(&ir->arena, &used, each);
        TL_PUSH(&ir->arena, &fresh, tl_ir_range(ir, each->data, tl_extent_of(each)));
    }
    bool is_signed = index->type == TL_INDEX || tl_is_signed(index->type);
    tl_node *bits = tl_ir_substitute(ir, index, TL_ITEMS(used), TL_ITEMS(fresh));
    bits = tl_ir_cast(ir, TL_U64, is_signed ? tl_ir_cast(ir, TL_I64, bits) : bits);
    tl_node *none = tl_ir_int(ir, TL_U64, 0);
    tl_node *fault = tl_ir_select(ir, is_inside(ir, bits, range), none, bits);
    fault = tl_ir_select(ir, tl_ix_lt(ir, tl_ix(ir, 0), repeats), fault, none);
    if (tl_is_value(fault, 0))
        return;
    add_check(r,
              (tl_check){.status = TL_ERR_INDEX,
                         .before = tl_format(&ir->arena, "%s: the index ", r->name),
                         .after = out_of_range(r, range),
                         .is_signed = is_signed},
              "check indices", tl_ir_reduce(ir, TL_MAX, TL_ITEMS(fresh), fault));
}

void tl_check_position(tl_request *r, tl_list ranges, tl_node *index, tl_node *x, int axis)
{
    tl_request named = as_origin(r);
    check_at_each_run(&named, ranges, index, (axis_range){axis, tl_dims(x).at[axis], false});
}

/* The least extent that takes an index, or one that no axis has. */
static int64_t extent_needed(tl_bits index, bool is_signed)
{
    tl_bits distance = is_signed && (int64_t)index < 0 ? ~index : index;
    return distance < TL_INDEX_LIMIT ? (int64_t)distance + 1 : TL_INDEX_LIMIT + 1;
}

/* Of indices that are known now, the one that needs the longest axis. */
static tl_bits farthest_index(tl_ir *ir, tl_node *indices)
{
    if (tl_is_const(indices))
        return (tl_bits)indices->arg;
    const tl_constant_data *data = indices->data;
    bool is_signed = tl_is_signed(indices->type);
    tl_bits farthest = 0;
    for (int64_t i = 0, count = tl_ix_product(ir, tl_dims(indices))->arg; i < count; i++) {
        tl_bits index = tl_scalar_load(indices->type, data->bytes, i);
        if (extent_needed(index, is_signed) > extent_needed(farthest, is_signed))
            farthest = index;
    }
    return farthest;
}

/* Known indices need no kernel if they fit, or if a run's sizes decide whether they do. */
static bool is_settled_by_sizes(tl_request *r, tl_node *indices, axis_range range)
{
    tl_ir *ir = r->ir;
    if (!tl_is_const(indices) && indices->op != TL_IR_CONSTANT)
        return false;
    tl_bits farthest = farthest_index(ir, indices);
    int64_t needed = extent_needed(farthest, range.wraps);
    if (needed > tl_min64(range.extent->hi, TL_INDEX_LIMIT))
        return false;
    TL_REQUIRE(r, tl_ix_affine(ir, 1, range.extent, -needed), "the index %" PRId64 "%s",
               (int64_t)farthest, out_of_range(r, range));
    return true;
}

void tl_check_gathered(tl_request *r, tl_node *indices, tl_node *x, int axis)
{
    tl_ir *ir = r->ir;
    tl_request named = as_origin(r);
    axis_range range = {axis, tl_dims(x).at[axis], tl_is_signed(indices->type)};
    tl_node *key = tl_ir_tuple(ir, TL_LIST(indices, range.extent));
    if (tl_map_get(&r->cx->checked, key) || tl_is_value(tl_ix_product(ir, tl_dims(indices)), 0))
        return;
    tl_map_put(&ir->arena, &r->cx->checked, key, key);
    if (is_settled_by_sizes(&named, indices, range) ||
        (indices->op == TL_IR_COMPUTE && is_proved_inside(ir, tl_element_of(indices), range)))
        return;
    tl_axes at = tl_axis_ranges(ir, tl_dims(indices));
    check_at_each_run(&named, TL_ITEMS(at), tl_element(ir, indices, TL_ITEMS(at)), range);
}

static tl_node *demand_indices(tl_request *r)
{
    tl_check_gathered(r, tl_as_operand(r, r->inputs.at[0]), r->inputs.at[1], r->axis);
    return NULL;
}

void tl_check_indices(tl_context *cx, tl_tensor *indices, tl_tensor *x, int axis)
{
    tl_build(cx, demand_indices,
             (tl_request){.op = TL_OP_GATHER, .inputs = TL_LIST(indices, x), .axis = axis});
}

static tl_node *demand_positions(tl_request *r)
{
    tl_node *positions = tl_as_operand(r, r->inputs.at[0]);
    tl_axes at = tl_axis_ranges(r->ir, tl_dims(positions));
    tl_check_position(r, TL_ITEMS(at), tl_element(r->ir, positions, TL_ITEMS(at)), r->inputs.at[1],
                      r->axis);
    return NULL;
}

void tl_check_positions(tl_context *cx, tl_tensor *positions, tl_tensor *x, int axis)
{
    tl_build(cx, demand_positions,
             (tl_request){.op = TL_OP_GATHER, .inputs = TL_LIST(positions, x), .axis = axis});
}

/* ---- Bound inputs ---- */

static tl_node *differs(tl_ir *ir, tl_node *a, tl_node *b)
{
    a = tl_widen(ir, a);
    b = tl_widen(ir, b);
    tl_node *is_either_number = tl_ir_binary(ir, TL_IR_OR, tl_ir_binary(ir, TL_IR_EQ, a, a),
                                             tl_ir_binary(ir, TL_IR_EQ, b, b));
    return tl_ir_and(ir, tl_ir_binary(ir, TL_IR_NE, a, b), is_either_number);
}

/* The fault counts the elements that differ. A symbolic size that differs counts as one. */
static tl_node *demand_bound_value(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_node *input = r->inputs.at[0], *constant = r->inputs.at[1];
    tl_axes at = tl_axis_ranges(ir, tl_dims(constant));
    tl_node *is_other =
        differs(ir, tl_ir_read(ir, input, TL_ITEMS(at)), tl_ir_read(ir, constant, TL_ITEMS(at)));
    tl_node *fault = tl_ir_reduce(ir, TL_SUM, TL_ITEMS(at), tl_ir_cast(ir, TL_U64, is_other));
    for (int axis = 0; axis < at.count; axis++) {
        tl_node *fits = tl_ix_eq(ir, tl_dims(input).at[axis], tl_dims(constant).at[axis]);
        fault = tl_ir_select(ir, fits, fault,
                             tl_ir_binary(ir, TL_IR_MAX, fault, tl_ir_int(ir, TL_U64, 1)));
    }
    add_check(r,
              (tl_check){.status = TL_ERR_ARGUMENT,
                         .before = tl_format(&ir->arena, "input '%s' differs in ",
                                             (const char *)input->data),
                         .after = " of its elements from the value that it was compiled for",
                         .is_for_libraries = true},
              "check bound input", fault);
    return NULL;
}

void tl_check_bound_input(tl_context *cx, tl_tensor *input, tl_tensor *constant)
{
    tl_build(cx, demand_bound_value,
             (tl_request){.name = "bound input", .inputs = TL_LIST(input, constant)});
}
