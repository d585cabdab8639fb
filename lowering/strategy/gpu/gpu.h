/* What the GPU's strategies share: how a block's threads deal out, copy and multiply tiles. */
#ifndef TL_LOWERING_STRATEGY_GPU_GPU_H
#define TL_LOWERING_STRATEGY_GPU_GPU_H

#include "lowering/strategy/analysis.h"
#include "lowering/strategy/shape.h"

/* In the order in which their loops nest. */
typedef enum tl_holder { TL_BY_WARPS, TL_BY_LANES, TL_BY_REGISTERS } tl_holder;

typedef struct tl_deal_digit {
    tl_holder holder;
    int64_t extent;
    int loop;
} tl_deal_digit;

/* One side of a tile, as digits from the highest down. Each says who tells its values apart. */
typedef struct tl_deal {
    tl_deal_digit at[6];
    int count;
} tl_deal;

/* Adds a lower digit, unless its extent is 1. */
void tl_add_digit(tl_deal *deal, tl_holder holder, int64_t extent);
int64_t tl_deal_size(const tl_deal *deal);

/* Splits a loop into the digits. Returns the loop over whole deals, or TL_NO_LOOP for just one. */
int tl_deal_out(tl_schedule *s, int loop, tl_deal *deal);
tl_loops tl_held_by(tl_schedule *s, const tl_deal *deal, tl_holder holder);

/* With the loops over registers replaced by their latest copies. */
tl_deal tl_copy_of_deal(const tl_schedule *s, tl_deal deal);

/* Puts the loops of two sides inside some others, and marks those over threads. Returns the last
 * loop outside the registers. */
int tl_arrange_deals(tl_schedule *s, tl_loops outer, const tl_deal *rows, const tl_deal *columns);
/* Marks the loops over registers, as a vector where they hold neighbours of a stored result. */
void tl_unroll_deal(tl_schedule *s, const tl_deal *deal, bool is_stored);

/* Lets all threads fill a shared tile that was just made from the loops `rows`, then `columns`. */
void tl_copy_together(tl_schedule *s, int tile, tl_loops rows, tl_loops columns, int64_t gap_bytes,
                      int64_t threads, const tl_target *target);

typedef enum tl_unit { TL_UNIT_SCALAR, TL_UNIT_MMA, TL_UNIT_WGMMA } tl_unit;

typedef struct tl_factor {
    int operand;
    bool runs_along_k;
    bool is_near; /* already a tile, so it needs no copy in shared memory */
    tl_deal deal;
} tl_factor;

/* A fold whose reader has dealt out its loops. */
typedef struct tl_block_product {
    tl_unit unit;
    int fold;
    int depth;          /* the folded loop, of a constant extent, that the shared tiles cover */
    int place, staging; /* the loops in which the sums and the shared tiles live */
    int64_t threads;
    tl_factor rows, columns;
    int64_t staged_bytes[2]; /* set by tl_multiply_in_block: of the two tiles */
} tl_block_product;

/* The best unit for a fold's types. */
tl_unit tl_unit_for(const tl_schedule *s, int fold, const tl_target *target);
/* Fills in all but the deal. */
tl_factor tl_inspect_factor(const tl_schedule *s, int fold, int operand);
/* How a unit deals `size` rows or columns out to `warps` warps, or groups of four for wgmma. */
tl_deal tl_deal_for(tl_unit unit, bool is_rows, const tl_factor *factor, int64_t size,
                    int64_t warps);

/* False if the operands do not suit the unit after all, which spoils the schedule. */
bool tl_multiply_in_block(tl_schedule *s, tl_block_product *p, const tl_target *target);

/* Lets TMA store a result that is dealt out for wgmma, and marks its rows. False if it cannot. */
bool tl_store_by_tma(tl_schedule *s, const tl_deal *rows, const tl_deal *columns);

#endif
