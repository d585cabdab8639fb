/* Translates tensor expressions into the bytecode of ir/interpret/code.h. Each node is evaluated in
 * the innermost loop whose range it depends on, so nothing invariant is computed twice. */
#include "ir/interpret/code.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/interpret/interpret.h"
#include "support/heap.h"
#include "support/integer.h"

#include <stdalign.h>

typedef TL_VEC(tl_instruction) instructions;

/* A tensor's top level, the body of a loop, or one application of a combiner. */
typedef struct scope {
    struct scope *parent;
    tl_node *range; /* of a loop */
    int counter, extent;
    const int *states[2]; /* of a combiner: the registers of its STATEs, by tl_side */
    instructions code;
    tl_map registers; /* of the nodes that are evaluated here */
} scope;

typedef struct translator {
    tl_ir *ir;
    tl_arena *arena;
    tl_nodes tensors;
    tl_map numbers;   /* of the tensors */
    int current;      /* the tensor that is being translated */
    int *last_reader; /* of each tensor */
    int next_register, register_count;
    tl_recipe *recipes;
    instructions code;
    TL_VEC(int) lists;
    size_t constant_bytes;
    int collective_count;
} translator;

static int translate(translator *tr, scope *from, tl_node *root);

/* ---- Scopes ---- */

static scope *home_of(scope *from, const tl_node *node)
{
    for (; from->parent; from = from->parent) {
        bool stays = from->range ? node == from->range || tl_depends_on(node, from->range) ||
                                       node->reads_mutable
                                 : node->op != TL_IR_CONST && node->op != TL_IR_RANGE;
        if (stays)
            break;
    }
    return from;
}

/* -1 if the node is not translated yet. */
static int register_of(scope *from, const tl_node *node)
{
    return tl_map_get_int(&home_of(from, node)->registers, node);
}

static int emit_to(translator *tr, scope *here, int result, tl_instruction instruction)
{
    instruction.result = result;
    TL_PUSH(tr->arena, &here->code, instruction);
    return result;
}

static int emit(translator *tr, scope *here, tl_instruction instruction)
{
    return emit_to(tr, here, tr->next_register++, instruction);
}

static tl_instruction move(int source)
{
    return (tl_instruction){.action = TL_DO_MOVE, .operands = {source}};
}

/* Moves a scope's instructions to the end of other code. */
static tl_span flush(translator *tr, scope *from, instructions *to)
{
    tl_span span = {to->count, from->code.count};
    for (int i = 0; i < span.count; i++)
        TL_PUSH(tr->arena, to, from->code.at[i]);
    TL_VEC_RELEASE(tr->arena, &from->code);
    return span;
}

/* Returns the innermost body. */
static scope *open_loops(translator *tr, scope *outer, tl_list ranges)
{
    TL_EACH(range, ranges) {
        scope *body = TL_NEW(tr->arena, scope, 1);
        body->parent = outer;
        body->range = range;
        body->extent = translate(tr, outer, tl_extent_of(range));
        body->counter = tr->next_register++;
        tl_map_put_int(tr->arena, &body->registers, range, body->counter);
        outer = body;
    }
    return outer;
}

/* A loop joins its parent only now, behind all that was hoisted out of it. */
static void close_loops(translator *tr, scope *body, const scope *outer)
{
    for (; body != outer; body = body->parent) {
        tl_instruction loop = {.action = TL_DO_LOOP, .operands = {body->extent}};
        loop.span = flush(tr, body, &tr->code);
        emit_to(tr, body->parent, body->counter, loop);
        tl_map_release(tr->arena, &body->registers);
    }
}

/* ---- Scalars ---- */

static tl_action action_for(tl_opcode op, tl_type operand_type)
{
    bool is_f32 = operand_type == TL_F32;
    switch (op) {
    case TL_IR_ADD: return is_f32 ? TL_DO_ADD_F32 : TL_DO_APPLY;
    case TL_IR_SUB: return is_f32 ? TL_DO_SUB_F32 : TL_DO_APPLY;
    case TL_IR_MUL: return is_f32 ? TL_DO_MUL_F32 : TL_DO_APPLY;
    case TL_IR_LT: return operand_type == TL_INDEX ? TL_DO_LESS_INDEX : TL_DO_APPLY;
    case TL_IR_AND: return TL_DO_AND;
    case TL_IR_SELECT: return TL_DO_SELECT;
    default: return TL_DO_APPLY;
    }
}

static tl_instruction apply(tl_opcode op, tl_type type, tl_type operand_type, int a, int b)
{
    return (tl_instruction){.action = action_for(op, operand_type),
                            .op = op,
                            .type = type,
                            .operand_type = operand_type,
                            .operands = {a, b}};
}

