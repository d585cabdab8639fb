/* A string that grows in an arena. Start one as (tl_text){.arena = arena}. */
#ifndef TL_SUPPORT_TEXT_H
#define TL_SUPPORT_TEXT_H

#include "support/arena.h"

typedef struct tl_text {
    tl_arena *arena;
    char *chars;
    size_t length, capacity;
} tl_text;

void tl_text_add(tl_text *text, const char *format, ...) TL_PRINTF(2);

/* Valid until the text next grows. */
const char *tl_text_string(const tl_text *text);

/* A name with its control characters spelled out, so that it cannot end a line. */
const char *tl_escaped(tl_arena *arena, const char *name);

#endif
