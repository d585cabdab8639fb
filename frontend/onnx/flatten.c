#include "frontend/onnx/flatten.h"

#include <stdlib.h>
#include <string.h>

#include "frontend/onnx/outline.h"
#include "frontend/onnx/rule.h"

/* Functions that call others twice grow exponentially, so both depth and size have a limit. */
enum { MOST_DEPTH = 64, MOST_INNER_NODES = 1 << 19 };

enum { FIELD_BYTES = 64 }; /* of what is copied, this much counts as a field */

typedef struct binding {
    const char *inner, *outer;
} binding;

/* The main graph, a function's body or a subgraph. */
typedef struct scope {
    const struct scope *parent; /* of a branch, which may read its values */
    const char *prefix;
    TL_VEC(binding) bindings; /* sorted; of a function: its inputs; of a branch: what it defines */
    const TlPb__Function *function; /* that this is, or lies in */
    const TlPb__Node *call;         /* of that function */
    int64_t opset;
    tl_onnx_guard guard;

    int depth;
} scope;

typedef struct flattener {
    tl_onnx_model *model;
    tl_arena *arena;
    TlPb__Function **functions; /* sorted */
    int inner_nodes;
    size_t inner_fields;
} flattener;

static bool is_standard(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

static int64_t standard_opset(TlPb__Opset *const *opsets, size_t count, int64_t fallback)
{
    for (size_t i = 0; i < count; i++)
        if (is_standard(opsets[i]->domain))
            fallback = opsets[i]->version;
    return fallback;
}

/* ---- Names ---- */

/* Each call copies its function's names, so a small file could fill any memory. */
static char *prefixed(flattener *f, const char *prefix, const char *name)
{
    tl_onnx_count_fields(f->arena, &f->inner_fields, (strlen(prefix) + strlen(name)) / FIELD_BYTES);
    return tl_format(f->arena, "%s%s", prefix, name);
}

static int by_inner_name(const void *a, const void *b)
{
    return strcmp(((const binding *)a)->inner, ((const binding *)b)->inner);
}

static void sort_bindings(scope *s)
{
    if (s->bindings.count)
        qsort(s->bindings.at, (size_t)s->bindings.count, sizeof(binding), by_inner_name);
}

static char *outer_name(flattener *f, const scope *s, const char *name)
{
    for (;; s = s->parent) {
        const binding *found =
            s->bindings.count ? bsearch(&(binding){name, NULL}, s->bindings.at,
                                        (size_t)s->bindings.count, sizeof *found, by_inner_name)
                              : NULL;
        if (found)
            return (char *)found->outer;
        if (!s->parent)
            return prefixed(f, *name ? s->prefix : "", name);
    }
}

static char **outer_names(flattener *f, const scope *s, char **names, size_t count)
{
    char **renamed = TL_NEW(f->arena, char *, count);
    for (size_t i = 0; i < count; i++)
        renamed[i] = outer_name(f, s, names[i]);
    return renamed;
}

static TlPb__Attribute *find_attribute(TlPb__Attribute *const *all, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(all[i]->name, name) == 0)
            return all[i];
    return NULL;
}

/* What a reference to the function's attribute stands for. NULL if nothing gives it a value. */
static TlPb__Attribute *passed_attribute(flattener *f, const scope *s, TlPb__Attribute *attribute)
{
    const char *passed = attribute->ref_attr_name;
    if (!*passed || !s->function)
        return attribute;
    TlPb__Attribute *given = find_attribute(s->call->attribute, s->call->n_attribute, passed);
    if (!given)
        given = find_attribute(s->function->defaults, s->function->n_defaults, passed);
    if (!given)
        return NULL;
    TlPb__Attribute *renamed = TL_NEW(f->arena, TlPb__Attribute, 1);
    *renamed = *given;
    renamed->name = attribute->name;
    return renamed;
}

