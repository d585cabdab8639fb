/* The values of a command line's options. Text that does not parse is wrong usage, and exits. */
#ifndef TL_TOOL_ARGUMENT_H
#define TL_TOOL_ARGUMENT_H

#include "tool/message.h"

int64_t tool_parse_integer(const char *option, const char *text, int64_t least, int64_t most);
double tool_parse_number(const char *option, const char *text); /* finite and not negative */
/* The position of the text among choices that end with NULL. */
int tool_parse_choice(const char *option, const char *text, const char *const *choices);

bool tool_is_number(const char *text);

#endif
