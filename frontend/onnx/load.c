/* Loading a model, and checking the structure of its graph. */
#include <stdlib.h>
#include <string.h>

#include "frontend/onnx/external.h"
#include "frontend/onnx/flatten.h"
#include "frontend/onnx/model.h"
#include "frontend/onnx/rule.h"
#include "support/heap.h"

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

/* Beyond the initializers, which are there already. */
static void define_values(tl_onnx_model *model, const TlPb__Graph *graph)
{
    tl_arena *arena = &model->arena;
    int initializers = model->values.count;
    sort_values(model);
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name;
        if (find_value(model, initializers, name) != TL_ONNX_ABSENT)
            continue;
        TL_PUSH(arena, &model->values, {name, .producer = TL_ONNX_ABSENT});
        TL_PUSH(arena, &model->inputs, {.proto = graph->input[i]});
    }
    for (int i = 0; i < model->nodes.count; i++) {
        const TlPb__Node *node = model->nodes.at[i].proto;
        for (size_t k = 0; k < node->n_output; k++)
            if (*node->output[k])
                TL_PUSH(arena, &model->values, {node->output[k], .producer = i});
    }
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

static void resolve_nodes(tl_onnx_model *model)
{
    for (int i = 0; i < model->nodes.count; i++) {
        tl_onnx_node *node = &model->nodes.at[i];
        node->inputs = resolve(model, node, node->proto->input, node->input_count);
        node->outputs = resolve(model, node, node->proto->output, node->output_count);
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

/* The values that a node waits for: its inputs, and as number input_count, its gate's. */
static int awaited(const tl_onnx_model *model, const tl_onnx_node *node, int k)
{
    if (k < node->input_count)
        return node->inputs[k];
    int gate = node->gate != TL_ONNX_ABSENT ? node->gate : node->guard.gate;
    return gate == TL_ONNX_ABSENT ? TL_ONNX_ABSENT : model->nodes.at[gate].outputs[0];
}

/* Converters, such as those to f16, append nodes that earlier ones read, and runtimes put up with
 * that. A node goes after all that it waits for, and nodes that are in order stay so. */
static void order_nodes(tl_onnx_model *model)
{
    tl_arena *arena = &model->arena;
    int *followed = TL_NEW(arena, int, model->nodes.count);
    bool *is_placed = TL_NEW(arena, bool, model->nodes.count);
    TL_VEC(int) path = {0};
    for (int i = 0; i < model->nodes.count; i++) {
        if (!is_placed[i])
            TL_PUSH(arena, &path, i);
        while (path.count) {
            int last = path.at[path.count - 1];
            const tl_onnx_node *node = &model->nodes.at[last];
            if (followed[last] > node->input_count) {
                is_placed[last] = true;
                TL_PUSH(arena, &model->order, node);
                path.count--;
                continue;
            }
            int value = awaited(model, node, followed[last]++);
            int producer = value == TL_ONNX_ABSENT ? value : model->values.at[value].producer;
            if (producer == TL_ONNX_ABSENT || is_placed[producer])
                continue;
            if (followed[producer])
                tl_raise(arena, TL_ERR_FILE,
                         "the graph has a cycle: %s reads '%s', which depends on its own output",
                         tl_onnx_node_title(arena, node), model->values.at[value].name);
            TL_PUSH(arena, &path, producer);
        }
    }
}

static void need_producer(tl_onnx_model *model, int value)
{
    if (value != TL_ONNX_ABSENT && model->values.at[value].producer != TL_ONNX_ABSENT)
        model->nodes.at[model->values.at[value].producer].is_needed = true;
}

static void mark_needed_nodes(tl_onnx_model *model)
{
    for (int i = 0; i < model->outputs.count; i++)
        need_producer(model, model->outputs.at[i].value);
    for (int i = model->order.count - 1; i >= 0; i--) {
        const tl_onnx_node *node = model->order.at[i];
        for (int k = 0; node->is_needed && k <= node->input_count; k++)
            need_producer(model, awaited(model, node, k));
    }
}

static tl_onnx_origin origin_of_input(const tl_onnx_end *input)
{
    enum { MOST_SETTINGS = 64 };
    double count = 1;
    for (int d = 0; d < input->rank && d < TL_MAX_RANK; d++)
        count *= !input->dim_names[d] ? (double)input->dims[d]
                 : input->rank > 1    ? MOST_SETTINGS + 1
                                      : 1;
    bool is_float = false;
    for (tl_dtype dtype = TL_F16; dtype <= TL_F64; dtype++)
        is_float |= input->type_code == tl_onnx_type_code(dtype);
    return count > MOST_SETTINGS ? TL_ONNX_DATA : is_float ? TL_ONNX_FEW_FLOATS : TL_ONNX_SETTINGS;
}

static void mark_origins(tl_onnx_model *model)
{
    for (int i = 0; i < model->inputs.count; i++)
        model->values.at[model->inputs.at[i].value].origin = origin_of_input(&model->inputs.at[i]);
    for (int i = 0; i < model->order.count; i++) {
        const tl_onnx_node *node = model->order.at[i];
        tl_onnx_origin origin =
            node->rule && node->rule->has_controls ? TL_ONNX_DATA : TL_ONNX_SETTINGS;
        for (int k = 0; node->rule && k < node->input_count; k++)
            if (node->inputs[k] != TL_ONNX_ABSENT && !tl_onnx_in_set(node->rule->unread, k) &&
                model->values.at[node->inputs[k]].origin > origin)
                origin = model->values.at[node->inputs[k]].origin;
        /* A host would have to compile again for each value of a float that a branch tests. */
        if (node->rule == &tl_onnx_gate_rule && origin == TL_ONNX_FEW_FLOATS)
            origin = TL_ONNX_DATA;
        for (int k = 0; k < node->output_count; k++)
            if (node->outputs[k] != TL_ONNX_ABSENT)
                model->values.at[node->outputs[k]].origin = origin;
    }
}

/* A value decides a shape if a rule needs its elements, or if such a value is computed from it.
 * Data does not: the run computes the sizes that follow from it. */
static void mark_shape_deciders(tl_onnx_model *model)
{
    for (int i = model->order.count - 1; i >= 0; i--) {
        const tl_onnx_node *node = model->order.at[i];
        if (!node->rule || !node->is_needed)
            continue;
        bool decides = tl_onnx_decides_shape(model, node);
        for (int k = 0; k < node->input_count; k++) {
            bool needed = tl_onnx_in_set(node->rule->known, k) ||
                          (decides && !tl_onnx_in_set(node->rule->unread, k));
            if (!needed || node->inputs[k] == TL_ONNX_ABSENT)
                continue;
            tl_onnx_value *value = &model->values.at[node->inputs[k]];
            bool is_data = value->origin == TL_ONNX_DATA || (node->rule == &tl_onnx_gate_rule &&
                                                             value->origin == TL_ONNX_FEW_FLOATS);
            value->decides_shape |= !is_data;
        }
    }
}

static void mark_multiplied_values(tl_onnx_model *model)
{
    for (int i = 0; i < model->nodes.count; i++) {
        const tl_onnx_node *node = &model->nodes.at[i];
        for (int k = 0; node->rule && node->rule->multiplies && k < node->input_count; k++)
            if (node->inputs[k] != TL_ONNX_ABSENT)
                model->values.at[node->inputs[k]].is_multiplied = true;
    }
}

static void count_operators(tl_onnx_model *model)
{
    size_t count = 0;
    tl_onnx_operator *uses = TL_NEW(&model->arena, tl_onnx_operator, model->nodes.count);
    for (int i = 0; i < model->nodes.count; i++) {
        const tl_onnx_node *node = &model->nodes.at[i];
        if (!node->rule || node->rule->name)
            uses[count++] = (tl_onnx_operator){node->kind, 0, node->rule != NULL};
    }
    qsort(uses, count, sizeof *uses, by_name);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || by_name(&uses[i - 1], &uses[i]) != 0)
            TL_PUSH(&model->arena, &model->operators, uses[i]);
        model->operators.at[model->operators.count - 1].node_count++;
    }
}

