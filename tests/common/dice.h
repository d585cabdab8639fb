/* Seeded choices that are the same on every machine. C leaves the order of arguments open, so roll
 * at most once in an expression. */
#ifndef TESTS_COMMON_DICE_H
#define TESTS_COMMON_DICE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct dice {
    uint64_t state;
} dice;

/* SplitMix64 */
static inline uint64_t roll_bits(dice *d)
{
    uint64_t bits = d->state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

/* Both ends included. */
static inline int roll(dice *d, int64_t low, int64_t high)
{
    return (int)(low + (int64_t)(roll_bits(d) % (uint64_t)(high - low + 1)));
}

static inline bool one_in(dice *d, int count)
{
    return roll(d, 1, count) == 1;
}

#define ONE_OF(d, array) ((array)[roll(d, 0, (int)(sizeof(array) / sizeof *(array)) - 1)])

typedef struct seed_range {
    uint64_t first, count;
} seed_range;

/* From TENLO_SEEDS, which is SEED or FIRST:COUNT, or else the first so many. */
seed_range seeds_to_try(uint64_t default_count);

#endif
