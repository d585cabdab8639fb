#include "lowering/loops/accumulator.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"

static tl_list load_all(tl_ir *ir, tl_list buffers, tl_list position)
{
    tl_node **values = TL_NEW(&ir->arena, tl_node *, buffers.count);
    for (int i = 0; i < buffers.count; i++)
        values[i] =
            tl_ir_load(ir, buffers.at[i], tl_ir_inside(ir, buffers.at[i], position), position);
    return (tl_list){values, buffers.count};
}

tl_node *tl_store_all(tl_ir *ir, tl_list buffers, tl_list position, tl_list values, tl_node *mask)
{
    TL_ASSERT(&ir->arena, buffers.count > 0 && values.count == buffers.count);
    mask = tl_ir_and(ir, mask, tl_ir_inside(ir, buffers.at[0], position));
    tl_nodes stores = {0};
    for (int i = 0; i < buffers.count; i++)
        TL_PUSH(&ir->arena, &stores, tl_ir_store(ir, buffers.at[i], mask, values.at[i], position));
    return tl_ir_together(ir, TL_ITEMS(stores));
}

tl_node *tl_reset_accumulator(tl_ir *ir, tl_accumulator state)
{
    return tl_store_all(ir, state.buffers, state.position, tl_identities(state.combiner),
                        tl_ir_bool(ir, true));
}

/* ---- Components that repeat ---- */

/* The elements that decide a component, through any number of merges. */
static tl_node *elements_behind(tl_ir *ir, const tl_nest *nest, int component)
{
    tl_list merged = tl_merged_state(nest->combiner);
    tl_nodes parts = {0}, elements = {0};
    TL_PUSH(&ir->arena, &parts, merged.at[component]);
    for (int i = 0; i < parts.count; i++) {
        tl_nodes under = tl_ir_postorder(ir, parts.at[i], NULL, NULL);
        TL_EACH(node, TL_ITEMS(under)) {
            if (node->op != TL_IR_STATE)
                continue;
            TL_PUSH(&ir->arena, &elements, nest->values.at[node->arg]);
            if (tl_list_find(TL_ITEMS(parts), merged.at[node->arg]) < 0)
                TL_PUSH(&ir->arena, &parts, merged.at[node->arg]);
        }
    }
    return tl_ir_tuple(
        ir, tl_ir_concat(ir, TL_ITEMS(elements), tl_ir_concat(ir, nest->guards, nest->hints)));
}

const tl_list *tl_repeating_loops(tl_ir *ir, const tl_nest *nest, const tl_target *target)
{
    if (!target->is_gpu || nest->values.count < 2 || !nest->combiner)
        return NULL;
    int first = nest->loops.count;
    while (first && !tl_loop_folds(nest->loops.at[first - 1]))
        first--;
    TL_EACH(range, nest->loops)
        if (tl_loop_kind_of(range) > TL_LOOP_UNROLLED)
            return NULL;
    tl_list *repeats = TL_NEW(&ir->arena, tl_list, nest->values.count);
    bool any = false;
    for (int i = 0; i < nest->values.count; i++) {
        tl_node *behind = elements_behind(ir, nest, i);
        TL_EACH(range, tl_list_from(nest->loops, first))
            if (tl_loop_kind_of(range) == TL_LOOP_UNROLLED &&
                tl_list_find(nest->position, range) >= 0 && !tl_depends_on(behind, range))
                repeats[i] = tl_ir_concat(ir, repeats[i], TL_LIST(range));
        any |= repeats[i].count > 0;
    }
    return any ? repeats : NULL;
}

static tl_list repeats_of(tl_accumulator state, int component)
{
    return state.repeats ? state.repeats[component] : TL_NO_NODES;
}

/* Where a component is worked out. */
static tl_list home_of(tl_ir *ir, tl_accumulator state, int component)
{
    tl_node *position = tl_ir_tuple(ir, state.position);
    TL_EACH(range, repeats_of(state, component))
        position = tl_ir_substitute(ir, position, TL_LIST(range), TL_LIST(tl_ix(ir, 0)));
    return tl_sources(position);
}

