/* A fold whose terms count only between two bounds that come from data visits only those.
 *
 *     for k < n                                     for k < min(end[i], n) - max(start[i], 0)
 *       acc += select(start[i] <= k &&        =>      the same, from max(start[i], 0) on
 *                     k < end[i], x[k], 0) */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/nest.h"
#include "lowering/loops/loops.h"
#include "lowering/schedule/relax.h"

enum { FEWEST_TRIPS = 4, MOST_CONDITIONS = 8 };

/* A sum starts at +0, and so never holds the -0 that this would change. */
static tl_node *drop_added_zero(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir, (void)state;
    bool adds_zero = node->op == TL_IR_ADD && tl_left(node)->op == TL_IR_LOAD &&
                     tl_is_const(tl_right(node)) && !tl_right(node)->arg;
    return adds_zero ? tl_left(node) : node;
}

static bool is_idle_unless(tl_ir *ir, tl_node *store, tl_node *condition)
{
    tl_node *value =
        tl_ir_replace_value(ir, tl_stored_value(store), condition, tl_ir_bool(ir, false));
    value = tl_ir_rewrite(ir, value, (tl_rewriter){.after = drop_added_zero});
    return value->op == TL_IR_LOAD && tl_buffer_of(value) == tl_buffer_of(store) &&
           tl_is_value(tl_mask_of(value), true) &&
           tl_access_offset(ir, value) == tl_access_offset(ir, store);
}

/* The ranges around a loop on which all lanes agree. */
static tl_list uniform_ranges(tl_ir *ir, const tl_node *loop)
{
    tl_nodes uniform = {0};
    TL_EACH(range, loop->free)
        if (tl_loop_kind_of(range) != TL_LOOP_VECTOR)
            TL_PUSH(&ir->arena, &uniform, range);
    return TL_ITEMS(uniform);
}

/* Whether a rising counter fits 32 bits to the end. One that wraps is below its limit again. */
static tl_node *never_wraps(tl_ir *ir, const tl_node *loop, tl_node *counter)
{
    tl_node *range = tl_range_of(loop);
    tl_node *last = tl_ir_substitute(ir, counter, TL_LIST(range),
                                     TL_LIST(tl_ix_affine(ir, 1, tl_extent_of(range), -1)));
    tl_node *fits = tl_ix_le(ir, last, tl_ix(ir, INT32_MAX));
    tl_node *margin = tl_relax(ir, fits, uniform_ranges(ir, loop), TL_FOR_ALL);
    return margin ? tl_ix_lt(ir, margin, tl_ix(ir, 0)) : tl_ir_bool(ir, tl_is_value(fits, true));
}

static bool is_known_outside(tl_ir *ir, const tl_node *value, const tl_node *loop)
{
    tl_list uniform = uniform_ranges(ir, loop);
    TL_EACH(range, value->free)
        if (tl_list_find(uniform, range) < 0)
            return false;
    return !value->reads_mutable;
}

typedef struct span {
    tl_node *first, *end;
} span;

static span narrow(tl_ir *ir, tl_node *loop, span trips, tl_node *comparison)
{
    tl_node *range = tl_range_of(loop), *extent = tl_extent_of(range);
    bool is_end = tl_counter_in(tl_left(comparison), range);
    tl_node *counter = tl_counter_in(comparison->src[!is_end], range),
            *bound = comparison->src[is_end];
    if (!counter || !is_known_outside(ir, bound, loop))
        return trips;
    tl_node *limit = tl_ix_affine(ir, 1, tl_ir_cast(ir, TL_INDEX, bound),
                                  is_end == (comparison->op == TL_IR_LE));
    tl_node *margin = tl_relax(ir, tl_ix_lt(ir, counter, limit),
                               tl_ir_concat(ir, uniform_ranges(ir, loop), TL_LIST(range)),
                               is_end ? TL_FOR_SOME : TL_FOR_ALL);
    tl_node *below = tl_trips_within(ir, margin, range);
    if (!below)
        return trips;
    if (!is_end)
        return (span){tl_ix_max(ir, trips.first, below), trips.end};
    if (bound->type == TL_I32)
        below = tl_ir_select(ir, never_wraps(ir, loop, counter), below, extent);
    return (span){trips.first, tl_ix_min(ir, trips.end, below)};
}

static tl_node *trim_loop(tl_ir *ir, tl_node *loop, void *state)
{
    (void)state;
    if (loop->op != TL_IR_FOR || loop->kind != TL_LOOP_SERIAL)
        return loop;
    tl_node *range = tl_range_of(loop), *store = tl_body_of(loop);
    while (store->op == TL_IR_FOR && store->kind != TL_LOOP_SERIAL)
        store = tl_body_of(store);
    if (store->op != TL_IR_STORE || tl_buffer_of(store)->kind <= TL_SPACE_OUTPUT ||
        tl_extent_of(range)->hi < FEWEST_TRIPS)
        return loop;

    span all = {tl_ix(ir, 0), tl_extent_of(range)}, trips = all;
    tl_nodes parts = tl_ir_postorder(ir, tl_stored_value(store), NULL, NULL);
    int tried = 0;
    TL_EACH(part, TL_ITEMS(parts)) {
        bool compares =
            (part->op == TL_IR_LT || part->op == TL_IR_LE) &&
            (tl_counter_in(tl_left(part), range) || tl_counter_in(tl_right(part), range));
        if (compares && tried++ < MOST_CONDITIONS && is_idle_unless(ir, store, part))
            trips = narrow(ir, loop, trips, part);
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    if (trips.first == all.first && trips.end == all.end)
        return loop;
    trips.first = tl_ix_min(ir, trips.first, all.end);
    tl_node *fewer =
        tl_ir_intern(ir, tl_head_of(range), TL_LIST(tl_ix_sub(ir, trips.end, trips.first)));
    return tl_ir_for(ir, TL_LOOP_SERIAL, fewer,
                     tl_ir_substitute(ir, tl_body_of(loop), TL_LIST(range),
                                      TL_LIST(tl_ix_add(ir, fewer, trips.first))));
}

tl_node *tl_trim_ragged_loops(tl_ir *ir, tl_node *kernel, const tl_target *target)
{
    return target->is_gpu ? kernel : tl_rewrite_statements(ir, kernel, trim_loop, NULL);
}
