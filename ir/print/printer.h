/* What the printer's files share.
 *
 * Text is made from the leaves up. Each node gets a form, kept in the outermost scope that binds
 * all that it uses. A scope collects its lines apart until it closes, so a definition can be added
 * to an outer scope at any time and still come out ahead of its use. */
#ifndef TL_IR_PRINT_PRINTER_H
#define TL_IR_PRINT_PRINTER_H

#include "ir/core/node.h"
#include "support/map.h"
#include "support/text.h"

typedef enum tl_precedence {
    TL_BINDS_FOLD, /* a fold's element reaches as far right as it can */
    TL_BINDS_ANY,
    TL_BINDS_OR,
    TL_BINDS_AND,
    TL_BINDS_COMPARE,
    TL_BINDS_BITS,
    TL_BINDS_SUM,
    TL_BINDS_LANE,
    TL_BINDS_PRODUCT,
    TL_BINDS_UNARY,
    TL_BINDS_ATOM,
    TL_BINDS_NAME /* needs no definition, however long or often used */
} tl_precedence;

typedef struct tl_print_scope {
    struct tl_print_scope *outer;
    struct tl_print_scope *branch; /* the innermost IF, out of which no load may move */
    int depth, indent;
    tl_text lines;
    tl_map forms, names;
} tl_print_scope;

typedef struct tl_form {
    const char *text;
    tl_precedence binds;
    tl_print_scope *scope;
} tl_form;

typedef struct tl_printer {
    tl_ir *ir;
    tl_arena *arena;
    bool one_line;    /* nothing is defined, and what is too long is left out */
    bool shows_names; /* that the host gave to tensors */
    tl_print_scope *root, *scope;
    tl_map uses, mutable_uses; /* in the whole text, and in the current statement */
    int last_tensor, last_value;
    const tl_node *subject; /* the COMPUTE or KERNEL that the caller has a name for */
    const char *subject_name;
} tl_printer;

/* ---- ir/print/scope.c ---- */

/* Makes a new scope the current one. */
tl_print_scope *tl_print_open(tl_printer *p, tl_print_scope *outer, bool indented);
/* Hands the current scope's lines to the outer one, under a heading unless that is NULL. */
void tl_print_close(tl_printer *p, const char *heading);
void tl_print_line(tl_print_scope *scope, const char *line);

/* The name that a node carries, such as a RANGE's or a CALL's. */
const char *tl_print_label(tl_printer *p, const tl_node *node);
/* Gives a node its label, with a suffix if another in scope has the same. */
const char *tl_print_declare(tl_printer *p, tl_print_scope *scope, tl_node *node);
/* The next of t1, t2, ... for a tensor, or of v1, v2, ... */
const char *tl_print_fresh_name(tl_printer *p, tl_print_scope *scope, bool is_tensor);

/* NULL if the current scope has none. */
tl_form *tl_print_form(const tl_printer *p, const tl_node *node);
tl_form *tl_print_keep(tl_printer *p, const tl_node *node, tl_form form);
/* Writes `v1 = ...`, and leaves the form as that name. */
void tl_print_define(tl_printer *p, tl_form *form);

void tl_print_count_uses(tl_printer *p, tl_map *uses, tl_list users);
/* The text of a node that has a form: to fill a line, or as an operand that must bind at least so
 * tightly. Either defines the node first if that reads better. */
const char *tl_print_whole(tl_printer *p, const tl_node *node);
const char *tl_print_operand(tl_printer *p, const tl_node *node, tl_precedence binds);
/* "a, b, c" */
const char *tl_print_operands(tl_printer *p, tl_list nodes);

/* ---- ir/print/scalar.c ---- */

/* The text and precedence of a node that binds nothing, from the forms of its sources. */
tl_form tl_print_scalar(tl_printer *p, tl_node *node);

/* ---- ir/print/expr.c ---- */

/* Gives forms to a node and all under it, and defines the tensors and nests among them. */
void tl_print_prepare(tl_printer *p, tl_node *root);
/* Prepares a node and gives its whole text. */
const char *tl_print_expr(tl_printer *p, tl_node *node);
/* "f32[batch, 784]" */
const char *tl_print_type(tl_printer *p, tl_node *tensor);
/* Opens a scope for one loop, and returns its heading: "for i < 4 unrolled". */
const char *tl_print_loop(tl_printer *p, tl_node *range, int kind);

#endif
