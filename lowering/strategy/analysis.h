/* Questions and moves that the strategies share. */
#ifndef TL_LOWERING_STRATEGY_ANALYSIS_H
#define TL_LOWERING_STRATEGY_ANALYSIS_H

#include "lowering/schedule/schedule.h"

/* A nest's loops that are folded over, or those that are not. */
tl_loops tl_loops_of(const tl_schedule *s, int nest, bool folded);

tl_list tl_ranges_of(const tl_schedule *s, tl_loops loops);

static inline tl_loops tl_loops_between(tl_loops loops, int first, int end)
{
    return end > first ? (tl_loops){loops.at + first, end - first, 0} : TL_NO_LOOPS;
}

static inline int tl_last_loop(tl_loops loops)
{
    return loops.count ? loops.at[loops.count - 1] : TL_NO_LOOP;
}

/* Estimates. TL_NO_LOOP has one trip. */
int64_t tl_trips(const tl_schedule *s, int loop);
double tl_total_trips(const tl_schedule *s, tl_loops loops);
double tl_least_trips(const tl_schedule *s, tl_loops loops);
bool tl_has_fixed_trips(const tl_schedule *s, tl_loops loops);

/* The nodes under one, without what lies inside other global nests. */
tl_nodes tl_local_nodes(tl_ir *ir, tl_node *node);

/* The nests that a nest's own values read. */
tl_nodes tl_direct_sources(tl_ir *ir, tl_node *nest);

/* For a nest of a constant shape. */
int64_t tl_tile_bytes(const tl_schedule *s, int nest);

/* The latest copies of those among some loops that have one. */
tl_loops tl_copies_of(tl_schedule *s, tl_loops loops);

/* Roughly the instructions for one iteration of a nest, apart from the nests that it reads. */
double tl_iteration_cost(const tl_schedule *s, int nest);

/* How far a read moves through memory with each trip of a loop; NULL unless it does so steadily. */
tl_node *tl_read_stride(const tl_schedule *s, const tl_node *read, int loop);

/* How the reads under a node move through memory as a loop advances. */
typedef struct tl_motion {
    int contiguous, scattered;
} tl_motion;

tl_motion tl_motion_of(const tl_schedule *s, tl_node *node, int loop);

/* Whether an operand cuts fields out of constant words. */
bool tl_unpacks(tl_ir *ir, tl_node *operand);

/* Whether it does that, or makes floats of constant bytes by more than a cast. */
bool tl_decodes(tl_ir *ir, tl_node *operand);

/* Whether every access would move steadily if two loops of a nest were fused. */
bool tl_act_as_one(const tl_schedule *s, int outer_loop, int inner_loop);

/* Fuses the neighbours among some adjacent loops for which that holds. */
tl_loops tl_coalesce(tl_schedule *s, tl_loops loops);

/* Moves the innermost `length` or so iterations of a fold to a nest of their own, and returns that.
 * Returns the fold itself if it is no longer. */
int tl_cut_fold(tl_schedule *s, int nest, int64_t length);

/* The same for a sum of floats, whose error would otherwise grow with its length. */
int tl_block_sum(tl_schedule *s, int nest, int64_t length);

/* Gives the innermost `width` trips of a loop a kind, and returns the loop over the rest, which is
 * TL_NO_LOOP if there is no rest. */
int tl_take_inner(tl_schedule *s, int loop, int64_t width, tl_loop_kind kind);

/* Makes a fold keep a tile of results, one for each iteration inside a loop, and puts its own
 * loops outside those. */
void tl_fold_into_tile(tl_schedule *s, int fold, int loop, tl_space space);

#endif
