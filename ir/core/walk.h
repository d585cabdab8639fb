/* Traversals. Each visits a node once and keeps its own stack, so depth and sharing cost nothing.
 */
#ifndef TL_IR_CORE_WALK_H
#define TL_IR_CORE_WALK_H

#include "ir/core/node.h"
#include "support/map.h"

/* The nodes under a root, itself included, with sources before their users. A node for which
 * `enter` returns false is listed without its sources. `enter` may be NULL. */
tl_nodes tl_ir_postorder(tl_ir *ir, tl_node *root, bool (*enter)(tl_node *node, void *state),
                         void *state);

/* An `enter` that stops at tensors. */
bool tl_ir_outside_tensors(tl_node *node, void *state);

/* Whether an op occurs in a value, outside the tensors that it reads. */
bool tl_mentions(tl_ir *ir, tl_node *value, tl_opcode op);

/* The READs in a value, but not those inside the tensors that it reads. */
tl_nodes tl_reads_in(tl_ir *ir, tl_node *value);

typedef struct tl_rewriter {
    /* On the way down. A result other than NULL replaces the node as it stands. */
    tl_node *(*before)(tl_ir *ir, tl_node *node, void *state);
    /* On the way down. A result other than NULL is rewritten in the node's place. */
    tl_node *(*expand)(tl_ir *ir, tl_node *node, void *state);
    /* On the way up, once the node is rebuilt from its rewritten sources. Returns its replacement.
     */
    tl_node *(*after)(tl_ir *ir, tl_node *node, void *state);
    void *state;
} tl_rewriter;

/* Any of the three callbacks may be NULL. */
tl_node *tl_ir_rewrite(tl_ir *ir, tl_node *root, tl_rewriter rewriter);

/* A `before` that leaves tensors as they are. */
tl_node *tl_ir_keep_tensors(tl_ir *ir, tl_node *node, void *state);

/* A rewrite with just `after`, which sees the statements and not the values in them. */
tl_node *tl_rewrite_statements(tl_ir *ir, tl_node *root,
                               tl_node *(*after)(tl_ir *ir, tl_node *statement, void *state),
                               void *state);

/* Replaces free RANGEs or LANEs, all at once. */
tl_node *tl_ir_substitute(tl_ir *ir, tl_node *root, tl_list variables, tl_list values);

/* Replaces any nodes, wherever they stand. */
tl_node *tl_ir_replace(tl_ir *ir, tl_node *root, tl_list from, tl_list to);

/* The same for one node, but not inside tensors. */
tl_node *tl_ir_replace_value(tl_ir *ir, tl_node *root, tl_node *from, tl_node *to);

/* The components that a combiner gives for two states. */
tl_list tl_ir_combine(tl_ir *ir, tl_node *combiner, tl_list left, tl_list right);

#endif
