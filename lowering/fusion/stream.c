/* A fold over a matrix that is not stored computes it a block at a time, as a chain does.
 *
 *     s[i, j] = sum(e) q[i, e] * k[j, e]            y[i, d] = sum(block)
 *     y[i, d] = sum(j) f(s[i, j]) * v[j, d]    =>     s[j] = sum(e) q[i, e] * k[512*block + j, e]
 *                                                     w[j] = f(s[j])
 *                                                     sum(j) w[j] * v[512*block + j, d]          */
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/fusion/blocks.h"
#include "lowering/fusion/state.h"
#include "lowering/shorthand.h"

static tl_fusion_tensor *stored_read_by(const tl_fusion *f, const tl_node *node)
{
    return node->op == TL_IR_READ ? tl_map_get(&f->tensors, tl_read_tensor(node)) : NULL;
}

static tl_nodes reads_of_matrices(tl_fusion *f, tl_node *value)
{
    tl_nodes reads = {0}, parts = tl_kernel_parts(f, value);
    TL_EACH(part, TL_ITEMS(parts)) {
        const tl_fusion_tensor *source = stored_read_by(f, part);
        if (source && source->is_recomputed && tl_is_intermediate(source) &&
            tl_fold_of_group(f, source->writer))
            TL_PUSH(&f->ir->arena, &reads, part);
    }
    return reads;
}

/* The element that is read, whose fold has a range of its own. */
static tl_node *recomputed(tl_fusion *f, const tl_node *read)
{
    tl_ir *ir = f->ir;
    const tl_group *writer = stored_read_by(f, read)->writer;
    tl_node *fold = tl_fold_of_group(f, writer), *old = tl_bound_ranges(fold).at[0];
    tl_node *own = tl_ir_range(ir, old->data, tl_extent_of(old));
    tl_node *elements = tl_ir_substitute(ir, tl_fold_elements_tuple(fold),
                                         tl_ir_concat(ir, writer->ranges, TL_LIST(old)),
                                         tl_ir_concat(ir, tl_read_position(read), TL_LIST(own)));
    return tl_ir_pick(
        ir, tl_ir_fold(ir, tl_fold_combiner(fold), TL_LIST(own), tl_sources(elements)), 0);
}

/* The group's range along the rows of a contraction whose columns are k; or NULL. */
static tl_node *rows_of(tl_ir *ir, const tl_group *group, tl_node *element, tl_node *k)
{
    tl_contraction match;
    if (element->op != TL_IR_PICK ||
        !tl_match_contraction(ir, tl_ir_concat(ir, group->ranges, TL_LIST(k)),
                              tl_fold_elements(tl_picked_fold(element)), &match))
        return NULL;
    for (int side = 0; side < 2; side++)
        if (match.only[side].at[match.only[side].count - 1] == k)
            return match.only[!side].at[match.only[!side].count - 1];
    return NULL;
}

/* A condition without which a term is the identity of its fold; or NULL. */
static tl_node *needed_if(tl_ir *ir, tl_node *term, const tl_node *combiner)
{
    tl_node *identity = tl_identities(combiner).at[0];
    bool sums = combiner == tl_ir_reducer(ir, TL_SUM, identity->type);
    tl_nodes factors = {0};
    TL_PUSH(&ir->arena, &factors, term);
    for (int i = 0; i < factors.count && i < TL_MAX_RANK; i++) {
        tl_node *factor = factors.at[i];
        if (factor->op == TL_IR_SELECT && tl_if_false(factor) == identity)
            return tl_condition_of(factor);
        TL_EACH(source, sums && factor->op == TL_IR_MUL ? tl_sources(factor) : TL_NO_NODES)
            TL_PUSH(&ir->arena, &factors, source);
    }
    return NULL;
}

/* The ranges along which the matrices stay the same. */
static tl_list columns_of(tl_ir *ir, const tl_group *group, const tl_node *term, tl_list reads)
{
    tl_nodes columns = {0};
    TL_EACH(range, group->ranges)
        if (tl_depends_on(term, range) && !tl_depends_on(tl_ir_tuple(ir, reads), range))
            TL_PUSH(&ir->arena, &columns, range);
    return TL_ITEMS(columns);
}

/* An operand that all columns share is computed once for them. A chain has it on the left. */
static tl_node *with_weights_in_tile(tl_ir *ir, tl_node *term, tl_list columns, tl_node *k)
{
    for (int side = 0; columns.count && term->op == TL_IR_MUL && side < 2; side++) {
        bool is_shared = tl_depends_on(term->src[side], k);
        TL_EACH(column, columns)
            is_shared &= !tl_depends_on(term->src[side], column);
        if (is_shared)
            return multiply(ir, tl_in_tile(ir, TL_LIST(k), term->src[side]), term->src[!side]);
    }
    return term;
}

