/* Conditions in a kernel's expression that can shorten its loops. */
#ifndef TL_LOWERING_SCHEDULE_GUARDS_H
#define TL_LOWERING_SCHEDULE_GUARDS_H

#include "lowering/schedule/state.h"

/* A fold skips the iterations that could only merge its identity, and a tile then skips the
 * elements that only those would read.
 *
 *     t[j < 512] = f(j)                               t[j < 512] = f(j) if j < n
 *     sum(k < 512) select(k < n, t[k], 0)      =>     sum(k < 512) t[k] if k < n                 */
void tl_infer_guards(tl_schedule *s);

#endif
