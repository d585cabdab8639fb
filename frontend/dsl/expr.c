/* Tensors written element by element, and arithmetic on extents. */
#include "frontend/dsl/checks.h"
#include "ir/core/walk.h"
#include "support/integer.h"
#include "support/limits.h"

static tl_node *build_index(tl_request *r)
{
    const char *name = tl_new_name(r, NULL);
    return tl_ir_range(r->ir, name, tl_extent_node(r, r->integer));
}

tl_tensor *tl_index(tl_context *cx, const char *name, tl_extent extent)
{
    return tl_build(cx, build_index,
                    (tl_request){.name = "index", .text = name, .integer = extent});
}

/* A literal may be of any size, and saturates on its way back from i64. */
static tl_node *as_integer(tl_request *r, tl_node *given)
{
    return tl_is_const(given) ? tl_settle(r, given, TL_I64) : tl_as_scalar(r, given);
}

static tl_axes position_in(tl_request *r, tl_node *x, tl_list indices)
{
    if (indices.count != tl_rank(x))
        tl_refuse(r, TL_ERR_SHAPE, "%s needs one index for each of its %d axes, but got %d",
                  tl_describe(r, x), tl_rank(x), indices.count);
    tl_axes position = {.count = 0};
    TL_EACH(given, indices) {
        if (!tl_is_integer(given->type))
            tl_refuse(r, TL_ERR_TYPE, "index %d into %s must be an integer, not %s",
                      position.count + 1, tl_describe(r, x), tl_describe(r, given));
        position.at[position.count++] = tl_ir_cast(r->ir, TL_INDEX, as_integer(r, given));
    }
    return position;
}

static tl_node *build_at(tl_request *r)
{
    tl_axes position = position_in(r, r->inputs.at[0], r->indices);
    return tl_element(r->ir, r->inputs.at[0], TL_ITEMS(position));
}

tl_tensor *tl_at(tl_context *cx, tl_tensor *x, tl_list position)
{
    return tl_build(cx, build_at,
                    (tl_request){.name = "at", .inputs = TL_LIST(x), .indices = position});
}

static tl_node *brought_inside(tl_ir *ir, tl_border border, tl_node *index, tl_node *extent)
{
    tl_node *first = tl_ix(ir, 0), *last = tl_ix_affine(ir, 1, extent, -1);
    if (tl_ix_prove_le(ir, first, index) && tl_ix_prove_le(ir, index, last))
        return index;
    return border == TL_BORDER_CLAMP    ? tl_ix_min(ir, tl_ix_max(ir, index, first), last)
           : border == TL_BORDER_MIRROR ? tl_ix_mirror(ir, index, extent)
                                        : tl_ix_mod(ir, index, extent);
}

/* The second input, if there is one, is the fill. */
static tl_node *build_at_border(tl_request *r)
{
    tl_ir *ir = r->ir;
    if (r->integer < TL_BORDER_CONSTANT || r->integer > TL_BORDER_WRAP)
        tl_refuse(r, TL_ERR_ARGUMENT, "%d is no border", (int)r->integer);
    if ((r->integer == TL_BORDER_CONSTANT) != (r->inputs.count == 2))
        tl_refuse(r, TL_ERR_ARGUMENT, "a constant border needs a fill, and no other takes one");
    tl_node *x = r->inputs.at[0];
    tl_axes position = position_in(r, x, r->indices);
    if (r->integer != TL_BORDER_CONSTANT) {
        for (int axis = 0; axis < position.count; axis++)
            position.at[axis] =
                brought_inside(ir, (tl_border)r->integer, position.at[axis], tl_dims(x).at[axis]);
        return tl_element(ir, x, TL_ITEMS(position));
    }
    tl_type type = tl_common_type(r, r->inputs);
    tl_node *fill = tl_settle(r, tl_as_scalar(r, r->inputs.at[1]), type);
    x = tl_settle(r, x, type);
    return tl_ir_select(ir, tl_ir_inside(ir, x, TL_ITEMS(position)),
                        tl_element(ir, x, TL_ITEMS(position)), fill);
}

tl_tensor *tl_at_border(tl_context *cx, tl_tensor *x, tl_list position, tl_border border,
                        tl_tensor *fill)
{
    return tl_build(cx, build_at_border,
                    (tl_request){.name = "at_border",
                                 .inputs = fill ? TL_LIST(x, fill) : TL_LIST(x),
                                 .indices = position,
                                 .integer = border});
}