static tl_list load_state(tl_ir *ir, tl_accumulator state)
{
    tl_nodes values = {0};
    for (int i = 0; i < state.buffers.count; i++)
        TL_PUSH(&ir->arena, &values,
                load_all(ir, TL_LIST(state.buffers.at[i]), home_of(ir, state, i)).at[0]);
    return TL_ITEMS(values);
}

/* A component changes last, once all the others that need its old value have had it. */
static tl_node *store_state(tl_ir *ir, tl_accumulator state, tl_list values)
{
    tl_nodes stores = {0};
    for (int i = 0; i < values.count; i++) {
        tl_node *is_last = tl_ir_bool(ir, true);
        TL_EACH(range, repeats_of(state, i))
            is_last = tl_ir_and(ir, is_last, tl_ix_eq(ir, range, tl_ix(ir, range->hi)));
        TL_PUSH(&ir->arena, &stores,
                tl_store_all(ir, TL_LIST(state.buffers.at[i]), home_of(ir, state, i),
                             TL_LIST(values.at[i]), is_last));
    }
    return tl_ir_together(ir, TL_ITEMS(stores));
}

tl_node *tl_repeat_components(tl_ir *ir, tl_accumulator state)
{
    return tl_store_all(ir, state.buffers, state.position, load_state(ir, state),
                        tl_ir_bool(ir, true));
}

/* ---- Merging ---- */

/* Only where the sum follows the root smoothly: a comparison or a rounding would show its error. */
static tl_node *relax_root(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    switch (node->type == TL_F32 ? node->op : TL_IR_CONST) {
    case TL_IR_ADD:
    case TL_IR_SUB:
    case TL_IR_MUL:
    case TL_IR_NEG:
    case TL_IR_SELECT: return NULL;
    case TL_IR_DIV:
        return tl_dividend(node) == tl_ir_float(ir, TL_F32, 1) && tl_divisor(node)->op == TL_IR_SQRT
                   ? tl_ir_with_kind(ir, node, TL_OP_RELAXED)
                   : node;
    default: return node;
    }
}

tl_node *tl_accumulate(tl_ir *ir, tl_accumulator state, tl_list elements, tl_node *guard,
                       const tl_target *target)
{
    /* A wide vector waits longer for a root and a division than for a dozen multiplications. */
    tl_nodes terms = {0};
    for (int i = 0; i < elements.count; i++) {
        bool relaxes = target->has_root_estimate && !target->strict &&
                       tl_merged_state(state.combiner).at[i]->op == TL_IR_ADD &&
                       tl_left(tl_merged_state(state.combiner).at[i])->op == TL_IR_STATE;
        TL_PUSH(&ir->arena, &terms,
                relaxes ? tl_ir_rewrite(ir, elements.at[i], (tl_rewriter){.before = relax_root})
                        : elements.at[i]);
    }
    tl_list old = load_state(ir, state);
    tl_list merged = tl_ir_combine(ir, state.combiner, old, TL_ITEMS(terms));
    tl_nodes values = {0};
    for (int i = 0; i < old.count; i++) {
        tl_node *value = merged.at[i];
        tl_node *term = value->op == TL_IR_ADD ? tl_right(value) : NULL;
        if (term && term->op == TL_IR_MUL && tl_is_float(term->type) && target->has_fma)
            value = tl_ir_fma(ir, tl_left(term), tl_right(term), tl_left(value));
        else if (term && term->op == TL_IR_DOT && tl_is_const(tl_addend(term)))
            value = tl_ir_make(ir, tl_head_of(term),
                               TL_LIST(tl_left(term), tl_right(term), tl_left(value)));
        else if ((value->op == TL_IR_MAX || value->op == TL_IR_MIN) && value->type == TL_F32 &&
                 old.count == 1 && target->has_nan_extremes) /* a fold's order is open anyway */
            value = tl_ir_make(ir, (tl_head){value->op, TL_F32, .kind = TL_OP_RELAXED},
                               tl_sources(value));
        /* A select, since a masked store would keep the state out of registers. */
        TL_PUSH(&ir->arena, &values, tl_ir_select(ir, guard, value, old.at[i]));
    }
    return store_state(ir, state, TL_ITEMS(values));
}

