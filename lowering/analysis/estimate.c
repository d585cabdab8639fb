#include "lowering/analysis/estimate.h"

#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "support/integer.h"

/* An axis that a symbol lengthens is taken to be at least this long. */
enum { TYPICAL_AXIS = 64, LARGEST_GUESS = 1 << 16 };

/* An index with each symbol at its typical size, but within these bounds, and each loop halfway. */
typedef struct guess {
    tl_ir *ir;
    tl_node *value;
    int64_t least, most;
    bool keeps_ranges;
} guess;

static tl_node *guess_leaf(tl_ir *ir, tl_node *node, void *state)
{
    const guess *g = state;
    if (node->op == TL_IR_SYMBOL) {
        tl_node *typical = tl_map_get(&ir->typical_sizes, tl_ix_at_least(ir, node, 0));
        int64_t size = tl_max64(typical ? typical->arg : TL_TYPICAL_SYMBOL, g->least);
        return tl_ix(ir, tl_max64(tl_min64(size, g->most), node->lo));
    }
    if (g->keeps_ranges)
        return NULL;
    if (node->op == TL_IR_LANE)
        return tl_ix(ir, node->arg / 2);
    if (node->op != TL_IR_RANGE)
        return node->op == TL_IR_LOAD || node->op == TL_IR_READ ? node : NULL;
    tl_node *extent =
        tl_ir_rewrite(ir, tl_extent_of(node), (tl_rewriter){.before = guess_leaf, .state = state});
    return tl_ix_div(ir, extent, tl_ix(ir, 2));
}

static void try_guess(void *state)
{
    guess *g = state;
    g->value = tl_ir_rewrite(g->ir, g->value, (tl_rewriter){.before = guess_leaf, .state = g});
}

/* Many symbols cannot all be large at once, so the guesses shrink until their product fits. */
static tl_node *guessed(guess g)
{
    while (!tl_is_const(g.value)) {
        tl_status status = tl_protect(&g.ir->arena, try_guess, &g);
        if (status != TL_ERR_SHAPE || g.most == 1) {
            tl_raise_if(&g.ir->arena, status);
            break;
        }
        g.most = tl_max64(g.most / 4, 1);
    }
    return g.value;
}

static int64_t estimate_up_to(tl_ir *ir, tl_node *extent, int64_t most)
{
    extent = guessed((guess){ir, extent, 1, most, .keeps_ranges = true});
    return tl_max64(tl_min64(extent->hi, TL_INDEX_LIMIT), 1);
}

int64_t tl_estimate(tl_ir *ir, tl_node *extent)
{
    return estimate_up_to(ir, extent, LARGEST_GUESS);
}

int64_t tl_estimate_least(tl_ir *ir, tl_node *extent)
{
    return estimate_up_to(ir, extent, 1);
}

tl_node *tl_typical_value(tl_ir *ir, tl_node *value)
{
    return guessed((guess){ir, value, 1, .most = LARGEST_GUESS});
}

tl_node *tl_value_when_large(tl_ir *ir, tl_node *value)
{
    return guessed((guess){ir, value, LARGEST_GUESS, .most = LARGEST_GUESS});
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