/* The node as the main graph would have it. */
static const TlPb__Node *outer_node(flattener *f, const scope *s, const TlPb__Node *inner)
{
    if (!s->depth)
        return inner;
    if (++f->inner_nodes > MOST_INNER_NODES)
        tl_raise(f->arena, TL_ERR_UNSUPPORTED,
                 "its functions and branches come to more than %d nodes", MOST_INNER_NODES);
    tl_onnx_count_fields(f->arena, &f->inner_fields,
                         inner->n_input + inner->n_output + inner->n_attribute);
    TlPb__Node *node = TL_NEW(f->arena, TlPb__Node, 1);
    *node = *inner;
    node->name = prefixed(f, s->prefix, *inner->name ? inner->name : inner->op_type);
    node->input = outer_names(f, s, inner->input, inner->n_input);
    node->output = outer_names(f, s, inner->output, inner->n_output);
    node->attribute = TL_NEW(f->arena, TlPb__Attribute *, inner->n_attribute);
    node->n_attribute = 0;
    for (size_t i = 0; i < inner->n_attribute; i++)
        if ((node->attribute[node->n_attribute] = passed_attribute(f, s, inner->attribute[i])))
            node->n_attribute++;
    return node;
}

/* ---- Nodes ---- */

static void add_nodes(flattener *f, const scope *s, TlPb__Node *const *nodes, size_t count);

static void add_node(flattener *f, const scope *s, const TlPb__Node *proto, const char *kind,
                     const tl_onnx_rule *rule)
{
    TL_PUSH(f->arena, &f->model->nodes,
            {proto, f->model->nodes.count, kind, rule, s->opset, s->guard,
             .input_count = (int)proto->n_input, .output_count = (int)proto->n_output,
             .gate = TL_ONNX_ABSENT, .own_input_count = (int)proto->n_input});
}

static void set_subgraphs(flattener *f, int gate, size_t own_inputs, size_t body_inputs)
{
    tl_onnx_node *last = &f->model->nodes.at[f->model->nodes.count - 1];
    last->gate = gate;
    last->own_input_count = (int)own_inputs;
    last->body_input_count = (int)body_inputs;
}

/* A node of our own making, under the name of the one that it comes from. */
static void add_glue(flattener *f, const scope *s, const TlPb__Node *origin,
                     const tl_onnx_rule *rule, char **inputs, size_t input_count, char **outputs)
{
    TlPb__Node *proto = TL_NEW(f->arena, TlPb__Node, 1);
    *proto = *origin;
    proto->input = inputs;
    proto->n_input = input_count;
    proto->output = outputs ? outputs : origin->output;
    proto->n_output = outputs ? 1 : origin->n_output;
    proto->n_attribute = 0;
    add_node(f, s, proto, origin->op_type, rule);
}

static const char *title(flattener *f, const TlPb__Node *proto)
{
    tl_onnx_node node = {proto, f->model->nodes.count, .kind = proto->op_type};
    return tl_onnx_node_title(f->arena, &node);
}

static scope inner_scope(flattener *f, const scope *s, const TlPb__Node *node, const char *label)
{
    if (s->depth == MOST_DEPTH)
        tl_raise(f->arena, TL_ERR_UNSUPPORTED,
                 "%s calls itself, or functions and branches nest more than %d deep",
                 title(f, node), MOST_DEPTH);
    return (scope){.prefix = prefixed(f, label, tl_format(f->arena, "#%d/", f->inner_nodes++)),
                   .opset = s->opset,
                   .guard = s->guard,

                   .depth = s->depth + 1};
}

static void add_call(flattener *f, const scope *s, const TlPb__Node *call,
                     const TlPb__Function *function)
{
    if (call->n_input > function->n_input || call->n_output > function->n_output)
        tl_raise(f->arena, TL_ERR_FILE,
                 "%s has %zu inputs and %zu outputs, but its function has %zu and %zu",
                 title(f, call), call->n_input, call->n_output, function->n_input,
                 function->n_output);
    scope body = inner_scope(f, s, call, function->name);
    tl_onnx_count_fields(f->arena, &f->inner_fields, function->n_input);
    body.function = function;
    body.call = call;
    body.opset = standard_opset(function->opset_import, function->n_opset_import, s->opset);
    for (size_t k = 0; k < function->n_input; k++)
        TL_PUSH(f->arena, &body.bindings,
                {function->input[k], k < call->n_input ? call->input[k] : ""});
    sort_bindings(&body);
    add_nodes(f, &body, function->node, function->n_node);
    char **results = outer_names(f, &body, function->output, call->n_output);
    add_glue(f, s, call, &tl_onnx_return_rule, results, call->n_output, NULL);
}

