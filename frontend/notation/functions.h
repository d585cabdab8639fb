/* The operators and functions of the notation. */
#ifndef TL_FRONTEND_NOTATION_FUNCTIONS_H
#define TL_FRONTEND_NOTATION_FUNCTIONS_H

#include "frontend/notation/env.h"

/* A value, and the text that gave it. */
typedef struct tl_argument {
    tl_tensor *value;
    tl_excerpt at;
} tl_argument;

/* Applies the operator, function or cast that a token names. */
tl_tensor *tl_call_function(tl_env *env, const tl_token *name, const tl_argument *arguments,
                            int count);

/* Raises a mistake that names each argument and its type. */
_Noreturn void tl_refuse_types(tl_env *env, const tl_token *name, const tl_argument *arguments,
                               int count);
/* As tl_env_check, but words a mistake of types in that way. */
void tl_check_call(tl_env *env, const tl_token *name, const tl_argument *arguments, int count);

#endif
