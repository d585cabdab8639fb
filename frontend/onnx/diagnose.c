/* Finding all that stops a model, by an import that goes on past its failures. */
#include <stdio.h>
#include <string.h>

#include "frontend/dsl/context.h"
#include "frontend/onnx/importer.h"

enum { MOST_FINDINGS = 256, MOST_GUESSED_RANK = 4 };

/* Nodes of one operator that fail in the same words are one finding. */
typedef struct finding {
    tl_onnx_obstacle obstacle;
    const tl_onnx_node *node; /* the first, or NULL for a fault of the graph's */
    int count;
} finding;

typedef struct diagnosis {
    tl_onnx_importer importer;
    TL_VEC(finding) findings;
    int which; /* port or value that a step is about */
} diagnosis;

static void note(diagnosis *d, const tl_onnx_node *node, tl_status status, const char *message,
                 bool is_certain)
{
    for (int i = 0; i < d->findings.count; i++) {
        finding *f = &d->findings.at[i];
        bool is_same_kind =
            node && f->node ? strcmp(node->kind, f->node->kind) == 0 : node == f->node;
        if (is_same_kind && f->obstacle.is_certain == is_certain &&
            strcmp(f->obstacle.message, message) == 0) {
            f->count++;
            return;
        }
    }
    tl_arena *arena = &d->importer.arena;
    if (d->findings.count < MOST_FINDINGS)
        TL_PUSH(arena, &d->findings,
                {{status, is_certain, tl_format(arena, "%s", message)}, node, 1});
}

/* Runs a step, and leaves the import able to go on. tl_last_error tells of a failure. */
static tl_status attempt(diagnosis *d, void (*step)(void *))
{
    tl_onnx_importer *importer = &d->importer;
    tl_status status = tl_protect(&importer->arena, step, d);
    tl_onnx_release_scratch(importer);
    if (status == TL_ERR_MEMORY)
        tl_raise_if(&importer->arena, status);
    importer->cx->status = TL_OK;
    importer->cx->origin = NULL;
    return status;
}

static void try_step(diagnosis *d, void (*step)(void *), int which, bool is_certain)
{
    d->which = which;
    tl_status status = attempt(d, step);
    if (status != TL_OK)
        note(d, NULL, status, tl_last_error(), is_certain);
}

/* ---- The steps ---- */

static void check_opsets(void *state)
{
    tl_onnx_check_opsets(&((diagnosis *)state)->importer);
}

/* An input that waits for the host to declare or bind it is no obstacle, and stays unknown. */
static void declare_input(void *state)
{
    diagnosis *d = state;
    tl_onnx_port port;
    tl_raise_if(&d->importer.arena, tl_onnx_input(d->importer.model, d->which, &port));
    if (d->importer.model->inputs.at[d->which].bound.data ||
        (!port.needs_value && port.rank >= 0 && port.dtype != TL_ONNX_UNDECLARED))
        tl_onnx_declare_graph_input(&d->importer, d->which);
}

static void decode_initializer(void *state)
{
    diagnosis *d = state;
    tl_onnx_decode_initializer(&d->importer, d->which);
}

static void import_node(void *state)
{
    diagnosis *d = state;
    tl_onnx_import_node(&d->importer, d->importer.node);
}

static void declare_output(void *state)
{
    diagnosis *d = state;
    tl_onnx_importer *importer = &d->importer;
    int value = importer->model->outputs.at[d->which].value;
    tl_onnx_port port;
    tl_raise_if(&importer->arena, tl_onnx_output(importer->model, d->which, &port));
    tl_onnx_decode_initializer(importer, value);
    if (tl_onnx_is_set(&importer->slots[value]))
        tl_onnx_declare_graph_output(importer, d->which);
}

/* ---- Nodes ---- */

static void clear_slots(diagnosis *d, const int *values, int count)
{
    for (int k = 0; k < count; k++)
        if (values[k] != TL_ONNX_ABSENT)
            d->importer.slots[values[k]] = (tl_onnx_slot){0};
}

/* A node whose inputs are unknown is tried on placeholders of a few ranks. Only what it then says
 * of an attribute can be trusted, and its results are dropped. */
static void check_attributes(diagnosis *d, tl_ints unknown, bool is_certain)
{
    static const char about_attribute[] = "attribute '";
    tl_onnx_importer *importer = &d->importer;
    tl_context *cx = importer->cx;
    const tl_onnx_node *node = importer->node;
    tl_extent size = tl_symbol(cx, "unknown#"),
              extents[MOST_GUESSED_RANK] = {size, size, size, size};
    bool is_settled = false;
    for (int rank = MOST_GUESSED_RANK; rank > 0 && !is_settled; rank--) {
        tl_tensor *placeholder = tl_expand(cx, tl_float(cx, 1), (tl_shape){extents, rank});
        for (int k = 0; k < unknown.count; k++)
            importer->slots[unknown.at[k]].tensor = placeholder;
        tl_status status = attempt(d, import_node);
        clear_slots(d, node->outputs, node->output_count);
        is_settled = status == TL_OK;
        if (status == TL_ERR_UNSUPPORTED &&
            strncmp(tl_last_error(), about_attribute, strlen(about_attribute)) == 0) {
            note(d, node, status, tl_last_error(), is_certain);
            is_settled = true;
        }
    }
    for (int k = 0; k < unknown.count; k++)
        importer->slots[unknown.at[k]] = (tl_onnx_slot){0};
}

