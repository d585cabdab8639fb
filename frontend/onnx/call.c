/* A node's inputs, attributes and outputs, as a rule sees them. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "frontend/dsl/context.h"
#include "frontend/onnx/importer.h"
#include "ir/index/index.h"

void tl_onnx_refuse(tl_onnx_call *call, tl_status status, const char *format, ...)
{
    /* After a builder's mistake a rule sees NULL tensors, and its own complaint would mislead. */
    tl_raise_if(call->arena, tl_context_status(call->cx));
    char message[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tl_raise(call->arena, status, "%s", message);
}

/* ---- Inputs ---- */

bool tl_onnx_has_arg(const tl_onnx_call *call, int k)
{
    return k < call->input_count && call->node->inputs[k] != TL_ONNX_ABSENT;
}

tl_onnx_slot *tl_onnx_slot_arg(tl_onnx_call *call, int k)
{
    if (!tl_onnx_has_arg(call, k))
        tl_onnx_refuse(call, TL_ERR_FILE, "input %d is missing", k);
    tl_onnx_slot *slot = &call->importer->slots[call->node->inputs[k]];
    if (!tl_onnx_is_set(slot))
        tl_onnx_refuse(call, TL_ERR_FILE, "input %d ('%s') belongs to a branch that is not taken",
                       k, call->node->proto->input[k]);
    call->input_taken[k] = true;
    return slot;
}

static int take_input(tl_onnx_call *call, int k)
{
    const tl_onnx_slot *slot = tl_onnx_slot_arg(call, k);
    if (!tl_onnx_is_tensor(slot))
        tl_onnx_refuse(call, TL_ERR_TYPE, "input %d ('%s') must be a tensor, but is %s", k,
                       call->node->proto->input[k],
                       slot->sequence ? "a sequence" : "an empty optional");
    return call->node->inputs[k];
}

tl_tensor *tl_onnx_arg(tl_onnx_call *call, int k)
{
    int value = take_input(call, k);
    tl_tensor *tensor = tl_onnx_tensor_of(call->importer, call->cx, value);
    if (call->reads_unrounded)
        tensor = tl_onnx_unrounded(call, value, tensor);
    tl_raise_if(call->arena, tl_context_status(call->cx));
    return tensor;
}

tl_tensor *tl_onnx_optional_arg(tl_onnx_call *call, int k)
{
    return tl_onnx_has_arg(call, k) ? tl_onnx_arg(call, k) : NULL;
}

tl_list tl_onnx_all_args(tl_onnx_call *call)
{
    take_input(call, 0);
    tl_tensor **args = TL_NEW(call->arena, tl_tensor *, call->input_count);
    for (int k = 0; k < call->input_count; k++)
        args[k] = tl_onnx_arg(call, k);
    return (tl_list){args, call->input_count};
}

tl_tensor *tl_onnx_scalar_arg(tl_onnx_call *call, int k)
{
    tl_tensor *x = tl_onnx_arg(call, k);
    for (int d = 0; d < tl_rank(x); d++)
        if (tl_dim(call->cx, x, d) != 1)
            tl_onnx_refuse(call, TL_ERR_SHAPE, "input %d ('%s') must hold one element", k,
                           call->node->proto->input[k]);
    return tl_rank(x) ? tl_reshape(call->cx, x, TL_NONE) : x;
}

const tl_array *tl_onnx_known_arg(tl_onnx_call *call, int k)
{
    const tl_onnx_slot *slot = &call->importer->slots[take_input(call, k)];
    const tl_array *known = slot->known;
    TL_ASSERT(call->arena, tl_onnx_in_set(call->rule->known, k));
    if (!known)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "input %d ('%s') depends on %s", k,
                       call->node->proto->input[k],
                       tl_depends_on_run(call->cx, slot->tensor)
                           ? "data, but must be known when the model is compiled"
                           : "a symbolic dimension: fix that dimension first");
    if ((uintptr_t)known->data % tl_dtype_size(known->dtype) == 0)
        return known;
    tl_array *aligned = TL_NEW(call->arena, tl_array, 1);
    *aligned = *known;
    aligned->data = memcpy(tl_alloc(call->arena, known->bytes, 1), known->data, known->bytes);
    return aligned;
}

static void check_list(tl_onnx_call *call, int k, tl_dtype dtype, tl_ints dims)
{
    if ((dtype != TL_I64 && dtype != TL_I32) || dims.count > 1 ||
        (dims.count && dims.at[0] > INT32_MAX))
        tl_onnx_refuse(call, TL_ERR_TYPE, "input %d ('%s') must be a list of integers, but is %s",
                       k, call->node->proto->input[k],
                       tl_onnx_describe(call->arena, dtype, dims, NULL));
}

