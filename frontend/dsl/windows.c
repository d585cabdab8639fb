/* Builders of convolution and pooling. */
#include "frontend/dsl/builder.h"

#include <inttypes.h>
#include <tenlo/ops.h>

enum { LEADING_AXES = 2 }; /* batch and channel */

static const char *const field_names[TL_WINDOW_FIELDS] = {"size", "stride", "dilation",
                                                          "pad_before", "pad_after"};

/* One spatial axis' entry in a list of a window, or `fallback` if the list is empty. */
static int64_t setting(tl_request *r, tl_window_field field, tl_ints list, int axis,
                       int64_t fallback)
{
    const char *what = field_names[field];
    int64_t least = field == TL_WINDOW_BEFORE || field == TL_WINDOW_AFTER ? 0 : 1;
    tl_node *x = r->inputs.at[0];
    tl_check_array(r, what, list.at, list.count);
    if (list.count == 0)
        return fallback;
    if (list.count != tl_rank(x) - LEADING_AXES)
        tl_refuse(r, TL_ERR_SHAPE, "%s has %d spatial axes, but `%s` lists %d", tl_describe(r, x),
                  tl_rank(x) - LEADING_AXES, what, list.count);
    if (list.at[axis] < least || list.at[axis] > INT32_MAX)
        tl_refuse(r, TL_ERR_ARGUMENT, "`%s` must be from %" PRId64 " to 2^31 - 1, not %" PRId64,
                  what, least, list.at[axis]);
    return list.at[axis];
}

static const tl_window *window_of(const tl_request *r)
{
    static const tl_window defaults;
    return r->more ? r->more : &defaults;
}

/* Slides a window of the given size over x. Sets the spatial extents of the result, and returns
 * the window as attributes. */
static tl_nodes slide(tl_request *r, tl_node *x, tl_list size, tl_axes *dims)
{
    tl_ir *ir = r->ir;
    const tl_window *window = window_of(r);
    tl_axes fields[TL_WINDOW_FIELDS];
    for (int axis = 0; axis < size.count; axis++) {
        int64_t stride = setting(r, TL_WINDOW_STRIDE, window->stride, axis, 1);
        int64_t dilation = setting(r, TL_WINDOW_DILATION, window->dilation, axis, 1);
        int64_t before = setting(r, TL_WINDOW_BEFORE, window->pad_before, axis, 0);
        int64_t after = setting(r, TL_WINDOW_AFTER, window->pad_after, axis, before);
        tl_node *step = fields[TL_WINDOW_STRIDE].at[axis] = tl_ix(ir, stride);
        fields[TL_WINDOW_SIZE].at[axis] = size.at[axis];
        fields[TL_WINDOW_DILATION].at[axis] = tl_ix(ir, dilation);
        fields[TL_WINDOW_BEFORE].at[axis] = tl_ix(ir, before);
        fields[TL_WINDOW_AFTER].at[axis] = tl_ix(ir, after);

        tl_node *extent = tl_dims(x).at[LEADING_AXES + axis];
        tl_node *span = tl_ix_affine(ir, dilation, size.at[axis], 1 - dilation);
        tl_node *room = tl_ix_sub(ir, tl_ix_affine(ir, 1, extent, before + after), span);
        tl_node *count = tl_ix_affine(ir, 1, tl_ix_div(ir, room, step), 1);
        if (window->ceil_mode) {
            /* As in PyTorch, the last window is dropped if it would start past the input. */
            tl_node *last = tl_ix_div_up(ir, room, step);
            tl_node *starts = tl_ix_div_up(ir, tl_ix_affine(ir, 1, extent, before), step);
            count = tl_ix_max(ir, last, tl_ix_min(ir, tl_ix_affine(ir, 1, last, 1), starts));
        }
        TL_REQUIRE(r, count,
                   "a window that spans %s does not fit axis %d of %s, padded by %" PRId64,
                   tl_show(ir, span), LEADING_AXES + axis, tl_describe(r, x), before + after);
        dims->at[LEADING_AXES + axis] = count;
    }
    tl_nodes attributes = {0};
    for (int field = 0; field < TL_WINDOW_FIELDS; field++)
        TL_PUSH(
            &ir->arena, &attributes,
            tl_named_attribute(ir, field_names[field], (tl_list){fields[field].at, size.count}));
    return attributes;
}

static void check_has_spatial_axes(tl_request *r, tl_node *x)
{
    if (tl_rank(x) <= LEADING_AXES)
        tl_refuse(r, TL_ERR_SHAPE, "%s must have a batch axis, a channel axis and spatial axes",
                  tl_describe(r, x));
}

