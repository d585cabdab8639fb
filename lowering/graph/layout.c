#include "lowering/graph/layout.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/hint.h"
#include "lowering/graph/convolution.h"
#include "lowering/graph/padding.h"
#include "support/integer.h"

enum { FEW_PIXELS = 16 };

/* A tensor that is a view of another, in which one of its axes comes last. */
typedef struct moved {
    tl_node *physical;
    int axis;
} moved;

typedef struct layouts {
    const tl_target *target;

    tl_map moved, padded;
    tl_map physical;   /* the tensors behind those views */
    tl_map moved_back; /* from such a view to a stored copy of it */
    tl_map copies;     /* from a tensor to a `moved` that is its copy, for readers to share */
} layouts;

static tl_list with_last(tl_ir *ir, tl_list items, int which)
{
    TL_ASSERT(&ir->arena, which >= 0 && which < items.count);
    tl_list others = tl_ir_concat(ir, (tl_list){items.at, which}, tl_list_from(items, which + 1));
    return tl_ir_concat(ir, others, TL_LIST(items.at[which]));
}

static void remember(tl_ir *ir, tl_map *map, tl_node *tensor, moved entry)
{
    moved *kept = TL_NEW(&ir->arena, moved, 1);
    *kept = entry;
    tl_map_put(&ir->arena, map, tensor, kept);
}

/* A tensor like `compute` with the given element, stored with one axis last. */
static tl_node *move_last(tl_ir *ir, layouts *l, const tl_node *compute, int axis, tl_node *element,
                          tl_fusion_hint hint)
{
    tl_list ranges = tl_bound_ranges(compute), order = with_last(ir, ranges, axis);
    tl_node *physical = tl_hinted_compute(ir, compute->data, order, element, hint);
    tl_node *view = tl_ir_compute(ir, NULL, ranges, tl_ir_read(ir, physical, order));
    tl_map_put(&ir->arena, &l->physical, physical, physical);
    remember(ir, &l->moved, view, (moved){physical, axis});
    return view;
}

/* The same read, from a tensor that has the given axis last. */
static tl_node *read_with_last(tl_ir *ir, layouts *l, const tl_node *read, int axis,
                               tl_fusion_hint hint)
{
    tl_node *tensor = tl_read_tensor(read);
    const moved *known = tl_map_get(&l->moved, tensor);
    if (!known || known->axis != axis)
        known = tl_map_get(&l->copies, tensor);
    if (!known || known->axis != axis) {
        tl_list ranges = tl_ir_ranges(ir, tl_dims(tensor));
        tl_node *copy = tl_hinted_compute(ir, "transpose", with_last(ir, ranges, axis),
                                          tl_ir_read(ir, tensor, ranges), hint);
        remember(ir, &l->copies, tensor, (moved){copy, axis});
        known = tl_map_get(&l->copies, tensor);
    }
    return tl_ir_read(ir, known->physical, with_last(ir, tl_read_position(read), axis));
}

/* The read that a factor is, or that a constant one is worked out from; or NULL. */
static tl_node *read_in_factor(tl_ir *ir, tl_node *factor, tl_node **fill)
{
    factor = factor->op == TL_IR_CAST ? tl_operand(factor) : factor;
    tl_node *read = factor->op == TL_IR_SELECT ? tl_if_true(factor) : factor;
    if (factor->is_constant && tl_is_integer(factor->type))
        return tl_reads_in(ir, factor).count ? tl_reads_in(ir, factor).at[0] : NULL;
    if (read->op != TL_IR_READ || read == factor)
        return read->op == TL_IR_READ ? read : NULL;
    *fill = tl_if_false(factor);
    bool pads =
        !(*fill)->free.count &&
        tl_condition_of(factor) == tl_ir_inside(ir, tl_read_tensor(read), tl_read_position(read));
    return pads && tl_is_integer(read->type) ? read : NULL;
}

bool tl_has_window(const tl_node *read)
{
    TL_EACH(index, tl_read_position(read))
        if (tl_ix_term_count(index) > 1)
            return true;
    return false;
}

static bool views_an_input(const tl_node *tensor)
{
    while (tensor->op == TL_IR_COMPUTE && tl_element_of(tensor)->op == TL_IR_READ)
        tensor = tl_read_tensor(tl_element_of(tensor));
    return tensor->op == TL_IR_INPUT;
}