tl_ints tl_onnx_arg_ints(tl_onnx_call *call, int k)
{
    const tl_array *array = tl_onnx_known_arg(call, k);
    check_list(call, k, array->dtype, (tl_ints){array->dims, array->rank});
    size_t count = array->bytes / tl_dtype_size(array->dtype);
    if (array->dtype == TL_I64)
        return (tl_ints){array->data, (int)count};
    int64_t *wide = TL_NEW(call->arena, int64_t, count);
    for (size_t i = 0; i < count; i++)
        wide[i] = ((const int32_t *)array->data)[i];
    return (tl_ints){wide, (int)count};
}

bool tl_onnx_is_symbolic(const tl_onnx_call *call, int64_t amount)
{
    return tl_handle_node(call->cx, amount);
}

tl_tensor *tl_onnx_amount_value(tl_onnx_call *call, int64_t amount)
{
    return (tl_onnx_is_symbolic(call, amount) ? tl_extent_value : tl_int)(call->cx, amount);
}

/* Data may hold any number, such as the INT64_MAX that ends a slice. */
static tl_extent computed_size(tl_context *cx, tl_tensor *size)
{
    return tl_computed_extent(cx, tl_minimum(cx, size, tl_int(cx, TL_INDEX_LIMIT / 4)));
}

static int64_t amount_of(tl_onnx_call *call, tl_tensor *scalar, bool may_be_negative)
{
    tl_context *cx = call->cx;
    tl_tensor *value = tl_cast(cx, scalar, TL_I64), *zero = tl_int(cx, 0);
    int64_t amount;
    if (tl_as_amount(cx, tl_evaluate(cx, value), &amount))
        return amount;
    if (!tl_depends_on_run(cx, value))
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "a size is computed from a symbolic dimension by more than integer "
                       "arithmetic: fix that dimension first");
    if (!may_be_negative)
        return computed_size(cx, value);
    tl_extent above = computed_size(cx, tl_maximum(cx, value, zero));
    tl_extent below =
        computed_size(cx, tl_neg(cx, tl_clamp(cx, value, tl_int(cx, -TL_INDEX_LIMIT), zero)));
    return amount_of(call, tl_sub(cx, tl_extent_value(cx, above), tl_extent_value(cx, below)),
                     true);
}

int64_t tl_onnx_amount(tl_onnx_call *call, tl_tensor *scalar)
{
    return amount_of(call, scalar, true);
}

tl_extent tl_onnx_size(tl_onnx_call *call, tl_tensor *scalar)
{
    return tl_as_extent(call->cx, tl_onnx_amount_value(call, amount_of(call, scalar, false)));
}

bool tl_onnx_arg_is_data(tl_onnx_call *call, int k)
{
    const tl_onnx_slot *slot = &call->importer->slots[take_input(call, k)];
    return !slot->known && !slot->is_symbolic && tl_depends_on_run(call->cx, slot->tensor);
}

static tl_ints amounts_in(tl_onnx_call *call, int k, bool may_be_negative)
{
    const tl_onnx_slot *slot = &call->importer->slots[take_input(call, k)];
    if (!slot->is_symbolic && !tl_onnx_arg_is_data(call, k))
        return tl_onnx_arg_ints(call, k);
    tl_shape shape = tl_shape_of(call->cx, slot->tensor);
    check_list(call, k, tl_dtype_of(slot->tensor), shape);
    if (shape.count && (shape.at[0] < 0 || shape.at[0] > TL_MOST_SYMBOLS))
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "input %d ('%s') must have a short, fixed length",
                       k, call->node->proto->input[k]);
    int count = shape.count ? (int)shape.at[0] : 1;
    int64_t *amounts = TL_NEW(call->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        amounts[i] = amount_of(call, tl_onnx_element(call->cx, slot->tensor, i), may_be_negative);
    return (tl_ints){amounts, count};
}

tl_ints tl_onnx_arg_amounts(tl_onnx_call *call, int k)
{
    return amounts_in(call, k, true);
}

tl_shape tl_onnx_arg_sizes(tl_onnx_call *call, int k)
{
    tl_ints sizes = amounts_in(call, k, false);
    for (int d = 0; d < sizes.count; d++) {
        if (tl_onnx_is_symbolic(call, sizes.at[d])) /* each run checks its sign */
            tl_as_extent(call->cx, tl_extent_value(call->cx, sizes.at[d]));
        else if (sizes.at[d] < 0)
            tl_onnx_refuse(call, TL_ERR_SHAPE, "input %d ('%s') holds the negative size %" PRId64,
                           k, call->node->proto->input[k], sizes.at[d]);
    }
    return sizes;
}

tl_dtype tl_onnx_arg_dtype(tl_onnx_call *call, int k)
{
    const tl_onnx_slot *slot = &call->importer->slots[take_input(call, k)];
    return slot->known ? slot->known->dtype : tl_dtype_of(slot->tensor);
}

