/* Integer arithmetic that C lacks. Divisors are positive. */
#ifndef TL_SUPPORT_INTEGER_H
#define TL_SUPPORT_INTEGER_H

#include <stdint.h>

static inline int64_t tl_min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t tl_max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t tl_div_down(int64_t a, int64_t divisor)
{
    return a / divisor - (a % divisor < 0);
}

static inline int64_t tl_div_up(int64_t a, int64_t divisor)
{
    return a / divisor + (a % divisor > 0);
}

static inline int64_t tl_round_up(int64_t a, int64_t multiple)
{
    return tl_div_up(a, multiple) * multiple;
}

static inline int64_t tl_gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

/* The least power of two that is at least a. */
static inline int64_t tl_power_of_two_above(int64_t a)
{
    return a <= 1 ? 1 : (int64_t)1 << (64 - __builtin_clzll((uint64_t)a - 1));
}

#endif
