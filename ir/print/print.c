/* Whole graphs and statements. */
#include "ir/print/print.h"

#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "ir/loop/loop.h"
#include "ir/print/printer.h"

static tl_printer new_printer(tl_ir *ir, bool one_line)
{
    tl_printer p = {.ir = ir, .arena = &ir->arena, .one_line = one_line};
    p.root = tl_print_open(&p, NULL, false);
    return p;
}

static void release(tl_printer *p)
{
    tl_map_release(p->arena, &p->uses);
    tl_map_release(p->arena, &p->mutable_uses);
    tl_print_close(p, NULL);
}

/* ---- Statements ---- */

static void print_statement(tl_printer *p, tl_node *node);

static bool is_mutable_or_statement(tl_node *node, void *state)
{
    (void)state;
    return node->reads_mutable || tl_class_of(node) == TL_CLASS_STATEMENT;
}

/* Opens a scope for values that the next store may change. */
static void open_statement(tl_printer *p, tl_node *statement)
{
    tl_nodes nodes = tl_ir_postorder(p->ir, statement, is_mutable_or_statement, NULL);
    tl_map_release(p->arena, &p->mutable_uses);
    tl_print_count_uses(p, &p->mutable_uses, TL_ITEMS(nodes));
    TL_VEC_RELEASE(p->arena, &nodes);
    tl_print_open(p, p->scope, false);
}

/* A condition or a value that a statement evaluates once, ahead of its body. */
static const char *evaluated(tl_printer *p, tl_node *value)
{
    open_statement(p, value);
    const char *text = tl_print_expr(p, value);
    tl_print_close(p, NULL);
    return text;
}

static const char *store_text(tl_printer *p, const tl_node *store)
{
    TL_EACH(source, tl_sources(store))
        tl_print_prepare(p, source);
    tl_text text = {.arena = p->arena};
    tl_text_add(&text, "%s[%s] = ", tl_print_whole(p, tl_buffer_of(store)),
                tl_print_operands(p, tl_access_position(store)));
    tl_text_add(&text, "%s", tl_print_whole(p, tl_stored_value(store)));
    if (!tl_is_value(tl_mask_of(store), true))
        tl_text_add(&text, " if %s", tl_print_operand(p, tl_mask_of(store), TL_BINDS_ANY));
    if (store->kind == TL_STORE_STREAMING)
        tl_text_add(&text, "  # streaming");
    return tl_text_string(&text);
}

static void print_stores(tl_printer *p, tl_node *node)
{
    open_statement(p, node);
    if (node->op == TL_IR_STORE) {
        tl_print_line(p->scope, store_text(p, node));
    } else {
        tl_print_scope *statement = p->scope;
        const char **lines = TL_NEW(p->arena, const char *, node->count);
        for (int i = 0; i < node->count; i++)
            lines[i] = store_text(p, node->src[i]);
        tl_print_open(p, statement, true);
        for (int i = 0; i < node->count; i++)
            tl_print_line(p->scope, lines[i]);
        tl_print_close(p, "together");
    }
    tl_print_close(p, NULL);
}

static void print_intrinsic(tl_printer *p, tl_node *node)
{
    open_statement(p, node);
    TL_EACH(source, tl_sources(node))
        tl_print_prepare(p, source);
    const char *operands = tl_print_operands(p, tl_sources(node));
    tl_print_line(p->scope, tl_format(p->arena, "%s(%s)",
                                      tl_intrinsic_name((tl_intrinsic)node->kind), operands));
    tl_print_close(p, NULL);
}

/* "acc: f32[6, 16] private" */
static const char *buffer_text(tl_printer *p, const char *name, tl_node *buffer)
{
    return tl_format(p->arena, "%s: %s %s", name, tl_print_type(p, buffer),
                     tl_space_name((tl_space)buffer->kind));
}

