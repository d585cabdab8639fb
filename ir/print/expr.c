/* The walk over an expression, and the nodes that bind ranges or define tensors. */
#include "ir/loop/nest.h"
#include "ir/print/printer.h"

enum { MESSAGE_FOLDS = 4 }; /* how deep a message follows folds within folds */

/* A node on the way down, and later on the way up. */
typedef struct visit {
    tl_node *node;
    tl_print_scope *user;  /* where it is wanted */
    tl_print_scope *inner; /* where its sources are wanted, once it has been entered */
    const char **headings; /* one per range that it binds */
    bool stays;            /* it is written where it is wanted, even if it could move outwards */
} visit;

typedef TL_VEC(visit) visits;

static tl_print_scope *deeper(tl_print_scope *a, tl_print_scope *b)
{
    return b && b->depth > a->depth ? b : a;
}

/* The outermost scope in which these nodes all have their forms. */
static tl_print_scope *home_of(tl_printer *p, tl_list nodes)
{
    tl_print_scope *home = p->root;
    TL_EACH(node, nodes) {
        const tl_form *form = tl_print_form(p, node);
        home = deeper(home, form ? form->scope : NULL);
    }
    return home;
}

const char *tl_print_expr(tl_printer *p, tl_node *node)
{
    tl_print_prepare(p, node);
    return tl_print_whole(p, node);
}

static const char *prepared_operands(tl_printer *p, tl_list nodes)
{
    TL_EACH(node, nodes)
        tl_print_prepare(p, node);
    return tl_print_operands(p, nodes);
}

const char *tl_print_type(tl_printer *p, tl_node *tensor)
{
    const char *type = tl_type_name(tensor->type);
    if (!tl_is_tensor(tensor))
        return type;
    return tl_format(p->arena, "%s[%s]", type, prepared_operands(p, tl_dims(tensor)));
}

const char *tl_print_loop(tl_printer *p, tl_node *range, int kind)
{
    const char *extent = tl_print_expr(p, tl_extent_of(range));
    const char *name = tl_print_declare(p, tl_print_open(p, p->scope, true), range);
    tl_loop_kind loop = (tl_loop_kind)(kind & (TL_LOOP_FOLDS - 1));
    bool is_serial = loop == TL_LOOP_SERIAL;
    int stages = kind >> TL_LOOP_STAGES & TL_MOST_STAGES;
    return tl_format(p->arena, "%s %s < %s%s%s%s%s", kind & TL_LOOP_FOLDS ? "fold" : "for", name,
                     extent, is_serial ? "" : " ", is_serial ? "" : tl_loop_kind_name(loop),
                     kind & TL_LOOP_ORDERED ? " in order" : "",
                     stages ? tl_format(p->arena, " in %d stages", stages) : "");
}

/* ---- COMPUTE and FOLD ---- */

/* "i < 32, j < 128", with the names declared in the current scope. */
static const char *bind_ranges(tl_printer *p, tl_list ranges)
{
    tl_text text = {.arena = p->arena};
    TL_EACH(range, ranges) {
        const char *extent = tl_print_expr(p, tl_extent_of(range));
        const char *name = tl_print_declare(p, p->scope, range);
        tl_text_add(&text, "%s%s < %s", text.length ? ", " : "", name, extent);
    }
    return tl_text_string(&text);
}

static const char *values_text(tl_printer *p, tl_list values)
{
    if (values.count == 1)
        return tl_print_whole(p, values.at[0]);
    return tl_format(p->arena, "(%s)", tl_print_operands(p, values));
}

/* Closes the scope of `head body`, which takes one line unless there are definitions between. */
static void close_definition(tl_printer *p, const char *head, const char *body, const char *comment)
{
    if (!p->scope->lines.length) {
        tl_print_close(p, tl_format(p->arena, "%s %s%s", head, body, comment));
        return;
    }
    tl_print_line(p->scope, body);
    tl_print_close(p, tl_format(p->arena, "%s%s", head, comment));
}

