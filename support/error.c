#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[TL_MESSAGE_CAPACITY];

const char *tl_last_error(void)
{
    return last_error;
}

tl_status tl_fail(tl_status status, const char *format, ...)
{
    char message[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
    return status;
}
