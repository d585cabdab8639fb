/* Builders of the ops that only move elements. */
#include "frontend/dsl/checks.h"
#include "support/integer.h"

#include <inttypes.h>
#include <tenlo/ops.h>

static tl_node *subject(tl_request *r)
{
    return tl_as_operand(r, r->inputs.at[0]);
}

static tl_node *record_view(tl_request *r, tl_node *x, tl_axes dims, tl_list attributes)
{
    return tl_record(r, x->type, TL_ITEMS(dims), TL_LIST(x), attributes);
}

/* The extents of x, with `removed` of them from `first` on giving way to others. */
static tl_axes splice(tl_request *r, tl_node *x, int first, int removed, tl_list inserted)
{
    tl_list old = tl_dims(x);
    tl_check_rank(r, old.count - removed + inserted.count);
    tl_axes dims = tl_axes_of((tl_list){old.at, first});
    TL_EACH(extent, inserted)
        dims.at[dims.count++] = extent;
    TL_EACH(extent, tl_list_from(old, first + removed))
        dims.at[dims.count++] = extent;
    return dims;
}

/* ---- Reshaping ---- */

/* A product of extents, taken apart into a number and symbolic factors. */
static int64_t factorise(tl_ir *ir, tl_list dims, tl_nodes *factors)
{
    tl_node *number = tl_ix(ir, 1);
    TL_EACH(extent, dims) {
        if (tl_is_const(extent)) {
            number = tl_ix_mul(ir, number, extent);
            continue;
        }
        bool is_term = tl_ix_term_count(extent) == 1 && tl_ix_constant(extent) == 0 &&
                       tl_ix_term(extent, 0).scale > 0;
        tl_term whole = is_term ? tl_ix_term(extent, 0) : (tl_term){1, extent};
        number = tl_ix_affine(ir, whole.scale, number, 0);
        TL_EACH(factor,
                whole.term->op == TL_IR_PRODUCT ? tl_sources(whole.term) : TL_LIST(whole.term))
            TL_PUSH(&ir->arena, factors, factor);
    }
    return number->arg;
}

/* The extent that -1 stands for. Common factors cancel first, so [n, 12] as [n, 3, -1] gives 4. */
static tl_node *what_is_left(tl_request *r, tl_node *x, tl_list known)
{
    tl_ir *ir = r->ir;
    tl_nodes above = {0}, below = {0};
    int64_t total = factorise(ir, tl_dims(x), &above), taken = factorise(ir, known, &below);
    if (taken == 0)
        tl_refuse(r, TL_ERR_SHAPE, "-1 could be any size for %s, as another extent is 0",
                  tl_describe(r, x));
    TL_EACH(factor, TL_ITEMS(above)) {
        int twin = tl_list_find(TL_ITEMS(below), factor);
        if (twin >= 0)
            above.at[tl_list_find(TL_ITEMS(above), factor)] = below.at[twin] = tl_ix(ir, 1);
    }
    int64_t common = tl_gcd(total, taken);
    return tl_ix_div(ir, tl_ix_affine(ir, total / common, tl_ix_product(ir, TL_ITEMS(above)), 0),
                     tl_ix_affine(ir, taken / common, tl_ix_product(ir, TL_ITEMS(below)), 0));
}

static tl_node *build_reshape(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_node *x = subject(r);
    tl_check_array(r, "extent", r->ints.at, r->ints.count);
    tl_check_rank(r, r->ints.count);
    tl_axes dims = {.count = r->ints.count};
    int open = -1;
    for (int axis = 0; axis < dims.count; axis++) {
        bool is_open = r->ints.at[axis] == -1;
        if (is_open && open >= 0)
            tl_refuse(r, TL_ERR_SHAPE, "the new shape of %s has -1 twice", tl_describe(r, x));
        open = is_open ? axis : open;
        dims.at[axis] = tl_extent_node(r, is_open ? 1 : r->ints.at[axis]);
    }
    tl_check_size(r, x->type, TL_ITEMS(dims));
    tl_axes asked = dims;
    if (open >= 0) {
        dims.at[open] = what_is_left(r, x, TL_ITEMS(dims));
        asked.at[open] = tl_ix(ir, -1);
    }

    tl_node *count = tl_ix_product(ir, tl_dims(x));
    tl_node *surplus = tl_ix_sub(ir, count, tl_ix_product(ir, TL_ITEMS(dims)));
    for (int sign = -1; sign <= 1; sign += 2)
        TL_REQUIRE(r, tl_ix_affine(ir, sign, surplus, 0),
                   "the %s elements of %s do not make the shape %s", tl_show(ir, count),
                   tl_describe(r, x), tl_describe_dims(r, TL_ITEMS(asked)));
    return record_view(r, x, dims, TL_NO_NODES);
}

