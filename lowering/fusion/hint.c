#include "lowering/fusion/hint.h"

#include "ir/core/build.h"

tl_node *tl_hinted_compute(tl_ir *ir, const char *name, tl_list ranges, tl_node *element,
                           tl_fusion_hint hint)
{
    return tl_ir_with_kind(ir, tl_ir_compute(ir, name, ranges, element), (int)hint);
}
