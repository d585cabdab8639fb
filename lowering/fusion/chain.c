/* Chains of contractions, such as attention: a product, something done to each of its rows, and a
 * second product that consumes those rows. The rows become tiles in the last kernel, so the matrix
 * between the two products is never stored, and the strategy works through it by blocks of rows. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/online_softmax.h"
#include "lowering/fusion/state.h"

enum { LONGEST_ROW = 1 << 16, FEWEST_ROWS = 12, LONGEST_CHAIN = 4, MANY_COLUMNS = 256 };

typedef struct chain {
    tl_fusion *fusion;
    tl_map group_of; /* from a stored tensor to its position among the groups */
    tl_node **computes;
    TL_VEC(int) joining; /* the groups in the chain at hand, first link first */
    bool rows_fit;
} chain;

tl_node *tl_fold_of_group(tl_fusion *f, int group, tl_node *compute)
{
    tl_node *fold = NULL;
    tl_nodes parts =
        f->groups.at[group]->has_contraction ? tl_kernel_parts(f, compute) : (tl_nodes){0};
    TL_EACH(part, TL_ITEMS(parts)) {
        if (part->op == TL_IR_FOLD && fold)
            return NULL;
        fold = part->op == TL_IR_FOLD ? part : fold;
    }
    return fold;
}

static tl_node *fold_of(const chain *c, int group)
{
    return tl_fold_of_group(c->fusion, group, c->computes[group]);
}

/* Constants are packed ahead of time, and are better read once for all rows than for each block. */
static bool reads_constants(const chain *c, tl_node *fold)
{
    tl_nodes parts = tl_kernel_parts(c->fusion, fold);
    TL_EACH(part, TL_ITEMS(parts)) {
        const tl_fusion_tensor *tensor = tl_map_get(&c->fusion->tensors, part);
        if (tensor && tensor->constant_elements >= 0)
            return true;
    }
    return false;
}

/* How a group has to read the link before it. */
typedef struct reading {
    int group;
    tl_node *rows;    /* the range that blocks of rows will divide */
    tl_node *columns; /* a range that must not choose the row, or NULL */
    tl_node *depth;   /* a folded range that every read must use, or NULL */
} reading;

/* The leading axes of a tensor, if just one group reads it, and always at the row that the group's
 * own ranges name. */
