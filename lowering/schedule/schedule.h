/* A schedule: the steps that turn one fused kernel into the loops that we want.
 *
 * Steps are data. They name loops and nests by number, and number what they create in order, so a
 * list of steps can be printed, and replayed on the same kernel. No step changes which elements are
 * computed, and an illegal one raises TL_ERR_ARGUMENT with the reason. */
#ifndef TL_LOWERING_SCHEDULE_SCHEDULE_H
#define TL_LOWERING_SCHEDULE_SCHEDULE_H

#include "lowering/schedule/state.h"
#include "support/text.h"

typedef struct tl_step_info {
    const char *name;
    int least_loops;
    void (*apply)(tl_schedule *s, const tl_step *step);
    /* What follows the name in text: words in lower case, and the blanks that text.c fills. */
    const char *form[10];
} tl_step_info;

extern const tl_step_info tl_step_table[TL_STEP_KIND_COUNT];

/* With serial loops in the order of the kernel's ranges. */
tl_schedule tl_schedule_begin(tl_ir *ir, tl_node *compute);

/* One that further steps on either leave alone. A refused step spoils its schedule, so try a
 * doubtful one on a copy. */
tl_schedule tl_schedule_copy(const tl_schedule *s);

/* Copies the step, and applies it. */
void tl_schedule_apply(tl_schedule *s, tl_step step);

void tl_schedule_print(const tl_schedule *s, tl_text *out);

/* ---- Shorthands for tl_schedule_apply, which return what the step creates. They pass over
 * TL_NO_LOOP in a list, and record no step that would change nothing. ---- */

typedef struct tl_split {
    int outer, inner;
} tl_split;

#define TL_LOOPS(...)                                                                              \
    ((tl_loops){(int[]){__VA_ARGS__}, (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), 0})
#define TL_NO_LOOPS ((tl_loops){NULL, 0, 0})

tl_split tl_split_loop(tl_schedule *s, int loop, int64_t factor);
/* Any number of adjacent loops. Gives TL_NO_LOOP for none. */
int tl_fuse_loops(tl_schedule *s, tl_loops loops);
tl_split tl_unfuse_loop(tl_schedule *s, int loop);
void tl_reorder_loops(tl_schedule *s, tl_loops order);
void tl_mark_loop(tl_schedule *s, int loop, tl_loop_kind kind);
int tl_rfactor(tl_schedule *s, int loop);
/* These three give the nest that fills the tile. */
int tl_compute_at(tl_schedule *s, int nest, int loop, tl_space space, tl_loops axes);
int tl_stage_operand(tl_schedule *s, int nest, int operand, int loop, tl_space space,
                     tl_loops axes);

int tl_stage_read(tl_schedule *s, int nest, int read, int loop, tl_space space, tl_loops axes);
void tl_inline_nest(tl_schedule *s, int nest);
void tl_pad_fold(tl_schedule *s, int nest);
int tl_pair_terms(tl_schedule *s, int loop);
void tl_skew_tile(tl_schedule *s, int loop, int64_t gap);
void tl_pipeline_loop(tl_schedule *s, int loop, int64_t stages);

/* A new list, without TL_NO_LOOP. */
tl_loops tl_join_loops(tl_schedule *s, tl_loops first, tl_loops second);

#endif
