/* From fusion's groups to kernels and launches. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/fusion/state.h"
#include "support/integer.h"
#include "support/text.h"

enum { NAMED_OPS = 12, KERNELS_WITH_OWN_FACTORS = 2 };

typedef struct assembly {
    tl_fusion *fusion;
    tl_group *group;
} assembly;

static tl_node *keep_stored(tl_ir *ir, tl_node *node, void *state)
{
    return tl_keep_stored(ir, node, ((assembly *)state)->fusion);
}

static tl_node *expand_read(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    return tl_map_get(&((assembly *)state)->group->expansions, node);
}

/* The group as one COMPUTE, which still reads the tensors that other groups store. */
static tl_node *assemble(tl_fusion *f, tl_group *group)
{
    assembly state = {.fusion = f, .group = group};
    tl_rewriter how = {.before = keep_stored, .expand = expand_read, .state = &state};
    return tl_ir_compute(f->ir, NULL, group->ranges, tl_ir_rewrite(f->ir, group->element, how));
}

static const char *name_of(const tl_node *argument)
{
    return argument->op == TL_IR_CONSTANT ? ((const tl_constant_data *)argument->data)->name
                                          : argument->data;
}

static tl_node *parameter_for(tl_ir *ir, const tl_node *argument, int position, bool is_result)
{
    bool constant = argument->op == TL_IR_CONSTANT ||
                    (argument->op == TL_IR_BUFFER && argument->kind == TL_SPACE_CONSTANT);
    tl_space space = is_result ? TL_SPACE_OUTPUT : constant ? TL_SPACE_CONSTANT : TL_SPACE_INPUT;
    return tl_ir_buffer(ir, name_of(argument) ? name_of(argument) : "c", position, space,
                        argument->type, tl_dims(argument));
}

/* Numbers ranges and parameters in order of appearance, so that like kernels become equal. */
static tl_kernel abstract(tl_fusion *f, tl_node *compute, tl_list results, tl_nodes *arguments)
{
    tl_ir *ir = f->ir;
    tl_nodes from = {0}, to = {0}, parameters = {0};
    int ranges = 0;
    tl_node *self = NULL;
    tl_nodes parts = tl_kernel_parts(f, compute);
    TL_EACH(part, TL_ITEMS(parts)) {
        const tl_fusion_tensor *tensor = tl_map_get(&f->tensors, part);
        if (part->op == TL_IR_SELF) {
            self = part;
            continue;
        }
        if (tensor) {
            TL_PUSH(&ir->arena, arguments, tensor->argument);
            TL_PUSH(&ir->arena, &parameters,
                    parameter_for(ir, tensor->argument, parameters.count, false));
            TL_PUSH(&ir->arena, &to, parameters.at[parameters.count - 1]);
        } else if (part->op == TL_IR_RANGE) {
            tl_head head = tl_head_of(part);
            head.arg = ranges++;
            TL_PUSH(&ir->arena, &to, tl_ir_intern(ir, head, tl_sources(part)));
        } else {
            continue;
        }
        TL_PUSH(&ir->arena, &from, part);
    }
    TL_EACH(result, results)
        TL_PUSH(&ir->arena, &parameters, parameter_for(ir, result, parameters.count, true));
    if (self && parameters.count) {
        TL_PUSH(&ir->arena, &from, self);
        TL_PUSH(&ir->arena, &to, parameters.at[parameters.count - 1]);
    }
    return (tl_kernel){.parameters = TL_ITEMS(parameters),
                       .body = tl_ir_replace(ir, compute, TL_ITEMS(from), TL_ITEMS(to))};
}

static tl_node *drop_name(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    tl_head head = tl_head_of(node);
    head.data = NULL;
    return node->op == TL_IR_BUFFER || node->op == TL_IR_RANGE
               ? tl_ir_intern(ir, head, tl_sources(node))
               : NULL;
}

/* In the order in which they are applied. */
static const char *list_ops(tl_ir *ir, const tl_group *group)
{
    tl_text text = {.arena = &ir->arena};
    const char *const *ops = group->ops.at;
    for (int i = group->ops.count - 1, listed = 0; i >= 0 && listed <= NAMED_OPS; i--)
        if (i == 0 || ops[i] != ops[i - 1])
            tl_text_add(&text, "%s%s", text.length ? ", " : "",
                        listed++ < NAMED_OPS ? tl_escaped(&ir->arena, ops[i]) : "...");
    return text.length ? tl_text_string(&text) : "copy";
}

