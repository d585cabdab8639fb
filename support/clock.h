#ifndef TL_SUPPORT_CLOCK_H
#define TL_SUPPORT_CLOCK_H

#include <time.h>

/* For differences only. */
static inline double tl_seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
