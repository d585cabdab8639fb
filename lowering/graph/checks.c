#include "lowering/graph/checks.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "lowering/graph/outline.h"

enum { MOST_RECOMPUTED_READS = 32 };

static const char *fault_name(tl_ir *ir, const char *role, int check)
{
    return tl_ir_name(ir, tl_format(&ir->arena, "%s%d", role, check));
}

void tl_append_checks(tl_ir *ir, tl_graph *graph, tl_checks checks)
{
    tl_nodes outputs = {0};
    tl_strings names = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        TL_PUSH(&ir->arena, &outputs, graph->outputs.at[i]);
        TL_PUSH(&ir->arena, &names, graph->output_names[i]);
    }
    for (int i = 0; i < checks.count; i++) {
        TL_PUSH(&ir->arena, &outputs, checks.at[i].fault);
        TL_PUSH(&ir->arena, &names, fault_name(ir, "fault", i));
    }
    graph->outputs = TL_ITEMS(outputs);
    graph->output_names = names.at;
}

typedef struct recomputation {
    int reads;
    bool is_too_costly;
} recomputation;

static tl_node *inline_if_cheap(tl_ir *ir, tl_node *node, void *state)
{
    recomputation *r = state;
    if (node->op != TL_IR_READ || tl_read_tensor(node)->op != TL_IR_COMPUTE)
        return NULL;
    tl_node *tensor = tl_read_tensor(node);
    r->is_too_costly |=
        ++r->reads > MOST_RECOMPUTED_READS || tl_mentions(ir, tl_element_of(tensor), TL_IR_FOLD);
    return r->is_too_costly ? NULL : tl_inline_read(ir, node);
}

/* A second reader would make fusion store the indices. So where a few steps lead to them from what
 * is stored anyway, the check takes those steps itself, and the other kernels stay as they were. */
static tl_node *recomputed(tl_ir *ir, tl_node *element)
{
    recomputation r = {0};
    tl_node *own = tl_ir_rewrite(
        ir, element,
        (tl_rewriter){.before = tl_ir_keep_tensors, .expand = inline_if_cheap, .state = &r});
    return r.is_too_costly ? element : own;
}

static bool always_holds(const tl_node *fault)
{
    return tl_is_value(
        fault->op == TL_IR_PICK ? tl_fold_elements(tl_picked_fold(fault)).at[0] : fault, 0);
}

static tl_node *with_earlier_fault(tl_ir *ir, const tl_graph *graph, int check, tl_node *fault)
{
    tl_head head = {.op = TL_IR_INPUT,
                    .type = TL_U64,
                    .arg = graph->inputs.count + check,
                    .data = fault_name(ir, "earlier_fault", check)};
    tl_node *earlier = tl_ir_intern(ir, head, TL_LIST(tl_ir_tuple(ir, TL_NO_NODES)));
    return tl_ir_binary(ir, TL_IR_MAX, tl_ir_read(ir, earlier, TL_NO_NODES), fault);
}

void tl_prepare_checks(tl_ir *ir, tl_graph *graph, tl_checks *checks, bool accumulate)
{
    int first = graph->outputs.count - checks->count;
    tl_nodes faults = {0};
    tl_checks kept = {0};
    for (int i = 0; i < checks->count; i++) {
        const tl_node *tensor = graph->outputs.at[first + i];
        tl_node *fault = recomputed(ir, tl_element_of(tensor));
        if (always_holds(fault))
            continue;
        if (accumulate)
            fault = with_earlier_fault(ir, graph, kept.count, fault);
        TL_PUSH(&ir->arena, &faults, tl_ir_compute(ir, tensor->data, TL_NO_NODES, fault));
        TL_PUSH(&ir->arena, &kept, checks->at[i]);
    }
    graph->outputs = tl_ir_concat(ir, (tl_list){graph->outputs.at, first}, TL_ITEMS(faults));
    *checks = kept;
}
