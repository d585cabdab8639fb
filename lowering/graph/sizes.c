#include "lowering/graph/sizes.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"

enum { LARGEST_LEAST = 1 << 16 };

static bool is_empty_below(tl_ir *ir, tl_node *extent, tl_node *symbol, int size)
{
    tl_node *smaller = tl_ir_range(ir, "size", tl_ix(ir, size));
    return tl_ir_replace(ir, extent, TL_LIST(symbol), TL_LIST(smaller))->hi <= 0;
}

/* Raises `least` to the size below which an extent is sure to be empty. */
static int least_size(tl_ir *ir, tl_node *extent, tl_node *symbol, int least)
{
    int step = 1;
    while (step < LARGEST_LEAST && is_empty_below(ir, extent, symbol, least + step))
        step *= 2;
    for (step /= 2; step; step /= 2)
        least += is_empty_below(ir, extent, symbol, least + step) ? step : 0;
    return least;
}

void tl_assume_some_work(tl_ir *ir, tl_kernel *kernel)
{
    tl_list extents = tl_ir_extents(ir, tl_bound_ranges(kernel->body));
    tl_nodes parts = tl_ir_postorder(ir, tl_ir_tuple(ir, extents), NULL, NULL), from = {0},
             to = {0};
    TL_EACH(symbol, TL_ITEMS(parts)) {
        int least = 0;
        TL_EACH(extent, symbol->op == TL_IR_SYMBOL ? extents : TL_NO_NODES)
            least = least_size(ir, extent, symbol, least);
        if (!least || least <= symbol->lo)
            continue;
        TL_PUSH(&ir->arena, &from, symbol);
        TL_PUSH(&ir->arena, &to, tl_ix_at_least(ir, symbol, least));
        kernel->applies = tl_ix_min(ir, kernel->applies ? kernel->applies : tl_ix(ir, 1),
                                    tl_ix_div(ir, symbol, tl_ix(ir, least)));
    }
    if (!from.count)
        return;
    tl_node *all = tl_ir_tuple(ir, tl_ir_concat(ir, TL_LIST(kernel->body), kernel->parameters));
    tl_list narrowed = tl_sources(tl_ir_replace(ir, all, TL_ITEMS(from), TL_ITEMS(to)));
    kernel->body = narrowed.at[0];
    kernel->parameters = tl_list_from(narrowed, 1);
}

static tl_node *forget_least(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    return node->op == TL_IR_SYMBOL ? tl_ix_at_least(ir, node, 0) : NULL;
}

tl_node *tl_extent_outside_kernel(tl_ir *ir, tl_node *extent)
{
    return tl_ix_max(ir, tl_ir_rewrite(ir, extent, (tl_rewriter){.before = forget_least}),
                     tl_ix(ir, 0));
}