static const char *open_alloc(tl_printer *p, const tl_node *alloc)
{
    tl_node *buffer = tl_buffer_of(alloc);
    const char *name = tl_print_declare(p, tl_print_open(p, p->scope, false), buffer);
    const char *text = buffer_text(p, name, buffer);
    if (buffer->kind == TL_SPACE_PRIVATE)
        return tl_format(p->arena, "alloc %s", text);
    return tl_format(p->arena, "alloc %s at %lld", text, (long long)alloc->arg);
}

/* The scope of a statement whose body is its last source. Returns the heading. */
static const char *open_body(tl_printer *p, const tl_node *node)
{
    if (node->op == TL_IR_ALLOC)
        return open_alloc(p, node);
    if (node->op == TL_IR_FOR)
        return tl_print_loop(p, tl_range_of(node), node->kind);
    if (node->op == TL_IR_LET) {
        const char *value = evaluated(p, tl_let_value(node));
        const char *name =
            tl_print_declare(p, tl_print_open(p, p->scope, false), tl_range_of(node));
        return tl_format(p->arena, "let %s = %s", name, value);
    }
    const char *condition = evaluated(p, tl_condition_of(node));
    tl_print_scope *branch = tl_print_open(p, p->scope, true);
    branch->branch = branch;
    return tl_format(p->arena, "if %s", condition);
}

/* The task and thread ranges read as loops. One that has a single value and no use is left out. */
static void print_kernel(tl_printer *p, const tl_node *kernel)
{
    tl_text heading = {.arena = p->arena};
    tl_text_add(&heading, "%s(", kernel == p->subject ? p->subject_name : "kernel");
    tl_list parameters = tl_kernel_parameters(kernel);
    for (int i = 0; i < parameters.count; i++) {
        tl_node *buffer = parameters.at[i];
        tl_text_add(&heading, "%s%s", i ? ", " : "",
                    buffer_text(p, tl_print_expr(p, buffer), buffer));
    }
    tl_text_add(&heading, ")");
    if (kernel->arg)
        tl_text_add(&heading, "  # %lld local bytes", (long long)kernel->arg);

    const char *headings[3] = {tl_text_string(&heading)};
    int depth = 1;
    p->root = tl_print_open(p, p->scope, true);
    tl_node *ranges[] = {tl_kernel_task(kernel), tl_kernel_thread(kernel)};
    for (int i = 0; i < TL_COUNT(ranges); i++)
        if (!tl_is_value(tl_extent_of(ranges[i]), 1) ||
            tl_depends_on(tl_body_of(kernel), ranges[i]))
            headings[depth++] = tl_print_loop(p, ranges[i], i ? TL_LOOP_THREAD : TL_LOOP_PARALLEL);
    print_statement(p, tl_body_of(kernel));
    while (depth--)
        tl_print_close(p, headings[depth]);
    p->root = p->scope;
}

static void print_statement(tl_printer *p, tl_node *node)
{
    switch (node->op) {
    case TL_IR_STORE:
    case TL_IR_TOGETHER: print_stores(p, node); break;
    case TL_IR_BARRIER: tl_print_line(p->scope, "barrier"); break;
    case TL_IR_PREFETCH: {
        const char *offset = evaluated(p, tl_prefetch_offset(node));
        tl_print_line(p->scope, tl_format(p->arena, "prefetch %s + %s",
                                          tl_print_expr(p, tl_buffer_of(node)), offset));
        break;
    }
    case TL_IR_INTRINSIC: print_intrinsic(p, node); break;
    case TL_IR_KERNEL: print_kernel(p, node); break;
    case TL_IR_SEQ:
        TL_EACH(statement, tl_sources(node))
            print_statement(p, statement);
        break;
    default: {
        const char *heading = open_body(p, node);
        print_statement(p, tl_body_of(node));
        tl_print_close(p, heading);
    }
    }
}

/* ---- Entries ---- */

static bool is_global(const tl_node *node)
{
    return node->op == TL_IR_SYMBOL || node->op == TL_IR_INPUT || node->op == TL_IR_CONSTANT ||
           (node->op == TL_IR_BUFFER && node->kind <= TL_SPACE_OUTPUT);
}

