/* Convolution and pooling: folds over a window that slides along the spatial axes. */
#include "ir/scalar/scalar.h"
#include "lowering/rules/rule.h"

/* A window on one spatial axis. */
typedef struct window {
    tl_node *size, *stride, *dilation, *before, *after;
} window;

static window window_on(const tl_call *call, int axis)
{
    tl_node *const *field = call->attributes.at;
    return (window){field[TL_WINDOW_SIZE]->src[axis], field[TL_WINDOW_STRIDE]->src[axis],
                    field[TL_WINDOW_DILATION]->src[axis], field[TL_WINDOW_BEFORE]->src[axis],
                    field[TL_WINDOW_AFTER]->src[axis]};
}

/* The attribute that follows the window. */
static int64_t last_attribute(const tl_call *call)
{
    return call->attributes.at[TL_WINDOW_FIELDS]->src[0]->arg;
}

static tl_node *window_start(tl_ir *ir, window w, tl_node *place)
{
    return tl_ix_sub(ir, tl_ix_mul(ir, w.stride, place), w.before);
}

/* Where in the input a tap of a window lies. The last indices of `at` place the window. */
static tl_axes tap_position(tl_ir *ir, const tl_call *call, tl_list at, tl_node *channel,
                            tl_list taps)
{
    tl_axes position = {{at.at[0], channel}, 2};
    tl_list places = tl_list_from(at, at.count - taps.count);
    for (int axis = 0; axis < taps.count; axis++) {
        window w = window_on(call, axis);
        position.at[position.count++] = tl_ix_add(ir, window_start(ir, w, places.at[axis]),
                                                  tl_ix_mul(ir, w.dilation, taps.at[axis]));
    }
    return position;
}

/* With the group as an axis of its own, every index is affine, as in any other contraction. */
tl_node *tl_rule_conv(tl_context *cx, const tl_call *call)
{
    tl_ir *ir = &cx->ir;
    tl_type wide = tl_wide_type(call->type);
    tl_node *groups = tl_ix(ir, last_attribute(call));
    bool grouped = groups->arg > 1;
    tl_axes dims = tl_axes_of(call->dims);
    if (grouped) {
        dims = (tl_axes){{dims.at[0], groups, tl_ix_div(ir, dims.at[1], groups)}, 3};
        TL_EACH(extent, tl_list_from(call->dims, 2))
            dims.at[dims.count++] = extent;
    }
    tl_node *y = tl_make_call(ir, TL_OP_GROUPED_CONV, wide, TL_ITEMS(dims),
                              (tl_list){call->inputs.at, 2}, call->attributes);
    if (grouped)
        y = tl_make_call(ir, TL_OP_RESHAPE, wide, call->dims, TL_LIST(y), TL_NO_NODES);
    if (call->inputs.count > 2) {
        tl_node *bias = tl_widen_tensor(cx, call->inputs.at[2]);
        y = tl_add(cx, y, tl_along_channels(cx, bias, call->dims.count));
    }
    return tl_cast(cx, y, (tl_dtype)call->type);
}

/* Padding needs no test here: a read outside a tensor gives zero. */
tl_node *tl_rule_grouped_conv(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_node *x = call->inputs.at[0], *weight = call->inputs.at[1];
    tl_list ranges = tl_fold_ranges(ir, tl_list_from(tl_dims(weight), 1));
    tl_node *channel = ranges.at[0], *filter = at.at[1];
    if (last_attribute(call) > 1) {
        tl_node *group = at.at[1];
        channel = tl_ix_add(ir, tl_ix_mul(ir, group, tl_extent_of(channel)), channel);
        filter = tl_ix_add(ir, tl_ix_mul(ir, group, call->dims.at[2]), at.at[2]);
    }
    tl_axes in_x = tap_position(ir, call, at, channel, tl_list_from(ranges, 1));
    tl_axes in_weight = {{filter}, 1};
    TL_EACH(range, ranges)
        in_weight.at[in_weight.count++] = range;
    tl_node *sample = tl_widen(ir, tl_ir_read(ir, x, TL_ITEMS(in_x)));
    tl_node *factor = tl_widen(ir, tl_ir_read(ir, weight, TL_ITEMS(in_weight)));
    return tl_ir_reduce(ir, TL_SUM, ranges, tl_ir_binary(ir, TL_IR_MUL, sample, factor));
}

