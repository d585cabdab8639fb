/* The way from the host into a builder, and the way back with a mistake. */
#include "frontend/dsl/builder.h"

#include "support/limits.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct build {
    tl_builder *builder;
    tl_request *request;
    tl_node *result;
} build;

void tl_check_nodes(tl_request *r, const char *what, tl_list nodes, int optional)
{
    tl_check_array(r, what, nodes.at, nodes.count);
    for (int i = 0; i < nodes.count; i++) {
        if (!nodes.at[i] && i < nodes.count - optional)
            tl_refuse(r, TL_ERR_ARGUMENT, "%s %d is NULL", what, i + 1);
        if (nodes.at[i] && nodes.at[i]->owner != r->ir)
            tl_refuse(r, TL_ERR_ARGUMENT, "%s %d belongs to another context", what, i + 1);
    }
}

/* What rules build follows from what the host did, and is not held against it. */
static void check_limits(tl_request *r, const tl_node *result, bool is_new)
{
    if (r->cx->lowering || !result)
        return;
    r->cx->op_count += is_new;
    if (r->cx->op_count > TL_MOST_OPS)
        tl_refuse(r, TL_ERR_UNSUPPORTED, "the graph has more than %d ops, which is the limit",
                  TL_MOST_OPS);
    if (result->depth > TL_DEEPEST_SCALAR)
        tl_refuse(
            r, TL_ERR_UNSUPPORTED,
            "the expression nests more than %d deep; make a part of it a tensor with tl_compute",
            TL_DEEPEST_SCALAR);
    if (result->free.count > TL_MOST_INDICES)
        tl_refuse(r, TL_ERR_UNSUPPORTED,
                  "the expression depends on more than %d indices, which is the limit",
                  TL_MOST_INDICES);
}

static void run_builder(void *state)
{
    build *b = state;
    tl_check_nodes(b->request, "operand", b->request->inputs, b->request->optional);
    tl_check_nodes(b->request, "index", b->request->indices, 0);
    uint32_t nodes_before = b->request->ir->node_count;
    b->result = b->builder(b->request);
    check_limits(b->request, b->result, b->request->ir->node_count > nodes_before);
}

tl_node *tl_build(tl_context *cx, tl_builder *builder, tl_request request)
{
    if (!cx || cx->status != TL_OK)
        return NULL;
    request.cx = cx;
    request.ir = &cx->ir;
    if (!request.name)
        request.name = tl_builtins[request.op].name;

    build b = {builder, &request, NULL};
    if (cx->lowering) {
        run_builder(&b);
        return b.result;
    }
    tl_status status = tl_protect(&cx->ir.arena, run_builder, &b);
    return status == TL_OK ? b.result : tl_reject(cx, status, tl_last_error());
}

tl_tensor *tl_reject(tl_context *cx, tl_status status, const char *message)
{
    if (cx && cx->status == TL_OK) {
        cx->status = status == TL_OK ? TL_ERR_ARGUMENT : status;
        snprintf(cx->message, sizeof cx->message, "%s", message ? message : "rejected by the host");
    }
    return NULL;
}

void tl_refuse(tl_request *r, tl_status status, const char *format, ...)
{
    char message[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tl_raise(&r->ir->arena, status, "%s: %s", r->name, message);
}

const char *tl_describe(tl_request *r, tl_node *x)
{
    tl_arena *arena = &r->ir->arena;
    if (x->op == TL_IR_LITERAL)
        return tl_format(arena, "the literal %g", tl_literal_value(x));
    if (x->type == TL_INDEX)
        return tl_format(arena, "the %s %s", tl_is_const(x) ? "literal" : "index",
                         tl_show(r->ir, x));
    if (!tl_is_tensor(x))
        return tl_format(arena, "a scalar %s", tl_type_name(x->type));

    const char *label = tl_map_get(&r->ir->labels, x);
    if (label)
        return tl_format(arena, "%s %s%s", label, tl_type_name(x->type),
                         tl_describe_dims(r, tl_dims(x)));
    const char *name =
        x->op == TL_IR_CONSTANT ? ((const tl_constant_data *)x->data)->name : (const char *)x->data;
    bool computed = x->op == TL_IR_CALL || x->op == TL_IR_COMPUTE || x->op == TL_IR_COLLECTIVE;
    return tl_format(arena, "%s%s %s%s", name, computed ? "(...)" : "", tl_type_name(x->type),
                     tl_describe_dims(r, tl_dims(x)));
}

const char *tl_describe_dims(tl_request *r, tl_list dims)
{
    tl_text text = {.arena = &r->ir->arena};
    tl_text_add(&text, "[");
    for (int axis = 0; axis < dims.count; axis++)
        tl_text_add(&text, "%s%s", axis ? ", " : "", tl_show(r->ir, dims.at[axis]));
    tl_text_add(&text, "]");
    return tl_text_string(&text);
}

void tl_check_array(tl_request *r, const char *what, const void *at, int count)
{
    if (count < 0)
        tl_refuse(r, TL_ERR_ARGUMENT, "the %s list has a count of %d", what, count);
    if (count > 0 && !at)
        tl_refuse(r, TL_ERR_ARGUMENT, "the %s list has a count of %d, but is NULL", what, count);
}

const char *tl_new_name(tl_request *r, const tl_map *taken)
{
    if (!r->text || !*r->text)
        tl_refuse(r, TL_ERR_ARGUMENT, "the name is %s", r->text ? "empty" : "NULL");
    const char *name = tl_ir_name(r->ir, r->text);
    if (taken && tl_map_get(taken, name))
        tl_refuse(r, TL_ERR_ARGUMENT, "the name \"%s\" is used twice", name);
    return name;
}

void tl_add_requirement(tl_request *r, tl_node *index, const char *message)
{
    tl_context *cx = r->cx;
    tl_arena *arena = &r->ir->arena;
    if (tl_ix_prove_le(r->ir, index, tl_ix(r->ir, -1)))
        tl_refuse(r, TL_ERR_SHAPE, "%s", message);
    if (tl_list_find(TL_ITEMS(cx->requirements), index) >= 0)
        return;
    message = tl_format(arena, "%s: %s", r->name, message);
    if (cx->origin && cx->origin != r->name)
        message = tl_format(arena, "%s: %s", cx->origin, message);
    TL_PUSH(arena, &cx->requirement_messages, message);
    TL_PUSH(arena, &cx->requirements, index);
}
