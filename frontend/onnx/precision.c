/* Chains of f16 nodes keep f32 between them, as ONNX Runtime does on a CPU. Models are converted
 * and checked under that runtime, and many overflow otherwise. A node's rule runs once on the
 * declared types, which checks them and gives those of the results, and then again on f32. */
#include "frontend/builder.h"
#include "frontend/onnx/importer.h"

tl_tensor *tl_onnx_unrounded(tl_onnx_call *call, int value, tl_tensor *tensor)
{
    if (tl_dtype_of(tensor) != TL_F16)
        return tensor;
    tl_tensor *wide = call->importer->slots[value].unrounded;
    return wide ? wide : tl_cast(call->cx, tensor, TL_F32);
}

/* NULL unless the rule reads the elements of input k. */
static const tl_onnx_slot *read_slot(const tl_onnx_call *call, int k)
{
    if (!tl_onnx_has_arg(call, k) || tl_onnx_in_set(call->rule->unread, k))
        return NULL;
    return &call->importer->slots[call->node->inputs[k]];
}

static bool reads_f16(const tl_onnx_call *call)
{
    for (int k = 0; k < call->input_count; k++) {
        const tl_onnx_slot *slot = read_slot(call, k);
        if (slot && (slot->known ? slot->known->dtype == TL_F16
                                 : slot->tensor && tl_dtype_of(slot->tensor) == TL_F16))
            return true;
    }
    return false;
}

static bool has_result_of_type(const tl_onnx_call *call, tl_dtype dtype)
{
    for (int k = 0; k < call->output_count; k++)
        if (call->results[k] && tl_dtype_of(call->results[k]) == dtype)
            return true;
    return false;
}

/* Whether f32 would change anything. `moved` is that of the rule's family. */
static bool gains_from_f32(const tl_onnx_call *call, unsigned moved)
{
    for (int k = 0; k < call->input_count; k++) {
        const tl_onnx_slot *slot = read_slot(call, k);
        if (slot && slot->unrounded && (!moved || moved == TL_ALL_ARGS || tl_onnx_in_set(moved, k)))
            return true;
    }
    return !moved && has_result_of_type(call, TL_F16);
}

static bool is_call_of(const tl_node *node, tl_op op)
{
    return node->op == TL_IR_CALL && node->arg == op;
}

static bool is_contraction(const tl_node *node)
{
    return is_call_of(node, TL_OP_MATMUL) || is_call_of(node, TL_OP_ADDMM) ||
           is_call_of(node, TL_OP_EINSUM) || is_call_of(node, TL_OP_CONV);
}

/* A contraction sums in f32 whatever its operands are, so it may leave its result in that. */
static tl_node *build_wide_contraction(tl_request *r)
{
    tl_node *narrow = r->inputs.at[0];
    return tl_make_call(r->ir, (tl_op)narrow->arg, TL_F32, tl_dims(narrow), tl_call_inputs(narrow),
                        tl_call_attributes(narrow));
}

static tl_tensor *before_rounding(tl_context *cx, tl_tensor *result)
{
    if (is_contraction(result))
        return tl_build(cx, build_wide_contraction,
                        (tl_request){.op = (tl_op)result->arg, .inputs = TL_LIST(result)});
    return tl_cast(cx, is_call_of(result, TL_OP_CAST) ? tl_call_inputs(result).at[0] : result,
                   TL_F32);
}

static tl_tensor **build_in_f32(const tl_onnx_call *call)
{
    tl_onnx_call again = *call;
    again.opset = (int)call->node->opset;
    again.reads_unrounded = true;
    again.results = TL_NEW(call->arena, tl_tensor *, call->output_count);
    tl_onnx_set_result(&again, 0, call->rule->build(&again));
    return again.results;
}

/* Tensor cores take operands of 16 bits, so a product reads those. */
static tl_tensor **multiply_into_f32(const tl_onnx_call *call)
{
    tl_tensor **results = TL_NEW(call->arena, tl_tensor *, call->output_count);
    if (call->results[0] && tl_dtype_of(call->results[0]) == TL_F16)
        results[0] = before_rounding(call->cx, call->results[0]);
    return results;
}

void tl_onnx_keep_f32(tl_onnx_call *call)
{
    if (!reads_f16(call) || tl_onnx_decides_shape(call->importer->model, call->node))
        return;
    unsigned moved = tl_onnx_family_of(call->rule)->moved;
    if (!gains_from_f32(call, moved))
        return;
    tl_tensor **wide = call->rule->multiplies ? multiply_into_f32(call) : build_in_f32(call);
    for (int k = 0; k < call->output_count; k++) {
        if (!wide[k] || !call->results[k])
            continue;
        tl_dtype declared = tl_dtype_of(call->results[k]);
        if (tl_dtype_of(wide[k]) != declared)
            call->importer->slots[call->node->outputs[k]].unrounded = wide[k];
        if (!moved) /* else rounding first gives the same, and less to store */
            call->results[k] = tl_cast(call->cx, wide[k], declared);
    }
    tl_raise_if(call->arena, tl_context_status(call->cx));
}
