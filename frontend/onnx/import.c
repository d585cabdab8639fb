/* Importing a model, node by node. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "frontend/dsl/checks.h"
#include "frontend/onnx/external.h"
#include "frontend/onnx/importer.h"
#include "support/integer.h"
#include "support/text.h"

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

void tl_onnx_check_opsets(tl_onnx_importer *importer)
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

tl_tensor *tl_onnx_slot_tensor(tl_onnx_importer *importer, tl_context *cx, tl_onnx_slot *slot,
                               const char *name)
{
    if (slot->tensor && cx == importer->cx)
        return slot->tensor;
    const tl_array *known = slot->known;
    TL_ASSERT(&importer->arena, known);
    tl_mapping *file = tl_onnx_file_holding(importer->model, known->data);
    tl_tensor *tensor = tl_constant_from(cx, file, name, known->dtype,
                                         (tl_shape){known->dims, known->rank}, known->data);
    if (cx == importer->cx)
        slot->tensor = tensor;
    return tensor;
}

tl_tensor *tl_onnx_tensor_of(tl_onnx_importer *importer, tl_context *cx, int value)
{
    return tl_onnx_slot_tensor(importer, cx, &importer->slots[value],
                               importer->model->values.at[value].name);
}

/* Only once it is read, since one that nothing reads may be of a type that tenlo lacks. */
void tl_onnx_decode_initializer(tl_onnx_importer *importer, int which)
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

void tl_onnx_declare_graph_input(tl_onnx_importer *importer, int which)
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

void tl_onnx_declare_graph_output(tl_onnx_importer *importer, int which)
{
    tl_onnx_port port;
    tl_raise_if(&importer->arena, tl_onnx_output(importer->model, which, &port));
    int value = importer->model->outputs.at[which].value;
    tl_onnx_decode_initializer(importer, value);
    if (!tl_onnx_is_tensor(&importer->slots[value]))
        tl_raise(&importer->arena, TL_ERR_UNSUPPORTED, "output '%s' is not a tensor", port.name);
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

/* The first was a hint on memory until opset 6, and the others are tools' own notes. */
static bool is_annotation(const char *attribute)
{
    return strcmp(attribute, "consumed_inputs") == 0 || strncmp(attribute, "__", 2) == 0;
}

static void check_attributes_taken(tl_onnx_call *call)
{
    const TlPb__Node *proto = call->node->proto;
    tl_text text = {.arena = call->arena};
    for (size_t i = 0; i < proto->n_attribute && text.length < TL_MESSAGE_CAPACITY; i++) {
        const char *name = proto->attribute[i]->name;
        if (call->attribute_taken[i] || is_annotation(name))
            continue;
        if (text.length)
            tl_text_add(&text, ", nor is '%s'", name);
        else
            tl_text_add(&text, "attribute '%s' is not supported here, in opset %d", name,
                        call->opset);
    }
    if (text.length)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "%s", tl_text_string(&text));
}

static void check_honoured(tl_onnx_call *call)
{
    const TlPb__Node *proto = call->node->proto;
    tl_raise_if(call->arena, tl_context_status(call->cx));
    check_attributes_taken(call);
    for (int k = 0; k < call->node->own_input_count; k++)
        if (tl_onnx_has_arg(call, k) && !call->input_taken[k])
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                           "input %d ('%s') is not supported here, in opset %d", k, proto->input[k],
                           call->opset);
    for (int k = 0; k < call->output_count; k++)
        if (tl_onnx_wants(call, k) && !call->results[k] &&
            !tl_onnx_is_set(&call->importer->slots[call->node->outputs[k]]))
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "output %d ('%s') is not supported", k,
                           proto->output[k]);
}

void tl_onnx_release_scratch(tl_onnx_importer *importer)
{
    tl_program_free(importer->program);
    tl_context_free(importer->scratch);
    importer->program = NULL;
    importer->scratch = NULL;
}

static void begin_origin(tl_onnx_importer *importer, const tl_onnx_node *node)
{
    const char *name = node->proto->name;
    for (size_t k = 0; !*name && k < node->proto->n_output; k++)
        name = node->proto->output[k];
    tl_begin_origin(importer->cx, name, node->kind);
}

