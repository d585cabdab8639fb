/* Errors, and allocation that does not fail. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"

static char reason[8192];

const char *cli_error(void)
{
    return reason;
}

bool cli_fail(const char *format, ...)
{
    char text[sizeof reason];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(reason, text, strlen(text) + 1);
    return false;
}

bool cli_ok(tl_status status)
{
    return status == TL_OK || cli_fail("%s", tl_last_error());
}

int cli_report(void)
{
    fflush(stdout);
    fprintf(stderr, "tenlo: %s\n", reason);
    return CLI_EXIT_FAILED;
}

void cli_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("tenlo: note: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void cli_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("tenlo: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\nTry 'tenlo --help'.\n", stderr);
    va_end(arguments);
    /* From the middle of parsing, so without a leak checker's last look at what that holds. */
    fflush(stdout);
    _Exit(CLI_EXIT_USAGE);
}

static _Noreturn void out_of_memory(void)
{
    cli_fail("out of memory");
    exit(cli_report());
}

void *cli_alloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

char *cli_format(const char *format, ...)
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

int cli_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    cli_fail("cannot write to standard output");
    return cli_report();
}
