/* From text to tokens. */
#ifndef TL_FRONTEND_NOTATION_LEXER_H
#define TL_FRONTEND_NOTATION_LEXER_H

#include "frontend/notation/source.h"

#include <string.h>

typedef enum tl_token_kind {
    TL_TOKEN_NAME,
    TL_TOKEN_INTEGER,
    TL_TOKEN_FLOAT,
    TL_TOKEN_MARK,  /* an operator, a bracket or a keyword */
    TL_TOKEN_BREAK, /* a line's end or a semicolon, outside brackets */
    TL_TOKEN_END
} tl_token_kind;

typedef struct tl_token {
    tl_token_kind kind;
    int span; /* from an opening bracket, how many tokens on its partner is */
    tl_excerpt at;
    const char *word; /* a name, which is interned, or a mark; otherwise empty */
    union {
        int64_t integer;
        double real;
    };
} tl_token;

/* The last two tokens are a break and the end. Raises unless the brackets pair up. */
const tl_token *tl_tokenize(tl_source *source);

/* The length of the name at the start of a text. 0 if there is none, or only a keyword. */
size_t tl_name_length(const char *text);

static inline bool tl_token_is(const tl_token *token, const char *word)
{
    return strcmp(token->word, word) == 0;
}

#endif
