/* Copies that a GPU's TMA unit makes by itself: a tile of a global buffer, whose rows are 128 bytes
 * long, goes to shared memory. What lies outside the buffer arrives as zero, just as a READ gives.
 */
#ifndef TL_LOWERING_LOOPS_GPU_TMA_H
#define TL_LOWERING_LOOPS_GPU_TMA_H

#include "ir/loop/nest.h"

/* Rows are swizzled in groups of 8, so only matrix instructions can use a tile, and it starts on
 * such a group. */
enum { TL_TMA_ROW_BYTES = 128, TL_TMA_ALIGNMENT = 1024 };

typedef struct tl_tma_tile {
    tl_node *view;
    tl_list position, start; /* in the view: of each element, and of the first */
} tl_tma_tile;

/* The tile that some indices cover as two loops run. Returns NULL, or what they lack to be one. */
const char *tl_find_tma_tile(tl_ir *ir, tl_node *buffer, tl_list indices, tl_node *row,
                             tl_node *column, tl_tma_tile *tile);
/* The same for a value, which must be a read. */
const char *tl_match_tma_tile(tl_ir *ir, tl_node *value, tl_node *row, tl_node *column,
                              tl_tma_tile *tile);

/* The statement for a nest's last two loops. Raises TL_ERR_ARGUMENT if they copy no tile. */
tl_node *tl_build_tma_load(tl_ir *ir, const tl_nest *nest, tl_list loops, tl_node *shared);

#endif