/* Copies of the request's indices, so that the host can bind those again. */
static tl_list fresh_ranges(tl_request *r)
{
    if (r->indices.count > TL_MOST_INDICES)
        tl_refuse(r, TL_ERR_UNSUPPORTED, "%d indices are more than the limit of %d",
                  r->indices.count, TL_MOST_INDICES);
    tl_node **fresh = TL_NEW(&r->ir->arena, tl_node *, r->indices.count);
    for (int i = 0; i < r->indices.count; i++) {
        tl_node *index = r->indices.at[i];
        if (index->op != TL_IR_RANGE)
            tl_refuse(r, TL_ERR_ARGUMENT, "index %d must come straight from tl_index, but is %s",
                      i + 1, tl_describe(r, index));
        if (tl_list_find(r->indices, index) < i)
            tl_refuse(r, TL_ERR_ARGUMENT, "the index %s is listed twice",
                      (const char *)index->data);
        fresh[i] = tl_ir_range(r->ir, index->data, tl_extent_of(index));
    }
    return (tl_list){fresh, r->indices.count};
}

/* The request's element, moved onto fresh ranges. */
static tl_node *rebind(tl_request *r, tl_list *ranges)
{
    *ranges = fresh_ranges(r);
    tl_node *element = tl_as_scalar(r, r->inputs.at[0]);
    element = tl_settle(r, element, tl_dtype_of(element));
    return tl_ir_substitute(r->ir, element, r->indices, *ranges);
}

static int fold_depth(tl_ir *ir, tl_node *scalar)
{
    tl_nodes nodes = tl_ir_postorder(ir, scalar, tl_ir_outside_tensors, NULL);
    tl_map depths = {0};
    int depth = 0;
    TL_EACH(node, TL_ITEMS(nodes)) {
        depth = 0;
        TL_EACH(source, tl_is_tensor(node) ? TL_NO_NODES : tl_sources(node))
            depth = (int)tl_max64(depth, tl_map_get_int(&depths, source));
        depth += node->op == TL_IR_FOLD;
        tl_map_put_int(&ir->arena, &depths, node, depth);
    }
    tl_map_release(&ir->arena, &depths);
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return depth;
}

static tl_node *build_fold(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_type type = tl_reduced_type(r, r->inputs);

    tl_list ranges;
    tl_node *element = rebind(r, &ranges);
    if (fold_depth(ir, element) >= TL_DEEPEST_FOLD)
        tl_refuse(r, TL_ERR_UNSUPPORTED,
                  "folds nest more than %d deep; make an inner one a tensor with tl_compute",
                  TL_DEEPEST_FOLD);
    tl_node *total = tl_ir_reduce(ir, (tl_reducer)r->integer, ranges, tl_widen(ir, element));
    total = tl_ir_cast(ir, type, total);
    /* As a tensor of its own, a closed fold is computed once however often it is used. */
    if (total->free.count == 0)
        return tl_ir_read(ir, tl_ir_compute(ir, "fold", TL_NO_NODES, total), TL_NO_NODES);
    return total;
}

tl_tensor *tl_fold(tl_context *cx, tl_reducer reducer, tl_list indices, tl_tensor *element)
{
    return tl_build(
        cx, build_fold,
        (tl_request){
            .name = "fold", .inputs = TL_LIST(element), .indices = indices, .integer = reducer});
}

tl_node *tl_build_compute(tl_request *r)
{
    tl_check_rank(r, r->indices.count);
    tl_list ranges;
    tl_node *element = rebind(r, &ranges);
    TL_EACH(range, element->free)
        if (tl_list_find(ranges, range) < 0)
            tl_refuse(r, TL_ERR_ARGUMENT,
                      "the index %s is unbound: it is not an axis of the result, and no tl_fold "
                      "runs over it",
                      (const char *)range->data);
    tl_node *tensor = tl_ir_compute(r->ir, r->name, ranges, element);
    tl_check_size(r, tensor->type, tl_dims(tensor));
    return tensor;
}

tl_tensor *tl_compute(tl_context *cx, tl_list indices, tl_tensor *element)
{
    return tl_build(
        cx, tl_build_compute,
        (tl_request){.name = "compute", .inputs = TL_LIST(element), .indices = indices});
}

static tl_node *converted(tl_ir *ir, tl_node *x, tl_type type)
{
    return x->type == type
               ? x
               : tl_make_call(ir, TL_OP_CAST, type, tl_dims(x), TL_LIST(x), TL_NO_NODES);
}

