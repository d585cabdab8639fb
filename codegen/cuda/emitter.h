/* The state that the parts of the CUDA back end share while they write one kernel. */
#ifndef TL_CODEGEN_CUDA_EMITTER_H
#define TL_CODEGEN_CUDA_EMITTER_H

#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "support/map.h"
#include "support/text.h"

/* A C expression without side effects, whose value no store can change. */
typedef struct tl_cuda_expr {
    const char *text;
    bool compound; /* needs parentheses to be an operand */
} tl_cuda_expr;

typedef struct tl_cuda_emitter {
    tl_ir *ir;
    tl_text *text;
    int indent, name_count, temporary_count;

    tl_map bindings;      /* the expression that last stood for each node */
    TL_VEC(bool) is_open; /* by scope: whether the bindings made in it still hold */
    int scope;            /* the innermost open one */
    int statement;        /* a mutable value's binding holds for one statement */
} tl_cuda_emitter;

#define TL_CUDA_FORMAT(e, ...) tl_format(&(e)->ir->arena, __VA_ARGS__)
#define TL_CUDA_LINE(e, ...)                                                                       \
    tl_text_add((e)->text, "%*s%s\n", 4 * (e)->indent, "", TL_CUDA_FORMAT(e, __VA_ARGS__))

/* ---- values.c: which values have a name here ---- */

/* Returns the scope around the new one, which tl_cuda_close_scope goes back to. */
int tl_cuda_open_scope(tl_cuda_emitter *e);
void tl_cuda_close_scope(tl_cuda_emitter *e, int outer);

const char *tl_cuda_temporary(tl_cuda_emitter *e);
/* Binds a RANGE or a BUFFER to a fresh identifier that recalls its name. */
const char *tl_cuda_declare(tl_cuda_emitter *e, tl_node *node);
void tl_cuda_bind(tl_cuda_emitter *e, tl_node *node, tl_cuda_expr expr);
bool tl_cuda_is_bound(const tl_cuda_emitter *e, const tl_node *node);

/* Writes whatever declarations a scalar still needs, and binds it. */
const char *tl_cuda_evaluate(tl_cuda_emitter *e, tl_node *root);

/* The text of a bound node: as it stands, and safe to put beside an operator. */
const char *tl_cuda_text(tl_cuda_emitter *e, const tl_node *node);
const char *tl_cuda_operand(tl_cuda_emitter *e, const tl_node *node);

/* ---- spell.c: the C for one op ---- */

/* The C types of a value, and of a buffer's element. */
const char *tl_cuda_type(const tl_node *value);
const char *tl_cuda_element_type(const tl_node *buffer);

/* The expression for a scalar whose operands are bound. Its type is tl_cuda_type(node). */
tl_cuda_expr tl_cuda_spell(tl_cuda_emitter *e, tl_node *node);
/* The value of a LOAD, given the element that it read. */
tl_cuda_expr tl_cuda_loaded(tl_cuda_emitter *e, const tl_node *load, const char *element);

/* ---- intrinsics.c ---- */

/* The prelude's name for the type of a matrix instruction's operands. */
const char *tl_cuda_format(tl_type type);
void tl_cuda_intrinsic(tl_cuda_emitter *e, tl_node *node);

/* ---- stores.c ---- */

/* Evaluates all of the STOREs, and then stores them. */
void tl_cuda_stores(tl_cuda_emitter *e, tl_list stores);

#endif
