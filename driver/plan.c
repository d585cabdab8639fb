#include "driver/plan.h"

#include "driver/origins.h"
#include "driver/schedule/library.h"
#include "driver/work.h"
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "ir/print/print.h"
#include "lowering/memory/memory.h"

typedef struct builder {
    tl_ir *ir;
    const tl_pipeline *pipeline;
    int input_count, output_count; /* the host's; those after them are faults */
    TL_VEC(tl_formula) formulas;
    tl_map row_of;
    tl_map is_large; /* from a fused kernel to a row */
    TL_VEC(tl_plan_constant) constants;
    tl_map constant_of;
    TL_VEC(tl_plan_collective) collectives;
    tl_memory_plan memory;
} builder;

static tl_size add_row(builder *b, tl_formula_op op, int64_t first, int64_t second)
{
    TL_PUSH(&b->ir->arena, &b->formulas, (tl_formula){op, first, second});
    return b->formulas.count - 1;
}

/* For a node whose sources have rows. */
static tl_size translate(builder *b, tl_node *node)
{
    tl_formula_op op;
    switch (node->op) {
    case TL_IR_CONST: return add_row(b, TL_FORMULA_CONSTANT, node->arg, 0);
    case TL_IR_SYMBOL: return add_row(b, TL_FORMULA_SYMBOL, node->arg, 0);
    case TL_IR_SUM: {
        tl_size total = add_row(b, TL_FORMULA_CONSTANT, node->arg, 0);
        for (int i = 0; i < node->count; i += 2) {
            tl_size term = add_row(b, TL_FORMULA_MUL, tl_map_get_int(&b->row_of, node->src[i]),
                                   tl_map_get_int(&b->row_of, node->src[i + 1]));
            total = add_row(b, TL_FORMULA_ADD, total, term);
        }
        return total;
    }
    case TL_IR_PRODUCT: op = TL_FORMULA_MUL; break;
    case TL_IR_FLOORDIV: op = TL_FORMULA_DIV; break;
    case TL_IR_FLOORMOD: op = TL_FORMULA_MOD; break;
    case TL_IR_MIN: op = TL_FORMULA_MIN; break;
    case TL_IR_MAX: op = TL_FORMULA_MAX; break;
    default:
        tl_raise(&b->ir->arena, TL_ERR_UNSUPPORTED, "a size cannot depend on %s",
                 tl_show(b->ir, node));
    }
    tl_size result = tl_map_get_int(&b->row_of, node->src[0]);
    TL_EACH(source, tl_list_from(tl_sources(node), 1))
        result = add_row(b, op, result, tl_map_get_int(&b->row_of, source));
    return result;
}

static bool has_no_row(tl_node *node, void *b)
{
    return tl_map_get_int(&((builder *)b)->row_of, node) < 0;
}

static tl_size size_of(builder *b, tl_node *index)
{
    tl_nodes order = tl_ir_postorder(b->ir, index, has_no_row, b);
    TL_EACH(node, TL_ITEMS(order))
        if (has_no_row(node, b))
            tl_map_put_int(&b->ir->arena, &b->row_of, node, translate(b, node));
    TL_VEC_RELEASE(&b->ir->arena, &order);
    return tl_map_get_int(&b->row_of, index);
}

/* Outputs come with names, and inputs have their own. */
static tl_plan_port *ports_of(builder *b, tl_list tensors, const char *const *names)
{
    tl_plan_port *ports = TL_NEW(&b->ir->arena, tl_plan_port, tensors.count);
    for (int i = 0; i < tensors.count; i++) {
        tl_node *tensor = tensors.at[i];
        ports[i].name = names ? names[i] : tensor->data;
        ports[i].dtype = (tl_dtype)tensor->type;
        /* A temporary may have more axes than a port, and then its first ones count as one. */
        tl_list dims = tl_dims(tensor);
        if (dims.count > TL_MAX_RANK) {
            tl_list merged = {dims.at, dims.count - TL_MAX_RANK + 1};
            dims = tl_ir_concat(b->ir, TL_LIST(tl_ix_product(b->ir, merged)),
                                tl_list_from(dims, merged.count));
        }
        TL_EACH(dim, dims)
            ports[i].dims[ports[i].rank++] = size_of(b, dim);
        ports[i].bytes = size_of(b, tl_tensor_bytes(b->ir, tensor));
    }
    return ports;
}

