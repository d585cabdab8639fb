/* How a contraction on a CPU is cut into register tiles, blocks and tasks. B is the operand that
 * uses n, and A the other. */
#ifndef TL_LOWERING_STRATEGY_CPU_BLOCKING_H
#define TL_LOWERING_STRATEGY_CPU_BLOCKING_H

#include "lowering/strategy/cpu/cpu.h"

enum {
    TL_MOST_ROWS = 12,
    TL_ROWS_APART = 6, /* that have addresses of their own */
    TL_UNROLLED_K = 7
};

typedef struct tl_operand_facts {
    int which;
    bool is_constant;
    bool is_plain;     /* one read that needs no mask, and moves steadily with k */
    bool is_converted; /* which is cheap for a vector, and not for a scalar */
    bool is_decoded;   /* from constants that take less room than it would */
    bool is_word;      /* of several narrow elements */
    bool runs_along_k, runs_across_k;
} tl_operand_facts;

/* `across` is the operand's own loop, m or n. */
tl_operand_facts tl_inspect_operand(tl_schedule *s, int fold, int which, int across);

/* How far an operand moves with a loop; NULL if it is no read, or moves unsteadily. */
tl_node *tl_operand_stride(const tl_schedule *s, const tl_kernel_shape *shape, int which, int loop);
tl_node *tl_stride_of_a(const tl_schedule *s, const tl_kernel_shape *shape, int loop);

typedef struct tl_blocking {
    int64_t lanes, vectors, rows; /* the register tile */
    int64_t taps;                 /* rows of B that it holds at once */
    int64_t sets, spare;          /* of accumulators, and the registers that an instruction needs */
    int64_t m_tiles, n_tiles;     /* in a task */
    int64_t m_cuts;               /* the ways to divide m that are tried */
    int64_t k;                    /* in a block */
    bool splits_k, packs_b;
} tl_blocking;

/* Sets the register tile, from the lanes and the taps. */
void tl_choose_registers(tl_schedule *s, tl_blocking *b, int64_t m, int64_t n,
                         const tl_target *target);

tl_blocking tl_choose_blocking(tl_schedule *s, const tl_kernel_shape *shape,
                               tl_operand_facts b_side, int64_t taps, int workers,
                               const tl_target *target);

#endif