static void check_groups(tl_request *r, tl_node *x, tl_node *weight, int64_t groups)
{
    tl_ir *ir = r->ir;
    if (groups < 1 || groups > INT32_MAX)
        tl_refuse(r, TL_ERR_ARGUMENT, "groups must be from 1 to 2^31 - 1, not %" PRId64, groups);
    if (groups > 1 && tl_rank(x) == TL_MAX_RANK)
        tl_refuse(r, TL_ERR_UNSUPPORTED, "%s has no axis to spare for groups", tl_describe(r, x));
    tl_node *channels = tl_dims(x).at[1], *per_group = tl_dims(weight).at[1];
    if (!tl_agree(r, channels, tl_ix_affine(ir, groups, per_group, 0)))
        tl_refuse(r, TL_ERR_SHAPE,
                  "%s has %s channels, but %s takes %s in each of %" PRId64 " groups",
                  tl_describe(r, x), tl_show(ir, channels), tl_describe(r, weight),
                  tl_show(ir, per_group), groups);
    tl_node *filters = tl_dims(weight).at[0];
    TL_REQUIRE(r, tl_ix_affine(ir, -1, tl_ix_mod(ir, filters, tl_ix(ir, groups)), 0),
               "the %s filters of %s do not divide into %" PRId64 " groups", tl_show(ir, filters),
               tl_describe(r, weight), groups);
}

static tl_node *build_conv(tl_request *r)
{
    tl_list inputs = tl_as_operands(r, r->inputs);
    tl_node *x = inputs.at[0], *weight = inputs.at[1], *bias = inputs.at[2];
    check_has_spatial_axes(r, x);
    if (tl_rank(weight) != tl_rank(x))
        tl_refuse(r, TL_ERR_SHAPE, "%s and %s must have the same number of axes", tl_describe(r, x),
                  tl_describe(r, weight));
    if (window_of(r)->ceil_mode || window_of(r)->count_padding)
        tl_refuse(r, TL_ERR_ARGUMENT, "ceil_mode and count_padding are for pools only");
    check_groups(r, x, weight, r->integer);
    if (bias)
        tl_check_per_channel(r, bias, weight, 0);
    else
        inputs.count--;

    tl_axes dims = tl_axes_of(tl_dims(x));
    dims.at[1] = tl_dims(weight).at[0];
    tl_nodes attributes = slide(r, x, tl_list_from(tl_dims(weight), LEADING_AXES), &dims);
    TL_PUSH(&r->ir->arena, &attributes,
            tl_named_attribute(r->ir, "groups", TL_LIST(tl_ix(r->ir, r->integer))));
    return tl_record(r, x->type, TL_ITEMS(dims), inputs, TL_ITEMS(attributes));
}

tl_tensor *tl_conv(tl_context *cx, tl_tensor *x, tl_tensor *weight, tl_tensor *bias, int64_t groups,
                   const tl_window *window)
{
    return tl_build(cx, build_conv,
                    (tl_request){.op = TL_OP_CONV,
                                 .inputs = TL_LIST(x, weight, bias),
                                 .optional = 1,
                                 .integer = groups,
                                 .more = window});
}

static tl_node *build_pool(tl_request *r)
{
    tl_node *x = tl_as_operands(r, r->inputs).at[0];
    check_has_spatial_axes(r, x);
    if (r->ints.count == 0)
        tl_refuse(r, TL_ERR_ARGUMENT, "the window over %s has no size", tl_describe(r, x));
    tl_axes size = {.count = tl_rank(x) - LEADING_AXES}, dims = tl_axes_of(tl_dims(x));
    for (int axis = 0; axis < size.count; axis++)
        size.at[axis] = tl_ix(r->ir, setting(r, TL_WINDOW_SIZE, r->ints, axis, 1));
    tl_nodes attributes = slide(r, x, TL_ITEMS(size), &dims);
    if (r->op == TL_OP_AVG_POOL) {
        tl_node *flag = tl_ir_bool(r->ir, window_of(r)->count_padding);
        TL_PUSH(&r->ir->arena, &attributes,
                tl_named_attribute(r->ir, "count_padding", TL_LIST(flag)));
    }
    return tl_record(r, x->type, TL_ITEMS(dims), TL_LIST(x), TL_ITEMS(attributes));
}

tl_tensor *tl_max_pool(tl_context *cx, tl_tensor *x, tl_ints size, const tl_window *window)
{
    return tl_build(
        cx, build_pool,
        (tl_request){.op = TL_OP_MAX_POOL, .inputs = TL_LIST(x), .ints = size, .more = window});
}

tl_tensor *tl_avg_pool(tl_context *cx, tl_tensor *x, tl_ints size, const tl_window *window)
{
    return tl_build(
        cx, build_pool,
        (tl_request){.op = TL_OP_AVG_POOL, .inputs = TL_LIST(x), .ints = size, .more = window});
}

static tl_node *build_adaptive_pool(tl_request *r)
{
    tl_node *x = tl_as_operands(r, r->inputs).at[0];
    tl_axes size = tl_shape_dims(r, r->ints), dims = tl_axes_of(tl_dims(x));
    if (size.count > dims.count)
        tl_refuse(r, TL_ERR_SHAPE, "%s has fewer axes than the size %s", tl_describe(r, x),
                  tl_describe_dims(r, TL_ITEMS(size)));
    for (int axis = 0; axis < size.count; axis++)
        dims.at[dims.count - size.count + axis] = size.at[axis];
    return tl_record(r, x->type, TL_ITEMS(dims), TL_LIST(x), TL_NO_NODES);
}

tl_tensor *tl_adaptive_avg_pool(tl_context *cx, tl_tensor *x, tl_ints size)
{
    return tl_build(
        cx, build_adaptive_pool,
        (tl_request){.op = TL_OP_ADAPTIVE_AVG_POOL, .inputs = TL_LIST(x), .ints = size});
}
