/* Loading a model, and checking the structure of its graph. */
#include "frontend/onnx/model.h"

#include <stdlib.h>
#include <string.h>

#include "frontend/onnx/rule.h"
#include "support/heap.h"

const char *tl_onnx_node_title(tl_arena *arena, const tl_onnx_node *node)
{
    if (*node->proto->name)
        return tl_format(arena, "node '%s' (%s)", node->proto->name, node->kind);
    return tl_format(arena, "node %d (%s)", node->position, node->kind);
}

static bool is_standard(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

/* For records that start with their name. */
static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_values(tl_onnx_model *model)
{
    if (model->values.count)
        qsort(model->values.at, (size_t)model->values.count, sizeof(tl_onnx_value), by_name);
}

/* Among the first `count` values, which are sorted. */
static int find_value(const tl_onnx_model *model, int count, const char *name)
{
    const tl_onnx_value *found =
        count ? bsearch(&name, model->values.at, (size_t)count, sizeof *found, by_name) : NULL;
    return found ? (int)(found - model->values.at) : TL_ONNX_ABSENT;
}

static void define_values(tl_onnx_model *model, const TlPb__Graph *graph)
{
    tl_arena *arena = &model->arena;
    for (size_t i = 0; i < graph->n_initializer; i++)
        TL_PUSH(
            arena, &model->values,
            {graph->initializer[i]->name, TL_ONNX_ABSENT, .initializer = graph->initializer[i]});
    sort_values(model);
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name;
        if (find_value(model, (int)graph->n_initializer, name) != TL_ONNX_ABSENT)
            continue;
        TL_PUSH(arena, &model->values, {name, .producer = TL_ONNX_ABSENT});
        TL_PUSH(arena, &model->inputs, {.proto = graph->input[i]});
    }
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t k = 0; k < graph->node[i]->n_output; k++)
            if (*graph->node[i]->output[k])
                TL_PUSH(arena, &model->values, {graph->node[i]->output[k], .producer = (int)i});
    sort_values(model);
    for (int i = 1; i < model->values.count; i++)
        if (by_name(&model->values.at[i - 1], &model->values.at[i]) == 0)
            tl_raise(arena, TL_ERR_FILE, "the graph defines '%s' twice", model->values.at[i].name);
}

static int *resolve(tl_onnx_model *model, const tl_onnx_node *node, char **names, int count)
{
    int *values = TL_NEW(&model->arena, int, count);
    for (int k = 0; k < count; k++) {
        values[k] = *names[k] ? find_value(model, model->values.count, names[k]) : TL_ONNX_ABSENT;
        if (*names[k] && values[k] == TL_ONNX_ABSENT)
            tl_raise(&model->arena, TL_ERR_FILE,
                     "%s reads '%s', which no input, initializer or node defines",
                     tl_onnx_node_title(&model->arena, node), names[k]);
    }
    return values;
}

static void resolve_nodes(tl_onnx_model *model, const TlPb__Graph *graph)
{
    for (size_t i = 0; i < graph->n_node; i++) {
        const TlPb__Node *proto = graph->node[i];
        tl_onnx_node node = {proto, (int)i, proto->op_type, .input_count = (int)proto->n_input,
                             .output_count = (int)proto->n_output};
        if (is_standard(proto->domain))
            node.rule = tl_onnx_find_rule(proto->op_type);
        else
            node.kind = tl_format(&model->arena, "%s.%s", proto->domain, proto->op_type);
        node.inputs = resolve(model, &node, proto->input, node.input_count);
        node.outputs = resolve(model, &node, proto->output, node.output_count);
        TL_PUSH(&model->arena, &model->nodes, node);
    }
}

static void resolve_ports(tl_onnx_model *model, const TlPb__Graph *graph)
{
    for (int i = 0; i < model->inputs.count; i++) {
        tl_onnx_end *input = &model->inputs.at[i];
        input->value = find_value(model, model->values.count, input->proto->name);
    }
    for (size_t i = 0; i < graph->n_output; i++) {
        const TlPb__Port *proto = graph->output[i];
        int value = find_value(model, model->values.count, proto->name);
        if (value == TL_ONNX_ABSENT)
            tl_raise(&model->arena, TL_ERR_FILE, "nothing defines the output '%s'", proto->name);
        TL_PUSH(&model->arena, &model->outputs, {proto, .value = value});
    }
}

static int producer_of(const tl_onnx_model *model, int value)
{
    return value == TL_ONNX_ABSENT ? TL_ONNX_ABSENT : model->values.at[value].producer;
}

static bool depends_on(tl_onnx_model *model, int later, int earlier)
{
    bool *seen = TL_NEW(&model->arena, bool, model->nodes.count);
    TL_VEC(int) pending = {0};
    TL_PUSH(&model->arena, &pending, later);
    while (pending.count) {
        const tl_onnx_node *node = &model->nodes.at[pending.at[--pending.count]];
        for (int k = 0; k < node->input_count; k++) {
            int producer = producer_of(model, node->inputs[k]);
            if (producer == TL_ONNX_ABSENT || seen[producer])
                continue;
            seen[producer] = true;
            TL_PUSH(&model->arena, &pending, producer);
        }
    }
    return seen[earlier];
}

