#include "frontend/onnx/model.h"

const char *tl_onnx_node_title(tl_arena *arena, const tl_onnx_node *node)
{
    if (*node->proto->name)
        return tl_format(arena, "node '%s' (%s)", node->proto->name, node->kind);
    return tl_format(arena, "node %d (%s)", node->position, node->kind);
}

bool tl_onnx_decides_shape(const tl_onnx_model *model, const tl_onnx_node *node)
{
    for (int k = 0; k < node->output_count; k++)
        if (node->outputs[k] != TL_ONNX_ABSENT && model->values.at[node->outputs[k]].decides_shape)
            return true;
    return false;
}