tl_tensor *tl_reshape(tl_context *cx, tl_tensor *x, tl_shape shape)
{
    return tl_build(cx, build_reshape,
                    (tl_request){.op = TL_OP_RESHAPE, .inputs = TL_LIST(x), .ints = shape});
}

static tl_node *build_flatten(tl_request *r)
{
    tl_node *x = subject(r);
    int first = tl_axis_of(r, x, r->ints.at[0]), last = tl_axis_of(r, x, r->ints.at[1]);
    if (first > last)
        tl_refuse(r, TL_ERR_ARGUMENT, "axis %d of %s comes after axis %d", first, tl_describe(r, x),
                  last);
    tl_list merged = {tl_dims(x).at + first, last - first + 1};
    tl_node *extent = tl_ix_product(r->ir, merged);
    return record_view(r, x, splice(r, x, first, merged.count, TL_LIST(extent)), TL_NO_NODES);
}

tl_tensor *tl_flatten(tl_context *cx, tl_tensor *x, int first, int last)
{
    return tl_build(
        cx, build_flatten,
        (tl_request){.op = TL_OP_FLATTEN, .inputs = TL_LIST(x), .ints = TL_INTS(first, last)});
}

static tl_node *build_unsqueeze(tl_request *r)
{
    tl_node *x = subject(r);
    int rank = tl_rank(x) + 1;
    if (r->axis < -rank || r->axis >= rank)
        tl_refuse(r, TL_ERR_ARGUMENT, "a new axis of %s goes at %d to %d, not at %d",
                  tl_describe(r, x), -rank, rank - 1, r->axis);
    int axis = r->axis < 0 ? r->axis + rank : r->axis;
    return record_view(r, x, splice(r, x, axis, 0, TL_LIST(tl_ix(r->ir, 1))), TL_NO_NODES);
}

tl_tensor *tl_unsqueeze(tl_context *cx, tl_tensor *x, int axis)
{
    return tl_build(cx, build_unsqueeze,
                    (tl_request){.op = TL_OP_UNSQUEEZE, .inputs = TL_LIST(x), .axis = axis});
}

static tl_node *build_squeeze(tl_request *r)
{
    tl_node *x = subject(r);
    int axis = tl_axis_of(r, x, r->axis);
    if (!tl_agree(r, tl_dims(x).at[axis], tl_ix(r->ir, 1)))
        tl_refuse(r, TL_ERR_SHAPE, "axis %d of %s has size %s, not 1", axis, tl_describe(r, x),
                  tl_show(r->ir, tl_dims(x).at[axis]));
    return record_view(r, x, splice(r, x, axis, 1, TL_NO_NODES), TL_NO_NODES);
}

tl_tensor *tl_squeeze(tl_context *cx, tl_tensor *x, int axis)
{
    return tl_build(cx, build_squeeze,
                    (tl_request){.op = TL_OP_SQUEEZE, .inputs = TL_LIST(x), .axis = axis});
}

/* ---- Reordering and repeating ---- */

static tl_node *permute(tl_request *r, tl_node *x, tl_ints order)
{
    tl_check_array(r, "axis", order.at, order.count);
    if (order.count != tl_rank(x))
        tl_refuse(r, TL_ERR_SHAPE, "%s has %d axes, but the order lists %d", tl_describe(r, x),
                  tl_rank(x), order.count);
    tl_axes dims = {.count = order.count}, axes = {.count = 0};
    for (int i = 0; i < order.count; i++) {
        int axis = tl_axis_of(r, x, order.at[i]);
        if (tl_list_find(TL_ITEMS(axes), tl_ix(r->ir, axis)) >= 0)
            tl_refuse(r, TL_ERR_ARGUMENT, "axis %d of %s is listed twice", axis, tl_describe(r, x));
        axes.at[axes.count++] = tl_ix(r->ir, axis);
        dims.at[i] = tl_dims(x).at[axis];
    }
    return record_view(r, x, dims, TL_ITEMS(axes));
}

