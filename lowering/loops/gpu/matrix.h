/* Turns the innermost loops of a sum of products into a GPU's matrix instructions.
 *
 * A schedule first distributes the results over threads just as the instruction does, so the nest
 * means the same with and without it. With g = thread / 4 % 8 and t = thread % 4, that is
 *
 *     fold k < 16 mma
 *       for any loops over further rows or columns
 *         for h < 2
 *           for e < 2
 *             sums[..., h, e] += A(..., h, g, k) * B(..., t, e, k)
 *
 * where the instruction's row is 8*h + g, and its column 2*t + e. For wgmma, four warps take 16
 * rows each, and one instruction covers all of the columns. */
#ifndef TL_LOWERING_LOOPS_GPU_MATRIX_H
#define TL_LOWERING_LOOPS_GPU_MATRIX_H

#include "ir/loop/nest.h"
#include "ir/target/target.h"

/* A thread loop, whose value is thread / divisor % its extent. */
typedef struct tl_thread_mode {
    tl_node *range;
    int64_t divisor;
} tl_thread_mode;

typedef TL_VEC(tl_thread_mode) tl_thread_modes;

typedef struct tl_matrix_site {
    const tl_nest *nest;
    tl_list loops;   /* any tl_wgmma_steps, the marked one, and all inside it */
    tl_node *buffer; /* that the nest fills */
    tl_node *value;  /* the nest's, with LOADs */
    tl_node *thread;
    tl_thread_modes modes; /* of the loops around it */
} tl_matrix_site;

/* How many unrolled, folded loops lead straight to a wgmma loop, or -1 if there is no such run.
 * Their instructions are one batch. */
int tl_wgmma_steps(tl_list loops);
/* Whether a fold is one batch, whose first instruction overwrites the sums. */
bool tl_wgmma_resets(const tl_nest *fold);

/* Raises TL_ERR_ARGUMENT if the loops do not have that form. */
tl_node *tl_build_matrix_product(tl_ir *ir, const tl_matrix_site *site, const tl_target *target);

#endif
