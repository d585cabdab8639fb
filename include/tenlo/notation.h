/* Index notation: tensors written as formulas. docs/notation.md describes the language.
 *
 *     tl_tensor *c = tl_notation(cx, "c[i, j] = sum(k) a[i, k] * b[k, j]", "a, b", TL_LIST(a, b));
 */
#ifndef TENLO_NOTATION_H
#define TENLO_NOTATION_H

#include <tenlo/graph.h>

/* Builds each statement of the text, declares its inputs and outputs, and returns the value of the
 * last statement. The text knows the values by `names`, which has one name for each, with commas
 * between them, and may be NULL if there are none. A tl_int under the name of a size fixes that
 * size. The message of a mistake gives its line and column, and shows the line. */
TL_API tl_tensor *tl_notation(tl_context *cx, const char *text, const char *names, tl_list values);

#endif
