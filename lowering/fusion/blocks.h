/* The parts of a fold that goes over a row block by block, with tiles as long as a block. */
#ifndef TL_LOWERING_FUSION_BLOCKS_H
#define TL_LOWERING_FUSION_BLOCKS_H

#include "ir/core/node.h"

/* Blocks are whole vectors long. Each gives a row of results, which must fit a tile. */
enum { TL_BLOCK_STEP = 16, TL_MOST_BLOCK_COLUMNS = 1024 };

typedef struct tl_blocks {
    tl_node *block, *k; /* ranges */
    tl_node *at;        /* the position in the row */
    tl_node *is_real;   /* loops stop where this ends: see schedule/guards.h */
} tl_blocks;

int64_t tl_cpu_block_length(const tl_node *length);
tl_blocks tl_cut_into_blocks(tl_ir *ir, tl_node *length, int64_t block_length);

bool tl_fit_one_tile(tl_ir *ir, tl_list columns);

/* A value as a read of a tile that holds it for each value of some ranges. */
tl_node *tl_in_tile(tl_ir *ir, tl_list ranges, tl_node *value);
/* The same for a fold of `element` over a copy of k. */
tl_node *tl_folded_in_tile(tl_ir *ir, tl_list ranges, tl_node *combiner, tl_node *k,
                           tl_node *element);

/* If `visible` is a causal mask, a condition that holds up to its diagonal, in steps that a CPU's
 * register tiles never straddle; and otherwise true. It may be NULL. */
tl_node *tl_is_near_diagonal(tl_ir *ir, tl_node *visible, tl_node *row, tl_node *k);

#endif