static const char *origin_of(tl_printer *p, const tl_node *tensor)
{
    const char *given = p->shows_names ? tl_map_get(&p->ir->labels, tensor) : NULL;
    if (given)
        return tl_format(p->arena, "  # %s", tl_escaped(p->arena, given));
    bool shows_op = tensor->data && tensor->op != TL_IR_CALL;
    return shows_op ? tl_format(p->arena, "  # %s", tl_print_label(p, tensor)) : "";
}

static tl_form finish_compute(tl_printer *p, const visit *at)
{
    const tl_node *node = at->node;
    tl_print_scope *home = p->scope->outer;
    const char *element = values_text(p, tl_elements_of(node));
    const char *name = node == p->subject ? p->subject_name : tl_print_fresh_name(p, home, true);

    close_definition(p, tl_format(p->arena, "%s[%s] =", name, at->headings[0]), element,
                     origin_of(p, node));
    return (tl_form){name, TL_BINDS_NAME, home};
}

static tl_form finish_update(tl_printer *p, const visit *at)
{
    const tl_node *node = at->node;
    tl_print_scope *home = p->scope->outer;
    const char *position = tl_print_operands(p, tl_update_position(node)),
               *element = tl_print_whole(p, tl_element_of(node));
    const char *name = node == p->subject ? p->subject_name : tl_print_fresh_name(p, home, true);
    const char *head = tl_format(p->arena, "%s = %s, then for %s:", name,
                                 tl_print_whole(p, tl_update_start(node)), at->headings[0]);
    close_definition(p, head, tl_format(p->arena, "%s[%s] = %s", name, position, element),
                     origin_of(p, node));
    return (tl_form){name, TL_BINDS_NAME, home};
}

static tl_form finish_collective(tl_printer *p, const tl_node *node)
{
    const char *source = tl_print_whole(p, tl_collective_source(node));
    const char *name = node == p->subject ? p->subject_name : tl_print_fresh_name(p, p->root, true);
    tl_print_line(p->root,
                  tl_format(p->arena, "%s = %s(%s)", name, tl_print_label(p, node), source));
    return (tl_form){name, TL_BINDS_NAME, p->root};
}

/* A fold stays in its user's line only if that is where it runs, and it fits there. */
static tl_form finish_fold(tl_printer *p, const visit *at)
{
    const tl_node *node = at->node;
    tl_print_scope *home = p->scope->outer;
    tl_list elements = tl_fold_elements(node);
    const char *body = values_text(p, elements);
    const char *head =
        tl_format(p->arena, "%s(%s)", tl_print_label(p, tl_fold_combiner(node)), at->headings[0]);
    if (p->one_line || (home == at->user && elements.count == 1 && !p->scope->lines.length)) {
        tl_print_close(p, NULL);
        return (tl_form){tl_format(p->arena, "%s %s", head, body), TL_BINDS_FOLD, home};
    }
    const char *name = tl_print_fresh_name(p, home, false);
    close_definition(p, tl_format(p->arena, "%s = %s", name, head), body, "");
    return (tl_form){name, TL_BINDS_NAME, home};
}

/* ---- NEST ---- */

static const char *nest_name(tl_printer *p, const tl_node *nest)
{
    return tl_format(p->arena, "n%lld", (long long)nest->arg);
}

static const char *assignment(tl_printer *p, const tl_node *combiner)
{
    if (!combiner)
        return "=";
    const tl_node *merged = tl_merged_state_tuple(combiner);
    tl_opcode op = merged->count == 1 ? merged->src[0]->op : TL_IR_TUPLE;
    bool is_operator = op == TL_IR_ADD || op == TL_IR_MUL;
    return tl_format(p->arena,
                     "%s=", is_operator ? tl_op_table[op].name : tl_print_label(p, combiner));
}

