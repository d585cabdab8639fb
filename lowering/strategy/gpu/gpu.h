/* What the GPU's strategies share: how a block's threads distribute, copy and multiply tiles. */
#ifndef TL_LOWERING_STRATEGY_GPU_GPU_H
#define TL_LOWERING_STRATEGY_GPU_GPU_H

#include "ir/target/instructions.h"
#include "lowering/strategy/analysis.h"
#include "lowering/strategy/shape.h"

/* In the order in which their loops nest. */
typedef enum tl_mode_kind { TL_MODE_WARPS, TL_MODE_LANES, TL_MODE_REGISTERS } tl_mode_kind;

typedef struct tl_mode {
    tl_mode_kind kind;
    int64_t extent;
    int loop;
} tl_mode;

/* One side of a tile, as modes from the outermost in. Each runs over warps, lanes or registers. */
typedef struct tl_thread_layout {
    tl_mode at[6];
    int count;
} tl_thread_layout;

/* Adds an inner mode, unless its extent is 1. */
void tl_add_mode(tl_thread_layout *layout, tl_mode_kind kind, int64_t extent);
int64_t tl_layout_size(const tl_thread_layout *layout);

/* Splits a loop into the modes. Returns the loop over whole layouts, or TL_NO_LOOP for just one. */
int tl_distribute(tl_schedule *s, int loop, tl_thread_layout *layout);
tl_loops tl_mode_loops(tl_schedule *s, const tl_thread_layout *layout, tl_mode_kind kind);

/* With the loops over registers replaced by their latest copies. */
tl_thread_layout tl_copy_of_layout(const tl_schedule *s, tl_thread_layout layout);

/* Puts the loops of two sides inside some others, and marks those over threads. Returns the last
 * loop outside the registers. */
int tl_arrange_layouts(tl_schedule *s, tl_loops outer, const tl_thread_layout *rows,
                       const tl_thread_layout *columns);
/* Marks the loops over registers, as a vector where they hold neighbours of a stored result. */
void tl_unroll_layout(tl_schedule *s, const tl_thread_layout *layout, bool is_stored);

/* Lets all threads fill a shared tile that was just made from the loops `rows`, then `columns`. */
void tl_copy_together(tl_schedule *s, int tile, tl_loops rows, tl_loops columns, int64_t gap_bytes,
                      int64_t threads, const tl_target *target);

typedef struct tl_factor {
    int operand;
    bool runs_along_k;
    bool is_near; /* already a tile, so it needs no copy in shared memory */
    tl_thread_layout layout;
} tl_factor;

/* A fold whose reader has distributed its loops. */
typedef struct tl_block_gemm {
    tl_unit unit;
    int fold;
    int depth;          /* the folded loop, of a constant extent, that the shared tiles cover */
    int place, staging; /* the loops in which the sums and the shared tiles live */
    int64_t threads;
    tl_factor rows, columns;
    int64_t staged_bytes[2]; /* set by tl_multiply_in_block: of the two tiles */
} tl_block_gemm;

/* The best unit for a fold's types. */
tl_unit tl_unit_for(const tl_schedule *s, int fold, const tl_target *target);
/* Fills in all but the layout. */
tl_factor tl_inspect_factor(const tl_schedule *s, int fold, int operand);
/* How a unit distributes `size` rows or columns over `warps` warps, or groups of four for wgmma. */
tl_thread_layout tl_layout_for(tl_unit unit, bool is_rows, const tl_factor *factor, int64_t size,
                               int64_t warps);
/* For a product with a single row: its columns over some lanes. */
tl_thread_layout tl_lane_layout(const tl_factor *factor, int64_t size, int64_t lanes);

/* False if the operands do not suit the unit after all, which spoils the schedule. */
bool tl_multiply_in_block(tl_schedule *s, tl_block_gemm *p, const tl_target *target);

/* Lets TMA store a result that is distributed for wgmma, and marks its rows. False if it cannot. */
bool tl_store_by_tma(tl_schedule *s, const tl_thread_layout *rows, const tl_thread_layout *columns);

#endif