/* Combines a pool's window, in which padding reads as `outside`. */
static tl_node *pool(tl_ir *ir, const tl_call *call, tl_list at, tl_reducer reducer,
                     tl_bits outside)
{
    tl_list taps = tl_fold_ranges(ir, tl_sources(call->attributes.at[TL_WINDOW_SIZE]));
    tl_axes position = tap_position(ir, call, at, at.at[1], taps);
    tl_node *sample = tl_read_padded(ir, call->inputs.at[0], TL_ITEMS(position),
                                     tl_ir_bits(ir, call->type, outside));
    return tl_ir_reduce(ir, reducer, taps, tl_widen(ir, sample));
}

tl_node *tl_rule_max_pool(tl_ir *ir, const tl_call *call, tl_list at)
{
    return pool(ir, call, at, TL_MAX, tl_scalar_lowest(call->type));
}

/* Counts are multiplied as floats: as indices, their product would be multiplied out. */
static tl_node *times_count(tl_ir *ir, tl_node *divisor, tl_node *count)
{
    return tl_ir_binary(ir, TL_IR_MUL, divisor, tl_ir_cast(ir, divisor->type, count));
}

/* How many taps of the window at `place` lie before `limit`. */
static tl_node *taps_before(tl_ir *ir, window w, tl_node *place, tl_node *limit)
{
    tl_node *distance = tl_ix_sub(ir, limit, window_start(ir, w, place));
    tl_node *taps = tl_ix_div_up(ir, distance, w.dilation);
    return tl_ix_min(ir, tl_ix_max(ir, taps, tl_ix(ir, 0)), w.size);
}

/* What overhangs the padding in ceil mode never counts in the divisor. */
tl_node *tl_rule_avg_pool(tl_ir *ir, const tl_call *call, tl_list at)
{
    int64_t counts_padding = last_attribute(call);
    tl_node *sum = pool(ir, call, at, TL_SUM, 0), *divisor = tl_ir_int(ir, sum->type, 1);
    for (int axis = 0; axis < at.count - 2; axis++) {
        window w = window_on(call, axis);
        tl_node *place = at.at[2 + axis], *extent = tl_dims(call->inputs.at[0]).at[2 + axis];
        tl_node *low = tl_ix(ir, -counts_padding * w.before->arg);
        tl_node *high = tl_ix_affine(ir, 1, extent, counts_padding * w.after->arg);
        tl_node *count =
            tl_ix_sub(ir, taps_before(ir, w, place, high), taps_before(ir, w, place, low));
        divisor = times_count(ir, divisor, count);
    }
    return tl_ir_binary(ir, TL_IR_DIV, sum, divisor);
}

/* The longest window that averages `from` elements down to `to`. */
static tl_node *longest_window(tl_ir *ir, tl_node *from, tl_node *to)
{
    tl_node *longest = tl_ix_div_up(ir, from, to);
    if (tl_is_value(tl_ix_mod(ir, from, to), 0))
        return longest;
    return tl_ix_affine(ir, 1, longest, 1);
}

/* Window i runs from floor(i * from / to) to ceil((i + 1) * from / to). */
tl_node *tl_rule_adaptive_avg_pool(tl_ir *ir, const tl_call *call, tl_list at)
{
    tl_node *x = call->inputs.at[0], *inside = tl_ir_bool(ir, true);
    tl_node *divisor = tl_ir_int(ir, tl_wide_type(call->type), 1);
    int pooled[TL_MAX_RANK] = {0};
    tl_axes sizes = {.count = 0}, position = tl_axes_of(at);
    for (int axis = 0; axis < at.count; axis++) {
        if (tl_dims(x).at[axis] == call->dims.at[axis])
            continue;
        pooled[sizes.count] = axis;
        sizes.at[sizes.count++] = longest_window(ir, tl_dims(x).at[axis], call->dims.at[axis]);
    }
    tl_list taps = tl_fold_ranges(ir, TL_ITEMS(sizes));
    for (int i = 0; i < taps.count; i++) {
        int axis = pooled[i];
        tl_node *from = tl_dims(x).at[axis], *to = call->dims.at[axis];
        tl_node *scaled = tl_ix_mul(ir, at.at[axis], from), *start = tl_ix_div(ir, scaled, to);
        tl_node *length = tl_ix_sub(ir, tl_ix_div_up(ir, tl_ix_add(ir, scaled, from), to), start);
        position.at[axis] = tl_ix_add(ir, start, taps.at[i]);
        inside = tl_ir_and(ir, inside, tl_ix_lt(ir, taps.at[i], length));
        divisor = times_count(ir, divisor, length);
    }
    tl_node *sample = tl_widen(ir, tl_element(ir, x, TL_ITEMS(position)));
    sample = tl_ir_select(ir, inside, sample, tl_ir_int(ir, sample->type, 0));
    return tl_ir_binary(ir, TL_IR_DIV, tl_ir_reduce(ir, TL_SUM, taps, sample), divisor);
}