static tl_node *home_of(tl_ir *ir, const tl_graph *graph, const tl_fusion_tensor *tensor,
                        int number)
{
    tl_node *node = tensor->node;
    if (tensor->output >= 0)
        return tl_ir_buffer(ir, graph->output_names[tensor->output], tensor->output,
                            TL_SPACE_OUTPUT, node->type, tl_dims(node));
    tl_space space = tl_is_setup(tensor) ? TL_SPACE_CONSTANT : TL_SPACE_SCRATCH;
    return tl_ir_buffer(ir, tl_format(&ir->arena, "tmp%d", number), ir->next_identity++, space,
                        node->type, tl_dims(node));
}

/* Gives a body to each group that an output still depends on after simplification. */
static void assemble_live(tl_fusion *f)
{
    tl_ir *ir = f->ir;
    tl_map needed = {0};
    for (int i = 0; i < f->groups.count; i++) {
        tl_group *group = f->groups.at[i];
        const tl_fusion_tensor *result = group->result;
        if ((result->output < 0 && !tl_map_get(&needed, result->node)) ||
            tl_is_value(tl_ix_product(ir, tl_dims(result->node)), 0))
            continue;
        if (result->node->op == TL_IR_COLLECTIVE) {
            tl_node *source = tl_collective_source(result->node);
            tl_map_put(&ir->arena, &needed, source, source);
            group->communicates = true;
            continue;
        }
        group->body = assemble(f, group);
        tl_nodes parts = tl_kernel_parts(f, group->body);
        TL_EACH(part, TL_ITEMS(parts))
            if (tl_is_tensor(part))
                tl_map_put(&ir->arena, &needed, part, part);
        TL_VEC_RELEASE(&ir->arena, &parts);
        parts =
            result->node->op == TL_IR_UPDATE ? tl_update_sources(ir, result->node) : (tl_nodes){0};
        TL_EACH(part, TL_ITEMS(parts))
            tl_map_put(&ir->arena, &needed, part, part);
    }
}

typedef struct program {
    tl_launches launches;
    tl_map known;    /* from a kernel without its names, to its number */
    tl_map similar;  /* the same with its factors in a table, to how many have come */
    int next_number; /* of a tmp, which is that of its launch where it can be */
} program;

static tl_node *key_of(tl_ir *ir, tl_kernel kernel)
{
    tl_node *key = tl_ir_tuple(ir, tl_ir_concat(ir, kernel.parameters, TL_LIST(kernel.body)));
    return tl_ir_rewrite(ir, key, (tl_rewriter){.before = drop_name});
}

/* Turns a new kernel into one that reads its factors, if others have differed only in those. */
static void generalize(tl_fusion *f, program *p, tl_node *body, tl_list written, tl_kernel *kernel,
                       tl_nodes *arguments)
{
    tl_node *general =
        f->target->is_gpu || body->op != TL_IR_COMPUTE ? body : tl_tabulate_factors(f, body);
    if (general == body)
        return;
    tl_nodes more = {0};
    tl_kernel other = abstract(f, general, written, &more);
    tl_node *key = key_of(f->ir, other);
    int earlier = tl_map_get_int(&p->similar, key) + 1;
    tl_map_put_int(&f->ir->arena, &p->similar, key, earlier);
    if (earlier >= KERNELS_WITH_OWN_FACTORS) {
        *kernel = other;
        *arguments = more;
    }
}

/* `written` are the results as the kernel sees them. */
static tl_launch *add_launch(tl_fusion *f, program *p, tl_node *body, tl_list written,
                             tl_list results, const char *ops)
{
    tl_ir *ir = f->ir;
    tl_nodes arguments = {0};
    tl_kernel kernel = abstract(f, body, written, &arguments);
    tl_node *key = key_of(ir, kernel);
    if (tl_map_get_int(&p->known, key) < 0) {
        generalize(f, p, body, written, &kernel, &arguments);
        key = key_of(ir, kernel);
    }
    kernel.fills_part =
        body->op == TL_IR_COMPUTE &&
        tl_shape_tuple(body) != tl_ir_tuple(ir, tl_ir_extents(ir, tl_bound_ranges(body)));
    if (tl_map_get_int(&p->known, key) < 0) {
        kernel.name = tl_format(&ir->arena, "kernel%d", p->launches.kernels.count);
        kernel.ops = ops;
        tl_map_put_int(&ir->arena, &p->known, key, p->launches.kernels.count);
        TL_PUSH(&ir->arena, &p->launches.kernels, kernel);
    }
    tl_launch launch = {tl_map_get_int(&p->known, key),
                        tl_ir_concat(ir, TL_ITEMS(arguments), results),
                        .is_setup = results.at[0]->kind == TL_SPACE_CONSTANT};
    TL_PUSH(&ir->arena, &p->launches.order, launch);
    return &p->launches.order.at[p->launches.order.count - 1];
}

/* Its kernel gets the address where the piece starts, so that like pieces share one. Unless the
 * piece is one run of memory, the kernel must know how long the result's rows are. */
