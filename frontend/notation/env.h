/* The environment: what a text's names stand for, and the context that it is built in. */
#ifndef TL_FRONTEND_NOTATION_ENV_H
#define TL_FRONTEND_NOTATION_ENV_H

#include "frontend/notation/parser.h"

typedef struct tl_env {
    tl_source *source;
    tl_arena *arena;
    tl_context *cx;
    tl_map definitions;            /* by interned name */
    const tl_statement *statement; /* the one that is being built */
    bool is_in_size;               /* the expression at hand is an extent */
} tl_env;

/* `token` is where the text defines the name, or NULL if the host does. */
void tl_env_define(tl_env *env, const char *name, const tl_token *token, tl_tensor *value);
/* NULL if the name is not defined. */
tl_tensor *tl_env_find(const tl_env *env, const char *name);
/* The same, but raises in that case. */
tl_tensor *tl_env_value(tl_env *env, const tl_token *name);
/* The size of that name, which is a symbol unless the host has given its value. */
tl_tensor *tl_env_size(tl_env *env, const tl_token *name);
/* The tensor that a read names. Raises unless it has an axis for each subscript. */
tl_tensor *tl_env_read_tensor(tl_env *env, const tl_syntax *read);

/* If a builder has recorded a mistake, raises it as that of an excerpt. */
void tl_env_check(tl_env *env, tl_excerpt at);

/* "3", "n - 2" and so on. */
const char *tl_env_show_extent(tl_env *env, tl_extent extent);

#endif