typedef struct loading {
    const char *path; /* or NULL for bytes */
    const void *bytes;
    size_t count;
    tl_onnx_model *model;
} loading;

static void analyse(void *state)
{
    const loading *l = state;
    tl_onnx_model *model = l->model;
    const TlPb__Graph *graph = model->proto->graph;
    if (!graph || !model->proto->n_opset_import)
        tl_raise(&model->arena, TL_ERR_FILE,
                 "the file is truncated, or is not an ONNX model: it has no %s",
                 graph ? "opset" : "graph");
    tl_onnx_flatten(model);
    define_values(model, graph);
    resolve_nodes(model);
    resolve_ports(model, graph);
    order_nodes(model);
    mark_needed_nodes(model);
    tl_onnx_read_ports(model);
    mark_origins(model);
    mark_shape_deciders(model);
    mark_multiplied_values(model);
    count_operators(model);
    tl_onnx_map_external_data(model, l->path);
}

static void load(void *state)
{
    loading *l = state;
    tl_onnx_model *model = l->model;
    const char *name = l->path ? l->path : "the data", *what = "an ONNX model";
    if (l->path)
        tl_raise_if(&model->arena, tl_mapping_open(l->path, what, &model->file));
    else
        model->file = tl_mapping_copy(l->bytes, l->count);
    if (!model->file)
        tl_raise(&model->arena, TL_ERR_MEMORY, "out of memory for a model of %zu bytes", l->count);
    model->proto = (TlPb__Model *)tl_onnx_parse(&model->arena, model->file, name,
                                                &tl_pb__model__descriptor, what);
    tl_status status = tl_protect(&model->arena, analyse, l);
    if (status != TL_OK)
        tl_raise(&model->arena, status, "%s: %s", name, tl_last_error());
}

static tl_status load_new(loading l, tl_onnx_model **model)
{
    l.model = tl_heap_zeroed(1, sizeof *l.model);
    tl_status status = l.model ? tl_protect(&l.model->arena, load, &l) : TL_ERR_MEMORY;
    if (status == TL_OK)
        *model = l.model;
    else
        tl_onnx_free(l.model);
    return status;
}

tl_status tl_onnx_load(const char *path, tl_onnx_model **model)
{
    if (model)
        *model = NULL;
    if (!path || !model)
        return tl_fail(TL_ERR_ARGUMENT, "tl_onnx_load: the path or the result is NULL");
    return load_new((loading){.path = path}, model);
}

tl_status tl_onnx_load_bytes(const void *bytes, size_t count, tl_onnx_model **model)
{
    if (model)
        *model = NULL;
    if ((count && !bytes) || !model)
        return tl_fail(TL_ERR_ARGUMENT, "tl_onnx_load_bytes: the bytes or the result is NULL");
    if (!count)
        return tl_fail(TL_ERR_FILE, "the data is empty, so it is not an ONNX model");
    return load_new((loading){.bytes = bytes, .count = count}, model);
}

void tl_onnx_free(tl_onnx_model *model)
{
    if (!model)
        return;
    for (int i = 0; i < model->inputs.count; i++)
        tl_heap_free(model->inputs.at[i].bound.data);
    for (int i = 0; i < model->data_files.count; i++)
        tl_mapping_release(model->data_files.at[i].mapping);
    tl_mapping_release(model->file);
    tl_arena_free(&model->arena);
    tl_heap_free(model);
}
