/* Rotary position embedding. */
#ifndef TL_FRONTEND_COMPOSITE_ROTARY_H
#define TL_FRONTEND_COMPOSITE_ROTARY_H

#include <tenlo/tenlo.h>

/* Turns the first `turned` features of x, which are its last axis, in pairs: neighbours if
 * `interleaved`, or else those at the same place in the two halves. The cosines and sines broadcast
 * to [..., turned / 2]. */
tl_tensor *tl_rotary_embedding(tl_context *cx, tl_tensor *x, tl_tensor *cosines, tl_tensor *sines,
                               int64_t turned, bool interleaved);

#endif
