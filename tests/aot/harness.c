#include "tests/aot/harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char pattern[] = "/tmp/tenlo_aot_XXXXXX";
static char folder[sizeof pattern];

int enter_scratch(void **state)
{
    (void)state;
    return !mkdtemp(memcpy(folder, pattern, sizeof pattern)) || chdir(folder);
}

int leave_scratch(void **state)
{
    (void)state;
    return chdir("/") || shell("rm -r %s", folder);
}

int shell(const char *format, ...)
{
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    int status = system(command); // NOLINT(cert-env33-c)
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
