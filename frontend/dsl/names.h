/* The names by which a host finds values again. They stand beside the graph, and naming makes no
 * node, so it changes no code. */
#ifndef TL_FRONTEND_DSL_NAMES_H
#define TL_FRONTEND_DSL_NAMES_H

#include "ir/core/node.h"

#include <tenlo/onnx.h>

typedef struct tl_named_value {
    const char *name;
    tl_node *value;
    const tl_array *known; /* in its place, until it is asked for */
    bool is_in_body;
    tl_list equalities; /* that the graph has taken in, and this value has not */
} tl_named_value;

/* For an importer. What is built from now on comes from this node of a model. Put cx->ir.origin
 * back afterwards. */
void tl_begin_origin(tl_context *cx, const char *name, const char *kind);
/* As tl_set_name, but it leaves the origin alone. Give a value, or else an array to copy. */
void tl_name_imported(tl_context *cx, const char *name, tl_tensor *value, const tl_array *known);

/* Gives the name to another value, which has taken the place of the one that had it. */
void tl_move_name(tl_context *cx, tl_named_value *named, tl_node *value);

#endif
