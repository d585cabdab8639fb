/* What a host asks of a loaded model, and what it settles before the import. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "frontend/onnx/model.h"
#include "support/heap.h"

static tl_onnx_dim *find_dim(const tl_onnx_model *model, const char *name)
{
    for (int i = 0; i < model->dims.count; i++)
        if (strcmp(model->dims.at[i].name, name) == 0)
            return &model->dims.at[i];
    return NULL;
}

static const char *unnamed_dim(tl_arena *arena, const tl_onnx_end *end, int d)
{
    return tl_format(arena, "%s.%d", end->proto->name, d);
}

/* Exporters write an open size as a name, as "?", as -1, or as nothing. */
static void read_port(tl_arena *arena, tl_onnx_end *end)
{
    const TlPb__TensorType *type = end->proto->type ? end->proto->type->tensor_type : NULL;
    end->type_code = type ? type->elem_type : 0;
    end->rank = type && type->shape ? (int)type->shape->n_dim : -1;
    for (int d = 0; type && d < end->rank && d < TL_MAX_RANK; d++) {
        const TlPb__Dim *dim = type->shape->dim[d];
        bool named = *dim->dim_param && strcmp(dim->dim_param, "?") != 0;
        if (dim->has_dim_value && dim->dim_value >= 0)
            end->dims[d] = dim->dim_value;
        else
            end->dim_names[d] = named ? dim->dim_param : unnamed_dim(arena, end, d);
    }
}

static void list_dims(tl_onnx_model *model, const tl_onnx_end *input)
{
    for (int d = 0; d < TL_MAX_RANK; d++)
        if (input->dim_names[d] && !find_dim(model, input->dim_names[d]))
            TL_PUSH(&model->arena, &model->dims, {input->dim_names[d], -1});
}

void tl_onnx_read_ports(tl_onnx_model *model)
{
    for (int i = 0; i < model->outputs.count; i++)
        read_port(&model->arena, &model->outputs.at[i]);
    for (int i = 0; i < model->inputs.count; i++) {
        read_port(&model->arena, &model->inputs.at[i]);
        list_dims(model, &model->inputs.at[i]);
    }
}

/* NULL for a dense tensor, and for a port that does not say. */
static const char *other_than_tensor(const TlPb__Type *type)
{
    if (!type || type->tensor_type)
        return NULL;
    return type->has_sequence_type        ? "a sequence"
           : type->has_map_type           ? "a map"
           : type->has_optional_type      ? "an optional"
           : type->has_sparse_tensor_type ? "a sparse tensor"
                                          : NULL;
}

static tl_status describe_port(const tl_onnx_model *model, const tl_onnx_end *end, bool is_input,
                               tl_onnx_port *port)
{
    char what[TL_MESSAGE_CAPACITY / 2];
    snprintf(what, sizeof what, "%s '%s'", is_input ? "input" : "output", end->proto->name);
    if (other_than_tensor(end->proto->type))
        return tl_fail(TL_ERR_UNSUPPORTED, "%s is %s, but a program's ports are dense tensors",
                       what, other_than_tensor(end->proto->type));
    if (end->rank > TL_MAX_RANK)
        return tl_fail(TL_ERR_UNSUPPORTED, "%s has %d axes, and the limit is %d", what, end->rank,
                       TL_MAX_RANK);
    *port = (tl_onnx_port){
        .name = end->proto->name,
        .dtype = TL_ONNX_UNDECLARED,
        .rank = end->rank,
        .needs_value = is_input && model->values.at[end->value].decides_shape,
    };
    for (int d = 0; d < port->rank; d++) {
        const char *name = port->dim_names[d] = end->dim_names[d];
        const tl_onnx_dim *dim = name ? find_dim(model, name) : NULL;
        port->dims[d] = !name ? end->dims[d] : dim ? dim->size : -1;
    }
    int code = end->type_code ? end->type_code : end->computed_code;
    return code ? tl_onnx_dtype(code, what, &port->dtype) : TL_OK;
}

static tl_status check_position(const char *kind, int which, int count, const void *result)
{
    if (!result)
        return tl_fail(TL_ERR_ARGUMENT, "the place for the %s is NULL", kind);
    if (which < 0 || which >= count)
        return tl_fail(TL_ERR_ARGUMENT, "there is no %s %d: the model has %d", kind, which, count);
    return TL_OK;
}

int tl_onnx_input_count(const tl_onnx_model *model)
{
    return model ? model->inputs.count : 0;
}

int tl_onnx_output_count(const tl_onnx_model *model)
{
    return model ? model->outputs.count : 0;
}

int tl_onnx_operator_count(const tl_onnx_model *model)
{
    return model ? model->operators.count : 0;
}

tl_status tl_onnx_input(const tl_onnx_model *model, int which, tl_onnx_port *port)
{
    tl_status status = check_position("input", which, tl_onnx_input_count(model), port);
    return status == TL_OK ? describe_port(model, &model->inputs.at[which], true, port) : status;
}

tl_status tl_onnx_output(const tl_onnx_model *model, int which, tl_onnx_port *port)
{
    tl_status status = check_position("output", which, tl_onnx_output_count(model), port);
    return status == TL_OK ? describe_port(model, &model->outputs.at[which], false, port) : status;
}

