#include "lowering/memory/in_place.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "lowering/graph/strides.h"
#include "lowering/memory/order.h"

static tl_node *strides_of(tl_ir *ir, const tl_graph *graph, bool is_output, int which)
{
    for (int i = 0; i < graph->strided_count; i++)
        if (graph->strided[i].is_output == is_output && graph->strided[i].which == which)
            return tl_ir_tuple(ir, graph->strided[i].strides);
    return NULL;
}

void tl_check_aliases(tl_ir *ir, const tl_graph *graph)
{
    for (const tl_alias *a = graph->aliases; a && a < graph->aliases + graph->alias_count; a++)
        if (strides_of(ir, graph, true, a->output) != strides_of(ir, graph, false, a->input))
            tl_raise(&ir->arena, TL_ERR_SHAPE,
                     "output %s updates input %s in place, so both must be given the same strides",
                     graph->output_names[a->output],
                     (const char *)graph->inputs.at[a->input]->data);
}

/* An input, and the output that replaces it. */
typedef struct pair {
    tl_node *input, *output;     /* as arguments. An output without elements is NULL. */
    const char *why_apart;       /* if not NULL, the output is computed in the workspace first */
    const tl_strided_port *gaps; /* if they have any. The input then has one axis, its memory. */
} pair;

typedef struct rewrite {
    tl_ir *ir;
    tl_launches launches;
    tl_map kernel_of; /* from a TUPLE of parameters and a body, to a kernel that is made here */
} rewrite;

static const tl_kernel *kernel_at(const rewrite *r, int launch)
{
    return &r->launches.kernels.at[r->launches.order.at[launch].kernel];
}

/* The parameter that stands for an argument in a launch, or NULL. */
static tl_node *parameter_for(const rewrite *r, int launch, const tl_node *argument)
{
    int at = tl_list_find(r->launches.order.at[launch].arguments, argument);
    return at < 0 ? NULL : kernel_at(r, launch)->parameters.at[at];
}

/* The first launch from `first` on that has an argument, or -1. */
static int next_user(const rewrite *r, const tl_node *argument, int first)
{
    for (int i = first; i < r->launches.order.count; i++)
        if (parameter_for(r, i, argument))
            return i;
    return -1;
}

static void rename_buffer(rewrite *r, tl_node *from, tl_node *to)
{
    for (int i = next_user(r, from, 0); i >= 0; i = next_user(r, from, i + 1)) {
        tl_list *all = &r->launches.order.at[i].arguments;
        int at = tl_list_find(*all, from);
        *all = tl_ir_concat(r->ir, (tl_list){all->at, at},
                            tl_ir_concat(r->ir, TL_LIST(to), tl_list_from(*all, at + 1)));
    }
}

static int kernel_for(rewrite *r, tl_kernel kernel)
{
    tl_node *key = tl_ir_tuple(r->ir, tl_ir_concat(r->ir, kernel.parameters, TL_LIST(kernel.body)));
    if (tl_map_get_int(&r->kernel_of, key) < 0) {
        tl_map_put_int(&r->ir->arena, &r->kernel_of, key, r->launches.kernels.count);
        TL_PUSH(&r->ir->arena, &r->launches.kernels, kernel);
    }
    return tl_map_get_int(&r->kernel_of, key);
}

/* `gaps` is for a read of an input that has those of the result. */
static bool is_at_own_position(tl_ir *ir, const tl_node *read, const tl_node *compute,
                               const tl_strided_port *gaps)
{
    tl_list position = tl_read_position(read), own = tl_bound_ranges(compute);
    tl_node *shape = gaps ? tl_ir_tuple(ir, gaps->dims) : tl_shape_tuple(tl_read_tensor(read));
    if (shape != tl_shape_tuple(compute))
        return false;
    if (gaps)
        return tl_is_value(tl_ix_sub(ir, position.at[0], tl_strided_offset(ir, gaps, own)), 0);
    for (int axis = 0; axis < position.count; axis++)
        if (!tl_is_value(tl_ix_sub(ir, position.at[axis], own.at[axis]), 0))
            return false;
    return true;
}

/* ---- Copies ---- */

/* What a launch copies, if that is all that it does; or NULL. */
static tl_node *source_of_copy(const rewrite *r, int launch, pair p)
{
    const tl_launch *at = &r->launches.order.at[launch];
    const tl_node *body = kernel_at(r, launch)->body;
    bool copies = body->op == TL_IR_COMPUTE && !at->result_offset && at->arguments.count == 2 &&
                  tl_element_of(body)->op == TL_IR_READ &&
                  is_at_own_position(r->ir, tl_element_of(body), body,
                                     at->arguments.at[0] == p.input ? p.gaps : NULL);
    return copies ? at->arguments.at[0] : NULL;
}

/* As pieces and collectives do. */
static bool is_taken_for_dense(const rewrite *r, const tl_node *buffer)
{
    for (int i = next_user(r, buffer, 0); i >= 0; i = next_user(r, buffer, i + 1))
        if (r->launches.order.at[i].result_offset || tl_is_collective(kernel_at(r, i)))
            return true;
    return false;
}