static int emit_operation(translator *tr, scope *here, const tl_node *node)
{
    tl_op_class class = tl_class_of(node);
    if (class < TL_CLASS_INDEX || class > TL_CLASS_MATH)
        tl_raise(tr->arena, TL_ERR_INTERNAL, "internal error: the interpreter met a %s",
                 tl_op_table[node->op].name);
    tl_instruction operation = apply(node->op, node->type, node->src[node->count - 1]->type, 0, 0);
    for (int i = 0; i < node->count; i++)
        operation.operands[i] = register_of(here, node->src[i]);
    return emit(tr, here, operation);
}

static int emit_sum(translator *tr, scope *here, tl_node *node)
{
    scope *top = here;
    while (top->parent)
        top = top->parent;
    int sum = emit(tr, top, (tl_instruction){.action = TL_DO_SET, .arg = node->arg});
    for (int i = 0; i < tl_ix_term_count(node); i++) {
        tl_term term = tl_ix_term(node, i);
        sum = emit(tr, here,
                   (tl_instruction){.action = TL_DO_SCALE_ADD,
                                    .operands = {sum, register_of(here, term.term)},
                                    .arg = term.scale});
    }
    return sum;
}

static int emit_product(translator *tr, scope *here, const tl_node *node)
{
    int product = register_of(here, node->src[0]);
    TL_EACH(factor, tl_list_from(tl_sources(node), 1))
        product = emit(tr, here,
                       apply(TL_IR_MUL, TL_INDEX, TL_INDEX, product, register_of(here, factor)));
    return product;
}

/* For a position that has its registers. */
static tl_instruction access(translator *tr, scope *here, tl_action action, const tl_node *tensor,
                             tl_list position)
{
    tl_list extents = tl_dims(tensor);
    TL_EACH(extent, extents)
        translate(tr, here, extent);
    tl_instruction made = {.action = action,
                           .type = tensor->type,
                           .span = {tr->lists.count, 2 * extents.count},
                           .arg = tensor->op == TL_IR_SELF ? tr->current
                                                           : tl_map_get_int(&tr->numbers, tensor)};
    for (int axis = 0; axis < extents.count; axis++) {
        TL_PUSH(tr->arena, &tr->lists, register_of(here, position.at[axis]));
        TL_PUSH(tr->arena, &tr->lists, register_of(here, extents.at[axis]));
    }
    tr->last_reader[made.arg] = tr->current;
    return made;
}

/* ---- Folds ---- */

static int *translate_each(translator *tr, scope *from, tl_list nodes)
{
    int *registers = TL_NEW(tr->arena, int, nodes.count);
    for (int i = 0; i < nodes.count; i++)
        registers[i] = translate(tr, from, nodes.at[i]);
    return registers;
}

static bool is_plain_f32_sum(tl_list merged)
{
    const tl_node *sum = merged.at[0];
    return merged.count == 1 && sum->type == TL_F32 && sum->op == TL_IR_ADD &&
           tl_left(sum)->op == TL_IR_STATE && tl_right(sum)->op == TL_IR_STATE &&
           tl_left(sum) != tl_right(sum);
}

static void emit_merge(translator *tr, scope *body, tl_list merged, const int *state,
                       const int *elements)
{
    scope merge = {.parent = body, .states = {[TL_LEFT] = state, [TL_RIGHT] = elements}};
    int *results = translate_each(tr, &merge, merged);
    /* A component that is an old one must be set aside before any is overwritten. */
    for (int i = 0; i < merged.count; i++)
        if (merged.at[i]->op == TL_IR_STATE)
            results[i] = emit(tr, &merge, move(results[i]));
    for (int i = 0; i < merged.count; i++)
        emit_to(tr, &merge, state[i], move(results[i]));
    flush(tr, &merge, &body->code);
    tl_map_release(tr->arena, &merge.registers);
}

/* Returns the first of consecutive registers, one per component. */
static int emit_fold(translator *tr, scope *here, const tl_node *fold)
{
    const tl_node *combiner = tl_fold_combiner(fold);
    tl_list merged = tl_merged_state(combiner);
    int *state = translate_each(tr, here, tl_identities(combiner));
    bool in_double = is_plain_f32_sum(merged);
    for (int i = 0; i < merged.count; i++)
        state[i] = emit(
            tr, here, in_double ? apply(TL_IR_CAST, TL_F64, TL_F32, state[i], 0) : move(state[i]));

    scope *body = open_loops(tr, here, tl_bound_ranges(fold));
    const int *elements = translate_each(tr, body, tl_fold_elements(fold));
    if (in_double)
        emit_to(tr, body, state[0],
                (tl_instruction){.action = TL_DO_ACCUMULATE, .operands = {state[0], elements[0]}});
    else
        emit_merge(tr, body, merged, state, elements);
    close_loops(tr, body, here);
    return in_double ? emit(tr, here, apply(TL_IR_CAST, TL_F32, TL_F64, state[0], 0)) : state[0];
}

