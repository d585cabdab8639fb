/* Messages for the host that are no failures. */
#ifndef TL_SUPPORT_LOG_H
#define TL_SUPPORT_LOG_H

#include "support/error.h"

#include <tenlo/host.h>

/* Hands one line to the host's logger, if it has one. Allocates nothing, and leaves tl_last_error,
 * which may be among the arguments, as it is. */
void tl_log_message(tl_log_level level, const char *format, ...) TL_PRINTF(2);

#endif
