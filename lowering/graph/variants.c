#include "lowering/graph/variants.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "lowering/analysis/contraction.h"
#include "lowering/analysis/estimate.h"
#include "support/text.h"

enum { LARGE_MATRIX = 1024 };

static tl_node *at_one(tl_ir *ir, tl_node *node, tl_node *symbol)
{
    return tl_ir_replace(ir, node, TL_LIST(symbol), TL_LIST(tl_ix(ir, 1)));
}

static bool stays_large(tl_ir *ir, tl_node *operand, tl_node *symbol)
{
    tl_nodes reads = tl_reads_in(ir, at_one(ir, operand, symbol));
    TL_EACH(read, operand->is_constant ? TL_NO_NODES : TL_ITEMS(reads)) {
        tl_list dims = tl_dims(tl_read_tensor(read));
        if (dims.count > 1 &&
            tl_estimate_volume(ir, tl_list_from(dims, dims.count - 2)) >= LARGE_MATRIX)
            return true;
    }
    return false;
}

/* The symbol that counts the rows of such a contraction, or NULL. */
static tl_node *row_count(tl_ir *ir, tl_node *body)
{
    tl_list ranges = tl_bound_ranges(body);
    tl_nodes parts = tl_ir_postorder(ir, body, NULL, NULL);
    TL_EACH(fold, body->op == TL_IR_COMPUTE ? TL_ITEMS(parts) : TL_NO_NODES) {
        tl_contraction match;
        if (fold->op != TL_IR_FOLD ||
            !tl_match_contraction(ir, fold->free, tl_fold_elements(fold), &match))
            continue;
        for (int side = 0; side < 2; side++) {
            tl_node *row = match.only[side].at[0],
                    *count = tl_extent_of(row); /* a match has some */
            int axis = tl_list_find(ranges, row);
            if (match.only[side].count == 1 && count->op == TL_IR_SYMBOL && axis >= 0 &&
                axis < ranges.count - 1 &&
                stays_large(ir, tl_fold_elements(fold).at[0]->src[!side], count))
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

tl_launches tl_add_variants(tl_ir *ir, const tl_launches *launches, const tl_target *target)
{
    tl_launches all = {.kernels = launches->kernels, .reasons = launches->reasons};
    TL_VEC_UNSHARE(&ir->arena, &all.kernels);
    int *variant_of = TL_NEW(&ir->arena, int, launches->kernels.count);
    for (int i = 0; !target->is_gpu && i < launches->kernels.count; i++) {
        tl_kernel variant = all.kernels.at[i];
        tl_node *rows = tl_is_collective(&variant) ? NULL : row_count(ir, variant.body);
        if (!rows)
            continue;
        TL_ASSERT(&ir->arena, !variant.applies);
        all.kernels.at[i].applies = reaches(ir, rows, 2);
        variant.applies = tl_ix_sub(ir, reaches(ir, rows, 1), reaches(ir, rows, 2));
        variant.name = tl_format(&ir->arena, "kernel%d", all.kernels.count);
        variant.is_variant_for =
            tl_format(&ir->arena, "%s = 1", tl_escaped(&ir->arena, rows->data));
        variant.body = at_one(ir, variant.body, rows);
        variant.parameters = tl_sources(at_one(ir, tl_ir_tuple(ir, variant.parameters), rows));
        variant_of[i] = all.kernels.count;
        TL_PUSH(&ir->arena, &all.kernels, variant);
    }
    for (int i = 0; i < launches->order.count; i++) {
        tl_launch launch = launches->order.at[i];
        TL_PUSH(&ir->arena, &all.order, launch);
        launch.kernel = variant_of[launch.kernel];
        if (launch.kernel)
            TL_PUSH(&ir->arena, &all.order, launch);
    }
    return all;
}
