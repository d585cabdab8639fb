/* Steps as text, one to a line. tl_schedule_print writes what this reads. */
#ifndef TL_LOWERING_SCHEDULE_TEXT_H
#define TL_LOWERING_SCHEDULE_TEXT_H

#include "lowering/schedule/schedule.h"

typedef struct tl_line {
    int number;
    TL_VEC(const char *) words; /* at least one, and safe to print */
} tl_line;

typedef TL_VEC(tl_line) tl_lines;

/* Leaves out comments and empty lines. */
tl_lines tl_split_lines(tl_arena *arena, const char *text);

/* Applies the step that a line spells. */
void tl_apply_line(tl_schedule *s, const tl_line *line);

#endif
