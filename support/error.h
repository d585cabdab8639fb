/* The message that accompanies a failed status. */
#ifndef TL_SUPPORT_ERROR_H
#define TL_SUPPORT_ERROR_H

#include <tenlo/base.h>

#define TL_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum { TL_MESSAGE_CAPACITY = 2048 };

/* Sets this thread's tl_last_error, which may be among the arguments, and returns the status. */
tl_status tl_fail(tl_status status, const char *format, ...) TL_PRINTF(2);

#endif
