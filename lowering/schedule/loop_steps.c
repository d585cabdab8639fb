/* The steps that rearrange the loops of one nest. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/schedule/steps.h"

static tl_node *serial_range(const tl_schedule *s, int loop, const char *verb)
{
    tl_node *range = tl_schedule_range(s, loop);
    if (tl_loop_kind_of(range) != TL_LOOP_SERIAL)
        tl_refuse_step(s, "cannot %s %s, which is already %s", verb, s->loop_names.at[loop],
                       tl_loop_kind_name(tl_loop_kind_of(range)));
    if (tl_loop_stages(range))
        tl_refuse_step(s, "cannot %s %s, which is already pipelined", verb, s->loop_names.at[loop]);
    return range;
}

/* A serial loop that no step has marked in any way. */
static tl_node *plain_range(const tl_schedule *s, int loop, const char *verb)
{
    tl_node *range = serial_range(s, loop, verb);
    if (tl_loop_peeled(range, TL_LOOP_HEAD) || tl_loop_peeled(range, TL_LOOP_TAIL))
        tl_refuse_step(s, "cannot %s %s, which is already peeled", verb, s->loop_names.at[loop]);
    return range;
}

static tl_list substitute_all(tl_ir *ir, tl_list nodes, tl_list from, tl_list to)
{
    return tl_sources(tl_ir_substitute(ir, tl_ir_tuple(ir, nodes), from, to));
}

/* Exchanges a run of a nest's loops for others, in terms of which the old ones have `values`. */
static void exchange(tl_schedule *s, tl_list old, tl_list loops, tl_list values, tl_node *guard)
{
    tl_ir *ir = s->ir;
    tl_node *owner = tl_schedule_owner(s, (int)old.at[0]->arg);
    tl_nest nest = tl_nest_open(owner);
    int first = tl_list_find(nest.loops, old.at[0]);
    tl_list after = tl_list_from(nest.loops, first + old.count);
    nest.loops = tl_ir_concat(ir, tl_ir_concat(ir, (tl_list){nest.loops.at, first}, loops), after);
    nest.position = substitute_all(ir, nest.position, old, values);
    nest.values = substitute_all(ir, nest.values, old, values);
    nest.guards = substitute_all(ir, nest.guards, old, values);
    nest.hints = substitute_all(ir, nest.hints, old, values);
    if (guard && !tl_is_value(guard, true))
        nest.guards = tl_ir_concat(ir, nest.guards, TL_LIST(guard));
    tl_replace_nest(s, owner, &nest);
}

/* A factor beyond a loop's extent only adds idle iterations, and enough of those overflow indices.
 */
static void refuse_padding(const tl_schedule *s, const tl_node *range, int64_t factor)
{
    const double most_iterations = 0x1p40;
    const tl_node *owner = tl_schedule_owner(s, (int)range->arg);
    double iterations = (double)factor;
    TL_EACH(other, tl_nest_open(owner).loops)
        if (other != range && tl_is_const(tl_extent_of(other)))
            iterations *= (double)tl_extent_of(other)->arg;
    if (factor > tl_extent_of(range)->lo && iterations > most_iterations)
        tl_refuse_step(s, "cannot split %s by %lld, which would pad n%d to %.2g iterations",
                       (const char *)range->data, (long long)factor, (int)owner->arg, iterations);
}

void tl_step_split(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_node *range = plain_range(s, step->loops.at[0], "split"), *extent = tl_extent_of(range);
    if (step->amount < 1 || step->amount > INT32_MAX)
        tl_refuse_step(s, "cannot split %s by %lld", (const char *)range->data,
                       (long long)step->amount);
    refuse_padding(s, range, step->amount);
    tl_node *factor = tl_ix(ir, step->amount);
    tl_node *outer =
        tl_new_loop(s, range->data, tl_loop_role(range), tl_ix_div_up(ir, extent, factor));
    tl_node *inner = tl_new_loop(s, range->data, tl_loop_role(range), factor);
    tl_node *value = tl_ix_add(ir, tl_ix_mul(ir, outer, factor), inner);
    exchange(s, TL_LIST(range), TL_LIST(outer, inner), TL_LIST(value), tl_ix_lt(ir, value, extent));
}

