/* A whole computation: what a context has collected. */
#ifndef TL_IR_CORE_GRAPH_H
#define TL_IR_CORE_GRAPH_H

#include "ir/core/strides.h"

/* An output that takes the place of an input. */
typedef struct tl_alias {
    int output, input;
} tl_alias;

typedef struct tl_graph {
    tl_list symbols; /* SYMBOLs, by position */
    tl_list inputs;  /* INPUTs, by position */
    tl_list outputs; /* tensors; one may repeat, or be an INPUT or a CONSTANT */
    const char *const *output_names;
    /* Pairs of an index over symbols that must not be negative, such as a convolution's output
     * extent, and the message for a run whose sizes make it so. */
    tl_list requirements;
    const char *const *requirement_messages;
    const tl_strided_port *strided; /* the inputs and outputs that are not dense and row-major */
    int strided_count;
    const tl_alias *aliases;
    int alias_count;
} tl_graph;

#endif
