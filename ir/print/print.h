/* Every level of the IR as pseudo-code. */
#ifndef TL_IR_PRINT_PRINT_H
#define TL_IR_PRINT_PRINT_H

#include "ir/core/graph.h"
#include "support/text.h"

/* An op graph, or the tensor expressions that it lowers to. */
void tl_print_graph(tl_ir *ir, tl_text *out, const tl_graph *graph);

/* A COMPUTE, a NEST or a statement, as whole lines. */
void tl_print(tl_ir *ir, tl_text *out, tl_node *node);
/* The same, with a name for a COMPUTE or a KERNEL. */
void tl_print_as(tl_ir *ir, tl_text *out, tl_node *node, const char *name);

/* For messages: a scalar on one line, and a tensor's type, such as "f32[batch, 784]". */
const char *tl_show(tl_ir *ir, tl_node *scalar);
const char *tl_show_type(tl_ir *ir, tl_node *tensor);

#endif
