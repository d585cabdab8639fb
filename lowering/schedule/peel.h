#ifndef TL_LOWERING_SCHEDULE_PEEL_H
#define TL_LOWERING_SCHEDULE_PEEL_H

#include "lowering/loops/loops.h"

/* Cuts each loop that a peel step has marked into a head, a middle and a tail. */
tl_loop_pass tl_peel_loops;

#endif