static void examine(diagnosis *d, const tl_onnx_node *node, bool is_certain)
{
    tl_onnx_importer *importer = &d->importer;
    TL_VEC(int64_t) unknown = {0};
    for (int k = 0; k < node->input_count; k++) {
        bool is_inner = k >= node->own_input_count && node->rule && node->rule->has_body;
        if (node->inputs[k] == TL_ONNX_ABSENT || is_inner)
            continue;
        try_step(d, decode_initializer, node->inputs[k], is_certain);
        if (!tl_onnx_is_set(&importer->slots[node->inputs[k]]))
            TL_PUSH(&importer->arena, &unknown, node->inputs[k]);
    }
    importer->node = node;
    bool is_informed = !unknown.count;
    if (!node->rule)
        return;
    if (!is_informed && node->proto->n_attribute) {
        check_attributes(d, (tl_ints){unknown.at, unknown.count}, is_certain);
        return;
    }
    tl_status status = attempt(d, import_node); /* an If needs only some of its inputs */
    if (status == TL_OK)
        return;
    clear_slots(d, node->outputs, node->output_count);
    if (is_informed)
        note(d, node, status, tl_last_error(), is_certain);
}

static void note_unsupported(diagnosis *d, const tl_onnx_node *node, bool is_certain)
{
    const char *need = tl_onnx_unmet_need(node->kind);
    char message[TL_MESSAGE_CAPACITY];
    snprintf(message, sizeof message, "the operator is not supported%s%s",
             need ? ", as it needs " : "", need ? need : "");
    note(d, node, TL_ERR_UNSUPPORTED, message, is_certain);
}

static void name_nodes(diagnosis *d)
{
    tl_arena *arena = &d->importer.arena;
    for (int i = 0; i < d->findings.count; i++) {
        finding *f = &d->findings.at[i];
        if (!f->node)
            continue;
        const char *others = f->count > 1 ? tl_format(arena, " and %d more", f->count - 1) : "";
        f->obstacle.message = tl_format(arena, "%s%s: %s", tl_onnx_node_title(arena, f->node),
                                        others, f->obstacle.message);
    }
}

/* A loop's body is always compiled, and so are both branches of a condition on data. */
static bool is_compiled(const tl_onnx_importer *importer, const tl_onnx_node *node)
{
    while (node->guard.gate != TL_ONNX_ABSENT) {
        node = &importer->model->nodes.at[node->guard.gate];
        if (node->input_count && !tl_onnx_is_set(&importer->slots[node->outputs[0]]))
            return false;
    }
    return true;
}

static void diagnose(void *state)
{
    diagnosis *d = state;
    tl_onnx_importer *importer = &d->importer;
    const tl_onnx_model *model = importer->model;
    tl_raise_if(&importer->arena, tl_context_status(importer->cx));
    tl_onnx_begin_import(importer);
    try_step(d, check_opsets, 0, true);
    for (int i = 0; i < model->inputs.count; i++)
        try_step(d, declare_input, i, true);
    tl_begin_assuming(importer->cx);
    for (int i = 0; i < model->order.count; i++) {
        const tl_onnx_node *node = model->order.at[i];
        if (tl_onnx_reach_of(importer, node) == TL_ONNX_NEVER)
            continue;
        bool is_certain = is_compiled(importer, node);
        if (!node->rule)
            note_unsupported(d, node, is_certain);
        examine(d, node, is_certain);
    }
    for (int i = 0; i < model->outputs.count; i++)
        try_step(d, declare_output, i, true);
    name_nodes(d);
}

tl_status tl_onnx_diagnose(tl_onnx_model *model,
                           void (*report)(void *state, const tl_onnx_obstacle *obstacle),
                           void *state)
{
    if (!model || !report)
        return tl_fail(TL_ERR_ARGUMENT, "tl_onnx_diagnose: the model or the function is NULL");
    diagnosis d = {.importer = {.model = model, .cx = tl_context_create()}};
    tl_status status = tl_protect(&d.importer.arena, diagnose, &d);
    for (int i = 0; status == TL_OK && i < d.findings.count; i++)
        report(state, &d.findings.at[i].obstacle);
    tl_context_free(d.importer.cx);
    tl_arena_free(&d.importer.arena);
    return status;
}
