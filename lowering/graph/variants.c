#include "lowering/graph/variants.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/estimate.h"
#include "support/text.h"

enum { LARGE_MATRIX = 1024, LARGE_FOR_GPU = 1 << 18, MANY_ROWS = 1024 };

static tl_node *at_one(tl_ir *ir, tl_node *node, tl_node *symbol)
{
    return tl_ir_replace(ir, node, TL_LIST(symbol), TL_LIST(tl_ix(ir, 1)));
}

/* Whether an operand is a large matrix, even where a symbol is 1. A CPU minds only those that a run
 * has to pack. */
static bool stays_large(tl_ir *ir, const tl_node *fold, int side, tl_list columns, tl_node *symbol,
                        const tl_target *target, bool is_chained)
{
    tl_node *extents =
        tl_ir_tuple(ir, tl_ir_extents(ir, tl_ir_concat(ir, columns, tl_bound_ranges(fold))));
    double volume = tl_estimate_volume(ir, tl_sources(at_one(ir, extents, symbol)));
    if (target->is_gpu && !is_chained)
        return volume >= LARGE_FOR_GPU;
    return !tl_fold_elements(fold).at[0]->src[side]->is_constant && volume >= LARGE_MATRIX;
}

/* The symbol that counts the rows of such a contraction, or NULL. */
static tl_node *row_count(tl_ir *ir, tl_node *body, const tl_target *target, bool *is_chained)
{
    tl_list ranges = tl_bound_ranges(body);
    tl_nodes parts = tl_ir_postorder(ir, body, NULL, NULL);
    TL_EACH(fold, body->op == TL_IR_COMPUTE ? TL_ITEMS(parts) : TL_NO_NODES) {
        tl_contraction match;
        if (fold->op != TL_IR_FOLD ||
            !tl_match_contraction(ir, fold->free, tl_fold_elements(fold), &match))
            continue;
        TL_EACH(range, fold->free)
            *is_chained |= tl_list_find(ranges, range) < 0;
        for (int side = 0; side < 2; side++) {
            tl_node *row = match.only[side].at[0],
                    *count = tl_extent_of(row); /* a match has some */
            int axis = tl_list_find(ranges, row);
            if (match.only[side].count == 1 && count->op == TL_IR_SYMBOL && axis >= 0 &&
                axis < ranges.count - 1 &&
                stays_large(ir, fold, !side, TL_ITEMS(match.only[!side]), count, target,
                            *is_chained))
                return count;
        }
    }
    return NULL;
}

/* 1 if an index that is never negative is at least `least`, and otherwise 0. */
static tl_node *reaches(tl_ir *ir, tl_node *index, int64_t least)
{
    return tl_ix_min(ir, tl_ix_div(ir, index, tl_ix(ir, least)), tl_ix(ir, 1));
}

/* A kernel with `size` in place of a symbol, for the runs in which `applies` is 1. */
static tl_kernel variant_of(tl_ir *ir, tl_kernel kernel, int number, tl_node *symbol, tl_node *size,
                            tl_node *applies)
{
    kernel.applies = applies;
    kernel.name = tl_format(&ir->arena, "kernel%d", number);
    kernel.is_variant_for = tl_format(&ir->arena, "%s %s %d", tl_escaped(&ir->arena, symbol->data),
                                      tl_is_const(size) ? "=" : ">=", (int)size->lo);
    tl_node *all = tl_ir_tuple(ir, tl_ir_concat(ir, TL_LIST(kernel.body), kernel.parameters));
    tl_list sized = tl_sources(tl_ir_replace(ir, all, TL_LIST(symbol), TL_LIST(size)));
    kernel.body = sized.at[0];
    kernel.parameters = tl_list_from(sized, 1);
    return kernel;
}

static void add_variants_of(tl_ir *ir, tl_launches *all, int which, const tl_target *target)
{
    tl_kernel kernel = all->kernels.at[which];
    bool is_chained = false;
    tl_node *rows = tl_is_collective(&kernel) || kernel.streams
                        ? NULL
                        : row_count(ir, kernel.body, target, &is_chained);
    if (!rows)
        return;
    TL_ASSERT(&ir->arena, !kernel.applies);
    tl_node *several = reaches(ir, rows, 2);
    tl_kernel variant = variant_of(ir, kernel, all->kernels.count, rows, tl_ix(ir, 1),
                                   tl_ix_sub(ir, reaches(ir, rows, 1), several));
    TL_PUSH(&ir->arena, &all->kernels, variant);
    if (target->is_gpu && !is_chained) {
        variant = variant_of(ir, kernel, all->kernels.count, rows,
                             tl_ix_at_least(ir, rows, MANY_ROWS), reaches(ir, rows, MANY_ROWS));
        TL_PUSH(&ir->arena, &all->kernels, variant);
        several = tl_ix_sub(ir, several, variant.applies);
    }
    all->kernels.at[which].applies = several;
}

tl_launches tl_add_variants(tl_ir *ir, const tl_launches *launches, const tl_target *target)
{
    tl_launches all = {.kernels = launches->kernels, .reasons = launches->reasons};
    TL_VEC_UNSHARE(&ir->arena, &all.kernels);
    int *first_variant = TL_NEW(&ir->arena, int, launches->kernels.count + 1);
    first_variant[0] = all.kernels.count;
    for (int i = 0; i < launches->kernels.count; i++) {
        add_variants_of(ir, &all, i, target);
        first_variant[i + 1] = all.kernels.count;
    }
    for (int i = 0; i < launches->order.count; i++) {
        tl_launch launch = launches->order.at[i];
        int kernel = launch.kernel;
        TL_PUSH(&ir->arena, &all.order, launch);
        for (launch.kernel = first_variant[kernel]; launch.kernel < first_variant[kernel + 1];
             launch.kernel++)
            TL_PUSH(&ir->arena, &all.order, launch);
    }
    return all;
}