/* ---- Expressions ---- */

/* The sources that need a register before the node gets one. */
static tl_list operands_of(const tl_node *node)
{
    if (node->op == TL_IR_FOLD)
        return TL_NO_NODES;
    return tl_list_from(tl_sources(node), node->op == TL_IR_READ);
}

static int emit_node(translator *tr, scope *here, tl_node *node)
{
    switch (node->op) {
    case TL_IR_CONST:
        return emit(tr, here, (tl_instruction){.action = TL_DO_SET, .arg = node->arg});
    case TL_IR_SYMBOL:
        return emit(tr, here, (tl_instruction){.action = TL_DO_SYMBOL, .arg = node->arg});
    case TL_IR_STATE:
        TL_ASSERT(tr->arena, here->states[node->kind]);
        return here->states[node->kind][node->arg];
    case TL_IR_SUM: return emit_sum(tr, here, node);
    case TL_IR_PRODUCT: return emit_product(tr, here, node);
    case TL_IR_READ:
        return emit(tr, here,
                    access(tr, here, TL_DO_READ, tl_read_tensor(node), tl_read_position(node)));
    case TL_IR_FOLD: return emit_fold(tr, here, node);
    case TL_IR_PICK: return register_of(here, tl_picked_fold(node)) + (int)node->arg;
    default: return emit_operation(tr, here, node);
    }
}

/* Two folds may bind one range, so a node may have several homes, and the walk is over pairs. */
static int translate(translator *tr, scope *from, tl_node *root)
{
    typedef struct visit {
        tl_node *node;
        scope *home;
    } visit;
    TL_VEC(visit) pending = {0};
    TL_PUSH(tr->arena, &pending, (visit){root, home_of(from, root)});
    while (pending.count) {
        int depth = pending.count;
        visit top = pending.at[depth - 1];
        if (register_of(top.home, top.node) >= 0) {
            pending.count--;
            continue;
        }
        TL_EACH(operand, operands_of(top.node))
            if (register_of(top.home, operand) < 0)
                TL_PUSH(tr->arena, &pending, (visit){operand, home_of(top.home, operand)});
        if (pending.count == depth)
            tl_map_put_int(tr->arena, &top.home->registers, top.node,
                           emit_node(tr, top.home, top.node));
    }
    TL_VEC_RELEASE(tr->arena, &pending);
    return register_of(from, root);
}

/* ---- Tensors ---- */

static size_t bytes_of_constant(const tl_node *constant)
{
    size_t bytes = (size_t)tl_type_bytes(constant->type);
    TL_EACH(extent, tl_dims(constant))
        bytes *= (size_t)extent->arg;
    return bytes;
}

static void emit_compute(translator *tr, scope *top, const tl_node *tensor)
{
    TL_ASSERT(tr->arena, tensor->op == TL_IR_COMPUTE);
    scope *body = open_loops(tr, top, tl_bound_ranges(tensor));
    int element = translate(tr, body, tl_element_of(tensor));
    emit(tr, body,
         (tl_instruction){.action = TL_DO_WRITE, .type = tensor->type, .operands = {element}});
    close_loops(tr, body, top);
}

static void emit_update(translator *tr, scope *top, const tl_node *tensor)
{
    emit_compute(tr, top, tl_ir_copy(tr->ir, tl_update_start(tensor)));
    scope *body = open_loops(tr, top, tl_bound_ranges(tensor));
    int element = translate(tr, body, tl_element_of(tensor));
    translate_each(tr, body, tl_update_position(tensor));
    tl_instruction replace = access(tr, body, TL_DO_REPLACE, tensor, tl_update_position(tensor));
    replace.operands[0] = element;
    emit(tr, body, replace);
    close_loops(tr, body, top);
}

