#include "lowering/graph/strides.h"

#include "frontend/dsl/op.h"
#include "ir/core/walk.h"
#include "ir/loop/loop.h"

#include <stdlib.h>

/* A port's axes from the widest stride to the narrowest. */
typedef struct ordered_port {
    int axes[TL_MAX_RANK];
    tl_strided_port port;
} ordered_port;

/* A symbolic stride is taken to be wider than any fixed one. */
static int64_t width_of(const tl_node *stride)
{
    return tl_is_const(stride) ? llabs(stride->arg) : INT64_MAX;
}

static tl_node **copy_of(tl_ir *ir, tl_list list)
{
    tl_node **items = TL_NEW(&ir->arena, tl_node *, list.count);
    for (int i = 0; i < list.count; i++)
        items[i] = list.at[i];
    return items;
}

static tl_list permuted(tl_ir *ir, tl_list list, const int *axes)
{
    tl_node **items = TL_NEW(&ir->arena, tl_node *, list.count);
    for (int i = 0; i < list.count; i++)
        items[i] = list.at[axes[i]];
    return (tl_list){items, list.count};
}

static ordered_port in_memory_order(tl_ir *ir, const tl_strided_port *given)
{
    ordered_port o = {.port = *given};
    tl_list strides = given->strides;
    for (int axis = 0; axis < strides.count; axis++) {
        int at = axis;
        for (; at > 0 && width_of(strides.at[o.axes[at - 1]]) < width_of(strides.at[axis]); at--)
            o.axes[at] = o.axes[at - 1];
        o.axes[at] = axis;
    }
    o.port.dims = permuted(ir, given->dims, o.axes);
    o.port.strides = permuted(ir, strides, o.axes);
    return o;
}

static bool is_dense(tl_ir *ir, const tl_strided_port *port)
{
    tl_node *inner = tl_ix(ir, 1);
    for (int axis = port->dims.count - 1; axis >= 0; axis--) {
        if (port->strides.at[axis] != inner && !tl_is_value(port->dims.at[axis], 1))
            return false;
        inner = tl_ix_mul(ir, inner, port->dims.at[axis]);
    }
    return true;
}

/* ---- Inputs ---- */

/* Replaces *input by what lies in memory, and returns the view of that. */
static tl_node *view_of(tl_ir *ir, const tl_strided_port *port, tl_node **input)
{
    ordered_port o = in_memory_order(ir, port);
    tl_axes at = tl_axis_ranges(ir, port->dims);
    tl_list dims = o.port.dims, position = permuted(ir, TL_ITEMS(at), o.axes);
    tl_node *span, *offset;
    if (!is_dense(ir, &o.port)) {
        span = tl_strided_span(ir, port);
        offset = tl_strided_offset(ir, port, TL_ITEMS(at));
        dims = (tl_list){&span, 1};
        position = (tl_list){&offset, 1};
    }
    *input = tl_ir_intern(ir, tl_head_of(*input), TL_LIST(tl_ir_tuple(ir, dims)));
    return tl_ir_compute(ir, "strided", TL_ITEMS(at), tl_ir_read(ir, *input, position));
}

static tl_node *find_view(tl_ir *ir, tl_node *node, void *views)
{
    (void)ir;
    return tl_map_get(views, node);
}

void tl_view_strided_inputs(tl_ir *ir, tl_graph *graph)
{
    if (!graph->strided_count)
        return;
    tl_map views = {0};
    tl_node **inputs = copy_of(ir, graph->inputs);
    for (int i = 0; i < graph->strided_count; i++) {
        const tl_strided_port *port = &graph->strided[i];
        if (!port->is_output)
            tl_map_put(&ir->arena, &views, graph->inputs.at[port->which],
                       view_of(ir, port, &inputs[port->which]));
    }
    graph->inputs.at = inputs;
    graph->outputs = tl_sources(tl_ir_rewrite(ir, tl_ir_tuple(ir, graph->outputs),
                                              (tl_rewriter){.before = find_view, .state = &views}));
}

/* ---- Outputs ---- */

void tl_order_strided_outputs(tl_ir *ir, tl_graph *graph)
{
    tl_node **outputs = copy_of(ir, graph->outputs);
    for (int i = 0; i < graph->strided_count; i++) {
        const tl_strided_port *port = &graph->strided[i];
        if (!port->is_output)
            continue;
        ordered_port o = in_memory_order(ir, port);
        bool is_in_order = true;
        for (int axis = 0; axis < port->dims.count; axis++)
            is_in_order &= o.axes[axis] == axis;
        if (is_in_order)
            continue;
        tl_axes at = tl_axis_ranges(ir, port->dims);
        outputs[port->which] =
            tl_ir_compute(ir, "strided", permuted(ir, TL_ITEMS(at), o.axes),
                          tl_ir_read(ir, graph->outputs.at[port->which], TL_ITEMS(at)));
    }
    graph->outputs.at = outputs;
}

