/* Solves  position(ranges) = at  for the ranges: which iterations read a given element? */
#ifndef TL_LOWERING_GRADIENT_INVERT_H
#define TL_LOWERING_GRADIENT_INVERT_H

#include "ir/core/node.h"

/* Some of those iterations: one for each value of `summed` at which all the conditions hold. */
typedef struct tl_preimage {
    tl_list values; /* of the ranges, in terms of `at` and `summed` */
    tl_list summed, conditions;
} tl_preimage;

typedef TL_VEC(tl_preimage) tl_preimages;

/* Finds each iteration in just one preimage. False if the position depends on data, or is too
 * tangled: it may have sums, quotients, remainders, minima, maxima and selects. */
bool tl_invert(tl_ir *ir, tl_list ranges, tl_list position, tl_list at, tl_preimages *found);

#endif
