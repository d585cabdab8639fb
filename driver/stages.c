#include "driver/stages.h"

#include "frontend/dsl/body.h"
#include "ir/core/walk.h"
#include "support/integer.h"

typedef TL_VEC(int) numbers;

typedef struct cutter {
    tl_context *cx;
    tl_ir *ir;
    tl_stages out;
    TL_VEC(tl_flow_step) steps;
    numbers pool;
    tl_map slots;   /* by key_of */
    tl_map symbols; /* from a SYMBOL to its number in the flow */
} cutter;

/* One block. A node's level is the first of its stages that has all that the node needs. */
typedef struct block_cut {
    cutter *c;
    tl_block block;
    tl_map levels;
    tl_map has_data; /* it is worth storing, since it depends on an input or a variable */
    int *after;      /* for each control, the level that it follows; NEVER if nothing needs it */
    int last_level;
    tl_nodes stored; /* tensors that go to a slot of their own, */
    tl_map slot_of;  /* and those slots */
} block_cut;

enum { NEVER = -2 };

/* ---- Slots and symbols ---- */

static bool is_leaf(const tl_node *tensor)
{
    return tensor->op == TL_IR_INPUT || tensor->op == TL_IR_VARIABLE;
}

/* A variable stays the same when an equality changes its shape. */
static tl_node *key_of(tl_ir *ir, tl_node *node)
{
    return node->op == TL_IR_VARIABLE ? tl_ix(ir, node->arg) : node;
}

static int new_slot(cutter *c)
{
    return c->out.flow.slot_count++;
}

static int bind(cutter *c, tl_node *variable, int slot)
{
    tl_map_put_int(&c->ir->arena, &c->slots, key_of(c->ir, variable), slot);
    return slot;
}

static int define(cutter *c, tl_node *symbol)
{
    tl_map_put_int(&c->ir->arena, &c->symbols, symbol, c->out.symbol_names.count);
    TL_PUSH(&c->ir->arena, &c->out.symbol_names, symbol->data);
    return c->out.symbol_names.count - 1;
}

static int found(cutter *c, const tl_map *map, tl_node *node)
{
    int number = tl_map_get_int(map, key_of(c->ir, node));
    if (number < 0)
        tl_raise(&c->ir->arena, TL_ERR_ARGUMENT,
                 "%s is used outside the loop or branch that it belongs to",
                 (const char *)node->data);
    return number;
}

static int slot_of(block_cut *b, tl_node *tensor)
{
    return tensor->op == TL_IR_INPUT ? (int)tensor->arg
           : is_leaf(tensor)         ? found(b->c, &b->c->slots, tensor)
                                     : tl_map_get_int(&b->slot_of, tensor);
}

static void store(block_cut *b, tl_node *tensor)
{
    if (is_leaf(tensor) || tl_map_get_int(&b->slot_of, tensor) >= 0)
        return;
    tl_map_put_int(&b->c->ir->arena, &b->slot_of, tensor, new_slot(b->c));
    TL_PUSH(&b->c->ir->arena, &b->stored, tensor);
}

static tl_flow_list list_of(cutter *c, numbers items)
{
    tl_flow_list list = {c->pool.count, items.count};
    for (int i = 0; i < items.count; i++)
        TL_PUSH(&c->ir->arena, &c->pool, items.at[i]);
    return list;
}

static int add_step(cutter *c, tl_flow_step step)
{
    step.end = c->steps.count + 1;
    TL_PUSH(&c->ir->arena, &c->steps, step);
    return c->steps.count - 1;
}

/* ---- What is needed, and when ---- */