/* A strided port is described as the host declared it, whatever shape lowering gave its memory. */
static void add_ports(builder *b, tl_plan *plan, const tl_graph *graph)
{
    tl_plan_port *inputs = ports_of(b, graph->inputs, NULL);
    tl_plan_port *outputs = ports_of(b, graph->outputs, graph->output_names);
    for (int i = 0; i < graph->strided_count; i++) {
        const tl_strided_port *given = &graph->strided[i];
        tl_plan_port *port = &(given->is_output ? outputs : inputs)[given->which];
        port->is_strided = true;
        port->rank = given->dims.count;
        for (int axis = 0; axis < port->rank; axis++) {
            port->dims[axis] = size_of(b, given->dims.at[axis]);
            port->strides[axis] = size_of(b, given->strides.at[axis]);
        }
        port->bytes = size_of(
            b, tl_ix_affine(b->ir, tl_type_bytes(port->dtype), tl_strided_span(b->ir, given), 0));
    }
    for (int i = 0; i < graph->alias_count; i++) {
        tl_alias alias = graph->aliases[i];
        inputs[alias.input].is_in_place = outputs[alias.output].is_in_place = true;
        inputs[alias.input].partner = alias.output;
        outputs[alias.output].partner = alias.input;
    }
    plan->inputs = inputs;
    plan->outputs = outputs;
}

static int constant_for(builder *b, tl_node *tensor, bool in_setup)
{
    if (tl_map_get_int(&b->constant_of, tensor) < 0) {
        const tl_constant_data *given = tensor->op == TL_IR_CONSTANT ? tensor->data : NULL;
        size_t bytes = (size_t)tl_tensor_bytes(b->ir, tensor)->arg;
        tl_map_put_int(&b->ir->arena, &b->constant_of, tensor, b->constants.count);
        TL_PUSH(&b->ir->arena, &b->constants,
                (tl_plan_constant){bytes, given ? given->bytes : NULL, true,
                                   given ? given->file : NULL});
    }
    int which = tl_map_get_int(&b->constant_of, tensor);
    b->constants.at[which].setup_only &= in_setup;
    return which;
}

static tl_plan_argument argument_for(builder *b, tl_node *tensor, bool in_setup)
{
    if (tensor->op == TL_IR_INPUT && tensor->arg >= b->input_count)
        return (tl_plan_argument){TL_HOME_FAULT, (int)tensor->arg - b->input_count};
    if (tensor->op == TL_IR_INPUT)
        return (tl_plan_argument){TL_HOME_INPUT, (int)tensor->arg};
    if (tensor->op == TL_IR_CONSTANT || tensor->kind == TL_SPACE_CONSTANT)
        return (tl_plan_argument){TL_HOME_CONSTANT, constant_for(b, tensor, in_setup)};
    if (tensor->kind == TL_SPACE_OUTPUT && tensor->arg >= b->output_count)
        return (tl_plan_argument){TL_HOME_FAULT, (int)tensor->arg - b->output_count};
    if (tensor->kind == TL_SPACE_OUTPUT)
        return (tl_plan_argument){TL_HOME_OUTPUT, (int)tensor->arg};
    return (tl_plan_argument){TL_HOME_WORKSPACE,
                              size_of(b, tl_map_get(&b->memory.offsets, tensor))};
}

/* A call's workspace is its first argument. */
static int place_of(const tl_node *parameter)
{
    return parameter ? (int)parameter->arg + 1 : -1;
}

static tl_plan_matrix matrix_for(builder *b, tl_matrix m)
{
    if (!m.parameter)
        return (tl_plan_matrix){.argument = -1};
    return (tl_plan_matrix){place_of(m.parameter), size_of(b, m.offset), size_of(b, m.row_stride),
                            size_of(b, m.batch_stride), m.transposed};
}

static const tl_plan_product *product_for(builder *b, const tl_library_call *call)
{
    tl_plan_product *p = TL_NEW(&b->ir->arena, tl_plan_product, 1);
    *p = (tl_plan_product){.operand_type = (tl_dtype)call->a.parameter->type,
                           .result_type = (tl_dtype)call->d.parameter->type,
                           .bias = place_of(call->bias),
                           .workspace_bytes = (size_t)tl_tensor_bytes(b->ir, call->workspace)->arg,
                           .alpha = call->alpha,
                           .beta = call->beta,
                           .tf32 = call->tf32,
                           .relu = call->relu,
                           .gelu = call->gelu,
                           .algorithm = call->algorithm};
    p->batch = size_of(b, call->batch);
    p->m = size_of(b, call->m);
    p->n = size_of(b, call->n);
    p->k = size_of(b, call->k);
    p->a = matrix_for(b, call->a);
    p->b = matrix_for(b, call->b);
    p->c = matrix_for(b, call->c);
    p->d = matrix_for(b, call->d);
    return p;
}

