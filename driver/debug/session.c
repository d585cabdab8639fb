#include "driver/debug/session.h"

#include "ir/core/build.h"
#include "ir/core/origin.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/scalar/scalar.h"
#include "support/options.h"

#include <inttypes.h>
#include <math.h>

enum { DESCRIBED_OPERANDS = 4 };

/* ---- The tensors ---- */

typedef struct listing {
    tl_debug_session *s;
    tl_map positions;
    tl_map needs; /* from a VARIABLE's number to a TUPLE of what its control reads */
} listing;

static bool is_unlisted(tl_node *node, void *state)
{
    return tl_map_get_int(&((listing *)state)->positions, node) < 0;
}

static bool has_value(const tl_node *node)
{
    return !node->free.count &&
           (tl_is_made(node) || node->op == TL_IR_INPUT || node->op == TL_IR_CONSTANT);
}

static bool is_part_of_op(tl_node *node, void *state)
{
    (void)state;
    return !has_value(node);
}

static void list_tensor(listing *l, tl_node *node)
{
    tl_ir *ir = &l->s->cx->ir;
    tl_node *needs =
        node->op == TL_IR_VARIABLE ? tl_map_get(&l->needs, tl_ix(ir, node->arg)) : NULL;
    tl_nodes parts =
        tl_ir_postorder(ir, needs ? needs : tl_ir_tuple(ir, tl_sources(node)), is_part_of_op, NULL);
    const tl_origin *origin = tl_origin_of(ir, node);
    bool is_inside =
        (origin && origin->kind) || tl_list_find(TL_ITEMS(l->s->cx->guarded), node) >= 0;
    tl_debug_tensor tensor = {node, .is_inside_op = is_inside && !tl_map_get(&ir->labels, node)};
    TL_EACH(part, TL_ITEMS(parts))
        if (!is_unlisted(part, l))
            TL_PUSH(&ir->arena, &tensor.operands, tl_map_get_int(&l->positions, part));
    TL_VEC_RELEASE(&ir->arena, &parts);
    tl_map_put_int(&ir->arena, &l->positions, node, l->s->tensors.count);
    TL_PUSH(&ir->arena, &l->s->tensors, tensor);
}

static void list_tensors_under(listing *l, tl_node *root)
{
    tl_nodes nodes = tl_ir_postorder(&l->s->cx->ir, root, is_unlisted, l);
    TL_EACH(node, TL_ITEMS(nodes))
        if (has_value(node) && is_unlisted(node, l))
            list_tensor(l, node);
    TL_VEC_RELEASE(l->s->arena, &nodes);
}

static void list_tensors(tl_debug_session *s)
{
    tl_context *cx = s->cx;
    tl_ir *ir = &cx->ir;
    listing l = {.s = s};
    for (int i = 0; i < cx->controls.count; i++) {
        tl_node *needs = tl_block_roots(ir, &(tl_block){.controls = {&cx->controls.at[i], 1, 1}});
        list_tensors_under(&l, needs);
        TL_EACH(result, TL_ITEMS(cx->controls.at[i]->results))
            tl_map_put(s->arena, &l.needs, tl_ix(ir, result->arg), needs);
    }
    list_tensors_under(&l, tl_ir_tuple(ir, TL_ITEMS(cx->outputs)));
    tl_block top = tl_context_block(cx);
    tl_complete_origins(ir, tl_block_roots(ir, &top));
    TL_EACH(output, TL_ITEMS(cx->outputs))
        s->tensors.at[tl_map_get_int(&l.positions, output)].is_output = true;
}

void tl_debug_mark_operands(const tl_debug_session *s, bool *is_marked, const bool *is_open)
{
    for (int i = s->tensors.count - 1; i >= 0; i--) {
        for (int k = 0; is_marked[i] && k < s->tensors.at[i].operands.count; k++) {
            int operand = s->tensors.at[i].operands.at[k];
            is_marked[operand] |= !is_open || is_open[operand];
        }
    }
}

tl_array *tl_debug_fetch_with_operands(tl_debug_session *s, const tl_options *options,
                                       const tl_debug_tensor *tensor)
{
    tl_nodes wanted = {0};
    TL_PUSH(s->arena, &wanted, tensor->node);
    for (int k = 0; k < tensor->operands.count && k < DESCRIBED_OPERANDS; k++)
        TL_PUSH(s->arena, &wanted, s->tensors.at[tensor->operands.at[k]].node);
    return tl_debug_fetch(s, options, TL_ITEMS(wanted));
}

/* ---- The session ---- */

