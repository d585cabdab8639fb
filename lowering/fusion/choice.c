/* Fusion's decisions. Any placement gives the right result, but the strategies count on what
 * tl_fuse promises about folds. */
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/estimate.h"
#include "lowering/fusion/state.h"

enum {
    VIEW_SITES = 16, /* stops views of views from multiplying */
    SHORTEST_RUN = 8,
    DECODING_STEPS = 3,
    DECODINGS = 3,
    PAIRINGS = 8,
    FEW_COMPONENTS = 4
};

static tl_scope scope_at(const tl_fusion *f, tl_site site)
{
    return tl_scope_of(f, TL_LIST(site.read));
}

static double budget(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    return f->target->costs->redundancy * tl_estimate_volume(f->ir, tl_dims(tensor->node));
}

/* A range, or one digit of a range that a split would take apart. */
static bool is_loop_or_digit(tl_ir *ir, const tl_node *atom)
{
    if (atom->op == TL_IR_RANGE || !atom->free.count)
        return true;
    if (atom->op != TL_IR_FLOORDIV && atom->op != TL_IR_FLOORMOD)
        return false;
    const tl_node *range = tl_dividend(atom);
    return range->op == TL_IR_RANGE && !tl_divisor(atom)->free.count &&
           tl_ix_exact_quotient(ir, tl_extent_of(range), tl_divisor(atom));
}

/* As in a pixel shuffle, where the results that lie together are too few to fill a vector. */
static bool is_short_last_digit(const tl_group *group, const tl_node *atom)
{
    return atom->op == TL_IR_FLOORMOD && tl_divisor(atom)->hi < SHORTEST_RUN &&
           tl_list_find(group->ranges, tl_dividend(atom)) == group->ranges.count - 1;
}

/* Whether a group's loops can serve as the contraction's own, which makes the group its epilogue.
 */
static bool walks_once_over(tl_ir *ir, tl_site site)
{
    TL_EACH(range, site.group->ranges)
        if (!tl_ix_is_fixed(range) && !tl_depends_on(site.read, range))
            return false;
    TL_EACH(index, tl_read_position(site.read)) {
        for (int i = 0; i < tl_ix_term_count(index); i++) {
            tl_node *term = tl_ix_term(index, i).term;
            TL_EACH(atom, tl_ix_atoms(&term))
                if (!is_loop_or_digit(ir, atom) || is_short_last_digit(site.group, atom))
                    return false;
        }
    }
    return true;
}

static bool is_at_own_position(tl_ir *ir, tl_site site)
{
    TL_EACH(index, tl_read_position(site.read))
        if (index->op != TL_IR_RANGE && !tl_is_const(index))
            return false;
    return walks_once_over(ir, site) &&
           tl_is_value(tl_ir_inside(ir, tl_read_tensor(site.read), tl_read_position(site.read)),
                       true);
}

/* As when attention's heads are merged. A chain needs a loop for each batch axis, and saves far
 * more than the copy that then does the merging. */
static bool merges_batch(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    tl_list ranges = tl_bound_ranges(tensor->node),
            position = tl_read_position(tensor->sites.at[0].read);
    tl_node *fold = tl_picked_fold(tl_element_of(tensor->node));
    /* A grouped convolution, say, or a sum of blocks. Neither ends a chain. */
    if (tl_bound_ranges(fold).count > 1 || tl_innermost_fold(f->ir, fold) != fold)
        return false;
    tl_contraction match;
    tl_match_contraction(f->ir, ranges, tl_fold_elements(fold), &match);
    TL_EACH(range, TL_ITEMS(match.batch)) {
        const tl_node *index = position.at[tl_list_find(ranges, range)];
        if (index->op == TL_IR_FLOORDIV || index->op == TL_IR_FLOORMOD)
            return true;
    }
    return false;
}

static bool keeps_order(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    tl_site site = tensor->sites.at[0];
    tl_list ranges = site.group->ranges, position = tl_read_position(site.read);
    return tensor->sites.count == 1 && !site.group->is_full && site.group->row_depth < 0 &&
           ranges.count &&
           tl_depends_on(position.at[position.count - 1], ranges.at[ranges.count - 1]) &&
           scope_at(f, site).evaluations <= budget(f, tensor);
}