static tl_recipe translate_tensor(translator *tr, const tl_node *tensor)
{
    tl_recipe recipe = {.op = tensor->op == TL_IR_UPDATE ? TL_IR_COMPUTE : tensor->op,
                        .type = tensor->type,
                        .output = -1,
                        .first_dead = -1,
                        .next_dead = -1};
    scope top = {0};
    tr->next_register = 0;

    const int *extents = translate_each(tr, &top, tl_dims(tensor));
    recipe.measure = flush(tr, &top, &tr->code);
    recipe.extents = (tl_span){tr->lists.count, tl_dims(tensor).count};
    for (int axis = 0; axis < recipe.extents.count; axis++)
        TL_PUSH(tr->arena, &tr->lists, extents[axis]);

    if (tensor->op == TL_IR_INPUT) {
        recipe.where = tensor->arg;
    } else if (tensor->op == TL_IR_CONSTANT) {
        recipe.where = (int64_t)tr->constant_bytes;
        tr->constant_bytes += bytes_of_constant(tensor);
    } else if (tensor->op == TL_IR_COLLECTIVE) {
        recipe.where = tr->collective_count++;
        recipe.source = tl_map_get_int(&tr->numbers, tl_collective_source(tensor));
        tr->last_reader[recipe.source] = tr->current;
    } else {
        (tensor->op == TL_IR_UPDATE ? emit_update : emit_compute)(tr, &top, tensor);
        recipe.fill = flush(tr, &top, &tr->code);
    }
    tl_map_release(tr->arena, &top.registers);
    tr->register_count = (int)tl_max64(tr->register_count, tr->next_register);
    return recipe;
}

static void link_dead_tensors(translator *tr)
{
    for (int i = 0; i < tr->tensors.count; i++) {
        if (tr->recipes[i].output >= 0)
            continue;
        tl_recipe *reader = &tr->recipes[tl_max64(tr->last_reader[i], i)];
        tr->recipes[i].next_dead = reader->first_dead;
        reader->first_dead = i;
    }
}

/* ---- The result ---- */

static size_t padded(size_t bytes)
{
    return (size_t)tl_round_up((int64_t)bytes, alignof(max_align_t));
}

/* Returns the copy, and moves the cursor past it. */
static const void *append(char **cursor, const void *data, size_t bytes)
{
    char *copy = *cursor;
    if (bytes)
        memcpy(copy, data, bytes);
    *cursor += padded(bytes);
    return copy;
}

/* Nothing can raise once the one allocation has succeeded, so nothing can leak. */
static tl_interpreter *copy_out(const translator *tr, const int *outputs, int output_count)
{
    size_t recipe_bytes = tr->tensors.count * sizeof *tr->recipes;
    size_t output_bytes = output_count * sizeof *outputs;
    size_t code_bytes = tr->code.count * sizeof *tr->code.at;
    size_t list_bytes = tr->lists.count * sizeof *tr->lists.at;
    size_t bytes = padded(sizeof(tl_interpreter)) + padded(recipe_bytes) + padded(output_bytes) +
                   padded(code_bytes) + padded(list_bytes) + tr->constant_bytes;
    tl_interpreter *result = tl_heap_alloc(bytes);
    if (!result)
        tl_raise(tr->arena, TL_ERR_MEMORY, "out of memory: could not allocate %zu bytes", bytes);

    char *cursor = (char *)result + padded(sizeof *result);
    result->tensor_count = tr->tensors.count;
    result->output_count = output_count;
    result->register_count = tr->register_count;
    result->recipes = append(&cursor, tr->recipes, recipe_bytes);
    result->outputs = append(&cursor, outputs, output_bytes);
    result->code = append(&cursor, tr->code.at, code_bytes);
    result->lists = append(&cursor, tr->lists.at, list_bytes);
    result->constants = cursor;
    for (int i = 0; i < tr->tensors.count; i++) {
        const tl_node *tensor = tr->tensors.at[i];
        if (tensor->op == TL_IR_CONSTANT && bytes_of_constant(tensor))
            memcpy(cursor + tr->recipes[i].where, ((const tl_constant_data *)tensor->data)->bytes,
                   bytes_of_constant(tensor));
    }
    return result;
}

tl_interpreter *tl_interpreter_create(tl_ir *ir, const tl_graph *graph)
{
    translator tr = {.ir = ir, .arena = &ir->arena, .register_count = 1};
    tl_nodes nodes = tl_ir_postorder(ir, tl_ir_tuple(ir, graph->outputs), NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes)) {
        if (!tl_is_tensor(node) || node->op == TL_IR_SELF)
            continue;
        tl_map_put_int(tr.arena, &tr.numbers, node, tr.tensors.count);
        TL_PUSH(tr.arena, &tr.tensors, node);
    }

    tr.recipes = TL_NEW(tr.arena, tl_recipe, tr.tensors.count);
    tr.last_reader = TL_NEW(tr.arena, int, tr.tensors.count);
    for (tr.current = 0; tr.current < tr.tensors.count; tr.current++)
        tr.recipes[tr.current] = translate_tensor(&tr, tr.tensors.at[tr.current]);

    int *outputs = TL_NEW(tr.arena, int, graph->outputs.count);
    for (int i = graph->outputs.count - 1; i >= 0; i--) {
        outputs[i] = tl_map_get_int(&tr.numbers, graph->outputs.at[i]);
        tr.recipes[outputs[i]].output = i;
    }
    link_dead_tensors(&tr);
    return copy_out(&tr, outputs, graph->outputs.count);
}