/* The context is borrowed, so its ports may be changed. Fetched outputs are dense and apart. */
static void free_outputs(tl_context *cx)
{
    __typeof__(cx->strided) all = cx->strided;
    cx->strided = (__typeof__(all)){0};
    for (int i = 0; i < all.count; i++)
        if (!all.at[i].is_output)
            TL_PUSH(&cx->ir.arena, &cx->strided, all.at[i]);
    cx->aliases.count = 0;
}

static void search(void *state)
{
    tl_debug_session *s = state;
    tl_context *cx = s->cx;
    s->arena = s->report.arena = &cx->ir.arena;
    tl_raise_if(s->arena, tl_options_read(&s->options, sizeof s->options, s->given, "TL_OPTIONS"));
    if (!cx->outputs.count)
        tl_raise(s->arena, TL_ERR_ARGUMENT,
                 "the context has no outputs; declare one with tl_output");
    if (cx->collective_count)
        tl_raise(s->arena, TL_ERR_UNSUPPORTED, "a debugging run cannot have collectives");
    if (cx->inputs.count && !s->inputs)
        tl_raise(s->arena, TL_ERR_ARGUMENT, "the list of inputs is NULL");
    s->options.cache = false; /* no later compile will want these programs */
    list_tensors(s);
    free_outputs(cx);
    s->search(s);
    s->result = tl_text_string(&s->report);
}

tl_status tl_debug(tl_debug_session s, const char **report)
{
    if (!report)
        return tl_fail(TL_ERR_ARGUMENT, "the place for the report is NULL");
    tl_status status = tl_context_status(s.cx);
    if (!status)
        status = tl_context_borrow(s.cx, search, &s, &s.result);
    *report = !status && *s.result ? s.result : NULL;
    return status;
}

/* ---- Words ---- */

const char *tl_debug_op(const tl_debug_session *s, const tl_node *tensor)
{
    if (tensor->op == TL_IR_INPUT)
        return tl_format(s->arena, "input '%s'", tl_escaped(s->arena, tensor->data));
    if (tensor->op == TL_IR_CONSTANT)
        return tl_format(s->arena, "constant '%s'",
                         tl_escaped(s->arena, ((const tl_constant_data *)tensor->data)->name));
    const tl_origin *origin = tl_origin_of(&s->cx->ir, tensor);
    const char *kind = tl_escaped(s->arena, origin->kind);
    return *origin->name
               ? tl_format(s->arena, "'%s' (%s)", tl_escaped(s->arena, origin->name), kind)
               : tl_format(s->arena, "an unnamed %s", kind);
}

const char *tl_debug_value(const tl_debug_session *s, const tl_node *tensor, const tl_array *value)
{
    tl_text text = {.arena = s->arena};
    const char *label = tl_map_get(&s->cx->ir.labels, tensor);
    if (label)
        tl_text_add(&text, "'%s' ", tl_escaped(s->arena, label));
    else if (!tl_is_made(tensor))
        tl_text_add(&text, "%s ", tl_debug_op(s, tensor));
    tl_text_add(&text, "%s[", tl_dtype_name(value->dtype));
    for (int axis = 0; axis < value->rank; axis++)
        tl_text_add(&text, "%s%" PRId64, axis ? ", " : "", value->dims[axis]);
    tl_text_add(&text, "]");
    return tl_text_string(&text);
}

const char *tl_debug_position(const tl_debug_session *s, const tl_array *value, int64_t at)
{
    const char *rest = "";
    for (int axis = value->rank - 1; axis >= 0; at /= value->dims[axis--])
        rest =
            tl_format(s->arena, "%s%" PRId64 "%s", axis ? ", " : "", at % value->dims[axis], rest);
    return tl_format(s->arena, "[%s]", rest);
}

void tl_debug_describe_operands(tl_debug_session *s, const tl_debug_tensor *tensor,
                                const tl_array *values)
{
    for (int k = 0; k < tensor->operands.count && k < DESCRIBED_OPERANDS; k++) {
        double least = INFINITY, most = -INFINITY;
        for (int64_t i = 0; i < tl_debug_count(&values[k]); i++) {
            least = fmin(least, tl_debug_element(&values[k], i));
            most = fmax(most, tl_debug_element(&values[k], i));
        }
        const tl_node *operand = s->tensors.at[tensor->operands.at[k]].node;
        tl_text_add(&s->report, "\n  It reads %s", tl_debug_value(s, operand, &values[k]));
        if (least <= most)
            tl_text_add(&s->report, ", with values from %g to %g", least, most);
        tl_text_add(&s->report, ".");
    }
}

int64_t tl_debug_count(const tl_array *value)
{
    return (int64_t)(value->bytes / tl_dtype_size(value->dtype));
}

double tl_debug_element(const tl_array *value, int64_t at)
{
    return tl_scalar_to_double(value->dtype, tl_scalar_load(value->dtype, value->data, at));
}
