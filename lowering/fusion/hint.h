/* How an earlier pass steers fusion. */
#ifndef TL_LOWERING_FUSION_HINT_H
#define TL_LOWERING_FUSION_HINT_H

#include "ir/core/node.h"

/* The `kind` of a COMPUTE. */
typedef enum tl_fusion_hint {
    TL_HINT_NONE,
    TL_HINT_STORE,
    TL_HINT_PADDED,    /* store it too. It is another tensor with a border of zeros. */
    TL_HINT_KEEP_ORDER /* inline it only where its last axis is the last loop, and alone */
} tl_fusion_hint;

static inline bool tl_must_store(const tl_node *compute)
{
    return compute->kind == TL_HINT_STORE || compute->kind == TL_HINT_PADDED;
}

tl_node *tl_hinted_compute(tl_ir *ir, const char *name, tl_list ranges, tl_node *element,
                           tl_fusion_hint hint);

#endif