static tl_node *build_transpose(tl_request *r)
{
    tl_node *x = subject(r);
    int a = tl_axis_of(r, x, r->ints.at[0]), b = tl_axis_of(r, x, r->ints.at[1]);
    int64_t order[TL_MAX_RANK];
    for (int axis = 0; axis < TL_MAX_RANK; axis++)
        order[axis] = axis == a ? b : axis == b ? a : axis;
    return permute(r, x, (tl_ints){order, tl_rank(x)});
}

tl_tensor *tl_transpose(tl_context *cx, tl_tensor *x, int axis_a, int axis_b)
{
    return tl_build(
        cx, build_transpose,
        (tl_request){.op = TL_OP_TRANSPOSE, .inputs = TL_LIST(x), .ints = TL_INTS(axis_a, axis_b)});
}

static tl_node *build_permute(tl_request *r)
{
    return permute(r, subject(r), r->ints);
}

tl_tensor *tl_permute(tl_context *cx, tl_tensor *x, tl_ints order)
{
    return tl_build(cx, build_permute,
                    (tl_request){.op = TL_OP_PERMUTE, .inputs = TL_LIST(x), .ints = order});
}

static tl_node *build_expand(tl_request *r)
{
    tl_node *x = subject(r);
    tl_axes dims = tl_shape_dims(r, r->ints);
    tl_check_broadcasts_to(r, x, TL_ITEMS(dims));
    return record_view(r, x, dims, TL_NO_NODES);
}

tl_tensor *tl_expand(tl_context *cx, tl_tensor *x, tl_shape shape)
{
    return tl_build(cx, build_expand,
                    (tl_request){.op = TL_OP_EXPAND, .inputs = TL_LIST(x), .ints = shape});
}

/* ---- Taking parts ---- */

static tl_node *record_slice(tl_request *r, tl_node *x, int axis, tl_node *first, int64_t step,
                             tl_node *length)
{
    tl_node *from = tl_named_attribute(r->ir, "first", TL_LIST(first));
    tl_node *by = tl_named_attribute(r->ir, "step", TL_LIST(tl_ix(r->ir, step)));
    return record_view(r, x, splice(r, x, axis, 1, TL_LIST(length)),
                       TL_LIST(tl_ix(r->ir, axis), from, by));
}

/* One bound of a slice, kept from passing `end`: the lower end of the axis, or the upper. A bound
 * past the other end just makes the slice empty. Leaving it unclamped keeps symbolic lengths
 * simple, so that x[1:] and x[:-1] have provably the same. */
static tl_node *slice_bound(tl_request *r, tl_node *extent, int64_t bound, bool is_lower,
                            tl_node *end)
{
    tl_ir *ir = r->ir;
    tl_node *given = tl_handle_node(r->cx, bound);
    if (!given && (is_lower ? bound < -TL_INDEX_LIMIT : bound >= TL_INDEX_LIMIT))
        return end;
    if (!given)
        given = tl_ix(ir, tl_max64(-TL_INDEX_LIMIT, tl_min64(bound, TL_INDEX_LIMIT)));
    tl_node *deficit = tl_ix_max(ir, tl_ix_affine(ir, -1, given, 0), tl_ix(ir, 0));
    tl_node *from_end = tl_ix_min(ir, deficit, tl_ix(ir, 1));
    tl_node *position = tl_ix_add(ir, given, tl_ix_mul(ir, from_end, extent));
    return is_lower ? tl_ix_max(ir, position, end) : tl_ix_min(ir, position, end);
}

/* n - max(n - 2, 0) as min(2, n), which shows how small it is. */
static tl_node *distance(tl_ir *ir, tl_node *lower, tl_node *upper)
{
    if (lower->op == TL_IR_MAX && tl_is_const(tl_ix_sub(ir, upper, tl_left(lower))))
        return tl_ix_min(ir, tl_ix_sub(ir, upper, tl_left(lower)),
                         tl_ix_sub(ir, upper, tl_right(lower)));
    return tl_ix_sub(ir, upper, lower);
}

