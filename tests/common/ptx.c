#include "tests/common/ptx.h"

#include <string.h>

int occurrences(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

int ptx_wide_accesses(const char *ptx, const char *opcode)
{
    int count = 0;
    for (const char *at = ptx; (at = strstr(at, opcode)); at++) {
        const char *vector = at + strcspn(at, "v \t");
        count += strncmp(vector, "v4.", 3) == 0   ? strncmp(vector + 4, "32", 2) == 0
                 : strncmp(vector, "v2.", 3) == 0 ? strncmp(vector + 4, "64", 2) == 0
                                                  : 0;
    }
    return count;
}
