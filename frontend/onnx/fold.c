/* Computing values during the import, so that they can decide shapes. Each operator folds by its
 * one rule: on the interpreter if all that it reads is known, and otherwise as arithmetic on
 * extents. */
#include <string.h>

#include "frontend/dsl/context.h"
#include "frontend/onnx/importer.h"
#include "ir/scalar/scalar.h"

enum { MOST_EVALUATED_ELEMENTS = 2 * TL_MAX_RANK }; /* as many as Pad's amounts */

typedef enum knowledge { DATA, SYMBOLIC, KNOWN, NOTHING_READ } knowledge;

/* The least that is known about an input whose elements the node reads. */
static knowledge knowledge_of_inputs(const tl_onnx_importer *importer, const tl_onnx_node *node)
{
    knowledge least = NOTHING_READ;
    for (int k = 0; k < node->input_count; k++) {
        if (node->inputs[k] == TL_ONNX_ABSENT || tl_onnx_in_set(node->rule->unread, k))
            continue;
        const tl_onnx_slot *slot = &importer->slots[node->inputs[k]];
        knowledge here = slot->known ? KNOWN : slot->is_symbolic ? SYMBOLIC : DATA;
        least = here < least ? here : least;
    }
    return least;
}

bool tl_onnx_is_interpreted(const tl_onnx_importer *importer, const tl_onnx_node *node)
{
    if (importer->salt && tl_onnx_family_of(node->rule)->rules == tl_onnx_random_rules)
        return false;
    /* A sequence would outlive the scratch context that its tensors belong to. */
    return tl_onnx_decides_shape(importer->model, node) &&
           tl_onnx_family_of(node->rule)->rules != tl_onnx_sequence_rules &&
           node->rule != &tl_onnx_gate_rule &&
           (node->input_count == 0 || knowledge_of_inputs(importer, node) == KNOWN);
}

void tl_onnx_interpret(tl_onnx_call *call)
{
    tl_onnx_importer *importer = call->importer;
    TL_VEC(int) values = {0};
    for (int k = 0; k < call->output_count; k++) {
        if (!tl_onnx_wants(call, k) || !call->results[k])
            continue;
        tl_output(call->cx, call->node->proto->output[k], call->results[k]);
        TL_PUSH(call->arena, &values, call->node->outputs[k]);
    }
    if (!values.count)
        return;
    tl_raise_if(call->arena, tl_compile(call->cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE),
                                        &importer->program));
    void **outputs = TL_NEW(call->arena, void *, values.count);
    for (int i = 0; i < values.count; i++) {
        tl_port port;
        tl_raise_if(call->arena, tl_program_output(importer->program, i, NULL, &port));
        outputs[i] = tl_alloc(call->arena, port.bytes, 1);
        tl_array *array = TL_NEW(call->arena, tl_array, 1);
        *array = (tl_array){port.dtype, port.rank, .bytes = port.bytes, .data = outputs[i]};
        memcpy(array->dims, port.dims, sizeof port.dims);
        importer->slots[values.at[i]].known = array;
    }
    tl_raise_if(call->arena, tl_run(importer->program, NULL, outputs));
}

tl_tensor *tl_onnx_stack(tl_context *cx, tl_dtype dtype, tl_list scalars)
{
    tl_tensor *i = tl_index(cx, "i", scalars.count), *chosen = tl_cast(cx, tl_int(cx, 0), dtype);
    for (int k = 0; k < scalars.count; k++) {
        tl_tensor *scalar = tl_cast(cx, scalars.at[k], dtype);
        chosen = k ? tl_where(cx, tl_eq(cx, i, tl_int(cx, k)), scalar, chosen) : scalar;
    }
    return tl_compute(cx, TL_LIST(i), chosen);
}

tl_tensor *tl_onnx_element(tl_context *cx, tl_tensor *x, int64_t k)
{
    return tl_at(cx, tl_reshape(cx, x, TL_SHAPE(-1)), TL_LIST(tl_int(cx, k)));
}

/* -1 for a shape that is symbolic or too large. */
static int small_count(tl_shape shape)
{
    int64_t count = 1;
    for (int d = 0; d < shape.count; d++)
        if (shape.at[d] < 0 || (count *= shape.at[d]) > MOST_EVALUATED_ELEMENTS)
            return -1;
    return (int)count;
}

static const tl_array *array_of(tl_arena *arena, tl_dtype dtype, tl_shape shape, tl_list constants)
{
    tl_array *array = TL_NEW(arena, tl_array, 1);
    *array = (tl_array){dtype, shape.count, .bytes = constants.count * tl_dtype_size(dtype)};
    array->data = tl_alloc(arena, array->bytes, 1);
    for (int d = 0; d < shape.count; d++)
        array->dims[d] = shape.at[d];
    for (int k = 0; k < constants.count; k++)
        tl_scalar_store(dtype, array->data, k, (tl_bits)constants.at[k]->arg);
    return array;
}

/* Leaves the slot alone unless every element can be worked out. */
static void evaluate(tl_onnx_call *call, tl_onnx_slot *slot)
{
    tl_context *cx = call->cx;
    tl_dtype dtype = tl_dtype_of(slot->tensor);
    tl_shape shape = tl_shape_of(cx, slot->tensor);
    tl_tensor *values[MOST_EVALUATED_ELEMENTS];
    tl_list all = {values, small_count(shape)};
    if (all.count < 0)
        return;
    bool is_constant = true;
    for (int k = 0; k < all.count; k++) {
        tl_tensor *element = tl_onnx_element(cx, slot->tensor, k);
        values[k] = tl_cast(cx, tl_evaluate(cx, element), dtype);
        tl_raise_if(call->arena, tl_context_status(cx));
        if (values[k] == element && !tl_is_const(element))
            return;
        is_constant &= tl_is_const(values[k]);
    }
    if (is_constant)
        slot->known = array_of(call->arena, dtype, shape, all);
    slot->tensor = is_constant ? NULL : tl_reshape(cx, tl_onnx_stack(cx, dtype, all), shape);
    slot->is_symbolic = !is_constant;
}

/* What decides no shape is still worth knowing: it spares a kernel, and feeds the simplifier. But
 * to take other types than i64 for extents costs a check at each run, so they are left alone. */
void tl_onnx_store(tl_onnx_call *call, tl_onnx_slot *slot, tl_tensor *result)
{
    knowledge inputs = knowledge_of_inputs(call->importer, call->node);
    bool decides = tl_onnx_decides_shape(call->importer->model, call->node);
    slot->tensor = result;
    if (decides || inputs >= (tl_dtype_of(result) == TL_I64 ? SYMBOLIC : KNOWN))
        evaluate(call, slot);
}

void tl_onnx_store_results(tl_onnx_call *call)
{
    for (int k = 0; k < call->output_count; k++)
        if (tl_onnx_wants(call, k) && call->results[k])
            tl_onnx_store(call, &call->importer->slots[call->node->outputs[k]], call->results[k]);
}