tl_shape tl_onnx_arg_shape(tl_onnx_call *call, int k)
{
    const tl_onnx_slot *slot = &call->importer->slots[take_input(call, k)];
    if (slot->known)
        return (tl_shape){slot->known->dims, slot->known->rank};
    return tl_shape_of(call->importer->cx, slot->tensor);
}

/* ---- Attributes ---- */

typedef enum attribute_type {
    ANY,
    FLOAT,
    INT,
    STRING,
    TENSOR,
    FLOATS = 6,
    INTS,
    STRINGS
} attribute_type;

static int find_attribute(const tl_onnx_call *call, const char *name)
{
    const TlPb__Node *proto = call->node->proto;
    for (size_t i = 0; i < proto->n_attribute; i++)
        if (strcmp(proto->attribute[i]->name, name) == 0)
            return (int)i;
    return TL_ONNX_ABSENT;
}

static TlPb__Attribute *take_attribute(tl_onnx_call *call, const char *name, attribute_type type)
{
    static const char *const type_names[] = {[FLOAT] = "a float",
                                             [INT] = "an integer",
                                             [STRING] = "a string",
                                             [INTS] = "a list of integers",
                                             [STRINGS] = "a list of strings"};
    int found = find_attribute(call, name);
    if (found == TL_ONNX_ABSENT)
        return NULL;
    TlPb__Attribute *attribute = call->node->proto->attribute[found];
    if (type != ANY && attribute->type != (int)type)
        tl_onnx_refuse(call, TL_ERR_FILE, "attribute '%s' must be %s", name, type_names[type]);
    call->attribute_taken[found] = true;
    return attribute;
}

bool tl_onnx_has_attr(const tl_onnx_call *call, const char *name)
{
    return find_attribute(call, name) != TL_ONNX_ABSENT;
}

bool tl_onnx_has_entries(tl_onnx_call *call, const char *name)
{
    return tl_onnx_attr_ints(call, name).count > 0;
}

void tl_onnx_require_attr(tl_onnx_call *call, const char *name)
{
    if (!tl_onnx_has_attr(call, name))
        tl_onnx_refuse(call, TL_ERR_FILE, "attribute '%s' is missing", name);
}

void tl_onnx_ignore_attr(tl_onnx_call *call, const char *name)
{
    take_attribute(call, name, ANY);
}

int64_t tl_onnx_attr_int(tl_onnx_call *call, const char *name, int64_t fallback)
{
    const TlPb__Attribute *attribute = take_attribute(call, name, INT);
    return attribute ? attribute->i : fallback;
}

double tl_onnx_attr_float(tl_onnx_call *call, const char *name, double fallback)
{
    const TlPb__Attribute *attribute = take_attribute(call, name, FLOAT);
    return attribute ? attribute->f : fallback;
}

const char *tl_onnx_attr_string(tl_onnx_call *call, const char *name, const char *fallback)
{
    const TlPb__Attribute *attribute = take_attribute(call, name, STRING);
    return attribute ? attribute->s : fallback;
}

static void refuse_narrow(tl_onnx_call *call, const char *attribute, const tl_onnx_narrow *narrow)
{
    if (narrow)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "attribute '%s' has the unsupported element type %s", attribute,
                       narrow->name);
}

tl_onnx_type tl_onnx_attr_type(tl_onnx_call *call, const char *name)
{
    int64_t code = tl_onnx_attr_int(call, name, 0);
    tl_onnx_type type = {.narrow = tl_onnx_narrow_of(code)};
    const char *what = tl_format(call->arena, "attribute '%s'", name);
    tl_raise_if(call->arena, tl_onnx_dtype(code, what, &type.dtype));
    return type;
}

tl_dtype tl_onnx_attr_dtype(tl_onnx_call *call, const char *name, tl_dtype fallback)
{
    if (!tl_onnx_has_attr(call, name))
        return fallback;
    tl_onnx_type type = tl_onnx_attr_type(call, name);
    refuse_narrow(call, name, type.narrow);
    return type.dtype;
}

int tl_onnx_attr_choice(tl_onnx_call *call, const char *name, const char *choices)
{
    const char *value = tl_onnx_attr_string(call, name, NULL);
    if (!value || !*value)
        return 0;
    const char *choice = choices;
    for (int position = 0; *choice; position++) {
        size_t length = strcspn(choice, "|");
        if (strlen(value) == length && memcmp(value, choice, length) == 0)
            return position;
        choice += length + (choice[length] == '|');
    }
    tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "attribute '%s' is '%s', but must be one of %s", name,
                   value, choices);
}

