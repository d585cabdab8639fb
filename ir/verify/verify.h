/* Checks that a node is well formed, and belongs to a level. */
#ifndef TL_IR_VERIFY_VERIFY_H
#define TL_IR_VERIFY_VERIFY_H

#include "ir/core/node.h"

typedef enum tl_level {
    TL_LEVEL_GRAPH,   /* ops and expressions */
    TL_LEVEL_EXPR,    /* expressions over INPUTs, CONSTANTs and closed COMPUTEs */
    TL_LEVEL_FUSED,   /* one COMPUTE over BUFFERs, whose inner COMPUTEs are tiles */
    TL_LEVEL_NESTS,   /* NESTs over BUFFERs */
    TL_LEVEL_LOOPS,   /* a KERNEL, which may still have vector loops */
    TL_LEVEL_FINISHED /* a KERNEL as ir/loop/loop.h promises it to back ends */
} tl_level;

/* Raises TL_ERR_INTERNAL, naming the pass that came before and the node at fault. */
void tl_verify(tl_ir *ir, tl_node *root, tl_level level, const char *after_pass);

#endif
