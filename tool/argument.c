#include "tool/argument.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Whether a number took all of the text, but for blanks such as a script's carriage return. */
static bool is_whole_text(const char *text, const char *end)
{
    return end > text && !end[strspn(end, " \t\r\n")];
}

int64_t tool_parse_integer(const char *option, const char *text, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (!is_whole_text(text, end) || errno || value < least || value > most) {
        if (most == INT64_MAX)
            tool_usage_error("%s takes a whole number of at least %" PRId64 ", not '%s'", option,
                             least, text);
        tool_usage_error("%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                         option, least, most, text);
    }
    return value;
}

double tool_parse_number(const char *option, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (!is_whole_text(text, end) || !isfinite(value) || value < 0)
        tool_usage_error("%s takes a number such as 0.001 or 1e-3, not '%s'", option, text);
    return value;
}

int tool_parse_choice(const char *option, const char *text, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    tool_fail("%s", choices[0]);
    for (int i = 1; choices[i]; i++)
        tool_fail("%s%s%s", tool_error(), choices[i + 1] ? ", " : " or ", choices[i]);
    tool_usage_error("%s takes %s, not '%s'", option, tool_error(), text);
}

bool tool_is_number(const char *text)
{
    char *end;
    strtod(text, &end);
    return is_whole_text(text, end);
}
