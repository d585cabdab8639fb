/* Finding a rule, and the checks and conversions that rules share. */
#include "frontend/onnx/rule.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/dsl/context.h"
#include "support/vec.h"

const tl_onnx_family tl_onnx_families[] = {
    {"Arithmetic, logic and casts", .rules = tl_onnx_pointwise_rules},
    {"Activations", .rules = tl_onnx_activation_rules},
    {"Values", .rules = tl_onnx_source_rules},
    {"Views", .rules = tl_onnx_view_rules, .moved = TL_ALL_ARGS},
    {"Indexing", .rules = tl_onnx_indexing_rules, .moved = TL_ARG(0)},
    {"Along an axis", .rules = tl_onnx_reduction_rules},
    {"Norms", .rules = tl_onnx_norm_rules},
    {"Products", .rules = tl_onnx_product_rules},
    {"Convolutions and pools", .rules = tl_onnx_window_rules},
    {"From windows to images", .rules = tl_onnx_unpool_rules},
    {"Sampling", .rules = tl_onnx_grid_rules},
    {"Regions of interest", .rules = tl_onnx_region_rules},
    {"Resolution", .rules = tl_onnx_resize_rules},
    {"Attention", .rules = tl_onnx_attention_rules},
    {"Quantisation", .rules = tl_onnx_quantize_rules},
    {"Bits and packing", .rules = tl_onnx_packing_rules},
    {"Signals", .rules = tl_onnx_signal_rules},
    {"Random numbers", .rules = tl_onnx_random_rules},
    {"Losses", .rules = tl_onnx_loss_rules},
    {"Text", .rules = tl_onnx_ngram_rules},
    {"Sequences and optionals", .rules = tl_onnx_sequence_rules},
    {"Selecting by value", .rules = tl_onnx_selection_rules},
    {"Detections", .rules = tl_onnx_suppression_rules},
    {"Recurrent layers", .rules = tl_onnx_recurrent_rules},
    {"Recurrent attention", .rules = tl_onnx_linear_attention_rules},
    {"Branches", .rules = tl_onnx_control_rules},
    {"Loops", .rules = tl_onnx_loop_rules},
    {"Retired from ONNX", .rules = tl_onnx_retired_rules},
    {"Quantisation", tl_onnx_qlinear_rules, .domain = TL_ONNX_MICROSOFT},
    {"Attention", tl_onnx_fused_attention_rules, .domain = TL_ONNX_MICROSOFT},
    {"Other fused operators", tl_onnx_fused_rules, .domain = TL_ONNX_MICROSOFT},
    {"Weights in blocks", tl_onnx_block_rules, .domain = TL_ONNX_MICROSOFT},
    {0},
};

const tl_onnx_rule *tl_onnx_find_rule(const char *domain, const char *name)
{
    for (const tl_onnx_family *family = tl_onnx_families; family->title; family++)
        for (const tl_onnx_rule *rule = family->rules; rule->name; rule++)
            if (strcmp(rule->name, name) == 0 &&
                strcmp(family->domain ? family->domain : "", domain) == 0)
                return rule;
    return NULL;
}

const tl_onnx_family *tl_onnx_family_of(const tl_onnx_rule *rule)
{
    const tl_onnx_family *family = tl_onnx_families;
    for (; family->title; family++)
        for (const tl_onnx_rule *row = family->rules; row->name; row++)
            if (row == rule)
                return family;
    return family;
}

int tl_onnx_axis(tl_onnx_call *call, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "axis %" PRId64 " is out of range for %d axes", axis,
                       rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

tl_ints tl_onnx_axes(tl_onnx_call *call, tl_ints axes, int rank)
{
    int64_t *counted = TL_NEW(call->arena, int64_t, axes.count);
    bool *seen = TL_NEW(call->arena, bool, rank);
    for (int i = 0; i < axes.count; i++) {
        int axis = tl_onnx_axis(call, axes.at[i], rank);
        if (seen[axis])
            tl_onnx_refuse(call, TL_ERR_ARGUMENT, "axis %d is given twice", axis);
        seen[axis] = true;
        counted[i] = axis;
    }
    return (tl_ints){counted, axes.count};
}

tl_ints tl_onnx_axis_range(tl_onnx_call *call, int first, int end)
{
    int64_t *axes = TL_NEW(call->arena, int64_t, end - first);
    for (int axis = first; axis < end; axis++)
        axes[axis - first] = axis;
    return (tl_ints){axes, end - first};
}

tl_tensor *tl_onnx_element_count(tl_context *cx, tl_shape shape, int first, int end)
{
    tl_tensor *count = tl_int(cx, 1);
    for (int d = first; d < end && d < shape.count; d++)
        count = tl_mul(cx, count, tl_extent_value(cx, shape.at[d]));
    return count;
}

tl_tensor *tl_onnx_as_matrix(tl_context *cx, tl_tensor *x, int axis)
{
    tl_shape shape = tl_shape_of(cx, x);
    tl_extent rows = tl_as_extent(cx, tl_onnx_element_count(cx, shape, 0, axis));
    tl_extent columns = tl_as_extent(cx, tl_onnx_element_count(cx, shape, axis, shape.count));
    return tl_reshape(cx, x, TL_SHAPE(rows, columns));
}

void tl_onnx_check_broadcast(tl_onnx_call *call, const char *name, tl_tensor *x, tl_shape shape)
{
    if (!x)
        return;
    if (tl_rank(x) > shape.count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "%s has %d axes, but the result has %d", name,
                       tl_rank(x), shape.count);
    for (int d = 1; d <= tl_rank(x); d++) {
        tl_extent own = tl_dim(call->cx, x, -d);
        if (shape.at[shape.count - d] != 1 || own == 1)
            continue;
        if (own >= 0)
            tl_onnx_refuse(call, TL_ERR_SHAPE,
                           "axis %d of %s must have size 1, as the result's has", tl_rank(x) - d,
                           name);
        tl_assume_equal(call->cx, name, own, 1);
    }
}

bool tl_onnx_is_float(tl_dtype dtype)
{
    return dtype == TL_F16 || dtype == TL_BF16 || dtype == TL_F32 || dtype == TL_F64;
}