tl_status tl_onnx_operator_at(const tl_onnx_model *model, int which, tl_onnx_operator *op)
{
    tl_status status = check_position("operator", which, tl_onnx_operator_count(model), op);
    if (status == TL_OK)
        *op = model->operators.at[which];
    return status;
}

tl_status tl_onnx_fix_dim(tl_onnx_model *model, const char *name, int64_t size)
{
    if (!model || !name)
        return tl_fail(TL_ERR_ARGUMENT, "tl_onnx_fix_dim: the model or the name is NULL");
    if (size < -1)
        return tl_fail(TL_ERR_ARGUMENT, "dimension '%s' cannot be %" PRId64, name, size);
    tl_onnx_dim *dim = find_dim(model, name);
    if (dim) {
        dim->size = size;
        return TL_OK;
    }
    tl_fail(TL_ERR_ARGUMENT, "the model's inputs have no dimension named '%s'; %s", name,
            model->dims.count ? "they have" : "all their sizes are fixed");
    for (int i = 0; i < model->dims.count; i++)
        tl_fail(TL_ERR_ARGUMENT, "%s%s '%s'", tl_last_error(), i ? "," : "",
                model->dims.at[i].name);
    return TL_ERR_ARGUMENT;
}

bool tl_onnx_computes_in(const tl_onnx_model *model, tl_dtype dtype)
{
    return model && tl_dtype_size(dtype) && model->result_types >> dtype & 1;
}

typedef struct declaration {
    tl_onnx_model *model;
    int input;
    const tl_onnx_port *port;
} declaration;

static void replace_declaration(void *state)
{
    const declaration *given = state;
    const tl_onnx_port *port = given->port;
    tl_arena *arena = &given->model->arena;
    tl_onnx_end end = given->model->inputs.at[given->input];
    const tl_onnx_narrow *narrow = tl_onnx_narrow_of(end.type_code);
    if (!narrow || narrow->held_in != port->dtype)
        end.type_code = tl_onnx_type_code(port->dtype);
    end.rank = port->rank;
    memset(end.dim_names, 0, sizeof end.dim_names);
    for (int d = 0; d < port->rank; d++) {
        end.dims[d] = port->dims[d];
        if (port->dim_names[d])
            end.dim_names[d] = tl_format(arena, "%s", port->dim_names[d]);
        else if (port->dims[d] < 0)
            end.dim_names[d] = unnamed_dim(arena, &end, d);
    }
    list_dims(given->model, &end);
    given->model->inputs.at[given->input] = end;
}

tl_status tl_onnx_declare_input(tl_onnx_model *model, int input, const tl_onnx_port *port)
{
    tl_status status = check_position("input", input, tl_onnx_input_count(model), port);
    if (status != TL_OK)
        return status;
    if (!tl_dtype_size(port->dtype) || port->rank < 0 || port->rank > TL_MAX_RANK)
        return tl_fail(TL_ERR_ARGUMENT, "input '%s' needs an element type, and 0 to %d axes",
                       model->inputs.at[input].proto->name, TL_MAX_RANK);
    return tl_protect(&model->arena, replace_declaration, &(declaration){model, input, port});
}

void tl_onnx_complete_port(tl_onnx_port *port, const tl_array *value)
{
    if (port->dtype == TL_ONNX_UNDECLARED)
        port->dtype = value->dtype;
    if (port->rank >= 0)
        return;
    port->rank = value->rank;
    memcpy(port->dims, value->dims, sizeof port->dims);
}

void tl_onnx_check_fit(tl_arena *arena, const tl_onnx_port *port, const tl_array *value)
{
    bool fits = value->rank == port->rank;
    for (int d = 0; fits && d < port->rank; d++)
        fits = port->dims[d] < 0 || port->dims[d] == value->dims[d];
    if (!fits || value->dtype != port->dtype)
        tl_raise(arena, fits ? TL_ERR_TYPE : TL_ERR_SHAPE, "input '%s' is %s, but its value is %s",
                 port->name,
                 tl_onnx_describe(arena, port->dtype, (tl_ints){port->dims, port->rank},
                                  port->dim_names),
                 tl_onnx_describe(arena, value->dtype, (tl_ints){value->dims, value->rank}, NULL));
}

typedef struct binding {
    tl_arena arena;
    tl_onnx_model *model;
    int input;
    const tl_array *value;
} binding;

static void bind_copy(void *state)
{
    binding *b = state;
    tl_onnx_port port = {0};
    tl_raise_if(&b->arena, tl_onnx_input(b->model, b->input, &port));
    tl_raise_if(&b->arena, tl_onnx_check_array(b->value));
    tl_onnx_complete_port(&port, b->value);
    tl_onnx_check_fit(&b->arena, &port, b->value);
    void *copy = tl_heap_alloc(b->value->bytes ? b->value->bytes : 1);
    if (!copy)
        tl_raise(&b->arena, TL_ERR_MEMORY, "out of memory while binding '%s'", port.name);
    if (b->value->bytes)
        memcpy(copy, b->value->data, b->value->bytes);
    tl_array *bound = &b->model->inputs.at[b->input].bound;
    tl_heap_free(bound->data);
    *bound = *b->value;
    bound->data = copy;
}

tl_status tl_onnx_bind(tl_onnx_model *model, int input, const tl_array *value)
{
    binding b = {.model = model, .input = input, .value = value};
    tl_status status = tl_protect(&b.arena, bind_copy, &b);
    tl_arena_free(&b.arena);
    return status;
}
