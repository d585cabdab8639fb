/* The sizes that strategies guess at, and that a tuner may vary. */
#ifndef TL_LOWERING_STRATEGY_KNOBS_H
#define TL_LOWERING_STRATEGY_KNOBS_H

#include "lowering/schedule/schedule.h"

typedef enum tl_knob {
    TL_KNOB_TASK_WORK,
    TL_KNOB_FOLD_CHAINS,
    TL_KNOB_STRIP,
    TL_KNOB_TRANSPOSE_TILE,
    TL_KNOB_TILE_VECTORS,
    TL_KNOB_K_BLOCK,
    TL_KNOB_PANEL,
    TL_KNOB_ROW_BLOCK, /* the rows that share a copy of the other operand; on a GPU, a cluster */
    TL_KNOB_BLOCK_TILE,
    TL_KNOB_STAGES,

    TL_KNOB_ROW_THREADS,
    TL_KNOB_COUNT
} tl_knob;

const char *tl_knob_name(tl_knob knob);

/* A setting that a kernel cannot take is refused like any illegal step. */
typedef struct tl_knobs {
    int doublings[TL_KNOB_COUNT];  /* of the guess; negative ones halve it */
    bool consulted[TL_KNOB_COUNT]; /* set by the strategies */
} tl_knobs;

/* A guess as s->knobs adjust it. At least 1. */
int64_t tl_turn_knob(const tl_schedule *s, tl_knob knob, int64_t guess);

#endif
