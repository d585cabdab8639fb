/* Which nodes of a model run, and whether tenlo has their operators. */
#include <string.h>

#include "frontend/onnx/importer.h"
#include "support/text.h"

/* Recurses as deep as branches nest. */
tl_onnx_reach tl_onnx_reach_of(const tl_onnx_importer *importer, const tl_onnx_node *node)
{
    if (!node->is_needed || node->guard.gate == TL_ONNX_ABSENT)
        return node->is_needed ? TL_ONNX_SURELY : TL_ONNX_NEVER;
    const tl_onnx_node *gate = &importer->model->nodes.at[node->guard.gate];
    const tl_array *condition = importer->slots[gate->outputs[0]].known;
    if (condition && (*(const uint8_t *)condition->data != 0) != node->guard.when)
        return TL_ONNX_NEVER;
    tl_onnx_reach outer = tl_onnx_reach_of(importer, gate);
    return condition || outer == TL_ONNX_NEVER ? outer : TL_ONNX_MAYBE;
}

const char *tl_onnx_unmet_need(const char *kind)
{
    static const struct {
        const char *need, *kinds[8];
    } needs[] = {
        {"a loop over a sequence", {"SequenceMap"}},
        {"strings", {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}},
        {"a decoder of image files", {"ImageDecoder"}},
    };
    for (int i = 0; i < TL_COUNT(needs); i++)
        for (const char *const *each = needs[i].kinds; *each; each++)
            if (strcmp(*each, kind) == 0)
                return needs[i].need;
    return NULL;
}

/* How many nodes of an operator are known to run, and the first of them. */
static int count_reached(const tl_onnx_importer *importer, const char *kind,
                         const tl_onnx_node **first)
{
    int count = 0;
    for (int i = 0; i < importer->model->nodes.count; i++) {
        const tl_onnx_node *node = &importer->model->nodes.at[i];
        if (!node->rule && tl_onnx_reach_of(importer, node) == TL_ONNX_SURELY &&
            strcmp(node->kind, kind) == 0 && !count++)
            *first = node;
    }
    return count;
}

static tl_text list_unsupported(tl_onnx_importer *importer, bool with_nodes)
{
    const tl_onnx_model *model = importer->model;
    tl_text list = {.arena = &importer->arena};
    for (int i = 0; i < model->operators.count && list.length < TL_MESSAGE_CAPACITY; i++) {
        const tl_onnx_operator *op = &model->operators.at[i];
        const tl_onnx_node *node = NULL;
        int count = op->supported ? 0 : count_reached(importer, op->name, &node);
        if (!node)
            continue;
        tl_text_add(&list, "%s%s", list.length ? ", " : "", op->name);
        if (!with_nodes)
            continue;
        if (*node->proto->name)
            tl_text_add(&list, " (node '%s'", node->proto->name);
        else
            tl_text_add(&list, " (node %d", node->position);
        if (count > 1)
            tl_text_add(&list, " and %d more", count - 1);
        tl_text_add(&list, ")");
    }
    return list;
}

static void add_unmet_needs(tl_onnx_importer *importer, tl_text *text)
{
    for (int i = 0; i < importer->model->operators.count; i++) {
        const tl_onnx_operator *op = &importer->model->operators.at[i];
        const char *need = op->supported ? NULL : tl_onnx_unmet_need(op->name);
        const tl_onnx_node *first;
        if (need && count_reached(importer, op->name, &first))
            tl_text_add(text, "; %s needs %s", op->name, need);
    }
}

/* Covers the branches whose conditions are known so far. */
void tl_onnx_check_support(tl_onnx_importer *importer)
{
    tl_text list = list_unsupported(importer, true);
    if (list.length > TL_MESSAGE_CAPACITY * 3 / 4)
        list = list_unsupported(importer, false);
    add_unmet_needs(importer, &list);
    if (list.length)
        tl_raise(&importer->arena, TL_ERR_UNSUPPORTED, "unsupported operators: %s",
                 tl_text_string(&list));
}
