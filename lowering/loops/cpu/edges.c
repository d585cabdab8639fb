/* Gives the interior of a loop a copy of its own, in which a border's tests are all decided: the
 * masks of padding, the minima and maxima of a clamp, the remainder that wraps or mirrors.
 *
 *     for i < n                           y[0] = x[0]
 *       y[i] = x[max(i - 1, 0)]      =>   for i < n - 1
 *                                           y[i + 1] = x[i]                                      */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/analysis/estimate.h"
#include "lowering/loops/loops.h"
#include "lowering/schedule/relax.h"

/* Each level that is split adds two copies of the body. */
enum { LARGEST_BODY = 400, LARGEST_INNERMOST_BODY = 2000, LEVELS = 2 };

typedef struct span {
    tl_node *first, *end;
} span;

typedef struct interior {
    tl_node *range;
    tl_list outside; /* the ranges that its span may depend on, and its own */
    span trips;
    tl_nodes assumed;
    bool may_narrow, is_innermost;
} interior;

static bool is_most_of_loop(tl_ir *ir, const interior *in, span part)
{
    tl_node *length = tl_ix_sub(ir, part.end, part.first);
    tl_node *is_most = tl_value_when_large(
        ir, tl_ix_le(ir, tl_extent_of(in->range), tl_ix_affine(ir, 2, length, 0)));
    return tl_is_value(is_most, true);
}

/* Whether a condition holds in the interior, which shrinks for it if most of the loop is left. A
 * mask for whole vectors, or at a ragged end, costs too little to repay bounds that change with the
 * loops outside. */
static bool assume(tl_ir *ir, interior *in, tl_node *condition, bool is_mask)
{
    if (tl_is_value(condition, true) || tl_list_find(TL_ITEMS(in->assumed), condition) >= 0)
        return true;
    tl_node *slope =
        condition->op == TL_IR_LT ? tl_ix_stride(ir, tl_left(condition), in->range) : NULL;
    tl_list kept = is_mask && (condition->lanes == 1 || (slope && slope->lo > 0))
                       ? TL_LIST(in->range)
                       : in->outside;
    tl_node *margin = in->may_narrow ? tl_relax(ir, condition, kept, TL_FOR_ALL) : NULL;
    tl_node *stride = margin ? tl_ix_stride(ir, margin, in->range) : NULL;
    if (!stride || !tl_is_const(stride) || !stride->arg)
        return false;
    tl_node *start = tl_ix_sub(ir, margin, tl_ix_mul(ir, stride, in->range));
    span part = in->trips;
    if (!tl_is_const(tl_typical_value(ir, start))) /* it depends on data */
        return false;
    if (stride->arg > 0)
        part.end =
            tl_ix_min(ir, part.end, tl_ix_div_up(ir, tl_ix_affine(ir, -1, start, 0), stride));
    else
        part.first = tl_ix_max(
            ir, part.first, tl_ix_affine(ir, 1, tl_ix_div(ir, start, tl_ix(ir, -stride->arg)), 1));
    if (!is_most_of_loop(ir, in, part))
        return false;
    in->trips = part;
    TL_PUSH(&ir->arena, &in->assumed, condition);
    return true;
}

/* Both ends of  0 <= x < limit,  or neither. */
static bool assume_within(tl_ir *ir, interior *in, tl_node *x, tl_node *limit)
{
    interior before = *in;
    if (assume(ir, in, tl_ix_le(ir, tl_ix(ir, 0), x), false) &&
        assume(ir, in, tl_ix_lt(ir, x, limit), false))
        return true;
    *in = before;
    return false;
}

static tl_node *skip_steady(tl_ir *ir, tl_node *node, void *in)
{
    (void)ir;
    return node->op != TL_IR_RANGE && tl_depends_on(node, ((interior *)in)->range) ? NULL : node;
}

/* A tile of an earlier stage holds more than its tensor, so a choice takes the place of a mask. */
static bool chooses_load(const tl_node *node)
{
    return node->op == TL_IR_SELECT && tl_if_true(node)->op == TL_IR_LOAD;
}

