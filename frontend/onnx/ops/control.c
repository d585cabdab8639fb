/* What is left of function calls and Ifs once frontend/onnx/flatten.h has taken them apart. */
#include "frontend/dsl/context.h"
#include "frontend/onnx/ops/subgraph.h"

static tl_tensor *return_from_function(tl_onnx_call *call)
{
    for (int k = 0; k < call->input_count; k++)
        if (tl_onnx_has_arg(call, k))
            tl_onnx_forward(call, k, k);
    return NULL;
}

/* A body's gate has no input, and stays shut until its loop opens it. */
static tl_tensor *gate(tl_onnx_call *call)
{
    tl_onnx_slot *own = &call->importer->slots[call->node->outputs[0]];
    own->is_none = !call->input_count;
    if (own->is_none)
        return NULL;
    tl_shape shape = tl_onnx_arg_shape(call, 0);
    bool is_one = tl_onnx_arg_dtype(call, 0) == TL_BOOL;
    for (int d = 0; d < shape.count; d++)
        is_one &= shape.at[d] == 1;
    if (!is_one)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the condition must be one bool");
    if (tl_onnx_slot_arg(call, 0)->known)
        return tl_onnx_known_result(call, tl_onnx_known_arg(call, 0));
    own->tensor = tl_onnx_scalar_arg(call, 0);
    return NULL;
}

static void build_arm(void *state, tl_context *cx, bool condition, tl_tensor **values)
{
    (void)cx;
    tl_onnx_call *call = state;
    tl_onnx_import_subgraph(call, condition, NULL, condition ? 1 : 1 + call->output_count,
                            call->output_count, values);
}

static tl_tensor *join_branches(tl_onnx_call *call)
{
    if (!tl_onnx_slot_arg(call, 0)->known) {
        bool is_about_sizes = !tl_depends_on_run(call->cx, tl_onnx_arg(call, 0));
        tl_branch(call->cx, tl_onnx_arg(call, 0), build_arm, call, call->output_count,
                  call->results);
        /* The branches of a test on sizes often differ in rank, or suit only some sizes. */
        if (call->cx->status && is_about_sizes) {
            const char *cause = tl_format(call->arena, "%s", tl_last_error());
            call->cx->status = TL_OK;
            tl_onnx_refuse(
                call, TL_ERR_UNSUPPORTED,
                "the condition depends on a symbolic dimension: fix that dimension first (%s)",
                cause);
        }
        return call->results[0];
    }
    bool taken = *(const uint8_t *)tl_onnx_known_arg(call, 0)->data;
    for (int k = 0; k < call->output_count; k++)
        tl_onnx_forward(call, k + (taken ? 1 : 1 + call->output_count), k);
    return NULL;
}

const tl_onnx_rule tl_onnx_return_rule = {.build = return_from_function, .narrow = TL_ALL_ARGS};
const tl_onnx_rule tl_onnx_gate_rule = {.build = gate, .known = TL_ARG(0)};

const tl_onnx_rule tl_onnx_control_rules[] = {
    {"If", join_branches, .known = TL_ARG(0), .narrow = TL_ALL_ARGS},
    {0},
};
