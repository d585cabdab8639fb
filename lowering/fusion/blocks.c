#include "lowering/fusion/blocks.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/target/costs.h"
#include "lowering/schedule/relax.h"
#include "support/integer.h"

enum { LONGEST_BLOCK = 1024, SYMBOLIC_BLOCK = 512, DIAGONAL_KEYS = 64 };

int64_t tl_cpu_block_length(const tl_node *length)
{
    if (!tl_is_const(length))
        return SYMBOLIC_BLOCK;
    int64_t blocks = tl_div_up(length->arg, LONGEST_BLOCK);
    return blocks == 1 ? length->arg : tl_round_up(tl_div_up(length->arg, blocks), TL_BLOCK_STEP);
}

tl_blocks tl_cut_into_blocks(tl_ir *ir, tl_node *length, int64_t block_length)
{
    tl_node *k = tl_ir_range(ir, "k", tl_ix(ir, block_length));
    tl_node *block = tl_ir_range(ir, "block", tl_ix_div_up(ir, length, tl_extent_of(k)));
    tl_node *at = tl_ix_add(ir, tl_ix_mul(ir, block, tl_extent_of(k)), k);
    return (tl_blocks){block, k, at, tl_ix_lt(ir, at, length)};
}

bool tl_fit_one_tile(tl_ir *ir, tl_list columns)
{
    TL_EACH(column, columns)
        if (!tl_is_const(tl_extent_of(column)))
            return false;
    return tl_ix_product(ir, tl_ir_extents(ir, columns))->hi <= TL_MOST_BLOCK_COLUMNS;
}

tl_node *tl_in_tile(tl_ir *ir, tl_list ranges, tl_node *value)
{
    tl_nodes copies = {0};
    TL_EACH(range, ranges)
        TL_PUSH(&ir->arena, &copies, tl_ir_range(ir, range->data, tl_extent_of(range)));
    value = tl_ir_substitute(ir, value, ranges, TL_ITEMS(copies));
    return tl_ir_read(ir, tl_ir_compute(ir, NULL, TL_ITEMS(copies), value), ranges);
}

tl_node *tl_folded_in_tile(tl_ir *ir, tl_list ranges, tl_node *combiner, tl_node *k,
                           tl_node *element)
{
    tl_node *own = tl_ir_range(ir, "r", tl_extent_of(k));
    element = tl_ir_substitute(ir, element, TL_LIST(k), TL_LIST(own));
    tl_node *fold = tl_ir_fold(ir, combiner, TL_LIST(own), TL_LIST(element));
    return tl_in_tile(ir, ranges, tl_ir_pick(ir, fold, 0));
}

tl_node *tl_is_near_diagonal(tl_ir *ir, tl_node *visible, tl_node *row, tl_node *k)
{
    tl_node *margin = visible && !tl_reads_in(ir, visible).count
                          ? tl_relax(ir, visible, visible->free, TL_FOR_SOME)
                          : NULL;
    tl_node *slope = margin ? tl_ix_stride(ir, margin, row) : NULL;
    bool widens = slope == tl_ix(ir, -1);
    if ((!widens && slope != tl_ix(ir, 1)) || tl_ix_stride(ir, margin, k) != tl_ix(ir, 1) ||
        tl_extent_of(k)->arg <= DIAGONAL_KEYS)
        return tl_ir_bool(ir, true);
    int64_t rows = tl_is_const(tl_extent_of(row)) ? TL_CHAIN_ROWS : TL_SYMBOLIC_CHAIN_ROWS;
    tl_node *longest =
        tl_ix_affine(ir, rows, tl_ix_div(ir, row, tl_ix(ir, rows)), widens ? rows - 1 : 0);
    tl_node *end = tl_ir_substitute(ir, tl_ix_sub(ir, k, margin), TL_LIST(row), TL_LIST(longest));
    return tl_ix_lt(
        ir, k, tl_ix_affine(ir, DIAGONAL_KEYS, tl_ix_div_up(ir, end, tl_ix(ir, DIAGONAL_KEYS)), 0));
}
