/* The statements that work on a fold's state. */
#ifndef TL_LOWERING_LOOPS_ACCUMULATOR_H
#define TL_LOWERING_LOOPS_ACCUMULATOR_H

#include "ir/loop/nest.h"
#include "ir/target/target.h"

typedef struct tl_accumulator {
    tl_node *combiner;
    tl_list buffers;        /* one per component */
    tl_list position;       /* in each of them. If lanes fold apart, the last axis is theirs. */
    const tl_list *repeats; /* NULL, or by component: loops along which it is the same */
} tl_accumulator;

/* A component that some loops of its tile do not change, such as the peak of a row in attention, is
 * worked out once, where those loops are 0. Gives NULL if there is none, or it would not pay. */
const tl_list *tl_repeating_loops(tl_ir *ir, const tl_nest *nest, const tl_target *target);

/* Copies such components to their other places, once the fold is over. */
tl_node *tl_repeat_components(tl_ir *ir, tl_accumulator state);

/* Stores each value in its buffer, where the mask holds and the position is inside. */
tl_node *tl_store_all(tl_ir *ir, tl_list buffers, tl_list position, tl_list values, tl_node *mask);

tl_node *tl_reset_accumulator(tl_ir *ir, tl_accumulator state);

/* Merges in the elements where `guard` holds. */
tl_node *tl_accumulate(tl_ir *ir, tl_accumulator state, tl_list elements, tl_node *guard,
                       const tl_target *target);

/* Merges the lanes pairwise, into lane 0. */
tl_node *tl_merge_lanes(tl_ir *ir, tl_accumulator state, const tl_target *target);

/* Merges the states of each `count` consecutive threads, and leaves the result in all of them. */
tl_node *tl_merge_threads(tl_ir *ir, tl_accumulator state, tl_node *thread, int64_t count,
                          const tl_target *target);

#endif
