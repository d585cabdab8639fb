/* The values that an integer may take. */
#ifndef TL_LOWERING_ANALYSIS_VALUES_H
#define TL_LOWERING_ANALYSIS_VALUES_H

#include "ir/core/node.h"

/* Those of a type of up to 32 bits. Wider ones have no bounds. */
tl_interval tl_type_bounds(tl_type type);

/* As far as the operations show, through the tensors that it reads too. The elements of a constant
 * count if there are no more than `most_scanned`. */
tl_interval tl_value_bounds(const tl_node *value, int64_t most_scanned);

static inline bool tl_contains(tl_interval outer, tl_interval inner)
{
    return outer.lo <= inner.lo && inner.hi <= outer.hi;
}

/* For bounds that exist. */
static inline int64_t tl_magnitude(tl_interval x)
{
    return -x.lo > x.hi ? -x.lo : x.hi;
}

#endif