/* The rows that the contractions behind these reads have in common, or NULL. */
static tl_node *common_rows(tl_fusion *f, const tl_group *group, tl_list reads, tl_node *along)
{
    tl_node *row = NULL;
    TL_EACH(read, reads) {
        tl_node *own = rows_of(f->ir, group, recomputed(f, read), along);
        if (!own || (row && own != row) ||
            !tl_is_value(tl_ir_inside(f->ir, tl_read_tensor(read), tl_read_position(read)), true))
            return NULL;
        row = own;
    }
    return row;
}

/* A loop can stop early but not start late, so a fold whose first terms are masked out runs
 * backwards. */
static tl_blocks up_to_diagonal(tl_ir *ir, tl_blocks cut, tl_node *needed, tl_node *row,
                                tl_node *along)
{
    tl_node *backwards = tl_ix_sub(ir, tl_ix_affine(ir, 1, tl_extent_of(along), -1), cut.at);
    TL_EACH(at, TL_LIST(cut.at, backwards)) {
        tl_node *near = tl_is_near_diagonal(
            ir, tl_ir_substitute(ir, needed, TL_LIST(along), TL_LIST(at)), row, cut.k);
        if (!tl_is_value(near, true))
            return (tl_blocks){cut.block, cut.k, at, tl_ir_and(ir, cut.is_real, near)};
    }
    return cut;
}

/* The same fold without its reads of matrices; or NULL. */
static tl_node *streamed(tl_fusion *f, const tl_group *group, const tl_node *fold)
{
    tl_ir *ir = f->ir;
    tl_list folded = tl_bound_ranges(fold);
    tl_node *along = folded.at[folded.count - 1], *combiner = tl_fold_combiner(fold);
    tl_node *term = tl_fold_elements(fold).at[0];
    tl_nodes reads = reads_of_matrices(f, term);
    tl_list columns = columns_of(ir, group, term, TL_ITEMS(reads));
    tl_node *row = common_rows(f, group, TL_ITEMS(reads), along);
    if (!row || !tl_fit_one_tile(ir, columns))
        return NULL;

    tl_blocks cut =
        tl_cut_into_blocks(ir, tl_extent_of(along), tl_cpu_block_length(tl_extent_of(along)));
    tl_node *needed = f->target->strict ? NULL : needed_if(ir, term, combiner);
    cut = needed ? up_to_diagonal(ir, cut, needed, row, along) : cut;
    for (int i = reads.count - 1; i >= 0; i--) {
        tl_node *element =
            tl_ir_substitute(ir, recomputed(f, reads.at[i]), TL_LIST(along), TL_LIST(cut.at));
        term = tl_ir_replace_value(ir, term, reads.at[i], tl_in_tile(ir, TL_LIST(cut.k), element));
    }
    term = tl_ir_substitute(ir, term, TL_LIST(along), TL_LIST(cut.at));
    term = tl_ir_select(ir, cut.is_real, with_weights_in_tile(ir, term, columns, cut.k),
                        tl_identities(combiner).at[0]);
    tl_node *part = tl_folded_in_tile(ir, columns, combiner, cut.k, term);
    tl_list blocks = tl_ir_concat(ir, (tl_list){folded.at, folded.count - 1}, TL_LIST(cut.block));
    return tl_ir_pick(ir, tl_ir_fold(ir, combiner, blocks, TL_LIST(part)), 0);
}

/* Moves the group's sites from the matrices to their operands. */
static void take_over(tl_fusion *f, tl_group *group, tl_list reads)
{
    TL_EACH(read, reads) {
        tl_fusion_tensor *matrix = stored_read_by(f, read);
        tl_nodes parts = tl_kernel_parts(f, recomputed(f, read));
        TL_EACH(part, TL_ITEMS(parts))
            if (stored_read_by(f, part))
                TL_PUSH(&f->ir->arena, &stored_read_by(f, part)->sites, (tl_site){group, part});
        tl_repeat_group(f, group, matrix->writer);
    }
}

static bool is_still_read(tl_fusion *f, const tl_fusion_tensor *matrix)
{
    for (int i = 0; i < matrix->sites.count; i++) {
        tl_node *body = matrix->sites.at[i].group->body;
        tl_nodes parts = body ? tl_kernel_parts(f, body) : (tl_nodes){0};
        if (tl_list_find(TL_ITEMS(parts), matrix->node) >= 0)
            return true;
    }
    return false;
}

void tl_stream_matrices(tl_fusion *f)
{
    for (int i = 0; i < f->groups.count; i++) {
        tl_group *group = f->groups.at[i];
        const tl_fusion_tensor *result = group->result;
        if (group->body && result->is_recomputed && tl_is_intermediate(result) &&
            !is_still_read(f, result))
            group->body = NULL;
        tl_node *fold = group->body && group->streams ? tl_only_fold(f, group) : NULL;
        tl_node *value = fold ? streamed(f, group, fold) : NULL;
        if (!value)
            continue;
        tl_nodes reads = reads_of_matrices(f, fold);
        take_over(f, group, TL_ITEMS(reads));
        value = tl_ir_replace_value(f->ir, tl_element_of(group->body), tl_ir_pick(f->ir, fold, 0),
                                    value);
        group->body = tl_ir_compute(f->ir, NULL, group->ranges, value);
        group->has_contraction = true;
    }
}
