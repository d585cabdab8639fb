/* What a kernel may assume about symbolic sizes. */
#ifndef TL_LOWERING_GRAPH_SIZES_H
#define TL_LOWERING_GRAPH_SIZES_H

#include "lowering/launch.h"

/* A kernel with no result to compute need not run. So it may take each symbol to be large enough
 * to give it some, and then a division by an extent simplifies as one by a constant does. */
void tl_assume_some_work(tl_ir *ir, tl_kernel *kernel);

/* An extent from inside a kernel, for use where nothing is assumed. */
tl_node *tl_extent_outside_kernel(tl_ir *ir, tl_node *extent);

#endif
