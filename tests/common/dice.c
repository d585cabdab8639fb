#include "tests/common/dice.h"

#include <stdlib.h>

seed_range seeds_to_try(uint64_t default_count)
{
    const char *wanted = getenv("TENLO_SEEDS");
    if (!wanted || !*wanted)
        return (seed_range){0, default_count};
    char *rest;
    uint64_t first = strtoull(wanted, &rest, 10);
    return (seed_range){first, *rest == ':' ? strtoull(rest + 1, NULL, 10) : 1};
}
