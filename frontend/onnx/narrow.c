/* Values whose elements are narrower than any type of the DSL. Each is held in a tensor of bytes,
 * and its slot says what those stand for. Only the rules that know this may read one. */
#include "frontend/dsl/context.h"
#include "frontend/onnx/external.h"
#include "frontend/onnx/importer.h"

/* ONNX packs a tensor as one long row. Where each row fills whole bytes, the bytes keep its axes.
 */
void tl_onnx_unpack_initializer(tl_onnx_importer *importer, int value, const tl_array *packed)
{
    tl_context *cx = importer->cx;
    tl_onnx_slot *slot = &importer->slots[value];
    int per_byte = tl_onnx_per_byte(slot->narrow), last = packed->rank - 1;
    tl_array rows = *packed;
    rows.dims[last] /= per_byte;
    bool has_rows = packed->dims[last] % per_byte == 0;
    tl_shape stored = has_rows ? (tl_shape){rows.dims, rows.rank} : TL_SHAPE((int64_t)rows.bytes);
    tl_shape shape = {packed->dims, packed->rank};
    tl_tensor *bytes =
        tl_constant_from(cx, tl_onnx_file_holding(importer->model, packed->data),
                         importer->model->values.at[value].name, TL_U8, stored, packed->data);
    tl_tensor *elements = tl_unpack(cx, bytes, slot->narrow->format);
    if (has_rows) {
        slot->packed = bytes;
    } else {
        tl_extent count = tl_as_extent(cx, tl_onnx_element_count(cx, shape, 0, shape.count));
        elements = tl_reshape(cx, tl_slice(cx, elements, 0, 0, count, 1), shape);
    }
    slot->tensor = elements;
    tl_raise_if(&importer->arena, tl_context_status(cx));
}

static const tl_onnx_narrow *narrow_input(const tl_onnx_call *call, int k)
{
    return tl_onnx_has_arg(call, k) ? call->importer->slots[call->node->inputs[k]].narrow : NULL;
}

static void mark_output(tl_onnx_call *call, int k, const tl_onnx_narrow *narrow)
{
    if (tl_onnx_wants(call, k))
        call->importer->slots[call->node->outputs[k]].narrow = narrow;
}

void tl_onnx_admit_narrow_inputs(tl_onnx_call *call)
{
    for (int k = 0; k < call->input_count; k++) {
        const tl_onnx_narrow *narrow = narrow_input(call, k);
        if (!narrow || call->rule->narrow == TL_ALL_ARGS || tl_onnx_in_set(call->rule->narrow, k))
            continue;
        bool is_view = tl_onnx_family_of(call->rule)->moved == TL_ALL_ARGS;
        if (!is_view || narrow != narrow_input(call, 0))
            tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                           "input %d ('%s') has the unsupported element type %s", k,
                           call->node->proto->input[k], narrow->name);
        for (int output = 0; output < call->output_count; output++)
            mark_output(call, output, narrow);
    }
}

tl_onnx_type tl_onnx_arg_type(tl_onnx_call *call, int k)
{
    return (tl_onnx_type){tl_onnx_arg_dtype(call, k), narrow_input(call, k)};
}

tl_tensor *tl_onnx_packed_arg(tl_onnx_call *call, int k)
{
    tl_onnx_arg(call, k);
    return call->importer->slots[call->node->inputs[k]].packed;
}

void tl_onnx_set_narrow(tl_onnx_call *call, const tl_onnx_narrow *narrow)
{
    mark_output(call, 0, narrow);
}
