/* The ranges of indices, as they are stated or as they follow from the subscripts. */
#ifndef TL_FRONTEND_NOTATION_RANGES_H
#define TL_FRONTEND_NOTATION_RANGES_H

#include "frontend/notation/env.h"

/* Gives each index of the current statement its extent and its value. */
void tl_infer_ranges(tl_env *env);

#endif
