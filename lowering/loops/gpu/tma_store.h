/* Results that leave through shared memory and TMA, which stores them while the threads go on.
 *
 * A warp holds 16 rows of 64 results as a matrix instruction leaves them
 * (lowering/loops/gpu/matrix.h):
 *
 *     for h < 2 tma
 *       for j < 8 unrolled
 *         for e < 2 vector
 *           result[... + 8*h + g, ... + 8*j + 2*t + e] = value
 *
 * Each warp has tiles of its own in shared memory, so it waits for no other. */
#ifndef TL_LOWERING_LOOPS_GPU_TMA_STORE_H
#define TL_LOWERING_LOOPS_GPU_TMA_STORE_H

#include "lowering/loops/gpu/matrix.h"
#include "lowering/loops/gpu/tma.h"

/* The shared memory that a warp takes, at most. */
enum { TL_TMA_STORE_BYTES = 2 * 16 * TL_TMA_ROW_BYTES };

/* Whether a result's nest has that form, given its loops over g and t. */
bool tl_suits_tma_store(tl_ir *ir, const tl_nest *nest, tl_node *g, tl_node *t);

/* Raises TL_ERR_ARGUMENT if the loops do not have that form. Before a warp ends, it must wait for
 * its stores, which tl_add_producer sees to. */
tl_node *tl_build_tma_store(tl_ir *ir, const tl_matrix_site *site);

#endif
