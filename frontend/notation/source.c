#include "frontend/notation/source.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MARGIN = 80, /* the characters of a long line that are shown on either side of the place */
    LONGEST_CHARACTER = 4,
    LONGEST_QUOTE = 60
};

static bool ends_line(char c)
{
    return c == '\n' || c == '\r' || c == '\0';
}

static bool continues_character(char c)
{
    return ((unsigned char)c & 0xC0) == 0x80;
}

/* A line ends with LF, CRLF or CR. */
int tl_source_line(const tl_source *source, tl_excerpt at)
{
    int line = 1;
    for (const char *c = source->text; c < at.start; c++)
        line += *c == '\n' || (*c == '\r' && c[1] != '\n');
    return line;
}

/* Even malformed UTF-8 has no more than LONGEST_CHARACTER bytes in one. */
static const char *after_character(const char *c)
{
    int length = 1;
    while (length < LONGEST_CHARACTER && (unsigned char)*c >= 0xC0 &&
           continues_character(c[length]))
        length++;
    return c + length;
}

/* A line, and the marks that go below it. */
typedef struct picture {
    char line[2 * MARGIN * LONGEST_CHARACTER + 8], marks[2 * MARGIN + 8];
    int line_length, mark_count;
} picture;

/* A tab takes one column, and no control character reaches a terminal. */
static void draw_character(picture *p, const char *c)
{
    unsigned char first = (unsigned char)*c;
    bool is_control = first < ' ' || first == 0x7F || continues_character(*c) ||
                      (first == 0xC2 && (unsigned char)c[1] < 0xA0);
    if (is_control)
        p->line[p->line_length++] = first == '\t' ? ' ' : '?';
    for (const char *end = after_character(c); !is_control && c < end; c++)
        p->line[p->line_length++] = *c;
}

/* Returns the column of the excerpt. */
static int draw_line(const tl_source *source, tl_excerpt at, picture *p)
{
    const char *c = at.start;
    while (c > source->text && !ends_line(c[-1]))
        c--;
    int before = 0;
    for (const char *counted = c; counted < at.start; counted = after_character(counted))
        before++;
    if (before > MARGIN) {
        p->line_length = sprintf(p->line, "...");
        p->mark_count = sprintf(p->marks, "   ");
    }
    int column = 0;
    for (; !ends_line(*c) && column < before + MARGIN; c = after_character(c), column++) {
        if (column < before - MARGIN)
            continue;
        draw_character(p, c);
        if (c < at.end)
            p->marks[p->mark_count++] = c < at.start ? ' ' : '^';
    }
    if (!ends_line(*c))
        sprintf(p->line + p->line_length, "...");
    if (!strchr(p->marks, '^'))
        p->marks[p->mark_count++] = '^';
    return before + 1;
}

void tl_source_fail(tl_source *source, tl_excerpt at, tl_status status, const char *format, ...)
{
    char reason[TL_MESSAGE_CAPACITY / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    picture p = {0};
    int column = draw_line(source, at, &p);
    tl_raise(&source->scratch.arena, status, "line %d, column %d: %s\n    %s\n    %s",
             tl_source_line(source, at), column, reason, p.line, p.marks);
}

const char *tl_source_quote(tl_source *source, tl_excerpt at)
{
    int length = 0;
    while (at.start + length < at.end && length < LONGEST_QUOTE && at.start[length] != '#' &&
           !ends_line(at.start[length]))
        length++;
    char *quote = tl_format(&source->scratch.arena, "%.*s%s", length, at.start,
                            at.start + length < at.end ? "..." : "");
    for (char *tab = quote; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return quote;
}