static void name_results(tl_onnx_importer *importer, const tl_onnx_node *node)
{
    for (int k = 0; k < node->output_count; k++) {
        int value = node->outputs[k];
        if (value != TL_ONNX_ABSENT && tl_onnx_is_tensor(&importer->slots[value]))
            tl_name_imported(importer->cx, importer->model->values.at[value].name,
                             importer->slots[value].tensor, importer->slots[value].known);
    }
}

void tl_onnx_import_node(tl_onnx_importer *importer, const tl_onnx_node *node)
{
    tl_arena *arena = &importer->arena;
    for (int k = 0; k < node->input_count; k++)
        if (node->inputs[k] != TL_ONNX_ABSENT)
            tl_onnx_decode_initializer(importer, node->inputs[k]);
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
    const tl_origin *outer = importer->cx->ir.origin;
    begin_origin(importer, node);
    tl_onnx_set_result(&call, 0, node->rule->build(&call));
    check_honoured(&call);
    if (node->gate == TL_ONNX_ABSENT)
        tl_onnx_keep_f32(&call);
    importer->cx->origin = NULL;
    for (int k = 0; k < call.output_count; k++)
        if (call.results[k])
            importer->model->result_types |= 1u << tl_dtype_of(call.results[k]);
    if (folding)
        tl_onnx_interpret(&call);
    else
        tl_onnx_store_results(&call);
    name_results(importer, node);
    importer->cx->ir.origin = outer;
    tl_onnx_release_scratch(importer);
}

typedef struct node_range {
    tl_onnx_importer *importer;
    int first, end; /* positions */
} node_range;

static void import_range(void *state)
{
    const node_range *range = state;
    tl_onnx_importer *importer = range->importer;
    for (int i = 0; i < importer->model->order.count; i++) {
        const tl_onnx_node *node = importer->model->order.at[i];
        if (node->position < range->first || node->position >= range->end ||
            tl_onnx_reach_of(importer, node) != TL_ONNX_SURELY)
            continue;
        importer->node = node;
        if (!node->rule)
            tl_onnx_check_support(importer);
        tl_onnx_import_node(importer, node);
    }
}

void tl_onnx_import_nodes(tl_onnx_importer *importer, int first, int end)
{
    tl_arena *arena = &importer->arena;
    const tl_onnx_node *outer = importer->node;
    tl_status status = tl_protect(arena, import_range, &(node_range){importer, first, end});
    const tl_onnx_node *last = importer->node;
    importer->node = outer;
    if (status != TL_OK)
        tl_raise(arena, status, "%s: %s", tl_onnx_node_title(arena, last), tl_last_error());
}

void tl_onnx_begin_import(tl_onnx_importer *importer)
{
    tl_onnx_check_files(&importer->arena, importer->model);
    importer->model->result_types = 0;
    importer->slots = TL_NEW(&importer->arena, tl_onnx_slot, importer->model->values.count);
}

static void import_model(void *state)
{
    tl_onnx_importer *importer = state;
    tl_arena *arena = &importer->arena;
    const tl_onnx_model *model = importer->model;
    tl_raise_if(arena, tl_context_status(importer->cx));
    if (!model)
        tl_raise(arena, TL_ERR_ARGUMENT, "tl_onnx_import: the model is NULL");
    tl_onnx_begin_import(importer);
    tl_onnx_check_support(importer);
    tl_onnx_check_opsets(importer);
    for (int i = 0; i < model->inputs.count; i++)
        tl_onnx_declare_graph_input(importer, i);
    tl_begin_assuming(importer->cx);
    tl_onnx_import_nodes(importer, 0, model->nodes.count);
    for (int i = 0; i < model->outputs.count; i++)
        tl_onnx_declare_graph_output(importer, i);
    tl_end_assuming(importer->cx);
    tl_raise_if(arena, tl_context_status(importer->cx));
}

tl_status tl_onnx_import(tl_onnx_model *model, tl_context *cx)
{
    tl_onnx_importer importer = {.model = model, .cx = cx};
    tl_status status = tl_protect(&importer.arena, import_model, &importer);
    tl_onnx_release_scratch(&importer);
    tl_arena_free(&importer.arena);
    if (status == TL_OK)
        return TL_OK;
    char message[TL_MESSAGE_CAPACITY];
    snprintf(message, sizeof message, "%s", tl_last_error());
    tl_reject(cx, status, message);
    return tl_fail(status, "%s", message);
}