static void check_order(tl_onnx_model *model, const tl_onnx_node *node)
{
    tl_arena *arena = &model->arena;
    for (int k = 0; k < node->input_count; k++) {
        int producer = producer_of(model, node->inputs[k]);
        if (producer < node->position)
            continue;
        if (depends_on(model, producer, node->position))
            tl_raise(arena, TL_ERR_FILE,
                     "the graph has a cycle: %s reads '%s', which depends on its own output",
                     tl_onnx_node_title(arena, node), node->proto->input[k]);
        tl_raise(arena, TL_ERR_FILE,
                 "the nodes are not in topological order: %s reads '%s' before %s produces it",
                 tl_onnx_node_title(arena, node), node->proto->input[k],
                 tl_onnx_node_title(arena, &model->nodes.at[producer]));
    }
}

bool tl_onnx_decides_shape(const tl_onnx_model *model, const tl_onnx_node *node)
{
    for (int k = 0; k < node->output_count; k++)
        if (node->outputs[k] != TL_ONNX_ABSENT && model->values.at[node->outputs[k]].decides_shape)
            return true;
    return false;
}

/* A value decides a shape if a rule needs its elements, or if such a value is computed from it. */
static void mark_shape_deciders(tl_onnx_model *model)
{
    for (int i = model->nodes.count - 1; i >= 0; i--) {
        const tl_onnx_node *node = &model->nodes.at[i];
        if (!node->rule)
            continue;
        bool decides = tl_onnx_decides_shape(model, node);
        for (int k = 0; k < node->input_count; k++) {
            bool needed = tl_onnx_in_set(node->rule->known, k) ||
                          (decides && !tl_onnx_in_set(node->rule->unread, k));
            if (needed && node->inputs[k] != TL_ONNX_ABSENT)
                model->values.at[node->inputs[k]].decides_shape = true;
        }
    }
}

static void count_operators(tl_onnx_model *model)
{
    size_t count = (size_t)model->nodes.count;
    tl_onnx_operator *uses = TL_NEW(&model->arena, tl_onnx_operator, count);
    for (size_t i = 0; i < count; i++)
        uses[i] = (tl_onnx_operator){model->nodes.at[i].kind, 0, model->nodes.at[i].rule != NULL};
    qsort(uses, count, sizeof *uses, by_name);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || by_name(&uses[i - 1], &uses[i]) != 0)
            TL_PUSH(&model->arena, &model->operators, uses[i]);
        model->operators.at[model->operators.count - 1].node_count++;
    }
}

static void analyse(void *state)
{
    tl_onnx_model *model = state;
    const TlPb__Graph *graph = model->proto->graph;
    if (!graph || !model->proto->n_opset_import)
        tl_raise(&model->arena, TL_ERR_FILE,
                 "the file is truncated, or is not an ONNX model: it has no %s",
                 graph ? "opset" : "graph");
    if (graph->n_sparse_initializer)
        tl_raise(&model->arena, TL_ERR_UNSUPPORTED, "sparse initializers are not supported");
    for (size_t i = 0; i < model->proto->n_opset_import; i++)
        if (is_standard(model->proto->opset_import[i]->domain))
            model->opset = model->proto->opset_import[i]->version;

    define_values(model, graph);
    resolve_nodes(model, graph);
    resolve_ports(model, graph);
    for (int i = 0; i < model->nodes.count; i++)
        check_order(model, &model->nodes.at[i]);
    mark_shape_deciders(model);
    count_operators(model);
    tl_onnx_name_dims(model);
}

tl_status tl_onnx_load(const char *path, tl_onnx_model **model)
{
    if (model)
        *model = NULL;
    if (!path || !model)
        return tl_fail(TL_ERR_ARGUMENT, "tl_onnx_load: the path or the result is NULL");
    tl_onnx_file file;
    tl_status status = tl_onnx_open(path, &tl_pb__model__descriptor, "an ONNX model", &file);
    if (status != TL_OK)
        return status;
    tl_onnx_model *loaded = tl_heap_zeroed(1, sizeof *loaded);
    if (!loaded) {
        tl_onnx_close(&file);
        return tl_fail(TL_ERR_MEMORY, "out of memory while reading %s", path);
    }
    loaded->file = file;
    loaded->proto = (TlPb__Model *)file.message;
    status = tl_protect(&loaded->arena, analyse, loaded);
    if (status != TL_OK) {
        tl_onnx_free(loaded);
        return tl_fail(status, "%s: %s", path, tl_last_error());
    }
    *model = loaded;
    return TL_OK;
}

void tl_onnx_free(tl_onnx_model *model)
{
    if (!model)
        return;
    for (int i = 0; i < model->inputs.count; i++)
        tl_heap_free(model->inputs.at[i].bound.data);
    tl_onnx_close(&model->file);
    tl_arena_free(&model->arena);
    tl_heap_free(model);
}
