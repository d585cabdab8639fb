/* Graphs, executable graphs, and the user objects that they keep alive.
 *
 * Of the nodes that are ready, the one added last runs first, so a missing edge shows. */
#include "graph.h"

#include <stdlib.h>
#include <string.h>

struct CUgraphNode_st {
    uint64_t id;  /* which its copies keep */
    size_t index; /* in its graph, where it follows its dependencies */
    size_t after_count, after[TL_EMU_MAX_DEPENDENCIES];
    CUgraph child; /* or else work, which may be NULL too */
    tl_emu_work *work;
    void *data;
    size_t bytes;
    bool is_disabled, starts_early;
    size_t waiting; /* during a walk */
};

struct CUuserObject_st {
    unsigned references;
    CUhostFn destroy;
    void *state;
};

/* A graph's references to a user object. */
typedef struct hold {
    struct hold *next;
    CUuserObject object;
    unsigned count;
} hold;

struct CUgraph_st {
    CUgraph next; /* among those that the host has */
    size_t count;
    CUgraphNode *nodes;
    hold *holds;
};

struct CUgraphExec_st {
    CUgraphExec next;
    CUgraph graph; /* a copy */
    tl_emu_place last_launch;
};

static CUgraph graphs;
static CUgraphExec executables;
static uint64_t last_id;

/* Handles are looked up, never trusted. Each finds the link that holds one, or the null one. */
static CUgraph *find_graph(CUgraph handle)
{
    CUgraph *link = &graphs;
    while (*link && *link != handle)
        link = &(*link)->next;
    return link;
}

static CUgraphExec *find_executable(CUgraphExec handle)
{
    CUgraphExec *link = &executables;
    while (*link && *link != handle)
        link = &(*link)->next;
    return link;
}

static bool has_node(CUgraph graph, CUgraphNode handle)
{
    for (size_t i = 0; i < graph->count; i++)
        if (graph->nodes[i] == handle)
            return true;
    return false;
}

/* The stand-in does not go on without memory for its own books. */
static void *resize(void *block, size_t bytes)
{
    void *resized = realloc(block, bytes ? bytes : 1);
    if (!resized)
        abort();
    return resized;
}

static void *duplicate(const void *data, size_t bytes)
{
    return bytes ? memcpy(resize(NULL, bytes), data, bytes) : NULL;
}

/* ---- User objects. A destructor runs under the lock, as it may not call the driver. ---- */

static void release(CUuserObject object, unsigned count)
{
    object->references -= count;
    if (object->references)
        return;
    object->destroy(object->state);
    free(object);
}

static void add_hold(CUgraph graph, CUuserObject object, unsigned count)
{
    graph->holds = duplicate(&(hold){graph->holds, object, count}, sizeof(hold));
    object->references += count;
}

