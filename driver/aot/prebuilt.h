/* The runtime as object files, which cmake/aot.cmake builds along with tenlo. With these at hand,
 * making a library takes no C compiler and no linker. */
#ifndef TL_DRIVER_AOT_PREBUILT_H
#define TL_DRIVER_AOT_PREBUILT_H

#include "ir/target/target.h"
#include "support/bytes.h"

typedef struct tl_prebuilt {
    tl_bytes runtime;
    tl_bytes entries; /* runtime/aot/entries.c */
} tl_prebuilt;

/* Raises if this build has none for the target. */
tl_prebuilt tl_prebuilt_for(tl_arena *arena, const tl_target *target);

#endif
