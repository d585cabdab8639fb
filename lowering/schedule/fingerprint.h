#ifndef TL_LOWERING_SCHEDULE_FINGERPRINT_H
#define TL_LOWERING_SCHEDULE_FINGERPRINT_H

#include "lowering/schedule/schedule.h"

/* Sixteen hex digits that stand for a kernel before any step: all that its printed form says, and
 * the types of its parameters, but no names. The same in every process. */
const char *tl_fingerprint(const tl_schedule *s);

/* The same kind of digest for any text. */
const char *tl_digest(tl_arena *arena, const char *text);

#endif
