#include "support/options.h"

#include <string.h>

enum { LARGEST_PLAUSIBLE_SIZE = 4096 };

tl_status tl_options_read(void *ours, size_t our_size, const void *given, const char *macro)
{
    memset(ours, 0, our_size);
    *(size_t *)ours = our_size;
    if (!given)
        return TL_OK;
    size_t size = *(const size_t *)given;
    if (size < sizeof size || size > LARGEST_PLAUSIBLE_SIZE)
        return tl_fail(TL_ERR_ARGUMENT, "the size field is %zu; start the structure from %s", size,
                       macro);
    for (size_t at = our_size; at < size; at++)
        if (((const char *)given)[at])
            return tl_fail(TL_ERR_UNSUPPORTED, "%s sets a field that tenlo %s lacks", macro,
                           TL_VERSION);
    memcpy(ours, given, size < our_size ? size : our_size);
    *(size_t *)ours = our_size;
    return TL_OK;
}
