#include "lowering/fusion/hint.h"

#include "ir/core/build.h"

tl_node *tl_hinted_compute(tl_ir *ir, const char *name, tl_list ranges, tl_node *element,
                           tl_fusion_hint hint)
{
    tl_node *compute = tl_ir_compute(ir, name, ranges, element);
    tl_head head = tl_head_of(compute);
    head.kind = (int)hint;
    return tl_ir_intern(ir, head, tl_sources(compute));
}
