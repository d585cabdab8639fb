/* Chains of contractions, such as attention: a product, something done to each of its rows, and a
 * second product that consumes those rows. The rows become tiles in the last kernel, so the matrix
 * between the two products is never stored, and the strategy works through it by blocks of rows. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/state.h"

enum {
    LONGEST_ROW = 1 << 16,
    FEWEST_ROWS = 12,
    LONGEST_CHAIN = 4,
    MANY_COLUMNS = 256,
    LONG_CACHE = 128
};

typedef struct chain {
    tl_fusion *fusion;
    TL_VEC(tl_group *) joining; /* first link first */
    bool rows_fit;
} chain;

/* How a group has to read the link before it. */
typedef struct reading {
    const tl_group *group;
    tl_node *rows;    /* the range that blocks of rows will divide */
    tl_node *columns; /* a range that must not choose the row, or NULL */
    tl_node *depth;   /* a folded range that every read must use, or NULL */
} reading;

/* The leading axes of a tensor, if just one group reads it, and always at the row that the group's
 * own ranges name. */
static bool is_read_by_rows(const tl_fusion_tensor *tensor, reading how, tl_list *row)
{
    const tl_group *reader = how.group;
    tl_list dims = tl_dims(tensor->node);
    if (!tl_is_intermediate(tensor) || !tensor->sites.count || dims.count < 2)
        return false;
    *row = (tl_list){tl_read_position(tensor->sites.at[0].read).at, dims.count - 1};
    for (int axis = 0; axis < row->count; axis++) {
        tl_node *index = row->at[axis];
        bool is_range = tl_list_find(reader->ranges, index) >= 0 &&
                        tl_extent_of(index) == dims.at[axis] && tl_list_find(*row, index) == axis;
        if (!is_range && !(tl_is_value(index, 0) && tl_is_value(dims.at[axis], 1)))
            return false;
        for (int i = 0; i < tensor->sites.count; i++)
            if (tensor->sites.at[i].group != reader ||
                tl_read_position(tensor->sites.at[i].read).at[axis] != index)
                return false;
    }
    for (int i = 0; how.depth && i < tensor->sites.count; i++)
        if (!tl_depends_on(tensor->sites.at[i].read, how.depth))
            return false;
    return tl_list_find(*row, how.rows) >= 0 && tl_list_find(*row, how.columns) < 0;
}

typedef struct link {
    tl_node *old, *new;
} link;

/* Of tensors, only the group's own tiles have free ranges. */
static tl_node *keep_stored(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir, (void)state;
    return tl_is_tensor(node) && !node->free.count ? node : NULL;
}

/* On the way up, since the column may itself come from a read of the row. */
static tl_node *read_tile(tl_ir *ir, tl_node *node, void *state)
{
    const link *l = state;
    if (node->op != TL_IR_READ || tl_read_tensor(node) != l->old)
        return node;
    return tl_ir_read(ir, l->new, TL_LIST(node->src[node->count - 1]));
}

/* `element` of a group, with the chain that leads to it inside; NULL if it has none. */
static tl_node *absorb(chain *c, reading how, tl_node *element, tl_node *among, int links)
{
    tl_ir *ir = c->fusion->ir;
    tl_nodes parts = tl_kernel_parts(c->fusion, among);
    TL_EACH(part, links ? TL_ITEMS(parts) : TL_NO_NODES) {
        const tl_fusion_tensor *source = tl_map_get(&c->fusion->tensors, part);
        tl_group *writer = source ? source->writer : NULL;
        tl_list row;
        if (!writer || !writer->body || !is_read_by_rows(source, how, &row))
            continue;
        tl_node *fold = tl_fold_of_group(c->fusion, writer), *value = tl_element_of(writer->body);
        reading earlier = {writer, writer->ranges.at[tl_list_find(row, how.rows)],
                           writer->ranges.at[row.count], NULL};
        /* Once its operands are inlined, a product may turn out to be the same along an axis. */
        if (fold && (tl_reads_constants(c->fusion, fold) || !tl_depends_on(fold, earlier.rows) ||
                     !tl_depends_on(fold, earlier.columns)))
            continue;
        value = fold ? value : absorb(c, earlier, value, value, links - 1);
        if (!value)
            continue;
        tl_node *length = tl_dims(part).at[row.count];
        c->rows_fit &= tl_is_const(length) && length->arg <= LONGEST_ROW;
        TL_PUSH(&ir->arena, &c->joining, writer);
        value = tl_ir_substitute(ir, value, (tl_list){writer->ranges.at, row.count}, row);
        link l = {part, tl_ir_compute(ir, NULL, tl_list_from(writer->ranges, row.count), value)};
        return tl_ir_rewrite(ir, element,
                             (tl_rewriter){.before = keep_stored, .after = read_tile, .state = &l});
    }
    return NULL;
}

