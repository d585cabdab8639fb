/* Conditions of the form  index < constant,  seen from outside some of their loops. */
#ifndef TL_LOWERING_SCHEDULE_RELAX_H
#define TL_LOWERING_SCHEDULE_RELAX_H

#include "ir/core/node.h"

typedef enum tl_relaxation {
    TL_FOR_SOME, /* holds whenever the condition does for some value of the other ranges */
    TL_FOR_ALL   /* holds only if the condition does for all of their values */
} tl_relaxation;

/* An index that is negative where that holds, and that depends on no range but those kept. NULL if
 * the condition has another form. */
tl_node *tl_relax(tl_ir *ir, tl_node *condition, tl_list kept, tl_relaxation how);

/* The iterations before a margin stops being negative; NULL unless it is one that rises steadily.
 */
tl_node *tl_trips_within(tl_ir *ir, tl_node *margin, tl_node *range);

/* The index behind an integer that counts along a range, as one that is compared with data does.
 * NULL for any other value. */
tl_node *tl_counter_in(tl_node *value, const tl_node *range);

#endif
