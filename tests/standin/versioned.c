/* A library of the toolkit that exists in two versions, to show which one gets loaded. */
#include "abi.h"

TL_EMU_API int version(void);

int version(void)
{
    return TL_EMU_VERSION;
}