/* Without a window, an image has come from a convolution, and weights from outside the graph. */
static bool are_image_and_weights(const layouts *l, const tl_node *image, const tl_node *weights)
{
    if (tl_read_tensor(image)->is_constant)
        return false;
    if (tl_read_tensor(weights)->is_constant)
        return tl_has_window(image) || tl_map_get(&l->moved, tl_read_tensor(image));
    return !tl_has_window(weights) &&
           (tl_has_window(image) || (tl_map_get(&l->moved, tl_read_tensor(image)) &&
                                     !tl_map_get(&l->moved, tl_read_tensor(weights)) &&
                                     views_an_input(tl_read_tensor(weights))));
}

static bool match_convolution(tl_ir *ir, const layouts *l, tl_node *compute, tl_convolution *conv)
{
    tl_contraction match;
    tl_node *fold =
        tl_element_of(compute)->op == TL_IR_PICK ? tl_picked_fold(tl_element_of(compute)) : NULL;
    tl_list ranges = tl_bound_ranges(compute);
    if (!fold || !tl_match_contraction(ir, ranges, tl_fold_elements(fold), &match))
        return false;
    tl_node *product = tl_fold_elements(fold).at[0];
    tl_node *fills[2] = {NULL}, *reads[2];
    for (int i = 0; i < 2; i++)
        reads[i] = read_in_factor(ir, product->src[i], &fills[i]);
    if (product->op != TL_IR_MUL ||
        tl_fold_combiner(fold) != tl_ir_reducer(ir, TL_SUM, product->type) || !reads[0] ||
        !reads[1])
        return false;
    int side = are_image_and_weights(l, reads[0], reads[1]); /* of the weights */
    if (!are_image_and_weights(l, reads[!side], reads[side]) || match.only[side].count != 1)
        return false;

    *conv = (tl_convolution){.compute = compute,
                             .ranges = ranges,
                             .folded = tl_bound_ranges(fold),
                             .weight = product->src[side],
                             .has_constant_weight = tl_read_tensor(reads[side])->is_constant,
                             .image = reads[!side],
                             .fill = fills[!side],
                             .output_channel = match.only[side].at[0],
                             .channel_axis = -1};
    tl_list position = tl_read_position(conv->image);
    TL_EACH(range, TL_ITEMS(match.batch))
        conv->has_groups |= !tl_ix_is_fixed(range);
    for (int axis = 0; axis < position.count && !conv->input_channel; axis++) {
        TL_EACH(range, conv->folded) {
            /* Within a group, if there are any. */
            tl_node *rest = tl_ix_sub(ir, position.at[axis], range);
            if (tl_is_value(rest, 0) ||
                (tl_ix_term_count(rest) == 1 &&
                 tl_list_find(TL_ITEMS(match.batch), tl_ix_term(rest, 0).term) >= 0)) {
                conv->input_channel = range;
                conv->channel_axis = axis;
            }
        }
    }
    const moved *known = tl_map_get(&l->moved, tl_read_tensor(conv->image));
    bool sums_pixels =
        !tl_has_window(conv->image) && conv->input_channel && known->axis != conv->channel_axis;
    return !sums_pixels && tl_can_pad(ir, conv->image);
}

/* Tensor cores are fed in runs of 16 bytes, which only the channels offer at every tap. */
static bool suits_tensor_cores(const tl_convolution *conv)
{
    enum { FEWEST_CHANNELS = 32, RUN = 8 };
    const tl_node *weights =
        conv->weight->op == TL_IR_CAST ? tl_operand(conv->weight) : conv->weight;
    const tl_node *channels = conv->input_channel ? tl_extent_of(conv->input_channel) : NULL;
    return channels && tl_is_const(channels) && channels->arg >= FEWEST_CHANNELS &&
           channels->arg % RUN == 0 && !conv->has_groups &&
           tl_extent_of(conv->output_channel)->lo >= FEWEST_CHANNELS &&
           tl_is_half(conv->image->type) && weights->op == TL_IR_READ &&
           weights->type == conv->image->type &&
           tl_list_find(tl_read_position(weights), conv->input_channel) >= 0;
}

/* The gradient of a large filter over a small image costs more to turn than the image does to
 * gather. */
static bool makes_large_filter(tl_ir *ir, const tl_convolution *conv)
{
    return !conv->has_constant_weight && tl_has_window(conv->image) &&
           tl_estimate_volume(ir, tl_list_from(conv->ranges, conv->ranges.count - 1)) <
               tl_estimate_volume(ir, tl_list_from(conv->folded, conv->folded.count - 1)) &&
           2 * tl_estimate_volume(ir, conv->folded) <
               tl_estimate_volume(ir, TL_LIST(conv->output_channel));
}

