#include "lowering/graph/histogram.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/graph/outline.h"
#include "support/integer.h"

/* A table must be filled and folded, which takes this many elements for each entry to repay. */
enum { ELEMENTS_PER_ENTRY = 8, LARGEST_TABLE = 1 << 16 };

static bool reads_self(tl_ir *ir, tl_node *value)
{
    tl_nodes reads = tl_reads_in(ir, value);
    TL_EACH(read, TL_ITEMS(reads))
        if (tl_read_tensor(read)->op == TL_IR_SELF)
            return true;
    return false;
}

/* The combiner by which an update merges something into the entry that it writes; or NULL. */
static tl_node *combiner_of(tl_ir *ir, const tl_node *update)
{
    tl_node *element = tl_element_of(update);
    tl_reducer reducer = element->op == TL_IR_ADD   ? TL_SUM
                         : element->op == TL_IR_MAX ? TL_MAX
                                                    : TL_MIN;
    if ((element->op != TL_IR_ADD && element->op != TL_IR_MAX && element->op != TL_IR_MIN) ||
        tl_left(element) != tl_ir_read(ir, tl_ir_self(ir, update), tl_update_position(update)) ||
        reads_self(ir, tl_right(element)) || reads_self(ir, tl_update_position_tuple(update)))
        return NULL;
    return tl_ir_reducer(ir, reducer, element->type);
}

/* NULL if one table is enough, or if the first range has a slice to itself anyway. */
static tl_node *count_tables(tl_ir *ir, const tl_node *update, const tl_costs *costs)
{
    tl_list ranges = tl_bound_ranges(update);
    tl_node *entries = tl_ix_product(ir, tl_dims(update));
    if (!ranges.count || entries->hi > LARGEST_TABLE ||
        tl_list_find(tl_update_position(update), ranges.at[0]) >= 0)
        return NULL;
    int64_t chunk = tl_max64(ELEMENTS_PER_ENTRY * entries->hi, costs->serial_chunk);
    tl_node *count = tl_ix_div(ir, tl_ix_product(ir, tl_ir_extents(ir, ranges)), tl_ix(ir, chunk));
    count = tl_ix_min(ir, tl_ix_min(ir, count, tl_extent_of(ranges.at[0])),
                      tl_ix(ir, costs->private_tables));
    return count->hi > 1 ? tl_ix_max(ir, count, tl_ix(ir, 1)) : NULL;
}

static tl_node *privatize(tl_ir *ir, tl_node *node, void *state)
{
    const tl_target *target = state;
    tl_node *combiner = node->op == TL_IR_UPDATE ? combiner_of(ir, node) : NULL;
    tl_node *count = combiner ? count_tables(ir, node, target->costs) : NULL;
    if (!count || (target->strict && tl_is_float(node->type)))
        return node;
    tl_node *identity = tl_element_of(node)->op == TL_IR_ADD ? tl_ir_float(ir, node->type, -0.0)
                                                             : tl_identities(combiner).at[0];
    tl_list dims = tl_ir_concat(ir, TL_LIST(count), tl_dims(node));
    tl_node *empty = tl_ir_compute(ir, node->data, tl_ir_ranges(ir, dims), identity);

    tl_node *whole = tl_bound_ranges(node).at[0], *chunk = tl_ir_range(ir, "c", count);
    tl_node *own = tl_ir_range(ir, "i", tl_ix_div_up(ir, tl_extent_of(whole), count));
    tl_node *i = tl_ix_add(ir, tl_ix_mul(ir, chunk, tl_extent_of(own)), own);
    tl_node *parts = tl_ir_tuple(
        ir, tl_ir_concat(ir, TL_LIST(tl_right(tl_element_of(node))), tl_update_position(node)));
    parts = tl_ir_substitute(ir, parts, TL_LIST(whole), TL_LIST(i));
    tl_list position = tl_ir_concat(ir, TL_LIST(chunk), tl_list_from(tl_sources(parts), 1));
    tl_node *value =
        tl_ir_select(ir, tl_ix_lt(ir, i, tl_extent_of(whole)), parts->src[0], identity);
    tl_node *old = tl_ir_read(ir, tl_ir_self(ir, empty), position);
    tl_node *tables =
        tl_ir_update(ir, node->data, empty,
                     tl_ir_concat(ir, TL_LIST(chunk, own), tl_list_from(tl_bound_ranges(node), 1)),
                     position, tl_ir_combine(ir, combiner, TL_LIST(old), TL_LIST(value)).at[0]);

    tl_list at = tl_ir_ranges(ir, dims), entry = tl_list_from(at, 1);
    tl_node *fold =
        tl_ir_fold(ir, combiner, TL_LIST(at.at[0]), TL_LIST(tl_ir_read(ir, tables, at)));
    tl_node *total = tl_outline(ir, node->data, entry, tl_ir_pick(ir, fold, 0));
    tl_node *start = tl_ir_read(ir, tl_update_start(node), entry);
    return tl_ir_compute(ir, node->data, entry,
                         tl_ir_combine(ir, combiner, TL_LIST(start), TL_LIST(total)).at[0]);
}

tl_node *tl_privatize_scatters(tl_ir *ir, tl_node *tensors, const tl_target *target)
{
    return tl_ir_rewrite(ir, tensors, (tl_rewriter){.after = privatize, .state = (void *)target});
}
