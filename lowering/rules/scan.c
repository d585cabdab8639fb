/* Scans. A long one is cut into blocks, so that all but a small part of its work is parallel:
 *
 *     totals[b] = sum(j < 8) x[8*b + j]
 *     y[i] = scan(totals)[i / 8 - 1] + x[i - i % 8] + ... + x[i] */
#include "ir/core/walk.h"
#include "lowering/analysis/estimate.h"
#include "lowering/rules/rule.h"

enum { BLOCK = 8, MOST_LEVELS = 3, SHORT_SCAN = 512 };

static tl_axes with_index(tl_axes position, int axis, tl_node *index)
{
    position.at[axis] = index;
    return position;
}

static tl_node *combine(tl_ir *ir, tl_node *combiner, tl_node *earlier, tl_node *later)
{
    return tl_ir_combine(ir, combiner, TL_LIST(earlier), TL_LIST(later)).at[0];
}

/* for i < n - 1:  x[i + 1] = combine(x[i], x[i + 1]) */
tl_node *tl_serial_scan(tl_ir *ir, tl_reducer reducer, tl_node *x, int axis)
{
    tl_node *self = tl_ir_self(ir, x);
    tl_node *steps = tl_ix_max(ir, tl_ix_affine(ir, 1, tl_dims(x).at[axis], -1), tl_ix(ir, 0));
    tl_axes extents = with_index(tl_axes_of(tl_dims(x)), axis, steps);
    tl_axes at = tl_axis_ranges(ir, TL_ITEMS(extents));
    tl_axes next = with_index(at, axis, tl_ix_affine(ir, 1, at.at[axis], 1));
    tl_node *element =
        combine(ir, tl_ir_reducer(ir, reducer, x->type), tl_ir_read(ir, self, TL_ITEMS(at)),
                tl_ir_read(ir, self, TL_ITEMS(next)));
    return tl_ir_update(ir, "scan", x, TL_ITEMS(at), TL_ITEMS(next), element);
}

typedef struct scan {
    tl_ir *ir;
    tl_reducer reducer;
    tl_node *combiner, *identity; /* in the type of the running value */
    int axis;
    bool is_along_memory;
} scan;

static tl_node *element_at(const scan *s, tl_node *x, tl_axes at, tl_node *index)
{
    at.at[s->axis] = index;
    return tl_ir_cast(s->ir, s->identity->type,
                      tl_widen(s->ir, tl_ir_read(s->ir, x, TL_ITEMS(at))));
}

/* Of whole blocks only, since no other has a successor. */
static tl_node *block_totals(const scan *s, tl_node *x)
{
    tl_ir *ir = s->ir;
    tl_node *block = tl_ix(ir, BLOCK), *j = tl_ir_range(ir, "r", block);
    tl_axes dims =
        with_index(tl_axes_of(tl_dims(x)), s->axis, tl_ix_div(ir, tl_dims(x).at[s->axis], block));
    tl_axes at = tl_axis_ranges(ir, TL_ITEMS(dims));
    tl_node *element = element_at(s, x, at, tl_ix_add(ir, tl_ix_mul(ir, block, at.at[s->axis]), j));
    return tl_ir_compute(
        ir, "scan", TL_ITEMS(at),
        tl_ir_pick(ir, tl_ir_fold(ir, s->combiner, TL_LIST(j), TL_LIST(element)), 0));
}

/* `so_far` with the elements of a block, up to that at a position. Lanes along the axis each look
 * back from their own place. Otherwise an unrolled block shares one chain. */