/* Lanes take the output channels if those fill half of them, or more than a row of pixels would. */
static bool suits_channels_last(tl_ir *ir, const layouts *l, const tl_convolution *conv)
{
    if (l->target->is_gpu)
        return l->target->has_async_copies && suits_tensor_cores(conv);
    const moved *known = tl_map_get(&l->moved, tl_read_tensor(conv->image));
    int64_t channels = tl_extent_of(conv->output_channel)->lo, lanes = l->target->vector_bytes / 4;
    if (conv->has_groups &&
        !(conv->has_constant_weight && known && known->axis == conv->channel_axis))
        return false;
    if (makes_large_filter(ir, conv))
        return false;
    return channels >= lanes ||
           (tl_has_window(conv->image) &&
            ((known && 2 * channels >= lanes) ||
             channels > tl_estimate(ir, tl_extent_of(conv->ranges.at[conv->ranges.count - 1]))));
}

/* The same sum, in the order of `folded`, over an image that needs no masks. */
static tl_node *sum_over_padded(tl_ir *ir, layouts *l, const tl_convolution *conv, tl_node *image,
                                tl_list folded)
{
    tl_node *weight = conv->weight, *last = folded.at[folded.count - 1];
    /* Narrow integers are multiplied a word at a time, so a pixel gets whole words. */
    int64_t per_word = tl_is_integer(image->type) ? tl_max64(4 / tl_type_bytes(image->type), 1) : 1;
    if (conv->input_channel && last == conv->input_channel && tl_is_const(tl_extent_of(last)) &&
        tl_extent_of(last)->arg % per_word) {
        tl_node *wider =
            tl_ir_range(ir, last->data, tl_ix(ir, tl_round_up(tl_extent_of(last)->arg, per_word)));
        weight = tl_ir_zero_unless(ir, tl_ix_lt(ir, wider, tl_extent_of(last)),
                                   tl_ir_substitute(ir, weight, TL_LIST(last), TL_LIST(wider)));
        image = tl_ir_substitute(ir, image, TL_LIST(last), TL_LIST(wider));
        folded = tl_ir_concat(ir, (tl_list){folded.at, folded.count - 1}, TL_LIST(wider));
    }
    tl_node *factor =
        tl_ir_cast(ir, weight->type, tl_read_padded_copy(ir, image, conv->fill, &l->padded));
    return tl_ir_reduce(ir, TL_SUM, folded, tl_ir_binary(ir, TL_IR_MUL, factor, weight));
}

/* Both operands have the channels last. The border is left to the copies, which fill in zeros. */
static tl_node *sum_for_tensor_cores(tl_ir *ir, layouts *l, const tl_convolution *conv)
{
    tl_node *weights = tl_operand(conv->weight);
    int axis = tl_list_find(tl_read_position(weights), conv->input_channel);
    tl_node *factors[] = {read_with_last(ir, l, conv->image, conv->channel_axis, TL_HINT_STORE),
                          read_with_last(ir, l, weights, axis, TL_HINT_STORE)};
    for (int i = 0; i < 2; i++)
        factors[i] = tl_ir_cast(ir, conv->weight->type, factors[i]);
    return tl_ir_reduce(
        ir, TL_SUM, with_last(ir, conv->folded, tl_list_find(conv->folded, conv->input_channel)),
        tl_ir_binary(ir, TL_IR_MUL, factors[0], factors[1]));
}