static tl_node *build_slice(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_node *x = subject(r);
    int axis = tl_axis_of(r, x, r->axis);
    int64_t start = r->ints.at[0], stop = r->ints.at[1], step = r->ints.at[2];
    if (step == 0)
        tl_refuse(r, TL_ERR_ARGUMENT, "the step through %s is 0", tl_describe(r, x));

    /* Going backwards, both ends lie one further down, and start is the upper bound. */
    tl_node *extent = tl_dims(x).at[axis];
    bool forward = step > 0;
    int shift = forward ? 0 : -1;
    tl_node *lower = slice_bound(r, extent, forward ? start : stop, true, tl_ix(ir, shift));
    tl_node *upper =
        slice_bound(r, extent, forward ? stop : start, false, tl_ix_affine(ir, 1, extent, shift));
    tl_node *span = tl_ix_max(ir, distance(ir, lower, upper), tl_ix(ir, 0));

    /* Any step past the span takes one element at most, so its size no longer matters. */
    int64_t longest = tl_min64(span->hi, TL_INDEX_LIMIT);
    bool single = step >= longest || step <= -longest;
    tl_node *length = single ? tl_ix_min(ir, span, tl_ix(ir, 1))
                             : tl_ix_div_up(ir, span, tl_ix(ir, forward ? step : -step));
    return record_slice(r, x, axis, forward ? lower : upper, single ? 1 : step, length);
}

tl_tensor *tl_slice(tl_context *cx, tl_tensor *x, int axis, int64_t start, int64_t stop,
                    int64_t step)
{
    tl_ints bounds = TL_INTS(start, stop, step);
    return tl_build(
        cx, build_slice,
        (tl_request){.op = TL_OP_SLICE, .inputs = TL_LIST(x), .axis = axis, .ints = bounds});
}

static tl_node *build_chunk(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_node *x = subject(r);
    int axis = tl_axis_of(r, x, r->axis);
    int64_t count = r->ints.at[0], which = r->ints.at[1];
    if (which < 0 || which >= count)
        tl_refuse(r, TL_ERR_ARGUMENT, "%s has no piece %" PRId64 " when cut into %" PRId64,
                  tl_describe(r, x), which, count);
    tl_node *extent = tl_dims(x).at[axis];
    tl_node *size = tl_ix_div_up(ir, extent, tl_ix(ir, count));
    tl_node *first = tl_ix_affine(ir, which, size, 0);
    tl_node *left = tl_ix_max(ir, tl_ix_sub(ir, extent, first), tl_ix(ir, 0));
    return record_slice(r, x, axis, first, 1, which == 0 ? size : tl_ix_min(ir, size, left));
}

tl_tensor *tl_chunk(tl_context *cx, tl_tensor *x, int axis, int count, int which)
{
    tl_ints piece = TL_INTS(count, which);
    return tl_build(
        cx, build_chunk,
        (tl_request){.op = TL_OP_CHUNK, .inputs = TL_LIST(x), .axis = axis, .ints = piece});
}

static tl_node *build_gather(tl_request *r)
{
    tl_node *x = subject(r), *indices = tl_as_operand(r, r->inputs.at[1]);
    int axis = tl_axis_of(r, x, r->axis);
    if (!tl_is_integer(indices->type))
        tl_refuse(r, TL_ERR_TYPE, "the indices into %s must be integers, not %s", tl_describe(r, x),
                  tl_describe(r, indices));
    tl_axes dims = splice(r, x, axis, 1, tl_dims(indices));
    tl_check_gathered(r, indices, x, axis);
    return tl_record(r, x->type, TL_ITEMS(dims), TL_LIST(x, indices), TL_LIST(tl_ix(r->ir, axis)));
}

tl_tensor *tl_gather(tl_context *cx, tl_tensor *x, tl_tensor *indices, int axis)
{
    return tl_build(cx, build_gather,
                    (tl_request){.op = TL_OP_GATHER, .inputs = TL_LIST(x, indices), .axis = axis});
}

/* ---- Joining ---- */

/* A kernel tries every piece of a concat for each element. So a wide one is recorded as a tree,
 * which fusion can cut into kernels of a bounded size. */
enum { MOST_PIECES = 32 };

static tl_node *join(tl_request *r, tl_list pieces, int axis)
{
    tl_axes dims = tl_axes_of(tl_dims(pieces.at[0]));
    TL_EACH(piece, tl_list_from(pieces, 1))
        dims.at[axis] = tl_ix_add(r->ir, dims.at[axis], tl_dims(piece).at[axis]);
    return tl_record(r, pieces.at[0]->type, TL_ITEMS(dims), pieces, TL_LIST(tl_ix(r->ir, axis)));
}

