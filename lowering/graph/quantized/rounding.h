/* Rounds the float operands of a contraction to 16-bit integers, which `approximate` allows.
 *
 * Each row is scaled by its norm. By the Cauchy-Schwarz inequality, no sum then leaves 32 bits. */
#ifndef TL_LOWERING_GRAPH_QUANTIZED_ROUNDING_H
#define TL_LOWERING_GRAPH_QUANTIZED_ROUNDING_H

#include "lowering/graph/quantized/levels.h"

/* Gives both operands levels and scales, if that would be faster. The weights are constant. */
bool tl_round_operands(tl_ir *ir, tl_quantized_sum *sum);

#endif
