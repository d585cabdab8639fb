#include "lowering/analysis/estimate.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "support/integer.h"

/* An axis that a symbol lengthens is taken to be at least this long. */
enum { TYPICAL_AXIS = 64, LARGEST_GUESS = 1 << 16 };

static tl_node *typical_size(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    if (node->op != TL_IR_SYMBOL)
        return NULL;
    tl_node *guess = tl_map_get(&ir->typical_sizes, tl_ix_at_least(ir, node, 0));
    return tl_ix(ir, tl_max64(guess ? guess->arg : TL_TYPICAL_SYMBOL, node->lo));
}

static tl_node *least_size(tl_ir *ir, tl_node *node, void *state)
{
    (void)state;
    return node->op == TL_IR_SYMBOL ? tl_ix(ir, tl_max64(node->lo, 1)) : NULL;
}

static int64_t estimate_with(tl_ir *ir, tl_node *extent, tl_rewriter sizes)
{
    if (!tl_is_const(extent))
        extent = tl_ir_rewrite(ir, extent, sizes);
    return tl_max64(tl_min64(extent->hi, TL_INDEX_LIMIT), 1);
}

int64_t tl_estimate(tl_ir *ir, tl_node *extent)
{
    return estimate_with(ir, extent, (tl_rewriter){.before = typical_size});
}

int64_t tl_estimate_least(tl_ir *ir, tl_node *extent)
{
    return estimate_with(ir, extent, (tl_rewriter){.before = least_size});
}

/* With a state, symbols are large. */
static tl_node *typical_index(tl_ir *ir, tl_node *node, void *state)
{
    if (node->op == TL_IR_LANE)
        return tl_ix(ir, node->arg / 2);
    if (node->op == TL_IR_SYMBOL && state)
        return tl_ix(ir, LARGEST_GUESS);
    if (node->op != TL_IR_RANGE)
        return node->op == TL_IR_LOAD || node->op == TL_IR_READ ? node
                                                                : typical_size(ir, node, state);
    tl_node *extent = tl_ir_rewrite(ir, tl_extent_of(node),
                                    (tl_rewriter){.before = typical_index, .state = state});
    return tl_ix_div(ir, extent, tl_ix(ir, 2));
}

tl_node *tl_typical_value(tl_ir *ir, tl_node *value)
{
    return tl_ir_rewrite(ir, value, (tl_rewriter){.before = typical_index});
}

tl_node *tl_value_when_large(tl_ir *ir, tl_node *value)
{
    return tl_ir_rewrite(ir, value, (tl_rewriter){.before = typical_index, .state = ir});
}

/* The one symbol of an extent that grows with it without bound, or NULL. */
static tl_node *growing_with(tl_ir *ir, tl_node *extent)
{
    tl_node *symbol = NULL;
    tl_nodes parts = tl_ir_postorder(ir, extent, NULL, NULL);
    int symbols = 0;
    TL_EACH(part, TL_ITEMS(parts)) {
        symbols += part->op == TL_IR_SYMBOL;
        symbol = part->op == TL_IR_SYMBOL ? part : symbol;
    }
    TL_VEC_RELEASE(&ir->arena, &parts);
    if (symbols != 1)
        return NULL;
    tl_node *far = tl_ir_replace(ir, extent, TL_LIST(symbol), TL_LIST(tl_ix(ir, LARGEST_GUESS)));
    return far->lo >= TYPICAL_AXIS ? symbol : NULL;
}

void tl_guess_sizes(tl_ir *ir, tl_node *tensors)
{
    ir->typical_sizes = (tl_map){0};
    tl_nodes nodes = tl_ir_postorder(ir, tensors, NULL, NULL);
    TL_EACH(node, TL_ITEMS(nodes)) {
        TL_EACH(extent, tl_dims(node)) {
            while (!tl_is_const(extent) && tl_estimate(ir, extent) < TYPICAL_AXIS) {
                tl_node *symbol = growing_with(ir, extent);
                if (!symbol || tl_estimate(ir, symbol) >= LARGEST_GUESS)
                    break;
                tl_map_put(&ir->arena, &ir->typical_sizes, symbol,
                           tl_ix(ir, 2 * tl_estimate(ir, symbol)));
            }
        }
    }
    TL_VEC_RELEASE(&ir->arena, &nodes);
}

double tl_estimate_volume(tl_ir *ir, tl_list extents_or_ranges)
{
    double volume = 1;
    TL_EACH(item, extents_or_ranges)
        volume *= (double)tl_estimate(ir, item->op == TL_IR_RANGE ? tl_extent_of(item) : item);
    return volume;
}