static void add_symbols(tl_ir *ir, const tl_block *body, tl_nodes *all)
{
    tl_node *both = tl_ir_tuple(
        ir, TL_LIST(tl_block_roots(ir, body), tl_ir_tuple(ir, TL_ITEMS(body->requirements))));
    tl_nodes parts = tl_ir_postorder(ir, both, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (tl_is_computed_symbol(part))
            TL_PUSH(&ir->arena, all, part);
    TL_VEC_RELEASE(&ir->arena, &parts);
    for (int i = 0; i < body->controls.count; i++)
        for (int k = 0; k < tl_body_count(body->controls.at[i]); k++)
            add_symbols(ir, &body->controls.at[i]->bodies[k], all);
}

/* The tensors that a control takes, and then the symbols in its bodies. */
static tl_node *needs_of(tl_ir *ir, tl_control *control)
{
    tl_nodes all = {0};
    TL_EACH(tensor, tl_sources(tl_block_roots(ir, &(tl_block){.controls = {&control, 1, 1}})))
        TL_PUSH(&ir->arena, &all, tensor);
    for (int k = 0; k < tl_body_count(control); k++)
        add_symbols(ir, &control->bodies[k], &all);
    return tl_ir_tuple(ir, TL_ITEMS(all));
}

static tl_list defined_by(tl_ir *ir, const tl_control *control)
{
    return tl_ir_concat(ir, TL_ITEMS(control->results), TL_LIST(control->symbol));
}

static bool is_not_in(tl_node *node, void *map)
{
    return tl_map_get_int(map, node) < 0;
}

static void mark_used(tl_ir *ir, tl_map *seen, tl_map *used, tl_node *root)
{
    tl_nodes parts = tl_ir_postorder(ir, root, is_not_in, seen);
    TL_EACH(part, TL_ITEMS(parts)) {
        tl_map_put_int(&ir->arena, seen, part, 1);
        if (part->op == TL_IR_VARIABLE || part->op == TL_IR_SYMBOL)
            tl_map_put_int(&ir->arena, used, key_of(ir, part), 1);
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
}

/* What a block must compute or check, whatever its controls are. */
static tl_node *ends_of(tl_ir *ir, tl_block block)
{
    block.controls.count = 0;
    return tl_ir_tuple(
        ir, tl_ir_concat(ir, tl_sources(tl_block_roots(ir, &block)), TL_ITEMS(block.requirements)));
}

static void drop_unused_controls(block_cut *b)
{
    tl_ir *ir = b->c->ir;
    tl_map seen = {0}, used = {0};
    mark_used(ir, &seen, &used, ends_of(ir, b->block));
    for (int i = b->block.controls.count - 1; i >= 0; i--) {
        b->after[i] = NEVER;
        TL_EACH(defined, defined_by(ir, b->block.controls.at[i]))
            if (tl_map_get_int(&used, key_of(ir, defined)) >= 0)
                b->after[i] = 0;
        if (b->after[i] != NEVER)
            mark_used(ir, &seen, &used, needs_of(ir, b->block.controls.at[i]));
    }
}

static int level_of(const block_cut *b, const tl_node *node)
{
    return tl_map_get_int(&b->levels, node);
}

static bool has_data(const block_cut *b, const tl_node *node)
{
    return tl_map_get_int(&b->has_data, node) > 0;
}

/* `ready` has the level of what each earlier control defines. */
static int find_levels(block_cut *b, const tl_map *ready, tl_node *root)
{
    tl_ir *ir = b->c->ir;
    tl_nodes parts = tl_ir_postorder(ir, root, is_not_in, &b->levels);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (level_of(b, part) >= 0)
            continue;
        int64_t level = tl_max64(tl_map_get_int(ready, key_of(ir, part)), 0);
        bool reads_data = is_leaf(part);
        TL_EACH(source, tl_sources(part)) {
            level = tl_max64(level, level_of(b, source));
            reads_data |= has_data(b, source);
        }
        tl_map_put_int(&ir->arena, &b->levels, part, (int)(tl_is_const(part) ? 0 : level));
        tl_map_put_int(&ir->arena, &b->has_data, part, reads_data);
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    return level_of(b, root);
}

static void place_controls(block_cut *b)
{
    tl_ir *ir = b->c->ir;
    tl_map ready = {0};
    for (int i = 0; i < b->block.controls.count; i++) {
        tl_control *control = b->block.controls.at[i];
        if (b->after[i] == NEVER)
            continue;
        tl_node *needs = needs_of(ir, control);
        /* A size that is there already need not wait for a stage. */
        b->after[i] = find_levels(b, &ready, needs) -
                      (control->kind == TL_CONTROL_SIZE && is_leaf(control->operand));
        TL_EACH(needed, tl_sources(needs))
            if (tl_is_tensor(needed))
                store(b, needed);
        TL_EACH(defined, defined_by(ir, control)) {
            tl_map_put_int(&ir->arena, &ready, key_of(ir, defined), b->after[i] + 1);
            if (defined->op == TL_IR_SYMBOL) /* which its own body has shown to be at level 0 */
                tl_map_put_int(&ir->arena, &b->levels, defined, b->after[i] + 1);
        }
        b->last_level = (int)tl_max64(b->last_level, b->after[i] + 1);
    }
    find_levels(b, &ready, ends_of(ir, b->block));
}

/* ---- One stage ---- */

typedef struct stage_cut {
    block_cut *b;
    int level;
    tl_stage_graph graph;
    numbers from, to, with;
    tl_map renamed;
} stage_cut;

static tl_node *within_stage(stage_cut *s, tl_node *root);

static bool comes_from_slot(const stage_cut *s, tl_node *node)
{
    return tl_is_tensor(node) &&
           (is_leaf(node) || (level_of(s->b, node) < s->level && has_data(s->b, node)));
}

/* A stage numbers its own symbols and inputs. */
static tl_node *rename_leaf(tl_ir *ir, tl_node *node, void *state)
{
    stage_cut *s = state;
    cutter *c = s->b->c;
    tl_node *renamed = tl_map_get(&s->renamed, node);
    if (renamed || (node->op != TL_IR_SYMBOL && !comes_from_slot(s, node)))
        return renamed;
    tl_head head = tl_head_of(node);
    if (node->op == TL_IR_SYMBOL) {
        head.arg = s->graph.symbols.count;
        renamed = tl_ir_intern(ir, head, TL_NO_NODES);
        TL_PUSH(&ir->arena, &s->graph.symbols, renamed);
        TL_PUSH(&ir->arena, &s->with, found(c, &c->symbols, tl_ix_at_least(ir, node, 0)));
    } else {
        int slot = slot_of(s->b, node);
        tl_node *shape = within_stage(s, tl_shape_tuple(node));
        head = (tl_head){TL_IR_INPUT, node->type, .arg = s->graph.inputs.count,
                         .data = tl_ir_name(ir, tl_slot_name(c->cx, slot))};
        renamed = tl_ir_intern(ir, head, TL_LIST(shape));
        TL_PUSH(&ir->arena, &s->graph.inputs, renamed);
        TL_PUSH(&ir->arena, &s->from, slot);
    }
    tl_map_put(&ir->arena, &s->renamed, node, renamed);
    return renamed;
}

static tl_node *within_stage(stage_cut *s, tl_node *root)
{
    return tl_ir_rewrite(s->b->c->ir, root, (tl_rewriter){.before = rename_leaf, .state = s});
}

static void add_output(stage_cut *s, tl_node *tensor, int slot)
{
    tl_arena *arena = &s->b->c->ir->arena;
    TL_PUSH(arena, &s->graph.block.results, tensor);
    TL_PUSH(arena, &s->graph.output_names, tl_slot_name(s->b->c->cx, slot));
    TL_PUSH(arena, &s->to, slot);
}

static void add_stage(block_cut *b, int level, const int *destinations)
{
    cutter *c = b->c;
    tl_ir *ir = c->ir;
    stage_cut s = {b, .level = level};
    tl_block *own = &s.graph.block;
    for (int i = 0; i < b->block.results.count; i++)
        if (level_of(b, b->block.results.at[i]) == level)
            add_output(&s, b->block.results.at[i], destinations[i]);
    TL_EACH(tensor, TL_ITEMS(b->stored))
        if (level_of(b, tensor) == level)
            add_output(&s, tensor, slot_of(b, tensor));
    for (int i = 0; i < b->block.checks.count; i++)
        if (level_of(b, b->block.checks.at[i].fault) == level)
            TL_PUSH(&ir->arena, &own->checks, b->block.checks.at[i]);
    for (int i = 0; i < b->block.requirements.count; i++) {
        if (level_of(b, b->block.requirements.at[i]) != level)
            continue;
        TL_PUSH(&ir->arena, &own->requirements, within_stage(&s, b->block.requirements.at[i]));
        TL_PUSH(&ir->arena, &own->requirement_messages, b->block.requirement_messages.at[i]);
    }
    if (!own->results.count && !own->checks.count && !own->requirements.count)
        return;
    if (!own->results.count) /* a graph needs one */
        add_output(&s, tl_ir_compute(ir, "scalar", TL_NO_NODES, tl_ir_bool(ir, true)), new_slot(c));
    tl_set_block_roots(ir, own, within_stage(&s, tl_block_roots(ir, own)));
    tl_flow_step step = {TL_FLOW_RUN, .operand = c->out.graphs.count};
    step.from = list_of(c, s.from);
    step.to = list_of(c, s.to);
    step.with = list_of(c, s.with);
    add_step(c, step);
    TL_PUSH(&ir->arena, &c->out.graphs, s.graph);
}

/* ---- Blocks and controls ---- */

static bool is_at_level(tl_node *node, void *state)
{
    return !comes_from_slot(state, node);
}

/* From the last stage to the first, each says what it wants of the earlier ones. */
static void store_what_crosses(block_cut *b)
{
    tl_ir *ir = b->c->ir;
    tl_list ends = tl_sources(ends_of(ir, b->block));
    for (int level = b->last_level; level > 0; level--) {
        tl_nodes roots = {0};
        TL_EACH(root, tl_ir_concat(ir, ends, TL_ITEMS(b->stored)))
            if (level_of(b, root) == level)
                TL_PUSH(&ir->arena, &roots, root);
        stage_cut s = {b, .level = level};
        tl_nodes parts = tl_ir_postorder(ir, tl_ir_tuple(ir, TL_ITEMS(roots)), is_at_level, &s);
        TL_EACH(part, TL_ITEMS(parts))
            if (comes_from_slot(&s, part))
                store(b, part);
        TL_VEC_RELEASE(&ir->arena, &parts);
    }
}

static void cut_block(cutter *c, tl_block block, const int *destinations);

static void cut_body(block_cut *b, const tl_block *body, numbers destinations)
{
    for (int i = 0; i < body->captures.count; i++)
        bind(b->c, body->captures.at[i], slot_of(b, body->arguments.at[i]));
    cut_block(b->c, *body, destinations.at);
}

static void add_branch(block_cut *b, const tl_control *branch)
{
    cutter *c = b->c;
    numbers to = {0};
    TL_EACH(result, TL_ITEMS(branch->results))
        TL_PUSH(&c->ir->arena, &to, bind(c, result, new_slot(c)));
    int at = add_step(c, (tl_flow_step){TL_FLOW_BRANCH, .operand = slot_of(b, branch->operand)});
    cut_body(b, &branch->bodies[0], to);
    c->steps.at[at].middle = c->steps.count;
    cut_body(b, &branch->bodies[1], to);
    c->steps.at[at].end = c->steps.count;
}

static void add_loop(block_cut *b, const tl_control *loop)
{
    cutter *c = b->c;
    tl_arena *arena = &c->ir->arena;
    tl_map outside = tl_map_copy(arena, &c->slots);
    numbers from = {0}, with = {0}, to = {0};
    for (int i = 0; i < loop->state.count; i++) {
        TL_PUSH(arena, &from, slot_of(b, loop->initial.at[i]));
        TL_PUSH(arena, &with, bind(c, loop->state.at[i], new_slot(c)));
    }
    for (int i = 0; i < loop->bodies[0].results.count; i++)
        TL_PUSH(arena, &to, new_slot(c));
    TL_ASSERT(arena, loop->results.count >= 0 && to.count >= loop->results.count);
    tl_flow_step step = {TL_FLOW_LOOP, slot_of(b, loop->operand), define(c, loop->symbol),
                         .condition =
                             to.count > loop->results.count ? to.at[to.count - 1] : TL_NO_SLOT};
    step.from = list_of(c, from);
    step.with = list_of(c, with);
    step.to = list_of(c, to);
    step.to.count = loop->results.count;
    int at = add_step(c, step);
    cut_body(b, &loop->bodies[0], to);
    c->steps.at[at].end = c->steps.count;
    tl_map_release(arena, &c->slots);
    c->slots = outside;
    for (int i = 0; i < loop->results.count; i++)
        bind(c, loop->results.at[i], i < with.count ? with.at[i] : to.at[i]);
}

static void cut_block(cutter *c, tl_block block, const int *destinations)
{
    tl_arena *arena = &c->ir->arena;
    block_cut b = {c, block, .after = TL_NEW(arena, int, block.controls.count)};
    drop_unused_controls(&b);
    place_controls(&b);
    store_what_crosses(&b);
    for (int level = -1; level <= b.last_level; level++) {
        if (level >= 0)
            add_stage(&b, level, destinations);
        for (int i = 0; i < block.controls.count; i++) {
            const tl_control *control = block.controls.at[i];
            if (b.after[i] != level)
                continue;
            if (control->kind == TL_CONTROL_SIZE)
                add_step(c, (tl_flow_step){TL_FLOW_SIZE, slot_of(&b, control->operand),
                                           .symbol = define(c, control->symbol)});
            else if (control->kind == TL_CONTROL_LOOP)
                add_loop(&b, control);
            else
                add_branch(&b, control);
        }
    }
}

/* ---- The whole ---- */

const char *tl_slot_name(tl_context *cx, int slot)
{
    int output = slot - cx->inputs.count;
    return output < 0                   ? cx->inputs.at[slot]->data
           : output < cx->outputs.count ? cx->output_names.at[output]
                                        : tl_format(&cx->ir.arena, "slot#%d", slot);
}

static tl_node *expand_definition(tl_ir *ir, tl_node *node, void *cx)
{
    (void)ir;
    return tl_expand_definition(cx, node);
}

/* The context's own lists outlive the compile, and so must not change. */
static tl_block copy_of_top(tl_context *cx)
{
    tl_ir *ir = &cx->ir;
    tl_block top = tl_context_block(cx);
    TL_VEC_UNSHARE(&ir->arena, &top.results);
    TL_VEC_UNSHARE(&ir->arena, &top.checks);
    TL_VEC_UNSHARE(&ir->arena, &top.controls);
    for (int i = 0; i < top.controls.count; i++) {
        tl_control *copy = TL_NEW(&ir->arena, tl_control, 1);
        *copy = *top.controls.at[i];
        top.controls.at[i] = copy;
        TL_VEC_UNSHARE(&ir->arena, &copy->initial);
        for (int k = 0; k < tl_body_count(copy); k++)
            TL_VEC_UNSHARE(&ir->arena, &copy->bodies[k].arguments);
    }
    tl_set_block_roots(ir, &top,
                       tl_ir_rewrite(ir, tl_block_roots(ir, &top),
                                     (tl_rewriter){.expand = expand_definition, .state = cx}));
    return top;
}

static void describe_whole(cutter *c)
{
    tl_context *cx = c->cx;
    tl_ir *ir = c->ir;
    tl_stage_graph *whole = &c->out.whole;
    *whole = (tl_stage_graph){cx->symbols, cx->inputs, .output_names = cx->output_names};
    c->out.computed_axes = TL_NEW(&ir->arena, unsigned, cx->outputs.count);
    for (int i = 0; i < cx->outputs.count; i++) {
        tl_axes dims = tl_axes_of(tl_dims(cx->outputs.at[i]));
        for (int axis = 0; axis < dims.count; axis++) {
            if (!tl_last_computed_symbol(ir, dims.at[axis]))
                continue;
            c->out.computed_axes[i] |= 1u << axis;
            dims.at[axis] = tl_ix(ir, 0);
        }
        TL_PUSH(&ir->arena, &whole->block.results,
                tl_new_variable(ir, "output", cx->outputs.at[i]->type, TL_ITEMS(dims)));
    }
    for (int i = 0; i < cx->requirements.count; i++) {
        if (tl_last_computed_symbol(ir, cx->requirements.at[i]))
            continue;
        TL_PUSH(&ir->arena, &whole->block.requirements, cx->requirements.at[i]);
        TL_PUSH(&ir->arena, &whole->block.requirement_messages, cx->requirement_messages.at[i]);
    }
}

static void check_support(tl_context *cx)
{
    const char *other = cx->collective_count ? "collectives"
                        : cx->strided.count  ? "ports with strides"
                        : cx->aliases.count  ? "outputs in place"
                                             : NULL;
    if (other)
        tl_raise(&cx->ir.arena, TL_ERR_UNSUPPORTED,
                 "a program with loops, branches or computed sizes cannot have %s", other);
    TL_EACH(input, TL_ITEMS(cx->inputs))
        if (tl_last_computed_symbol(&cx->ir, tl_shape_tuple(input)))
            tl_raise(&cx->ir.arena, TL_ERR_SHAPE, "input %s has an extent that the run computes",
                     (const char *)input->data);
}

tl_stages tl_cut_into_stages(tl_context *cx)
{
    check_support(cx);
    cutter c = {cx, &cx->ir, .out.flow.slot_count = cx->inputs.count};
    TL_EACH(symbol, TL_ITEMS(cx->symbols))
        define(&c, symbol);
    int *outputs = TL_NEW(&cx->ir.arena, int, cx->outputs.count);
    for (int i = 0; i < cx->outputs.count; i++)
        outputs[i] = new_slot(&c);
    cut_block(&c, copy_of_top(cx), outputs);
    describe_whole(&c);
    c.out.flow = (tl_flow){c.out.flow.slot_count,
                           c.out.symbol_names.count,
                           c.steps.count,
                           c.pool.count,
                           c.steps.at,
                           c.pool.at};
    return c.out;
}

void tl_enter_stage(tl_context *cx, const tl_stage_graph *graph)
{
    cx->symbols = graph->symbols;
    cx->inputs = graph->inputs;
    cx->outputs = graph->block.results;
    cx->output_names = graph->output_names;
    cx->requirements = graph->block.requirements;
    cx->requirement_messages = graph->block.requirement_messages;
    cx->checks = graph->block.checks;
    cx->definitions.count = cx->control_count = 0;
}
