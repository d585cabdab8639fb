#include "support/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tl_text_add(tl_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t added = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    if (text->length + added >= text->capacity) {
        size_t capacity = 2 * (text->length + added) + 1;
        char *grown = tl_block_take(text->arena, capacity);
        if (text->chars)
            memcpy(grown, text->chars, text->length);
        tl_block_return(text->arena, text->chars, text->capacity);
        text->chars = grown;
        text->capacity = capacity;
    }
    va_start(arguments, format);
    vsnprintf(text->chars + text->length, added + 1, format, arguments);
    va_end(arguments);
    text->length += added;
}

const char *tl_text_string(const tl_text *text)
{
    return text->chars ? text->chars : "";
}

const char *tl_escaped(tl_arena *arena, const char *name)
{
    tl_text text = {.arena = arena};
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        if (c[0] == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0) /* the C1 controls, in UTF-8 */
            tl_text_add(&text, "\\u%04x", *++c);
        else if (*c < ' ' || *c == 0x7F)
            tl_text_add(&text, "\\x%02x", *c);
        else
            tl_text_add(&text, "%c", *c);
    }
    return tl_text_string(&text);
}
