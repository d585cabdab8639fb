/* Gives each value an expression, and remembers it for as long as it holds. Cheap, short
 * expressions are written where they are used; the others get a variable. */
#include "codegen/cuda/emitter.h"

#include <string.h>

enum { LONGEST_INLINE = 40, LONGEST_NAME = 24 };

typedef struct binding {
    tl_cuda_expr expr;
    int scope, statement;
} binding;

int tl_cuda_open_scope(tl_cuda_emitter *e)
{
    int outer = e->scope;
    e->scope = e->is_open.count;
    TL_PUSH(&e->ir->arena, &e->is_open, true);
    return outer;
}

void tl_cuda_close_scope(tl_cuda_emitter *e, int outer)
{
    e->is_open.at[e->scope] = false;
    e->scope = outer;
}

void tl_cuda_bind(tl_cuda_emitter *e, tl_node *node, tl_cuda_expr expr)
{
    binding *made = TL_NEW(&e->ir->arena, binding, 1);
    *made = (binding){expr, e->scope, e->statement};
    tl_map_put(&e->ir->arena, &e->bindings, node, made);
}

bool tl_cuda_is_bound(const tl_cuda_emitter *e, const tl_node *node)
{
    const binding *found = tl_map_get(&e->bindings, node);
    bool is_name = node->op == TL_IR_BUFFER || node->op == TL_IR_RANGE;
    return found && e->is_open.at[found->scope] &&
           (is_name || !node->reads_mutable || found->statement == e->statement);
}

static tl_cuda_expr bound_expr(tl_cuda_emitter *e, const tl_node *node)
{
    TL_ASSERT(&e->ir->arena, tl_cuda_is_bound(e, node));
    return ((const binding *)tl_map_get(&e->bindings, node))->expr;
}

const char *tl_cuda_text(tl_cuda_emitter *e, const tl_node *node)
{
    return bound_expr(e, node).text;
}

const char *tl_cuda_operand(tl_cuda_emitter *e, const tl_node *node)
{
    tl_cuda_expr expr = bound_expr(e, node);
    return expr.compound ? TL_CUDA_FORMAT(e, "(%s)", expr.text) : expr.text;
}

const char *tl_cuda_temporary(tl_cuda_emitter *e)
{
    return TL_CUDA_FORMAT(e, "v%d", e->temporary_count++);
}

/* Lower-case words that end in a number of their own are no keyword, macro or built-in. */
const char *tl_cuda_declare(tl_cuda_emitter *e, tl_node *node)
{
    char stem[LONGEST_NAME + 1];
    int length = 0;
    for (const char *at = node->data; at && *at && length < LONGEST_NAME; at++) {
        int c = *at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at;
        if ((c >= 'a' && c <= 'z') || (length && c >= '0' && c <= '9'))
            stem[length++] = (char)c;
        else if (length && stem[length - 1] != '_')
            stem[length++] = '_';
    }
    if (!length)
        stem[length++] = 't';
    length -= stem[length - 1] == '_';
    const char *name = TL_CUDA_FORMAT(e, "%.*s_%d", length, stem, e->name_count++);
    tl_cuda_bind(e, node, (tl_cuda_expr){name, false});
    return name;
}

static bool deserves_variable(const tl_node *node, tl_cuda_expr expr)
{
    switch (node->op) {
    case TL_IR_CONST: return false;
    case TL_IR_LOAD:    /* must happen before the statement stores */
    case TL_IR_SHUFFLE: /* must happen once, and in every thread */
    case TL_IR_DIV:
    case TL_IR_REM:
    case TL_IR_SQRT:
    case TL_IR_FLOORDIV:
    case TL_IR_FLOORMOD: return true;
    default: return tl_class_of(node) == TL_CLASS_MATH || strlen(expr.text) > LONGEST_INLINE;
    }
}

static void define(tl_cuda_emitter *e, tl_node *node)
{
    tl_cuda_expr expr = tl_cuda_spell(e, node);
    if (deserves_variable(node, expr)) {
        const char *name = tl_cuda_temporary(e);
        TL_CUDA_LINE(e, "%s %s = %s;", tl_cuda_type(node), name, expr.text);
        expr = (tl_cuda_expr){name, false};
    }
    tl_cuda_bind(e, node, expr);
}

/* Pushes them so that the first comes off first. */
static void push_unbound_operands(tl_cuda_emitter *e, tl_node *node, tl_nodes *stack)
{
    tl_list operands = tl_class_of(node) == TL_CLASS_LEAF ? TL_NO_NODES : tl_sources(node);
    tl_node *of_load[2];
    if (node->op == TL_IR_LOAD) {
        of_load[0] = tl_mask_of(node);
        of_load[1] = tl_access_offset(e->ir, node);
        operands = (tl_list){of_load, 2};
    }
    for (int i = operands.count; i-- > 0;)
        if (!tl_cuda_is_bound(e, operands.at[i]))
            TL_PUSH(&e->ir->arena, stack, operands.at[i]);
}

const char *tl_cuda_evaluate(tl_cuda_emitter *e, tl_node *root)
{
    tl_nodes stack = {0};
    TL_PUSH(&e->ir->arena, &stack, root);
    while (stack.count) {
        int height = stack.count;
        tl_node *node = stack.at[height - 1];
        if (tl_cuda_is_bound(e, node)) {
            stack.count--;
            continue;
        }
        push_unbound_operands(e, node, &stack);
        if (stack.count == height)
            define(e, node);
    }
    TL_VEC_RELEASE(&e->ir->arena, &stack);
    return tl_cuda_text(e, root);
}
