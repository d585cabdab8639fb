/* Graphs, and the capture of streams into them. All of this is for holders of the lock. */
#ifndef TL_STANDIN_GRAPH_H
#define TL_STANDIN_GRAPH_H

#include "driver.h"

enum { TL_EMU_MAX_DEPENDENCIES = 16 };

typedef struct tl_emu_nodes {
    size_t count;
    CUgraphNode at[TL_EMU_MAX_DEPENDENCIES];
} tl_emu_nodes;

/* ---- graph.c ---- */

CUgraph tl_emu_graph_create(void);
void tl_emu_graph_destroy(CUgraph graph);

/* Adds work, with its own copy of the data, after some nodes. */
CUresult tl_emu_graph_add(CUgraph graph, const tl_emu_nodes *after, tl_emu_work *work,
                          const void *data, size_t bytes, CUgraphNode *added);

/* Whether each node of a graph is among `last`, or comes before one of them. */
bool tl_emu_graph_ends_in(CUgraph graph, const tl_emu_nodes *last);

void tl_emu_reset_graphs(void);

/* ---- capture.c ---- */

/* A place in a capture: the nodes that the next work would follow. */
typedef struct tl_emu_cut {
    uint64_t capture; /* never zero for a real one */
    tl_emu_nodes nodes;
} tl_emu_cut;

bool tl_emu_is_capturing(CUstream stream);

/* What queueing work, recording an event and waiting for one become in a capture. */
CUresult tl_emu_capture(CUstream stream, tl_emu_work *work, const void *data, size_t bytes);
tl_emu_cut tl_emu_capture_cut(CUstream stream); /* all zero outside a capture */
CUresult tl_emu_capture_wait(CUstream stream, const tl_emu_cut *cut);

/* Each fails, and ruins the captures concerned, if a call conflicts with: any capture; that of one
 * stream; that of a blocking stream; one that bars "potentially unsafe" calls on this thread. */
CUresult tl_emu_forbid_captures(const char *function);
CUresult tl_emu_forbid_capture_of(CUstream stream, const char *function);
CUresult tl_emu_forbid_default_stream(void);
CUresult tl_emu_check_unsafe(const char *function);

void tl_emu_reset_captures(void);

#endif