static const tl_placement inlined = {.how = TL_PLACE_INLINE};

static tl_placement stored_because(const char *reason)
{
    return (tl_placement){.how = TL_PLACE_STORE, .reason = reason};
}

/* For a contraction with one reader, whose loops are free. */
static tl_placement place_contraction(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    tl_site site = tensor->sites.at[0];
    if (site.group->row_depth >= 0)
        return stored_because("it is a contraction, and its reader has another fold");
    if (!walks_once_over(f->ir, site))
        return stored_because(
            "it is a contraction, and its reader's loops cannot serve as its own");
    if (!tl_is_value(tl_ir_inside(f->ir, tensor->node, tl_read_position(site.read)), true))
        return stored_because("it is a contraction, and its reader pads it");
    if (merges_batch(f, tensor))
        return stored_because("it is a contraction, and its reader merges its batch axes");
    return inlined;
}

/* As in a vector times a matrix, where lanes should each take a result. */
static bool folds_across_memory(tl_ir *ir, const tl_node *compute)
{
    tl_node *fold = tl_picked_fold(tl_element_of(compute));
    tl_list ranges = tl_bound_ranges(compute), folded = tl_bound_ranges(fold);
    tl_nodes reads = tl_reads_in(ir, fold);
    TL_EACH(read, ranges.count ? TL_ITEMS(reads) : TL_NO_NODES) {
        tl_node *offset = tl_ix_flatten(ir, tl_dims(tl_read_tensor(read)), tl_read_position(read));
        tl_node *step = tl_ix_stride(ir, offset, folded.at[folded.count - 1]);
        if (tl_ix_stride(ir, offset, ranges.at[ranges.count - 1]) == tl_ix(ir, 1) && step &&
            step->lo >= SHORTEST_RUN)
            return true;
    }
    return false;
}

static tl_placement place_fold(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    tl_site site = tensor->sites.at[0];
    const tl_group *group = site.group;
    tl_scope scope = scope_at(f, site), innermost = tl_scope_of(f, group->ranges);
    bool first_fold = group->row_depth < 0;
    if (tensor->sites.count > 1)
        return stored_because("it is a fold that is read in several places");
    if (scope.evaluations > budget(f, tensor))
        return stored_because("it is a fold that its reader would repeat");
    if (scope.depth != scope.row_depth)
        return stored_because("it is a fold that is read inside another");
    if (group->is_full)
        return stored_because("it is a fold, and its reader's loops belong to a contraction");
    if (!first_fold && group->row_depth != scope.row_depth)
        return stored_because("it is a fold, and its reader has one over other rows");
    if (tensor->streams)
        return first_fold && is_at_own_position(f->ir, site)
                   ? inlined
                   : stored_because(
                         "it ends a chain, and its reader's loops cannot serve as its own");
    if (tl_is_contraction(f->ir, tensor->node))
        return place_contraction(f, tensor);

    if (scope.depth < innermost.depth && folds_across_memory(f->ir, tensor->node))
        return stored_because(
            "it is a fold down columns, and its reader would go column by column");

    /* Tasks divide a kernel by rows. With few rows, only a lone fold can be divided further. */
    if ((first_fold && scope.depth == innermost.depth) ||
        scope.evaluations >= (double)f->target->costs->busy_rows)
        return inlined;
    tl_list folded = tl_bound_ranges(tl_picked_fold(tl_element_of(tensor->node)));
    bool is_small = scope.evaluations * tl_estimate_volume(f->ir, folded) <=
                        (double)f->target->costs->serial_work &&
                    innermost.evaluations <= (double)f->target->costs->serial_work;
    return is_small ? inlined : stored_because("its rows are too few to keep the threads busy");
}

