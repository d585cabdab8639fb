#include "tool/message.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *tool_program = "tenlo";
static char reason[8192];

const char *tool_error(void)
{
    return reason;
}

bool tool_fail(const char *format, ...)
{
    char text[sizeof reason];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(reason, text, strlen(text) + 1);
    return false;
}

bool tool_ok(tl_status status)
{
    return status == TL_OK || tool_fail("%s", tl_last_error());
}

/* Spells out the control characters, but for those that lay out a message. */
static void put_as_text(FILE *out, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (c[0] == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0) /* the C1 controls, in UTF-8 */
            fprintf(out, "\\u%04x", *++c);
        else if (iscntrl(*c) && *c != '\n' && *c != '\t')
            fprintf(out, "\\x%02x", *c);
        else
            fputc(*c, out);
    }
}

static void print_as_text(FILE *out, const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        return;
    put_as_text(out, text);
    free(text);
}

void tool_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_as_text(stdout, format, arguments);
    va_end(arguments);
}

char *tool_one_line(const char *name)
{
    char *line = tool_alloc(2 * strlen(name) + 1, 1), *end = line;
    for (; *name; name++) {
        if (*name == '\n' || *name == '\t')
            end = stpcpy(end, *name == '\n' ? "\\n" : "\\t");
        else
            *end++ = *name;
    }
    return line;
}

int tool_report(void)
{
    fflush(stdout);
    fprintf(stderr, "%s: ", tool_program);
    put_as_text(stderr, reason);
    fputc('\n', stderr);
    return TOOL_EXIT_FAILED;
}

void tool_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: note: ", tool_program);
    print_as_text(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void tool_log_warnings(void *state, tl_log_level level, const char *message)
{
    (void)state;
    if (level == TL_LOG_WARNING)
        fprintf(stderr, "%s: warning: %s\n", tool_program, message);
}

void tool_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", tool_program);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\nTry '%s --help'.\n", tool_program);
    va_end(arguments);
    /* From the middle of parsing, so without a leak checker's last look at what that holds. */
    fflush(stdout);
    _Exit(TOOL_EXIT_USAGE);
}

static _Noreturn void out_of_memory(void)
{
    tool_fail("out of memory");
    exit(tool_report());
}

void *tool_alloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

char *tool_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        out_of_memory();
    return text;
}

int tool_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    tool_fail("cannot write to standard output");
    return tool_report();
}

void tool_print_version(void)
{
    printf("tenlo %s\n", tl_version());
}