/* With a whole row of each link at a time. */
static void join_rows(tl_fusion *f, tl_group *group, tl_node *fold, tl_node *rows)
{
    tl_ir *ir = f->ir;
    chain c = {f, .rows_fit = true};
    reading how = {group, rows, NULL, tl_bound_ranges(fold).at[0]};
    tl_node *sum = tl_ir_pick(ir, fold, 0),
            *chained = absorb(&c, how, sum, tl_left(tl_fold_elements(fold).at[0]), LONGEST_CHAIN);
    if (!chained || !c.rows_fit)
        return;
    group->body = tl_ir_compute(ir, NULL, group->ranges,
                                tl_ir_replace_value(ir, tl_element_of(group->body), sum, chained));
    while (c.joining.count)
        tl_absorb_group(f, group, c.joining.at[--c.joining.count]);
}

/* The rows must be many, and may be longer than the rows of the result that they turn into. Each
 * block of them packs the other operand again, which costs more than it saves if that is a layer's
 * weights.
 */
static bool is_worth_chaining(tl_ir *ir, tl_node *rows, tl_node *depth, tl_list columns)
{
    double height = tl_estimate_volume(ir, TL_LIST(rows)), width = tl_estimate_volume(ir, columns);
    bool is_layer = tl_is_const(tl_extent_of(depth)) && width > MANY_COLUMNS && width > height;
    return height >= FEWEST_ROWS && (double)tl_extent_of(depth)->hi >= width && !is_layer;
}

static void join(tl_fusion *f, tl_group *group)
{
    tl_node *fold = tl_fold_of_group(f, group);
    tl_contraction match;
    /* Constants are packed ahead of time, and are better read once for all rows than for each
     * block. */
    if (!fold || tl_bound_ranges(fold).count != 1 || tl_reads_constants(f, fold) ||
        !tl_match_contraction(f->ir, group->ranges, tl_fold_elements(fold), &match))
        return;
    tl_node *rows[2];
    bool is_worth[2];
    for (int side = 0; side < 2; side++) {
        tl_list columns = TL_ITEMS(match.only[!side]);
        rows[side] = match.only[side].at[match.only[side].count - 1];
        is_worth[side] = is_worth_chaining(f->ir, rows[side], tl_bound_ranges(fold).at[0], columns);
        if (is_worth[side] && tl_join_attention(f, group, side, rows[side], columns))
            return;
    }
    if (is_worth[0] && !f->target->is_gpu)
        join_rows(f, group, fold, rows[0]);
}

/* A few queries over a long cache, whose keys a GPU's strategy splits among its blocks. */
static void join_decoding(tl_fusion *f, tl_group *group)
{
    tl_node *fold = tl_product_of_group(f, group);
    if (!fold || tl_bound_ranges(fold).count != 1 || tl_reads_constants(f, fold) ||
        tl_extent_of(tl_bound_ranges(fold).at[0])->hi < LONG_CACHE)
        return;
    tl_contraction match;
    tl_match_contraction(f->ir, group->ranges, tl_fold_elements(fold), &match);
    for (int side = 0; side < 2; side++) {
        tl_list rows = TL_ITEMS(match.only[side]), columns = TL_ITEMS(match.only[!side]);
        tl_node *row = rows.count ? rows.at[rows.count - 1] : NULL;
        if (columns.count && (!row || tl_estimate_volume(f->ir, TL_LIST(row)) < FEWEST_ROWS) &&
            tl_join_attention(f, group, side, row, columns))
            return;
    }
}

void tl_join_chains(tl_fusion *f)
{
    for (int i = 0; i < f->groups.count; i++) {
        join(f, f->groups.at[i]);
        if (f->target->is_gpu)
            join_decoding(f, f->groups.at[i]);
    }
}
