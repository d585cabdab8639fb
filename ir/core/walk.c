#include "ir/core/walk.h"

#include "ir/core/build.h"

typedef struct frame {
    tl_node *node;
    int next_source;         /* -1 until the node has been looked at */
    tl_node *expansion;      /* what is being rewritten in the node's place */
    const tl_origin *origin; /* of what the rewrite makes here */
} frame;

tl_nodes tl_ir_postorder(tl_ir *ir, tl_node *root, bool (*enter)(tl_node *node, void *state),
                         void *state)
{
    tl_arena *arena = &ir->arena;
    tl_nodes order = {0};
    tl_map seen = {0};
    TL_VEC(frame) stack = {0};
    TL_PUSH(arena, &stack, (frame){root, .next_source = -1});
    while (stack.count) {
        frame *top = &stack.at[stack.count - 1];
        if (top->next_source < 0)
            top->next_source = !enter || enter(top->node, state) ? 0 : top->node->count;
        if (top->next_source == top->node->count) {
            TL_PUSH(arena, &order, top->node);
            stack.count--;
            continue;
        }
        tl_node *source = top->node->src[top->next_source++];
        if (!tl_map_get(&seen, source)) {
            tl_map_put(arena, &seen, source, source);
            TL_PUSH(arena, &stack, (frame){source, .next_source = -1});
        }
    }
    TL_VEC_RELEASE(arena, &stack);
    tl_map_release(arena, &seen);
    return order;
}

bool tl_ir_outside_tensors(tl_node *node, void *state)
{
    (void)state;
    return !tl_is_tensor(node);
}

bool tl_mentions(tl_ir *ir, tl_node *value, tl_opcode op)
{
    tl_nodes parts = tl_ir_postorder(ir, value, tl_ir_outside_tensors, NULL);
    bool found = false;
    TL_EACH(part, TL_ITEMS(parts))
        found |= part->op == op;
    TL_VEC_RELEASE(&ir->arena, &parts);
    return found;
}

tl_nodes tl_reads_in(tl_ir *ir, tl_node *value)
{
    tl_nodes parts = tl_ir_postorder(ir, value, tl_ir_outside_tensors, NULL), reads = {0};
    TL_EACH(part, TL_ITEMS(parts))
        if (part->op == TL_IR_READ)
            TL_PUSH(&ir->arena, &reads, part);
    TL_VEC_RELEASE(&ir->arena, &parts);
    return reads;
}

static tl_node *rebuild(tl_ir *ir, tl_node *node, const tl_map *done)
{
    tl_nodes sources = {0};
    bool changed = false;
    TL_EACH(source, tl_sources(node)) {
        TL_PUSH(&ir->arena, &sources, tl_map_get(done, source));
        changed |= sources.at[sources.count - 1] != source;
    }
    if (changed)
        node = tl_ir_make(ir, tl_head_of(node), TL_ITEMS(sources));
    TL_VEC_RELEASE(&ir->arena, &sources);
    return node;
}

static frame frame_for(const tl_ir *ir, tl_node *node)
{
    const tl_origin *own = tl_origin_of(ir, node);
    return (frame){node, -1, .origin = own ? own : ir->origin};
}

/* `done` holds the nodes whose replacement is already known. */
static tl_node *rewrite(tl_ir *ir, tl_node *root, tl_rewriter how, tl_map *done)
{
    tl_arena *arena = &ir->arena;
    TL_VEC(frame) stack = {0};
    const tl_origin *outer = ir->origin;
    if (!tl_map_get(done, root))
        TL_PUSH(arena, &stack, frame_for(ir, root));
    while (stack.count) {
        frame *top = &stack.at[stack.count - 1];
        tl_node *node = top->node, *result = NULL, *next = NULL;
        ir->origin = top->origin;
        if (top->next_source < 0) {
            top->next_source = 0;
            result = how.before ? how.before(ir, node, how.state) : NULL;
            if (!result && how.expand)
                next = top->expansion = how.expand(ir, node, how.state);
        } else if (top->expansion) {
            result = tl_map_get(done, top->expansion);
            if (ir->origin && tl_is_made(result) && !tl_origin_of(ir, result))
                tl_map_put(arena, &ir->origins, result, (void *)ir->origin);
        } else if (top->next_source < node->count) {
            next = node->src[top->next_source++];
        } else {
            result = rebuild(ir, node, done);
            result = how.after ? how.after(ir, result, how.state) : result;
        }
        if (result) {
            tl_map_put(arena, done, node, result);
            stack.count--;
        } else if (next && !tl_map_get(done, next)) {
            TL_PUSH(arena, &stack, frame_for(ir, next));
        }
    }
    ir->origin = outer;
    root = tl_map_get(done, root);
    TL_VEC_RELEASE(arena, &stack);
    tl_map_release(arena, done);
    return root;
}

tl_node *tl_ir_keep_tensors(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir, (void)state;
    return tl_is_tensor(node) ? node : NULL;
}

tl_node *tl_ir_rewrite(tl_ir *ir, tl_node *root, tl_rewriter rewriter)
{
    return rewrite(ir, root, rewriter, &(tl_map){0});
}

static tl_node *skip_values(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir, (void)state;
    return tl_class_of(node) == TL_CLASS_STATEMENT ? NULL : node;
}

tl_node *tl_rewrite_statements(tl_ir *ir, tl_node *root,
                               tl_node *(*after)(tl_ir *ir, tl_node *statement, void *state),
                               void *state)
{
    return tl_ir_rewrite(ir, root,
                         (tl_rewriter){.before = skip_values, .after = after, .state = state});
}

static tl_node *rewrite_pairs(tl_ir *ir, tl_node *root, tl_rewriter how, tl_list from, tl_list to)
{
    tl_map done = {0};
    for (int i = 0; i < from.count; i++)
        tl_map_put(&ir->arena, &done, from.at[i], to.at[i]);
    return rewrite(ir, root, how, &done);
}

static tl_node *skip_independent(tl_ir *ir, tl_node *node, void *variables)
{
    (void)ir;
    TL_EACH(variable, node->free)
        if (tl_list_find(*(const tl_list *)variables, variable) >= 0)
            return NULL;
    return node;
}

tl_node *tl_ir_substitute(tl_ir *ir, tl_node *root, tl_list variables, tl_list values)
{
    tl_rewriter how = {.before = skip_independent, .state = &variables};
    return rewrite_pairs(ir, root, how, variables, values);
}

tl_node *tl_ir_replace(tl_ir *ir, tl_node *root, tl_list from, tl_list to)
{
    return rewrite_pairs(ir, root, (tl_rewriter){0}, from, to);
}

tl_node *tl_ir_replace_value(tl_ir *ir, tl_node *root, tl_node *from, tl_node *to)
{
    return rewrite_pairs(ir, root, (tl_rewriter){.before = tl_ir_keep_tensors}, TL_LIST(from),
                         TL_LIST(to));
}

static tl_node *fill_state(tl_ir *ir, tl_node *node, void *sides)
{
    (void)ir;
    return node->op == TL_IR_STATE ? ((const tl_list *)sides)[node->kind].at[node->arg] : NULL;
}

tl_list tl_ir_combine(tl_ir *ir, tl_node *combiner, tl_list left, tl_list right)
{
    tl_list sides[] = {[TL_LEFT] = left, [TL_RIGHT] = right};
    tl_rewriter fill = {.before = fill_state, .state = sides};
    return tl_sources(tl_ir_rewrite(ir, tl_merged_state_tuple(combiner), fill));
}
