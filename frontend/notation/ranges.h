/* The ranges of indices, as they are stated or as they follow from the subscripts. */
#ifndef TL_FRONTEND_NOTATION_RANGES_H
#define TL_FRONTEND_NOTATION_RANGES_H

#include "frontend/notation/env.h"

/* Gives each index of the current statement its value, and its extent if that can be found. */
void tl_infer_ranges(tl_env *env);

/* Raises if one was not. This comes after the element is built, since a mistake there, such as
 * x(i) for x[i], is often the cause. */
void tl_demand_ranges(tl_env *env);

#endif
