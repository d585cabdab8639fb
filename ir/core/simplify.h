/* The rules behind tl_ir_make. */
#ifndef TL_IR_CORE_SIMPLIFY_H
#define TL_IR_CORE_SIMPLIFY_H

#include "ir/core/node.h"

/* Each returns a simpler node that equals the one described, or NULL if it knows none. */
tl_node *tl_simplify_value(tl_ir *ir, tl_head head, tl_list sources);
tl_node *tl_simplify_statement(tl_ir *ir, tl_head head, tl_list sources);

#endif