/* The second input is the element. `keep` says that the request has a reducer. */
static tl_node *build_scatter(tl_request *r)
{
    tl_ir *ir = r->ir;
    tl_list given = *(const tl_list *)r->more;
    tl_check_nodes(r, "position", given, 0);
    tl_type type = r->keep ? tl_reduced_type(r, r->inputs) : tl_common_type(r, r->inputs);
    tl_node *x = tl_as_operand(r, tl_settle(r, r->inputs.at[0], type));
    if (!tl_rank(x))
        tl_refuse(r, TL_ERR_SHAPE, "%s has no axes", tl_describe(r, x));
    tl_axes position = position_in(r, x, given);
    tl_node *element = tl_settle(r, tl_as_scalar(r, r->inputs.at[1]), type);
    if (r->keep) {
        x = converted(ir, x, tl_wide_type(type));
        tl_node *old = tl_ir_read(ir, tl_ir_self(ir, x), TL_ITEMS(position));
        element = tl_ir_combine(ir, tl_ir_reducer(ir, (tl_reducer)r->integer, x->type),
                                TL_LIST(old), TL_LIST(tl_widen(ir, element)))
                      .at[0];
    }

    tl_list ranges = fresh_ranges(r);
    tl_node *parts = tl_ir_tuple(ir, tl_ir_concat(ir, TL_LIST(element), TL_ITEMS(position)));
    parts = tl_ir_substitute(ir, parts, r->indices, ranges);
    tl_node *result =
        tl_ir_update(ir, r->name, x, ranges, tl_list_from(tl_sources(parts), 1), parts->src[0]);
    TL_EACH(range, result->free)
        tl_refuse(r, TL_ERR_ARGUMENT, "the index %s is not among those that it runs over",
                  (const char *)range->data);
    return converted(ir, result, type);
}

static tl_node *build_checked_scatter(tl_request *r)
{
    tl_node *result = build_scatter(r);
    tl_list position = *(const tl_list *)r->more;
    for (int axis = 0; axis < position.count; axis++)
        tl_check_position(r, r->indices, as_integer(r, position.at[axis]), result, axis);
    return result;
}

static tl_tensor *scatter_with(tl_context *cx, tl_builder *builder, const tl_reducer *reducer,
                               tl_list inputs, tl_list indices, tl_list position)
{
    tl_request request = {.op = TL_OP_SCATTER,
                          .inputs = inputs,
                          .indices = indices,
                          .more = &position,
                          .keep = reducer != NULL,
                          .integer = reducer ? *reducer : 0};
    return tl_build(cx, builder, request);
}

tl_tensor *tl_scatter(tl_context *cx, tl_tensor *x, tl_list indices, tl_list position,
                      tl_tensor *element)
{
    return scatter_with(cx, build_checked_scatter, NULL, TL_LIST(x, element), indices, position);
}

tl_tensor *tl_scatter_reduce(tl_context *cx, tl_reducer reducer, tl_tensor *x, tl_list indices,
                             tl_list position, tl_tensor *element)
{
    return scatter_with(cx, build_checked_scatter, &reducer, TL_LIST(x, element), indices,
                        position);
}

tl_tensor *tl_scatter_unchecked(tl_context *cx, const tl_reducer *reducer, tl_tensor *x,
                                tl_list indices, tl_list position, tl_tensor *element)
{
    return scatter_with(cx, build_scatter, reducer, TL_LIST(x, element), indices, position);
}

static tl_node *build_extent_value(tl_request *r)
{
    return tl_extent_node(r, r->integer);
}

tl_tensor *tl_extent_value(tl_context *cx, tl_extent extent)
{
    return tl_build(cx, build_extent_value,
                    (tl_request){.name = "extent_value", .integer = extent});
}

bool tl_is_extent_arithmetic(tl_ir *ir, tl_node *value)
{
    tl_nodes nodes = tl_ir_postorder(ir, value, tl_ir_outside_tensors, NULL);
    bool plain = value->free.count == 0;
    TL_EACH(node, TL_ITEMS(nodes))
        plain &= node->type == TL_INDEX;
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return plain;
}

static tl_node *query_extent(tl_request *r)
{
    tl_node *value = r->inputs.at[0];
    if (!tl_is_extent_arithmetic(r->ir, value))
        tl_refuse(r, TL_ERR_ARGUMENT,
                  "%s is not a sum, product, quotient, remainder, minimum or maximum of extents "
                  "and tl_int literals",
                  tl_describe(r, value));
    if (value->lo > TL_INDEX_LIMIT)
        tl_refuse(r, TL_ERR_SHAPE, "the extent %s is larger than 2^48", tl_show(r->ir, value));
    if (value->hi < 0)
        tl_refuse(r, TL_ERR_SHAPE, "the extent %s is negative", tl_show(r->ir, value));
    TL_REQUIRE(r, value, "the extent %s is negative", tl_show(r->ir, value));
    *(tl_extent *)r->answer = tl_extent_handle(r, value);
    return NULL;
}

tl_extent tl_as_extent(tl_context *cx, tl_tensor *value)
{
    tl_extent extent = 0;
    tl_build(cx, query_extent,
             (tl_request){.name = "as_extent", .inputs = TL_LIST(value), .answer = &extent});
    return extent;
}

static tl_node *query_amount(tl_request *r)
{
    tl_node *value = r->inputs.at[0];
    if (!tl_is_extent_arithmetic(r->ir, value))
        return NULL;
    *(int64_t *)r->answer = tl_extent_handle(r, value);
    return value;
}

bool tl_as_amount(tl_context *cx, tl_tensor *value, int64_t *amount)
{
    return tl_build(cx, query_amount,
                    (tl_request){.name = "as_extent", .inputs = TL_LIST(value), .answer = amount});
}
