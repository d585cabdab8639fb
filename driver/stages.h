/* Cuts a context with control flow into stages, each a graph without any: see runtime/flow.h.
 *
 * A tensor is computed as early as it can be, once the controls that it depends on have run. */
#ifndef TL_DRIVER_STAGES_H
#define TL_DRIVER_STAGES_H

#include "frontend/dsl/context.h"
#include "runtime/plan.h"

typedef struct tl_stage_graph {
    tl_nodes symbols, inputs;
    tl_block block;
    tl_strings output_names;
} tl_stage_graph;

typedef struct tl_stages {
    TL_VEC(tl_stage_graph) graphs;
    tl_flow flow;
    tl_strings symbol_names;
    tl_stage_graph whole;    /* the ports that the host sees, with 0 for each computed extent */
    unsigned *computed_axes; /* of each output */
} tl_stages;

/* That of a port, or else its number. The context must hold the whole graph. */
const char *tl_slot_name(tl_context *cx, int slot);

/* Both are for a context that is borrowed. The second makes it hold just that graph. */
tl_stages tl_cut_into_stages(tl_context *cx);
void tl_enter_stage(tl_context *cx, const tl_stage_graph *graph);

#endif
