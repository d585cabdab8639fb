/* Elements of fewer bits than any type has. */
#ifndef TL_FRONTEND_COMPOSITE_STORAGE_H
#define TL_FRONTEND_COMPOSITE_STORAGE_H

#include "frontend/composite/float8.h"

typedef struct tl_storage_info {
    const char *name;
    int bits;
    tl_dtype unpacked;
    tl_float8 float8; /* if that is f32 */
} tl_storage_info;

const tl_storage_info *tl_storage_info_of(tl_storage format);

/* The low bits of an integer as a number of an integer format, in its unpacked type. */
tl_tensor *tl_wrap_to(tl_context *cx, tl_tensor *x, tl_storage format);

#endif
