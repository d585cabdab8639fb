#include "lowering/schedule/footprint.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/target/costs.h"
#include "support/integer.h"

enum { LONGEST_SIDE = 1 << 20 };

/* Whether an index is its own bound. One with proved limits is better bounded by those. */
static bool stays(tl_ir *ir, tl_node *index, tl_list outside)
{
    TL_EACH(range, index->free)
        if (tl_list_find(outside, range) < 0)
            return false;
    return tl_ir_rewrite(ir, index, (tl_rewriter){.after = tl_ix_forget_bounds}) == index;
}

/* A bound on an index, in terms of the ranges outside; or NULL. A clamp bounds one side by itself,
 * and there it is passed over, so that tiles at an edge lie as the others do. */
static tl_node *bound(tl_ir *ir, tl_node *index, tl_list outside, bool upper)
{
    if (stays(ir, index, outside))
        return index;
    if (index->op == TL_IR_SUM) {
        tl_node *total = tl_ix(ir, tl_ix_constant(index));
        for (int i = 0; total && i < tl_ix_term_count(index); i++) {
            tl_term term = tl_ix_term(index, i);
            tl_node *part = bound(ir, term.term, outside, upper == (term.scale > 0));
            total = part ? tl_ix_add(ir, total, tl_ix_affine(ir, term.scale, part, 0)) : NULL;
        }
        return total;
    }
    if (index->op == TL_IR_FLOORDIV && tl_is_const(tl_divisor(index))) {
        tl_node *dividend = bound(ir, tl_dividend(index), outside, upper);
        return dividend ? tl_ix_div(ir, dividend, tl_divisor(index)) : NULL;
    }
    if (index->op == TL_IR_MAX && stays(ir, tl_right(index), outside)) {
        tl_node *inner = bound(ir, tl_left(index), outside, upper);
        return inner && upper ? tl_ix_max(ir, inner, tl_right(index)) : inner;
    }
    int64_t end = upper ? index->hi : index->lo;
    return end > -LONGEST_SIDE && end < LONGEST_SIDE ? tl_ix(ir, end) : NULL;
}

/* The least constant that is seen to exceed an index, or 0. */
static int64_t extent_for(tl_ir *ir, tl_node *last)
{
    int64_t fails = 0, holds = LONGEST_SIDE;
    if (tl_is_const(last) || !tl_ix_prove_le(ir, last, tl_ix(ir, holds - 1)))
        return tl_is_const(last) && last->arg < holds ? tl_max64(last->arg + 1, 1) : 0;
    while (holds - fails > 1) {
        int64_t middle = fails + (holds - fails) / 2;
        *(tl_ix_prove_le(ir, last, tl_ix(ir, middle - 1)) ? &holds : &fails) = middle;
    }
    return holds;
}

static bool is_local(tl_node *node, void *state)
{
    (void)state;
    return node->op != TL_IR_TILE || tl_tile_nest(node)->kind != TL_SPACE_OUTPUT;
}

/* None if another global nest reads it too. */
static tl_nodes reads_from(const tl_schedule *s, tl_node *owner, tl_node *tile)
{
    tl_ir *ir = s->ir;
    tl_nodes reads = {0}, nests = tl_nests_under(ir, s->root);
    TL_EACH(nest, TL_ITEMS(nests)) {
        if (nest->kind != TL_SPACE_OUTPUT || nest->serial < tile->serial)
            continue;
        tl_nodes parts = tl_ir_postorder(ir, nest, is_local, NULL);
        TL_EACH(part, TL_ITEMS(parts)) {
            if (part->op != TL_IR_READ || tl_read_tensor(part) != tile)
                continue;
            if (nest != owner)
                return (tl_nodes){0};
            TL_PUSH(&ir->arena, &reads, part);
        }
        TL_VEC_RELEASE(&ir->arena, &parts);
    }
    return reads;
}

tl_footprint tl_footprint_at(const tl_schedule *s, int nest, int loop, tl_space space)
{
    tl_ir *ir = s->ir;
    tl_node *whole = tl_schedule_nest(s, nest), *owner = tl_schedule_owner(s, loop);
    tl_list loops = tl_nest_open(owner).loops, dims = tl_nest_open(whole).shape;
    tl_list outside = {loops.at, tl_list_find(loops, tl_schedule_range(s, loop)) + 1};
    tl_nodes origin = {0}, shape = {0}, reads = reads_from(s, owner, tl_nest_tile(ir, whole, 0));
    for (int axis = 0; reads.count && axis < dims.count; axis++) {
        tl_node *first = NULL;
        TL_EACH(read, TL_ITEMS(reads)) {
            tl_node *least = bound(ir, tl_read_position(read).at[axis], outside, false);
            if (!least)
                return (tl_footprint){0};
            first = first ? tl_ix_min(ir, first, least) : least;
        }
        int64_t extent = 0;
        TL_EACH(read, TL_ITEMS(reads)) {
            tl_node *most = bound(ir, tl_read_position(read).at[axis], outside, true);
            int64_t own = most ? extent_for(ir, tl_ix_sub(ir, most, first)) : 0;
            if (!own)
                return (tl_footprint){0};
            extent = tl_max64(extent, own);
        }
        /* A CPU's long rows are whole cache lines, so that no vector along them needs a mask. */
        int64_t line = TL_BUFFER_ALIGNMENT / tl_type_bytes(reads.at[0]->type);
        if (space == TL_SPACE_SCRATCH && axis == dims.count - 1 && extent > line)
            extent = tl_round_up(extent, line);
        TL_PUSH(&ir->arena, &origin, first);
        TL_PUSH(&ir->arena, &shape, tl_ix(ir, extent));
    }
    return (tl_footprint){TL_ITEMS(origin), TL_ITEMS(shape)};
}