static tl_node *decide(tl_ir *ir, tl_node *node, void *state)
{
    interior *in = state;
    if (chooses_load(node) && node->lanes > 1 && assume(ir, in, tl_condition_of(node), false))
        return tl_if_true(node);
    bool is_on_indices = node->count == 2 && node->src[0]->type == TL_INDEX;
    switch (is_on_indices ? node->op : TL_IR_CONST) {
    case TL_IR_LT:
        if (assume(ir, in, node, true))
            return tl_ir_bool(ir, true);
        return tl_list_find(TL_ITEMS(in->assumed), tl_ir_not(ir, node)) < 0 ? node
                                                                            : tl_ir_bool(ir, false);
    case TL_IR_MIN:
    case TL_IR_MAX:
        /* A clamp that is worked out once for a whole inner loop costs nothing. */
        for (int side = 0; side < 2 && (in->is_innermost || node->lanes > 1); side++) {
            tl_node *own = node->src[side], *other = node->src[!side];
            tl_node *wins =
                node->op == TL_IR_MIN ? tl_ix_le(ir, own, other) : tl_ix_le(ir, other, own);
            if (assume(ir, in, wins, false))
                return own;
        }
        return node;
    case TL_IR_FLOORMOD:
        return assume_within(ir, in, tl_dividend(node), tl_divisor(node)) ? tl_dividend(node)
                                                                          : node;
    default: return node;
    }
}

static tl_node *in_interior(tl_ir *ir, interior *in, tl_node *node)
{
    return tl_ir_rewrite(ir, node,
                         (tl_rewriter){.before = skip_steady, .after = decide, .state = in});
}

/* The loads decide where it lies. */
static interior find_interior(tl_ir *ir, tl_node *loop)
{
    tl_node *range = tl_range_of(loop);
    interior in = {range,
                   tl_ir_concat(ir, loop->free, TL_LIST(range)),
                   {tl_ix(ir, 0), tl_extent_of(range)},
                   .may_narrow = true};
    tl_nodes parts = tl_ir_postorder(ir, tl_body_of(loop), NULL, NULL);
    in.is_innermost = true;
    TL_EACH(part, TL_ITEMS(parts))
        in.is_innermost &= part->op != TL_IR_FOR || part->kind != TL_LOOP_SERIAL;
    TL_EACH(part, parts.count <= (in.is_innermost ? LARGEST_INNERMOST_BODY : LARGEST_BODY)
                      ? TL_ITEMS(parts)
                      : TL_NO_NODES)
        if (part->op == TL_IR_LOAD || chooses_load(part))
            in_interior(ir, &in, part);
    TL_VEC_RELEASE(&ir->arena, &parts);
    in.may_narrow = false;
    in.trips.first = tl_ix_min(ir, in.trips.first, tl_extent_of(range));
    in.trips.end = tl_ix_max(ir, in.trips.end, in.trips.first);
    return in;
}

/* Its first and last tile are wide, and have an interior too, which the loops inside them find. */
static bool is_over_tiles(const tl_node *loop)
{
    const tl_node *body = tl_body_of(loop);
    while (body->op == TL_IR_FOR)
        body = tl_body_of(body);
    return body->op == TL_IR_ALLOC && tl_buffer_of(body)->kind == TL_SPACE_SCRATCH;
}

static tl_node *split(tl_ir *ir, tl_node *statement, int levels);

static tl_node *part_of(tl_ir *ir, tl_node *whole, tl_node *body, span part, int levels)
{
    tl_node *trips = tl_ix_sub(ir, part.end, part.first);
    if (trips->hi <= 0)
        return tl_ir_seq(ir, TL_NO_NODES);
    tl_node *range = tl_ir_intern(ir, tl_head_of(whole), TL_LIST(trips));
    body = tl_ir_substitute(ir, body, TL_LIST(whole), TL_LIST(tl_ix_add(ir, range, part.first)));
    return tl_ir_for(ir, TL_LOOP_SERIAL, range, split(ir, body, levels));
}

static tl_node *split(tl_ir *ir, tl_node *statement, int levels)
{
    if (!levels || tl_class_of(statement) != TL_CLASS_STATEMENT)
        return statement;
    bool is_serial = statement->op == TL_IR_FOR && statement->kind == TL_LOOP_SERIAL;
    interior in =
        is_serial && !is_over_tiles(statement) ? find_interior(ir, statement) : (interior){0};
    if (in.assumed.count) {
        tl_node *body = tl_body_of(statement);
        tl_node *head = part_of(ir, in.range, body, (span){tl_ix(ir, 0), in.trips.first}, 0);
        tl_node *middle = part_of(ir, in.range, in_interior(ir, &in, body), in.trips, levels - 1);
        tl_node *tail =
            part_of(ir, in.range, body, (span){in.trips.end, tl_extent_of(in.range)}, 0);
        return tl_ir_seq(ir, TL_LIST(head, middle, tail));
    }
    tl_nodes sources = {0};
    TL_EACH(source, tl_sources(statement))
        TL_PUSH(&ir->arena, &sources, split(ir, source, levels));
    return tl_ir_make(ir, tl_head_of(statement), TL_ITEMS(sources));
}

tl_node *tl_split_off_edges(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    return target->is_gpu ? kernel : split(ir, kernel, LEVELS);
}