static bool is_read_by_rows(const chain *c, const tl_fusion_tensor *tensor, reading how,
                            tl_list *row)
{
    const tl_group *reader = c->fusion->groups.at[how.group];
    tl_list dims = tl_dims(tensor->node);
    if (tensor->output >= 0 || tensor->constant_elements >= 0 || tensor->feeds_update ||
        tensor->node->op == TL_IR_UPDATE || tensor->node->op == TL_IR_COLLECTIVE ||
        !tensor->sites.count || dims.count < 2)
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

static tl_node *replace_sum(tl_ir *ir, tl_node *node, void *state)
{
    (void)ir;
    const link *l = state;
    return node == l->old ? l->new : tl_is_tensor(node) ? node : NULL;
}

/* `element` of a group, with the chain that leads to it inside; NULL if it has none. */
static tl_node *absorb(chain *c, reading how, tl_node *element, tl_node *among, int links)
{
    tl_ir *ir = c->fusion->ir;
    tl_nodes parts = tl_kernel_parts(c->fusion, among);
    TL_EACH(part, links ? TL_ITEMS(parts) : TL_NO_NODES) {
        int source = tl_map_get_int(&c->group_of, part);
        tl_list row;
        if (source < 0 || !c->computes[source] ||
            !is_read_by_rows(c, c->fusion->groups.at[source]->result, how, &row))
            continue;
        const tl_group *writer = c->fusion->groups.at[source];
        tl_node *fold = fold_of(c, source), *value = tl_element_of(c->computes[source]);
        reading earlier = {source, writer->ranges.at[tl_list_find(row, how.rows)],
                           writer->ranges.at[row.count], NULL};
        /* Once its operands are inlined, a product may turn out to be the same along an axis. */
        if (fold && (reads_constants(c, fold) || !tl_depends_on(fold, earlier.rows) ||
                     !tl_depends_on(fold, earlier.columns)))
            continue;
        value = fold ? value : absorb(c, earlier, value, value, links - 1);
        if (!value)
            continue;
        tl_node *length = tl_dims(part).at[row.count];
        c->rows_fit &= tl_is_const(length) && length->arg <= LONGEST_ROW;
        TL_PUSH(&ir->arena, &c->joining, source);
        value = tl_ir_substitute(ir, value, (tl_list){writer->ranges.at, row.count}, row);
        link l = {part, tl_ir_compute(ir, NULL, tl_list_from(writer->ranges, row.count), value)};
        return tl_ir_rewrite(ir, element,
                             (tl_rewriter){.before = keep_stored, .after = read_tile, .state = &l});
    }
    return NULL;
}

static void join(chain *c, int group, tl_node *fold, tl_node *rows, tl_list columns)
{
    reading how = {group, rows, NULL, tl_bound_ranges(fold).at[0]};
    tl_ir *ir = c->fusion->ir;
    c->joining.count = 0;
    c->rows_fit = true;
    tl_node *sum = tl_ir_pick(ir, fold, 0),
            *chained = absorb(c, how, sum, tl_left(tl_fold_elements(fold).at[0]), LONGEST_CHAIN);
    tl_node *online =
        chained && chained->op == TL_IR_PICK
            ? tl_online_softmax(ir, tl_picked_fold(chained), rows, columns, c->fusion->target)
            : NULL;
    if (!online && !(chained && c->rows_fit && !c->fusion->target->is_gpu))
        return;
    link l = {sum, online ? online : chained};
    c->computes[group] =
        tl_ir_compute(ir, NULL, tl_bound_ranges(c->computes[group]),
                      tl_ir_rewrite(ir, tl_element_of(c->computes[group]),
                                    (tl_rewriter){.before = replace_sum, .state = &l}));
    while (c->joining.count) {
        int source = c->joining.at[--c->joining.count];
        const tl_group *writer = c->fusion->groups.at[source];
        for (int i = 0; i < writer->ops.count; i++)
            TL_PUSH(&ir->arena, &c->fusion->groups.at[group]->ops, writer->ops.at[i]);
        c->computes[source] = NULL;
    }
}

/* The rows must be many, and longer than the rows of the result that they turn into. Each block of
 * them packs the other operand again, which costs more than it saves if that is a layer's weights.
 */
static bool is_worth_chaining(tl_ir *ir, tl_node *rows, tl_node *depth, tl_list columns)
{
    double height = tl_estimate_volume(ir, TL_LIST(rows)), width = tl_estimate_volume(ir, columns);
    bool is_layer = tl_is_const(tl_extent_of(depth)) && width > MANY_COLUMNS && width > height;
    return height >= FEWEST_ROWS && tl_estimate_volume(ir, TL_LIST(depth)) >= width && !is_layer;
}

void tl_join_chains(tl_fusion *f, tl_node **computes)
{
    tl_ir *ir = f->ir;
    chain c = {.fusion = f, .computes = computes};
    for (int i = 0; i < f->groups.count; i++)
        tl_map_put_int(&ir->arena, &c.group_of, f->groups.at[i]->result->node, i);

    for (int i = 0; i < f->groups.count; i++) {
        tl_group *group = f->groups.at[i];
        tl_node *fold = computes[i] ? fold_of(&c, i) : NULL;
        tl_contraction match;
        if (!fold || tl_bound_ranges(fold).count != 1 || reads_constants(&c, fold) ||
            !tl_match_contraction(ir, group->ranges, tl_fold_elements(fold), &match))
            continue;
        tl_node *rows = match.only[0].at[match.only[0].count - 1];
        if (is_worth_chaining(ir, rows, tl_bound_ranges(fold).at[0], TL_ITEMS(match.only[1])))
            join(&c, i, fold, rows, TL_ITEMS(match.only[1]));
    }
}