CUresult cuUserObjectCreate(CUuserObject *object_out, void *ptr, CUhostFn destroy,
                            unsigned initialRefcount, unsigned flags)
{
    TL_EMU_ENTER(INIT);
    if (!destroy || !initialRefcount || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        return CUDA_ERROR_INVALID_VALUE;
    struct CUuserObject_st object = {initialRefcount, destroy, ptr};
    *object_out = duplicate(&object, sizeof object);
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    TL_EMU_ENTER(INIT);
    if (!count || count > object->references)
        return CUDA_ERROR_INVALID_VALUE;
    release(object, count);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    TL_EMU_ENTER(INIT);
    if (!*find_graph(graph) || !count || flags > CU_GRAPH_USER_OBJECT_MOVE ||
        (flags && count > object->references))
        return CUDA_ERROR_INVALID_VALUE;
    add_hold(graph, object, count);
    if (flags)
        release(object, count);
    return CUDA_SUCCESS;
}

/* ---- Graphs ---- */

static CUgraph copy_graph(CUgraph from)
{
    struct CUgraph_st graph = {.count = from->count,
                               .nodes = resize(NULL, from->count * sizeof(CUgraphNode))};
    for (size_t i = 0; i < from->count; i++) {
        struct CUgraphNode_st node = *from->nodes[i];
        node.child = node.child ? copy_graph(node.child) : NULL;
        node.data = duplicate(node.data, node.bytes);
        graph.nodes[i] = duplicate(&node, sizeof node);
    }
    for (const hold *h = from->holds; h; h = h->next)
        add_hold(&graph, h->object, h->count);
    return duplicate(&graph, sizeof graph);
}

static void free_graph(CUgraph graph)
{
    for (size_t i = 0; i < graph->count; i++) {
        if (graph->nodes[i]->child)
            free_graph(graph->nodes[i]->child);
        free(graph->nodes[i]->data);
        free(graph->nodes[i]);
    }
    for (hold *h = graph->holds, *next; h; h = next) {
        next = h->next;
        release(h->object, h->count);
        free(h);
    }
    free(graph->nodes);
    free(graph);
}

CUgraph tl_emu_graph_create(void)
{
    graphs = duplicate(&(struct CUgraph_st){.next = graphs}, sizeof *graphs);
    return graphs;
}

void tl_emu_graph_destroy(CUgraph graph)
{
    *find_graph(graph) = graph->next;
    free_graph(graph);
}

static CUresult add_node(CUgraph graph, const CUgraphNode *after, size_t after_count,
                         CUgraphNode *added)
{
    if (!*find_graph(graph) || (after_count && !after))
        return CUDA_ERROR_INVALID_VALUE;
    if (after_count > TL_EMU_MAX_DEPENDENCIES)
        return tl_emu_report(CUDA_ERROR_NOT_SUPPORTED, "a node has too many dependencies");
    struct CUgraphNode_st node = {++last_id, graph->count, .after_count = after_count};
    for (size_t i = 0; i < after_count; i++) {
        if (!has_node(graph, after[i]))
            return CUDA_ERROR_INVALID_VALUE;
        node.after[i] = after[i]->index;
    }
    graph->nodes = resize(graph->nodes, (graph->count + 1) * sizeof(CUgraphNode));
    *added = graph->nodes[graph->count++] = duplicate(&node, sizeof node);
    return CUDA_SUCCESS;
}

CUresult tl_emu_graph_add(CUgraph graph, const tl_emu_nodes *after, tl_emu_work *work,
                          const void *data, size_t bytes, CUgraphNode *added)
{
    TL_EMU_REQUIRE(add_node(graph, after->at, after->count, added));
    (*added)->work = work;
    (*added)->data = duplicate(data, bytes);
    (*added)->bytes = bytes;
    return CUDA_SUCCESS;
}

bool tl_emu_graph_ends_in(CUgraph graph, const tl_emu_nodes *last)
{
    for (size_t i = 0; i < graph->count; i++)
        graph->nodes[i]->waiting = 0;
    for (size_t i = 0; i < last->count; i++)
        last->at[i]->waiting = 1;
    for (size_t i = graph->count; i-- > 0;) {
        if (!graph->nodes[i]->waiting)
            return false;
        for (size_t k = 0; k < graph->nodes[i]->after_count; k++)
            graph->nodes[graph->nodes[i]->after[k]]->waiting = 1;
    }
    return true;
}

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags)
{
    TL_EMU_ENTER(INIT);
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    *phGraph = tl_emu_graph_create();
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    TL_EMU_ENTER(INIT);
    if (!*find_graph(hGraph))
        return CUDA_ERROR_INVALID_VALUE;
    tl_emu_graph_destroy(hGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes)
{
    TL_EMU_ENTER(INIT);
    if (!*find_graph(hGraph))
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; nodes && i < *numNodes; i++)
        nodes[i] = i < hGraph->count ? hGraph->nodes[i] : NULL;
    if (!nodes || *numNodes > hGraph->count)
        *numNodes = hGraph->count;
    return CUDA_SUCCESS;
}

static CUresult set_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *given)
{
    void *data;
    TL_EMU_REQUIRE(tl_emu_pack_launch(given, &data, &node->bytes));
    free(node->data);
    node->data = data;
    node->work = tl_emu_run_launch;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    TL_EMU_ENTER(CONTEXT);
    TL_EMU_REQUIRE(add_node(hGraph, dependencies, numDependencies, phGraphNode));
    CUresult result = set_kernel(*phGraphNode, nodeParams);
    if (result != CUDA_SUCCESS)
        free(hGraph->nodes[--hGraph->count]);
    return result;
}

CUresult cuGraphAddDependencies_v2(CUgraph hGraph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *edgeData, size_t numDependencies)
{
    TL_EMU_ENTER(INIT);
    for (size_t i = 0; i < numDependencies; i++) {
        if (!*find_graph(hGraph) || !has_node(hGraph, from[i]) || !has_node(hGraph, to[i]))
            return CUDA_ERROR_INVALID_VALUE;
        if (from[i]->index >= to[i]->index || to[i]->after_count == TL_EMU_MAX_DEPENDENCIES)
            return tl_emu_report(CUDA_ERROR_NOT_SUPPORTED,
                                 "only a few edges to a later node are modelled");
        bool is_programmatic =
            edgeData && edgeData[i].type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
        if (is_programmatic &&
            (from[i]->work != tl_emu_run_launch || to[i]->work != tl_emu_run_launch))
            return CUDA_ERROR_INVALID_VALUE;
        to[i]->after[to[i]->after_count++] = from[i]->index;
        to[i]->starts_early |= is_programmatic;
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                                  const CUgraphNode *dependencies, size_t numDependencies,
                                  CUgraph childGraph)
{
    TL_EMU_ENTER(INIT);
    if (!*find_graph(childGraph) || childGraph == hGraph)
        return CUDA_ERROR_INVALID_VALUE;
    TL_EMU_REQUIRE(add_node(hGraph, dependencies, numDependencies, phGraphNode));
    (*phGraphNode)->child = copy_graph(childGraph);
    return CUDA_SUCCESS;
}

/* ---- Executable graphs ---- */

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags)
{
    TL_EMU_ENTER(CONTEXT);
    if (!*find_graph(hGraph))
        return CUDA_ERROR_INVALID_VALUE;
    if (flags || tl_emu_switch("TENLO_STANDIN_GRAPHS", "off"))
        return CUDA_ERROR_NOT_SUPPORTED;
    struct CUgraphExec_st executable = {.next = executables, .graph = copy_graph(hGraph)};
    *phGraphExec = executables = duplicate(&executable, sizeof executable);
    return CUDA_SUCCESS;
}

