/* Importing a model, node by node. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "frontend/dsl/checks.h"
#include "frontend/onnx/external.h"
#include "frontend/onnx/importer.h"
#include "support/integer.h"
#include "support/text.h"

static bool is_reached(const tl_onnx_importer *importer, const tl_onnx_node *node)
{
    tl_onnx_guard guard = node->guard;
    if (!node->is_needed || guard.gate == TL_ONNX_ABSENT)
        return node->is_needed;
    const tl_array *gate = importer->slots[importer->model->nodes.at[guard.gate].outputs[0]].known;
    return gate && (*(const uint8_t *)gate->data != 0) == guard.when;
}

/* How many nodes of an operator are known to run, and the first of them. */
static int count_reached(const tl_onnx_importer *importer, const char *kind,
                         const tl_onnx_node **first)
{
    int count = 0;
    for (int i = 0; i < importer->model->nodes.count; i++) {
        const tl_onnx_node *node = &importer->model->nodes.at[i];
        if (!node->rule && is_reached(importer, node) && strcmp(node->kind, kind) == 0 && !count++)
            *first = node;
    }
    return count;
}

static tl_text list_unsupported(tl_onnx_importer *importer, bool with_nodes)
{
    const tl_onnx_model *model = importer->model;
    tl_text list = {.arena = &importer->arena};
    for (int i = 0; i < model->operators.count && list.length < TL_MESSAGE_CAPACITY; i++) {
        const tl_onnx_operator *op = &model->operators.at[i];
        const tl_onnx_node *node = NULL;
        int count = op->supported ? 0 : count_reached(importer, op->name, &node);
        if (!node)
            continue;
        tl_text_add(&list, "%s%s", list.length ? ", " : "", op->name);
        if (!with_nodes)
            continue;
        if (*node->proto->name)
            tl_text_add(&list, " (node '%s'", node->proto->name);
        else
            tl_text_add(&list, " (node %d", node->position);
        if (count > 1)
            tl_text_add(&list, " and %d more", count - 1);
        tl_text_add(&list, ")");
    }
    return list;
}

/* Covers the branches whose conditions are known so far. */
static void check_support(tl_onnx_importer *importer)
{
    tl_text list = list_unsupported(importer, true);
    if (list.length > TL_MESSAGE_CAPACITY * 3 / 4)
        list = list_unsupported(importer, false);
    if (list.length)
        tl_raise(&importer->arena, TL_ERR_UNSUPPORTED, "unsupported operators: %s",
                 tl_text_string(&list));
}

/* ONNX Runtime has only ever had one version of its domain. */
static void check_microsoft_opset(tl_onnx_importer *importer)
{
    const TlPb__Model *proto = importer->model->proto;
    for (size_t i = 0; i < proto->n_opset_import; i++) {
        const TlPb__Opset *opset = proto->opset_import[i];
        if (strcmp(opset->domain, TL_ONNX_MICROSOFT) == 0 && opset->version > 1)
            tl_raise(&importer->arena, TL_ERR_UNSUPPORTED,
                     "the model uses opset %" PRId64 " of %s, and only 1 is supported",
                     opset->version, opset->domain);
    }
}

static void check_opsets(tl_onnx_importer *importer)
{
    const tl_onnx_model *model = importer->model;
    int64_t newest = model->opset;
    for (int i = 0; i < model->nodes.count; i++) {
        const tl_onnx_node *node = &model->nodes.at[i];
        if (node->rule && strcmp(node->proto->domain, TL_ONNX_MICROSOFT) == 0)
            check_microsoft_opset(importer);
        else if (node->opset < 1 && node->rule && node->rule->name)
            tl_raise(&importer->arena, TL_ERR_FILE,
                     "the model names no opset of ONNX's own operators");
        newest = tl_max64(newest, node->opset);
    }
    if (newest > TL_ONNX_NEWEST_OPSET)
        tl_raise(&importer->arena, TL_ERR_UNSUPPORTED,
                 "the model uses opset %" PRId64 ", and the newest that is supported is %d", newest,
                 TL_ONNX_NEWEST_OPSET);
}

tl_tensor *tl_onnx_tensor_of(tl_onnx_importer *importer, tl_context *cx, int value)
{
    tl_onnx_slot *slot = &importer->slots[value];
    if (slot->tensor && cx == importer->cx)
        return slot->tensor;
    const tl_array *known = slot->known;
    TL_ASSERT(&importer->arena, known);
    tl_mapping *file = tl_onnx_file_holding(importer->model, known->data);
    tl_tensor *tensor =
        tl_constant_from(cx, file, importer->model->values.at[value].name, known->dtype,
                         (tl_shape){known->dims, known->rank}, known->data);
    if (cx == importer->cx)
        slot->tensor = tensor;
    return tensor;
}