tl_ints tl_onnx_attr_ints(tl_onnx_call *call, const char *name)
{
    const TlPb__Attribute *attribute = take_attribute(call, name, INTS);
    return attribute ? (tl_ints){attribute->ints, (int)attribute->n_ints} : TL_NONE;
}

tl_onnx_strings tl_onnx_attr_strings(tl_onnx_call *call, const char *name)
{
    const TlPb__Attribute *attribute = take_attribute(call, name, STRINGS);
    return attribute ? (tl_onnx_strings){attribute->strings, (int)attribute->n_strings}
                     : (tl_onnx_strings){0};
}

static tl_array list_of(tl_dtype dtype, void *items, size_t count)
{
    return (tl_array){dtype, 1, {(int64_t)count}, count * tl_dtype_size(dtype), items};
}

tl_onnx_sparse tl_onnx_attr_sparse(tl_onnx_call *call, const char *name)
{
    const TlPb__Attribute *attribute = take_attribute(call, name, ANY);
    const TlPb__Sparse *sparse = attribute ? attribute->sparse_tensor : NULL;
    const char *what = tl_format(call->arena, "attribute '%s'", name);
    if (!sparse || !sparse->values || !sparse->indices)
        tl_onnx_refuse(call, TL_ERR_FILE, "%s must be a sparse tensor", what);
    refuse_narrow(call, name, tl_onnx_narrow_of(sparse->values->data_type));
    return (tl_onnx_sparse){tl_onnx_decode(call->arena, sparse->values, what),
                            tl_onnx_decode(call->arena, sparse->indices, what),
                            {sparse->dims, (int)sparse->n_dims}};
}

const tl_array *tl_onnx_attr_array(tl_onnx_call *call, const char *name)
{
    TlPb__Attribute *attribute = take_attribute(call, name, ANY);
    if (!attribute)
        return NULL;
    const char *what = tl_format(call->arena, "attribute '%s'", name);
    tl_array *array = TL_NEW(call->arena, tl_array, 1);
    bool is_tensor = attribute->type == TENSOR && attribute->t;
    const tl_onnx_narrow *narrow = is_tensor ? tl_onnx_narrow_of(attribute->t->data_type) : NULL;
    if (strcmp(name, "value") == 0)
        tl_onnx_set_narrow(call, narrow);
    else
        refuse_narrow(call, name, narrow);
    if (is_tensor)
        *array = tl_onnx_decode(call->arena, attribute->t, what);
    else if (attribute->type == FLOAT)
        *array = (tl_array){TL_F32, .bytes = sizeof attribute->f, .data = &attribute->f};
    else if (attribute->type == INT)
        *array = (tl_array){TL_I64, .bytes = sizeof attribute->i, .data = &attribute->i};
    else if (attribute->type == FLOATS)
        *array = list_of(TL_F32, attribute->floats, attribute->n_floats);
    else if (attribute->type == INTS)
        *array = list_of(TL_I64, attribute->ints, attribute->n_ints);
    else
        tl_onnx_refuse(call, TL_ERR_FILE, "%s must hold numbers", what);
    return array;
}

tl_ints tl_onnx_moved_ints(tl_onnx_call *call, const char *name, int k, int since)
{
    if (call->opset >= since)
        return tl_onnx_arg_ints(call, k);
    tl_onnx_require_attr(call, name);
    return tl_onnx_attr_ints(call, name);
}

tl_ints tl_onnx_optional_moved_ints(tl_onnx_call *call, const char *name, int k, int since)
{
    bool given = call->opset >= since ? tl_onnx_has_arg(call, k) : tl_onnx_has_entries(call, name);
    return given ? tl_onnx_moved_ints(call, name, k, since) : (tl_ints){NULL, -1};
}

tl_ints tl_onnx_moved_amounts(tl_onnx_call *call, const char *name, int k, int since)
{
    return call->opset >= since ? tl_onnx_arg_amounts(call, k)
                                : tl_onnx_moved_ints(call, name, k, since);
}

/* ---- Outputs ---- */

bool tl_onnx_wants(const tl_onnx_call *call, int k)
{
    return k < call->output_count && call->node->outputs[k] != TL_ONNX_ABSENT;
}

void tl_onnx_set_result(tl_onnx_call *call, int k, tl_tensor *value)
{
    if (tl_onnx_wants(call, k))
        call->results[k] = value;
}

tl_tensor *tl_onnx_known_result(tl_onnx_call *call, const tl_array *value)
{
    if (tl_onnx_wants(call, 0))
        call->importer->slots[call->node->outputs[0]].known = value;
    return NULL;
}

void tl_onnx_forward(tl_onnx_call *call, int input, int output)
{
    const tl_onnx_slot *slot = tl_onnx_slot_arg(call, input);
    if (tl_onnx_wants(call, output))
        call->importer->slots[call->node->outputs[output]] = *slot;
}