static void write_conditions(tl_printer *p, tl_text *line, const char *lead, tl_list conditions)
{
    for (int i = 0; i < conditions.count; i++)
        tl_text_add(line, "%s%s", i ? " && " : lead,
                    tl_print_operand(p, conditions.at[i], TL_BINDS_AND));
}

static tl_form finish_nest(tl_printer *p, const visit *at)
{
    tl_nest nest = tl_nest_open(at->node);
    const char *name = nest_name(p, at->node);

    tl_text line = {.arena = p->arena};
    tl_text_add(&line, "%s[%s] ", name, tl_print_operands(p, nest.position));
    tl_text_add(&line, "%s %s", assignment(p, nest.combiner), values_text(p, nest.values));
    write_conditions(p, &line, " if ", nest.guards);
    write_conditions(p, &line, "  # needed if ", nest.hints);
    tl_print_line(p->scope, tl_text_string(&line));
    for (int i = nest.loops.count; i-- > 0;)
        tl_print_close(p, at->headings[i]);

    tl_text types = {.arena = p->arena};
    TL_EACH(value, nest.values)
        tl_text_add(&types, "%s%s", types.length ? ", " : "", tl_type_name(value->type));
    bool is_tuple = nest.values.count > 1;
    tl_print_close(p, tl_format(p->arena, "%s: %s%s%s[%s] %s", name, is_tuple ? "(" : "",
                                tl_text_string(&types), is_tuple ? ")" : "",
                                prepared_operands(p, nest.shape), tl_space_name(nest.space)));
    return (tl_form){name, TL_BINDS_NAME, p->scope};
}

/* ---- CALL ---- */

static tl_form finish_call(tl_printer *p, tl_node *node)
{
    const char *inputs = tl_print_operands(p, tl_call_inputs(node));
    const char *attributes = tl_print_operands(p, tl_call_attributes(node));
    const char *type = tl_print_type(p, node);
    const char *name = tl_print_fresh_name(p, p->root, true);
    tl_print_line(p->root,
                  tl_format(p->arena, "%s: %s = %s(%s%s%s)%s", name, type, tl_print_label(p, node),
                            inputs, *attributes ? "; " : "", attributes, origin_of(p, node)));
    return (tl_form){name, TL_BINDS_NAME, p->root};
}

/* ---- The walk ---- */

static void want(tl_printer *p, visits *stack, tl_list nodes)
{
    for (int i = nodes.count; i-- > 0;)
        TL_PUSH(p->arena, stack, (visit){.node = nodes.at[i], .user = p->scope});
}

/* Gives a form to a node whose sources are not shown. */
static bool name_leaf(tl_printer *p, tl_node *node)
{
    bool is_named = node->op == TL_IR_SYMBOL || node->op == TL_IR_RANGE ||
                    node->op == TL_IR_INPUT || node->op == TL_IR_CONSTANT ||
                    node->op == TL_IR_VARIABLE || node->op == TL_IR_BUFFER ||
                    node->op == TL_IR_COMBINER;
    bool needs_lines = node->op == TL_IR_CALL || node->op == TL_IR_COMPUTE ||
                       node->op == TL_IR_UPDATE || node->op == TL_IR_COLLECTIVE ||
                       tl_class_of(node) == TL_CLASS_STATEMENT;
    if (node->op == TL_IR_SELF)
        tl_print_keep(p, node, (tl_form){"self", TL_BINDS_NAME, p->root});
    else if (p->one_line && node->op == TL_IR_NEST)
        tl_print_keep(p, node, (tl_form){nest_name(p, node), TL_BINDS_NAME, p->root});
    else if (p->one_line && node->op == TL_IR_FOLD && p->scope->depth >= MESSAGE_FOLDS)
        tl_print_keep(p, node, (tl_form){"...", TL_BINDS_NAME, p->scope});
    else if (is_named || (p->one_line && needs_lines))
        tl_print_declare(p, p->root, node);
    else
        return false;
    return true;
}