static void add_piece(tl_fusion *f, program *p, const tl_group *group)
{
    tl_ir *ir = f->ir;
    tl_node *result = group->result->argument, *body = group->body;
    tl_list dims = tl_dims(result);
    int outer = 0;
    while (outer < dims.count - 1 && tl_is_value(tl_dims(body).at[outer], 1))
        outer++;
    bool is_one_run = true;
    for (int axis = outer + 1; axis < dims.count; axis++)
        is_one_run &= tl_dims(body).at[axis] == dims.at[axis];
    if (!is_one_run)
        body = tl_ir_intern(
            ir, tl_head_of(body),
            TL_LIST(tl_shape_tuple(result), tl_bound_ranges_tuple(body), tl_element_of(body)));
    tl_node *written = tl_ir_intern(ir, tl_head_of(result), TL_LIST(tl_shape_tuple(body)));
    add_launch(f, p, body, TL_LIST(written), TL_LIST(result), list_ops(ir, group))->result_offset =
        tl_ix_flatten(ir, dims, group->piece_start);
}

/* The same UPDATE, of a tensor that already holds its start. */
static tl_node *in_place(tl_ir *ir, const tl_node *update)
{
    tl_node *alone = tl_ir_update(ir, NULL, tl_ir_self(ir, update), tl_bound_ranges(update),
                                  tl_update_position(update), tl_element_of(update));
    return tl_ir_with_kind(ir, alone, update->kind);
}

/* Each has a kernel to itself. */
static void add_collective(tl_fusion *f, program *p, const tl_fusion_tensor *result)
{
    tl_ir *ir = f->ir;
    const tl_node *node = result->node;
    const tl_fusion_tensor *source = tl_map_get(&f->tensors, tl_collective_source(node));
    tl_node *from = parameter_for(ir, source->argument, 0, false),
            *to = parameter_for(ir, result->argument, 1, true);
    tl_launch launch = {p->launches.kernels.count,
                        tl_ir_concat(ir, TL_LIST(source->argument), TL_LIST(result->argument)),
                        .is_setup = false};
    tl_kernel kernel = {
        .name = tl_format(&ir->arena, "kernel%d", launch.kernel),
        .ops = node->data,
        .parameters = tl_ir_concat(ir, TL_LIST(from), TL_LIST(to)),
        .body = tl_ir_intern(ir, tl_head_of(node), TL_LIST(tl_shape_tuple(node), from))};
    TL_PUSH(&ir->arena, &p->launches.kernels, kernel);
    TL_PUSH(&ir->arena, &p->launches.order, launch);
}

static tl_node *argument_for(tl_fusion *f, program *p, tl_fusion_tensor *result)
{
    if (result->argument)
        return result->argument;
    result->argument = home_of(f->ir, f->graph, result, p->next_number++);
    if (result->output < 0)
        TL_PUSH(&f->ir->arena, &p->launches.reasons,
                (tl_storage_reason){result->argument, result->why_stored});
    return result->argument;
}

static void add_group(tl_fusion *f, program *p, const tl_group *group)
{
    tl_ir *ir = f->ir;
    tl_fusion_tensor *result = group->result;
    tl_nodes results = {0};
    p->next_number = (int)tl_max64(p->next_number, p->launches.order.count);
    TL_PUSH(&ir->arena, &results, argument_for(f, p, result));
    for (int i = 0; i < group->more_results.count; i++)
        TL_PUSH(&ir->arena, &results, argument_for(f, p, group->more_results.at[i]));
    tl_list all = TL_ITEMS(results);
    int first = p->launches.order.count;
    if (group->communicates)
        add_collective(f, p, result);
    else if (result->is_in_pieces)
        add_piece(f, p, group);
    else
        add_launch(f, p, group->body, all, all, list_ops(ir, group));
    if (group->streams)
        p->launches.kernels.at[p->launches.order.at[first].kernel].streams = true;
    if (result->node->op == TL_IR_UPDATE)
        add_launch(f, p, in_place(ir, result->node), all, all, result->node->data);
    for (int i = first; i < p->launches.order.count; i++)
        p->launches.order.at[i].parts =
            tl_ir_concat(ir, TL_LIST(result->node), TL_ITEMS(group->parts));
}

tl_launches tl_groups_to_launches(tl_fusion *f)
{
    program p = {0};
    assemble_live(f);
    tl_stream_matrices(f);
    tl_join_chains(f);
    tl_stack_siblings(f);
    tl_join_stencils(f);
    tl_merge_groups(f);
    for (int i = f->groups.count - 1; i >= 0; i--)
        if (f->groups.at[i]->body || f->groups.at[i]->communicates)
            add_group(f, &p, f->groups.at[i]);
    return p.launches;
}
