/* What each launch computes, in the terms of the host or the model. */
#ifndef TL_DRIVER_ORIGINS_H
#define TL_DRIVER_ORIGINS_H

#include "lowering/launch.h"

typedef TL_VEC(tl_origin) tl_origins;

/* Each once, and at least one. The one with the most work is first, and the rest follow in the
 * order of their use. */
tl_origins tl_origins_of_launch(tl_ir *ir, const tl_launch *launch);

/* Their first few names, with commas between and unescaped. "" if they have none. */
const char *tl_names_of_launch(tl_ir *ir, const tl_launch *launch);

#endif
