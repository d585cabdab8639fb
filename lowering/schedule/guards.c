#include "lowering/schedule/guards.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"

/* Whether a condition on indices, and not on data, limits one of a nest's loops. */
static bool limits_a_loop(tl_ir *ir, tl_node *condition, tl_list loops)
{
    if (condition->op != TL_IR_LT || tl_left(condition)->type != TL_INDEX)
        return false;
    tl_nodes parts = tl_ir_postorder(ir, tl_left(condition), tl_ir_outside_tensors, NULL);
    bool found = false;
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->type != TL_INDEX)
            return false;
        found |= tl_list_find(loops, part) >= 0;
    }
    return found;
}

/* The conditions that one joins, if each limits a loop; or else none. */
static tl_list limits_in(tl_ir *ir, tl_node *condition, tl_list loops)
{
    tl_list limits = TL_NO_NODES;
    for (bool more = true; more; condition = more ? tl_left(condition) : NULL) {
        more = condition->op == TL_IR_AND;
        tl_node *last = more ? tl_right(condition) : condition;
        if (!limits_a_loop(ir, last, loops))
            return TL_NO_NODES;
        limits = tl_ir_concat(ir, TL_LIST(last), limits);
    }
    return limits;
}

static tl_node *guard_fold(tl_ir *ir, tl_node *node, void *any)
{
    if (node->op != TL_IR_NEST)
        return node;
    tl_nest fold = tl_nest_open(node);
    tl_node *first = fold.values.at[0];
    tl_list limits = fold.combiner && first->op == TL_IR_SELECT
                         ? limits_in(ir, tl_condition_of(first), fold.loops)
                         : TL_NO_NODES;
    if (!limits.count)
        return node;
    tl_nodes values = {0};
    TL_EACH(element, fold.values) {
        if (element->op != TL_IR_SELECT || tl_condition_of(element) != tl_condition_of(first) ||
            tl_if_false(element) != tl_identities(fold.combiner).at[values.count])
            return node;
        TL_PUSH(&ir->arena, &values, tl_if_true(element));
    }
    fold.guards = limits;
    fold.values = TL_ITEMS(values);
    *(bool *)any = true;
    return tl_nest_close(ir, &fold);
}

/* A TUPLE of a reader's guards in terms of the tile's own loop, or NULL if they cannot be put so.
 */
static tl_node *guard_at(tl_ir *ir, const tl_nest *reader, const tl_node *read, tl_node *tile)
{
    tl_list loops = tl_nest_open(tile).position, position = tl_read_position(read);
    tl_list guards = reader->combiner ? reader->guards : reader->hints;
    if (!guards.count || loops.count != 1 || tl_list_find(reader->loops, position.at[0]) < 0)
        return NULL;
    tl_node *all = tl_ir_tuple(ir, guards);
    TL_EACH(range, all->free)
        if (range != position.at[0] && !tl_depends_on(tile, range))
            return NULL;
    if (tl_extent_of(position.at[0]) != tl_nest_open(tile).shape.at[0])
        return NULL;
    return tl_ir_substitute(ir, all, position, loops);
}

/* The guards under which all reads of a tile stand, or NULL. */
static tl_node *common_guard(const tl_schedule *s, tl_node *tile)
{
    tl_ir *ir = s->ir;
    tl_node *common = NULL;
    tl_nodes nests = tl_nests_under(ir, s->root);
    TL_EACH(node, TL_ITEMS(nests)) {
        tl_nest reader = tl_nest_open(node);
        tl_nodes parts =
            tl_ir_postorder(ir, tl_ir_tuple(ir, reader.values), tl_ir_outside_tensors, NULL);
        TL_EACH(part, TL_ITEMS(parts)) {
            if (part->op != TL_IR_READ || tl_read_tensor(part) != tl_nest_tile(ir, tile, 0))
                continue;
            tl_node *guard = guard_at(ir, &reader, part, tile);
            if (!guard || (common && guard != common))
                return NULL;
            common = guard;
        }
    }
    return common;
}

void tl_infer_guards(tl_schedule *s)
{
    bool any = false;
    if (!s->updates && s->nest_count > 1)
        s->root = tl_ir_rewrite(s->ir, s->root, (tl_rewriter){.after = guard_fold, .state = &any});
    tl_nodes nests = any ? tl_nests_under(s->ir, s->root) : (tl_nodes){0};
    for (int i = nests.count - 2; i >= 0; i--) {
        tl_node *node = tl_schedule_nest(s, (int)nests.at[i]->arg);
        tl_nest tile = tl_nest_open(node);
        tl_node *guard = tile.combiner ? NULL : common_guard(s, node);
        tile.hints = guard ? tl_sources(guard) : TL_NO_NODES;
        if (guard)
            tl_replace_nest(s, node, &tile);
    }
}