void tl_step_fuse(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_list loops = tl_nest_open(tl_schedule_owner(s, step->loops.at[0])).loops;
    tl_node *first = tl_schedule_range(s, step->loops.at[0]);
    tl_list run = tl_list_from(loops, tl_list_find(loops, first));
    for (int i = 0; i < step->loops.count; i++) {
        tl_node *range = plain_range(s, step->loops.at[i], "fuse");
        if (i >= run.count || run.at[i] != range)
            tl_refuse_step(s, "cannot fuse %s, which is not directly inside %s",
                           (const char *)range->data, (const char *)run.at[i - 1]->data);
        if (tl_loop_role(range) != tl_loop_role(first))
            tl_refuse_step(s, "cannot fuse %s with %s, since only one %s",
                           (const char *)first->data, (const char *)range->data,
                           tl_loop_folds(range) || tl_loop_folds(first) ? "is folded over"
                                                                        : "runs in order");
    }
    run.count = step->loops.count;

    tl_list extents = tl_ir_extents(ir, run);
    tl_node *fused = tl_new_loop(s, run.at[run.count - 1]->data, tl_loop_role(first),
                                 tl_ix_product(ir, extents));
    tl_node **digits = TL_NEW(&ir->arena, tl_node *, run.count);
    digits[0] = fused;
    for (int i = run.count - 1; i > 0; i--) {
        digits[i] = tl_ix_mod(ir, digits[0], extents.at[i]);
        digits[0] = tl_ix_div(ir, digits[0], extents.at[i]);
    }
    exchange(s, run, TL_LIST(fused), (tl_list){digits, run.count}, NULL);
}

void tl_step_unfuse(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_node *range = plain_range(s, step->loops.at[0], "unfuse");
    tl_node *divisor = tl_loop_divisor(s, step->loops.at[0]);
    if (!divisor)
        tl_refuse_step(s, "cannot unfuse %s, which no index divides by a factor of its extent",
                       (const char *)range->data);
    tl_node *outer = tl_new_loop(s, range->data, tl_loop_role(range),
                                 tl_ix_exact_quotient(ir, tl_extent_of(range), divisor));
    tl_node *inner = tl_new_loop(s, range->data, tl_loop_role(range), divisor);
    exchange(s, TL_LIST(range), TL_LIST(outer, inner),
             TL_LIST(tl_ix_add(ir, tl_ix_mul(ir, outer, divisor), inner)), NULL);
}

static tl_node *ordered_among(tl_ir *ir, tl_list loops)
{
    tl_nodes ordered = {0};
    TL_EACH(range, loops)
        if (tl_loop_role(range) == TL_LOOP_ORDERED)
            TL_PUSH(&ir->arena, &ordered, range);
    return tl_ir_tuple(ir, TL_ITEMS(ordered));
}

void tl_step_reorder(tl_schedule *s, const tl_step *step)
{
    tl_node *owner = tl_schedule_owner(s, step->loops.at[0]);
    tl_nest nest = tl_nest_open(owner);
    tl_nodes wanted = {0}, loops = {0};
    for (int i = 0; i < step->loops.count; i++) {
        tl_node *range = tl_schedule_range(s, step->loops.at[i]);
        if (tl_list_find(nest.loops, range) < 0)
            tl_refuse_step(s, "cannot reorder %s, which is not a loop of n%d",
                           (const char *)range->data, (int)nest.identity);
        if (tl_list_find(TL_ITEMS(wanted), range) >= 0)
            tl_refuse_step(s, "cannot put %s in two places", (const char *)range->data);
        TL_PUSH(&s->ir->arena, &wanted, range);
    }
    TL_ASSERT(&s->ir->arena, wanted.count > 0);
    int next = 0;
    TL_EACH(range, nest.loops)
        TL_PUSH(&s->ir->arena, &loops,
                tl_list_find(TL_ITEMS(wanted), range) < 0 ? range : wanted.at[next++]);
    if (ordered_among(s->ir, nest.loops) != ordered_among(s->ir, TL_ITEMS(loops)))
        tl_refuse_step(s, "cannot exchange loops that update n%d in order", (int)nest.identity);
    nest.loops = TL_ITEMS(loops);
    tl_replace_nest(s, owner, &nest);
}