/* A row of updates, each of which starts from a copy of the one before, can all work on the output.
 * Returns whether the first started from the input, and is therefore gone too. */
static bool drop_copies(rewrite *r, pair p)
{
    for (;;) {
        int first = next_user(r, p.output, 0);
        tl_node *source = first < 0 ? NULL : source_of_copy(r, first, p);
        bool is_last_use = source && source->op == TL_IR_BUFFER &&
                           source->kind == TL_SPACE_SCRATCH && next_user(r, source, first + 1) < 0;
        if (source != p.input && (!is_last_use || (p.gaps && is_taken_for_dense(r, source))))
            return false;
        for (r->launches.order.count--; first < r->launches.order.count; first++)
            r->launches.order.at[first] = r->launches.order.at[first + 1];
        if (source == p.input)
            return true;
        rename_buffer(r, source, p.output);
    }
}

static void compute_apart(rewrite *r, pair p)
{
    tl_ir *ir = r->ir;
    tl_list dims = tl_dims(p.output);
    tl_node *apart = tl_ir_buffer(ir, tl_format(&ir->arena, "new_%s", (const char *)p.input->data),
                                  ir->next_identity++, TL_SPACE_SCRATCH, p.output->type, dims);
    tl_node *from = tl_ir_buffer(ir, apart->data, 0, TL_SPACE_INPUT, apart->type, dims),
            *to = tl_ir_buffer(ir, p.output->data, 1, TL_SPACE_OUTPUT, apart->type, dims),
            *copy = tl_ir_copy(ir, from);
    tl_kernel kernel = {
        .ops = "copy", .parameters = tl_ir_concat(ir, TL_LIST(from), TL_LIST(to)), .body = copy};
    rename_buffer(r, p.output, apart);
    tl_launch launch = {kernel_for(r, kernel),
                        .arguments = tl_ir_concat(ir, TL_LIST(apart), TL_LIST(p.output))};
    TL_PUSH(&ir->arena, &r->launches.order, launch);
    TL_PUSH(&ir->arena, &r->launches.reasons, (tl_storage_reason){apart, p.why_apart});
}

/* ---- Kernels that write over what they read ---- */

static bool is_outside_folds(tl_node *node, void *state)
{
    (void)state;
    return node->op != TL_IR_FOLD && !tl_is_tensor(node);
}

/* A schedule may move a fold or a tile, or repeat it in several tasks, so those must not read it.
 */
static bool reads_only_where_it_writes(tl_ir *ir, tl_node *body, const tl_node *parameter,
                                       const tl_strided_port *gaps)
{
    if (body->op != TL_IR_COMPUTE)
        return false;
    tl_nodes parts = tl_ir_postorder(ir, tl_element_of(body), is_outside_folds, NULL);
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_READ && tl_read_tensor(part) == parameter &&
            !is_at_own_position(ir, part, body, gaps))
            return false;
        tl_nodes inside = part != parameter && !is_outside_folds(part, NULL)
                              ? tl_ir_postorder(ir, part, NULL, NULL)
                              : (tl_nodes){0};
        if (tl_list_find(TL_ITEMS(inside), parameter) >= 0)
            return false;
    }
    return true;
}

/* Makes a launch read the input through its result, so that no back end takes the two for apart. */
static void read_through_result(rewrite *r, int which, pair p)
{
    tl_ir *ir = r->ir;
    tl_launch *launch = &r->launches.order.at[which];
    tl_kernel kernel = *kernel_at(r, which);
    tl_nodes arguments = {0}, from = {0}, to = {0};
    for (int i = 0; i < launch->arguments.count; i++) {
        if (launch->arguments.at[i] == p.input)
            continue;
        tl_node *old = kernel.parameters.at[i];
        TL_PUSH(&ir->arena, &from, old);
        TL_PUSH(&ir->arena, &to,
                tl_ir_buffer(ir, old->data, arguments.count, (tl_space)old->kind, old->type,
                             tl_dims(old)));
        TL_PUSH(&ir->arena, &arguments, launch->arguments.at[i]);
    }
    kernel.parameters = tl_ir_concat(ir, TL_ITEMS(to), TL_NO_NODES); /* a copy, since `to` grows */
    tl_node *result = kernel.parameters.at[tl_list_find(TL_ITEMS(arguments), p.output)];
    tl_node *input = parameter_for(r, which, p.input);
    tl_nodes reads = tl_reads_in(ir, tl_element_of(kernel.body));
    TL_EACH(read, TL_ITEMS(reads)) {
        if (tl_read_tensor(read) != input)
            continue;
        TL_PUSH(&ir->arena, &from, read);
        TL_PUSH(
            &ir->arena, &to,
            tl_ir_read(ir, result, p.gaps ? tl_bound_ranges(kernel.body) : tl_read_position(read)));
    }
    kernel.body = tl_ir_replace(ir, kernel.body, TL_ITEMS(from), TL_ITEMS(to));
    launch->kernel = kernel_for(r, kernel);
    launch->arguments = TL_ITEMS(arguments);
}

