#include "frontend/onnx/ops/subgraph.h"

#include "frontend/dsl/context.h"

typedef struct subgraph {
    tl_onnx_call *call;
    int first, count;
    tl_tensor **results;
} subgraph;

static void import_and_read(void *state)
{
    const subgraph *s = state;
    tl_onnx_call *call = s->call;
    tl_onnx_import_nodes(call->importer, call->node->gate + 1, call->node->position);
    for (int k = 0; k < s->count; k++) {
        if (tl_onnx_has_arg(call, s->first + k))
            tl_onnx_decode_initializer(call->importer, call->node->inputs[s->first + k]);
        const tl_onnx_slot *slot = tl_onnx_slot_arg(call, s->first + k);
        if (!tl_onnx_is_tensor(slot) || slot->narrow)
            tl_onnx_refuse(
                call, TL_ERR_UNSUPPORTED,
                "result %d of a subgraph that the run repeats or chooses must be a tensor of an ordinary type",
                k);
        s->results[k] = tl_onnx_arg(call, s->first + k);
        if (slot->known && !slot->known->rank)
            s->results[k] = tl_evaluate(call->cx, s->results[k]);
    }
}

/* A body may be imported twice. */
static void forget_values(tl_onnx_call *call)
{
    tl_onnx_importer *importer = call->importer;
    for (int i = call->node->gate + 1; i < call->node->position; i++) {
        const tl_onnx_node *node = &importer->model->nodes.at[i];
        for (int k = 0; k < node->output_count; k++)
            if (node->outputs[k] != TL_ONNX_ABSENT)
                importer->slots[node->outputs[k]] = (tl_onnx_slot){0};
    }
}

void tl_onnx_import_subgraph(tl_onnx_call *call, bool when, const tl_onnx_slot *inputs, int first,
                             int count, tl_tensor **results)
{
    static uint8_t truths[] = {false, true};
    static const tl_array conditions[] = {{TL_BOOL, .bytes = 1, .data = &truths[0]},
                                          {TL_BOOL, .bytes = 1, .data = &truths[1]}};
    tl_onnx_importer *importer = call->importer;
    const tl_onnx_node *node = call->node;
    tl_onnx_slot *gate = &importer->slots[importer->model->nodes.at[node->gate].outputs[0]],
                 closed = *gate;
    const char *origin = call->cx->origin;
    forget_values(call);
    for (int k = 0; k < node->body_input_count; k++)
        importer->slots[node->inputs[node->own_input_count + k]] = inputs[k];
    *gate = (tl_onnx_slot){.known = &conditions[when]};
    tl_status status =
        tl_protect(call->arena, import_and_read, &(subgraph){call, first, count, results});
    if (status) { /* the fuller message takes the place of a builder's */
        call->cx->status = TL_OK;
        tl_reject(call->cx, status, tl_last_error());
    }
    tl_onnx_release_scratch(importer);
    forget_values(call);
    *gate = closed;
    call->cx->origin = origin;
}