static tl_node *lay_out_convolution(tl_ir *ir, layouts *l, const tl_convolution *conv)
{
    int axis = tl_list_find(conv->ranges, conv->output_channel);
    if (l->target->is_gpu)
        return move_last(ir, l, conv->compute, axis, sum_for_tensor_cores(ir, l, conv),
                         TL_HINT_KEEP_ORDER);
    int tile = l->target->approximate && !conv->has_groups && tl_is_float(conv->compute->type)
                   ? tl_winograd_tile(ir, conv, l->target)
                   : 0;
    if (tile) {
        tl_node *image = read_with_last(ir, l, conv->image, conv->channel_axis, TL_HINT_STORE);
        return move_last(ir, l, conv->compute, axis, tl_winograd(ir, conv, image, tile),
                         TL_HINT_NONE);
    }

    /* Elements of the image are read one by one, so any layout will do. The fold follows it. */
    tl_node *image = conv->image;
    tl_list folded = conv->folded;
    const moved *known = tl_map_get(&l->moved, tl_read_tensor(image));
    /* A padded image is copied anyway, and its channels then make the better inner loop. */
    bool repays_turning =
        conv->input_channel &&
        !tl_is_value(tl_ir_inside(ir, tl_read_tensor(image), tl_read_position(image)), true);
    bool needs_words =
        conv->input_channel && tl_is_integer(image->type) && tl_type_bytes(image->type) < 4;
    if ((known && known->axis == conv->channel_axis) || repays_turning || needs_words) {
        image = read_with_last(ir, l, image, conv->channel_axis,
                               needs_words && !repays_turning ? TL_HINT_STORE : TL_HINT_NONE);
        folded = with_last(ir, folded, tl_list_find(folded, conv->input_channel));
    }
    return move_last(ir, l, conv->compute, axis, sum_over_padded(ir, l, conv, image, folded),
                     TL_HINT_KEEP_ORDER);
}

typedef struct follower {
    layouts *layouts;
    tl_node *channel;
    double few; /* elements, beside those of the tensor that follows */
} follower;

/* Turns a constant or a small filter, so that it too is contiguous along the channels. */
static tl_node *follow_with_weights(tl_ir *ir, tl_node *node, void *state)
{
    const follower *f = state;
    if (node->op != TL_IR_READ || (!tl_read_tensor(node)->is_constant &&
                                   tl_estimate_volume(ir, tl_dims(tl_read_tensor(node))) > f->few))
        return tl_is_tensor(node) ? node : NULL;
    int axis = tl_list_find(tl_read_position(node), f->channel);
    if (axis < 0 ||
        tl_estimate_volume(ir, tl_list_from(tl_dims(tl_read_tensor(node)), axis + 1)) == 1)
        return node;
    return read_with_last(ir, f->layouts, node, axis, TL_HINT_STORE);
}

/* The axis of a tensor that walks along the channels of a moved source, or -1. */
static int channel_axis_of(tl_ir *ir, const layouts *l, const tl_node *read, tl_list ranges)
{
    const moved *source = tl_map_get(&l->moved, tl_read_tensor(read));
    tl_list position = tl_read_position(read);
    tl_node *channel = source ? position.at[source->axis] : NULL;
    for (int axis = 0; source && axis < ranges.count; axis++) {
        tl_node *range = ranges.at[axis];
        if (channel->free.count == 1 ? tl_depends_on(channel, range)
                                     : tl_ix_stride(ir, channel, range) == tl_ix(ir, 1))
            return axis;
    }
    return -1;
}

static tl_node *follow(tl_ir *ir, layouts *l, tl_node *compute, const tl_node *read, int axis)
{
    /* Shuffled channels are shuffled once, and not by every reader. */
    const moved *source = tl_map_get(&l->moved, tl_read_tensor(read));
    bool shuffles = tl_read_position(read).at[source->axis]->op == TL_IR_FLOORDIV;
    tl_rewriter how = {.before = follow_with_weights,
                       .state = &(follower){l, tl_bound_ranges(compute).at[axis],
                                            tl_estimate_volume(ir, tl_dims(compute)) / FEW_PIXELS}};
    bool folds = tl_element_of(compute)->op == TL_IR_PICK;
    return move_last(ir, l, compute, axis, tl_ir_rewrite(ir, tl_element_of(compute), how),
                     folds      ? TL_HINT_KEEP_ORDER
                     : shuffles ? TL_HINT_STORE
                                : TL_HINT_NONE);
}

/* The same tensor, with one of its reads going to a stored copy that has the written layout. */
static tl_node *move_back(tl_ir *ir, layouts *l, tl_node *compute, tl_node *read)
{
    tl_node *view = tl_read_tensor(read);
    if (!tl_map_get(&l->moved_back, view))
        tl_map_put(&ir->arena, &l->moved_back, view,
                   tl_hinted_compute(ir, "transpose", tl_bound_ranges(view), tl_element_of(view),
                                     TL_HINT_STORE));
    tl_node *copy = tl_ir_read(ir, tl_map_get(&l->moved_back, view), tl_read_position(read));
    return tl_ir_compute(ir, compute->data, tl_bound_ranges(compute),
                         tl_ir_replace_value(ir, tl_element_of(compute), read, copy));
}