static tl_node *tasks_of(tl_ir *ir, const tl_kernel *kernel)
{
    if (tl_is_collective(kernel))
        return tl_ix_min(ir, tl_tensor_bytes(ir, kernel->body), tl_ix(ir, 1));
    if (kernel->call) /* one, unless the result is empty */
        return tl_ix_min(ir, tl_tensor_bytes(ir, kernel->call->d.parameter), tl_ix(ir, 1));
    return tl_extent_of(tl_kernel_task(kernel->body));
}

/* 1 if a kernel has enough work to repay waking other threads, and 0 if not. Nothing overflows,
 * since every product stops at that amount. */
static tl_size is_large(builder *b, tl_node *fused)
{
    if (tl_map_get_int(&b->is_large, fused) >= 0)
        return tl_map_get_int(&b->is_large, fused);
    tl_count count = tl_count_instructions(b->ir, fused);
    tl_node *enough = tl_ix(b->ir, b->pipeline->target.costs->parallel_work);
    tl_size total = size_of(b, tl_ix(b->ir, 0)), limit = size_of(b, enough);
    for (int i = 0; i < count.count; i++) {
        tl_size term = size_of(b, tl_ix(b->ir, count.at[i].times));
        TL_EACH(extent, count.at[i].extents) {
            tl_size factor = size_of(b, tl_ix_min(b->ir, extent, enough));
            term = add_row(b, TL_FORMULA_MIN, add_row(b, TL_FORMULA_MUL, term, factor), limit);
        }
        total = add_row(b, TL_FORMULA_ADD, total, term);
    }
    total = add_row(b, TL_FORMULA_DIV, add_row(b, TL_FORMULA_MIN, total, limit), limit);
    tl_map_put_int(&b->ir->arena, &b->is_large, fused, total);
    return total;
}

static bool has_symbols(tl_list parameters)
{
    TL_EACH(parameter, parameters)
        TL_EACH(dim, tl_dims(parameter))
            if (!tl_is_const(dim))
                return true;
    return false;
}

static tl_plan_launch launch_for(builder *b, const tl_launch *launch, const tl_kernel *kernel)
{
    tl_list tensors = launch->arguments;
    tl_plan_argument *arguments = TL_NEW(&b->ir->arena, tl_plan_argument, tensors.count);
    for (int i = 0; i < tensors.count; i++)
        arguments[i] = argument_for(b, tensors.at[i], launch->is_setup);
    tl_size tasks = size_of(b, tasks_of(b->ir, kernel));
    if (kernel->applies)
        tasks = add_row(b, TL_FORMULA_MUL, tasks, size_of(b, kernel->applies));
    tl_plan_launch planned = {launch->kernel, tasks, .argument_count = tensors.count,
                              .arguments = arguments, .has_offset = launch->result_offset != NULL};
    tl_node *fused = tl_map_get(&b->pipeline->fused, kernel->name);
    planned.may_be_small = fused && !b->pipeline->target.is_gpu && !tl_is_collective(kernel) &&
                           tasks_of(b->ir, kernel)->hi > 1 && has_symbols(kernel->parameters);
    if (planned.may_be_small)
        planned.is_large = is_large(b, fused);
    if (planned.has_offset)
        planned.offset =
            size_of(b, tl_ix_affine(b->ir, tl_type_bytes(tensors.at[tensors.count - 1]->type),
                                    launch->result_offset, 0));
    return planned;
}

static tl_plan_tensor_map tensor_map_for(builder *b, const tl_node *view, tl_list parameters)
{
    tl_list dims = tl_view_dims(view), box = tl_view_tile(view);
    tl_plan_tensor_map map = {.argument = tl_list_find(parameters, tl_buffer_of(view)),
                              .dtype = (tl_dtype)view->type,
                              .rank = dims.count};
    tl_node *stride = tl_ix(b->ir, tl_type_bytes(view->type));
    for (int i = 0, axis = dims.count - 1; axis >= 0; i++, axis--) {
        map.sizes[i] = size_of(b, dims.at[axis]);
        map.strides[i] = size_of(b, stride);
        map.box[i] = (int)box.at[axis]->arg;
        stride = tl_ix_mul(b->ir, stride, dims.at[axis]);
    }
    return map;
}

