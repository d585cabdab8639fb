#include "tool/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool tool_read_text(const char *path, char **text)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return tool_fail("cannot read %s: %s", path, strerror(errno));
    size_t capacity = 0;
    ssize_t length = getdelim(text, &capacity, '\0', file);
    int error = ferror(file) ? errno : 0;
    fclose(file);
    if (error)
        return tool_fail("cannot read %s: %s", path, strerror(error));
    if (length <= 0)
        return tool_fail("%s is empty", path);
    return (*text)[length - 1] || tool_fail("%s is not plain text; save it as UTF-8", path);
}