static void define(flattener *f, scope *s, const char *name)
{
    if (*name)
        TL_PUSH(f->arena, &s->bindings, {name, prefixed(f, s->prefix, name)});
}

static void add_graph(flattener *f, const scope *s, const TlPb__Graph *graph)
{
    if (graph->n_sparse_initializer)
        tl_raise(f->arena, TL_ERR_UNSUPPORTED, "sparse initializers are not supported");
    for (size_t i = 0; i < graph->n_initializer; i++)
        TL_PUSH(f->arena, &f->model->values,
                {outer_name(f, s, graph->initializer[i]->name), TL_ONNX_ABSENT,
                 .initializer = graph->initializer[i]});
    add_nodes(f, s, graph->node, graph->n_node);
}

/* NULL unless the node has a graph of that name. */
static const TlPb__Graph *graph_attribute(flattener *f, const scope *s, const TlPb__Node *node,
                                          const char *name)
{
    const TlPb__Attribute *attribute = find_attribute(node->attribute, node->n_attribute, name);
    if (!attribute)
        return NULL;
    ProtobufCBinaryData bytes = tl_onnx_place(attribute->g);
    if (s->function)
        tl_onnx_count_fields(f->arena, &f->inner_fields, bytes.len / FIELD_BYTES);
    return (TlPb__Graph *)tl_onnx_unpack(f->arena, &tl_pb__graph__descriptor, bytes,
                                         &f->inner_fields);
}

static scope subgraph_scope(flattener *f, const scope *s, const TlPb__Node *node, const char *name)
{
    scope inner = inner_scope(f, s, node, name);
    inner.parent = s;
    inner.function = s->function;
    inner.call = s->call;
    return inner;
}

static void add_subgraph(flattener *f, scope *s, const TlPb__Graph *graph, char **results)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        define(f, s, graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t k = 0; k < graph->node[i]->n_output; k++)
            define(f, s, graph->node[i]->output[k]);
    sort_bindings(s);
    add_graph(f, s, graph);
    for (size_t k = 0; k < graph->n_output; k++)
        results[k] = outer_name(f, s, graph->output[k]->name);
}

static void add_branch(flattener *f, const scope *s, const TlPb__Node *node, tl_onnx_guard guard,
                       char **results)
{
    const char *name = guard.when ? "then_branch" : "else_branch";
    const TlPb__Graph *graph = graph_attribute(f, s, node, name);
    if (!graph || graph->n_output != node->n_output)
        tl_raise(f->arena, TL_ERR_FILE, "%s: attribute '%s' must be a graph with %zu output%s",
                 title(f, node), name, node->n_output, node->n_output == 1 ? "" : "s");
    scope branch = subgraph_scope(f, s, node, name);
    branch.guard = guard;
    add_subgraph(f, &branch, graph, results);
}

/* A Loop's first input counts the iterations, and is an extent. */
static tl_onnx_origin origin_of_first(const TlPb__Node *node)
{
    return strcmp(node->op_type, "Loop") == 0 ? TL_ONNX_SETTINGS : TL_ONNX_DATA;
}