static void add_tensor_maps(builder *b, tl_plan_kernel *planned, const tl_kernel *kernel)
{
    tl_nodes views = tl_kernel_views(b->ir, kernel->body);
    tl_plan_tensor_map *maps = TL_NEW(&b->ir->arena, tl_plan_tensor_map, views.count);
    for (int i = 0; i < views.count; i++)
        maps[i] = tensor_map_for(b, views.at[i], kernel->parameters);
    planned->tensor_maps = maps;
    planned->tensor_map_count = views.count;
}

static void add_collective(builder *b, tl_node *node)
{
    static const char *const no_names[2];
    const tl_plan_port *ends = ports_of(b, TL_LIST(tl_collective_source(node), node), no_names);
    TL_PUSH(&b->ir->arena, &b->collectives,
            (tl_plan_collective){(tl_collective)node->kind, (int)node->arg, ends[0], ends[1]});
}

static void add_interpreted_collectives(builder *b, const tl_graph *graph)
{
    tl_nodes nodes = tl_ir_postorder(b->ir, tl_ir_tuple(b->ir, graph->outputs), NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes))
        if (node->op == TL_IR_COLLECTIVE)
            add_collective(b, node);
}

static void add_launches(builder *b, tl_plan *plan, const tl_launches *launches)
{
    tl_plan_kernel *kernels = TL_NEW(&b->ir->arena, tl_plan_kernel, launches->kernels.count);
    for (int i = 0; i < launches->kernels.count; i++) {
        const tl_kernel *kernel = &launches->kernels.at[i];
        if (tl_is_collective(kernel)) {
            add_collective(b, kernel->body);
            kernels[i] = (tl_plan_kernel){kernel->name, .collective = b->collectives.count};
            continue;
        }
        if (kernel->call) {
            kernels[i] = (tl_plan_kernel){kernel->name, .product = product_for(b, kernel->call)};
            continue;
        }
        int threads = (int)tl_extent_of(tl_kernel_thread(kernel->body))->arg;
        kernels[i] = (tl_plan_kernel){
            .name = kernel->name,
            .block_threads = threads,
            .local_bytes = (size_t)kernel->body->arg,
            .awaits_earlier = tl_kernel_uses(b->ir, kernel->body, TL_INTRINSIC_AWAIT_EARLIER)};
        add_tensor_maps(b, &kernels[i], kernel);
    }
    plan->kernels = kernels;
    plan->kernel_count = launches->kernels.count;

    tl_plan_launch *order = TL_NEW(&b->ir->arena, tl_plan_launch, launches->order.count);
    for (int i = 0; i < launches->order.count; i++)
        plan->setup_count += launches->order.at[i].is_setup;
    int next_setup = 0, next_run = plan->setup_count;
    for (int i = 0; i < launches->order.count; i++) {
        const tl_launch *launch = &launches->order.at[i];
        order[launch->is_setup ? next_setup++ : next_run++] =
            launch_for(b, launch, &launches->kernels.at[launch->kernel]);
    }
    plan->launches = order;
    plan->launch_count = launches->order.count;
}

static tl_size count_of(builder *b, tl_count count)
{
    tl_size total = size_of(b, tl_ix(b->ir, 0));
    for (int i = 0; i < count.count; i++) {
        tl_size term = size_of(b, tl_ix(b->ir, count.at[i].times));
        TL_EACH(extent, count.at[i].extents)
            term = add_row(b, TL_FORMULA_MUL, term, size_of(b, extent));
        total = add_row(b, TL_FORMULA_ADD, total, term);
    }
    return total;
}

/* `fused` is NULL for a kernel that only helps another, such as by packing an operand. */
static tl_plan_work work_of(builder *b, const tl_kernel *kernel, tl_node *fused)
{
    tl_work counts = fused ? tl_count_work(b->ir, fused) : (tl_work){0};
    tl_plan_work work = {kernel->ops, .flops = count_of(b, counts.flops),
                         .bytes = size_of(b, tl_ix(b->ir, 0))};
    TL_EACH(parameter, tl_list_from(kernel->parameters, kernel->call != NULL)) {
        tl_size bytes = size_of(b, tl_tensor_bytes(b->ir, parameter));
        if (fused && kernel->fills_part && parameter->kind == TL_SPACE_OUTPUT)
            bytes = size_of(
                b, tl_ix_affine(b->ir, tl_type_bytes(parameter->type),
                                tl_ix_product(b->ir, tl_ir_extents(b->ir, tl_bound_ranges(fused))),
                                0));
        const tl_count *read = tl_map_get(&counts.bytes_read, parameter);
        if (read) /* a slice or a gather leaves most of its source alone */
            bytes = add_row(b, TL_FORMULA_MIN, bytes, count_of(b, *read));
        work.bytes = add_row(b, TL_FORMULA_ADD, work.bytes, bytes);
    }
    if (kernel->applies) {
        work.flops = add_row(b, TL_FORMULA_MUL, work.flops, size_of(b, kernel->applies));
        work.bytes = add_row(b, TL_FORMULA_MUL, work.bytes, size_of(b, kernel->applies));
    }
    return work;
}

