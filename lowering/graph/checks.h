/* A run's checks become outputs, after those of the host. */
#ifndef TL_LOWERING_GRAPH_CHECKS_H
#define TL_LOWERING_GRAPH_CHECKS_H

#include "frontend/dsl/context.h"

/* For an op graph. */
void tl_append_checks(tl_ir *ir, tl_graph *graph, tl_checks checks);

/* For that graph once its ops are lowered. Drops the checks that turn out to hold, from both.
 *
 * If the faults are to `accumulate`, check number k also reads an input, k places after the host's
 * last, and gives no less than that. Given one address for both, a fault outlasts later runs. */
void tl_prepare_checks(tl_ir *ir, tl_graph *graph, tl_checks *checks, bool accumulate);

#endif
