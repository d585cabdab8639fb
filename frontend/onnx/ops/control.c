/* What is left of function calls and Ifs once frontend/onnx/flatten.h has taken them apart. */
#include "frontend/onnx/rule.h"

static tl_tensor *return_from_function(tl_onnx_call *call)
{
    for (int k = 0; k < call->input_count; k++)
        if (tl_onnx_has_arg(call, k))
            tl_onnx_forward(call, k, k);
    return NULL;
}

static tl_tensor *gate(tl_onnx_call *call)
{
    const tl_array *condition = tl_onnx_known_arg(call, 0);
    if (condition->dtype != TL_BOOL || condition->bytes != 1)
        tl_onnx_refuse(call, TL_ERR_TYPE, "the condition must be one bool");
    return tl_onnx_known_result(call, condition);
}

static tl_tensor *join_branches(tl_onnx_call *call)
{
    bool taken = *(const uint8_t *)tl_onnx_known_arg(call, 0)->data;
    int first = 1, second = 1 + call->output_count;
    for (int k = 0; k < call->output_count; k++) {
        tl_onnx_forward(call, k + (taken ? first : second), k);
        call->input_taken[k + (taken ? second : first)] = true;
    }
    return NULL;
}

const tl_onnx_rule tl_onnx_return_rule = {.build = return_from_function, .narrow = TL_ALL_ARGS};
const tl_onnx_rule tl_onnx_gate_rule = {.build = gate, .known = TL_ARG(0)};

const tl_onnx_rule tl_onnx_control_rules[] = {
    {"If", join_branches, .known = TL_ARG(0), .narrow = TL_ALL_ARGS},
    {0},
};
