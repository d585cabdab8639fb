/* Sizes for heuristics. No result may depend on these being right. */
#ifndef TL_LOWERING_ANALYSIS_ESTIMATE_H
#define TL_LOWERING_ANALYSIS_ESTIMATE_H

#include "ir/core/node.h"

enum { TL_TYPICAL_SYMBOL = 128 };

/* Raises the typical size of each symbol that some tensors divide down to a short axis, as strides
 * do with the samples of a recording. */
void tl_guess_sizes(tl_ir *ir, tl_node *tensors);

/* An extent, with a typical size for each symbol. At least 1. */
int64_t tl_estimate(tl_ir *ir, tl_node *extent);
/* The same with 1 for each, as for a batch of one: what a choice may count on. */
int64_t tl_estimate_least(tl_ir *ir, tl_node *extent);

/* A value at typical sizes, halfway through every loop. A constant, unless it depends on data. */
tl_node *tl_typical_value(tl_ir *ir, tl_node *value);
/* The same with every symbol large. */
tl_node *tl_value_when_large(tl_ir *ir, tl_node *value);

/* The product of some extents, or of the extents of some ranges. */
double tl_estimate_volume(tl_ir *ir, tl_list extents_or_ranges);

#endif
