/* Comparing results with what is expected. docs/cli.md gives the rule. */
#ifndef TL_TOOL_COMPARE_H
#define TL_TOOL_COMPARE_H

#include "tool/message.h"

/* A negative field asks for the default of the element type. */
typedef struct tool_tolerance {
    double relative, absolute;
} tool_tolerance;

#define TOOL_DEFAULT_TOLERANCE ((tool_tolerance){-1, -1})

/* Whether the arrays agree. Either way *error is the worst |actual - expected| divided by
 * |expected| + RMS(expected), and infinite if types, shapes or non-finite elements differ. */
bool tool_compare(const tl_array *actual, const tl_array *expected, tool_tolerance tolerance,
                  double *error);
/* The same, where the default tolerance is that of `precision`. */
bool tool_compare_as(const tl_array *actual, const tl_array *expected, tl_dtype precision,
                     tool_tolerance tolerance, double *error);

#endif
