#include "support/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

static struct {
    tl_logger *write;
    void *state;
} host;

void tl_set_logger(tl_logger *logger, void *state)
{
    host.write = logger;
    host.state = state;
}

void tl_log_message(tl_log_level level, const char *format, ...)
{
    if (!host.write)
        return;
    char message[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A path or a model's name must not start a line of its own. */
    for (char *c = message; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = ' ';
    host.write(host.state, level, message);
}
