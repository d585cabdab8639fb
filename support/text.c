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
