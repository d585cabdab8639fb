/* Static libraries, in the format of GNU ar. */
#ifndef TL_DRIVER_AOT_ARCHIVE_H
#define TL_DRIVER_AOT_ARCHIVE_H

#include "driver/aot/object.h"

/* With an index of symbols, and no dates or owners. It borrows the members' contents. */
tl_pieces tl_archive(tl_arena *arena, const tl_member *members, int count);

#endif
