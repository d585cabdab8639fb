/* NonMaxSuppression. Each class of each image is a group. The candidates of a group are put in
 * order once, and each iteration then picks the best that is left of every group. */
#include <math.h>

#include "frontend/composite/select.h"
#include "frontend/dsl/context.h"
#include "frontend/onnx/rule.h"

enum { BOXES, SCORES, MOST, IOU_THRESHOLD, SCORE_THRESHOLD };

typedef struct candidates {
    tl_tensor *boxes;            /* [groups, candidates]: their numbers */
    tl_tensor *low[2], *high[2]; /* the same shape: their edges on each axis */
    tl_tensor *threshold;
} candidates;

/* Of each group, as a column. */
static tl_tensor *picked_from(tl_context *cx, tl_tensor *values, tl_tensor *picks)
{
    tl_tensor *g = tl_index(cx, "g", tl_dim(cx, values, 0));
    return tl_unsqueeze(
        cx, tl_compute(cx, TL_LIST(g), tl_at(cx, values, TL_LIST(g, tl_at(cx, picks, TL_LIST(g))))),
        1);
}

static void pick_best(void *state, tl_context *cx, tl_iteration *now)
{
    const candidates *c = state;
    tl_tensor *is_left = now->state[0], *zero = tl_int(cx, 0), *one = tl_int(cx, 1);
    tl_tensor *picks = tl_argmax(cx, tl_cast(cx, is_left, TL_U8), 1, false);
    tl_tensor *shared = one, *area = one, *picked_area = one;
    for (int axis = 0; axis < 2; axis++) {
        tl_tensor *low = picked_from(cx, c->low[axis], picks),
                  *high = picked_from(cx, c->high[axis], picks);
        tl_tensor *overlap =
            tl_sub(cx, tl_minimum(cx, high, c->high[axis]), tl_maximum(cx, low, c->low[axis]));
        shared = tl_mul(cx, shared, tl_maximum(cx, overlap, zero));
        area = tl_mul(cx, area, tl_sub(cx, c->high[axis], c->low[axis]));
        picked_area = tl_mul(cx, picked_area, tl_sub(cx, high, low));
    }
    tl_tensor *iou = tl_div(cx, shared, tl_sub(cx, tl_add(cx, area, picked_area), shared));
    tl_tensor *is_covered = tl_and(cx, tl_gt(cx, shared, zero), tl_gt(cx, iou, c->threshold));
    tl_position at = tl_indices_of(cx, is_left);
    tl_tensor *is_later =
        tl_compute(cx, TL_ITEMS(at), tl_gt(cx, at.at[1], tl_at(cx, picks, TL_LIST(at.at[0]))));
    now->state[0] = tl_and(cx, tl_and(cx, is_left, is_later), tl_not(cx, is_covered));
    now->stacked[0] = tl_squeeze(cx,
                                 tl_where(cx, picked_from(cx, is_left, picks),
                                          picked_from(cx, c->boxes, picks), tl_int(cx, -1)),
                                 1);
    now->goes_on =
        tl_gt(cx, tl_max(cx, tl_cast(cx, now->state[0], TL_U8), TL_ALL_AXES, false), zero);
}

/* A box is two corners in either order, or its centre and its sides. */
static void find_edges(tl_onnx_call *call, candidates *c, tl_tensor *classes)
{
    tl_context *cx = call->cx;
    bool is_centred = tl_onnx_attr_int(call, "center_point_box", 0);
    tl_position at = tl_indices_of(cx, c->boxes);
    tl_tensor *boxes = tl_onnx_arg(call, BOXES), *image = tl_floor_div(cx, at.at[0], classes),
              *box = tl_at(cx, c->boxes, TL_ITEMS(at));
    for (int axis = 0; axis < 2; axis++) {
        tl_tensor *a = tl_at(cx, boxes, TL_LIST(image, box, tl_int(cx, axis))),
                  *b = tl_at(cx, boxes, TL_LIST(image, box, tl_int(cx, axis + 2))),
                  *half = tl_div(cx, b, tl_int(cx, 2));
        c->low[axis] =
            tl_compute(cx, TL_ITEMS(at), is_centred ? tl_sub(cx, a, half) : tl_minimum(cx, a, b));
        c->high[axis] =
            tl_compute(cx, TL_ITEMS(at), is_centred ? tl_add(cx, a, half) : tl_maximum(cx, a, b));
    }
}

static tl_tensor *setting(tl_onnx_call *call, int k, tl_tensor *fallback)
{
    return tl_onnx_has_arg(call, k) ? tl_onnx_scalar_arg(call, k) : fallback;
}

static tl_tensor *non_max_suppression(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *boxes = tl_onnx_arg(call, BOXES), *scores = tl_onnx_arg(call, SCORES),
              *zero = tl_int(cx, 0);
    if (tl_rank(boxes) != 3 || tl_rank(scores) != 3)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "the boxes and the scores must have 3 axes");
    tl_assume_equal(cx, "the images", tl_dim(cx, boxes, 0), tl_dim(cx, scores, 0));
    tl_assume_equal(cx, "the boxes", tl_dim(cx, boxes, 1), tl_dim(cx, scores, 2));
    tl_assume_equal(cx, "a box's numbers", tl_dim(cx, boxes, 2), 4);
    tl_tensor *classes = tl_length(cx, scores, 1), *lowest = tl_float(cx, -INFINITY);
    scores = tl_flatten(cx, scores, 0, 1);
    tl_tensor *passes = tl_onnx_has_arg(call, SCORE_THRESHOLD)
                            ? tl_gt(cx, scores, setting(call, SCORE_THRESHOLD, lowest))
                            : tl_ge(cx, scores, lowest);
    tl_tensor *counts = tl_sum(cx, tl_cast(cx, passes, TL_I64), TL_INTS(1), false);
    tl_extent most =
        tl_computed_extent(cx, tl_maximum(cx, tl_max(cx, counts, TL_ALL_AXES, false), zero));
    most = tl_as_extent(cx, tl_minimum(cx, tl_extent_value(cx, most), tl_length(cx, scores, 1)));
    candidates c = {tl_argtopk(cx, tl_where(cx, passes, scores, lowest), most, 1, true),
                    .threshold = setting(call, IOU_THRESHOLD, zero)};
    find_edges(call, &c, classes);
    tl_position at = tl_indices_of(cx, c.boxes);
    tl_tensor *is_left = tl_compute(cx, TL_ITEMS(at),
                                    tl_lt(cx, at.at[1], tl_at(cx, counts, TL_LIST(at.at[0])))),
              *results[2];
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = setting(call, MOST, zero), .initial = TL_LIST(is_left),
                            .stacked_count = 1, .body = pick_best, .user = &c),
            results);

    tl_tensor *picks = tl_flatten(cx, tl_transpose(cx, results[1], 0, 1), 0, 1);
    tl_tensor *places = tl_true_positions(cx, tl_ge(cx, picks, zero));
    tl_tensor *groups = tl_div(cx, places, tl_length(cx, results[1], 0));
    tl_tensor *columns[] = {tl_div(cx, groups, classes), tl_fmod(cx, groups, classes),
                            tl_take(cx, picks, places, 0)};
    for (int i = 0; i < TL_COUNT(columns); i++)
        columns[i] = tl_unsqueeze(cx, columns[i], 1);
    return tl_concat(cx, (tl_list){columns, TL_COUNT(columns)}, 1);
}

const tl_onnx_rule tl_onnx_suppression_rules[] = {
    {"NonMaxSuppression", non_max_suppression, .has_controls = true},
    {0},
};