static tl_node *merge(tl_ir *ir, tl_accumulator state, tl_list others, const tl_target *target)
{
    return tl_accumulate(ir, state, others, tl_ir_bool(ir, true), target);
}

tl_node *tl_merge_lanes(tl_ir *ir, tl_accumulator state, const tl_target *target)
{
    int last = state.position.count - 1;
    tl_list place = {state.position.at, last};
    tl_nodes steps = {0};
    for (int64_t half = tl_dims(state.buffers.at[0]).at[last]->arg / 2; half >= 1; half /= 2) {
        tl_node *lane = tl_ir_range(ir, "lane", tl_ix(ir, half));
        tl_list upper = tl_ir_concat(ir, place, TL_LIST(tl_ix_affine(ir, 1, lane, half)));
        state.position = tl_ir_concat(ir, place, TL_LIST(lane));
        tl_node *step = merge(ir, state, load_all(ir, state.buffers, upper), target);
        TL_PUSH(&ir->arena, &steps, tl_ir_for(ir, TL_LOOP_VECTOR, lane, step));
    }
    return tl_ir_seq(ir, TL_ITEMS(steps));
}

/* Each warp leaves its state in shared memory, and each thread merges those of its group. */
static tl_node *merge_warps(tl_ir *ir, tl_accumulator state, tl_node *thread, int64_t count,
                            const tl_target *target)
{
    tl_node *warp_size = tl_ix(ir, target->warp_threads),
            *warps = tl_ix(ir, count / target->warp_threads);
    tl_nodes shared = {0};
    TL_EACH(buffer, state.buffers)
        TL_PUSH(&ir->arena, &shared,
                tl_ir_buffer(ir, "warps", ir->next_identity++, TL_SPACE_SHARED, buffer->type,
                             TL_LIST(tl_ix_div(ir, tl_extent_of(thread), warp_size))));
    tl_node *leads = tl_ix_eq(ir, tl_ix_mod(ir, thread, warp_size), tl_ix(ir, 0));
    tl_node *publish = tl_store_all(ir, TL_ITEMS(shared), TL_LIST(tl_ix_div(ir, thread, warp_size)),
                                    load_all(ir, state.buffers, state.position), leads);

    tl_node *warp = tl_ir_range(ir, "warp", warps);
    tl_node *first = tl_ix_mul(ir, tl_ix_div(ir, thread, tl_ix(ir, count)), warps);
    tl_node *gather = merge(
        ir, state, load_all(ir, TL_ITEMS(shared), TL_LIST(tl_ix_add(ir, first, warp))), target);
    tl_node *reset = tl_reset_accumulator(ir, state);
    tl_node *body =
        tl_ir_seq(ir, TL_LIST(publish, reset, tl_ir_for(ir, TL_LOOP_UNROLLED, warp, gather)));
    TL_EACH(buffer, TL_ITEMS(shared))
        body = tl_ir_alloc(ir, buffer, 0, body);
    return body;
}

tl_node *tl_merge_threads(tl_ir *ir, tl_accumulator state, tl_node *thread, int64_t count,
                          const tl_target *target)
{
    tl_nodes steps = {0};
    for (int distance = 1; distance < count && distance < target->warp_threads; distance *= 2) {
        tl_nodes others = {0};
        TL_EACH(own, load_all(ir, state.buffers, state.position))
            TL_PUSH(&ir->arena, &others, tl_ir_shuffle(ir, own, distance));
        TL_PUSH(&ir->arena, &steps, merge(ir, state, TL_ITEMS(others), target));
    }
    if (count > target->warp_threads)
        TL_PUSH(&ir->arena, &steps, merge_warps(ir, state, thread, count, target));
    return tl_ir_seq(ir, TL_ITEMS(steps));
}
