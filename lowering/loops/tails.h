/* The ends of loops that a split does not divide evenly.
 *
 * A guard is always safe as a mask, and this makes most masks provable: a loop stops where its
 * conditions stop holding, and its last, partial tile gets a copy of the body for itself.
 *
 *     for t < 3                              for t < 2
 *       x[4*t + 0:4] if 4*t + 0:4 < 10   =>    x[4*t + 0:4]
 *                                            x[8 + 0:4] if 0:4 < 2 */
#ifndef TL_LOWERING_LOOPS_TAILS_H
#define TL_LOWERING_LOOPS_TAILS_H

#include "ir/core/node.h"

typedef struct tl_tailed_loop {
    tl_node *range, *body;
    tl_list conditions; /* where one is false, the body need not run */
    tl_list uniform;    /* the ranges around the loop that all lanes and threads agree on */
} tl_tailed_loop;

tl_node *tl_serial_loop(tl_ir *ir, const tl_tailed_loop *loop);

/* A loop that only stops early, for a body that must not be copied. */
tl_node *tl_unpeeled_loop(tl_ir *ir, const tl_tailed_loop *loop);

/* The body for a range that is given its value from outside, as a parallel one is. */
tl_node *tl_single_iteration(tl_ir *ir, const tl_tailed_loop *loop);

#endif
