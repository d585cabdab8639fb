/* What work costs on a kind of machine, as fusion and the strategies reckon it. Work is counted in
 * simple instructions: see lowering/analysis/cost.h.
 *
 * These decide the order of sums, so none depends on the number of threads. */
#ifndef TL_IR_TARGET_COSTS_H
#define TL_IR_TARGET_COSTS_H

#include <stdint.h>

/* On a CPU, a block of a chain's rows is a multiple of this, which is one of a register tile's. */
enum { TL_CHAIN_ROWS = 12, TL_SYMBOLIC_CHAIN_ROWS = 24 };

/* Tiles of a stencil leave an axis whole if it is no longer than this. */
enum { TL_SHORT_AXIS = 8 };

/* A fold at least `length` long, with at most `results` results, has too little to share out. So
 * pieces of it become tasks, and a second launch folds those. */
typedef struct tl_split_k {
    int64_t results, length, piece;
} tl_split_k;

typedef struct tl_costs {
    /* Sharing work out */
    int64_t parallel_work; /* the least that repays waking other threads */
    int64_t task_work;     /* that a task should have */
    int64_t serial_work;   /* elements of a few rows that one task may as well do alone */
    int64_t busy_rows;     /* so many rows keep the machine busy */
    tl_split_k split_rows, split_columns, split_contraction;

    /* Storing or computing again */
    double redundancy;     /* by which inlining may multiply work: enough for a padded reader */
    int64_t row_bytes;     /* that a kernel keeps between two passes over a row */
    int recomputed_passes; /* over a row, each of which may compute it again */
    int recomputed_work;   /* for each element; more than this is worth keeping */
    double stored_pairs; /* how many times its operands' size a matrix of all their pairs may take,
                            before each reader computes it again; 0 for any */

    /* Concatenations */
    int masked_pieces;     /* among which each element may choose, at one masked load apiece */
    double shortest_piece; /* the run of elements that repays writing a piece by itself */

    /* Sorting and scanning */
    int64_t counted_sort;   /* the longest row in which each key is compared with every other */
    int64_t serial_chunk;   /* the elements that one thread takes in order, in a long row */
    int64_t private_tables; /* the most that a histogram is spread over */

    /* Sums */
    int64_t sum_chain;     /* additions in a row, before rounding errors call for a fresh start */
    int64_t stencil_bytes; /* of an image, from which on the stages of a stencil go tile by tile */
} tl_costs;

extern const tl_costs tl_cpu_costs, tl_gpu_costs;

#endif