const tl_strided_port *tl_gapped_output(tl_ir *ir, const tl_graph *graph, int output)
{
    for (int i = 0; i < graph->strided_count; i++) {
        if (!graph->strided[i].is_output || graph->strided[i].which != output)
            continue;
        tl_strided_port *port = TL_NEW(&ir->arena, tl_strided_port, 1);
        *port = in_memory_order(ir, &graph->strided[i]).port;
        return is_dense(ir, port) ? NULL : port;
    }
    return NULL;
}

/* One port or NULL per argument; or NULL if no argument has gaps. */
static const tl_strided_port **gapped_arguments(tl_ir *ir, tl_list arguments,
                                                const tl_strided_port *const *of_output)
{
    const tl_strided_port **ports = NULL;
    for (int i = 0; i < arguments.count; i++) {
        const tl_node *argument = arguments.at[i];
        if (argument->op != TL_IR_BUFFER || argument->kind != TL_SPACE_OUTPUT ||
            !of_output[argument->arg])
            continue;
        ports = ports ? ports : TL_NEW(&ir->arena, const tl_strided_port *, arguments.count);
        ports[i] = of_output[argument->arg];
    }
    return ports;
}

void tl_mark_gapped_outputs(tl_ir *ir, const tl_graph *graph, tl_launches *launches)
{
    if (!graph->strided_count)
        return;
    const tl_strided_port **of_output =
        TL_NEW(&ir->arena, const tl_strided_port *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++)
        of_output[i] = tl_gapped_output(ir, graph, i);

    int *users = TL_NEW(&ir->arena, int, launches->kernels.count);
    for (int i = 0; i < launches->order.count; i++)
        users[launches->order.at[i].kernel]++;
    for (int i = 0; i < launches->order.count; i++) {
        tl_launch *launch = &launches->order.at[i];
        const tl_strided_port **ports = gapped_arguments(ir, launch->arguments, of_output);
        if (!ports)
            continue;
        if (--users[launch->kernel]) {
            tl_kernel own = launches->kernels.at[launch->kernel];
            own.name = tl_format(&ir->arena, "%s_s%d", own.name, i);
            launch->kernel = launches->kernels.count;
            TL_PUSH(&ir->arena, &launches->kernels, own);
        }
        launches->kernels.at[launch->kernel].strided = ports;
    }
}

typedef struct move {
    const tl_strided_port *port;
    tl_node *dense, *flat; /* BUFFERs */
} move;

static tl_node *move_access(tl_ir *ir, tl_node *node, void *state)
{
    const move *m = state;
    if ((node->op != TL_IR_LOAD && node->op != TL_IR_STORE) || tl_buffer_of(node) != m->dense)
        return node;
    tl_node *offset = tl_strided_offset(ir, m->port, tl_access_position(node));
    return node->op == TL_IR_LOAD
               ? tl_ir_load(ir, m->flat, tl_mask_of(node), TL_LIST(offset))
               : tl_ir_store(ir, m->flat, tl_mask_of(node), tl_stored_value(node), TL_LIST(offset));
}

tl_node *tl_step_over_gaps(tl_ir *ir, const tl_kernel *kernel, const tl_target *target)
{
    (void)target;
    if (!kernel->strided)
        return kernel->body;
    tl_node *whole = kernel->body, *body = tl_body_of(whole);
    tl_nodes parameters = {0};
    TL_EACH(parameter, tl_kernel_parameters(whole)) {
        move m = {kernel->strided[parameters.count], parameter, parameter};
        if (m.port) {
            m.flat = tl_ir_intern(ir, tl_head_of(parameter),
                                  TL_LIST(tl_ir_tuple(ir, TL_LIST(tl_strided_span(ir, m.port)))));
            body = tl_ir_rewrite(ir, body, (tl_rewriter){.after = move_access, .state = &m});
        }
        TL_PUSH(&ir->arena, &parameters, m.flat);
    }
    return tl_ir_make(ir, tl_head_of(whole),
                      TL_LIST(tl_ir_tuple(ir, TL_ITEMS(parameters)), tl_kernel_task(whole),
                              tl_kernel_thread(whole), body));
}
