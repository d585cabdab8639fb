/* Scopes, names, and the choice between writing a value out and defining it. */
#include "ir/print/printer.h"

#include <string.h>

/* The longest texts that stay in place. Since one always applies, output is linear in the DAG. */
enum { SHARED_VALUE_WIDTH = 24, SHARED_ACCESS_WIDTH = 44, OPERAND_WIDTH = 72, MESSAGE_WIDTH = 160 };

tl_print_scope *tl_print_open(tl_printer *p, tl_print_scope *outer, bool indented)
{
    tl_print_scope *scope = TL_NEW(p->arena, tl_print_scope, 1);
    scope->lines.arena = p->arena;
    if (outer) {
        scope->outer = outer;
        scope->branch = outer->branch;
        scope->depth = outer->depth + 1;
        scope->indent = outer->indent + (indented ? 2 : 0);
    }
    return p->scope = scope;
}

void tl_print_close(tl_printer *p, const char *heading)
{
    tl_print_scope *scope = p->scope;
    p->scope = scope->outer;
    if (heading)
        tl_print_line(scope->outer, heading);
    if (scope->outer)
        tl_text_add(&scope->outer->lines, "%s", tl_text_string(&scope->lines));
    tl_block_return(p->arena, scope->lines.chars, scope->lines.capacity);
    tl_map_release(p->arena, &scope->forms);
    tl_map_release(p->arena, &scope->names);
}

void tl_print_line(tl_print_scope *scope, const char *line)
{
    tl_text_add(&scope->lines, "%*s%s\n", scope->indent, "", line);
}

const char *tl_print_label(tl_printer *p, const tl_node *node)
{
    const char *name = node->data;
    if (name && node->op == TL_IR_CONSTANT)
        name = ((const tl_constant_data *)node->data)->name;
    if (name && *name)
        return tl_escaped(p->arena, name);
    return node->op == TL_IR_CONSTANT ? "c" : tl_op_table[node->op].name;
}

/* Names are known by a hash. Two that collide cost a needless suffix and nothing else. */
static const void *key_of(const char *name)
{
    uintptr_t hash = 0;
    for (; *name; name++)
        hash = hash * 1000003 + (unsigned char)*name;
    return (const void *)(2 * hash + 1);
}

/* How many things in the current scope have asked for a name. */
static int claims_on(const tl_printer *p, const char *name)
{
    const void *key = key_of(name);
    for (const tl_print_scope *scope = p->scope; scope; scope = scope->outer) {
        int claims = tl_map_get_int(&scope->names, key);
        if (claims > 0)
            return claims;
    }
    return 0;
}

const char *tl_print_declare(tl_printer *p, tl_print_scope *scope, tl_node *node)
{
    const char *label = tl_print_label(p, node), *name = label;
    int claims = claims_on(p, label);
    while (claims_on(p, name))
        name = tl_format(p->arena, "%s_%d", label, ++claims);
    tl_map_put_int(p->arena, &scope->names, key_of(label), claims);
    tl_map_put_int(p->arena, &scope->names, key_of(name), 1);
    return tl_print_keep(p, node, (tl_form){name, TL_BINDS_NAME, scope})->text;
}

const char *tl_print_fresh_name(tl_printer *p, tl_print_scope *scope, bool is_tensor)
{
    const char *name;
    do
        name = is_tensor ? tl_format(p->arena, "t%d", ++p->last_tensor)
                         : tl_format(p->arena, "v%d", ++p->last_value);
    while (claims_on(p, name));
    tl_map_put_int(p->arena, &scope->names, key_of(name), 1);
    return name;
}

tl_form *tl_print_form(const tl_printer *p, const tl_node *node)
{
    tl_form *form = NULL;
    for (const tl_print_scope *scope = p->scope; scope && !form; scope = scope->outer)
        form = tl_map_get(&scope->forms, node);
    return form;
}

tl_form *tl_print_keep(tl_printer *p, const tl_node *node, tl_form form)
{
    tl_form *kept = TL_NEW(p->arena, tl_form, 1);
    *kept = form;
    tl_map_put(p->arena, &form.scope->forms, node, kept);
    return kept;
}

void tl_print_define(tl_printer *p, tl_form *form)
{
    const char *name = tl_print_fresh_name(p, form->scope, false);
    tl_print_line(form->scope, tl_format(p->arena, "%s = %s", name, form->text));
    form->text = name;
    form->binds = TL_BINDS_NAME;
}

void tl_print_count_uses(tl_printer *p, tl_map *uses, tl_list users)
{
    TL_EACH(user, users) {
        TL_EACH(source, tl_sources(user))
            tl_map_put_int(p->arena, uses, source, tl_map_get_int(uses, source) < 0 ? 1 : 2);
    }
}

static bool is_worth_sharing(const tl_printer *p, const tl_node *node, const tl_form *form)
{
    if (tl_map_get_int(node->reads_mutable ? &p->mutable_uses : &p->uses, node) < 2)
        return false;
    bool is_access = node->op == TL_IR_READ || node->op == TL_IR_LOAD || node->type == TL_INDEX ||
                     node->type == TL_BOOL;
    return form->binds == TL_BINDS_FOLD ||
           strlen(form->text) > (is_access ? SHARED_ACCESS_WIDTH : SHARED_VALUE_WIDTH);
}

const char *tl_print_whole(tl_printer *p, const tl_node *node)
{
    tl_form *form = tl_print_form(p, node);
    if (form->binds != TL_BINDS_NAME && is_worth_sharing(p, node, form))
        tl_print_define(p, form);
    return form->text;
}

const char *tl_print_operand(tl_printer *p, const tl_node *node, tl_precedence binds)
{
    size_t width = strlen(tl_print_whole(p, node));
    tl_form *form = tl_print_form(p, node);
    if (form->binds == TL_BINDS_NAME)
        return form->text;
    if (p->one_line && width > MESSAGE_WIDTH)
        return "...";
    if (!p->one_line && width > OPERAND_WIDTH)
        tl_print_define(p, form);
    return form->binds < binds ? tl_format(p->arena, "(%s)", form->text) : form->text;
}

const char *tl_print_operands(tl_printer *p, tl_list nodes)
{
    tl_text text = {.arena = p->arena};
    for (int i = 0; i < nodes.count; i++)
        tl_text_add(&text, "%s%s", i ? ", " : "", tl_print_operand(p, nodes.at[i], TL_BINDS_FOLD));
    return tl_text_string(&text);
}