static tl_node *within_block(const scan *s, tl_node *x, tl_axes at, tl_node *so_far)
{
    tl_ir *ir = s->ir;
    tl_node *i = at.at[s->axis], *place = tl_ix_mod(ir, i, tl_ix(ir, BLOCK)), *chain[BLOCK];
    tl_node *first = tl_ix_affine(ir, BLOCK, tl_ix_div(ir, i, tl_ix(ir, BLOCK)), 0);
    for (int j = 0, back = BLOCK - 1; j < BLOCK; j++, back--) {
        tl_node *index =
            tl_ix_affine(ir, 1, s->is_along_memory ? i : first, s->is_along_memory ? -back : j);
        tl_node *next = combine(ir, s->combiner, so_far, element_at(s, x, at, index));
        tl_node *counts =
            s->is_along_memory ? tl_ix_le(ir, tl_ix(ir, back), place) : tl_ir_bool(ir, true);
        chain[j] = so_far = tl_ir_select(ir, counts, next, so_far);
    }
    return s->is_along_memory ? so_far : tl_ir_choose(ir, place, (tl_list){chain, BLOCK});
}

static tl_node *scan_in_blocks(const scan *s, tl_node *x, int levels)
{
    tl_ir *ir = s->ir;
    tl_node *totals = block_totals(s, x), *blocks = tl_dims(totals).at[s->axis];
    bool is_long = s->is_along_memory && blocks->hi > SHORT_SCAN;
    tl_node *carries = levels > 1 && is_long ? scan_in_blocks(s, totals, levels - 1)
                                             : tl_serial_scan(ir, s->reducer, totals, s->axis);
    tl_axes at = tl_axis_ranges(ir, tl_dims(x));
    tl_node *block = tl_ix_div(ir, at.at[s->axis], tl_ix(ir, BLOCK));
    tl_node *carry =
        tl_ir_select(ir, tl_ix_lt(ir, tl_ix(ir, 0), block),
                     element_at(s, carries, at, tl_ix_affine(ir, 1, block, -1)), s->identity);
    return tl_ir_compute(ir, "scan", TL_ITEMS(at), within_block(s, x, at, carry));
}

/* A scan is one chain of roundings, in which a long f32 sum would drift. */
static tl_type running_type(tl_reducer reducer, tl_type type)
{
    bool rounds = reducer == TL_SUM || reducer == TL_PROD;
    return rounds && type == TL_F32 ? TL_F64 : tl_wide_type(type);
}

/* Unless it has bits to spare, a block's total could overflow where the running one does not, and a
 * sum of positive terms could step back from one block to the next. */
static bool may_regroup(const tl_call *call, tl_reducer reducer)
{
    bool rounds = tl_is_float(call->type) && (reducer == TL_SUM || reducer == TL_PROD);
    return call->target &&
           (!rounds || (reducer == TL_SUM && call->type == TL_F32 && !call->target->strict));
}

tl_node *tl_rule_scan(tl_context *cx, const tl_call *call)
{
    tl_ir *ir = &cx->ir;
    scan s = {ir, (tl_reducer)tl_integer_attribute(call, 1),
              .axis = (int)tl_integer_attribute(call, 0)};
    tl_type type = running_type(s.reducer, call->type);
    tl_node *x = call->inputs.at[0], *y;
    if (may_regroup(call, s.reducer) && call->dims.at[s.axis]->hi > 2 * (int64_t)BLOCK) {
        s.combiner = tl_ir_reducer(ir, s.reducer, type);
        /* 0 + -0 is 0, which a sum of just the elements would not be. */
        s.identity =
            s.reducer == TL_SUM ? tl_ir_float(ir, type, -0.0) : tl_identities(s.combiner).at[0];
        s.combiner =
            tl_ir_combiner(ir, s.combiner->data, TL_LIST(s.identity), tl_merged_state(s.combiner));
        s.is_along_memory = tl_estimate_volume(ir, tl_list_from(call->dims, s.axis + 1)) < BLOCK;
        y = scan_in_blocks(&s, x, MOST_LEVELS - !tl_is_const(call->dims.at[s.axis]));
    } else {
        y = tl_serial_scan(ir, s.reducer, tl_cast(cx, x, (tl_dtype)type), s.axis);
    }
    return tl_cast(cx, y, (tl_dtype)call->type);
}