/* Only once it is read, since one that nothing reads may be of a type that tenlo lacks. */
static void decode_initializer(tl_onnx_importer *importer, int which)
{
    tl_arena *arena = &importer->arena;
    const tl_onnx_value *value = &importer->model->values.at[which];
    tl_onnx_slot *slot = &importer->slots[which];
    if (!value->initializer || slot->known || slot->tensor)
        return;
    tl_array *array = TL_NEW(arena, tl_array, 1);
    const char *what = tl_format(arena, "initializer '%s'", value->name);
    slot->narrow = tl_onnx_narrow_of(value->initializer->data_type);
    if (tl_onnx_per_byte(slot->narrow) > 1 && value->initializer->n_dims) {
        *array = tl_onnx_decode_packed(arena, value->initializer, what);
        tl_onnx_unpack_initializer(importer, which, array);
    } else {
        *array = tl_onnx_decode(arena, value->initializer, what);
        slot->known = array;
    }
}

static void declare_input(tl_onnx_importer *importer, int which)
{
    const tl_onnx_end *input = &importer->model->inputs.at[which];
    tl_onnx_port port;
    tl_raise_if(&importer->arena, tl_onnx_input(importer->model, which, &port));
    if (input->bound.data)
        tl_onnx_complete_port(&port, &input->bound);
    if (port.rank < 0 || port.dtype == TL_ONNX_UNDECLARED)
        tl_raise(&importer->arena, TL_ERR_ARGUMENT,
                 "input '%s' does not say %s, so that must be declared before compiling", port.name,
                 port.rank < 0 ? "how many axes it has" : "what its element type is");
    tl_extent extents[TL_MAX_RANK];
    for (int d = 0; d < port.rank; d++)
        extents[d] = port.dims[d] < 0 ? tl_symbol(importer->cx, port.dim_names[d]) : port.dims[d];
    tl_tensor *tensor =
        tl_input(importer->cx, port.name, port.dtype, (tl_shape){extents, port.rank});
    tl_raise_if(&importer->arena, tl_context_status(importer->cx));
    importer->slots[input->value].narrow = tl_onnx_narrow_of(input->type_code);
    if (input->bound.data) {
        tl_onnx_check_fit(&importer->arena, &port, &input->bound);
        importer->slots[input->value].known = &input->bound;
        tl_check_bound_input(importer->cx, tensor,
                             tl_onnx_tensor_of(importer, importer->cx, input->value));
    } else if (port.needs_value) {
        tl_raise(&importer->arena, TL_ERR_ARGUMENT,
                 "input '%s' decides a shape, so its value must be bound before compiling",
                 port.name);
    } else {
        importer->slots[input->value].tensor = tensor;
    }
}

static void declare_output(tl_onnx_importer *importer, int which)
{
    tl_onnx_port port;
    tl_raise_if(&importer->arena, tl_onnx_output(importer->model, which, &port));
    int value = importer->model->outputs.at[which].value;
    decode_initializer(importer, value);
    tl_tensor *tensor = tl_onnx_tensor_of(importer, importer->cx, value);
    /* A model may list an output twice, but a program's outputs have distinct names. */
    bool repeated = importer->slots[value].is_output;
    importer->slots[value].is_output = true;
    tl_output(importer->cx,
              repeated ? tl_format(&importer->arena, "%s#%d", port.name, which) : port.name,
              tensor);
    tl_raise_if(&importer->arena, tl_context_status(importer->cx));
    tl_onnx_end *output = &importer->model->outputs.at[which];
    tl_onnx_type computed = {tl_dtype_of(tensor), importer->slots[value].narrow};
    tl_onnx_type declared = {port.dtype, tl_onnx_narrow_of(output->type_code)};
    output->computed_code =
        computed.narrow ? computed.narrow->code : tl_onnx_type_code(computed.dtype);
    if (output->type_code && output->type_code != output->computed_code)
        tl_raise(&importer->arena, TL_ERR_TYPE, "output '%s' is declared as %s, but computed as %s",
                 port.name, tl_onnx_type_name(declared), tl_onnx_type_name(computed));
}

static bool is_set(const tl_onnx_call *call, int k)
{
    const tl_onnx_slot *slot = &call->importer->slots[call->node->outputs[k]];
    return slot->known || slot->tensor;
}

/* The first was a hint on memory until opset 6, and the others are tools' own notes. */
static bool is_annotation(const char *attribute)
{
    return strcmp(attribute, "consumed_inputs") == 0 || strncmp(attribute, "__", 2) == 0;
}

