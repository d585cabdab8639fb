#include "frontend/dsl/block.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "support/integer.h"

typedef TL_VEC(tl_node **) places;

int64_t tl_last_computed_symbol(tl_ir *ir, tl_node *extent)
{
    int64_t last = 0;
    tl_nodes parts = tl_ir_postorder(ir, extent, NULL, NULL);
    TL_EACH(part, TL_ITEMS(parts))
        last = tl_max64(last, tl_is_computed_symbol(part) ? part->arg : 0);
    TL_VEC_RELEASE(&ir->arena, &parts);
    return last;
}

static void add_places(tl_ir *ir, places *all, tl_nodes nodes)
{
    for (int i = 0; i < nodes.count; i++)
        TL_PUSH(&ir->arena, all, &nodes.at[i]);
}

static places places_of_roots(tl_ir *ir, const tl_block *block)
{
    places all = {0};
    add_places(ir, &all, block->results);
    for (int i = 0; i < block->checks.count; i++)
        TL_PUSH(&ir->arena, &all, &block->checks.at[i].fault);
    for (int i = 0; i < block->controls.count; i++) {
        tl_control *control = block->controls.at[i];
        TL_PUSH(&ir->arena, &all, &control->operand);
        add_places(ir, &all, control->initial);
        for (int k = 0; k < tl_body_count(control); k++)
            add_places(ir, &all, control->bodies[k].arguments);
    }
    return all;
}

tl_node *tl_block_roots(tl_ir *ir, const tl_block *block)
{
    places all = places_of_roots(ir, block);
    tl_nodes roots = {0};
    for (int i = 0; i < all.count; i++)
        TL_PUSH(&ir->arena, &roots, *all.at[i]);
    return tl_ir_tuple(ir, TL_ITEMS(roots));
}

void tl_set_block_roots(tl_ir *ir, const tl_block *block, const tl_node *roots)
{
    places all = places_of_roots(ir, block);
    for (int i = 0; i < all.count; i++)
        *all.at[i] = roots->src[i];
}
