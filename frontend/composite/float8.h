/* Floats of one byte, to and from their u8 codes. */
#ifndef TL_FRONTEND_COMPOSITE_FLOAT8_H
#define TL_FRONTEND_COMPOSITE_FLOAT8_H

#include "frontend/composite/storage.h"

/* The result is f32. */
tl_tensor *tl_decode_float8(tl_context *cx, tl_tensor *codes, const tl_storage_info *format);

/* Rounds to nearest even. Unless it saturates, a number that is too large becomes an infinity, or
 * NaN where the format has none. */
tl_tensor *tl_encode_float8(tl_context *cx, tl_tensor *x, const tl_storage_info *format,
                            bool saturates);

#endif