static tl_list join_runs(tl_request *r, tl_list pieces, int axis)
{
    tl_nodes joined = {0};
    for (int i = 0; i < pieces.count; i += MOST_PIECES) {
        tl_list run = {pieces.at + i, (int)tl_min64(MOST_PIECES, pieces.count - i)};
        TL_PUSH(&r->ir->arena, &joined, join(r, run, axis));
    }
    return TL_ITEMS(joined);
}

static tl_node *build_concat(tl_request *r)
{
    if (r->inputs.count == 0)
        tl_refuse(r, TL_ERR_ARGUMENT, "there are no pieces");
    tl_list pieces = tl_as_operands(r, r->inputs);
    tl_node *first = pieces.at[0];
    int axis = tl_axis_of(r, first, r->axis);
    tl_list dims = tl_dims(first);
    TL_EACH(piece, tl_list_from(pieces, 1)) {
        bool fits = tl_rank(piece) == dims.count;
        for (int other = 0; fits && other < dims.count; other++)
            fits = other == axis || tl_agree(r, tl_dims(piece).at[other], dims.at[other]);
        if (!fits)
            tl_refuse(r, TL_ERR_SHAPE, "%s and %s must have the same shape apart from axis %d",
                      tl_describe(r, first), tl_describe(r, piece), axis);
    }
    while (pieces.count > MOST_PIECES)
        pieces = join_runs(r, pieces, axis);
    return join(r, pieces, axis);
}

tl_tensor *tl_concat(tl_context *cx, tl_list pieces, int axis)
{
    return tl_build(cx, build_concat,
                    (tl_request){.op = TL_OP_CONCAT, .inputs = pieces, .axis = axis});
}

static tl_axes pad_amounts(tl_request *r, tl_node *x, const char *side, tl_ints given)
{
    tl_check_array(r, side, given.at, given.count);
    if (given.count != tl_rank(x))
        tl_refuse(r, TL_ERR_SHAPE, "%s has %d axes, but `%s` lists %d amounts", tl_describe(r, x),
                  tl_rank(x), side, given.count);
    tl_axes amounts = {.count = given.count};
    for (int axis = 0; axis < given.count; axis++) {
        tl_node *symbolic = tl_handle_node(r->cx, given.at[axis]);
        if (!symbolic && (given.at[axis] < -TL_INDEX_LIMIT || given.at[axis] > TL_INDEX_LIMIT))
            tl_refuse(r, TL_ERR_ARGUMENT, "the amount %" PRId64 " for %s is beyond 2^48",
                      given.at[axis], tl_describe(r, x));
        amounts.at[axis] = symbolic ? symbolic : tl_ix(r->ir, given.at[axis]);
    }
    return amounts;
}

static tl_node *build_pad(tl_request *r)
{
    tl_list inputs = tl_as_operands(r, r->inputs);
    tl_node *x = inputs.at[0];
    if (tl_rank(inputs.at[1]) > 0)
        tl_refuse(r, TL_ERR_SHAPE, "the value must be a scalar, not %s",
                  tl_describe(r, inputs.at[1]));
    tl_axes before = pad_amounts(r, x, "before", r->ints);
    tl_axes after = pad_amounts(r, x, "after", *(const tl_ints *)r->more);
    tl_axes dims = tl_axes_of(tl_dims(x));
    for (int axis = 0; axis < dims.count; axis++) {
        tl_node *added = tl_ix_add(r->ir, before.at[axis], after.at[axis]);
        dims.at[axis] = tl_ix_add(r->ir, dims.at[axis], added);
        TL_REQUIRE(r, dims.at[axis], "axis %d of %s is shorter than the %s to be cropped", axis,
                   tl_describe(r, x), tl_show(r->ir, tl_ix_affine(r->ir, -1, added, 0)));
    }
    return tl_record(r, x->type, TL_ITEMS(dims), inputs, TL_ITEMS(before));
}

tl_tensor *tl_pad(tl_context *cx, tl_tensor *x, tl_ints before, tl_ints after, tl_tensor *value)
{
    return tl_build(
        cx, build_pad,
        (tl_request){.op = TL_OP_PAD, .inputs = TL_LIST(x, value), .ints = before, .more = &after});
}
