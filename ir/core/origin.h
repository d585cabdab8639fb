/* Where tensors come from, kept beside the nodes so that it can change no code.
 *
 * A new tensor takes the IR's current origin. A rewrite makes that the origin of the tensor that it
 * is working on, so passes carry origins along without knowing of them. */
#ifndef TL_IR_CORE_ORIGIN_H
#define TL_IR_CORE_ORIGIN_H

#include "ir/core/node.h"

/* Copies the strings, so that equal ones are equal pointers. */
const tl_origin *tl_new_origin(tl_ir *ir, const char *name, const char *kind);

/* Gives every tensor under a root an origin with a kind. One without a name takes that of a tensor
 * that reads it. */
void tl_complete_origins(tl_ir *ir, tl_node *root);

#endif
