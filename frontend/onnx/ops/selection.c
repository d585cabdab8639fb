/* Operators whose data decides how many elements they give. */
#include "frontend/composite/select.h"
#include "frontend/dsl/checks.h"
#include "frontend/onnx/rule.h"

static tl_tensor *flat(tl_context *cx, tl_tensor *x)
{
    return tl_reshape(
        cx, x,
        TL_SHAPE(tl_as_extent(cx, tl_onnx_element_count(cx, tl_shape_of(cx, x), 0, tl_rank(x)))));
}

static tl_tensor *non_zero(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0),
              *rest = tl_true_positions(cx, tl_cast(cx, flat(cx, x), TL_BOOL));
    if (!tl_rank(x))
        return tl_expand(cx, rest, TL_SHAPE(0, tl_dim(cx, rest, 0)));
    tl_tensor *rows[TL_MAX_RANK];
    for (int d = tl_rank(x) - 1; d >= 0; d--) {
        rows[d] = tl_unsqueeze(cx, d ? tl_fmod(cx, rest, tl_length(cx, x, d)) : rest, 0);
        rest = tl_div(cx, rest, tl_length(cx, x, d));
    }
    return tl_concat(cx, (tl_list){rows, tl_rank(x)}, 0);
}

/* Without an axis, input 0 is flattened. */
static tl_tensor *along_axis(tl_onnx_call *call, int *axis)
{
    tl_tensor *x = tl_onnx_arg(call, 0);
    bool has_axis = tl_onnx_has_attr(call, "axis");
    *axis = has_axis ? tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(x)) : 0;
    return has_axis ? x : flat(call->cx, x);
}

static tl_tensor *compress(tl_onnx_call *call)
{
    int axis;
    tl_tensor *x = along_axis(call, &axis), *condition = tl_onnx_arg(call, 1);
    if (tl_rank(condition) != 1 || tl_dtype_of(condition) != TL_BOOL)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the condition must be a list of bools");
    condition = tl_slice(call->cx, condition, 0, 0, tl_dim(call->cx, x, axis), 1);
    return tl_take(call->cx, x, tl_true_positions(call->cx, condition), axis);
}

/* ---- Unique ---- */

static tl_tensor *count_up(tl_context *cx, tl_extent count)
{
    tl_tensor *i = tl_index(cx, "i", count);
    return tl_compute(cx, TL_LIST(i), tl_cast(cx, i, TL_I64));
}

/* A stable sort by each column in turn, from the last, puts the rows in order. */
static void sort_by_column(void *state, tl_context *cx, tl_iteration *now)
{
    tl_tensor *columns = state;
    tl_tensor *which =
        tl_sub(cx, tl_sub(cx, tl_length(cx, columns, 0), tl_int(cx, 1)), now->number);
    tl_tensor *keys = tl_take(cx, tl_row(cx, columns, which), now->state[0], 0);
    now->state[0] = tl_take(cx, now->state[0], tl_argsort(cx, keys, 0, false), 0);
}

/* The vector v in which v[order[i]] is values[i], for a permutation. */
static tl_tensor *undo_order(tl_context *cx, tl_tensor *values, tl_tensor *order)
{
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, order, 0));
    return tl_scatter_unchecked(cx, NULL, values, TL_LIST(i), TL_LIST(tl_at(cx, order, TL_LIST(i))),
                                tl_at(cx, values, TL_LIST(i)));
}

/* Of rows in order, those that differ from the one before. As in NumPy, NaN equals NaN here. */
static tl_tensor *starts_a_run(tl_context *cx, tl_tensor *rows)
{
    tl_position at = tl_indices_of(cx, rows);
    tl_tensor *i = at.at[0], *own = tl_at(cx, rows, TL_ITEMS(at));
    tl_tensor *before = tl_at(cx, rows, TL_LIST(tl_sub(cx, i, tl_int(cx, 1)), at.at[1]));
    tl_tensor *is_either_number = tl_or(cx, tl_eq(cx, own, own), tl_eq(cx, before, before));
    tl_tensor *differs = tl_cast(cx, tl_and(cx, tl_ne(cx, own, before), is_either_number), TL_I32);
    differs = tl_gt(cx, tl_fold(cx, TL_MAX, TL_LIST(at.at[1]), differs), tl_int(cx, 0));
    return tl_compute(cx, TL_LIST(i), tl_or(cx, differs, tl_eq(cx, i, tl_int(cx, 0))));
}

static tl_tensor *unique(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    int axis;
    tl_tensor *x = along_axis(call, &axis), *rows = x, *order;
    for (int d = axis; d > 0; d--)
        rows = tl_transpose(cx, rows, d, d - 1);
    rows = tl_onnx_as_matrix(cx, tl_dtype_of(x) == TL_BOOL ? tl_cast(cx, rows, TL_U8) : rows, 1);
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = tl_length(cx, rows, 1),
                            .initial = TL_LIST(count_up(cx, tl_dim(cx, rows, 0))),
                            .body = sort_by_column, .user = tl_transpose(cx, rows, 0, 1)),
            &order);
    tl_tensor *is_first = starts_a_run(cx, tl_take(cx, rows, order, 0));
    tl_tensor *starts = tl_true_positions(cx, is_first), *firsts = tl_take(cx, order, starts, 0);
    tl_tensor *i = tl_index(cx, "i", tl_dim(cx, starts, 0));
    tl_tensor *end = tl_at_border(cx, starts, TL_LIST(tl_add(cx, i, tl_int(cx, 1))),
                                  TL_BORDER_CONSTANT, tl_length(cx, rows, 0));
    tl_tensor *counts = tl_compute(cx, TL_LIST(i), tl_sub(cx, end, tl_at(cx, starts, TL_LIST(i))));
    tl_tensor *groups =
        tl_sub(cx, tl_scan(cx, TL_SUM, tl_cast(cx, is_first, TL_I64), 0), tl_int(cx, 1));
    groups = undo_order(cx, groups, order);
    if (!tl_onnx_attr_int(call, "sorted", 1)) {
        tl_tensor *as_met = tl_argsort(cx, firsts, 0, false);
        firsts = tl_take(cx, firsts, as_met, 0);
        counts = tl_take(cx, counts, as_met, 0);
        groups =
            tl_take(cx, undo_order(cx, count_up(cx, tl_dim(cx, as_met, 0)), as_met), groups, 0);
    }
    tl_onnx_set_result(call, 1, firsts);
    tl_onnx_set_result(call, 2, groups);
    tl_onnx_set_result(call, 3, counts);
    return tl_take(cx, x, firsts, axis);
}

const tl_onnx_rule tl_onnx_selection_rules[] = {
    {"Compress", compress, .has_controls = true},
    {"NonZero", non_zero, .has_controls = true},
    {"Unique", unique, .has_controls = true},
    {0},
};