static const tl_plan_work *describe_work(builder *b, const tl_pipeline *pipeline)
{
    const tl_launches *launches = &pipeline->launches;
    tl_plan_work *of_kernel = TL_NEW(&b->ir->arena, tl_plan_work, launches->kernels.count);
    tl_plan_work *work = TL_NEW(&b->ir->arena, tl_plan_work, launches->order.count), *next = work;
    for (int i = 0; i < launches->order.count; i++) {
        const tl_launch *launch = &launches->order.at[i];
        const tl_kernel *kernel = &launches->kernels.at[launch->kernel];
        if (launch->is_setup)
            continue;
        if (!of_kernel[launch->kernel].ops) {
            of_kernel[launch->kernel] =
                work_of(b, kernel, tl_map_get(&pipeline->fused, kernel->name));
            of_kernel[launch->kernel].code = tl_name_code(b->ir, kernel, &pipeline->target);
        }
        *next = of_kernel[launch->kernel];
        tl_origins origins = tl_origins_of_launch(b->ir, launch);
        next->origins = origins.at;
        next->origin_count = origins.count;
        next++->result =
            *ports_of(b, tl_list_from(launch->arguments, launch->arguments.count - 1), NULL);
    }
    return work;
}

static const tl_plan_check *checks_for(tl_ir *ir, tl_checks given)
{
    tl_plan_check *checks = TL_NEW(&ir->arena, tl_plan_check, given.count);
    for (int i = 0; i < given.count; i++)
        checks[i] = (tl_plan_check){given.at[i].status, given.at[i].before, given.at[i].after,
                                    given.at[i].is_signed};
    return checks;
}

tl_plan tl_plan_build(const tl_pipeline *pipeline)
{
    tl_ir *ir = &pipeline->cx->ir;
    const tl_graph *graph = &pipeline->graph;
    const tl_launches *launches = &pipeline->launches;
    int alignment = pipeline->target.is_gpu ? TL_GPU_ALIGNMENT : TL_BUFFER_ALIGNMENT;
    builder b = {.ir = ir,
                 .pipeline = pipeline,
                 .input_count = graph->inputs.count,
                 .output_count = graph->outputs.count - pipeline->checks.count,
                 .memory = tl_plan_memory(ir, launches, alignment)};
    tl_plan plan = {.symbol_count = graph->symbols.count,
                    .requirement_count = graph->requirements.count,
                    .input_count = b.input_count,
                    .output_count = b.output_count,
                    .check_count = pipeline->checks.count,
                    .checks = checks_for(ir, pipeline->checks)};

    const char **symbols = TL_NEW(&ir->arena, const char *, plan.symbol_count);
    for (int i = 0; i < plan.symbol_count; i++)
        symbols[i] = graph->symbols.at[i]->data;
    plan.symbols = symbols;

    tl_plan_requirement *requirements =
        TL_NEW(&ir->arena, tl_plan_requirement, plan.requirement_count);
    for (int i = 0; i < plan.requirement_count; i++)
        requirements[i] = (tl_plan_requirement){size_of(&b, graph->requirements.at[i]),
                                                graph->requirement_messages[i]};
    plan.requirements = requirements;

    add_ports(&b, &plan, graph);
    plan.workspace_bytes = size_of(&b, b.memory.bytes);
    add_launches(&b, &plan, launches);
    if (pipeline->options.device == TL_DEVICE_REFERENCE)
        add_interpreted_collectives(&b, graph);
    plan.collectives = b.collectives.at;
    plan.collective_count = b.collectives.count;

    plan.constants = b.constants.at;
    plan.constant_count = b.constants.count;
    plan.formula_count = b.formulas.count;
    plan.work = describe_work(&b, pipeline);
    plan.work_formula_count = b.formulas.count - plan.formula_count;
    plan.formulas = b.formulas.at;
    return plan;
}