static void add_to_kind(tl_schedule *s, tl_node *range, int bits)
{
    tl_head head = tl_head_of(range);
    head.kind |= bits;
    tl_node *marked = tl_ir_intern(s->ir, head, tl_sources(range));
    exchange(s, TL_LIST(range), TL_LIST(marked), TL_LIST(marked), NULL);
}

void tl_step_mark(tl_schedule *s, const tl_step *step)
{
    enum { LONGEST = 1024 };
    tl_node *range = plain_range(s, step->loops.at[0], "mark"), *extent = tl_extent_of(range);
    const char *name = range->data;
    if (step->amount < 0 || step->amount > TL_LOOP_TMA)
        tl_refuse_step(s, "%lld is no kind of loop", (long long)step->amount);
    tl_loop_kind kind = (tl_loop_kind)step->amount;

    if (kind > TL_LOOP_UNROLLED && tl_loop_role(range) == TL_LOOP_ORDERED)
        tl_refuse_step(s, "%s runs in order, so it can only be serial or unrolled", name);
    if (kind > TL_LOOP_THREAD && tl_loop_folds(range) != (kind != TL_LOOP_TMA))
        tl_refuse_step(s, "%s is %sfolded over, so it cannot be %s", name,
                       tl_loop_folds(range) ? "" : "not ", tl_loop_kind_name(kind));
    if ((kind == TL_LOOP_PARALLEL || kind == TL_LOOP_CLUSTER) && tl_loop_folds(range))
        tl_refuse_step(s, "%s is folded over, so it cannot be parallel; rfactor it first", name);
    if (kind != TL_LOOP_PARALLEL && kind != TL_LOOP_SERIAL &&
        (!tl_is_const(extent) || extent->arg > LONGEST))
        tl_refuse_step(s, "a %s loop needs a constant extent of at most %d; split %s first",
                       tl_loop_kind_name(kind), LONGEST, name);
    bool halves = kind == TL_LOOP_VECTOR || (kind == TL_LOOP_THREAD && tl_loop_folds(range));
    if (halves && (extent->arg & (extent->arg - 1)))
        tl_refuse_step(s, "%s has extent %lld, which is no power of two", name,
                       (long long)extent->arg);
    add_to_kind(s, range, (int)kind);
}

void tl_step_peel(tl_schedule *s, const tl_step *step)
{
    tl_loop_end end = step->kind == TL_STEP_PEEL_HEAD ? TL_LOOP_HEAD : TL_LOOP_TAIL;
    tl_node *range = serial_range(s, step->loops.at[0], "peel");
    const char *name = range->data;
    if (step->amount < 1 || step->amount > TL_MOST_PEELED)
        tl_refuse_step(s, "cannot peel %s by %lld; the range is 1 to %d", name,
                       (long long)step->amount, TL_MOST_PEELED);
    if (tl_loop_peeled(range, end))
        tl_refuse_step(s, "that end of %s is already peeled", name);
    add_to_kind(s, range, (int)step->amount << end);
}

void tl_step_pipeline(tl_schedule *s, const tl_step *step)
{
    tl_node *range = plain_range(s, step->loops.at[0], "pipeline");
    if (step->amount < 2 || step->amount > TL_MOST_STAGES)
        tl_refuse_step(s, "cannot pipeline %s by %lld; the range is 2 to %d",
                       (const char *)range->data, (long long)step->amount, TL_MOST_STAGES);
    add_to_kind(s, range, (int)step->amount << TL_LOOP_STAGES);
}