static void add_with_body(flattener *f, const scope *s, const TlPb__Node *node,
                          const TlPb__Graph *graph, const tl_onnx_rule *rule)
{
    int gate = f->model->nodes.count;
    char **opening = TL_NEW(f->arena, char *, 1);
    *opening = tl_format(f->arena, "body#%d", gate);
    add_glue(f, s, node, &tl_onnx_gate_rule, NULL, 0, opening);
    scope body = subgraph_scope(f, s, node, "body");
    body.guard = (tl_onnx_guard){gate, true};
    TlPb__Node *reader = TL_NEW(f->arena, TlPb__Node, 1);
    *reader = *node;
    reader->n_input += graph->n_input + graph->n_output;
    char **input = reader->input = TL_NEW(f->arena, char *, reader->n_input + 1);
    for (size_t k = 0; k < node->n_input; k++)
        *input++ = node->input[k];
    for (size_t k = 0; k < graph->n_input; k++) {
        const char *name = graph->input[k]->name;
        TL_PUSH(f->arena, &body.bindings, {name, *input = prefixed(f, body.prefix, name)});
        TL_PUSH(f->arena, &f->model->values,
                {*input++, .producer = TL_ONNX_ABSENT,
                 .origin = k ? TL_ONNX_DATA : origin_of_first(node)});
    }
    add_subgraph(f, &body, graph, input);
    add_node(f, s, reader, node->op_type, rule);
    set_subgraphs(f, gate, node->n_input, graph->n_input);
}

static void add_standard(flattener *f, const scope *s, const TlPb__Node *node)
{
    const tl_onnx_rule *rule = tl_onnx_find_rule("", node->op_type);
    const TlPb__Graph *body = !rule || rule->has_body ? graph_attribute(f, s, node, "body") : NULL;
    if (body)
        add_with_body(f, s, node, body, rule);
    else
        add_node(f, s, node, node->op_type, rule);
}

static void add_if(flattener *f, const scope *s, const TlPb__Node *node)
{
    size_t count = 1 + 2 * node->n_output;
    char **inputs = TL_NEW(f->arena, char *, count);
    int gate = f->model->nodes.count;
    inputs[0] = tl_format(f->arena, "condition#%d", gate);
    add_glue(f, s, node, &tl_onnx_gate_rule, node->input, node->n_input, inputs);
    add_branch(f, s, node, (tl_onnx_guard){gate, true}, inputs + 1);
    add_branch(f, s, node, (tl_onnx_guard){gate, false}, inputs + 1 + node->n_output);
    add_glue(f, s, node, tl_onnx_find_rule("", "If"), inputs, count, NULL);
    set_subgraphs(f, gate, 1, 0);
}

static int by_signature(const void *first, const void *second)
{
    const TlPb__Function *a = *(TlPb__Function *const *)first,
                         *b = *(TlPb__Function *const *)second;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->overload, b->overload);
}

static const TlPb__Function *function_of(const flattener *f, const TlPb__Node *node)
{
    TlPb__Function *wanted = &(TlPb__Function){
        .name = node->op_type, .domain = node->domain, .overload = node->overload};
    TlPb__Function **found = bsearch(&wanted, f->functions, f->model->proto->n_functions,
                                     sizeof(TlPb__Function *), by_signature);
    return found ? *found : NULL;
}

static void add_nodes(flattener *f, const scope *s, TlPb__Node *const *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const TlPb__Node *node = outer_node(f, s, nodes[i]);
        const TlPb__Function *function = function_of(f, node);
        if (function)
            add_call(f, s, node, function);
        else if (!is_standard(node->domain))
            add_node(f, s, node, tl_format(f->arena, "%s.%s", node->domain, node->op_type),
                     tl_onnx_find_rule(node->domain, node->op_type));
        else if (strcmp(node->op_type, "If") == 0)
            add_if(f, s, node);
        else
            add_standard(f, s, node);
    }
}

void tl_onnx_flatten(tl_onnx_model *model)
{
    const TlPb__Model *proto = model->proto;
    flattener f = {model, &model->arena,
                   .functions = TL_NEW(&model->arena, TlPb__Function *, proto->n_functions + 1)};
    for (size_t i = 0; i < proto->n_functions; i++)
        f.functions[i] = proto->functions[i];
    qsort(f.functions, proto->n_functions, sizeof(TlPb__Function *), by_signature);

    model->opset = standard_opset(proto->opset_import, proto->n_opset_import, 0);
    scope main = {.prefix = "", .opset = model->opset, .guard = {.gate = TL_ONNX_ABSENT}};
    add_graph(&f, &main, proto->graph);
}
