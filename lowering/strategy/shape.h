/* The kinds of kernel, and the strategy for each on each kind of machine. */
#ifndef TL_LOWERING_STRATEGY_SHAPE_H
#define TL_LOWERING_STRATEGY_SHAPE_H

#include "ir/target/target.h"
#include "lowering/strategy/knobs.h"

typedef enum tl_pattern {
    TL_PATTERN_MAP,     /* no folds */
    TL_PATTERN_ROWS,    /* lanes share the work of each fold */
    TL_PATTERN_COLUMNS, /* each lane does the folds of its own result */
    TL_PATTERN_CONTRACTION,
    TL_PATTERN_COUNT
} tl_pattern;

/* A nest that fills a global tile, or one link of a chain, taken apart. */
typedef struct tl_kernel_shape {
    tl_pattern pattern;
    int nest;
    tl_loops loops;
    bool in_chain;  /* it runs inside a task that another nest has made */
    tl_loops inner; /* the nests that it reads, each after those that it reads in turn */
    int row_loops;  /* how many leading loops those depend on */

    /* Of a contraction, whose loops are fused and reordered to: batch, m, n. */
    tl_loops batch;
    int m, n; /* m is TL_NO_LOOP for one row. A second nest in `inner` adds up scaled blocks. */
    int n_operand; /* the operand that uses n; the other uses m */
} tl_kernel_shape;

typedef void tl_strategy(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target);

/* Schedules some of a nest's loops, and the nests that depend on those, as a part of one task. */
void tl_schedule_link(tl_schedule *s, int nest, tl_loops loops, const tl_target *target);

/* For a kernel that updates its result in place. */
void tl_schedule_update(tl_schedule *s, const tl_target *target);

/* Schedules a global nest if it reads others, and moves into it those that it can. */
bool tl_tile_stencils(tl_schedule *s, int nest, const tl_target *target);

/* Schedules a kernel if it is a chain of contractions. */
bool tl_cpu_chain(tl_schedule *s, const tl_target *target);
/* Gives the global nest that it has scheduled, or -1 if the kernel is no attention. */
int tl_gpu_attention(tl_schedule *s, const tl_target *target);

/* Before the rows of a GPU's convolution are fused: pads each line of pixels to whole boxes for
 * TMA, if that wastes little. */
tl_loops tl_align_rows(tl_schedule *s, int fold, tl_loops rows, const tl_target *target);

tl_strategy tl_cpu_map, tl_cpu_rows, tl_cpu_columns, tl_cpu_contraction;
tl_strategy tl_gpu_map, tl_gpu_rows, tl_gpu_columns, tl_gpu_contraction;

#endif
