/* From syntax to the DSL's scalars. */
#ifndef TL_FRONTEND_NOTATION_EXPRESSION_H
#define TL_FRONTEND_NOTATION_EXPRESSION_H

#include "frontend/notation/env.h"

/* The indices must have their values. Raises on a mistake. */
tl_tensor *tl_build_expression(tl_env *env, const tl_syntax *node);

/* An expression that must be a size. In an input's shape, a new name becomes a symbol. */
tl_extent tl_build_size(tl_env *env, const tl_syntax *node);

/* The values of some indices. */
tl_list tl_index_values(tl_env *env, tl_index_syntaxes indices);

#endif
