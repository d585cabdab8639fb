#include "lowering/loops/tails.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/nest.h"
#include "lowering/schedule/relax.h"

/* The iterations below `whole` need no mask. If there is a `tail`, it is the one iteration that
 * meets a condition in part, and it counts only if it is below `some`. */
typedef struct trips {
    tl_node *some, *whole, *tail;
} trips;

/* A serial loop further in will stop by itself. */
static bool is_left_to_inner_loop(const tl_node *condition, tl_list kept)
{
    TL_EACH(range, condition->free)
        if (tl_loop_kind_of(range) == TL_LOOP_SERIAL && tl_list_find(kept, range) < 0)
            return true;
    return false;
}

static trips count_trips(tl_ir *ir, const tl_tailed_loop *loop)
{
    tl_list kept = tl_ir_concat(ir, loop->uniform, TL_LIST(loop->range));
    trips count = {tl_extent_of(loop->range), tl_extent_of(loop->range), NULL};
    TL_EACH(condition, loop->conditions) {
        tl_node *best = tl_relax(ir, condition, kept, TL_FOR_SOME),
                *worst = tl_relax(ir, condition, kept, TL_FOR_ALL);
        tl_node *some = tl_trips_within(ir, best, loop->range),
                *full = tl_trips_within(ir, worst, loop->range);
        if (!some)
            continue;
        count.some = tl_ix_min(ir, count.some, some);
        bool peels =
            full && full != some && !count.tail && !is_left_to_inner_loop(condition, kept) &&
            tl_ix_prove_le(ir, tl_ix_sub(ir, worst, best), tl_ix_stride(ir, best, loop->range));
        count.tail = peels ? full : count.tail;
        count.whole = tl_ix_min(ir, count.whole, peels ? full : some);
    }
    return count;
}

/* The same loop with a smaller extent, from which its body can prove more. */
static tl_node *narrowed(tl_ir *ir, const tl_node *range, tl_node *extent)
{
    return tl_ir_intern(ir, tl_head_of(range), TL_LIST(extent));
}

static tl_node *body_at(tl_ir *ir, const tl_tailed_loop *loop, tl_node *value)
{
    return tl_ir_substitute(ir, loop->body, TL_LIST(loop->range), TL_LIST(value));
}

tl_node *tl_serial_loop(tl_ir *ir, const tl_tailed_loop *loop)
{
    trips count = count_trips(ir, loop);
    tl_node *range = narrowed(ir, loop->range, count.whole);
    tl_node *whole = tl_ir_for(ir, TL_LOOP_SERIAL, range, body_at(ir, loop, range));
    if (!count.tail)
        return whole;
    tl_node *has_tail =
        tl_ir_and(ir, tl_ix_le(ir, tl_ix(ir, 0), count.tail), tl_ix_lt(ir, count.tail, count.some));
    return tl_ir_seq(ir, TL_LIST(whole, tl_ir_if(ir, has_tail, body_at(ir, loop, count.tail))));
}

tl_node *tl_unpeeled_loop(tl_ir *ir, const tl_tailed_loop *loop)
{
    tl_node *range = narrowed(ir, loop->range, count_trips(ir, loop).some);
    tl_head head = {
        .op = TL_IR_FOR, .type = TL_VOID, .kind = TL_LOOP_SERIAL, .arg = tl_loop_stages(range)};
    return tl_ir_make(ir, head, TL_LIST(range, body_at(ir, loop, range)));
}

tl_node *tl_single_iteration(tl_ir *ir, const tl_tailed_loop *loop)
{
    trips count = count_trips(ir, loop);
    if (!count.tail || tl_ix_prove_le(ir, tl_extent_of(loop->range), count.tail))
        return loop->body;
    tl_node *range =
        narrowed(ir, loop->range, tl_ix_min(ir, tl_extent_of(loop->range), count.tail));
    tl_node *whole = tl_ir_let(ir, range, loop->range, body_at(ir, loop, range));
    whole = tl_ir_if(ir, tl_ix_lt(ir, loop->range, count.tail), whole);
    tl_node *tail =
        tl_ir_if(ir, tl_ix_eq(ir, loop->range, count.tail), body_at(ir, loop, count.tail));
    return tl_ir_seq(ir, TL_LIST(whole, tail));
}
