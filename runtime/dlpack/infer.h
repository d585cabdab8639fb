/* Works out symbols from the sizes that they give, by running a plan's formulas backwards. */
#ifndef TL_RUNTIME_DLPACK_INFER_H
#define TL_RUNTIME_DLPACK_INFER_H

#include "runtime/plan.h"

#define TL_UNKNOWN INT64_MIN

typedef struct tl_inference {
    const tl_plan *plan;
    int64_t *symbols, *sizes; /* TL_UNKNOWN, or what is known so far */
} tl_inference;

/* Makes every symbol unknown. */
void tl_infer_begin(const tl_inference *known);

/* Returns whether a size's value has given away another symbol, as 2 * n + 1 or a * n does. It
 * checks nothing: a value that does not fit gives a symbol that does not lead back to it. */
bool tl_infer_from(const tl_inference *known, tl_size size, int64_t value);

#endif