/* Counts uses, and lets what is visible everywhere choose its name before any range does. */
static tl_nodes survey(tl_printer *p, tl_node *root)
{
    tl_nodes nodes = tl_ir_postorder(p->ir, root, NULL, NULL);
    tl_print_count_uses(p, &p->uses, TL_ITEMS(nodes));
    TL_EACH(node, TL_ITEMS(nodes))
        if (is_global(node))
            tl_print_prepare(p, node);
    TL_EACH(variable, root->free)
        tl_print_prepare(p, variable);
    return nodes;
}

static void print_declaration(tl_printer *p, tl_node *tensor)
{
    const char *name = tl_print_expr(p, tensor);
    tl_print_line(p->root, tl_format(p->arena, "%s %s: %s", tl_op_table[tensor->op].name, name,
                                     tl_print_type(p, tensor)));
}

void tl_print_graph(tl_ir *ir, tl_text *out, const tl_graph *graph)
{
    tl_printer printer = new_printer(ir, false), *p = &printer;
    printer.shows_names = true;
    TL_EACH(input, graph->inputs)
        print_declaration(p, input);
    tl_nodes nodes = survey(p, tl_ir_tuple(ir, graph->outputs));
    TL_EACH(node, TL_ITEMS(nodes))
        if (node->op == TL_IR_CONSTANT)
            print_declaration(p, node);
    TL_VEC_RELEASE(p->arena, &nodes);

    TL_EACH(requirement, graph->requirements) {
        tl_node *holds = tl_ir_binary(ir, TL_IR_LE, tl_ir_int(ir, TL_INDEX, 0), requirement);
        tl_print_line(p->root, tl_format(p->arena, "require %s", tl_print_expr(p, holds)));
    }
    TL_EACH(output, graph->outputs)
        tl_print_prepare(p, output);
    for (int i = 0; i < graph->outputs.count; i++) {
        const char *name = tl_escaped(p->arena, graph->output_names[i]);
        tl_print_line(p->root, tl_format(p->arena, "output %s = %s", name,
                                         tl_print_expr(p, graph->outputs.at[i])));
    }
    tl_text_add(out, "%s", tl_text_string(&p->root->lines));
    release(p);
}

void tl_print(tl_ir *ir, tl_text *out, tl_node *node)
{
    tl_print_as(ir, out, node, NULL);
}

void tl_print_as(tl_ir *ir, tl_text *out, tl_node *node, const char *name)
{
    tl_printer printer = new_printer(ir, false), *p = &printer;
    p->subject = name ? node : NULL;
    p->subject_name = name;
    tl_nodes nodes = survey(p, node);
    TL_VEC_RELEASE(p->arena, &nodes);
    if (tl_class_of(node) == TL_CLASS_STATEMENT) {
        print_statement(p, node);
    } else {
        TL_EACH(root, node->op == TL_IR_TUPLE ? tl_sources(node) : TL_LIST(node)) {
            const char *text = tl_print_expr(p, root);
            if (root->op != TL_IR_COMPUTE && root->op != TL_IR_UPDATE && root->op != TL_IR_NEST &&
                root->op != TL_IR_TILE && root->op != TL_IR_COLLECTIVE)
                tl_print_line(p->root, text);
        }
    }
    tl_text_add(out, "%s", tl_text_string(&p->root->lines));
    release(p);
}

static const char *show(tl_ir *ir, tl_node *node, const char *(*text_of)(tl_printer *, tl_node *))
{
    tl_printer printer = new_printer(ir, true);
    TL_EACH(variable, node->free)
        tl_print_prepare(&printer, variable);
    const char *text = text_of(&printer, node);
    release(&printer);
    return text;
}

const char *tl_show(tl_ir *ir, tl_node *scalar)
{
    return show(ir, scalar, tl_print_expr);
}

const char *tl_show_type(tl_ir *ir, tl_node *tensor)
{
    return show(ir, tensor, tl_print_type);
}
