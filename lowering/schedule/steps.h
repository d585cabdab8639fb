/* What the steps of a schedule share. */
#ifndef TL_LOWERING_SCHEDULE_STEPS_H
#define TL_LOWERING_SCHEDULE_STEPS_H

#include "lowering/schedule/schedule.h"

typedef struct tl_step_info {
    const char *name;
    int least_loops;
    void (*apply)(tl_schedule *s, const tl_step *step);
    /* What follows the name in text: words in lower case, and the blanks that text.c fills. */
    const char *form[10];
} tl_step_info;

extern const tl_step_info tl_step_table[TL_STEP_KIND_COUNT];

/* TL_NO_LOOP if no loop ever had the name. */
int tl_loop_named(const tl_schedule *s, const char *name);

_Noreturn void tl_refuse_step(const tl_schedule *s, const char *format, ...) TL_PRINTF(2);

/* The next loop, named after another. */
tl_node *tl_new_loop(tl_schedule *s, const char *like, int role, tl_node *extent);

/* Puts a changed nest in the place of the old one. */
void tl_replace_nest(tl_schedule *s, tl_node *old, const tl_nest *changed);

/* loop_steps.c */
void tl_step_split(tl_schedule *s, const tl_step *step);
void tl_step_fuse(tl_schedule *s, const tl_step *step);
void tl_step_reorder(tl_schedule *s, const tl_step *step);
void tl_step_mark(tl_schedule *s, const tl_step *step);
void tl_step_peel(tl_schedule *s, const tl_step *step);
void tl_step_pipeline(tl_schedule *s, const tl_step *step);

/* product_steps.c */
void tl_step_pad(tl_schedule *s, const tl_step *step);
void tl_step_pair(tl_schedule *s, const tl_step *step);

/* tile_steps.c */
void tl_step_skew(tl_schedule *s, const tl_step *step);
void tl_step_rfactor(tl_schedule *s, const tl_step *step);
void tl_step_compute_at(tl_schedule *s, const tl_step *step);
void tl_step_stage(tl_schedule *s, const tl_step *step);
void tl_step_cache(tl_schedule *s, const tl_step *step);
void tl_step_inline(tl_schedule *s, const tl_step *step);

#endif
