/* Copies a contraction's operands into the order in which its register tiles read them. */
#ifndef TL_LOWERING_STRATEGY_CPU_PACKING_H
#define TL_LOWERING_STRATEGY_CPU_PACKING_H

#include "lowering/strategy/cpu/blocking.h"

/* The loops over tiles and inside one, or a nest's copies of them. */
typedef struct tl_tile_loops {
    int m, n, row, vector, lane;
} tl_tile_loops;

tl_tile_loops tl_copies_of_tile(const tl_schedule *s, tl_tile_loops t);
void tl_mark_tile(tl_schedule *s, tl_tile_loops t, tl_loop_kind kind);

/* The loops that a fold over registers runs in. */
typedef struct tl_core {
    int nest, k;
    int panel_loop;   /* packing for one task happens inside this */
    tl_loops outside; /* the loops that tell panels apart, outermost first */
    tl_tile_loops tile;
} tl_core;

void tl_pack_a(tl_schedule *s, const tl_core *c, tl_operand_facts a, bool in_chain,
               const tl_target *target);
void tl_pack_b(tl_schedule *s, const tl_core *c, tl_operand_facts b, const tl_target *target);

/* Packs each constant that the lanes read, as it is, and leaves the arithmetic on it to the run. */
void tl_pack_constants(tl_schedule *s, const tl_core *c, const tl_target *target);

#endif
