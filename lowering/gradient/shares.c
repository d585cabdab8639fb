/* The shares of a tensor, and their sum. */
#include "lowering/gradient/gradient.h"

void tl_add_share(tl_backward *b, tl_node *tensor, tl_node *share)
{
    tl_nodes *shares = tl_map_get(&b->shares, tensor);
    if (!shares) {
        shares = TL_NEW(&b->ir->arena, tl_nodes, 1);
        tl_map_put(&b->ir->arena, &b->shares, tensor, shares);
    }
    TL_PUSH(&b->ir->arena, shares, share);
}

tl_node *tl_adjoint_of(tl_backward *b, tl_node *tensor)
{
    tl_ir *ir = b->ir;
    tl_nodes *shares = tl_map_get(&b->shares, tensor);
    if (!shares)
        return NULL;
    if (shares->count > 1 || shares->at[0]->type != tensor->type) {
        tl_list at = tl_ir_ranges(ir, tl_dims(tensor));
        tl_node *sum = NULL;
        TL_EACH(share, TL_ITEMS(*shares)) {
            tl_node *term = tl_ir_cast(ir, tl_wide_type(tensor->type), tl_ir_read(ir, share, at));
            sum = sum ? add(ir, sum, term) : term;
        }
        shares->at[0] = tl_ir_compute(ir, TL_ADJOINT, at, tl_ir_cast(ir, tensor->type, sum));
        shares->count = 1;
    }
    return shares->at[0];
}

tl_node *tl_filled(tl_ir *ir, tl_list dims, tl_node *value)
{
    return tl_ir_compute(ir, TL_ADJOINT, tl_ir_ranges(ir, dims), value);
}
