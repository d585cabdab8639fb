/* What each kind of step does to a schedule. */
#ifndef TL_LOWERING_SCHEDULE_STEPS_H
#define TL_LOWERING_SCHEDULE_STEPS_H

#include "lowering/schedule/state.h"

/* loop_steps.c */
void tl_step_split(tl_schedule *s, const tl_step *step);
void tl_step_fuse(tl_schedule *s, const tl_step *step);
void tl_step_unfuse(tl_schedule *s, const tl_step *step);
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
