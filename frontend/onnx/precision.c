/* Chains of f16 nodes keep f32 between them, as ONNX Runtime does on a CPU. Models are converted
 * and checked under that runtime, and many overflow otherwise. A node's rule runs once on the
 * declared types, which checks them and gives those of the results, and then again on f32. */
#include "frontend/dsl/builder.h"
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

/* Whether an operand is one of f16, but for its type and the views that a product's rule adds. */
static bool is_only_widened(const tl_node *operand)
{
    while (is_call_of(operand, TL_OP_TRANSPOSE) || is_call_of(operand, TL_OP_PAD))
        operand = tl_call_inputs(operand).at[0];
    return is_call_of(operand, TL_OP_CAST) && tl_call_inputs(operand).at[0]->type == TL_F16;
}

/* A contraction widens each operand and sums in f32, so it needs no casts around it, and weights
 * stay narrow. This is input 0 with a result in f32, and the operands in which input 1 has more
 * bits. */
static tl_node *build_wide_contraction(tl_request *r)
{
    tl_node *narrow = r->inputs.at[0], *wide = r->inputs.at[1];
    tl_nodes operands = {0};
    for (int k = 0; k < tl_call_inputs(narrow).count; k++) {
        tl_node *operand = tl_call_inputs(wide).at[k];
        TL_PUSH(&r->ir->arena, &operands,
                is_only_widened(operand) ? tl_call_inputs(narrow).at[k] : operand);
    }
    return tl_make_call(r->ir, (tl_op)narrow->arg, TL_F32, tl_dims(narrow), TL_ITEMS(operands),
                        tl_call_attributes(narrow));
}

static tl_tensor *wide_contraction(tl_context *cx, tl_tensor *narrow, tl_tensor *wide)
{
    return tl_build(cx, build_wide_contraction,
                    (tl_request){.op = (tl_op)narrow->arg, .inputs = TL_LIST(narrow, wide)});
}

static tl_node *build_by_device(tl_request *r)
{
    tl_node *on_cpu = r->inputs.at[0];
    if (on_cpu == r->inputs.at[1] || !tl_is_tensor(on_cpu) || !tl_is_tensor(r->inputs.at[1]))
        return on_cpu;
    return tl_record(r, on_cpu->type, tl_dims(on_cpu), r->inputs, TL_NO_NODES);
}

static tl_tensor *by_device(tl_context *cx, tl_tensor *on_cpu, tl_tensor *on_gpu)
{
    return tl_build(cx, build_by_device,
                    (tl_request){.op = TL_OP_BY_DEVICE, .inputs = TL_LIST(on_cpu, on_gpu)});
}

/* Tensor cores take operands of 16 bits, so on a GPU a product reads those. */
static tl_tensor *unrounded_product(tl_context *cx, tl_tensor *narrow, tl_tensor *wide)
{
    if (is_contraction(narrow) && is_call_of(wide, (tl_op)narrow->arg))
        return by_device(cx, wide_contraction(cx, narrow, wide),
                         wide_contraction(cx, narrow, narrow));
    tl_tensor *sums = is_call_of(narrow, TL_OP_CAST) ? tl_call_inputs(narrow).at[0] : narrow;
    return by_device(cx, wide, tl_cast(cx, sums, tl_dtype_of(wide)));
}

static tl_tensor **build_in_f32(const tl_onnx_call *call)
{
    tl_onnx_call again = *call;
    again.opset = (int)call->node->opset;
    again.reads_unrounded = true;
    again.results = TL_NEW(call->arena, tl_tensor *, call->output_count);
    tl_onnx_set_result(&again, 0, call->rule->build(&again));
    tl_raise_if(call->arena, tl_context_status(call->cx));
    return again.results;
}

static void keep_result(tl_onnx_call *call, int k, tl_tensor *wide, bool moves)
{
    tl_context *cx = call->cx;
    int value = call->node->outputs[k];
    tl_dtype declared = tl_dtype_of(call->results[k]);
    if (call->rule->multiplies)
        wide = unrounded_product(cx, call->results[k], wide);
    if (!moves) /* else rounding first gives the same, and less to store */
        call->results[k] = tl_cast(cx, wide, declared);
    if (!wide || tl_dtype_of(wide) == declared)
        return;
    /* A GPU has to store this one in f16, and does not store it twice. */
    if (call->importer->model->values.at[value].is_multiplied)
        wide = by_device(cx, wide, tl_cast(cx, call->results[k], TL_F32));
    call->importer->slots[value].unrounded = wide;
}

void tl_onnx_keep_f32(tl_onnx_call *call)
{
    if (!reads_f16(call) || tl_onnx_decides_shape(call->importer->model, call->node))
        return;
    unsigned moved = tl_onnx_family_of(call->rule)->moved;
    if (!gains_from_f32(call, moved))
        return;
    tl_tensor **wide = build_in_f32(call);
    for (int k = 0; k < call->output_count; k++)
        if (wide[k] && call->results[k])
            keep_result(call, k, wide[k], moved);
    tl_raise_if(call->arena, tl_context_status(call->cx));
}
