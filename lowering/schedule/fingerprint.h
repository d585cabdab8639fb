#ifndef TL_LOWERING_SCHEDULE_FINGERPRINT_H
#define TL_LOWERING_SCHEDULE_FINGERPRINT_H

#include "lowering/schedule/schedule.h"

/* The `kind` of a MUL by a factor that cancels later. It only keeps a value in range, and changes
 * no loop, so a fingerprint sees just its first operand. */
enum { TL_MUL_CANCELS = 1 };

/* Sixteen hex digits that stand for a kernel before any step: all that its printed form says, and
 * the types of its parameters, but no names. The same in every process. */
const char *tl_fingerprint(const tl_schedule *s);

/* The same kind of digest for any text. */
const char *tl_digest(tl_arena *arena, const char *text);

#endif