int tl_row_axes(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    tl_site first = tensor->sites.at[0];
    tl_list shared = tl_read_position(first.read), dims = tl_dims(tensor->node);
    for (int i = 1; i < tensor->sites.count; i++)
        for (int axis = 0; axis < shared.count; axis++)
            if (tl_read_position(tensor->sites.at[i].read).at[axis] != shared.at[axis])
                shared.count = axis;
    tl_scope scope = tl_scope_of(f, shared);
    tl_node *length = tl_ix_product(f->ir, tl_list_from(dims, shared.count));
    bool fits = tl_is_const(length) &&
                length->arg <= f->target->costs->row_bytes / tl_type_bytes(tensor->node->type);
    bool is_row = scope.depth == scope.row_depth && scope.row_depth == first.group->row_depth &&
                  scope.depth < tl_scope_of(f, first.group->ranges).depth;
    return fits && is_row && scope.evaluations * (double)length->arg <= budget(f, tensor)
               ? shared.count
               : -1;
}

/* How many results of a reader's fold share each element: see lowering/strategy/cpu/rows.c. */
static double folds_abreast(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    const tl_group *group = tensor->sites.at[0].group;
    const tl_node *last = group->ranges.count ? group->ranges.at[group->ranges.count - 1] : NULL;
    if (f->target->is_gpu || !last || last->hi >= FEW_COMPONENTS || group->is_full)
        return 1;
    for (int i = 0; i < tensor->sites.count; i++) {
        tl_site site = tensor->sites.at[i];
        tl_scope scope = scope_at(f, site);
        if (site.group != group || scope.depth == scope.row_depth || tl_depends_on(site.read, last))
            return 1;
    }
    return (double)last->hi + 1;
}

/* A cheap map of one tensor that is in memory anyway: to read that costs no more than to read the
 * map. */
static bool is_cheaper_again(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    const tl_costs *costs = f->target->costs;
    bool is_cheaper = tensor->wide_reads == 1 && tensor->cost <= costs->recomputed_work &&
                      tensor->sites.count <= costs->recomputed_passes;
    for (int i = 0; is_cheaper && i < tensor->sites.count; i++)
        is_cheaper = scope_at(f, tensor->sites.at[i]).evaluations <= budget(f, tensor);
    tl_nodes reads = is_cheaper ? tl_reads_in(f->ir, tl_element_of(tensor->node)) : (tl_nodes){0};
    TL_EACH(read, TL_ITEMS(reads)) {
        const tl_fusion_tensor *source = tl_map_get(&f->tensors, tl_read_tensor(read));
        is_cheaper &= source->is_in_memory || tl_estimate_volume(f->ir, tl_dims(source->node)) <
                                                  tl_estimate_volume(f->ir, tl_dims(tensor->node));
    }
    return is_cheaper;
}

static tl_placement place_map(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    double evaluations = 0;
    bool by_rows = tensor->sites.count <= f->target->costs->recomputed_passes;
    for (int i = 0; i < tensor->sites.count; i++) {
        tl_site site = tensor->sites.at[i];
        evaluations += scope_at(f, site).evaluations;
        by_rows &= site.group == tensor->sites.at[0].group &&
                   scope_at(f, site).evaluations <= budget(f, tensor);
    }
    if (evaluations <= budget(f, tensor) * folds_abreast(f, tensor))
        return inlined;
    /* A step or two are worth repeating from sources that take far less room: bytes, or the two
     * lists behind a table of differences. */
    double repeats = tensor->decoding > 1 && tensor->decoding <= DECODING_STEPS       ? DECODINGS
                     : tensor->is_pairwise && tensor->cost == 1 && !f->target->is_gpu ? PAIRINGS
                                                                                      : 0;
    if (evaluations <= repeats * budget(f, tensor))
        return inlined;
    if (!by_rows)
        return is_cheaper_again(f, tensor)
                   ? inlined
                   : stored_because("its readers would compute each element several times");
    bool worth_keeping = tensor->cost > f->target->costs->recomputed_work || tensor->wide_reads > 1;
    int axes = worth_keeping ? tl_row_axes(f, tensor) : -1;
    return axes < 0 ? inlined : (tl_placement){.how = TL_PLACE_ROW, .shared_axes = axes};
}

/* Rounding costs nothing, but tensor cores are fed fastest from memory that is narrow already. */
static bool narrows_for_tensor_cores(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    const tl_node *element = tl_element_of(tensor->node);
    if (!f->target->is_gpu || element->op != TL_IR_CAST || !tl_is_half(element->type) ||
        tl_operand(element)->type != TL_F32)
        return false;
    for (int i = 0; i < tensor->sites.count; i++)
        if (tensor->sites.at[i].group->has_contraction &&
            scope_at(f, tensor->sites.at[i]).evaluations > budget(f, tensor))
            return true;
    return false;
}

