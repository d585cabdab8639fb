#include "lowering/graph/collectives.h"

#include "frontend/dsl/op.h"
#include "ir/core/walk.h"

#include <tenlo/collective.h>

typedef struct adaptation {
    bool sums_halves, has_strides;
} adaptation;

static tl_type travelling_type(const adaptation *a, const tl_node *collective)
{
    tl_type type = collective->type;
    if (collective->kind == TL_ALL_GATHER || tl_type_bytes(type) >= 4)
        return type;
    return !tl_is_half(type) ? TL_I32 : a->sums_halves ? type : TL_F32;
}

static tl_node *converted(tl_ir *ir, tl_node *x, tl_type type)
{
    tl_axes at = tl_axis_ranges(ir, tl_dims(x));
    return tl_ir_compute(ir, "cast", TL_ITEMS(at),
                         tl_ir_cast(ir, type, tl_ir_read(ir, x, TL_ITEMS(at))));
}

static tl_node *adapt(tl_ir *ir, tl_node *node, void *state)
{
    const adaptation *a = state;
    if (node->op != TL_IR_COLLECTIVE)
        return node;
    tl_head head = tl_head_of(node);
    head.type = travelling_type(a, node);
    if (head.type == node->type && !a->has_strides)
        return node;
    tl_node *source = converted(ir, tl_collective_source(node), head.type);
    return converted(ir, tl_ir_intern(ir, head, TL_LIST(tl_shape_tuple(node), source)), node->type);
}

void tl_adapt_collectives(tl_ir *ir, tl_graph *graph, const tl_target *target)
{
    adaptation a = {target->is_gpu && !target->strict, graph->strided_count > 0};
    graph->outputs = tl_sources(tl_ir_rewrite(ir, tl_ir_tuple(ir, graph->outputs),
                                              (tl_rewriter){.after = adapt, .state = &a}));
}
