/* The text of a formula, and messages that point into it. */
#ifndef TL_FRONTEND_NOTATION_SOURCE_H
#define TL_FRONTEND_NOTATION_SOURCE_H

#include "ir/core/node.h"

typedef struct tl_excerpt {
    const char *start, *end;
} tl_excerpt;

typedef struct tl_source {
    const char *text; /* after any byte-order mark */
    tl_ir scratch;    /* interns the names, and its arena holds the tokens and the syntax */
} tl_source;

/* Raises a message that has the line and column of an excerpt, and shows it in its line. */
_Noreturn void tl_source_fail(tl_source *source, tl_excerpt at, tl_status status,
                              const char *format, ...) TL_PRINTF(4);

/* The line on which an excerpt starts, counted from 1. */
int tl_source_line(const tl_source *source, tl_excerpt at);

/* An excerpt as a message quotes it: on one line, and cut short if it is long. */
const char *tl_source_quote(tl_source *source, tl_excerpt at);

#endif