/* Whether a view's lanes would gather: by positions in data, or as in a pixel shuffle. */
static bool gathers(tl_ir *ir, const tl_node *view)
{
    tl_list ranges = tl_bound_ranges(view);
    tl_nodes reads = tl_reads_in(ir, tl_element_of(view));
    TL_EACH(read, ranges.count ? TL_ITEMS(reads) : TL_NO_NODES) {
        tl_node *offset = tl_ix_flatten(ir, tl_dims(tl_read_tensor(read)), tl_read_position(read));
        if (!tl_ix_stride(ir, offset, ranges.at[ranges.count - 1]))
            return true;
    }
    return false;
}

/* A contraction packs an operand once, unless it reads that through a window. */
static bool is_read_over_and_over(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    for (int i = 0; i < tensor->sites.count; i++) {
        tl_site site = tensor->sites.at[i];
        const tl_node *last = site.read->src[site.read->count - 1];
        bool is_packed =
            site.group->has_contraction && (last->op != TL_IR_SUM || last->free.count < 2);
        if (!is_packed && scope_at(f, site).evaluations > budget(f, tensor))
            return true;
    }
    return false;
}

/* Its pieces then cost nothing to join, and the contraction reads it in place. */
static bool joins_layers_for_contraction(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    tl_nodes reads = tl_reads_in(f->ir, tl_element_of(tensor->node));
    TL_EACH(read, TL_ITEMS(reads))
        if (!((tl_fusion_tensor *)tl_map_get(&f->tensors, tl_read_tensor(read)))->follows_fold)
            return false;
    tl_site site = tensor->sites.at[0];
    return site.group->has_contraction && scope_at(f, site).evaluations > budget(f, tensor);
}

tl_placement tl_choose_placement(const tl_fusion *f, const tl_fusion_tensor *tensor)
{
    bool is_fold = tl_element_of(tensor->node)->op == TL_IR_PICK, read_in_runs = false;
    if (tensor->output >= 0)
        return stored_because("it is an output");
    if (tensor->feeds_update)
        return stored_because("a scan, a scatter, a top-k or a collective reads it");
    if (tensor->sites.count > VIEW_SITES)
        return stored_because("it is read in too many places");
    if (tl_must_store(tensor->node) ||
        (tensor->node->kind == TL_HINT_KEEP_ORDER && !keeps_order(f, tensor)))
        return stored_because("a convolution needs it in this layout");
    for (int i = 0; i < tensor->sites.count; i++) {
        const tl_group *group = tensor->sites.at[i].group;
        if (group->size + tensor->size * tensor->sites.count > TL_GROUP_NODES)
            return stored_because("its reader's kernel would grow too large");
        read_in_runs |= !tl_is_setup(group->result);
    }

    if (tensor->is_recomputed)
        return is_fold ? stored_because("a reader cannot compute it block by block") : inlined;
    int pieces = tl_find_pieces(f, tensor).count;
    if (pieces > f->target->costs->masked_pieces)
        return stored_because("it is a concatenation of many pieces");
    if (pieces && !f->target->is_gpu && joins_layers_for_contraction(f, tensor))
        return stored_because("it is a concatenation that a contraction would pack");
    if (!tensor->cost && !f->target->is_gpu && !tl_is_setup(tensor) &&
        is_read_over_and_over(f, tensor) && gathers(f->ir, tensor->node))
        return stored_because("its readers would gather each element many times");
    if (tensor->cost == 0 && !narrows_for_tensor_cores(f, tensor))
        return inlined;
    /* Constants are folded, unless that would blow up a broadcast. */
    if (read_in_runs && tl_is_setup(tensor) &&
        (is_fold ||
         tl_estimate_volume(f->ir, tl_dims(tensor->node)) <= 2 * tensor->largest_constant))
        return stored_because("it follows from constants alone, and is computed once");
    return is_fold ? place_fold(f, tensor) : place_map(f, tensor);
}