static bool is_lone_fold(const tl_printer *p, const tl_node *element)
{
    return element->op == TL_IR_PICK && tl_map_get_int(&p->uses, element) == 1 &&
           tl_map_get_int(&p->uses, tl_picked_fold(element)) == 1;
}

/* Opens the scopes of the node on top of the stack, and asks for its sources. */
static void enter(tl_printer *p, visits *stack)
{
    visit *at = &stack->at[stack->count - 1];
    tl_node *node = at->node;
    if (node->op == TL_IR_COMPUTE || node->op == TL_IR_UPDATE || node->op == TL_IR_FOLD) {
        bool stays = at->stays || p->one_line;
        at->inner = tl_print_open(p, stays ? p->scope : home_of(p, node->free), true);
        at->headings = TL_NEW(p->arena, const char *, 1);
        at->headings[0] = bind_ranges(p, tl_bound_ranges(node));
        want(p, stack, node->op == TL_IR_FOLD ? tl_fold_elements(node) : tl_elements_of(node));
        if (node->op == TL_IR_UPDATE) {
            want(p, stack, tl_update_position(node));
            want(p, stack, TL_LIST(tl_update_start(node)));
        }
        if (node->op == TL_IR_COMPUTE && is_lone_fold(p, tl_element_of(node)))
            TL_PUSH(p->arena, stack,
                    (visit){tl_picked_fold(tl_element_of(node)), p->scope, .stays = true});
    } else if (node->op == TL_IR_NEST) {
        tl_nest nest = tl_nest_open(node);
        tl_print_open(p, home_of(p, node->free), true);
        at->headings = TL_NEW(p->arena, const char *, nest.loops.count);
        for (int i = 0; i < nest.loops.count; i++)
            at->headings[i] = tl_print_loop(p, nest.loops.at[i], nest.loops.at[i]->kind);
        at->inner = p->scope;
        want(p, stack, nest.hints);
        want(p, stack, nest.guards);
        want(p, stack, nest.values);
        want(p, stack, nest.position);
    } else if (node->op == TL_IR_CALL) {
        at->inner = p->scope;
        want(p, stack, tl_call_attributes(node));
        want(p, stack, tl_call_inputs(node));
    } else {
        at->inner = p->scope;
        want(p, stack, tl_list_from(tl_sources(node), tl_is_tensor(node)));
    }
}

static tl_form finish(tl_printer *p, const visit *at)
{
    tl_node *node = at->node;
    switch (node->op) {
    case TL_IR_COMPUTE: return finish_compute(p, at);
    case TL_IR_UPDATE: return finish_update(p, at);
    case TL_IR_COLLECTIVE: return finish_collective(p, node);
    case TL_IR_FOLD: return finish_fold(p, at);
    case TL_IR_NEST: return finish_nest(p, at);
    case TL_IR_CALL: return finish_call(p, node);
    default: break;
    }
    tl_form form = tl_print_scalar(p, node);
    form.scope = node->reads_mutable ? p->scope : home_of(p, tl_sources(node));
    if (node->op == TL_IR_LOAD || node->op == TL_IR_SHUFFLE)
        form.scope = deeper(form.scope, p->scope->branch);
    return form;
}

void tl_print_prepare(tl_printer *p, tl_node *root)
{
    tl_print_scope *start = p->scope;
    visits stack = {0};
    want(p, &stack, TL_LIST(root));
    while (stack.count) {
        visit top = stack.at[stack.count - 1];
        p->scope = top.inner ? top.inner : top.user;
        if (top.inner) {
            tl_print_keep(p, top.node, finish(p, &top));
            stack.count--;
        } else if (tl_print_form(p, top.node) || name_leaf(p, top.node)) {
            stack.count--;
        } else {
            enter(p, &stack);
        }
    }
    p->scope = start;
    TL_VEC_RELEASE(p->arena, &stack);
}
