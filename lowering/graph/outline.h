/* Prepares tensor expressions for fusion, which then decides anew what belongs together. */
#ifndef TL_LOWERING_GRAPH_OUTLINE_H
#define TL_LOWERING_GRAPH_OUTLINE_H

#include "ir/core/node.h"

/* Gives each fold a tensor of its own, so that an element is either one fold or has none. Also
 * sets ranges of extent 1 to 0, and folds the tensors that hold a single known value. */
tl_node *tl_outline_folds(tl_ir *ir, tl_node *tensors);
/* Just the first of those, for a part of a COMPUTE's element. */
tl_node *tl_outline_folds_in(tl_ir *ir, tl_node *compute, tl_node *value);

/* The other way: a READ of a COMPUTE becomes its element there, or zero outside. */
tl_node *tl_inline_read(tl_ir *ir, tl_node *read);

/* A value as a tensor over those of some ranges that it uses, and read from there. */
tl_node *tl_outline(tl_ir *ir, const char *name, tl_list ranges, tl_node *value);

/* Ranges for that, in the order of the axes that a value reads. Some may come twice. */
tl_list tl_in_memory_order(tl_ir *ir, tl_list ranges, tl_node *value);

#endif