/* As when a reshape merges the channels with the pixels, or a window slides with the lanes. */
static bool would_gather(tl_ir *ir, const layouts *l, const tl_node *read, tl_list ranges,
                         bool follows)
{
    const moved *source = tl_map_get(&l->moved, tl_read_tensor(read));
    if (!source)
        return false;
    tl_list position = tl_read_position(read);
    tl_list pixels = tl_list_from(tl_dims(tl_read_tensor(read)), source->axis + 1);
    bool merges = false;
    TL_EACH(range, ranges)
        merges |= tl_depends_on(position.at[source->axis], range) &&
                  tl_depends_on(position.at[position.count - 1], range);
    return tl_estimate_volume(ir, pixels) >= FEW_PIXELS &&
           (merges || (!follows && tl_has_window(read)));
}

/* A tensor that walks along the moved axis of a source moves that axis too. */
static tl_node *follow_sources(tl_ir *ir, layouts *l, tl_node *compute)
{
    bool is_contraction = tl_is_contraction(ir, compute);
    tl_list ranges = tl_bound_ranges(compute);
    tl_nodes reads = tl_reads_in(ir, tl_element_of(compute));
    TL_EACH(read, TL_ITEMS(reads)) {
        int axis = is_contraction ? -1 : channel_axis_of(ir, l, read, ranges);
        if (would_gather(ir, l, read, ranges, axis >= 0))
            compute = move_back(ir, l, compute, read);
        else if (axis >= 0 && tl_estimate_volume(ir, tl_list_from(ranges, axis + 1)) > 1)
            return follow(ir, l, compute, read, axis);
    }
    return compute;
}

/* A model's own transposition of the last axis to the second, as after a layer norm. */
static bool puts_channels_first(tl_ir *ir, const tl_node *compute)
{
    tl_node *read = tl_element_of(compute);
    tl_list ranges = tl_bound_ranges(compute);
    if (read->op != TL_IR_READ || ranges.count < 3 || tl_read_position(read).count != ranges.count)
        return false;
    tl_list order = with_last(ir, ranges, 1);
    for (int axis = 0; axis < order.count; axis++)
        if (!tl_is_value(tl_ix_sub(ir, tl_read_position(read).at[axis], order.at[axis]), 0) ||
            tl_dims(tl_read_tensor(read)).at[axis] != tl_extent_of(order.at[axis]))
            return false;
    return true;
}

static tl_node *lay_out(tl_ir *ir, tl_node *node, void *state)
{
    layouts *l = state;
    tl_convolution conv;
    if (node->op != TL_IR_COMPUTE || node->is_constant)
        return node;
    if ((!l->target->is_gpu || tl_is_half(node->type)) && puts_channels_first(ir, node) &&
        !tl_map_get(&l->moved, tl_read_tensor(tl_element_of(node)))) {
        remember(ir, &l->moved, node, (moved){tl_read_tensor(tl_element_of(node)), 1});
        return node;
    }
    if (match_convolution(ir, l, node, &conv) && suits_channels_last(ir, l, &conv))
        return lay_out_convolution(ir, l, &conv);
    node = follow_sources(ir, l, node);
    if (l->target->is_gpu || !match_convolution(ir, l, node, &conv) || !tl_has_window(conv.image))
        return node;
    return tl_ir_compute(ir, node->data, conv.ranges,
                         sum_over_padded(ir, l, &conv, conv.image, conv.folded));
}

static bool has_windows(tl_ir *ir, tl_node *tensors)
{
    bool found = false;
    tl_nodes nodes = tl_ir_postorder(ir, tensors, NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes)) {
        tl_nodes reads = node->op == TL_IR_FOLD && !found ? tl_reads_in(ir, node) : (tl_nodes){0};
        TL_EACH(read, TL_ITEMS(reads))
            found |= tl_has_window(read);
    }
    TL_VEC_RELEASE(&ir->arena, &nodes);
    return found;
}

tl_node *tl_choose_layouts(tl_ir *ir, tl_node *tensors, const tl_target *target)
{
    if (!has_windows(ir, tensors))
        return tensors;
    layouts l = {.target = target};
    tensors = tl_ir_rewrite(ir, tensors, (tl_rewriter){.after = lay_out, .state = &l});
    return target->is_gpu ? tensors : tl_read_padded_copies(ir, tensors, &l.physical);
}