static void check_honoured(tl_onnx_call *call)
{
    const TlPb__Node *proto = call->node->proto;
    tl_raise_if(call->arena, tl_context_status(call->cx));
    for (size_t i = 0; i < proto->n_attribute; i++)
        if (!call->attribute_taken[i] && !is_annotation(proto->attribute[i]->name))
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                           "attribute '%s' is not supported here, in opset %d",
                           proto->attribute[i]->name, call->opset);
    for (int k = 0; k < call->input_count; k++)
        if (tl_onnx_has_arg(call, k) && !call->input_taken[k])
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                           "input %d ('%s') is not supported here, in opset %d", k, proto->input[k],
                           call->opset);
    for (int k = 0; k < call->output_count; k++)
        if (tl_onnx_wants(call, k) && !call->results[k] && !is_set(call, k))
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "output %d ('%s') is not supported", k,
                           proto->output[k]);
}

static void release_scratch(tl_onnx_importer *importer)
{
    tl_program_free(importer->program);
    tl_context_free(importer->scratch);
    importer->program = NULL;
    importer->scratch = NULL;
}

static void import_node(tl_onnx_importer *importer, const tl_onnx_node *node)
{
    tl_arena *arena = &importer->arena;
    for (int k = 0; k < node->input_count; k++)
        if (node->inputs[k] != TL_ONNX_ABSENT)
            decode_initializer(importer, node->inputs[k]);
    bool folding = tl_onnx_is_interpreted(importer, node);
    if (folding)
        importer->scratch = tl_context_create();
    tl_onnx_call call = {
        .cx = folding ? importer->scratch : importer->cx,
        .arena = arena,
        .opset = (int)node->opset,
        .rule = node->rule,
        .input_count = node->input_count,
        .output_count = node->output_count,
        .importer = importer,
        .node = node,
        .input_taken = TL_NEW(arena, bool, node->input_count),
        .attribute_taken = TL_NEW(arena, bool, node->proto->n_attribute),
        .results = TL_NEW(arena, tl_tensor *, node->output_count),
    };
    if (!node->output_count)
        tl_onnx_refuse(&call, TL_ERR_FILE, "it has no outputs");
    tl_onnx_admit_narrow_inputs(&call);
    importer->cx->origin = tl_onnx_node_title(arena, node);
    tl_onnx_set_result(&call, 0, node->rule->build(&call));
    check_honoured(&call);
    tl_onnx_keep_f32(&call);
    importer->cx->origin = NULL;
    for (int k = 0; k < call.output_count; k++)
        if (call.results[k])
            importer->model->result_types |= 1u << tl_dtype_of(call.results[k]);
    if (folding)
        tl_onnx_interpret(&call);
    else
        tl_onnx_store_results(&call);
    release_scratch(importer);
}

static void import_nodes(void *state)
{
    tl_onnx_importer *importer = state;
    for (int i = 0; i < importer->model->order.count; i++) {
        importer->node = importer->model->order.at[i];
        if (!is_reached(importer, importer->node))
            continue;
        if (!importer->node->rule)
            check_support(importer);
        import_node(importer, importer->node);
    }
}

static void import_model(void *state)
{
    tl_onnx_importer *importer = state;
    tl_arena *arena = &importer->arena;
    const tl_onnx_model *model = importer->model;
    tl_raise_if(arena, tl_context_status(importer->cx));
    if (!model)
        tl_raise(arena, TL_ERR_ARGUMENT, "tl_onnx_import: the model is NULL");
    tl_onnx_check_files(arena, model);
    importer->model->result_types = 0;
    importer->slots = TL_NEW(arena, tl_onnx_slot, model->values.count);
    check_support(importer);
    check_opsets(importer);
    for (int i = 0; i < model->inputs.count; i++)
        declare_input(importer, i);
    tl_begin_assuming(importer->cx);
    tl_status status = tl_protect(arena, import_nodes, importer);
    if (status != TL_OK)
        tl_raise(arena, status, "%s: %s", tl_onnx_node_title(arena, importer->node),
                 tl_last_error());
    for (int i = 0; i < model->outputs.count; i++)
        declare_output(importer, i);
    tl_end_assuming(importer->cx);
    tl_raise_if(arena, tl_context_status(importer->cx));
}

tl_status tl_onnx_import(tl_onnx_model *model, tl_context *cx)
{
    tl_onnx_importer importer = {.model = model, .cx = cx};
    tl_status status = tl_protect(&importer.arena, import_model, &importer);
    release_scratch(&importer);
    tl_arena_free(&importer.arena);
    if (status == TL_OK)
        return TL_OK;
    char message[TL_MESSAGE_CAPACITY];
    snprintf(message, sizeof message, "%s", tl_last_error());
    tl_reject(cx, status, message);
    return tl_fail(status, "%s", message);
}
