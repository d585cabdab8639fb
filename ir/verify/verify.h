/* Checks that a node is well formed, and belongs to a level. */
#ifndef TL_IR_VERIFY_VERIFY_H
#define TL_IR_VERIFY_VERIFY_H

#include "ir/core/node.h"
#include "ir/verify/level.h"

/* Raises TL_ERR_INTERNAL, naming the pass that came before and the node at fault. */
void tl_verify(tl_ir *ir, tl_node *root, tl_level level, const char *after_pass);

#endif