typedef struct move {
    tl_node *whole, *part; /* TILEs */
    tl_list origin;
} move;

static tl_node *read_part(tl_ir *ir, tl_node *node, void *state)
{
    const move *m = state;
    if (node->op != TL_IR_READ || tl_read_tensor(node) != m->whole)
        return node->serial < m->whole->serial ? node : NULL;
    tl_list position = tl_sources(tl_ir_rewrite(ir, tl_ir_tuple(ir, tl_read_position(node)),
                                                (tl_rewriter){.after = tl_ix_forget_bounds}));
    tl_nodes within = {0};
    for (int axis = 0; axis < position.count; axis++) {
        tl_node *index = tl_ix_sub(ir, position.at[axis], m->origin.at[axis]);
        /* To clamp a row costs nothing, and spares its elements a mask. */
        if (axis < position.count - 1 &&
            tl_dims(m->part).at[position.count - 1]->hi > TL_SHORT_AXIS)
            index = tl_ix_min(ir, tl_ix_max(ir, index, tl_ix(ir, 0)),
                              tl_ix(ir, tl_dims(m->part).at[axis]->arg - 1));
        TL_PUSH(&ir->arena, &within, index);
    }
    return tl_ir_zero_unless(ir, tl_ir_inside(ir, m->whole, position),
                             tl_ir_read(ir, m->part, TL_ITEMS(within)));
}

void tl_compute_footprint(tl_schedule *s, const tl_step *step)
{
    tl_ir *ir = s->ir;
    tl_node *node = tl_schedule_nest(s, step->nest);
    tl_nest nest = tl_nest_open(node);
    bool is_plain = nest.values.count == 1 && !nest.guards.count && !nest.hints.count;
    TL_EACH(index, nest.position)
        is_plain &= tl_is_value(index, 0) || (index->op == TL_IR_RANGE && !index->kind);
    if (node == s->root || step->loops.at[0] == TL_NO_LOOP || step->space == TL_SPACE_OUTPUT ||
        !is_plain)
        tl_refuse_step(
            s, "n%d is global, and can move only into a reader's loop, before any other step on it",
            step->nest);
    tl_node *owner = tl_schedule_owner(s, step->loops.at[0]);
    tl_footprint box = owner->kind == TL_SPACE_OUTPUT
                           ? tl_footprint_at(s, step->nest, step->loops.at[0], step->space)
                           : (tl_footprint){0};
    if (!box.shape.count)
        tl_refuse_step(
            s,
            "n%d has no footprint of constant size in %s, which must be a global nest's loop around all its readers; split that nest's loops, and move the readers first",
            step->nest, s->loop_names.at[step->loops.at[0]]);

    /* Places before the tensor repeat its first, and those after it are left out. */
    tl_nodes loops = {0}, position = {0}, from = {0}, to = {0}, guards = {0};
    for (int axis = 0; axis < box.shape.count; axis++) {
        tl_node *own =
            tl_is_value(box.shape.at[axis], 1)
                ? tl_ix(ir, 0)
                : tl_new_loop(s, axis == box.shape.count - 1 ? "j" : "i", 0, box.shape.at[axis]);
        tl_node *place = tl_ix_add(ir, box.origin.at[axis], own),
                *guard = tl_ix_lt(ir, place, nest.shape.at[axis]);
        TL_PUSH(&ir->arena, &position, own);
        if (own->op == TL_IR_RANGE)
            TL_PUSH(&ir->arena, &loops, own);
        if (!tl_is_value(guard, true))
            TL_PUSH(&ir->arena, &guards, guard);
        if (nest.position.at[axis]->op != TL_IR_RANGE)
            continue;
        TL_PUSH(&ir->arena, &from, nest.position.at[axis]);
        TL_PUSH(&ir->arena, &to, tl_ix_max(ir, place, tl_ix(ir, 0)));
    }
    tl_nest part = {nest.identity,
                    step->space,
                    box.shape,
                    TL_ITEMS(loops),
                    TL_ITEMS(position),
                    tl_sources(tl_ir_substitute(ir, tl_ir_tuple(ir, nest.values), TL_ITEMS(from),
                                                TL_ITEMS(to))),
                    .guards = TL_ITEMS(guards)};
    move m = {tl_nest_tile(ir, node, 0), tl_nest_tile(ir, tl_nest_close(ir, &part), 0), box.origin};
    s->root = tl_ir_rewrite(ir, s->root, (tl_rewriter){.before = read_part, .state = &m});
}