static void destroy_executable(CUgraphExec *link)
{
    CUgraphExec executable = *link;
    *link = executable->next;
    free_graph(executable->graph);
    free(executable);
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    TL_EMU_ENTER(INIT);
    if (!*find_executable(hGraphExec))
        return CUDA_ERROR_INVALID_VALUE;
    destroy_executable(find_executable(hGraphExec));
    return CUDA_SUCCESS;
}

void tl_emu_reset_graphs(void)
{
    while (executables)
        destroy_executable(&executables);
    while (graphs)
        tl_emu_graph_destroy(graphs);
}

/* An executable's copy of a node, or NULL. The node's own graph must still exist. */
static CUgraphNode twin_of(CUgraphExec executable, CUgraphNode node)
{
    CUgraph owner = graphs;
    while (owner && !has_node(owner, node))
        owner = owner->next;
    if (!owner || !*find_executable(executable) || node->index >= executable->graph->count)
        return NULL;
    CUgraphNode twin = executable->graph->nodes[node->index];
    return twin->id == node->id ? twin : NULL;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    TL_EMU_ENTER(CONTEXT);
    CUgraphNode twin = twin_of(hGraphExec, hNode);
    if (!twin || twin->work != tl_emu_run_launch)
        return CUDA_ERROR_INVALID_VALUE;
    return set_kernel(twin, nodeParams);
}

static bool are_alike(CUgraph a, CUgraph b)
{
    if (!a || !b || a->count != b->count)
        return a == b;
    for (size_t i = 0; i < a->count; i++) {
        CUgraphNode x = a->nodes[i], y = b->nodes[i];
        if (x->work != y->work || x->after_count != y->after_count ||
            memcmp(x->after, y->after, sizeof x->after) != 0 || !are_alike(x->child, y->child))
            return false;
    }
    return true;
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                            CUgraph childGraph)
{
    TL_EMU_ENTER(CONTEXT);
    CUgraphNode twin = twin_of(hGraphExec, hNode);
    if (!twin || !*find_graph(childGraph) || !are_alike(twin->child, childGraph))
        return CUDA_ERROR_INVALID_VALUE;
    free_graph(twin->child);
    twin->child = copy_graph(childGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeSetEnabled(CUgraphExec hGraphExec, CUgraphNode hNode, unsigned isEnabled)
{
    TL_EMU_ENTER(CONTEXT);
    CUgraphNode twin = twin_of(hGraphExec, hNode);
    if (!twin || !twin->work)
        return CUDA_ERROR_INVALID_VALUE;
    twin->is_disabled = !isEnabled;
    return CUDA_SUCCESS;
}

/* ---- Launches ---- */

static CUresult run_graph(CUgraph graph)
{
    for (size_t i = 0; i < graph->count; i++)
        graph->nodes[i]->waiting = graph->nodes[i]->after_count;
    for (size_t left = graph->count; left; left--) {
        size_t ready = graph->count - 1;
        while (graph->nodes[ready]->waiting)
            ready--;
        CUgraphNode node = graph->nodes[ready];
        node->waiting = SIZE_MAX;
        if (node->child)
            TL_EMU_REQUIRE(run_graph(node->child));
        else if (node->work && !node->is_disabled)
            TL_EMU_REQUIRE((node->starts_early ? tl_emu_run_launch_early : node->work)(node->data));
        for (size_t i = ready + 1; i < graph->count; i++)
            for (size_t k = 0; k < graph->nodes[i]->after_count; k++)
                graph->nodes[i]->waiting -= graph->nodes[i]->after[k] == ready;
    }
    return CUDA_SUCCESS;
}

static CUresult run_and_free(void *data)
{
    CUgraph graph = *(CUgraph *)data;
    CUresult result = run_graph(graph);
    free_graph(graph);
    return result;
}

/* A launch takes a copy, so it sees no later change, and keeps the user objects until it ends. */
CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    TL_EMU_ENTER(CONTEXT);
    if (!*find_executable(hGraphExec))
        return CUDA_ERROR_INVALID_VALUE;
    TL_EMU_REQUIRE(tl_emu_forbid_capture_of(hStream, __func__));
    TL_EMU_REQUIRE(tl_emu_await(hStream, hGraphExec->last_launch));
    CUgraph copy = copy_graph(hGraphExec->graph);
    CUresult result = tl_emu_enqueue(hStream, run_and_free, &copy, sizeof(CUgraph));
    if (result != CUDA_SUCCESS)
        free_graph(copy);
    return result != CUDA_SUCCESS ? result : tl_emu_mark(hStream, &hGraphExec->last_launch);
}
