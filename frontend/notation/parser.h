/* From tokens to syntax trees, in which each use of an index points to its declaration. */
#ifndef TL_FRONTEND_NOTATION_PARSER_H
#define TL_FRONTEND_NOTATION_PARSER_H

#include "frontend/notation/lexer.h"
#include "support/map.h"

#include <tenlo/expr.h>

typedef struct tl_syntax tl_syntax;
typedef TL_VEC(tl_syntax *) tl_syntaxes;

/* One subscript of a read. */
typedef struct tl_subscript {
    const tl_syntax *read;
    int axis;
} tl_subscript;

/* An index of a definition or of a fold. */
typedef struct tl_index_syntax {
    const tl_token *name;
    const tl_syntax *stated;   /* its extent, or NULL */
    TL_VEC(tl_subscript) uses; /* the subscripts that mention it */
    /* Set by ranges.h. */
    bool has_extent;
    tl_extent extent;
    tl_tensor *value;
} tl_index_syntax;

typedef TL_VEC(tl_index_syntax *) tl_index_syntaxes;

typedef enum tl_syntax_kind {
    TL_SYNTAX_LITERAL,
    TL_SYNTAX_NAME,
    TL_SYNTAX_READ,  /* its parts are the subscripts */
    TL_SYNTAX_CALL,  /* of a function, or of an operator that makes no chain */
    TL_SYNTAX_CHAIN, /* a + b - c, kept flat so that its length takes no stack */
    TL_SYNTAX_FOLD   /* its one part is the term */
} tl_syntax_kind;

struct tl_syntax {
    tl_syntax_kind kind;
    tl_excerpt at;
    const tl_token *token; /* the literal, name, function or fold; a chain's first operator */
    const tl_token *joint; /* in a chain, the operator before this part */
    tl_syntaxes parts;
    tl_index_syntax *index;           /* what a name stands for, if that is an index */
    tl_index_syntaxes indices, outer; /* a fold's own, and the others that its term uses */
    bool has_border;
    tl_border border;
    const tl_syntax *fill; /* of a constant border */
};

typedef enum tl_statement_kind {
    TL_STATEMENT_INPUT,
    TL_STATEMENT_SIZE,
    TL_STATEMENT_DEFINITION,
    TL_STATEMENT_EXPORT /* `output` before a name that is defined already */
} tl_statement_kind;

typedef struct tl_statement {
    tl_statement_kind kind;
    const tl_token *name;
    bool is_output;
    tl_dtype dtype;    /* of an input */
    tl_syntaxes shape; /* likewise */
    const tl_syntax *element;
    tl_index_syntaxes axes;    /* the indices on the left */
    tl_index_syntaxes indices; /* those and the folds', in the order of the text */
    tl_map index_names;        /* its keys are their names */
} tl_statement;

/* Reads the statement at *next, and moves that past it. False at the end of the text. */
bool tl_parse_statement(tl_source *source, const tl_token **next, tl_statement *statement);

/* Whether a word is "f32" or the like. */
bool tl_dtype_named(const char *word, tl_dtype *dtype);

/* The precedence of a token as an operator that makes chains, from the loosest. */
typedef enum tl_precedence {
    TL_PRECEDENCE_OR,
    TL_PRECEDENCE_AND,
    TL_PRECEDENCE_COMPARISON,
    TL_PRECEDENCE_SUM,
    TL_PRECEDENCE_PRODUCT,
    TL_PRECEDENCE_NONE
} tl_precedence;

tl_precedence tl_precedence_of(const tl_token *token);

#endif
