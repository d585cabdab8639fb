#include "lowering/fusion/state.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "lowering/analysis/contraction.h"

tl_scope tl_scope_of(const tl_fusion *f, tl_list nodes)
{
    tl_scope deepest = {.evaluations = 1};
    TL_EACH(node, nodes) {
        TL_EACH(range, node->free) {
            const tl_scope *scope = tl_map_get(&f->scopes, range);
            if (scope->depth > deepest.depth)
                deepest = *scope;
        }
    }
    return deepest;
}

static bool is_computed_here(tl_node *node, void *f)
{
    return !tl_map_get(&((tl_fusion *)f)->tensors, node);
}

tl_nodes tl_kernel_parts(tl_fusion *f, tl_node *node)
{
    return tl_ir_postorder(f->ir, node, is_computed_here, f);
}

tl_node *tl_keep_stored(tl_ir *ir, tl_node *node, void *f)
{
    (void)ir;
    return is_computed_here(node, f) ? NULL : node;
}

tl_node *tl_only_fold(tl_fusion *f, const tl_group *group)
{
    tl_node *fold = NULL;
    tl_nodes parts = group->body ? tl_kernel_parts(f, group->body) : (tl_nodes){0};
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_FOLD && fold)
            return NULL;
        fold = part->op == TL_IR_FOLD ? part : fold;
    }
    return fold;
}

tl_node *tl_fold_of_group(tl_fusion *f, const tl_group *group)
{
    return group->has_contraction ? tl_only_fold(f, group) : NULL;
}

tl_node *tl_product_of_group(tl_fusion *f, const tl_group *group)
{
    if (group->has_contraction || !f->target->is_gpu)
        return tl_fold_of_group(f, group);
    tl_node *fold = group->body && group->body->op == TL_IR_COMPUTE ? tl_only_fold(f, group) : NULL;
    return fold && tl_is_sum_of_products(tl_fold_combiner(fold), tl_fold_elements(fold)) ? fold
                                                                                         : NULL;
}

bool tl_reads_constants(tl_fusion *f, tl_node *value)
{
    tl_nodes parts = tl_kernel_parts(f, value);
    TL_EACH(part, TL_ITEMS(parts)) {
        const tl_fusion_tensor *tensor = tl_map_get(&f->tensors, part);
        if (tensor && tl_is_setup(tensor))
            return true;
    }
    return false;
}

void tl_repeat_group(tl_fusion *f, tl_group *later, const tl_group *earlier)
{
    for (int i = 0; i < earlier->ops.count; i++)
        TL_PUSH(&f->ir->arena, &later->ops, earlier->ops.at[i]);
    TL_EACH(part, TL_ITEMS(earlier->parts))
        TL_PUSH(&f->ir->arena, &later->parts, part);
    later->size += earlier->size;
}

void tl_absorb_group(tl_fusion *f, tl_group *later, tl_group *earlier)
{
    tl_repeat_group(f, later, earlier);
    earlier->body = NULL;
}

tl_nodes tl_update_sources(tl_ir *ir, tl_node *update)
{
    tl_node *own =
        tl_ir_tuple(ir, TL_LIST(tl_element_of(update), tl_update_position_tuple(update)));
    tl_nodes sources = {0}, parts = tl_ir_postorder(ir, own, tl_ir_outside_tensors, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        if (tl_is_tensor(part))
            TL_PUSH(&ir->arena, &sources, part);
    return sources;
}