/* The first launch that writes an output, or -1. */
static int first_writer(const rewrite *r, const tl_node *output)
{
    int at = next_user(r, output, 0);
    while (at >= 0 && parameter_for(r, at, output)->kind != TL_SPACE_OUTPUT)
        at = next_user(r, output, at + 1);
    return at;
}

/* False if a launch that has the output needs some of the input that may be gone by then. */
static bool write_over_input(rewrite *r, pair p)
{
    bool holds_input = drop_copies(r, p);
    int first = first_writer(r, p.output);
    for (int i = next_user(r, p.input, 0); i >= 0; i = next_user(r, p.input, i + 1)) {
        const tl_node *result = parameter_for(r, i, p.output);
        if (!result || result->kind != TL_SPACE_OUTPUT)
            continue;
        if (holds_input || i != first || r->launches.order.at[i].result_offset ||
            !reads_only_where_it_writes(r->ir, kernel_at(r, i)->body, parameter_for(r, i, p.input),
                                        p.gaps))
            return false;
        read_through_result(r, i, p);
    }
    return true;
}

/* ---- The whole ---- */

/* False if some output must be computed apart after all, which is then noted in its pair. */
static bool attempt(rewrite *r, pair *pairs, int count)
{
    bool all_succeed = true;
    for (pair *p = pairs; p < pairs + count; p++) {
        if (p->output && p->why_apart) {
            compute_apart(r, *p);
        } else if (p->output && !write_over_input(r, *p)) {
            p->why_apart = "its kernel reads other elements of the input that it replaces";
            all_succeed = false;
        }
    }
    if (!all_succeed)
        return false;
    tl_edges edges = {0};
    for (pair *p = pairs; p < pairs + count; p++) {
        int writer = first_writer(r, p->output);
        for (int i = next_user(r, p->input, 0); writer >= 0 && i >= 0;
             i = next_user(r, p->input, i + 1))
            TL_PUSH(&r->ir->arena, &edges, (tl_edge){i, writer});
    }
    int stuck = tl_reorder_launches(r->ir, &r->launches, edges);
    for (pair *p = pairs; stuck >= 0 && p < pairs + count; p++) {
        if (!p->why_apart && first_writer(r, p->output) == stuck) {
            p->why_apart = "the input that it replaces is still needed once it is known";
            return false;
        }
    }
    TL_ASSERT(&r->ir->arena, stuck < 0);
    return true;
}

/* Leaves the kernels and the buffers that are still in use, and names the kernels in their order.
 */
static tl_launches without_unused(const rewrite *r)
{
    tl_ir *ir = r->ir;
    tl_launches kept = {.order = r->launches.order};
    int *number_of = TL_NEW(&ir->arena, int, r->launches.kernels.count); /* from 1 */
    for (int i = 0; i < kept.order.count; i++) {
        int *number = &number_of[kept.order.at[i].kernel];
        if (!*number) {
            tl_kernel kernel = *kernel_at(r, i);
            kernel.name = tl_format(&ir->arena, "kernel%d", kept.kernels.count);
            TL_PUSH(&ir->arena, &kept.kernels, kernel);
            *number = kept.kernels.count;
        }
        kept.order.at[i].kernel = *number - 1;
    }
    for (int i = 0; i < r->launches.reasons.count; i++)
        for (int k = 0; k < kept.order.count; k++)
            if (tl_list_find(kept.order.at[k].arguments, r->launches.reasons.at[i].buffer) >= 0) {
                TL_PUSH(&ir->arena, &kept.reasons, r->launches.reasons.at[i]);
                break;
            }
    return kept;
}

static tl_node *output_argument(const tl_launches *launches, int output)
{
    for (int i = 0; i < launches->order.count; i++)
        TL_EACH(argument, launches->order.at[i].arguments)
            if (argument->op == TL_IR_BUFFER && argument->kind == TL_SPACE_OUTPUT &&
                argument->arg == output)
                return argument;
    return NULL;
}

tl_launches tl_update_in_place(tl_ir *ir, const tl_graph *graph, const tl_launches *launches)
{
    if (!graph->alias_count)
        return *launches;
    pair *pairs = TL_NEW(&ir->arena, pair, graph->alias_count);
    for (int i = 0; i < graph->alias_count; i++)
        pairs[i] = (pair){graph->inputs.at[graph->aliases[i].input],
                          .output = output_argument(launches, graph->aliases[i].output),
                          .gaps = tl_gapped_output(ir, graph, graph->aliases[i].output)};
    for (;;) {
        rewrite r = {ir, .launches = *launches};
        TL_VEC_UNSHARE(&ir->arena, &r.launches.kernels);
        TL_VEC_UNSHARE(&ir->arena, &r.launches.order);
        TL_VEC_UNSHARE(&ir->arena, &r.launches.reasons);
        if (attempt(&r, pairs, graph->alias_count))
            return without_unused(&r);
    }
}
