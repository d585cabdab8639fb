#include "ir/core/origin.h"

#include "ir/core/walk.h"

#include <string.h>

const tl_origin *tl_new_origin(tl_ir *ir, const char *name, const char *kind)
{
    tl_origin *origin = TL_NEW(&ir->arena, tl_origin, 1);
    *origin = (tl_origin){tl_ir_name(ir, name), tl_ir_name(ir, kind)};
    return origin;
}

/* What tl_compute makes is better known by its fold. */
static const char *kind_of(const tl_node *tensor)
{
    const char *op = tensor->data ? tensor->data : "copy";
    bool is_fold = tensor->op == TL_IR_COMPUTE && tl_element_of(tensor)->op == TL_IR_PICK;
    const char *fold =
        is_fold ? tl_fold_combiner(tl_picked_fold(tl_element_of(tensor)))->data : NULL;
    return fold && strcmp(op, "compute") == 0 ? fold : op;
}

static bool is_incomplete(const tl_ir *ir, const tl_node *node)
{
    const tl_origin *own = tl_origin_of(ir, node);
    return tl_is_made(node) && !(own && own->kind);
}

void tl_complete_origins(tl_ir *ir, tl_node *root)
{
    tl_nodes order = tl_ir_postorder(ir, root, NULL, NULL);
    tl_map handed_down = {0};
    int first = 0; /* nothing before it needs a name, and in an imported model that is all */
    while (first < order.count && !is_incomplete(ir, order.at[first]))
        first++;
    for (int i = order.count - 1; i >= first; i--) {
        tl_node *node = order.at[i];
        const tl_origin *own = tl_origin_of(ir, node);
        const char *name = own ? own->name : tl_map_get(&handed_down, node);
        if (is_incomplete(ir, node))
            tl_map_put(&ir->arena, &ir->origins, node,
                       (void *)tl_new_origin(ir, name ? name : "", kind_of(node)));
        TL_EACH(source, name && *name ? tl_sources(node) : TL_NO_NODES)
            tl_map_put(&ir->arena, &handed_down, source, (void *)name);
    }
    tl_map_release(&ir->arena, &handed_down);
    TL_VEC_RELEASE(&ir->arena, &order);
}
